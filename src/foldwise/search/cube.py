"""The space as the unit cube: positions for candidates, and features for a surrogate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foldwise.core.space import bounds, position_of, value_at
from foldwise.core.tuning import Parameter
from foldwise.core.values import Args, Floats, Ints
from foldwise.search.parameters import Space

# Listed values start out near each other, so that what holds for one is worth trying on another.
_APART = 0.2


def positions_of(space: Space, candidates: Sequence[Args]) -> Floats:
    """(candidates, parameters). NaN marks a value that the range cannot place."""
    columns = [
        [_position(p, c[p.name]) if p.name in c else 0.5 for c in candidates]
        for p in space.parameters
    ]
    return np.array(columns, np.float64).T


def _position(parameter: Parameter, value: Any) -> float:
    span = parameter.range
    if span.values:
        return position_of(parameter, value) if value in span.values else np.nan
    placed = isinstance(value, int | float) and (value > 0 or not span.log)
    return position_of(parameter, value) if placed else np.nan


def _picked(parameter: Parameter, positions: Floats) -> Ints:
    count = len(parameter.range.values or ())
    return np.asarray(np.minimum(positions * count, count - 1).astype(np.int64))


def features_of(space: Space, positions: Floats) -> Floats:
    """Points that are one candidate get the same features: whole numbers are rounded, listed values
    are indicators, and the parameters of a branch not taken are constant."""
    by_name = {p.name: (p, u) for p, u in zip(space.parameters, positions.T, strict=True)}
    blocks = []
    for parameter, own in by_name.values():
        block = _features(parameter, own)
        for choice, branch in parameter.when:
            block[_picked(*by_name[choice]) != (space[choice].values or ()).index(branch)] = 0.5
        blocks.append(block)
    return np.hstack(blocks)


def _features(parameter: Parameter, positions: Floats) -> Floats:
    span = parameter.range
    if span.values:
        codes = _APART * np.eye(len(span.values))
        if all(isinstance(value, int | float) for value in span.values):
            codes = np.argsort(np.argsort(span.values))[:, None] / max(len(codes) - 1, 1)
        return np.asarray(codes[_picked(parameter, positions)])
    low, high = bounds(parameter)
    if span.whole and high > low:
        scaled = low + positions * (high - low)
        rounded = np.log(np.exp(scaled).round().clip(1)) if span.log else scaled.round()
        positions = (rounded - low) / (high - low)
    return np.array(positions[:, None] if high > low else np.zeros((len(positions), 1)))


def ladder(space: Space, candidate: Args, rungs: int) -> list[Args]:
    """The candidate, and others that its fit answers too: for each shared parameter, even steps to
    it from the simplest end. Simpler values are on the way, so they need no further fitting."""
    found = [candidate]
    for p in space.parameters:
        if p.name in space.shared and p.name in candidate and rungs > 1:
            own, simpler = _position(p, candidate[p.name]), p.range.simpler
            start, end = {"low": (0, own), "high": (1, own), None: (0, 1)}[simpler]
            steps = np.linspace(start, end, rungs + 1)[1:-1].tolist()
            found += [candidate | {p.name: value_at(p, step)} for step in steps]
    return list(dict.fromkeys(found))
