"""Linear and generalised linear models, with or without an elastic-net penalty."""

from foldwise.core.checks import NonNegative, Proportion
from foldwise.core.tuning import Tune
from foldwise.models.spec import model

__all__ = ["linear_reg", "logistic_reg", "multinom_reg", "poisson_reg"]

_PENALTY = Tune(1e-10, 1.0, log=True, simpler="high")
_MIXTURE = Tune(0.05, 1.0, simpler="high")
_SPACE = ("penalty", "mixture")


@model(space=_SPACE, instead={"glm": "lm"}, penalty=_PENALTY, mixture=_MIXTURE)
def linear_reg(
    *,
    penalty: NonNegative | None = None,
    mixture: Proportion | None = None,
    mode: str | None = "regression",
    engine: str = "lm",
) -> None:
    """Linear regression: least squares ("lm"), or the elastic net ("glmnet").

    With "lm", a column that earlier ones determine gets a null estimate, and `predict` also gives
    "conf_int" and "pred_int". "glmnet" needs a `penalty`, of which `mixture` is the lasso's share:
    1 (the default) is the lasso and 0 is ridge. It standardises the predictors itself, and reports
    coefficients on their own scale.

    >>> fitted = linear_reg() >> fit("mpg ~ wt", datasets.mtcars())
    >>> tidy(fitted)["estimate"].round(3).to_list()
    [37.285, -5.344]
    """


@model(space=_SPACE, instead={"LiblineaR": "glmnet"}, penalty=_PENALTY, mixture=_MIXTURE)
def logistic_reg(
    *,
    penalty: NonNegative | None = None,
    mixture: Proportion | None = None,
    mode: str | None = "classification",
    engine: str = "glm",
) -> None:
    """Logistic regression for two classes: maximum likelihood ("glm"), or penalised ("glmnet").

    Coefficients are log odds of the event, or else of the second level. When the predictors
    separate the classes, "glm" warns and stops at large, finite coefficients. `penalty` and
    `mixture` are as in `linear_reg`.

    >>> fitted = logistic_reg() >> fit("am ~ wt", datasets.mtcars())
    >>> tidy(fitted)["estimate"].round(3).to_list()
    [12.04, -4.024]
    """


@model(space=_SPACE, instead={"nnet": "glm"}, penalty=_PENALTY, mixture=_MIXTURE)
def multinom_reg(
    *,
    penalty: NonNegative | None = None,
    mixture: Proportion | None = None,
    mode: str | None = "classification",
    engine: str = "glm",
) -> None:
    """Logistic regression for any number of classes: unpenalised ("glm"), or "glmnet".

    The coefficients of "glm" are log odds against the first class, while "glmnet" has a set for
    every class. `penalty` and `mixture` are as in `linear_reg`.

    >>> fitted = multinom_reg() >> fit("cyl ~ qsec", datasets.mtcars())
    >>> tidy(fitted)["y.level"].to_list()
    ['6', '6', '8', '8']
    """


@model(space=_SPACE, penalty=_PENALTY, mixture=_MIXTURE)
def poisson_reg(
    *,
    penalty: NonNegative | None = None,
    mixture: Proportion | None = None,
    mode: str | None = "regression",
    engine: str = "glm",
) -> None:
    """Poisson regression for counts: maximum likelihood ("glm"), or penalised ("glmnet").

    Coefficients are on the log scale, and predictions are expected counts. The outcome may be
    fractional, but not negative. `penalty` and `mixture` are as in `linear_reg`.

    >>> fitted = poisson_reg() >> fit("carb ~ wt", datasets.mtcars())
    >>> tidy(fitted)["estimate"].round(3).to_list()
    [0.239, 0.239]
    """
