"""Grids: regular, random and space-filling, and whatever users pass as `grid=`."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from foldwise.core.checks import Count, checked
from foldwise.core.errors import ArgumentError, SpecError, listed, suggest
from foldwise.core.frames import FrameLike, as_frame, is_frame, series_of
from foldwise.core.limits import MOST_CANDIDATES
from foldwise.core.seeds import generator
from foldwise.core.space import value_at
from foldwise.core.tuning import Parameter
from foldwise.core.values import Args, Floats, snapshot, value_key
from foldwise.core.verbs import verb
from foldwise.search.parameters import SPACE, Space
from foldwise.workflows.finalizing import CLASH_SUFFIX

__all__ = ["grid_latin_hypercube", "grid_random", "grid_regular", "grid_space_filling"]

Grid = Count | Mapping[str, Any] | list[Any] | FrameLike | Callable[[Space], Any]
Options = Mapping[str, Sequence[Any]]
_DESIGNS_TRIED = 64
_LARGEST_DESIGN_COMPARED = 256


def check_size(size: int) -> None:
    if size > MOST_CANDIDATES:
        raise SpecError(
            f"This grid has {size:,} candidates, and the limit is {MOST_CANDIDATES:,}. Use fewer "
            "values, a count such as grid=100 (which fills the space), or tune_bayes()."
        )


def _size(space: Space, options: Options, when: tuple[tuple[str, str], ...] = ()) -> int:
    """How many candidates crossing gives. A branch's parameters count only within that branch."""
    return math.prod(
        sum(_size(space, options, (*when, (p.name, value))) for value in options[p.name])
        if any(other.when[-1:] and other.when[-1][0] == p.name for other in space.parameters)
        else len(options[p.name])
        for p in space.parameters
        if p.when == when
    )


def crossed(space: Space, options: Options) -> list[Args]:
    check_size(_size(space, options))

    def extend(values: dict[str, Any], rest: Sequence[Parameter]) -> Iterator[Args]:
        if not rest:
            yield Args(values)
        elif not rest[0].is_active(values):
            yield from extend(values, rest[1:])
        else:
            for value in options[rest[0].name]:
                yield from extend({**values, rest[0].name: value}, rest[1:])

    return list(extend({}, space.parameters))


def _levels(parameter: Parameter, count: int) -> list[Any]:
    if parameter.range.values:
        return list(parameter.range.values)
    positions = np.linspace(0, 1, count).tolist() if count > 1 else [0.5]
    return list(dict.fromkeys(value_at(parameter, position) for position in positions))


@verb(SPACE)
def grid_regular(
    x: Space,
    levels: Count | Mapping[str, int] | Sequence[int] = 3,
    *,
    filter: pl.Expr | None = None,
) -> pl.DataFrame:
    """Every combination of `levels` evenly spaced values of each range, and of all listed values.

    `levels` is one count, or one for each parameter. `filter` keeps the rows for which it is true.
    Without its subject it can be given as `grid=`, and then knows the number of predictors.

    >>> grid_regular({"cost": tune(0.01, 1, log=True), "kernel": tune(["a", "b"])}).shape
    (6, 2)
    """
    counts = _counts(x, levels)
    options = {p.name: _levels(p, counts.get(p.name, 3)) for p in x.parameters}
    return _filtered(x.frame(crossed(x, options)), filter)


def _counts(space: Space, levels: int | Mapping[str, int] | Sequence[int]) -> Mapping[str, int]:
    if isinstance(levels, int):
        levels = [levels] * len(space)
    if not isinstance(levels, Mapping):
        if len(levels) != len(space):
            raise ArgumentError(
                f"grid_regular() needs `levels` for each of {listed(space)}, but got {len(levels)}."
            )
        levels = dict(zip(space, levels, strict=True))
    _check_names(space, levels)
    for count in levels.values():
        check_size(checked(count, Count, "grid_regular()", "levels"))
    return levels


def _filtered(grid: pl.DataFrame, condition: pl.Expr | None) -> pl.DataFrame:
    """A condition on a branch that is not taken is null, and says nothing against the row."""
    return grid if condition is None else grid.remove(~condition)


def _distinct(space: Space, design: Floats) -> pl.DataFrame:
    return space.frame(list(dict.fromkeys(map(space.at, design))))


@verb(SPACE)
def grid_random(
    x: Space, size: Count = 5, *, filter: pl.Expr | None = None, seed: int = 0
) -> pl.DataFrame:
    """`size` candidates drawn uniformly (on the log scale where a range is), without repeats.

    `filter` keeps those of them for which it is true.

    >>> grid_random({"cost": tune(0.01, 1, log=True)}, size=4).shape
    (4, 1)
    """
    check_size(size)
    return _filtered(_distinct(x, generator(seed, "grid_random").random((size, len(x)))), filter)


@verb(SPACE)
def grid_latin_hypercube(x: Space, size: Count = 3, *, seed: int = 0) -> pl.DataFrame:
    """`size` random candidates, one in each of `size` equal parts of every range.

    >>> (grid_latin_hypercube({"x": tune(0.0, 4.0)}, size=4)["x"] // 1).sort().to_list()
    [0.0, 1.0, 2.0, 3.0]
    """
    check_size(size)
    rng = generator(seed, "grid_latin_hypercube")
    parts = rng.permuted(np.tile(np.arange(size)[:, None], len(x)), axis=0)
    return _distinct(x, (parts + rng.random(parts.shape)) / size)


@verb(SPACE)
def grid_space_filling(x: Space, size: Count = 5, *, seed: int = 0) -> pl.DataFrame:
    """`size` candidates spread apart, each range covered evenly: a maximin Latin hypercube.

    Repeats are dropped, and a space with no more than `size` candidates gives them all.

    >>> grid_space_filling({"depth": tune(1, 9)}, size=3)["depth"].to_list()
    [1, 5, 9]
    """
    check_size(size)
    if (options := _countable(x, size)) and _size(x, options) <= size:
        return x.frame(crossed(x, options))
    rng = generator(seed, "grid_space_filling")
    even = np.linspace(0, 1, size) if size > 1 else np.array([0.5])
    tries = _DESIGNS_TRIED if len(x) > 1 and 1 < size <= _LARGEST_DESIGN_COMPARED else 1
    designs = rng.permuted(np.tile(even[:, None], (tries, 1, len(x))), axis=1)
    best = max(designs, key=_closest_pair) if tries > 1 else designs[0]
    return _distinct(x, best[np.argsort(best[:, 0])])


def _countable(space: Space, most: int) -> Options | None:
    """Every value of every parameter, if each has no more than `most`."""
    options = {}
    for parameter in space.parameters:
        span = parameter.range
        if span.values:
            options[parameter.name] = list(span.values)
        elif span.whole and span.low is not None and span.high is not None:
            options[parameter.name] = list(range(int(span.low), int(span.high) + 1)[: most + 1])
        else:
            return None
    return options


def _closest_pair(design: Floats) -> float:
    squared = ((design[:, None] - design) ** 2).sum(axis=-1)
    return float(squared[np.triu_indices(len(design), 1)].min())


def candidates_in(space: Space, grid: Grid, seed: int) -> list[Args]:
    """The distinct candidates of a grid, in an order that does not depend on the grid's own."""
    if not space:
        return [Args()]
    if isinstance(grid, int):
        grid = grid_space_filling(space, grid, seed=seed)
    elif callable(grid):
        grid = grid(space)
    if isinstance(grid, Mapping):
        found = crossed(space, _options(space, grid))
    elif is_frame(grid):
        frame = as_frame(grid)
        check_size(frame.height)
        found = _rows(space, frame.rows(named=True))
    elif isinstance(grid, list):
        found = _rows(space, [space.record(item) for item in grid])
    else:
        raise ArgumentError(
            "`grid` is a count, a frame, a dict of lists or a list of dicts, but got a "
            f"{type(grid).__name__}."
        )
    if not found:
        raise ArgumentError("`grid` has no candidates.")
    return sorted(dict.fromkeys(found), key=lambda c: [_sort_key(c.get(n)) for n in space])


def _sort_key(value: Any) -> tuple[int, Any]:
    if value is None:
        return 0, 0
    return (1, value) if isinstance(value, int | float) else (2, str(value))


def _check_names(space: Space, given: Mapping[str, Any]) -> None:
    if unknown := [name for name in given if name not in space]:
        raise ArgumentError(
            f"The grid has {listed(unknown)}, but nothing is marked tune() under that name. "
            + suggest(unknown[0], space)
        )


def _refuse_absent(absent: Sequence[str]) -> None:
    if absent:
        raise ArgumentError(f"The grid has no values for {listed(absent)}, which is marked tune().")


def _options(space: Space, grid: Mapping[str, Any]) -> Options:
    """A parameter that lists its own values needs no entry. Values are run as frames show them."""
    _check_names(space, grid)
    _refuse_absent([p.name for p in space.parameters if p.name not in grid and not p.range.values])
    options = {}
    for parameter in space.parameters:
        given = grid.get(parameter.name, parameter.range.values)
        several = hasattr(given, "__len__") and not isinstance(given, str | Mapping)
        check_size(len(given) if several else 1)
        values = series_of("", list(given) if several else [given]).to_list()
        options[parameter.name] = list(
            {value_key(v): _typed(parameter, v) for v in values}.values()
        )
    return options


def _parameters_in(row: Mapping[str, Any], space: Space) -> dict[str, Any]:
    """The rows of show_best() serve as a grid. There a parameter `n` stands under a suffix."""
    summary = ("mean", "n", "std_err") if ".config" in row else ()
    own = {n: v for n, v in row.items() if n in space or not (n in summary or n.startswith("."))}
    for name in space:
        if name + CLASH_SUFFIX in own:
            own[name] = own.pop(name + CLASH_SUFFIX)
    return own


def _rows(space: Space, given: Sequence[Mapping[str, Any]]) -> list[Args]:
    rows = [_parameters_in(row, space) for row in given]
    _check_names(space, {name: None for row in rows for name in row})
    _refuse_absent(
        [p.name for p in space.parameters if any(p.name not in r and p.is_active(r) for r in rows)]
    )
    return [
        Args({p.name: _typed(p, row[p.name]) for p in space.parameters if p.is_active(row)})
        for row in rows
    ]


def _typed(parameter: Parameter, value: Any) -> Any:
    """A number in its range's type, whatever a frame or numpy has made of it."""
    span, value = parameter.range, snapshot(value)
    if span.whole and isinstance(value, float) and value.is_integer():
        return int(value)
    return float(value) if type(value) is int and span.low is not None and not span.whole else value
