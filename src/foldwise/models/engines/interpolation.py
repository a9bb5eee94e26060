"""A dear, smooth function of one number, from a few of its values."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from foldwise.core.values import Floats
from foldwise.models.engines.rowwise import in_runs

# Exact to rounding over a width of 1, for sums of curves such as exp(-exp(x)).
_NODES = 21


def interpolated(function: Callable[[Floats], Floats], x: Floats) -> Floats:
    """By a Chebyshev series between each two whole numbers, so no value depends on the others."""
    starts, piece = np.unique(np.floor(x), return_inverse=True)
    nodes = chebyshev.chebpts1(_NODES)
    values = function(np.add.outer(starts, (nodes + 1) / 2).ravel()).reshape(-1, _NODES)
    # Not a matrix product, whose rounding would depend on the number of pieces.
    basis = chebyshev.chebvander(nodes, _NODES - 1)
    series = np.asarray(sum(map(np.outer, basis, values.T, strict=True))) * (2 / _NODES)
    series[0] /= 2
    within = 2 * (x - starts[piece]) - 1

    def of_run(run: slice) -> Floats:
        return np.asarray(chebyshev.chebval(within[run], series[:, piece[run]], tensor=False))

    return in_runs(of_run, len(x), _NODES)
