"""Steps for series in time: cycles and lags."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl

from foldwise.core.checks import Count, Positive, checked
from foldwise.core.errors import DataError
from foldwise.core.nominal import MISSING, Nominal
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Floats
from foldwise.recipes.learned import Derived, Made, unnamed
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_harmonic", "step_lag"]

_TICKS = {"day": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def _each(given: object, kind: object, where: str, name: str) -> list[float]:
    """One value or several, each checked."""
    values = list(given) if isinstance(given, Sequence | np.ndarray) else [given]
    return list(dict.fromkeys(checked(value, kind, where, name) for value in values))


def as_number(table: Table, name: str) -> Floats:
    """As in R, a date counts days and a moment counts seconds, both from 1970."""
    if table.kind(name) != "date":
        return table.numbers(name)
    column = unnamed(table.series(name))
    unit = getattr(column.dtype, "time_unit", "ns" if column.dtype == pl.Time else "day")
    return np.asarray(column.to_physical().to_numpy() / _TICKS[unit])


def _waves(
    names: Sequence[str], frequencies: Sequence[float], cycle: float, start: float, table: Table
) -> Made:
    for name in names:
        x = as_number(table, name)
        angle = (x - start) * (2 * np.pi / cycle)
        for wave in (np.sin, np.cos):
            for i, frequency in enumerate(frequencies, 1):
                yield f"{name}_{wave.__name__}_{i}", wave(angle * frequency)


@step(frequency=Tune(0.01, 1.0, simpler="low"))
def step_harmonic(
    train: Training,
    *terms: Term,
    frequency: Positive | Sequence[float],
    cycle_size: Positive,
    starting_val: float = 0,
    keep_original_cols: bool = False,
) -> Derived:
    """Replace a column by sines and cosines with `frequency` waves in each `cycle_size`.

    A date counts in days, and a datetime in seconds.

    >>> rec = recipe("~ month") >> step_harmonic("month", frequency=1, cycle_size=12)
    >>> (rec >> prep(pl.DataFrame({"month": [3]})) >> bake(None))["month_sin_1"].to_list()
    [1.0]
    """
    names = train.select(terms, "numeric", "date")
    frequencies = sorted(_each(frequency, Positive, "It", "frequency"))
    make = functools.partial(_waves, names, frequencies, cycle_size, starting_val)
    keys = [
        (name, wave, i)
        for name in names
        for wave in ("sin", "cos")
        for i in range(len(frequencies))
    ]
    about = {
        "terms": [name for name, _, _ in keys],
        "starting_val": float(starting_val),
        "cycle_size": cycle_size,
        "frequency": [frequencies[i] for _, _, i in keys],
        "key": [f"{name}_{wave}_{i + 1}" for name, wave, i in keys],
    }
    return Derived(names, make, keep_original_cols, about)


def _lagged(
    names: Sequence[str], lags: Sequence[int], prefix: str, default: float | None, table: Table
) -> Made:
    for name, lag in itertools.product(names, lags):
        column = table[name]
        if isinstance(column, Nominal):
            earlier = column.take(np.maximum(np.arange(table.height) - lag, 0))
            earlier.codes[:lag] = MISSING
            yield f"{prefix}{lag}_{name}", earlier
        elif isinstance(column, np.ndarray):
            edge = np.full(min(lag, table.height), np.nan if default is None else default)
            yield f"{prefix}{lag}_{name}", np.concatenate([edge, column[:-lag]])
        else:
            yield f"{prefix}{lag}_{name}", column.shift(lag)


@step()
def step_lag(
    train: Training,
    *terms: Term,
    lag: Count | Sequence[int] = 1,
    prefix: str = "lag_",
    default: float | None = None,
    keep_original_cols: bool = True,
) -> Derived:
    """Add each column's value from `lag` rows earlier, as `lag_<lag>_<column>`.

    This is the one step whose result depends on the other rows of a batch, which must be in time
    order. It remembers no training rows: the first `lag` rows of any new data have no earlier
    row, and are missing (or `default`, for numbers). To predict them, put the rows before them
    into the batch. To lag the outcome, add that column to the data before splitting it. It knows
    nothing of groups, so lag several series there too, with `pl.col(...).shift().over(...)`.

    >>> data = pl.DataFrame({"x": [1, 2, 3]})
    >>> (recipe("~ x") >> step_lag("x") >> prep(data) >> bake(None))["lag_1_x"].to_list()
    [None, 1.0, 2.0]
    """
    time = train.rows.time
    if time is not None and np.any(time[1:] < time[:-1]):
        raise DataError("It needs the rows in time order. Sort the data before splitting it.")
    names = train.select(terms)
    lags = [int(each) for each in _each(lag, Count, "It", "lag")]
    make = functools.partial(_lagged, names, lags, prefix, default)
    return Derived(names, make, keep_original_cols)
