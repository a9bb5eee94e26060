"""Metrics for clusters.

In resampling, the rows' places come with the predictions. On a frame, the "truth" names the
columns to measure in, and the estimate holds the clusters alone.
"""

import numpy as np
import polars as pl

from foldwise.core.clustering import CLUSTER, CLUSTERING, DISTANCE, POSITION
from foldwise.core.encoding import as_nominal
from foldwise.core.errors import SpecError
from foldwise.core.modes import Request, Task
from foldwise.core.scoring import Truth
from foldwise.core.table import Table
from foldwise.core.values import Args, Array, Floats, Ints
from foldwise.metrics.define import metric
from foldwise.metrics.kinds import Always, Columns, Kind, Reading, numbers, only
from foldwise.metrics.sums import mean, total

__all__ = [
    "adjusted_rand",
    "adjusted_rand_vec",
    "silhouette_avg",
    "silhouette_avg_vec",
    "sse_ratio",
    "sse_ratio_vec",
    "sse_total",
    "sse_total_vec",
    "sse_within_total",
    "sse_within_total_vec",
]

_MODES, _USUAL = frozenset({CLUSTERING.name}), r"\.pred_cluster"


def _codes(column: pl.Series) -> Ints:
    """Labels of any type as positions, negative where missing."""
    return as_nominal(Table.from_frame(column.alias("label").to_frame()), "label").codes


def _read_places(truth: Columns, estimate: Columns, options: Args, where: str) -> Reading:
    advice = "Name the numeric columns to measure in, then the clusters."
    places = np.column_stack([numbers(column, where, advice) for column in truth])
    task = Task(CLUSTERING, tuple(column.name for column in truth))
    return Reading(task, places, _codes(only(estimate, "estimate", where)))


def _read_labels(truth: Columns, estimate: Columns, options: Args, where: str) -> Reading:
    found = _codes(only(estimate, "estimate", where))
    if "column" in options:
        return Reading(Task(CLUSTERING, ()), np.empty((len(found), 0)), found)
    known = only(truth, "truth", where)
    return Reading(Task(CLUSTERING, (known.name,)), _codes(known), found)


def _in_space(name: str, request: Request) -> Kind:
    return Kind(name, _MODES, Always(request), _read_places, _USUAL)


PLACES, DISTANCES = _in_space("cluster position", POSITION), _in_space("cluster distance", DISTANCE)
LABELS = Kind(
    "cluster", _MODES, Always(CLUSTER), _read_labels, _USUAL, {"column": str}, answers="column"
)


def _silhouette(codes: Array, places: Floats, weights: Floats | None) -> float:
    from sklearn.metrics import silhouette_samples

    if not 1 < len(np.unique(codes)) < len(codes):
        return np.nan
    # Its distances come from products, which lose digits far from the origin.
    return float(mean(silhouette_samples(places - places.mean(axis=0), codes), weights))


@metric(PLACES, "maximize")
def silhouette_avg(truth: Truth, estimate: Array) -> Floats:
    """The mean silhouette: from -1 to 1, how much nearer a row is to its cluster than to the next.

    Distances are Euclidean, among the rows being scored, after the recipe. Case weights weigh the
    mean alone. It is undefined with one cluster. Its cost grows with the square of the rows.

    >>> data = pl.DataFrame({"x": [0, 1, 9, 10], "found": ["a", "a", "b", "b"]})
    >>> round(silhouette_avg(data, ["x"], "found")[".estimate"].item(), 3)
    0.889
    """
    if truth.task.outcomes:
        return np.array([_silhouette(codes, truth.values, truth.weights) for codes in estimate])
    return np.array([_silhouette(one[:, 0], one[:, 1:], truth.weights) for one in estimate])


def _squares_about_means(codes: Ints, places: Floats, weights: Floats | None) -> float:
    weights = np.ones(len(codes)) if weights is None else weights
    sizes = np.maximum(np.bincount(codes, weights), np.finfo(float).tiny)
    means = np.transpose([np.bincount(codes, weights * column) / sizes for column in places.T])
    return float(total(total(np.square(places - means[codes])), weights))


def _squares(truth: Truth, estimate: Array, *, within: bool) -> Floats:
    weights = truth.weights
    if weights is not None and not weights.any():
        return np.full(len(estimate), np.nan)
    if not truth.task.outcomes:
        return total(estimate[:, :, 1 if within else 2], weights)
    return np.array([_squares_about_means(one * within, truth.values, weights) for one in estimate])


@metric(DISTANCES, "minimize")
def sse_within_total(truth: Truth, estimate: Array) -> Floats:
    """The sum of squared distances from each row to the centroid of its cluster, after the recipe.

    In resampling the centroids are those of the training rows, and on a frame its own. It falls
    with every further cluster, so look for an elbow and not for the least.

    >>> data = pl.DataFrame({"x": [0, 1, 9, 10], "found": ["a", "a", "b", "b"]})
    >>> sse_within_total(data, ["x"], "found")[".estimate"].item()
    1.0
    """
    return _squares(truth, estimate, within=True)


@metric(DISTANCES, "minimize")
def sse_total(truth: Truth, estimate: Array) -> Floats:
    """What `sse_within_total` would be with one cluster: the squared distances to the mean.

    >>> data = pl.DataFrame({"x": [0, 1, 9, 10], "found": ["a", "a", "b", "b"]})
    >>> sse_total(data, ["x"], "found")[".estimate"].item()
    82.0
    """
    return _squares(truth, estimate, within=False)


@metric(DISTANCES, "minimize")
def sse_ratio(truth: Truth, estimate: Array) -> Floats:
    """`sse_within_total` over `sse_total`: the share of the spread that the clusters leave.

    >>> data = pl.DataFrame({"x": [0, 1, 9, 10], "found": ["a", "a", "b", "b"]})
    >>> round(sse_ratio(data, ["x"], "found")[".estimate"].item(), 4)
    0.0122
    """
    return _squares(truth, estimate, within=True) / _squares(truth, estimate, within=False)


def _rand(known: Ints, found: Ints, weights: Floats) -> float:
    def pairs(codes: Ints) -> float:
        places = np.unique(codes, return_inverse=True)[1]
        sizes = np.bincount(places, weights)
        return float(total(sizes * sizes) - alone)

    # Whole weights are copies of a row, and a lighter row still makes no pair with itself.
    alone = total(weights * np.minimum(weights, 1))
    every = total(weights) ** 2 - alone
    both = pairs(known.astype(np.int64) * (found.max(initial=0) + 1) + found)
    first, second = pairs(known), pairs(found)
    chance = first * second / every
    return float((both - chance) / ((first + second) / 2 - chance))


def _needs_labels(task: Task, weighted: bool, options: Args, where: str) -> None:
    if not task.outcomes and "column" not in options:
        raise SpecError(
            f'{where} needs the column of known labels, as in adjusted_rand("species").'
        )


@metric(LABELS, "maximize", check=_needs_labels)
def adjusted_rand(truth: Truth, estimate: Array, *, column: str | None = None) -> Floats:
    """How well clusters agree with known labels: 1 if wholly, and about 0 by chance.

    In resampling, `adjusted_rand("species")` names a column of the data, which is refused if it is
    also a predictor. Rows with no label are left out.

    >>> data = pl.DataFrame({"kind": [1, 1, 2, 2], "found": ["b", "b", "a", "a"]})
    >>> adjusted_rand(data, "kind", "found")[".estimate"].item()
    1.0
    """
    known = truth.values if column is None else _codes(truth.column(column, "adjusted_rand()"))
    weights = np.ones(len(known)) if truth.weights is None else truth.weights
    kept = known >= 0
    return np.array([_rand(known[kept], found[kept], weights[kept]) for found in estimate])


silhouette_avg_vec = silhouette_avg.vec
sse_within_total_vec = sse_within_total.vec
sse_total_vec = sse_total.vec
sse_ratio_vec = sse_ratio.vec
adjusted_rand_vec = adjusted_rand.vec
