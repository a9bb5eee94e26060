"""The two everyday modes: regression and classification."""

from typing import Any

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.core.encoding import as_nominal
from foldwise.core.errors import SpecError, listed
from foldwise.core.frames import check_columns, check_new_names, enum_series, positions
from foldwise.core.modes import Mode, PredictionType, Request, Task
from foldwise.core.nominal import MISSING, UNSEEN, Nominal
from foldwise.core.table import Table
from foldwise.core.values import Args, Array

NUMERIC, CLASS, PROB = Request("numeric"), Request("class"), Request("prob")
_MOST_CLASSES_GUESSED = 10
# The first rows usually settle what kind of outcome it is.
_GLANCE = 100


def named_columns(*names: str, **about: Any) -> PredictionType:
    """A type whose numbers go in fixed columns: shape (rows,) for one, else (rows, columns)."""

    def to_columns(values: Array, task: Task, options: Args) -> list[pl.Series]:
        columns = np.array(values.reshape(len(values), len(names)).T, np.float64, order="C")
        pairs = zip(names, columns, strict=True)
        return [pl.Series(name, column, nan_to_null=True) for name, column in pairs]

    def from_columns(frame: pl.DataFrame, task: Task, options: Args) -> Array:
        values = _matrix(frame, list(names))
        return values[:, 0] if len(names) == 1 else values

    return PredictionType(to_columns, from_columns, **about)


def _matrix(frame: pl.DataFrame, names: list[str]) -> Array:
    check_columns(frame.columns, names, "This metric")
    return np.ascontiguousarray(Table.from_frame(frame, names).matrix())


def _one_of(outcomes: Table, *kinds: str) -> bool:
    return len(outcomes.names) == 1 and outcomes.kind(outcomes.names[0]) in kinds


def _is_whole(outcomes: Table) -> bool:
    y = outcomes.numbers(outcomes.names[0])
    return not any(np.any(part > np.floor(part)) for part in (y[:_GLANCE], y))


def _is_measured(outcomes: Table) -> bool:
    """Few whole numbers may be classes, also when a file or a gap has made floats of them."""
    if not _is_whole(outcomes):
        return True
    y = outcomes.numbers(outcomes.names[0])
    return any(len(np.unique(part)) > _MOST_CLASSES_GUESSED for part in (y[:_GLANCE], y))


def _interval() -> PredictionType:
    return named_columns(
        ".pred_lower", ".pred_upper", options={"level": 0.95}, on_outcome_scale=True
    )


REGRESSION = Mode(
    "regression",
    expects="one numeric outcome",
    suits=lambda outcomes: _one_of(outcomes, "numeric"),
    implied_by=_is_measured,
    truth=lambda task, table: table.numbers(task.outcomes[0]),
    types={
        "numeric": named_columns(".pred", on_outcome_scale=True),
        "conf_int": _interval(),
        "pred_int": _interval(),
    },
    usual=("numeric",),
)


def levels_of(table: Table, name: str) -> tuple[Any, ...]:
    """The classes of a column, in order, as Python values."""
    column = table[name]
    if isinstance(column, Nominal):
        return column.levels
    if table.kind(name) == "logical":
        return (False, True)
    values = np.unique(column)
    return tuple(int(value) for value in values[~np.isnan(values)])


def class_codes(table: Table, name: str, levels: tuple[Any, ...]) -> Array:
    """Positions in `levels`, matched by value; negative where missing or not among them."""
    column = table[name]
    if isinstance(column, Nominal) or not levels or isinstance(levels[0], str):
        given = as_nominal(table, name) if table.kind(name) == "numeric" else table.nominal(name)
        return given.codes_for(tuple(map(str, levels)))
    values = np.asarray(column)
    codes = np.minimum(np.searchsorted(levels, values), len(levels) - 1)
    others = np.where(np.isnan(values), MISSING, UNSEEN)
    return np.asarray(np.where(np.asarray(levels)[codes] == values, codes, others))


def event_position(levels: tuple[Any, ...], event: Any, where: str) -> int | None:
    """Where the event is among the levels. Unless told, only `True` and the 1 of 0/1 are one."""
    if event is None:
        return 1 if levels == (0, 1) or levels == ("0", "1") else None
    for position, level in enumerate(levels):
        spelled = str(event).capitalize() if isinstance(level, bool) else str(event)
        if level == event or str(level) == spelled:
            return position
    raise SpecError(f"{where} got event={event!r}, but the classes are {listed(levels)}.")


def _with_classes(task: Task, outcomes: Table) -> Task:
    levels = levels_of(outcomes, task.outcomes[0])
    check_new_names([".pred_class"], probability_names(levels), "Predicting")
    return evolve(task, levels=levels, event=event_position(levels, None, ""))


def probability_names(levels: tuple[Any, ...]) -> list[str]:
    return [f".pred_{level}" for level in levels]


def class_series(name: str, codes: Array, levels: tuple[Any, ...]) -> pl.Series:
    """Classes in the outcome's own type: `Enum` for text, else integers or booleans."""
    if isinstance(levels[0], str):
        return enum_series(name, codes, levels)
    return pl.Series(name, levels)[positions(codes)]


def _class_columns(codes: Array, task: Task, options: Args) -> list[pl.Series]:
    return [class_series(".pred_class", codes, task.levels)]


def _class_array(frame: pl.DataFrame, task: Task, options: Args) -> Array:
    check_columns(frame.columns, [".pred_class"], "This metric")
    return class_codes(Table.from_frame(frame, [".pred_class"]), ".pred_class", task.levels)


def _probability_columns(values: Array, task: Task, options: Args) -> list[pl.Series]:
    return named_columns(*probability_names(task.levels)).to_columns(values, task, options)


def _probability_array(frame: pl.DataFrame, task: Task, options: Args) -> Array:
    return _matrix(frame, probability_names(task.levels))


def _could_be_classes(outcomes: Table) -> bool:
    return _one_of(outcomes, "nominal", "logical") or (
        _one_of(outcomes, "numeric") and _is_whole(outcomes)
    )


CLASSIFICATION = Mode(
    "classification",
    expects="one outcome of text, booleans or whole numbers",
    suits=_could_be_classes,
    implied_by=lambda outcomes: _one_of(outcomes, "nominal", "logical"),
    truth=lambda task, table: class_codes(table, task.outcomes[0], task.levels),
    types={
        "class": PredictionType(_class_columns, _class_array),
        "prob": PredictionType(_probability_columns, _probability_array),
    },
    usual=("class", "prob"),
    describe=_with_classes,
)
