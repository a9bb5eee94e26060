"""Simulated annealing: a walk through the space that now and then accepts a worse point."""

import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np
from attrs import frozen

from foldwise.core.checks import Count, Natural, OpenProportion, Positive, Proportion, checked
from foldwise.core.errors import ArgumentError
from foldwise.core.seeds import generator
from foldwise.core.values import Floats
from foldwise.evaluate.result import Result
from foldwise.search.cube import positions_of
from foldwise.search.grids import Grid
from foldwise.search.history import History
from foldwise.search.parameters import Space
from foldwise.search.protocol import Proposal, Search, Stop, StopOptions, search_maker
from foldwise.search.simple import untried

__all__ = ["anneal_search"]

_NEIGHBOURS_TRIED = 100


@frozen(repr=False, kw_only=True)
class AnnealSearch(Search):
    radius: tuple[float, float]
    flip: float
    cooling_coef: float
    restart: int

    def propose(self, space: Space, history: History) -> Proposal | None:
        rng, tried = history.rng(), set(history.candidates)
        # A value that its range cannot place, as from a user's grid, starts from the middle.
        here = positions_of(space, [history.candidates[i] for i in self.walk(history)[-1:]])
        near = (
            space.at(self.neighbour(space, position, rng))
            for position in np.nan_to_num(here, nan=0.5)
            for _ in range(_NEIGHBOURS_TRIED)
        )
        point = next((c for c in near if c not in tried), None) or untried(space, tried, rng)
        return None if point is None else Proposal([point])

    def walk(self, history: History) -> list[int]:
        """Where the search has stood, from the best initial point on. A failure is no step."""
        losses, path = history.losses[:, 0], list[int]()
        best = stale = 0
        # Of one iteration's points the best comes first, and only it counts.
        order = np.lexsort((losses, history.iters))
        for i in order[np.unique(history.iters[order], return_index=True)[1]].tolist():
            stale += 1
            if np.isfinite(losses[i]) and (not path or losses[i] < losses[best]):
                path.append(i)
                best, stale = i, 0
            elif path and stale % self.restart == 0:
                path.append(best)
            elif path and self.accepts(losses[i], losses[path[-1]], history.iters[i], history.seed):
                path.append(i)
        return path

    def accepts(self, loss: float, current: float, iter: int, seed: int) -> bool:
        if loss <= current or not current:
            return loss <= current
        percent = 100 * (loss - current) / abs(current)
        chance = math.exp(-self.cooling_coef * percent * iter)
        return bool(generator(seed, "anneal", int(iter)).random() < chance)

    def neighbour(self, space: Space, position: Floats, rng: np.random.Generator) -> Floats:
        listed = np.array([bool(p.range.values) for p in space.parameters])
        direction = np.where(listed, 0, rng.standard_normal(len(listed)))
        step = rng.uniform(*self.radius) * direction / (np.linalg.norm(direction) or 1)
        moved = np.asarray((position + step).clip(0, 1))
        if listed.any() and rng.random() < self.flip:
            moved[rng.choice(np.flatnonzero(listed))] = rng.random()
        return moved


@search_maker
def anneal_search(
    iter: Natural = 10,
    *,
    initial: Grid | Result = 1,
    radius: Sequence[float] = (0.05, 0.15),
    flip: Proportion = 0.75,
    cooling_coef: Positive = 0.02,
    restart: Count = 8,
    **stop: Unpack[StopOptions],
) -> Search:
    """From the best `initial` point, `iter` random steps, each from the last that was accepted.

    With every range scaled to 1, a step's length is between the ends of `radius`, and with the
    chance `flip` it also draws one listed parameter anew. A better point is accepted, and one that
    is worse by d percent with the chance exp(-cooling_coef * d * iteration). After `restart`
    iterations with no new best it returns to the best. It stops as `bayes_search` does.

    >>> points = optimize(lambda x: (x - 2) ** 2, {"x": tune(-9.0, 9.0)}, search=anneal_search(40))
    >>> round(points.sort("value")["x"][0])
    2
    """
    ends = [checked(end, OpenProportion, "anneal_search()", "radius") for end in radius]
    if len(ends) != 2:
        raise ArgumentError(f"anneal_search() needs two numbers as `radius`, but got {radius}.")
    return AnnealSearch(
        initial=initial,
        stop=Stop(iter, **stop),
        radius=(min(ends), max(ends)),
        flip=flip,
        cooling_coef=cooling_coef,
        restart=restart,
    )
