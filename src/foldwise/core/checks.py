"""Arguments are checked against their annotations, so a signature is also its validation."""

import inspect
import math
from annotationlib import Format, ForwardRef, type_repr
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Union, Unpack, get_args, get_origin

import numpy as np
from attrs import frozen

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, listed, suggest
from foldwise.core.frames import ArrowStream, FrameLike, is_frame
from foldwise.core.tuning import Tune
from foldwise.core.values import Frozen


@frozen
class Within:
    """Bounds on a number, for use in `Annotated`. `open` leaves the bounds themselves out."""

    low: float = -math.inf
    high: float = math.inf
    open: bool = False

    def holds(self, value: float) -> bool:
        return self.low < value < self.high if self.open else self.low <= value <= self.high

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"{'above' if self.open else 'of at least'} {self.low:g}"
        return f"{'strictly ' if self.open else ''}between {self.low:g} and {self.high:g}"


Count = Annotated[int, Within(1)]
Natural = Annotated[int, Within(0)]
Positive = Annotated[float, Within(0, open=True)]
NonNegative = Annotated[float, Within(0)]
Proportion = Annotated[float, Within(0, 1)]
OpenProportion = Annotated[float, Within(0, 1, open=True)]

_REJECTED: Any = object()
_WORDS = {int: "a whole number", float: "a number", bool: "True or False", str: "a string"}


def _as_scalar(value: Any, kind: type) -> Any:
    if kind is bool or isinstance(value, bool | np.bool_):
        return bool(value) if kind is bool and isinstance(value, bool | np.bool_) else _REJECTED
    if not isinstance(value, Real) or value != value:
        return _REJECTED
    if kind is float:
        return float(value)
    return int(float(value)) if float(value).is_integer() else _REJECTED


def _convert(value: Any, annotation: Any) -> Any:
    """The value as the annotated type, or `_REJECTED`. What cannot be checked passes."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        value = _convert(value, parts[0])
        return value if value is not _REJECTED and parts[1].holds(value) else _REJECTED
    if origin is Union:
        return _convert_to_any(value, parts)
    if origin is Literal:
        return value if isinstance(value, str | int | None) and value in parts else _REJECTED
    if annotation is int and isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if annotation in (int, float, bool):
        return _as_scalar(value, annotation)
    kind = origin or annotation
    if kind is ArrowStream and isinstance(value, Frozen) and not is_frame(value):
        return _REJECTED
    if kind is Any or not isinstance(kind, type) or getattr(kind, "_is_protocol", False):
        return value
    # An array or a Series serves wherever a sequence is asked for.
    listlike = kind.__name__ == "Sequence" and hasattr(value, "__array__")
    return value if listlike or isinstance(value, kind) else _REJECTED


def _convert_to_any(value: Any, options: tuple[Any, ...]) -> Any:
    """Of `int | float`, 1 stays a count and 1.0 a share."""
    fits = [fit for option in options if (fit := _convert(value, option)) is not _REJECTED]
    return next((fit for fit in fits if type(fit) is type(value)), fits[0] if fits else _REJECTED)


def _describe(annotation: Any) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return f"{_describe(parts[0])} {parts[1]}"
    if origin is Union:
        return " or ".join(dict.fromkeys(map(_describe, parts)))
    if annotation in get_args(FrameLike):
        return "a data frame"
    if origin is Literal:
        return f"one of {listed(parts, 20)}"
    if annotation is type(None):
        return "None"
    return _WORDS.get(annotation) or f"a {(origin or annotation).__name__}"


def checked(value: Any, annotation: Any, where: str, name: str) -> Any:
    """`value` as the annotated type. A `tune()` passes if all that it may become does."""
    if annotation is inspect.Parameter.empty:
        return value
    if isinstance(value, Tune):
        for end in value.ends():
            checked(end, annotation, where, name)
        return value
    converted = _convert(value, annotation)
    if converted is _REJECTED:
        raise ArgumentError(
            f"{where} needs `{name}` to be {_describe(annotation)}, but got {brief(value)}."
        )
    return converted


def fits(value: Any, annotation: Any) -> bool:
    return annotation is inspect.Parameter.empty or _convert(value, annotation) is not _REJECTED


def is_whole(annotation: Any) -> bool | None:
    """Does the annotation ask for whole numbers (True), any number (False), or not say?"""
    whole, fraction = (_convert(probe, annotation) for probe in (1, 0.5))
    if annotation is inspect.Parameter.empty or (type(whole) is int) == (type(fraction) is float):
        return None
    return type(whole) is int


class PlainSignature(inspect.Signature):
    """Prints, as in `help`, without the annotations that would bury the names and defaults."""

    __slots__ = ()

    @classmethod
    def of(cls, signature: inspect.Signature) -> PlainSignature:
        parameters = list(signature.parameters.values())
        return cls(parameters, return_annotation=signature.return_annotation)

    def __str__(self) -> str:
        bare = [p.replace(annotation=p.empty) for p in self.parameters.values()]
        return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")

    def format(self, **layout: Any) -> str:
        """What `help` calls."""
        return str(self)


def _is_undefined(annotation: Any) -> bool:
    parts = annotation if isinstance(annotation, list) else get_args(annotation)
    return isinstance(annotation, ForwardRef) or any(map(_is_undefined, parts))


def declared_signature(function: Callable[..., Any]) -> inspect.Signature:
    """An annotation that names what only a type checker imports becomes text, and is unchecked."""

    def plain(annotation: Any) -> Any:
        # A forward reference holds its module's globals, which must not be pickled with it.
        return type_repr(annotation) if _is_undefined(annotation) else annotation

    found = inspect.signature(function, annotation_format=Format.FORWARDREF)
    parameters = [p.replace(annotation=plain(p.annotation)) for p in found.parameters.values()]
    return found.replace(parameters=parameters, return_annotation=plain(found.return_annotation))


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """The signature, with `**options: Unpack[Options]` spelled out as keyword parameters."""
    signature = declared_signature(function)
    parameters = list(signature.parameters.values())
    if parameters and get_origin(parameters[-1].annotation) is Unpack:
        (options,) = get_args(parameters.pop().annotation)
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=..., annotation=kind)
            for name, kind in options.__annotations__.items()
        ]
    return signature.replace(parameters=parameters)


def bind_checked(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: Mapping[str, Any], where: str
) -> inspect.BoundArguments:
    """Match a call to a signature, and check every argument that was given."""
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentError(_mismatch(signature, kwargs, where, error)) from None
    for name, value in bound.arguments.items():
        parameter = signature.parameters[name]
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            bound.arguments[name] = checked(value, parameter.annotation, where, name)
    return bound


def _mismatch(
    signature: inspect.Signature, kwargs: Mapping[str, Any], where: str, error: TypeError
) -> str:
    parameters = signature.parameters.values()
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    unknown = [name for name in kwargs if name not in names]
    if unknown and not any(p.kind is p.VAR_KEYWORD for p in parameters):
        advice = suggest(unknown[0], names) if names else "It takes only its subject."
        return f"{where} has no argument {unknown[0]!r}. {advice}"
    by_name = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    if by_name and "too many positional" in str(error):
        return f"{where}: {error}. These go by name: {listed(by_name)}."
    return f"{where}: {error}."
