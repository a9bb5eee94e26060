"""The "glm" engine: maximum likelihood by Newton's method.

The predictors are made orthonormal first, so that their scales and correlations cost no accuracy.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.errors import warn
from foldwise.core.modes import Request
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, Ints, read_only
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.coefficients import NUMBERS, arrays, linear_scores, wald_table
from foldwise.models.engines.least_squares import LeastSquares, least_squares
from foldwise.models.engines.likelihoods import (
    Likelihood,
    Point,
    Response,
    binomial,
    multinomial,
    poisson,
)
from foldwise.models.engines.moments import by_blocks
from foldwise.models.engines.own_arguments import unpenalised
from foldwise.models.engines.summaries import SummarisedFit, Summary, likelihood_summary
from foldwise.models.linear import logistic_reg, multinom_reg, poisson_reg

_MOST_STEPS = 100
_MOST_HALVINGS = 50
# Of the deviance. The step that gains this little is still taken, which doubles the digits.
_TOLERANCE = 1e-10
# At a finite optimum the last step barely moves a score. Under separation it moves some by 1.
_STILL_MOVING = 0.25
_DAMPING = 1e-14


@frozen(eq=False)
class GlmFit(SummarisedFit):
    """`coefficients` has a row for each of `classes` if there are any, of which the first is 0."""

    names: tuple[str, ...]
    coefficients: Floats
    kept: Ints
    errors: Floats
    response: Response
    classes: tuple[str, ...]
    summary: Summary

    def predict(self, x: Table, request: Request) -> Array:
        return self.response(linear_scores(x, self.coefficients))

    def tidy(self) -> pl.DataFrame:
        estimated = self.coefficients[-len(self.errors) :]
        table = wald_table(self.names, estimated, self.kept, self.errors, math.inf)
        if not self.classes:
            return table
        levels = np.repeat(self.classes[1:], len(self.names) + 1)
        return table.insert_column(0, pl.Series("y.level", levels))

    def glance(self) -> Summary:
        return dict(self.summary)


@frozen(eq=False)
class _Newton:
    """`basis` is (1 + columns, rows). The first `fixed` sets of coefficients stay at 0."""

    likelihood: Likelihood
    basis: Floats
    fixed: int

    def hessian(self, point: Point) -> Floats:
        columns = [self.basis[:0]] * self.fixed + [self.basis] * (len(point.means) - self.fixed)
        hessian = self.likelihood.hessian(point, columns)
        # Separation drives some curvatures to 0.
        hessian.flat[:: len(hessian) + 1] += _DAMPING * hessian.diagonal().max()
        return hessian

    def maximise(self) -> tuple[Floats, Point]:
        start = self.likelihood.null_scores()
        coefficients = np.zeros((len(start), len(self.basis)))
        coefficients[:, 0] = start - start[0] * self.fixed
        point = self.likelihood.at(coefficients @ self.basis)
        for _ in range(_MOST_STEPS):
            slope = point.residuals[self.fixed :] @ self.basis.T
            step = np.zeros_like(coefficients)
            step[self.fixed :].flat[:] = np.linalg.solve(self.hessian(point), slope.ravel())
            floor = _TOLERANCE * (point.loss + 0.1 / self.basis.shape[1])
            last = np.vdot(slope, step[self.fixed :]) < floor
            coefficients, point = self._descend(coefficients, step, point, floor)
            if last:
                self._warn_if_separated(step)
                return coefficients, point
        warn(
            f"The fit did not converge in {_MOST_STEPS} steps, so its coefficients are not the "
            'best. A small penalty, with engine="glmnet", makes the problem easier.'
        )
        return coefficients, point

    def _descend(
        self, coefficients: Floats, step: Floats, point: Point, slack: float
    ) -> tuple[Floats, Point]:
        for halvings in range(_MOST_HALVINGS):
            moved = coefficients + step / 2**halvings
            if (there := self.likelihood.at(moved @ self.basis)).loss <= point.loss + slack:
                return moved, there
        return coefficients, point

    def _warn_if_separated(self, step: Floats) -> None:
        if np.abs(step @ self.basis)[:, self.likelihood.weights > 0].max() > _STILL_MOVING:
            warn(
                "The predictors separate the outcome perfectly in some rows, so some coefficients "
                "have no finite best value: their estimates and standard errors mean little. "
                'Pool rare levels with step_other(), or use a penalty with engine="glmnet".'
            )


def _orthonormal(x: Table, solution: LeastSquares) -> tuple[Floats, Floats]:
    """A basis of (1 + kept columns, rows), and what maps its coefficients to the columns' own."""
    kept, means = solution.kept, solution.means[solution.kept]
    whitener = solution.whitener * math.sqrt(solution.total)
    basis, columns = np.ones((len(kept) + 1, x.height)), arrays(x)

    def whitened(rows: slice, block: Floats) -> tuple[slice, Floats]:
        block -= means[:, None]
        return rows, whitener.T @ block

    for rows, part in by_blocks(whitened, [columns[j] for j in kept], x.height):
        basis[1:, rows] = part
    back = np.eye(len(basis))
    back[0, 1:], back[1:, 1:] = -means @ whitener, whitener
    return basis, back


def _fit(
    likelihood_of: Callable[[Design], Likelihood], design: Design, candidates: Sequence[Settings]
) -> list[EngineFit]:
    solution = least_squares([*arrays(design.x), design.y], design.weights)
    likelihood = likelihood_of(design)
    basis, back = _orthonormal(design.x, solution)
    classes = tuple(map(str, design.classes)) if len(likelihood.y) > 1 else ()
    newton = _Newton(likelihood, basis, fixed=1 if classes else 0)
    found, point = newton.maximise()
    coefficients = np.zeros((len(found), len(design.x.columns) + 1))
    coefficients[:, np.append(0, solution.kept + 1)] = found @ back.T
    errors = _standard_errors(newton.hessian(point) * solution.total, back)
    summary = likelihood_summary(likelihood, point.loss, solution.total, errors)
    names, kept, response = design.x.names, solution.kept, likelihood.response
    fit = GlmFit(names, read_only(coefficients), kept, errors, response, classes, summary)
    return [fit] * len(candidates)


def _standard_errors(information: Floats, back: Floats) -> Floats:
    sets, size = len(information) // len(back), len(back)
    covariance = np.linalg.inv(information).reshape(sets, size, sets, size)
    variances = [np.vecdot(back @ covariance[k, :, k], back) for k in range(sets)]
    return read_only(np.sqrt(np.abs(variances)))


for _model, _mode, _likelihood in (
    (logistic_reg, "classification", binomial),
    (multinom_reg, "classification", multinomial),
    (poisson_reg, "regression", poisson),
):
    _model.engine("glm", [_mode], NUMBERS, check=unpenalised("glm"))(partial(_fit, _likelihood))
