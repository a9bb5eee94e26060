"""`benchmark`: every workflow on every task."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import polars as pl
from attrs import evolve

from foldwise.compare.collecting import concerning
from foldwise.compare.result_set import ResultSet
from foldwise.compare.sets import WorkflowSet, named_items, set_of
from foldwise.compare.together import Run, check_some_opened, run_all
from foldwise.core.errors import ArgumentError, FoldwiseError, SpecError, listed, suggest
from foldwise.core.frames import check_columns
from foldwise.core.modes import Task
from foldwise.core.protocols import Model
from foldwise.core.rows import OUTCOME
from foldwise.core.space import check_closed
from foldwise.core.verbs import Subject, verb
from foldwise.evaluate.control import Control, ControlOptions
from foldwise.evaluate.fallback import stand_ins
from foldwise.evaluate.resampling import Splits
from foldwise.models.null import null_model
from foldwise.recipes.recipe import Recipe, recipe
from foldwise.splits.split import Resamples, Split, as_resamples
from foldwise.workflows.building import as_workflow
from foldwise.workflows.workflow import Workflow

__all__ = ["benchmark"]

BASELINE = "baseline"
Outcome = str | Sequence[str] | None
_WHERE = "benchmark()"


def _is_workflows(value: object) -> bool:
    tasks = (Resamples, Split, list, tuple)
    return isinstance(value, Mapping) and not any(isinstance(v, tasks) for v in value.values())


_WORKFLOWS: Subject[Mapping[str, Model], WorkflowSet] = Subject(
    "a dict of workflows", _is_workflows, lambda workflows: set_of(workflows, _WHERE)
)


@verb(_WORKFLOWS)
def benchmark(
    workflows: WorkflowSet,
    tasks: Mapping[str, Splits],
    *,
    metrics: Any = None,
    outcomes: str | Mapping[str, Outcome] | None = None,
    baseline: bool = True,
    **control: Unpack[ControlOptions],
) -> ResultSet:
    """Score every workflow on the same splits of every task. Rows carry `task` and `wflow_id`.

    A bare model, or steps without a formula, take their outcome from `outcomes`: one name for all
    tasks, or for each task a name, several, or None for no outcome. `metrics` may be a dict by task
    too. The null model is added as "baseline" where it has the task's mode. A workflow that tunes
    goes through `auto_tune` first. One that fails is rows in `collect_notes`, and the others go on.
    The other keywords are those of `fit_resamples`.

    >>> tasks = {"cars": vfold_cv(datasets.mtcars(), v=4), "line": vfold_cv(datasets.linear300())}
    >>> results = benchmark({"lm": linear_reg()}, tasks, outcomes={"cars": "mpg", "line": "y"})
    >>> results.select("task", "wflow_id").unique(maintain_order=True).rows()
    [('cars', 'lm'), ('cars', 'baseline'), ('line', 'lm'), ('line', 'baseline')]
    """
    splits = {n: as_resamples(s, f"The task {n!r}") for n, s in named_items(tasks, "tasks", _WHERE)}
    if baseline and BASELINE in workflows:
        raise ArgumentError(
            f"{_WHERE} adds the null model as {BASELINE!r}. Rename yours, or pass baseline=False."
        )
    for member in workflows.members:
        with concerning(None, member.wflow_id):
            check_closed(member.workflow, _WHERE)
            if member.options:
                raise ArgumentError(f"{_WHERE} does not use option_add(). Use auto_tune().")
    outcome_of, metrics_of = (
        _by_task(outcomes, tasks, "outcomes"),
        _by_task(metrics, tasks, "metrics"),
    )
    options, runs = Control(**control), []
    for task, resamples in splits.items():
        frame = resamples.data
        given = _names(outcome_of[task]) if task in outcome_of else None
        own = _runs(workflows, task, frame, given)
        for run in own:
            run.open(resamples, metrics_of.get(task), options, _WHERE)
            run.propose()
        check_some_opened(own)
        model = next(run.study for run in own if run.study is not None)
        if baseline and (null := baseline_for(model.workflow, model.job.rows.task)):
            own.append(Run(task, BASELINE, null, "formula", is_baseline=True))
            own[-1].open(resamples, metrics_of.get(task), options, _WHERE)
            own[-1].propose()
        runs += own
    return run_all(runs)


def _by_task(given: Any, tasks: Mapping[str, Splits], name: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        return {} if given is None else dict.fromkeys(tasks, given)
    if unknown := [task for task in given if task not in tasks]:
        raise ArgumentError(
            f"{_WHERE} got `{name}` for {listed(unknown)}, which is not a task. "
            + suggest(unknown[0], tasks)
        )
    return given


def _names(outcome: Outcome) -> tuple[str, ...]:
    return (outcome,) if isinstance(outcome, str) else tuple(outcome or ())


def _runs(
    workflows: WorkflowSet, task: str, frame: pl.DataFrame, given: tuple[str, ...] | None
) -> list[Run]:
    """A task has one outcome: the one given, or the one that its workflows name."""
    check_columns(frame.columns, given or (), f"The task {task!r}")
    awaiting, named = set(), {} if given is None else {given: "`outcomes`"}
    for name, workflow in workflows.items():
        try:
            roles = workflow.roles(frame)
        except FoldwiseError:  # Opening it raises this again, where it becomes a note.
            continue
        if roles is None:
            awaiting.add(name)
        else:
            named.setdefault(tuple(n for n, role in roles.items() if role == OUTCOME), repr(name))
    if len(named) > 1:
        found = ", and ".join(f"{who} has {listed(o) or 'none'}" for o, who in named.items())
        raise SpecError(f"{_WHERE} needs one outcome for the task {task!r}, but {found}.")
    if awaiting and not named:
        raise SpecError(
            f"{_WHERE} does not know what {listed(sorted(awaiting))} should predict in the task "
            f'{task!r}. Say so with outcomes={{{task!r}: "y"}}.'
        )
    head = _predicting(next(iter(named), ()))
    return [
        Run(task, name, as_workflow(m.workflow, head if name in awaiting else None), m.preproc)
        for name, m in zip(workflows, workflows.members, strict=True)
    ]


def _predicting(outcomes: tuple[str, ...]) -> Recipe:
    return recipe(outcome=outcomes) if outcomes else recipe("~ .")


def baseline_for(workflow: Workflow, task: Task) -> Workflow | None:
    """The null model with this workflow's outcome, scale, event and weights, if it has the mode."""
    if task.mode.name not in null_model().modes():
        return None
    null = stand_ins(as_workflow(null_model(mode=task.mode.name)), workflow)[-1]
    if null.recipe.awaits_outcome:
        null = as_workflow(null, _predicting(task.outcomes))
    return evolve(null, event=workflow.event, weights=workflow.weights)
