"""Splits in time order: learn from a window of the past, and hold out what comes next."""

import math
from collections.abc import Iterable
from datetime import date, datetime
from typing import Literal

import numpy as np
import polars as pl

from foldwise.core.checks import Count, Natural, NonNegative, OpenProportion
from foldwise.core.display import numbered
from foldwise.core.errors import ArgumentError, DataError, counted, warn
from foldwise.core.values import Array, Ints, read_only
from foldwise.core.verbs import KEPT_FRAME, verb
from foldwise.splits.clock import (
    Period,
    Span,
    check_unit,
    period_numbers,
    shifted,
    sorted_index,
    tie_ranks,
)
from foldwise.splits.split import Resamples, Split

__all__ = [
    "initial_time_split",
    "rolling_origin",
    "sliding_index",
    "sliding_period",
    "sliding_window",
]


def row_order(data: pl.DataFrame) -> Ints:
    """The time of each row, where the frame's order is all that is known of it."""
    return read_only(np.arange(data.height))


def _slices(
    data: pl.DataFrame, windows: Iterable[tuple[range, range]], time: Ints, scheme: str
) -> Resamples:
    pairs = list(windows)
    if not any(len(held_out) for _, held_out in pairs):
        raise DataError(
            f"{scheme}() finds no window with rows to hold out in {counted(data.height, 'row')}. "
            "Use windows that fit the data's span, and are no shorter than its time step."
        )
    ids = numbered("Slice", len(pairs))
    splits = (Split(data, *pair, id, time=time) for pair, id in zip(pairs, ids, strict=True))
    return Resamples(tuple(splits), scheme, f"{scheme.replace('_', ' ').capitalize()} resampling")


def _windows(
    times: Array, edges: list[Array], complete: bool, skip: int, step: int, where: str
) -> list[tuple[range, range]]:
    """Rows between `edges`: the first and last time learned from, and the first and last held out.

    As in rsample, a window that reaches beyond the data goes before `skip` and `step` count.
    """
    first, last, start, stop = edges
    if (start > stop).any() or (start <= last).any() or (first > last).any():
        raise ArgumentError(f"{where} needs lookback >= 0 and 0 < assess_start <= assess_stop.")
    if not len(times):
        return []
    fits = (start <= times[-1]) & ((stop <= times[-1]) | np.isinf(stop))
    if complete:
        fits &= (first >= times[0]) | np.isinf(first)
    kept = np.flatnonzero(fits)[skip::step]
    sides: tuple[Literal["left", "right"], ...] = ("left", "right", "left", "right")
    bounds = (
        np.searchsorted(times, e[kept], s).tolist() for e, s in zip(edges, sides, strict=True)
    )
    return [(range(a, b), range(c, d)) for a, b, c, d in zip(*bounds, strict=True)]


def _counted_edges(now: Ints, lookback: float, start: int, stop: float, where: str) -> list[Array]:
    if any(math.isfinite(count) and count % 1 for count in (lookback, stop)):
        raise ArgumentError(f"{where} needs whole numbers or math.inf for the size of a window.")
    return [now - lookback, now, now + start, now + stop]


@verb(KEPT_FRAME)
def initial_time_split(data: pl.DataFrame, prop: OpenProportion = 0.75) -> Split:
    """Train on the first rows, the share `prop`, and test on the rest. Sort by time first.

    >>> initial_time_split(datasets.precip(), prop=0.8)
    <Split Resample1: 56 analysis, 14 assessment, of 70 rows>
    """
    cut = math.floor(data.height * prop)
    if cut == 0:
        raise DataError(
            f"initial_time_split() would train on nothing with prop={prop:g} of "
            f"{counted(data.height, 'row')}. Use more data or a larger `prop`."
        )
    return Split(data, range(cut), range(cut, data.height), time=row_order(data))


@verb(KEPT_FRAME)
def rolling_origin(
    data: pl.DataFrame,
    initial: Count = 5,
    assess: Count = 1,
    cumulative: bool = True,
    skip: Natural = 0,
) -> Resamples:
    """Learn from the first `initial` rows, hold out the next `assess`, and move on a row.

    Rows must be in time order. `skip` leaves out that many splits between those kept. The analysis
    rows grow if `cumulative`, and otherwise stay `initial` long.

    >>> rolling_origin(datasets.precip(), initial=50, assess=10, skip=9)[-1]
    <Split Slice2: 60 analysis, 10 assessment, of 70 rows>
    """
    windows = (
        (range(0 if cumulative else stop - initial, stop), range(stop, stop + assess))
        for stop in range(initial, data.height - assess + 1, skip + 1)
    )
    return _slices(data, windows, row_order(data), "rolling_origin")


@verb(KEPT_FRAME)
def sliding_window(
    data: pl.DataFrame,
    *,
    lookback: NonNegative = 0,
    assess_start: Count = 1,
    assess_stop: NonNegative = 1,
    complete: bool = True,
    step: Count = 1,
    skip: Natural = 0,
) -> Resamples:
    """Windows counted in rows, which must be in time order.

    Each split learns from one row and the `lookback` before it (`math.inf` for all), and holds out
    those from `assess_start` to `assess_stop` after it. `complete` leaves out splits with a short
    lookback. Of the others, the first `skip` go, and then one in every `step` is kept.

    >>> sliding_window(datasets.precip(), lookback=19, assess_stop=5, step=10)[0]
    <Split Slice1: 20 analysis, 5 assessment, of 70 rows>
    """
    time, where = row_order(data), "sliding_window()"
    edges = _counted_edges(time, lookback, assess_start, assess_stop, where)
    return _slices(data, _windows(time, edges, complete, skip, step, where), time, "sliding_window")


@verb(KEPT_FRAME)
def sliding_index(
    data: pl.DataFrame,
    index: str,
    *,
    lookback: Span = 0,
    assess_start: Span = 1,
    assess_stop: Span = 1,
    complete: bool = True,
    step: Count = 1,
    skip: Natural = 0,
) -> Resamples:
    """Like `sliding_window`, with windows measured along the sorted column `index`.

    It suits irregular series. A span is a `timedelta`, a polars duration such as `"3mo"`, or a
    number in the index's units: days for a date, and seconds for a datetime. A window that falls
    in a gap holds out no rows. There is a split for each row, as in rsample, so tied rows repeat
    a split, with a warning.

    >>> days = pl.DataFrame({"day": [1, 2, 4, 5, 7]})
    >>> [s.analysis_rows.tolist() for s in sliding_index(days, "day", lookback=2, assess_stop=2)]
    [[1, 2], [2, 3]]
    """
    where = "sliding_index()"
    column = sorted_index(data, index, where)
    spans = (lookback, -1), (0, 1), (assess_start, 1), (assess_stop, 1)
    edges = [shifted(column, span, sign, where) for span, sign in spans]
    check_unit(column, lookback, "lookback", where)
    check_unit(column, assess_stop, "assess_stop", where)
    windows = _windows(edges[1], edges, complete, skip, step, where)
    made = _slices(data, windows, tie_ranks(column), "sliding_index")
    if repeats := len(windows) - len({(w[0].start, w[0].stop) for w in windows}):
        warn(
            f"{where} makes a split for each row, so ties in {index!r} give "
            f"{counted(repeats, 'repeated split')}, and standard errors will be too small. "
            "For one split a day, say, use sliding_period()."
        )
    return made


@verb(KEPT_FRAME)
def sliding_period(
    data: pl.DataFrame,
    index: str,
    period: Period,
    *,
    lookback: NonNegative = 0,
    assess_start: Count = 1,
    assess_stop: NonNegative = 1,
    complete: bool = True,
    step: Count = 1,
    skip: Natural = 0,
    every: Count = 1,
    origin: date | datetime | None = None,
) -> Resamples:
    """Like `sliding_window`, with windows counted in calendar periods of the sorted `index`.

    A period is `every` years, quarters, months and so on, counted from `origin`. That is
    1 January 1970 unless given, so weeks begin on Thursdays; pass a Monday to change that.

    >>> sales = datasets.kc_housing().sort("date")
    >>> len(sliding_period(sales, "date", "month", lookback=2))
    10
    """
    where = "sliding_period()"
    column = sorted_index(data, index, where)
    periods = period_numbers(column, period, origin, where) // every
    edges = _counted_edges(np.unique(periods), lookback, assess_start, assess_stop, where)
    windows = _windows(periods, edges, complete, skip, step, where)
    return _slices(data, windows, tie_ranks(column), "sliding_period")
