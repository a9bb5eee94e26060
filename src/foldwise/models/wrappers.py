"""Models that users bring: a scikit-learn estimator, or two plain functions."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from attrs import evolve, frozen

from foldwise.core.checks import bind_checked, declared_signature
from foldwise.core.display import brief, call_text
from foldwise.core.errors import ArgumentError, suggest
from foldwise.core.protocols import Needs, Predictor
from foldwise.core.rows import Rows
from foldwise.core.tuning import Tune
from foldwise.core.values import is_estimator
from foldwise.models.engine import Design, Settings
from foldwise.models.engines.common import SUPERVISED
from foldwise.models.engines.functions import fit_functions, named_parameters
from foldwise.models.engines.wrapped import Template, fit_estimators, mode_of
from foldwise.models.fitted import FittedModel
from foldwise.models.spec import DefinedModel, ModelSpec, ModelType

__all__ = ["custom_model", "sklearn_model"]


@frozen(repr=False)
class _WrapperSpec(ModelSpec):
    """Its arguments are what it wraps, and then those that it passes on."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.engine_args:
            raise ArgumentError(
                f"{self.label}() has no engine arguments. Give them to {self.label}() itself, or "
                "to set_args()."
            )

    def passed_on(self) -> dict[str, Any]:
        return dict(self.args.without(*self.kind.tunables.parameters))

    def __repr__(self) -> str:
        wrapped = [self.args[name] for name in self.kind.tunables.parameters]
        mode = {"mode": self.mode} if self.mode else {}
        return call_text(self.label, wrapped, self.passed_on() | mode)


@frozen(repr=False)
class _EstimatorSpec(_WrapperSpec):
    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        estimator = self.args["estimator"]
        if not is_estimator(estimator):
            raise ArgumentError(
                f"sklearn_model() needs a scikit-learn estimator, such as Ridge(), but got "
                f"{brief(estimator)}. For plain functions, use custom_model()."
            )
        self.modes()

    @functools.cached_property
    def _template(self) -> Template:
        return Template.of(self.args)

    def settings(self) -> Settings:
        return evolve(super().settings(), engine_args={"template": self._template})

    def modes(self) -> frozenset[str]:
        return frozenset({mode_of(self._template.estimator, self.mode)})

    def needs(self) -> Needs:
        return self._template.needs()


@frozen(repr=False)
class _FunctionsSpec(_WrapperSpec):
    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        fit = self.args["fit"]
        parameters = declared_signature(fit).parameters.values()
        known = named_parameters(fit)[2:]
        unknown = [name for name in self.passed_on() if name not in known]
        if unknown and not any(p.kind is p.VAR_KEYWORD for p in parameters):
            raise ArgumentError(
                f"custom_model() would pass {unknown[0]!r} to {brief(fit)}(x, y, ...), which has "
                f"no such argument. {suggest(unknown[0], known)}"
            )

    def needs(self) -> Needs:
        return Needs(weights="case_weights" in named_parameters(self.args["fit"]))

    def fit_family(self, members: Sequence[Self], rows: Rows) -> Iterator[Predictor]:
        """A user's function may predict any class, also one that it was not trained on."""
        design, n_levels = Design.of(rows), len(rows.task.levels)
        if len(design.classes) in (0, 1, n_levels):
            return super().fit_family(members, rows)
        fits = fit_functions(design, [member.settings() for member in members])
        return (
            FittedModel(member, fit, design.x.names, np.arange(n_levels), n_levels)
            for member, fit in zip(members, fits, strict=True)
        )


class _WrapperType[**P](ModelType[P]):
    """A model that takes any further arguments, and whose specification checks them."""

    def __init__(self, declaration: Callable[P, None], spec: type[_WrapperSpec]) -> None:
        super().__init__(declaration, {}, (), {})
        self.spec = spec
        wrapped = {name: p for name, p in self.tunables.parameters.items() if name != "args"}
        self.tunables = evolve(self.tunables, parameters=wrapped)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> ModelSpec:
        given = bind_checked(self.__signature__, args, kwargs, f"{self.__name__}()").arguments
        engine, mode = given.pop("engine", self.default_engine), given.pop("mode", None)
        more = given.pop("args", {})
        if is_estimator(estimator := given.get("estimator")):
            from sklearn.base import clone

            # What it has learned is no part of a specification, but a tune() inside it is.
            given["estimator"] = clone(estimator)
            inside = given["estimator"].get_params().items()
            given |= {name: value for name, value in inside if isinstance(value, Tune)}
        return self.spec(self, engine, mode, given | more)


def _wrapper[**P](spec: type[_WrapperSpec]) -> Callable[[Callable[P, None]], DefinedModel[P]]:
    return lambda declaration: _WrapperType(declaration, spec)


@_wrapper(_EstimatorSpec)
def sklearn_model(
    estimator: Any, mode: str | None = None, *, engine: str = "sklearn", **args: Any
) -> None:
    """Any scikit-learn estimator or pipeline, as a model.

    `args` are names that its `set_params` takes, and can be `tune()`. A copy is fitted, with each
    unset `random_state` filled from the seed. The mode, and whether it takes case weights and
    missing values, are the estimator's. It gets a matrix with nominal predictors as dummies; one
    that holds a `ColumnTransformer` gets a polars frame of the columns as they are.

    >>> from sklearn.linear_model import Ridge
    >>> sklearn_model(Ridge(), alpha=tune(0.01, 100, log=True))
    sklearn_model(Ridge(), alpha=tune(0.01, 100, log=True))
    """


@_wrapper(_FunctionsSpec)
def custom_model(
    fit: Callable[..., Any],
    predict: Callable[..., Any],
    mode: str | None = None,
    *,
    engine: str = "custom",
    **args: Any,
) -> None:
    """A model made of two functions: `fit(x, y, **args) -> model` and `predict(model, x)`.

    `x` is a polars frame, with nominal columns as `Enum` and missing values as null, and `y` a
    Series. `args` can be `tune()`. `fit` also gets `seed` and `case_weights` if it names them.

    `predict` returns a number or a class for each row, or else probabilities: a frame or dict
    with a column for each class (`<level>` or `.pred_<level>`), or a matrix whose columns follow
    `model.classes_` if there is one, and otherwise the outcome's levels.

    >>> def learn(x, y, q):
    ...     return y.quantile(q)
    >>> def repeat(value, x):
    ...     return [value] * x.height
    >>> cars = datasets.mtcars()
    >>> predict(fit(custom_model(learn, repeat, q=1.0), "mpg ~ .", cars), cars)[".pred"][0]
    33.9
    """


sklearn_model.engine("sklearn", (*SUPERVISED, "clustering"), Needs("dummies"))(fit_estimators)
custom_model.engine("custom", SUPERVISED, Needs())(fit_functions)
