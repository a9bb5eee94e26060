"""Frames at the door: whatever users bring becomes polars."""

import datetime
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any, Protocol

import numpy as np
import polars as pl

from foldwise.core.errors import DataError, listed, suggest


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


FrameLike = pl.DataFrame | pl.LazyFrame | ArrowStream

_MOST_CELLS_COPIED = 2**22
_NUMPY_VALUES = (np.number, np.bool_, np.str_, np.ndarray)


def is_frame(value: object) -> bool:
    """Is this a polars, pandas or Arrow frame? A Series never is."""
    kind = type(value)
    if issubclass(kind, pl.DataFrame | pl.LazyFrame):
        return True
    has_columns = hasattr(kind, "columns") or hasattr(kind, "schema")
    return has_columns and hasattr(kind, "__arrow_c_stream__")


def _is_pandas(value: object) -> bool:
    return hasattr(type(value), "iloc")


def as_frame(data: Any, where: str = "foldwise") -> pl.DataFrame:
    """A polars frame that later changes to `data` do not reach."""
    if isinstance(data, pl.DataFrame):
        return data.clone()
    if isinstance(data, pl.LazyFrame):
        # The streaming engine may reorder rows, and row numbers are what a split is made of.
        return data.collect(engine="in-memory")
    if not is_frame(data):
        raise DataError(
            f"{where} needs a polars, pandas or Arrow frame, but got {type(data).__name__}. "
            "Wrap it in pl.DataFrame(...), with a name for each column."
        )
    if not _is_pandas(data):
        return pl.DataFrame(data)
    if repeated := [name for name, count in Counter(map(str, data.columns)).items() if count > 1]:
        raise DataError(f"{where} got more than one column named {listed(repeated)}. Rename them.")
    return frame_of(_from_pandas(column, str(name)) for name, column in data.items())


def private_frame(data: Any, where: str = "foldwise") -> pl.DataFrame:
    """A frame to keep. polars shares memory with the arrays it was made from, and cannot say so.

    A large frame is left shared, since a copy would halve the size of data that fits in memory.
    """
    frame = as_frame(data, where)
    if _is_pandas(data) or frame.height * frame.width > _MOST_CELLS_COPIED:
        return frame
    return frame[positions(np.arange(frame.height))]


def frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Columns under their names. A list is faster, but polars would rename one with no name."""
    given = list(columns)
    named = {column.name: column for column in given}
    return pl.DataFrame(named if "" in named else given)


def level_text(value: object) -> str:
    """A value as a level. 2 and 2.0 are one level, since a gap makes floats of whole numbers."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_series(values: Any, name: str = "") -> pl.Series:
    """A polars Series from a list, an array, or a polars, pandas or Arrow column."""
    if isinstance(values, pl.Series):
        return values.alias(name or values.name)
    if _is_pandas(values):
        return _from_pandas(values, name)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(name, values.copy())
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return pl.Series(name, values)
    return _from_objects([None if item != item else item for item in values], name)


def _from_pandas(column: Any, name: str) -> pl.Series:
    """By hand, because `pl.from_pandas` needs pyarrow for text and loses the order of levels."""
    dtype = column.dtype
    if dtype.name == "category":
        return _from_categories(column, name)
    if dtype.kind in "mM" and "64[s" in dtype.name:
        # polars has no unit of seconds.
        return _from_pandas(column.dt.as_unit("ms"), name)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return pl.Series(name, column.to_numpy(copy=True), nan_to_null=True)
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(name, column.array.__arrow_array__())
    if zone := getattr(dtype, "tz", None):
        moments = pl.Series(column.dt.tz_convert(None).to_numpy(copy=True))
        return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(_named(zone)).alias(name)
    return _from_objects(column.to_numpy(dtype=object, na_value=None).tolist(), name)


def _from_categories(column: Any, name: str) -> pl.Series:
    categories = column.dtype.categories.tolist()
    if categories and all(isinstance(category, bool) for category in categories):
        return _from_pandas(column.astype(object), name)
    levels = [level_text(category) for category in categories]
    if len(set(levels)) < len(levels):
        raise DataError(
            f"Column {name!r} has categories that read alike: {listed(categories)}. "
            "Convert it to numbers or to text."
        )
    return enum_series(name, column.array.codes, levels)


def _named(zone: Any) -> str:
    """polars takes only named zones. An offset of whole hours has one, with the sign reversed."""
    if not isinstance(zone, datetime.timezone):
        return str(zone)
    hours = zone.utcoffset(None) / datetime.timedelta(hours=1)
    return f"Etc/GMT{-hours:+.0f}" if hours and hours.is_integer() else "UTC"


def _from_objects(values: list[Any], name: str) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    # Among numpy's scalars polars takes the type of the first, and would make 2 of 2.5.
    if any(issubclass(kind, _NUMPY_VALUES) for kind in kinds):
        values = [v.tolist() if isinstance(v, _NUMPY_VALUES) else v for v in values]
        kinds = set(map(type, values)) - {type(None)}
    for family, word in ((str, "text"), (Number, "numbers")):
        if len({issubclass(kind, family) for kind in kinds}) > 1:
            examples = {type(value): value for value in values if value is not None}
            raise DataError(
                f"Column {name!r} mixes {word} with other values, such as "
                f"{listed(examples.values())}. Convert it to one type, as with "
                'pd.to_numeric() or .astype("string").'
            )
    return pl.Series(name, values, strict=False)


def enum_series(name: str, codes: Any, levels: Sequence[str]) -> pl.Series:
    """An `Enum` column from positions in `levels`; a negative one is null."""
    at = positions(codes)
    if len(codes) and np.min(codes) < 0:
        at = at.scatter(np.flatnonzero(np.asarray(codes) < 0), None)
    return pl.Series(name, levels, dtype=pl.Enum(levels))[at]


def positions(index: Any) -> pl.Series:
    """Row positions in the form that polars gathers by ten times faster than any other."""
    return pl.Series(np.asarray(index).astype(np.uint32))


def check_columns(available: Iterable[str], wanted: Iterable[str], where: str) -> None:
    """Refuse, by name, wanted columns that are not there."""
    known = dict.fromkeys(available)
    if missing := [name for name in wanted if name not in known]:
        raise DataError(
            f"{where} needs {listed(missing)}, which the data does not have. "
            + suggest(missing[0], known)
        )


def column_of(frame: pl.DataFrame, name: str, where: str) -> pl.Series:
    """One column by its literal name, with NaN as null."""
    check_columns(frame.columns, [name], where)
    column = frame.get_column(name)
    # A Series method would read a name like `^a$` as a pattern.
    return column.alias("").fill_nan(None).alias(name) if column.dtype.is_float() else column


def check_new_names(existing: Iterable[str], new: Iterable[str], where: str) -> None:
    """Refuse generated names that collide with existing ones, or with each other."""
    seen = set(existing)
    for name in new:
        if name in seen:
            raise DataError(
                f"{where} would make a column named {name!r}, but that name is taken. "
                "Rename the other column, or the level that the name comes from."
            )
        seen.add(name)


class Names(tuple[str, ...]):
    """Names of columns, which a frame holds as a list."""

    __slots__ = ()


def series_of(name: str, values: Sequence[Any]) -> pl.Series:
    """A column of Python values: typed when they are scalars of one kind, else `Object`."""
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    kinds = set(map(type, plain)) - {type(None)}
    if kinds == {Names}:
        return pl.Series(name, [None if v is None else list(v) for v in plain], pl.List(pl.String))
    if kinds == {int, float}:
        return pl.Series(name, plain, dtype=pl.Float64, strict=False)
    scalar = all(kind in (int, float, str, bool) or kind.__module__ == "datetime" for kind in kinds)
    if scalar and len(kinds) <= 1:
        return pl.Series(name, plain)
    return pl.Series(name, plain, dtype=pl.Object)
