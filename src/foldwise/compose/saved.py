"""The candidates of tuning results as members of a stack, with the predictions that they saved."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from attrs import field, frozen

from foldwise.compose.crossfit import HeldOut, graded, one_scale
from foldwise.core.errors import SpecError
from foldwise.core.nominal import Nominal
from foldwise.core.rows import Rows
from foldwise.core.table import Column, Table
from foldwise.core.values import read_only
from foldwise.evaluate.result import Result
from foldwise.splits.split import APPARENT
from foldwise.workflows.finalizing import finalize_workflow
from foldwise.workflows.workflow import Workflow


def _content(column: Column) -> bytes:
    if isinstance(column, Nominal):
        return repr(column.levels).encode() + column.codes.astype(np.int32).tobytes()
    if isinstance(column, pl.Series):
        return repr(column.to_list()).encode()
    return column.astype(np.float64).tobytes()


def _fingerprint(workflow: Workflow, rows: Rows) -> str:
    """All that a workflow would learn from these rows."""
    weights = workflow.weighed(rows)[0].weights
    digest = hashlib.sha256(repr(rows.task.levels).encode())
    digest.update(b"" if weights is None else _content(weights))
    for name, role in sorted(workflow.roles_within(rows).items()):
        digest.update(repr((name, role)).encode() + _content(rows.table[name]))
    return digest.hexdigest()


@frozen
class Saved:
    """One candidate's held-out predictions, and a digest of the rows that were resampled."""

    workflow: Workflow
    fingerprint: str
    splits: tuple[int, ...]
    seed: int
    held: HeldOut = field(eq=False)


def candidates_in(name: str, result: Result) -> dict[str, Saved]:
    """The candidates that were fitted on every split. Of several, each is `<name>_<.config>`."""
    source, predictions = result.sourced("stack()"), result.part("predictions")
    task, ids = result.about.task, set(result.about.ids) - {APPARENT}
    if predictions is None or graded(task) not in result.about.requests or not ids:
        raise SpecError(
            f"stack() needs held-out predictions (for classes, probabilities) from {name!r}. Run "
            "it again with save_pred=True, or pass workflows."
        )
    spoilt = result.cells["failed"]
    cells = result.cells.filter(~spoilt & pl.col("id").is_in(ids))
    complete = cells.group_by(".config").len().filter(pl.col("len") == len(ids))[".config"]
    if ".fallback" in result.columns:
        complete = complete.filter(~complete.is_in(result.filter(".fallback")[".config"].to_list()))
    if complete.is_empty():
        raise SpecError(f"stack() found no candidate in {name!r} that worked on every split.")
    kept = predictions.filter(predictions.to_series(0) != APPARENT)
    frames = kept.partition_by(".config", as_dict=True)
    splits, found = tuple(result.splits["digest"]), {}
    for config in complete.sort():
        workflow, frame = finalize_workflow(source.workflow, source.values[config]), frames[config,]
        truth = task.truth(Table.from_frame(frame, task.outcomes))
        values = read_only(task.array(graded(task), frame))
        held = HeldOut(read_only(frame[".row"]), read_only(truth), (values,))
        fingerprint = _fingerprint(workflow, source.job.rows)
        key = name if len(source.values) == 1 else f"{name}_{config}"
        found[key] = Saved(workflow, fingerprint, splits, source.control.seed, held)
    return found


def check_same_splits(saved: Mapping[str, Saved]) -> None:
    if len({one.splits for one in saved.values()}) > 1:
        raise SpecError(
            "stack() needs results from the same splits, so that their predictions line up. "
            "Run them all on one list of splits, or pass workflows."
        )


def reusable(saved: Sequence[Saved], members: Sequence[Workflow], rows: Rows) -> HeldOut | None:
    """The saved predictions, if these are the very members and rows that they came from.

    In a resample the rows are a part of their frame, and the saved predictions have seen the rest.
    Groups and time are left to internal folds, since the saved splits may have ignored them.
    """
    whole = np.array_equal(rows.origin, np.arange(rows.source.height))
    if not whole or [one.workflow for one in saved] != list(members):
        return None
    for one in saved:
        known = one.workflow.informed(rows)
        ordinary = known.groups is None and known.time is None
        if not ordinary or one.fingerprint != _fingerprint(one.workflow, rows):
            return None
    truth = one_scale([one.held.truth for one in saved])
    return HeldOut(saved[0].held.index, truth, tuple(one.held.predictions[0] for one in saved))
