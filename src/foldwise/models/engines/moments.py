"""Means and cross-products of a table, a block of rows at a time, with no full float matrix."""

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from foldwise.core.errors import DataError
from foldwise.core.values import Array, Floats

# A block stays in the processor's cache, yet is long enough to repay a slice of every column.
_BLOCK_CELLS = 2**19
_FEWEST_BLOCK_ROWS = 2048
# A spread below this share of a column's mean is rounding error.
ROUNDING = 1e-12


def row_blocks(columns: Sequence[Array], height: int) -> Iterator[tuple[slice, Floats]]:
    """Runs of rows, each with a new array of (columns, rows)."""
    step = max(_BLOCK_CELLS // max(len(columns), 1), _FEWEST_BLOCK_ROWS)
    for start in range(0, height, step):
        rows = slice(start, min(start + step, height))
        parts = columns if height <= step else [column[rows] for column in columns]
        yield rows, np.array(parts, dtype=np.float64).reshape(len(parts), rows.stop - start)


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
            whole = np.array(columns, dtype=np.float64)
            return cls(*centre_block(whole, None), whole @ whole.T)
        totals, centres = [], []
        gram = np.zeros((len(columns), len(columns)))
        for rows, block in row_blocks(columns, height):
            own = None if weights is None else weights[rows]
            if own is None or own.any():
                total, centre = centre_block(block, own)
                totals.append(total)
                centres.append(centre)
                gram += block @ block.T
        if not totals:
            raise DataError("No training row has a case weight above 0.")
        if len(totals) == 1:
            return cls(totals[0], centres[0], gram)
        between = np.array(centres).T
        total, means = centre_block(between, np.array(totals))
        return cls(total, means, gram + between @ between.T)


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
