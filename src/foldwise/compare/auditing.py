"""`audit`: look for leaks that the grammar cannot rule out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from attrs import astuple

from foldwise.compare.crossing import copies_in, shared_ids, shared_rows
from foldwise.compare.dry_run import stages_on
from foldwise.compare.findings import Finding
from foldwise.compare.probes import batch_effects, shuffled_score
from foldwise.compare.proxies import proxies
from foldwise.compare.together import innermost
from foldwise.core.errors import SpecError
from foldwise.core.rows import Rows
from foldwise.core.verbs import verb
from foldwise.evaluate.control import Control
from foldwise.evaluate.listening import listening
from foldwise.evaluate.resampling import Splits
from foldwise.evaluate.study import Study
from foldwise.search.trials import grid_of
from foldwise.splits.split import APPARENT
from foldwise.workflows.building import WORKFLOW, as_workflow
from foldwise.workflows.workflow import Workflow

__all__ = ["audit"]

_SCHEMA = {"check": str, "subject": str, "value": float, "finding": str, "advice": str}


@verb(WORKFLOW)
def audit(
    x: Workflow,
    resamples: Splits,
    *,
    preprocessor: Any = None,
    metrics: Any = None,
    seed: int = 0,
    workers: Any = "auto",
) -> pl.DataFrame:
    """Look for leaks, and give a row for each finding: no rows if there are none.

    It looks for rows, copies of rows and ids on both sides of a split; a predictor that stands in
    for the outcome; a step or model whose answer for a row changes with the other rows; and a score
    above chance on shuffled outcomes, by the first of `metrics`. That takes up to six fits. Open
    parameters are set to the middle of their ranges.

    >>> cars = datasets.mtcars().with_columns(litres=235 / pl.col("mpg"))
    >>> audit(workflow("mpg ~ wt + litres", linear_reg()), vfold_cv(cars, v=4))[0, :2].rows()
    [('stands in for the outcome', 'litres')]
    """
    control = Control(seed=seed, workers=workers, progress=False)
    with listening([]):  # What the run would warn of is a finding here, or beside the point.
        study = Study.open(as_workflow(x, preprocessor), resamples, metrics, control, "audit()")
        if study.job.resamples.scheme == "permutations":
            raise SpecError(
                "audit() shuffles outcomes itself. Give it the splits that you score on."
            )
        study.propose(grid_of(study, 1))
        findings = [astuple(finding) for finding in _findings(study)]
    return pl.DataFrame(findings, _SCHEMA, orient="row")


def _findings(study: Study) -> Iterator[Finding]:
    job, workflow = study.job, study.workflow_of(0)
    splits = [split for split in job.resamples if split.id != APPARENT] or list(job.resamples)
    copies = copies_in(job.rows)
    yield from shared_rows(copies, splits)
    yield from shared_ids(job.rows, copies, splits)
    if job.rows.task.outcomes:
        # First of all fits, so that code which remembers outcomes has seen no real ones yet.
        shuffled = list(shuffled_score(workflow, job, splits, copies, study.control))
        yield from _stand_ins(study, job.rows.take(np.unique(copies)))
        yield from shuffled
    yield from batch_effects(workflow, job)


def _stand_ins(study: Study, rows: Rows) -> list[Finding]:
    """Among the predictors that the recipe does not remove, or else among those that it makes."""
    workflow = study.workflow_of(0)
    if (tuned := innermost(workflow)) is not workflow:
        inner = Study(tuned, study.job.rows, study.job.resamples, None, study.control)
        workflow = inner.workflow_of(inner.propose(grid_of(inner, 1))[0])
    suspects, baked = list(rows.predictors), rows
    for stage, after in stages_on(workflow, rows):
        if baked is rows or getattr(stage, "operation", None) in ("rm", "select"):
            gone = set(baked.predictors).difference(after.predictors)
            suspects = [name for name in suspects if name not in gone]
        baked = after
    if found := list(proxies(rows, suspects)):
        return found
    made = [name for name in baked.predictors if name not in suspects]
    return list(proxies(baked.take(np.unique(baked.origin, return_index=True)[1]), made))
