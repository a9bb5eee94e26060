"""The one function that makes every internal split.

Inner loops, early stopping, thresholds, calibration, stacking and target encoding all come here,
so all keep copies of a row on one side, groups whole, and time in order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.display import brief, numbered
from foldwise.core.errors import DataError, SpecError, counted
from foldwise.core.rows import Rows
from foldwise.core.seeds import generator
from foldwise.core.table import Table
from foldwise.core.values import Array, Ints, read_only
from foldwise.splits.split import Resamples, Split, as_resamples

Pair = tuple[Ints, Ints]


@frozen
class Folds:
    """Up to `v` folds, stratified by class. In time order they are forward-chained instead, so the
    earliest rows are never held out. `purpose` names the random stream."""

    v: int
    purpose: str


@frozen
class Holdout:
    """One split that holds out a share of the rows: stratified by class, or else the latest."""

    share: float
    purpose: str


Scheme = Folds | Holdout | Callable[[pl.DataFrame], Any]


def internal_splits(rows: Rows, scheme: Scheme) -> Resamples:
    """Split training rows again. Positions in the result are positions in `rows`."""
    if isinstance(scheme, Folds | Holdout):
        pairs, frame = _own_pairs(rows, scheme), pl.DataFrame(height=rows.height)
        ids = numbered("Fold", len(pairs))
        made = Resamples(tuple(Split(frame, *p, id) for p, id in zip(pairs, ids, strict=True)))
    else:
        made = _by_scheme(rows, scheme)
    return evolve(made, splits=tuple(_honoured(split, rows, scheme) for split in made))


def inner_resamples(split: Split, scheme: Scheme) -> Resamples:
    """The inner splits of one outer split, over its analysis rows."""
    rows = split.all_rows(Table({}, split.data.height)).take(split.analysis_rows)
    return internal_splits(rows, scheme)


def _units(labels: Array) -> tuple[Ints, Ints]:
    """The first row of each unit, in order of appearance, and each row's position among those."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse]


def _own_pairs(rows: Rows, scheme: Folds | Holdout) -> list[Pair]:
    timed = rows.time is not None
    rank: Ints
    if rows.time is not None:
        rank = np.unique(rows.time, return_inverse=True)[1]
    else:
        rank = _shuffled_rank(rows, scheme)
    count = int(rank.max(initial=-1)) + 1
    if count < 2:
        raise DataError(
            f"Cannot make an internal split for {scheme.purpose}: copies, groups and equal times "
            f"must stay together, which leaves {counted(count, 'unit')}. Use more rows or groups."
        )
    if isinstance(scheme, Holdout):
        held = min(max(round(count * scheme.share), 1), count - 1)
        spread = (rank + 1) * held // count > rank * held // count
        out = rank >= count - held if timed else spread
        return [(np.flatnonzero(~out), np.flatnonzero(out))]
    if timed:
        blocks = min(scheme.v + 1, count)
        block = rank * blocks // count
        return [(np.flatnonzero(block < k), np.flatnonzero(block == k)) for k in range(1, blocks)]
    fold = rank % scheme.v
    folds = range(min(scheme.v, count))
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in folds]


def _shuffled_rank(rows: Rows, scheme: Folds | Holdout) -> Ints:
    """Units in random order within classes, so that dealing them out in turn stratifies."""
    first, unit = _units(rows.origin if rows.groups is None else rows.groups)
    order = generator(rows.seed_for("internal split", scheme.purpose)).permutation(len(first))
    if rows.known_task is not None and rows.task.levels:
        order = order[np.argsort(rows.truth()[first][order], kind="stable")]
    return np.argsort(order)[unit]


def _by_scheme(rows: Rows, scheme: Callable[[pl.DataFrame], Any]) -> Resamples:
    """Show the user's scheme each row once (or each group once, if it would cut groups)."""
    frame = rows.source[rows.origin]
    made = _on_units(frame, rows.origin, rows.time, scheme)
    if rows.groups is not None and rows.time is None:
        own = made[0].groups
        if any(_cuts(split, rows.groups) for split in made):
            made = _on_units(frame, rows.groups, None, scheme)
        if own is not None and any(_cuts(split, own) for split in made):
            raise SpecError(
                f"inside={brief(scheme)} has groups that cross those of the outer split, so both "
                "cannot be kept whole. Group the inner splits by the same column."
            )
    first, unit = _units(rows.origin)
    copies = read_only(first[unit]) if len(first) < len(unit) else None
    return evolve(made, splits=tuple(evolve(split, origin=copies) for split in made))


def _on_units(
    frame: pl.DataFrame, labels: Ints, time: Array | None, scheme: Callable[[pl.DataFrame], Any]
) -> Resamples:
    first, unit = _units(labels)
    if time is not None:
        order = np.argsort(time[first], kind="stable")
        first, unit = first[order], np.argsort(order)[unit]
    made = as_resamples(scheme(frame[first]), f"inside={brief(scheme)}")
    if made.data.height != len(first):
        raise SpecError(
            f"inside={brief(scheme)} must split the {len(first)} rows that it is given, but its "
            f"splits are of {made.data.height} rows. Use the function's own argument."
        )
    members, sizes = np.argsort(unit, kind="stable"), np.bincount(unit)
    starts = np.cumsum(sizes) - sizes

    def expand(units: Ints) -> Ints:
        taken = sizes[units]
        offsets = np.repeat(starts[units] - (np.cumsum(taken) - taken), taken)
        return np.asarray(members[offsets + np.arange(len(offsets))])

    groups, clock = (
        None if known is None else read_only(known[unit])
        for known in (made[0].groups, made[0].time)
    )
    splits = (
        Split(frame, expand(s.analysis_rows), expand(s.assessment_rows), s.id, groups, clock)
        for s in made
    )
    return evolve(made, splits=tuple(splits))


def _cuts(split: Split, groups: Ints) -> bool:
    return bool(np.isin(groups[split.assessment_rows], groups[split.analysis_rows]).any())


def _honoured(split: Split, rows: Rows, scheme: Scheme) -> Split:
    """Check the split against time and groups, and pass on what is known to deeper splits."""
    analysis, assessment = split.analysis_rows, split.assessment_rows
    if rows.time is not None and len(assessment) and len(analysis):
        start = rows.time[assessment].min()
        if rows.time[analysis].max() > start:
            raise SpecError(
                f"These rows are in time order, but inside={brief(scheme)} would train on later "
                "rows to predict earlier ones. Use rolling_origin(), sliding_window() or "
                "initial_time_split()."
            )
        analysis = analysis[rows.time[analysis] < start]
        if rows.groups is not None:
            assessment = assessment[~np.isin(rows.groups[assessment], rows.groups[analysis])]
        if not len(analysis) or not len(assessment):
            raise DataError(
                "No internal split keeps both time order and groups or equal times whole: one "
                'side would be empty. Use longer windows, or drop the "group" role.'
            )
    groups = split.groups if rows.groups is None else rows.groups
    time = split.time if rows.time is None else rows.time
    return evolve(split, analysis=analysis, assessment=assessment, groups=groups, time=time)
