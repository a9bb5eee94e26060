"""At the end of a run: raise if nothing worked, or warn once of the notes."""

import re
from collections.abc import Sequence

import numpy as np

from foldwise.core.errors import counted, warn
from foldwise.evaluate.cells import Cell

_MOST_CAUSES_SHOWN = 3
_FAILURES = re.compile(r"\d+ of [\d,]+ fits? failed")


def pass_verdict(cells: Sequence[Cell], ids: Sequence[str]) -> None:
    if cells and not any(_has_worked(cell) for cell in cells):
        _raise_first_cause(cells[0], ids[cells[0].split])
    if summary := _summary_of_notes(cells):
        warn(summary)


def reports_failures(warning: str) -> bool:
    """Is this the summary of a run in which fits failed, as an inner search leaves in a note?"""
    return _FAILURES.match(warning) is not None


def with_trace(error: BaseException, trace: str | None) -> BaseException:
    """An error from another process has lost its traceback, so it is given the text of it."""
    if error.__traceback__ is None and trace:
        error.add_note(f"On the worker:\n{trace.rstrip()}")
    return error


def _has_worked(cell: Cell) -> bool:
    return cell.scores is not None and (cell.error is None or not np.isnan(cell.scores).all())


def _raise_first_cause(cell: Cell, id: str) -> None:
    note = next(note for note in cell.notes if note.type == "error")
    error = with_trace(cell.error or RuntimeError(note.text), note.trace)
    error.add_note(f"Every fit failed. This is the first cause, from {id} in {note.location}.")
    raise error


def _summary_of_notes(cells: Sequence[Cell]) -> str:
    noted = [cell for cell in cells if cell.notes]
    if not noted:
        return ""
    failed = sum(cell.scores is None or cell.fell_back for cell in noted)
    parts = [f"{failed} of {counted(len(cells), 'fit')} failed"] if failed else []
    if any(cell.fell_back for cell in noted):
        parts[0] += " (the fallback was scored in their place)"
    if len(noted) > failed:
        parts.append(f"{len(noted) - failed} of {counted(len(cells), 'fit')} left notes")
    notes = sorted((note for cell in noted for note in cell.notes), key=lambda note: note.type)
    causes = {note.location: note.text for note in reversed(notes)}
    shown = dict.fromkeys(note.location for note in notes)
    lines = [f"- {where}: {causes[where]}" for where in list(shown)[:_MOST_CAUSES_SHOWN]]
    return "\n".join([f"{', and '.join(parts)}. collect_notes() has them all.", *lines])
