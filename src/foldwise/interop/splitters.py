"""Splits to and from scikit-learn's cross-validators."""

import copy
from collections.abc import Iterator
from typing import Any

import polars as pl
from attrs import frozen

from foldwise.core.display import brief, numbered
from foldwise.core.errors import ArgumentError, DataError, counted
from foldwise.core.frames import column_of
from foldwise.core.seeds import derive_seed
from foldwise.core.values import Array, Frozen, Ints, read_only
from foldwise.core.verbs import KEPT_FRAME, verb
from foldwise.splits.manual import SPLITS, checked_sides
from foldwise.splits.split import APPARENT, Resamples, Split, as_resamples
from foldwise.splits.units import label_codes, quoted_column
from foldwise.splits.windows import row_order

__all__ = ["as_sklearn_cv", "from_sklearn_cv"]

_WHERE = "from_sklearn_cv()"


def _labels(data: pl.DataFrame, name: str | None) -> Array | None:
    if name is None:
        return None
    column = column_of(data, name, _WHERE)
    if column.has_nulls():
        raise DataError(
            f"{_WHERE} needs {name!r} in every row, but it is missing in "
            f"{counted(column.null_count(), 'row')}. Drop those first."
        )
    return column.to_numpy()


def _pairs(
    data: pl.DataFrame, splitter: Any, y: str | None, groups: str | None, seed: int
) -> list[tuple[Ints, Ints]]:
    if not hasattr(splitter, "get_n_splits"):
        raise ArgumentError(
            f"{_WHERE} needs a scikit-learn splitter, such as KFold(5), but got {brief(splitter)}."
        )
    # Splitting would advance a generator that the splitter holds, or else numpy's global one.
    splitter = copy.deepcopy(splitter)
    if getattr(splitter, "random_state", 0) is None:
        splitter.random_state = derive_seed(seed, "from_sklearn_cv")
    labels = _labels(data, y), _labels(data, groups)
    try:
        return list(splitter.split(data, *labels))
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{_WHERE} could not split with {type(splitter).__name__}: {error}\nA stratified "
            "splitter needs the name of a column in `y`, and a grouped one in `groups`."
        ) from error


@verb(KEPT_FRAME)
def from_sklearn_cv(
    data: pl.DataFrame,
    splitter: Any,
    y: str | None = None,
    groups: str | None = None,
    *,
    seed: int = 0,
) -> Resamples:
    """The splits that a scikit-learn splitter makes of this frame.

    `y` and `groups` name columns. Splits made later within these keep `groups` whole, and keep
    time order if every split holds out rows after those that it learns from, as `TimeSeriesSplit`
    does. `seed` fills in a `random_state` that is unset.

    >>> from sklearn.model_selection import StratifiedKFold
    >>> from_sklearn_cv(datasets.mtcars(), StratifiedKFold(4), y="am")[0]
    <Split Fold1: 24 analysis, 8 assessment, of 32 rows>
    """
    pairs = _pairs(data, splitter, y, groups, seed)
    sides = [checked_sides(data.height, *pair, _WHERE) for pair in pairs]
    codes = None if groups is None else read_only(label_codes(quoted_column(data, groups, _WHERE)))
    # One such split might be chance.
    timed = len(pairs) > 1 and all(train.max() < test.min() for train, test in pairs)
    time, ids = row_order(data) if timed else None, numbered("Fold", len(sides))
    splits = [Split(data, *pair, id, codes, time) for pair, id in zip(sides, ids, strict=True)]
    if codes is not None and any(split.cuts(codes) for split in splits):
        raise ArgumentError(
            f"{_WHERE} got groups={groups!r}, but {type(splitter).__name__} puts rows of one group "
            "on both sides. Use a splitter that respects groups, such as GroupKFold."
        )
    return Resamples(as_resamples(splits, _WHERE).splits, "from_sklearn_cv", brief(splitter))


@frozen(repr=False)
class SklearnSplitter(Frozen):
    """Fixed splits, with the methods that scikit-learn asks of `cv=`."""

    splits: tuple[Split, ...]

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self.splits)

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Ints, Ints]]:
        height = self.splits[0].data.height
        given = height if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        if given != height:
            raise DataError(
                f"These splits are of {counted(height, 'row')}, but scikit-learn asks to split "
                f"{given:,}. Give it the rows that the splits were made of, in the same order."
            )
        return ((s.analysis_rows.copy(), s.assessment_rows.copy()) for s in self.splits)

    def __repr__(self) -> str:
        return f"as_sklearn_cv(<{counted(len(self.splits), 'split')}>)"


@verb(SPLITS)
def as_sklearn_cv(resamples: Resamples | Split) -> SklearnSplitter:
    """Splits as scikit-learn's `cv=`, for data with the same rows in the same order.

    The split "Apparent" is left out beside others, since scikit-learn would average its in-sample
    score with the rest.

    >>> as_sklearn_cv(vfold_cv(datasets.mtcars(), v=4)).get_n_splits()
    4
    """
    splits = as_resamples(resamples, "as_sklearn_cv()").splits
    return SklearnSplitter(tuple(split for split in splits if split.id != APPARENT) or splits)
