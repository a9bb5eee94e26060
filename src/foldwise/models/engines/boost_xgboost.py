"""Boosting by XGBoost. The binned matrix is built once for all candidates."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from foldwise.core.errors import SpecError, require
from foldwise.core.table import Table
from foldwise.core.values import Array
from foldwise.models.boosting import boost_tree
from foldwise.models.engine import Design, EngineFit, Settings, rows32
from foldwise.models.engines.common import (
    SUPERVISED,
    TREE_NEEDS,
    capped_mtry,
    check_engine_args,
    translated,
)
from foldwise.models.engines.precision import check_single_precision
from foldwise.models.engines.rounds import (
    Booster,
    Library,
    Run,
    boosted,
    check_boosting,
    stopping_rows,
)

_SAME = {
    "max_depth": "tree_depth",
    "learning_rate": "learn_rate",
    "min_child_weight": "min_n",
    "gamma": "loss_reduction",
    "subsample": "sample_size",
}
_TWINS = _SAME | {
    "colsample_bynode": "mtry",
    **dict.fromkeys(("n_estimators", "nrounds", "num_boost_round"), "trees"),
    "early_stopping_rounds": "stop_iter",
}
_ALIASES = {
    "eta": "learning_rate",
    "min_split_loss": "gamma",
    "lambda": "reg_lambda",
    "lambda_": "reg_lambda",
    "alpha": "reg_alpha",
    "n_jobs": "nthread",
    "random_state": "seed",
}
# The library only warns of a name that it does not know. Its scikit-learn wrapper lists them all,
# but for those of particular objectives and boosters, and adds some of its own.
_UNLISTED = {"tweedie_variance_power", "huber_slope", "quantile_alpha", "max_cached_hist_node"}
_DROPOUT = {"sample_type", "normalize_type", "rate_drop", "one_drop", "skip_drop"}
_WRAPPER_ONLY = {"callbacks", "importance_type", "missing", "enable_categorical"}
_LIBRARY = Library(
    "xgboost", usual_trees=15, cells_to_grow_in_threads=100_000, rows_to_predict_in_threads=2000
)


def _xgboost() -> Any:
    return require("xgboost", "xgboost")


@frozen(eq=False)
class _XGBoost(Booster):
    model: Any

    def staged(self, x: Table, rounds: Sequence[int]) -> list[Array]:
        if len(rounds) == 1:
            return [self.model.inplace_predict(rows32(x), iteration_range=(0, rounds[0]))]
        # The library keeps its sums for a DMatrix, so each call adds only the further trees.
        matrix = _xgboost().DMatrix(rows32(x))
        return [self.model.predict(matrix, iteration_range=(0, count)) for count in rounds]

    def cut(self, rounds: int) -> Any:
        return self.model[:rounds]

    def gains(self, rounds: int) -> Array:
        gains = self.cut(rounds).get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{i}", 0.0) for i in range(self.model.num_features())])


def _own(settings: Settings) -> dict[str, Any]:
    return {_ALIASES.get(name, name): value for name, value in settings.engine_args.items()}


def _is_additive(settings: Settings) -> bool:
    own = settings.engine_args
    return own.get("booster") != "dart" and _DROPOUT.isdisjoint(own)


def _params(design: Design, settings: Settings) -> dict[str, Any]:
    width, classes = len(design.x.names), len(design.classes)
    params = translated(settings, _SAME) | {
        "objective": {0: "reg:squarederror", 2: "binary:logistic"}.get(classes, "multi:softprob"),
        "seed": design.seed,
    }
    if classes > 2:
        params["num_class"] = classes
    if mtry := capped_mtry(design, settings):
        params["colsample_bynode"] = min((mtry + 0.01) / width, 1.0)  # It rounds down.
    return params | _own(settings)


def _matrix(design: Design, params: dict[str, Any], *, binned: bool) -> Any:
    xgboost, bins = _xgboost(), params.get("max_bin")
    kind = functools.partial(xgboost.QuantileDMatrix, max_bin=bins) if binned else xgboost.DMatrix
    return design.cached(
        (binned, bins),
        lambda: kind(rows32(design.x), design.y, weight=design.weights),
        slot="xgboost matrix",
    )


def _train(design: Design, settings: Settings, rounds: int) -> Run:
    params, held = _params(design, settings), stopping_rows(design, settings)
    history: dict[str, dict[str, list[float]]] = {}
    model = _xgboost().train(
        params,
        _matrix(design, params, binned=params.get("tree_method", "hist") == "hist"),
        rounds,
        evals=[(_matrix(held, params, binned=False), "validation")] if held else None,
        early_stopping_rounds=settings["stop_iter"],
        evals_result=history,
        verbose_eval=False,
    )
    if not held:
        return Run(_XGBoost(model))
    *_, scores = history["validation"].values()
    return Run.stopped(_XGBoost(model), scores, model.best_iteration + 1)


@functools.cache
def _known() -> set[str]:
    listed = {name for name in _xgboost().XGBModel().get_params() if "feature_" not in name}
    return (listed - _WRAPPER_ONLY) | _UNLISTED | _DROPOUT | {*_ALIASES, *_ALIASES.values()}


def _check(settings: Settings) -> None:
    twins = _TWINS | {alias: _TWINS[name] for alias, name in _ALIASES.items() if name in _TWINS}
    check_engine_args(settings, "XGBoost", _known(), twins)
    check_boosting(settings, additive=_is_additive(settings))
    own = settings.engine_args
    if own.get("booster") == "gblinear":
        raise SpecError("booster='gblinear' grows no trees. Use linear_reg() or logistic_reg().")
    if own.get("objective") in ("multi:softmax", "binary:logitraw", "binary:hinge"):
        raise SpecError(f"objective={own['objective']!r} gives no probabilities. Leave it out.")


@boost_tree.engine(
    "xgboost", SUPERVISED, TREE_NEEDS, shares=("trees",), check=_check, extra="xgboost"
)
def fit_xgboost(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    check_single_precision(design.x)
    if not design.classes:
        check_single_precision(design.outcome)
    return boosted(design, candidates, _train, _LIBRARY, additive=_is_additive(candidates[0]))
