"""What every plot starts from. Users' names and levels are only ever labels, never code."""

from typing import Any

import polars as pl

from foldwise.core.errors import require

INK, ACCENT, FAINT = "#1f3b57", "#d1495b", "#9aa5b1"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
_LABELLED = ("x", "y", "color", "fill", "size", "shape", "linetype")


def plotnine() -> Any:
    return require("plotnine", "plot")


def as_text(value: object) -> str:
    """Matplotlib would read what stands between dollar signs as mathematics."""
    return str(value).replace("$", r"\$")


def layer_data(**columns: pl.Series) -> Any:
    """A pandas frame under our own column names, with levels in the order in which they come."""
    pandas = require("pandas", "plot")

    def convert(column: pl.Series) -> Any:
        if column.dtype.is_numeric() or column.dtype.is_temporal():
            return column.to_numpy(writable=True)
        declared = isinstance(column.dtype, pl.Enum)
        order = column.unique().sort() if declared else column.unique(maintain_order=True)
        labels = [None if value is None else as_text(value) for value in column]
        return pandas.Categorical(labels, [as_text(level) for level in order.drop_nulls()])

    return pandas.DataFrame({name: convert(column) for name, column in columns.items()})


def chart(*, scales: str = "fixed", **given: pl.Series | None) -> Any:
    """An empty plot that maps each Series to the aesthetic of its keyword, labelled by its name.

    `panel` makes facets, and `panel` with `row` a grid of them.
    """
    p9 = plotnine()
    columns = {name: column for name, column in given.items() if column is not None}
    mapping = {name: name for name in columns if name not in ("panel", "row")}
    labels = {name: as_text(columns[name].name) for name in _LABELLED if name in columns}
    plot = p9.ggplot(layer_data(**columns), p9.aes(**mapping)) + p9.labs(**labels)
    for name, scale in (("color", p9.scale_color_manual), ("fill", p9.scale_fill_manual)):
        column = columns.get(name)
        if (
            column is not None
            and not column.dtype.is_numeric()
            and column.n_unique() <= len(_PALETTE)
        ):
            plot += scale(values=_PALETTE)
    if "row" in columns:
        plot += p9.facet_grid("row", "panel", scales=scales)
    elif "panel" in columns:
        plot += p9.facet_wrap("panel", scales=scales)
    look = p9.theme(
        figure_size=(7, 4),
        dpi=80,
        panel_spacing_x=0.025,
        strip_background=p9.element_rect(fill="#eef1f4"),
    )
    return plot + p9.theme_bw() + look


def top_down(plot: Any, height: float, width: float = 7) -> Any:
    """With the labels of the y axis in reading order, at a size in inches."""
    p9 = plotnine()
    order = p9.scale_y_discrete(limits=lambda labels: labels[::-1])
    return plot + order + p9.theme(figure_size=(width, height))


def ranges(
    labels: pl.Series,
    middle: pl.Series,
    low: pl.Series,
    high: pl.Series,
    panel: pl.Series | None,
    color: pl.Series | None = None,
) -> Any:
    """A point with its range for each label, from the top down, in panels with their own scales."""
    p9 = plotnine()
    plot = chart(x=middle, y=labels.alias(""), xmin=low, xmax=high, color=color, panel=panel)
    panels = 1 if panel is None else panel.n_unique()
    across = 2 if panels == 4 else min(panels, 3)
    if panel is not None:
        plot += p9.facet_wrap("panel", ncol=across, scales="free_x")
    height = 0.7 + -(-panels // across) * (0.7 + 0.24 * labels.n_unique())
    plot += p9.geom_segment(
        p9.aes(x="xmin", xend="xmax", yend="y"), na_rm=True, **ink_unless(color)
    )
    plot += p9.geom_point(size=2, na_rm=True, **ink_unless(color))
    return top_down(plot + p9.theme(panel_spacing_x=0.04), min(max(height, 2.2), 20))


def ink_unless(column: pl.Series | None) -> dict[str, str]:
    """The colour of a layer, unless a column decides it."""
    return {"color": INK} if column is None else {}


def joined(columns: list[pl.Series]) -> pl.Series | None:
    """Several columns as one of labels, to colour or facet by. None for no columns."""
    if not columns:
        return None
    if len(columns) == 1 and not columns[0].dtype.is_numeric():
        return columns[0]
    rows = zip(*columns, strict=True)
    labels = [
        ", ".join(f"{v:.3g}" if isinstance(v, float) else str(v) for v in row) for row in rows
    ]
    return pl.Series(", ".join(column.name for column in columns), labels, pl.String)
