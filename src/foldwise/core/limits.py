"""Sizes that are refused at once, before they can exhaust the machine."""

import functools
import os
import sys
from pathlib import Path

MOST_CANDIDATES = 1_000_000
MOST_FORMULA_TERMS = 100_000
# Engines copy their matrix at least once, and the data and other programs need room too.
_SHARE_OF_MEMORY = 1 / 3
_ASSUMED_ON_WINDOWS = 32 * 2**30


@functools.cache
def memory_limit() -> int:
    """Bytes that this process could have: the machine's, the container's or the shell's limit."""
    if sys.platform == "win32":
        return _ASSUMED_ON_WINDOWS
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (text := container.read_text().strip()).isdigit():
        limits.append(int(text))
    return min(limit for limit in limits if limit > 0)


def check_matrix_fits(height: int, width: int) -> None:
    """Raise `MemoryError`, with the size in words, for a matrix of floats that is too large."""
    size, allowed = 8 * height * width, memory_limit() * _SHARE_OF_MEMORY
    if size > allowed:
        raise MemoryError(
            f"a matrix of {height:,} rows by {width:,} columns ({size / 1e9:,.1f} GB, where "
            f"{allowed / 1e9:,.1f} GB would fit in memory)"
        )
