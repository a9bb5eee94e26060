"""The table that steps and engines work on.

Frames are converted once, at the door. After that a column is a numpy array, so that a step costs
microseconds whether it touches three columns or three hundred dummies.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from attrs import field, frozen
from numpy.typing import NDArray

from foldwise.core.errors import DataError
from foldwise.core.frames import check_new_names, frame_of
from foldwise.core.nominal import MISSING, Nominal
from foldwise.core.threads import on_threads, threads_for
from foldwise.core.values import Array, Floats, Ints

Column = Array | Nominal | pl.Series
Kind = Literal["numeric", "logical", "nominal", "date", "other"]

_LARGEST_EXACT_FLOAT = 2**53
_SEVERAL = 16
_ENUM_CODES = pl.selectors.enum().to_physical()


@frozen(eq=False)
class Table:
    """Named columns, never changed in place.

    Numbers are arrays with NaN for missing (dummies may be int8, so read them with `numbers` or
    `matrix`), levels are `Nominal`, and anything else, such as a date, stays a polars Series
    (with no name, since its methods would read one like `^a$` as a pattern).
    `dtypes` remembers which arrays came as integers or booleans.
    """

    columns: Mapping[str, Column]
    height: int
    dtypes: Mapping[str, pl.DataType] = field(factory=dict)
    _memo: dict[Hashable, Any] = field(factory=dict, init=False, repr=False)

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, names: Iterable[str] | None = None) -> Table:
        columns: dict[str, Column] = {}
        dtypes: dict[str, pl.DataType] = {}
        wanted = frame.columns if names is None else list(names)
        # One query for all the codes costs what three cost one by one.
        codes = frame.select(_ENUM_CODES).to_dict() if len(wanted) > _SEVERAL else {}
        for name in wanted:
            if name in codes:
                columns[name] = Nominal.from_series(frame.get_column(name), codes[name])
                continue
            columns[name], dtype = read_column(frame.get_column(name))
            if dtype is not None:
                dtypes[name] = dtype
        return cls(columns, frame.height, dtypes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.columns, self.height, self.dtypes)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Column:
        try:
            return self.columns[name]
        except KeyError:
            raise DataError(f"Column {name!r} is needed, but the data does not have it.") from None

    def kind(self, name: str) -> Kind:
        column = self[name]
        if isinstance(column, np.ndarray):
            return "logical" if isinstance(self.dtypes.get(name), pl.Boolean) else "numeric"
        if isinstance(column, Nominal):
            return "nominal"
        return "date" if column.dtype.is_temporal() else "other"

    def numbers(self, name: str) -> Floats:
        """One numeric column. Do not write to it."""
        return np.asarray(self[name], dtype=np.float64)

    def matrix(self, names: Sequence[str] | None = None, dtype: Any = np.float64) -> Floats:
        """Numeric columns as a new (rows, columns) array in Fortran order, free to be changed."""
        columns = list(self.columns.values()) if names is None else [self[name] for name in names]
        return np.array(columns, dtype=dtype).reshape(len(columns), self.height).T

    def nominal(self, name: str) -> Nominal:
        column = self[name]
        return column if isinstance(column, Nominal) else Nominal.from_series(self.series(name))

    def missing(self, name: str) -> NDArray[np.bool_]:
        column = self[name]
        if isinstance(column, np.ndarray):
            return np.isnan(column)
        if isinstance(column, Nominal):
            return np.equal(column.codes, MISSING)
        return column.is_null().to_numpy()

    def series(self, name: str, *, enums: bool = False) -> pl.Series:
        """One column as it came: text is `String` again unless `enums` is set."""
        column = self[name]
        if isinstance(column, pl.Series):
            return column.alias(name)
        if isinstance(column, Nominal):
            levels = column.to_series(name)
            return levels if enums or column.declared else levels.cast(pl.String)
        dtype = self.dtypes.get(name)
        if column.dtype.itemsize == 8 and column.dtype.kind in "iu":
            return pl.Series(name, column)
        # No copy is needed: neither side ever writes to what they share.
        floats = np.ascontiguousarray(column, np.float64)
        numbers = pl.Series(name, floats, nan_to_null=column.dtype.kind == "f")
        if dtype is None or np.any(column > np.floor(column)) or np.isinf(column).any():
            return numbers
        return numbers.cast(dtype)

    def to_frame(self, names: Iterable[str] | None = None, *, enums: bool = False) -> pl.DataFrame:
        wanted = list(self.columns if names is None else names)
        ready = self._floats(wanted) if self.height == 1 and len(wanted) > _SEVERAL else {}
        columns = [ready[n] if n in ready else self.series(n, enums=enums) for n in wanted]
        return frame_of(columns) if columns else pl.DataFrame(height=self.height)

    def _floats(self, names: list[str]) -> dict[str, pl.Series]:
        """The floats of a single row: one record is ten times faster than as many Series."""
        record = {
            name: value
            for name in names
            if name not in self.dtypes
            and isinstance(column := self[name], np.ndarray)
            and column.dtype.char in "db"
            and not math.isnan(value := float(column.item()))
        }
        made = pl.from_dicts([record]).get_columns() if record else []
        return dict(zip(record, made, strict=True))

    def take(self, index: Ints | slice) -> Table:
        """Some rows, by position."""
        height = len(range(self.height)[index] if isinstance(index, slice) else index)

        def taken(column: Column) -> Column:
            return column.take(index) if isinstance(column, Nominal) else column[index]

        threads = 1 if isinstance(index, slice) else threads_for(height * len(self.columns))
        columns = on_threads(taken, self.columns.values(), threads)
        return Table(dict(zip(self.columns, columns, strict=True)), height, self.dtypes)

    def select(self, names: Iterable[str]) -> Table:
        return self._with({name: self[name] for name in names})

    def drop(self, names: Iterable[str]) -> Table:
        gone = set(names)
        return self._with({n: column for n, column in self.columns.items() if n not in gone})

    def replace(self, columns: Mapping[str, Column], *, same_types: bool = False) -> Table:
        """Overwrite or append. With `same_types`, integers and booleans stay what they are."""
        dtypes = {n: dtype for n, dtype in self.dtypes.items() if same_types or n not in columns}
        return Table({**self.columns, **columns}, self.height, dtypes)

    def append(self, columns: Iterable[tuple[str, Column]], where: str = "This step") -> Table:
        """Add generated columns, whose names must be new."""
        pairs = list(columns)
        merged = dict(self.columns)
        merged.update(pairs)
        if len(merged) < len(self.columns) + len(pairs):
            check_new_names(self.columns, (name for name, _ in pairs), where)
        return Table(merged, self.height, self.dtypes)

    def replace_matrix(self, names: Sequence[str], matrix: Floats) -> Table:
        return self.replace(dict(zip(names, np.ascontiguousarray(matrix.T), strict=True)))

    def merge(self, other: Table) -> Table:
        """Overwrite or append the columns of another table of the same rows, with their types."""
        merged = self.replace(other.columns)
        return Table(merged.columns, self.height, {**merged.dtypes, **other.dtypes})

    def _with(self, columns: Mapping[str, Column]) -> Table:
        dtypes = self.dtypes and {n: dtype for n, dtype in self.dtypes.items() if n in columns}
        return Table(columns, self.height, dtypes)

    def cached[T](self, key: Hashable, compute: Callable[[], T], slot: Hashable = None) -> T:
        """Compute once for this table: how candidates share an SVD, a Gram matrix or a search.

        Keys that name the same `slot` evict each other, which keeps memory from growing with the
        candidates. `key` must cover everything that `compute` reads apart from this table.
        """
        place = key if slot is None else ("slot", slot)
        entry: tuple[Hashable, T] | None = self._memo.get(place)
        if entry is None or (slot is not None and entry[0] != key):
            del entry
            self._memo.pop(place, None)
            entry = self._memo[place] = key, compute()
        return entry[1]


def read_column(column: pl.Series) -> tuple[Column, pl.DataType | None]:
    """A Series as a table's column, and the type to give back if the array does not show it."""
    dtype = column.dtype
    if dtype.is_float() or dtype.is_decimal() or isinstance(dtype, pl.Null):
        floats = column if isinstance(dtype, pl.Float64) else column.cast(pl.Float64)
        return floats.to_numpy(), None
    if isinstance(dtype, pl.Boolean):
        return column.cast(pl.Float64).to_numpy(), dtype
    if dtype.is_integer():
        return _read_integers(column), pl.Int64()
    if isinstance(dtype, pl.Enum | pl.Categorical | pl.String):
        return Nominal.from_series(column), None
    return column.alias(""), None


def _read_integers(column: pl.Series) -> Column:
    if isinstance(column.dtype, pl.Int64 | pl.UInt64) and not column.has_nulls():
        return column.to_numpy()
    numbers = column.cast(pl.Float64).to_numpy()
    # Long ids with gaps fit neither kind of array.
    return column.alias("") if np.any(np.abs(numbers) > _LARGEST_EXACT_FLOAT) else numbers
