"""How many threads engines, BLAS and OpenMP get while work runs."""

import sys
import threading
from contextvars import ContextVar
from typing import Any

from foldwise.core.threads import THREAD_SHARE

# Set while a worker or an executor runs a task, where "auto" has no spare cores to look for.
ON_WORKER: ContextVar[bool] = ContextVar("on_worker", default=False)


class _Libraries:
    """The loaded thread pools. BLAS has one setting a process, so the last user restores it."""

    def __init__(self) -> None:
        self.lock, self.users, self.departures = threading.Lock(), 0, 0
        self.modules = 0
        self.found: list[Any] = []
        self.originals: dict[str, int] = {}

    def loaded(self) -> list[Any]:
        if self.modules != len(sys.modules):
            from threadpoolctl import ThreadpoolController

            self.modules = len(sys.modules)
            self.found = ThreadpoolController().lib_controllers
        for library in self.found:
            if library.filepath not in self.originals:
                self.originals[library.filepath] = library.num_threads
        return self.found

    def leave(self) -> None:
        self.users, self.departures = self.users - 1, self.departures + 1
        if not self.users:
            for library in self.found:
                if library.filepath in self.originals:
                    library.set_num_threads(self.originals[library.filepath])
            self.originals.clear()


_LIBRARIES = _Libraries()


class Budget:
    """Keeps this thread's work within `share` cores (None for all), and never raises a limit.

    BLAS sums in another order on more threads. So on `small` data, where more would gain little,
    it has one, and answers are the same to the last bit wherever they are computed.
    """

    def __init__(self, small: bool, share: int | None) -> None:
        self.small, self.share = small, share
        # Holds back code that takes every core unasked, when processes would use them better.
        self.one_openmp_thread = False
        self._applied: tuple[Any, ...] = ()

    def __enter__(self) -> Budget:
        self._token = THREAD_SHARE.set(self.share)
        with _LIBRARIES.lock:
            _LIBRARIES.users += 1
        return self

    def __exit__(self, *exception: object) -> None:
        with _LIBRARIES.lock:
            _LIBRARIES.leave()
        THREAD_SHARE.reset(self._token)

    def apply(self) -> None:
        """Call before each piece of work: the last one may have loaded another library."""
        state = self.share, self.one_openmp_thread, len(sys.modules), _LIBRARIES.departures
        if state == self._applied:
            return
        self._applied = state
        THREAD_SHARE.set(self.share)
        with _LIBRARIES.lock:
            for library in _LIBRARIES.loaded():
                alone = self.small if library.user_api == "blas" else self.one_openmp_thread
                most = _LIBRARIES.originals[library.filepath]
                library.set_num_threads(1 if alone else min(self.share or most, most))
