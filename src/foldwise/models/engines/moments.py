"""Means and cross-products of a table, a block of rows at a time, with no full float matrix."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from attrs import frozen

from foldwise.core.errors import DataError
from foldwise.core.threads import on_threads, thread_limit, threads_for
from foldwise.core.values import Array, Floats

T = TypeVar("T")

# A block stays in the processor's cache, yet is long enough to repay a slice of every column.
_BLOCK_CELLS = 2**19
_FEWEST_BLOCK_ROWS = 2048
_MANY_BLOCKS = 4
# A spread below this share of a column's mean is rounding error.
ROUNDING = 1e-12


def by_blocks(
    work: Callable[[slice, Floats], T], columns: Sequence[Array], height: int
) -> Iterator[T]:
    """`work` on each run of rows, which it is given with a new array of (columns, rows)."""
    step = max(_BLOCK_CELLS // max(len(columns), 1), _FEWEST_BLOCK_ROWS)

    def run(start: int) -> T:
        rows = slice(start, min(start + step, height))
        parts = columns if height <= step else [column[rows] for column in columns]
        return work(rows, np.array(parts, dtype=np.float64).reshape(len(parts), rows.stop - start))

    starts = range(0, height, step)
    if len(starts) < _MANY_BLOCKS:
        yield from map(run, starts)
        return
    # BLAS's own threads meet at every block, which takes ten times as long on a busy machine.
    with thread_limit("blas", 1, after="numpy"):
        yield from on_threads(run, starts, threads_for(height * len(columns)))


@frozen(eq=False)
class Moments:
    """The total weight, the weighted means, and the weighted cross-products about them."""

    total: float
    means: Floats
    gram: Floats

    @classmethod
    def of(cls, columns: Sequence[Array], weights: Floats | None) -> "Moments":
        """Each block is centred on its own means, so that large offsets cost no digits."""
        height = len(columns[0])
        if weights is None and height <= _FEWEST_BLOCK_ROWS:
            return cls._of_block(np.array(columns, dtype=np.float64), None)

        def of_block(rows: slice, block: Floats) -> Moments | None:
            own = None if weights is None else weights[rows]
            return cls._of_block(block, own) if own is None or own.any() else None

        totals, centres = [], []
        gram = np.zeros((len(columns), len(columns)))
        for part in filter(None, by_blocks(of_block, columns, height)):
            totals.append(part.total)
            centres.append(part.means)
            gram += part.gram
        if not totals:
            raise DataError("No training row has a case weight above 0.")
        if len(totals) == 1:
            return cls(totals[0], centres[0], gram)
        between = np.array(centres).T
        total, means = centre_block(between, np.array(totals))
        return cls(total, means, gram + between @ between.T)

    @classmethod
    def _of_block(cls, block: Floats, weights: Floats | None) -> "Moments":
        return cls(*centre_block(block, weights), block @ block.T)


def centre_block(block: Floats, weights: Floats | None) -> tuple[float, Floats]:
    """Centre (columns, rows) in place and weigh it by root weights. Gives the total and means."""
    total = block.shape[1] if weights is None else float(weights.sum())
    means = (np.add.reduce(block, 1) if weights is None else block @ weights) / total
    block -= means[:, None]
    if weights is not None:
        block *= np.sqrt(weights)
    return total, means


def spreads(variances: Floats, means: Floats) -> Floats:
    """Standard deviations, exactly 0 for the columns that are constant but for rounding."""
    if not np.isfinite(variances).all():
        raise DataError(
            "A column holds numbers too large to square. Rescale it, as step_log() does."
        )
    deviations = np.sqrt(variances)
    return np.where(deviations > ROUNDING * np.abs(means), deviations, 0.0)
