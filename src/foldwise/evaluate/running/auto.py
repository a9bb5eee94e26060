"""`workers="auto"`: the calling thread starts at once, and calls for help if the work is dear.

A scout thread times the work. It costs a cheap run nothing but its own start, since it sleeps for
longer than such a run takes.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from foldwise.core.limits import memory_limit
from foldwise.core.threads import usable_cores
from foldwise.evaluate.cells import Candidates
from foldwise.evaluate.partial import StoreError
from foldwise.evaluate.running.backlog import Backlog
from foldwise.evaluate.running.budget import Budget
from foldwise.evaluate.running.costs import Meter, Stopwatch
from foldwise.evaluate.running.crew import TICK, Crew
from foldwise.evaluate.running.parcels import Parcels
from foldwise.evaluate.running.pool import POOL
from foldwise.evaluate.running.shipping import CannotTravel
from foldwise.evaluate.running.task import Stop
from foldwise.evaluate.running.work import Work

# Seconds of work left, from which a warm worker is worth a message, and a cold one its start.
_WORTH_SENDING, _WORTH_STARTING = 0.05, 0.6
# Bytes of data that a second of work justifies copying. Large data must save far more time than
# its copy takes, because every copy adds to the peak memory.
_LARGE, _BYTES_A_SECOND, _LARGE_BYTES_A_SECOND = 32e6, 200e6, 10e6
_COPIES_IN_A_WORKER = 8


class _Unhelped:
    """Seconds that runs have spent without help: many short ones earn a worker too."""

    seconds = 0.0


class Auto:
    def __init__(self, work: Work, backlog: Backlog) -> None:
        self.work, self.backlog = work, backlog
        self.budget, self.stopwatch = Budget(work.small, None), Stopwatch()
        self.start, self.start_cpu = self.stopwatch.now(), self.stopwatch.cpu()
        self.splits, self.one_family = len(backlog.waiting), backlog.spare == len(backlog.waiting)
        self.crew: Crew | None = None
        self.problem: BaseException | None = None
        self.over = threading.Event()
        self.bell: tuple[Any, ...] = ()
        self.hired = 0

    def run(self) -> None:
        scout = threading.Thread(target=self._scout, name="foldwise-scout", daemon=True)
        divisible = self.backlog.spare > 1
        self.budget.one_openmp_thread = divisible and self.work.small
        if POOL.idle and self._processes_beat_threads():
            # The warm worker will join in a moment, in the middle of the first fit.
            self.budget.share = 1
        with self.budget, contextlib.ExitStack() as cleanup:
            cleanup.push(self._disband)
            with contextlib.ExitStack() as scouting:
                if divisible:
                    scout.start()
                    scouting.callback(self._recall, scout)
                with self.work.held():
                    self._work()
            self._raise_problem()
            if self.crew:
                with self._refusal_ends_help():
                    self.crew.finish(1, 1)
                self.backlog.reclaim()
                self._work()

    def _work(self) -> None:
        while own := self.backlog.take_own(self.stopwatch.now):
            with contextlib.suppress(Stop):
                self.work.run(own[0], self.backlog.deliver, functools.partial(self._watch, own[1]))
            self._raise_problem()

    def _watch(self, meter: Meter, location: str, candidates: Callable[[], Candidates]) -> None:
        if not self.backlog.reach(location, meter.position(candidates)):
            raise Stop
        if self.problem and not location.startswith("metric "):
            raise Stop
        if (hired := POOL.hired) != self.hired:
            self.hired, self.budget.share = hired, max(usable_cores() - hired, 1) if hired else None
        self.budget.apply()

    def _raise_problem(self) -> None:
        if self.problem:
            raise self.problem

    def _recall(self, scout: threading.Thread) -> None:
        self.over.set()
        if self.bell:
            self.bell[1].send_bytes(b"")
        scout.join()

    def _disband(self, kind: type[BaseException] | None, *exception: object) -> None:
        if self.crew:
            self.crew.disband(abruptly=kind is not None)
        elif (worked := self._worked()) > 2 * TICK:
            _Unhelped.seconds += worked

    @contextlib.contextmanager
    def _refusal_ends_help(self) -> Iterator[None]:
        """Whatever cannot travel, or no process can be started for, is done here."""
        try:
            yield
        except StoreError:
            raise
        except CannotTravel, OSError:
            self.budget.one_openmp_thread, self.budget.share = False, None
            if self.crew:
                self.crew.disband(abruptly=False)

    def _scout(self) -> None:
        try:
            with self._refusal_ends_help():
                if self._await_need():
                    self._help()
        except BaseException as error:
            self.problem = error

    def _worked(self) -> float:
        return self.stopwatch.now() - self.start

    def _await_need(self) -> bool:
        while not self.over.wait(TICK):
            self.stopwatch.tick()
            if self._needs_help():
                return True
        return False

    def _needs_help(self) -> bool:
        worked, left = self._worked(), self.backlog.seconds_left()
        size = self.work.frame.estimated_size()
        copying = size / (_LARGE_BYTES_A_SECOND if size > _LARGE else _BYTES_A_SECOND)
        if worked < TICK / 2 or left < _WORTH_SENDING + copying:
            return False
        if not (POOL.idle or self._worth_starting()):
            return False
        cores_in_use = (self.stopwatch.cpu() - self.start_cpu) / worked
        return self._width() > (1 if self._processes_beat_threads() else max(1, 1.3 * cores_in_use))

    def _processes_beat_threads(self) -> bool:
        """On small data an engine's threads look busy, but mostly spin while they wait."""
        return self.work.small and self.backlog.spare >= 2 * usable_cores()

    def _worth_starting(self) -> bool:
        """An early estimate is rough, so part of the cost must have been seen."""
        spent = _Unhelped.seconds + self._worked()
        return spent > _WORTH_STARTING / 4 and spent + self.backlog.seconds_left() > _WORTH_STARTING

    def _width(self) -> int:
        size = max(self.work.frame.estimated_size(), 1)
        affordable = int(memory_limit() / (_COPIES_IN_A_WORKER * size))
        return min(usable_cores(), self.backlog.spare + 1, affordable)

    def _help(self) -> None:
        import multiprocessing

        if multiprocessing.current_process().daemon:
            raise CannotTravel("A daemon may not start processes.")
        parcels, width = Parcels.of(self.work, 1, only_pure=True), self._width()
        if self.work.searches and self.one_family:
            # Outer splits that do not fill the cores run here, with help for their inner fits.
            self.backlog.reserved = self.splits % usable_cores()
        self.bell = multiprocessing.Pipe(duplex=False)
        crew = self.crew = Crew(parcels, self.backlog, width, 1, helping=True)
        while not self.over.is_set():
            while len(crew.tasks) < min(width - 1, self.backlog.spare) and not self.over.is_set():
                start = self._worth_starting()
                if not crew.add(POOL.hire(1, start=start, most=usable_cores() - 1)):
                    break
            crew.step(self.bell[:1])
            self.stopwatch.tick()
