"""Steps that make numbers of levels without looking at the outcome."""

import functools
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.core.checks import Count
from foldwise.core.display import numbered
from foldwise.core.encoding import Indicators, as_nominal, warn_of_new_levels
from foldwise.core.errors import ArgumentError, DataError
from foldwise.core.nominal import MISSING
from foldwise.core.protocols import Learned
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.recipes.learned import Derived, Made, check_room
from foldwise.recipes.lookup import Lookup, look_up, looked_up
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.steps.splines import Polynomials
from foldwise.recipes.training import Training

__all__ = ["step_dummy", "step_dummy_hash", "step_frequency", "step_integer"]

# Beyond this, rounding leaves the polynomials far from orthogonal.
_MOST_POLYNOMIAL_LEVELS = 30


def _contrasts(table: Table, name: str) -> Lookup:
    column = as_nominal(table, name)
    count = len(column.levels)
    if count > _MOST_POLYNOMIAL_LEVELS:
        raise DataError(
            f"It has polynomial contrasts for up to {_MOST_POLYNOMIAL_LEVELS} levels, but {name!r} "
            f"has {count}. Use step_integer() and then step_poly()."
        )
    places = np.arange(float(count))
    known = Polynomials.on(places, count - 1)(places) if count else np.empty((0, 0))
    counts = column.counts()
    average = known @ counts / max(counts.sum(), 1)
    return Lookup.of(
        column.levels, [f"{name}_{i}" for i in range(1, count)], known, average, np.nan
    )


def _contrasted(lookups: Mapping[str, Lookup], table: Table) -> Made:
    yield from look_up(lookups, table)
    present = {name: as_nominal(table, name).present() for name in lookups}
    warn_of_new_levels(
        {
            name: [new for new in present[name] if new not in own.levels]
            for name, own in lookups.items()
        }
    )


def _check_contrasts(*terms: Term, **given: object) -> None:
    if given.get("one_hot") is True and given.get("contrasts") == "poly":
        raise ArgumentError('step_dummy() takes one_hot=True or contrasts="poly", but not both.')


@step(check=_check_contrasts)
def step_dummy(
    train: Training,
    *terms: Term,
    one_hot: bool = False,
    contrasts: Literal["treatment", "poly"] = "treatment",
    keep_original_cols: bool = False,
) -> Learned:
    """Make a 0/1 column `<column>_<level>` for each level but the first (for all, with `one_hot`).

    A missing value is missing in each. A level never seen gets the training frequencies, with a
    warning. `contrasts="poly"` instead makes orthogonal polynomials in the order of the levels,
    named `<column>_1`, `<column>_2` and so on.

    >>> data = pl.DataFrame({"x": ["a", "b", "c"]})
    >>> (recipe("~ x") >> step_dummy("x") >> prep(data) >> bake(None)).columns
    ['x_b', 'x_c']
    """
    names = train.levelled(terms)
    if contrasts == "treatment":
        return Indicators.learn(train.table, names, "It", one_hot=one_hot, keep=keep_original_cols)
    lookups = {name: _contrasts(train.table, name) for name in names}
    about = {
        "terms": [name for name in names for _ in lookups[name].names],
        "columns": [str(i + 1) for name in names for i in range(len(lookups[name].names))],
    }
    return Derived(names, functools.partial(_contrasted, lookups), keep_original_cols, about)


def _hashed(names: Sequence[str], size: int, signed: bool, prefix: str, table: Table) -> Made:
    from sklearn.utils import murmurhash3_32

    for name in names:
        column = as_nominal(table, name)
        hashes = np.array([*map(murmurhash3_32, column.levels), 0], np.int64)[column.codes]
        gaps = np.flatnonzero(column.codes == MISSING)
        block = np.zeros((size, table.height), np.float64 if len(gaps) else np.int8)
        signs = np.where(hashes < 0, -1, 1) if signed else 1
        block[np.abs(hashes) % size, np.arange(table.height)] = signs
        if len(gaps):
            block[:, gaps] = np.nan
        yield from zip(numbered(f"{prefix}_{name}_", size), block, strict=True)


@step(
    num_terms=Tune(8, 256, log=True, whole=True, simpler="low"), signed=Tune(values=(True, False))
)
def step_dummy_hash(
    train: Training,
    *terms: Term,
    num_terms: Count = 32,
    signed: bool = True,
    prefix: str = "dummyhash",
    keep_original_cols: bool = False,
) -> Derived:
    """Send each level, seen before or not, to one of `num_terms` columns by a hash of its name.

    The hash is MurmurHash3, the same on every machine. With `signed`, it also says whether the
    level is 1 or -1 there, so that collisions tend to cancel.

    >>> rec = recipe("~ x") >> step_dummy_hash("x", num_terms=2)
    >>> (rec >> prep(pl.DataFrame({"x": ["a", "b", "c"]})) >> bake(None)).columns
    ['dummyhash_x_1', 'dummyhash_x_2']
    """
    names = train.levelled(terms)
    check_room(train.rows.height, len(names) * num_terms)
    make = functools.partial(_hashed, names, num_terms, signed, prefix)
    return Derived(names, make, keep_original_cols, {"value": signed, "num_terms": num_terms})


def _as_integers(lookups: Mapping[str, Lookup], table: Table) -> Made:
    for name, values in look_up(lookups, table):
        yield name, pl.Series(np.asarray(values), nan_to_null=True).cast(pl.Int64)


@step()
def step_integer(train: Training, *terms: Term, zero_based: bool = False) -> Derived:
    """Replace each level, or each distinct training value, by its position from 1.

    One never seen is 0. With `zero_based` they count from 0, and one never seen comes last.

    >>> prepped = recipe("~ x") >> step_integer("x") >> prep(pl.DataFrame({"x": ["a", "b"]}))
    >>> bake(prepped, pl.DataFrame({"x": ["b", "z"]}))["x"].to_list()
    [2, 0]
    """
    lookups = {}
    for name in train.values(terms):
        levels = as_nominal(train.table, name).levels
        places = np.arange(len(levels)) + (not zero_based)
        lookups[name] = Lookup.of(levels, [name], places, len(levels) if zero_based else 0, np.nan)
    return evolve(looked_up(lookups), make=functools.partial(_as_integers, lookups))


@step()
def step_frequency(train: Training, *terms: Term, normalize: bool = True) -> Derived:
    """Replace each level by its share of the training rows, or its count if not `normalize`.

    A level never seen is 0, and a missing value stays missing.

    >>> data = pl.DataFrame({"x": ["a", "a", "a", "b"]})
    >>> (recipe("~ x") >> step_frequency("x") >> prep(data) >> bake(None))["x"].to_list()
    [0.75, 0.75, 0.75, 0.25]
    """
    lookups = {}
    for name in train.levelled(terms):
        column = as_nominal(train.table, name)
        sizes = column.counts() / (train.rows.height if normalize else 1)
        lookups[name] = Lookup.of(column.levels, [name], sizes, 0, np.nan)
    return looked_up(lookups)
