"""Scoring the candidates of one split together, in one vectorised call for each metric."""

import functools
import math
import time
from collections.abc import Callable

import numpy as np
import polars as pl

from foldwise.core.frames import column_of, positions
from foldwise.core.scoring import Scorer, Truth
from foldwise.core.values import Array, Floats, Ints, changed
from foldwise.evaluate.cells import Cell, Emit, Job, Note, Watch
from foldwise.workflows.workflow import Workflow

# Predictions wait no longer than this, so that finished fits are reported and memory stays flat.
_LONGEST_WAIT = 0.2
_MOST_VALUES = 4_000_000


class Scoreboard:
    """Takes cells that have predictions, and passes them to `emit` with their scores."""

    def __init__(self, job: Job, split: int, held_out: Ints, emit: Emit, watch: Watch) -> None:
        self.job, self.split, self.held_out, self.emit = job, split, held_out, emit
        self.watch = watch
        self.workflows: dict[int, Workflow] = {}
        self.everyones = job.truth
        self.truth: Array = self.everyones[held_out]
        self.waiting: list[Cell] = []
        self.size, self.since = 0, time.perf_counter()

    def add(self, cell: Cell, workflow: Workflow) -> None:
        self.workflows[cell.candidate] = workflow
        self.waiting.append(cell)
        self.size += sum(values.size for values in (cell.predictions or {}).values())
        if self.size > _MOST_VALUES or time.perf_counter() - self.since > _LONGEST_WAIT:
            self.flush()

    def flush(self) -> None:
        alike: dict[object, list[Cell]] = {}
        for cell in self.waiting:
            shapes = tuple(self._predictions(cell, scorer).shape for scorer in self.job.scorers)
            scale = None if cell.truth is None else cell.truth.tobytes()
            alike.setdefault((shapes, scale), []).append(cell)
        self.waiting, self.size = [], 0
        for cells in alike.values():
            self._score(cells)
        self.since = time.perf_counter()

    @staticmethod
    def _predictions(cell: Cell, scorer: Scorer) -> Array:
        assert cell.predictions is not None
        return cell.predictions[scorer.request]

    def _score(self, cells: list[Cell]) -> None:
        job = self.job
        truth = Truth(
            self.truth if cells[0].truth is None else cells[0].truth,
            job.rows.task,
            None if job.weights is None else job.weights[self.held_out],
            self._column,
            self._training_truth,
            self._training_weights,
        )
        scores = np.empty((len(cells), len(job.scorers)))
        errors: dict[tuple[int, int], Exception] = {}
        candidates = [(cell.candidate, self.workflows[cell.candidate]) for cell in cells]
        for j, scorer in enumerate(job.scorers):
            self.watch(f"metric {scorer.measure.name}", lambda: candidates)
            stacked = np.array([self._predictions(cell, scorer) for cell in cells])
            scores[:, j] = _scores(scorer, truth, stacked, functools.partial(_keep, errors, j))
        undefined = [any(map(math.isnan, own)) for own in scores.tolist()]
        for i, cell in enumerate(cells):
            notes = cell.notes + self._notes(scores[i], errors, i) if undefined[i] else cell.notes
            error = next((e for (at, _), e in errors.items() if at == i), None) if errors else None
            kept = cell.predictions if job.keeps_predictions else None
            self.emit(changed(cell, scores=scores[i], notes=notes, predictions=kept, error=error))

    def _notes(
        self, scores: Floats, errors: dict[tuple[int, int], Exception], i: int
    ) -> tuple[Note, ...]:
        notes = []
        for j in np.flatnonzero(np.isnan(scores)).tolist():
            name = self.job.scorers[j].measure.name
            hint = self.job.rows.task.mode.undefined_when
            undefined = f"{name} is undefined on these rows ({hint}?)."
            notes.append(
                Note.of_error(errors[i, j], f"metric {name}")
                if (i, j) in errors
                else Note("warning", f"metric {name}", undefined)
            )
        return tuple(notes)

    def _column(self, name: str, where: str) -> pl.Series:
        rows = self.job.rows
        return column_of(rows.source, name, where)[positions(rows.origin[self.held_out])]

    def _training_truth(self) -> Array:
        return np.asarray(self.everyones[self.job.resamples[self.split].analysis_rows])

    def _training_weights(self) -> Floats | None:
        weights = self.job.weights
        return None if weights is None else weights[self.job.resamples[self.split].analysis_rows]


def _keep(errors: dict[tuple[int, int], Exception], j: int, i: int, error: Exception) -> None:
    errors[i, j] = error


def _scores(
    scorer: Scorer, truth: Truth, stacked: Array, failed: Callable[[int, Exception], None]
) -> Floats:
    """If a metric raises, try each candidate alone, so that only those it fails on lose it."""
    try:
        return scorer.score(truth, stacked)
    except Exception:
        scores = np.full(len(stacked), np.nan)
    for i in range(len(stacked)):
        try:
            scores[i] = scorer.score(truth, stacked[i : i + 1])[0]
        except Exception as error:
            failed(i, error)
    return scores
