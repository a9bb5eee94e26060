"""Cross-validation over clusters, so that held-out rows are unlike those learned from."""

from typing import Literal

import numpy as np
import polars as pl

from foldwise.core.checks import Count
from foldwise.core.errors import ArgumentError, DataError, counted, listed
from foldwise.core.picking import ColumnNames, columns_named
from foldwise.core.seeds import generator
from foldwise.core.values import Floats, Ints
from foldwise.core.verbs import KEPT_FRAME, verb
from foldwise.splits.folds import Several, repeated_folds
from foldwise.splits.split import Resamples
from foldwise.splits.units import first_and_codes

__all__ = ["clustering_cv"]

_WHERE = "clustering_cv()"


def _places(data: pl.DataFrame, names: ColumnNames, v: int) -> Floats:
    columns = columns_named(data, names, f"{_WHERE}'s `vars`")
    unfit = [c.name for c in columns if not (c.dtype.is_numeric() and _is_finite(c))]
    if unfit or not columns:
        raise DataError(
            f"{_WHERE} needs `vars` to be numeric columns with no missing or infinite values, but "
            f"got {listed(unfit) or 'none'}. Choose others, or fill them in first."
        )
    places = np.column_stack([column.cast(pl.Float64).to_numpy() for column in columns])
    if (distinct := len(np.unique(places, axis=0))) < v:
        raise DataError(
            f"{_WHERE} needs at least {v}, but `vars` have {counted(distinct, 'distinct row')}. "
            "Use a smaller `v`."
        )
    return places


def _is_finite(column: pl.Series) -> bool:
    return bool(np.isfinite(column.cast(pl.Float64).to_numpy()).all())


def _clusters(places: Floats, v: int, method: str, rng: np.random.Generator) -> Ints:
    from sklearn.cluster import AgglomerativeClustering, KMeans

    if method == "kmeans":
        model = KMeans(v, n_init=1, random_state=int(rng.integers(2**32)))
    else:
        model = AgglomerativeClustering(v, linkage="complete")
    return first_and_codes(model.fit_predict(places))[1]


@verb(KEPT_FRAME)
def clustering_cv(
    data: pl.DataFrame,
    vars: ColumnNames,
    v: Several = 10,
    repeats: Count = 1,
    *,
    cluster_function: Literal["kmeans", "hclust"] = "kmeans",
    seed: int = 0,
) -> Resamples:
    """Cluster the rows on the numeric columns `vars`, and hold out each of `v` clusters in turn.

    It tests how a model extrapolates, as to a new region. Distances are Euclidean, in the columns'
    own units. `"hclust"` is complete linkage: its memory grows with the square of the rows, and it
    is not random, so it takes no `repeats`. Clusters are not groups: to tune for extrapolation
    too, give `clustering_cv` as `inside=`.

    >>> places = pl.DataFrame({"x": [0, 1, 50, 51, 52]})
    >>> [split.assessment_rows.tolist() for split in clustering_cv(places, "x", v=2)]
    [[0, 1], [2, 3, 4]]
    """
    if repeats > 1 and cluster_function == "hclust":
        raise ArgumentError(f'{_WHERE} would make the same folds in every repeat. Use "kmeans".')
    places, rng = _places(data, vars, v), generator(seed, "clustering_cv")
    deals = [_clusters(places, v, cluster_function, rng) for _ in range(repeats)]
    return Resamples(
        repeated_folds(data, deals, "Fold"), "clustering_cv", f"{v}-cluster cross-validation"
    )
