"""Steps that make indicator columns of nominal ones."""

from foldwise.core.encoding import Indicators
from foldwise.core.protocols import Learned
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_dummy"]


@step()
def step_dummy(
    train: Training, *terms: Term, one_hot: bool = False, keep_original_cols: bool = False
) -> Learned:
    """Make a 0/1 column `<column>_<level>` for each level but the first (for all, with `one_hot`).

    >>> data = pl.DataFrame({"x": ["a", "b", "c"]})
    >>> (recipe("~ x") >> step_dummy("x") >> prep(data) >> bake(None)).columns
    ['x_b', 'x_c']
    """
    names = train.select(terms, "nominal", "logical")
    return Indicators.learn(train.table, names, "It", one_hot=one_hot, keep=keep_original_cols)
