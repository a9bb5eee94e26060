"""Models for the distribution of one column."""

from typing import Literal, get_args

from foldwise.core.checks import Count, NonNegative, Positive
from foldwise.core.density import DENSITY
from foldwise.core.tuning import Tune
from foldwise.models.spec import model

__all__ = ["density_histogram", "density_kernel"]

KernelName = Literal["gaussian", "epanechnikov", "triangular", "rectangular", "biweight"]


@model(space=("bins",), bins=Tune(2, 50, log=True, whole=True, simpler="low"))
def density_histogram(
    *,
    bins: Count | None = None,
    background: NonNegative = 1.0,
    mode: str | None = DENSITY.name,
    engine: str = "numpy",
) -> None:
    """A histogram of one column, `"~ x"`, with equal `bins` over the training range.

    Sturges' rule gives their number unless told. So that no new value has a density of 0, as much
    mass as `background` rows is spread over the whole line; 0 gives the plain histogram.

    >>> data = pl.DataFrame({"x": [0, 1, 1, 4]})
    >>> plain = density_histogram(bins=2, background=0) >> fit("~ x", data)
    >>> predict(plain, data)[".pred_density"].round(3).to_list()
    [0.375, 0.375, 0.375, 0.125]
    """


@model(
    space=("bandwidth",),
    bandwidth=Tune(log=True, simpler="high"),
    adjust=Tune(0.2, 5.0, log=True, simpler="high"),
    kernel=Tune(values=get_args(KernelName)),
)
def density_kernel(
    *,
    bandwidth: Positive | None = None,
    adjust: Positive = 1.0,
    kernel: KernelName = "gaussian",
    background: NonNegative | None = None,
    mode: str | None = DENSITY.name,
    engine: str = "scipy",
) -> None:
    """A kernel density estimate of one column, `"~ x"`, as R's `density` defines it.

    The kernel's standard deviation is `bandwidth` (Silverman's rule unless given) times `adjust`.
    `bandwidth=tune()` searches from a fifth of that rule to five times it. `background` is as in
    `density_histogram`: 1 by default, but 0 for "gaussian", which is nowhere 0.

    >>> rain = density_kernel() >> fit("~ precip", datasets.precip())
    >>> tidy(rain).select(pl.col("mean", "bandwidth").round(2)).row(0)
    (34.89, 3.85)
    """
