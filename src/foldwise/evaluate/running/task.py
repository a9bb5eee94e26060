"""Running a task away from the calling thread: on a worker, or on an executor."""

from collections.abc import Callable, Sequence

from foldwise.evaluate.cells import Candidates, Emit
from foldwise.evaluate.running.budget import ON_WORKER, Budget
from foldwise.evaluate.running.costs import Cost, Meter
from foldwise.evaluate.running.work import Unit, Work

# Told the unit's position in its task, the stage, and the candidates that depend on it.
Announce = Callable[[int, str, Candidates], None]


class Stop(BaseException):
    """Leaves a unit early. It is no `Exception`, so that it is not taken for a failed fit."""


def run_task(
    work: Work,
    units: Sequence[Unit],
    share: int,
    emit: Emit,
    announce: Announce,
    now: Callable[[], float],
) -> Cost | None:
    def watch(location: str, candidates: Callable[[], Candidates]) -> None:
        listed = candidates()
        budget.apply()
        meter.see(location, meter.position(lambda: listed))
        announce(index, location, listed)

    token = ON_WORKER.set(True)
    try:
        with Budget(work.small, share) as budget:
            for index, unit in enumerate(units):  # noqa: B007  (`watch` reads it)
                meter = Meter(unit, now)
                work.run(unit, emit, watch)
    finally:
        ON_WORKER.reset(token)
    return None if units[-1].failed else meter.cost()
