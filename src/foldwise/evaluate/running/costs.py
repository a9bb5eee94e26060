"""Measuring what work costs, as it runs."""

import sys
import time
from collections.abc import Callable

from attrs import frozen

from foldwise.evaluate.cells import Candidates
from foldwise.evaluate.running.work import MODEL_STAGE, Unit


class Stopwatch:
    """Seconds that do not count imports, which a process pays for once. A thread must `tick` it."""

    def __init__(self) -> None:
        self.excused = self.excused_cpu = 0.0
        self._last = time.monotonic(), time.process_time(), len(sys.modules)

    def tick(self) -> None:
        before, self._last = self._last, (time.monotonic(), time.process_time(), len(sys.modules))
        if before[2] != self._last[2]:
            self.excused += self._last[0] - before[0]
            self.excused_cpu += self._last[1] - before[1]

    def now(self) -> float:
        return time.monotonic() - self.excused

    def cpu(self) -> float:
        return time.process_time() - self.excused_cpu


@frozen
class Cost:
    """Seconds for `each` family of a unit, and for the `setup` that they share.

    `evidence` counts the families after the first: without any, the two are hard to tell apart.
    """

    setup: float
    each: float
    evidence: int

    def merged(self, later: Cost) -> Cost:
        if not later.evidence:
            return self if self.evidence else later
        total = self.evidence + later.evidence
        each = (self.each * self.evidence + later.each * later.evidence) / total
        return Cost(later.setup, each, total)


class Meter:
    """Follows one unit through its families."""

    def __init__(self, unit: Unit, now: Callable[[], float]) -> None:
        self.now, self.start = now, now()
        several = unit.families if len(unit.families) > 1 else ()
        self.positions = {number: i for i, family in enumerate(several) for number in family}
        self.reached = 0
        self._first_model: float | None = None
        self._second_family: float | None = None

    def position(self, candidates: Callable[[], Candidates]) -> int:
        return self.positions[candidates()[0][0]] if self.positions else 0

    def see(self, location: str, position: int) -> None:
        if self._first_model is None and location.startswith(MODEL_STAGE):
            self._first_model = self.now()
        if position > self.reached:
            self._second_family = self._second_family or self.now()
            self.reached = position

    def cost(self) -> Cost | None:
        """So far. None until the shared stages are done."""
        if self._second_family is not None:
            each = max(self.now() - self._second_family, 0) / self.reached
            return Cost(max(self._second_family - self.start - each, 0), each, self.reached)
        if self._first_model is None:
            return None
        setup, each = self._first_model - self.start, self.now() - self._first_model
        return Cost(max(setup, 0), max(each, 0), 0)
