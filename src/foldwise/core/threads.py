"""How many threads an engine may use here. A worker is given its share of the cores."""

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from typing import Any

THREAD_SHARE: ContextVar[int | None] = ContextVar("thread_share", default=None)
# A pass over this many values takes long enough to pay for starting threads.
_CELLS_WORTH_THREADS = 2_000_000


@functools.cache
def usable_cores() -> int:
    """The cores that this process may use, within affinity masks and container limits."""
    from joblib import cpu_count

    return int(cpu_count())


def available_threads() -> int:
    return THREAD_SHARE.get() or usable_cores()


def threads_for(work: int, worthwhile: int = _CELLS_WORTH_THREADS) -> int:
    """One thread, unless there is enough work to pay for starting more."""
    return available_threads() if work >= worthwhile else 1


def on_threads[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, in order, for work that spends its time outside Python, such as on long columns."""
    return map(work, items) if threads == 1 else _pooled(work, items, threads)


def _pooled[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    # The caller's context says where warnings go, and how numpy treats a division by zero.
    context = copy_context()
    context.run(THREAD_SHARE.set, 1)
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(lambda item: context.copy().run(work, item), items)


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
