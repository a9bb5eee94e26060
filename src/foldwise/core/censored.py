"""Censored regression. Its truth is an array of (rows, 2): the time, then 1 for an event."""

from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, DataError, counted, listed
from foldwise.core.frames import check_columns, column_of
from foldwise.core.modes import Mode, PredictionType, Request, Task
from foldwise.core.supervised import named_columns
from foldwise.core.table import Table
from foldwise.core.values import Args, Array, Floats

MEAN_TIME = Request("time")
_TIME, _SURVIVAL = ".eval_time", ".pred_survival"


@frozen(eq=False)
class Curve:
    """A function of time that is `values[0]` at first, and steps to the next at each of `times`."""

    times: Floats
    values: Floats

    def at(self, times: Any) -> Floats:
        return np.asarray(self.values[np.searchsorted(self.times, times, side="right")])

    def before(self, times: Any) -> Floats:
        return np.asarray(self.values[np.searchsorted(self.times, times, side="left")])


def kaplan_meier(truth: Floats, weights: Floats | None, *, censoring: bool = False) -> Curve:
    """The chance of no event by each time, or with `censoring` that of not being censored.

    At a tied time the events come first, so those rows are not at risk of being censored then.
    """
    times, place = np.unique(truth[:, 0], return_inverse=True)
    weights = np.ones(len(truth)) if weights is None else weights
    events = np.bincount(place, weights * truth[:, 1], len(times))
    lost = np.bincount(place, weights * (1 - truth[:, 1]), len(times))
    later = np.append(np.cumsum((events + lost)[:0:-1])[::-1], 0)
    leaving, staying = (lost, later) if censoring else (events, later + lost)
    steps = leaving > 0
    shares = staying[steps] / (staying + leaving)[steps]
    return Curve(times[steps], np.append(1, np.cumprod(shares)))


def eval_times(given: Any, where: str) -> tuple[float, ...]:
    """One time or several, in the order given and without repeats."""
    times = np.atleast_1d(np.asarray(given))
    numbers = times.ndim == 1 and times.size and times.dtype.kind in "iuf"
    if not (numbers and np.all((times >= 0) & np.isfinite(times))):
        raise ArgumentError(
            f"{where} needs `eval_time` to be one or more finite times of at least 0, as in "
            f"eval_time=[30, 60], but got {brief(given)}."
        )
    return tuple(dict.fromkeys(times.astype(np.float64).tolist()))


def _with_times(options: Args) -> Args:
    return Args({"eval_time": eval_times(options["eval_time"], "Predicting survival")})


def _curve_columns(values: Array, task: Task, options: Args) -> list[pl.Series]:
    times = np.array(options["eval_time"])
    points = pl.DataFrame({_TIME: np.tile(times, len(values)), _SURVIVAL: values.flatten()})
    return [points.to_struct(".pred").reshape((len(values), len(times))).arr.to_list()]


def read_curves(column: pl.Series, wanted: Any, where: str) -> tuple[tuple[float, ...], Floats]:
    """From a nested `.pred` column: the `wanted` times, or else all, and survival at them."""
    inner = getattr(column.dtype, "inner", None)
    if not (isinstance(inner, pl.Struct) and {_TIME, _SURVIVAL} <= {f.name for f in inner.fields}):
        raise DataError(
            f"{where} needs survival probabilities, but {column.name!r} is {column.dtype}. Use the "
            "`.pred` column of augment(fitted, data, eval_time=[...])."
        )
    curves = column.alias("")
    points = curves.explode().drop_nulls().struct.unnest()
    rows = np.repeat(np.arange(len(curves)), curves.list.drop_nulls().list.len().fill_null(0))
    held = points[_TIME].cast(pl.Float64).to_numpy()
    known = tuple(dict.fromkeys(held.tolist()))
    times = known if wanted is None else wanted
    if absent := [time for time in times if time not in known]:
        raise DataError(
            f"{where} needs survival at the time {listed(absent)}, but the predictions are for "
            f"{listed(known)}. Predict again with that among `eval_time`."
        )
    survival = column_of(points, _SURVIVAL, where).cast(pl.Float64).to_numpy()
    values = np.full((len(curves), len(times)), np.nan)
    for j, time in enumerate(times):
        values[rows[held == time], j] = survival[held == time]
    return times, values


def _curve_array(frame: pl.DataFrame, task: Task, options: Args) -> Array:
    check_columns(frame.columns, [".pred"], "This metric")
    return read_curves(frame[".pred"], options["eval_time"], "This metric")[1]


def could_be_censored(outcomes: Table) -> bool:
    kinds = tuple(map(outcomes.kind, outcomes.names))
    if kinds not in (("numeric", "numeric"), ("numeric", "logical")):
        return False
    status = outcomes.numbers(outcomes.names[1])
    return bool(np.all(np.isin(status, (0, 1, 2)) | np.isnan(status)))


def _checked(task: Task, outcomes: Table) -> Task:
    time, status = task.outcomes
    if np.any(outcomes.numbers(status) == 2):
        raise DataError(
            f"The status {status!r} holds a 2, but must be 1 or True for an event and 0 or False "
            "for a censored row. If it is coded as R allows, with 1 for censored and 2 for an "
            f"event, use data.with_columns(pl.col({status!r}) == 2)."
        )
    times = outcomes.numbers(time)
    if bad := int(np.count_nonzero((times < 0) | np.isinf(times))):
        raise DataError(
            f"The time {time!r} is negative or infinite in {counted(bad, 'row')}. Times run from "
            "the start of follow-up, so correct or drop those rows."
        )
    return task


CENSORED = Mode(
    "censored regression",
    expects="Surv(time, status), with a numeric time and then a status of 0 and 1 or booleans",
    suits=could_be_censored,
    implied_by=could_be_censored,
    truth=lambda task, table: np.ascontiguousarray(table.matrix(task.outcomes)),
    types={
        "time": named_columns(".pred_time"),
        "linear_pred": named_columns(".pred_linear_pred"),
        "risk": named_columns(".pred_risk"),
        "survival": PredictionType(
            _curve_columns, _curve_array, {"eval_time": None}, False, _with_times, "eval_time"
        ),
    },
    usual=("time",),
    describe=_checked,
    undefined_when="no events, or an eval_time at or past the end of follow-up",
)
