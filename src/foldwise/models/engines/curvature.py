"""The second derivatives of a loss, as a matrix or, when that would be too wide, as its root."""

from typing import Protocol

import numpy as np

from foldwise.core.values import Floats, Ints

_WIDE = 2
_REFINEMENTS = 3
_FEWEST_TO_REUSE = 64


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
        return self.matrix @ vector

    def solve(self, face: Ints, ridge: Floats, target: Floats) -> Floats:
        wanted = np.zeros(len(ridge))
        wanted[face] = ridge[face]
        same = int(np.argmin(np.append(wanted[self._order] == self._ridge, False)))
        if len(face) < _FEWEST_TO_REUSE or 2 * same < len(face):
            self._order, self._factor = face, _cholesky(self.matrix[face][:, face].T, ridge[face])
        elif not same == len(face) == len(self._order):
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
        self.root, self.size = root, float(np.vecdot(root, root).max(initial=0))

    def times(self, vector: Floats) -> Floats:
        return self.root @ (vector @ self.root)

    def solve(self, face: Ints, ridge: Floats, target: Floats) -> Floats:
        found = np.zeros(len(ridge))
        found[face] = self._solve(self.root[face], ridge[face], target[face])
        return found

    def _solve(self, root: Floats, ridge: Floats, target: Floats) -> Floats:
        if not is_wide(*root.shape):
            return _substitute(_cholesky(root @ root.T, ridge), target)
        # Woodbury's identity needs only a system of rows by rows. It loses digits to a small
        # ridge, which solving again for the remainder wins back.
        scales = 1 / np.sqrt(ridge)
        root *= scales[:, None]
        factor = _cholesky(root.T @ root, np.ones(root.shape[1]))
        goal, found = target * scales, np.zeros(len(root))
        for _ in range(_REFINEMENTS):
            rest = goal - found - root @ (found @ root)
            found += rest - root @ _substitute(factor, rest @ root)
        return np.asarray(found * scales)


def _cholesky(matrix: Floats, ridge: Floats) -> Floats:
    """The factor of `matrix`, which is overwritten, with `ridge` on its diagonal."""
    from scipy.linalg.lapack import dpotrf

    matrix.flat[:: len(matrix) + 1] += ridge
    factor, failed = dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The curvature is not positive definite.")
    return np.asarray(factor)


def _substitute(factor: Floats, target: Floats) -> Floats:
    from scipy.linalg.blas import dtrsv

    return np.asarray(dtrsv(factor, dtrsv(factor, target, lower=1), lower=1, trans=1))
