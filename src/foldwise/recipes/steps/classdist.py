"""The distance from each row to each class."""

import functools
from collections.abc import Mapping

import numpy as np

from foldwise.core.errors import DataError
from foldwise.core.protocols import Learned
from foldwise.core.table import Table
from foldwise.core.values import Floats, read_only
from foldwise.recipes.learned import Derived, Made, Removed, warn_unless_finite
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_classdist"]


def _whitener(x: Floats, weights: Floats | None, what: str) -> Floats:
    """A matrix under which the rows' covariance is the identity."""
    if len(x) > x.shape[1]:
        covariance = np.atleast_2d(np.cov(x, rowvar=False, aweights=weights))
        sd = np.sqrt(covariance.diagonal())
        if np.ptp(x, axis=0).all():
            values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
            if values[0] > 1e-12:
                return read_only(vectors / np.sqrt(values) / sd[:, None])
    raise DataError(
        f"It cannot invert the covariance of {what}, which has too few rows, or a constant or "
        "dependent column. Use pool=True, step_lincomb() or step_pca()."
    )


def _distances(
    names: tuple[str, ...], classes: Mapping[str, tuple[Floats, Floats]], log: bool, table: Table
) -> Made:
    x = table.matrix(names)
    for name, (centre, whitener) in classes.items():
        white = (x - centre) @ whitener
        squares = np.einsum("ij,ij->i", white, white)
        yield name, warn_unless_finite(name, np.log(squares), squares) if log else squares


@step()
def step_classdist(
    train: Training,
    *terms: Term,
    class_: Term | None = None,
    pool: bool = False,
    log: bool = True,
    prefix: str = "classdist_",
    keep_original_cols: bool = True,
) -> Learned:
    """Add the log of the squared Mahalanobis distance to the centre of each class.

    The classes are the outcome's, unless `class_` names a column. Each has its own covariance, or
    with `pool` that of all the rows. Case weights count.

    >>> rec = recipe("species ~ bill_length + bill_depth") >> step_classdist(all_predictors())
    >>> (rec >> prep(datasets.penguins_simple()) >> bake(None)).columns[3:]
    ['classdist_Adelie', 'classdist_Chinstrap', 'classdist_Gentoo']
    """
    target = train.target(class_, "class_")
    names = tuple(name for name in train.numeric(terms) if name != target)
    if not names:
        return Removed(())
    x = train.matrix(names, missing=False)
    column, weights = train.classes(target), train.rows.weights
    shared = _whitener(x, weights, "the rows") if pool else None
    classes = {}
    for level in column.present():
        rows = np.flatnonzero(column.codes == column.levels.index(level))
        own = x[rows], None if weights is None else weights[rows]
        whitener = _whitener(*own, f"the class {level!r}") if shared is None else shared
        classes[prefix + level] = np.average(own[0], 0, own[1]), whitener
    about = {
        "terms": names * len(classes),
        "value": np.concatenate([centre for centre, _ in classes.values()]),
        "class": [level for level in column.present() for _ in names],
    }
    make = functools.partial(_distances, names, classes, log)
    return Derived(names, make, keep_original_cols, about)
