"""Indicator columns for nominal ones: what `step_dummy` makes, and what models are given."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.errors import DataError, listed, warn
from foldwise.core.frames import level_text
from foldwise.core.limits import check_matrix_fits
from foldwise.core.nominal import MISSING, Nominal
from foldwise.core.protocols import Learned
from foldwise.core.table import Column, Table
from foldwise.core.threads import on_threads, threads_for
from foldwise.core.values import Array, Floats, Ints, read_only

# Up to here the number of numpy calls is what costs, so all columns are compared in one.
_FEW_ROWS = 256


def as_nominal(table: Table, name: str) -> Nominal:
    """Any column as levels. Numbers are in numeric order, and 2 and 2.0 are the same level."""
    column = table[name]
    if not isinstance(column, np.ndarray):
        return column if isinstance(column, Nominal) else table.nominal(name)
    gaps = np.isnan(column)
    if table.kind(name) == "logical":
        # Rounding settles the rows that step_smote has put between the two.
        return Nominal(
            np.where(gaps, MISSING, column.round() != 0).astype(np.int32), ("false", "true")
        )
    values = np.unique(column[~gaps])
    levels = tuple(map(level_text, values.tolist()))
    codes = np.where(gaps, MISSING, np.searchsorted(values, column)).astype(np.int32)
    return Nominal(codes, levels, declared=False)


def warn_of_new_levels(found: Mapping[str, Sequence[str]]) -> None:
    """One warning for all the columns that met levels which training never saw."""
    if news := [f"{name!r} ({listed(levels, 4)})" for name, levels in found.items() if levels]:
        warn(
            "New levels, never seen in training, were encoded as the training frequencies: "
            f"{', '.join(news)}. step_other() pools rare and new levels instead."
        )


@frozen(eq=False)
class _Encoded:
    """One nominal column. `seen` marks the levels that keep their own code; its last two entries,
    both False, answer for the codes `UNSEEN` and `MISSING`."""

    name: str
    levels: tuple[str, ...]
    first: int
    names: tuple[str, ...]
    shares: Floats
    seen: Array

    def indicators(self, column: Nominal) -> tuple[Array, list[str]]:
        """An array of (indicators, rows), and the levels that training never saw."""
        codes = column.codes_for(self.levels)
        # Comparing narrow integers is several times faster.
        narrow = np.int8 if len(self.levels) < 128 else np.int32
        wanted = np.arange(self.first, len(self.levels), dtype=narrow)
        block = (wanted[:, None] == codes.astype(narrow, copy=False)).view(np.int8)
        all_known = self.seen[:-2].all() and codes.min(initial=0) >= 0
        if all_known or (ordinary := self.seen.take(codes)).all():
            return block, []
        missing = codes == MISSING
        unseen = ~ordinary & ~missing
        filled = block.astype(np.float64)
        filled[:, np.flatnonzero(missing)] = np.nan
        filled[:, np.flatnonzero(unseen)] = self.shares[self.first :, None]
        return filled, [column.levels[code] for code in np.unique(column.codes[unseen])]


@frozen(eq=False)
class Indicators(Learned):
    """A level that training never saw gets the training frequencies, not the reference level."""

    encoded: tuple[_Encoded, ...]
    keep: bool
    # For all columns at once: the column and level of each indicator, and which levels were seen.
    owners: Ints
    wanted: Ints
    seen: Array
    starts: Ints

    @classmethod
    def learn(
        cls, table: Table, names: Sequence[str], where: str, *, one_hot: bool, keep: bool = False
    ) -> Indicators:
        columns = {name: as_nominal(table, name) for name in names}
        for name, column in columns.items():
            column.check_not_misread(name, where)
        _check_size(table.height, columns, where)
        first = 0 if one_hot else 1
        threads = threads_for(table.height * len(columns))
        encoded = tuple(on_threads(lambda item: _encode(*item, first), columns.items(), threads))
        owners = [i for i, column in enumerate(encoded) for _ in column.names]
        wanted = [level for column in encoded for level in range(first, len(column.levels))]
        # A negative code reaches back to the False entries that end the column before.
        seen = np.concatenate([[False, False], *(column.seen for column in encoded)])
        starts = np.cumsum([2, *(len(column.seen) for column in encoded)])[:-1, None]
        return cls(encoded, keep, read_only(owners, int), read_only(wanted, int), seen, starts)

    def apply(self, table: Table) -> Table:
        kept = table if self.keep else table.drop(column.name for column in self.encoded)
        return kept.append(self._columns(table), "Encoding levels")

    def _columns(self, table: Table) -> Iterator[tuple[str, Column]]:
        if self.encoded and table.height <= _FEW_ROWS:
            codes = np.array([as_nominal(table, c.name).codes_for(c.levels) for c in self.encoded])
            if self.seen[self.starts + codes].all():
                block = (codes[self.owners] == self.wanted[:, None]).view(np.int8)
                return zip((n for c in self.encoded for n in c.names), block, strict=True)
        return self._one_by_one(table)

    def _one_by_one(self, table: Table) -> Iterator[tuple[str, Column]]:
        def encode(column: _Encoded) -> tuple[Array, list[str]]:
            return column.indicators(as_nominal(table, column.name))

        unseen = {}
        blocks = on_threads(encode, self.encoded, threads_for(table.height * len(self.encoded)))
        for column, (block, levels) in zip(self.encoded, blocks, strict=True):
            unseen[column.name] = levels
            yield from zip(column.names, block, strict=True)
        warn_of_new_levels(unseen)

    def tidy(self) -> pl.DataFrame:
        pairs = [(c.name, level) for c in self.encoded for level in c.levels[c.first :]]
        return pl.DataFrame(pairs, {"terms": pl.String, "columns": pl.String}, orient="row")


def _encode(name: str, column: Nominal, first: int) -> _Encoded:
    counts = column.counts()
    seen = [
        n > 0 or level in column.reserved
        for level, n in zip(column.levels, counts.tolist(), strict=True)
    ]
    names = tuple(f"{name}_{level}" for level in column.levels[first:])
    shares = read_only(counts / max(int(counts.sum()), 1))
    return _Encoded(name, column.levels, first, names, shares, read_only([*seen, False, False]))


def _check_size(height: int, columns: dict[str, Nominal], where: str) -> None:
    width = sum(len(column.levels) for column in columns.values())
    try:
        check_matrix_fits(height, width)
    except MemoryError as error:
        widest = max(columns, key=lambda name: len(columns[name].levels))
        raise DataError(
            f"{where} would make {error}, mostly for {widest!r} with its "
            f"{len(columns[widest].levels):,} levels. If that is an id, use "
            f'update_role({widest!r}, new_role="id"); if not, use step_other(), step_lencode() '
            "or step_dummy_hash()."
        ) from None
