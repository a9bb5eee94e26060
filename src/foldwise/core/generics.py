"""Verbs that many layers answer, each for its own types."""

from typing import Any

import polars as pl

from foldwise.core.verbs import generic

__all__ = ["tidy"]


@generic
def tidy(x: Any, *args: Any, **options: Any) -> pl.DataFrame:
    """Describe a value as a tidy frame.

    A recipe gives its steps, and a prepped one what step `number=` (from 1) or `id=` learned.
    A fitted workflow gives its coefficients or importances, a confusion matrix its counts, and a
    split list the side that each row is on. Coefficients take `conf_int=True`, `conf_level=` and
    `exponentiate=True`. The intervals of a glm are Wald's, as from R's `confint.default`.

    >>> (fit(linear_reg(), "mpg ~ wt", datasets.mtcars()) >> tidy())["term"].to_list()
    ['(Intercept)', 'wt']
    """
    raise NotImplementedError
