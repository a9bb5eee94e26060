"""Steps that learn the power which makes each numeric column most nearly normal."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.checks import Count
from foldwise.core.errors import SpecError, listed, warn
from foldwise.core.values import Floats
from foldwise.recipes.elementwise import Curve, Transformed
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_boxcox", "step_yeojohnson"]

# As in R: how near a power must be to 0 or to a limit to count as it, and the search's tolerance.
_NEAR, _TOLERANCE = 1e-3, 1e-4


def _powered(logs: Floats, power: float) -> Floats:
    """`(x ** power - 1) / power`, from the logarithms of `x`."""
    if abs(power) < _NEAR:
        return logs
    y = logs * power
    np.expm1(y, out=y)
    y /= power
    return y


def _logs_from(y: Floats, power: float) -> Floats:
    return y if abs(power) < _NEAR else np.log1p(np.maximum(y * power, -1)) / power


@frozen
class _Unchanged(Curve):
    def forward(self, x: Floats) -> Floats:
        return x

    def inverse(self, y: Floats) -> Floats:
        return y


@frozen
class _BoxCox(Curve):
    power: float
    cure = "step_boxcox() needs positive values; step_yeojohnson() takes any."

    def forward(self, x: Floats) -> Floats:
        return _powered(np.log(x), self.power)

    def inverse(self, y: Floats) -> Floats:
        return np.exp(_logs_from(y, self.power))


@frozen
class _YeoJohnson(Curve):
    power: float

    def _by_sign(
        self, change: Callable[[Floats, float], Floats], sizes: Floats, x: Floats
    ) -> Floats:
        return np.where(x < 0, -change(sizes, 2 - self.power), change(sizes, self.power))

    def forward(self, x: Floats) -> Floats:
        return self._by_sign(_powered, np.log1p(np.abs(x)), x)

    def inverse(self, y: Floats) -> Floats:
        return np.copysign(np.expm1(np.abs(self._by_sign(_logs_from, np.abs(y), y))), y)


def _boxcox_loss(logs: Floats) -> Callable[[float], float]:
    """Minus the profile log-likelihood. Dividing by the geometric mean makes it a variance."""
    centred = logs - logs.mean()
    return lambda power: float(np.log(_powered(centred, power).var()))


def _yeojohnson_loss(x: Floats) -> Callable[[float], float]:
    up, down = np.log1p(x[x >= 0]), np.log1p(-x[x < 0])
    if not len(down):
        return _boxcox_loss(up)
    slope = 2 * (up.sum() - down.sum()) / len(x)

    def loss(power: float) -> float:
        above, below = _powered(up, power), _powered(down, 2 - power)
        mean = (above.sum() - below.sum()) / len(x)
        above, below = above - mean, below + mean
        return float(np.log(above @ above + below @ below) - power * slope)

    return loss


def _best_power(loss: Callable[[float], float], limits: Sequence[float]) -> float | None:
    from scipy.optimize import minimize_scalar

    with np.errstate(all="ignore"):
        found = minimize_scalar(loss, bounds=limits, options={"xatol": _TOLERANCE})
    return None if min(abs(found.x - limit) for limit in limits) <= _NEAR else float(found.x)


def _keeps_digits(curve: Curve, x: Floats) -> bool:
    """A strong negative power maps all large values to the same float."""
    ends = np.array([x.min(), x.max()])
    with np.errstate(all="ignore"):
        return np.allclose(curve.inverse(curve.forward(ends)), ends, rtol=1e-6, atol=0)


def _fit_powers(
    train: Training,
    terms: object,
    curve: Callable[[float], Curve],
    loss_for: Callable[[Floats], Callable[[float], float] | None],
    limits: Sequence[float],
    num_unique: int,
    undo: bool,
) -> Transformed:
    if len(limits) != 2 or limits[0] >= limits[1]:
        raise SpecError(f"It needs `limits` to be a lower and a higher power, but got {limits}.")
    names = train.numeric(terms, outcome=True)
    powers: dict[str, float | None] = {}
    for name in names:
        x = train.finite(name)
        loss = loss_for(x) if train.has_distinct(name, num_unique) else None
        power = _best_power(loss, limits) if loss else None
        powers[name] = power if power is not None and _keeps_digits(curve(power), x) else None
    curves = {name: _Unchanged() if p is None else curve(p) for name, p in powers.items()}
    about = {"value": pl.Series(list(powers.values()), dtype=pl.Float64)}
    return Transformed(curves, train.outcome_among(names), undo, about)


def _boxcox_loss_if_positive(x: Floats) -> Callable[[float], float] | None:
    return _boxcox_loss(np.log(x)) if x.min() > 0 else None


@step()
def step_boxcox(
    train: Training,
    *terms: Term,
    limits: Sequence[float] = (-5, 5),
    num_unique: Count = 5,
    undo: bool = True,
) -> Transformed:
    """Make positive columns as normal as a power can, by maximum likelihood.

    A column is left as it is, with a warning, if it has a value of 0 or less, fewer than
    `num_unique` values, or no usable power within `limits`. `tidy` gives the powers.

    >>> prepped = recipe("mpg ~ hp") >> step_boxcox("hp") >> prep(datasets.mtcars())
    >>> round(tidy(prepped, number=1)["value"][0], 2)
    0.09
    """
    learned = _fit_powers(train, terms, _BoxCox, _boxcox_loss_if_positive, limits, num_unique, undo)
    if left := [name for name, curve in learned.curves.items() if curve == _Unchanged()]:
        warn(
            f"{train.label} left {listed(left)} unchanged. It needs positive values, at least "
            f"{num_unique} distinct ones, and a power within `limits`. Try step_yeojohnson()."
        )
    return learned


@step()
def step_yeojohnson(
    train: Training,
    *terms: Term,
    limits: Sequence[float] = (-5, 5),
    num_unique: Count = 5,
    undo: bool = True,
) -> Transformed:
    """Like `step_boxcox`, for values of any sign.

    A column with fewer than `num_unique` values, or no usable power within `limits`, is left as it
    is, and `tidy` shows null for its power.

    >>> prepped = recipe("mpg ~ hp") >> step_yeojohnson("hp") >> prep(datasets.mtcars())
    >>> round(tidy(prepped, number=1)["value"][0], 2)
    0.09
    """
    return _fit_powers(train, terms, _YeoJohnson, _yeojohnson_loss, limits, num_unique, undo)
