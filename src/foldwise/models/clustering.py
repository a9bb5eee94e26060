"""Models that find clusters."""

from foldwise.core.checks import Count
from foldwise.core.clustering import CLUSTERING
from foldwise.core.tuning import Tune
from foldwise.models.spec import model

__all__ = ["k_means"]


@model(
    space=("num_clusters",),
    instead=dict.fromkeys(("stats", "ClusterR"), "sklearn"),
    num_clusters=Tune(2, 10, whole=True, simpler="low"),
)
def k_means(
    *,
    num_clusters: Count | None = None,
    mode: str | None = CLUSTERING.name,
    engine: str = "sklearn",
) -> None:
    """K-means for a formula with no outcome, such as `"~ ."`: the best of ten seeded starts.

    It does not scale the predictors, so normalise them first. Clusters are numbered in the order
    in which they appear in the training rows, and `tidy` gives their centroids.

    >>> found = k_means(num_clusters=2) >> fit("~ x", pl.DataFrame({"x": [9, 1, 3, 11]}))
    >>> tidy(found).rows()
    [(10.0, 2, 2.0, 'Cluster_1'), (2.0, 2, 2.0, 'Cluster_2')]
    """
