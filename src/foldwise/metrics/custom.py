"""Metrics from users' own functions."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from attrs import frozen

from foldwise.core.checks import checked, declared_signature
from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, SpecError, listed
from foldwise.core.modes import Task
from foldwise.core.scoring import Direction, Truth
from foldwise.core.values import Args, Array, Floats
from foldwise.metrics.base import Metric
from foldwise.metrics.class_kinds import CLASSES, PROBABILITIES
from foldwise.metrics.define import STANDARD, WHOLE, Formula, KernelMetric
from foldwise.metrics.kinds import NUMBERS

__all__ = ["new_metric"]

KindName = Literal["numeric", "class", "prob"]

_KINDS = {kind.name: kind for kind in (NUMBERS, CLASSES, PROBABILITIES)}
_WEIGHTS = ("case_weights", "sample_weight")
_SUPPLIED = (*_WEIGHTS, "event", "levels")


def _further_parameters(function: Callable[..., Any]) -> tuple[inspect.Parameter, ...]:
    """Those after the truth and the estimate, which are supplied by us or else are options."""
    signature = declared_signature(function)
    try:
        taken = signature.bind_partial(None, None).arguments
    except TypeError:
        raise ArgumentError(
            f"new_metric() needs a function of (truth, estimate), but got one of {signature}."
        ) from None
    rest = tuple(
        p
        for p in signature.parameters.values()
        if p.name not in taken and p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    )
    if unfilled := [p.name for p in rest if p.default is p.empty and p.name not in _SUPPLIED]:
        raise ArgumentError(
            f"new_metric() has no value for {listed(unfilled)}. Give it a default, and it becomes "
            f"an option of the metric. Only {listed(_SUPPLIED)} are supplied."
        )
    return rest


@frozen
class _UserKernel:
    """Calls a plain function once for each candidate, on copies that it is free to change."""

    function: Callable[..., Any]
    kind: KindName
    name: str
    supplied: tuple[str, ...]

    @property
    def __signature__(self) -> inspect.Signature:
        options = (p for p in _further_parameters(self.function) if p.name not in _SUPPLIED)
        return inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in options])

    def check(self, task: Task, weighted: bool, options: Args, where: str) -> None:
        if weighted and not any(name in self.supplied for name in _WEIGHTS):
            raise SpecError(
                f"{where} would ignore the case weights. Give its function a parameter named "
                "`case_weights`, or score without weights."
            )

    def __call__(self, truth: Truth, estimate: Array, **options: Any) -> Floats:
        task, actual = truth.task, truth.values
        self.check(task, truth.weights is not None, Args(), f"{self.name}()")
        if self.kind != "numeric":
            actual = np.array(task.levels)[actual]
        if self.kind == "class":
            estimate = np.array(task.levels)[estimate]
        if self.kind == "prob" and len(task.levels) == 2:
            estimate = estimate[:, :, task.event]
        return np.array([self._one(truth, actual, one, options) for one in estimate])

    def _one(self, truth: Truth, actual: Array, estimate: Array, options: dict[str, Any]) -> float:
        task, weights = truth.task, None if truth.weights is None else truth.weights.copy()
        event = None if task.event is None else task.levels[task.event]
        facts = {"event": event, "levels": task.levels, **dict.fromkeys(_WEIGHTS, weights)}
        supplied = {name: facts[name] for name in self.supplied}
        value = self.function(actual.copy(), estimate.copy(), **supplied, **options)
        if value is not None and (np.ndim(value) or np.asarray(value).dtype.kind not in "biuf"):
            raise SpecError(f"{self.name}() must give one number, but gave {brief(value)}.")
        return np.nan if value is None else float(value)


def new_metric(
    fn: Callable[..., Any], *, kind: KindName, direction: Direction, name: str | None = None
) -> Metric:
    """Make a metric of `fn(truth, estimate)`, which takes numpy arrays and gives one number.

    For `kind="numeric"` both hold floats, and for `"class"` both hold the class labels. For
    `"prob"` the truth holds labels, and the estimate is the event's probability, or with more than
    two classes a matrix with a column for each. Nothing in them is missing. NaN or None means
    undefined. `direction` is `"minimize"`, `"maximize"` or `"zero"`.

    `fn` also gets whichever it names of `event` (a label), `levels` (the labels, in the matrix's
    order) and `case_weights` or `sample_weight` (None if there are none). If it takes no weights,
    weighted use is refused. Its other parameters, which need defaults, are the metric's options.

    >>> def worst(truth, estimate):
    ...     return np.abs(truth - estimate).max()
    >>> worst_error = new_metric(worst, kind="numeric", direction="minimize")
    >>> worst_error(pl.DataFrame({"y": [1, 2], "p": [2, 9]}), "y", "p").rows()
    [('worst', 'standard', 7.0)]
    """
    where = "new_metric()"
    checked(fn, Callable, where, "fn")
    checked(kind, KindName, where, "kind")
    checked(direction, Direction, where, "direction")
    own_name = getattr(fn, "__name__", "")
    name = checked(name, str | None, where, "name") or (
        own_name if own_name.isidentifier() else "custom"
    )
    supplied = tuple(p.name for p in _further_parameters(fn) if p.name in _SUPPLIED)
    kernel = _UserKernel(fn, kind, name, supplied)
    estimators = STANDARD if kind == "numeric" else WHOLE
    needs_event = kind == "prob" or "event" in supplied
    formula = Formula(
        name, kernel, _KINDS[kind], direction, estimators, needs_event, check=kernel.check
    )
    return KernelMetric(formula)
