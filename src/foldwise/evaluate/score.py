"""Scoring one split: a walk over the plan. It has no effects but the cells that it emits."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from foldwise.core.errors import DataError, counted
from foldwise.core.modes import Request
from foldwise.core.protocols import Predictor
from foldwise.core.rows import Rows
from foldwise.core.values import Array
from foldwise.evaluate.cells import Candidates, Cell, Emit, Job, Note, Watch
from foldwise.evaluate.fallback import stand_ins
from foldwise.evaluate.listening import listening
from foldwise.evaluate.plan import (
    Branch,
    Family,
    Fit,
    Lead,
    Plan,
    candidates_of,
    descend,
    fits_of,
    make_plan,
)
from foldwise.evaluate.scoreboard import Scoreboard
from foldwise.metrics.kinds import has_gaps
from foldwise.recipes.prepped import Lessons
from foldwise.workflows.building import as_workflow
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.workflow import Workflow


def _unwatched(location: str, candidates: Callable[[], Candidates]) -> None:
    pass


def score_split(
    job: Job, split: int, plan: Plan, emit: Emit, watch: Watch = _unwatched, *, prompt: bool = False
) -> None:
    """Emit one cell for each candidate of the plan. An exception in a fit becomes a failed cell.

    With `prompt`, a family's cells are emitted before the next one starts, and not scored with it.
    """
    walk = _Walk(job, split, emit, watch, prompt)
    with listening(walk.heard):
        try:
            walk.run(plan)
        finally:
            walk.board.flush()


def stand_in(job: Job, failed: Cell, workflow: Workflow, watch: Watch = _unwatched) -> Cell:
    """The failed cell, scored by the job's fallback if there is one that works."""
    if job.fallback is None:
        return failed
    plain, cells = evolve(job, fallback=None, extract=None), list[Cell]()
    for attempt in stand_ins(as_workflow(job.fallback), workflow):
        plan = make_plan({failed.candidate: attempt}, job.rows)
        score_split(plain, failed.split, plan, cells.append, watch)
        if cells[-1].scores is not None:
            return evolve(cells[-1], notes=failed.notes, fell_back=True, seconds=failed.seconds)
    notes = (evolve(note, location=f"fallback: {note.location}") for note in cells[-1].notes)
    return evolve(failed, notes=(*failed.notes, *notes))


@frozen(eq=False)
class _State:
    """How far a branch has come: what it learned, and both sides of the split after that."""

    lessons: Lessons
    training: Rows
    new: Rows
    notes: tuple[Note, ...]


class _Walk:
    def __init__(self, job: Job, split: int, emit: Emit, watch: Watch, prompt: bool) -> None:
        self.job, self.split, self.emit, self.watch = job, split, emit, watch
        self.prompt = prompt
        self.held_out = job.resamples[split].assessment_rows
        self.board = Scoreboard(job, split, self.held_out, emit, watch)
        self.heard: list[str] = []
        self.location, self.clock = "", time.perf_counter()

    @functools.cached_property
    def unprocessed(self) -> Rows:
        return self.job.training(self.split)

    def run(self, plan: Plan) -> None:
        if not len(self.held_out):
            self.skip(plan)
            return
        job = self.job
        lead = job.rows.table.cached(plan, lambda: Lead.of(plan, job.rows), slot="lead")
        # No name holds the first state, so that it is freed when the stages are done with it.
        for family, state in descend(lead.branches, self.start(lead), self.advance):
            self.fit_family(family, state)

    def start(self, lead: Lead) -> _State:
        training = self.job.training(self.split, lead.rows)
        state = _State(lead.lessons, training, lead.blinded.take(self.held_out), ())
        for family in lead.families:
            self.fit_family(family, state)
        return state

    def skip(self, plan: Plan) -> None:
        """A window that falls in a gap holds out no rows, so every metric is undefined there."""
        scores = np.full(len(self.job.scorers), np.nan)
        notes = (Note("warning", "the split", "It holds out no rows, so it has no scores."),)
        for number, _ in (candidate for branch in plan for candidate in branch.candidates()):
            self.emit(Cell(self.split, number, scores, notes))

    def begin(self, location: str, candidates: Callable[[], Candidates]) -> None:
        self.location = location
        self.watch(location, candidates)

    def advance(self, branch: Branch, state: _State) -> _State | None:
        self.begin(branch.stage.label, branch.candidates)
        try:
            lessons, training = state.lessons.learn(branch.stage, state.training)
            new = lessons.apply_last(state.new, training)
        except Exception as error:
            self.fail(branch.candidates(), state.notes, error)
            return None
        return _State(lessons, training, new, state.notes + self.warnings())

    def fit_family(self, family: Family, state: _State) -> None:
        fits = fits_of(family, state.training)
        for done, fit in enumerate(family):
            self.begin(f"model {fit.model.label}", functools.partial(candidates_of, family[done:]))
            try:
                model = next(fits)
            except Exception as error:
                self.fit_apart(family[done:], state, error)
                break
            notes = state.notes + self.warnings()
            for candidate in fit.candidates:
                self.finish(candidate, model, state, notes)
        if self.prompt:
            self.board.flush()

    def fit_apart(self, fits: Sequence[Fit], state: _State, error: Exception) -> None:
        """A shared fit failed. Find out whose fault it was, so that the others still finish."""
        if len(fits) == 1:
            self.fail(fits[0].candidates, state.notes, error)
            return
        self.heard.clear()
        for fit in fits:
            self.fit_family((fit,), state)

    def finish(
        self,
        candidate: tuple[int, Workflow],
        model: Predictor,
        state: _State,
        notes: tuple[Note, ...],
    ) -> None:
        number, workflow = candidate
        try:
            self.begin("adjusting" if workflow.adjustments else "predicting", lambda: [candidate])
            fitted = workflow.assemble(
                state.lessons, state.training, model, lambda: self.unprocessed
            )
            self.location = "predicting"
            predictions = self.predictions(fitted, state.new)
            truth = fitted.scored_truth(self.board.truth)
        except Exception as error:
            self.fail([candidate], notes, error)
            return
        notes += self.warnings()
        extract, complaints = self.extracted(fitted, candidate)
        cell = Cell(
            self.split,
            number,
            notes=notes + complaints,
            facts=fitted.facts(),
            archive=fitted.archive(),
            predictions=predictions,
            truth=None if truth is self.board.truth else truth,
            extract=extract,
            seconds=self.lap(),
        )
        self.board.add(cell, workflow)
        self.heard.clear()

    def predictions(self, fitted: FittedWorkflow, new: Rows) -> dict[Request, Array]:
        made = {request: fitted.inner.predict(new, request) for request in self.job.requests}
        for values in made.values():
            if values.dtype.kind == "f" and has_gaps(values):
                gaps = int(np.isnan(values).reshape(len(values), -1).any(axis=1).sum())
                raise DataError(f"The model predicted NaN for {counted(gaps, 'row')}.")
        if self.job.keeps_predictions and not set(fitted.task.mode.usual) <= {r.type for r in made}:
            free = (request for request in fitted.usual_requests() if request not in made)
            made |= {request: fitted.inner.predict(new, request) for request in free}
        return made

    def extracted(
        self, fitted: FittedWorkflow, candidate: tuple[int, Workflow]
    ) -> tuple[Any, tuple[Note, ...]]:
        if self.job.extract is None:
            return None, ()
        self.begin("extract", lambda: [candidate])
        try:
            return self.job.extract(fitted), self.warnings()
        except Exception as error:
            return None, (Note.of_error(error, self.location),)

    def fail(self, candidates: Candidates, notes: tuple[Note, ...], error: Exception) -> None:
        notes = (*notes, *self.warnings(), Note.of_error(error, self.location))
        for number, workflow in candidates:
            cell = Cell(self.split, number, notes=notes, seconds=self.lap(), error=error)
            self.emit(stand_in(self.job, cell, workflow, self.watch))

    def warnings(self) -> tuple[Note, ...]:
        if not self.heard:
            return ()
        notes = tuple(Note("warning", self.location, text) for text in dict.fromkeys(self.heard))
        self.heard.clear()
        return notes

    def lap(self) -> float:
        before, self.clock = self.clock, time.perf_counter()
        return self.clock - before
