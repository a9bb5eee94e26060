"""Metrics for the probabilities themselves, which reward calibration as well as ranking."""

import numpy as np

from foldwise.core.scoring import Truth
from foldwise.core.values import Floats
from foldwise.metrics.class_kinds import PROBABILITIES
from foldwise.metrics.define import WHOLE, metric
from foldwise.metrics.sums import mean, row_mean, total

__all__ = ["brier_class", "brier_class_vec", "mn_log_loss", "mn_log_loss_vec"]

_EPSILON = float(np.finfo(np.float64).eps)


@metric(PROBABILITIES, "minimize", WHOLE)
def brier_class(truth: Truth, estimate: Floats) -> Floats:
    """The Brier score: half the squared error of the probabilities, summed over the classes.

    With two classes that is the mean squared error of either one's probability.

    >>> brier_class_vec([1, 0], [0.5, 0.5])
    0.25
    """
    errors = estimate - np.eye(estimate.shape[-1]).take(truth.values, axis=0)
    return row_mean(np.square(errors, out=errors), truth.weights) / 2


@metric(PROBABILITIES, "minimize", WHOLE)
def mn_log_loss(truth: Truth, estimate: Floats, *, sum: bool = False) -> Floats:
    """The mean, or the `sum`, of minus the log of the true class's probability.

    Probabilities are kept a machine epsilon away from 0 and 1, so the loss is finite.

    >>> round(mn_log_loss_vec([1, 0], [0.5, 0.5]), 3)
    0.693
    """
    candidates, rows, classes = estimate.shape
    cells = np.arange(0, rows * classes, classes) + truth.values
    own = estimate.reshape(candidates, -1).take(cells, axis=1).astype(np.float64, copy=False)
    logs = np.log(np.minimum(np.maximum(own, _EPSILON), 1 - _EPSILON))
    return -(total if sum else mean)(logs, truth.weights)


brier_class_vec = brier_class.vec
mn_log_loss_vec = mn_log_loss.vec
