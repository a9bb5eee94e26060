"""What a search knows when it is asked for more candidates."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from attrs import frozen
from numpy.typing import NDArray

from foldwise.core.errors import ArgumentError, suggest
from foldwise.core.scoring import Measure
from foldwise.core.seeds import generator
from foldwise.core.values import Args, Floats, Ints
from foldwise.search.parameters import Space

ITER = ".iter"


@frozen(eq=False)
class History:
    """The candidates so far, in the order proposed, and how they did.

    `iter` is the iteration about to run, and `iters` those that proposed each candidate. `scores`
    are (candidates, splits, measures), NaN where there is none, and `done` says which (candidates,
    splits) have been run. `objectives` are the positions of the measures that are optimised, and
    `data` gives the rows that the splits train on.
    """

    iter: int
    seed: int
    candidates: Sequence[Args]
    iters: Ints
    scores: Floats
    done: NDArray[np.bool_]
    measures: tuple[Measure, ...]
    objectives: tuple[int, ...]
    data: Callable[[], pl.DataFrame] | None = None

    @functools.cached_property
    def usable(self) -> NDArray[np.bool_]:
        """The (splits, measures) on which some candidate has a score."""
        return np.asarray(~np.isnan(self.scores).all(axis=0))

    @functools.cached_property
    def means(self) -> Floats:
        """(candidates, measures). As in `select_best`, a candidate with a gap has no mean."""
        with np.errstate(invalid="ignore"):
            totals = np.where(self.usable, self.scores, 0).sum(axis=1)
            return np.asarray(totals / self.usable.sum(axis=0))

    @functools.cached_property
    def losses(self) -> Floats:
        """The means as (candidates, objectives), turned so that lower is better."""
        turned = [self.measures[j].loss(self.means[:, j]) for j in self.objectives]
        return np.reshape(turned, (len(turned), len(self.candidates))).T

    def find(self, names: Sequence[str]) -> tuple[int, ...]:
        """The positions of measures, by name."""
        known = [measure.name for measure in self.measures]
        if unknown := [name for name in names if name not in known]:
            raise ArgumentError(
                f"`objectives` has {unknown[0]!r}, which is no score. {suggest(unknown[0], known)}"
            )
        return tuple(map(known.index, names))

    def rng(self) -> np.random.Generator:
        """This iteration's own random stream."""
        return generator(self.seed, "search", self.iter)

    def last_improvement(self) -> int:
        """The latest iteration with a candidate that no earlier one is as good as in everything."""
        scored = ~np.isnan(self.losses).any(axis=1)
        losses, iters = self.losses[scored], self.iters[scored]
        for iter in np.unique(iters)[::-1].tolist():
            matched = (losses[iters < iter][:, None] <= losses[iters == iter]).all(axis=-1)
            if not matched.any(axis=0).all():
                return int(iter)
        return 0

    def frame(self, space: Space) -> pl.DataFrame:
        """A row for each candidate: its parameters, `.iter`, `.loss`, `.std_err` and the means."""
        first = self.scores[:, self.usable[:, self.objectives[0]], self.objectives[0]]
        spread = np.full(len(first), np.nan)
        if first.shape[1] > 1:
            spread = first.std(axis=1, ddof=1) / np.sqrt(first.shape[1])
        numbers = {".loss": self.losses[:, 0], ".std_err": spread}
        for measure, means in zip(self.measures, self.means.T, strict=True):
            numbers.setdefault(f".{measure.name}", means)
        return space.frame(self.candidates).with_columns(
            pl.Series(ITER, self.iters, pl.Int64),
            *(pl.Series(name, values, nan_to_null=True) for name, values in numbers.items()),
        )
