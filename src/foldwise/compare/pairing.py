"""Whether the scores of two results can stand side by side."""

from collections.abc import Sequence

from foldwise.compose.choices import new_scale
from foldwise.core.errors import DataError, listed, warn
from foldwise.core.values import value_key
from foldwise.evaluate.result import Result
from foldwise.splits.split import same_rows

Named = Sequence[tuple[str, Result]]


def check_paired(results: Named, where: str) -> None:
    """Refuse results that are not of one outcome, on the same splits of the same rows."""
    (name, first), *others = results
    splits = first.splits.sort("id")
    for label, other in others:
        if not splits.equals(other.splits.sort("id")):
            problem = "were scored on different splits. Run both on one list of splits"
        elif first.about.task.outcomes != other.about.task.outcomes:
            outcomes = (*first.about.task.outcomes, *other.about.task.outcomes)
            problem = f"predict different outcomes: {listed(outcomes)}"
        elif not _same_data(first, other):
            problem = "were scored on different data. Run both on one list of splits"
        else:
            continue
        raise DataError(f"{where} needs scores that pair up, but {name} and {label} {problem}.")


def _same_data(first: Result, second: Result) -> bool:
    if first.source and second.source:
        return same_rows(first.source.job.resamples.data, second.source.job.resamples.data)
    # A result read from disk has no data, but its predictions show the outcome.
    shown = []
    for result in (first, second):
        if (kept := result.part("predictions")) is None:
            return True
        rows = kept[[".row", *result.about.task.outcomes]].unique(".row").sort(".row")
        shown.append(rows)
    return shown[0].height != shown[1].height or same_rows(*shown)


def check_alike(results: Named, where: str) -> None:
    """A metric of one name measures something else under other weights, scales or events."""
    sources = [(label, result.source) for label, result in results if result.source]
    for label, source in sources[1:]:
        name, first = sources[0]
        beside = f"{where} sets {name} beside {label}, but they were scored"
        scales = {new_scale(first.workflow), new_scale(source.workflow)}
        if len(scales) > 1 and () in scales:
            raise DataError(
                f"{beside} on different scales, since only one has a step with undo=False. Let "
                "that step be undone, or give it to both."
            )
        if value_key(first.job.weights) != value_key(source.job.weights):
            raise DataError(
                f"{beside} with different case weights. Give both the same weights, with "
                "add_case_weights(..., fit=False) where the fit is not to use them."
            )
        # Two steps may give one scale, and many metrics do not depend on the event.
        events = {first.job.rows.task.event, source.job.rows.task.event} - {None}
        if len(scales) > 1 or len(events) > 1:
            what = "events" if len(events) > 1 else "steps with undo=False"
            warn(f"{beside} with different {what}, so their numbers may not measure one thing.")
