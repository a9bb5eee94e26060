"""Splits that the user spells out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, DataError, counted, listed
from foldwise.core.frames import as_series
from foldwise.core.values import Ints
from foldwise.core.verbs import KEPT_FRAME, Subject, verb
from foldwise.splits.folds import repeated_folds
from foldwise.splits.split import APPARENT, Resamples, Split, as_resamples
from foldwise.splits.units import dense_ranks, quoted_column

__all__ = ["custom_cv", "make_splits", "manual_rset"]

Positions = Sequence[int] | Ints | pl.Series


def _positions(values: Any, side: str, height: int, where: str) -> Ints:
    rows = np.asarray(values)
    if not rows.size:
        raise ArgumentError(f"{where} needs at least one {side} row, but got none.")
    whole = rows.dtype.kind in "iu" or (rows.dtype.kind == "f" and (rows == np.floor(rows)).all())
    if rows.ndim != 1 or not whole:
        advice = " Turn a mask into positions with np.flatnonzero." if rows.dtype == bool else ""
        raise ArgumentError(
            f"{where} needs `{side}` to be row positions, but got {brief(values)}.{advice}"
        )
    if len(outside := rows[(rows < 0) | (rows >= height)]):
        raise ArgumentError(
            f"{where} needs `{side}` rows from 0 to {height - 1}, but got "
            f"{listed(outside.tolist())}. Rows are counted from 0."
        )
    return rows.astype(np.int64)


def checked_sides(
    height: int, analysis: Any, assessment: Any, where: str
) -> tuple[Ints | None, Ints | None]:
    """Both sides of a split from outside, with None for one that is just the other rows."""
    learned = _positions(analysis, "analysis", height, where)
    left = np.ones(height, dtype=bool)
    left[learned] = False
    rest = np.flatnonzero(left)
    held = _positions(rest if assessment is None else assessment, "assessment", height, where)
    if len(both := np.unique(held[~left[held]])):
        raise ArgumentError(
            f"{where} got {counted(len(both), 'row')} on both sides ({listed(both.tolist())}), so "
            "a model would be scored on rows that it learned from. For that, use apparent()."
        )
    if not np.array_equal(held, rest):
        return learned, held
    return (None, held) if (np.diff(learned) > 0).all() else (learned, None)


@verb(KEPT_FRAME)
def make_splits(
    data: pl.DataFrame, analysis: Positions, assessment: Positions | None = None
) -> Split:
    """One split from row positions, counted from 0. `assessment` defaults to the other rows.

    An analysis row may repeat, as in a bootstrap sample. No row may be on both sides.

    >>> make_splits(datasets.mtcars(), range(20))
    <Split Resample1: 20 analysis, 12 assessment, of 32 rows>
    """
    return Split(data, *checked_sides(data.height, analysis, assessment, "make_splits()"))


def _is_split_list(value: object) -> bool:
    # A list of text is the `ids` of a call that still waits for its splits.
    ids = isinstance(value, list | tuple) and value and isinstance(value[0], str)
    return isinstance(value, list | tuple | Resamples | Split) and not ids


SPLITS: Subject[Any, Any] = Subject("a list of splits", _is_split_list)


@verb(SPLITS)
def manual_rset(splits: Sequence[Split], ids: Sequence[str] | None = None) -> Resamples:
    """A split list from splits of one frame.

    Without `ids`, splits keep their own if these all differ, and are otherwise numbered.

    >>> cars = datasets.mtcars()
    >>> manual_rset([make_splits(cars, range(20)), make_splits(cars, range(10, 30))]).ids
    ('Resample1', 'Resample2')
    """
    made = as_resamples(splits, "manual_rset()").splits
    if ids is None:
        return Resamples(made)
    names = [str(id) for id in ids]
    if isinstance(ids, str) or not len(made) == len(names) == len(set(names)):
        raise ArgumentError(
            f"manual_rset() needs a different id for each of {counted(len(made), 'split')}, "
            f"but got {brief(ids)}."
        )
    if any(
        (split.id == APPARENT) != (id == APPARENT) for split, id in zip(made, names, strict=True)
    ):
        raise ArgumentError(
            f"manual_rset() needs the id {APPARENT!r} on the split from apparent(), and on no "
            "other: it is what keeps in-sample scores out of the averages."
        )
    return Resamples(tuple(evolve(split, id=id) for split, id in zip(made, names, strict=True)))


@verb(KEPT_FRAME)
def custom_cv(data: pl.DataFrame, folds: str | Sequence[Any] | Ints | pl.Series) -> Resamples:
    """Cross-validation on given folds: one label for each row, or the name of a column of them.

    That column is removed, so that it cannot become a predictor. Folds are held out in the sorted
    order of their labels. Where the labels are groups that inner splits must keep whole too, use
    `group_vfold_cv`.

    >>> folds = custom_cv(datasets.interaction300(), "fold")
    >>> folds.data.columns
    ['y', 'x1', 'x2', 'x3']
    """
    if isinstance(folds, str):
        labels = quoted_column(data, folds, "custom_cv()")
        data = data.clone()
        data.drop_in_place(folds)
    else:
        labels = quoted_column(as_series(folds, "folds").to_frame(), "folds", "custom_cv()")
    if labels.len() != data.height or labels.has_nulls():
        raise DataError(
            f"custom_cv() needs a fold label for each of {counted(data.height, 'row')}, but got "
            f"{labels.len():,}, of which {labels.null_count():,} are missing."
        )
    splits = repeated_folds(data, [dense_ranks(labels) - 1], "Fold")
    if len(splits) < 2:
        raise DataError(f"custom_cv() needs at least 2 different labels, but got {len(splits)}.")
    return Resamples(splits, "custom_cv", "Cross-validation on given folds")
