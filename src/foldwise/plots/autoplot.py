"""`autoplot`. Frames are plain polars, so a frame's kind is told by its columns."""

from collections.abc import Callable
from typing import Any

import polars as pl

from foldwise.core.checks import bind_checked, signature_of
from foldwise.core.errors import ArgumentError, listed
from foldwise.core.verbs import generic

__all__ = ["autoplot"]

_BY_COLUMNS: dict[frozenset[str], Callable[..., Any]] = {}


@generic
def autoplot(x: Any, *args: Any, **options: Any) -> Any:
    """The natural plot of a result, a split list, a confusion matrix, a curve or an explanation.

    It returns a plotnine plot, to which layers can be added, and needs the `plot` extra. For a
    result, `metric=` picks one metric, and `type=` one of "marginals" (the default when tuning),
    "splits" (the default otherwise), "performance", "parameters", "points", "race" and "pareto".
    For a set of results, `id=` draws one workflow's own. For an explanation, `top=` is how many
    columns to show.

    >>> curve = roc_curve(datasets.two_class_example(), "truth", "Class1")
    >>> type(autoplot(curve)).__name__
    'ggplot'
    """
    raise NotImplementedError


def draws[Draw: Callable[..., Any]](*columns: str) -> Callable[[Draw], Draw]:
    """Register the plot for frames that have these columns. The most specific match wins."""

    def register(draw: Draw) -> Draw:
        _BY_COLUMNS[frozenset(columns)] = draw
        return draw

    return register


@autoplot.register(pl.DataFrame)
def _frame(x: pl.DataFrame, *args: Any, **options: Any) -> Any:
    matches = [columns for columns in _BY_COLUMNS if columns <= set(x.columns)]
    if not matches:
        raise ArgumentError(
            f"autoplot() has no plot for a frame of {listed(x.columns)}. Give it a result, or a "
            "frame as foldwise made it, such as that of roc_curve(); or use plotnine directly."
        )
    draw = _BY_COLUMNS[max(matches, key=len)]
    bound = bind_checked(signature_of(draw), (x, *args), options, "autoplot()")
    return draw(*bound.args, **bound.kwargs)
