"""Work that can be cut into units and run anywhere."""

import functools
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import polars as pl
from attrs import evolve, frozen
from toolz import groupby

from foldwise.evaluate.cells import Cell, Emit, Job, Watch
from foldwise.evaluate.control import ENCLOSING, Control
from foldwise.evaluate.fallback import stand_ins
from foldwise.evaluate.listening import HOOK
from foldwise.evaluate.plan import Plan, candidates_of, make_plan
from foldwise.evaluate.score import score_split, stand_in
from foldwise.workflows.building import as_workflow
from foldwise.workflows.workflow import Workflow

Numbers = tuple[int, ...]
# Up to this many values in the data, BLAS is given one thread.
_SMALL = 2_000_000
MODEL_STAGE, METRIC_STAGE = "model ", "metric "


def is_small(frame: pl.DataFrame) -> bool:
    return frame.height * frame.width <= _SMALL


@frozen(eq=False)
class Unit:
    """Whole families of candidates on one split, in the order in which they are fitted.

    A unit with a `failed` cell only scores the fallback in its place: without the candidate's steps
    if `bare`. In an `isolated` one, a search inside a fit runs its own fits in another process.
    """

    split: int
    families: tuple[Numbers, ...]
    failed: Cell | None = None
    bare: bool = False
    isolated: bool = False

    @property
    def numbers(self) -> Numbers:
        return tuple(number for family in self.families for number in family)

    def without(self, cells: Container[tuple[int, int]]) -> list[Unit]:
        """What is left when these splits and candidates are done: one unit, or none."""
        left = (tuple(n for n in f if (self.split, n) not in cells) for f in self.families)
        families = tuple(filter(None, left))
        return [evolve(self, families=families)] if families else []


class Work(ABC):
    """`data` is the large part, which a worker keeps from one batch of work to the next."""

    data: Any
    # What the parts are called in messages.
    data_name, batch_name = "the data", "the function"
    searches = has_fallback = False

    @property
    @abstractmethod
    def frame(self) -> pl.DataFrame: ...

    @abstractmethod
    def batch(self, workers: Any) -> Callable[[Any], Work]:
        """What makes this work of its `data` elsewhere, where inner searches get `workers`."""

    @abstractmethod
    def run(self, unit: Unit, emit: Emit, watch: Watch) -> None: ...

    def held(self) -> AbstractContextManager[None]:
        """What is worth setting up once for many units."""
        return nullcontext()

    def by_model(self, numbers: Sequence[int]) -> list[Numbers]:
        """Candidates of one family, grouped by the model that they fit."""
        return [tuple(numbers)]

    @functools.cached_property
    def small(self) -> bool:
        return is_small(self.frame)


class Scoring(Work):
    """Candidates to score on a job's splits."""

    data: Job
    data_name, batch_name = "the data, the metrics and `extract`", "the workflow"

    def __init__(self, job: Job, candidates: Mapping[int, Workflow], control: Control) -> None:
        self.data, self.candidates, self.control = job, candidates, control
        self.searches = any(workflow.searches() for workflow in candidates.values())
        self.has_fallback = job.fallback is not None

    @property
    def frame(self) -> pl.DataFrame:
        return self.data.rows.source

    @functools.cached_property
    def plan(self) -> Plan:
        return make_plan(self.candidates, self.data.rows)

    @functools.cached_property
    def _controls(self) -> dict[bool, Control]:
        return {isolated: evolve(self.control, isolated=isolated) for isolated in (False, True)}

    def families(self) -> tuple[Numbers, ...]:
        branches = (branch for root in self.plan for branch in root.walk())
        families = (family for branch in branches for family in branch.families)
        return tuple(tuple(number for number, _ in candidates_of(f)) for f in families)

    def batch(self, workers: Any) -> Callable[[Job], Scoring]:
        control = evolve(self.control, workers=workers, extract=None)
        return functools.partial(Scoring, candidates=self.candidates, control=control)

    def held(self) -> AbstractContextManager[None]:
        return HOOK

    def by_model(self, numbers: Sequence[int]) -> list[Numbers]:
        return list(map(tuple, groupby(lambda n: self.candidates[n].model, numbers).values()))

    def run(self, unit: Unit, emit: Emit, watch: Watch) -> None:
        token = ENCLOSING.set(self._controls[unit.isolated])
        try:
            if unit.failed is None:
                plan, prompt = self._plan_of(unit.numbers), self.control.store is not None
                lighten = functools.partial(_lightened, emit)
                score_split(self.data, unit.split, plan, lighten, watch, prompt=prompt)
            else:
                emit(self._stand_in(unit.failed, unit.bare, watch))
        finally:
            ENCLOSING.reset(token)

    def _plan_of(self, numbers: Numbers) -> Plan:
        if len(numbers) == len(self.candidates):
            return self.plan
        return make_plan({number: self.candidates[number] for number in numbers}, self.data.rows)

    def _stand_in(self, failed: Cell, bare: bool, watch: Watch) -> Cell:
        job, workflow = self.data, self.candidates[failed.candidate]
        if bare and job.fallback is not None:
            job = evolve(job, fallback=stand_ins(as_workflow(job.fallback), workflow)[-1])
        return stand_in(job, failed, workflow, watch)


def _lightened(emit: Emit, cell: Cell) -> None:
    if cell.error is not None:
        # The traceback's local variables would keep this split's tables alive.
        traceback.clear_frames(cell.error.__traceback__)
    emit(cell)
