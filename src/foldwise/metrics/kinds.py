"""Kinds of metric as values: which modes, which predictions, and how to read them from columns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve, field, frozen

from foldwise.core.errors import ArgumentError, DataError, listed
from foldwise.core.modes import Request, Task
from foldwise.core.supervised import NUMERIC, REGRESSION
from foldwise.core.values import NO_ARGS, Args, Array, Floats

Columns = Sequence[pl.Series]


@frozen(eq=False)
class Reading:
    """Columns as a kernel takes them: `truth` and `estimate` have the rows on their first axis.

    `options` are those of the metric that the columns themselves settle.
    """

    task: Task
    truth: Array
    estimate: Array
    options: Args = NO_ARGS


@frozen
class Variant:
    """One number that a metric gives: `labels` set it apart, and `args` go to the kernel."""

    request: Request
    labels: Args = field(default=NO_ARGS, converter=Args)
    args: Args = field(default=NO_ARGS, converter=Args)


@frozen
class Always:
    """The variants of a kind that gives one number, from one type of prediction."""

    request: Request

    def __call__(self, options: Args, where: str) -> Sequence[Variant]:
        return (Variant(self.request),)


def _as_written(truth: Any) -> Any:
    return truth


@frozen(repr=False)
class Kind:
    """What a family of metrics scores.

    `variants(options, where)` lists the numbers that one metric gives. `read(truth, estimate,
    options, where)` checks a frame's columns and turns them into arrays, with NaN or a negative
    code where a value is missing. `usual` matches the names of the columns to read when the caller
    gives none. `options` are those that all metrics of the kind take, with their annotations.
    In a set of several kinds, one that is `by_keyword` gets the column given as `estimate=`.
    `truth_names` turns the kind's own way to write the truth into names of columns. `answers` is
    the option that names the truth's column, for a mode whose formula cannot.
    """

    name: str
    modes: frozenset[str]
    variants: Callable[[Args, str], Sequence[Variant]]
    read: Callable[[Columns, Columns, Args, str], Reading]
    usual: str
    options: Mapping[str, Any] = field(factory=dict, eq=False)
    by_keyword: bool = True
    truth_names: Callable[[Any], Any] = _as_written
    answers: str | None = None

    def __repr__(self) -> str:
        return self.name

    def reading(self, read: Callable[[Columns, Columns, Args, str], Reading]) -> Kind:
        """The same kind, with another way to read columns."""
        return evolve(self, read=read)


def gaps(values: Array, row_axis: int = 0) -> Array:
    """Which rows have a missing value. Integers are class codes, negative where missing."""
    missing = np.isnan(values) if values.dtype.kind == "f" else values < 0
    return np.asarray(missing.any(axis=tuple(range(row_axis + 1, values.ndim))))


def has_gaps(values: Array) -> bool:
    """`gaps(values).any()`, in one pass: a minimum is NaN if any value is."""
    least = np.minimum.reduce(values, axis=None, initial=0)
    return bool(least != least if values.dtype.kind == "f" else least < 0)


def only(columns: Columns, role: str, where: str) -> pl.Series:
    if len(columns) != 1:
        names = listed(column.name for column in columns)
        raise ArgumentError(f"{where} needs one column as its {role}, but got {names}.")
    return columns[0]


def numbers(column: pl.Series, where: str, advice: str = "") -> Floats:
    if not (column.dtype.is_numeric() or column.null_count() == len(column)):
        raise DataError(
            f"{where} needs numbers in {column.name!r}, but got {column.dtype}. {advice}".strip()
        )
    return (column if column.dtype == pl.Float64 else column.cast(pl.Float64)).to_numpy()


def _read_numbers(truth: Columns, estimate: Columns, options: Args, where: str) -> Reading:
    actual, predicted = only(truth, "truth", where), only(estimate, "estimate", where)
    advice = "For classes, use a metric such as accuracy or roc_auc."
    return Reading(
        Task(REGRESSION, (actual.name,)),
        numbers(actual, where, advice),
        numbers(predicted, where, advice),
    )


NUMBERS = Kind("numeric", frozenset({REGRESSION.name}), Always(NUMERIC), _read_numbers, r"\.pred")
