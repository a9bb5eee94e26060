"""Steps that shift and stretch numeric columns."""

import functools
import itertools
from typing import Literal

import numpy as np
import polars as pl
from attrs import field, frozen

from foldwise.core.errors import SpecError
from foldwise.core.protocols import Learned, Rescaling
from foldwise.core.table import Table
from foldwise.core.values import Floats, read_only
from foldwise.recipes.columnwise import blocks, each, standardize
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_center", "step_normalize", "step_range", "step_scale"]


def _zero_for_nan(values: Floats) -> Floats:
    return read_only(np.where(np.isnan(values), 0, values))


def _affine(shift: float, factor: float, offset: float, values: Floats) -> Floats:
    return (values - shift) * factor + offset


@frozen(eq=False)
class Rescaled(Learned):
    """`(x - shift) / spread + offset`, kept within `limits`. A spread of 0 gives `offset`."""

    terms: tuple[str, ...]
    # A column with no training values has no statistics, and counts as the constant 0.
    shift: Floats = field(converter=_zero_for_nan)
    spread: Floats = field(converter=_zero_for_nan)
    statistics: dict[str, Floats]
    outcome: str | None
    undo: bool
    offset: float = 0.0
    limits: tuple[float, float] | None = None

    def apply(self, table: Table) -> Table:
        # Memory that was freed in small pieces is reused, where one large matrix would add to it.
        parts = blocks(len(self.terms), table.height)
        made = each(functools.partial(self._rescaled, table), parts, table.height)
        return table.replace(dict(zip(self.terms, itertools.chain(*made), strict=True)))

    def _rescaled(self, table: Table, part: slice) -> Floats:
        """Some of the terms, as an array of (columns, rows)."""
        x = standardize(table.matrix(self.terms[part]), self.shift[part], self.spread[part])
        if self.offset:
            x += self.offset
        if self.limits:
            # Clipping the outcome could not be undone.
            free = np.array([name == self.outcome for name in self.terms[part]], dtype=bool)
            np.clip(x, *self.limits, out=x, where=~free)
        return x.T

    def rescaling(self) -> Rescaling | None:
        if self.outcome is None:
            return None
        j = self.terms.index(self.outcome)
        shift, spread = float(self.shift[j]), float(self.spread[j])
        forward = functools.partial(_affine, shift, 1 / spread if spread else 0.0, self.offset)
        return Rescaling(forward, functools.partial(_affine, self.offset, spread, shift), self.undo)

    def tidy(self) -> pl.DataFrame:
        frame = pl.DataFrame({"terms": pl.Series(self.terms, dtype=pl.String), **self.statistics})
        if "sd" not in self.statistics:
            return frame
        return frame.unpivot(index="terms", variable_name="statistic")


@step()
def step_center(train: Training, *terms: Term, undo: bool = True) -> Rescaled:
    """Subtract each column's training mean.

    Missing values do not count towards the mean, and stay missing. On the outcome it is undone at
    prediction, unless `undo=False`.

    >>> data = pl.DataFrame({"x": [1, None, 5]})
    >>> (recipe("~ x") >> step_center("x") >> prep(data) >> bake(None))["x"].to_list()
    [-2.0, None, 2.0]
    """
    names = train.numeric(terms, outcome=True)
    mean, _ = train.moments(names)
    return Rescaled(
        names, mean, np.ones(len(names)), {"value": mean}, train.outcome_among(names), undo
    )


@step()
def step_scale(
    train: Training, *terms: Term, factor: Literal[1, 2] = 1, undo: bool = True
) -> Rescaled:
    """Divide each column by `factor` times its training standard deviation.

    A column that is constant in the training rows becomes 0.

    >>> data = pl.DataFrame({"x": [2.0, 4.0, 6.0]})
    >>> (recipe("~ x") >> step_scale("x") >> prep(data) >> bake(None))["x"].to_list()
    [1.0, 2.0, 3.0]
    """
    names = train.numeric(terms, outcome=True)
    mean, sd = train.moments(names)
    shift, spread = np.where(sd == 0, mean, 0.0), sd * factor
    return Rescaled(names, shift, spread, {"value": spread}, train.outcome_among(names), undo)


@step()
def step_normalize(train: Training, *terms: Term, undo: bool = True) -> Rescaled:
    """Give each column a training mean of 0 and a standard deviation of 1.

    A column that is constant in the training rows becomes 0.

    >>> data = pl.DataFrame({"x": [2.0, 4.0, 6.0]})
    >>> (recipe("~ x") >> step_normalize("x") >> prep(data) >> bake(None))["x"].to_list()
    [-1.0, 0.0, 1.0]
    """
    names = train.numeric(terms, outcome=True)
    mean, sd = train.moments(names)
    return Rescaled(names, mean, sd, {"mean": mean, "sd": sd}, train.outcome_among(names), undo)


@step()
def step_range(
    train: Training,
    *terms: Term,
    min: float = 0,
    max: float = 1,
    clipping: bool = True,
    undo: bool = True,
) -> Rescaled:
    """Map each column's training range onto `min` to `max`.

    New values outside it are clipped, unless `clipping=False`; the outcome never is. A column that
    is constant in the training rows becomes `min`.

    >>> prepped = recipe("~ x") >> step_range("x") >> prep(pl.DataFrame({"x": [10, 20]}))
    >>> bake(prepped, pl.DataFrame({"x": [15, 30]}))["x"].to_list()
    [0.5, 1.0]
    """
    if min >= max:
        raise SpecError(f"It needs `min` below `max`, but got {min} and {max}.")
    names = train.numeric(terms, outcome=True)
    x = train.matrix(names)
    low, high = read_only(np.fmin.reduce(x, axis=0)), read_only(np.fmax.reduce(x, axis=0))
    spread, limits = (high - low) / (max - min), (min, max) if clipping else None
    outcome = train.outcome_among(names)
    return Rescaled(names, low, spread, {"min": low, "max": high}, outcome, undo, min, limits)
