"""Random draws keyed by a row's content, so that it gets the same one in any batch."""

import numpy as np
import polars as pl
from attrs import frozen
from numpy.typing import NDArray

from foldwise.core.nominal import Nominal
from foldwise.core.rows import Rows
from foldwise.core.seeds import derive_seed
from foldwise.core.table import Column, Table
from foldwise.core.values import Floats
from foldwise.recipes.blueprint import Blueprint

Keys = NDArray[np.uint64]


def _mixed(keys: Keys) -> Keys:
    """The finaliser of SplitMix64: every bit of the input reaches every bit of the output."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def _keys(column: Column) -> Keys:
    """Equal for equal values, whether they come as integers or floats, `Enum` or `String`."""
    if isinstance(column, pl.Series):
        if isinstance(column.dtype, pl.Date | pl.Datetime):
            return _keys(column.dt.epoch("ms").cast(pl.Float64).to_numpy())
        return _keys(Nominal.from_series(pl.Series(map(str, column.to_list()), dtype=pl.String)))
    if isinstance(column, Nominal):
        of_levels = [derive_seed(0, level) for level in column.levels]
        return np.array([*of_levels, 0], np.uint64)[column.codes]
    # Adding 0 makes -0.0 into 0.0, and NaN comes in many bit patterns.
    numbers = np.asarray(column, np.float64) + 0.0
    return np.where(np.isnan(numbers), np.inf, numbers).view(np.uint64)


@frozen(eq=False)
class RowDraws:
    """Reads the user's own columns, which rounding in a step cannot have touched."""

    blueprint: Blueprint
    seed: int

    @classmethod
    def of(cls, rows: Rows, names: list[str], purpose: str) -> RowDraws:
        table = Table.from_frame(rows.source, sorted(set(names)))
        return cls(Blueprint.of(Rows.of(rows.source, table)), rows.seed_for(purpose))

    def uniform(self, new: Rows, where: str, *more: Floats) -> Floats:
        """A number in [0, 1) for each row, from its columns and any `more` values."""
        names = self.blueprint.template.names
        frame = pl.DataFrame([new.original(name, where) for name in names])
        keys = np.full(new.height, self.seed, np.uint64)
        for column in (*self.blueprint.read(frame, where).columns.values(), *more):
            keys = _mixed(keys + _mixed(_keys(column)))
        return np.asarray((keys >> np.uint64(11)) / 2.0**53)
