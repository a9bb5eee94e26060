"""Metrics for how well scores rank the rows. Any scores will do, not only probabilities."""

from typing import NamedTuple

import numpy as np
from attrs import evolve

from foldwise.core.scoring import Truth
from foldwise.core.values import Array, Floats
from foldwise.metrics.class_kinds import SCORES
from foldwise.metrics.define import Estimators, Kernel, metric
from foldwise.metrics.sums import over_classes, total

__all__ = [
    "average_precision",
    "average_precision_vec",
    "gain_capture",
    "gain_capture_vec",
    "pr_auc",
    "pr_auc_vec",
    "roc_auc",
    "roc_auc_vec",
    "roc_aunp",
    "roc_aunp_vec",
    "roc_aunu",
    "roc_aunu_vec",
]


class Sweep(NamedTuple):
    """The weight of events (`tp`) and others (`fp`) passed as a threshold falls through `scores`.

    Both start with a zero, so they are one longer than `scores`. Tied rows are passed together, at
    the last of them, which `steps` marks.
    """

    tp: Floats
    fp: Floats
    scores: Floats
    steps: Array

    @classmethod
    def of(cls, is_event: Array, scores: Floats, weights: Floats | None) -> Sweep:
        candidates, rows = scores.shape
        order = (-scores).argsort(axis=1)
        ranked = scores[np.arange(candidates)[:, np.newaxis], order]
        steps = np.ones((candidates, rows), dtype=bool)
        np.not_equal(ranked[:, :-1], ranked[:, 1:], out=steps[:, :-1])
        passed = np.zeros((2, candidates, rows + 1))
        hits, moving = is_event.take(order), passed[:, :, 1:]
        moving[0], moving[1] = hits, ~hits
        if weights is not None:
            moving *= weights.take(order)
        np.add.accumulate(passed, axis=2, out=passed)
        if not steps.all():
            moving *= steps
            np.maximum.accumulate(passed, axis=2, out=passed)
        return cls(passed[0], passed[1], ranked, steps)

    @property
    def precision(self) -> Floats:
        """Starting at 1, before any row is passed."""
        called = self.tp + self.fp
        return np.divide(self.tp, called, out=np.ones_like(called), where=called > 0)


def _area(x: Floats, y: Floats) -> Floats:
    return total((x[:, 1:] - x[:, :-1]) * (y[:, 1:] + y[:, :-1])) / 2


def roc_area(sweep: Sweep) -> Floats:
    return _area(sweep.fp, sweep.tp) / (sweep.tp[:, -1] * sweep.fp[:, -1])


def _against_rest(kernel: Kernel, truth: Truth, estimate: Floats, estimator: str) -> Floats:
    def score(level: int, weights: Floats | None) -> Floats:
        return kernel(Sweep.of(truth.values == level, estimate[:, :, level], weights))

    weights, classes = truth.weights, estimate.shape[-1]
    if estimator == "binary":
        return score(1 if truth.task.event is None else truth.task.event, weights)
    sizes = np.bincount(truth.values, weights, minlength=classes).astype(np.float64)
    if estimator == "hand_till":
        # The mean over pairs of classes is the mean against the rest once all classes weigh alike.
        shares = np.where(sizes > 0, 1 / sizes, 0.0)[truth.values]
        weights = shares if weights is None else shares * weights
    scores = np.stack([score(level, weights) for level in range(classes)], axis=-1)
    return over_classes(scores, sizes, estimator, lenient=estimator == "hand_till")


_AVERAGES = Estimators("binary", "macro", ("binary", "macro", "macro_weighted"), _against_rest)
_PAIRS = evolve(
    _AVERAGES, multiclass="hand_till", choices=(*_AVERAGES.choices, "hand_till"), weighted="macro"
)
_UNIFORM = Estimators("macro", "macro", run=_against_rest)
_BY_PREVALENCE = Estimators("macro_weighted", "macro_weighted", run=_against_rest)


@metric(SCORES, "maximize", _PAIRS)
def roc_auc(sweep: Sweep) -> Floats:
    """The area under the ROC curve: the chance that an event outranks a non-event.

    A tie counts as a half, and it is undefined with only one class. More than two classes get Hand
    and Till's mean over the pairs present, or with case weights the "macro" average.

    >>> roc_auc(datasets.two_class_example(), "truth", "Class1")[".estimate"].round(3).item()
    0.939
    """
    return roc_area(sweep)


@metric(SCORES, "maximize", _UNIFORM)
def roc_aunu(sweep: Sweep) -> Floats:
    """The mean over the classes of the area under the ROC curve of each against the rest.

    >>> roc_aunu(datasets.hpc_cv(), "obs", "VF", "F", "M", "L")[".estimate"].round(3).item()
    0.869
    """
    return roc_area(sweep)


@metric(SCORES, "maximize", _BY_PREVALENCE)
def roc_aunp(sweep: Sweep) -> Floats:
    """`roc_aunu`, with each class weighted by its share of the rows.

    >>> roc_aunp(datasets.hpc_cv(), "obs", "VF", "F", "M", "L")[".estimate"].round(3).item()
    0.868
    """
    return roc_area(sweep)


@metric(SCORES, "maximize", _AVERAGES)
def gain_capture(sweep: Sweep) -> Floats:
    """The area between the gain curve and chance, as a share of a perfect model's.

    Also called the accuracy ratio or Gini coefficient, it is twice `roc_auc` less one.

    >>> gain_capture_vec([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1])
    0.5
    """
    return 2 * roc_area(sweep) - 1


@metric(SCORES, "maximize", _AVERAGES, needs_event=True)
def pr_auc(sweep: Sweep) -> Floats:
    """The area under `pr_curve`, by trapezoids: undefined with no events.

    Trapezoids flatter a model with many tied scores; `average_precision` does not.

    >>> round(pr_auc_vec([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1]), 3)
    0.792
    """
    return _area(sweep.tp, sweep.precision) / sweep.tp[:, -1]


@metric(SCORES, "maximize", _AVERAGES, needs_event=True)
def average_precision(sweep: Sweep) -> Floats:
    """The mean of the precision at each event's score: undefined with no events.

    >>> round(average_precision_vec([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1]), 3)
    0.833
    """
    return total((sweep.tp[:, 1:] - sweep.tp[:, :-1]) * sweep.precision[:, 1:]) / sweep.tp[:, -1]


roc_auc_vec = roc_auc.vec
roc_aunu_vec = roc_aunu.vec
roc_aunp_vec = roc_aunp.vec
gain_capture_vec = gain_capture.vec
pr_auc_vec = pr_auc.vec
average_precision_vec = average_precision.vec
