"""`map_splits`: any function over a split list, as a tidy frame."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from foldwise.core.errors import ArgumentError
from foldwise.core.frames import as_frame, is_frame, series_of
from foldwise.core.verbs import Subject, verb
from foldwise.splits.split import Resamples, Split, as_resamples

__all__ = ["map_splits"]


def _is_splits(value: object) -> bool:
    listed = isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Split)
    return listed or isinstance(value, Resamples | Split)


_SPLITS: Subject[Sequence[Split] | Split, Resamples] = Subject(
    "a list of splits", _is_splits, lambda splits: as_resamples(splits, "map_splits()")
)


@verb(_SPLITS)
def map_splits(
    resamples: Resamples, fn: Callable[[Split], Any], *, workers: Any = "auto"
) -> pl.DataFrame:
    """Call `fn` on each split, and gather what it returns after an `id` column.

    A scalar becomes the column `value`, a dict becomes columns, and a frame becomes rows. Other
    values, such as prepped recipes and fits, are kept in `Object` columns.

    >>> folds = vfold_cv(datasets.mtcars(), v=2)
    >>> map_splits(folds, lambda split: analysis(split).height).rows()
    [('Fold1', 16), ('Fold2', 16)]
    """
    return _gathered(resamples.ids, [fn(split) for split in resamples])


def _gathered(ids: Sequence[str], values: Sequence[Any]) -> pl.DataFrame:
    if all(is_frame(value) for value in values):
        frames = [as_frame(value) for value in values]
        body = pl.concat(frames, how="diagonal_relaxed").get_columns()
        ids = [id for id, frame in zip(ids, frames, strict=True) for _ in range(frame.height)]
    elif all(isinstance(value, Mapping) for value in values):
        names = dict.fromkeys(name for value in values for name in value)
        body = [series_of(str(name), [value.get(name) for value in values]) for name in names]
    else:
        body = [series_of("value", values)]
    if any(column.name == "id" for column in body):
        raise ArgumentError(
            "map_splits() adds the column `id`, but `fn` returned one too. Rename it."
        )
    return pl.DataFrame([pl.Series("id", ids, pl.String), *body])
