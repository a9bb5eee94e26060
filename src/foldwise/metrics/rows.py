"""From a frame's columns to the rows that are scored: weights, missing values and groups."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.errors import ArgumentError, DataError, counted, listed, warn
from foldwise.core.frames import as_frame, check_columns, check_new_names, column_of, positions
from foldwise.core.picking import ColumnNames, Source, columns_named
from foldwise.core.scoring import Truth
from foldwise.core.table import Table
from foldwise.core.values import NO_ARGS, Args, Array, Floats, Ints
from foldwise.metrics.kinds import Columns, Kind, gaps, has_gaps, numbers, only


@frozen
class Selection:
    """The columns that a call names. `columns` are those given by position after the truth."""

    truth: ColumnNames
    columns: tuple[ColumnNames, ...] = ()
    estimate: ColumnNames | None = None
    case_weights: str | None = None
    by: ColumnNames | None = None


def _usual_columns(frame: Source, kind: Kind, where: str) -> list[pl.Series]:
    """Those that `predict` and `augment` make."""
    if names := [name for name in frame.columns if re.fullmatch(kind.usual, name)]:
        return columns_named(frame, names, where)
    raise ArgumentError(
        f"{where} found no {kind} predictions among {listed(frame.columns)}. "
        + ("Name their column with estimate=." if kind.by_keyword else "Name them after the truth.")
    )


def _other_column(frame: Source, name: str, where: str) -> pl.Series:
    (column,) = columns_named(frame, name, where)
    return column_of(column.to_frame(), name, where)


def _gathered(truth: Truth, index: Ints, name: str, where: str) -> pl.Series:
    return truth.column(name, where)[positions(index)]


def take(truth: Truth, index: Ints) -> Truth:
    """Some of the rows being scored."""
    weights = None if truth.weights is None else truth.weights[index]
    column = partial(_gathered, truth, index)
    return evolve(truth, values=truth.values[index], weights=weights, column=column)


def groups(columns: Columns) -> tuple[pl.DataFrame, list[Ints]]:
    """The distinct rows of some columns, sorted, and where each occurs. Missing is a value."""
    keys = [f"key{i}" for i in range(len(columns))]
    clean = (column_of(column.to_frame(), column.name, "") for column in columns)
    found = (
        pl.DataFrame(dict(zip(keys, clean, strict=True)))
        .with_row_index("rows")
        .group_by(keys)
        .agg("rows")
        .sort(keys, nulls_last=True)
    )
    names = [column.name for column in columns]
    labels = pl.DataFrame([found[key].alias(name) for key, name in zip(keys, names, strict=True)])
    return labels, [rows.to_numpy().astype(np.intp) for rows in found["rows"]]


def with_keys(keys: pl.DataFrame, parts: Sequence[pl.DataFrame], where: str) -> pl.DataFrame:
    """Stack one frame for each group, behind the columns that name the group."""
    stacked = pl.concat(parts)
    check_new_names(keys.columns, stacked.columns, where)
    owner = np.repeat(np.arange(len(parts)), [part.height for part in parts])
    return pl.DataFrame([*(key[positions(owner)] for key in keys), *stacked])


@frozen(eq=False)
class Scored:
    """Complete rows: their truth, one candidate's predictions, and their place in the frame."""

    truth: Truth
    estimate: Array
    kept: Array | None
    options: Args = NO_ARGS

    def take(self, index: Ints) -> Scored:
        """The complete rows among these rows of the frame."""
        if self.kept is not None:
            index = self.kept[index]
            index = index[index >= 0]
        return Scored(take(self.truth, index), self.estimate[index], None, self.options)


def by_group(
    table: Callable[[Scored], pl.DataFrame],
    rows: Scored,
    frame: Source,
    by: ColumnNames | None,
    where: str,
) -> pl.DataFrame:
    """A table of all the rows, or of each group in turn."""
    if not (columns := columns_named(frame, by, where)):
        return table(rows)
    keys, members = groups(columns)
    return with_keys(keys, [table(rows.take(index)) for index in members], where)


def _read_weights(column: pl.Series, where: str) -> Floats:
    weights = numbers(column, where)
    if np.any(weights < 0) or np.isinf(weights).any():
        raise DataError(
            f"{where} needs case weights that are finite and not negative, "
            f"but {column.name!r} runs from {column.min()!r} to {column.max()!r}."
        )
    return weights


def _no_training(where: str) -> Array:
    raise DataError(
        f"{where} learns from the rows that the model was trained on. Pass their frame as "
        "training=, or use it in fit_resamples() or last_fit()."
    )


def _with_training(rows: Truth, given: Any, weights: Columns, where: str) -> Truth:
    """The training rows have their truth, and any case weights, under the same names."""
    where = f"`training` of {where}"
    frame, task = as_frame(given, where), rows.task
    weights = [column for column in weights if column.name in frame.columns]
    names = [*task.outcomes, *(column.name for column in weights)]
    check_columns(frame.columns, names, where)
    outcomes = Table.from_frame(frame, task.outcomes)
    if frame.is_empty() or not task.mode.suits(outcomes):
        raise DataError(f"{where} needs rows with {task.mode.expects}.")
    values = task.mode.describe(task, outcomes).truth(outcomes)
    weighing = _read_weights(frame.get_column(names[-1]), where) if weights else None
    if has_gaps(values) or (weighing is not None and has_gaps(weighing)):
        raise DataError(f"{where} has missing values in {listed(names)}. Drop those rows.")
    return evolve(rows, training=lambda: values, training_weights=lambda: weighing)


def _complete(
    truth: Truth, estimate: Array, names: list[str], na_rm: bool | None, where: str
) -> Array:
    """Which rows to score. Losing the rows that a model could not predict would flatter it."""
    unknown, unpredicted = gaps(truth.values), gaps(estimate)
    unweighed = np.zeros_like(unknown) if truth.weights is None else np.isnan(truth.weights)
    complete = ~(unknown | unpredicted | unweighed)
    if na_rm:
        return np.asarray(complete)
    refused = {
        "truth": unknown & (na_rm is False),
        "case weight": unweighed & ~unknown,
        f"prediction in {listed(names)}": unpredicted & ~unknown,
    }
    # Two columns of a table that both have gaps are measurements, compared on complete pairs.
    paired = na_rm is None and unknown.any() and not any(map(_is_prediction, names))
    for what, rows in refused.items():
        if rows.any():
            problem = f"{where} got {counted(int(rows.sum()), 'row')} with no {what}"
            if not (paired and what.startswith("prediction")):
                raise DataError(f"{problem}. Fill them in, or pass na_rm=True to leave them out.")
            warn(
                f"{problem}, and left them out like those with no truth. Pass na_rm=True to agree."
            )
    return np.asarray(complete)


def _is_prediction(name: str) -> bool:
    return not name or any(word in name.lower() for word in ("pred", "estimate"))


def _is_blank(column: pl.Series) -> bool:
    if column.dtype.is_float() and len(column) and np.isnan(column[0] or 0.0):
        column = column.alias("").fill_nan(None)
    return column.null_count() == len(column)


def read_rows(
    kind: Kind,
    frame: Source,
    truth: Columns,
    estimate: Columns,
    weights: Columns,
    options: Args,
    where: str,
) -> Scored:
    """Check and convert the columns, and apply the rule for missing values."""
    if all(map(_is_blank, truth)):
        raise DataError(f"{where} has no rows with a known truth to score.")
    reading = kind.read(truth, estimate, options, where)
    weighing = _read_weights(only(weights, "weights", where), where) if weights else None
    column, training = partial(_other_column, frame), partial(_no_training, where)
    rows = Truth(reading.truth, reading.task, weighing, column, training)
    if "training" in kind.options and "training" in options:
        rows = _with_training(rows, options["training"], weights, where)
    if not any(has_gaps(x) for x in (reading.truth, reading.estimate, weighing) if x is not None):
        return Scored(rows, reading.estimate, None, reading.options)
    names = [column.name for column in estimate]
    complete = _complete(rows, reading.estimate, names, options.get("na_rm"), where)
    index = np.flatnonzero(complete)
    kept = np.where(complete, np.cumsum(complete) - 1, -1)
    return Scored(take(rows, index), reading.estimate[index], kept, reading.options)


def read_frame(
    kind: Kind, frame: Source, selection: Selection, options: Args, where: str
) -> Scored:
    """`read_rows`, with the columns given by name."""
    truth = columns_named(frame, kind.truth_names(selection.truth), where)
    named = columns_named(frame, (selection.columns, selection.estimate), where)
    estimate = named or _usual_columns(frame, kind, where)
    weights = columns_named(frame, selection.case_weights, where)
    return read_rows(kind, frame, truth, estimate, weights, options, where)
