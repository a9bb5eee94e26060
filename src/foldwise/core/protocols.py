"""What can be fitted to rows and then predict. The loop and composites see only this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import singledispatch
from typing import TYPE_CHECKING, Any, ClassVar, Self

import polars as pl
from attrs import frozen

from foldwise.core.errors import SpecError
from foldwise.core.modes import Request
from foldwise.core.rows import Needs as Needs
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.core.tuning import Spec
from foldwise.core.values import Array, Floats, Frozen

if TYPE_CHECKING:
    from foldwise.workflows.workflow import Workflow

# The fact under which a model that stopped early reports its round.
STOPPED_ROUND = ".trees"
NOTHING_TO_TIDY = (
    "This model has no coefficients or importances to tidy. "
    "Try permutation_importance(), or extract_fit_engine()."
)


class Predictor(Frozen, ABC):
    """Something fitted."""

    __slots__ = ()

    @abstractmethod
    def predict(self, new: Rows, request: Request) -> Array:
        """One prediction for each row, in order. Classes are positions in the task's levels."""

    def is_free(self, type: str) -> bool:
        """Are predictions of this type there for the asking, with no further fitting?"""
        return True

    def facts(self) -> Mapping[str, Any]:
        """Scalars found while fitting, such as chosen parameters: columns of a result's rows."""
        return {}

    def archive(self) -> pl.DataFrame | None:
        """The scores of an inner search, if fitting ran one."""
        return None

    def tidy(self) -> pl.DataFrame:
        raise SpecError(NOTHING_TO_TIDY)

    def engine_fit(self) -> Any:
        """The underlying library's own object."""
        return self

    def scored_truth(self, truth: Array) -> Array:
        """The truth on the scale of the predictions, which steps with `undo=False` have moved."""
        return truth

    def delegate(self) -> Predictor | None:
        """The fitted workflow that this only stands for, as a self-tuning fit does."""
        return None


@frozen(eq=False)
class Wrapping(Predictor):
    """A fit that answers as `inner` does, but for what a subclass changes."""

    inner: Predictor

    def predict(self, new: Rows, request: Request) -> Array:
        return self.inner.predict(new, request)

    def is_free(self, type: str) -> bool:
        return self.inner.is_free(type)

    def facts(self) -> Mapping[str, Any]:
        return self.inner.facts()

    def archive(self) -> pl.DataFrame | None:
        return self.inner.archive()

    def tidy(self) -> pl.DataFrame:
        return self.inner.tidy()

    def engine_fit(self) -> Any:
        return self.inner.engine_fit()

    def scored_truth(self, truth: Array) -> Array:
        return self.inner.scored_truth(truth)


class Model(Spec):
    """A specification that can be fitted: a model, a workflow, or a composite of them."""

    __slots__ = ()
    advice_when_refused: ClassVar[str] = ""

    @abstractmethod
    def fit_rows(self, rows: Rows) -> Predictor: ...

    @abstractmethod
    def modes(self) -> frozenset[str]:
        """The names of the modes that it can still have."""

    @property
    def label(self) -> str:
        """A short name for messages."""
        return type(self).__name__

    def check(self) -> None:
        """Refuse, before any fitting, arguments that cannot work together."""
        for member in self.members():
            member.check()

    def needs(self) -> Needs:
        return Needs()

    def family(self) -> Hashable:
        """Models of one family are fitted in one call, and so can share work."""
        return self

    def fit_family(self, members: Sequence[Self], rows: Rows) -> Iterable[Predictor]:
        """A fit for each member, in order, equal to what it would be alone."""
        return (member.fit_rows(rows) for member in members)

    def members(self) -> tuple[Model, ...]:
        """The models or workflows that a composite is made of."""
        return ()

    def map_members(self, change: Callable[[Any], Any]) -> Model:
        """A composite with each member changed: how `set_mode` and its like reach inside."""
        return self

    def searches(self) -> bool:
        """Does fitting it run a search of its own?"""
        return any(member.searches() for member in self.members())

    def settled(self, values: Mapping[str, Any]) -> Model:
        """Take over what resampling found out, such as the round at which to stop."""
        return self

    def __rrshift__(self, left: Any) -> Workflow:
        joined: Workflow = join(left, self)
        return joined


@singledispatch
def join(left: Any, model: Model) -> Any:
    """What `left >> model` means. Higher layers register their types."""
    raise SpecError(
        f"A model can follow a recipe, a formula or steps, but not a {type(left).__name__}. "
        'Write recipe("y ~ .") >> model >> fit(data).'
    )


@frozen(eq=False)
class Rescaling:
    """What a step did to a numeric outcome, and whether predictions are to be mapped back."""

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    undo: bool


class Learned(Frozen, ABC):
    """What a step learned. It holds no training rows that it does not need."""

    __slots__ = ()

    @abstractmethod
    def apply(self, table: Table) -> Table:
        """Transform new rows: the same number, in order, each without regard to the others."""

    def tidy(self) -> pl.DataFrame:
        """What was learned, with the columns that it concerns under `terms`."""
        return pl.DataFrame(schema={"terms": pl.String})

    def rescaling(self) -> Rescaling | None:
        return None


class Stage(ABC):
    """Something that learns from rows and transforms them: a node of the tuning plan.

    Stages compare by value, and equal ones after equal ones are run once.
    """

    __slots__ = ()

    @property
    @abstractmethod
    def label(self) -> str:
        """What to call it in messages and notes."""

    @abstractmethod
    def learn(self, rows: Rows) -> tuple[Learned, Rows]:
        """What was learned, and the training rows as the next stage sees them."""

    def learns_nothing(self, rows: Rows) -> bool:
        """Would it do the very same, without fail, to any of these rows? Then once is enough."""
        return False


class Adjustment(Spec):
    """Something done to a model's predictions."""

    __slots__ = ()

    @property
    @abstractmethod
    def label(self) -> str: ...

    def check(self, rows: Rows) -> None:
        """Refuse, before any fitting, a task that this cannot adjust."""

    @abstractmethod
    def adjust(self, fitted: Predictor, before: Model, rows: Rows) -> Predictor:
        """Wrap `fitted`.

        `before` is the workflow up to here and `rows` its unprocessed training rows, for
        adjustments that learn from out-of-fold predictions.
        """
