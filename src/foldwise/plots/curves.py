"""Plots of curves and confusion matrices."""

from typing import Any, Literal

import polars as pl

from foldwise.metrics.confusion import ConfusionMatrix
from foldwise.plots.autoplot import autoplot, draws
from foldwise.plots.canvas import (
    FAINT,
    INK,
    chart,
    ink_unless,
    joined,
    layer_data,
    plotnine,
    top_down,
)


def _curve(frame: pl.DataFrame, x: pl.Series, y: pl.Series, first: str, **more: Any) -> Any:
    """The `by=` columns, which stand before the curve's `first` own one, colour the lines."""
    before = frame.get_columns()[: frame.columns.index(first)]
    color = joined([column for column in before if column.name != ".level"])
    panel = joined([column for column in before if column.name == ".level"])
    line = plotnine().geom_path(na_rm=True, size=0.8, **ink_unless(color))
    return chart(x=x, y=y, color=color, panel=panel, **more) + line


def _square(plot: Any, slope: float | None = 1, size: float = 1) -> Any:
    p9 = plotnine()
    if slope is not None:
        plot += p9.geom_abline(intercept=0, slope=slope, linetype="dashed", color=FAINT)
    return plot + p9.coord_equal(xlim=(0, size), ylim=(0, size)) + p9.theme(figure_size=(5.5, 4.5))


@draws(".threshold", "specificity", "sensitivity")
def _roc(curve: pl.DataFrame) -> Any:
    false_alarms = (1 - curve["specificity"]).alias("1 - specificity")
    return _square(_curve(curve, false_alarms, curve["sensitivity"], ".threshold"))


@draws(".threshold", "recall", "precision")
def _precision_recall(curve: pl.DataFrame) -> Any:
    return _square(_curve(curve, curve["recall"], curve["precision"], ".threshold"), slope=None)


@draws(".n", ".percent_tested", ".percent_found")
def _gain(curve: pl.DataFrame) -> Any:
    x, y = curve[".percent_tested"].alias("% tested"), curve[".percent_found"].alias("% found")
    return _square(_curve(curve, x, y, ".n"), size=100)


@draws(".n", ".percent_tested", ".lift")
def _lift(curve: pl.DataFrame) -> Any:
    plot = _curve(
        curve, curve[".percent_tested"].alias("% tested"), curve[".lift"].alias("lift"), ".n"
    )
    return plot + plotnine().geom_hline(yintercept=1, linetype="dashed", color=FAINT)


@draws("predicted_midpoint", "predicted_mean", "event_rate", "lower", "upper")
def _calibration(curve: pl.DataFrame) -> Any:
    x, y = (
        curve["predicted_mean"].alias("predicted probability"),
        curve["event_rate"].alias("event rate"),
    )
    plot = _curve(curve, x, y, "predicted_midpoint", ymin=curve["lower"], ymax=curve["upper"])
    return _square(plot + plotnine().geom_pointrange(size=0.3))


@draws(".threshold", ".metric", ".estimate")
def _thresholds(scores: pl.DataFrame) -> Any:
    groups = joined(scores.get_columns()[: scores.columns.index(".threshold")])
    plot = chart(
        x=scores[".threshold"].alias("threshold"),
        y=scores[".estimate"].alias("estimate"),
        color=scores[".metric"].alias("metric"),
        panel=groups,
    )
    return plot + plotnine().geom_line(na_rm=True, size=0.8)


@autoplot.register(ConfusionMatrix)
def _confusion(x: ConfusionMatrix, type: Literal["heatmap"] = "heatmap") -> Any:
    p9, cells = plotnine(), x.tidy()
    truth, prediction = (
        cells[name].cast(pl.String).alias(name.title()) for name in ("truth", "prediction")
    )
    counts = cells["value"]
    shown = pl.Series([f"{round(count, 2):,.12g}" for count in counts])
    labels = layer_data(x=truth, y=prediction, label=shown)
    dark = (counts > 0.55 * counts.to_numpy().max()).to_list()
    text = p9.geom_text(
        p9.aes("x", "y", label="label"),
        labels,
        inherit_aes=False,
        color=["white" if d else INK for d in dark],
    )
    plot = chart(x=truth, y=prediction, fill=counts) + p9.geom_tile(show_legend=False) + text
    plot += p9.scale_fill_gradient(low="#f3f6f9", high=INK)
    return top_down(plot + p9.theme(panel_grid=p9.element_blank()), 4, width=5)
