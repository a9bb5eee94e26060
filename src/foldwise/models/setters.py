"""Changing the engine, mode or arguments of a model, wherever it sits in a workflow."""

from collections.abc import Callable
from typing import Any, Concatenate, Protocol, cast, overload

from attrs import evolve

from foldwise.core.errors import ArgumentError, listed, suggest
from foldwise.core.protocols import Model
from foldwise.core.verbs import Subject, instance_of, verb
from foldwise.models.spec import ModelSpec

__all__ = ["set_args", "set_engine", "set_mode"]

_ENGINE_ARGS_IN_PARSNIP = ("validation",)
_MODEL: Subject[Model, Model] = instance_of(Model, "a model or a workflow")


class _KeepsType(Protocol):
    def __call__[M: Model](self, x: M, /) -> M: ...
    def __rrshift__[M: Model](self, x: M) -> M: ...
    def __rshift__(self, other: Any) -> Any: ...


class _Setter[**P](Protocol):
    """How type checkers see a verb whose result has the type of its subject."""

    @overload
    def __call__[M: Model](self, x: M, /, *args: P.args, **kwargs: P.kwargs) -> M: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> _KeepsType: ...


def _setter[**P](function: Callable[Concatenate[Model, P], Any]) -> _Setter[P]:
    return cast("_Setter[P]", verb(_MODEL)(function))


def _change_specs(x: Model, change: Callable[[ModelSpec], ModelSpec]) -> Any:
    if isinstance(x, ModelSpec):
        return change(x)
    return x.map_members(lambda member: _change_specs(member, change))


def with_engines_for[M: Model](x: M, mode: str) -> M:
    """Let engines step in once the mode is known, so that their checks and needs are heeded."""

    def change(spec: ModelSpec) -> ModelSpec:
        steps_in = spec.mode is None and spec.engine_for(mode) is not spec.definition
        return evolve(spec, mode=mode) if steps_in else spec

    return cast("M", _change_specs(x, change))


@_setter
def set_engine(x: Model, /, engine: str, **engine_args: Any) -> Any:
    """Choose the engine of a model, or of a workflow's model, and pass it arguments of its own.

    Engine arguments can be `tune()`. As in parsnip, boosting's `validation` may be given here.

    >>> linear_reg(penalty=0.1) >> set_engine("glmnet")
    linear_reg(penalty=0.1, engine='glmnet')
    """

    def change(spec: ModelSpec) -> ModelSpec:
        main = {name: v for name, v in engine_args.items() if name in spec.kind.tunables.parameters}
        if misplaced := [name for name in main if name not in _ENGINE_ARGS_IN_PARSNIP]:
            raise ArgumentError(
                f"set_engine() got {listed(misplaced)}, which belongs to {spec.label}() itself. "
                "Give it there, or use set_args()."
            )
        own = {name: value for name, value in engine_args.items() if name not in main}
        return set_args(evolve(spec, engine=engine, engine_args=own), **main)

    return _change_specs(x, change)


@_setter
def set_mode(x: Model, mode: str) -> Any:
    """Say what kind of problem a model, or a workflow's model, is for.

    >>> decision_tree() >> set_mode("regression")
    decision_tree(mode='regression')
    """
    return _change_specs(x, lambda spec: evolve(spec, mode=mode))


@_setter
def set_args(x: Model, /, **args: Any) -> Any:
    """Change arguments of a model, or of a workflow's model, or engine arguments already set.

    >>> nearest_neighbor() >> set_args(neighbors=tune(1, 20))
    nearest_neighbor(neighbors=tune(1, 20))
    """

    def change(spec: ModelSpec) -> ModelSpec:
        tunables = spec.kind.tunables
        own = {name: value for name, value in args.items() if name in spec.engine_args}
        main = {name: tunables.check(name, v) for name, v in args.items() if name not in own}
        known = [*tunables.parameters, *spec.engine_args]
        if not spec.kind.open_ended and (unknown := [name for name in main if name not in known]):
            raise ArgumentError(
                f"{spec.label}() has no argument {unknown[0]!r}. {suggest(unknown[0], known)}"
            )
        merged = tunables.without_defaults(spec.args | main)
        return evolve(spec, args=merged, engine_args=spec.engine_args | own)

    return _change_specs(x, change)
