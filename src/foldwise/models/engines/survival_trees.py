"""Survival forests and boosting, grown by scikit-survival. The largest answers every `trees`."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.censored import CENSORED
from foldwise.core.errors import DataError, SpecError, listed, require
from foldwise.core.modes import Request
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats
from foldwise.models.boosting import boost_tree
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.common import (
    by_group,
    capped_mtry,
    check_engine_args,
    check_predictors,
    threads_for,
    translated,
)
from foldwise.models.engines.cutting import rows32
from foldwise.models.engines.hazards import ProportionalFit, last_time, mean_time
from foldwise.models.engines.magnifying import Magnified
from foldwise.models.engines.partial_likelihood import PartialLikelihood, event_rows
from foldwise.models.engines.rounds import (
    Booster,
    Run,
    boosted,
    check_boosting,
    smallest_leaf,
    stopping_rows,
)
from foldwise.models.engines.rowwise import in_runs, row_weights
from foldwise.models.engines.tree import TREE_NEEDS
from foldwise.models.trees import rand_forest

_FOREST, _BOOSTER = "RandomSurvivalForest", "GradientBoostingSurvivalAnalysis"
_FOREST_TWINS = {"n_estimators": "trees", "max_features": "mtry", "min_samples_split": "min_n"}
_SAME = {
    "max_depth": "tree_depth",
    "learning_rate": "learn_rate",
    "min_impurity_decrease": "loss_reduction",
    "subsample": "sample_size",
}
_BOOSTER_TWINS = _SAME | {
    "n_estimators": "trees",
    "max_features": "mtry",
    "min_samples_leaf": "min_n",
    "n_iter_no_change": "stop_iter",
    "validation_fraction": "stop_iter",
}
# With these, scores would not be log hazard ratios that add up tree by tree.
_NOT_OFFERED = {"loss", "dropout_rate"}
_RANGERS_SMALLEST_NODE = 3
_CELLS_TO_GROW_IN_THREADS = 2000


def _library(name: str) -> Any:
    return getattr(require("sksurv.ensemble", "survival"), name)


def _check_arguments(name: str, twins: Mapping[str, str], settings: Settings) -> None:
    if settings.engine_args:
        known = _library(name)().get_params().keys() - _NOT_OFFERED
        check_engine_args(settings, f"{name}, as foldwise runs it,", known, twins)


def _built(name: str, design: Design, settings: Settings, **params: Any) -> Any:
    return _library(name)(**{"random_state": design.seed, **params, **settings.engine_args})


def _inputs(design: Design, settings: Settings) -> tuple[Magnified, Array]:
    """The predictors, and the outcome as scikit-survival takes it."""
    check_predictors(design)
    event_rows(design)
    outcome = np.rec.fromarrays([design.y[:, 1] > 0, design.y[:, 0]], names="event,time")
    unscaled = evolve(design, y=np.array([0.0, 1.0]))
    return Magnified.of(unscaled, settings), outcome


def _leaf_hazards(tree: Any, design: Design, counts: Floats, times: Floats) -> Any:
    """Nelson and Aalen's steps, as a sparse (nodes, times) array, from the rows that it grew on.

    The library would keep a whole curve at every node: gigabytes, for a few thousand rows.
    """
    from scipy.sparse import csr_array

    rows = np.flatnonzero(counts)
    leaves, passed = (
        tree.apply(rows32(design.x)[rows]),
        np.searchsorted(times, design.y[rows, 0], "right"),
    )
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
        nodes = x.cached(grown, lambda: grown.nodes(x), slot="forest")[:, : self.trees]

        def answer(run: slice) -> Floats:
            hazards = grown.hazards(nodes[run])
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
        return _first_trees(self.grown.forest, self.trees)


def _first_trees(ensemble: Any, count: int) -> Any:
    smaller = copy.copy(ensemble).set_params(n_estimators=count)
    smaller.estimators_ = ensemble.estimators_[:count]
    return smaller


def _grow(design: Design, group: Sequence[Settings]) -> list[EngineFit]:
    from scipy.sparse import vstack

    settings = group[0]
    data, outcome = _inputs(design, settings)
    mtry = capped_mtry(design, settings) or math.isqrt(len(design.x.names))
    forest = _built(
        _FOREST,
        design,
        settings,
        n_estimators=max(candidate["trees"] for candidate in group),
        max_features=mtry,
        min_samples_split=max(settings["min_n"] or _RANGERS_SMALLEST_NODE, 2),
        min_samples_leaf=_RANGERS_SMALLEST_NODE,
        low_memory=True,
        n_jobs=threads_for(design.x.height * mtry, _CELLS_TO_GROW_IN_THREADS),
    ).fit(data.matrix, outcome, design.weights)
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
    check=partial(_check_arguments, _FOREST, _FOREST_TWINS),
    extra="survival",
    steps_in=True,
)
def fit_survival_forest(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    whole = bool(candidates[0].engine_args.get("oob_score"))
    return by_group(
        candidates, lambda s: (whole and s["trees"], s["min_n"]), partial(_grow, design)
    )


@frozen(eq=False)
class _CoxBooster(Booster):
    model: Any

    def staged(self, x: Table, rounds: Sequence[int]) -> Iterator[Array]:
        _refuse_missing(x)
        matrix, scores = rows32(x), np.zeros(x.height)
        for count, tree in enumerate(self.model.estimators_[: rounds[-1], 0], 1):
            scores = scores + self.model.learning_rate * tree.tree_.predict(matrix)[:, 0]
            if count in rounds:
                yield scores

    def cut(self, rounds: int) -> Any:
        return _first_trees(self.model, rounds)

    def gains(self, rounds: int) -> Array:
        trees = self.model.estimators_[:rounds, 0]
        return np.asarray(sum(tree.tree_.compute_feature_importances(False) for tree in trees))


class _Watcher:
    """Scores the rows set aside after each round, and says when to stop."""

    def __init__(self, held: Design, factors: Floats, patience: int) -> None:
        _refuse_missing(held.x)
        self.likelihood, self.patience = PartialLikelihood.of(held, "breslow"), patience
        self.matrix = (rows32(held.x) * factors).astype(np.float32)
        self.scores = np.zeros((1, held.x.height))
        self.losses: list[float] = []

    def __call__(self, round: int, model: Any, state: object) -> bool:
        self.scores += model.learning_rate * model.estimators_[round, 0].predict(self.matrix)
        self.losses.append(self.likelihood.at(self.scores).loss)
        return round - int(np.argmin(self.losses)) >= self.patience


def _refuse_missing(x: Table) -> None:
    """`Needs` say so too, but they are another engine's while the mode is left to be inferred."""
    if gappy := [name for name in x.names if x.missing(name).any()]:
        raise DataError(
            f"Boosting for censored times cannot take the missing values in {listed(gappy)}. "
            "Impute them, as with step_impute_median() or step_impute_mode()."
        )


def _train(design: Design, settings: Settings, rounds: int) -> Run:
    _refuse_missing(design.x)
    if design.weights is not None:
        raise SpecError(
            "Boosting for censored times cannot take case weights. Choose another model, or weigh "
            "only the metrics with add_case_weights(..., fit=False)."
        )
    data, outcome = _inputs(design, settings)
    params = translated(settings, _SAME) | {
        "n_estimators": rounds,
        "max_features": capped_mtry(design, settings),
        "min_samples_leaf": smallest_leaf(design, settings),
    }
    held = stopping_rows(design, settings)
    watcher = _Watcher(held, data.factors, settings["stop_iter"]) if held else None
    model = _built(_BOOSTER, design, settings, **params).fit(data.matrix, outcome, monitor=watcher)
    for tree in model.estimators_[:, 0]:
        data.restore(tree)
    return Run(_CoxBooster(model), np.array(watcher.losses) if watcher else None)


def _check_booster(settings: Settings) -> None:
    _check_arguments(_BOOSTER, _BOOSTER_TWINS, settings)
    check_boosting(settings)


@boost_tree.engine(
    "sksurv",
    [CENSORED.name],
    evolve(TREE_NEEDS, missing=False, weights=False),
    shares=("trees",),
    check=_check_booster,
    extra="survival",
    steps_in=True,
)
def fit_survival_boosting(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    for fit in boosted(design, candidates, _train, usual_trees=100):
        yield ProportionalFit.of(fit, design, "breslow")
