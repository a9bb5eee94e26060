"""What any clusterer's labels become: numbered clusters with centroids. And k-means itself."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.clustering import CLUSTER, CLUSTERING, cluster_names
from foldwise.core.errors import DataError, SpecError, counted
from foldwise.core.frames import check_new_names
from foldwise.core.modes import Request
from foldwise.core.protocols import Needs
from foldwise.core.table import Table
from foldwise.core.threads import thread_limit
from foldwise.core.values import Array, Floats, Ints
from foldwise.models.clustering import k_means
from foldwise.models.engine import Design, EngineFit, Settings, shared_matrix
from foldwise.models.engines.common import check_engine_args, check_predictors
from foldwise.models.engines.rowwise import row_weights
from foldwise.models.engines.scikit import EstimatorFit

_STARTS = 10


@frozen(eq=False)
class _Centroids:
    """The weighted means of the training rows: of each cluster, and of them all."""

    names: tuple[str, ...]
    places: Floats
    middle: Floats
    sizes: Ints
    squares: Floats

    @classmethod
    def of(cls, design: Design, codes: Ints) -> "_Centroids":
        x, weights = design.matrix, row_weights(design)
        sums = np.transpose([np.bincount(codes, weights * column) for column in x.T])
        with np.errstate(invalid="ignore"):
            places = sums / np.bincount(codes, weights)[:, None]
        squares = np.bincount(codes, weights * np.square(x - places[codes]).sum(axis=1))
        middle = np.average(x, axis=0, weights=weights)
        return cls(design.x.names, places, middle, np.bincount(codes), squares.astype(float))

    def distances(self, x: Floats, codes: Ints) -> Floats:
        """Squared, as (rows, 2). A cluster with no training row borrows the nearest centroid."""
        from scipy.spatial.distance import cdist

        every = cdist(x, np.vstack([self.places, self.middle]), "sqeuclidean")
        known = np.where(codes < len(self.places), codes, every[:, :-1].argmin(axis=1))
        return np.column_stack([every[np.arange(len(x)), known], every[:, -1]])

    def frame(self) -> pl.DataFrame:
        about = {"size": self.sizes, "withinss": self.squares}
        labelled = {**about, "cluster": cluster_names(len(self.sizes))}
        # A predictor keeps its name, and a column of ours that would take it gets a dot.
        own = {f".{name}" if name in self.names else name: v for name, v in labelled.items()}
        check_new_names(self.names, own, "tidy()")
        return pl.DataFrame(dict(zip(self.names, self.places.T, strict=True)) | own)


@frozen(eq=False)
class Clustered(EngineFit):
    """`labels` are those that `labeller` gave the training rows, in order of first appearance.

    There are no `centroids` if the predictors are not all numbers.
    """

    labeller: EngineFit
    labels: Ints
    centroids: _Centroids | None

    @classmethod
    def of(cls, labeller: EngineFit, design: Design) -> "Clustered":
        given = labeller.predict(design.x, CLUSTER).astype(np.int64)
        labels = given[np.sort(np.unique(given, return_index=True)[1])]
        numeric = all(isinstance(column, np.ndarray) for column in design.x.columns.values())
        codes = _numbered(given, labels)
        return cls(labeller, labels, _Centroids.of(design, codes) if numeric else None)

    def answers(self, type: str) -> bool:
        return type == "cluster" or (type in CLUSTERING.types and self.centroids is not None)

    def predict(self, x: Table, request: Request) -> Array:
        def numbered() -> Ints:
            return _numbered(self.labeller.predict(x, CLUSTER).astype(np.int64), self.labels)

        codes = x.cached(self, numbered, slot="clusters")
        if request.type == "cluster" or self.centroids is None:
            return codes
        matrix = shared_matrix(x)
        more = matrix if request.type == "position" else self.centroids.distances(matrix, codes)
        return np.column_stack([codes, more])

    def tidy(self) -> pl.DataFrame:
        return super().tidy() if self.centroids is None else self.centroids.frame()

    def engine_fit(self) -> Any:
        return self.labeller.engine_fit()


def _numbered(given: Ints, labels: Ints) -> Ints:
    """Places in `labels`. Others follow in their own order, after one for noise, which is -1."""
    order = np.argsort(labels)
    below = np.searchsorted(labels, given, sorter=order)
    places = order[np.minimum(below, len(labels) - 1)]
    return np.asarray(np.where(labels[places] == given, places, len(labels) + given + 1 - below))


def _check(settings: Settings) -> None:
    if settings["num_clusters"] is None:
        raise SpecError("k_means() needs `num_clusters`: a count, or tune().")
    if settings.engine_args:
        from sklearn.cluster import KMeans

        check_engine_args(settings, "KMeans", KMeans().get_params(), {"n_clusters": "num_clusters"})


@k_means.engine(
    "sklearn", [CLUSTERING.name], Needs("one_hot", missing=False, infinite=False), check=_check
)
def fit_k_means(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    from sklearn.cluster import KMeans

    check_predictors(design)
    for settings in candidates:
        count = settings["num_clusters"]
        if count > design.x.height:
            raise DataError(
                f"k_means() cannot make {count} clusters of {counted(design.x.height, 'row')}. "
                "Lower `num_clusters`."
            )
        params = {"n_init": _STARTS, "tol": 0.0, "random_state": design.seed}
        estimator = KMeans(count, **{**params, **settings.engine_args})
        # Threads add their sums in any order, which could change the start that wins.
        with thread_limit("openmp", 1):
            estimator.fit(design.matrix, sample_weight=design.weights)
            fit = Clustered.of(EstimatorFit(estimator), design)
        yield fit
