"""How many threads an engine may use here. A worker is given its share of the cores."""

import functools
from contextvars import ContextVar

THREAD_SHARE: ContextVar[int | None] = ContextVar("thread_share", default=None)


@functools.cache
def usable_cores() -> int:
    """The cores that this process may use, within affinity masks and container limits."""
    from joblib import cpu_count

    return int(cpu_count())


def available_threads() -> int:
    return THREAD_SHARE.get() or usable_cores()
