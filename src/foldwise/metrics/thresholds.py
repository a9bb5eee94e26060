"""Class metrics over a range of thresholds."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, SpecError, listed
from foldwise.core.picking import ColumnNames, Source
from foldwise.core.scoring import Scorer
from foldwise.core.supervised import CLASS
from foldwise.core.values import Args, Floats
from foldwise.core.verbs import SOURCE, verb
from foldwise.metrics.base import Metric, measure_columns
from foldwise.metrics.class_kinds import SCORES, Level
from foldwise.metrics.classes import Counts, j_index, rate, sensitivity, specificity
from foldwise.metrics.curves import needed_event
from foldwise.metrics.rows import Scored, Selection, by_group, read_frame
from foldwise.metrics.sets import MetricSet, as_metric_set

__all__ = ["threshold_perf"]

_WHERE = "threshold_perf()"
_CELLS_AT_ONCE = 1_000_000


@rate("minimize", needs_event=False)
def distance(counts: Counts) -> Floats:
    """The squared distance from the corner of the ROC plot where a perfect model lies."""
    return (1 - counts.sens) ** 2 + (1 - counts.spec) ** 2


def _cuts(thresholds: Sequence[float] | float | None) -> Floats:
    given = np.arange(20, 41) / 40 if thresholds is None else np.ravel(thresholds)
    if not given.size or given.dtype.kind not in "iuf" or np.isnan(given).any():
        raise ArgumentError(f"{_WHERE} needs numbers as `thresholds`, but got {brief(thresholds)}.")
    return np.unique(given).astype(np.float64)


def _table(scorers: Sequence[Scorer], cuts: Floats, event: int, rows: Scored) -> pl.DataFrame:
    """Each threshold is scored as a candidate."""
    scores = np.ascontiguousarray(rows.estimate[:, event])
    batch = max(1, _CELLS_AT_ONCE // max(1, len(scores)))
    values = []
    for start in range(0, len(cuts), batch):
        is_event = scores >= cuts[start : start + batch, np.newaxis]
        classes = (is_event if event else ~is_event).astype(np.intp)
        values.append([scorer.score(rows.truth, classes) for scorer in scorers])
    measures = [scorer.measure for scorer in scorers for _ in cuts]
    estimates = np.concatenate(values, axis=1).ravel()
    threshold = pl.Series(".threshold", np.tile(cuts, len(scorers)))
    return pl.DataFrame([threshold, *measure_columns(measures, estimates)])


@verb(SOURCE)
def threshold_perf(
    data: Source,
    truth: str,
    estimate: ColumnNames | None = None,
    thresholds: Sequence[float] | float | None = None,
    metrics: Metric | MetricSet | Sequence[Metric] | None = None,
    *,
    event: Level | None = None,
    case_weights: str | None = None,
    by: ColumnNames | None = None,
    na_rm: bool | None = None,
) -> pl.DataFrame:
    """Class metrics when the event is predicted at or above each of some thresholds.

    By default these are 0.5 to 1 in steps of 0.025, and the metrics are sensitivity, specificity,
    Youden's J and the squared `distance` from a perfect model. An undefined value is null.

    >>> data = pl.DataFrame({"y": [0, 0, 1, 1], "p": [0.1, 0.4, 0.6, 0.9]})
    >>> threshold_perf(data, "y", "p", [0.3, 0.5], accuracy).rows()
    [(0.3, 'accuracy', 'binary', 0.75), (0.5, 'accuracy', 'binary', 1.0)]
    """
    usual = (sensitivity, specificity, j_index, distance)
    chosen = as_metric_set(usual if metrics is None else metrics)
    told = [m.options["event"] for m in chosen.metrics if "event" in m.options]
    options = Args({"event": told[0] if told and event is None else event, "na_rm": na_rm})
    rows = read_frame(SCORES, data, Selection(truth, (), estimate, case_weights), options, _WHERE)
    task = rows.truth.task
    if len(task.levels) != 2:
        raise SpecError(f"{_WHERE} needs two classes, but got {listed(task.levels)}.")
    position = needed_event(task, _WHERE)
    scorers = chosen.scorers(task, case_weights is not None)
    if unmoved := [scorer.measure.name for scorer in scorers if scorer.request != CLASS]:
        raise SpecError(
            f"{_WHERE} needs metrics of predicted classes, but no threshold changes "
            f"{listed(unmoved)}. For costs, use misclassification_cost."
        )
    return by_group(partial(_table, scorers, _cuts(thresholds), position), rows, data, by, _WHERE)
