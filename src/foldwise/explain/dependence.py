"""Partial dependence, and the individual curves that it averages."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import polars as pl

from foldwise.core.checks import Natural, Within
from foldwise.core.errors import DataError
from foldwise.core.frames import FrameLike, as_frame, as_series, positions
from foldwise.core.seeds import generator
from foldwise.core.table import Table
from foldwise.core.values import Floats, Ints
from foldwise.core.verbs import verb
from foldwise.explain.probing import EvalTime, Probe, Target
from foldwise.workflows.fitted import FittedWorkflow

__all__ = ["partial_dependence"]

_WHERE = "partial_dependence()"


@verb(FittedWorkflow)
def partial_dependence(
    x: FittedWorkflow,
    data: FrameLike,
    features: str | Sequence[str] | Mapping[str, Sequence[Any]],
    *,
    grid_size: Annotated[int, Within(2)] = 20,
    ice: bool | Natural = False,
    type: str | None = None,
    eval_time: EvalTime = None,
    seed: int = 0,
) -> pl.DataFrame:
    """The mean prediction over `data` when one original column is set to each of some values.

    The values are every level, or up to `grid_size` quantiles; a dict of `features` lists its own.
    Numbers stand in `value` and anything else in `level`. `.target` names what `.estimate` is of:
    the prediction, the event's probability, or else that of each class; with `eval_time`, the
    chance of surviving until then. `ice` adds the curves of that many single rows (True for all),
    which have a `.row`; that of the mean is null.

    >>> fitted = fit(linear_reg(), "mpg ~ wt + hp", datasets.mtcars())
    >>> curve = partial_dependence(fitted, datasets.mtcars(), {"wt": [2, 3]})
    >>> curve[".estimate"].round(1).to_list()
    [24.8, 20.9]
    """
    probe = Probe.of(x, as_frame(data, _WHERE), _WHERE)
    target, height = Target.of(probe, type, eval_time), probe.rows.height
    count = height if ice is True else min(int(ice), height)
    shown = np.sort(generator(seed, _WHERE).permutation(height)[:count])
    frames = []
    for name in probe.features(features if isinstance(features, str) else list(features)):
        listed = as_series(features[name], name) if isinstance(features, Mapping) else None
        grid = _grid(probe, name, grid_size) if listed is None else _as_read(probe, listed)
        frames.append(_tidy(grid, _curves(probe, grid, target, shown), target, shown))
    return pl.concat(frames)


def _grid(probe: Probe, name: str, size: int) -> Table:
    column = probe.rows.table.select([name])
    known = column.take(np.flatnonzero(~column.missing(name)))
    if not known.height:
        raise DataError(f"{_WHERE} has no values of {name!r} to try: it is missing in every row.")
    nominal = known.kind(name) == "nominal"
    values = known.nominal(name).codes if nominal else np.asarray(known[name])
    distinct, first = np.unique(values, return_index=True)
    if nominal or len(distinct) <= size:
        return known.take(first)
    quantiles = np.sort(values)[np.linspace(0, len(values) - 1, size).round().astype(int)]
    return known.take(first[np.searchsorted(distinct, np.unique(quantiles))])


def _as_read(probe: Probe, values: pl.Series) -> Table:
    frame = probe.rows.source[positions(np.zeros(len(values)))].with_columns(values)
    return probe.fitted.new_rows(frame, _WHERE).table.select([values.name])


def _curves(probe: Probe, grid: Table, target: Target, shown: Ints) -> Floats:
    """An array of (values, the mean and then each row shown, targets)."""
    height, parts = probe.rows.height, []
    for batch in probe.batches(grid.height, height):
        changed = grid.take(np.repeat(batch, height)).columns
        predictions = probe.predict(np.tile(np.arange(height), len(batch)), changed, target.request)
        each = target.of_predictions(predictions).reshape(len(batch), height, -1)
        parts.append(np.concatenate([each.mean(axis=1, keepdims=True), each[:, shown]], axis=1))
    return np.concatenate(parts)


def _tidy(grid: Table, curves: Floats, target: Target, shown: Ints) -> pl.DataFrame:
    (name,) = grid.names
    values, numeric = grid.series(name).alias(""), grid.kind(name) == "numeric"
    blank = pl.Series([None] * len(values))
    by_target = curves.transpose(2, 1, 0)
    which, row, point = map(positions, np.indices(by_target.shape).reshape(3, -1))
    return pl.DataFrame(
        {
            "variable": name,
            "value": (values if numeric else blank).cast(pl.Float64)[point],
            "level": (blank if numeric else values).cast(pl.String)[point],
            ".target": pl.Series(target.names)[which],
            ".row": pl.Series([None, *shown.tolist()], dtype=pl.Int64)[row],
            ".estimate": by_target.ravel(),
        }
    )
