"""Plots that compare workflows: scores, ranks, differences, intervals and critical differences."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.compare.collecting import rank_results, shared_measure
from foldwise.compare.friedman import FriedmanTest
from foldwise.compare.result_set import TASK, WFLOW_ID, ResultSet, extract_workflow_set_result
from foldwise.evaluate.summary import rows_of
from foldwise.plots.autoplot import autoplot, draws
from foldwise.plots.canvas import (
    ACCENT,
    FAINT,
    INK,
    chart,
    joined,
    layer_data,
    plotnine,
    ranges,
)


def _panels(frame: pl.DataFrame) -> pl.Series | None:
    return joined([frame[n] for n in (TASK, ".metric", ".eval_time") if n in frame.columns])


def _contenders(frame: pl.DataFrame) -> pl.Series:
    """Workflows' names, with `.config` where one has several candidates."""
    if WFLOW_ID not in frame.columns:
        return frame[".config"] if frame[".config"].n_unique() > 1 else frame[".metric"]
    within = [name for name in (TASK, WFLOW_ID) if name in frame.columns]
    both = pl.concat_str(WFLOW_ID, ".config", separator=" ")
    several = pl.col(".config").n_unique().over(within) > 1
    return frame.select(pl.when(several).then(both).otherwise(WFLOW_ID)).to_series()


@autoplot.register(ResultSet)
def _results(
    x: ResultSet,
    metric: Any = None,
    *,
    rank_metric: Any = None,
    select_best: bool = True,
    id: str | None = None,
) -> Any:
    if id is not None:
        return autoplot(extract_workflow_set_result(x, id), metric=metric)
    ranks = rank_results(x, rank_metric or metric, select_best=select_best)
    if metric is not None or len(x.tasks) > 1:
        shown = (
            shared_measure(x.on(t), metric or rank_metric, None, "autoplot()") for t in x.tasks
        )
        parts = ranks.partition_by(TASK) if TASK in ranks.columns else [ranks]
        ranks = pl.concat(rows_of(part, own) for part, own in zip(parts, shown, strict=True))
    return _ranks(ranks)


@draws(WFLOW_ID, ".config", ".metric", "mean", "std_err")
def _ranks(x: pl.DataFrame) -> Any:
    mean, error = x["mean"], x["std_err"]
    middle = mean.alias("mean, with one standard error")
    return ranges(_contenders(x), middle, mean - error, mean + error, _panels(x))


@draws(".metric", ".config", ".lower", ".estimate", ".upper", ".level", ".method")
def _intervals(x: pl.DataFrame) -> Any:
    methods = ", ".join(x[".method"].drop_nulls().unique(maintain_order=True))
    middle = x[".estimate"].alias(f"estimate, with {100 * x['.level'][0]:g}% interval ({methods})")
    labels = _contenders(x)
    blank = pl.Series([" "] * x.height) if labels.name == ".metric" else labels
    return ranges(blank, middle, x[".lower"], x[".upper"], _panels(x))


@draws("model_1", "model_2", "estimate", "conf.low", "conf.high", "better")
def _differences(x: pl.DataFrame) -> Any:
    verdicts = pl.Enum(["differ", "not shown to differ"])
    verdict = x["better"].is_null().cast(int).replace_strict(dict(enumerate(verdicts.categories)))
    labels = x["model_1"] + " \N{MINUS SIGN} " + x["model_2"]
    middle = x["estimate"].alias("difference, with its unadjusted interval")
    color = verdict.cast(verdicts).alias("after adjusting")
    plot = ranges(labels, middle, x["conf.low"], x["conf.high"], _panels(x), color)
    p9 = plotnine()
    return plot + p9.geom_vline(xintercept=0, color=FAINT) + p9.theme(legend_position="bottom")


@autoplot.register(FriedmanTest)
def _critical_differences(x: FriedmanTest) -> Any:
    """Workflows by mean rank. A bar joins each run that Nemenyi's test cannot tell apart."""
    p9 = plotnine()
    names, ranks = x.ranks.get_columns()
    at, count = ranks.to_numpy(), len(ranks)
    reach = np.searchsorted(at, at + x.critical_difference, side="right") - 1
    starts = np.flatnonzero((reach > np.arange(count)) & (np.diff(reach, prepend=-1) > 0))
    heights = -0.6 - 0.45 * np.arange(len(starts))
    bars = layer_data(
        x=pl.Series(at[starts] - 0.02),
        xend=pl.Series(at[reach[starts]] + 0.02),
        y=pl.Series(heights),
    )
    foot = heights.min(initial=-0.3) - 0.8 - np.arange(count)[::-1] * 0.7
    y = pl.Series("", foot)
    plot = chart(x=ranks.alias(f"mean rank by {x.metric} (1 is best)"), y=y, label=names)
    ruler = {"x": 1, "xend": 1 + x.critical_difference, "y": 0.6, "yend": 0.6}
    return (
        plot
        + p9.geom_hline(yintercept=0, color=FAINT)
        + p9.geom_segment(p9.aes(xend="x"), yend=0, color=INK)
        + p9.geom_point(y=0, color=INK, size=2)
        + p9.geom_text(ha="left", va="bottom", nudge_x=0.03, size=10, color=INK)
        + p9.geom_segment(
            p9.aes("x", "y", xend="xend", yend="y"), bars, inherit_aes=False, color=ACCENT, size=2
        )
        + p9.annotate("segment", **ruler, color=ACCENT)
        + p9.annotate(
            "text", x=1, y=0.8, ha="left", va="bottom", size=9, color=ACCENT,
            label=f"critical difference {x.critical_difference:.2f}",
        )
        + p9.scale_x_continuous(breaks=list(range(1, count + 1)))
        + p9.expand_limits(x=(1, count + 0.15 * count), y=(foot.min(), 1.4))
        + p9.theme(
            figure_size=(7, 1.8 + 0.3 * count),
            axis_text_y=p9.element_blank(),
            axis_ticks_major_y=p9.element_blank(),
            panel_grid=p9.element_blank(),
        )
    )  # fmt: skip
