"""Random holdouts: a share of the rows is learned from, and the rest is held out."""

import math

import numpy as np
import polars as pl

from foldwise.core.checks import Count, OpenProportion, Proportion
from foldwise.core.display import numbered
from foldwise.core.errors import DataError
from foldwise.core.seeds import generator
from foldwise.core.values import Ints
from foldwise.core.verbs import KEPT_FRAME, verb
from foldwise.splits.split import Resamples, Split
from foldwise.splits.units import Units

__all__ = ["group_initial_split", "group_mc_cv", "initial_split", "mc_cv"]

_RARE_SHARE = 0.1


def _rows_kept(sizes: Ints, prop: float, rng: np.random.Generator) -> Ints:
    """How many rows of each stratum to learn from: rounded down, as in rsample.

    Rounding down many rare strata would add up to a smaller share than was asked for, so they get
    those rows back: first any that has none, last any that would have none held out.
    """
    kept = (sizes * prop).astype(np.int64)
    (rare,) = (sizes < _RARE_SHARE * sizes.sum()).nonzero()
    if len(rare):
        rng.shuffle(rare)
        owed = math.floor(sizes[rare].sum() * prop) - kept[rare].sum()
        keys = kept[rare] - sizes[rare] * prop, kept[rare] + 1 == sizes[rare], kept[rare] > 0
        kept[rare[np.lexsort(keys)[: max(owed, 0)]]] += 1
    return kept


def _groups_kept(sizes: Ints, prop: float) -> int:
    """How many of these groups, from the first, come nearest to the share of their rows."""
    if len(sizes) == 1:
        return 1
    return int(np.abs(np.cumsum(sizes)[:-1] - prop * sizes.sum()).argmin()) + 1


def held_out(units: Units, prop: float, rng: np.random.Generator) -> Ints:
    """The rows left when the share `prop` of each stratum is drawn."""
    units.require(2)
    strata = units.by_stratum(rng)
    if units.groups is None:
        kept = _rows_kept(units.stratum_sizes, prop, rng).tolist()
    else:
        sizes = units.sizes
        kept = [_groups_kept(sizes[members], prop) for members in strata]
    if not 0 < sum(kept) < units.count:
        raise DataError(
            f"{units.where} would leave one side empty with prop={prop:g} of {units}. "
            "Use more data, fewer strata, or a `prop` nearer to 0.5."
        )
    out = np.ones(units.count, dtype=np.int8)
    for members, count in zip(strata, kept, strict=True):
        out[members[:count]] = 0
    return np.flatnonzero(units.for_rows(out))


def _draws(data: pl.DataFrame, units: Units, prop: float, times: int, seed: int) -> Resamples:
    scheme = units.where.removesuffix("()")
    rng, ids = generator(seed, scheme), numbered("Resample", times)
    splits = tuple(Split(data, None, held_out(units, prop, rng), id, units.groups) for id in ids)
    title = f"Monte Carlo cross-validation ({prop:g}/{1 - prop:g})"
    return Resamples(splits, scheme, units.described(title))


@verb(KEPT_FRAME)
def initial_split(
    data: pl.DataFrame,
    prop: OpenProportion = 0.75,
    strata: str | None = None,
    breaks: Count = 4,
    pool: Proportion = 0.0,
    *,
    seed: int = 0,
) -> Split:
    """Split the rows at random into a training set, the share `prop`, and a test set.

    The share is taken of each class of `strata`, or of each of `breaks` quantile bins if it is
    numeric, and is rounded down. Both sets keep the frame's order.

    >>> initial_split(datasets.ames(), prop=0.8, strata="Sale_Price")
    <Split Resample1: 2342 analysis, 588 assessment, of 2930 rows>
    """
    return _draws(data, Units.of(data, "initial_split()", strata, breaks, pool), prop, 1, seed)[0]


@verb(KEPT_FRAME)
def group_initial_split(
    data: pl.DataFrame,
    group: str,
    prop: OpenProportion = 0.75,
    *,
    strata: str | None = None,
    breaks: Count = 4,
    pool: Proportion = 0.0,
    seed: int = 0,
) -> Split:
    """A training and a test set that share no group.

    Groups are drawn at random until their rows come nearest to the share `prop`. `strata` must be
    constant within each group.

    >>> training(group_initial_split(datasets.rats(), "litter"))["litter"].n_unique()
    75
    """
    units = Units.of(data, "group_initial_split()", strata, breaks, pool, group)
    return _draws(data, units, prop, 1, seed)[0]


@verb(KEPT_FRAME)
def mc_cv(
    data: pl.DataFrame,
    prop: OpenProportion = 0.75,
    times: Count = 25,
    strata: str | None = None,
    breaks: Count = 4,
    pool: Proportion = 0.0,
    *,
    seed: int = 0,
) -> Resamples:
    """Monte Carlo cross-validation: `times` independent splits, each like `initial_split`.

    >>> mc_cv(datasets.mtcars(), times=5)[0]
    <Split Resample1: 24 analysis, 8 assessment, of 32 rows>
    """
    return _draws(data, Units.of(data, "mc_cv()", strata, breaks, pool), prop, times, seed)


@verb(KEPT_FRAME)
def group_mc_cv(
    data: pl.DataFrame,
    group: str,
    prop: OpenProportion = 0.75,
    times: Count = 25,
    *,
    strata: str | None = None,
    breaks: Count = 4,
    pool: Proportion = 0.0,
    seed: int = 0,
) -> Resamples:
    """`times` independent splits, each like `group_initial_split`.

    >>> group_mc_cv(datasets.rats(), "litter", times=5)[0]
    <Split Resample1: 225 analysis, 75 assessment, of 300 rows>
    """
    units = Units.of(data, "group_mc_cv()", strata, breaks, pool, group)
    return _draws(data, units, prop, times, seed)
