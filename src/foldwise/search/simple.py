"""Searches with no model of the scores: a grid, random points, and a user's own function."""

from collections.abc import Callable, Container, Sized
from typing import Any, Unpack

import numpy as np
from attrs import frozen

from foldwise.core.checks import Count, declared_signature
from foldwise.core.errors import ArgumentError, warn
from foldwise.core.seeds import derive_seed, generator
from foldwise.core.values import Args
from foldwise.evaluate.result import Result
from foldwise.search.grids import Grid, candidates_in, check_size
from foldwise.search.history import History
from foldwise.search.parameters import Space
from foldwise.search.protocol import Proposal, Search, Stop, StopOptions, search_maker

__all__ = ["grid_search", "new_search", "random_search"]

_DRAWS_FOR_A_NEW_POINT = 2000
_MOST_UNBOUNDED_ITERATIONS = 200


@frozen(repr=False, kw_only=True)
class GridSearch(Search):
    iter_of = None

    def needs_ranges(self) -> bool:
        return isinstance(self.initial, int) or callable(self.initial)

    def start(self, space: Space, history: History) -> Proposal:
        assert self.initial is not None
        return Proposal(candidates_in(space, self.initial, history.seed))

    def propose(self, space: Space, history: History) -> Proposal | None:
        return None


@search_maker
def grid_search(grid: Grid = 10) -> Search:
    """Every candidate of a grid, which is given as for `tune_grid`.

    >>> optimize(lambda x: abs(x - 2), {"x": tune(0, 9)}, search=grid_search({"x": [1, 2]})).rows()
    [(1, 0, 1.0), (2, 0, 0.0)]
    """
    return GridSearch(initial=grid, stop=Stop(iter=0))


def untried(space: Space, tried: Container[Args], rng: np.random.Generator) -> Args | None:
    """A random candidate that is new, or None if the space seems to have none left."""
    draws = (space.at(rng.random(len(space))) for _ in range(_DRAWS_FOR_A_NEW_POINT))
    return next((candidate for candidate in draws if candidate not in tried), None)


@frozen(repr=False, kw_only=True)
class RandomSearch(Search):
    def propose(self, space: Space, history: History) -> Proposal | None:
        # With only a count to stop on, all points go at once and share work. They are the same.
        last = self.stop.iter if self.stop.iter and self.stop.is_count_only() else history.iter
        tried, drawn = set(history.candidates), []
        for iter in range(history.iter, last + 1):
            candidate = untried(space, tried, generator(history.seed, "random_search", iter))
            if candidate is None:
                break
            tried.add(candidate)
            drawn.append(candidate)
        return Proposal(drawn, separate=True) if drawn else None


@search_maker
def random_search(n: Count = 10, **stop: Unpack[StopOptions]) -> Search:
    """`n` different candidates drawn uniformly, on the log scale where a range is.

    Each is an iteration. A longer search begins with the points of a shorter one. Like every search
    with iterations, it can also stop after some `seconds`, after `no_improve` iterations with no
    better score, or when the first metric reaches a `target`.

    >>> optimize(lambda x: x**2, {"x": tune(-1.0, 1.0)}, search=random_search(3))[".iter"].to_list()
    [1, 2, 3]
    """
    check_size(n)
    return RandomSearch(stop=Stop(n, **stop))


@frozen(repr=False, kw_only=True)
class UserSearch(Search):
    fn: Callable[..., Any]

    def propose(self, space: Space, history: History) -> Proposal | None:
        seed = derive_seed(history.seed, "new_search", history.iter)
        named = declared_signature(self.fn).parameters
        extras: dict[str, Any] = {"seed": seed} if "seed" in named else {}
        if "data" in named and history.data is not None:
            extras["data"] = history.data()
        proposed = self.fn(space, history.frame(space), **extras)
        if proposed is None or (isinstance(proposed, Sized) and not len(proposed)):
            return None
        if self.stop == Stop() and history.iter > _MOST_UNBOUNDED_ITERATIONS:
            warn(f"{self!r} was stopped after {history.iter - 1} iterations. Give it `iter=`.")
            return None
        try:
            return Proposal(candidates_in(space, proposed, seed))
        except ArgumentError as error:
            raise ArgumentError(f"{self!r}, in iteration {history.iter}: {error}") from None


@search_maker
def new_search(
    fn: Callable[..., Any],
    *,
    iter: Count | None = None,
    initial: Grid | Result | None = None,
    **stop: Unpack[StopOptions],
) -> Search:
    """A search from `fn(space, history)`, which returns the next candidates, or None to stop.

    `space` maps each parameter to its range (`.low`, `.high`, `.log`, `.values`). `history` has a
    row for each candidate so far: its parameters, `.iter`, `.loss` (the mean of the first metric,
    turned so that lower is better, and null after a failure), its `.std_err`, and the mean of each
    metric, such as `.rmse`. It is empty at first, unless there are `initial` points.

    Candidates are returned as any grid: a frame, a list of dicts, or a dict of lists (crossed).
    None is run twice. If `fn` names them, it also gets a `seed` for this iteration, and the `data`
    that the splits train on. It should depend on nothing else.

    >>> def step_right(space, history):
    ...     return [{"x": history.sort(".loss")["x"][0] + 1}]
    >>> search = new_search(step_right, initial={"x": [0]})
    >>> optimize(lambda x: abs(x - 2), {"x": tune(0, 9)}, search=search)["x"].to_list()
    [0, 1, 2, 3]
    """
    return UserSearch(fn=fn, initial=initial, stop=Stop(iter, **stop))
