"""The keywords that every resampling function takes."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypedDict

from attrs import frozen

from foldwise.core.checks import Positive
from foldwise.core.protocols import Model


class ControlOptions(TypedDict, total=False):
    save_pred: bool | None
    extract: Callable[..., Any] | None
    seed: int
    workers: Any
    progress: bool | None
    fallback: Model | None
    timeout: Positive | None
    store: str | os.PathLike[str] | None
    version: str | int | None


@frozen
class Control:
    """How a run goes. Only `seed` and `fallback` can change its numbers."""

    save_pred: bool | None = None
    extract: Callable[..., Any] | None = None
    seed: int = 0
    workers: Any = "auto"
    progress: bool | None = None
    fallback: Model | None = None
    timeout: float | None = None
    store: str | os.PathLike[str] | None = None
    version: str | int | None = None


# The control of the run that is fitting right now, which a search inside that fit inherits.
ENCLOSING: ContextVar[Control | None] = ContextVar("enclosing_control", default=None)


def inner_control(own: ControlOptions) -> Control:
    """The control for a search that runs inside a fit: its own options over the enclosing run's."""
    outer = ENCLOSING.get()
    if outer is None:
        return Control(**own)
    inherited: ControlOptions = {
        "fallback": outer.fallback,
        "store": outer.store,
        "version": outer.version,
    }
    return Control(**{**inherited, **own, "workers": outer.workers, "progress": False})
