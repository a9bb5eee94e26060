"""A user's scikit-learn estimator: what it is for, what it needs, and how it is fitted."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.errors import ArgumentError, SpecError, suggest
from foldwise.core.modes import Request
from foldwise.core.protocols import Needs
from foldwise.core.seeds import derive_seed
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Array, Ints, is_estimator
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.clusters import Clustered
from foldwise.models.engines.scikit import answer, last_step, tidy_estimator, weight_args

_MODES = {
    "regressor": "regression",
    "classifier": "classification",
    "clusterer": "clustering",
    "density_estimator": "clustering",
}


def _configured(args: Mapping[str, Any]) -> Any:
    """The estimator among `args`, which is a private copy, with the closed arguments set."""
    given = dict(args)
    estimator = given.pop("estimator")
    # A step that is replaced brings its own parameters, so outer names go first.
    for name in sorted(given, key=lambda name: name.count("__")):
        if name not in (known := estimator.get_params()):
            raise ArgumentError(
                f"sklearn_model() got {name!r}, which {type(estimator).__name__} does not take. "
                + suggest(name, known)
            )
        if not isinstance(given[name], Tune):
            estimator.set_params(**{name: given[name]})
    return estimator


def mode_of(estimator: Any, asked: str | None) -> str:
    from sklearn.utils import get_tags

    name = type(estimator).__name__
    if not hasattr(estimator, "predict"):
        raise SpecError(
            f"sklearn_model() needs an estimator that can predict new rows, and {name} cannot. "
            "For a transformer, use step_sklearn()."
        )
    tagged = hasattr(estimator, "__sklearn_tags__")
    own = _MODES.get(get_tags(estimator).estimator_type) if tagged else None
    if own and asked and own != asked:
        raise SpecError(f"{name} is for {own}, so sklearn_model() cannot use it for {asked}.")
    if mode := own or asked:
        return mode
    raise SpecError(f"{name} does not say what it is for. Give sklearn_model() a `mode`.")


def _parts(params: Mapping[str, Any], estimator: Any) -> list[Any]:
    return [estimator, *filter(is_estimator, params.values())]


def _comes_from(parts: Sequence[Any], *modules: str) -> bool:
    kinds = (kind for part in parts for kind in type(part).__mro__)
    return any(kind.__module__.startswith(modules) for kind in kinds)


def _picks_columns(parts: Sequence[Any]) -> bool:
    return _comes_from(parts, "sklearn.compose._column_transformer")


def _takes_missing(estimator: Any) -> bool:
    """A pipeline's tags do not say, so its steps are asked, up to the first that may impute."""
    from sklearn.utils import get_tags

    steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    for step in filter(is_estimator, steps):
        if not hasattr(step, "__sklearn_tags__"):
            return True
        parts, tags = _parts(step.get_params(), step), get_tags(step)
        if tags.no_validation or _picks_columns(parts) or _comes_from(parts, "sklearn.impute"):
            return True
        if not (_takes_missing(step) if hasattr(step, "steps") else tags.input_tags.allow_nan):
            return False
    return True


def _input(x: Table, as_frame: bool) -> Any:
    """A copy of its own, since an estimator may write to what it is given."""
    return x.to_frame() if as_frame else x.matrix()


@frozen(eq=False)
class WrappedFit(EngineFit):
    """`labels` are the classes as the estimator knows them, in our order."""

    estimator: Any
    names: tuple[str, ...]
    as_frame: bool
    labels: Array
    mode: str

    def predict(self, x: Table, request: Request) -> Array:
        estimator, data = self.estimator, _input(x, self.as_frame)
        if request.type != "prob":
            values = answer(estimator.predict, data, request, estimator)
            return values.astype(np.int64) if request.type == "cluster" else values
        if not hasattr(estimator, "predict_proba"):
            raise SpecError(
                f"{type(last_step(estimator)[1]).__name__} gives no class probabilities. Ask for "
                "classes alone, as with metrics=metric_set(accuracy), or wrap the estimator in "
                "CalibratedClassifierCV."
            )
        probabilities = np.zeros((x.height, len(self.labels)))
        theirs = answer(estimator.predict_proba, data, request, estimator)
        probabilities[:, self._positions(estimator.classes_)] = theirs
        return probabilities

    def classify(self, x: Table) -> Ints:
        """The estimator's own decision, which need not be the likeliest class."""
        if not x.height:
            return np.empty(0, np.intp)
        return self._positions(np.ravel(self.estimator.predict(_input(x, self.as_frame))))

    def _positions(self, labels: Array) -> Ints:
        order = np.argsort(self.labels)
        return order[np.searchsorted(self.labels[order], np.asarray(labels, self.labels.dtype))]

    def answers(self, type: str) -> bool:
        return type == "cluster" if self.mode == "clustering" else super().answers(type)

    def is_free(self, type: str) -> bool:
        return self.answers(type) and (type != "prob" or hasattr(self.estimator, "predict_proba"))

    def tidy(self) -> pl.DataFrame:
        frame = tidy_estimator(self.estimator, self.names)
        return super().tidy() if frame is None else frame

    def engine_fit(self) -> Any:
        return self.estimator


@frozen(eq=False)
class Template:
    """An estimator with its arguments set, and what its parameters show, read once for all fits.

    Classes go by name, for arguments such as `class_weight`, unless it takes only `numbered` ones.
    """

    estimator: Any
    unseeded: tuple[str, ...]
    as_frame: bool
    numbered: bool

    @classmethod
    def of(cls, args: Mapping[str, Any]) -> Template:
        estimator = _configured(args)
        params = estimator.get_params()
        unset = (name for name, value in params.items() if value is None)
        unseeded = tuple(name for name in unset if name.rpartition("__")[2] == "random_state")
        parts = _parts(params, estimator)
        return cls(estimator, unseeded, _picks_columns(parts), _comes_from(parts, "xgboost"))

    def needs(self) -> Needs:
        from sklearn.utils.validation import has_fit_parameter

        return Needs(
            "none" if self.as_frame else "dummies",
            missing=_takes_missing(self.estimator),
            infinite=False,
            weights=has_fit_parameter(last_step(self.estimator)[1], "sample_weight"),
        )

    def fit(self, design: Design) -> EngineFit:
        seed = design.seed
        seeds = {name: derive_seed(seed, name) if "__" in name else seed for name in self.unseeded}
        estimator = copy.deepcopy(self.estimator)
        estimator.set_params(**seeds)
        labels = np.arange(len(design.classes)) if self.numbered else np.array(design.classes)
        y = None
        if design.mode != "clustering":
            y = labels[design.y] if design.classes else design.y.copy()
        estimator.fit(_input(design.x, self.as_frame), y, **weight_args(estimator, design))
        fit = WrappedFit(estimator, design.x.names, self.as_frame, labels, design.mode)
        return Clustered.of(fit, design) if y is None else fit


def fit_estimators(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    return (settings.engine_args["template"].fit(design) for settings in candidates)
