"""Running many workflows on the same splits, so that they share work and fail one by one."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import astuple, define, evolve

from foldwise.compare.collecting import concerning, has_scores
from foldwise.compare.result_set import Entry, ResultSet
from foldwise.core.errors import FoldwiseError, counted, warn
from foldwise.core.values import value_key
from foldwise.evaluate.assemble import scores_frame
from foldwise.evaluate.cells import Note
from foldwise.evaluate.collecting import collect_notes
from foldwise.evaluate.control import Control
from foldwise.evaluate.listening import listening
from foldwise.evaluate.partial import StoreError, keeping_partial
from foldwise.evaluate.result import Result
from foldwise.evaluate.study import Study, evaluate_together
from foldwise.search.grids import Grid
from foldwise.search.trials import grid_of
from foldwise.splits.split import Resamples
from foldwise.workflows.workflow import Workflow, workflows_in

_MOST_CAUSES_SHOWN = 3
_ONLY_CONFIG = "pre0_mod0_post0"


def innermost(workflow: Workflow) -> Workflow:
    """The workflow that a self-tuning one tunes."""
    while workflow.model.searches() and len(inside := workflows_in(workflow.model)) == 1:
        workflow = inside[0]
    return workflow


@define
class Run:
    """One workflow on one task, as it goes. It ends with a `study`, a `result` or an `error`.

    `search` runs a workflow that cannot join the shared plan.
    """

    task: str | None
    wflow_id: str
    workflow: Workflow
    preproc: str
    is_baseline: bool = False
    study: Study | None = None
    search: Callable[[], Result] | None = None
    result: Result | None = None
    error: Exception | None = None

    def open(self, resamples: Resamples, metrics: Any, control: Control, where: str) -> None:
        """A workflow that does not suit this data must not stop those that do."""
        try:
            with concerning(self.task, self.wflow_id):
                self.study = Study.open(self.workflow, resamples, metrics, control, where)
        except FoldwiseError as error:
            self.error = error

    def propose(self, grid: Grid = 1) -> None:
        if self.study is not None:
            with concerning(self.task, self.wflow_id):
                self.study.propose(grid_of(self.study, grid))

    def entry(self, sibling: Study) -> Entry | None:
        result = self.result
        if self.error is not None:
            location = "the search" if self.study else "the checks before fitting"
            result = _failed(self.study or sibling, Note.of_error(self.error, location))
        elif result is None and self.study is not None and self.study.cells:
            result = self.study.result()
        if result is None:
            return None
        model = innermost(self.workflow).label
        return Entry(self.task, self.wflow_id, self.preproc, model, result, self.is_baseline)


def check_some_opened(runs: Sequence[Run]) -> None:
    """If no workflow suits a task, the call is mistaken. Otherwise say so before a long run."""
    errors = [run.error for run in runs if run.error is not None]
    if len(errors) == len(runs):
        raise errors[0]
    for error in errors:
        warn(f"{error} The other workflows go on.")


def run_all(runs: Sequence[Run]) -> ResultSet:
    with keeping_partial(lambda: _gathered(runs)):
        planned = (run.study for run in runs if run.study is not None and run.search is None)
        for studies in _sharing(planned):
            evaluate_together([(study, range(len(study.candidates))) for study in studies])
        for run in runs:
            if run.search is not None and run.error is None:
                _search(run, run.search)
    results = _gathered(runs)
    assert results is not None
    _report(results, runs)
    return results


def _search(run: Run, search: Callable[[], Result]) -> None:
    try:
        with listening([]):  # Its notes are summarised with everyone's.
            run.result = search()
    except (KeyboardInterrupt, StoreError) as error:
        run.result = getattr(error, "partial", None)
        raise
    except Exception as error:
        if not any("Every fit failed" in note for note in getattr(error, "__notes__", ())):
            raise
        run.error = error


def _sharing(studies: Iterable[Study]) -> list[list[Study]]:
    """Studies that start from the same rows make one plan. No others have a step in common."""
    groups: dict[Hashable, list[Study]] = {}
    for study in studies:
        job, rows = study.job, study.job.rows
        start = rows.table.names, tuple(rows.roles.items()), rows.task, study.workflow.weights
        control = value_key(astuple(study.control, recurse=False))
        groups.setdefault((id(job.resamples), start, job.metrics, control), []).append(study)
    # The first study's job serves all, so it must keep predictions if any does.
    return [sorted(own, key=lambda s: not s.job.keeps_predictions) for own in groups.values()]


def _gathered(runs: Sequence[Run]) -> ResultSet | None:
    siblings = {run.task: run.study for run in runs if run.study is not None}
    entries = tuple(entry for run in runs if (entry := run.entry(siblings[run.task])))
    return ResultSet(entries) if entries else None


def _failed(like: Study, note: Note) -> Result:
    """The result of a workflow that could be fitted to no split: no scores, and a note for each."""
    empty = like.result()
    about = evolve(empty.about, parameters=(), labels=(), requests=(), nested=False)
    ids = pl.Series("id", about.ids)
    config = pl.Series(".config", [_ONLY_CONFIG] * len(ids))
    blank = np.full((len(ids), len(about.measures)), np.nan)
    cells = pl.DataFrame([ids, config])
    said = {"location": note.location, "type": note.type, "note": note.text, "trace": note.trace}
    parts = {
        "scores": scores_frame([ids], about.measures, blank, [config]),
        "cells": cells.with_columns(failed=True, seconds=0.0),
        "notes": cells.with_columns(**{name: pl.lit(text) for name, text in said.items()}),
        "splits": empty.splits,
    }
    return Result(about, parts)


def _report(results: ResultSet, runs: Sequence[Run]) -> None:
    """Raise if nothing at all worked, and otherwise warn once of the notes."""
    if not any(has_scores(entry.result) for entry in results.entries):
        first = next(run for run in runs if run.study is not None)
        assert first.study is not None
        with first.study.running():
            if first.error is not None:
                raise first.error
    lines = []
    for entry in results.entries:
        notes = collect_notes(entry.result).sort("type", maintain_order=True)
        # That a constant prediction has no rsq or precision is no news.
        notes = notes.filter(type="error") if entry.is_baseline else notes
        if notes.height:
            first_note = notes.row(0, named=True)
            alike = notes.filter(type=first_note["type"]).n_unique(["id", ".config"])
            what = "failed" if first_note["type"] == "error" else "left notes"
            share = f"{alike} of {counted(entry.result.cells.height, 'fit')} {what}"
            line = f"- {entry.label}: {share} in {first_note['location']}: {first_note['note']}"
            lines.append((first_note["type"], line))
    if lines:
        shown = [line for _, line in sorted(lines, key=lambda pair: pair[0])][:_MOST_CAUSES_SHOWN]
        count = f"{len(lines)} of {counted(len(results.entries), 'result')}"
        warn("\n".join([f"{count} have notes. collect_notes() has them all.", *shown]))
