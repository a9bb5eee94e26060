"""One prediction for each row and candidate, from those of all the splits that held it out."""

import numpy as np
import polars as pl

from foldwise.core.errors import SpecError
from foldwise.core.frames import frame_of, positions
from foldwise.core.supervised import CLASS, CLASSIFICATION, PROB, REGRESSION
from foldwise.core.values import Array, Floats, Ints
from foldwise.evaluate.result import Result
from foldwise.splits.split import APPARENT


def held_out_predictions(result: Result, predictions: pl.DataFrame) -> pl.DataFrame:
    """Without the in-sample split that a bootstrap may carry along."""
    if len(result.about.ids) == 1:
        return predictions
    return predictions.filter(predictions.to_series(0).alias("") != APPARENT)


def averaged(result: Result, predictions: pl.DataFrame) -> pl.DataFrame:
    task, requests = result.about.task, result.about.requests
    kept = held_out_predictions(result, predictions)
    rows, configs = kept[".row"].to_numpy(), kept[".config"].rank("dense").to_numpy()
    cells = rows * (int(configs.max(initial=0)) + 1) + configs
    _, first, group = np.unique(cells, return_index=True, return_inverse=True)
    described = [c for c in kept[positions(first)].get_columns()[1:] if c.name != ".fallback"]
    if len(first) == kept.height and (task.mode.pools or len(result.about.ids) == 1):
        return frame_of(described)
    if task.mode not in (REGRESSION, CLASSIFICATION):
        raise SpecError(f"In {task.mode.name}, the predictions of several fits have no average.")
    arrays = {request: task.array(request, kept) for request in requests}
    means: dict[object, Array] = {r: _means(a, group) for r, a in arrays.items() if r != CLASS}
    if CLASS in arrays:
        likeliest = PROB in arrays and np.array_equal(arrays[PROB].argmax(axis=1), arrays[CLASS])
        votes = np.eye(len(task.levels))[arrays[CLASS]]
        means[CLASS] = (means[PROB] if likeliest else _means(votes, group)).argmax(axis=1)
    new = {c.name: c for request in requests for c in task.columns(request, means[request])}
    return frame_of(new.get(column.name, column) for column in described)


def _means(values: Array, group: Ints) -> Floats:
    counts = np.bincount(group)
    sums = np.zeros((len(counts), *values.shape[1:]))
    np.add.at(sums, group, values)
    return np.asarray((sums.T / counts).T)
