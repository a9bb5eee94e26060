"""Nearest neighbours."""

from typing import Literal, get_args

from foldwise.core.checks import Count, Positive
from foldwise.core.tuning import Tune
from foldwise.models.spec import model

__all__ = ["nearest_neighbor"]

Kernel = Literal[
    "rectangular",
    "triangular",
    "epanechnikov",
    "biweight",
    "triweight",
    "cos",
    "inv",
    "gaussian",
    "rank",
    "optimal",
]


@model(
    space=("neighbors", "weight_func", "dist_power"),
    neighbors=Tune(1, 15, whole=True, simpler="high"),
    weight_func=Tune(values=get_args(Kernel)),
    dist_power=Tune(1.0, 2.0),
)
def nearest_neighbor(
    *,
    neighbors: Count = 5,
    weight_func: Kernel = "optimal",
    dist_power: Positive = 2.0,
    mode: str | None = None,
    engine: str = "kknn",
) -> None:
    """Predict from the nearest training rows, weighted by the kernel `weight_func`.

    Distances are Minkowski's, of order `dist_power`, after each column is divided by its training
    standard deviation. Of rows equally far away, the earlier is the nearer. "rectangular" is the
    plain, unweighted vote. One search answers every `neighbors` and `weight_func` of a grid.

    >>> spec = nearest_neighbor(neighbors=3, weight_func="rectangular")
    >>> fitted = spec >> fit("mpg ~ wt", datasets.mtcars())
    >>> predict(fitted, pl.DataFrame({"wt": [1.6]}))[".pred"].round(2).to_list()
    [31.57]
    """
