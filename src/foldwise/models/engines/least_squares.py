"""Least squares with R's rule for rank: a column that earlier ones determine is left out.

Cholesky on the centred cross-products is used while it keeps about ten digits. A QR of the rows,
block by block, takes over when it would not.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from attrs import field, frozen

from foldwise.core.values import Array, Floats, Ints, read_only
from foldwise.models.engines.moments import ROUNDING, Moments, by_blocks, spreads

# As in R, a column is aliased when earlier ones leave less than this share of its length.
_ALIASED = 1e-7
# Cross-products square the condition number: a variance inflation of 1e6 costs six digits.
_MOST_INFLATION = 1e6
_SUSPECT = 1e-9


@frozen(eq=False)
class LeastSquares:
    """The regression of a last column on those before it.

    `kept` are the columns not aliased. Centred, and multiplied by `whitener`, they become
    orthonormal under the weights. `slopes` are theirs, and `means` are of every column.
    """

    total: float
    means: Floats = field(converter=read_only)
    kept: Ints = field(converter=read_only)
    whitener: Floats = field(converter=read_only, repr=False)
    slopes: Floats = field(converter=read_only)
    residual_squares: float


def least_squares(columns: Sequence[Array], weights: Floats | None) -> LeastSquares:
    """Regress the last of `columns` on the others and an intercept."""
    moments = Moments.of(columns, weights)
    return _of_full_rank(moments) or _Rows(columns, weights, moments).solve()


def _of_full_rank(moments: Moments) -> LeastSquares | None:
    """The usual case in few calls, or None if any column is near to the span of the others."""
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(moments.gram).T)
    except np.linalg.LinAlgError:
        return None
    noise = moments.means**2 * (moments.total * ROUNDING**2 * _MOST_INFLATION)
    if not np.vecdot(inverse, inverse) @ (moments.gram.diagonal() + noise) < _MOST_INFLATION:
        return None
    last, kept = float(inverse[-1, -1]), np.arange(len(inverse) - 1)
    slopes = inverse[:-1, -1] / -last
    return LeastSquares(moments.total, moments.means, kept, inverse[:-1, :-1], slopes, last**-2)


@frozen(eq=False)
class _Rows:
    """A problem whose cross-products alone do not settle it."""

    columns: Sequence[Array]
    weights: Floats | None
    moments: Moments

    def solve(self) -> LeastSquares:
        total, means, gram = self.moments.total, self.moments.means, self.moments.gram
        lengths = spreads(gram.diagonal() / total, means) * np.sqrt(total)
        negligible = np.maximum(_ALIASED * lengths, ROUNDING * np.sqrt(total) * np.abs(means))
        varying = np.flatnonzero(lengths[:-1])
        return self._by_cholesky(varying, negligible) or self._by_qr(varying, negligible)

    def _by_blocks(self, work: Callable[[Floats], Floats]) -> Iterator[Floats]:
        def centred(rows: slice, block: Floats) -> Floats:
            block -= self.moments.means[:, None]
            return work(block if self.weights is None else block * np.sqrt(self.weights[rows]))

        return by_blocks(centred, self.columns, len(self.columns[0]))

    def _by_cholesky(self, varying: Ints, negligible: Floats) -> LeastSquares | None:
        """Exact aliases, as dummies often are, need only a look at their residuals to confirm."""
        gram = self.moments.gram
        kept, factor = _ordered_cholesky(gram, varying, negligible)
        whitener = np.linalg.inv(factor[:, kept])
        if np.any(np.vecdot(whitener, whitener) * gram.diagonal()[kept] > _MOST_INFLATION):
            return None
        others = np.append(np.setdiff1d(varying, kept), len(gram) - 1)
        slopes = whitener @ factor[:, others]
        left = gram.diagonal()[others] - np.square(factor[:, others]).sum(axis=0)
        if len(others) > 1 or left[-1] * _MOST_INFLATION < gram[-1, -1]:
            contrasts = np.zeros((len(others), len(gram)))
            contrasts[:, kept] = -slopes.T
            contrasts[np.arange(len(others)), others] = 1
            left = sum(self._by_blocks(lambda block: np.square(contrasts @ block).sum(axis=1)))
        if np.any(np.sqrt(left[:-1]) > negligible[others[:-1]]):
            return None
        total, means = self.moments.total, self.moments.means
        return LeastSquares(total, means, kept, whitener, slopes[:, -1], float(left[-1]))

    def _by_qr(self, varying: Ints, negligible: Floats) -> LeastSquares:
        root = np.empty((0, len(self.columns)))
        for part in self._by_blocks(lambda block: _triangle(block.T)):
            root = _triangle(np.vstack([root, part])) if len(root) else part
        kept, basis = _ordered_basis(root, varying, negligible)
        whitener = np.linalg.inv(np.triu(basis @ root[:, kept]))
        effects = basis @ root[:, -1]
        left = float(np.square(root[:, -1] - effects @ basis).sum())
        total, means = self.moments.total, self.moments.means
        return LeastSquares(total, means, kept, whitener, whitener @ effects, left)


def _triangle(rows: Floats) -> Floats:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _ordered_cholesky(gram: Floats, order: Ints, negligible: Floats) -> tuple[Ints, Floats]:
    """The columns that earlier ones do not seem to determine, and their rows of the factor.

    LAPACK's pivoted factorisations choose by size, and so would keep other columns than R does.
    """
    floors = np.maximum(_SUSPECT * gram.diagonal(), negligible**2)
    factor = np.zeros((len(order), len(gram)))
    kept: list[int] = []
    for j in order.tolist():
        above = factor[: len(kept), j:]
        row = gram[j, j:] - above[:, 0] @ above
        if row[0] > floors[j]:
            factor[len(kept), j:] = row / np.sqrt(row[0])
            kept.append(j)
    return np.array(kept, dtype=np.intp), factor[: len(kept)]


def _ordered_basis(root: Floats, order: Ints, negligible: Floats) -> tuple[Ints, Floats]:
    """The columns that earlier ones do not determine, and orthonormal rows that span them."""
    basis = np.zeros((len(order), len(root)))
    kept: list[int] = []
    for j in order.tolist():
        known, rest = basis[: len(kept)], root[:, j]
        # Once loses orthogonality on nearly collinear columns; twice is enough.
        for _ in range(2):
            rest = rest - (known @ rest) @ known
        if (length := np.linalg.norm(rest)) > negligible[j]:
            basis[len(kept)] = rest / length
            kept.append(j)
    return np.array(kept, dtype=np.intp), basis[: len(kept)]
