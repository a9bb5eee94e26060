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
from foldwise.splits.split import APPARENT, Resamples, Split, as_resamples, same_rows
from foldwise.splits.units import first_and_codes, members_of, stable_order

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
    # What is known of groups and time passes on, to any splits made within these.
    groups = joined_groups(rows.groups, made[0].groups)
    time = made[0].time if rows.time is None else read_only(rows.time)
    splits = [evolve(split, groups=groups, time=time) for split in made]
    if time is not None:
        splits = [_in_time_order(split, time, rows.groups, scheme) for split in splits]
    if rows.partner is not None:
        splits = [_with_both_parents(split, rows.origin, rows.partner) for split in splits]
    usable = tuple(split for split in splits if all(split.sizes))
    if not usable:
        raise DataError(
            "No internal split keeps copies, groups and equal times whole, and time in order, "
            'with rows on both sides. Use more rows or longer windows, or drop the "group" role.'
        )
    return evolve(made, splits=usable)


def _with_both_parents(split: Split, origin: Ints, partner: Ints) -> Split:
    """A synthetic row stays only on a side that has both of the rows that it was made from."""
    analysis, assessment = (
        side[np.isin(partner[side], origin[side])]
        for side in (split.analysis_rows, split.assessment_rows)
    )
    return evolve(split, analysis=analysis, assessment=assessment)


def inner_resamples(split: Split, scheme: Scheme) -> Resamples:
    """The inner splits of one outer split, over its analysis rows."""
    rows = split.all_rows(Table({}, split.data.height)).take(split.analysis_rows)
    return internal_splits(rows, scheme)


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
    first, unit = first_and_codes(rows.origin if rows.groups is None else rows.groups)
    order = generator(rows.seed_for("internal split", scheme.purpose)).permutation(len(first))
    if rows.known_task is not None and rows.task.levels:
        order = order[np.argsort(rows.truth()[first][order], kind="stable")]
    return np.argsort(order)[unit]


def _by_scheme(rows: Rows, scheme: Callable[[pl.DataFrame], Any]) -> Resamples:
    """Show the user's scheme each row once (or each group once, if it would cut groups)."""
    frame = rows.source[rows.origin]
    first, unit = first_and_codes(rows.origin)
    copied = len(first) < len(unit)
    # A bootstrap sample has lost the frame's order, which a scheme in time order relies on.
    order = rows.time if rows.time is not None else rows.origin if copied else None
    made = _on_units(frame, first, unit, order, scheme)
    if rows.groups is not None and rows.time is None and made[0].time is None:
        own = made[0].groups
        if _any_cuts(made, rows.groups):
            made = _on_units(frame, *first_and_codes(rows.groups), None, scheme)
        if own is not None and _any_cuts(made, own):
            raise SpecError(
                f"inside={brief(scheme)} has groups that cross those of the outer split, so both "
                "cannot be kept whole. Group the inner splits by the same column."
            )
    if not copied:
        return made
    copies = read_only(first[unit])
    return evolve(made, splits=tuple(evolve(split, origin=copies) for split in made))


def _on_units(
    frame: pl.DataFrame,
    first: Ints,
    unit: Ints,
    order: Array | None,
    scheme: Callable[[pl.DataFrame], Any],
) -> Resamples:
    """Split the `first` row of each unit, sorted by `order`, and let the others follow theirs."""
    if order is not None:
        ranked = np.argsort(order[first], kind="stable")
        first, unit = first[ranked], np.argsort(ranked)[unit]
    as_given = np.array_equal(first, np.arange(len(unit)))
    shown = frame if as_given else frame[first]
    made = as_resamples(scheme(shown.clone()), f"inside={brief(scheme)}")
    if not same_rows(made.data, shown):
        raise SpecError(
            f"inside={brief(scheme)} must split the {counted(len(first), 'row')} that it is given, "
            "unchanged and in the same order, but its splits are of other rows. Use the "
            "function's own argument, and sort or filter before the outer split."
        )
    if as_given:
        return evolve(made, splits=tuple(evolve(split, data=frame) for split in made))
    members, sizes = stable_order(unit), np.bincount(unit)
    groups, clock = (
        None if known is None else read_only(known[unit])
        for known in (made[0].groups, made[0].time)
    )

    def expanded(split: Split) -> Split:
        learned, held = (
            members_of(side, members, sizes)
            for side in (split.analysis_rows, split.assessment_rows)
        )
        return Split(frame, learned, held, split.id, groups, clock)

    return evolve(made, splits=tuple(map(expanded, made)))


def _any_cuts(made: Resamples, groups: Ints) -> bool:
    return any(split.cuts(groups) for split in made if split.id != APPARENT)


def joined_groups(outer: Ints | None, inner: Ints | None) -> Ints | None:
    """The smallest groups that keep whole the groups of both kinds."""
    if outer is None or inner is None:
        return inner if outer is None else read_only(outer)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    left = first_and_codes(outer)[1]
    right = left.max() + 1 + first_and_codes(inner)[1]
    links = coo_array((np.ones(len(left)), (left, right)), shape=(right.max() + 1,) * 2)
    return read_only(connected_components(links, directed=False)[1][left], np.int64)


def _in_time_order(split: Split, time: Array, groups: Ints | None, scheme: Scheme) -> Split:
    """Refuse a split that learns from the future, and trim ties and groups that cross it."""
    analysis, assessment = split.analysis_rows, split.assessment_rows
    if not len(analysis) or not len(assessment):
        return split
    start = time[assessment].min()
    if time[analysis].max() > start:
        raise SpecError(
            f"These rows are in time order, but inside={brief(scheme)} would train on later "
            "rows to predict earlier ones. Use rolling_origin(), sliding_window() or "
            "initial_time_split()."
        )
    earlier = analysis[time[analysis] < start]
    if groups is not None:
        assessment = assessment[~np.isin(groups[assessment], groups[earlier])]
    if (len(earlier), len(assessment)) == split.sizes:
        return split
    return evolve(split, analysis=earlier, assessment=assessment)
