"""`bag`: the mean of one workflow's fits to bootstrap samples."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.compose.adjusting import decides_class
from foldwise.compose.blends import Averaged
from foldwise.compose.crossfit import truth_on_one_scale
from foldwise.compose.modes import BLENDABLE, supported_modes
from foldwise.core.censored import CENSORED
from foldwise.core.checks import Count, checked
from foldwise.core.display import call_text, numbered
from foldwise.core.errors import warn
from foldwise.core.modes import Request
from foldwise.core.protocols import Model, Predictor
from foldwise.core.rows import Rows
from foldwise.core.seeds import generator
from foldwise.core.supervised import CLASS
from foldwise.core.tuning import Binder, Tune
from foldwise.core.values import Array, Ints
from foldwise.core.verbs import verb
from foldwise.evaluate.listening import listening
from foldwise.workflows.building import WORKFLOW, as_workflow
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.workflow import Workflow

__all__ = ["bag"]

_MODES = BLENDABLE | {CENSORED.name}
_TIMES = Tune(5, 50, whole=True, simpler="low")


def bootstrap(rows: Rows, number: int) -> Ints:
    """Rows, or whole groups, drawn with replacement. They stay in their order."""
    labels = np.arange(rows.height) if rows.groups is None else rows.groups
    units, unit = np.unique(labels, return_inverse=True)
    drawn = generator(rows.seed_for("bag", number)).integers(len(units), size=len(units))
    return np.repeat(np.arange(rows.height), np.bincount(drawn, minlength=len(units))[unit])


@frozen(eq=False, repr=False)
class Bagged(Averaged):
    """With `votes`, the class is the members' most frequent one, not the likeliest on average."""

    votes: bool

    def predict(self, new: Rows, request: Request) -> Array:
        if request != CLASS or not self.votes:
            return Averaged.predict(self, new, request)
        ballots = np.eye(len(new.task.levels), dtype=np.intp)
        return np.asarray(
            np.argmax(sum(ballots[classes] for classes in self.each(new, CLASS)), axis=1)
        )

    def each(self, new: Rows, request: Request) -> Iterator[Array]:
        """A sample may lack a rare level. Only one that every member warns of is really new."""
        heard: list[list[str]] = [[] for _ in self.fits]
        for fit, own in zip(self.fits.values(), heard, strict=True):
            with listening(own):
                predictions = fit.predict(new, request)
            yield predictions
        for message in min(heard, key=lambda own: sum(map(len, own))):
            warn(message)

    def is_free(self, type: str) -> bool:
        return all(fit.is_free(type) for fit in self.fits.values())

    def tidy(self) -> pl.DataFrame:
        frames = (
            fit.tidy().select(pl.lit(id).alias("id"), pl.all()) for id, fit in self.fits.items()
        )
        return pl.concat(frames, how="diagonal_relaxed")


@frozen(repr=False)
class Bag(Model):
    workflow: Workflow
    times: Any

    @property
    def label(self) -> str:
        return "bag"

    def modes(self) -> frozenset[str]:
        return supported_modes(self.members(), _MODES, "bag()")

    def members(self) -> tuple[Model, ...]:
        return (self.workflow,)

    def map_members(self, change: Callable[[Any], Any]) -> Model:
        return evolve(self, workflow=change(self.workflow))

    def searches(self) -> bool:
        """What each member chose for itself is not reported."""
        return False

    def bind(self, binder: Binder) -> Model:
        times = (
            self.times.completed_by(_TIMES, True) if isinstance(self.times, Tune) else self.times
        )
        workflow, filled = self.workflow.bind(binder), binder.fill(times, "times", "bag")
        return Bag(
            workflow, self.times if filled is times else checked(filled, Count, "bag()", "times")
        )

    def family(self) -> Hashable:
        return Bag, self.workflow

    def fit_rows(self, rows: Rows) -> Predictor:
        return next(self.fit_family([self], rows))

    def fit_family(self, members: Sequence[Self], rows: Rows) -> Iterator[Predictor]:
        """A smaller bag is the start of a larger one."""
        rows = self.workflow.informed(rows)
        fits: list[FittedWorkflow] = []
        for member in members:
            while len(fits) < member.times:
                fits.append(self.workflow.fit_rows(rows.for_training(bootstrap(rows, len(fits)))))
            own = dict(zip(numbered("Bootstrap", member.times), fits, strict=False))
            truth_on_one_scale(list(own.values()), rows.truth())
            votes = decides_class(self.workflow) or not fits[0].is_free("prob")
            yield Bagged(own, dict.fromkeys(own, 1 / member.times), votes)

    def __repr__(self) -> str:
        return f"{self.workflow!r}\n>> {call_text('bag', (), {'times': self.times})}"


@verb(WORKFLOW)
def bag(workflow: Workflow, times: Count = 25) -> Workflow:
    """Fit a workflow, recipe and all, to `times` bootstrap samples, and average the fits.

    Where the rows have groups, whole groups are drawn. Internal splits keep the copies of a row
    together. Probabilities are averaged and the likeliest class is predicted; members that have a
    threshold, or no probabilities of their own, vote. Survival curves and times are averaged too.
    One fit answers every `times` of a grid.

    >>> fitted = workflow("mpg ~ wt", linear_reg()) >> bag(times=3) >> fit(datasets.mtcars())
    >>> tidy(fitted)["id"].unique(maintain_order=True).to_list()
    ['Bootstrap1', 'Bootstrap2', 'Bootstrap3']
    """
    made = Bag(workflow, times)
    made.modes()
    return as_workflow(made)
