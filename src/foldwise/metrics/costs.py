"""Metrics that put a price on each kind of mistake."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from attrs import evolve

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, SpecError, listed
from foldwise.core.frames import as_frame, column_of, is_frame
from foldwise.core.modes import Task
from foldwise.core.scoring import Truth
from foldwise.core.values import Args, Floats, Ints
from foldwise.metrics.class_kinds import (
    CLASSES,
    PROBABILITIES,
    level_named,
    read_classes,
    read_probabilities,
)
from foldwise.metrics.define import WHOLE, metric
from foldwise.metrics.kinds import Columns, Reading
from foldwise.metrics.sums import mean, row_mean

__all__ = [
    "classification_cost",
    "classification_cost_vec",
    "misclassification_cost",
    "misclassification_cost_vec",
]

# The true class and the predicted one, as text, and the cost.
Costs = tuple[tuple[str, str, float], ...]


def _entries(costs: Any, where: str) -> list[tuple[Any, ...]]:
    if is_frame(costs):
        frame = as_frame(costs)
        names = ("truth", "estimate", "cost")
        return list(zip(*(column_of(frame, n, f"`costs` of {where}") for n in names), strict=True))
    if isinstance(costs, Mapping) and all(isinstance(row, Mapping) for row in costs.values()):
        return [(truth, *cell) for truth, row in costs.items() for cell in row.items()]
    if isinstance(costs, tuple) and all(isinstance(c, tuple) and len(c) == 3 for c in costs):
        return list(costs)
    raise ArgumentError(
        f"{where} needs `costs` to be a frame with the columns truth, estimate and cost, or a dict "
        f"such as {{truth: {{estimate: cost}}}}, but got {brief(costs)}."
    )


def _tidy_costs(costs: Any, where: str) -> Costs:
    prices: dict[tuple[str, str], float] = {}
    for truth, estimate, cost in _entries(costs, where):
        pair = str(truth), str(estimate)
        if not isinstance(cost, Real) or not math.isfinite(cost) or pair in prices:
            raise ArgumentError(
                f"{where} needs one finite cost for predicting {estimate!r} when the truth is "
                f"{truth!r}, but got {'a second one' if pair in prices else repr(cost)}."
            )
        prices[pair] = float(cost)
    return tuple((*pair, cost) for pair, cost in sorted(prices.items()))


def _matrix(costs: Costs | None, task: Task, where: str = "This metric") -> Floats:
    """Costs by true class and predicted class."""
    k = len(task.levels)
    if costs is None:
        return 1 - np.eye(k)
    matrix = np.zeros((k, k))
    for *pair, cost in costs:
        truth, estimate = (level_named(name, task.levels) for name in pair)
        if truth is None or estimate is None:
            raise SpecError(
                f"{where} has a cost for {pair[0 if truth is None else 1]!r}, "
                f"but the classes are {listed(task.levels)}."
            )
        matrix[truth, estimate] = cost
    return matrix


def _check_classes(task: Task, weighted: bool, options: Args, where: str) -> None:
    _matrix(options.get("costs"), task, where)


def _read_either(truth: Columns, estimate: Columns, options: Args, where: str) -> Reading:
    """A predicted class is a probability of one."""
    first = estimate[0]
    if len(estimate) > 1 or first.dtype.is_float() or _is_named_for_a_class(truth, first.name):
        return read_probabilities(truth, estimate, options, where)
    reading = read_classes(truth, estimate, options, where)
    k = len(reading.task.levels)
    certain = np.vstack([np.eye(k), np.full(k, np.nan)])
    return evolve(reading, estimate=certain[reading.estimate])


def _is_named_for_a_class(truth: Columns, name: str) -> bool:
    return name.removeprefix(".pred_") in {str(level) for level in truth[0].alias("").unique()}


_PRICED: dict[str, Any] = {"tidiers": {"costs": _tidy_costs}, "check": _check_classes}


@metric(PROBABILITIES.reading(_read_either), "minimize", WHOLE, **_PRICED)
def classification_cost(truth: Truth, estimate: Floats, *, costs: Costs | None = None) -> Floats:
    """The mean cost of a prediction, with each class predicted at its probability.

    `costs` is a frame with the columns `truth`, `estimate` and `cost`, or a dict
    `{truth: {estimate: cost}}`. Pairs left out cost nothing, and a negative cost is a gain. Without
    it every mistake costs 1. Given a column of predicted classes, this is their cost; resampling
    gives it probabilities, so tune a threshold with `misclassification_cost`.

    >>> costs = {"bad": {"good": 5}, "good": {"bad": 1}}
    >>> classification_cost_vec(["bad", "good"], [0.5, 0.5], event="bad", costs=costs)
    1.5
    """
    prices = _matrix(costs, truth.task).take(truth.values, axis=0)
    return row_mean(estimate * prices, truth.weights)


@metric(CLASSES, "minimize", WHOLE, **_PRICED)
def misclassification_cost(truth: Truth, estimate: Ints, *, costs: Costs | None = None) -> Floats:
    """The mean cost of the predicted classes, with `costs` as for `classification_cost`.

    It responds to the threshold, so it is the one to tune a threshold on.

    >>> costs = {"bad": {"good": 5}, "good": {"good": -1}}
    >>> misclassification_cost_vec(["bad", "good"], ["good", "good"], costs=costs)
    2.0
    """
    return mean(_matrix(costs, truth.task)[truth.values, estimate], truth.weights)


classification_cost_vec = classification_cost.vec
misclassification_cost_vec = misclassification_cost.vec
