"""The kinds for classification, which match classes and probability columns by name."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.core.errors import DataError, SpecError, listed, warn
from foldwise.core.modes import Task
from foldwise.core.supervised import (
    CLASS,
    CLASSIFICATION,
    PROB,
    class_codes,
    event_position,
    levels_of,
)
from foldwise.core.table import Table, read_column
from foldwise.core.values import Args, Array
from foldwise.metrics.kinds import Always, Columns, Kind, Reading, numbers, only

Level = str | bool | int
Levels = tuple[Any, ...]

# The name given to the columns of a bare matrix, which are in the order of the levels.
UNNAMED = ""
_PREFIX = ".pred_"
_ROUNDING = 1e-6
# How far from one the probabilities of a row may add up to, once rounded for a file.
_SLACK = 0.05


def _labels(column: pl.Series, where: str) -> tuple[Table, Levels]:
    """A column of classes as a table with the one column "class", and its levels."""
    name, column = column.name, column.alias("class")
    values, dtype = read_column(column)
    table = Table({"class": values}, len(column), {} if dtype is None else {"class": dtype})
    fractional = (
        column.dtype.is_float() and ((column.floor() != column) | column.is_infinite()).any()
    )
    if table.kind("class") in ("date", "other") or fractional:
        raise DataError(
            f"{where} needs classes (text, booleans or whole numbers) in {name!r}, but got "
            f"{'fractions' if fractional else column.dtype}. Probabilities go to a metric such as "
            "roc_auc, and measurements to one such as rmse."
        )
    if column.dtype.is_integer():
        return table, tuple(column.unique().drop_nulls().sort().to_list())
    return table, levels_of(table, "class")


def _is_declared(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.Enum | pl.Boolean)


def _completed(levels: Levels) -> Levels:
    """Rows that are all 0 or all 1 still have two classes."""
    return (0, 1) if levels in ((0,), (1,)) else levels


def _task(truth: pl.Series, levels: Levels, event: Any, where: str) -> Task:
    return Task(CLASSIFICATION, (truth.name,), levels, event_position(levels, event, where))


def _like(levels: Levels, other: Levels) -> Levels:
    """`other` written as `levels` are, so that 1 and "1" are one class."""
    if levels and isinstance(levels[0], str):
        return tuple(map(str, other))
    spelled = {str(level): level for level in levels}
    return tuple(spelled.get(level, level) for level in other)


def _joint_levels(truth: pl.Series, own: Levels, estimate: pl.Series, other: Levels) -> Levels:
    """Declared levels stand. Otherwise a class may be predicted that these rows happen to lack."""
    if _is_declared(truth):
        return own
    if isinstance(estimate.dtype, pl.Enum) and set(own) <= set(other):
        return other
    joint = {*own, *other}
    comparable = len({isinstance(level, str) for level in joint}) == 1
    related = len(joint) <= 2 or not own or not set(own).isdisjoint(other)
    return _completed(tuple(sorted(joint))) if comparable and related else own


def read_classes(truth: Columns, estimate: Columns, options: Args, where: str) -> Reading:
    actual, predicted = only(truth, "truth", where), only(estimate, "estimate", where)
    (actual_table, own), (predicted_table, other) = (_labels(c, where) for c in (actual, predicted))
    levels = _joint_levels(actual, own, predicted, _like(own, other))
    codes = class_codes(predicted_table, "class", levels)
    if (strange := (codes < 0) & ~predicted_table.missing("class")).any():
        raise DataError(
            f"{where} found {listed(sorted(set(predicted.filter(strange))))} in "
            f"{predicted.name!r}, but the classes of {actual.name!r} are {listed(levels)}. "
            "Write both columns with the same labels."
        )
    task = _task(actual, levels, options.get("event"), where)
    return Reading(task, class_codes(actual_table, "class", levels), codes)


def level_named(name: str, levels: Levels) -> int | None:
    """The position of the level whose probability a column of this name holds."""
    spellings = {str(level): position for position, level in enumerate(levels)}
    if levels == (False, True):
        for pair in (("0", "1"), ("False", "True"), ("false", "true"), ("FALSE", "TRUE")):
            spellings |= {pair[0]: 0, pair[1]: 1}
    return spellings.get(name.removeprefix(_PREFIX), spellings.get(name))


def _with_absent_levels(levels: Levels, names: list[str]) -> Levels:
    """Add the classes that have a probability column, but no row."""
    absent: list[Any] = [
        name.removeprefix(_PREFIX)
        for name in names
        if level_named(name, levels) is None and (len(names) > 1 or name.startswith(_PREFIX))
    ]
    if levels and not isinstance(levels[0], str):
        absent = [int(name) for name in absent if name.removeprefix("-").isdecimal()]
    if UNNAMED in names or len(levels) + len(absent) > max(len(names), 2):
        return levels
    return tuple(sorted({*levels, *absent}))


def _add_up(columns: list[Array]) -> bool:
    return not np.any(np.abs(sum(columns) - 1) > _SLACK)


def _column_event(name: str, levels: Levels, event: Any, where: str) -> int:
    """Whose probability a lone column is."""
    named, told = level_named(name, levels), event_position(levels, event, where)
    if named is not None and event is not None and named != told:
        raise SpecError(
            f"{where} got event={event!r}, but {name!r} holds the probability of "
            f"{levels[named]!r}. Give the event's own column, or both columns."
        )
    if named is not None:
        return named
    if told is None or (event is None and name.startswith(_PREFIX)):
        raise SpecError(
            f"{where} cannot tell whether {name!r} is the probability of {levels[0]!r} or of "
            f"{levels[1]!r}. Say which with event=, or name the column '.pred_<level>'."
        )
    return told


def _column_order(names: list[str], levels: Levels, where: str) -> list[int]:
    """For each level, the position of its column."""
    if set(names) == {UNNAMED} and len(names) == len(levels):
        return list(range(len(levels)))
    owners = [level_named(name, levels) for name in names]
    if len(names) != len(levels) or set(owners) != set(range(len(levels))):
        got = f"{len(names)} unnamed columns" if UNNAMED in names else listed(names)
        raise DataError(
            f"{where} needs one probability column for each of the classes {listed(levels)}, "
            f"named '.pred_<level>' or '<level>', but got {got}."
        )
    return [owners.index(position) for position in range(len(levels))]


def read_scores(truth: Columns, estimate: Columns, options: Args, where: str) -> Reading:
    actual, event = only(truth, "truth", where), options.get("event")
    table, levels = _labels(actual, where)
    advice = "It takes probabilities, such as the columns '.pred_<level>', not predicted classes."
    columns = [numbers(column, where, advice) for column in estimate]
    names = [column.name for column in estimate]
    if not _is_declared(actual):
        fuller = _with_absent_levels(levels, names)
        # A stray column, such as the weights, must not pass for a class.
        if fuller != levels and (len(names) == 1 or _add_up(columns)):
            levels = fuller
        levels = _completed(levels)
    if len(names) == 1 and len(levels) == 1:
        levels += (f"not {levels[0]}",) if isinstance(levels[0], str) else (levels[0] + 1,)
    if len(names) == 1 and len(levels) == 2:
        position = _column_event(names[0], levels, event, where)
        event, columns = levels[position], [1 - columns[0], columns[0]][:: 1 if position else -1]
    else:
        columns = [columns[i] for i in _column_order(names, levels, where)]
    task = _task(actual, levels, event, where)
    return Reading(task, class_codes(table, "class", levels), np.stack(columns, axis=-1))


def read_probabilities(truth: Columns, estimate: Columns, options: Args, where: str) -> Reading:
    reading = read_scores(truth, estimate, options, where)
    values: Array = reading.estimate
    if np.any(values < -_ROUNDING) or np.any(values > 1 + _ROUNDING):
        raise DataError(
            f"{where} needs probabilities between 0 and 1, but "
            f"{listed(column.name for column in estimate)} has values outside that range. "
            "Only metrics of ranking, such as roc_auc, take other scores."
        )
    if len(estimate) > 1 and not _add_up(list(values.T)):
        warn(
            f"{where} got probabilities that do not add up to 1 in every row, which can flatter "
            "the score. Check that they are one model's, or divide them by their sum."
        )
    return reading


_MODES = frozenset({CLASSIFICATION.name})
_OPTIONS = {"event": Level | None}

CLASSES = Kind("class", _MODES, Always(CLASS), read_classes, r"\.pred_class", _OPTIONS)
PROBABILITIES = Kind(
    "prob", _MODES, Always(PROB), read_probabilities, r"\.pred_(?!class$).*", _OPTIONS, False
)
SCORES = PROBABILITIES.reading(read_scores)
