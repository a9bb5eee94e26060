"""`plan`: what a run would do, without running it."""

from collections import Counter
from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.compare.workload import FIT, rough_seconds, work_counts
from foldwise.core.display import ActsAsFrame
from foldwise.core.errors import counted, listed
from foldwise.core.nominal import Nominal
from foldwise.core.protocols import Stage
from foldwise.core.rows import Rows
from foldwise.core.verbs import verb
from foldwise.evaluate.cells import Job
from foldwise.evaluate.control import Control
from foldwise.evaluate.listening import listening
from foldwise.evaluate.resampling import Splits
from foldwise.evaluate.study import Study
from foldwise.recipes.prepped import Lessons
from foldwise.search.grids import Grid
from foldwise.search.self_tuning import SelfTuning
from foldwise.search.trials import grid_of
from foldwise.workflows.building import WORKFLOW, as_workflow
from foldwise.workflows.stages import AnnounceNeeds
from foldwise.workflows.workflow import Workflow

__all__ = ["DryRun", "plan"]

_FOLDS_SCHEMA = {"id": str, "problem": str, "column": str, "level": str, "rows": int}
_STEPS_SCHEMA: dict[str, Any] = {"step": str, "rows": int, "predictors": int}
_STEPS_SCHEMA |= dict.fromkeys(("added", "removed", "columns"), pl.List(pl.String))


@frozen(eq=False, repr=False)
class DryRun(ActsAsFrame):
    """What `plan` found. As a frame it is `work`.

    `steps` has the columns after each step, for the first candidate on the first split. `work`
    counts each step's preps and the fits, `planned` beside `plain`, a loop that shares nothing.
    `folds` has each class that a split lacks, and each level that it meets only when predicting.
    `seconds` is a rough time on one core.
    """

    heading: str
    _steps: pl.DataFrame
    _work: pl.DataFrame
    _folds: pl.DataFrame
    seconds: float | None

    @property
    def steps(self) -> pl.DataFrame:
        return self._steps.clone()

    @property
    def work(self) -> pl.DataFrame:
        return self._work.clone()

    @property
    def folds(self) -> pl.DataFrame:
        return self._folds.clone()

    @property
    def frame(self) -> pl.DataFrame:
        return self.work

    def _display(self) -> tuple[str, pl.DataFrame]:
        return self.heading, self.work

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def __repr__(self) -> str:
        width = max(map(len, [*self._steps["step"], *self._work["work"]])) + 2
        lines = [self.heading, "", f"{'After':<{width + 2}}{'rows':>9}{'predictors':>12}"]
        for step, rows, predictors, added, removed, _ in self._steps.iter_rows():
            changes = [f"{s} {listed(n, 2)}" for s, n in (("+", added), ("-", removed)) if n]
            lines.append(f"  {step:<{width}}{rows:>9,}{predictors:>12,}  {'  '.join(changes)}")
        lines += ["", f"{'Work':<{width + 2}}{'planned':>9}{'plain loop':>12}"]
        lines += [
            f"  {w:<{width}}{own:>9,}{plain:>12,}" for w, own, plain in self._work.iter_rows()
        ]
        if self.seconds is not None:
            lines += ["", f"Rough time on one core: {_duration(self.seconds)}"]
        lines += [
            "",
            "Folds" if self._folds.height else "No fold lacks a class or meets a new level.",
        ]
        for (problem, column), own in self._folds.group_by(
            "problem", "column", maintain_order=True
        ):
            ids, levels = (own[name].unique(maintain_order=True) for name in ("id", "level"))
            lines.append(f"  {problem} in {column!r}: {listed(levels, 3)} ({listed(ids, 3)})")
        return "\n".join(line.rstrip() for line in lines)


def _duration(seconds: float) -> str:
    for unit, size in (("hour", 3600), ("minute", 60), ("second", 1)):
        if seconds >= 1.5 * size:
            return counted(round(seconds / size), unit)
    return "a second or less"


@verb(WORKFLOW)
def plan(
    x: Workflow,
    resamples: Splits,
    *,
    grid: Grid = 10,
    preprocessor: Any = None,
    metrics: Any = None,
    seed: int = 0,
    timed: bool = True,
) -> DryRun:
    """A dry run of `tune_grid` or `fit_resamples`: its columns, its work, its time and its folds.

    It makes the checks that the run would, and preps the recipe on the first split. To tell the
    time it also fits a few models there, unless `timed=False`. The inner loop of a workflow that
    tunes itself over a grid is counted too.

    >>> wf = recipe("mpg ~ .") >> step_normalize("wt") >> nearest_neighbor(neighbors=tune())
    >>> plan(wf, vfold_cv(datasets.mtcars(), v=4), grid=5).work.rows()
    [('step_normalize (step 1)', 4, 20), ('model fits', 4, 20)]
    """
    study = Study.open(
        as_workflow(x, preprocessor), resamples, metrics, Control(seed=seed), "plan()"
    )
    study.propose(grid_of(study, grid))
    splits, heading = len(study.job.resamples), f"Plan: {_size(study)}"
    with listening([]):
        inner = _inner_study(study)
        steps, (planned, plain) = _steps(inner or study), work_counts(inner or study)
        seconds = rough_seconds(inner or study) if timed else None
    if inner is not None:
        heading = f"Plan: in each of {counted(splits, 'outer split')}, {_size(inner)} and a refit"
        seconds = seconds and seconds * splits * (1 + 1 / planned[FIT])
        planned, plain = (
            Counter({w: splits * (n + 1) for w, n in own.items()}) for own in (planned, plain)
        )
    elif study.workflow.searches():
        heading += ". Each fit runs a search of its own, which is not counted"
    elif study.workflow_of(0).model.members():
        heading += f". A whole {study.workflow_of(0).label} counts as one fit"
    work = pl.DataFrame(
        [(name, planned[name], plain[name]) for name in sorted(planned, key=FIT.__eq__)],
        ["work", "planned", "plain"],
        orient="row",
    )
    folds = pl.DataFrame(list(_fold_problems(study.job)), _FOLDS_SCHEMA, orient="row")
    return DryRun(heading, steps, work, folds, seconds)


def _size(study: Study) -> str:
    splits = counted(len(study.job.resamples), "split")
    return f"{counted(len(study.candidates), 'candidate')} on {splits}"


def _inner_study(study: Study) -> Study | None:
    """The first outer split's own search, if that is a grid and so can be known beforehand."""
    tuner = study.workflow.model
    if type(tuner) is not SelfTuning or "search" in tuner.options or study.parameters:
        return None
    outer = study.workflow
    training = study.job.training(0)
    _, rows = Lessons().learn_all(outer.stages(outer.roles_within(training)), training)
    rows, splits = tuner.inner_splits(rows)
    inner = Study(tuner.workflow, rows, splits, tuner.metrics, study.control)
    inner.propose(grid_of(inner, tuner.options.get("grid", 10)))
    return inner


def stages_on(workflow: Workflow, rows: Rows) -> Iterator[tuple[Stage, Rows]]:
    """Each stage before the model, with the training rows as it leaves them."""
    lessons = Lessons()
    for stage in workflow.stages(workflow.roles_within(rows)):
        lessons, rows = lessons.learn(stage, rows)
        yield stage, rows


def _steps(study: Study) -> pl.DataFrame:
    found: list[tuple[Any, ...]] = []
    for stage, rows in stages_on(study.workflow_of(0), study.job.training(0)):
        names = list(rows.predictors)
        before = found[-1][-1] if found else names
        added, removed = _beyond(names, before), _beyond(before, names)
        if not isinstance(stage, AnnounceNeeds):
            label = stage.label if found else "the data"
            found.append((label, rows.height, len(names), added, removed, names))
    return pl.DataFrame(found, _STEPS_SCHEMA, orient="row")


def _beyond(names: list[str], others: list[str]) -> list[str]:
    known = set(others)
    return [name for name in names if name not in known]


def _fold_problems(job: Job) -> Iterator[tuple[str, str, str, str, int]]:
    """`rows` counts the held-out rows of that class or level."""
    rows, task = job.rows, job.rows.task
    columns = ((name, rows.table[name]) for name in rows.predictors)
    nominal = {name: column for name, column in columns if isinstance(column, Nominal)}
    classes = Nominal(rows.truth(), tuple(map(str, task.levels))) if task.levels else None
    for split in job.resamples:
        sides = split.analysis_rows, split.assessment_rows
        if classes is not None:
            trained, held = (classes.take(side).counts() for side in sides)
            for problem, own in (("class not trained on", trained), ("class not held out", held)):
                for at in np.flatnonzero((own == 0) & (classes.counts() > 0)):
                    yield split.id, problem, task.outcomes[0], classes.levels[at], int(held[at])
        for name, column in nominal.items():
            trained, held = (column.take(side).counts() for side in sides)
            for at in np.flatnonzero((trained == 0) & (held > 0)):
                yield split.id, "new level", name, column.levels[at], int(held[at])
