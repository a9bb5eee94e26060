"""Steps that make features of dates and times."""

import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from foldwise.core.errors import DataError
from foldwise.core.nominal import MISSING, Nominal
from foldwise.core.table import Table
from foldwise.recipes.learned import Derived, Made, unnamed
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import among, step
from foldwise.recipes.training import Training

__all__ = ["step_date", "step_time"]

_NAMES = {
    "dow": ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"),
    "month": (
        "January", "February", "March", "April", "May", "June", "July", "August", "September",
        "October", "November", "December",
    ),
}  # fmt: skip


def _hours(x: pl.Series) -> pl.Series:
    return x.dt.hour() + x.dt.minute() / 60 + x.dt.second(fractional=True) / 3600


def _decimal_year(x: pl.Series) -> pl.Series:
    days = x.dt.ordinal_day() - 1 + (_hours(x) / 24 if x.dtype == pl.Datetime else 0)
    return x.dt.year() + days / (x.dt.is_leap_year().cast(pl.Int32) + 365)


Features = Mapping[str, Callable[[pl.Series], pl.Series]]

DATE_FEATURES: Features = {
    "year": lambda x: x.dt.year(),
    "doy": lambda x: x.dt.ordinal_day(),
    "mday": lambda x: x.dt.day(),
    "week": lambda x: (x.dt.ordinal_day() - 1) // 7 + 1,
    "decimal": _decimal_year,
    "quarter": lambda x: x.dt.quarter(),
    "semester": lambda x: (x.dt.month() - 1) // 6 + 1,
    "dow": lambda x: x.dt.weekday() % 7 + 1,
    "month": lambda x: x.dt.month(),
}
TIME_FEATURES: Features = {
    "am": lambda x: x.dt.hour() < 12,
    "hour": lambda x: x.dt.hour(),
    "hour12": lambda x: (x.dt.hour() + 11) % 12 + 1,
    "minute": lambda x: x.dt.minute(),
    "second": lambda x: x.dt.second(fractional=True),
    "decimal_day": _hours,
}


def calendar_features(
    features: Mapping[str, Sequence[str]], labels: Mapping[str, tuple[str, ...]], table: Table
) -> Made:
    for name, own in features.items():
        column = unnamed(table.series(name))
        for feature in own:
            made = (DATE_FEATURES.get(feature) or TIME_FEATURES[feature])(column)
            if feature in labels:
                codes = (made - 1).fill_null(MISSING).to_numpy().astype(np.int32)
                yield f"{name}_{feature}", Nominal(codes, labels[feature])
            else:
                yield f"{name}_{feature}", made


def _derived(
    train: Training,
    terms: object,
    types: tuple[type[pl.DataType], ...],
    features: str | Sequence[str],
    labels: Mapping[str, tuple[str, ...]],
    keep: bool,
) -> Derived:
    names = train.select(terms, "date")
    wanted = [features] if isinstance(features, str) else list(dict.fromkeys(features))
    for name in names:
        if not isinstance(dtype := train.table.series(name).dtype, types):
            raise DataError(f"It needs {types[0]} or {types[1]} columns, but {name!r} is {dtype}.")
    make = functools.partial(calendar_features, dict.fromkeys(names, wanted), labels)
    about = {"terms": [name for name in names for _ in wanted], "value": wanted * len(names)}
    return Derived(names, make, keep, about)


@step(check=among("step_date()", "features", DATE_FEATURES))
def step_date(
    train: Training,
    *terms: Term,
    features: str | Sequence[str] = ("dow", "month", "year"),
    abbr: bool = True,
    label: bool = True,
    keep_original_cols: bool = True,
) -> Derived:
    """Add columns `<column>_<feature>` from the calendar, in the column's training time zone.

    The features are "year", "doy", "mday", "week" (7-day blocks from 1 January), "decimal",
    "quarter", "semester", "dow" and "month". The last two are English names, or with
    `label=False` numbers from Sunday and January. A model cannot take the date itself, so give
    `keep_original_cols=False` unless it has another role.

    >>> data = pl.select(day=pl.date(2024, 2, 29))
    >>> rec = recipe("~ day") >> step_date("day", keep_original_cols=False)
    >>> (rec >> prep(data) >> bake(None)).rows()
    [('Thu', 'Feb', 2024)]
    """
    labels = {
        feature: tuple(name[:3] for name in names) if abbr else names
        for feature, names in _NAMES.items()
        if label
    }
    return _derived(train, terms, (pl.Date, pl.Datetime), features, labels, keep_original_cols)


@step(check=among("step_time()", "features", TIME_FEATURES))
def step_time(
    train: Training,
    *terms: Term,
    features: str | Sequence[str] = ("hour", "minute", "second"),
    keep_original_cols: bool = True,
) -> Derived:
    """Add columns `<column>_<feature>` from the clock, in the column's training time zone.

    The features are "am", "hour", "hour12", "minute", "second" and "decimal_day" (in hours).

    >>> data = pl.select(at=pl.datetime(2024, 2, 29, 13, 30))
    >>> rec = recipe("~ at") >> step_time("at", features="decimal_day")
    >>> (rec >> prep(data) >> bake(None))["at_decimal_day"].to_list()
    [13.5]
    """
    return _derived(train, terms, (pl.Time, pl.Datetime), features, {}, keep_original_cols)
