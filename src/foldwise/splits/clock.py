"""Arithmetic on an index column of numbers, dates or datetimes."""

import math
from datetime import date, datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, DataError, counted
from foldwise.core.values import Array, Ints, read_only
from foldwise.splits.units import dense_ranks, quoted_column

Span = float | timedelta | str
Period = Literal["year", "quarter", "month", "week", "day", "hour", "minute", "second"]

_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}


def _is_calendar(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Date | pl.Datetime)


def sorted_index(data: pl.DataFrame, index: str, where: str) -> pl.Series:
    column = quoted_column(data, index, f"{where}'s `index`")
    if not column.dtype.is_numeric() and not _is_calendar(column):
        raise DataError(
            f"{where} needs {index!r} to hold numbers, dates or datetimes, but it is "
            f"{column.dtype}. Parse text with .str.to_date()."
        )
    if column.has_nulls():
        raise DataError(
            f"{where} cannot place {counted(column.null_count(), 'row')} whose {index!r} is "
            "missing. Drop or fill them first."
        )
    if not column.is_sorted():
        raise DataError(f"{where} needs the rows in order of {index!r}. Sort by it first.")
    return column


def check_unit(column: pl.Series, span: Span, name: str, where: str) -> None:
    """pandas holds dates as datetimes at midnight, on which a number meant as days is seconds."""
    too_short = isinstance(span, float | int) and 0 < span < timedelta(days=1).total_seconds()
    timed = isinstance(column.dtype, pl.Datetime)
    if too_short and timed and (column.dt.truncate("1d") == column).all():
        raise DataError(
            f"{where} counts {name}={span:g} in seconds, because {column.name} holds datetimes, "
            f'but their time step is whole days. For days, write {name}="{span:g}d".'
        )


def tie_ranks(column: pl.Series) -> Ints:
    return read_only(dense_ranks(column) - 1)


def shifted(column: pl.Series, span: Span, sign: int, where: str) -> Array:
    """The index moved by a span, as numbers that compare with those of any other shift."""
    if isinstance(span, float | int) and math.isinf(span):
        return np.full(column.len(), sign * span)
    if _is_calendar(column):
        return _shifted_moments(column, span, sign, where)
    if not isinstance(span, float | int):
        raise ArgumentError(
            f"{where} needs spans to be numbers, as {column.name} is, but got {brief(span)}."
        )
    if column.dtype.is_integer() and span % 1 == 0:
        # Floats would merge neighbouring values of a large index, such as nanoseconds.
        return (column.cast(pl.Int64) + sign * int(span)).to_numpy()
    return (column.cast(pl.Float64) + sign * span).to_numpy()


def _shifted_moments(column: pl.Series, span: Span, sign: int, where: str) -> Array:
    dated = isinstance(column.dtype, pl.Date)
    moments = column.cast(pl.Datetime("us")) if dated else column
    if not isinstance(span, str):
        unit = timedelta(days=1) if dated else timedelta(seconds=1)
        length = span if isinstance(span, timedelta) else span * unit
        span = f"{length // timedelta(microseconds=1)}us"
    backwards = span[1:] if span.startswith("-") else f"-{span}"
    try:
        return moments.dt.offset_by(span if sign > 0 else backwards).to_physical().to_numpy()
    except pl.exceptions.PolarsError as error:
        raise ArgumentError(
            f"{where} cannot move {column.name} by {span!r}: {str(error).splitlines()[0]}. "
            'Give a timedelta, or a duration such as "7d" or "3mo".'
        ) from None


def period_numbers(column: pl.Series, period: Period, origin: date | None, where: str) -> Ints:
    """How many whole periods lie between `origin` and each row. Days and months are local ones."""
    if not _is_calendar(column):
        raise DataError(
            f"{where} needs {column.name} to hold dates or datetimes, but it is {column.dtype}. "
            "For numbers, use sliding_index()."
        )
    moments = column if isinstance(column.dtype, pl.Datetime) else column.cast(pl.Datetime("us"))
    zone = getattr(moments.dtype, "time_zone", None)
    start = pl.Series([origin or datetime(1970, 1, 1)])
    if getattr(start.dtype, "time_zone", None) and zone:
        start = start.dt.convert_time_zone(zone)
    else:
        start = start.cast(pl.Datetime("us")).dt.replace_time_zone(zone)
    if period in _MONTHS:
        now, zero = (s.dt.year() * 12 + s.dt.month() for s in (moments, start))
    elif period in _DAYS:
        now, zero = (s.dt.date().to_physical() for s in (moments, start))
    else:
        now, zero = (s.dt.epoch("s") for s in (moments, start))
    return np.asarray((now - zero).to_numpy() // (_MONTHS | _DAYS | _SECONDS)[period], np.int64)
