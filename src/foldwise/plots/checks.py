"""Plots of checks: a dry run, an audit, and the optimism of tuning."""

from typing import Any

import polars as pl

from foldwise.compare.dry_run import DryRun
from foldwise.plots.autoplot import autoplot, draws
from foldwise.plots.canvas import INK, chart, joined, plotnine, ranges


@autoplot.register(DryRun)
def _dry_run(x: DryRun) -> Any:
    return _work(x.work)


@draws("work", "planned", "plain")
def _work(x: pl.DataFrame) -> Any:
    p9, long = plotnine(), x.rename({"plain": "plain loop"}).unpivot(index="work")
    plot = chart(
        x=long["work"].alias(""),
        y=long["value"].alias("times run"),
        fill=long["variable"].alias(""),
    )
    return (
        plot
        + p9.geom_col(position="dodge", width=0.7)
        + p9.scale_x_discrete(limits=lambda names: names[::-1])
        + p9.coord_flip()
        + p9.theme(figure_size=(7, 1.5 + 0.4 * x.height))
    )


@draws("check", "subject", "value", "finding")
def _findings(x: pl.DataFrame) -> Any:
    p9 = plotnine()
    subjects = pl.col("subject").fill_null("").str.join(", ")
    found = x.group_by("check", maintain_order=True).agg(subjects, findings=pl.len().cast(int))
    if found.is_empty():
        found = pl.DataFrame({"check": "no findings", "subject": "", "findings": 0})
    plot = chart(x=found["check"].alias(""), y=found["findings"], label=found["subject"])
    return (
        plot
        + p9.geom_col(fill=INK, width=0.6)
        + p9.geom_text(y=0.02, ha="left", color="white", size=9)
        + p9.scale_x_discrete(limits=lambda names: names[::-1])
        + p9.scale_y_continuous(breaks=list(range(x.height + 1)))
        + p9.coord_flip()
        + p9.theme(figure_size=(7, 1.2 + 0.4 * found.height))
    )


@draws(".metric", "score", "mean", "std_err", "report")
def _optimism(x: pl.DataFrame) -> Any:
    kinds = pl.Enum(["report this", "for contrast"])
    color = pl.Series("", [kinds.categories[int(not own)] for own in x["report"]], kinds)
    mean, error = x["mean"], x["std_err"]
    panel = joined([x[name] for name in (".metric", ".eval_time") if name in x.columns])
    middle = mean.alias("mean, with one standard error")
    return ranges(x["score"], middle, mean - error, mean + error, panel, color)
