"""`collect_*`, `rank_results` and `fit_best` for the results of several workflows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import polars as pl

from foldwise.compare.pairing import check_alike
from foldwise.compare.result_set import (
    TASK,
    WFLOW_ID,
    Entry,
    ResultSet,
    label_of,
    labelled,
    settings_of,
    stacked,
)
from foldwise.compose.stacks import as_members
from foldwise.core.errors import DataError, FoldwiseError, SpecError, listed
from foldwise.core.scoring import Measure
from foldwise.core.verbs import verb
from foldwise.evaluate.collecting import (
    collect_extracts,
    collect_metrics,
    collect_notes,
    collect_predictions,
    collect_timings,
    compute_metrics,
)
from foldwise.evaluate.result import Result
from foldwise.evaluate.selection import fit_best, select_best
from foldwise.evaluate.summary import find_measure, held_out_scores, ranked, rows_of, summarise
from foldwise.workflows.finalizing import CLASH_SUFFIX
from foldwise.workflows.fitted import FittedWorkflow

__all__ = ["rank_results"]


@contextmanager
def concerning(task: str | None, wflow_id: str) -> Iterator[None]:
    """Let an error say which of the workflows it is about."""
    try:
        yield
    except FoldwiseError as error:
        error.args = (f"For {label_of(task, wflow_id)}: {error}",)
        raise


def has_scores(result: Result) -> bool:
    return not result.cells["failed"].all()


def without(frame: pl.DataFrame, parameters: Sequence[str]) -> pl.DataFrame:
    gone = {n + CLASH_SUFFIX if n + CLASH_SUFFIX in frame.columns else n for n in parameters}
    return frame[[name for name in frame.columns if name not in gone]]


def best_config(result: Result, measure: Measure, where: str) -> str:
    """The candidate that stands for a workflow: its best, or if none can win its first."""
    if result.about.parameters:
        try:
            return str(ranked(result, measure, where)[".config"][0])
        except DataError:
            pass
    return str(result.cells[".config"][0])


def _each(
    entries: Sequence[Entry], collect: Callable[[Result], pl.DataFrame], *, by_split: bool = False
) -> pl.DataFrame:
    """Each entry's frame, without the parameters, which mean nothing to another workflow."""
    parts = []
    for entry in entries:
        result = entry.result
        with concerning(entry.task, entry.wflow_id):
            frame = collect(result)
        parts.append(
            (entry, without(frame, settings_of(result) if by_split else result.about.names))
        )
    return labelled(parts, "preproc", "model")


@collect_metrics.register(ResultSet)
def _metrics(
    x: ResultSet,
    summarize: bool = True,
    *,
    pooled: bool = False,
    type: Literal["long", "wide"] = "long",
) -> pl.DataFrame:
    collect = collect_metrics(summarize=summarize, pooled=pooled, type=type)
    return _each(_scored(x) if pooled else x.entries, collect, by_split=not (summarize or pooled))


@compute_metrics.register(ResultSet)
def _other_metrics(x: ResultSet, metrics: Any, *, summarize: bool = True) -> pl.DataFrame:
    return _each(_scored(x), compute_metrics(metrics, summarize=summarize), by_split=not summarize)


@collect_extracts.register(ResultSet)
def _extracts(x: ResultSet) -> pl.DataFrame:
    return _each(_scored(x), collect_extracts)


def _scored(results: ResultSet) -> list[Entry]:
    if entries := [entry for entry in results.entries if has_scores(entry.result)]:
        return entries
    raise SpecError("No fit has finished, so there are no predictions. See collect_notes().")


@collect_predictions.register(ResultSet)
def _predictions(
    x: ResultSet, *, summarize: bool | None = None, select_best: bool = False, metric: Any = None
) -> pl.DataFrame:
    """As in R, a set averages by default, but for a mode whose predictions have no average."""

    def collect(result: Result) -> pl.DataFrame:
        averages = result.about.task.mode.pools if summarize is None else summarize
        frame, where = collect_predictions(result, averages), "collect_predictions()"
        if not select_best:
            return frame
        best = best_config(result, find_measure(result, metric, where), where)
        return frame.filter(pl.col(".config") == best)

    return _each(_scored(x), collect)


@as_members.register
def _members(x: ResultSet) -> dict[str, Result]:
    if len(x.tasks) > 1:
        raise SpecError(f"stack() needs the results of one task, but got {listed(x.tasks)}.")
    return {entry.wflow_id: entry.result for entry in _scored(x) if not entry.is_baseline}


@collect_notes.register(ResultSet)
def _notes(x: ResultSet) -> pl.DataFrame:
    return labelled((entry, collect_notes(entry.result)) for entry in x.entries)


@collect_timings.register(ResultSet)
def _timings(x: ResultSet) -> pl.DataFrame:
    return labelled((entry, collect_timings(entry.result)) for entry in x.entries)


@verb(ResultSet)
def rank_results(
    x: ResultSet,
    rank_metric: Any = None,
    *,
    eval_time: float | None = None,
    select_best: bool = False,
) -> pl.DataFrame:
    """Every candidate's summary with its `rank` within its task, best first.

    The rank goes by `rank_metric`, by default the first. `select_best` keeps each workflow's best
    candidate only. One that lacks a score on a split where others have one has no rank.

    >>> workflows = workflow_set({"wt": "mpg ~ wt", "qsec": "mpg ~ qsec"}, {"lm": linear_reg()})
    >>> results = workflows >> workflow_map(resamples=vfold_cv(datasets.mtcars(), v=4), metrics=mae)
    >>> rank_results(results).select("wflow_id", "rank").rows()
    [('wt_lm', 1), ('qsec_lm', 2)]
    """
    where = "rank_results()"
    return stacked([ranking(x.on(t), rank_metric, eval_time, select_best, where) for t in x.tasks])


def ranking(
    entries: Sequence[Entry], metric: Any, eval_time: float | None, best_only: bool, where: str
) -> pl.DataFrame:
    """`rank_results` for the entries of one task."""
    check_alike([(entry.label, entry.result) for entry in entries], where)
    measure = shared_measure(entries, metric, eval_time, where)
    parts = []
    for entry in entries:
        result = entry.result
        summary = without(summarise(result, held_out_scores(result)), result.about.names)
        if best_only:
            best = best_config(result, measure_in(result, measure, where), where)
            summary = summary.filter(pl.col(".config") == best)
        parts.append((entry, summary))
    frame = labelled(parts, "preproc", "model").rename({"preproc": "preprocessor"})
    deciding = rows_of(frame, measure).filter(pl.col("mean").is_not_null())
    deciding = deciding.filter(pl.col("n") == pl.col("n").max())
    order = np.argsort(measure.loss(deciding["mean"].to_numpy()), kind="stable")
    ranks = deciding[order].select(WFLOW_ID, ".config", rank=pl.int_range(1, pl.len() + 1))
    frame = frame.join(ranks, on=[WFLOW_ID, ".config"], how="left", maintain_order="left")
    labels = dict.fromkeys(name for entry in entries for name in entry.result.about.measure_labels)
    columns = [TASK, WFLOW_ID, ".config", ".metric", *labels, "mean", "std_err", "n"]
    columns = [
        name for name in [*columns, "preprocessor", "model", "rank"] if name in frame.columns
    ]
    return frame.sort("rank", nulls_last=True, maintain_order=True)[columns]


def measure_in(result: Result, measure: Measure, where: str) -> Measure:
    labels = {name.removeprefix("."): value for name, value in measure.labels.items()}
    return find_measure(result, measure.name, where, **labels)


def shared_measure(
    entries: Sequence[Entry], metric: Any, eval_time: float | None, where: str
) -> Measure:
    """The measure that was asked for, or else the first entry's first, which all must have."""
    measure = find_measure(entries[0].result, metric, where, eval_time=eval_time)
    for entry in entries:
        with concerning(entry.task, entry.wflow_id):
            measure_in(entry.result, measure, where)
    return measure


@fit_best.register(ResultSet)
def _fit_best(
    x: ResultSet, metric: Any = None, *, task: str | None = None, eval_time: float | None = None
) -> FittedWorkflow:
    entries = x.on_only(task, "fit_best()")
    best = ranking(entries, metric, eval_time, True, "fit_best()").row(0, named=True)
    if best["rank"] is None:
        raise DataError("fit_best() found no workflow with a score. See collect_notes().")
    result = next(entry.result for entry in entries if entry.wflow_id == best[WFLOW_ID])
    if not result.about.parameters:
        return fit_best(result)
    measure = shared_measure(entries, metric, eval_time, "fit_best()")
    return fit_best(result, parameters=select_best(result, measure.name, eval_time=eval_time))
