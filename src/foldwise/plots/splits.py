"""Who is held out where."""

from typing import Any

import numpy as np
import polars as pl

from foldwise.core.verbs import instance_of
from foldwise.plots.autoplot import autoplot
from foldwise.plots.canvas import as_text, chart, plotnine, top_down
from foldwise.splits.split import Resamples, Split, as_resamples

_MOST_SPLITS, _MOST_ROWS = 40, 1500


@autoplot.register(instance_of(Resamples | Split, "splits"))
def _membership(x: Resamples | Split) -> Any:
    p9, resamples = plotnine(), as_resamples(x, "autoplot()")
    splits, height = resamples[:_MOST_SPLITS], resamples.data.height
    step = -(-height // _MOST_ROWS)
    frames = [
        pl.DataFrame({"row": np.unique(rows[rows % step == 0])}).with_columns(
            split=pl.lit(split.id), side=pl.lit(side)
        )
        for split in splits
        for side, rows in split.sides().items()
    ]
    cells = pl.concat(frames)
    notes = [f"the first {len(splits)} splits"] * (len(splits) < len(resamples))
    notes += [f"one row in {step}"] * (step > 1)
    plot = (
        chart(x=cells["row"], y=cells["split"].alias(""), fill=cells["side"].alias(""))
        + p9.geom_tile(width=step, height=0.8)
        + p9.labs(title=as_text(", ".join([resamples.title, *notes])))
        + p9.theme(panel_grid=p9.element_blank())
    )
    return top_down(plot, max(2, 1 + 0.2 * len(splits)))
