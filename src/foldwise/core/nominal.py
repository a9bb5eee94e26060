"""Nominal columns: integer codes into a tuple of levels."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.errors import DataError
from foldwise.core.frames import enum_series
from foldwise.core.values import Ints

MISSING = -1
UNSEEN = -2

_NUMBER = r"^\s*[-+]?[$€£]?(\d+([ ,.']\d{3})*([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s*%?\s*$"
_BLANKS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", ".", "missing"]
_SHARE_OF_NUMBERS = 0.9


@frozen(eq=False)
class Nominal:
    """`codes` index `levels`, and are `MISSING` where the value is.

    `declared` levels came from an `Enum` or a step, and stay whether or not a row has them.
    `reserved` are those that a step set aside for later rows, such as "new".
    `misread` is the value which shows that this is a column of numbers read as text.
    """

    codes: Ints
    levels: tuple[str, ...]
    declared: bool = True
    reserved: tuple[str, ...] = ()
    misread: str | None = None

    @classmethod
    def from_series(cls, column: pl.Series, physical: pl.Series | None = None) -> "Nominal":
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
        misread = _misread_number(levels) if dtype == pl.String else None
        return cls(codes, tuple(levels.to_list()), declared=False, misread=misread)

    def to_series(self, name: str) -> pl.Series:
        return enum_series(name, self.codes, self.levels)

    def take(self, index: Ints | slice) -> "Nominal":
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

    def trimmed(self) -> "Nominal":
        """Undeclared levels come from these rows alone, never from rows held out."""
        if self.declared:
            return self
        levels = self.present()
        return evolve(self, codes=self.codes_for(levels), levels=levels)

    def like(self, training: "Nominal") -> "Nominal":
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
                f"numbers that were read as text, such as {self.misread!r}. Read the file with "
                "`null_values=` or `decimal_comma=True` (in pandas, `na_values=` or `decimal=`), "
                "or cast the column to pl.Float64. "
                "If these are categories, cast it to pl.Enum or pl.Categorical."
            )


def _codes(physical: pl.Series) -> Ints:
    codes = physical.to_numpy()
    return (np.fmax(codes, MISSING) if physical.has_nulls() else codes).astype(np.int32)


def _misread_number(levels: pl.Series) -> str | None:
    """A telling value if these are plainly numbers. All-digit codes, such as postcodes, are not."""
    if not levels.str.contains(_NUMBER).any():
        return None
    blank = levels.str.strip_chars().str.to_lowercase().is_in(_BLANKS)
    filled = levels.filter(~blank)
    numbers = filled.filter(filled.str.contains(_NUMBER))
    if numbers.len() < _SHARE_OF_NUMBERS * filled.len():
        return None
    measured = numbers.filter(~numbers.str.contains(r"^\d+$"))
    if measured.is_empty() and _look_like_codes(numbers.to_list()):
        return None
    culprits = [*levels.filter(blank), *measured]
    return str(culprits[0]) if culprits else None


def _look_like_codes(digits: Sequence[str]) -> bool:
    """No number is written with a leading zero."""
    return any(re.match(r"0\d", value) for value in digits)
