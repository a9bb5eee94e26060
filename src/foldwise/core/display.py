"""How values print, as text and as HTML."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

import polars as pl

from foldwise.core.frames import is_frame, series_of
from foldwise.core.values import Frozen

_LONGEST_ARGUMENT = 120


def brief(value: Any) -> str:
    """One argument, on one line, as the user might have written it."""
    if is_frame(value) or isinstance(value, PrintsAsTable | pl.Series):
        return f"<{type(value).__name__}>"
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    if isinstance(value, str):
        return repr(value)
    text = " ".join((str(value) if isinstance(value, pl.Expr) else repr(value)).split())
    return text if len(text) <= _LONGEST_ARGUMENT else text[: _LONGEST_ARGUMENT - 3] + "..."


def call_text(name: str, args: Iterable[Any] = (), kwargs: Mapping[str, Any] | None = None) -> str:
    """`name(1, b=2)`."""
    named = (f"{key}={brief(value)}" for key, value in (kwargs or {}).items())
    return f"{name}({', '.join([*map(brief, args), *named])})"


def shown_series(name: str, values: Sequence[Any]) -> pl.Series:
    """A column that can be grouped and stored: values that are not plain scalars become text."""
    column = series_of(name, values)
    if column.dtype != pl.Object:
        return column
    return pl.Series(name, [None if v is None else shown_value(v) for v in values], pl.String)


def shown_value(value: Any) -> str:
    if isinstance(value, str):
        return value
    return brief(value) if callable(value) else " ".join(repr(value).split())


def numbered(prefix: str, count: int) -> list[str]:
    """Names padded to the count: `Fold1` of 5, `Fold01` of 10."""
    return [f"{prefix}{i:0{len(str(count))}}" for i in range(1, count + 1)]


class PrintsAsTable(Frozen, ABC):
    """A value that prints as a heading above a frame."""

    __slots__ = ()

    @abstractmethod
    def _display(self) -> tuple[str, pl.DataFrame]: ...

    def __repr__(self) -> str:
        heading, frame = self._display()
        return f"{heading}\n{frame}"

    def _repr_html_(self) -> str:
        heading, frame = self._display()
        lines = "<br>".join(map(escape, heading.splitlines()))
        return f"<div><p><strong>{lines}</strong></p>{frame._repr_html_()}</div>"


class ActsAsFrame(PrintsAsTable):
    """A value that answers polars' reading methods, with plain polars objects, from its `frame`."""

    __slots__ = ()

    @property
    @abstractmethod
    def frame(self) -> pl.DataFrame: ...

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(pl.DataFrame, name):
            raise AttributeError(f"A {type(self).__name__} has no attribute {name!r}.")
        return getattr(self.frame, name)

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *(n for n in dir(pl.DataFrame) if not n.startswith("_"))}

    def __getitem__(self, key: Any) -> Any:
        return self.frame[key]

    def __len__(self) -> int:
        return self.frame.height

    def __iter__(self) -> Iterator[pl.Series]:
        return iter(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        # Left to iterate, numpy and pandas would take the columns for rows.
        return self.frame.__array__(dtype, copy)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.frame.__arrow_c_stream__(requested_schema)
