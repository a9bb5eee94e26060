"""Boosting by LightGBM. The binned matrix is built once for all candidates."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from foldwise.core.errors import require
from foldwise.core.table import Table
from foldwise.core.values import Args, Array
from foldwise.models.boosting import boost_tree
from foldwise.models.engine import Design, EngineFit, Settings, shared_matrix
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
    smallest_leaf,
    stopping_rows,
)

_SAME = {
    "max_depth": "tree_depth",
    "learning_rate": "learn_rate",
    "min_gain_to_split": "loss_reduction",
    "bagging_fraction": "sample_size",
}
_TWINS = _SAME | {
    "feature_fraction_bynode": "mtry",
    "min_data_in_leaf": "min_n",
    "num_iterations": "trees",
    "early_stopping_round": "stop_iter",
}
# For each number of classes: the objective, and the metric to stop on.
_OBJECTIVES = {0: ("regression", "rmse"), 2: ("binary", "binary_logloss")}
_FIXED = {
    # Histograms built a column at a time add up in the same order on any number of threads.
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,  # Lets candidates with any `min_n` share the bins.
    "verbosity": -1,
}
_CHANGE_THE_LINK = frozenset({"objective", "boosting", "sigmoid", "reg_sqrt"})
_LIBRARY = Library(
    "lightgbm", usual_trees=100, cells_to_grow_in_threads=200_000, rows_to_predict_in_threads=2000
)


def _lightgbm() -> Any:
    return require("lightgbm", "lightgbm")


@frozen(eq=False)
class _LightGBM(Booster):
    """With a `plain` objective, the trees are summed in runs and the link is applied here."""

    model: Any
    plain: str | None

    def staged(self, x: Table, rounds: Sequence[int]) -> list[Array]:
        from scipy.special import expit, softmax

        predict = functools.partial(self.model.predict, shared_matrix(x))
        if self.plain is None or len(rounds) == 1:
            return [predict(num_iteration=count) for count in rounds]
        runs = itertools.pairwise([0, *rounds])
        sums = np.cumsum([predict(start, end - start, raw_score=True) for start, end in runs], 0)
        if self.plain == "regression":
            return list(sums)
        return list(expit(sums) if self.plain == "binary" else softmax(sums, axis=-1))

    def cut(self, rounds: int) -> Any:
        if rounds >= self.model.current_iteration():
            return self.model
        return _lightgbm().Booster(model_str=self.model.model_to_string(rounds))

    def gains(self, rounds: int) -> Array:
        # Read from the text form, which rounds them, so that a pickled fit gives the same.
        saved = _lightgbm().Booster(model_str=self.model.model_to_string(rounds))
        return np.asarray(saved.feature_importance("gain"))


@functools.cache
def _main_names() -> dict[str, str]:
    """Every name that the library takes. It ignores others, and has no public list."""
    aliases = _lightgbm().basic._ConfigAliases._get_all_param_aliases()
    return {alias: name for name, others in aliases.items() for alias in others}


def _own(settings: Settings) -> dict[str, Any]:
    return {_main_names()[name]: value for name, value in settings.engine_args.items()}


def _is_additive(settings: Settings) -> bool:
    return _own(settings).get("boosting") != "dart"


def _params(design: Design, settings: Settings) -> dict[str, Any]:
    width, classes, own = len(design.x.names), len(design.classes), _own(settings)
    objective, metric = _OBJECTIVES.get(classes, ("multiclass", "multi_logloss"))
    params = _FIXED | translated(settings, _SAME)
    params["min_data_in_leaf"] = smallest_leaf(design, settings)
    params |= {"objective": objective, "seed": design.seed}
    if "objective" not in own:
        params["metric"] = metric
    if classes > 2:
        params["num_class"] = classes
    if mtry := capped_mtry(design, settings):
        params["feature_fraction_bynode"] = mtry / width
    if own.get("force_row_wise"):
        params["force_col_wise"] = False
    # Without a frequency, the library ignores a fraction.
    if any(name.endswith("bagging_fraction") for name in params | own):
        params["bagging_freq"] = 1
    return params | own


def _dataset(design: Design, params: dict[str, Any]) -> Any:
    fresh = _lightgbm().Dataset(design.matrix, design.y, weight=design.weights, params=params)
    return design.cached(Args(fresh.get_params()), fresh.construct, slot="lightgbm matrix")


def _train(design: Design, settings: Settings, rounds: int) -> Run:
    lightgbm, params = _lightgbm(), _params(design, settings)
    data, held = _dataset(design, params), stopping_rows(design, settings)
    plain = params["objective"] if _CHANGE_THE_LINK.isdisjoint(_own(settings)) else None
    if not held:
        # Letting go of the rows means printing and parsing the model, which a candidate is spared.
        model = lightgbm.train(params, data, rounds, keep_training_booster=bool(settings.tuned))
        return Run(_LightGBM(model, plain))
    history: dict[str, dict[str, list[float]]] = {}
    callbacks = [
        lightgbm.record_evaluation(history),
        lightgbm.early_stopping(settings["stop_iter"], first_metric_only=True, verbose=False),
    ]
    watched = data.create_valid(held.matrix, held.y, weight=held.weights)
    model = lightgbm.train(params, data, rounds, [watched], ["validation"], callbacks=callbacks)
    scores, *_ = history["validation"].values()
    return Run.stopped(_LightGBM(model, plain), scores, model.best_iteration)


def _check(settings: Settings) -> None:
    twins = {alias: _TWINS[name] for alias, name in _main_names().items() if name in _TWINS}
    check_engine_args(settings, "LightGBM", _main_names(), twins)
    check_boosting(settings, additive=_is_additive(settings))


@boost_tree.engine(
    "lightgbm", SUPERVISED, TREE_NEEDS, shares=("trees",), check=_check, extra="lightgbm"
)
def fit_lightgbm(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    if not design.classes:
        check_single_precision(design.outcome)
    return boosted(design, candidates, _train, _LIBRARY, additive=_is_additive(candidates[0]))
