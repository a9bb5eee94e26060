"""Steps that remove the columns that would tell a model little."""

import functools
import itertools
from typing import Annotated, Literal

import numpy as np

from foldwise.core.checks import NonNegative, Proportion, Within
from foldwise.core.nominal import Nominal
from foldwise.core.table import Column, Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Floats
from foldwise.recipes.learned import Removed
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_corr", "step_filter_missing", "step_lincomb", "step_nzv", "step_zv"]

# What is left of a column, relative to its length, below which R's `qr` calls it dependent.
_DEPENDENT = 1e-7


def varies(column: Column) -> bool:
    """Has it two different values that are not missing?"""
    if isinstance(column, Nominal):
        return bool(np.count_nonzero(column.counts()) > 1)
    if not isinstance(column, np.ndarray):
        return column.drop_nulls().n_unique() > 1
    if column.dtype.kind != "f":
        return bool(column.argmax() != column.argmin())
    first, last = column[0], column[-1]
    return bool(first < last or first > last or np.fmin.reduce(column) < np.fmax.reduce(column))


@step()
def step_zv(train: Training, *terms: Term) -> Removed:
    """Remove the columns that have only one value in the training rows, or none.

    >>> data = pl.DataFrame({"a": [1, 1, None], "b": [1, 2, 3]})
    >>> (recipe("~ .") >> step_zv(all_predictors()) >> prep(data) >> bake(None)).columns
    ['b']
    """
    columns = train.table.columns
    return Removed(tuple(name for name in train.select(terms) if not varies(columns[name])))


def _frequencies(table: Table, name: str) -> tuple[float, float]:
    """The top count over the next, and the number of distinct values for every 100 rows."""
    column = table[name]
    if isinstance(column, Nominal):
        counts = column.counts()
    elif isinstance(column, np.ndarray):
        counts = np.unique_counts(column[column == column]).counts
    else:
        counts = column.drop_nulls().unique_counts().to_numpy()
    distinct = np.count_nonzero(counts)
    if distinct < 2:
        return np.inf, 0.0
    second, first = np.partition(counts, -2)[-2:]
    return first / second, 100 * distinct / table.height


@step(freq_cut=Tune(5.0, 25.0, simpler="low"), unique_cut=Tune(0.0, 100.0, simpler="high"))
def step_nzv(
    train: Training,
    *terms: Term,
    freq_cut: NonNegative = 95 / 5,
    unique_cut: Annotated[float, Within(0, 100)] = 10,
) -> Removed:
    """Remove the columns that are constant or nearly so.

    One goes if its commonest value is over `freq_cut` times as common as the next, and its
    distinct values number at most `unique_cut` percent of the rows.

    >>> data = pl.DataFrame({"a": [0] * 39 + [1], "b": [0, 1] * 20})
    >>> (recipe("~ .") >> step_nzv(all_predictors()) >> prep(data) >> bake(None)).columns
    ['b']
    """

    def is_sparse(name: str) -> bool:
        ratio, percent = train.cached(("nzv", name), lambda: _frequencies(train.table, name))
        return ratio == np.inf or (ratio > freq_cut and percent <= unique_cut)

    return Removed(tuple(filter(is_sparse, train.select(terms))))


@step(threshold=Tune(0.05, 1.0, simpler="low"))
def step_filter_missing(train: Training, *terms: Term, threshold: Proportion = 0.1) -> Removed:
    """Remove the columns that are missing in more than a share `threshold` of the training rows.

    >>> data = pl.DataFrame({"a": [1, None], "b": [1, 2]})
    >>> (recipe("~ .") >> step_filter_missing("a", "b") >> prep(data) >> bake(None)).columns
    ['b']
    """

    def is_too_empty(name: str) -> bool:
        gaps = train.cached(("gaps", name), lambda: np.count_nonzero(train.table.missing(name)))
        return bool(gaps / train.rows.height > threshold)

    return Removed(tuple(filter(is_too_empty, train.select(terms))))


def _pearson(x: Floats) -> Floats:
    """For each pair of columns, over the rows that have both. It overwrites `x`."""
    gaps = np.isnan(x)
    x -= np.fmax.reduce(x, axis=0, initial=-np.inf)  # leaves a constant column at exactly 0
    if not gaps.any():
        x -= x.mean(axis=0)
        products = x.T @ x
        return np.asarray(products / np.sqrt(np.outer(products.diagonal(), products.diagonal())))
    x[gaps], there = 0, (~gaps).astype(np.float64)
    x -= there * (x.sum(axis=0) / np.maximum(there.sum(axis=0), 1))
    counts, sums, squares = there.T @ there, x.T @ there, (x * x).T @ there
    spreads = squares - sums**2 / counts
    spreads[spreads <= 1e-12 * squares] = np.nan  # constant on the rows that the pair shares
    return np.asarray((x.T @ x - sums * sums.T / counts) / np.sqrt(spreads * spreads.T))


def _rank_correlations(x: Floats, method: str) -> Floats:
    from scipy.stats import kendalltau, rankdata

    gaps = np.isnan(x)
    whole = ~np.asarray(gaps.any(axis=0)) & (method == "spearman")
    found = np.eye(len(whole))
    found[np.ix_(whole, whole)] = _pearson(rankdata(x[:, whole], axis=0))
    for i, j in itertools.combinations(range(len(whole)), 2):
        if not (whole[i] and whole[j]):
            pair = x[:, [i, j]][~(gaps[:, i] | gaps[:, j])]
            if len(pair) > 1 and method == "kendall":
                found[i, j] = found[j, i] = kendalltau(*pair.T).statistic
            elif len(pair) > 1:
                found[i, j] = found[j, i] = _pearson(rankdata(pair, axis=0))[0, 1]
    return found


def _correlations(train: Training, names: tuple[str, ...], use: str, method: str) -> Floats:
    """Absolute correlations, with 0 where there is none to be had."""
    x = train.matrix(names)
    if use == "complete.obs":
        x = x[~np.isnan(x).any(axis=1)]
    if len(x) < 2:
        return np.eye(len(names))
    with np.errstate(invalid="ignore", divide="ignore"):
        found = _pearson(x) if method == "pearson" else _rank_correlations(x, method)
    np.fill_diagonal(found, 1)
    return np.asarray(np.nan_to_num(np.abs(found)).clip(0, 1))


@step(threshold=Tune(0.0, 1.0, simpler="low"))
def step_corr(
    train: Training,
    *terms: Term,
    threshold: Proportion = 0.9,
    use: Literal["pairwise.complete.obs", "complete.obs"] = "pairwise.complete.obs",
    method: Literal["pearson", "spearman", "kendall"] = "pearson",
) -> Removed:
    """Remove one of each pair of columns whose absolute correlation is above `threshold`.

    The one that goes has the larger mean absolute correlation with all the selected columns, or
    else comes first. A constant column correlates with nothing, and stays.

    >>> rec = recipe("mpg ~ cyl + disp + qsec") >> step_corr(all_predictors(), threshold=0.8)
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['disp', 'qsec', 'mpg']
    """
    names = train.numeric(terms)
    if len(names) < 2:
        return Removed(())
    compute = functools.partial(_correlations, train, names, use, method)
    found = train.cached(("corr", names, use, method), compute)
    average = found.mean(axis=0).round(12)
    first, second = np.nonzero(np.triu(found > threshold, 1))
    gone = np.unique(np.where(average[second] > average[first], second, first))
    return Removed(tuple(names[j] for j in gone))


@step()
def step_lincomb(train: Training, *terms: Term) -> Removed:
    """Remove each column that is a linear combination of earlier ones, in the complete rows.

    >>> data = pl.DataFrame({"a": [1, 2, 4], "b": [0, 1, 7], "sum": [1, 3, 11]})
    >>> (recipe("~ .") >> step_lincomb(all_predictors()) >> prep(data) >> bake(None)).columns
    ['a', 'b']
    """
    names = train.numeric(terms)
    x = train.matrix(names)
    complete = ~np.isnan(x).any(axis=1)
    if not names or not complete.any():
        return Removed(())
    columns = np.asarray(np.linalg.qr(x if complete.all() else x[complete], mode="r")).T
    basis, rank, gone = np.empty_like(columns), 0, []
    for name, column in zip(names, columns, strict=True):
        rest = column
        for _ in range(2):  # the second pass removes what rounding left of the first
            rest = rest - basis[:rank] @ rest @ basis[:rank]
        if (length := np.linalg.norm(rest)) <= _DEPENDENT * np.linalg.norm(column):
            gone.append(name)
        else:
            basis[rank], rank = rest / length, rank + 1
    return Removed(tuple(gone))
