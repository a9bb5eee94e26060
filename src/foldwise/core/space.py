"""The open parameters of a specification, by name: listing them and filling them in."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import evolve

from foldwise.core.errors import SpecError
from foldwise.core.tuning import Binder, Parameter, Spec, Tune

CHOICE = "choice"


def parameters_of(spec: Spec) -> tuple[Parameter, ...]:
    """Every open argument, in order, under whatever name it has now."""
    found: list[Parameter] = []

    def note(parameter: Parameter) -> Tune:
        found.append(parameter)
        return parameter.range

    spec.bind(Binder(note))
    return tuple(found)


def with_unique_names[S: Spec](spec: S) -> S:
    """Number unnamed choices, and prefix with its branch a name that several branches use."""
    found = parameters_of(spec)
    names = _unique_names(found)
    if names == [parameter.name for parameter in found]:
        return spec
    remaining = iter(names)
    renamed: S = spec.bind(Binder(lambda parameter: evolve(parameter.range, id=next(remaining))))
    return renamed


def _unique_names(found: Sequence[Parameter]) -> list[str]:
    uses = Counter(parameter.name for parameter in found)
    names, choices = [], 0
    for parameter in found:
        name = parameter.name
        if uses[name] > 1 and parameter.range.id is None:
            if name == CHOICE:
                choices += 1
                name = f"{CHOICE}{choices}"
            elif parameter.when:
                name = f"{parameter.when[-1][1]}_{name}"
        names.append(name)
    for name, count in Counter(names).items():
        if count > 1:
            owners = " and ".join(p.owner for p, n in zip(found, names, strict=True) if n == name)
            raise SpecError(
                f"{owners} each have a parameter named {name!r} to tune. "
                f'Tell them apart with tune(id="...").'
            )
    return names


def with_values[S: Spec](spec: S, values: Mapping[str, Any], *, searching: bool = False) -> S:
    """Fill in the parameters named in `values`. `spec` must have unique names."""
    filled: S = spec.bind(Binder(lambda p: values.get(p.name, p.range), searching))
    return filled


def check_closed(spec: Spec, where: str) -> None:
    """Refuse a specification that still has a `tune()` in it."""
    if found := parameters_of(spec):
        names = ", ".join(f"{p.name!r} of {p.owner}" for p in found)
        raise SpecError(
            f"{where} needs a value for every argument, but {names} is still marked tune(). "
            "Search with tune_grid() or auto_tune(), or fill it in with finalize_workflow()."
        )


def bounds(parameter: Parameter) -> tuple[float, float]:
    """The ends of a numeric range, on the scale on which it is searched."""
    low, high = parameter.range.low, parameter.range.high
    if low is None or high is None:
        raise SpecError(
            f"{parameter.name!r} of {parameter.owner} has no range to search. "
            "Give it one, as in tune(1, 10) or tune([...]), or list its values in `grid=`."
        )
    return (math.log(low), math.log(high)) if parameter.range.log else (low, high)


def value_at(parameter: Parameter, position: float) -> Any:
    """The value at a position from 0 to 1 along the range."""
    span = parameter.range
    if span.values:
        return span.values[min(int(position * len(span.values)), len(span.values) - 1)]
    low, high = bounds(parameter)
    value = low + position * (high - low)
    if position in (0, 1):
        value = span.ends()[int(position)]  # exactly, without a trip through logarithms
    elif span.log:
        value = math.exp(value)
    return round(value) if span.whole else float(value)


def position_of(parameter: Parameter, value: Any) -> float:
    """The inverse of `value_at`."""
    span = parameter.range
    if span.values:
        return (span.values.index(value) + 0.5) / len(span.values)
    low, high = bounds(parameter)
    scaled = math.log(value) if span.log else value
    return (scaled - low) / (high - low) if high > low else 0.5
