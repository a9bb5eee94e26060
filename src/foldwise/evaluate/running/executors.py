"""Running on what the user brings: a `concurrent.futures.Executor`."""

import concurrent.futures as futures
import functools
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen

from foldwise.core.threads import available_threads
from foldwise.evaluate.cells import Candidates, Cell
from foldwise.evaluate.running.backlog import Backlog
from foldwise.evaluate.running.budget import Budget
from foldwise.evaluate.running.costs import Cost
from foldwise.evaluate.running.crew import returned_cells
from foldwise.evaluate.running.parcels import Parcels
from foldwise.evaluate.running.shipping import Opened, Returner, unpack
from foldwise.evaluate.running.task import Stop, run_task
from foldwise.evaluate.running.work import Unit, Work

_MOST_HELD = 4
_PATIENCE = 0.2


@frozen
class _Done:
    cost: Cost | None
    cells: bytes | None = None


@frozen
class _Lacking:
    """The worker does not have the parcels with these tokens."""

    tokens: tuple[str, ...]


class _Held:
    """On an executor's worker: the parcels that it opened last."""

    def __init__(self) -> None:
        self.lock, self.opened = threading.Lock(), dict[str, Opened]()

    def get(self, token: str, content: bytes | None) -> Opened | None:
        with self.lock:
            found = self.opened.pop(token, None) or (unpack(content) if content else None)
            if found:
                self.opened[token] = found
            while len(self.opened) > _MOST_HELD:
                del self.opened[next(iter(self.opened))]
            return found


_HELD = _Held()


def _unannounced(unit: int, location: str, candidates: Candidates) -> None:
    pass


@frozen
class _RemoteTask:
    """One object, since Dask looks into the lists and tuples among a task's arguments."""

    tokens: tuple[str, str]
    units: Sequence[Unit]
    share: int

    def __call__(self, *contents: bytes | None) -> _Done | _Lacking:
        data, batch = found = list(map(_HELD.get, self.tokens, contents, strict=True))
        if data is None or batch is None:
            return _Lacking(tuple(t for t, f in zip(self.tokens, found, strict=True) if not f))
        cells: list[Cell] = []
        work = batch.value(data.value)
        cost = run_task(work, self.units, self.share, cells.append, _unannounced, time.monotonic)
        return _Done(cost, Returner(data, batch, lenient=True).dumps(cells))


class Driver(ABC):
    """Keeps one task in flight for each worker, so that the last ones can be cut to size.

    What a broken executor could not do is left in the backlog.
    """

    def __init__(self, executor: Any, width: int, work: Work, backlog: Backlog) -> None:
        self.executor, self.work, self.backlog = executor, work, backlog
        self.width = width
        self.share = max(available_threads() // self.width, 1)
        self.flying: dict[futures.Future[Any], list[Unit]] = {}

    @abstractmethod
    def submit(self, units: list[Unit]) -> futures.Future[Any]: ...

    def capacity(self) -> int:
        return self.width

    def lost(self, units: list[Unit], error: BaseException) -> None:
        raise error

    def received(self, units: list[Unit], outcome: Any) -> None:
        self.backlog.learn(outcome.cost)
        for cell in returned_cells(outcome.cells) if outcome.cells else ():
            self.backlog.deliver(cell)

    def run(self) -> None:
        units: list[Unit] = []
        try:
            while self.flying or self.backlog.spare:
                width = self.capacity()
                while len(self.flying) < width and (units := self.backlog.take(width)):
                    self.flying[self.submit(units)] = units
                for future in futures.wait(self.flying, _PATIENCE, futures.FIRST_COMPLETED).done:
                    units = self.flying.pop(future)
                    error = futures.CancelledError() if future.cancelled() else future.exception()
                    if error is None:
                        self.received(units, future.result())
                    else:
                        self.lost(units, error)
        except futures.BrokenExecutor:
            self.backlog.put_back([*units, *(u for us in self.flying.values() for u in us)])
        finally:
            self.abandon()

    def abandon(self) -> None:
        for future in self.flying:
            future.cancel()


class OnThreads(Driver):
    """Nothing is copied. A thread cannot be killed, so it stops before its next piece of work."""

    abandoned = False

    def run(self) -> None:
        self.local = self.work.batch(1)(self.work.data)
        with Budget(self.work.small, self.share) as budget:
            budget.apply()
            super().run()

    def submit(self, units: list[Unit]) -> futures.Future[Any]:
        future: futures.Future[Any] = self.executor.submit(self._task, units)
        return future

    def _task(self, units: list[Unit]) -> _Done:
        def announce(unit: int, location: str, candidates: Candidates) -> None:
            if self.abandoned:
                raise Stop

        return _Done(run_task(self.local, units, self.share, self._emit, announce, time.monotonic))

    def _emit(self, cell: Cell) -> None:
        if not self.abandoned:
            self.backlog.deliver(cell)

    def abandon(self) -> None:
        self.abandoned = True
        super().abandon()


class OnProcesses(Driver):
    """Tasks carry tokens. A worker that lacks a parcel says so, and the task goes again with it."""

    @functools.cached_property
    def parcels(self) -> Parcels:
        return Parcels.of(self.work, 1)

    def task(self, units: list[Unit]) -> _RemoteTask:
        return _RemoteTask((self.parcels.token, self.parcels.batch.token), units, self.share)

    def contents(self) -> dict[str, Callable[[], bytes]]:
        parcels = self.parcels
        return {parcels.token: parcels.data, parcels.batch.token: lambda: parcels.batch.content}

    def submit(self, units: list[Unit], lacking: Sequence[str] = ()) -> futures.Future[Any]:
        sent = (get() if token in lacking else None for token, get in self.contents().items())
        future: futures.Future[Any] = self.executor.submit(self.task(units), *sent)
        return future

    def received(self, units: list[Unit], outcome: Any) -> None:
        if isinstance(outcome, _Lacking):
            self.flying[self.submit(units, outcome.tokens)] = units
        else:
            super().received(units, outcome)
