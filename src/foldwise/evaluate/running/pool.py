"""Worker processes, started by loky (never a fork) and kept warm from one call to the next.

Each has a pipe of its own, where an executor's share one queue. So one can die or be killed while
the others go on, and its work is known.
"""

import os
import signal
import threading
from typing import Any

from foldwise.evaluate.running.serving import THREAD_VARIABLES, serve
from foldwise.evaluate.running.status import Status

_SECONDS_FOR_LAST_WORDS = 1.0


def _environment(threads: int) -> dict[str, str]:
    """These must be set before the libraries load. A user's lower limit stands."""
    given = {name: os.environ.get(name, "") for name in THREAD_VARIABLES}
    return {
        name: str(min(threads, int(limit) or threads) if limit.isdigit() else threads)
        for name, limit in given.items()
    }


class Worker:
    """`owes` is the order that it has not answered yet. `data` and `batch` are parcels' tokens."""

    def __init__(self, threads: int) -> None:
        import joblib

        context = joblib.externals.loky.backend.get_context("loky")
        self.threads, self.status = threads, Status.create()
        self.connection, theirs = context.Pipe()
        self.process = context.Process(
            target=serve, args=(theirs, self.status.path), daemon=True, env=_environment(threads)
        )
        self.process.start()
        theirs.close()
        self.owes: str | None = None
        self.modules: set[str] = set()
        self.data = self.batch = ""

    def order(self, order: str, *arguments: Any) -> None:
        self.owes = order
        self.connection.send((order, *arguments))

    def stop(self, *, gently: bool = False) -> None:
        """`gently` leaves it a moment to write down where it was."""
        if gently:
            self.process.terminate()
            self.process.join(_SECONDS_FOR_LAST_WORDS)
        if self.process.is_alive():
            os.kill(self.process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        self.process.join()

    def close(self) -> None:
        self.stop()
        self.connection.close()
        self.status.close()


class Pool:
    """`hired` counts the workers that runs are using now."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.lock, self.hired = threading.Lock(), 0
        self.idle: list[Worker] = []

    def hire(self, threads: int, *, start: bool = True, most: int | None = None) -> Worker | None:
        """A warm worker, or if `start` a new one. None if `most` are hired already."""
        with self.lock:
            if most is not None and self.hired >= most:
                return None
            for ended in [worker for worker in self.idle if not worker.process.is_alive()]:
                self.idle.remove(ended)
                ended.close()
            suited = [worker for worker in self.idle if worker.threads == threads]
            if suited:
                worker = max(reversed(suited), key=lambda worker: worker.owes is None)
                self.idle.remove(worker)
            elif start:
                worker = Worker(threads)
            else:
                return None
            self.hired += 1
            return worker

    def release(self, worker: Worker) -> None:
        with self.lock:
            self.hired -= 1
            self.idle.append(worker)

    def dismiss(self, worker: Worker) -> None:
        with self.lock:
            self.hired -= 1
        worker.close()


POOL = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.forget)
