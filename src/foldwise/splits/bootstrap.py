"""Bootstrap samples, and the apparent split that goes with them."""

import numpy as np
import polars as pl

from foldwise.core.checks import Count, Proportion
from foldwise.core.display import numbered
from foldwise.core.seeds import generator
from foldwise.core.values import Ints
from foldwise.core.verbs import KEPT_FRAME, verb
from foldwise.splits.split import APPARENT, Resamples, Split
from foldwise.splits.units import Units, members_of, stable_order

__all__ = ["apparent", "bootstraps", "group_bootstraps"]


def apparent_split(data: pl.DataFrame, groups: Ints | None = None) -> Split:
    return Split(data, range(data.height), range(data.height), APPARENT, groups)


def _samples(data: pl.DataFrame, units: Units, times: int, apparent: bool, seed: int) -> Resamples:
    units.require(2)
    scheme = units.where.removesuffix("()")
    rng, splits = generator(seed, scheme), []
    if units.strata is not None:
        # Each unit is replaced by one of its own stratum, so that strata are not left in blocks.
        counts, pool = units.stratum_sizes, stable_order(units.strata)
        ends = np.cumsum(counts)[units.strata]
        starts = ends - counts[units.strata]
    if units.groups is not None:
        members, sizes = stable_order(units.groups), units.sizes
    for id in numbered("Bootstrap", times):
        drawn: Ints
        if units.strata is None:
            drawn = rng.integers(units.count, size=units.count)
        else:
            drawn = pool[rng.integers(starts, ends)]
        rows = drawn if units.groups is None else members_of(drawn, members, sizes)
        splits.append(Split(data, rows, None, id, units.groups))
    if apparent:
        splits.append(apparent_split(data, units.groups))
    return Resamples(tuple(splits), scheme, units.described("Bootstrap sampling"))


@verb(KEPT_FRAME)
def bootstraps(
    data: pl.DataFrame,
    times: Count = 25,
    strata: str | None = None,
    breaks: Count = 4,
    pool: Proportion = 0.0,
    apparent: bool = False,
    *,
    seed: int = 0,
) -> Resamples:
    """Samples as large as the data, drawn with replacement. Rows never drawn are held out.

    With `strata`, each stratum keeps its size. `apparent=True` adds a last split, "Apparent", that
    has every row on both sides; `int_bca` and `int_t` need it.

    >>> bootstraps(datasets.mtcars(), times=2, apparent=True).ids
    ('Bootstrap1', 'Bootstrap2', 'Apparent')
    """
    units = Units.of(data, "bootstraps()", strata, breaks, pool)
    return _samples(data, units, times, apparent, seed)


@verb(KEPT_FRAME)
def group_bootstraps(
    data: pl.DataFrame,
    group: str,
    times: Count = 25,
    apparent: bool = False,
    *,
    strata: str | None = None,
    breaks: Count = 4,
    pool: Proportion = 0.0,
    seed: int = 0,
) -> Resamples:
    """The cluster bootstrap: as many groups as the data has, drawn whole and with replacement.

    Groups never drawn are held out. `strata` must be constant within each group.

    >>> analysis(group_bootstraps(datasets.rats(), "litter", times=2)[0]).height
    300
    """
    units = Units.of(data, "group_bootstraps()", strata, breaks, pool, group)
    return _samples(data, units, times, apparent, seed)


@verb(KEPT_FRAME)
def apparent(data: pl.DataFrame) -> Resamples:
    """One split with every row on both sides, whose scores are in-sample and so too good.

    >>> apparent(datasets.mtcars())[0]
    <Split Apparent: 32 analysis, 32 assessment, of 32 rows>
    """
    Units.of(data, "apparent()").require(1)
    return Resamples((apparent_split(data),), "apparent", "Apparent sampling")
