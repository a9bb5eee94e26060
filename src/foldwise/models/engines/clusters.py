"""What any clusterer's labels become: numbered clusters with centroids."""

from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.clustering import CLUSTER, CLUSTERING, cluster_names
from foldwise.core.frames import check_new_names
from foldwise.core.modes import Request
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, Ints
from foldwise.models.engine import Design, EngineFit, shared_matrix
from foldwise.models.engines.rowwise import row_weights


@frozen(eq=False)
class _Centroids:
    """The weighted means of the training rows: of each cluster, and of them all."""

    names: tuple[str, ...]
    places: Floats
    middle: Floats
    sizes: Ints
    squares: Floats

    @classmethod
    def of(cls, design: Design, codes: Ints) -> _Centroids:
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
    def of(cls, labeller: EngineFit, design: Design) -> Clustered:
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
