"""The life of a worker process.

It answers each order with "done", "refused" or "interrupted", after any number of "cells".
"""

import contextlib
import faulthandler
import gc
import importlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from attrs import field, frozen

from foldwise.evaluate.cells import Candidates, Cell
from foldwise.evaluate.running.costs import Cost, Stopwatch
from foldwise.evaluate.running.shipping import CannotTravel, Opened, Returner, unpack
from foldwise.evaluate.running.status import Status
from foldwise.evaluate.running.task import run_task
from foldwise.evaluate.running.work import Unit, Work
from foldwise.evaluate.usercode import is_users

THREAD_VARIABLES = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS", "LOKY_MAX_CPU_COUNT",
)  # fmt: skip
_IDLE_SECONDS = 300
_TICK = 0.05
_WORTH_A_MESSAGE = 0.01


@frozen
class Surroundings:
    """What a warm worker takes over from the caller, where it may have changed."""

    directory: str = field(factory=os.getcwd)
    path: list[str] = field(factory=lambda: list(sys.path))
    environment: dict[str, str] = field(factory=lambda: dict(os.environ))

    def adopt(self) -> None:
        os.chdir(self.directory)
        sys.path[:] = self.path
        own = {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
        wanted = self.environment | own
        if wanted != dict(os.environ):
            os.environ.clear()
            os.environ.update(wanted)


def _modified(file: str) -> int | None:
    return Path(file).stat().st_mtime_ns if Path(file).exists() else None


class _UsersModules:
    """Those that a fit imported here. After an edit they must be imported again."""

    def __init__(self) -> None:
        self.seen = set(sys.modules)
        self.files: dict[str, tuple[str, int | None]] = {}

    def note(self) -> None:
        new = sys.modules.keys() - self.seen if len(sys.modules) != len(self.seen) else set()
        self.seen |= new
        for name in filter(lambda name: is_users(sys.modules[name]), new):
            if (file := vars(sys.modules[name]).get("__file__") or "").endswith(".py"):
                self.files[name] = file, _modified(file)

    def forget_if_edited(self) -> None:
        if any(_modified(file) != then for file, then in self.files.values()):
            for name in self.files:
                sys.modules.pop(name, None)
            self.seen, self.files = set(sys.modules), {}
        importlib.invalidate_caches()


class _Server:
    data: Opened | None = None
    work: Work | None = None

    def __init__(self, connection: Any, status: Status) -> None:
        self.connection, self.status, self.stopwatch = connection, status, Stopwatch()
        self.finished: list[Cell] = []
        self.modules = _UsersModules()

    def guard(self, parent: int) -> None:
        """Keep imports off the clock, and do not outlive a caller that was killed."""
        while os.getppid() == parent:
            time.sleep(_TICK)
            self.stopwatch.tick()
            self.status.excuse(self.stopwatch.excused)
        os._exit(1)

    def obey(self) -> None:
        while self.connection.poll(_IDLE_SECONDS):
            try:
                order, *arguments = self.connection.recv()
            except EOFError, ConnectionError:
                return
            reply: tuple[str, Any]
            try:
                reply = "done", getattr(self, order)(*arguments)
            except CannotTravel as error:
                reply = "refused", str(error)
            except KeyboardInterrupt:
                self.send_finished()
                reply = "interrupted", None
            del arguments
            self.modules.note()
            self.status.rest()
            print(end="", flush=True)  # what a fit printed
            self.connection.send(reply)

    def warm(self, modules: Sequence[str]) -> None:
        for module in modules:
            with contextlib.suppress(Exception):
                importlib.import_module(module)
        # Or else each full collection walks all that the libraries hold, for a tenth of a second.
        gc.freeze()

    def load(self, data: bytes | None, batch: bytes, where: Surroundings, lenient: bool) -> None:
        where.adopt()
        self.modules.forget_if_edited()
        self.work = None
        try:
            if data is not None:
                self.data = None  # never two at once
                self.data = unpack(data)
            assert self.data is not None
            opened = unpack(batch)
        except Exception as error:
            raise CannotTravel(
                f"A worker could not unpickle its work: {type(error).__name__}: {error}. "
                "Pass workers=1 and no timeout to stay in this process."
            ) from error
        self.work = opened.value(self.data.value)
        self.returner = Returner(self.data, opened, lenient=lenient)

    def run(self, units: Sequence[Unit], share: int) -> Cost | None:
        assert self.work is not None
        self.finished.clear()
        keep, now = self.finished.append, self.stopwatch.now
        cost = run_task(self.work, units, share, keep, self.announce, now)
        self.send_finished()
        return cost

    def announce(self, unit: int, location: str, candidates: Candidates) -> None:
        # Each message interrupts the caller's own fit, which costs more than a cheap cell is worth.
        if sum(cell.seconds for cell in self.finished) > _WORTH_A_MESSAGE:
            self.send_finished()
        self.status.begin(unit, location, [n for n, _ in candidates], self.stopwatch.now())

    def send_finished(self) -> None:
        if self.finished:
            self.status.rest()
            try:
                content = self.returner.dumps(self.finished)
            except CannotTravel as error:
                # Raised from here, it would be taken for the failure of the next fit.
                self.connection.send(("unsendable", str(error)))
            else:
                self.connection.send(("cells", content))
            self.finished.clear()


_SERVING: list[_Server] = []


@contextlib.contextmanager
def off_the_clock() -> Iterator[None]:
    """While a worker waits for workers of its own, `timeout` is for their fits."""
    for server in _SERVING:
        server.status.pause(True, server.stopwatch.now())
    try:
        yield
    finally:
        for server in _SERVING:
            server.status.pause(False, server.stopwatch.now())


def serve(connection: Any, status_path: str) -> None:
    import multiprocessing

    # Ctrl-C reaches the whole process group, and the caller decides what it stops.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A daemon ends with its caller, but could not start the workers of an inner search.
    multiprocessing.current_process().daemon = False
    status = Status(status_path)
    status.unlink()
    faulthandler.enable(status.file, all_threads=False)
    if sys.platform != "win32":
        faulthandler.register(signal.SIGTERM, status.file, all_threads=False, chain=True)
    server = _Server(connection, status)
    _SERVING.append(server)
    threading.Thread(target=server.guard, args=(os.getppid(),), daemon=True).start()
    code = 0
    try:
        server.obey()
    except BaseException as error:
        status.file.write(traceback.format_exc().encode())
        code = error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1
    # At once, since a thread that a fit left behind must not keep a finished worker alive.
    os._exit(code)
