"""Boosting of Cox's partial likelihood, by scikit-survival."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from foldwise.core.censored import CENSORED
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats
from foldwise.models.boosting import boost_tree
from foldwise.models.engine import Design, EngineFit, Settings, rows32
from foldwise.models.engines.common import TREE_NEEDS, capped_mtry, translated
from foldwise.models.engines.hazards import ProportionalFit
from foldwise.models.engines.likelihoods import Point
from foldwise.models.engines.magnifying import Magnified
from foldwise.models.engines.partial_likelihood import PartialLikelihood
from foldwise.models.engines.rounds import (
    Booster,
    Library,
    Run,
    boosted,
    check_boosting,
    smallest_leaf,
    stopping_rows,
)
from foldwise.models.engines.scikit import first_trees
from foldwise.models.engines.scikit_survival import ensemble, outcome_records

_SAME = {
    "max_depth": "tree_depth",
    "learning_rate": "learn_rate",
    "min_impurity_decrease": "loss_reduction",
    "subsample": "sample_size",
}
_TWINS = _SAME | {
    "n_estimators": "trees",
    "max_features": "mtry",
    "min_samples_leaf": "min_n",
    "n_iter_no_change": "stop_iter",
    "validation_fraction": "stop_iter",
}
# With another loss or with dropout, scores would not be log hazard ratios that add up by rounds.
_BOOSTER = ensemble("GradientBoostingSurvivalAnalysis", _TWINS, ("loss", "dropout_rate"))
_LIBRARY = Library("sklearn", usual_trees=100)  # Its trees are scikit-learn's, on one thread.


@frozen(eq=False)
class _CoxBooster(Booster):
    model: Any

    def staged(self, x: Table, rounds: Sequence[int]) -> Iterator[Array]:
        matrix, scores = rows32(x), np.zeros(x.height)
        for count, tree in enumerate(self.model.estimators_[: rounds[-1], 0], 1):
            scores = scores + self.model.learning_rate * tree.tree_.predict(matrix)[:, 0]
            if count in rounds:
                yield scores

    def cut(self, rounds: int) -> Any:
        return first_trees(self.model, rounds)

    def gains(self, rounds: int) -> Array:
        trees = self.model.estimators_[:rounds, 0]
        return np.asarray(sum(tree.tree_.compute_feature_importances(False) for tree in trees))


class _Watcher:
    """Scores the rows set aside after each round, and says when to stop."""

    def __init__(self, held: Design, factors: Floats, patience: int) -> None:
        self.likelihood, self.patience = PartialLikelihood.of(held, "breslow"), patience
        self.matrix = (rows32(held.x) * factors).astype(np.float32)
        self.scores = np.zeros((1, held.x.height))
        self.losses: list[float] = []

    def __call__(self, round: int, model: Any, state: object) -> bool:
        self.scores += model.learning_rate * model.estimators_[round, 0].predict(self.matrix)
        self.losses.append(self.likelihood.at(self.scores).loss)
        return round - int(np.argmin(self.losses)) >= self.patience


def _breslow(outcome: Array, scores: Floats) -> Point:
    likelihood = PartialLikelihood.summed(outcome["time"], outcome["event"], "breslow")
    return likelihood.at(scores.reshape(1, -1))


@contextlib.contextmanager
def _sorted_loss(model: Any) -> Iterator[None]:
    """Lend it the same loss from cumulative sums. Its own compares every row with every other.

    The library has no public way to take a loss. Were this one to go, fits would only be slower.
    """
    from sksurv.ensemble.survival_loss import CoxPH

    class Sorted(CoxPH):  # type: ignore[misc]
        def __call__(self, y_true: Array, raw_prediction: Floats, **_: object) -> float:
            return _breslow(y_true, raw_prediction).loss

        def gradient(self, y_true: Array, raw_prediction: Floats, **_: object) -> Floats:
            return np.asarray(_breslow(y_true, raw_prediction).residuals[0])

    model._get_loss = lambda sample_weight: Sorted()
    yield
    del model._get_loss
    model._loss = CoxPH()


def _train(design: Design, settings: Settings, rounds: int) -> Run:
    data = Magnified.of(design, settings)
    params = translated(settings, _SAME) | {
        "n_estimators": rounds,
        "max_features": capped_mtry(design, settings),
        "min_samples_leaf": smallest_leaf(design, settings),
    }
    held = stopping_rows(design, settings)
    watcher = _Watcher(held, data.factors, settings["stop_iter"]) if held else None
    model = _BOOSTER.build(design, settings, **params)
    with _sorted_loss(model):
        model.fit(data.matrix, outcome_records(design), monitor=watcher)
    for tree in model.estimators_[:, 0]:
        data.restore(tree)
    return Run(_CoxBooster(model), np.array(watcher.losses) if watcher else None)


def _check_booster(settings: Settings) -> None:
    _BOOSTER.check(settings)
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
    for fit in boosted(design, candidates, _train, _LIBRARY):
        yield ProportionalFit.of(fit, design, "breslow")
