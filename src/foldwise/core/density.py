"""Density estimation: the distribution of one column, read off at each new row's value."""

from foldwise.core.clustering import no_outcome, no_truth
from foldwise.core.modes import Mode, Request
from foldwise.core.supervised import named_columns

LOG_DENSITY = Request("log_density")

DENSITY = Mode(
    "density",
    expects='no outcome, as in "~ x"',
    suits=no_outcome,
    implied_by=no_outcome,
    truth=no_truth,
    types={name: named_columns(f".pred_{name}") for name in ("density", "log_density", "cdf")},
    usual=("density",),
    undefined_when="no row with a weight",
)
