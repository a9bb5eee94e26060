"""How many threads an engine may use here. A worker is given its share of the cores."""

import functools
import importlib
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

THREAD_SHARE: ContextVar[int | None] = ContextVar("thread_share", default=None)


@functools.cache
def usable_cores() -> int:
    """The cores that this process may use, within affinity masks and container limits."""
    from joblib import cpu_count

    return int(cpu_count())


def available_threads() -> int:
    return THREAD_SHARE.get() or usable_cores()


@functools.cache
def _pools(api: str, after: str) -> Any:
    from threadpoolctl import ThreadpoolController

    importlib.import_module(after)
    return ThreadpoolController().select(user_api=api)


def thread_limit(api: str, threads: int, after: str = "sklearn") -> AbstractContextManager[Any]:
    """Lower the threads of the "blas" or "openmp" libraries that importing `after` loads."""
    pools = _pools(api, after)
    allowed = min([threads, *(pool.num_threads for pool in pools.lib_controllers)])
    limit: AbstractContextManager[Any] = pools.limit(limits=allowed)
    return limit
