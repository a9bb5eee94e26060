"""Survival forests, grown by scikit-survival. The largest answers every `trees`."""

import math
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.censored import CENSORED
from foldwise.core.errors import SpecError
from foldwise.core.modes import Request
from foldwise.core.table import Table
from foldwise.core.threads import threads_for
from foldwise.core.values import Array, Floats
from foldwise.models.engine import Design, EngineFit, Settings, rows32
from foldwise.models.engines.common import TREE_NEEDS, by_group, capped_mtry
from foldwise.models.engines.forest import FOREST_TWINS
from foldwise.models.engines.hazards import last_time, mean_time
from foldwise.models.engines.magnifying import Magnified
from foldwise.models.engines.partial_likelihood import event_rows
from foldwise.models.engines.rowwise import in_runs, row_weights
from foldwise.models.engines.scikit import first_trees
from foldwise.models.engines.scikit_survival import ensemble, outcome_records
from foldwise.models.trees import rand_forest

_FOREST = ensemble("RandomSurvivalForest", FOREST_TWINS)
_RANGERS_SMALLEST_NODE = 3
_CELLS_TO_GROW_IN_THREADS = 2000


def _leaf_hazards(tree: Any, design: Design, counts: Floats, times: Floats) -> Any:
    """Nelson and Aalen's steps, as a sparse (nodes, times) array, from the rows that it grew on.

    The library would keep a whole curve at every node: gigabytes, for a few thousand rows.
    """
    from scipy.sparse import csr_array

    rows = np.flatnonzero(counts)
    leaves = tree.apply(rows32(design.x)[rows])
    passed = np.searchsorted(times, design.y[rows, 0], "right")
    width = len(times) + 1
    cells, place = np.unique(leaves * width + passed, return_inverse=True)
    events = np.bincount(place, counts[rows] * design.y[rows, 1])
    before = np.append(0, np.cumsum(np.bincount(place, counts[rows])))
    leaf, time = np.divmod(cells, width)
    at_risk = before[np.searchsorted(leaf, leaf, "right")] - before[:-1]
    steps = events > 0
    entries = events[steps] / at_risk[steps], (leaf[steps], time[steps])
    return csr_array(entries, shape=(tree.node_count, width))


@frozen(eq=False)
class _Forest:
    """`steps` has a row for each node of each tree, and `offsets` are where each tree's begin."""

    forest: Any
    steps: Any
    offsets: Array
    times: Floats
    horizon: float

    def nodes(self, x: Table) -> Array:
        matrix = rows32(x)
        leaves = [estimator.tree_.apply(matrix) for estimator in self.forest.estimators_]
        return np.asarray(np.transpose(leaves) + self.offsets)

    def hazards(self, nodes: Array) -> Floats:
        """The mean cumulative hazard of some trees, as (rows, 1 + times)."""
        from scipy.sparse import csr_array

        rows, trees = nodes.shape
        layout = np.ones(nodes.size), nodes.ravel(), np.arange(rows + 1) * trees
        reached = csr_array(layout, shape=(rows, self.steps.shape[0]))
        return np.asarray(np.cumsum((reached @ self.steps).toarray(), axis=1) / trees)


@frozen(eq=False)
class SurvivalForestFit(EngineFit):
    grown: _Forest
    trees: int

    def answers(self, type: str) -> bool:
        return type in ("time", "risk", "survival")

    def predict(self, x: Table, request: Request) -> Array:
        grown = self.grown
        nodes = x.cached(weakref.ref(grown), lambda: grown.nodes(x), slot="forest")

        def answer(run: slice) -> Floats:
            hazards = grown.hazards(nodes[run, : self.trees])
            if request.type == "risk":
                return np.asarray(hazards.sum(axis=1))
            if request.type == "time":
                return mean_time(np.exp(-hazards), grown.times, grown.horizon)
            places = np.searchsorted(grown.times, request.options["eval_time"], "right")
            return np.asarray(np.exp(-hazards[:, places]))

        return in_runs(answer, x.height, len(grown.times))

    def tidy(self) -> pl.DataFrame:
        raise SpecError(
            "A survival forest has no importances to tidy. Try permutation_importance()."
        )

    def engine_fit(self) -> Any:
        return first_trees(self.grown.forest, self.trees)


def _grow(design: Design, group: Sequence[Settings]) -> list[EngineFit]:
    from scipy.sparse import vstack

    settings = group[0]
    data = Magnified.of(design, settings)
    mtry = capped_mtry(design, settings) or math.isqrt(len(design.x.names))
    forest = _FOREST.build(
        design,
        settings,
        n_estimators=max(candidate["trees"] for candidate in group),
        max_features=mtry,
        min_samples_split=max(settings["min_n"] or _RANGERS_SMALLEST_NODE, 2),
        min_samples_leaf=_RANGERS_SMALLEST_NODE,
        low_memory=True,
        n_jobs=threads_for(design.x.height * mtry, _CELLS_TO_GROW_IN_THREADS),
    ).fit(data.matrix, outcome_records(design), design.weights)
    trees = [data.restore(estimator).tree_ for estimator in forest.estimators_]
    times = np.unique(design.y[event_rows(design), 0])
    # A bootstrap draws rows by their weights, so these count only where there is none.
    weights = np.ones(design.x.height) if forest.bootstrap else row_weights(design)
    steps = [
        _leaf_hazards(tree, design, np.bincount(drawn, minlength=len(weights)) * weights, times)
        for tree, drawn in zip(trees, forest.estimators_samples_, strict=True)
    ]
    offsets = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    forest.set_params(n_jobs=None)
    grown = _Forest(forest, vstack(steps, format="csr"), offsets, times, last_time(design))
    return [SurvivalForestFit(grown, candidate["trees"]) for candidate in group]


@rand_forest.engine(
    "sksurv",
    [CENSORED.name],
    TREE_NEEDS,
    shares=("trees",),
    check=_FOREST.check,
    extra="survival",
    steps_in=True,
)
def fit_survival_forest(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    whole = bool(candidates[0].engine_args.get("oob_score"))
    return by_group(
        candidates, lambda s: (whole and s["trees"], s["min_n"]), partial(_grow, design)
    )
