"""Engines that are one scikit-learn estimator on standardised predictors."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
from attrs import frozen

from foldwise.core.errors import DataError, listed
from foldwise.core.limits import check_matrix_fits
from foldwise.core.modes import Request
from foldwise.core.protocols import Needs
from foldwise.core.table import Table
from foldwise.core.threads import thread_limit
from foldwise.core.values import Array
from foldwise.models.classical import discrim_linear, discrim_quad, gaussian_process, mlp, pls
from foldwise.models.engine import Design, EngineFit, Settings, shared_matrix
from foldwise.models.engines.common import SUPERVISED
from foldwise.models.engines.scikit import EstimatorFit, Estimators, standardised, supervised
from foldwise.models.spec import ModelType

FitOne = Callable[[Estimators, Design, Settings], EngineFit]
_SINGULAR = 1e-10
_MATRICES_OF_A_PROCESS = 8


def _fit_each(
    fit_one: FitOne, estimators: Estimators, design: Design, candidates: Sequence[Settings]
) -> Iterator[EngineFit]:
    if not np.ptp(design.matrix, axis=0).any():
        raise DataError("This model needs a predictor that varies in the training rows.")
    for settings in candidates:
        # An iterative fit would magnify the rounding that depends on the number of threads.
        with thread_limit("blas", 1):
            fitted = fit_one(estimators, design, settings)
        yield fitted


def _engine(
    model: ModelType[...], estimators: Estimators, *, weights: bool = False
) -> Callable[[FitOne], FitOne]:
    needs = Needs("dummies", missing=False, infinite=False, weights=weights)

    def register(fit_one: FitOne) -> FitOne:
        fit = functools.partial(_fit_each, fit_one, estimators)
        model.engine("sklearn", estimators.names, needs, check=estimators.check)(fit)
        return fit_one

    return register


def _discriminant(kind: str) -> Estimators:
    names = {"classification": f"{kind}DiscriminantAnalysis"}
    return Estimators("sklearn.discriminant_analysis", names)


def _shrinking(settings: Settings) -> dict[str, Any]:
    return {"solver": "eigen", "shrinkage": settings["penalty"]} if settings["penalty"] else {}


@_engine(discrim_linear, _discriminant("Linear"))
def _fit_linear(estimators: Estimators, design: Design, settings: Settings) -> EngineFit:
    spans = [np.ptp(design.matrix[design.y == k], axis=0) for k in range(len(design.classes))]
    varies = np.any(spans, axis=0)
    telling = ~varies & (np.ptp(design.matrix, axis=0) > 0)
    if telling.any() and not (settings["penalty"] and varies.any()):
        raise DataError(
            f"discrim_linear() would ignore {listed(compress(design.x.names, telling))}, which "
            "differs between the classes but is constant within each. Remove it if it gives the "
            "outcome away; if not, give the model a `penalty`, or more rows."
        )
    lda = estimators.build(design, settings, **_shrinking(settings))
    fitted = standardised(lda, design)
    # scikit-learn divides the covariance by the rows, and MASS by the degrees of freedom.
    factor, priors = 1 - len(design.classes) / len(design.y), np.log(lda.priors_)
    priors = np.diff(priors) if len(priors) == 2 else priors
    lda.coef_, lda.intercept_ = lda.coef_ * factor, (lda.intercept_ - priors) * factor + priors
    return EstimatorFit(fitted)


@_engine(discrim_quad, _discriminant("Quadratic"))
def _fit_quadratic(estimators: Estimators, design: Design, settings: Settings) -> EngineFit:
    counts = np.bincount(design.y)
    if lone := [level for level, n in zip(design.classes, counts, strict=True) if n < 2]:
        raise DataError(f"discrim_quad() needs two rows of each class, but {listed(lone)} has one.")
    qda = estimators.build(design, settings, tol=_SINGULAR, **_shrinking(settings))
    try:
        fitted = standardised(qda, design)
    except np.linalg.LinAlgError as error:
        raise DataError(
            "discrim_quad() cannot invert a covariance, because predictors are constant or "
            "collinear within a class. Give it a `penalty`, or use fewer predictors."
        ) from error
    qda.scalings_ = [own * n / (n - 1) for own, n in zip(qda.scalings_, counts, strict=True)]
    return EstimatorFit(fitted)


_NETWORK_TWINS = {
    "alpha": "penalty",
    "max_iter": "epochs",
    "activation": "activation",
    "learning_rate_init": "learn_rate",
}


@_engine(mlp, Estimators("sklearn.neural_network", supervised("MLP"), _NETWORK_TWINS), weights=True)
def _fit_network(estimators: Estimators, design: Design, settings: Settings) -> EngineFit:
    from sklearn.exceptions import ConvergenceWarning

    activation, rate = settings["activation"], settings["learn_rate"]
    network = estimators.build(
        design,
        settings,
        hidden_layer_sizes=(settings["hidden_units"],),
        activation={"sigmoid": "logistic", "linear": "identity"}.get(activation, activation),
        # scikit-learn halves the penalty and the squared error, but not the log loss.
        alpha=settings["penalty"] * (2 if design.classes else 1),
        max_iter=settings["epochs"],
        n_iter_no_change=settings["epochs"],
        **({"learning_rate_init": rate} if rate else {"solver": "lbfgs"}),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Using up `epochs` is no failure.
        return EstimatorFit(standardised(network, design, outcome=not design.classes))


@frozen(eq=False)
class _IndicatorFit(EstimatorFit):
    def predict(self, x: Table, request: Request) -> Array:
        from scipy.special import softmax

        if not x.height:
            return np.empty((0, len(self.estimator.intercept_)))
        with thread_limit("blas", 1):
            return np.asarray(softmax(self.estimator.predict(shared_matrix(x)), axis=1))


_PLS = Estimators(
    "sklearn.cross_decomposition",
    dict.fromkeys(SUPERVISED, "PLSRegression"),
    {"n_components": "num_comp"},
)


@_engine(pls, _PLS)
def _fit_components(estimators: Estimators, design: Design, settings: Settings) -> EngineFit:
    rank = design.cached("rank", lambda: _rank(design))
    estimator = estimators.build(design, settings, n_components=min(settings["num_comp"], rank))
    if not design.classes:
        return EstimatorFit(estimator.fit(design.matrix, design.y))
    return _IndicatorFit(estimator.fit(design.matrix, np.eye(len(design.classes))[design.y]))


def _rank(design: Design) -> int:
    """Components beyond the rank of the standardised predictors would be fitted to rounding."""
    from sklearn.preprocessing import StandardScaler

    scaled = StandardScaler().fit_transform(design.matrix)
    gram = scaled.T @ scaled if len(scaled) > scaled.shape[1] else scaled @ scaled.T
    return max(int(np.linalg.matrix_rank(gram, hermitian=True, rtol=1e-12)), 1)


_PROCESSES = Estimators(
    "sklearn.gaussian_process", supervised("GaussianProcess"), {"kernel": "rbf_sigma"}
)


@_engine(gaussian_process, _PROCESSES)
def _fit_process(estimators: Estimators, design: Design, settings: Settings) -> EngineFit:
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    check_matrix_fits(design.x.height, design.x.height * _MATRICES_OF_A_PROCESS)
    sigma, width = settings["rbf_sigma"], len(design.x.names)
    shape = RBF(math.sqrt(0.5 / sigma), "fixed") if sigma else RBF(math.sqrt(width))
    params: dict[str, Any] = {"kernel": ConstantKernel() * shape}
    if not design.classes:
        params = {"kernel": params["kernel"] + WhiteKernel(0.1), "normalize_y": True}
    return EstimatorFit(standardised(estimators.build(design, settings, **params), design))
