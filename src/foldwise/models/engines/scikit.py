"""The adapter between scikit-learn's estimators and engines."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl
from attrs import field, frozen

from foldwise.core.errors import ArgumentError, listed, require, suggest
from foldwise.core.modes import Request
from foldwise.core.table import Table
from foldwise.core.threads import thread_limit
from foldwise.core.values import Array
from foldwise.models.engine import Design, EngineFit, Settings, shared_matrix
from foldwise.models.engines.common import (
    check_engine_args,
    check_predictors,
    importance_frame,
)


def supervised(stem: str) -> dict[str, str]:
    return {"regression": f"{stem}Regressor", "classification": f"{stem}Classifier"}


@frozen(eq=False)
class Estimators:
    """A model's estimator for each mode, by name so that nothing is imported before its time.

    `twins` maps the estimators' arguments to the model's, and `withheld` are those that no engine
    argument may set. `extra` brings a `module` that is optional.
    """

    module: str
    names: Mapping[str, str]
    twins: Mapping[str, str] = field(factory=dict)
    withheld: tuple[str, ...] = ()
    extra: str | None = None

    def _kind(self, name: str) -> Any:
        module = require(self.module, self.extra) if self.extra else import_module(self.module)
        return getattr(module, name)

    def check(self, settings: Settings) -> None:
        self._check_for(self.names.values(), settings)

    def _check_for(self, names: Iterable[str], settings: Settings) -> None:
        if not settings.engine_args:
            return
        kinds = {name: self._kind(name) for name in names}
        known = {arg for kind in kinds.values() for arg in kind().get_params()}
        if withheld := [name for name in settings.engine_args if name in self.withheld]:
            raise ArgumentError(
                f"set_engine() got {listed(withheld)}, which is the model's to set. "
                f"Its engine takes {', '.join(sorted(known - {*self.withheld, *self.twins}))}."
            )
        check_engine_args(settings, " or ".join(kinds), known - set(self.withheld), self.twins)

    def build(self, design: Design, settings: Settings, **params: Any) -> Any:
        """The seeded estimator with these parameters, and over them the engine arguments."""
        check_predictors(design)
        name, own = self.names[design.mode], dict(settings.engine_args)
        self._check_for([name], settings)
        estimator = self._kind(name)(**params)
        if hasattr(estimator, "random_state"):
            estimator.random_state = design.seed
        if isinstance(own.get("class_weight"), Mapping):
            own["class_weight"] = _by_position(own["class_weight"], design)
        return estimator.set_params(**own)


def _by_position(weights: Mapping[Any, float], design: Design) -> dict[int, float]:
    """Users name classes, and engines number them."""
    levels = design.rows.task.levels
    if unknown := [level for level in weights if level not in levels]:
        raise ArgumentError(
            f"`class_weight` names {listed(unknown)}, which the outcome does not have. "
            + suggest(unknown[0], map(str, levels))
        )
    return {i: weights.get(level, 1.0) for i, level in enumerate(design.classes)}


def first_trees(ensemble: Any, count: int) -> Any:
    smaller = copy.copy(ensemble).set_params(n_estimators=count)
    smaller.estimators_ = ensemble.estimators_[:count]
    return smaller


def last_step(estimator: Any) -> tuple[str, Any]:
    """The estimator at the end of any pipelines, and the prefix that routes arguments to it."""
    prefix = ""
    while steps := getattr(estimator, "steps", None):
        name, estimator = steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def weight_args(estimator: Any, design: Design) -> dict[str, Any]:
    if design.weights is None:
        return {}
    return {f"{last_step(estimator)[0]}sample_weight": design.weights.copy()}


def standardised(estimator: Any, design: Design, *, outcome: bool = False) -> Any:
    """Fit a pipeline that standardises the predictors first, and if asked the outcome."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if outcome:
        estimator = TransformedTargetRegressor(
            estimator, transformer=StandardScaler(), check_inverse=False
        )
    pipeline = make_pipeline(StandardScaler(), estimator)
    return pipeline.fit(design.matrix, design.y, **weight_args(pipeline, design))


def tidy_estimator(estimator: Any, names: Sequence[str]) -> pl.DataFrame | None:
    """Importances or one row of coefficients, if the estimator has them for these very columns."""
    if hasattr(estimator, "feature_importances_"):
        return importance_frame(names, estimator.feature_importances_)
    if np.size(getattr(estimator, "coef_", ())) == len(names) and hasattr(estimator, "intercept_"):
        estimates = np.append(estimator.intercept_, estimator.coef_)
        return pl.DataFrame({"term": ["(Intercept)", *names], "estimate": estimates})
    return None


@frozen(eq=False)
class EstimatorFit(EngineFit):
    """An estimator that was fitted to the predictors' matrix, with classes as positions."""

    estimator: Any

    def predict(self, x: Table, request: Request) -> Array:
        method = self.estimator.predict_proba if request.type == "prob" else self.estimator.predict
        with thread_limit("blas", 1):  # Its rounding depends on the number of threads.
            return answer(method, shared_matrix(x), request, self.estimator)

    def engine_fit(self) -> Any:
        return self.estimator


def answer(method: Callable[[Any], Any], x: Any, request: Request, estimator: Any) -> Array:
    """Predictions as floats. scikit-learn refuses to predict no rows, so it is not asked to."""
    shape = (len(x), len(estimator.classes_)) if request.type == "prob" else (len(x),)
    return np.asarray(method(x), np.float64).reshape(shape) if len(x) else np.empty(shape)
