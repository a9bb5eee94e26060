"""The engine of `k_means`."""

from collections.abc import Iterator, Sequence

from foldwise.core.clustering import CLUSTERING
from foldwise.core.errors import DataError, SpecError, counted
from foldwise.core.rows import Needs
from foldwise.core.threads import thread_limit
from foldwise.models.clustering import k_means
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.clusters import Clustered
from foldwise.models.engines.scikit import EstimatorFit, Estimators

_MEANS = Estimators("sklearn.cluster", {CLUSTERING.name: "KMeans"}, {"n_clusters": "num_clusters"})
_NEEDS = Needs("one_hot", missing=False, infinite=False)
_STARTS = 10


def _check(settings: Settings) -> None:
    _MEANS.check(settings)
    if settings["num_clusters"] is None:
        raise SpecError("k_means() needs `num_clusters`: a count, or tune().")


def _fit_means(design: Design, settings: Settings) -> EngineFit:
    count = settings["num_clusters"]
    if count > design.x.height:
        raise DataError(
            f"k_means() cannot make {count} clusters of {counted(design.x.height, 'row')}. "
            "Lower `num_clusters`."
        )
    estimator = _MEANS.build(design, settings, n_clusters=count, n_init=_STARTS, tol=0.0)
    # Threads add their sums in any order, which could change the start that wins.
    with thread_limit("openmp", 1):
        estimator.fit(design.matrix, sample_weight=design.weights)
        return Clustered.of(EstimatorFit(estimator), design)


@k_means.engine("sklearn", _MEANS.names, _NEEDS, check=_check)
def fit_k_means(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    return (_fit_means(design, settings) for settings in candidates)
