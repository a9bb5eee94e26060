"""Steps from a user's own code: a scikit-learn transformer, or two plain functions."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.checks import declared_signature
from foldwise.core.display import brief, numbered
from foldwise.core.errors import ArgumentError, DataError, suggest
from foldwise.core.frames import as_frame, check_new_names, is_frame
from foldwise.core.protocols import Learned
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import NO_ARGS, Args, is_estimator
from foldwise.core.verbs import Verb
from foldwise.recipes.blueprint import Blueprint
from foldwise.recipes.expressions import Inputs
from foldwise.recipes.learned import Removed, check_room, terms_frame
from foldwise.recipes.recipe import Recipe
from foldwise.recipes.selectors import Term, all_predictors
from foldwise.recipes.step import StepVerb, step
from foldwise.recipes.training import Training

__all__ = ["new_step", "step_sklearn"]

_OUTCOME_NAMES = ("y", "outcome")


@frozen(eq=False)
class Delegated(Learned):
    """What `transform` makes of some columns takes their place."""

    terms: tuple[str, ...]
    transform: Callable[[Table], Table]
    outputs: Blueprint

    @classmethod
    def learn(
        cls,
        train: Training,
        terms: tuple[str, ...],
        transform: Callable[[Table], Table],
        made: Table,
    ) -> tuple[Delegated, Rows]:
        check_new_names(train.table.drop(terms).columns, made.columns, "It")
        learned = cls(terms, transform, Blueprint.like(made))
        return learned, train.rows.with_table(learned._placed(train.table, made))

    def apply(self, table: Table) -> Table:
        if not table.height:  # which most transformers refuse
            return self._placed(table, self.outputs.template)
        return self._placed(table, self.outputs.conformed(self.transform(table)))

    def _placed(self, table: Table, made: Table) -> Table:
        if made.height != table.height:
            raise DataError(
                f"It must give one row for each that it gets, but gave {made.height} for "
                f"{table.height}. To drop training rows, use step_filter()."
            )
        return table.drop(name for name in self.terms if name not in made).merge(made)

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.terms)


def _outcome(train: Training) -> pl.Series | None:
    return train.table.series(train.outcomes[0]) if len(train.outcomes) == 1 else None


@frozen(eq=False)
class _Transformer:
    estimator: Any
    inputs: Inputs
    form: str

    def given(self, table: Table) -> Any:
        if self.form == "matrix":
            return table.matrix(self.inputs.names)
        frame = self.inputs.frame(table).with_columns(pl.selectors.enum().cast(pl.String))
        return frame.to_series().to_list() if self.form == "documents" else frame

    def as_table(self, result: Any) -> Table:
        if is_frame(result):
            return Table.from_frame(as_frame(result))
        if hasattr(result, "toarray"):
            check_room(*result.shape)
            result = result.toarray(order="F")
        values = np.asarray(result)
        columns = np.array(values[None] if values.ndim == 1 else values.T, order="C")
        names = self._names(len(columns))
        check_new_names((), names, "It")
        if columns.dtype.kind in "fiub":
            numbers = columns.astype(np.float64, copy=False)
            return Table(dict(zip(names, numbers, strict=True)), len(values))
        return Table.from_frame(
            pl.DataFrame(dict(zip(names, columns.tolist(), strict=True)), strict=False)
        )

    def _names(self, width: int) -> list[str]:
        given = self.inputs.names
        try:
            return [str(name) for name in self.estimator.get_feature_names_out(given)]
        except AttributeError:  # also from a pipeline, one of whose parts has no names
            prefix = f"{type(self.estimator).__name__.lower()}_"
            return list(given) if width == len(given) else numbered(prefix, width)

    def __call__(self, table: Table) -> Table:
        return self.as_table(self.estimator.transform(self.given(table)))


def _form(estimator: Any, train: Training, names: tuple[str, ...]) -> str:
    """A `ColumnTransformer` picks by name, a text vectoriser reads a list, and the rest prefer a
    matrix if the columns make one."""
    parts = [estimator, *estimator.get_params().values()]
    if any(hasattr(part, "transformers") for part in parts):
        return "frame"
    if len(names) == 1 and any(hasattr(part, "build_analyzer") for part in parts):
        return "documents"
    return "matrix" if all(isinstance(train.table[n], np.ndarray) for n in names) else "frame"


def _check_transformer(transformer: Any, *selectors: Term, **params: Any) -> None:
    for one in transformer.ends() if isinstance(transformer, Tune) else [transformer]:
        if not (is_estimator(one) and hasattr(one, "fit") and hasattr(one, "transform")):
            raise ArgumentError(
                "step_sklearn() needs a scikit-learn transformer first, as in "
                f"step_sklearn(RobustScaler(), all_numeric_predictors()), but got {brief(one)}."
            )
        for name in params:
            if name not in (known := one.get_params()):
                raise ArgumentError(
                    f"{brief(one)} has no parameter {name!r}. {suggest(name, known)}"
                )


@step(check=_check_transformer)
def step_sklearn(
    train: Training, transformer: Any, /, *selectors: Term, **params: Any
) -> tuple[Learned, Rows] | Learned:
    """Replace columns (by default all predictors) by what a scikit-learn transformer makes of them.

    A copy is fitted, with the outcome if there is one. `params` set its parameters and may be
    `tune()`, and an unset `random_state` comes from the seed. Any splits that it makes itself know
    nothing of copies, groups or time, so prefer `step_lencode` to `TargetEncoder`.

    >>> from sklearn.decomposition import KernelPCA
    >>> rec = recipe("mpg ~ .") >> step_sklearn(KernelPCA(), all_predictors(), n_components=2)
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['mpg', 'kernelpca0', 'kernelpca1']
    """
    from sklearn.base import clone

    names = train.select(selectors or all_predictors())
    if not names:
        return Removed(())
    estimator = clone(transformer).set_params(**params)
    unset = [
        n for n, v in estimator.get_params().items() if n.endswith("random_state") and v is None
    ]
    estimator.set_params(**{name: train.rows.seed_for(train.label, name) for name in unset})
    wrapped = _Transformer(
        estimator, Inputs.named(names, train.table), _form(estimator, train, names)
    )
    x, outcome = wrapped.given(train.table), _outcome(train)
    y = None if outcome is None else outcome.to_numpy()
    if hasattr(estimator, "fit_transform"):
        result = estimator.fit_transform(x, y)
    else:
        result = estimator.fit(x, y).transform(wrapped.given(train.table))
    return Delegated.learn(train, names, wrapped, wrapped.as_table(result))


@frozen(eq=False)
class _Applied:
    function: Callable[..., Any]
    state: Any
    inputs: Inputs
    args: Args

    def __call__(self, table: Table) -> Table:
        made = self.function(self.state, self.inputs.frame(table), **self.args)
        if not is_frame(made):
            raise DataError(
                f"It needs {brief(self.function)}(state, frame) to return a frame, but got "
                f"{type(made).__name__}."
            )
        return Table.from_frame(as_frame(made))


def _own_arguments(function: Callable[..., Any], leading: int) -> dict[str, inspect.Parameter]:
    """Those that follow what the step itself passes, as keywords."""
    rest = list(declared_signature(function).parameters.values())[leading:]
    named = [p for p in rest if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return {p.name: p.replace(kind=p.KEYWORD_ONLY) for p in named}


@frozen
class _Functions:
    fit: Callable[..., Any]
    apply: Callable[..., Any]
    name: str
    args: Args = NO_ARGS

    def arguments(self) -> dict[str, inspect.Parameter]:
        own = _own_arguments(self.apply, 2) | _own_arguments(self.fit, 1)
        for name in self.args:
            if name not in own:
                raise ArgumentError(
                    f"new_step() got {name!r}, which neither function takes. {suggest(name, own)}"
                )
            own[name] = own[name].replace(default=self.args[name])
        return {name: p for name, p in own.items() if name not in _OUTCOME_NAMES}

    def __call__(self, train: Training, /, *selectors: Term, **given: Any) -> Any:
        names = train.select(selectors or all_predictors())
        if not names:
            return Removed(())
        args = {name: p.default for name, p in self.arguments().items()} | given
        fitting = args | dict.fromkeys(_OUTCOME_NAMES, _outcome(train))
        inputs = Inputs.named(names, train.table)
        state = self.fit(inputs.frame(train.table), **_taken(self.fit, 1, fitting))
        applied = _Applied(self.apply, state, inputs, Args(_taken(self.apply, 2, args)))
        return Delegated.learn(train, names, applied, applied(train.table))


def _taken(function: Callable[..., Any], leading: int, args: Mapping[str, Any]) -> dict[str, Any]:
    return {name: args[name] for name in _own_arguments(function, leading) if name in args}


class _UserStep(StepVerb):
    """Equal to any other that is made of the same functions, also after pickling."""

    def __init__(self, functions: _Functions) -> None:
        kinds = inspect.Parameter
        train = kinds("train", kinds.POSITIONAL_ONLY)
        selectors = kinds("selectors", kinds.VAR_POSITIONAL, annotation=Term)
        learn: Any = functools.partial(functions)
        learn.__name__ = learn.__qualname__ = functions.name
        learn.__doc__ = functions.fit.__doc__
        own = functions.arguments().values()
        learn.__signature__ = inspect.Signature([train, selectors, *own])
        super().__init__(learn, {}, None)
        self.functions = functions

    def make(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        # A default that is `tune()` has to be written into the step to be found.
        open_ones = {
            n: value for n, value in self.functions.args.items() if isinstance(value, Tune)
        }
        return super().make(args, {**open_ones, **kwargs})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _UserStep) and self.functions == other.functions

    def __hash__(self) -> int:
        return hash(self.functions)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _UserStep, (self.functions,)


def new_step(
    fit: Callable[..., Any], apply: Callable[..., Any], *, name: str = "step_custom", **args: Any
) -> Verb[Recipe, ..., Recipe]:
    """Make a step verb from `fit(frame) -> state` and `apply(state, frame) -> frame`.

    Both get a polars frame of the selected columns (by default all predictors), and the frame that
    `apply` returns takes their place. It must treat each row on its own. `fit` also gets the
    outcome if it has a parameter `y`; `apply` never does. Their other parameters become the step's
    arguments, which may be `tune()`, and `args` gives them other defaults.

    >>> def ceilings(frame, share=0.9):
    ...     return frame.quantile(share, "linear").row(0, named=True)
    >>> def capped(limits, frame):
    ...     return pl.DataFrame([column.clip(None, limits[column.name]) for column in frame])
    >>> step_cap = new_step(ceilings, capped, name="step_cap")
    >>> data = pl.DataFrame({"x": [1.0, 2.0, 9.0]})
    >>> (recipe("~ x") >> step_cap("x", share=0.5) >> prep(data) >> bake(None))["x"].to_list()
    [1.0, 2.0, 2.0]
    """
    if not (callable(fit) and callable(apply)):
        raise ArgumentError("new_step() needs two functions: fit(frame) and apply(state, frame).")
    if taken := [n for n in _own_arguments(apply, 2) if n in _OUTCOME_NAMES]:
        raise ArgumentError(
            f"new_step() cannot give `{taken[0]}` to `apply`, because the outcome is not known at "
            "prediction. Learn from it in `fit`."
        )
    return cast("Verb[Recipe, ..., Recipe]", _UserStep(_Functions(fit, apply, name, Args(args))))
