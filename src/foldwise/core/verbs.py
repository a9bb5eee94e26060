"""Verbs and `>>`: one definition, three spellings."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Concatenate,
    Protocol,
    Self,
    cast,
    overload,
)

import polars as pl
from attrs import field, frozen

from foldwise.core.checks import (
    PlainSignature,
    bind_checked,
    declared_signature,
    fits,
    signature_of,
)
from foldwise.core.display import brief, call_text
from foldwise.core.errors import ArgumentError
from foldwise.core.frames import FrameLike, as_frame, is_frame, private_frame
from foldwise.core.picking import Source, as_source
from foldwise.core.values import Args, Frozen, snapshot, value_key

if TYPE_CHECKING:
    from foldwise.core.protocols import Model
    from foldwise.workflows.workflow import Workflow

__all__ = ["then"]


class Pipe[In, Out](Frozen, ABC):
    """A call that waits for its subject. Pipes compose with `>>`."""

    __slots__ = ()
    # Makes numpy and pandas hand `x >> pipe` over to us, whole.
    __array_ufunc__ = None

    @abstractmethod
    def __call__(self, subject: In, /) -> Out: ...

    def __rrshift__(self, subject: In) -> Out:
        return self(subject)

    @overload
    def __rshift__[R](self, other: Pipe[Out, R]) -> Pipe[In, R]: ...
    @overload
    def __rshift__(self, other: Model) -> Workflow: ...
    @overload
    def __rshift__(self, other: Any) -> Any: ...
    def __rshift__(self, other: Any) -> Any:
        if isinstance(other, Dispatcher):
            other = other()
        if not isinstance(other, Pipe):
            return NotImplemented
        return Chain((*self.links(), *other.links()))

    def links(self) -> tuple[Pipe[Any, Any], ...]:
        return (self,)


@frozen(repr=False)
class Chain(Pipe[Any, Any]):
    pipes: tuple[Pipe[Any, Any], ...]

    def __call__(self, subject: Any, /) -> Any:
        for pipe in self.pipes:
            subject = pipe(subject)
        return subject

    def links(self) -> tuple[Pipe[Any, Any], ...]:
        return self.pipes

    def __repr__(self) -> str:
        return " >> ".join(map(repr, self.pipes))


@frozen(repr=False)
class Call(Pipe[Any, Any]):
    """A function with all its arguments but the first."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = field(converter=snapshot, eq=value_key)
    kwargs: Args = field(converter=Args)
    _order: tuple[str, ...] = field(init=False)

    @_order.default
    def _free_keywords(self) -> tuple[str, ...]:
        """Those that name no parameter, as in step_mutate(), act in the order given."""
        is_verb = isinstance(self.function, Dispatcher)
        declared = declared_signature(self.function).parameters if is_verb else ()
        return tuple(name for name in self.kwargs if name not in declared)

    def __call__(self, subject: Any, /) -> Any:
        apply = self.function.apply if isinstance(self.function, Dispatcher) else self.function
        return apply(subject, *snapshot(self.args), **self.kwargs)

    def __repr__(self) -> str:
        if isinstance(self.function, Dispatcher):
            return call_text(self.function.__name__, self.args, self.kwargs)
        return call_text("then", (self.function, *self.args), self.kwargs)


def then[R](function: Callable[..., R], /, *args: Any, **kwargs: Any) -> Pipe[Any, R]:
    """Put any function, or any method, in a chain.

    >>> pl.DataFrame({"x": [2, 1]}) >> then(pl.DataFrame.sort, "x") >> then(pl.DataFrame.rows)
    [(1,), (2,)]
    """
    return Call(function, args, kwargs)


def _unchanged(value: Any) -> Any:
    return value


@frozen
class Subject[Given, T]:
    """What a verb acts on: its name for messages, a test, and a conversion for the body.

    `advice` says how to get one.
    """

    description: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Given], T] = _unchanged
    advice: str = ""


def _is_instance(kind: Any, value: object) -> bool:
    return isinstance(value, kind)


def instance_of(kind: Any, description: str = "") -> Subject[Any, Any]:
    """The subject that is a class, or a union of classes."""
    accepts, advice = functools.partial(_is_instance, kind), getattr(kind, "advice_when_wanted", "")
    return Subject(description or f"a {kind.__name__}", accepts, advice=advice)


FRAME: Subject[FrameLike, pl.DataFrame] = Subject("a data frame", is_frame, as_frame)
KEPT_FRAME: Subject[FrameLike, pl.DataFrame] = Subject("a data frame", is_frame, private_frame)
SOURCE: Subject[FrameLike, Source] = Subject("a data frame", is_frame, as_source)


class Definition:
    """An object that stands in a module for the function that defines it.

    It keeps that function's name, docstring and signature for editors, `help` and doctest.
    """

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(cast(Any, self), function)
        self.__signature__ = signature_of(function)

    @property
    def __signature__(self) -> inspect.Signature:
        return self._plain_signature

    @__signature__.setter
    def __signature__(self, signature: inspect.Signature) -> None:
        self._plain_signature = PlainSignature.of(signature)

    def __get__(self, instance: object, owner: object = None) -> Self:
        # Having `__get__` is what makes `help` treat this as a function.
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A user's definition may live in a notebook, where a worker cannot import it.
        ours = self.__module__.startswith("foldwise.")
        return self.__qualname__ if ours else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return self.__name__


@frozen
class _Method:
    subject: Subject[Any, Any]
    function: Callable[..., Any]
    subject_name: str
    rest: inspect.Signature

    def bind(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], where: str
    ) -> inspect.BoundArguments:
        if args and "preprocessor" in self.rest.parameters and "preprocessor" not in kwargs:
            # R's order for a bare model: tune_grid(model, preprocessor, resamples).
            first = next(iter(self.rest.parameters))
            prepares = isinstance(args[0], str | Pipe) or hasattr(type(args[0]), "awaits_outcome")
            if prepares and (len(args) > 1 or first in kwargs):
                args, kwargs = args[1:], {**kwargs, "preprocessor": args[0]}
        return bind_checked(self.rest, args, kwargs, where)

    def subject_among(self, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
        """The subject, if it was given by keyword, and the other arguments."""
        # R calls most subjects `object`.
        for name in (self.subject_name, "object"):
            if name in kwargs and self.subject.accepts(kwargs[name]):
                return kwargs[name], {k: v for k, v in kwargs.items() if k != name}
        # A subject that is a dict may be spelled out, as in grid_regular(cost=tune(1, 9)).
        loose = {k: v for k, v in kwargs.items() if k not in self.rest.parameters}
        if loose and self.subject.accepts(loose):
            return loose, {k: v for k, v in kwargs.items() if k not in loose}
        return None

    def takes_first(self, value: object) -> bool:
        """Could this be the first argument after the subject?"""
        first = next(iter(self.rest.parameters.values()), None)
        if first is None or first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD):
            return False
        return fits(value, first.annotation) and not self.mistakes(value)

    def mistakes(self, value: object) -> bool:
        """Is this data, or something learned, that only an unchecked parameter would let in?"""
        first = next(iter(self.rest.parameters.values()), None)
        unchecked = first is not None and first.annotation is Any
        return unchecked and (is_frame(value) or hasattr(type(value), "advice_when_wanted"))


class Dispatcher(Definition):
    """A verb: a direct call when given its subject, otherwise a `Pipe`."""

    __array_ufunc__ = None

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._methods: list[_Method] = []

    def register[T](self, subject: Any) -> Callable[[T], T]:
        """Say what the verb does for one more subject. A later one is tried first."""
        accepted = subject if isinstance(subject, Subject) else instance_of(subject)

        def add(function: Any) -> Any:
            first, *rest = signature_of(function).parameters.values()
            method = _Method(accepted, function, first.name, inspect.Signature(rest))
            self._methods.insert(0, method)
            return function

        return add

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for method in self._methods:
            if args and method.subject.accepts(args[0]):
                return self._run(method, args[0], args[1:], kwargs)
            if not args and (found := method.subject_among(kwargs)):
                return self._run(method, found[0], (), found[1])
        self.check_waiting(args, kwargs)
        return Call(self, args, kwargs)

    def apply(self, subject: Any, /, *args: Any, **kwargs: Any) -> Any:
        for method in self._methods:
            if method.subject.accepts(subject):
                return self._run(method, subject, args, kwargs)
        raise ArgumentError(self.wrong_subject(subject))

    def __rrshift__(self, subject: Any) -> Any:
        return self.apply(subject)

    def __rshift__(self, other: Any) -> Any:
        return self() >> other

    def _run(
        self, method: _Method, subject: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Any:
        bound = method.bind(args, kwargs, f"{self.__name__}()")
        return method.function(method.subject.convert(subject), *bound.args, **bound.kwargs)

    def check_waiting(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        """Fail now, where the call is written, if no subject could make it valid."""
        problems = []
        for method in reversed(self._methods):
            try:
                method.bind(args, kwargs, f"{self.__name__}()")
                if args and method.mistakes(args[0]):
                    raise ArgumentError(self.wrong_subject(args[0]))
                return
            except ArgumentError as error:
                problems.append(str(error))
        if not args or isinstance(args[0], str | int | float):
            raise ArgumentError(problems[0])
        refusal = self.wrong_subject(args[0])
        is_value = isinstance(args[0], Frozen) or is_frame(args[0])
        if is_value and not any(method.takes_first(args[0]) for method in self._methods):
            raise ArgumentError(refusal)
        raise ArgumentError(f"{problems[0]}\nIf the first argument is the subject: {refusal}")

    def wrong_subject(self, subject: object) -> str:
        expected = dict.fromkeys(method.subject.description for method in reversed(self._methods))
        advice = next((m.subject.advice for m in self._methods if m.subject.advice), "")
        return f"{self.__name__}() acts on {' or '.join(expected)}, {but_got(subject, advice)}"


def but_got(value: object, advice: str = "") -> str:
    """How a refusal ends: what came, and `advice` or else that of its class."""
    if isinstance(value, Call | Chain):
        got = f"{brief(value)}, which still waits for its subject"
    else:
        got = f"a {type(value).__name__}"
    return f"but got {got}. {advice or getattr(type(value), 'advice_when_refused', '')}".strip()


class Verb[In, **P, Out](Protocol):
    """How type checkers see a verb."""

    __name__: str

    @overload
    def __call__(self, subject: In, /, *args: P.args, **kwargs: P.kwargs) -> Out: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Pipe[In, Out]: ...
    def __rrshift__(self, subject: In) -> Out: ...
    def register[T](self, subject: Any) -> Callable[[T], T]: ...


# What a decorator returns. Type checkers see a `Verb`. jedi cannot list a `Verb`'s parameters, nor
# see through this, so it completes those of the decorated function.
type Defined[Given, **P, R] = Annotated[Verb[Given, P, R], "opaque to jedi"]


@overload
def verb[Given, T, **P, R](
    subject: Subject[Given, T],
) -> Callable[[Callable[Concatenate[T, P], R]], Defined[Given, P, R]]: ...
@overload
def verb[T, **P, R](
    subject: type[T],
) -> Callable[[Callable[Concatenate[T, P], R]], Defined[T, P, R]]: ...
def verb(subject: Any) -> Any:
    """Make a verb of a function whose first parameter is its subject."""

    def define(function: Callable[..., Any]) -> Dispatcher:
        dispatcher = Dispatcher(function)
        dispatcher.register(subject)(function)
        return dispatcher

    return define


class Subjects[Given]:
    """Tells type checkers all the subjects of a verb whose other arguments differ by subject."""

    def __call__[R](self, defined: Verb[Any, Any, R]) -> Verb[Given, ..., R]:
        return defined


def generic[**P, R](declaration: Callable[Concatenate[Any, P], R]) -> Verb[Any, P, R]:
    """Declare a verb whose subjects are all registered elsewhere, by the layers that own them."""
    return cast(Any, Dispatcher(declaration))  # type: ignore[no-any-return]
