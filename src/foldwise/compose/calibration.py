"""Adjustments that move predicted numbers: calibration, and limits."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from attrs import frozen

from foldwise.compose.adjusting import Correction, FoldCount, Unadjusted, adjustment
from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.modes import Request
from foldwise.core.protocols import Predictor
from foldwise.core.rows import Rows
from foldwise.core.supervised import NUMERIC, PROB
from foldwise.core.tuning import Tune
from foldwise.core.values import Args, Array, Floats, read_only

__all__ = ["adjust_numeric_calibration", "adjust_numeric_range", "adjust_probability_calibration"]

Curve = Callable[[Floats], Floats]
_WIDEST_MARGIN, _NARROWEST_MARGIN = 1e-3, 1e-15


class Unchanged(Correction):
    __slots__ = ()

    def predict(self, inner: Predictor, new: Rows, request: Request) -> Array:
        return inner.predict(new, request)


@frozen(eq=False)
class Isotonic:
    x: Floats
    y: Floats

    @classmethod
    def learn(cls, x: Floats, y: Floats, weights: Floats | None) -> Isotonic:
        from sklearn.isotonic import IsotonicRegression

        fit = IsotonicRegression().fit(np.asarray(x, np.float64), y, weights)
        return cls(read_only(fit.X_thresholds_), read_only(fit.y_thresholds_))

    def __call__(self, x: Floats) -> Floats:
        return np.interp(x, self.x, self.y)


@frozen(eq=False)
class Line:
    intercept: float
    slope: float

    @classmethod
    def learn(cls, x: Floats, y: Floats, weights: Floats | None) -> Line:
        (variance, covariance), _ = np.cov(x, y, aweights=weights, ddof=0)
        slope = max(covariance / variance, 0.0) if np.ptp(x) else 0.0
        return cls(float(np.average(y - slope * x, weights=weights)), float(slope))

    def __call__(self, x: Floats) -> Floats:
        return self.intercept + self.slope * x


def _log_terms(p: Floats, margin: float, beta: bool) -> Floats:
    """A row for the intercept, and one for the log-odds or, with `beta`, for each half of it."""
    p = np.clip(np.asarray(p, np.float64), margin, 1 - margin)
    halves = np.log(p), -np.log1p(-p)
    return np.array([np.ones(len(p)), *(halves if beta else [np.add(*halves)])])


@frozen(eq=False)
class Sigmoid:
    """Probabilities are first kept `margin` away from 0 and 1, where the log-odds are infinite."""

    coefficients: Floats
    margin: float
    beta: bool

    @classmethod
    def learn(cls, p: Floats, y: Floats, weights: Floats | None, *, beta: bool) -> Sigmoid:
        from scipy.optimize import minimize
        from scipy.special import expit

        gaps = np.minimum(p, 1 - p)
        margin = max(float(gaps[gaps > 0].min(initial=2 * _WIDEST_MARGIN)) / 2, _NARROWEST_MARGIN)
        terms = _log_terms(p, margin, beta)
        share = np.full(len(p), 1 / len(p)) if weights is None else weights / weights.sum()

        def loss(coefficients: Floats) -> tuple[float, Floats]:
            z = coefficients @ terms
            return share @ (np.logaddexp(0, z) - y * z), terms @ (share * (expit(z) - y))

        # A slope below 0 would turn the ranking upside down, and only ever fits noise.
        bounds = [(None, None), *[(0, None)] * (len(terms) - 1)]
        exact = {"ftol": 1e-15, "gtol": 1e-10}
        found = minimize(loss, np.zeros(len(terms)), jac=True, bounds=bounds, options=exact)
        return cls(read_only(found.x), margin, beta)

    def __call__(self, p: Floats) -> Floats:
        z = (self.coefficients[:, None] * _log_terms(p, self.margin, self.beta)).sum(axis=0)
        return np.asarray(np.exp(-np.logaddexp(0, -z)))


def probability_curve(method: str, p: Floats, hit: Array, weights: Floats | None) -> Curve:
    """One class against the rest. Platt's softened targets keep the curve off 0 and 1."""
    counted = hit if weights is None else hit[weights > 0]
    hits, misses = counted.sum(), (~counted).sum()
    y = np.where(hit, (hits + 1) / (hits + 2), 1 / (misses + 2))
    if method == "isotonic":
        return Isotonic.learn(p, y, weights)
    return Sigmoid.learn(p, y, weights, beta=method == "beta")


@frozen(eq=False)
class CalibratedProbabilities(Correction):
    """A curve for each class, or of two classes for the second alone."""

    curves: tuple[Curve, ...]

    def predict(self, inner: Predictor, new: Rows, request: Request) -> Array:
        raw = inner.predict(new, PROB).T[-len(self.curves) :]
        columns = [curve(p) for curve, p in zip(self.curves, raw, strict=True)]
        if len(columns) == 1:
            columns.insert(0, 1 - columns[0])
        probabilities = np.column_stack(columns) / np.sum(columns, axis=0)[:, None]
        return np.asarray(probabilities if request == PROB else probabilities.argmax(axis=1))


@adjustment("classification", method=Tune(values=("none", "logistic", "beta", "isotonic")))
def adjust_probability_calibration(
    train: Unadjusted,
    method: Literal["logistic", "beta", "isotonic", "none"] = "logistic",
    *,
    folds: FoldCount = 5,
) -> Correction:
    """Map probabilities onto the frequencies seen on `folds` internal folds.

    "logistic" fits a line in the log-odds, "beta" lets each tail have its own slope, and "isotonic"
    is any rising curve, which needs about a thousand rows. "none" is for tuning. With more than
    two classes, each is calibrated against the rest, and rows are scaled to sum to 1.
    `.pred_class` is the likeliest class after calibration.

    >>> wf = recipe("diabetes ~ age + pregnant") >> nearest_neighbor(neighbors=1)
    >>> fitted = wf >> adjust_probability_calibration() >> fit(datasets.pima())
    >>> predict(fitted, datasets.pima(), type="prob")[".pred_pos"].max() < 0.6
    True
    """
    n_levels = len(train.rows.task.levels)
    if method == "none" or n_levels < 2:
        return Unchanged()
    sample = train.held_out(folds)
    curves = (
        probability_curve(method, sample.predictions[:, k], sample.truth == k, sample.weights)
        for k in (range(n_levels) if n_levels > 2 else [1])
    )
    return CalibratedProbabilities(tuple(curves))


@frozen(eq=False)
class CalibratedNumbers(Correction):
    curve: Curve

    def predict(self, inner: Predictor, new: Rows, request: Request) -> Array:
        if request != NUMERIC:
            raise SpecError(
                f"adjust_numeric_calibration() moves the predictions, so the model's own "
                f"{request.type!r} no longer holds for them. Leave the adjustment out."
            )
        return self.curve(inner.predict(new, request))


@adjustment("regression", method=Tune(values=("none", "linear", "isotonic")))
def adjust_numeric_calibration(
    train: Unadjusted,
    method: Literal["linear", "isotonic", "none"] = "linear",
    *,
    folds: FoldCount = 5,
) -> Correction:
    """Map predictions onto the outcomes seen on `folds` internal folds, by a line or a curve.

    It mends a model that shrinks too much, or a bias left by undoing `step_log`.

    >>> wf = recipe("mpg ~ wt") >> linear_reg(penalty=20, mixture=0, engine="glmnet")
    >>> fitted = wf >> adjust_numeric_calibration() >> fit(datasets.mtcars())
    >>> predict(fitted, datasets.mtcars())[".pred"].max() > 25
    True
    """
    if method == "none":
        return Unchanged()
    sample = train.held_out(folds)
    learn = Line.learn if method == "linear" else Isotonic.learn
    return CalibratedNumbers(learn(sample.predictions, sample.truth, sample.weights))


@frozen(eq=False)
class Clipped(Correction):
    lower: float
    upper: float

    def predict(self, inner: Predictor, new: Rows, request: Request) -> Array:
        return np.clip(inner.predict(new, request), self.lower, self.upper)


def _check_limits(rows: Rows, args: Args) -> None:
    lower, upper = args["lower_limit"], args["upper_limit"]
    if not isinstance(lower, Tune) and not isinstance(upper, Tune) and lower > upper:
        raise ArgumentError(
            "adjust_numeric_range() needs `lower_limit` to be at most `upper_limit`, "
            f"but got {lower:g} and {upper:g}."
        )


@adjustment("regression", settles="the range", check=_check_limits)
def adjust_numeric_range(
    train: Unadjusted, lower_limit: float = -math.inf, upper_limit: float = math.inf
) -> Clipped:
    """Keep predictions, and the ends of intervals, within limits in the outcome's own units.

    >>> fitted = (
    ...     workflow("mpg ~ wt", linear_reg()) >> adjust_numeric_range(0) >> fit(datasets.mtcars())
    ... )
    >>> predict(fitted, pl.DataFrame({"wt": [9.0]}))[".pred"].to_list()
    [0.0]
    """
    return Clipped(lower_limit, upper_limit)
