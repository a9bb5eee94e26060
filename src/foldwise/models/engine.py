"""What an engine is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import field, frozen

from foldwise.core.errors import SpecError
from foldwise.core.modes import Request
from foldwise.core.protocols import NOTHING_TO_TIDY, Needs
from foldwise.core.rows import Rows
from foldwise.core.supervised import PROB
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Array, Floats, Ints


def predictor_table(rows: Rows) -> Table:
    """The predictors alone: one object for these rows, so that what is cached on it is shared."""
    return rows.table.cached("predictors", lambda: rows.table.drop(rows.roles))


def shared_matrix(x: Table) -> Floats:
    """The table as one read-only matrix in Fortran order, built once for all candidates."""

    def build() -> Floats:
        matrix = x.matrix()
        matrix.setflags(write=False)
        return matrix

    return x.cached("matrix", build)


def rows32(x: Table) -> Array:
    """The layout in which rows descend a tree fastest."""
    return x.cached("float32 rows", lambda: np.ascontiguousarray(x.matrix(dtype=np.float32)))


@frozen(eq=False)
class Design:
    """The rows that an engine is fitted to.

    `x` holds the predictors, encoded and checked as the engine's `Needs` say. For classification,
    `y` holds positions in `classes`, the classes that these rows have; an engine answers for
    those alone, and its answers are lined up with the task's levels afterwards.
    """

    rows: Rows
    x: Table
    y: Array
    present: Ints | None

    @classmethod
    def of(cls, rows: Rows, present: Ints | None = None) -> Design:
        y = rows.truth()
        if rows.task.levels:
            if present is None:
                present = np.flatnonzero(np.bincount(y, minlength=len(rows.task.levels)))
            if len(present) < len(rows.task.levels):
                y = np.searchsorted(present, y)
        return cls(rows, predictor_table(rows), y, present)

    @property
    def matrix(self) -> Floats:
        return shared_matrix(self.x)

    @property
    def outcome(self) -> Table:
        """The outcome's columns as they came."""
        return self.rows.table.select(self.rows.task.outcomes)

    @property
    def weights(self) -> Floats | None:
        return self.rows.weights

    @property
    def mode(self) -> str:
        return self.rows.task.mode.name

    @property
    def classes(self) -> tuple[Any, ...]:
        """Empty unless this is classification."""
        return () if self.present is None else tuple(self.rows.task.levels[i] for i in self.present)

    @property
    def event(self) -> int:
        """Of two classes, the one that coefficients are for: the event, or else the second."""
        first_is_event = self.present is not None and self.present[0] == self.rows.task.event
        return 0 if first_is_event else 1

    @property
    def seed(self) -> int:
        return self.rows.seed_for("model")

    @property
    def validation(self) -> Design | None:
        """The rows set aside for early stopping, without those of classes not trained on."""
        held = self.rows.validation
        if held is None:
            return None
        if self.present is not None:
            held = held.take(np.flatnonzero(np.isin(held.truth(), self.present)))
        return Design.of(held, self.present)

    def cached[T](self, key: Hashable, compute: Callable[[], T], slot: Hashable = None) -> T:
        """Compute once for all candidates that reach these rows. See `Table.cached`."""
        return self.x.cached(key, compute, slot)


@frozen(eq=False)
class Settings:
    """One candidate: the model's arguments with defaults filled in, and the engine's own.

    `tuned` names the arguments that a search is varying, whatever else is in its grid.
    """

    args: Mapping[str, Any]
    engine_args: Mapping[str, Any]
    tuned: frozenset[str] = frozenset()

    def __getitem__(self, name: str) -> Any:
        return self.args[name]


class EngineFit(ABC):
    """A fitted engine. It keeps no `Design`, and no training rows that prediction does not need.

    A regression fit answers the type "numeric" with shape (rows,), and a classifier "prob" with
    shape (rows, classes). The fits of one family share work at prediction through `x.cached`.
    """

    __slots__ = ()

    @abstractmethod
    def predict(self, x: Table, request: Request) -> Array: ...

    def check_new(self, new: Rows) -> None:  # noqa: B027
        """Refuse rows for which its predictions would mislead."""

    def classify(self, x: Table) -> Ints:
        """The predicted classes: the likeliest, and of equals the first."""
        probabilities = x.cached(self, lambda: self.predict(x, PROB), slot="probabilities")
        return np.asarray(np.argmax(probabilities, axis=1))

    def answers(self, type: str) -> bool:
        """Can it give predictions of this type?"""
        return type in ("numeric", "class", "prob")

    def is_free(self, type: str) -> bool:
        return self.answers(type)

    def facts(self) -> Mapping[str, Any]:
        return {}

    def tidy(self) -> pl.DataFrame:
        raise SpecError(NOTHING_TO_TIDY)

    def engine_fit(self) -> Any:
        """The underlying library's own object, where there is one."""
        return self


FitFamily = Callable[[Design, Sequence[Settings]], Iterable[EngineFit]]


def _accept(settings: Settings) -> None:
    pass


@frozen(eq=False)
class Engine:
    """How one library fits one model.

    `fit` gets the candidates that differ only in the arguments named in `shares`, and gives a fit
    for each, in order. `refits` are those of them that share only preparation, so that each value
    still costs a fit. `check` refuses settings at the door, before any rows are touched.
    `ranges` are default ranges, for engine arguments or in place of the model's. An engine that
    `steps_in` takes over from the default engine when the mode is one of its own.
    """

    name: str
    modes: frozenset[str]
    fit: FitFamily
    needs: Needs
    shares: tuple[str, ...] = ()
    refits: tuple[str, ...] = ()
    check: Callable[[Settings], None] = _accept
    ranges: Mapping[str, Tune] = field(factory=dict)
    extra: str | None = None
    steps_in: bool = False
