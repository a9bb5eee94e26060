"""Random numbers that belong to a row, so that its prediction does not depend on its batch."""

import zlib
from collections.abc import Mapping

import numpy as np
import polars as pl
from attrs import frozen
from numpy.typing import NDArray

from foldwise.core.nominal import Nominal
from foldwise.core.seeds import derive_seed
from foldwise.core.table import Table
from foldwise.core.values import Floats, Ints
from foldwise.recipes.training import Training

Keys = NDArray[np.uint64]

# Earlier steps may round differently in another batch, so keys ignore the last digits.
_NEGLIGIBLE = 1e-10


def _mixed(keys: Keys) -> Keys:
    """The finaliser of SplitMix64: each bit of a key reaches every bit of the result."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _content(table: Table, name: str, rows: Ints) -> Keys:
    """The same for equal values, whatever their type or the other levels of the batch."""
    column = table[name]
    if isinstance(column, Nominal):
        hashes = [zlib.crc32(level.encode()) for level in column.levels]
        return np.array([*hashes, 0], np.uint64)[column.codes[rows]]
    if isinstance(column, pl.Series):
        return np.array([zlib.crc32(str(v).encode()) for v in column.gather(rows)], np.uint64)
    values = column[rows].astype(np.float64)
    with np.errstate(over="ignore"):
        rounded = np.where(np.abs(values) < _NEGLIGIBLE, 0, values).astype(np.float32)
    return np.where(np.isnan(values), 1, rounded.view(np.uint32)).astype(np.uint64)


def _repeats(keys: Keys) -> Keys:
    """How many earlier keys equal each."""
    order = np.argsort(keys, kind="stable")
    ordered, repeats = keys[order], np.empty(len(keys), np.uint64)
    repeats[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return repeats


@frozen
class Dice:
    """Uniform draws keyed by a row's predictors. Equal rows draw alike, except while `training`,
    when they must not pile up on one value."""

    seed: int
    predictors: tuple[str, ...]
    training: bool = False

    @classmethod
    def of(cls, train: Training) -> Dice:
        return cls(train.rows.seed_for(train.label), tuple(sorted(train.rows.predictors)))

    def roll(self, table: Table, wanted: Mapping[str, Ints]) -> dict[str, Floats]:
        """For each column, a number in [0, 1) for each of the rows wanted."""
        needed = np.zeros(table.height, bool)
        for rows in wanted.values():
            needed[rows] = True
        keys = np.zeros(table.height, np.uint64)
        keys[needed] = self._keys(table, np.flatnonzero(needed)) if needed.any() else 0
        return {
            name: (_mixed(keys[rows] ^ np.uint64(derive_seed(self.seed, name))) >> 11) * 2.0**-53
            for name, rows in wanted.items()
        }

    def _keys(self, table: Table, rows: Ints) -> Keys:
        keys = np.zeros(len(rows), np.uint64)
        for name in self.predictors:
            keys = _mixed(keys ^ _content(table, name, rows))
        return _mixed(keys + _repeats(keys) if self.training else keys)
