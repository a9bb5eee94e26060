"""The workers of one run: feeding them, hearing from them, and replacing those that are lost."""

import contextlib
import pickle
import signal
import sys
import time
from collections.abc import Sequence
from typing import Any

from attrs import evolve

from foldwise.evaluate.running.backlog import Backlog
from foldwise.evaluate.running.losses import Loss, WorkerError, settle
from foldwise.evaluate.running.parcels import Parcels
from foldwise.evaluate.running.pool import POOL, Worker
from foldwise.evaluate.running.serving import Surroundings
from foldwise.evaluate.running.shipping import CannotTravel
from foldwise.evaluate.running.work import Unit

TICK = 0.01
_ENGINES = ("scipy", "sklearn", "xgboost", "lightgbm", "sksurv")
_MOST_FALSE_STARTS = 3


def _engine_modules() -> set[str]:
    """What the fits so far have imported, which a worker does well to import before it has one."""
    names = (name for name in list(sys.modules) if name.startswith(_ENGINES))
    return {"threadpoolctl", *(n for n in names if n.count(".") < 2 and "._" not in n)}


def _how_it_ended(code: int) -> str:
    if code >= 0:
        return f"It exited with code {code}."
    advice = ", as happens when memory runs out" if -code == getattr(signal, "SIGKILL", 0) else ""
    return f"It was ended by signal {-code} ({signal.strsignal(-code)}){advice}."


class Crew:
    """`width` is how many work on the backlog, and `share` the threads that each may use.

    A crew that is `helping` works beside the calling thread. Its workers warm up before they take
    any work, and what they cannot send back is refused, so that the caller can do it.
    """

    def __init__(
        self,
        parcels: Parcels,
        backlog: Backlog,
        width: int,
        share: int,
        *,
        timeout: float | None = None,
        helping: bool = False,
    ) -> None:
        self.parcels, self.work, self.backlog = parcels, parcels.work, backlog
        self.width, self.share, self.timeout, self.helping = width, share, timeout, helping
        self.tasks: dict[Worker, list[Unit]] = {}
        self.modules = _engine_modules() if helping else set()
        self.surroundings = Surroundings()
        # Once an inner fit has killed a worker, the next outer split is likely to have one too.
        self.isolating = timeout is not None
        self.false_starts = 0

    def add(self, worker: Worker | None) -> bool:
        if worker is not None:
            self.tasks[worker] = []
        return worker is not None

    @property
    def busy(self) -> bool:
        return any(self.tasks.values())

    def step(self, also: Sequence[Any] = ()) -> None:
        """Give orders, and wait a moment for replies or for one of `also` to be readable."""
        from multiprocessing.connection import wait

        for worker in list(self.tasks):
            if worker.owes is None:
                self._give_orders(worker)
        if all(worker.data == self.parcels.token for worker in self.tasks):
            self.parcels.drop_data()
        ready = wait([*(worker.connection for worker in self.tasks), *also], TICK)
        for worker in list(self.tasks):
            if worker.connection in ready or not worker.process.is_alive():
                self._hear(worker)
            elif self.timeout and worker.status.elapsed(time.monotonic()) > self.timeout:
                self._time_out(worker)

    def _give_orders(self, worker: Worker) -> None:
        parcels = self.parcels
        # A worker that has died is found out by its closed pipe.
        with contextlib.suppress(ConnectionError):
            if not self.backlog.spare:
                del self.tasks[worker]
                POOL.release(worker)
            elif cold := self.modules - worker.modules:
                worker.modules |= cold
                worker.order("warm", sorted(cold))
            elif worker.batch != parcels.batch.token:
                data = None if worker.data == parcels.token else parcels.data()
                worker.data, worker.batch = parcels.token, parcels.batch.token
                worker.order(
                    "load", data, parcels.batch.content, self.surroundings, not self.helping
                )
            elif units := self.backlog.take(self.width):
                self.isolating |= units[0].isolated
                self.tasks[worker] = [evolve(unit, isolated=self.isolating) for unit in units]
                worker.order("run", self.tasks[worker], self.share)

    def _hear(self, worker: Worker) -> None:
        alive = worker.process.is_alive()
        if not self._drain(worker) or not alive:
            worker.process.join(1)
            worker.stop()
            ending = _how_it_ended(worker.process.exitcode)
            self._lose(worker, WorkerError(f"The worker process died. {ending}"))

    def _drain(self, worker: Worker) -> bool:
        """Take in all that it has sent. False if its pipe has closed."""
        while True:
            try:
                if not worker.connection.poll():
                    return True
                kind, content = worker.connection.recv()
            except EOFError, OSError:
                return False
            self._take_in(worker, kind, content)

    def _take_in(self, worker: Worker, kind: str, content: Any) -> None:
        if kind == "cells":
            for cell in returned_cells(content):
                self.backlog.deliver(cell)
            return
        if kind == "unsendable":
            raise CannotTravel(content)
        ours, worker.owes = worker.batch == self.parcels.batch.token, None
        if kind == "interrupted":
            raise KeyboardInterrupt
        if kind == "refused":
            worker.data = worker.batch = ""
            if ours:
                raise CannotTravel(content)
        elif self.tasks[worker]:
            self.tasks[worker], self.false_starts = [], 0
            self.backlog.learn(content)

    def _time_out(self, worker: Worker) -> None:
        late = worker.status.doing()
        worker.stop(gently=True)
        self._drain(worker)
        error = TimeoutError(f"It took longer than timeout={self.timeout:g} seconds.")
        # It may have moved on in the last instant, and then what it was doing is not to blame.
        self._lose(worker, error, blame=worker.status.doing() == late)

    def _lose(self, worker: Worker, error: Exception, *, blame: bool = True) -> None:
        units, doing = self.tasks.pop(worker), worker.status.doing()
        trace = worker.status.last_words()
        POOL.dismiss(worker)
        if units and doing and blame:
            self.false_starts = 0
            loss = Loss(error, doing.location, doing.candidates, trace)
            settle(loss, units.pop(doing.unit), self.work, self.backlog)
        else:
            self.false_starts += 1
        self.backlog.put_back(units)
        if self.false_starts >= _MOST_FALSE_STARTS * self.width:
            raise CannotTravel(
                f"Workers keep dying before they fit anything. {error} Pass workers=1 and no "
                f"timeout to stay in this process.\n{trace}".strip()
            )

    def finish(self, size: int, threads: int) -> None:
        """Work with up to `size` workers until the backlog is empty."""
        while self.busy or self.backlog.spare:
            while len(self.tasks) < min(
                size, self.backlog.spare + sum(map(bool, self.tasks.values()))
            ):
                self.add(POOL.hire(threads))
            self.step()

    def disband(self, *, abruptly: bool) -> None:
        """Kill the workers that are fitting, and leave the others warm.

        After an interrupt (`abruptly`), a message may be half sent, so none is kept that owes one.
        """
        while self.tasks:
            worker, units = self.tasks.popitem()
            if units or (abruptly and worker.owes):
                POOL.dismiss(worker)
                self.backlog.put_back(units)
            else:
                POOL.release(worker)


def returned_cells(content: bytes) -> Any:
    try:
        return pickle.loads(content)
    except Exception as error:
        raise CannotTravel(
            f"What a worker sent back cannot be unpickled: {type(error).__name__}: {error}. "
            "Return plain values, or pass workers=1."
        ) from error
