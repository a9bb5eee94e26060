"""Collecting the warnings of a fit, also when fits run on several threads."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

_HEARD: ContextVar[list[str] | None] = ContextVar("heard_warnings", default=None)
# These are for the authors of libraries, and say nothing about a fit.
_NOT_NOTES = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


class _Hook:
    """The process has one warning hook, so the first listener sets it and the last restores it."""

    def __init__(self) -> None:
        self.lock, self.listeners, self.undo = threading.Lock(), 0, ExitStack()
        self.show = warnings.showwarning

    def __enter__(self) -> None:
        with self.lock:
            if not self.listeners:
                self.show = warnings.showwarning
                self.undo.enter_context(warnings.catch_warnings(action="always"))
                warnings.showwarning = self.route
            self.listeners += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.listeners -= 1
            if not self.listeners:
                self.undo.close()

    def route(self, message: Warning | str, category: type[Warning], *args: Any, **kw: Any) -> None:
        heard = _HEARD.get()
        if heard is None:
            self.show(message, category, *args, **kw)
        elif not issubclass(category, _NOT_NOTES):
            ours = category.__module__.startswith("foldwise")
            heard.append(str(message) if ours else f"{category.__name__}: {message}")


# Holding this around many fits spares each of them the setting of the hook.
HOOK = _Hook()


@contextmanager
def listening(heard: list[str]) -> Iterator[None]:
    """Add the text of each warning raised inside to `heard`, in place of showing it."""
    token = _HEARD.set(heard)
    try:
        with HOOK:
            yield
    finally:
        _HEARD.reset(token)
