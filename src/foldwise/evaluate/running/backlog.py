"""What is left to do, handed out in pieces that keep every core busy to the end."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable

from attrs import evolve

from foldwise.evaluate.cells import Cell, Emit
from foldwise.evaluate.running.costs import Cost, Meter
from foldwise.evaluate.running.work import Unit

# Seconds. A shorter piece costs more to hand over than it saves.
_SHORTEST = 0.01
_UNMEASURED = Cost(0.0, 1.0, 0)
_TINY = 1e-6


class Backlog:
    """Units for workers and, under "auto", for the calling thread too.

    Whole splits go first, since they repeat nothing. Near the end a split is cut between its
    families, where these cost more than the stages that each piece must then repeat.
    """

    def __init__(self, units: Iterable[Unit], emit: Emit) -> None:
        self.waiting = deque(units)
        # What follows a worker's death: never cut, joined, or run in the calling process.
        self.retries: deque[Unit] = deque()
        # So many of the last units are kept for the calling thread.
        self.reserved = 0
        self._families = sum(len(unit.families) for unit in self.waiting)
        self._emit, self._done = emit, set[tuple[int, int]]()
        self._lock = threading.RLock()
        self._cost: Cost | None = None
        self._own: tuple[Unit, Meter] | None = None

    def deliver(self, cell: Cell) -> None:
        with self._lock:
            if (cell.split, cell.candidate) not in self._done:
                self._done.add((cell.split, cell.candidate))
                self._emit(cell)

    def unfinished(self, unit: Unit, without: Iterable[int] = ()) -> list[Unit]:
        """What is left of a unit: one unit, or none."""
        gone = {(unit.split, number) for number in without}
        return [rest for left in unit.without(self._done) for rest in left.without(gone)]

    def put_back(self, units: Iterable[Unit]) -> None:
        with self._lock:
            for left in (left for unit in units for left in self.unfinished(unit)):
                if left.failed is None:
                    self.waiting.appendleft(left)
                    self._families += len(left.families)
                else:
                    self.retries.append(left)

    def reclaim(self) -> None:
        """No worker is to be had, so the retries are the calling thread's."""
        while self.retries:
            unit = self.retries.pop()
            if unit.failed is None:
                self.put_back([unit])
            else:
                self.deliver(unit.failed)

    def learn(self, cost: Cost | None) -> None:
        if cost is not None:
            self._cost = self._cost.merged(cost) if self._cost else cost

    @property
    def spare(self) -> int:
        """How many families are not yet started, and could go to workers."""
        with self._lock:
            waiting = self._families if len(self.waiting) > self.reserved else 0
            return waiting + self._unreached() + len(self.retries)

    def seconds_left(self) -> float:
        """An estimate for what is not yet started."""
        with self._lock:
            cost = self._known_cost()
            if cost is None:
                own = self._own
                return (own[1].now() - own[1].start) * len(self.waiting) if own else 0.0
            return (self._families + self._unreached()) * cost.each + len(self.waiting) * cost.setup

    def take_own(self, now: Callable[[], float]) -> tuple[Unit, Meter] | None:
        """The next unit for the calling thread, which must `reach` each family before fitting."""
        with self._lock:
            if self._own:
                self.learn(self._own[1].cost())
            unit = self._cut(len(self.waiting[0].families)) if self.waiting else None
            self._own = (unit, Meter(unit, now)) if unit else None
            return self._own

    def reach(self, location: str, position: int) -> bool:
        """False if a worker has taken this family, and so all the later ones."""
        with self._lock:
            assert self._own is not None
            unit, meter = self._own
            if position < len(unit.families):
                meter.see(location, position)
            return position < len(unit.families)

    def take(self, width: int) -> list[Unit]:
        """The next task for one of `width` workers."""
        with self._lock:
            if self.retries:
                return [self.retries.popleft()]
            cost = self._known_cost()
            if len(self.waiting) <= self.reserved:
                return self._steal(cost, width) if cost else []
            cost = cost or _UNMEASURED
            units = [self._cut(self._portion(cost, width))]
            seconds = cost.setup + len(units[0].families) * cost.each
            while len(units) * seconds < 2 * _SHORTEST and len(self.waiting) > 2 * width * len(
                units
            ):
                units.append(self._cut(len(self.waiting[0].families)))
            return units

    def _known_cost(self) -> Cost | None:
        live = self._own[1].cost() if self._own else None
        return self._cost or live

    def _unreached(self) -> int:
        return len(self._own[0].families) - self._own[1].reached - 1 if self._own else 0

    def _cut(self, count: int) -> Unit:
        unit = self.waiting.popleft()
        self._families -= count
        if count == len(unit.families):
            return unit
        self.waiting.appendleft(evolve(unit, families=unit.families[count:]))
        return evolve(unit, families=unit.families[:count])

    def _portion(self, cost: Cost, width: int) -> int:
        count, each = len(self.waiting[0].families), max(cost.each, _TINY)
        fitting = (self._families + self._unreached()) * each
        fair = (fitting + len(self.waiting) * cost.setup) / width
        least = max(cost.setup, _SHORTEST)
        if cost.setup + count * each <= fair or count * each < 2 * least:
            return count
        # Half of a fair share, since families differ in cost and a piece cannot be taken back.
        seconds = max(fitting / (2 * width), min(3 * least, count * each / 2))
        return min(math.ceil(seconds / each), count)

    def _steal(self, cost: Cost, width: int) -> list[Unit]:
        """The last families of the calling thread's unit: as many as would finish with the rest."""
        if self._own is None:
            return []
        (unit, meter), each, spare = self._own, max(cost.each, _TINY), self._unreached()
        seconds = ((spare + 0.5) * each - cost.setup) / width
        if seconds > 6 * max(cost.setup, _SHORTEST):
            seconds /= 2
        count = min(math.ceil(seconds / each - 0.25), spare)
        if count < 1 or count * each < _SHORTEST / 2:
            return []
        self._own = evolve(unit, families=unit.families[:-count]), meter
        return [evolve(unit, families=unit.families[-count:])]
