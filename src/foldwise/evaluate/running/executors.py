"""Running on what the user brings: a `concurrent.futures.Executor`, or a Dask client."""

import concurrent.futures as futures
import functools
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen

from foldwise.core.threads import available_threads
from foldwise.evaluate.cells import Cell
from foldwise.evaluate.running.backlog import Backlog
from foldwise.evaluate.running.budget import Budget
from foldwise.evaluate.running.costs import Cost
from foldwise.evaluate.running.crew import returned_cells
from foldwise.evaluate.running.losses import UNKNOWN_STAGE, Loss, WorkerError, settle
from foldwise.evaluate.running.parcels import Parcels
from foldwise.evaluate.running.shipping import Opened, Returner, unpack
from foldwise.evaluate.running.task import Stop, run_task
from foldwise.evaluate.running.work import Unit, Work
from foldwise.evaluate.score import Candidates

_MOST_HELD = 4
_MOST_RESENDS = 10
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
        data, batch = found = list(map(_HELD.get, self.tokens, contents))
        if data is None or batch is None:
            return _Lacking(tuple(t for t, f in zip(self.tokens, found, strict=True) if not f))
        cells: list[Cell] = []
        work = batch.value(data.value)
        cost = run_task(work, self.units, self.share, cells.append, _unannounced, time.monotonic)
        return _Done(cost, Returner(data, batch, lenient=True).dumps(cells))


def is_dask(workers: object) -> bool:
    return any(kind.__module__ == "distributed.client" for kind in type(workers).__mro__)


def width_of(workers: Any) -> int:
    """Executors have no public way to say, but those in common use all have this attribute."""
    if is_dask(workers):
        return max(int(sum(workers.nthreads().values())), 1)
    return int(getattr(workers, "_max_workers", None) or available_threads())


class _Driver:
    """Keeps one task in flight for each worker, so that the last ones can be cut to size."""

    def __init__(self, executor: Any, work: Work, backlog: Backlog) -> None:
        self.executor, self.work, self.backlog = executor, work, backlog
        self.width = width_of(executor)
        self.share = max(available_threads() // self.width, 1)
        self.flying: dict[futures.Future[Any], list[Unit]] = {}

    def submit(self, units: list[Unit]) -> futures.Future[Any]:
        raise NotImplementedError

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
                while len(self.flying) < self.width and (units := self.backlog.take(self.width)):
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


class _Threads(_Driver):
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


class _Processes(_Driver):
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


# For each piece of data, its copy on a cluster, which Dask frees when the data is dropped here.
_SCATTERED: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()


class _Cluster(_Processes):
    """Dask itself redoes the task of a worker that died, and gives up after a few deaths."""

    def __init__(self, client: Any, work: Work, backlog: Backlog) -> None:
        super().__init__(client, work, backlog)
        self.share, self.resends = 1, 0
        self.submitter = client.get_executor(pure=False)
        self.batch: Any = None

    def _scattered(self, known: Any, content: Callable[[], bytes]) -> Any:
        if known is not None and known.client is self.executor and known.status == "finished":
            return known
        return self.executor.scatter([content()], broadcast=True, hash=False)[0]

    def submit(self, units: list[Unit], lacking: Sequence[str] = ()) -> futures.Future[Any]:
        data, batch = self.contents().values()
        shared = _SCATTERED[self.work.data] = self._scattered(_SCATTERED.get(self.work.data), data)
        self.batch = self._scattered(self.batch, batch)
        self.parcels.drop_data()
        future: futures.Future[Any] = self.submitter.submit(self.task(units), shared, self.batch)
        return future

    def received(self, units: list[Unit], outcome: Any) -> None:
        self.resends = 0
        super().received(units, outcome)

    def lost(self, units: list[Unit], error: BaseException) -> None:
        from distributed import KilledWorker

        if isinstance(error, futures.CancelledError):
            self._send_again(units)
        elif not isinstance(error, KilledWorker):
            raise error
        elif len(units) > 1:
            self.backlog.retries.extend(units)
        else:
            died = WorkerError(f"Every Dask worker that tried this died. {error}")
            settle(
                Loss(died, UNKNOWN_STAGE, units[0].numbers, ""), units[0], self.work, self.backlog
            )

    def _send_again(self, units: list[Unit]) -> None:
        """Dask cancels a task when the last copy of its data dies with a worker."""
        self.resends += 1
        if self.resends > _MOST_RESENDS * self.width:
            raise WorkerError("The Dask cluster keeps losing the data. Is it still running?")
        self.backlog.retries.extend(units)


def run_on(executor: Any, work: Work, backlog: Backlog) -> None:
    """Work through the backlog. What a broken executor could not do is left in it."""
    threads = isinstance(executor, futures.ThreadPoolExecutor)
    driver = _Cluster if is_dask(executor) else _Threads if threads else _Processes
    driver(executor, work, backlog).run()
