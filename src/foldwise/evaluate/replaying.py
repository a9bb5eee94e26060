"""`replay`: one cell again, in the calling process."""

from attrs import evolve

from foldwise.core.errors import ArgumentError, listed, suggest, warn
from foldwise.core.space import with_values
from foldwise.core.verbs import verb
from foldwise.evaluate.cells import Cell
from foldwise.evaluate.control import ENCLOSING
from foldwise.evaluate.plan import make_plan
from foldwise.evaluate.result import Result
from foldwise.evaluate.running.budget import Budget
from foldwise.evaluate.running.work import is_small
from foldwise.evaluate.score import score_split
from foldwise.workflows.fitted import FittedWorkflow

__all__ = ["replay"]


def _chosen(name: str, given: str | None, options: list[str]) -> str:
    if given is None and len(options) > 1:
        raise ArgumentError(f"replay() needs `{name}=`, one of {listed(options)}.")
    if given is not None and given not in options:
        raise ArgumentError(f"replay() found no {name} {given!r}. {suggest(given, options)}")
    return given or options[0]


@verb(Result)
def replay(x: Result, id: str | None = None, config: str | None = None) -> FittedWorkflow:
    """Redo one cell here, and return its fitted workflow or raise its original error.

    `id` and `config` are as in `collect_notes`; either can be left out if there is only one. The
    cell is fitted, predicted and scored by the same path as in the run, but with no workers,
    fallback, timeout or store, so a debugger can follow it. A fit that crashed its worker will
    crash this process.

    >>> result = fit_resamples(workflow("mpg ~ wt", linear_reg()), vfold_cv(datasets.mtcars(), v=4))
    >>> replay(result, id="Fold2").n_rows
    24
    """
    source = x.sourced("replay()")
    ids = list(source.job.resamples.ids)
    split = ids.index(_chosen("id", id, ids))
    values = source.values[_chosen("config", config, list(source.values))]
    workflow = with_values(source.workflow, values, searching=True)
    job = evolve(source.job, extract=lambda fitted: fitted, fallback=None)
    cells: list[Cell] = []
    # Inner fits keep their fallback, since it can change which candidate wins.
    token = ENCLOSING.set(evolve(source.control, workers=1, timeout=None, store=None))
    try:
        with Budget(is_small(job.rows.source), None) as budget:
            plan = make_plan({0: workflow}, job.rows)
            score_split(job, split, plan, cells.append, lambda *_: budget.apply())
    finally:
        ENCLOSING.reset(token)
    (cell,) = cells
    if cell.error is not None:
        raise cell.error
    for note in cell.notes:
        warn(f"{note.location}: {note.text}")
    fitted: FittedWorkflow = cell.extract
    return fitted
