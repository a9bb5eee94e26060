"""Predictors that stand in for the outcome."""

from collections.abc import Iterator

import numpy as np

from foldwise.compare.findings import Finding
from foldwise.core.nominal import Nominal
from foldwise.core.rows import Rows
from foldwise.core.seeds import generator
from foldwise.core.values import Floats

# The share of the outcome that one predictor must explain. Classes lose it faster: a copy with
# one label in 25 changed explains 85%.
_OF_NUMBERS, _OF_CLASSES = 0.9, 0.8
_STANDARD_ERRORS = 4


def outcome_matrix(rows: Rows) -> Floats:
    """The outcome as columns: an indicator for each class, or else each outcome's ranks."""
    from scipy.stats import rankdata

    if rows.task.levels:
        return np.asarray(rows.truth()[:, None] == np.arange(len(rows.task.levels)), np.float64)
    columns = (rows.table[name] for name in rows.task.outcomes)
    ranks = [rankdata(c.codes if isinstance(c, Nominal) else np.asarray(c)) for c in columns]
    return np.reshape(ranks, (len(ranks), rows.height)).T / rows.height


def proxies(rows: Rows, names: list[str]) -> Iterator[Finding]:
    """`rows` must have no copies, each of which would seem to be foretold by its twin."""
    outcome = outcome_matrix(rows)
    if not outcome.size or not outcome.var(axis=0).sum():
        return
    shuffled = generator(rows.seed, "stand-ins").permutation(rows.height)
    table, outcome = rows.table.take(shuffled), outcome[shuffled]
    for name in names:
        column = table[name]
        values = column.codes if isinstance(column, Nominal) else column
        if table.kind(name) == "other":
            continue
        order = np.argsort(np.asarray(values), kind="stable")
        steps = np.sum(np.diff(outcome[order], axis=0) ** 2, axis=1)
        if isinstance(column, Nominal):
            steps = steps[np.diff(column.codes[order]) == 0]
        if 2 * len(steps) < rows.height - 1 or not len(steps):
            continue
        # Neighbours in the predictor differ in the outcome only by what it does not explain. This
        # holds for any shape of relation, and for one that lies in which values are missing.
        explained = 1 - float(steps.mean() / (2 * outcome.var(axis=0, ddof=1).sum()))
        enough = _OF_CLASSES if rows.task.levels else _OF_NUMBERS
        if explained >= max(enough, _STANDARD_ERRORS / np.sqrt(len(steps))):
            yield Finding(
                "stands in for the outcome",
                name,
                explained,
                f"{name!r} alone explains {explained:.0%} of the variation in the outcome.",
                f"If it is not known until the outcome is, remove it with step_rm({name!r}).",
            )
