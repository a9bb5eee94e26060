"""Cross-validation: every row is held out once."""

import heapq
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
import polars as pl

from foldwise.core.checks import Count, Proportion, Within
from foldwise.core.display import numbered
from foldwise.core.errors import ArgumentError
from foldwise.core.seeds import generator
from foldwise.core.values import Ints
from foldwise.core.verbs import KEPT_FRAME, verb
from foldwise.splits.split import Resamples, Split
from foldwise.splits.units import Units, in_blocks, stable_order

__all__ = ["group_vfold_cv", "loo_cv", "vfold_cv"]

Several = Annotated[int, Within(2)]
Dealer = Callable[[Units, int, "np.random.Generator"], Ints]


def rows_by_fold(fold: Ints) -> list[Ints]:
    """The rows of each fold, given the fold of each row."""
    return in_blocks(stable_order(fold), np.bincount(fold))


def repeated_folds(
    data: pl.DataFrame, deals: Sequence[Ints], prefix: str, groups: Ints | None = None
) -> tuple[Split, ...]:
    """A split for each fold of each deal, which gives the fold of every row."""
    repeats = [f"{name}_" for name in numbered("Repeat", len(deals))] if len(deals) > 1 else [""]
    return tuple(
        Split(data, None, rows, repeat + name, groups)
        for repeat, folds in zip(repeats, map(rows_by_fold, deals), strict=True)
        for name, rows in zip(numbered(prefix, len(folds)), folds, strict=True)
    )


def _deal_in_turn(units: Units, v: int, rng: np.random.Generator) -> Ints:
    """The deal runs on from one stratum to the next, which balances both strata and sizes."""
    fold = np.empty(units.count, dtype=np.int64)
    fold[units.shuffled(rng)] = np.arange(units.count) % v
    return fold


def _deal_by_size(units: Units, v: int, rng: np.random.Generator) -> Ints:
    """Large groups first, each to the fold with fewest rows of its stratum, then fewest in all."""
    sizes, fold, totals = units.sizes, np.empty(units.count, dtype=np.int64), [0] * v
    for members in units.by_stratum(rng):
        # Strictly by size, groups of distinct sizes would give the same folds for every seed.
        rough_sizes = sizes[members] * rng.uniform(0.5, 1, len(members))
        loads = sorted((0, total, k) for k, total in enumerate(totals))
        for unit in members[np.argsort(-rough_sizes)].tolist():
            load, _, k = loads[0]
            fold[unit], size = k, int(sizes[unit])
            totals[k] += size
            heapq.heapreplace(loads, (load + size, totals[k], k))
    return fold


def _folds(
    data: pl.DataFrame, units: Units, v: int, repeats: int, deal: Dealer, seed: int
) -> Resamples:
    scheme, prefix = (
        ("vfold_cv", "Fold") if units.groups is None else ("group_vfold_cv", "Resample")
    )
    units.require(v, "Use a smaller `v`.")
    if repeats > 1 and v == units.count:
        raise ArgumentError(
            f"{units.where} would make the same folds in every repeat, since each of the {units} "
            "is a fold. Use a smaller `v`, or no `repeats`."
        )
    rng = generator(seed, scheme)
    deals = [units.for_rows(deal(units, v, rng)) for _ in range(repeats)]
    title = f"{v}-fold cross-validation" + (f" repeated {repeats} times" if repeats > 1 else "")
    return Resamples(
        repeated_folds(data, deals, prefix, units.groups), scheme, units.described(title)
    )


@verb(KEPT_FRAME)
def vfold_cv(
    data: pl.DataFrame,
    v: Several = 10,
    repeats: Count = 1,
    strata: str | None = None,
    breaks: Count = 4,
    pool: Proportion = 0.0,
    *,
    seed: int = 0,
) -> Resamples:
    """Deal the rows at random into `v` folds, and hold out each fold in turn.

    Fold sizes differ by one at most, and so do the counts of each class of `strata`, however rare.
    A numeric `strata` is cut at its quantiles into `breaks` bins. Strata with less than the share
    `pool` of the rows are merged into one. With `repeats`, ids read `Repeat1_Fold01`.

    >>> vfold_cv(datasets.mtcars(), v=3, strata="am").ids
    ('Fold1', 'Fold2', 'Fold3')
    """
    units = Units.of(data, "vfold_cv()", strata, breaks, pool)
    return _folds(data, units, v, repeats, _deal_in_turn, seed)


@verb(KEPT_FRAME)
def group_vfold_cv(
    data: pl.DataFrame,
    group: str,
    v: Several | None = None,
    repeats: Count = 1,
    balance: Literal["groups", "observations"] = "groups",
    *,
    strata: str | None = None,
    breaks: Count = 4,
    pool: Proportion = 0.0,
    seed: int = 0,
) -> Resamples:
    """Cross-validation that keeps the rows of each group in one fold.

    Without `v`, each group is a fold. `balance` says whether folds get as many groups or as many
    rows as each other. `strata` must be constant within each group. Rows whose group is missing
    count as one group. Every split made later within these keeps the groups whole too.

    >>> folds = group_vfold_cv(datasets.mtcars(), "cyl")
    >>> sorted(assessment(split)["cyl"].unique().item() for split in folds)
    [4.0, 6.0, 8.0]
    """
    units = Units.of(data, "group_vfold_cv()", strata, breaks, pool, group)
    deal = _deal_in_turn if balance == "groups" else _deal_by_size
    return _folds(data, units, v or max(units.count, 2), repeats, deal, seed)


@verb(KEPT_FRAME)
def loo_cv(data: pl.DataFrame) -> Resamples:
    """Hold out each row in turn, in order.

    Most metrics mean little on one row, so score with `collect_metrics(pooled=True)`.

    >>> loo_cv(datasets.mtcars())[0]
    <Split Resample01: 31 analysis, 1 assessment, of 32 rows>
    """
    Units.of(data, "loo_cv()").require(2)
    ids = numbered("Resample", data.height)
    splits = (Split(data, None, range(row, row + 1), id) for row, id in enumerate(ids))
    return Resamples(tuple(splits), "loo_cv", "Leave-one-out cross-validation")
