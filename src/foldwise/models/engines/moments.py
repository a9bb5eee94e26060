"""Means and cross-products of a table, a block of rows at a time, with no full float matrix."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from attrs import frozen

from foldwise.core.errors import DataError
from foldwise.core.threads import on_threads, thread_limit, threads_for
from foldwise.core.values import Array, Floats

# A block stays in the processor's cache, yet is long enough to repay a slice of every column.
_BLOCK_CELLS = 2**19
_FEWEST_BLOCK_ROWS = 2048
_MANY_BLOCKS = 4
_FEWEST_TO_COUNT = 32
# A spread below this share of a column's mean is rounding error.
ROUNDING = 1e-12


def by_blocks[T](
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
    def of(cls, columns: Sequence[Array], weights: Floats | None) -> Moments:
        """Each block is centred on its own means, so that large offsets cost no digits."""
        height = len(columns[0])
        if weights is None and height <= _FEWEST_BLOCK_ROWS:
            return cls._of_block(np.array(columns, dtype=np.float64), None)
        binary = np.array([weights is None and _is_binary(column) for column in columns])
        if _FEWEST_TO_COUNT <= binary.sum() < len(columns):
            return cls._with_dummies(columns, binary)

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
    def _with_dummies(cls, columns: Sequence[Array], binary: Array) -> Moments:
        """The products of two dummies are counted as bits, which is several times faster."""
        height, order, count = len(columns[0]), np.argsort(~binary), int(binary.sum())
        ordered = [columns[j] for j in order]
        both = _joint_counts(ordered[:count])
        rough = np.array([column.mean() for column in ordered[count:]])

        def with_the_others(_: slice, block: Floats) -> Floats:
            block[count:-1] -= rough[:, None]
            return np.asarray(block @ block[count:-1].T)

        # The product with a column of ones is each column's sum.
        ones = np.broadcast_to(np.int8(1), height)
        products = functools.reduce(np.add, by_blocks(with_the_others, [*ordered, ones], height))
        gram, sums = np.empty((len(order),) * 2), np.append(both.diagonal(), products[-1])
        gram[:count, :count], gram[:, count:] = both, products[:-1]
        gram[count:, :count] = products[:count].T
        gram -= np.outer(sums, sums) / height
        means, back = sums / height + np.append(np.zeros(count), rough), np.argsort(order)
        return cls(height, means[back], gram[back][:, back])

    @classmethod
    def _of_block(cls, block: Floats, weights: Floats | None) -> Moments:
        return cls(*centre_block(block, weights), block @ block.T)


def _is_binary(column: Array) -> bool:
    return column.dtype == np.int8 and bool(column.view(np.uint8).max() <= 1)


def _joint_counts(columns: Sequence[Array]) -> Floats:
    """For each two columns of 0 and 1, the number of rows in which both are 1."""
    words = np.zeros((len(columns), -(-len(columns[0]) // 64)), np.uint64)
    for row, bits in zip(words.view(np.uint8), map(np.packbits, columns), strict=True):
        row[: len(bits)] = bits

    def with_later(i: int) -> Array:
        return np.asarray(np.bitwise_count(words[i] & words[i:]).sum(axis=1))

    counts = np.empty((len(words), len(words)))
    threads = threads_for(words.size * len(words))
    for i, row in enumerate(on_threads(with_later, range(len(words)), threads)):
        counts[i, i:] = counts[i:, i] = row
    return counts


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
