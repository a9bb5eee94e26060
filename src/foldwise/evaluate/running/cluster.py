"""Running on a Dask cluster."""

import concurrent.futures as futures
import contextlib
import time
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from foldwise.evaluate.running.backlog import Backlog
from foldwise.evaluate.running.executors import OnProcesses
from foldwise.evaluate.running.losses import UNKNOWN_STAGE, Loss, WorkerError, settle
from foldwise.evaluate.running.work import Numbers, Unit, Work

_MOST_STRIKES = 3
_SECONDS_BETWEEN_COUNTS = 1.0
# For each piece of data, its copy on a cluster, which Dask frees when the data is dropped here.
_SCATTERED: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def is_dask(workers: object) -> bool:
    return any(kind.__module__ == "distributed.client" for kind in type(workers).__mro__)


def threads_of(client: Any) -> int:
    return max(int(sum(client.nthreads().values())), 1)


def _fetched(remote: Any) -> futures.Future[Any]:
    """A Dask future as a standard one.

    Those of `client.get_executor()` never end if a result dies with its worker before it is
    fetched.
    """
    local: futures.Future[Any] = futures.Future()

    def fetch(done: Any) -> None:
        if local.set_running_or_notify_cancel():
            try:
                local.set_result(done.result())
            except BaseException as error:
                local.set_exception(error)

    local.add_done_callback(lambda _: local.cancelled() and remote.cancel())
    remote.add_done_callback(fetch)
    return local


class OnCluster(OnProcesses):
    """Dask redoes the task of a worker that died, and gives up after a few deaths.

    It also gives up on the tasks that only waited on those workers. So such tasks are tried again
    at the end, one at a time, before any is blamed.
    """

    def __init__(self, client: Any, width: int, work: Work, backlog: Backlog) -> None:
        super().__init__(client, width, work, backlog)
        self.share, self.counted = 1, time.monotonic()
        self.batch: Any = None
        self.strikes: Counter[tuple[int, Numbers]] = Counter()
        self.suspects: list[Unit] = []
        self.one_at_a_time = False

    def run(self) -> None:
        super().run()
        self.one_at_a_time = True
        self.strikes.clear()
        self.backlog.retries.extend(self.suspects)
        super().run()

    def capacity(self) -> int:
        """Workers come and go, as a batch queue grants them."""
        if time.monotonic() - self.counted > _SECONDS_BETWEEN_COUNTS:
            self.width, self.counted = threads_of(self.executor), time.monotonic()
        return 1 if self.one_at_a_time else self.width

    def submit(self, units: list[Unit], lacking: Sequence[str] = ()) -> futures.Future[Any]:
        data, batch = self.contents().values()
        shared = _SCATTERED[self.work.data] = self._scattered(_SCATTERED.get(self.work.data), data)
        self.batch = self._scattered(self.batch, batch)
        self.parcels.drop_data()
        return _fetched(self.executor.submit(self.task(units), shared, self.batch, pure=False))

    def _scattered(self, known: Any, content: Callable[[], bytes]) -> Any:
        client = self.executor
        if known is not None and known.client is client and known.status == "finished":
            return known
        for _ in range(_MOST_STRIKES):
            if not client.nthreads():
                # A task waits for a worker, and makes an adaptive cluster start one.
                client.submit(int, pure=False).result()
            with contextlib.suppress(OSError):  # a worker died just then
                return client.scatter([content()], broadcast=True, hash=False)[0]
        return client.scatter([content()], broadcast=True, hash=False)[0]

    def lost(self, units: list[Unit], error: BaseException) -> None:
        from distributed import KilledWorker

        # A task is cancelled when the last copy of its data dies with a worker.
        if not isinstance(error, KilledWorker | futures.CancelledError):
            raise error
        for unit in units:
            key = unit.split, unit.numbers
            self.strikes[key] += _MOST_STRIKES if isinstance(error, KilledWorker) else 1
            if self.strikes[key] < _MOST_STRIKES:
                self.backlog.retries.append(unit)
            elif not self.one_at_a_time:
                self.suspects.append(unit)
            else:
                del self.strikes[key]
                died = WorkerError(f"Every Dask worker that tried this died. {error}")
                settle(Loss(died, UNKNOWN_STAGE, unit.numbers, ""), unit, self.work, self.backlog)
