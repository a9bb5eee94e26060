"""Cox's model for censored times."""

from foldwise.core.censored import CENSORED
from foldwise.core.checks import NonNegative, Proportion
from foldwise.core.tuning import Tune
from foldwise.models.spec import model

__all__ = ["proportional_hazards"]


@model(
    space=("penalty", "mixture"),
    penalty=Tune(1e-10, 1.0, log=True, simpler="high"),
    mixture=Tune(0.05, 1.0, simpler="high"),
)
def proportional_hazards(
    *,
    penalty: NonNegative | None = None,
    mixture: Proportion | None = None,
    mode: str | None = CENSORED.name,
    engine: str = "survival",
) -> None:
    """Cox regression for `Surv(time, status)`: unpenalised ("survival"), or "glmnet".

    Coefficients are log hazard ratios. Tied times are handled as R's packages do, by Efron's rule
    in "survival" and Breslow's in "glmnet"; the engine argument `ties` chooses the other.
    `penalty` and `mixture` are as in `linear_reg`. Neither engine needs an extra.

    >>> cox = proportional_hazards() >> fit("Surv(time, status) ~ rx", datasets.rats())
    >>> tidy(cox)["estimate"].round(3).to_list()
    [0.714]
    """
