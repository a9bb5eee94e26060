"""Scoring kept predictions again: with other metrics, or pooled over the splits."""

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.core.errors import SpecError
from foldwise.core.frames import column_of, positions
from foldwise.core.scoring import Scorer, Truth
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats
from foldwise.evaluate.assemble import scores_frame
from foldwise.evaluate.averaging import held_out_predictions
from foldwise.evaluate.result import Result
from foldwise.metrics.sets import as_metric_set
from foldwise.workflows.door import check_answers_unseen


def _kept(result: Result, where: str) -> pl.DataFrame:
    predictions = result.part("predictions")
    if predictions is None:
        raise SpecError(f"{where} needs the predictions. Run it again with save_pred=True.")
    return predictions


def rescored(result: Result, metrics: Any) -> Result:
    """The result as if it had been run with these metrics."""
    chosen, task = as_metric_set(metrics), result.about.task
    if task.mode.name not in chosen.modes():
        raise SpecError(f"compute_metrics() needs metrics for {task.mode.name}, like this result.")
    predictions = _kept(result, "compute_metrics()")
    scorers = chosen.scorers(task, weighted=".case_weights" in predictions.columns)
    if result.source is not None:
        check_answers_unseen(result.source.workflow, result.source.job.rows, scorers)
    by_cell = predictions.partition_by(predictions.columns[0], ".config", as_dict=True)
    cells = result.frame.unique(["id", ".config"], keep="first", maintain_order=True)
    keys = cells.select("id", ".config").iter_rows()
    scores = [_score(result, scorers, by_cell.get(key), key[0]) for key in keys]
    parts = result.parts() | {"scores": _framed(cells, scorers, scores)}
    about = evolve(result.about, measures=tuple(scorer.measure for scorer in scorers))
    return Result(about, parts, result.source, chosen)


def pooled_scores(result: Result) -> pl.DataFrame:
    """One score for each candidate and metric, from the predictions of all its splits."""
    about = result.about
    if not about.task.mode.pools:
        raise SpecError(
            f"In {about.task.mode.name}, the predictions of different fits cannot be compared, so "
            "they cannot be pooled. Use collect_metrics() without pooled=True."
        )
    predictions = held_out_predictions(result, _kept(result, "collect_metrics(pooled=True)"))
    metrics = result.metrics or result.sourced("collect_metrics(pooled=True)").job.metrics
    scorers = metrics.scorers(about.task, weighted=".case_weights" in predictions.columns)
    by_config = predictions.partition_by(".config", as_dict=True)
    cells = result.cells
    complete = cells.group_by(".config").agg((~pl.col("failed")).sum() == len(about.ids))
    for config in complete.filter(~pl.col("failed"))[".config"]:
        by_config.pop((config,), None)
    candidates = result.frame.unique(".config", keep="first", maintain_order=True)
    candidates = candidates[[*about.names, ".metric", ".estimate", ".config", *about.labels]]
    scores = [_score(result, scorers, by_config.get((c,)), None) for c in candidates[".config"]]
    return _framed(candidates, scorers, scores)


def _framed(
    rows: pl.DataFrame, scorers: Sequence[Scorer], scores: Sequence[Floats]
) -> pl.DataFrame:
    """New scores between the columns that stood before and after the old ones."""
    columns = rows.get_columns()
    front, back = (
        columns[: rows.columns.index(".metric")],
        columns[rows.columns.index(".estimate") + 1 :],
    )
    measures = [scorer.measure for scorer in scorers]
    return scores_frame(front, measures, np.reshape(scores, (-1, len(measures))), back)


def kept_truth(result: Result, kept: pl.DataFrame, id: str | None) -> Truth:
    """The truth beside some kept predictions, of one split or (with no `id`) of all."""
    task = result.about.task
    return Truth(
        task.truth(Table.from_frame(kept, task.outcomes)),
        task,
        kept[".case_weights"].to_numpy() if ".case_weights" in kept.columns else None,
        functools.partial(_column, result, kept[".row"]),
        functools.partial(_training_truth, result, id),
        functools.partial(_training_weights, result, id),
    )


def _score(
    result: Result, scorers: Sequence[Scorer], kept: pl.DataFrame | None, id: str | None
) -> Floats:
    if kept is None:
        return np.full(len(scorers), np.nan)
    task, truth = result.about.task, kept_truth(result, kept, id)
    for scorer in scorers:
        if not any(request.type == scorer.request.type for request in result.about.requests):
            _refuse_unkept(scorer)
    return np.array([s.score(truth, task.array(s.request, kept)[None])[0] for s in scorers])


def _refuse_unkept(scorer: Scorer) -> NoReturn:
    raise SpecError(
        f"{scorer.measure.name} needs predictions of type {scorer.request.type!r}, which this run "
        "did not keep. Run it again with that metric among `metrics`."
    )


def _column(result: Result, rows: pl.Series, name: str, where: str) -> pl.Series:
    return column_of(result.sourced(where).job.rows.source, name, where)[positions(rows)]


def _training_weights(result: Result, id: str | None) -> Floats | None:
    job = result.sourced("This metric").job
    if job.weights is None or id is None:
        return job.weights
    return job.weights[job.resamples[id].analysis_rows]


def _training_truth(result: Result, id: str | None) -> Array:
    job = result.sourced("This metric").job
    truth = job.rows.truth()
    return truth if id is None else np.asarray(truth[job.resamples[id].analysis_rows])
