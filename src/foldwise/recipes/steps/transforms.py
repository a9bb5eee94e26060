"""Steps that put numeric columns through a fixed function."""

import math

import numpy as np
from attrs import frozen

from foldwise.core.checks import NonNegative, Positive
from foldwise.core.errors import ArgumentError, DataError, SpecError
from foldwise.core.values import Floats
from foldwise.recipes.elementwise import Curve, Transformed
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_inverse", "step_invlogit", "step_log", "step_logit", "step_sqrt"]


@frozen
class _Log(Curve):
    unit: float
    offset: float
    signed: bool
    cure = "Give step_log() an `offset` or `signed=True`, or use step_yeojohnson()."

    def forward(self, x: Floats) -> Floats:
        if self.signed:
            return np.asarray(np.sign(x) * np.log(np.abs(x).clip(1)) / self.unit)
        y = np.log(x + self.offset if self.offset else x)
        return y if self.unit == 1 else np.divide(y, self.unit, out=y)

    def inverse(self, y: Floats) -> Floats:
        return np.exp(y * self.unit) - self.offset


def _check_log(*terms: Term, base: object = None, **given: object) -> None:
    if base == 1:
        raise ArgumentError("step_log() needs a `base` other than 1.")
    if given.get("signed") is True and given.get("offset"):
        raise ArgumentError("step_log() takes `signed=True` or an `offset`, but not both.")


@step(check=_check_log)
def step_log(
    train: Training,
    *terms: Term,
    base: Positive = math.e,
    offset: float = 0,
    signed: bool = False,
    undo: bool = True,
) -> Transformed:
    """Take the logarithm of each column plus `offset`.

    A negative value is an error, and 0 gives minus infinity with a warning. `signed=True` gives
    `sign(x) * log(abs(x))`, and 0 between -1 and 1. On the outcome it is undone at prediction,
    unless `undo=False`.

    >>> data = pl.DataFrame({"x": [1, 4]})
    >>> (recipe("~ x") >> step_log("x", base=2) >> prep(data) >> bake(None))["x"].to_list()
    [0.0, 2.0]
    """
    learned = Transformed.alike(train, terms, _Log(math.log(base), offset, signed), undo, base=base)
    if signed and learned.outcome:
        raise SpecError(
            f"With signed=True it cannot be undone, so it cannot change the outcome "
            f"{learned.outcome!r}. Use step_yeojohnson()."
        )
    return learned


@frozen
class _Sqrt(Curve):
    cure = "step_yeojohnson() takes negative values."

    def forward(self, x: Floats) -> Floats:
        return np.sqrt(x)

    def inverse(self, y: Floats) -> Floats:
        return np.square(np.maximum(y, 0))


@step()
def step_sqrt(train: Training, *terms: Term, undo: bool = True) -> Transformed:
    """Take square roots.

    A negative value is an error. On the outcome, a negative prediction is undone to 0.

    >>> data = pl.DataFrame({"x": [4, 9]})
    >>> (recipe("~ x") >> step_sqrt("x") >> prep(data) >> bake(None))["x"].to_list()
    [2.0, 3.0]
    """
    return Transformed.alike(train, terms, _Sqrt(), undo)


def _logit(p: Floats) -> Floats:
    return np.log(p / (1 - p))


def _expit(x: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-x)))


@frozen
class _Logit(Curve):
    offset: float
    cure = "step_logit() needs values between 0 and 1; its `offset` moves 0 and 1 inside."

    def forward(self, x: Floats) -> Floats:
        if self.offset:
            x = np.where(x == 0, self.offset, np.where(x == 1, 1 - self.offset, x))
        return _logit(x)

    def inverse(self, y: Floats) -> Floats:
        return _expit(y)


@step()
def step_logit(
    train: Training, *terms: Term, offset: NonNegative = 0, undo: bool = True
) -> Transformed:
    """Turn proportions into log odds.

    Exactly 0 and 1 are first moved inwards by `offset`. A value outside them is an error.

    >>> data = pl.DataFrame({"p": [0.5]})
    >>> (recipe("~ p") >> step_logit("p") >> prep(data) >> bake(None))["p"].to_list()
    [0.0]
    """
    return Transformed.alike(train, terms, _Logit(offset), undo)


@frozen
class _InverseLogit(Curve):
    def forward(self, x: Floats) -> Floats:
        return _expit(x)

    def inverse(self, y: Floats) -> Floats:
        return _logit(np.clip(y, 0, 1))


@step()
def step_invlogit(train: Training, *terms: Term, undo: bool = True) -> Transformed:
    """Turn log odds into proportions.

    >>> data = pl.DataFrame({"x": [0.0]})
    >>> (recipe("~ x") >> step_invlogit("x") >> prep(data) >> bake(None))["x"].to_list()
    [0.5]
    """
    return Transformed.alike(train, terms, _InverseLogit(), undo)


@frozen
class _Reciprocal(Curve):
    """`side` is the sign of the branch that predictions are undone to."""

    offset: float
    side: float
    cure = "Give step_inverse() an `offset`."

    def forward(self, x: Floats) -> Floats:
        return 1 / (x + self.offset if self.offset else x)

    def inverse(self, y: Floats) -> Floats:
        return self.side / np.abs(np.maximum(self.side * y, 0)) - self.offset


@step()
def step_inverse(
    train: Training, *terms: Term, offset: float = 0, undo: bool = True
) -> Transformed:
    """Replace `x` by `1 / (x + offset)`.

    An outcome must lie on one side of `-offset`. A prediction that crosses to the other side is
    undone to infinity, with a warning.

    >>> data = pl.DataFrame({"x": [1, 3]})
    >>> (recipe("~ x") >> step_inverse("x", offset=1) >> prep(data) >> bake(None))["x"].to_list()
    [0.5, 0.25]
    """
    side = 1.0
    if outcome := train.outcome_among(train.numeric(terms, outcome=True)):
        shifted = train.table.numbers(outcome) + offset
        side = -1.0 if np.any(shifted < 0) else 1.0
        if undo and side < 0 and np.any(shifted > 0):
            raise DataError(
                f"The outcome {outcome!r} lies on both sides of {0 - offset:g}, so predictions "
                "could not be undone. Give an `offset` that moves it to one side."
            )
    return Transformed.alike(train, terms, _Reciprocal(offset, side), undo)
