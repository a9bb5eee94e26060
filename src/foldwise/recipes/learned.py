"""What many steps learn alike: columns to drop, and columns to add."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.errors import DataError, FoldwiseError, counted, warn
from foldwise.core.limits import check_matrix_fits
from foldwise.core.protocols import Learned
from foldwise.core.table import Column, Table, read_column
from foldwise.core.values import Floats


def terms_frame(terms: Iterable[str], **columns: Any) -> pl.DataFrame:
    """What `tidy` returns: a row for each term. A scalar is repeated."""
    names = list(terms)
    filled = {
        name: [values] * len(names) if isinstance(values, str | int | float | None) else values
        for name, values in columns.items()
    }
    return pl.DataFrame({"terms": pl.Series(names, dtype=pl.String), **filled})


def unnamed(column: pl.Series) -> pl.Series:
    """Many Series methods look the column up by its name, and take `^a$` or `*` for a pattern."""
    return column.alias("")


def spent(table: Table, terms: Sequence[str], keep: bool) -> Table:
    """The table without the columns that new ones were made from, unless they are to be kept."""
    return table if keep else table.drop(terms)


@contextmanager
def located(label: str) -> Iterator[None]:
    """Say which step an error came from."""
    try:
        yield
    except FoldwiseError as error:
        error.args = (f"{label}: {error}",)
        raise
    except Exception as error:
        error.add_note(f"This happened in {label}.")
        raise


def check_room(height: int, width: int) -> None:
    """Refuse to make more columns than memory can hold."""
    try:
        check_matrix_fits(height, width)
    except MemoryError as error:
        raise DataError(f"It would make {error}. Ask for fewer columns or rows.") from None


def warn_unless_finite(name: str, made: Floats, *sources: Floats) -> Floats:
    """Report the NaN and infinite values of a new column that real values led to."""
    bad = np.flatnonzero(~np.isfinite(made))
    for source in sources:
        bad = bad[np.isfinite(source[bad])]
    if len(bad):
        warn(
            f"The new column {name!r} is NaN or infinite in {counted(len(bad), 'row')}, as after "
            "dividing by 0 or taking the logarithm of 0 or less. NaN counts as missing."
        )
    return made


def warn_of_outsiders(count: int, name: str, cure: str) -> None:
    if count:
        warn(
            f"{counted(count, 'value')} of {name!r} outside the training range became missing. "
            + cure
        )


Made = Iterator[tuple[str, Column]]


@frozen(eq=False)
class Derived(Learned):
    """New columns, which `make` computes from `terms`. `about` holds the columns of `tidy`.

    `make` must pickle, so it is a `functools.partial` of a module's function. It may give polars
    Series, whose types are kept. A new column may take the name of a term that is not kept.
    """

    terms: tuple[str, ...]
    make: Callable[[Table], Made]
    keep: bool = False
    about: Mapping[str, Any] | None = None

    def apply(self, table: Table) -> Table:
        with np.errstate(all="ignore"):
            return self.placed(table, self.make(table))

    def placed(self, table: Table, made: Made) -> Table:
        columns, dtypes = [], {}
        for name, column in made:
            if isinstance(column, pl.Series):
                column, dtype = read_column(column)
                dtypes.update({name: dtype} if dtype else {})
            columns.append((name, column))
        grown = spent(table, self.terms, self.keep).append(columns, "It")
        if not self.keep and any(name in grown for name in self.terms):
            kept = (name for name in table.columns if name in grown)
            grown = grown.select(dict.fromkeys([*kept, *grown.names]))
        return evolve(grown, dtypes={**grown.dtypes, **dtypes}) if dtypes else grown

    def tidy(self) -> pl.DataFrame:
        return terms_frame(**{"terms": self.terms, **(self.about or {})})


@frozen(eq=False)
class Removed(Learned):
    terms: tuple[str, ...]

    def apply(self, table: Table) -> Table:
        return table.drop(self.terms) if self.terms else table

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.terms)


@frozen(eq=False)
class Renamed(Learned):
    new_names: Mapping[str, str]

    def of(self, name: str) -> str:
        return self.new_names.get(name, name)

    def apply(self, table: Table) -> Table:
        columns = {self.of(name): column for name, column in table.columns.items()}
        dtypes = {self.of(name): dtype for name, dtype in table.dtypes.items() if name in table}
        return Table(columns, table.height, dtypes)

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.new_names.values(), value=list(self.new_names))
