"""Steps that fill each column's gaps with one value."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.checks import NonNegative, Within
from foldwise.core.errors import DataError, listed, warn
from foldwise.core.nominal import MISSING, Nominal
from foldwise.core.protocols import Learned
from foldwise.core.table import Column, Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Array, Floats, Ints
from foldwise.recipes.columnwise import each, mean
from foldwise.recipes.learned import terms_frame
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = [
    "step_impute_constant",
    "step_impute_mean",
    "step_impute_median",
    "step_impute_mode",
    "step_impute_oor",
]

UNKNOWN = "unknown"


@frozen(eq=False)
class Filled(Learned):
    """A level that is `set_aside` is known to later steps even if no training row needed it."""

    values: Mapping[str, float | str]
    set_aside: bool = False

    def apply(self, table: Table) -> Table:
        made = each(functools.partial(self._filled, table), self.values, table.height)
        filled = dict(zip(self.values, made, strict=True))
        # A column's type must not depend on whether this batch had a gap.
        fractional = [
            n for n, value in self.values.items() if isinstance(value, float) and value % 1
        ]
        return as_floats(table.replace(filled, same_types=True), fractional)

    def _filled(self, table: Table, name: str) -> Column:
        if not isinstance(value := self.values[name], str):
            return filled_at(table, name, np.flatnonzero(table.missing(name)), value)
        column = table.nominal(name)
        levels = column.levels if value in column.levels else (*column.levels, value)
        codes = np.where(column.codes == MISSING, levels.index(value), column.codes)
        if not self.set_aside:
            return evolve(column, codes=codes, levels=levels)
        return Nominal(codes, levels, True, (*column.reserved, value))

    def tidy(self) -> pl.DataFrame:
        values = list(self.values.values())
        if any(isinstance(value, str) for value in values):
            return terms_frame(self.values, value=[str(value) for value in values])
        return terms_frame(self.values, value=pl.Series(values, dtype=pl.Float64))


def as_floats(table: Table, names: Iterable[str]) -> Table:
    return table.replace({name: table.numbers(name) for name in names})


def filled_at(table: Table, name: str, rows: Ints, values: float | Array | Nominal) -> Column:
    """A column with other values in some rows."""
    if isinstance(values, Nominal):
        column = table.nominal(name)
        levels = tuple(dict.fromkeys(column.levels + values.levels))
        codes = column.codes.copy()
        codes[rows] = values.codes_for(levels)
        return evolve(column, codes=codes, levels=levels)
    if not len(rows):
        return table[name]
    filled = np.array(table[name], dtype=np.float64)
    filled[rows] = values
    return filled


def warn_if_empty(train: Training, names: list[str]) -> None:
    if names:
        warn(
            f"{train.label} found no training values to learn from in {listed(names)}, and fills "
            f"in 0, or the level {UNKNOWN!r}. step_filter_missing() removes such columns."
        )


def fill_by(train: Training, names: tuple[str, ...], statistic: Callable[[Floats], Any]) -> Filled:
    """Fill numbers with a statistic of the observed values, and levels with the commonest."""

    def learn(name: str) -> float | str | None:
        if isinstance(column := train.table[name], Nominal):
            counts = column.counts()
            return column.levels[int(counts.argmax())] if counts.any() else None
        if not len(x := train.observed(name)):
            return None
        with np.errstate(invalid="ignore"):
            value = float(statistic(x))
        if not np.isfinite(value):
            raise DataError(
                f"It cannot learn from the infinite values in {name!r}. Replace them first."
            )
        return value

    found = dict(zip(names, each(learn, names, train.rows.height), strict=True))
    warn_if_empty(train, [name for name, value in found.items() if value is None])
    return Filled(
        {n: _stand_in(train, n) if value is None else value for n, value in found.items()}
    )


def _stand_in(train: Training, name: str) -> float | str:
    return UNKNOWN if train.table.kind(name) == "nominal" else 0.0


def median(x: Floats) -> float:
    """It reorders `x`. One selection and a maximum take a third of the time of `np.median`."""
    half = len(x) // 2
    x.partition(half)
    return float(x[half] if len(x) % 2 else (x[:half].max() + x[half]) / 2)


def _trimmed_mean(trim: float, x: Floats) -> float:
    if trim == 0.5:
        return median(x)
    cut = int(len(x) * trim)
    return mean(np.sort(x)[cut:-cut] if cut else x)


def _mode(x: Floats) -> float:
    values, counts = np.unique(x, return_counts=True)
    return float(values[counts.argmax()])


@step(trim=Tune(0.0, 0.5, simpler="low"))
def step_impute_mean(
    train: Training, *terms: Term, trim: Annotated[float, Within(0, 0.5)] = 0
) -> Filled:
    """Fill missing numbers with the training mean, leaving out a share `trim` at each end.

    A column with no training values is filled with 0, with a warning.

    >>> data = pl.DataFrame({"x": [1.0, None, 4.0]})
    >>> (recipe("~ x") >> step_impute_mean("x") >> prep(data) >> bake(None))["x"].to_list()
    [1.0, 2.5, 4.0]
    """
    return fill_by(train, train.numeric(terms), functools.partial(_trimmed_mean, trim))


@step()
def step_impute_median(train: Training, *terms: Term) -> Filled:
    """Fill missing numbers with the training median.

    >>> data = pl.DataFrame({"x": [1.0, None, 2.0, 9.0]})
    >>> (recipe("~ x") >> step_impute_median("x") >> prep(data) >> bake(None))["x"].to_list()
    [1.0, 2.0, 2.0, 9.0]
    """
    return fill_by(train, train.numeric(terms), median)


@step()
def step_impute_mode(train: Training, *terms: Term) -> Filled:
    """Fill missing values with the commonest training value; of several, the first in order.

    >>> data = pl.DataFrame({"x": ["a", None, "b", "b"]})
    >>> (recipe("~ x") >> step_impute_mode("x") >> prep(data) >> bake(None))["x"].to_list()
    ['a', 'b', 'b', 'b']
    """
    return fill_by(train, train.values(terms), _mode)


@step()
def step_impute_constant(
    train: Training, *terms: Term, value: bool | float | str | None = None
) -> Filled:
    """Fill missing values with `value`: by default 0 for numbers, and the level "unknown".

    >>> data = pl.DataFrame({"x": [5, None], "kind": ["a", None]})
    >>> (recipe("~ .") >> step_impute_constant("x", "kind") >> prep(data) >> bake(None)).rows()
    [(5, 'a'), (0, 'unknown')]
    """
    values: dict[str, float | str] = {}
    for name in train.values(terms):
        kind = train.table.kind(name)
        if value is not None and isinstance(value, str) != (kind == "nominal"):
            raise DataError(
                f"It cannot fill {name!r} ({kind}) with {value!r}. Narrow the selector."
            )
        values[name] = _stand_in(train, name) if value is None else value
    return Filled(values, set_aside=True)


@step()
def step_impute_oor(
    train: Training,
    *terms: Term,
    min: bool = True,
    offset: NonNegative = 1,
    multiplier: NonNegative = 1,
) -> Filled:
    """Fill missing values with one that is out of range, which a tree can split off.

    A number is `offset` plus `multiplier` training ranges below the minimum (above the maximum, if
    not `min`). A nominal column gets the level ".MISSING".

    >>> data = pl.DataFrame({"x": [10, None, 14]})
    >>> (recipe("~ x") >> step_impute_oor("x") >> prep(data) >> bake(None))["x"].to_list()
    [10, 5, 14]
    """

    def beyond(x: Floats) -> float:
        gap = offset + multiplier * np.ptp(x)
        return float(x.min() - gap if min else x.max() + gap)

    names = train.values(terms)
    numeric = tuple(name for name in names if train.table.kind(name) != "nominal")
    values = dict.fromkeys(names, ".MISSING") | dict(fill_by(train, numeric, beyond).values)
    return Filled(values, set_aside=True)
