"""Shapley values: one prediction shared out among the original columns."""

import math
from typing import Literal

import numpy as np
import polars as pl

from foldwise.core.checks import Count
from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.frames import FrameLike, as_frame, positions
from foldwise.core.seeds import generator
from foldwise.core.values import Array, Floats
from foldwise.core.verbs import verb
from foldwise.explain.probing import EvalTime, Probe, Target, lags
from foldwise.explain.tree_shap import by_shap, suits_shap
from foldwise.workflows.fitted import FittedWorkflow

__all__ = ["shapley"]

_WHERE = "shapley()"
_FEW_FEATURES, _MOST_EXACT = 10, 20
BASELINE = "(baseline)"


@verb(FittedWorkflow)
def shapley(
    x: FittedWorkflow,
    new_data: FrameLike,
    background: FrameLike,
    *,
    method: Literal["auto", "exact", "sampled", "shap"] = "auto",
    background_size: Count = 100,
    orders: Count = 400,
    type: str | None = None,
    eval_time: EvalTime = None,
    seed: int = 0,
) -> pl.DataFrame:
    """What each original column adds to the prediction of each row of `new_data`.

    For each `.row` and `.target` the contributions add up to the prediction. The first,
    "(baseline)", is the mean prediction over `background`, of which `background_size` rows are
    drawn (usually from the training rows). A column is left out by taking it from those rows.

    Values are exact for up to ten columns. With more they come from about `orders` random orders
    of the columns, or exactly from the `shap` extra if it is installed and the workflow is a bare
    tree or forest on numbers. `method` says which was used. The targets are those of
    `partial_dependence`.

    >>> cars = datasets.mtcars()
    >>> parts = fit(linear_reg(), "mpg ~ wt + hp", cars) >> shapley(cars.head(1), cars)
    >>> parts.select("variable", pl.col("contribution").round(2)).rows()
    [('(baseline)', 20.09), ('wt', 2.32), ('hp', 1.17)]
    """
    if lags(x.workflow):
        raise SpecError(f"{_WHERE} explains a row by its own columns, but step_lag() reads others.")
    new, others = as_frame(new_data, _WHERE), as_frame(background, _WHERE)
    drawn = generator(seed, _WHERE, "background").permutation(others.height)[:background_size]
    probe = _both(x, new, others[positions(np.sort(drawn))])
    target = Target.of(probe, type, eval_time)
    known = np.arange(new.height, probe.rows.height)
    baseline = target.of_predictions(probe.predict(known, {}, target.request)).mean(axis=0)
    used = _method(method, probe, target)
    if used == "shap":
        values = by_shap(probe, target, new.height)
    elif used == "exact":
        values = np.array([_exact(probe, target, row, known) for row in range(new.height)])
    else:
        values = np.array(
            [_sampled(probe, target, row, known, orders, seed) for row in range(new.height)]
        )
    return _tidy(probe, target, baseline, values).with_columns(method=pl.lit(used))


def _both(fitted: FittedWorkflow, new: pl.DataFrame, background: pl.DataFrame) -> Probe:
    """One table, of the rows to explain and then the background, so that they can be mixed."""
    first, second = (Probe.of(fitted, frame, _WHERE).inputs for frame in (new, background))
    shared = [name for name in first if name in second]
    frames = [
        pl.DataFrame([_plain(f.get_column(name)) for name in shared]) for f in (new, background)
    ]
    return Probe.of(fitted, pl.concat(frames, how="vertical_relaxed"), _WHERE)


def _plain(column: pl.Series) -> pl.Series:
    return column.cast(pl.String) if isinstance(column.dtype, pl.Enum | pl.Categorical) else column


def _method(method: str, probe: Probe, target: Target) -> str:
    count = len(probe.inputs)
    if method == "exact" and count > _MOST_EXACT:
        raise ArgumentError(
            f"{_WHERE} would predict 2^{count} subsets of the columns for each row. "
            f'Exact values take {_MOST_EXACT} columns at most: use method="sampled".'
        )
    if method != "auto":
        return method
    return "exact" if count <= _FEW_FEATURES else "shap" if suits_shap(probe, target) else "sampled"


def _mixed(probe: Probe, target: Target, row: int, others: Array, own: Array) -> Floats:
    """Predict background rows that take from `row` the columns marked in `own`."""
    names, parts = probe.inputs, []
    for batch in probe.batches(len(others), 1):
        at = slice(batch.start, batch.stop)
        changed = {
            name: probe.column(name, np.where(own[at, j], row, others[at]))
            for j, name in enumerate(names)
        }
        predictions = probe.predict(np.full(len(batch), row), changed, target.request)
        parts.append(target.of_predictions(predictions))
    return np.concatenate(parts)


def _exact(probe: Probe, target: Target, row: int, known: Array) -> Floats:
    """From the worth of every subset, numbered by its bits. Gives (columns, targets)."""
    count = len(probe.inputs)
    subsets = np.arange(2**count)
    members = (subsets[:, None] >> np.arange(count)) % 2 == 1
    worth = np.zeros((len(subsets), len(target.kept)))
    for batch in probe.batches(len(known), len(subsets)):
        others, own = np.repeat(known[batch], len(subsets)), np.tile(members, (len(batch), 1))
        worth += (
            _mixed(probe, target, row, others, own).reshape(len(batch), *worth.shape).sum(axis=0)
        )
    shares = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    values = []
    for j in range(count):
        without = subsets[~members[:, j]]
        gains = worth[without + 2**j] - worth[without]
        values.append(shares[members[without].sum(axis=1)] @ gains / len(known))
    return np.reshape(values, (count, len(target.kept)))


def _sampled(
    probe: Probe, target: Target, row: int, known: Array, orders: int, seed: int
) -> Floats:
    """Walk from a background row to `row`, one column at a time, in an order and its reverse.

    Each background row starts equally many walks, which is why the values add up exactly.
    """
    count, pairs = len(probe.inputs), math.ceil(orders / (2 * len(known)))
    starts = np.tile(known, 2 * pairs)
    turn = np.tile(np.arange(count), (len(starts) // 2, 1))
    turn = generator(seed, _WHERE, "orders").permuted(turn, axis=1)
    turn = np.concatenate([turn, count - 1 - turn])
    own = turn[:, None, :] < np.arange(count + 1)[:, None]
    walks = _mixed(probe, target, row, np.repeat(starts, count + 1), own.reshape(-1, count))
    gains = np.diff(walks.reshape(len(starts), count + 1, -1), axis=1)
    return np.asarray(np.take_along_axis(gains, turn[:, :, None], axis=1).mean(axis=0))


def _tidy(probe: Probe, target: Target, baseline: Floats, values: Floats) -> pl.DataFrame:
    """`values` has the shape (rows, columns, targets). The largest contributions come first."""
    names, table = probe.inputs, probe.rows.table.take(slice(len(values)))
    records: list[tuple[object, ...]] = []
    for row, own in enumerate(table.to_frame(names).iter_rows()):
        for t, name in enumerate(target.names):
            records.append((row, name, BASELINE, None, float(baseline[t])))
            records += [
                (row, name, names[j], _text(own[j]), float(values[row, j, t]))
                for j in np.argsort(-np.abs(values[row, :, t]), kind="stable")
            ]
    schema = {".row": int, ".target": str, "variable": str, "value": str, "contribution": float}
    return pl.DataFrame(records, schema, orient="row")


def _text(value: object) -> str | None:
    return None if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)
