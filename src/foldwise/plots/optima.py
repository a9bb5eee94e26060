"""Plots of the points that `optimize` tried."""

from typing import Any, Literal

import polars as pl

from foldwise.core.errors import ArgumentError
from foldwise.plots.autoplot import draws
from foldwise.plots.canvas import ACCENT, FAINT, INK, chart, layer_data, plotnine
from foldwise.plots.results import front_plot
from foldwise.search.history import ITER
from foldwise.search.pareto import is_on_front

Kind = Literal["performance", "marginals", "points", "pareto"]


@draws(ITER)
def _optimized(points: pl.DataFrame, type: Kind | None = None) -> Any:
    p9, at = plotnine(), points.columns.index(ITER)
    columns = points.drop_nulls(points.columns[-1]).get_columns()
    parameters, iters, objectives = columns[:at], columns[at].alias("iteration"), columns[at + 1 :]
    kind = type or ("pareto" if len(objectives) > 1 else "performance")
    if not objectives or len({"points": parameters, "pareto": objectives}.get(kind, columns)) < 2:
        raise ArgumentError(
            f"A {kind!r} plot needs more parameters or objectives than this frame has."
        )
    if kind == "pareto":
        on_front = is_on_front(pl.DataFrame(objectives).to_numpy().astype(float))
        return front_plot(objectives[0], objectives[1], pl.Series(on_front))
    if kind == "points":
        plot = chart(x=parameters[0], y=parameters[1], color=objectives[0])
        return plot + p9.geom_point(size=2.5)
    if kind == "marginals":
        numbers = pl.DataFrame([p.cast(float) for p in parameters if p.dtype.is_numeric()])
        long = numbers.unpivot(variable_name=".panel", value_name=".x")
        y = pl.concat([objectives[0]] * numbers.width)
        plot = chart(x=long[".x"].alias(""), y=y, panel=long[".panel"], scales="free_x")
        return plot + p9.geom_point(color=INK)
    best = layer_data(x=iters, y=objectives[0].cum_min())
    return (
        chart(x=iters, y=objectives[0])
        + p9.geom_point(color=FAINT)
        + p9.geom_step(data=best, color=ACCENT, size=1)
    )
