"""What every linear fit has: scores for new rows, and a table of coefficients."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from foldwise.core.protocols import Needs
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, Ints
from foldwise.models.engine import shared_matrix
from foldwise.models.engines.moments import by_blocks

NUMBERS = Needs("dummies", missing=False, infinite=False)
INTERCEPT = "(Intercept)"
_MOST_SHARED_CELLS = 2**22


def arrays(x: Table) -> list[Array]:
    """The columns of a table that is known to be numeric."""
    return cast("list[Array]", list(x.columns.values()))


def linear_scores(x: Table, coefficients: Floats) -> Floats:
    """Scores of (..., rows) from coefficients of (..., 1 + columns), the intercept first."""
    slopes = coefficients[..., 1:]
    if x.height * len(x.columns) <= _MOST_SHARED_CELLS:
        scores: Floats = slopes @ shared_matrix(x).T
    else:
        parts = by_blocks(lambda _, block: slopes @ block, arrays(x), x.height)
        scores = np.concatenate(list(parts), axis=-1)
    scores += coefficients[..., :1]
    return scores


def term_table(names: Sequence[str], coefficients: Floats) -> pl.DataFrame:
    """`term` and `estimate`, one set of coefficients after another."""
    terms = [INTERCEPT, *names] * (coefficients.size // (len(names) + 1))
    return pl.DataFrame({"term": terms, "estimate": coefficients.flatten()})


def wald_table(
    names: Sequence[str], coefficients: Floats, kept: Ints, errors: Floats, freedom: float
) -> pl.DataFrame:
    """Estimates with their t tests, which are z tests at infinite `freedom`.

    `errors` are those of the intercept and the `kept` columns. The others are aliased, and null.
    """
    from scipy.special import stdtr

    known = np.append(0, kept + 1)
    estimates, spread = np.full((2, *coefficients.shape), np.nan)
    estimates[..., known], spread[..., known] = coefficients[..., known], errors
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = (estimates / spread).ravel()
    tests = {
        "std.error": spread.ravel(),
        "statistic": statistic,
        "p.value": 2 * stdtr(freedom, -np.abs(statistic)),
    }
    return term_table(names, estimates).hstack(pl.DataFrame(tests)).fill_nan(None)
