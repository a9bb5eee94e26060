"""Functions of one number at a time, which can be undone when they are applied to the outcome."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import polars as pl
from attrs import field, frozen

from foldwise.core.errors import DataError, counted, warn
from foldwise.core.protocols import Learned, Rescaling
from foldwise.core.table import Table
from foldwise.core.values import Floats
from foldwise.recipes.columnwise import each
from foldwise.recipes.learned import terms_frame
from foldwise.recipes.training import Training


class Curve(ABC):
    """A monotone function. `cure` tells the user what to do about values outside its domain."""

    __slots__ = ()
    cure: ClassVar[str] = ""

    @abstractmethod
    def forward(self, x: Floats) -> Floats: ...

    @abstractmethod
    def inverse(self, y: Floats) -> Floats:
        """Beyond what `forward` can give, this is its limit there, so that order is kept."""


def _check_defined(x: Floats, y: Floats, name: str, cure: str, *, finite: bool) -> None:
    """Refuse NaN made of real values, which would pass for missing, and report new infinities."""
    bad = np.flatnonzero(~np.isfinite(y))
    before, after = x[bad], y[bad]
    undefined = before[np.isnan(after) & ~np.isnan(before)]
    infinite = before[np.isinf(after) & np.isfinite(before)]
    if len(undefined):
        raise DataError(
            f"It is not defined for {counted(len(undefined), 'value')} of {name!r}, such as "
            f"{undefined[0]:g}. {cure}"
        )
    if len(infinite):
        news = f"{counted(len(infinite), 'value')} of {name!r} infinite, such as {infinite[0]:g}."
        if finite:
            raise DataError(f"It would make {news} {cure}")
        warn(f"A step made {news} {cure}")


def _computed(curve: Curve, x: Floats) -> tuple[Floats, bool]:
    """The curve's values, and whether they are all finite."""
    with np.errstate(all="ignore"):
        y = curve.forward(x)
    return y, bool(np.isfinite(y).all())


def _forward(curve: Curve, outcome: str, x: Floats) -> Floats:
    y, finite = _computed(curve, x)
    if not finite:
        _check_defined(x.ravel(), y.ravel(), outcome, curve.cure, finite=True)
    return y


def _inverse(curve: Curve, name: str, y: Floats) -> Floats:
    with np.errstate(all="ignore"):
        x = curve.inverse(y)
    if lost := int(np.count_nonzero(np.isinf(x) & np.isfinite(y))):
        warn(
            f"{counted(lost, 'prediction')} lay beyond what any finite {name!r} is transformed "
            "to, and became infinite. Try a milder transformation of the outcome."
        )
    return x


@frozen(eq=False)
class Transformed(Learned):
    """A curve for each column. `about` holds the other columns of `tidy`."""

    curves: Mapping[str, Curve]
    outcome: str | None
    undo: bool
    about: Mapping[str, Any] = field(factory=dict)

    @classmethod
    def alike(
        cls, train: Training, terms: object, curve: Curve, undo: bool, **about: Any
    ) -> Transformed:
        names = train.numeric(terms, outcome=True)
        return cls(dict.fromkeys(names, curve), train.outcome_among(names), undo, about)

    def apply(self, table: Table) -> Table:
        curves, made = self.curves, {}
        found = each(lambda n: _computed(curves[n], table.numbers(n)), curves, table.height)
        for name, (y, finite) in zip(curves, found, strict=True):
            if not finite:
                x = table.numbers(name)
                _check_defined(x, y, name, curves[name].cure, finite=name == self.outcome)
            made[name] = y
        return table.replace(made)

    def rescaling(self) -> Rescaling | None:
        if self.outcome not in self.curves or self.outcome is None:
            return None
        known = self.curves[self.outcome], self.outcome
        forward = functools.partial(_forward, *known)
        return Rescaling(forward, functools.partial(_inverse, *known), self.undo)

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.curves, **self.about)
