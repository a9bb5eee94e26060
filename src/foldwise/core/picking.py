"""A frame's columns, given by name or by selector."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import polars as pl
import polars.selectors as cs
from attrs import frozen

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, DataError
from foldwise.core.frames import as_frame, check_columns, is_frame
from foldwise.core.rows import Rows
from foldwise.core.table import Table


@runtime_checkable
class Picks(Protocol):
    """A recipe's selector, such as `starts_with(".pred_")`."""

    def pick(self, rows: Rows) -> list[str]: ...


ColumnNames = str | Sequence[str] | cs.Selector | Picks


@frozen(eq=False)
class PandasColumns:
    data: Any
    where: str

    @property
    def columns(self) -> list[str]:
        return [str(name) for name in self.data.columns]

    def get_column(self, name: str) -> pl.Series:
        places = [place for place, own in enumerate(self.columns) if own == name]
        return as_frame(self.data.iloc[:, places], self.where).to_series()


Source = pl.DataFrame | PandasColumns


def as_source(data: Any, where: str = "foldwise") -> Source:
    """A frame of which few columns will be read. Those of pandas are converted when asked for."""
    if is_frame(data) and hasattr(data, "iloc"):
        return PandasColumns(data, where)
    return as_frame(data, where)


def check_names(names: Any, where: str, advice: str = "") -> None:
    if isinstance(names, list | tuple):
        for name in names:
            check_names(name, where, advice)
    elif not isinstance(names, str | cs.Selector | Picks):
        raise ArgumentError(
            f"{where} takes a data frame and the names of its columns, but got a "
            f"{type(names).__name__}. {advice}".strip()
        )


def columns_named(frame: Source, names: Any, where: str) -> list[pl.Series]:
    """The columns for a name, a selector, a list of these, or None."""
    if names is None:
        return []
    if isinstance(names, str):
        check_columns(frame.columns, [names], where)
        return [frame.get_column(names)]
    if isinstance(names, list | tuple):
        return [column for name in names for column in columns_named(frame, name, where)]
    check_names(names, where)
    if isinstance(frame, PandasColumns):
        frame = as_frame(frame.data, frame.where)
    if isinstance(names, cs.Selector):
        found = list(cs.expand_selector(frame, names))
    else:
        found = names.pick(Rows.of(frame, Table.from_frame(frame)))
    if not found:
        raise DataError(f"{where} found no column that matches {brief(names)}.")
    return columns_named(frame, found, where)
