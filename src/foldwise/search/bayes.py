"""Bayesian optimisation: model the loss so far, and try the point that promises most."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack

import numpy as np
from attrs import frozen

from foldwise.core.checks import Count, Natural
from foldwise.core.errors import ArgumentError
from foldwise.core.values import Floats, Ints
from foldwise.evaluate.result import Result
from foldwise.search.acquisitions import NAMED, Acquisition, AcquisitionLike
from foldwise.search.cube import features_of, ladder, positions_of
from foldwise.search.grids import Grid
from foldwise.search.history import History
from foldwise.search.parameters import Space
from foldwise.search.pareto import is_on_front
from foldwise.search.protocol import Proposal, Search, Stop, StopOptions, search_maker
from foldwise.search.simple import untried
from foldwise.search.surrogates import SURROGATES

__all__ = ["bayes_search"]

SurrogateName = Literal["gp", "forest"]
_POOL, _LEADERS, _RADII = 200, 5, (0.2, 0.06, 0.015)
_FEWEST_KEPT, _MOST_KEPT = 72, 200
# The quantiles of the losses that count as good and as poor.
_GOOD, _POOR = 0.15, 0.85
# With several objectives the whole front is good, whichever part this iteration's weights favour.
_GOOD_TRADE = 0.7
# ParEGO's share of the weighted sum, beside the worst weighted loss.
_AUGMENT = 0.05


@functools.cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (so that its BLAS is among them)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@frozen(repr=False, kw_only=True)
class BayesSearch(Search):
    surrogate: SurrogateName
    acquisition: Acquisition
    rungs: int
    uncertain: int | None

    def start(self, space: Space, history: History) -> Proposal:
        first = Search.start(self, space, history)
        if not isinstance(self.initial, int):
            return first
        return Proposal([c for point in first.candidates for c in ladder(space, point, self.rungs)])

    def propose(self, space: Space, history: History) -> Proposal | None:
        rng, tried = history.rng(), set(history.candidates)
        # Threads only slow matrices this small, and their count would reach the last bit.
        with _thread_pools().limit(limits=1, user_api="blas"):
            promising = map(space.at, self.ranked(space, history, rng))
        point = next((c for c in promising if c not in tried), None) or untried(space, tried, rng)
        return None if point is None else Proposal(ladder(space, point, self.rungs))

    def ranked(self, space: Space, history: History, rng: np.random.Generator) -> Floats:
        """Positions to try, best first. There are none until the losses differ."""
        positions = positions_of(space, history.candidates)
        placed = np.isfinite(positions).all(axis=1)
        positions, losses = positions[placed], _scalarised(history.losses[placed], rng)
        finite = losses[np.isfinite(losses)]
        if len(np.unique(finite)) < 2:
            return positions[:0]
        # A failure counts as the worst loss, which steers the search away from its neighbours.
        losses = np.where(np.isfinite(losses), losses, finite.max())
        x = features_of(space, positions)
        kept = _thinned(x, losses, history.iters[placed])
        warp = _warp(losses[kept], _GOOD if len(history.objectives) == 1 else _GOOD_TRADE)
        model = SURROGATES[self.surrogate](x[kept], warp(losses[kept]), int(rng.integers(2**31)))
        stale = history.iter - 1 - history.last_improvement() if self.uncertain else 0

        def worth(points: Floats) -> Floats:
            mean, sd = model(features_of(space, points))
            if self.uncertain and stale and stale % self.uncertain == 0:
                return sd
            return self.acquisition.worth(mean, sd, lambda by: float(warp(losses.min() - by)))

        return _climbed(worth, positions[np.argsort(losses, kind="stable")[:_LEADERS]], rng)


def _scalarised(losses: Floats, rng: np.random.Generator) -> Floats:
    """ParEGO: several losses become one, by weights drawn anew in each iteration."""
    complete = losses[np.isfinite(losses).all(axis=1)]
    if losses.shape[1] == 1 or not len(complete):
        return losses[:, 0]
    # Ranges come from the front, so that hopeless points do not squeeze the trade-off.
    front = complete[is_on_front(complete)]
    spans = np.where(np.ptp(front, axis=0) > 0, np.ptp(front, axis=0), np.ptp(complete, axis=0))
    scaled = (losses - front.min(axis=0)) / np.where(spans > 0, spans, 1)
    weighted = scaled * rng.dirichlet(np.ones(losses.shape[1]))
    return np.asarray(weighted.max(axis=1) + _AUGMENT * weighted.sum(axis=1))


def _warp(losses: Floats, good: float) -> Callable[[Any], Floats]:
    """A rising map to standard units. It is a logarithm, because hopeless candidates score so badly
    that the differences among the good ones would otherwise be lost. Its zero, which a surrogate
    expects of unknown places, is a poor loss, because the points tried are mostly the good ones."""
    best = losses.min()
    unit = np.quantile(losses[losses > best], good) - best if losses.max() > best else 1.0

    def logged(values: Any) -> Floats:
        gap = (values - best) / unit
        return np.asarray(np.sign(gap) * np.log1p(np.abs(gap)))

    centre, spread = np.quantile(logged(losses), _POOR), logged(losses).std() or 1.0
    return lambda values: (logged(values) - centre) / spread


def _thinned(x: Floats, losses: Floats, iters: Ints) -> Ints:
    """The points to model. Ladders give many that say the same, and a fit is cubic in their count,
    so keep the best of each iteration, and then whichever is furthest from those kept."""
    size = int(np.clip(3 * iters.max(), _FEWEST_KEPT, _MOST_KEPT))
    if len(x) <= size:
        return np.arange(len(x))
    order = np.argsort(losses, kind="stable")
    leaders = order[np.sort(np.unique(iters[order], return_index=True)[1])][: size // 2].tolist()
    kept, gaps = [], np.full(len(x), np.inf)
    for i in range(size):
        kept.append(leaders[i] if i < len(leaders) else int(gaps.argmax()))
        gaps = np.minimum(gaps, np.sum((x - x[kept[-1]]) ** 2, axis=1))
    return np.unique(kept)


def _climbed(
    worth: Callable[[Floats], Floats], leaders: Floats, rng: np.random.Generator
) -> Floats:
    """Points by falling worth: random ones, then ever closer to the leaders and the worthiest."""
    width = leaders.shape[1]
    points = rng.random((_POOL, width))
    values = worth(points)
    for radius in _RADII:
        centres = np.vstack([leaders, points[np.argsort(-values, kind="stable")[:_LEADERS]]])
        near = centres[rng.integers(len(centres), size=_POOL)]
        near = near + radius * rng.standard_normal(near.shape)
        # A jump in one parameter is the only way to another listed value.
        near = np.where(rng.random(near.shape) < 0.3 / width, rng.random(near.shape), near)
        points = np.vstack([points, near.clip(0, 1)])
        values = np.concatenate([values, worth(points[-_POOL:])])
    return points[np.argsort(-values, kind="stable")]


def _names(objectives: Sequence[Any] | None) -> tuple[str, ...] | None:
    if isinstance(objectives, str):
        return (objectives,)
    if objectives is not None and not len(objectives):
        raise ArgumentError("bayes_search() needs at least one name in `objectives`, or None.")
    return None if objectives is None else tuple(getattr(o, "name", o) for o in objectives)


@search_maker
def bayes_search(
    iter: Natural = 10,
    *,
    initial: Grid | Result = 5,
    surrogate: SurrogateName = "gp",
    acquisition: AcquisitionLike = "ei",
    objectives: Sequence[Any] | None = None,
    ladder: Count = 8,
    uncertain: Count | None = None,
    **stop: Unpack[StopOptions],
) -> Search:
    """After the `initial` points, `iter` fits, each where a model of the scores promises most.

    `initial` is a count, any grid, or an earlier result, whose scores are reused if it had the same
    workflow, splits, metrics and seed, and are computed anew if not. `surrogate` is a Gaussian
    process or a forest, and `acquisition` the expected improvement or a confidence bound.

    Where one fit answers many values of a parameter, as of `trees` or `penalty`, a point brings a
    `ladder` of that many with it; `ladder=1` turns that off. Several `objectives`, which name
    metrics, are traded off by ParEGO: see `pareto_front`. After each `uncertain` iterations with no
    gain it tries the least known point. It also stops on `seconds`, `no_improve` and `target`.

    >>> points = optimize(lambda x: (x - 2) ** 2, {"x": tune(-9.0, 9.0)}, search=bayes_search(15))
    >>> round(points.sort("value")["x"][0], 1)
    2.0
    """
    return BayesSearch(
        initial=initial,
        stop=Stop(iter, **stop),
        objectives=_names(objectives),
        surrogate=surrogate,
        acquisition=NAMED[acquisition] if isinstance(acquisition, str) else acquisition,
        rungs=ladder,
        uncertain=uncertain,
    )
