"""Discriminants, naive Bayes, neural networks, partial least squares and Gaussian processes."""

from typing import Literal

from foldwise.core.checks import Count, NonNegative, Positive, Proportion
from foldwise.core.tuning import Tune
from foldwise.models.spec import model

__all__ = ["discrim_linear", "discrim_quad", "gaussian_process", "mlp", "naive_bayes", "pls"]

_SHRINKAGE = Tune(1e-4, 1.0, log=True, simpler="high")
_DISCRIM_IN_R = dict.fromkeys(("MASS", "mda", "sda", "sparsediscrim"), "sklearn")


@model(space=("penalty",), instead=_DISCRIM_IN_R, penalty=_SHRINKAGE)
def discrim_linear(
    *, penalty: Proportion = 0.0, mode: str | None = "classification", engine: str = "sklearn"
) -> None:
    """Linear discriminant analysis: normal classes with one covariance, as in MASS.

    `penalty`, from 0 to 1, shrinks the covariance of the standardised predictors towards a sphere.

    >>> cars = datasets.mtcars()
    >>> predict(fit(discrim_linear(), "am ~ wt", cars), cars.head(1), type="prob").columns
    ['.pred_0', '.pred_1']
    """


@model(space=("penalty",), instead=_DISCRIM_IN_R, penalty=_SHRINKAGE)
def discrim_quad(
    *, penalty: Proportion = 0.0, mode: str | None = "classification", engine: str = "sklearn"
) -> None:
    """Quadratic discriminant analysis: normal classes, each with its own covariance, as in MASS.

    `penalty` is as in `discrim_linear`. It is needed when predictors are constant or collinear
    within a class, as they are in any class with no more rows than predictors.

    >>> cars = datasets.mtcars()
    >>> predict(fit(discrim_quad(), "am ~ wt", cars), cars.head(1))[".pred_class"].item()
    1
    """


@model(
    space=("smoothness", "Laplace"),
    instead=dict.fromkeys(("klaR", "naivebayes", "h2o"), "sklearn"),
    smoothness=Tune(0.5, 1.5, simpler="high"),
    Laplace=Tune(0.0, 3.0, simpler="high"),
)
def naive_bayes(
    *,
    smoothness: Positive = 1.0,
    Laplace: NonNegative = 0.0,
    mode: str | None = "classification",
    engine: str = "sklearn",
) -> None:
    """Naive Bayes: within a class, numbers are normal and levels have their own frequencies.

    `smoothness` multiplies the standard deviations, and `Laplace` is added to the count of each
    level. A level that a class never had gets probability 0.001; one that no class had is ignored.

    >>> cars = datasets.mtcars()
    >>> predict(fit(naive_bayes(), "am ~ wt + qsec", cars), cars.head(1))[".pred_class"].item()
    1
    """


@model(
    space=("hidden_units", "penalty", "epochs"),
    instead=dict.fromkeys(("nnet", "keras", "brulee"), "sklearn"),
    hidden_units=Tune(1, 10, whole=True, simpler="low"),
    penalty=Tune(1e-4, 10.0, log=True, simpler="high"),
    epochs=Tune(10, 1000, whole=True, simpler="low"),
    activation=Tune(values=("logistic", "tanh", "relu")),
    learn_rate=Tune(1e-4, 0.1, log=True, simpler="low"),
)
def mlp(
    *,
    hidden_units: Count = 5,
    penalty: NonNegative = 0.0,
    epochs: Count = 100,
    activation: Literal["logistic", "sigmoid", "tanh", "relu", "linear"] = "logistic",
    learn_rate: Positive | None = None,
    mode: str | None = None,
    engine: str = "sklearn",
) -> None:
    """A neural network with one hidden layer, with nnet's defaults and its weight decay `penalty`.

    Predictors and a numeric outcome are standardised. It is trained for up to `epochs` steps of
    L-BFGS or, given a `learn_rate`, for `epochs` passes of Adam.

    >>> cars = datasets.mtcars()
    >>> predict(fit(mlp(penalty=0.1), "mpg ~ wt + hp", cars), cars).shape
    (32, 1)
    """


@model(
    space=("num_comp",),
    instead={"mixOmics": "sklearn"},
    num_comp=Tune(1, None, whole=True, simpler="low"),
)
def pls(*, num_comp: Count = 2, mode: str | None = None, engine: str = "sklearn") -> None:
    """Partial least squares on standardised predictors, with at most as many components as fit.

    A classifier regresses an indicator for each class; its probabilities are their softmax.

    >>> cars = datasets.mtcars()
    >>> round(predict(fit(pls(num_comp=1), "mpg ~ wt", cars), cars.head(1)).item(), 2)
    23.28
    """


@model(
    space=("rbf_sigma",),
    instead={"kernlab": "sklearn"},
    rbf_sigma=Tune(1e-4, 1.0, log=True, simpler="low"),
)
def gaussian_process(
    *, rbf_sigma: Positive | None = None, mode: str | None = None, engine: str = "sklearn"
) -> None:
    """A Gaussian process on standardised predictors, with the kernel of `svm_rbf`.

    The amplitude, regression's noise and, unless given, `rbf_sigma` maximise the marginal
    likelihood. The engine argument `kernel` takes any other kernel. Time grows with the cube of
    the rows, so this is for a few thousand at most.

    >>> cars = datasets.mtcars()
    >>> predict(fit(gaussian_process(), "mpg ~ wt + hp", cars), cars).shape
    (32, 1)
    """
