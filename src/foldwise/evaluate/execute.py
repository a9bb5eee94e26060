"""Running a job's splits. Effects (processes, disk, progress) live here, at the loop's edge."""

from collections.abc import Mapping, Sequence

from foldwise.evaluate.cells import Cell, Emit, Job
from foldwise.evaluate.control import Control
from foldwise.evaluate.running.dispatch import dispatch
from foldwise.evaluate.running.progress import counting
from foldwise.evaluate.running.work import Scoring, Unit
from foldwise.evaluate.storage.store import through_store
from foldwise.workflows.workflow import Workflow


def execute(
    job: Job,
    candidates: Mapping[int, Workflow],
    splits: Sequence[int],
    control: Control,
    emit: Emit,
) -> None:
    """Emit a cell for every candidate on every split, in any order."""
    work = Scoring(job, candidates, control)
    families = work.families()
    units = [Unit(split, families) for split in splits if families]

    def finished(cell: Cell) -> None:
        emit(cell)
        advance()

    with (
        counting(len(candidates) * len(splits), control.progress) as advance,
        through_store(work, units, finished) as (missing, keep),
    ):
        if missing:
            dispatch(work, missing, control, keep)
