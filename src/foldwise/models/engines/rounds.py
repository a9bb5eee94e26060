"""What the boosting engines share: the longest run answers every number of trees."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.errors import ArgumentError, DataError, SpecError
from foldwise.core.modes import Request
from foldwise.core.protocols import STOPPED_ROUND
from foldwise.core.table import Table
from foldwise.core.threads import thread_limit, threads_for
from foldwise.core.values import Array, Floats
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.common import by_group, check_predictors, importance_frame


@frozen
class Library:
    """A library's module, its default number of trees, and the sizes that are worth threads."""

    module: str
    usual_trees: int
    cells_to_grow_in_threads: int = 1_000_000
    rows_to_predict_in_threads: int = 50_000

    def growing(self, x: Table) -> AbstractContextManager[Any]:
        return self._threads(x.height * len(x.names), self.cells_to_grow_in_threads)

    def predicting(self, x: Table) -> AbstractContextManager[Any]:
        return self._threads(x.height, self.rows_to_predict_in_threads)

    def _threads(self, work: int, worthwhile: int) -> AbstractContextManager[Any]:
        """By OpenMP's limit, since an argument to the library would override a lower one."""
        return thread_limit("openmp", threads_for(work, worthwhile), after=self.module)


class Booster(ABC):
    """A library's fitted model, read at any of its rounds."""

    __slots__ = ()

    @abstractmethod
    def staged(self, x: Table, rounds: Sequence[int]) -> Iterable[Array]:
        """Numbers or probabilities (for two classes, the second's will do) at rising rounds."""

    @abstractmethod
    def cut(self, rounds: int) -> Any:
        """The library's object, with no later rounds."""

    @abstractmethod
    def gains(self, rounds: int) -> Array:
        """How much the splits on each predictor lowered the loss."""


@frozen(eq=False)
class Run:
    """`losses` are those on the validation rows after each round, times `sign`: lower is better."""

    booster: Booster
    losses: Floats | None = None
    sign: int = 1

    @classmethod
    def stopped(cls, booster: Booster, scores: Sequence[float], best: int) -> Run:
        """The round that the library found `best` shows which way its metric points."""
        sign = -1 if scores[best - 1] > min(scores) else 1
        return cls(booster, sign * np.array(scores), sign)

    def end(self, trees: int) -> tuple[int, dict[str, Any]]:
        """The round at which a run of at most `trees` predicts, and what it reports."""
        if self.losses is None:
            return trees, {}
        best = int(np.argmin(self.losses[:trees]))
        return best + 1, {
            STOPPED_ROUND: best + 1,
            ".stop_score": self.sign * self.losses.item(best),
        }


@frozen(eq=False)
class BoostedFit(EngineFit):
    """`stages` are the rounds of all the fits that share this booster, predicted in one pass."""

    library: Library
    booster: Booster
    rounds: int
    stages: tuple[int, ...]
    names: tuple[str, ...]
    n_classes: int
    found: Mapping[str, Any]

    def predict(self, x: Table, request: Request) -> Array:
        if not x.height:
            return np.empty((0, self.n_classes) if self.n_classes else 0)
        every = x.cached(self.booster, lambda: self._every_stage(x), slot="rounds")
        values = np.array(every[self.stages.index(self.rounds)], np.float64)
        if not self.n_classes:
            return values
        if values.min() < 0 or values.max() > 1:
            raise SpecError("The `objective` given to set_engine() does not yield probabilities.")
        if values.ndim == 1:
            return np.column_stack([1 - values, values])
        return np.asarray(values / values.sum(axis=1, keepdims=True))  # XGBoost's are float32.

    def _every_stage(self, x: Table) -> list[Array]:
        with self.library.predicting(x):
            return list(self.booster.staged(x, self.stages))

    def facts(self) -> Mapping[str, Any]:
        return self.found

    def tidy(self) -> pl.DataFrame:
        return importance_frame(self.names, self.booster.gains(self.rounds))

    def engine_fit(self) -> Any:
        return self.booster.cut(self.rounds)


def boosted(
    design: Design,
    candidates: Sequence[Settings],
    train: Callable[[Design, Settings, int], Run],
    library: Library,
    *,
    additive: bool = True,
) -> Iterator[EngineFit]:
    """A fit for each candidate. Unless `additive`, later rounds change earlier trees."""
    check_predictors(design)

    def fit_group(group: Sequence[Settings]) -> Iterator[BoostedFit]:
        counts = [settings["trees"] or library.usual_trees for settings in group]
        with library.growing(design.x):
            run = train(design, group[0], max(counts))
        ends = [run.end(count) for count in counts]
        stages = tuple(sorted({rounds for rounds, _ in ends}))
        for rounds, found in ends:
            yield BoostedFit(
                library, run.booster, rounds, stages, design.x.names, len(design.classes), found
            )

    return by_group(candidates, lambda settings: additive or settings["trees"], fit_group)


def smallest_leaf(design: Design, settings: Settings) -> int:
    """The libraries' 20 rows would allow no split at all in a small table."""
    given = settings["min_n"]
    return int(max(min(20, design.x.height // 5) if given is None else given, 1))


def stopping_rows(design: Design, settings: Settings) -> Design | None:
    if not settings["stop_iter"]:
        return None
    held = design.cached("stopping rows", lambda: design.validation)
    if held is None:
        raise SpecError("`stop_iter` needs rows set aside, so fit boost_tree() in a workflow.")
    if not held.x.height:
        raise DataError("No rows are left to stop on. Give boost_tree() a larger `validation`.")
    return held


def check_boosting(settings: Settings, *, additive: bool = True) -> None:
    if settings["validation"] is not None and settings["stop_iter"] is None:
        raise SpecError(
            "boost_tree() sets `validation` rows aside only to stop on them. Give `stop_iter` too."
        )
    if settings["sample_size"] == 0:
        raise ArgumentError("boost_tree() needs `sample_size` to be above 0.")
    if settings["stop_iter"] and not additive:
        raise SpecError(
            "DART changes earlier trees as it goes, so there is no best round to go back to. "
            "Leave out `stop_iter`, and tune `trees`."
        )
