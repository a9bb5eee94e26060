"""polars expressions in a recipe: which columns they read, and whether they work row by row."""

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.display import brief
from foldwise.core.errors import DataError, SpecError, listed
from foldwise.core.frames import check_columns
from foldwise.core.table import Table

Schema = Mapping[str, pl.DataType]

_ROWS_TRIED = 32


def _references(expr: pl.Expr) -> Iterator[pl.Expr]:
    """The `pl.col` and selectors in an expression."""
    pending = [expr]
    while pending:
        node = pending.pop()
        parts = node.meta.pop()
        pending.extend(parts)
        if not parts and node.meta.is_column_selection():
            yield node


def _selectors(expr: pl.Expr) -> list[pl.Expr]:
    return [node for node in _references(expr) if not node.meta.is_column()]


def _selected(selectors: list[pl.Expr], frame: pl.DataFrame) -> list[list[str]]:
    return [frame.clear().select(selector).columns for selector in selectors]


def _schema(table: Table, names: tuple[str, ...]) -> Schema:
    """Only an integer or boolean column has a type that depends on its rows."""
    empty = table.select(names).take(slice(0))
    return {name: (table if name in table.dtypes else empty).series(name).dtype for name in names}


@frozen(eq=False)
class Inputs:
    """The columns that an expression reads, with their training types.

    Selectors see the whole training `schema`, so that they always match the same columns.
    """

    names: tuple[str, ...]
    schema: Schema

    @classmethod
    def of(cls, expr: pl.Expr, table: Table) -> Inputs:
        names = [node.meta.output_name() for node in _references(expr) if node.meta.is_column()]
        check_columns(table.columns, names, "It")
        if selectors := _selectors(expr):
            whole = pl.DataFrame(schema=dict(_schema(table, table.names)))
            names += [name for found in _selected(selectors, whole) for name in found]
            return cls(tuple(dict.fromkeys(names)), whole.schema)
        return cls.named(tuple(dict.fromkeys(names)), table)

    @classmethod
    def named(cls, names: tuple[str, ...], table: Table) -> Inputs:
        return cls(names, _schema(table, names))

    def frame(self, table: Table) -> pl.DataFrame:
        read = set(self.names)
        columns = [
            _as_in_training(table.series(name), dtype)
            if name in read
            else pl.Series(dtype=dtype).clear(table.height).alias(name)
            for name, dtype in self.schema.items()
        ]
        return pl.DataFrame(columns) if columns else pl.DataFrame(height=table.height)

    def check_same_meaning(self, expr: pl.Expr, frame: pl.DataFrame) -> None:
        """Fractions in an integer column, or new levels, change its type for the whole batch."""
        given = frame.schema
        changed = [name for name in self.names if given[name] != self.schema[name]]
        if not changed:
            return
        selectors, trained = _selectors(expr), pl.DataFrame(schema=dict(self.schema))
        if _reads_codes(expr) or _selected(selectors, frame) != _selected(selectors, trained):
            raise DataError(
                f"{brief(expr)} depends on the type of {listed(changed)}, but new levels or "
                "fractions have changed it since training. Cast the column in the training data, "
                "or use step_novel() first."
            )


def _as_in_training(column: pl.Series, dtype: pl.DataType) -> pl.Series:
    """A column that happens to be whole in this batch is still a column of floats."""
    widen = dtype.is_float() or (dtype.is_temporal() and type(dtype) is type(column.dtype))
    return column.cast(dtype) if widen else column


def _reads_codes(expr: pl.Expr) -> bool:
    return "physical()" in str(expr)


def not_row_wise(expr: pl.Expr) -> SpecError:
    return SpecError(
        f"A step's expressions must work row by row, but {brief(expr)} looks at other "
        "rows, so a prediction would depend on its batch. To learn a value from the training rows, "
        'write step_mutate(z=lambda train: pl.col("x") - train["x"].mean()). For earlier rows use '
        "step_lag(), for the codes of levels step_integer(), and for a Python function "
        "map_elements(). Give str.to_date() a format."
    )


def check_row_wise(expr: pl.Expr, schema: Schema) -> None:
    """Ask polars, whose engine must know this of every operation in order to stream it."""
    whole = pl.struct(expr).meta
    lines_up = whole.is_length_preserving(schema=schema) or whole.is_scalar(schema=schema)
    # The codes of a `Categorical` depend on what the process has met before.
    unstable = _reads_codes(expr) and "Categorical" in str(expr)
    separable = whole.is_row_separable(schema=schema) or _commutes_with_filter(expr, schema)
    if unstable or not (lines_up and separable):
        raise not_row_wise(expr)


def _commutes_with_filter(expr: pl.Expr, schema: Schema) -> bool:
    """The optimiser also knows that `is_in(series.implode())` is a look-up: it filters first."""
    if ".is_in([Series" not in str(expr):
        return False
    spare = "_" * (1 + max(map(len, schema), default=0))
    frame = pl.LazyFrame(schema={**schema, spare: pl.Boolean()})
    plan = frame.with_columns(pl.struct(expr).alias(f"{spare}made")).filter(spare).explain()
    return plan.lstrip().startswith("WITH_COLUMNS")


def check_row_wise_early(expr: pl.Expr) -> None:
    """Refuse what can be refused without the data."""
    if ".is_in(" in str(expr) or ".replace" in str(expr):
        return  # Whether these pair rows or look values up depends on the types.
    for guess in (pl.Float64(), pl.String(), pl.Datetime()):
        with contextlib.suppress(pl.exceptions.PolarsError):
            check_row_wise(expr, dict.fromkeys(expr.meta.root_names(), guess))
            break


def evaluated(expr: pl.Expr, frame: pl.DataFrame) -> pl.DataFrame:
    """The expression's columns, with a constant repeated for each row."""
    made = frame.select(expr)
    if made.height == frame.height or not made.width:
        return made
    if made.height != 1:
        raise not_row_wise(expr)
    return made[np.zeros(frame.height, np.int64)]


def check_behaviour(expr: pl.Expr, frame: pl.DataFrame, made: pl.DataFrame) -> None:
    """Try some rows alone and out of order. This catches a function that only claims to be
    elementwise, or that keeps state."""
    spread = np.arange(frame.height)[:: -max(frame.height // _ROWS_TRIED, 2)]
    for rows in (spread[:1], spread[-1:], spread):
        again, before = evaluated(expr, frame[rows]), made[rows]
        if not all(map(_same, again.get_columns(), before.get_columns(), strict=True)):
            raise not_row_wise(expr)


def _same(left: pl.Series, right: pl.Series) -> bool:
    if left.dtype.is_float() and right.dtype.is_float():
        return np.allclose(left.to_numpy(), right.to_numpy(), rtol=1e-6, atol=0, equal_nan=True)
    return left.to_list() == right.to_list()
