"""One progress bar for a whole run, however many batches and inner searches it has."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from foldwise.evaluate.running.budget import ON_WORKER

_A_MOMENT = 1.5


def _is_watched() -> bool:
    stream = sys.stderr
    in_notebook = type(stream).__module__.startswith("ipykernel")
    return stream is not None and (in_notebook or stream.isatty())


class _Bar:
    def __init__(self) -> None:
        self.lock, self.start = threading.Lock(), time.time()
        self.done = self.total = 0
        self.shown: Any = None
        self.timer: threading.Timer | None = None
        self.closed = False

    def expect(self, count: int, forced: bool) -> None:
        self.total += count
        if forced:
            self.show(leave=True)
        elif self.timer is None:
            self.timer = threading.Timer(_A_MOMENT, self.show)
            self.timer.daemon = True
            self.timer.start()

    def show(self, leave: bool = False) -> None:
        from tqdm import tqdm

        with self.lock:
            if self.shown is None and not self.closed:
                self.shown = tqdm(
                    total=self.total, unit="fit", leave=leave, miniters=1, smoothing=0
                )
                self.shown.start_t, self.shown.n = self.start, self.done
                self.shown.refresh()

    def advance(self) -> None:
        with self.lock:
            self.done += 1
            if self.shown is not None:
                self.shown.total = self.total
                self.shown.update()

    def close(self) -> None:
        if self.timer:
            self.timer.cancel()
        with self.lock:
            self.closed = True
            if self.shown is not None:
                self.shown.close()


_BAR: ContextVar[_Bar | None] = ContextVar("progress_bar", default=None)
_COUNTING: ContextVar[bool] = ContextVar("counting_progress", default=False)


@contextlib.contextmanager
def one_bar() -> Iterator[_Bar]:
    """All that is counted inside goes on one bar."""
    if (bar := _BAR.get()) is not None:
        yield bar
        return
    with contextlib.closing(_Bar()) as bar:
        token = _BAR.set(bar)
        try:
            yield bar
        finally:
            _BAR.reset(token)


@contextlib.contextmanager
def counting(total: int, progress: bool | None) -> Iterator[Callable[[], None]]:
    """Gives the function to call for each of `total` fits. Runs inside those are not counted."""
    inner = _COUNTING.get() or ON_WORKER.get()
    token = _COUNTING.set(True)
    try:
        with one_bar() as bar:
            if inner or not (_is_watched() if progress is None else progress):
                yield lambda: None
            else:
                bar.expect(total, forced=bool(progress))
                yield bar.advance
    finally:
        _COUNTING.reset(token)
