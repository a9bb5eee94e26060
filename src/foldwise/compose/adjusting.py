"""Adjustments: how one is defined, and what they all share."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Concatenate, cast

from attrs import evolve, field, frozen

from foldwise.compose.crossfit import graded, once_for, out_of_fold
from foldwise.core.checks import Within, bind_checked, declared_signature
from foldwise.core.display import call_text
from foldwise.core.errors import SpecError
from foldwise.core.modes import Request
from foldwise.core.protocols import Adjustment, Model, Predictor, Wrapping
from foldwise.core.rows import Rows
from foldwise.core.signatures import Tunables
from foldwise.core.tuning import Binder, Tune
from foldwise.core.values import Args, Array, Floats
from foldwise.core.verbs import Defined, Dispatcher
from foldwise.workflows.building import WORKFLOW, as_workflow
from foldwise.workflows.workflow import Workflow

FoldCount = Annotated[int, Within(2)]


class Correction(ABC):
    """What an adjustment learned. It does not hold the fit, so candidates can share it."""

    __slots__ = ()

    @abstractmethod
    def predict(self, inner: Predictor, new: Rows, request: Request) -> Array: ...

    def facts(self) -> Mapping[str, Any]:
        return {}


@frozen(eq=False)
class Adjusted(Wrapping):
    correction: Correction

    def predict(self, new: Rows, request: Request) -> Array:
        return self.correction.predict(self.inner, new, request)

    def facts(self) -> Mapping[str, Any]:
        return {**self.inner.facts(), **self.correction.facts()}


@frozen(eq=False)
class Sample:
    """Training rows with their out-of-fold predictions, and the weights that metrics use."""

    rows: Rows
    truth: Array
    predictions: Floats
    weights: Floats | None


@frozen(eq=False)
class _Replayed(Predictor):
    predictions: Floats

    def predict(self, new: Rows, request: Request) -> Array:
        return self.predictions


@frozen(eq=False)
class Unadjusted:
    """What an adjustment's definition is given: the workflow so far, and its training rows."""

    workflow: Workflow
    rows: Rows

    def held_out(self, folds: int) -> Sample:
        """The model is cross-fitted once, and earlier adjustments are applied to that."""
        rows, earlier = self.rows, self.workflow.adjustments
        bare = evolve(self.workflow, adjustments=())
        found = once_for(rows, bare, lambda: out_of_fold([bare], rows, folds), ("held out", folds))
        predictor: Predictor = _Replayed(found.predictions[0])
        for done, adjustment in enumerate(earlier):
            predictor = adjustment.adjust(predictor, evolve(bare, adjustments=earlier[:done]), rows)
        held, weights = rows.for_predicting(found.index), bare.weighed(rows)[1]
        predictions = predictor.predict(held, graded(rows.task))
        return Sample(
            held, found.truth, predictions, None if weights is None else weights[found.index]
        )


class AdjustmentVerb(Dispatcher):
    """The verb that adds an adjustment to a workflow. It takes the definition's arguments."""

    def __init__(
        self,
        learn: Callable[..., Correction],
        mode: str,
        settles: str,
        check: Callable[[Rows, Args], object] | None,
        ranges: Mapping[str, Tune],
    ) -> None:
        super().__init__(learn)
        _, *own = declared_signature(learn).parameters.values()
        self.learn, self.mode, self.settles, self.check = learn, mode, settles, check
        self.tunables = Tunables(self.__name__, {p.name: p for p in own}, ranges)
        self.own = inspect.Signature(own)
        subject = inspect.Parameter("x", inspect.Parameter.POSITIONAL_ONLY, annotation=Model)
        self.__signature__ = inspect.Signature([subject, *own], return_annotation=Workflow)
        self.register(WORKFLOW)(self._add)

    def _add(self, x: Workflow, /, *args: Any, **kwargs: Any) -> Workflow:
        made = self._make(args, kwargs)
        refuse_to_undo(x, made.label)
        return evolve(x, adjustments=(*x.adjustments, made))

    def _make(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Declared:
        given = bind_checked(self.own, args, kwargs, f"{self.__name__}()").arguments
        return Declared(self, self.tunables.without_defaults(given))

    def check_waiting(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._make(args, kwargs)


def adjustment[**P](
    mode: str,
    *,
    settles: str = "",
    check: Callable[[Rows, Args], object] | None = None,
    **ranges: Tune,
) -> Callable[[Callable[Concatenate[Unadjusted, P], Correction]], Defined[Model, P, Workflow]]:
    """Define an adjustment from a function that returns what it learned.

    `settles` names what it has the last word on, if anything after it would undo that. `check`
    gets the rows and the arguments, some perhaps still `tune()`, before any fitting.
    """
    return lambda learn: cast(Any, AdjustmentVerb(learn, mode, settles, check, ranges))


@frozen(repr=False)
class Declared(Adjustment):
    """An adjustment as it was written."""

    verb: AdjustmentVerb
    args: Args = field(converter=Args)

    @property
    def label(self) -> str:
        return f"{self.verb.__name__}()"

    def bind(self, binder: Binder) -> Declared:
        tunables = self.verb.tunables
        return evolve(self, args=tunables.without_defaults(tunables.bind(self.args, binder)))

    def check(self, rows: Rows) -> None:
        if rows.task.mode.name != self.verb.mode:
            raise SpecError(f"{self.label} is for {self.verb.mode}, but this is {rows.task.mode}.")
        if self.verb.check:
            self.verb.check(rows, Args(self.verb.tunables.defaults) | self.args)

    def adjust(self, fitted: Predictor, before: Model, rows: Rows) -> Predictor:
        workflow = as_workflow(before)

        def learn() -> Correction:
            refuse_to_undo(workflow, self.label)
            self.check(rows)
            return self.verb.learn(Unadjusted(workflow, rows), **self.args)

        slot = "adjustment", len(workflow.adjustments)
        return Adjusted(fitted, once_for(rows, (workflow, self), learn, slot))

    def __repr__(self) -> str:
        return call_text(self.verb.__name__, (), self.args)


@functools.singledispatch
def last_word(model: Model) -> Declared | None:
    """The adjustment that settles what this model finally predicts, if it has one."""
    return next(filter(None, map(last_word, model.members())), None)


@last_word.register
def _(model: Workflow) -> Declared | None:
    own = [one for one in model.adjustments if isinstance(one, Declared) and one.verb.settles]
    if own or model.given_model is None:
        return own[-1] if own else None
    return last_word(model.given_model)


def refuse_to_undo(model: Model, label: str) -> None:
    if earlier := last_word(model):
        raise SpecError(
            f"{label} would undo {earlier.label}, which settles {earlier.verb.settles} and so "
            "must come last. Move it to the end, or keep only one of them."
        )


def decides_class(model: Model) -> bool:
    """Is its class something other than the likeliest of its probabilities?"""
    earlier = last_word(model)
    return earlier is not None and earlier.verb.mode == "classification"


def refuse_decisions(model: Model, where: str) -> None:
    if decides_class(model):
        raise SpecError(
            f"{where} uses probabilities, so the adjustment that settles the class of "
            f"{model.label} would be lost. Move it to the end of the whole workflow."
        )
