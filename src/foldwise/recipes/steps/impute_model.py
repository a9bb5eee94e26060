"""Steps that fill gaps from the other columns of the same row."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.checks import Count
from foldwise.core.encoding import Indicators
from foldwise.core.errors import DataError
from foldwise.core.nominal import MISSING, Nominal
from foldwise.core.protocols import Learned
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Array, Floats, Ints, read_only
from foldwise.recipes.columnwise import mean, moments, standardize
from foldwise.recipes.learned import terms_frame
from foldwise.recipes.selectors import Term, all_date_predictors, all_predictors, has_type
from foldwise.recipes.step import step
from foldwise.recipes.steps.impute import Filled, as_floats, fill_by, filled_at
from foldwise.recipes.training import Training

__all__ = ["step_impute_knn", "step_impute_linear"]

_DISTANCES_AT_ONCE = 2**20
# On this grid every sum is exact, so ties between neighbours fall alike in every batch.
_GRID = 2.0**-32


def _helpers(train: Training, impute_with: Term | None) -> tuple[str, ...]:
    usable = all_predictors() - all_date_predictors() - has_type("other")
    return train.values(usable if impute_with is None else impute_with)


@frozen(eq=False)
class _Design:
    """Some columns as a centred and scaled matrix, in which a missing value is 0."""

    names: tuple[str, ...]
    indicators: Indicators
    center: Floats
    sd: Floats

    def matrix(self, table: Table) -> Floats:
        x = self.indicators.apply(table.select(self.names)).matrix()
        if np.isinf(x).any():
            raise DataError("It cannot impute from infinite values. Use step_clip() first.")
        return np.nan_to_num(standardize(x, self.center, self.sd), copy=False)


@frozen(eq=False)
class Regressed(Learned):
    """For each column, an intercept and then a coefficient for each column of the design."""

    design: _Design
    coefficients: Mapping[str, Floats]

    def apply(self, table: Table) -> Table:
        gaps = {name: table.missing(name) for name in self.coefficients}
        rows = np.flatnonzero(np.any(list(gaps.values()), axis=0))
        x = self.design.matrix(table.select(self.design.names).take(rows))
        filled = {
            name: filled_at(table, name, rows[own], (beta[0] + x @ beta[1:])[own])
            for name, beta in self.coefficients.items()
            if (own := gaps[name][rows]).any()
        }
        return as_floats(table.replace(filled), self.coefficients)

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.coefficients)


def _regression(x: Floats, y: Floats, rows: Array, used: Array) -> Floats:
    beta = np.zeros(1 + len(used))
    if rows.any():
        x, y = x.T[used].compress(rows, axis=1), y[rows]
        centre, level = x.mean(axis=1), mean(y)
        x -= centre[:, None]
        # The columns are standardised, so the cross products keep enough digits.
        slopes = np.linalg.lstsq(x @ x.T, x @ (y - level), rcond=1e-12)[0]
        beta[0], beta[1:][used] = level - centre @ slopes, slopes
    return read_only(beta)


@step()
def step_impute_linear(train: Training, *terms: Term, impute_with: Term | None = None) -> Regressed:
    """Fill missing numbers from a linear model on `impute_with`, by default the other predictors.

    The model learns from the complete training rows, or from all rows if too few are complete.
    A value of `impute_with` that is itself missing counts as its training mean.

    >>> data = pl.DataFrame({"x": [1, 2, 3, 4], "z": [10, 20, None, 40]})
    >>> round((recipe("~ .") >> step_impute_linear("z") >> prep(data) >> bake(None))["z"][2], 6)
    30.0
    """
    names, helpers, table = train.numeric(terms), _helpers(train, impute_with), train.table
    fill_by(train, names, mean)  # for its checks
    nominal = [name for name in helpers if table.kind(name) == "nominal"]
    indicators = Indicators.learn(table, nominal, "It", one_hot=False)
    numbers = indicators.apply(table.select(helpers))
    design = _Design(helpers, indicators, *moments(numbers.matrix()))
    x = design.matrix(table)
    complete = ~np.any([table.missing(name) for name in helpers], axis=0)
    coefficients = {}
    for name in names:
        known, used = ~table.missing(name), np.array([n != name for n in numbers.names], bool)
        rows = known & complete if np.count_nonzero(known & complete) > used.sum() else known
        coefficients[name] = _regression(x, table.numbers(name), rows, used)
    return Regressed(design, coefficients)


@frozen(eq=False)
class _Gower:
    """Absolute differences over the training range, and 0 or 1 for levels, averaged over the
    columns that both rows have."""

    numeric: tuple[str, ...]
    low: Floats
    span: Floats
    levels: Mapping[str, tuple[str, ...]]

    def points(self, table: Table) -> tuple[Floats, Floats]:
        """Scaled numbers and then codes, with 0 where missing; and 1 where not missing."""
        scaled = (table.matrix(self.numeric) - self.low) / np.where(
            self.span > 0, self.span, np.nan
        )
        codes = [table.nominal(name).codes_for(levels) for name, levels in self.levels.items()]
        x = np.column_stack(
            [
                (np.clip(scaled, -1e3, 1e3) / _GRID).round() * _GRID,
                *(np.where(own == MISSING, np.nan, own + 1) for own in codes),
            ]
        )
        there = (x == x).astype(np.float64, order="C")
        return np.ascontiguousarray(np.nan_to_num(x)), there

    def between(self, new: tuple[Floats, Floats], known: tuple[Floats, Floats]) -> Floats:
        from scipy.spatial.distance import cdist

        (a, has_a), (b, has_b), count = new, known, len(self.numeric)
        total = cdist(a[:, :count], b[:, :count], "cityblock")
        for j in range(count, a.shape[1]):
            total += a[:, j, None] != b[:, j]
        # Take out what the zeros that stand for missing values added.
        size_a, size_b = (np.hstack([np.abs(x[:, :count]), x[:, count:] != 0]) for x in (a, b))
        total -= np.hstack([size_a, 1 - has_a]) @ np.hstack([1 - has_b, size_b]).T
        shared = has_a @ has_b.T
        total[shared == 0] = np.inf
        return np.asarray(np.divide(total, shared, out=total))


@frozen(eq=False)
class Borrowed(Learned):
    """`donors` are the training values of the columns to fill; `points` are where they lie."""

    gower: _Gower
    points: tuple[Floats, Floats]
    donors: Table
    neighbors: int
    fallback: Filled

    def apply(self, table: Table) -> Table:
        gaps = {name: table.missing(name) for name in self.donors.names}
        rows = np.flatnonzero(np.any(list(gaps.values()), axis=0))
        filled = {}
        for name, (places, nearest) in self._nearest(table.take(rows)).items():
            filled[name] = filled_at(table, name, rows[places], self._pooled(name, nearest))
        averaged = [name for name in gaps if self.donors.kind(name) == "numeric"]
        return as_floats(self.fallback.apply(table.replace(filled, same_types=True)), averaged)

    def _nearest(self, table: Table) -> dict[str, tuple[Ints, Ints]]:
        """For each column, the rows that can be filled, and the donors of each."""
        known = {name: np.flatnonzero(~self.donors.missing(name)) for name in self.donors.names}
        gaps = {name: table.missing(name) for name in known if len(known[name])}
        found: dict[str, list[tuple[Ints, Ints]]] = {}
        x, there = self.gower.points(table)
        size = max(_DISTANCES_AT_ONCE // self.donors.height, 16)
        # Of equally near rows the earliest wins.
        lateness = np.linspace(0, _GRID / 2**8, self.donors.height)
        for start in range(0, table.height, size):
            part = slice(start, start + size)
            away = self.gower.between((x[part], there[part]), self.points)
            away += lateness
            for name in gaps:
                rows, k = np.flatnonzero(gaps[name][part]), min(self.neighbors, len(known[name]))
                own = away[rows].take(known[name], axis=1)
                nearest = np.sort(own.argpartition(k - 1, axis=1)[:, :k], axis=1)
                near = np.isfinite(np.take_along_axis(own, nearest, 1)).all(axis=1)
                found.setdefault(name, []).append((start + rows[near], known[name][nearest[near]]))
        return {
            name: (np.concatenate([rows for rows, _ in parts]), np.vstack([k for _, k in parts]))
            for name, parts in found.items()
        }

    def _pooled(self, name: str, nearest: Ints) -> Array | Nominal:
        column = self.donors[name]
        values: Array = (
            column.codes if isinstance(column, Nominal) else self.donors.numbers(name)
        )[nearest]
        if self.donors.kind(name) == "numeric":
            # Rounding must not take the mean of equal values away from them.
            return np.asarray(values.mean(axis=1).clip(values.min(axis=1), values.max(axis=1)))
        votes = (values[:, :, None] == values[:, None, :]).sum(axis=2)
        modes = values[np.arange(len(values)), votes.argmax(axis=1)]
        return Nominal(modes, column.levels) if isinstance(column, Nominal) else modes

    def tidy(self) -> pl.DataFrame:
        helpers = [*self.gower.numeric, *self.gower.levels]
        pairs = [(name, other) for name in self.donors.names for other in helpers if other != name]
        predictors = [other for _, other in pairs]
        return terms_frame((n for n, _ in pairs), predictors=predictors, neighbors=self.neighbors)


@step(neighbors=Tune(1, 10, whole=True, simpler="high"))
def step_impute_knn(
    train: Training, *terms: Term, neighbors: Count = 5, impute_with: Term | None = None
) -> Borrowed:
    """Fill missing values with the mean, or the commonest level, of the nearest training rows.

    Distance is Gower's, over `impute_with` (by default the other predictors) with their training
    ranges. A row that shares no column with enough donors gets the training mean or mode. The
    training rows are kept, and time grows with their number times that of the rows to fill.

    >>> data = pl.DataFrame({"x": [1, 2, 3, 9], "z": [10, None, 20, 90]})
    >>> (recipe("~ .") >> step_impute_knn("z", neighbors=2) >> prep(data) >> bake(None))["z"][1]
    15.0
    """
    names, helpers, table = train.values(terms), _helpers(train, impute_with), train.table
    levels = {n: table.nominal(n).levels for n in helpers if table.kind(n) == "nominal"}
    numeric = tuple(name for name in helpers if name not in levels)
    x = train.matrix(numeric)
    low = np.fmin.reduce(x, axis=0)
    gower = _Gower(numeric, low, np.fmax.reduce(x, axis=0) - low, levels)
    flags = tuple(name for name in names if table.kind(name) == "logical")
    means = fill_by(train, names, mean).values
    fallback = Filled({**means, **{name: float(float(means[name]) > 0.5) for name in flags}})
    donors = table.select(names).take(np.arange(table.height))
    return Borrowed(gower, gower.points(table), donors, neighbors, fallback)
