"""What many steps learn alike: columns to drop, and columns to add."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
from attrs import frozen

from foldwise.core.protocols import Learned
from foldwise.core.table import Table


def terms_frame(terms: Iterable[str], **columns: Any) -> pl.DataFrame:
    """What `tidy` returns: a row for each term. A scalar is repeated."""
    names = list(terms)
    filled = {
        name: [values] * len(names) if isinstance(values, str | int | float | None) else values
        for name, values in columns.items()
    }
    return pl.DataFrame({"terms": pl.Series(names, dtype=pl.String), **filled})


def spent(table: Table, terms: Sequence[str], keep: bool) -> Table:
    """The table without the columns that new ones were made from, unless they are to be kept."""
    return table if keep else table.drop(terms)


@frozen(eq=False)
class Removed(Learned):
    terms: tuple[str, ...]

    def apply(self, table: Table) -> Table:
        return table.drop(self.terms) if self.terms else table

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.terms)
