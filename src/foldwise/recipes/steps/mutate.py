"""Columns computed by polars expressions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.protocols import Learned
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.recipes import expressions
from foldwise.recipes.blueprint import Blueprint
from foldwise.recipes.learned import terms_frame, unnamed, warn_unless_finite
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_mutate"]

Formula = pl.Expr | float | Callable[[pl.DataFrame], pl.Expr | float]


@frozen(eq=False)
class _Assignment:
    expr: pl.Expr
    inputs: expressions.Inputs
    outputs: Blueprint

    def apply(self, table: Table) -> Table:
        frame = self.inputs.frame(table)
        self.inputs.check_same_meaning(self.expr, frame)
        made = _reported(expressions.evaluated(self.expr, frame), table, self.inputs)
        return table.merge(self.outputs.conformed(Table.from_frame(made)))


@frozen(eq=False)
class Mutated(Learned):
    assignments: tuple[_Assignment, ...]

    def apply(self, table: Table) -> Table:
        for assignment in self.assignments:
            table = assignment.apply(table)
        return table

    def tidy(self) -> pl.DataFrame:
        pairs = [(n, str(a.expr)) for a in self.assignments for n in a.outputs.template.names]
        return terms_frame((name for name, _ in pairs), value=[text for _, text in pairs])


def _reported(made: pl.DataFrame, table: Table, inputs: expressions.Inputs) -> pl.DataFrame:
    for column in made.get_columns():
        if column.dtype.is_float() and not unnamed(column).is_finite().all():
            sources = [table.numbers(n) for n in inputs.names if isinstance(table[n], np.ndarray)]
            warn_unless_finite(column.name, unnamed(column).fill_null(0).to_numpy(), *sources)
    return made


def _as_expression(name: str | None, value: Any) -> pl.Expr:
    if isinstance(value, int | float | np.number | np.bool_) and name is not None:
        value = pl.lit(value)
    if not isinstance(value, pl.Expr):
        raise ArgumentError(
            f"step_mutate() needs polars expressions, but got {brief(value)} "
            f'({type(value).__name__}). Write z=pl.col("x") * 2, z=pl.lit("text"), or '
            'z=lambda train: pl.col("x") - train["x"].mean().'
        )
    return value if name is None else value.alias(name)


def _in_order(bare: tuple[Any, ...], named: Mapping[str, Any]) -> list[tuple[str | None, Any]]:
    return [*((None, value) for value in bare), *named.items()]


def _check_formulas(*bare: Any, **named: Any) -> None:
    if not bare and not named:
        raise ArgumentError('step_mutate() needs an expression, as in z=pl.col("x") * 2.')
    for name, value in _in_order(bare, named):
        if not callable(value) and not isinstance(value, Tune):
            expressions.check_row_wise_early(_as_expression(name, value))


def _from_outcome(outcome: str) -> SpecError:
    return SpecError(
        f"It uses the outcome {outcome!r}, which is not known at prediction, so nothing may be "
        f"computed from it. Leave it out, as with pl.exclude({outcome!r}). To transform the "
        "outcome itself, use a step that can be undone, such as step_log()."
    )


def _written_by(function: Callable[..., Any], table: Table, outcomes: tuple[str, ...]) -> Any:
    try:
        return function(table.drop(outcomes).to_frame())
    except pl.exceptions.ColumnNotFoundError as error:
        if asked := [name for name in outcomes if f'"{name}"' in str(error)]:
            raise _from_outcome(asked[0]) from None
        raise


def _learned(expr: pl.Expr, table: Table, outcomes: tuple[str, ...]) -> tuple[_Assignment, Table]:
    inputs = expressions.Inputs.of(expr, table)
    if read := [name for name in outcomes if name in inputs.names]:
        raise _from_outcome(read[0])
    expressions.check_row_wise(expr, inputs.schema)
    frame = inputs.frame(table)
    made = expressions.evaluated(expr, frame)
    expressions.check_behaviour(expr, frame, made)
    new = Table.from_frame(_reported(made, table, inputs))
    return _Assignment(expr, inputs, Blueprint.like(new)), table.merge(new)


@step(check=_check_formulas)
def step_mutate(train: Training, /, *bare: Formula, **named: Formula) -> tuple[Mutated, Rows]:
    """Add or overwrite columns with polars expressions, each of which may use earlier ones.

    An expression must work row by row, and must not read the outcome. To learn something from the
    training rows, give a function of them (without the outcome) that returns the expression.
    Missing values are null in it, and NaN or infinity made of real values gets a warning.

    >>> rec = recipe("~ x") >> step_mutate(
    ...     twice=pl.col("x") * 2,
    ...     centred=lambda train: pl.col("twice") - train["twice"].mean(),
    ... )
    >>> bake(prep(rec, pl.DataFrame({"x": [1, 3]})), pl.DataFrame({"x": [5]})).rows()
    [(5, 10, 6.0)]
    """
    table, assignments = train.table, []
    for name, value in _in_order(bare, named):
        written = _written_by(value, table, train.outcomes) if callable(value) else value
        assignment, table = _learned(_as_expression(name, written), table, train.outcomes)
        assignments.append(assignment)
    return Mutated(tuple(assignments)), train.rows.with_table(table)
