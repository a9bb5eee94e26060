"""New data, matched by name to the training columns."""

import itertools
from collections.abc import Mapping

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.encoding import as_nominal
from foldwise.core.errors import DataError, warn
from foldwise.core.frames import check_columns
from foldwise.core.nominal import MISSING, UNSEEN, Nominal
from foldwise.core.protocols import Learned
from foldwise.core.rows import OUTCOME, Rows
from foldwise.core.table import Column, Table, read_column
from foldwise.core.values import Ints

_FEW_ROWS = 16
_ROWS_READ_IN_PYTHON = 1000
_PLAIN_NUMBERS, _PLAIN_TEXT = {int, float, bool, type(None)}, {str, type(None)}


@frozen(eq=False)
class Blueprint(Learned):
    """The training columns without their rows, which new data is matched to.

    `empty` predictors had no training values, so their type is only a file reader's guess.
    """

    template: Table
    roles: Mapping[str, str]
    empty: frozenset[str] = frozenset()

    @classmethod
    def of(cls, rows: Rows) -> Blueprint:
        # The levels of an id are training rows by another name.
        ids = {
            name: Nominal(np.empty(0, np.int32), (), declared=False)
            for name in rows.roles
            if isinstance(column := rows.table[name], Nominal)
            and not column.declared
            and rows.roles[name] != OUTCOME
        }
        empty = frozenset(name for name in rows.predictors if _is_empty(rows.table, name))
        return cls(rows.table.take(np.empty(0, np.int64)).replace(ids), rows.roles, empty)

    @classmethod
    def like(cls, table: Table) -> Blueprint:
        """For the columns that a step made of the training rows, with polars or a user's code."""
        return cls(table.take(np.empty(0, np.int64)), {})

    @property
    def outcomes(self) -> list[str]:
        return [name for name, role in self.roles.items() if role == OUTCOME]

    def conformed(self, made: Table) -> Table:
        """What the same step made of new rows, with the training columns, types and levels."""
        alike = (type(made.columns.get(n)) is type(c) for n, c in self.template.columns.items())
        return self.apply(made if all(alike) else self.read(made.to_frame(), "It"))

    def read(self, frame: pl.DataFrame, where: str, *, outcomes: bool = False) -> Table:
        """New data by name. Only predictors must be there; outcomes are read only if asked for."""
        present = dict.fromkeys(frame.columns)
        check_columns(present, (n for n in self.template.columns if n not in self.roles), where)
        names = [
            name
            for name in self.template.columns
            if name in present and (outcomes or self.roles.get(name) != OUTCOME)
        ]
        plain = self._read_plain(frame, names) if 0 < frame.height <= _FEW_ROWS else {}
        columns = {
            name: plain[name] if name in plain else self._read(frame.get_column(name), where)
            for name in names
        }
        return Table(columns, frame.height, self.template.dtypes)

    def _read_plain(self, frame: pl.DataFrame, names: list[str]) -> dict[str, Column]:
        """The columns that hold just small numbers or known levels, read as Python values.

        For a few rows that is ten times faster than asking polars about each column.
        """
        given = dict(zip(frame.columns, zip(*frame.rows(), strict=True), strict=True))
        numbers, codes = {}, {}
        for name in names:
            expected, values = self.template.columns[name], given[name]
            kinds = set(map(type, values))
            if type(expected) is np.ndarray and kinds <= _PLAIN_NUMBERS:
                numbers[name] = values
            elif type(expected) is Nominal and kinds <= _PLAIN_TEXT:
                positions = self._positions(name)
                if positions.keys() >= set(values):
                    codes[name] = [positions[value] for value in values]
        matrix = np.array(list(numbers.values()), np.float64).reshape(-1, frame.height)
        exact = ~np.asarray((np.abs(matrix) >= 2**53).any(axis=1))
        read: dict[str, Column] = dict(itertools.compress(zip(numbers, matrix, strict=True), exact))
        for name, own in zip(codes, np.array(list(codes.values()), np.int32), strict=True):
            known = self.template.nominal(name)
            read[name] = Nominal(own, known.levels, known.declared, known.reserved)
        return read

    def _read_levels(self, given: pl.Series, name: str) -> Nominal | None:
        """Text that holds only training levels, without first finding out which it holds."""
        known = self.template.nominal(name)
        if given.dtype != pl.String or not known.levels:
            return None
        if given.len() <= _ROWS_READ_IN_PYTHON:
            positions = self._positions(name)
            codes: Ints = np.array([positions.get(v, UNSEEN) for v in given.to_list()], np.int32)
            return None if (codes == UNSEEN).any() else evolve(known, codes=codes)
        dtype = self.template.cached(("dtype", name), lambda: pl.Enum(known.levels))
        coded = given.cast(dtype, strict=False)
        if coded.null_count() > given.null_count():
            return None
        return evolve(known, codes=Nominal.from_series(coded).codes)

    def _positions(self, name: str) -> dict[str | None, int]:
        def make() -> dict[str | None, int]:
            levels = self.template.nominal(name).levels
            return {None: MISSING, **{level: i for i, level in enumerate(levels)}}

        return self.template.cached(("positions", name), make)

    def _read(self, given: pl.Series, where: str) -> Column:
        name, given = given.name, given.alias("")
        expected = self.template[name]
        if given.null_count() == given.len() or _is_all_nan(given, expected):
            return _all_missing(expected, given.len())
        if isinstance(expected, Nominal) and (known := self._read_levels(given, name)):
            return known
        column, _ = read_column(given)
        if (matched := self._as_in_training(column, given, name)) is not None:
            return matched
        if self.roles.get(name, OUTCOME) != OUTCOME:
            return column
        if name in self.empty:
            warn(
                f"{name!r} had no values in training, so nothing was learned of it, and its "
                f"{given.dtype} values count as missing."
            )
            return _all_missing(expected, given.len())
        kind = expected.dtype if isinstance(expected, pl.Series) else self.template.kind(name)
        dated = self.template.kind(name) == "date" and given.dtype == pl.String
        cure = "Parse it, as with .str.to_date()." if dated else "Cast it."
        raise DataError(
            f"{where} needs {name!r} to be {kind}, as it was in "
            f"training, but it is {given.dtype}, such as {given.drop_nulls()[0]!r}. {cure}"
        )

    def _as_in_training(self, column: Column, given: pl.Series, name: str) -> Column | None:
        """The column that was read from `given`, unless it is of another kind than in training."""
        expected = self.template[name]
        if isinstance(expected, pl.Series):
            alike = isinstance(column, pl.Series) and _family(column) == _family(expected)
            return _same_clock(given, expected, name) if alike else None
        if isinstance(expected, Nominal):
            if isinstance(column, np.ndarray):
                return _as_levels(given, expected)
            return column if isinstance(column, Nominal) else None
        if not isinstance(column, np.ndarray):
            return None
        return column if name in self.template.dtypes else column.astype(np.float64, copy=False)

    def apply(self, table: Table) -> Table:
        columns: dict[str, Column] = {}
        for name, expected in self.template.columns.items():
            if (column := table.columns.get(name)) is not None:
                if isinstance(column, Nominal) and isinstance(expected, Nominal):
                    column = column.like(expected)
                columns[name] = column
            elif self.roles.get(name) == OUTCOME:
                columns[name] = np.full(table.height, np.nan)
            elif name not in self.roles:
                check_columns(table.columns, [name], "Predicting")
        return Table(columns, table.height, self.template.dtypes)


def _is_empty(table: Table, name: str) -> bool:
    """The first row nearly always settles it, and this is asked for each column of each split."""
    column = table[name]
    if isinstance(column, Nominal):
        starts_well = table.height and column.codes[0] != MISSING
    else:
        starts_well = table.height and isinstance(column, np.ndarray) and column[0] == column[0]
    return not starts_well and bool(table.missing(name).all())


def _is_all_nan(given: pl.Series, expected: Column) -> bool:
    """pandas reads an empty column of any kind as floats."""
    return not isinstance(expected, np.ndarray) and given.dtype.is_float() and given.is_nan().all()


def _as_levels(given: pl.Series, expected: Nominal) -> Nominal | None:
    """Known levels that a file, or a gap in it, has turned into numbers or booleans."""
    codes = as_nominal(Table.from_frame(given.alias("x").to_frame()), "x")
    return codes if set(codes.present()) <= set(expected.levels) else None


def _all_missing(expected: Column, height: int) -> Column:
    if isinstance(expected, Nominal):
        return evolve(expected, codes=np.full(height, -1, np.int32))
    return expected.clear(height) if isinstance(expected, pl.Series) else np.full(height, np.nan)


def _family(column: pl.Series) -> object:
    """Dates and moments stand in for each other, but not for durations or times of day."""
    kind = column.dtype.base_type()
    return pl.Date if kind is pl.Datetime else kind.is_temporal() and kind


def _same_clock(column: pl.Series, expected: pl.Series, name: str) -> pl.Series:
    """A moment must give the same hour and day in whichever time zone it arrives."""
    zone, given = (getattr(c.dtype, "time_zone", None) for c in (expected, column))
    if (zone is None) != (given is None):
        raise DataError(
            f"{name!r} is {column.dtype}, but was {expected.dtype} in training. Give it a "
            "time zone, or take it away, with pl.col(...).dt.replace_time_zone()."
        )
    # pandas holds dates as moments, which count in seconds where a date counts in days.
    if pl.Date in (column.dtype, expected.dtype):
        return column.cast(expected.dtype)
    return column.dt.convert_time_zone(zone) if zone else column
