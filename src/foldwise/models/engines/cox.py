"""The engines of `proportional_hazards`: Newton's method, and glmnet's path of penalties."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.censored import CENSORED
from foldwise.core.errors import listed, warn
from foldwise.core.modes import Request
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, read_only
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.coefficients import NUMBERS, arrays
from foldwise.models.engines.elastic_net import Generalised, Problem
from foldwise.models.engines.glmnet import GlmnetFit, check_glmnet, fit_path
from foldwise.models.engines.hazards import ProportionalFit
from foldwise.models.engines.least_squares import least_squares
from foldwise.models.engines.likelihoods import Point, Response
from foldwise.models.engines.own_arguments import taking, unpenalised
from foldwise.models.engines.partial_likelihood import PartialLikelihood, Ties
from foldwise.models.engines.rowwise import row_weights
from foldwise.models.survival import proportional_hazards

_MOST_STEPS, _MOST_HALVINGS = 25, 30
_TOLERANCE = 1e-10
# At a true maximum the next step is nothing. On the way to infinity it stays near 1.
_STILL_MOVING = 1e-3


@frozen(eq=False)
class Coefficients(EngineFit):
    """Log hazard ratios, NaN for a column that others determine. `about` are columns of `tidy`."""

    names: tuple[str, ...]
    estimates: Floats
    about: Mapping[str, Floats]

    def predict(self, x: Table, request: Request) -> Array:
        # Column by column: a matrix product may round equal rows differently and break their tie.
        scores = np.zeros(x.height)
        for estimate, column in zip(np.nan_to_num(self.estimates), arrays(x), strict=True):
            if estimate:
                scores += estimate * column
        return scores

    def tidy(self) -> pl.DataFrame:
        terms = pl.Series(self.names, dtype=pl.String)
        numbers = {"estimate": self.estimates, **self.about}
        return pl.DataFrame({"term": terms, **numbers}, nan_to_null=True)


def _centres(design: Design) -> Floats:
    """The row that risks are relative to. As in R, it has the means, but 0 for an indicator."""
    means = np.average(design.matrix, axis=0, weights=row_weights(design))
    return np.where(np.isin(design.matrix, (-1, 0, 1)).all(axis=0), 0.0, means)


def _with_baseline(coefficients: Coefficients, design: Design, ties: Ties) -> ProportionalFit:
    centres = design.cached("risk centres", lambda: _centres(design))
    centre = float(np.nan_to_num(coefficients.estimates) @ centres)
    return ProportionalFit.of(coefficients, design, ties, centre)


def _maximise(likelihood: PartialLikelihood, columns: Floats) -> tuple[Floats, Point, Floats]:
    """The coefficients, the likelihood there, and the inverse of its Hessian."""
    found = np.zeros(len(columns))
    point, settled = likelihood.at(np.zeros(likelihood.y.shape)), False
    for done in range(_MOST_STEPS + 1):
        inverse = np.linalg.pinv(likelihood.hessian(point, [columns]), hermitian=True)
        if settled or done == _MOST_STEPS:
            break
        step = inverse @ (columns @ point.residuals[0])
        slack = _TOLERANCE * abs(point.loss)
        for _ in range(_MOST_HALVINGS):
            if (there := likelihood.at((found + step)[None] @ columns)).loss <= point.loss + slack:
                break
            step /= 2
        else:
            break
        found, point, settled = found + step, there, point.loss - there.loss <= slack
    return found, point, np.asarray(inverse, np.float64)


def _wald_tests(estimates: Floats, errors: dict[str, Floats]) -> dict[str, Floats]:
    from scipy.special import ndtr

    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimates / errors.get("robust.se", errors["std.error"])
    return {**errors, "statistic": statistic, "p.value": 2 * ndtr(-np.abs(statistic))}


def _unpenalised(design: Design, ties: Ties) -> Coefficients:
    likelihood = PartialLikelihood.of(design, ties)
    names, weights = design.x.names, row_weights(design)
    # Rows censored before the first event say nothing, so a column must vary among the others.
    informative = likelihood.weights * (likelihood.sets.passed > 0)
    basis = least_squares([*arrays(design.x), design.y[:, 0]], informative)
    kept, whitener = basis.kept, basis.whitener
    centred = (design.matrix[:, kept] - basis.means[kept]).T
    columns = whitener.T @ centred
    found, point, inverse = _maximise(likelihood, columns)

    def of_all(of_kept: Floats) -> Floats:
        values = np.full(len(names), np.nan)
        values[kept] = of_kept
        return values

    to_own = whitener @ inverse
    onward = np.abs(to_own @ (columns @ point.residuals[0])) * np.ptp(centred, axis=1)
    if endless := [names[j] for j in kept[onward > _STILL_MOVING]]:
        warn(
            f"The coefficient of {listed(endless)} may be infinite, as when a group has no events. "
            'It stopped at a large value. A penalty keeps it finite: use engine="glmnet".'
        )
    errors = {"std.error": of_all(np.sqrt(np.abs(np.vecdot(to_own, whitener)) / weights.sum()))}
    # As in R, weights that cannot be counts of rows are sampling weights, and need a sandwich.
    if np.any(weights % 1 > 0):
        influence = to_own @ likelihood.score_residuals(point, columns)
        errors["robust.se"] = of_all(np.linalg.norm(influence, axis=1))
    estimates = read_only(of_all(whitener @ found))
    return Coefficients(names, estimates, _wald_tests(estimates, errors))


def _check(settings: Settings) -> None:
    taking("survival", ties=Ties)(settings)
    unpenalised("survival")(evolve(settings, engine_args={}))


@proportional_hazards.engine("survival", [CENSORED.name], NUMBERS, check=_check)
def fit_cox(design: Design, candidates: Sequence[Settings]) -> list[EngineFit]:
    ties = candidates[0].engine_args.get("ties", "efron")
    return [_with_baseline(_unpenalised(design, ties), design, ties)] * len(candidates)


class _Anchored(PartialLikelihood):
    """The path always fits an intercept, on which this likelihood does not depend. A term in the
    mean score holds it at 0, and leaves the centred predictors alone."""

    __slots__ = ()

    def at(self, scores: Floats) -> Point:
        point, mean = super().at(scores), float(self.weights @ scores[0])
        residuals = point.residuals - mean * self.weights
        return evolve(point, loss=point.loss + mean**2 / 2, residuals=residuals)

    def hessian(self, point: Point, columns: Sequence[Floats]) -> Floats:
        means = columns[0] @ self.weights
        return np.asarray(super().hessian(point, columns) + np.outer(means, means))


def _posed(ties: Ties, design: Design) -> tuple[Problem, Response]:
    likelihood = _Anchored.of(design, ties)
    return Generalised.of(design, likelihood), likelihood.response


@proportional_hazards.engine(
    "glmnet",
    [CENSORED.name],
    NUMBERS,
    shares=("penalty", "mixture"),
    refits=("mixture",),
    check=partial(check_glmnet, ties=Ties),
)
def fit_coxnet(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    ties = candidates[0].engine_args.get("ties", "breslow")
    for fit in fit_path(partial(_posed, ties), design, candidates):
        assert isinstance(fit, GlmnetFit)
        about = {"penalty": np.full(len(fit.names), fit.penalty)}
        yield _with_baseline(Coefficients(fit.names, fit.coefficients[0, 1:], about), design, ties)
