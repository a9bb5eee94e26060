"""Steps that look for a pattern in text."""

import functools

import numpy as np
import polars as pl

from foldwise.core.errors import ArgumentError
from foldwise.core.table import Table
from foldwise.recipes.learned import Derived, Made
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_count", "step_regex"]


def _check_pattern(*terms: Term, pattern: object = None, **given: object) -> None:
    try:
        if isinstance(pattern, str):
            pl.Series([""]).str.contains(pattern)
    except pl.exceptions.ComputeError as error:
        raise ArgumentError(f"`pattern` is not a regular expression of polars: {error}") from None


def _found(name: str, pattern: str, result: str, table: Table) -> Made:
    column = table.nominal(name)
    found = pl.Series(column.levels, dtype=pl.String).str.contains(pattern).to_numpy()
    yield result, pl.Series(np.append(found, 0)[column.codes])


def _counted(name: str, pattern: str, result: str, normalize: bool, table: Table) -> Made:
    column = table.nominal(name)
    texts = pl.Series([*column.levels, None], dtype=pl.String)
    counts = texts.str.count_matches(pattern)
    values = counts / texts.str.len_chars().clip(1) if normalize else counts
    yield result, values.gather(column.codes)


@step(check=_check_pattern)
def step_regex(
    train: Training,
    *terms: Term,
    pattern: str = ".",
    result: str | None = None,
    keep_original_cols: bool = True,
) -> Derived:
    """Add a 0/1 column that says whether one text column matches `pattern`. Missing text does not.

    It is named `result`, or else by the pattern, which is written as for polars.

    >>> rec = recipe("~ x") >> step_regex("x", pattern="^car", result="car")
    >>> (rec >> prep(pl.DataFrame({"x": ["car (used)", "scarf"]})) >> bake(None))["car"].to_list()
    [1, 0]
    """
    name, result = train.one(terms, "terms", "nominal"), result or pattern
    make = functools.partial(_found, name, pattern, result)
    return Derived((name,), make, keep_original_cols, {"result": result})


@step(check=_check_pattern)
def step_count(
    train: Training,
    *terms: Term,
    pattern: str = ".",
    normalize: bool = False,
    result: str | None = None,
    keep_original_cols: bool = True,
) -> Derived:
    """Add a column that counts the matches of `pattern` in one text column.

    `normalize` divides by the number of characters. Missing text has a missing count.

    >>> rec = recipe("~ x") >> step_count("x", pattern="[aeiou]", result="vowels")
    >>> (rec >> prep(pl.DataFrame({"x": ["queue", "why"]})) >> bake(None))["vowels"].to_list()
    [4, 0]
    """
    name, result = train.one(terms, "terms", "nominal"), result or pattern
    make = functools.partial(_counted, name, pattern, result, normalize)
    return Derived((name,), make, keep_original_cols, {"result": result})
