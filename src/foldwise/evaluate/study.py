"""A study: one workflow on one list of splits, to which searches propose candidates."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from attrs import evolve

from foldwise.core.errors import SpecError
from foldwise.core.rows import Rows
from foldwise.core.space import parameters_of, with_unique_names, with_values
from foldwise.core.values import NO_ARGS, Args, Floats
from foldwise.evaluate.assemble import assemble
from foldwise.evaluate.cells import Cell, Job
from foldwise.evaluate.control import Control
from foldwise.evaluate.execute import execute
from foldwise.evaluate.partial import keeping_partial
from foldwise.evaluate.result import Result, Source
from foldwise.evaluate.verdict import pass_verdict
from foldwise.metrics.sets import MetricSet, as_metric_set, metrics_for
from foldwise.models.setters import with_engines_for
from foldwise.splits.split import Resamples, as_resamples
from foldwise.workflows.door import check_answers_unseen, open_rows, warn_if_roles_are_crossed
from foldwise.workflows.workflow import Workflow


class Study:
    """Gathers cells as a search goes. It never leaves the function that opened it.

    `candidates` are the parameter values proposed so far, and `labels` their further columns, such
    as `.iter`. `cells` are keyed by split and candidate, both by position.
    """

    def __init__(
        self,
        workflow: Workflow,
        rows: Rows,
        resamples: Resamples,
        metrics: MetricSet | None,
        control: Control,
    ) -> None:
        mode = rows.task.mode.name
        self.workflow, self.control = with_unique_names(with_engines_for(workflow, mode)), control
        self.parameters = parameters_of(self.workflow)
        if taken := [p.name for p in self.parameters if p.name in ("id", "inner_id")]:
            raise SpecError(f'Results have a column `{taken[0]}`. Rename it with tune(id="...").')
        metrics = metrics_for(rows.task, metrics, eval_time=control.eval_time)
        rows, weights = workflow.weighed(rows)
        keeps = not self.parameters if control.save_pred is None else control.save_pred
        scorers = metrics.scorers(rows.task, weighted=weights is not None)
        check_answers_unseen(workflow, rows, scorers)
        fallback = control.fallback and with_engines_for(control.fallback, mode)
        self.job = Job(rows, resamples, metrics, scorers, weights, keeps, control.extract, fallback)
        self.candidates: list[Args] = []
        self.labels: list[Args] = []
        self.cells: dict[tuple[int, int], Cell] = {}
        self._numbers: dict[Args, int] = {}
        self._workflows: list[Workflow] = []

    @classmethod
    def open(
        cls, workflow: Workflow, resamples: object, metrics: Any, control: Control, where: str
    ) -> Study:
        """Check everything that can be checked before any fitting."""
        splits = as_resamples(resamples, where)
        chosen = None if metrics is None else as_metric_set(metrics)
        modes = chosen.modes() if chosen else None
        event = chosen.event() if chosen else None
        rows = open_rows(workflow, splits[0], where, seed=control.seed, modes=modes, event=event)
        warn_if_roles_are_crossed(workflow, rows, splits, where)
        return cls(workflow, rows, splits, chosen, control)

    def propose(
        self, candidates: Iterable[Mapping[str, Any]], labels: Mapping[str, Any] = NO_ARGS
    ) -> list[int]:
        """Check and number candidates. One that was proposed before keeps its number and labels."""
        numbers = []
        for values in map(Args, candidates):
            if values not in self._numbers:
                workflow = with_values(self.workflow, values, searching=True)
                workflow.check()
                self._numbers[values] = len(self.candidates)
                self.candidates.append(values)
                self.labels.append(Args(labels))
                self._workflows.append(workflow)
            numbers.append(self._numbers[values])
        return numbers

    def workflow_of(self, candidate: int) -> Workflow:
        return self._workflows[candidate]

    def evaluate(self, numbers: Iterable[int], splits: Sequence[int] | None = None) -> None:
        """Score candidates on some splits, or on all. Cells already there are not redone."""
        evaluate_together([(self, numbers)], splits)

    def scores(self) -> Floats:
        """An array of (candidates, splits, metrics), NaN where there is no score."""
        job = self.job
        scores = np.full((len(self.candidates), len(job.resamples), len(job.scorers)), np.nan)
        for (split, candidate), cell in self.cells.items():
            if cell.scores is not None:
                scores[candidate, split] = cell.scores
        return scores

    def result(self) -> Result:
        """What has finished so far."""
        job = self.job
        # A cluster's client is no part of a value.
        control = evolve(self.control, workers="auto")
        source = Source(self.workflow, job, control)
        return assemble(source, self.parameters, self.candidates, self.labels, self.cells)

    @contextmanager
    def running(self) -> Iterator[Study]:
        """Around a whole search: at its end, raise if nothing worked, or warn once of notes.

        Ctrl-C leaves with the result so far as `.partial`.
        """
        with keeping_partial(self.result):
            yield self
        pass_verdict([self.cells[key] for key in sorted(self.cells)], self.job.resamples.ids)


def evaluate_together(
    batches: Sequence[tuple[Study, Iterable[int]]], splits: Sequence[int] | None = None
) -> None:
    """Run candidates of studies that have one `job` as one plan, so that they share work."""
    first = batches[0][0]
    owners = [(study, number) for study, numbers in batches for number in dict.fromkeys(numbers)]

    def keep(cell: Cell) -> None:
        study, number = owners[cell.candidate]
        own = cell if number == cell.candidate else evolve(cell, candidate=number)
        study.cells[cell.split, number] = own

    needing: dict[tuple[int, ...], list[int]] = {}
    for split in range(len(first.job.resamples)) if splits is None else splits:
        missing = tuple(i for i, (study, n) in enumerate(owners) if (split, n) not in study.cells)
        needing.setdefault(missing, []).append(split)
    for missing, lacking in needing.items():
        if missing:
            workflows = {i: owners[i][0].workflow_of(owners[i][1]) for i in missing}
            execute(first.job, workflows, lacking, first.control, keep)
