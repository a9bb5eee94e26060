"""The metric for densities."""

import numpy as np

from foldwise.core.density import DENSITY, LOG_DENSITY
from foldwise.core.errors import DataError
from foldwise.core.modes import Task
from foldwise.core.scoring import Truth
from foldwise.core.values import Args, Floats
from foldwise.metrics.define import metric
from foldwise.metrics.kinds import Always, Columns, Kind, Reading, numbers, only
from foldwise.metrics.sums import mean

__all__ = ["log_loss_density", "log_loss_density_vec"]


def _read_densities(truth: Columns, estimate: Columns, options: Args, where: str) -> Reading:
    x, column = numbers(only(truth, "truth", where), where), only(estimate, "estimate", where)
    values = numbers(column, where)
    if column.name != ".pred_log_density":
        if np.any(values < 0):
            raise DataError(f"{where} needs densities, but {column.name!r} has negative values.")
        with np.errstate(divide="ignore"):
            values = np.log(values)
    return Reading(Task(DENSITY, ()), x, values)


DENSITIES = Kind(
    "density",
    frozenset({DENSITY.name}),
    Always(LOG_DENSITY),
    _read_densities,
    r"\.pred_(log_)?density",
)


@metric(DENSITIES, "minimize")
def log_loss_density(truth: Truth, estimate: Floats) -> Floats:
    """The mean of minus the log density at each row. It depends on the column's unit.

    Nothing is clipped, so a row of density 0 makes it infinite. On a frame, the estimate holds
    densities, or their logarithms if it is named `.pred_log_density`.

    >>> data = pl.DataFrame({"x": [0.5, 1.5], ".pred_density": [0.5, 0.5]})
    >>> round(log_loss_density(data, "x")[".estimate"].item(), 3)
    0.693
    """
    counted = estimate if truth.weights is None else np.where(truth.weights > 0, estimate, 0.0)
    return -mean(counted, truth.weights)


log_loss_density_vec = log_loss_density.vec
