"""Steps that keep, remove and rename columns."""

import polars as pl
from attrs import frozen

from foldwise.recipes.learned import Removed, terms_frame
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_rm", "step_select"]


@step()
def step_rm(train: Training, *terms: Term) -> Removed:
    """Remove columns. New data must still have them.

    >>> (recipe("mpg ~ hp + wt") >> step_rm("hp") >> prep(datasets.mtcars()) >> bake(None)).columns
    ['wt', 'mpg']
    """
    return Removed(train.select(terms))


@frozen(eq=False)
class Selected(Removed):
    kept: tuple[str, ...]

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.kept)


@step()
def step_select(train: Training, *terms: Term) -> Selected:
    """Keep only these predictors. The outcome, and columns with other roles, always stay.

    >>> (recipe("mpg ~ .") >> step_select("wt") >> prep(datasets.mtcars()) >> bake(None)).columns
    ['wt', 'mpg']
    """
    kept = dict.fromkeys(train.select(terms, outcome=True))
    return Selected(tuple(name for name in train.rows.predictors if name not in kept), tuple(kept))
