"""The second derivatives of a loss, as a matrix or, when that would be too wide, as its root."""

from typing import Protocol

import numpy as np

from foldwise.core.values import Array, Floats, Ints

_WIDE = 2
_FEWEST_TO_REUSE = 64
# Woodbury's identity loses as many digits as the curvature outweighs the ridge.
_MOST_FOR_WOODBURY = 1e11
_REFINEMENTS = 3


def is_wide(coefficients: int, rows: int) -> bool:
    """Is the root of the curvature cheaper to work with than the matrix?"""
    return coefficients > _WIDE * rows


class Curvature(Protocol):
    """A positive semi-definite matrix, of which `size` is the largest entry."""

    size: float

    def times(self, vector: Floats) -> Floats: ...

    def solve(self, face: Ints, ridge: Floats, target: Floats) -> Floats:
        """Solve with the rows and columns in `face`, and `ridge` added to their diagonal.

        The answer is 0 outside `face`, which lists first those likeliest to stay in the next one.
        """


class Square:
    """Successive faces differ little, so the leading part of the last factor is used again."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix, self.size = matrix, float(matrix.diagonal().max(initial=0))
        self._order: Ints = np.empty(0, dtype=np.intp)
        self._ridge, self._factor = np.empty(0), np.empty((0, 0))

    def times(self, vector: Floats) -> Floats:
        return np.asarray(self.matrix @ vector)

    def solve(self, face: Ints, ridge: Floats, target: Floats) -> Floats:
        wanted = np.zeros(len(ridge))
        wanted[face] = ridge[face]
        changed = (wanted[self._order] != self._ridge).nonzero()[0]
        same = int(changed[0]) if len(changed) else len(self._order)
        if not same == len(face) == len(self._order):
            if same < _FEWEST_TO_REUSE or 2 * same < len(face):
                self._order = face
                self._factor = _cholesky(self.matrix[face][:, face].T, ridge[face])
            else:
                wanted[self._order[:same]] = 0
                self._extend(same, face[wanted[face] > 0], ridge)
            self._ridge = ridge[self._order]
        found = np.zeros(len(ridge))
        found[self._order] = _substitute(self._factor, target[self._order])
        return found

    def _extend(self, same: int, tail: Ints, ridge: Floats) -> None:
        from scipy.linalg.blas import dtrsm

        self._order = np.concatenate([self._order[:same], tail])
        head = np.asfortranarray(self._factor[:same, :same])
        rows = self.matrix[tail][:, self._order]
        below = dtrsm(1.0, head, rows[:, :same], side=1, lower=1, trans_a=1)
        factor = np.empty((len(self._order),) * 2, order="F")
        factor[:same, :same], factor[same:, :same] = head, below
        factor[same:, same:] = _cholesky(rows[:, same:] - below @ below.T, ridge[tail])
        self._factor = factor


class Rooted:
    """`root @ root.T`, for more coefficients than rows."""

    def __init__(self, root: Floats) -> None:
        self.root, self._diagonal = root, np.vecdot(root, root)
        self.size = float(self._diagonal.max(initial=0))

    def times(self, vector: Floats) -> Floats:
        return np.asarray(self.root @ (vector @ self.root))

    def solve(self, face: Ints, ridge: Floats, target: Floats) -> Floats:
        found = np.zeros(len(ridge))
        root, ridge, target = self.root[face], ridge[face], target[face]
        if not is_wide(*root.shape):
            found[face] = _substitute(_cholesky(root @ root.T, ridge), target)
            return found
        scales = 1 / np.sqrt(ridge)
        root *= scales[:, None]
        loose = len(face) * self._diagonal[face] > _MOST_FOR_WOODBURY * ridge
        if is_wide(int(loose.sum()), root.shape[1]):
            found[face] = _by_svd(root, target * scales) * scales
        else:
            found[face] = _by_woodbury(root, target * scales, loose) * scales
        return found


def _by_woodbury(root: Floats, target: Floats, loose: Array) -> Floats:
    """Solve with `I + root @ root.T` through a system of rows by rows.

    The few `loose` coefficients, such as the intercept, have next to no ridge, and are solved for
    directly. Solving again for the remainder wins back the digits that the others lose.
    """
    from scipy.linalg import cho_solve, solve_triangular

    apart = root[loose]
    root[loose] = 0
    factor = _cholesky(root.T @ root, np.ones(root.shape[1]))
    whitened = solve_triangular(factor, apart.T, lower=True, check_finite=False)
    direct = _cholesky(whitened.T @ whitened, np.ones(len(apart)))
    found = np.zeros(len(root))
    for _ in range(_REFINEMENTS):
        scores = found @ root + found[loose] @ apart
        step = target - found - root @ scores
        through = step @ root
        own = step[loose] - apart @ (scores + _substitute(factor, through))
        step[loose] = cho_solve((direct, True), own, check_finite=False)
        found += step - root @ _substitute(factor, through + step[loose] @ apart)
    return found


def _by_svd(root: Floats, target: Floats) -> Floats:
    """The same, more slowly, when many coefficients have next to no ridge."""
    basis, lengths, _ = np.linalg.svd(root, full_matrices=False)
    within = target @ basis
    outside = target - basis @ within
    return np.asarray(outside + basis @ (within / (1 + lengths**2) - outside @ basis))


def _cholesky(matrix: Floats, ridge: Floats) -> Floats:
    """The lower factor of `matrix`, which is overwritten, with `ridge` added to its diagonal."""
    from scipy.linalg.lapack import dpotrf

    matrix.flat[:: len(matrix) + 1] += ridge
    factor, failed = dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("Rounding has swamped the penalty. Try a larger one.")
    return np.asarray(factor)


def _substitute(factor: Floats, target: Floats) -> Floats:
    from scipy.linalg.blas import dtrsv

    return np.asarray(dtrsv(factor, dtrsv(factor, target, lower=1), lower=1, trans=1))
