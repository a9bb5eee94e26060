"""Clustering. It has no truth, so what its metrics need comes with the predictions.

The type "cluster" is an array of positions. The others have that as a first column, followed for
"distance" by the squared distances to the row's centroid and to the training mean, and for
"position" by the row's coordinates as the model sees them.
"""

import numpy as np
import polars as pl

from foldwise.core.frames import check_columns, positions
from foldwise.core.modes import Mode, PredictionType, Request, Task
from foldwise.core.supervised import named_columns
from foldwise.core.table import Table
from foldwise.core.values import Args, Array

CLUSTER, DISTANCE, POSITION = Request("cluster"), Request("distance"), Request("position")
_LABEL, _PREFIX, _PLACE = ".pred_cluster", "Cluster_", ".pred_position"
_SQUARES = named_columns(".pred_sse_within", ".pred_sse_total")


def no_outcome(outcomes: Table) -> bool:
    return not outcomes.names


def no_truth(task: Task, table: Table) -> Array:
    return np.empty((table.height, 0))


def cluster_names(count: int) -> list[str]:
    return [f"{_PREFIX}{number}" for number in range(1, count + 1)]


def _cluster_columns(codes: Array, task: Task, options: Args) -> list[pl.Series]:
    names = cluster_names(int(codes.max(initial=0)) + 1)
    return [pl.Series(_LABEL, names)[positions(codes)]]


def _cluster_array(frame: pl.DataFrame, task: Task, options: Args) -> Array:
    check_columns(frame.columns, [_LABEL], "This metric")
    return (frame[_LABEL].str.strip_prefix(_PREFIX).cast(pl.Int64) - 1).to_numpy()


def _distance_columns(values: Array, task: Task, options: Args) -> list[pl.Series]:
    squares = _SQUARES.to_columns(values[:, 1:], task, options)
    return [*_cluster_columns(values[:, 0], task, options), *squares]


def _distance_array(frame: pl.DataFrame, task: Task, options: Args) -> Array:
    squares = _SQUARES.from_columns(frame, task, options)
    return np.column_stack([_cluster_array(frame, task, options), squares])


def _position_columns(values: Array, task: Task, options: Args) -> list[pl.Series]:
    places = pl.Series(_PLACE, values[:, 1:].copy()).arr.to_list()
    return [*_cluster_columns(values[:, 0], task, options), places]


def _position_array(frame: pl.DataFrame, task: Task, options: Args) -> Array:
    check_columns(frame.columns, [_PLACE], "This metric")
    places = frame[_PLACE].explode().to_numpy().reshape(frame.height, -1)
    return np.column_stack([_cluster_array(frame, task, options), places])


CLUSTERING = Mode(
    "clustering",
    expects='no outcome, as in "~ ."',
    suits=no_outcome,
    implied_by=no_outcome,
    truth=no_truth,
    types={
        "cluster": PredictionType(_cluster_columns, _cluster_array),
        "distance": PredictionType(_distance_columns, _distance_array),
        "position": PredictionType(_position_columns, _position_array),
    },
    usual=("cluster",),
    pools=False,
    undefined_when="one cluster, or a cluster for each row",
)
