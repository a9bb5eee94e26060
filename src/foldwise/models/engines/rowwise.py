"""Small helpers for engines that work row by row."""

from collections.abc import Callable

import numpy as np

from foldwise.core.values import Floats
from foldwise.models.engine import Design

_MOST_CELLS = 2**20


def row_weights(design: Design) -> Floats:
    return np.ones(design.x.height) if design.weights is None else design.weights


def in_runs(work: Callable[[slice], Floats], rows: int, width: int) -> Floats:
    """The answers for all rows, from runs so short that (rows, `width`) arrays stay small."""
    step = max(_MOST_CELLS // max(width, 1), 1)
    return np.concatenate([work(slice(i, i + step)) for i in range(0, max(rows, 1), step)])
