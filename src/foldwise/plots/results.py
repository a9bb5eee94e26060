"""Plots of results: scores by split, tuning curves, and the course of a search."""

import textwrap
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.core.errors import ArgumentError
from foldwise.core.scoring import Measure
from foldwise.core.tuning import Parameter
from foldwise.evaluate.result import Result
from foldwise.evaluate.summary import (
    find_measure,
    held_out_scores,
    parameter_columns,
    rows_of,
    summarise,
)
from foldwise.plots.autoplot import autoplot
from foldwise.plots.canvas import (
    ACCENT,
    FAINT,
    INK,
    chart,
    ink_unless,
    joined,
    layer_data,
    plotnine,
    top_down,
)
from foldwise.search.history import ITER
from foldwise.search.pareto import pareto_front

_MOST_LINES = 12
_LETTERS_ACROSS = 80


@autoplot.register(Result)
def _result(
    x: Result,
    type: Literal["marginals", "splits", "performance", "parameters", "points", "race", "pareto"]
    | None = None,
    *,
    metric: Any = None,
) -> Any:
    x = _without_lists(x)
    measures = x.about.measures if metric is None else (find_measure(x, metric, "autoplot()"),)
    return _PLOTS[type or ("marginals" if x.about.parameters else "splits")](x, measures)


def _without_lists(result: Result) -> Result:
    """A list of features has no place on an axis; their number does."""
    drawable = tuple(p for p in result.about.parameters if result.schema[p.name] != pl.List)
    return Result(evolve(result.about, parameters=drawable), result.parts(), result.source)


def measure_name(measure: Measure) -> str:
    return " ".join([measure.name, *map(str, measure.labels.values())])


def _stacked(frame: pl.DataFrame, measures: Sequence[Measure]) -> pl.DataFrame:
    """The rows of these measures, each named in full under `.metric`."""
    return pl.concat(
        rows_of(frame, m).with_columns(pl.lit(measure_name(m)).alias(".metric")) for m in measures
    )


def _summary(result: Result, measures: Sequence[Measure]) -> pl.DataFrame:
    summary = summarise(result, held_out_scores(result))
    return _stacked(summary, measures).filter(pl.col("mean").is_not_null())


def _splits(result: Result, measures: Sequence[Measure]) -> Any:
    p9, scores = plotnine(), _stacked(held_out_scores(result), measures)
    color = scores[".config"].alias("candidate") if result.about.parameters else None
    plot = chart(
        x=scores[".estimate"].alias(""),
        y=scores["id"].alias(""),
        color=color,
        panel=scores[".metric"],
        scales="free_x",
    )
    if color is None:
        summary = _summary(result, measures)
        means = layer_data(mean=summary["mean"], panel=summary[".metric"])
        plot += p9.geom_vline(p9.aes(xintercept="mean"), means, color=ACCENT, linetype="dashed")
    plot += p9.geom_point(na_rm=True, size=2, **ink_unless(color))
    return top_down(plot, min(max(2.5, 1 + 0.18 * len(result.about.ids)), 10))


def _on_log_scale(parameter: Parameter, values: pl.Series) -> bool:
    numbers = values.drop_nulls().to_numpy() if values.dtype.is_numeric() else np.zeros(1)
    return bool(
        len(numbers)
        and numbers.min() > 0
        and (parameter.range.log or numbers.max() > 100 * numbers.min())
    )


def _marginals(result: Result, measures: Sequence[Measure]) -> Any:
    """Curves for a crossed grid, and otherwise each parameter against the score."""
    _needs(result.about.parameters, "parameters")
    p9, summary = plotnine(), _summary(result, measures)
    values = parameter_columns(result, summary)
    main = max(
        result.about.parameters,
        key=lambda p: (values[p.name].dtype.is_numeric(), values[p.name].n_unique()),
    )
    x, rest = values.get_column(main.name), [c for c in values if c.name != main.name]
    color = joined(rest)
    lines = 1 if color is None else color.n_unique()
    if (
        lines > _MOST_LINES
        or x.has_nulls()
        or 2 * lines * len(measures) > summary.height > len(measures)
    ):
        return _against_each(result, summary, summary["mean"].alias(""), summary[".metric"])
    plot = chart(
        x=x, y=summary["mean"].alias(""), color=color, panel=summary[".metric"], scales="free_y"
    )
    if x.dtype.is_numeric() and x.n_unique() > 1:
        plot += p9.geom_line(**ink_unless(color))
    plot += p9.geom_point(**ink_unless(color))
    return plot + p9.scale_x_log10() if _on_log_scale(main, x) else plot


def _long(result: Result, summary: pl.DataFrame) -> pl.DataFrame:
    """Every parameter as numbers in one column: `value`, its `panel`, and the summary's `row`."""
    frames, width = [], max(_LETTERS_ACROSS // len(result.about.parameters), 1)
    for parameter, values in zip(
        result.about.parameters, parameter_columns(result, summary), strict=True
    ):
        if not values.dtype.is_numeric():
            levels = values.cast(pl.String).drop_nulls().unique().sort()
            key = ", ".join(f"{i}={level}" for i, level in enumerate(levels, 1))
            panel = f"{values.name}\n{textwrap.fill(key, width, break_long_words=False)}"
            numbers = values.cast(pl.String).cast(pl.Enum(levels)).to_physical() + 1
        elif _on_log_scale(parameter, values):
            panel, numbers = f"log10 {values.name}", values.log10()
        else:
            panel, numbers = values.name, values
        frame = numbers.cast(pl.Float64).to_frame("value").with_row_index("row")
        frames.append(frame.drop_nulls().with_columns(panel=pl.lit(panel)))
    return pl.concat(frames)


def _against_each(result: Result, summary: pl.DataFrame, y: pl.Series, row: pl.Series) -> Any:
    long = _long(result, summary)
    at = long["row"]
    plot = chart(
        x=long["value"].alias(""), y=y[at], panel=long["panel"], row=row[at], scales="free"
    )
    return plot + plotnine().geom_point(color=INK, alpha=0.7)


def _needs(found: object, what: str) -> None:
    if not found:
        raise ArgumentError(f"This plot needs a result with {what}. Try another `type`.")


def _performance(result: Result, measures: Sequence[Measure]) -> Any:
    """Each candidate's mean by iteration, under the best so far."""
    _needs(ITER in result.about.labels, "iterations, as tune_bayes() gives")
    p9, summary = plotnine(), _summary(result, measures)
    bests = []
    for measure in measures:
        own = summary.filter(pl.col(".metric") == measure_name(measure)).sort(
            ITER, maintain_order=True
        )
        loss = measure.loss(own["mean"].to_numpy())
        record = np.where(loss == np.minimum.accumulate(loss), np.arange(len(loss)), 0)
        best = own.with_columns(own["mean"][np.maximum.accumulate(record)])
        bests.append(best.unique(ITER, keep="last", maintain_order=True))
    best = pl.concat(bests)
    so_far = layer_data(x=best[ITER], y=best["mean"], panel=best[".metric"])
    plot = chart(
        x=summary[ITER].alias("iteration"),
        y=summary["mean"].alias(""),
        panel=summary[".metric"],
        scales="free_y",
    )
    return plot + p9.geom_point(color=FAINT) + p9.geom_step(data=so_far, color=ACCENT, size=1)


def _parameters(result: Result, measures: Sequence[Measure]) -> Any:
    _needs(ITER in result.about.labels, "iterations, as tune_bayes() gives")
    summary = _summary(result, measures[:1])
    long = _long(result, summary)
    x = summary[ITER][long["row"]].alias("iteration")
    plot = chart(x=x, y=long["value"].alias(""), panel=long["panel"], scales="free_y")
    return plot + plotnine().geom_point(color=INK, alpha=0.7)


def _points(result: Result, measures: Sequence[Measure]) -> Any:
    """Where the candidates fell in the first two parameters, coloured by their score."""
    _needs(len(result.about.parameters) > 1, "two parameters or more")
    p9, summary = plotnine(), _summary(result, measures[:1])
    x, y = parameter_columns(result, summary).get_columns()[:2]
    plot = chart(x=x, y=y, color=summary["mean"].alias(measure_name(measures[0])))
    for parameter, values, scale in zip(
        result.about.parameters, (x, y), (p9.scale_x_log10, p9.scale_y_log10), strict=False
    ):
        plot = plot + scale() if _on_log_scale(parameter, values) else plot
    return plot + p9.geom_point(size=3, na_rm=True)


def _race(result: Result, measures: Sequence[Measure]) -> Any:
    """Each candidate's running mean, over the splits that it lasted."""
    scores = rows_of(held_out_scores(result), measures[0]).drop_nulls(".estimate")
    ordered = scores.sort(pl.len().over("id"), descending=True, maintain_order=True)
    running = ordered.select(
        ".config",
        splits=pl.col("id").cum_count().over(".config"),
        mean=(pl.col(".estimate").cum_sum() / pl.col("id").cum_count()).over(".config"),
        lasted=pl.len().over(".config"),
    )
    fate = (
        pl.when(pl.col("lasted") == pl.col("lasted").max())
        .then(pl.lit("finished"))
        .otherwise(pl.lit("dropped"))
    )
    running = running.with_columns(fate=fate.cast(pl.Enum(["finished", "dropped"])))
    y = running["mean"].alias(f"running mean of {measure_name(measures[0])}")
    plot = chart(
        x=running["splits"], y=y, group=running[".config"], color=running["fate"].alias("")
    )
    return plot + plotnine().geom_line(alpha=0.7)


def _pareto(result: Result, measures: Sequence[Measure]) -> Any:
    _needs(len(measures) > 1, "two metrics or more")
    summary = _summary(result, measures[:2])
    wide = summary.pivot(".metric", index=".config", values="mean").drop_nulls()
    on_front = wide[".config"].is_in(
        pareto_front(result, *(m.name for m in measures[:2]))[".config"].to_list()
    )
    return front_plot(wide.to_series(1), wide.to_series(2), on_front)


def front_plot(x: pl.Series, y: pl.Series, on_front: pl.Series) -> Any:
    kinds = pl.Enum(["on the front", "dominated"])
    color = pl.Series("", ["on the front" if on else "dominated" for on in on_front], kinds)
    return chart(x=x, y=y, color=color) + plotnine().geom_point(size=2, alpha=0.8)


_PLOTS = {
    "marginals": _marginals,
    "splits": _splits,
    "performance": _performance,
    "parameters": _parameters,
    "points": _points,
    "race": _race,
    "pareto": _pareto,
}
