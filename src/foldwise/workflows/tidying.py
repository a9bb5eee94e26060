"""`tidy` and `glance` of a fit: its coefficients, and how well it fits its training rows."""

import math

import polars as pl

from foldwise.core.checks import OpenProportion
from foldwise.core.errors import SpecError
from foldwise.core.generics import tidy
from foldwise.core.protocols import Predictor
from foldwise.core.verbs import Subject, instance_of, verb
from foldwise.models.engine import EngineFit
from foldwise.models.engines.lm import LmFit
from foldwise.models.engines.summaries import SummarisedFit

__all__ = ["glance"]

Fit = Predictor | EngineFit
_FIT: Subject[Fit, Fit] = instance_of(Fit, "a fitted workflow")


@tidy.register(_FIT)
def _tidy(
    x: Fit, *, conf_int: bool = False, conf_level: OpenProportion = 0.95, exponentiate: bool = False
) -> pl.DataFrame:
    table = x.tidy()
    if conf_int:
        table = _with_intervals(table, x.engine_fit(), conf_level)
    if exponentiate:
        if not {"term", "estimate"} <= set(table.columns):
            raise SpecError("tidy() got exponentiate=True, but this model has no coefficients.")
        ratios = pl.selectors.by_name("estimate", "conf.low", "conf.high", require_all=False)
        table = table.with_columns(ratios.exp())
    return table


def _with_intervals(table: pl.DataFrame, fit: object, level: float) -> pl.DataFrame:
    from scipy.special import stdtrit

    if "std.error" not in table.columns or not isinstance(fit, EngineFit):
        raise SpecError(
            "tidy() got conf_int=True, but this model has no standard errors to make intervals "
            "from. Tidy its fits to bootstraps with map_splits(), and use int_pctl()."
        )
    # Only least squares estimates the variance, which is what makes t of z.
    freedom = fit.freedom if isinstance(fit, LmFit) else math.inf
    errors = table.get_column("robust.se", default=table["std.error"])
    reach = errors * stdtrit(freedom, (1 + level) / 2)
    ends = {"conf.low": table["estimate"] - reach, "conf.high": table["estimate"] + reach}
    return table.with_columns(**ends)


@verb(_FIT)
def glance(x: Fit) -> pl.DataFrame:
    """One row on how well an lm or glm fit describes its training rows: deviance, AIC and so on.

    Like the coefficients, it is on the scale that the model saw, after any step on the outcome.

    >>> round(glance(fit(linear_reg(), "mpg ~ wt", datasets.mtcars()))["r.squared"][0], 3)
    0.753
    """
    fit = x.engine_fit()
    if not isinstance(fit, SummarisedFit):
        raise SpecError(
            'glance() needs a fit by the engine "lm" or "glm". To score another model, use '
            "fit_resamples(), or a metric on what augment() gives."
        )
    return pl.DataFrame(dict(fit.glance())).fill_nan(None)
