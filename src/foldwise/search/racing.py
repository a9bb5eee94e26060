"""Racing: candidates that are clearly worse after a few splits are spared the rest."""

from statistics import NormalDist
from typing import Annotated

import numpy as np
from attrs import frozen

from foldwise.core.checks import Count, OpenProportion, Positive, Within
from foldwise.core.errors import ArgumentError, counted
from foldwise.core.seeds import generator
from foldwise.core.values import Array, Floats, Ints
from foldwise.search.grids import Grid
from foldwise.search.history import History
from foldwise.search.parameters import Space
from foldwise.search.protocol import Proposal, Search, Stop, search_maker
from foldwise.search.simple import GridSearch

__all__ = ["race_search"]

BurnIn = Annotated[int, Within(2)]


def contenders(losses: Floats, alpha: float) -> Array:
    """Which of (candidates, splits) are not significantly worse than the best.

    The model has an effect for each candidate and a random one for each split. The table is
    balanced, so its REML fit is the two-way analysis of variance, with the splits' sum of squares
    pooled into the residual when their variance would be negative.
    """
    n, k = losses.shape
    means = losses.mean(axis=1)
    within = losses - means[:, None]
    residual = np.sum((within - within.mean(axis=0)) ** 2) / ((n - 1) * (k - 1))
    variance = min(residual, np.sum(within**2) / (n * (k - 1)))
    margin = NormalDist().inv_cdf(1 - alpha / 2) * np.sqrt(2 * variance / k)
    return np.asarray(means - means.min() <= margin)


@frozen(repr=False, kw_only=True)
class RaceSearch(GridSearch):
    iter_of = "cell"  # type: ignore[assignment]

    burn_in: int
    alpha: float
    num_ties: int
    randomize: bool

    def order(self, history: History) -> list[int]:
        count = history.done.shape[1]
        shuffled = generator(history.seed, "race").permutation(count)
        return shuffled.tolist() if self.randomize else list(range(count))

    def start(self, space: Space, history: History) -> Proposal:
        order = self.order(history)
        if len(order) <= self.burn_in:
            raise ArgumentError(
                f"A race needs more splits than its burn_in of {self.burn_in}, but got "
                f"{counted(len(order), 'split')}. Use more splits, or a plain grid."
            )
        return Proposal(GridSearch.start(self, space, history).candidates, order[: self.burn_in])

    def propose(self, space: Space, history: History) -> Proposal | None:
        """Replay the race without those that have failed, up to the first cell that it lacks. So
        the candidates that lost only to one which fails later come back."""
        order, done = self.order(history), history.done
        losses, usable = _losses(history), history.usable[:, 0]
        sound = np.flatnonzero(~(done & ~np.isfinite(losses))[:, usable].any(axis=1))
        alive, ties = sound, 0

        def proposal(runners: Ints, splits: list[int] | None) -> Proposal:
            return Proposal([history.candidates[i] for i in runners], splits)

        for count, split in enumerate(order, 1):
            if not done[alive, split].all():
                last = len(alive) == 1 or count == len(order)
                return proposal(alive, None if last else [split])
            if not usable[split] and not done[sound, split].all():
                # Whether the split is at fault, or those who were left, only the others can tell.
                return proposal(sound, [split])
            seen = [earlier for earlier in order[:count] if usable[earlier]]
            if len(seen) >= self.burn_in and len(alive) > 1:
                alive = alive[contenders(losses[alive][:, seen], self.alpha)]
                ties += len(alive) == 2
                if ties >= self.num_ties:
                    alive = alive[[losses[alive][:, seen].mean(axis=1).argmin()]]
        return None


def _losses(history: History) -> Floats:
    """(candidates, splits), signed so that the mean of a row is that candidate's loss."""
    scores, measure = history.scores[:, :, 0], history.measures[0]
    if measure.direction == "zero":
        return np.asarray(np.where(np.nansum(scores, axis=1, keepdims=True) < 0, -scores, scores))
    return measure.loss(scores)


@search_maker
def race_search(
    grid: Grid = 10,
    *,
    burn_in: BurnIn = 3,
    alpha: OpenProportion = 0.05,
    num_ties: Count = 10,
    randomize: bool = True,
    seconds: Positive | None = None,
) -> Search:
    """A grid whose candidates are dropped once they are clearly worse, as in finetune's ANOVA race.

    All run on `burn_in` splits. After that and each further split, those go whose `1 - alpha`
    interval for the gap to the best leaves out 0. Of two that stay level for `num_ties` splits the
    better goes on. A dropped candidate cannot win. The splits are taken in a seeded random order
    unless `randomize=False`, and `.iter` is the round in which a row was run.

    >>> wf = recipe("mpg ~ wt") >> nearest_neighbor(neighbors=tune())
    >>> folds = vfold_cv(datasets.mtcars(), v=8)
    >>> raced = wf >> tune_search(folds, search=race_search({"neighbors": [5, 22]}), metrics=mae)
    >>> select_best(raced)["neighbors"][0]
    5
    """
    return RaceSearch(
        initial=grid,
        stop=Stop(seconds=seconds),
        burn_in=burn_in,
        alpha=alpha,
        num_ties=num_ties,
        randomize=randomize,
    )
