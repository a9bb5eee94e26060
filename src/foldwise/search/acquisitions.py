"""How much a point is worth trying, given what the surrogate expects of it."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from attrs import frozen

from foldwise.core.checks import NonNegative, checked
from foldwise.core.values import Floats, Frozen

__all__ = ["conf_bound", "exp_improve", "prob_improve"]


@frozen(repr=False)
class Acquisition(Frozen):
    name: Literal["exp_improve", "prob_improve", "conf_bound"]
    amount: float

    def worth(self, mean: Floats, sd: Floats, best_by: Callable[[float], float]) -> Floats:
        """Higher is better. `best_by(margin)` is the loss that beats the best by that margin."""
        from scipy.special import ndtr

        if self.name == "conf_bound":
            return self.amount * sd - mean
        z = (best_by(self.amount) - mean) / sd
        if self.name == "prob_improve":
            return z
        return np.asarray(sd * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)))

    def __repr__(self) -> str:
        return f"{self.name}({self.amount:g})"


def exp_improve(trade_off: NonNegative = 0) -> Acquisition:
    """The expected improvement beyond `trade_off`, in the metric's units. More explores more.

    >>> bayes_search(acquisition=exp_improve(0.01))
    bayes_search(acquisition=exp_improve(0.01))
    """
    return Acquisition("exp_improve", checked(trade_off, NonNegative, "exp_improve()", "trade_off"))


def prob_improve(trade_off: NonNegative = 0) -> Acquisition:
    """The probability of improving by more than `trade_off`, in the metric's units.

    >>> prob_improve(0.01)
    prob_improve(0.01)
    """
    amount = checked(trade_off, NonNegative, "prob_improve()", "trade_off")
    return Acquisition("prob_improve", amount)


def conf_bound(kappa: NonNegative = 0.1) -> Acquisition:
    """The expected score, bettered by `kappa` standard deviations. "lcb" is `conf_bound(2)`.

    >>> conf_bound(kappa=1)
    conf_bound(1)
    """
    return Acquisition("conf_bound", checked(kappa, NonNegative, "conf_bound()", "kappa"))


NAMED = {"ei": exp_improve(), "lcb": conf_bound(2)}
AcquisitionLike = Literal["ei", "lcb"] | Acquisition
