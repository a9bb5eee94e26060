"""Permutation importance."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.core.checks import Count
from foldwise.core.errors import DataError, listed
from foldwise.core.frames import FrameLike, as_frame, check_columns
from foldwise.core.protocols import Model
from foldwise.core.scoring import Truth
from foldwise.core.seeds import generator
from foldwise.core.table import Table
from foldwise.core.verbs import Subjects, verb
from foldwise.evaluate.mapping import map_splits
from foldwise.evaluate.resampling import Splits
from foldwise.explain.probing import Probe
from foldwise.metrics.kinds import has_gaps
from foldwise.metrics.sets import DEFAULT_METRICS, as_metric_set
from foldwise.splits.split import APPARENT, Split, as_resamples, assessment
from foldwise.workflows.building import WORKFLOW, as_workflow
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.predicting import fit_split
from foldwise.workflows.workflow import Workflow

__all__ = ["permutation_importance"]

_WHERE = "permutation_importance()"


@Subjects[FittedWorkflow | Model]()
@verb(FittedWorkflow)
def permutation_importance(
    x: FittedWorkflow,
    data: FrameLike,
    *,
    metric: Any = None,
    times: Count = 5,
    features: Sequence[str] | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """How much worse a metric gets when one original column is shuffled, most important first.

    `importance` is the mean over `times` shuffles, and is positive when the column helps,
    whichever way the metric points. Give it rows that the workflow was not fitted to.

    Given a workflow that is not fitted, and splits in place of `data`, it fits each split and
    shuffles its held-out rows. `std_err` is then over the splits, and `summarize=False` gives each.

    >>> fitted = fit(linear_reg(), "y ~ .", datasets.linear300())
    >>> permutation_importance(fitted, datasets.linear300())["variable"].to_list()
    ['x2', 'x1']
    """
    return _summarised(_increases(x, as_frame(data, _WHERE), metric, times, features, seed))


@permutation_importance.register(WORKFLOW)
def _on_splits(
    x: Workflow,
    resamples: Splits,
    *,
    metric: Any = None,
    times: Count = 5,
    features: Sequence[str] | None = None,
    seed: int = 0,
    summarize: bool = True,
    workers: Any = "auto",
) -> pl.DataFrame:
    one = functools.partial(_of_split, x, metric, times, features, seed)
    splits = as_resamples(resamples, _WHERE)
    held_out = [split for split in splits if split.id != APPARENT and split.sizes[1]]
    each = map_splits(evolve(splits, splits=tuple(held_out or splits)), one, workers=workers)
    return _summarised(each) if summarize else each


def _of_split(
    workflow: Workflow,
    metric: Any,
    times: int,
    features: Sequence[str] | None,
    seed: int,
    split: Split,
) -> pl.DataFrame:
    modes = None if metric is None else as_metric_set(metric).modes()
    fitted = fit_split(workflow, split, seed, modes)
    return _summarised(_increases(fitted, assessment(split), metric, times, features, seed))


def _truth(probe: Probe) -> Truth:
    fitted, rows = probe.fitted, probe.rows
    check_columns(rows.source.columns, fitted.task.outcomes, _WHERE)
    values = fitted.task.truth(Table.from_frame(rows.source, fitted.task.outcomes))
    if has_gaps(values):
        raise DataError(
            f"{_WHERE} needs a known outcome in every row, but {listed(fitted.task.outcomes)} has "
            "missing values, or classes that training did not have. Drop those rows."
        )
    weights = as_workflow(fitted.workflow).weighed(rows)[1]
    return Truth(fitted.scored_truth(values), fitted.task, weights, rows.original, values.copy)


def _increases(
    fitted: FittedWorkflow,
    frame: pl.DataFrame,
    metric: Any,
    times: int,
    features: Sequence[str] | None,
    seed: int,
) -> pl.DataFrame:
    """A row for each column and shuffle. Every column is shuffled in the same ways."""
    probe, height = Probe.of(fitted, frame, _WHERE), frame.height
    truth, names = _truth(probe), probe.features(features)
    metrics = DEFAULT_METRICS[fitted.task.mode.name] if metric is None else as_metric_set(metric)
    scorer = metrics.scorers(fitted.task, truth.weights is not None)[0]
    in_order = np.arange(height)
    shuffles = generator(seed, _WHERE).permuted(np.tile(in_order, (times, 1)), axis=1)
    trials = [(name, shuffle) for name in names for shuffle in shuffles]
    scores = [scorer.score(truth, probe.predict(in_order, {}, scorer.request)[np.newaxis])]
    for batch in probe.batches(len(trials), height):
        own = [trials[i] for i in batch]
        changed = {
            name: probe.column(name, np.concatenate([s if n == name else in_order for n, s in own]))
            for name in dict.fromkeys(name for name, _ in own)
        }
        predictions = probe.predict(np.tile(in_order, len(own)), changed, scorer.request)
        scores.append(
            scorer.score(truth, predictions.reshape(len(own), height, *predictions.shape[1:]))
        )
    losses = scorer.measure.loss(np.concatenate(scores))
    return pl.DataFrame(
        {
            "variable": [name for name, _ in trials],
            ".metric": scorer.measure.name,
            "importance": pl.Series(losses[1:] - losses[0], nan_to_null=True),
        }
    )


def _summarised(increases: pl.DataFrame) -> pl.DataFrame:
    each = pl.col("importance")
    summary = increases.group_by("variable", ".metric", maintain_order=True).agg(
        each.mean(), std_err=each.std() / each.count().sqrt()
    )
    return summary.sort("importance", descending=True, nulls_last=True, maintain_order=True)
