"""Steps that place each value among the training quantiles."""

import functools
from collections.abc import Mapping
from typing import Literal

import numpy as np

from foldwise.core.checks import Proportion
from foldwise.core.errors import SpecError
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Floats
from foldwise.recipes.learned import Derived, Made, warn_of_outsiders
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_clip", "step_percentile"]


def _clipped(limits: Mapping[str, Floats], table: Table) -> Made:
    for name, (low, high) in limits.items():
        x = table.numbers(name)
        yield name, np.clip(x, low, high) if low == low else x


@step(lower=Tune(0.0, 0.1, simpler="high"), upper=Tune(0.9, 1.0, simpler="low"))
def step_clip(
    train: Training, *terms: Term, lower: Proportion = 0.01, upper: Proportion = 0.99
) -> Derived:
    """Keep each column between its `lower` and `upper` training quantiles.

    Infinite values do not count towards the quantiles, and are clipped like any other.

    >>> data = pl.DataFrame({"x": [1, 2, 3, 4, 100]})
    >>> rec = recipe("~ x") >> step_clip("x", lower=0, upper=0.75)
    >>> (rec >> prep(data) >> bake(None))["x"].to_list()
    [1.0, 2.0, 3.0, 4.0, 4.0]
    """
    if lower >= upper:
        raise SpecError(f"It needs `lower` below `upper`, but got {lower} and {upper}.")
    limits = {name: train.quantiles(name, [lower, upper]) for name in train.numeric(terms)}
    low, high = np.reshape(list(limits.values()), (-1, 2)).T
    return Derived(
        tuple(limits), functools.partial(_clipped, limits), about={"lower": low, "upper": high}
    )


def _percentiles(grids: Mapping[str, tuple[Floats, Floats]], outside: str, table: Table) -> Made:
    below = 0 if outside in ("lower", "both") else np.nan
    above = 1 if outside in ("upper", "both") else np.nan
    for name, (values, probs) in grids.items():
        x = table.numbers(name)
        y = np.interp(x, values, probs, below, above)
        y[np.isnan(x)] = np.nan  # a grid of one point would give them its value
        lost = np.count_nonzero(np.isnan(y)) - np.count_nonzero(np.isnan(x))
        warn_of_outsiders(int(lost), name, 'Give step_percentile() outside="both".')
        yield name, y


@step()
def step_percentile(
    train: Training, *terms: Term, outside: Literal["none", "lower", "upper", "both"] = "none"
) -> Derived:
    """Replace each value by its place among the 101 training percentiles, from 0 to 1.

    Beyond the training range that is 0 or 1 on the sides named by `outside`, and otherwise
    missing, with a warning.

    >>> rec = recipe("~ x") >> step_percentile("x", outside="both")
    >>> prepped = prep(rec, pl.DataFrame({"x": [0, 8]}))
    >>> bake(prepped, pl.DataFrame({"x": [2, 9]}))["x"].to_list()
    [0.25, 1.0]
    """
    grids, probs = {}, np.arange(101) / 100
    for name in train.numeric(terms):
        values, first = np.unique(train.quantiles(name, probs), return_index=True)
        grids[name] = values, probs[first]
    about = {
        "terms": [name for name, (values, _) in grids.items() for _ in values],
        "value": np.concatenate([[], *(values for values, _ in grids.values())]),
        "percentile": 100 * np.concatenate([[], *(probs for _, probs in grids.values())]),
    }
    return Derived(tuple(grids), functools.partial(_percentiles, grids, outside), about=about)
