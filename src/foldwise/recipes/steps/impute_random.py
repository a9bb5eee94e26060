"""Steps that fill gaps with random draws, keyed by each row's content."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.errors import DataError
from foldwise.core.nominal import Nominal
from foldwise.core.protocols import Learned
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, Ints
from foldwise.recipes.draws import Dice
from foldwise.recipes.learned import terms_frame
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.steps.impute import UNKNOWN, as_floats, filled_at, warn_if_empty
from foldwise.recipes.training import Training

__all__ = ["step_impute_hist", "step_impute_lower", "step_impute_sample"]


@frozen(eq=False)
class _Urn:
    """Values with their running share. With `width`, each stands for the bin that starts there."""

    values: Array
    shares: Floats
    width: float = 0.0
    levels: tuple[str, ...] = ()
    whole: bool = False

    @classmethod
    def of(cls, values: Array, counts: Ints, **more: Any) -> _Urn:
        return cls(values, np.append(0, counts.cumsum() / counts.sum()), **more)

    def draw(self, uniform: Floats) -> Array | Nominal:
        place = np.searchsorted(self.shares, uniform, side="right") - 1
        if self.levels:
            return Nominal(self.values[place], self.levels)
        low, high = self.shares[place], self.shares[place + 1]
        drawn = self.values[place] + self.width * (uniform - low) / (high - low)
        return np.asarray(drawn.round() if self.whole else drawn)


@frozen(eq=False)
class Drawn(Learned):
    """Draws go where a value is missing, or else at or below the column's floor."""

    urns: Mapping[str, _Urn]
    dice: Dice
    floors: Mapping[str, float] | None = None

    def apply(self, table: Table) -> Table:
        wanted = {
            name: np.flatnonzero(
                table.numbers(name) <= self.floors[name] if self.floors else table.missing(name)
            )
            for name in self.urns
        }
        filled = {
            name: filled_at(table, name, wanted[name], self.urns[name].draw(uniform))
            for name, uniform in self.dice.roll(table, wanted).items()
        }
        return as_floats(table.replace(filled, same_types=True), self.floors or ())

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.urns, **{"value": [*self.floors.values()]} if self.floors else {})

    def with_training(self, train: Training) -> tuple[Drawn, Rows]:
        scattered = evolve(self, dice=evolve(self.dice, training=True))
        return self, train.rows.with_table(scattered.apply(train.table))


def _as_observed(train: Training, name: str) -> _Urn | None:
    column = train.table[name]
    if not isinstance(column, Nominal):
        x = train.observed(name)
        return _Urn.of(*np.unique(x, return_counts=True)) if len(x) else None
    counts = column.counts()
    return _Urn.of(np.arange(len(counts)), counts, levels=column.levels) if counts.any() else None


def _histogram(train: Training, name: str) -> _Urn | None:
    x = train.finite(name)
    if not len(x) or x.min() == x.max():
        return _as_observed(train, name)
    counts, edges = np.histogram(x, math.ceil(math.log2(len(x)) + 1))
    return _Urn.of(
        edges[:-1], counts, width=edges[1] - edges[0], whole=bool((x.round() == x).all())
    )


def _drawn(train: Training, urns: Mapping[str, _Urn | None]) -> tuple[Drawn, Rows]:
    warn_if_empty(train, [name for name, urn in urns.items() if urn is None])
    zero = _Urn.of(np.zeros(1, np.int32), np.ones(1, np.int32))
    unknown = evolve(zero, levels=(UNKNOWN,))
    full = {
        name: urn or (unknown if train.table.kind(name) == "nominal" else zero)
        for name, urn in urns.items()
    }
    return Drawn(full, Dice.of(train)).with_training(train)


@step()
def step_impute_sample(train: Training, *terms: Term) -> tuple[Drawn, Rows]:
    """Fill missing numbers or levels with values drawn from the training rows.

    A new row draws the same value whenever its predictors are the same, in any batch.

    >>> data = pl.DataFrame({"x": [1, None, 9]})
    >>> (recipe("~ x") >> step_impute_sample("x") >> prep(data) >> bake(None))["x"][1] in (1, 9)
    True
    """
    return _drawn(train, {name: _as_observed(train, name) for name in train.values(terms)})


@step()
def step_impute_hist(train: Training, *terms: Term) -> tuple[Drawn, Rows]:
    """Fill missing numbers with draws from a histogram of the training values (Sturges' bins).

    A column of whole numbers gets whole numbers. Draws are keyed as in `step_impute_sample`.

    >>> data = pl.DataFrame({"x": [1.5, None, 9.0]})
    >>> 1.5 <= (recipe("~ x") >> step_impute_hist("x") >> prep(data) >> bake(None))["x"][1] <= 9
    True
    """
    return _drawn(train, {name: _histogram(train, name) for name in train.numeric(terms)})


@step()
def step_impute_lower(train: Training, *terms: Term) -> tuple[Drawn, Rows]:
    """Redraw values at or below the training minimum, a detection limit, between 0 and it.

    Missing values stay missing. Draws are keyed as in `step_impute_sample`.

    >>> data = pl.DataFrame({"x": [2.0, 5.0]})
    >>> 0 <= (recipe("~ x") >> step_impute_lower("x") >> prep(data) >> bake(None))["x"][0] < 2
    True
    """
    floors = {n: float(np.fmin.reduce(train.table.numbers(n))) for n in train.numeric(terms)}
    for name, floor in floors.items():
        if floor < 0:
            raise DataError(f"It needs values of 0 or more, but {name!r} holds {floor:g}.")
    urns = {n: _Urn.of(np.zeros(1), np.ones(1, np.int32), width=low) for n, low in floors.items()}
    return Drawn(urns, Dice.of(train), floors).with_training(train)
