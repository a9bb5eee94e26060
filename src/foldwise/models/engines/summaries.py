"""The one-row summaries that `glance` gives of lm and glm fits, under broom's names."""

import math
from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

from foldwise.core.values import Floats
from foldwise.models.engine import EngineFit
from foldwise.models.engines.least_squares import LeastSquares
from foldwise.models.engines.likelihoods import Likelihood, Poisson

Summary = Mapping[str, float]


class SummarisedFit(EngineFit):
    """A fit by maximum likelihood, which can say how well it fits its training rows."""

    __slots__ = ()

    @abstractmethod
    def glance(self) -> Summary: ...


def _criteria(log_likelihood: float, parameters: int, rows: int) -> Summary:
    return {
        "logLik": log_likelihood,
        "AIC": 2 * parameters - 2 * log_likelihood,
        "BIC": math.log(rows) * parameters - 2 * log_likelihood,
    }


def least_squares_summary(solution: LeastSquares, freedom: int, log_weights: float) -> Summary:
    """`log_weights` is the sum of the logs of the weights above 0."""
    from scipy.special import fdtrc

    slopes = len(solution.kept)
    rows, residual = freedom + slopes + 1, np.float64(solution.residual_squares)
    explained = np.sum(np.linalg.solve(solution.whitener, solution.slopes) ** 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = residual / freedom if freedom else np.float64("nan")
        statistic = explained / slopes / variance
        log_likelihood = (log_weights - rows * (1 + np.log(2 * np.pi * residual / rows))) / 2
        return {
            "r.squared": explained / (explained + residual),
            "adj.r.squared": 1 - variance * (rows - 1) / (explained + residual),
            "sigma": np.sqrt(variance),
            "statistic": statistic,
            "p.value": fdtrc(slopes, freedom, statistic),
            "df": slopes,
            **_criteria(log_likelihood, slopes + 2, rows),
            "deviance": residual,
            "df.residual": freedom,
            "nobs": rows,
        }


def likelihood_summary(
    likelihood: Likelihood, loss: float, total: float, errors: Floats
) -> Summary:
    """`total` is the sum of the case weights. `errors` has a row for each set of coefficients."""
    rows = int(np.count_nonzero(likelihood.weights))
    null_loss = likelihood.at(likelihood.null_scores()[:, None]).loss
    return {
        "null.deviance": 2 * total * null_loss,
        "df.null": len(errors) * (rows - 1),
        **_criteria(total * (_saturated(likelihood) - loss), errors.size, rows),
        "deviance": 2 * total * loss,
        "df.residual": len(errors) * rows - errors.size,
        "nobs": rows,
    }


def _saturated(likelihood: Likelihood) -> float:
    """The mean log likelihood of a perfect fit, which a loss leaves out. For classes it is 0."""
    if not isinstance(likelihood, Poisson):
        return 0.0
    from scipy.special import gammaln, xlogy

    y = likelihood.y[0]
    return float((xlogy(y, y) - y - gammaln(y + 1)) @ likelihood.weights)
