"""The candidates that no other beats in every objective."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.core.errors import ArgumentError
from foldwise.core.frames import as_frame, check_columns, is_frame
from foldwise.core.values import Array, Floats
from foldwise.core.verbs import Subject, verb
from foldwise.evaluate.assemble import beside
from foldwise.evaluate.result import Result
from foldwise.evaluate.summary import find_measure, parameter_columns, ranked
from foldwise.search.history import ITER

__all__ = ["pareto_front"]

_WHERE = "pareto_front()"
_SCORED: Subject[Any, Any] = Subject("a tuning result, or a frame from optimize()", is_frame)


def is_on_front(losses: Floats) -> Array:
    """For (candidates, objectives): is none as low in all of them and lower in one?"""
    on_front = ~np.asarray(np.isnan(losses).any(axis=1))
    for i in np.lexsort(losses.T[::-1]).tolist():
        if on_front[i]:
            on_front &= ~((losses >= losses[i]).all(axis=1) & (losses > losses[i]).any(axis=1))
    return on_front


@verb(_SCORED)
def pareto_front(x: Any, *objectives: Any) -> pl.DataFrame:
    """The candidates that cannot be bettered in one objective without losing in another.

    For a tuning result the objectives are metrics, by default all, and each row has the parameters
    and a mean for each metric; any row can go to `finalize_workflow`. For a frame they are columns
    to minimise, by default those after `.iter`. Rows are in the order of the first objective.

    >>> points = pl.DataFrame({"cost": [1, 2, 3], "time": [5, 6, 4]})
    >>> pareto_front(points, "cost", "time").rows()
    [(1, 5), (3, 4)]
    """
    if len(objectives) == 1 and isinstance(objectives[0], list | tuple):
        objectives = tuple(objectives[0])
    read = _of_result if isinstance(x, Result) else _of_frame
    frame, losses = read(x, objectives)
    order = np.lexsort(losses.T[::-1])
    return frame[order[is_on_front(losses)[order]]]


def _of_frame(x: Any, objectives: tuple[Any, ...]) -> tuple[pl.DataFrame, Floats]:
    frame = as_frame(x)
    if not objectives and ITER in frame.columns:
        objectives = tuple(frame.columns[frame.columns.index(ITER) + 1 :])
    if not objectives:
        raise ArgumentError(f"{_WHERE} needs the names of the columns to minimise.")
    check_columns(frame.columns, objectives, _WHERE)
    return frame, np.column_stack([frame.get_column(name).cast(float) for name in objectives])


def _of_result(x: Result, objectives: tuple[Any, ...]) -> tuple[pl.DataFrame, Floats]:
    names = objectives or dict.fromkeys(measure.name for measure in x.about.measures)
    measures = list(dict.fromkeys(find_measure(x, name, _WHERE) for name in names))
    summaries = [ranked(x, measure, _WHERE) for measure in measures]
    first = summaries[0]
    means = [
        first[[".config"]]
        .join(summary[[".config", "mean"]], ".config", "left", maintain_order="left")["mean"]
        .alias(measure.name)
        for measure, summary in zip(measures, summaries, strict=True)
    ]
    losses = [m.loss(mean.to_numpy()) for m, mean in zip(measures, means, strict=True)]
    parameters = beside(means, parameter_columns(x, first))[len(means) :]
    labels = first[[".config", *x.about.labels]]
    return pl.DataFrame([*parameters, *means, *labels]), np.column_stack(losses)
