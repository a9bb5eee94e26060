"""The estimator classes behind `as_sklearn`. Importing this imports scikit-learn."""

from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from foldwise.core.errors import ArgumentError, DataError, SpecError, suggest
from foldwise.core.frames import as_frame, as_series, is_frame, level_text
from foldwise.core.modes import Request
from foldwise.core.space import parameters_of, with_unique_names, with_values
from foldwise.core.supervised import CLASS, NUMERIC, PROB
from foldwise.core.tuning import Tune
from foldwise.core.values import Array
from foldwise.models.setters import set_args
from foldwise.models.spec import ModelSpec
from foldwise.recipes.prepped import as_split
from foldwise.workflows.predicting import fit_split
from foldwise.workflows.workflow import Workflow
from foldwise.workflows.xy import with_outcome


class _WorkflowEstimator(BaseEstimator):  # type: ignore[misc]
    mode: ClassVar[str]

    def __init__(self, workflow: Workflow, seed: int = 0, **values: Any) -> None:
        self.workflow, self.seed, self._values = workflow, seed, values

    def _defaults(self) -> dict[str, Any]:
        """The model's arguments, and None for whatever is marked `tune()`."""
        workflow = with_unique_names(self.workflow)
        model = workflow.model
        own = model.settings().args if isinstance(model, ModelSpec) else {}
        tuned = dict.fromkeys(parameter.name for parameter in parameters_of(workflow))
        return {name: value for name, value in own.items() if not isinstance(value, Tune)} | tuned

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"workflow": self.workflow, "seed": self.seed, **self._defaults(), **self._values}

    def set_params(self, **params: Any) -> Self:
        self.workflow = params.pop("workflow", self.workflow)
        self.seed = params.pop("seed", self.seed)
        known = self._defaults()
        if unknown := [name for name in params if name not in known]:
            raise ArgumentError(
                f"There is no parameter {unknown[0]!r}. {suggest(unknown[0], known)}"
            )
        self._values = self._values | params
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.workflow, self.seed, **self._values)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _final_workflow(self) -> Workflow:
        workflow = with_unique_names(self.workflow)
        tuned = {parameter.name for parameter in parameters_of(workflow)}
        given = {name: v for name, v in self._values.items() if name in tuned and v is not None}
        fixed = {name: v for name, v in self._values.items() if name not in tuned}
        workflow = with_values(workflow, given)
        return set_args(workflow, **fixed) if fixed else workflow

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = _frame(X)
        self.n_features_in_, self._names = frame.width, frame.columns
        if is_frame(X):
            self.feature_names_in_ = np.array(frame.columns, dtype=object)
        workflow, frame = with_outcome(self._final_workflow(), frame, y, sample_weight)
        split = as_split(frame, "fit()")
        self.workflow_ = fit_split(workflow, split, self.seed, frozenset({self.mode}))
        return self

    def _predict(self, X: Any, request: Request) -> Array:
        check_is_fitted(self)
        frame = _frame(X)
        if not is_frame(X):
            if frame.width != self.n_features_in_:
                raise DataError(
                    f"X has {frame.width} features, but was fitted with {self.n_features_in_}."
                )
            frame.columns = self._names
        return np.array(
            self.workflow_.predict(self.workflow_.new_rows(frame, "predict()"), request)
        )


class WorkflowRegressor(RegressorMixin, _WorkflowEstimator):  # type: ignore[misc]
    """A regression workflow. See `as_sklearn`."""

    mode = "regression"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        truth = np.asarray(y, dtype=np.float64).ravel()
        if not np.array_equal(self.workflow_.scored_truth(truth), truth):
            del self.workflow_
            raise SpecError(
                "A step on the outcome has undo=False, but scikit-learn would score the "
                "predictions against `y` as it was given. Let the step be undone, or transform "
                "`y` beforehand."
            )
        return self

    def predict(self, X: Any) -> Array:
        return self._predict(X, NUMERIC)


class WorkflowClassifier(ClassifierMixin, _WorkflowEstimator):  # type: ignore[misc]
    """A classification workflow. `classes_` are sorted, as scikit-learn's scorers assume."""

    mode = "classification"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        self.classes_ = np.unique(np.asarray(y))
        levels = self.workflow_.task.levels
        # Levels are text when `y` was categorical, whatever its categories were.
        spelled = [
            level_text(c) if isinstance(levels[0], str) else c for c in self.classes_.tolist()
        ]
        self._positions = np.array([levels.index(level) for level in spelled])
        return self

    def predict(self, X: Any) -> Array:
        codes = self._predict(X, CLASS)
        return np.asarray(self.classes_[(codes[:, None] == self._positions).argmax(axis=1)])

    def predict_proba(self, X: Any) -> Array:
        return self._predict(X, PROB)[:, self._positions]


def _frame(data: Any) -> pl.DataFrame:
    if is_frame(data):
        return as_frame(data)
    matrix = np.asarray(data)
    if matrix.ndim != 2:
        raise DataError(
            f"X must be a frame or have two dimensions, but its shape is {matrix.shape}."
        )
    return pl.DataFrame([as_series(column, f"x{j}") for j, column in enumerate(matrix.T)])


def estimator_for(workflow: Workflow, seed: int) -> _WorkflowEstimator:
    kinds = [
        kind for kind in (WorkflowRegressor, WorkflowClassifier) if kind.mode in workflow.modes()
    ]
    if len(kinds) != 1:
        raise SpecError(
            f"as_sklearn() needs a regression or a classification model, but {workflow.label} can "
            f"do {' and '.join(sorted(workflow.modes()))}. Choose with set_mode()."
        )
    return kinds[0](workflow, seed)
