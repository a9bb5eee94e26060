"""Cheap models of the loss, each giving a mean and a standard deviation at new points."""

from collections.abc import Callable

import numpy as np
from attrs import frozen

from foldwise.core.values import Floats

Surrogate = Callable[[Floats], tuple[Floats, Floats]]

_MOST_STEPS = 20
_TREES = 24


def _distances(a: Floats, b: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    return np.asarray(np.sqrt(5) * cdist(a, b))


def _matern(distances: Floats) -> Floats:
    return np.asarray((1 + distances + distances**2 / 3) * np.exp(-distances))


def evidence(theta: Floats, x: Floats, y: Floats) -> tuple[float, Floats]:
    """The negative log marginal likelihood of a Matérn 5/2 process, and its gradient.

    `theta` holds the logs of a length scale for each column, the signal's variance and the noise's.
    """
    from scipy.linalg import lapack

    scaled, (signal, noise) = x / np.exp(theta[:-2]), np.exp(theta[-2:])
    distances = _distances(scaled, scaled)
    covariance = signal * _matern(distances)
    factor, _ = lapack.dpotrf(covariance + noise * np.eye(len(y)), lower=True)
    root, _ = lapack.dtrtri(factor, lower=True)
    inverse = root.T @ root
    weights = inverse @ y
    pull = (inverse - np.outer(weights, weights)) / 2
    slopes = pull * (signal * 5 / 3) * (1 + distances) * np.exp(-distances)
    by_length = 2 * (slopes.sum(axis=1) @ scaled**2 - np.sum(scaled * (slopes @ scaled), axis=0))
    gradient = np.array([*by_length, np.sum(pull * covariance), noise * np.trace(pull)])
    return float(y @ weights / 2 + np.log(np.diag(factor)).sum()), gradient


@frozen(eq=False)
class GaussianProcess:
    """scikit-learn's takes longer to fit than many a candidate does."""

    lengths: Floats
    signal: float
    scaled: Floats
    root: Floats
    weights: Floats

    @classmethod
    def given(cls, theta: Floats, x: Floats, y: Floats) -> GaussianProcess:
        lengths, (signal, noise) = np.exp(theta[:-2]), np.exp(theta[-2:])
        scaled = x / lengths
        covariance = signal * _matern(_distances(scaled, scaled)) + noise * np.eye(len(y))
        root = np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)), np.float64)
        return cls(lengths, signal, scaled, root, root.T @ (root @ y))

    def __call__(self, x: Floats) -> tuple[Floats, Floats]:
        cross = self.signal * _matern(_distances(x / self.lengths, self.scaled))
        variance = self.signal - np.sum((cross @ self.root.T) ** 2, axis=1)
        return cross @ self.weights, np.sqrt(np.maximum(variance, 1e-12))


def fit_gp(x: Floats, y: Floats, seed: int) -> Surrogate:
    """Hyperparameters at their posterior mode. The priors keep a fit to few points sensible."""
    from scipy.optimize import minimize

    width = x.shape[1]
    centre = np.array([*[np.log(0.3 * np.sqrt(width))] * width, 0, np.log(1e-3)])
    spread = np.array([*[1.0] * width, 1, 2])

    def cost(theta: Floats) -> tuple[float, Floats]:
        value, gradient = evidence(theta, x, y)
        z = (theta - centre) / spread
        return value + float(z @ z) / 2, gradient + z / spread

    bounds = [*[(-5, 5)] * width, (-3, 4), (np.log(1e-6), 0)]
    options = {"maxfun": _MOST_STEPS, "ftol": 1e-3}
    found = minimize(cost, centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return GaussianProcess.given(found.x, x, y)


def fit_forest(x: Floats, y: Floats, seed: int) -> Surrogate:
    """Random cuts make the trees disagree between the points. Beyond them the trees agree and know
    nothing, so the distance to the nearest point adds to the uncertainty."""
    from sklearn import config_context
    from sklearn.tree import ExtraTreeRegressor

    state, known = np.random.RandomState(seed), x.astype(np.float32)
    with config_context(skip_parameter_validation=True):
        trees = [
            ExtraTreeRegressor(random_state=state).fit(known, y, check_input=False).tree_
            for _ in range(_TREES)
        ]

    def predict(new: Floats) -> tuple[Floats, Floats]:
        points = np.ascontiguousarray(new, np.float32)
        each = np.array([tree.predict(points).ravel() for tree in trees])
        remoteness = _distances(new, x).min(axis=1) / np.sqrt(x.shape[1])
        return each.mean(axis=0), each.std(axis=0) + 2 * np.sqrt(remoteness) + 1e-6

    return predict


SURROGATES = {"gp": fit_gp, "forest": fit_forest}
