"""The "kknn" engine: kernel-weighted nearest neighbours, with one search for a whole grid."""

import functools
from collections.abc import Callable, Iterator, Sequence
from statistics import NormalDist

import numpy as np
from attrs import field, frozen

from foldwise.core.errors import counted, warn
from foldwise.core.modes import Request
from foldwise.core.protocols import Needs
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, Ints, read_only
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.moments import centre_block, spreads
from foldwise.models.engines.neighbor_search import NeighborIndex
from foldwise.models.engines.own_arguments import taking
from foldwise.models.neighbors import nearest_neighbor

# Both as in R: distances are kept this far from 0 and 1, and this many rows are never neighbours.
_EDGE = 1e-6
_ROWS_TO_SPARE = 5


def _gaussian(relative: Floats) -> Floats:
    quantile = NormalDist().inv_cdf(1 / (2 * (relative.shape[1] + 1)))
    return np.exp(-0.5 * (relative * quantile) ** 2)


# Of distances relative to the first row that is not a neighbour. Constant factors cancel.
_BY_DISTANCE: dict[str, Callable[[Floats], Floats]] = {
    "triangular": lambda d: 1 - d,
    "epanechnikov": lambda d: 1 - d * d,
    "biweight": lambda d: np.square(1 - d * d),
    "triweight": lambda d: np.square(1 - d * d) * (1 - d * d),
    "cos": lambda d: np.cos(d * (np.pi / 2)),
    "inv": lambda d: 1 / d,
    "gaussian": _gaussian,
}


@functools.lru_cache(maxsize=256)
def _optimal(k: int, width: int) -> Floats:
    """Samworth's weights, which depend on a neighbour's place and the number of predictors."""
    powers = np.arange(k + 1.0) ** (1 + 2 / width)
    return read_only(1 + width / 2 - width / (2 * k ** (2 / width)) * (powers[1:] - powers[:-1]))


def _by_rank(distances: Floats) -> Floats:
    """From k for the nearest down to 1. Tied neighbours share the mean of their ranks."""
    k = distances.shape[1]
    starts = np.diff(distances, prepend=-1.0) > 0
    first = np.maximum.accumulate(starts * np.arange(k), axis=1)
    after_last = np.maximum.accumulate(np.roll(starts, -1, axis=1)[:, ::-1] * np.arange(k), axis=1)
    return np.asarray((k - first + after_last[:, ::-1] + 1) / 2)


@frozen(eq=False)
class Neighborhood:
    """The scaled training rows, which the fits of a grid share. Constant columns are left out."""

    varying: Ints = field(converter=read_only)
    means: Floats = field(converter=read_only)
    scales: Floats = field(converter=read_only)
    index: NeighborIndex
    y: Array = field(converter=read_only)

    @classmethod
    def of(cls, design: Design, power: float, reach: int, scale: bool) -> Neighborhood:
        points = design.x.matrix().T
        height, means = centre_block(points, None)
        deviations = spreads(np.vecdot(points, points) / max(height - 1, 1), means)
        varying = np.flatnonzero(deviations)
        scales = deviations[varying, None] if scale else np.ones((len(varying), 1))
        index = NeighborIndex.of(points[varying] / scales, power, reach)
        return cls(varying, means[varying, None], scales, index, design.y)

    def around(self, x: Table) -> tuple[Array, Floats]:
        """The outcomes and distances of each row's neighbours, nearest first."""

        def search() -> tuple[Array, Floats]:
            queries = (x.matrix().T[self.varying] - self.means) / self.scales
            positions, distances = self.index.search(queries)
            return self.y[positions], distances

        return x.cached(self, search, slot="neighbors")


@frozen(eq=False)
class KknnFit(EngineFit):
    """`classes` is 0 for regression."""

    neighborhood: Neighborhood = field(repr=False)
    neighbors: int
    kernel: str
    classes: int

    def predict(self, x: Table, request: Request) -> Array:
        outcomes, distances = self.neighborhood.around(x)
        outcomes, weights = outcomes[:, : self.neighbors], self._weights(distances, len(x.columns))
        if not self.classes:
            totals = outcomes @ weights if weights.ndim == 1 else np.vecdot(outcomes, weights)
            return np.asarray(totals / weights.sum(axis=-1))
        votes = self._votes(outcomes, weights)
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))

    def classify(self, x: Table) -> Ints:
        if self.kernel != "rectangular":
            return super().classify(x)
        # As in R, a drawn vote goes to the class that reached its count first.
        outcomes = self.neighborhood.around(x)[0][:, : self.neighbors]
        last, rows = np.zeros((x.height, self.classes)), np.arange(x.height)
        for place, classes in enumerate(outcomes.T):
            last[rows, classes] = place
        votes = self._votes(outcomes, np.ones(self.neighbors))
        return np.asarray(np.argmax(votes * self.neighbors - last, axis=1))

    def _weights(self, distances: Floats, width: int) -> Floats:
        k = self.neighbors
        if self.kernel == "rectangular":
            return np.ones(k)
        if self.kernel == "optimal":
            return _optimal(k, max(width, 1))
        if self.kernel == "rank":
            return _by_rank(distances[:, :k])
        beyond = np.maximum(distances[:, : k + 1][:, -1:], _EDGE)
        return _BY_DISTANCE[self.kernel](np.clip(distances[:, :k] / beyond, _EDGE, 1 - _EDGE))

    def _votes(self, outcomes: Ints, weights: Floats) -> Floats:
        height = len(outcomes)
        cells = outcomes + np.arange(height)[:, None] * self.classes
        each = np.broadcast_to(weights, cells.shape).ravel()
        votes = np.bincount(cells.ravel(), each, height * self.classes)
        return votes.reshape(height, self.classes).astype(np.float64, copy=False)


@nearest_neighbor.engine(
    "kknn",
    ["regression", "classification"],
    Needs("dummies", missing=False, infinite=False, weights=False),
    shares=("neighbors", "weight_func"),
    check=taking("kknn", scale=bool),
)
def fit_kknn(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    height, first, classes = design.x.height, candidates[0], len(design.classes)
    most = max(height - _ROWS_TO_SPARE, 1)
    reach = min(max(candidate["neighbors"] for candidate in candidates), most) + 1
    scale = first.engine_args.get("scale", True)
    neighborhood = Neighborhood.of(design, first["dist_power"], reach, scale)
    for candidate in candidates:
        if (asked := candidate["neighbors"]) > most:
            warn(
                f"nearest_neighbor() got neighbors={asked}, but there are only "
                f"{counted(height, 'training row')}, so it uses {most}."
            )
        yield KknnFit(neighborhood, min(asked, most), candidate["weight_func"], classes)
