"""The keywords that every resampling function takes."""

import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from numbers import Integral
from typing import Any, TypedDict

from attrs import field, frozen

from foldwise.core.checks import Positive
from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError
from foldwise.core.protocols import Model
from foldwise.core.values import snapshot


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
    eval_time: float | Sequence[float] | None


def is_executor(workers: object) -> bool:
    """A `concurrent.futures.Executor`, a Dask client, or anything else that takes tasks."""
    return hasattr(workers, "submit") and not isinstance(workers, type)


def _checked_workers(workers: Any) -> Any:
    if isinstance(workers, Integral) and not isinstance(workers, bool) and int(workers) >= 1:
        return int(workers)
    if is_executor(workers) or (isinstance(workers, str) and workers == "auto"):
        return workers
    raise ArgumentError(
        '`workers` must be "auto", a count of at least 1, a concurrent.futures.Executor or a Dask '
        f"Client, but got {brief(workers)}."
    )


@frozen
class Control:
    """How a run goes. Only `seed`, `fallback` and `eval_time` can change its numbers.

    An `isolated` run fits in another process even with one worker, as a run with a timeout does.
    """

    save_pred: bool | None = None
    extract: Callable[..., Any] | None = None
    seed: int = 0
    workers: Any = field(default="auto", converter=_checked_workers)
    progress: bool | None = None
    fallback: Model | None = None
    timeout: float | None = None
    store: str | os.PathLike[str] | None = None
    version: str | int | None = None
    eval_time: float | Sequence[float] | None = field(default=None, converter=snapshot)
    isolated: bool = False

    def __attrs_post_init__(self) -> None:
        if self.timeout is not None and is_executor(self.workers):
            raise ArgumentError(
                "`timeout` stops a fit by killing its process, which cannot be done to an "
                "executor's. Give `workers` as a count, or leave out `timeout`."
            )


# The control of the run that is fitting right now, which a search inside that fit inherits.
ENCLOSING: ContextVar[Control | None] = ContextVar("enclosing_control", default=None)


def inner_control(own: ControlOptions) -> Control:
    """The control for a search that runs inside a fit: its own options over the enclosing run's."""
    outer = ENCLOSING.get()
    if outer is None:
        return Control(**own)
    inherited: ControlOptions = {
        "fallback": outer.fallback,
        "timeout": outer.timeout,
        "store": outer.store,
        "version": outer.version,
    }
    options: ControlOptions = {**inherited, **own, "progress": False}
    if outer.workers != "auto":
        unfit = options["timeout"] is not None and is_executor(outer.workers)
        options["workers"] = 1 if unfit else outer.workers
    return Control(**options, isolated=outer.isolated)
