"""Sums and means for kernels, in which no candidate affects another's last bit."""

import numpy as np

from foldwise.core.values import Array, Floats


def total(values: Array, weights: Floats | None = None) -> Floats:
    """The weighted sum over the last axis. BLAS would round by how many candidates there are."""
    weighed = values if weights is None else values * weights
    summed: Floats = np.add.reduce(np.ascontiguousarray(weighed), axis=-1)
    return summed


def mean(values: Array, weights: Floats | None = None) -> Floats:
    """The weighted mean over the last axis."""
    return total(values, weights) / (values.shape[-1] if weights is None else total(weights))


def row_mean(cells: Floats, weights: Floats | None) -> Floats:
    """The weighted mean over rows of the sum over classes."""
    candidates, rows, classes = cells.shape
    flat = cells.reshape(candidates, -1)
    if weights is None:
        return total(flat) / float(rows)
    return total(flat, np.repeat(weights, classes)) / total(weights)


def over_classes(values: Floats, sizes: Floats, estimator: str, lenient: bool) -> Floats:
    """The "macro" or "macro_weighted" mean of a value for each class.

    A `lenient` mean leaves out the classes for which the value is undefined. Which metrics have
    one is as in yardstick.
    """
    weights = sizes if estimator == "macro_weighted" else np.ones_like(values)
    if lenient:
        weights = weights * ~np.isnan(values)
    return mean(np.where(weights > 0, values, 0.0), weights)
