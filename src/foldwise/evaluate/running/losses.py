"""What follows from the loss of a worker: which cells failed, and what must be run again."""

from collections.abc import Sequence

from attrs import evolve, frozen

from foldwise.core.errors import FoldwiseError
from foldwise.evaluate.cells import Cell, Note
from foldwise.evaluate.running.backlog import Backlog
from foldwise.evaluate.running.work import METRIC_STAGE, MODEL_STAGE, Numbers, Unit, Work

# The stage of a loss on a cluster, which does not say more.
UNKNOWN_STAGE = "worker"
_AFTER_THE_STEPS = (MODEL_STAGE, METRIC_STAGE, "predicting", "adjusting", "extract", UNKNOWN_STAGE)


class WorkerError(FoldwiseError, RuntimeError):
    """A worker process died."""


@frozen(eq=False)
class Loss:
    """`suspects` are the candidates that depended on what the worker was doing."""

    error: Exception
    location: str
    suspects: Numbers
    trace: str

    def note(self, prefix: str = "") -> Note:
        note = Note.of_error(self.error, prefix + self.location)
        return evolve(note, trace=f"{self.trace}{note.trace}")


def settle(loss: Loss, unit: Unit, work: Work, backlog: Backlog) -> None:
    """Fail the candidates that are to blame, or run the suspects apart to find out which are."""
    blamed = set(loss.suspects)
    suspected = backlog.unfinished(unit, without=set(unit.numbers) - blamed)
    backlog.put_back(backlog.unfinished(unit, without=blamed))
    if not suspected:
        return
    (unit,) = suspected
    groups = _apart(unit, loss.location, work)
    if unit.failed is not None:
        _fallback_lost(loss, unit, unit.failed, backlog)
    elif len(groups) > 1:
        backlog.retries.extend(evolve(unit, families=(group,)) for group in groups)
    elif work.searches and not unit.isolated and loss.location.startswith(MODEL_STAGE):
        # It may have been one inner fit, which should cost only its own inner cell.
        backlog.retries.append(evolve(unit, isolated=True))
    else:
        _fail(loss, unit, work, backlog)


def _apart(unit: Unit, location: str, work: Work) -> Sequence[Numbers]:
    if location.startswith(METRIC_STAGE):
        return [(number,) for number in unit.numbers]
    if not location.startswith((MODEL_STAGE, UNKNOWN_STAGE)):
        return [unit.numbers]
    return unit.families if len(unit.families) > 1 else work.by_model(unit.numbers)


def _fail(loss: Loss, unit: Unit, work: Work, backlog: Backlog) -> None:
    in_a_step = not loss.location.startswith(_AFTER_THE_STEPS)
    for number in unit.numbers:
        cell = Cell(unit.split, number, notes=(loss.note(),), error=loss.error)
        if work.has_fallback:
            backlog.retries.append(Unit(unit.split, ((number,),), cell, bare=in_a_step))
        else:
            backlog.deliver(cell)


def _fallback_lost(loss: Loss, unit: Unit, failed: Cell, backlog: Backlog) -> None:
    if unit.bare:
        backlog.deliver(evolve(failed, notes=(*failed.notes, loss.note("fallback: "))))
    else:
        backlog.retries.append(evolve(unit, bare=True))
