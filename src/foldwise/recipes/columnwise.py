"""Arithmetic on numeric columns: in blocks that stay in the cache, and on threads if long."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from foldwise.core.threads import on_threads, threads_for
from foldwise.core.values import Floats, read_only

_CELLS_AT_ONCE = 2**16
_SMALLEST_SQUARE = 1e-280


def blocks(count: int, cells_each: int) -> Iterator[slice]:
    """Runs of `count` rows or columns: many if they are short, and one at a time if long."""
    size = max(_CELLS_AT_ONCE // max(cells_each, 1), 1)
    return (slice(start, start + size) for start in range(0, count, size))


def each[T, R](work: Callable[[T], R], parts: Iterable[T], height: int) -> list[R]:
    """What `work` gives for each column or block. It must not warn, as it may run on a thread."""
    parts = list(parts)
    return list(on_threads(work, parts, threads_for(height * len(parts)) if parts[1:] else 1))


def standardize(x: Floats, center: Floats | None, spread: Floats | None) -> Floats:
    """Centre and scale the columns of `x` in place. One whose spread is 0 becomes 0."""
    if center is not None:
        x -= center
    if spread is not None and (spread != 1).any():
        x /= np.where(spread == 0, np.inf, spread)
    return x


def moments(x: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and sample standard deviation, leaving missing values out.

    It leaves `x` centred, with 0 where a value was missing. A constant column has exactly its value
    and 0, and an empty one NaN and 0.
    """
    gaps = np.isnan(x) if np.isnan(x.sum()) else None
    count = len(x) if gaps is None else len(x) - gaps.sum(axis=0)
    # Measuring from a value of the column itself leaves no rounding error in a constant one.
    anchor = x[0].copy() if gaps is None else np.fmax.reduce(x, axis=0)
    x -= anchor
    if gaps is not None:
        x[gaps] = 0
    shift = x.sum(axis=0) / np.maximum(count, 1)
    x -= shift
    if gaps is not None:
        x[gaps] = 0
    sd = _lengths(x) / np.sqrt(np.maximum(count - 1, 1))
    return read_only(anchor + shift), read_only(sd)


def _lengths(x: Floats) -> Floats:
    """Each column's Euclidean length, also where its squares are beyond what a float can hold."""
    squares = np.einsum("ij,ij->j", x, x)
    lengths = np.sqrt(squares)
    for j in np.flatnonzero((squares == np.inf) | (squares < _SMALLEST_SQUARE)):
        lengths[j] = np.hypot.reduce(x[:, j], initial=0) if x[:, j].any() else 0
    return np.asarray(lengths)


def mean(x: Floats) -> float:
    """The mean, which for equal values is exactly theirs.

    An imputed value that was off by rounding would make a constant column vary, and scaling would
    then blow that up.
    """
    return float(x[0] if x[0] == x[-1] and (x == x[0]).all() else x.mean())
