"""Boosting by scikit-learn's histogram estimators."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from foldwise.core.errors import SpecError
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats
from foldwise.models.boosting import boost_tree
from foldwise.models.engine import Design, EngineFit, Settings, shared_matrix
from foldwise.models.engines.common import (
    SUPERVISED,
    TREE_NEEDS,
    capped_mtry,
    translated,
)
from foldwise.models.engines.rounds import (
    Booster,
    Library,
    Run,
    boosted,
    check_boosting,
    smallest_leaf,
    stopping_rows,
)
from foldwise.models.engines.scikit import Estimators, supervised

_SAME = {"max_depth": "tree_depth", "learning_rate": "learn_rate"}
_STOPPING = ("early_stopping", "n_iter_no_change", "validation_fraction")
_TWINS = _SAME | {"max_iter": "trees", "max_features": "mtry", "min_samples_leaf": "min_n"}
_BOOSTERS = Estimators(
    "sklearn.ensemble",
    supervised("HistGradientBoosting"),
    _TWINS | dict.fromkeys(_STOPPING, "stop_iter"),
)
_LIBRARY = Library("sklearn", usual_trees=100)


@frozen(eq=False)
class _Histogram(Booster):
    """The library has no public way to its trees, which only inspection needs."""

    model: Any

    def staged(self, x: Table, rounds: Sequence[int]) -> list[Array]:
        method = "predict_proba" if hasattr(self.model, "classes_") else "predict"
        if list(rounds) == [self.model.n_iter_]:
            return [getattr(self.model, method)(shared_matrix(x))]
        stages = getattr(self.model, f"staged_{method}")(shared_matrix(x))
        numbered = zip(range(1, rounds[-1] + 1), stages, strict=False)
        return [values for count, values in numbered if count in rounds]

    def cut(self, rounds: int) -> Any:
        if rounds == self.model.n_iter_:
            return self.model
        shorter = copy.copy(self.model).set_params(max_iter=rounds)
        shorter._predictors = self.model._predictors[:rounds]
        return shorter

    def gains(self, rounds: int) -> Array:
        trees = (tree for trees in self.model._predictors[:rounds] for tree in trees)
        splits = np.concatenate([tree.nodes[tree.nodes["is_leaf"] == 0] for tree in trees])
        return np.bincount(splits["feature_idx"], splits["gain"], self.model.n_features_in_)


def _binnable(design: Design) -> Floats:
    """A column with no value at all cannot be binned. As a constant, it is never split on."""
    counted = design.matrix if design.weights is None else design.matrix[design.weights > 0]
    empty = np.isnan(counted).all(axis=0)
    return np.where(empty, 0.0, design.matrix) if empty.any() else design.matrix


def _train(design: Design, settings: Settings, rounds: int) -> Run:
    params = translated(settings, _SAME) | {"max_iter": rounds, "early_stopping": False}
    params["min_samples_leaf"] = smallest_leaf(design, settings)
    if mtry := capped_mtry(design, settings):
        params["max_features"] = (mtry - 0.01) / len(design.x.names)  # It rounds up.
    watched = {}
    if held := stopping_rows(design, settings):
        params |= {"early_stopping": True, "n_iter_no_change": settings["stop_iter"], "tol": 0.0}
        watched = {"X_val": held.matrix, "y_val": held.y, "sample_weight_val": held.weights}
    model = _BOOSTERS.build(design, settings, **params)
    matrix = design.cached("binnable", lambda: _binnable(design))
    model.fit(matrix, design.y, design.weights, **watched)
    if not held:
        return Run(_Histogram(model))
    losses = -model.validation_score_[1:]
    if model.scoring != "loss":
        return Run(_Histogram(model), losses, sign=-1)
    # Its loss is half the squared error, where the other engines report the RMSE.
    return Run(_Histogram(model), np.sqrt(2 * losses) if model.loss == "squared_error" else losses)


def _check(settings: Settings) -> None:
    _BOOSTERS.check(settings)
    check_boosting(settings)
    for name, neutral in (("loss_reduction", 0), ("sample_size", 1)):
        if settings[name] not in (None, neutral):
            raise SpecError(
                f"The 'sklearn' engine of boost_tree() cannot honour `{name}`. "
                'Use engine="xgboost" or engine="lightgbm", or leave it out.'
            )


@boost_tree.engine("sklearn", SUPERVISED, TREE_NEEDS, shares=("trees",), check=_check)
def fit_histogram(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    return boosted(design, candidates, _train, _LIBRARY)
