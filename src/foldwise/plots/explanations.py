"""Plots of importances, partial dependence and Shapley values."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.core.checks import Count
from foldwise.core.errors import listed
from foldwise.explain.shapley_values import BASELINE
from foldwise.plots.autoplot import draws
from foldwise.plots.canvas import (
    ACCENT,
    FAINT,
    INK,
    as_text,
    chart,
    ink_unless,
    joined,
    layer_data,
    plotnine,
    ranges,
    top_down,
)


def _sideways(plot: Any, count: int) -> Any:
    return top_down(plot, 1.2 + 0.24 * count)


def _first_variables(frame: pl.DataFrame, count: int) -> pl.DataFrame:
    first = frame["variable"].unique(maintain_order=True)[:count]
    return frame.filter(pl.col("variable").is_in(first.to_list()))


@draws("variable", ".metric", "importance", "std_err")
def _importance(frame: pl.DataFrame, top: Count = 15) -> Any:
    p9, shown = plotnine(), _first_variables(frame, top)
    x = shown["importance"].alias(f"how much worse {shown['.metric'][0]} gets when shuffled")
    margin = shown["std_err"]
    plot = ranges(shown["variable"], x, x - margin, x + margin, panel=None)
    return plot + p9.geom_vline(xintercept=0, color=FAINT)


@draws("variable", "value", "level", ".target", ".row", ".estimate")
def _dependence(frame: pl.DataFrame) -> Any:
    """Numbers and levels cannot share an axis, so of a mix the kind that comes first is drawn."""
    p9, numeric = plotnine(), frame["value"][0] is not None
    drawn = pl.col("value").is_not_null() == numeric
    frame, rest = frame.filter(drawn), frame.filter(~drawn)["variable"].unique(maintain_order=True)
    x, several = "value" if numeric else "level", frame[".target"].n_unique() > 1
    mean, single = (
        frame.filter(pl.col(".row").is_null() == averaged) for averaged in (True, False)
    )
    color = mean[".target"].alias("") if several else None
    y = mean[".estimate"].alias("prediction" if several else mean[".target"][0])
    plot = chart(
        x=mean[x].alias(""),
        y=y,
        group=mean[".target"],
        color=color,
        panel=mean["variable"],
        scales="free_x",
    )
    if not rest.is_empty():
        plot += p9.labs(
            caption=as_text(f"Not shown, since numbers and levels share no axis: {listed(rest)}")
        )
    if not single.is_empty():
        curve = single[".target"] + single[".row"].cast(pl.String)
        lines = layer_data(
            x=single[x], y=single[".estimate"], group=curve, panel=single["variable"]
        )
        plot += p9.geom_line(
            p9.aes("x", "y", group="group"), lines, inherit_aes=False, color=FAINT, alpha=0.35
        )
    if numeric:
        return plot + p9.geom_line(size=1.2, **ink_unless(color))
    return (
        plot
        + p9.geom_point(size=2.5, **ink_unless(color))
        + p9.theme(axis_text_x=p9.element_text(rotation=45, ha="right"))
    )


@draws(".row", ".target", "variable", "value", "contribution")
def _shapley(frame: pl.DataFrame, top: Count = 10) -> Any:
    """One row is a waterfall from the baseline. Several are dots, a line for each column."""
    if frame[".row"].n_unique() == 1 and frame[".target"].n_unique() == 1:
        return _waterfall(frame, top)
    p9, parts = plotnine(), frame.filter(pl.col("variable") != BASELINE)
    ordered = parts.sort(
        pl.col("contribution").abs().mean().over("variable"), descending=True, maintain_order=True
    )
    shown = _first_variables(ordered, top)
    plot = chart(
        x=shown["contribution"], y=shown["variable"].alias(""), panel=joined([shown[".target"]])
    )
    plot += p9.geom_vline(xintercept=0, color=FAINT)
    return _sideways(plot + p9.geom_point(color=INK, alpha=0.5), shown["variable"].n_unique())


def _waterfall(frame: pl.DataFrame, top: int) -> Any:
    p9, parts, rest = plotnine(), frame[1 : top + 1], frame[top + 1 :]
    labels = [f"{name} = {value}" for name, value in parts.select("variable", "value").iter_rows()]
    steps = parts["contribution"].to_list()
    if not rest.is_empty():
        labels.append(f"{rest.height} others")
        steps.append(rest["contribution"].sum())
    path = pl.Series(frame[".target"][0], np.cumsum([frame["contribution"][0], *steps]))
    kinds = pl.Enum(["raises", "lowers"])
    color = pl.Series("", ["raises" if step >= 0 else "lowers" for step in steps], kinds)
    y = pl.Series("", labels)
    plot = chart(x=path[:-1], xend=path[1:], y=y, yend=y, color=color) + p9.geom_segment(size=5)
    plot += p9.geom_vline(xintercept=path[0], color=FAINT, linetype="dashed")
    plot += p9.geom_vline(xintercept=path[-1], color=ACCENT)
    title = f"From the baseline, {path[0]:,.4g}, to the prediction, {path[-1]:,.4g}"
    return _sideways(plot + p9.labs(title=title), len(labels) + 2)
