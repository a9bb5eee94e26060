"""Metrics for predicted classes."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from foldwise.core.checks import Positive, Proportion
from foldwise.core.scoring import Direction, Truth
from foldwise.core.values import Floats, Ints
from foldwise.metrics.class_kinds import CLASSES
from foldwise.metrics.define import WHOLE, Estimators, Kernel, KernelMetric, metric
from foldwise.metrics.sums import mean, over_classes, total

__all__ = [
    "accuracy",
    "accuracy_vec",
    "bal_accuracy",
    "bal_accuracy_vec",
    "detection_prevalence",
    "detection_prevalence_vec",
    "error_rate",
    "error_rate_vec",
    "f_meas",
    "f_meas_vec",
    "fdr",
    "fdr_vec",
    "fnr",
    "fnr_vec",
    "fomr",
    "fomr_vec",
    "fpr",
    "fpr_vec",
    "j_index",
    "j_index_vec",
    "kap",
    "kap_vec",
    "mcc",
    "mcc_vec",
    "npv",
    "npv_vec",
    "ppv",
    "ppv_vec",
    "precision",
    "precision_vec",
    "recall",
    "recall_vec",
    "sens",
    "sens_vec",
    "sensitivity",
    "sensitivity_vec",
    "spec",
    "spec_vec",
    "specificity",
    "specificity_vec",
]


def confusion(truth: Truth, estimate: Ints) -> Floats:
    """Weighted counts, by candidate, true class and predicted class."""
    candidates, k = len(estimate), len(truth.task.levels)
    cells = estimate + truth.values.astype(np.intp, copy=False) * k
    if candidates > 1:
        cells += np.arange(0, candidates * k * k, k * k)[:, np.newaxis]
    weights = None if truth.weights is None else np.tile(truth.weights, candidates)
    counts = np.bincount(cells.ravel(), weights, minlength=candidates * k * k)
    return counts.reshape(candidates, k, k).astype(np.float64, copy=False)


def _margins(table: Floats) -> tuple[Floats, Floats]:
    """How often each class is true, and how often it is predicted."""
    return total(table), total(table.swapaxes(1, 2))


class Counts(NamedTuple):
    """True and false positives and negatives, with each class in turn as the event."""

    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats

    @classmethod
    def of(cls, table: Floats) -> Counts:
        # Formed so that a cell that is empty is exactly zero, whatever the weights.
        elsewhere = total(table)[..., np.newaxis] - table
        tp, fn = table.diagonal(0, 1, 2), elsewhere.diagonal(0, 1, 2)
        return cls(tp, total(table.swapaxes(1, 2)) - tp, fn, total(elsewhere.swapaxes(1, 2)) - fn)

    @property
    def sens(self) -> Floats:
        return self.tp / (self.tp + self.fn)

    @property
    def spec(self) -> Floats:
        return self.tn / (self.tn + self.fp)

    @property
    def precision(self) -> Floats:
        return self.tp / (self.tp + self.fp)

    def share(self, count: Floats) -> Floats:
        return count / (self.tp + self.fp + self.fn + self.tn)


def _averaged(
    lenient: bool, kernel: Kernel, truth: Truth, estimate: Ints, estimator: str, **args: Any
) -> Floats:
    counts = Counts.of(confusion(truth, estimate))
    if estimator == "micro":
        return kernel(Counts(*map(total, counts)), **args)
    rates = kernel(counts, **args)
    if estimator == "binary":
        return rates[:, truth.task.event or 0]
    return over_classes(rates, counts.tp + counts.fn, estimator, lenient)


def rate(
    direction: Direction, *, needs_event: bool = True, lenient: bool = True
) -> Callable[[Kernel], KernelMetric]:
    """Make a metric of a function of `Counts`, with all the ways to average it over classes."""
    choices = ("binary", "macro", "macro_weighted", "micro")
    averages = Estimators("binary", "macro", choices, partial(_averaged, lenient))
    return metric(CLASSES, direction, averages, needs_event=needs_event)


@metric(CLASSES, "maximize", WHOLE)
def accuracy(truth: Truth, estimate: Ints) -> Floats:
    """The share of rows predicted correctly.

    >>> accuracy(datasets.two_class_example(), "truth", "predicted").rows()
    [('accuracy', 'binary', 0.838)]
    """
    return mean(estimate == truth.values, truth.weights)


@metric(CLASSES, "minimize", WHOLE)
def error_rate(truth: Truth, estimate: Ints) -> Floats:
    """The share of rows predicted wrongly.

    >>> error_rate_vec(["a", "a", "b", "b"], ["a", "b", "b", "b"])
    0.25
    """
    return mean(estimate != truth.values, truth.weights)


@metric(CLASSES, "maximize", WHOLE)
def kap(
    truth: Truth, estimate: Ints, *, weighting: Literal["none", "linear", "quadratic"] = "none"
) -> Floats:
    """Cohen's kappa: agreement beyond chance. `weighting` makes far misses count for more.

    Distance follows the order of the levels, so give ordered classes as an `Enum`.

    >>> kap_vec(["a", "a", "b", "b"], ["a", "b", "b", "b"])
    0.5
    """
    table = confusion(truth, estimate)
    actual, predicted = _margins(table)
    positions = np.arange(len(truth.task.levels))
    distance = np.abs(positions - positions[:, np.newaxis])
    costs = distance > 0 if weighting == "none" else distance ** (1 if weighting == "linear" else 2)
    chance = actual[:, :, np.newaxis] * predicted[:, np.newaxis, :]
    return 1 - total(total(table * costs)) * total(actual) / total(total(chance * costs))


@metric(CLASSES, "maximize", WHOLE)
def mcc(truth: Truth, estimate: Ints) -> Floats:
    """Matthews' correlation: undefined if the truth or the prediction has only one class.

    >>> round(mcc_vec(["a", "a", "b", "b"], ["a", "b", "b", "b"]), 3)
    0.577
    """
    table = confusion(truth, estimate)
    actual, predicted = _margins(table)
    spread = (total(actual) ** 2 - total(actual**2)) * (total(predicted) ** 2 - total(predicted**2))
    covariance = total(table.diagonal(0, 1, 2)) * total(actual) - total(actual * predicted)
    return np.where(spread > 0, covariance / np.sqrt(spread), np.nan)


@rate("maximize")
def sens(counts: Counts) -> Floats:
    """Sensitivity: the share of events that are predicted as events.

    >>> sens_vec(["yes", "yes", "no"], ["yes", "no", "no"], event="yes")
    0.5
    """
    return counts.sens


@rate("maximize")
def sensitivity(counts: Counts) -> Floats:
    """`sens` under its full name.

    >>> sensitivity_vec([1, 1, 0], [1, 0, 0])
    0.5
    """
    return counts.sens


@rate("maximize")
def recall(counts: Counts) -> Floats:
    """The share of events that are found: `sens` under its other name.

    >>> recall_vec([1, 1, 0], [1, 0, 0])
    0.5
    """
    return counts.sens


@rate("maximize")
def spec(counts: Counts) -> Floats:
    """Specificity: the share of non-events that are predicted as non-events.

    >>> spec_vec([1, 0, 0], [1, 1, 0])
    0.5
    """
    return counts.spec


@rate("maximize")
def specificity(counts: Counts) -> Floats:
    """`spec` under its full name.

    >>> specificity_vec([1, 0, 0], [1, 1, 0])
    0.5
    """
    return counts.spec


@rate("maximize")
def precision(counts: Counts) -> Floats:
    """The share of predicted events that are events: undefined if none is predicted.

    >>> precision_vec([1, 0, 0], [1, 1, 0])
    0.5
    """
    return counts.precision


@rate("maximize")
def f_meas(counts: Counts, *, beta: Positive = 1.0) -> Floats:
    """The harmonic mean of precision and recall, with recall `beta` times as important.

    It is undefined where either of them is.

    >>> f_meas_vec([1, 1, 0, 0], [1, 0, 1, 0])
    0.5
    """
    hits = (1 + beta**2) * counts.tp
    score = hits / (hits + beta**2 * counts.fn + counts.fp)
    return np.where(np.isnan(counts.precision + counts.sens), np.nan, score)


@rate("maximize", lenient=False)
def ppv(counts: Counts, *, prevalence: Proportion | None = None) -> Floats:
    """Positive predictive value: the chance of an event when one is predicted.

    `prevalence` is the rate of events in the population, if it is not that of these rows.

    >>> round(ppv_vec([1, 1, 0, 0], [1, 1, 1, 0], prevalence=0.1), 3)
    0.182
    """
    prior = counts.share(counts.tp + counts.fn) if prevalence is None else prevalence
    return counts.sens * prior / (counts.sens * prior + (1 - counts.spec) * (1 - prior))


@rate("maximize", lenient=False)
def npv(counts: Counts, *, prevalence: Proportion | None = None) -> Floats:
    """Negative predictive value: the chance of no event when none is predicted.

    `prevalence` is the rate of events in the population, if it is not that of these rows.

    >>> round(npv_vec([1, 1, 0, 0], [1, 0, 0, 0]), 3)
    0.667
    """
    prior = counts.share(counts.tp + counts.fn) if prevalence is None else prevalence
    return counts.spec * (1 - prior) / (counts.spec * (1 - prior) + (1 - counts.sens) * prior)


@rate("maximize", needs_event=False, lenient=False)
def bal_accuracy(counts: Counts) -> Floats:
    """The mean of sensitivity and specificity.

    With more than two classes, scikit-learn's balanced accuracy is `recall`, not this.

    >>> bal_accuracy_vec([1, 1, 0], [1, 0, 0])
    0.75
    """
    return (counts.sens + counts.spec) / 2


@rate("maximize", needs_event=False)
def j_index(counts: Counts) -> Floats:
    """Youden's J: sensitivity plus specificity, less one.

    >>> j_index_vec([1, 1, 0], [1, 0, 0])
    0.5
    """
    return counts.sens + counts.spec - 1


@rate("maximize")
def detection_prevalence(counts: Counts) -> Floats:
    """The share of rows that are predicted as events, rightly or not.

    >>> detection_prevalence_vec([1, 1, 0, 0], [1, 0, 0, 0])
    0.25
    """
    return counts.share(counts.tp + counts.fp)


@rate("minimize")
def fpr(counts: Counts) -> Floats:
    """The false positive rate: the share of non-events that are predicted as events.

    >>> fpr_vec([1, 0, 0], [1, 1, 0])
    0.5
    """
    return counts.fp / (counts.fp + counts.tn)


@rate("minimize")
def fnr(counts: Counts) -> Floats:
    """The false negative rate: the share of events that are missed.

    >>> fnr_vec([1, 1, 0], [1, 0, 0])
    0.5
    """
    return counts.fn / (counts.fn + counts.tp)


@rate("minimize")
def fomr(counts: Counts) -> Floats:
    """The false omission rate: the share of predicted non-events that are events.

    >>> fomr_vec([1, 1, 0], [1, 0, 0])
    0.5
    """
    return counts.fn / (counts.fn + counts.tn)


@rate("minimize")
def fdr(counts: Counts) -> Floats:
    """The false discovery rate: the share of predicted events that are not events.

    >>> fdr_vec([1, 0, 0], [1, 1, 0])
    0.5
    """
    return counts.fp / (counts.fp + counts.tp)


accuracy_vec = accuracy.vec
error_rate_vec = error_rate.vec
kap_vec = kap.vec
mcc_vec = mcc.vec
sens_vec = sens.vec
sensitivity_vec = sensitivity.vec
recall_vec = recall.vec
spec_vec = spec.vec
specificity_vec = specificity.vec
precision_vec = precision.vec
f_meas_vec = f_meas.vec
ppv_vec = ppv.vec
npv_vec = npv.vec
bal_accuracy_vec = bal_accuracy.vec
j_index_vec = j_index.vec
detection_prevalence_vec = detection_prevalence.vec
fpr_vec = fpr.vec
fnr_vec = fnr.vec
fomr_vec = fomr.vec
fdr_vec = fdr.vec
