"""The start of every recipe: the training columns take their roles."""

from collections.abc import Mapping

import numpy as np
from attrs import field, frozen

from foldwise.core.errors import DataError, counted, listed, warn
from foldwise.core.nominal import Nominal
from foldwise.core.protocols import Stage
from foldwise.core.rows import GROUP, OUTCOME, PREDICTOR, TIME, UNSELECTED, Rows
from foldwise.core.table import Column, Table
from foldwise.core.values import Array, Ints
from foldwise.recipes.blueprint import Blueprint
from foldwise.splits.internal import joined_groups

_ROWS_GLANCED_AT = 16


def _ordered(roles: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, role) for name, role in roles.items() if role != UNSELECTED)


@frozen
class Roles(Stage):
    """The first stage of every recipe: its columns, their levels, and its groups and time."""

    roles: tuple[tuple[str, str], ...] = field(converter=_ordered)

    @property
    def label(self) -> str:
        return "the recipe's roles"

    def assign(self, rows: Rows) -> Rows:
        table = rows.table.select(name for name, _ in self.roles)
        others = {name: role for name, role in self.roles if role != PREDICTOR}
        groups, time = rows.groups, rows.time
        for name, role in others.items():
            if role == GROUP:
                groups = joined_groups(groups, _ranks(table, name, role))
            elif role == TIME:
                time = _ranks(table, name, role)
        return rows.but(table=table, roles=others, groups=groups, time=time)

    def learns_nothing(self, rows: Rows) -> bool:
        return not any(
            role in (GROUP, TIME)
            or (
                isinstance(column := rows.table[name], Nominal)
                and not column.declared
                and role != OUTCOME
            )
            for name, role in self.roles
        )

    def learn(self, rows: Rows) -> tuple[Blueprint, Rows]:
        rows = self.assign(rows)
        trimmed = {
            name: column.trimmed()
            for name, column in rows.table.columns.items()
            if isinstance(column, Nominal) and not column.declared and rows.role(name) != OUTCOME
        }
        rows = rows.with_table(rows.table.replace(trimmed)) if trimmed else rows
        return Blueprint.of(rows), rows


def _ranks(table: Table, name: str, role: str) -> Ints:
    if count := int(table.missing(name).sum()):
        raise DataError(
            f'The "{role}" column {name!r} is missing in {counted(count, "row")}, which internal '
            "splits could not place. Fill it in, or drop those rows."
        )
    column = table[name]
    if role == TIME and isinstance(column, Nominal) and not column.declared:
        raise DataError(
            f'The "time" column {name!r} is text, whose order is not that of time. '
            "Convert it, as with pl.col(...).str.to_date()."
        )
    values: Array = column.codes if isinstance(column, Nominal) else np.asarray(column)
    return np.unique(values, return_inverse=True)[1]


def warn_of_outcome_copies(rows: Rows) -> None:
    """A predictor that equals the outcome is almost surely a leak."""
    table = rows.table
    for outcome in (name for name, role in rows.roles.items() if role == OUTCOME):
        copies = [name for name in rows.predictors if _same_values(table[name], table[outcome])]
        if copies and table.height > 2:
            warn(
                f"The predictor {listed(copies)} is a copy of the outcome {outcome!r}, so scores "
                "will look perfect. Remove it, as with step_rm()."
            )


def _same_values(column: Column, outcome: Column) -> bool:
    if isinstance(column, Nominal) and isinstance(outcome, Nominal):
        related = not set(column.levels).isdisjoint(outcome.levels)
        return related and np.array_equal(column.codes_for(outcome.levels), outcome.codes)
    if isinstance(column, np.ndarray) and isinstance(outcome, np.ndarray):
        glance = slice(_ROWS_GLANCED_AT)
        return np.array_equal(column[glance], outcome[glance]) and np.array_equal(column, outcome)
    return False
