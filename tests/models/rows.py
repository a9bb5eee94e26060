"""Rows as a workflow hands them to a model, so that engines can be tested on their own."""

import numpy as np
import polars as pl

from foldwise.core.modes import Task, mode_named
from foldwise.core.rows import Rows
from foldwise.core.space import with_values
from foldwise.core.supervised import CLASSIFICATION, REGRESSION
from foldwise.core.table import Table

MODES = {"regression": REGRESSION, "classification": CLASSIFICATION}
LEVELS = ("mid", "low", "high")
SURVIVAL = "censored regression"
OUTCOMES = {SURVIVAL: ("time", "status"), "clustering": (), "density": ()}


def simulated(mode, n=120, seed=0, classes=3):
    """Four predictors on unlike scales, and a positive outcome, censored times, or classes in no
    sorted order. A density gets one column."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4))
    signal = x[:, 0] + 0.7 * x[:, 1] + 0.3 * x[:, 2] ** 2 + 0.5 * rng.normal(size=n)
    frame = pl.DataFrame(x * [1, 10, 0.1, 3] + [0, 5, 1, -2], list("abcd"), orient="row")
    if mode == "regression":
        return frame.with_columns(y=np.maximum(signal + 6, 0.1))
    if mode == SURVIVAL:
        return frame.with_columns(time=np.exp(signal / 2).round(2), status=rng.random(n) < 0.8)
    if mode in ("clustering", "density"):
        return frame if mode == "clustering" else frame.select("a")
    codes = np.digitize(signal, [-0.3, 0.8] if classes == 3 else [0.3])
    return frame.with_columns(y=pl.Series(np.array(LEVELS)[codes], dtype=pl.Enum(LEVELS[:classes])))


def rows_of(frame, mode=None, outcome="y", **facts):
    table = Table.from_frame(frame)
    outcomes = OUTCOMES.get(mode, (outcome,))
    kind = mode_named(
        mode or ("regression" if frame[outcome].dtype.is_float() else "classification")
    )
    task = kind.describe(Task(kind, outcomes), table.select(outcomes))
    return Rows.of(frame, table, roles=dict.fromkeys(outcomes, "outcome"), known_task=task, **facts)


def matrix_of(rows):
    return rows.table.matrix(rows.predictors)


def numbers(fitted, rows):
    """The predictions of this mode that are numbers."""
    mode = rows.task.mode
    type = {"classification": "prob", "clustering": "distance"}.get(mode.name)
    return fitted.predict(rows, mode.request(type))


def library_numbers(estimator, x):
    return getattr(estimator, "predict_proba", estimator.predict)(x)


def fit_grid(spec, grid, rows):
    """A fit for each point, with families fitted together as a search would."""
    candidates = [with_values(spec, point, searching=True) for point in grid]
    fits = {}
    for family in dict.fromkeys(candidate.family() for candidate in candidates):
        places = [i for i, candidate in enumerate(candidates) if candidate.family() == family]
        members = [candidates[i] for i in places]
        fits.update(zip(places, members[0].fit_family(members, rows), strict=True))
    return [fits[i] for i in range(len(grid))]
