"""The "glmnet" engine: glmnet's objective, solved at each penalty that is asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.checks import NonNegative, checked
from foldwise.core.errors import ArgumentError, SpecError, counted, listed, suggest, warn
from foldwise.core.modes import Request
from foldwise.core.table import Table
from foldwise.core.threads import thread_limit, threads_for
from foldwise.core.tuning import Tune
from foldwise.core.values import Array, Floats, read_only
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.coefficients import NUMBERS, linear_scores, term_table
from foldwise.models.engines.elastic_net import Gaussian, Generalised, Problem
from foldwise.models.engines.likelihoods import Likelihood, Response, binomial, multinomial, poisson
from foldwise.models.engines.own_arguments import taking
from foldwise.models.engines.penalty_path import Path
from foldwise.models.linear import linear_reg, logistic_reg, multinom_reg, poisson_reg

_WHERE = "The 'glmnet' engine"
# numpy and scipy each bring a pool of threads, and on short calls the two get in each other's way.
_WORTH_THREADS = 10**10


@frozen(eq=False)
class GlmnetFit(EngineFit):
    """`coefficients` has one row, or one for each of `classes`, with the intercept first."""

    names: tuple[str, ...]
    coefficients: Floats
    penalty: float
    response: Response
    classes: tuple[str, ...]

    def predict(self, x: Table, request: Request) -> Array:
        return self.response(linear_scores(x, self.coefficients))

    def tidy(self) -> pl.DataFrame:
        table = term_table(self.names, self.coefficients).with_columns(penalty=self.penalty)
        if not self.classes:
            return table
        classes = np.repeat(self.classes, len(self.names) + 1)
        return table.insert_column(0, pl.Series("class", classes))


def check_glmnet(settings: Settings, **more: Any) -> None:
    taking("glmnet", standardize=bool, penalty_factor=Sequence | Mapping, **more)(settings)
    if settings["penalty"] is None:
        raise SpecError(
            f"{_WHERE} needs a `penalty`. Give a number, such as penalty=0.01, or penalty=tune()."
        )
    factors = settings.engine_args.get("penalty_factor", ())
    if not isinstance(factors, Tune):
        for factor in factors.values() if isinstance(factors, Mapping) else factors:
            if np.isinf(checked(factor, NonNegative, _WHERE, "penalty_factor")):
                raise ArgumentError(
                    f"{_WHERE} needs each `penalty_factor` to be finite. "
                    "Leave a column out with step_rm()."
                )


def _penalty_factors(given: Any, names: tuple[str, ...]) -> Floats:
    """One for each column, rescaled to a mean of 1 as glmnet's are."""
    if isinstance(given, Mapping):
        if unknown := [name for name in given if name not in names]:
            raise ArgumentError(
                f"{_WHERE} got a `penalty_factor` for {listed(unknown)}, which the model is not "
                f"given. {suggest(unknown[0], names)}"
            )
        given = [given.get(name, 1.0) for name in names]
    if len(given) != len(names):
        raise ArgumentError(
            f"{_WHERE} got {counted(len(given), 'value')} in `penalty_factor`, but "
            f"{counted(len(names), 'column')}: {listed(names)}. Give one for each, or a dict."
        )
    factors = np.array(given, dtype=np.float64)
    return factors / factors.mean() if factors.any() else factors


def _path(problem: Problem, design: Design, engine_args: Mapping[str, Any]) -> Path:
    scaling = problem.scaling
    factors = _penalty_factors(engine_args.get("penalty_factor", {}), design.x.names)
    # Penalising raw coefficients is penalising standardised ones, each by its own amount.
    units = 1.0 if engine_args.get("standardize", True) else scaling.deviations
    lasso = factors[scaling.varying] / units
    return Path(problem, lasso, lasso / units)


def _identity(scores: Floats) -> Floats:
    return np.asarray(scores[0])


def _gaussian(design: Design) -> tuple[Problem, Response]:
    return Gaussian.of(design), _identity


def _generalised(
    likelihood_of: Callable[[Design], Likelihood], design: Design
) -> tuple[Problem, Response]:
    likelihood = likelihood_of(design)
    return Generalised.of(design, likelihood), likelihood.response


def fit_path(
    pose: Callable[[Design], tuple[Problem, Response]],
    design: Design,
    candidates: Sequence[Settings],
) -> Iterator[EngineFit]:
    wanted = [(c["penalty"], 1.0 if c["mixture"] is None else c["mixture"]) for c in candidates]
    names, classes = design.x.names, tuple(map(str, design.classes))
    threads = threads_for(design.x.height * len(names) ** 2, _WORTH_THREADS)
    with thread_limit("blas", threads, after="scipy.linalg"):
        problem, response = pose(design)
        answers = _path(problem, design, candidates[0].engine_args).solve(wanted)
    for penalty, mixture in wanted:
        coefficients, reached = answers[penalty, mixture]
        if not reached:
            warn(
                f"{_WHERE} did not converge at penalty={penalty:g}, mixture={mixture:g}, so its "
                "coefficients are not the best. A larger penalty makes the problem easier."
            )
        own = classes if len(coefficients) > 1 else ()
        yield GlmnetFit(names, read_only(coefficients), penalty, response, own)


for _model, _mode, _pose in (
    (linear_reg, "regression", _gaussian),
    (logistic_reg, "classification", partial(_generalised, binomial)),
    (multinom_reg, "classification", partial(_generalised, multinomial)),
    (poisson_reg, "regression", partial(_generalised, poisson)),
):
    _register = _model.engine(
        "glmnet",
        [_mode],
        NUMBERS,
        shares=("penalty", "mixture"),
        refits=("mixture",),
        check=check_glmnet,
    )
    _register(partial(fit_path, _pose))
