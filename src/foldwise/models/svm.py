"""Support vector machines."""

from foldwise.core.checks import Count, NonNegative, Positive
from foldwise.core.tuning import Tune
from foldwise.models.spec import model

__all__ = ["svm_linear", "svm_poly", "svm_rbf"]

_INSTEAD = dict.fromkeys(("kernlab", "LiblineaR", "liquidSVM"), "sklearn")
_COST = Tune(2**-5, 2.0**5, log=True, simpler="low")
_MARGIN = Tune(0.0, 0.2, simpler="high")


@model(
    space=("cost", "rbf_sigma"),
    instead=_INSTEAD,
    cost=_COST,
    rbf_sigma=Tune(1e-4, 1.0, log=True, simpler="low"),
    margin=_MARGIN,
)
def svm_rbf(
    *,
    cost: Positive = 1.0,
    rbf_sigma: Positive | None = None,
    margin: NonNegative = 0.1,
    mode: str | None = None,
    engine: str = "sklearn",
) -> None:
    """A support vector machine with the kernel `exp(-rbf_sigma * distance ** 2)`.

    As in kernlab, predictors and a numeric outcome are standardised, and `rbf_sigma` is estimated
    from the distances between rows unless given. `margin` is regression's insensitive zone.

    Probabilities are calibrated on five internal folds when first asked for; until then a
    classifier keeps its training rows. `.pred_class` is always the machine's own vote, so near
    the boundary it can differ from the likeliest class.

    >>> cars = datasets.mtcars()
    >>> machine = fit(svm_rbf(mode="classification"), "am ~ wt + qsec", cars)
    >>> predict(machine, cars.head(2))[".pred_class"].to_list()
    [1, 1]
    """


@model(
    space=("cost", "degree", "scale_factor"),
    instead=_INSTEAD,
    cost=_COST,
    degree=Tune(1, 3, whole=True, simpler="low"),
    scale_factor=Tune(1e-4, 0.1, log=True, simpler="low"),
    margin=_MARGIN,
)
def svm_poly(
    *,
    cost: Positive = 1.0,
    degree: Count = 1,
    scale_factor: Positive = 1.0,
    margin: NonNegative = 0.1,
    mode: str | None = None,
    engine: str = "sklearn",
) -> None:
    """A support vector machine with the kernel `(scale_factor * dot product + 1) ** degree`.

    The 1 is the engine argument `coef0`. Scaling and probabilities are as in `svm_rbf`.

    >>> cars = datasets.mtcars()
    >>> predict(fit(svm_poly(degree=2), "mpg ~ wt + hp", cars), cars).shape
    (32, 1)
    """


@model(space=("cost",), instead=_INSTEAD, cost=_COST, margin=_MARGIN)
def svm_linear(
    *,
    cost: Positive = 1.0,
    margin: NonNegative = 0.1,
    mode: str | None = None,
    engine: str = "sklearn",
) -> None:
    """A linear support vector machine. Scaling and probabilities are as in `svm_rbf`.

    >>> cars = datasets.mtcars()
    >>> predict(fit(svm_linear(cost=0.5), "mpg ~ wt + hp", cars), cars).shape
    (32, 1)
    """
