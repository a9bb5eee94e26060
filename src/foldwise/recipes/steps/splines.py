"""Steps that replace a numeric column by a basis of curves."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import frozen

from foldwise.core.checks import Count, checked
from foldwise.core.display import numbered
from foldwise.core.errors import DataError, SpecError
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Floats
from foldwise.recipes.columnwise import blocks
from foldwise.recipes.learned import Derived, Made, check_room
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import among, step
from foldwise.recipes.training import Training

__all__ = ["step_bs", "step_ns", "step_poly", "step_spline_b", "step_spline_natural"]

# Gives an array of (curves, rows).
Curves = Callable[[Floats], Floats]
Knots = tuple[float, ...]


@frozen(eq=False)
class Polynomials:
    """Orthonormal on some points, by the three-term recurrence, without the constant."""

    centres: tuple[float, ...]
    norms: tuple[float, ...]

    @classmethod
    def on(cls, x: Floats, degree: int) -> Polynomials:
        centres, norms = [], [float(np.sqrt(len(x)))]
        before, current, spare = np.zeros((3, len(x)))
        current += 1 / norms[0]
        for _ in range(degree):
            centres.append(float(np.multiply(x, current, out=spare) @ current))
            np.subtract(x, centres[-1], out=spare)
            spare *= current
            before *= norms[-1]
            spare -= before
            norms.append(float(np.linalg.norm(spare)))
            spare /= norms[-1]
            before, current, spare = current, spare, before
        return cls(tuple(centres), tuple(norms))

    def __call__(self, x: Floats) -> Floats:
        made = np.empty((len(self.centres), len(x)))
        for part in blocks(len(x), len(made)):
            self._fill(made[:, part], x[part])
        return made

    def _fill(self, made: Floats, x: Floats) -> None:
        before: Any = 0.0
        current: Any = 1 / self.norms[0]
        for row, centre, last, norm in zip(
            made, self.centres, self.norms, self.norms[1:], strict=False
        ):
            np.subtract(x, centre, out=row)
            row *= current
            row -= last * before
            row /= norm
            before, current = current, row


@frozen(eq=False)
class _Splines:
    """Combinations of B-splines. Natural ones go on in straight lines beyond the outer knots."""

    knots: Floats
    weights: Floats
    degree: int
    natural: bool = False

    def __call__(self, x: Floats) -> Floats:
        from scipy.interpolate import BSpline

        spline = BSpline.construct_fast(self.knots, self.weights, self.degree)
        inside = np.clip(x, self.knots[0], self.knots[-1]) if self.natural else x
        made = spline(inside)
        if len(beyond := np.flatnonzero(np.abs(x - inside) > 0)):
            made[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
        return np.ascontiguousarray(made.T)


def _knots(train: Training, name: str, count: int, degree: int, given: Knots) -> Floats:
    """`count` inner knots, at quantiles unless given, between the training ends repeated."""
    low, *inner, high = train.quantiles(name, np.linspace(0, 1, count + 2))
    if not low < high:
        raise DataError(f"It needs {name!r} to vary in the training rows. Use step_zv() first.")
    if outside := [knot for knot in given if not low < knot < high]:
        raise DataError(
            f"It needs knots inside the training range of {name!r}, {low:g} to {high:g}, but got "
            f"{outside[0]:g}."
        )
    # As in R, quantiles that fall on an end move an eighth of the way to the next one.
    between = [knot for knot in inner if low < knot < high]
    first, last = min(between, default=high), max(between, default=low)
    moved = given or np.clip(inner, low + (first - low) / 8, high - (high - last) / 8)
    return np.concatenate([[low] * (degree + 1), np.sort(moved), [high] * (degree + 1)])


def _given_knots(options: Mapping[str, Any] | None) -> Knots:
    knots = np.ravel((options or {}).get("knots", ())).tolist()
    return tuple(checked(knot, float, "It", "knots") for knot in knots)


def _b_splines(
    train: Training, size: int, degree: int, complete: bool, name: str, knots: Knots = ()
) -> _Splines:
    if (count := size - degree - complete) < 0:
        raise SpecError(f"It needs `deg_free` to be at least {degree + complete}, but got {size}.")
    weights = np.ascontiguousarray(np.eye(count + degree + 1)[:, 0 if complete else 1 :])
    return _Splines(_knots(train, name, count, degree, knots), weights, degree)


def _natural_splines(
    train: Training, size: int, complete: bool, name: str, knots: Knots = ()
) -> _Splines:
    from scipy.interpolate import BSpline

    cubic = _b_splines(train, max(size, 1 + complete) + 2, 3, complete, name, knots)
    bends = BSpline(cubic.knots, cubic.weights, 3)(cubic.knots[[0, -1]], nu=2)
    straight = np.linalg.qr(bends.T, mode="complete").Q[:, 2 : 2 + size]
    return _Splines(cubic.knots, cubic.weights @ straight, 3, natural=True)


def _powers(degree: int, x: Floats) -> Floats:
    made = np.empty((degree, len(x)))
    made[0] = x
    for lower, higher in itertools.pairwise(made):
        np.multiply(lower, x, out=higher)
    return made


def _polynomials(train: Training, degree: int, raw: bool, name: str) -> Curves:
    if raw:
        return functools.partial(_powers, degree)
    x = train.finite(name)
    if not train.has_distinct(name, degree + 1):
        raise DataError(
            f"It needs more than `degree` ({degree}) distinct training values, but {name!r} has "
            f"{len(np.unique(x))}. Lower the degree, or leave the column out."
        )
    return Polynomials.on(x, degree)


def _expanded(bases: Mapping[str, Curves], suffixes: list[str], table: Table) -> Made:
    for name, curves in bases.items():
        x = table.numbers(name)
        if np.isinf(x).any():
            raise DataError(
                f"It cannot take the infinite values in {name!r}. Use step_clip() first."
            )
        yield from zip((name + suffix for suffix in suffixes), curves(x), strict=True)


def _expansion(
    train: Training,
    terms: object,
    learn: Callable[[str], Curves],
    suffixes: list[str],
    keep: bool,
    **about: Any,
) -> Derived:
    names = train.numeric(terms)
    check_room(train.rows.height, len(names) * len(suffixes))
    make = functools.partial(_expanded, {name: learn(name) for name in names}, suffixes)
    return Derived(names, make, keep, about)


def _whole(low: int, high: int) -> Tune:
    return Tune(low, high, whole=True, simpler="low")


@step(check=among("step_poly()", "options", ["raw"]), degree=_whole(1, 3))
def step_poly(
    train: Training,
    *terms: Term,
    degree: Count = 2,
    options: Mapping[str, bool] | None = None,
    keep_original_cols: bool = False,
) -> Derived:
    """Replace each column by polynomials that are orthonormal on the training rows.

    `options={"raw": True}` gives the plain powers instead.

    >>> (recipe("mpg ~ hp") >> step_poly("hp") >> prep(datasets.mtcars()) >> bake(None)).columns
    ['mpg', 'hp_poly_1', 'hp_poly_2']
    """
    learn = functools.partial(_polynomials, train, degree, bool(options and options.get("raw")))
    suffixes = [f"_poly_{i + 1}" for i in range(degree)]
    return _expansion(train, terms, learn, suffixes, keep_original_cols, degree=degree)


@step(check=among("step_ns()", "options", ["knots"]), deg_free=_whole(1, 15))
def step_ns(
    train: Training,
    *terms: Term,
    deg_free: Count = 2,
    options: Mapping[str, Any] | None = None,
    keep_original_cols: bool = False,
) -> Derived:
    """Replace each column by natural cubic splines, with knots at training quantiles.

    They are straight lines beyond the training range. `options={"knots": [...]}` places the inner
    knots, whose number then takes the place of `deg_free`.

    >>> (recipe("mpg ~ hp") >> step_ns("hp") >> prep(datasets.mtcars()) >> bake(None)).columns
    ['mpg', 'hp_ns_1', 'hp_ns_2']
    """
    knots = _given_knots(options)
    size = len(knots) + 1 if knots else deg_free
    learn = functools.partial(_natural_splines, train, size, False, knots=knots)
    return _expansion(train, terms, learn, numbered("_ns_", size), keep_original_cols)


@step(check=among("step_bs()", "options", ["knots"]), deg_free=_whole(3, 15), degree=_whole(1, 2))
def step_bs(
    train: Training,
    *terms: Term,
    deg_free: Count | None = None,
    degree: Count = 3,
    options: Mapping[str, Any] | None = None,
    keep_original_cols: bool = False,
) -> Derived:
    """Replace each column by B-splines, with knots at training quantiles.

    There are `deg_free` of them, and at least `degree`. Beyond the training range the outer
    polynomials go on, and can swing far. `options={"knots": [...]}` places the inner knots, whose
    number then takes the place of `deg_free`.

    >>> (recipe("mpg ~ hp") >> step_bs("hp") >> prep(datasets.mtcars()) >> bake(None)).columns
    ['mpg', 'hp_bs_1', 'hp_bs_2', 'hp_bs_3']
    """
    knots = _given_knots(options)
    size = len(knots) + degree if knots else max(deg_free or 0, degree)
    learn = functools.partial(_b_splines, train, size, degree, False, knots=knots)
    return _expansion(train, terms, learn, numbered("_bs_", size), keep_original_cols)


@step(deg_free=_whole(4, 15), degree=_whole(1, 3))
def step_spline_b(
    train: Training,
    *terms: Term,
    deg_free: Count = 10,
    degree: Count = 3,
    complete_set: bool = False,
    keep_original_cols: bool = False,
) -> Derived:
    """The basis of `step_bs`, named `<column>_<number>`. A `complete_set` sums to 1.

    >>> rec = recipe("mpg ~ hp") >> step_spline_b("hp", deg_free=3)
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['mpg', 'hp_1', 'hp_2', 'hp_3']
    """
    learn = functools.partial(_b_splines, train, deg_free, degree, complete_set)
    return _expansion(train, terms, learn, numbered("_", deg_free), keep_original_cols)


@step(deg_free=_whole(2, 15))
def step_spline_natural(
    train: Training,
    *terms: Term,
    deg_free: Count = 10,
    complete_set: bool = False,
    keep_original_cols: bool = False,
) -> Derived:
    """The basis of `step_ns`, named `<column>_<number>`. A `complete_set` spans the intercept too.

    R's step uses another basis of the same curves, so an unpenalised model predicts the same.

    >>> rec = recipe("mpg ~ hp") >> step_spline_natural("hp", deg_free=2)
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['mpg', 'hp_1', 'hp_2']
    """
    learn = functools.partial(_natural_splines, train, deg_free, complete_set)
    return _expansion(train, terms, learn, numbered("_", deg_free), keep_original_cols)
