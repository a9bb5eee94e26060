"""Nominal columns: integer codes into a tuple of levels."""

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.errors import DataError
from foldwise.core.frames import enum_series
from foldwise.core.misreading import misreading
from foldwise.core.values import Ints

MISSING = -1
UNSEEN = -2


@frozen(eq=False)
class Nominal:
    """`codes` index `levels`, and are `MISSING` where the value is.

    `declared` levels came from an `Enum` or a step, and stay whether or not a row has them.
    `reserved` are those that a step set aside for later rows, such as "new".
    `misread` says what this text really is, if it is plainly numbers or dates.
    """

    codes: Ints
    levels: tuple[str, ...]
    declared: bool = True
    reserved: tuple[str, ...] = ()
    misread: str | None = None

    @classmethod
    def from_series(cls, column: pl.Series, physical: pl.Series | None = None) -> Nominal:
        """`physical` are an `Enum`'s codes, if the caller has them already."""
        column, dtype = column.alias(""), column.dtype
        if isinstance(dtype, pl.Enum):
            return cls(
                _codes(column.to_physical() if physical is None else physical),
                tuple(dtype.categories.to_list()),
            )
        text = column.cast(pl.String)
        levels = text.unique().drop_nulls().sort()
        codes = _codes(text.cast(pl.Enum(levels)).to_physical())
        misread = misreading(levels) if dtype == pl.String else None
        return cls(codes, tuple(levels.to_list()), declared=False, misread=misread)

    def to_series(self, name: str) -> pl.Series:
        return enum_series(name, self.codes, self.levels)

    def take(self, index: Ints | slice) -> Nominal:
        return Nominal(self.codes[index], self.levels, self.declared, self.reserved, self.misread)

    def counts(self) -> Ints:
        """How many rows have each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def codes_for(self, levels: tuple[str, ...]) -> Ints:
        """Positions in other levels, matched by name: `UNSEEN` for a level not among them."""
        if levels == self.levels:
            return self.codes
        position = {level: i for i, level in enumerate(levels)}
        lookup = [position.get(level, UNSEEN) for level in self.levels]
        return np.array([*lookup, MISSING], dtype=np.int32)[self.codes]

    def present(self) -> tuple[str, ...]:
        """The levels that some row has."""
        return tuple(self.levels[i] for i in np.flatnonzero(self.counts()).tolist())

    def trimmed(self) -> Nominal:
        """Undeclared levels come from these rows alone, never from rows held out."""
        if self.declared:
            return self
        levels = self.present()
        return evolve(self, codes=self.codes_for(levels), levels=levels)

    def like(self, training: Nominal) -> Nominal:
        """With the training levels first, then any others that these rows have."""
        if self.levels == training.levels and self.declared == training.declared:
            return self
        known = set(training.levels)
        levels = training.levels + tuple(level for level in self.present() if level not in known)
        return Nominal(self.codes_for(levels), levels, training.declared, training.reserved)

    def check_not_misread(self, name: str, where: str) -> None:
        if self.misread is not None:
            raise DataError(
                f"{where} would treat {name!r} as {len(self.levels)} categories, but it holds "
                f"{self.misread}. If these are categories, cast it to pl.Enum or pl.Categorical."
            )


def _codes(physical: pl.Series) -> Ints:
    codes = physical.to_numpy()
    return (np.fmax(codes, MISSING) if physical.has_nulls() else codes).astype(np.int32)
