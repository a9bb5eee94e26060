"""The penalised problems that "glmnet" solves, on standardised predictors.

Coefficients are flat vectors. Each loss is scaled so that its curvature starts near 1, which lets
one set of tolerances serve any data.
"""

from typing import Protocol

import numpy as np
from attrs import evolve, frozen

from foldwise.core.limits import check_matrix_fits
from foldwise.core.values import Array, Floats, Ints
from foldwise.models.engine import Design
from foldwise.models.engines.active_set import Quadratic
from foldwise.models.engines.coefficients import arrays
from foldwise.models.engines.curvature import Curvature, Rooted, Square, is_wide
from foldwise.models.engines.likelihoods import Likelihood, Point, unit_weights
from foldwise.models.engines.moments import Moments, centre_block, spreads

# The lasso has many minima when columns are collinear. A trace of ridge picks the shortest, so
# that the answer does not depend on the path to it.
_TRACE_OF_RIDGE = 1e-9
_FAINTEST_RIDGE = 1e-12
_DAMPING = 1e-14
_NO_VARIANCE = 1e-14
_TOLERANCE = 1e-9
_TIGHTEST = 1e-13
# Rounding may stop progress this many times short of the tolerance.
_STALLED = 100
_MOST_STEPS = 200
_MOST_HALVINGS = 40
# Coefficients this near to leaving 0 join the step. A Hessian is kept while it gains this much.
_NEARLY_FREE = 0.9
_GOOD_PROGRESS = 0.05


@frozen(eq=False)
class Scaling:
    """The means of all columns, and the deviations of those that vary. Both divide by n."""

    means: Floats
    varying: Ints
    deviations: Floats

    @classmethod
    def of(cls, variances: Floats, means: Floats) -> Scaling:
        deviations = spreads(variances, means)
        varying = np.flatnonzero(deviations)
        return cls(means, varying, deviations[varying])

    def undo(self, intercepts: Floats | float, slopes: Floats) -> Floats:
        """Coefficients of (..., 1 + columns) on the columns' own scales."""
        own = np.zeros((*slopes.shape[:-1], len(self.means) + 1))
        own[..., self.varying + 1] = slopes / self.deviations
        own[..., 0] = intercepts - own[..., 1:] @ self.means
        return own


def _standardised(design: Design) -> tuple[Scaling, Floats]:
    """An array of (1 + varying columns, rows), the first of which is all 1."""
    columns = np.array([np.ones(design.x.height), *arrays(design.x)])
    centred, weights = columns[1:], unit_weights(design)
    means = centred @ weights
    centred -= means[:, None]
    scaling = Scaling.of(np.einsum("ji,ji,i->j", centred, centred, weights), means)
    if len(scaling.varying) < len(centred):
        columns = columns[np.append(0, scaling.varying + 1)]
    columns[1:] /= scaling.deviations[:, None]
    return scaling, columns


class Problem(Protocol):
    """A loss. Penalties are given for each varying column, and are to be divided by `unit`."""

    @property
    def scaling(self) -> Scaling: ...

    @property
    def unit(self) -> float: ...

    def null(self) -> tuple[Floats, float]:
        """The minimum with no predictors, and the lasso penalty at which that is the answer."""

    def minimise(
        self, lasso: Floats, ridge: Floats, start: Floats, guess: Floats
    ) -> tuple[Floats, bool]:
        """The minimum, and whether it was reached. See `Quadratic.minimise`."""

    def coefficients(self, found: Floats) -> Floats:
        """On the data's own scale, as (sets of coefficients, 1 + columns)."""


@frozen(eq=False)
class Gaussian:
    """Least squares, on an outcome standardised from mean `centre` and deviation `unit`."""

    scaling: Scaling
    curvature: Curvature
    target: Floats
    centre: float
    unit: float

    @classmethod
    def of(cls, design: Design) -> Gaussian:
        y, weights = design.y, design.weights
        outcome = np.array([y])
        total, centre = centre_block(outcome, weights)
        unit = float(spreads(np.vecdot(outcome, outcome) / total, centre)[0]) or np.inf
        curvature: Curvature
        if is_wide(len(design.x.columns), design.x.height):
            scaling, columns = _standardised(design)
            root = columns[1:]
            root *= np.sqrt(unit_weights(design))
            curvature, target = Rooted(root), root @ outcome[0] / np.sqrt(total)
        else:
            moments = Moments.of([*arrays(design.x), y], weights)
            scaling = Scaling.of(moments.gram.diagonal()[:-1] / total, moments.means[:-1])
            rows = moments.gram[scaling.varying] / (total * scaling.deviations[:, None])
            curvature = Square(rows.take(scaling.varying, axis=1) / scaling.deviations)
            target = rows[:, -1]
        return cls(scaling, curvature, target / unit, centre[0], unit if unit < np.inf else 1.0)

    def null(self) -> tuple[Floats, float]:
        return np.zeros(len(self.target)), float(np.abs(self.target).max(initial=0))

    def minimise(
        self, lasso: Floats, ridge: Floats, start: Floats, guess: Floats
    ) -> tuple[Floats, bool]:
        if not self.target.any():
            return start, True
        ridge = np.maximum(ridge, _trace(1e-4 * _weakest(lasso)))
        return Quadratic(self.curvature, self.target, lasso, ridge).minimise(start, guess)

    def coefficients(self, found: Floats) -> Floats:
        return self.scaling.undo(self.centre, found[None] * self.unit)


@frozen(eq=False)
class Generalised:
    """A likelihood, minimised by Newton steps that each solve a penalised quadratic."""

    scaling: Scaling
    columns: Floats
    likelihood: Likelihood
    unit: float

    @classmethod
    def of(cls, design: Design, likelihood: Likelihood) -> Generalised:
        scores = np.broadcast_to(likelihood.null_scores()[:, None], likelihood.y.shape)
        variance = float(likelihood.at(scores).variances.max())
        unit = variance if variance > _NO_VARIANCE else 1.0
        scaled = evolve(likelihood, weights=likelihood.weights / unit)
        return cls(*_standardised(design), scaled, unit)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.likelihood.y), len(self.columns)

    def null(self) -> tuple[Floats, float]:
        start = np.zeros(self.shape)
        start[:, 0] = self.likelihood.null_scores()
        return start.ravel(), float(np.abs(self._pull(self._at(start))).max())

    def coefficients(self, found: Floats) -> Floats:
        sets = found.reshape(self.shape)
        own = self.scaling.undo(sets[:, 0], sets[:, 1:])
        if len(own) > 1:
            own[:, 0] -= own[:, 0].mean()
        return own

    def minimise(
        self, lasso: Floats, ridge: Floats, start: Floats, guess: Floats
    ) -> tuple[Floats, bool]:
        # Near separation the loss is as flat as the penalty is small, so both follow the penalty.
        strength = _weakest(lasso + ridge)
        tolerance = min(max(1e-6 * strength, _TIGHTEST), _TOLERANCE)
        lasso = self._flat(lasso, 0)
        ridge = self._flat(np.maximum(ridge, _trace(1e-6 * strength)), _FAINTEST_RIDGE)
        b, point, last = start, self._at(start), np.inf
        free, curvature = np.zeros(len(b), dtype=bool), None
        value = _objective(b, point, lasso, ridge)
        for _ in range(_MOST_STEPS):
            pull = self._pull(point)
            signs, faults = _violations(pull - ridge * b, lasso, b)
            worst = faults.max()
            if worst <= tolerance or last <= worst <= _STALLED * tolerance:
                break
            if curvature is None or worst > _GOOD_PROGRESS * last or faults[~free].any():
                free = (b != 0) | (np.abs(pull) >= _NEARLY_FREE * lasso)
                curvature = self._curvature(point, free)
            model = _approximation(curvature, pull[free], lasso[free], ridge[free], own := b[free])
            goal = np.zeros(len(b))
            goal[free] = model.improve(own, signs[free])
            if (lower := self._descend(b, value, goal, lasso, ridge)) is None:
                break
            (b, point, value), last = lower, worst
        return b, bool(worst <= _STALLED * tolerance)

    def _flat(self, penalties: Floats, intercepts: float) -> Floats:
        flat = np.full(self.shape, intercepts, dtype=np.float64)
        flat[:, 1:] = penalties
        return flat.ravel()

    def _at(self, b: Floats) -> Point:
        return self.likelihood.at(b.reshape(self.shape) @ self.columns)

    def _pull(self, point: Point) -> Floats:
        return np.ravel(point.residuals @ self.columns.T)

    def _curvature(self, point: Point, free: Array) -> Curvature:
        sets = [
            self.columns if own.all() else self.columns[own] for own in free.reshape(self.shape)
        ]
        count, rows = int(free.sum()), point.means.size
        check_matrix_fits(count, min(count, rows))
        if is_wide(count, rows):
            return Rooted(self.likelihood.hessian_root(point, sets))
        return Square(self.likelihood.hessian(point, sets))

    def _descend(
        self, b: Floats, before: float, goal: Floats, lasso: Floats, ridge: Floats
    ) -> tuple[Floats, Point, float] | None:
        for _ in range(_MOST_HALVINGS):
            there = self._at(goal)
            value = _objective(goal, there, lasso, ridge)
            if value <= before + _TIGHTEST * (1 + before):
                return goal, there, value
            goal = (goal + b) / 2
        return None


def _objective(b: Floats, point: Point, lasso: Floats, ridge: Floats) -> float:
    return float(point.loss + lasso.dot(np.abs(b)) + b.dot(ridge * b) / 2)


def _weakest(penalties: Floats) -> float:
    return float(penalties[penalties > 0].min()) if penalties.any() else 0.0


def _trace(wished: float) -> float:
    return min(max(wished, _FAINTEST_RIDGE), _TRACE_OF_RIDGE)


def _violations(pull: Floats, lasso: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The signs that coefficients have or would take, and how far each is from optimal (KKT)."""
    signs = np.sign(np.where(b, b, pull * (np.abs(pull) > lasso)))
    return signs, np.abs((pull - lasso * signs) * signs)


def _approximation(
    curvature: Curvature, pull: Floats, lasso: Floats, ridge: Floats, b: Floats
) -> Quadratic:
    # Damping keeps the system positive definite despite rounding, and vanishes at the minimum.
    damping = _DAMPING * curvature.size
    target = curvature.times(b) + damping * b + pull
    return Quadratic(curvature, target, lasso, ridge + damping)
