"""What a search is, and the one driver that runs them all."""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Literal, TypedDict

import numpy as np
from attrs import evolve, field, frozen

from foldwise.core.checks import Count, Positive, bind_checked, signature_of
from foldwise.core.display import call_text
from foldwise.core.frames import as_frame, is_frame
from foldwise.core.values import Args, Frozen, snapshot, value_key
from foldwise.evaluate.result import Result
from foldwise.search.earlier import points_of
from foldwise.search.grids import Grid, candidates_in
from foldwise.search.history import History
from foldwise.search.parameters import Space
from foldwise.workflows.finalizing import CLASH_SUFFIX

__all__ = ["Search"]


class StopOptions(TypedDict, total=False):
    seconds: Positive | None
    no_improve: Count | None
    target: float | None


@frozen
class Stop:
    """A search ends at the first of these that it reaches. They are checked between iterations."""

    iter: int | None = None
    seconds: float | None = None
    no_improve: int | None = None
    target: float | None = None

    def is_count_only(self) -> bool:
        return self == Stop(self.iter)

    def is_spent(self, iter: int, seconds: float) -> bool:
        out_of_time = self.seconds is not None and seconds >= self.seconds
        return out_of_time or (self.iter is not None and iter > self.iter)

    def is_met(self, history: History) -> bool:
        if self.no_improve and history.iter - history.last_improvement() > self.no_improve:
            return True
        if self.target is None:
            return False
        wanted = history.measures[history.objectives[0]].loss(np.array(self.target))
        return bool((history.losses[:, 0] <= wanted).any())


@frozen(eq=False)
class Proposal:
    """Candidates to run on some splits, by position, or on all.

    `separate` candidates do not depend on each other, and each counts as an iteration.
    """

    candidates: Sequence[Args]
    splits: Sequence[int] | None = None
    separate: bool = False


@frozen(repr=False, kw_only=True)
class Search(Frozen, ABC):
    """A pure function from the space and the history to the next candidates.

    `grid_search`, `random_search`, `bayes_search` and `race_search` are ready-made, and
    `new_search` makes one of any function. Iteration 0 runs the `initial` points.

    >>> bayes_search(iter=20, surrogate="forest")
    bayes_search(iter=20, surrogate='forest')
    """

    # What `.iter` says in a result: when a candidate was proposed, or when a cell was run.
    iter_of: ClassVar[Literal["candidate", "cell"] | None] = "candidate"

    initial: Grid | Result | None = field(default=None, converter=snapshot, eq=value_key)
    stop: Stop = Stop()
    objectives: tuple[str, ...] | None = None
    text: str = field(default="", eq=False)

    def needs_ranges(self) -> bool:
        """Must ranges that end at the number of predictors be completed from the data?"""
        return True

    def start(self, space: Space, history: History) -> Proposal:
        points = self.initial
        if isinstance(points, Result):
            return Proposal(points_of(points, space))
        if is_frame(points):
            # A frame of scores, such as `show_best` gives, serves by its parameters.
            frame = as_frame(points)
            own = [name for name in frame.columns if name.removesuffix(CLASH_SUFFIX) in space]
            points = frame[own or frame.columns]
        return Proposal([] if points is None else candidates_in(space, points, history.seed))

    @abstractmethod
    def propose(self, space: Space, history: History) -> Proposal | None:
        """What to run in the iteration `history.iter`, or None to end the search."""

    def __repr__(self) -> str:
        return self.text


def search_maker[**P](make: Callable[P, Search]) -> Callable[P, Search]:
    """Check a constructor's arguments, and let its search print as the call that made it."""
    signature = signature_of(make)

    @functools.wraps(make)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Search:
        bound = bind_checked(signature, args, kwargs, f"{make.__name__}()")
        text = call_text(make.__name__, args, kwargs)
        return evolve(make(*bound.args, **bound.kwargs), text=text)

    vars(checked)["__signature__"] = signature
    return checked


class Trials(ABC):
    """Where candidates are run: on the splits of a study, or through a plain function."""

    @abstractmethod
    def run(self, iters: Mapping[Args, int], splits: Sequence[int] | None) -> None:
        """Run candidates, each given with its iteration. Nothing is run twice."""

    @abstractmethod
    def history(self, iter: int) -> History: ...


def drive(search: Search, space: Space, trials: Trials) -> None:
    """Ask and run in turn, until the search ends or a rule stops it."""
    began, stop = time.monotonic(), search.stop
    proposal: Proposal | None = search.start(space, _aimed(search, trials.history(0)))
    iter, cells = 0, 0
    while proposal is not None:
        iters = {c: iter + i * proposal.separate for i, c in enumerate(proposal.candidates)}
        trials.run(iters, proposal.splits)
        iter = max(iters.values(), default=iter) + 1
        if (iters or iter > 1) and stop.is_spent(iter, time.monotonic() - began):
            return
        history = _aimed(search, trials.history(iter))
        cells, before = int(history.done.sum()), cells
        # With no count to end it, a search that only repeats itself would never end.
        if stop.is_met(history) or (cells == before and iter > 1 and stop.iter is None):
            return
        proposal = search.propose(space, history)


def _aimed(search: Search, history: History) -> History:
    if search.objectives is None or not history.measures[0].name:
        return history
    return evolve(history, objectives=history.find(search.objectives))
