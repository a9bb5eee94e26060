"""Curves over all thresholds, as plain frames."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from foldwise.core.censored import eval_times
from foldwise.core.checks import Count, OpenProportion
from foldwise.core.errors import SpecError, listed, warn
from foldwise.core.frames import FrameLike
from foldwise.core.modes import Task
from foldwise.core.picking import ColumnNames, Source
from foldwise.core.supervised import class_series
from foldwise.core.values import Args, Array, Floats
from foldwise.core.verbs import SOURCE, verb
from foldwise.metrics.class_kinds import PROBABILITIES, SCORES, Level
from foldwise.metrics.kinds import Kind
from foldwise.metrics.ranking import Sweep
from foldwise.metrics.rows import Scored, Selection, by_group, read_frame, with_keys
from foldwise.metrics.survival import AT_EACH_TIME, censoring_weights

__all__ = [
    "calibration_curve",
    "gain_curve",
    "lift_curve",
    "pr_curve",
    "roc_curve",
    "roc_curve_survival",
]

# From whether each row is an event, its score and its weight, to named columns.
Points = Callable[[Array, Floats, Floats | None], dict[str, Array]]


def needed_event(task: Task, where: str) -> int:
    if task.event is None:
        raise SpecError(
            f"{where} depends on which of {listed(task.levels)} is the event. "
            "Say so with event=, or give only the event's column."
        )
    return task.event


def _frame(columns: dict[str, Array]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(name, x, nan_to_null=True) for name, x in columns.items()])


def _one_curve(points: Points, rows: Scored, level: int) -> pl.DataFrame:
    weights = rows.truth.weights
    counted = slice(None) if weights is None else weights > 0
    is_event, scores = rows.truth.values[counted] == level, rows.estimate[counted, level]
    with np.errstate(all="ignore"):
        columns = points(is_event, scores, None if weights is None else weights[counted])
    return _frame(columns)


def _each_level(points: Points, where: str, rows: Scored) -> pl.DataFrame:
    levels = rows.truth.task.levels
    if len(levels) <= 2:
        return _one_curve(points, rows, needed_event(rows.truth.task, where))
    keys = class_series(".level", np.arange(len(levels)), levels).to_frame()
    return with_keys(keys, [_one_curve(points, rows, i) for i in range(len(levels))], where)


def _curve(
    name: str,
    points: Points,
    data: Source,
    selection: Selection,
    kind: Kind = SCORES,
    **options: Any,
) -> pl.DataFrame:
    where = f"{name}()"
    rows = read_frame(kind, data, selection, Args(options), where)
    if options["event"] is not None and len(rows.truth.task.levels) > 2:
        warn(f"{where} gives a curve for every class, so event= has no effect. Filter on '.level'.")
    return by_group(partial(_each_level, points, where), rows, data, selection.by, where)


def _steps(is_event: Array, scores: Floats, weights: Floats | None) -> Sweep:
    """One candidate's sweep, with one point for each distinct score and one before them all."""
    sweep = Sweep.of(is_event, scores[np.newaxis], weights)
    kept = np.concatenate([[True], sweep.steps[0]])
    thresholds = np.concatenate([[np.inf], sweep.scores[0]])
    return Sweep(sweep.tp[0][kept], sweep.fp[0][kept], thresholds[kept], kept[kept])


def _roc_points(is_event: Array, scores: Floats, weights: Floats | None) -> dict[str, Array]:
    tp, fp, thresholds, _ = _steps(is_event, scores, weights)
    tp, fp = np.append(tp, tp[-1])[::-1], np.append(fp, fp[-1])[::-1]
    return {
        ".threshold": np.append(thresholds, -np.inf)[::-1],
        "specificity": 1 - fp / fp[0],
        "sensitivity": tp / tp[0],
    }


def _pr_points(is_event: Array, scores: Floats, weights: Floats | None) -> dict[str, Array]:
    sweep = _steps(is_event, scores, weights)
    recall = sweep.tp / sweep.tp[-1]
    return {".threshold": sweep.scores, "recall": recall, "precision": sweep.precision}


def _gain_points(is_event: Array, scores: Floats, weights: Floats | None) -> dict[str, Array]:
    found, others, _, _ = _steps(is_event, scores, weights)
    tested = found + others
    return {
        ".n": tested,
        ".n_events": found,
        ".percent_tested": 100 * tested / tested[-1],
        ".percent_found": 100 * found / found[-1],
    }


def _lift_points(is_event: Array, scores: Floats, weights: Floats | None) -> dict[str, Array]:
    points = _gain_points(is_event, scores, weights)
    lift = points.pop(".percent_found") / points[".percent_tested"]
    return {**points, ".lift": lift}


def _wilson_lower(events: Floats, total: Floats, z: float) -> Floats:
    """The score interval's lower end, with the continuity correction of R's `prop.test`."""
    rate = (events - np.minimum(0.5, np.abs(events - total / 2))) / total
    shrink = z**2 / (2 * total)
    reach = z * np.sqrt(rate * (1 - rate) / total + shrink / (2 * total))
    return np.asarray(np.where(rate > 0, (rate + shrink - reach) / (1 + 2 * shrink), 0.0))


def _calibration_points(
    bins: int, conf_level: float, is_event: Array, scores: Floats, weights: Floats | None
) -> dict[str, Array]:
    which = np.searchsorted(np.arange(1, bins) / bins, scores)
    weights = np.ones(len(scores)) if weights is None else weights
    sums = np.array([np.bincount(which, weights * x, bins) for x in (1, is_event, scores)], float)
    filled = np.flatnonzero(sums[0])
    total, events, predicted = sums[:, filled]
    z = NormalDist().inv_cdf((1 + conf_level) / 2)
    return {
        "predicted_midpoint": (filled + 0.5) / bins,
        "predicted_mean": predicted / total,
        "event_rate": events / total,
        "events": events,
        "total": total,
        "lower": _wilson_lower(events, total, z),
        "upper": 1 - _wilson_lower(total - events, total, z),
    }


@verb(SOURCE)
def roc_curve(
    data: Source,
    truth: str,
    *columns: ColumnNames,
    estimate: ColumnNames | None = None,
    event: Level | None = None,
    case_weights: str | None = None,
    by: ColumnNames | None = None,
    na_rm: bool | None = None,
) -> pl.DataFrame:
    """Specificity and sensitivity when scores at or above each `.threshold` count as events.

    More than two classes get a curve for each against the rest, told apart by `.level`.

    >>> data = pl.DataFrame({"y": [True, False], "p": [0.8, 0.3]})
    >>> roc_curve(data, "y", "p").rows()
    [(-inf, 0.0, 1.0), (0.3, 0.0, 1.0), (0.8, 1.0, 1.0), (inf, 1.0, 0.0)]
    """
    named = Selection(truth, columns, estimate, case_weights, by)
    return _curve("roc_curve", _roc_points, data, named, event=event, na_rm=na_rm)


@verb(SOURCE)
def pr_curve(
    data: Source,
    truth: str,
    *columns: ColumnNames,
    estimate: ColumnNames | None = None,
    event: Level | None = None,
    case_weights: str | None = None,
    by: ColumnNames | None = None,
    na_rm: bool | None = None,
) -> pl.DataFrame:
    """Recall and precision at each `.threshold`, starting from recall 0 and precision 1.

    >>> data = pl.DataFrame({"y": [True, False], "p": [0.8, 0.3]})
    >>> pr_curve(data, "y", "p").rows()
    [(inf, 0.0, 1.0), (0.8, 1.0, 1.0), (0.3, 1.0, 0.5)]
    """
    named = Selection(truth, columns, estimate, case_weights, by)
    return _curve("pr_curve", _pr_points, data, named, event=event, na_rm=na_rm)


@verb(SOURCE)
def gain_curve(
    data: Source,
    truth: str,
    *columns: ColumnNames,
    estimate: ColumnNames | None = None,
    event: Level | None = None,
    case_weights: str | None = None,
    by: ColumnNames | None = None,
    na_rm: bool | None = None,
) -> pl.DataFrame:
    """The percentage of events found against that of rows tested, highest scores first.

    >>> data = pl.DataFrame({"y": [True, False], "p": [0.8, 0.3]})
    >>> gain_curve(data, "y", "p")[".percent_found"].to_list()
    [0.0, 100.0, 100.0]
    """
    named = Selection(truth, columns, estimate, case_weights, by)
    return _curve("gain_curve", _gain_points, data, named, event=event, na_rm=na_rm)


@verb(SOURCE)
def lift_curve(
    data: Source,
    truth: str,
    *columns: ColumnNames,
    estimate: ColumnNames | None = None,
    event: Level | None = None,
    case_weights: str | None = None,
    by: ColumnNames | None = None,
    na_rm: bool | None = None,
) -> pl.DataFrame:
    """How many times more events the highest scores hold than as many rows drawn at random.

    >>> data = pl.DataFrame({"y": [True, False], "p": [0.8, 0.3]})
    >>> lift_curve(data, "y", "p")[".lift"].to_list()
    [None, 2.0, 1.0]
    """
    named = Selection(truth, columns, estimate, case_weights, by)
    return _curve("lift_curve", _lift_points, data, named, event=event, na_rm=na_rm)


@verb(SOURCE)
def calibration_curve(
    data: Source,
    truth: str,
    *columns: ColumnNames,
    estimate: ColumnNames | None = None,
    num_breaks: Count = 10,
    conf_level: OpenProportion = 0.9,
    event: Level | None = None,
    case_weights: str | None = None,
    by: ColumnNames | None = None,
    na_rm: bool | None = None,
) -> pl.DataFrame:
    """The rate of events in each of `num_breaks` equal bins of predicted probability.

    Bins include their upper edge, and empty ones are left out. `lower` and `upper` are Wilson's
    interval for the rate, which takes case weights as counts.

    >>> data = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.7, 0.8, 0.9]})
    >>> calibration_curve(data, "y", "p", num_breaks=2).select("events", "total").rows()
    [(0.0, 1.0), (2.0, 3.0)]
    """
    points = partial(_calibration_points, num_breaks, conf_level)
    named = Selection(truth, columns, estimate, case_weights, by)
    return _curve("calibration_curve", points, data, named, PROBABILITIES, event=event, na_rm=na_rm)


def _each_time(where: str, rows: Scored) -> pl.DataFrame:
    truth, times = rows.truth, rows.options["eval_time"]
    curves = []
    with np.errstate(all="ignore"):
        weights = censoring_weights(truth, times) * (1 if truth.weights is None else truth.weights)
        for time, survival, weighing in zip(times, rows.estimate.T, weights, strict=True):
            points = _roc_points(truth.values[:, 0] <= time, -survival, weighing)
            curves.append(_frame(points | {".threshold": -points[".threshold"]}).reverse())
    return with_keys(pl.DataFrame({".eval_time": times}), curves, where)


@verb(SOURCE)
def roc_curve_survival(
    data: Source,
    truth: str | Sequence[str],
    estimate: str | None = None,
    *,
    training: FrameLike,
    eval_time: Any = None,
    case_weights: str | None = None,
    by: ColumnNames | None = None,
    na_rm: bool | None = None,
) -> pl.DataFrame:
    """The curves under `roc_auc_survival`: one for each `.eval_time`, weighted for censoring.

    An event by that time is predicted when the chance of surviving is at or below `.threshold`.

    >>> rats = datasets.rats()
    >>> cox = fit(proportional_hazards(), "Surv(time, status) ~ rx", rats)
    >>> scored = augment(cox, rats, eval_time=[90])
    >>> roc_curve_survival(scored, "Surv(time, status)", training=rats).shape
    (4, 4)
    """
    where = "roc_curve_survival()"
    times = None if eval_time is None else eval_times(eval_time, where)
    options = Args({"training": training, "eval_time": times, "na_rm": na_rm})
    named = Selection(truth, (), estimate, case_weights)
    rows = read_frame(AT_EACH_TIME, data, named, options, where)
    return by_group(partial(_each_time, where), rows, data, by, where)
