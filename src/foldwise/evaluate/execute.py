"""Running a job's splits. Effects (processes, disk, progress) live here, at the loop's edge."""

from collections.abc import Mapping, Sequence

from foldwise.evaluate.cells import Job
from foldwise.evaluate.control import ENCLOSING, Control
from foldwise.evaluate.plan import make_plan
from foldwise.evaluate.score import Emit, score_split
from foldwise.workflows.workflow import Workflow


def execute(
    job: Job,
    candidates: Mapping[int, Workflow],
    splits: Sequence[int],
    control: Control,
    emit: Emit,
) -> None:
    """Emit a cell for every candidate on every split, in any order."""
    plan = make_plan(candidates, job.rows)
    token = ENCLOSING.set(control)
    try:
        for split in splits:
            score_split(job, split, plan, emit)
    finally:
        ENCLOSING.reset(token)
