"""Steps that remove the columns that would tell a model little."""

import numpy as np

from foldwise.core.nominal import Nominal
from foldwise.core.table import Column
from foldwise.recipes.learned import Removed
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_zv"]


def varies(column: Column) -> bool:
    """Has it two different values that are not missing?"""
    if isinstance(column, Nominal):
        return np.count_nonzero(column.counts()) > 1
    if not isinstance(column, np.ndarray):
        return column.drop_nulls().n_unique() > 1
    if column.dtype.kind != "f":
        return column.argmax() != column.argmin()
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
