"""Support vector machines that share one kernel matrix, solved by scikit-learn's libsvm."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import asdict, evolve, frozen

from foldwise.core.values import Array, Floats, Ints
from foldwise.models.engines.kernels import Kernel, product
from foldwise.models.engines.platt import class_pairs

# 400 MB a matrix. With more rows, libsvm computes the entries that it needs as it goes.
MOST_ROWS_SHARED = 7000
# It then keeps as many megabytes of them as two matrices would have taken.
CACHE_WITHOUT_A_MATRIX = 800
_CELLS_AT_ONCE = 2**18


@frozen(eq=False)
class Problem:
    """Standardised rows, with classes as positions or a standardised outcome."""

    points: Floats
    y: Array
    weights: Floats | None

    def take(self, index: Ints) -> Problem:
        weights = None if self.weights is None else self.weights[index]
        return evolve(self, points=self.points[index], y=self.y[index], weights=weights)


def _pair_coefficients(solver: Any) -> tuple[Floats, Floats]:
    """A column of coefficients, one for each support vector, and an intercept for each pair."""
    classes = len(getattr(solver, "classes_", ()))
    if classes <= 2:
        sign = -1 if classes else 1  # For two classes, scikit-learn's decision is for the second.
        return sign * solver.dual_coef_.T, sign * solver.intercept_
    owner, dual = np.repeat(np.arange(classes), solver.n_support_), solver.dual_coef_
    columns = [
        dual[second - 1] * (owner == first) + dual[first] * (owner == second)
        for first, second in zip(*class_pairs(classes), strict=True)
    ]
    return np.column_stack(columns), solver.intercept_


@frozen(eq=False)
class Machines:
    """Fitted solvers with one kernel, and the rows that support any of them.

    `coefficients` has the shape (support vectors, machines, pairs of classes).
    """

    kernel: Kernel
    solvers: tuple[Any, ...]
    support: Ints
    vectors: Floats
    coefficients: Floats
    intercepts: Floats

    @classmethod
    def fit(
        cls, unfitted: Sequence[Any], kernel: Kernel, problem: Problem, matrix: Floats | None
    ) -> Machines:
        """`matrix` is the kernel between the problem's rows, if that fits in memory."""
        from sklearn import config_context

        solvers = [copy.copy(solver) for solver in unfitted]
        with config_context(assume_finite=True):
            for solver in solvers:
                vars(solver).update(asdict(kernel) if matrix is None else {"kernel": "precomputed"})
                solver.fit(problem.points if matrix is None else matrix, problem.y, problem.weights)
        support = np.unique(np.concatenate([solver.support_ for solver in solvers]))
        own, intercepts = zip(*map(_pair_coefficients, solvers), strict=True)
        coefficients = np.zeros((len(support), len(solvers), len(intercepts[0])))
        for i, solver in enumerate(solvers):
            coefficients[np.searchsorted(support, solver.support_), i] = own[i]
        vectors = problem.points[support]
        return cls(kernel, tuple(solvers), support, vectors, coefficients, np.array(intercepts))

    def decisions(self, points: Floats) -> Floats:
        """Shape (rows, machines, pairs of classes)."""
        flat = self.coefficients.reshape(len(self.vectors), self.intercepts.size)
        step = max(_CELLS_AT_ONCE // max(len(flat), 1), 256)
        sums = np.empty((len(points), flat.shape[1]))
        for start in range(0, len(points), step):
            block = slice(start, start + step)
            sums[block] = product(self.kernel.between(points[block], self.vectors), flat)
        return sums.reshape(len(points), *self.intercepts.shape) + self.intercepts

    def standalone(self, position: int) -> Any:
        """One solver as if it had computed the kernel itself, so that it can predict from rows."""
        solver = copy.copy(self.solvers[position]).set_params(**asdict(self.kernel))
        solver.support_vectors_ = self.vectors[np.searchsorted(self.support, solver.support_)]
        solver.n_features_in_, solver._gamma = self.vectors.shape[1], self.kernel.gamma
        solver.shape_fit_ = (solver.shape_fit_[0], solver.n_features_in_)
        return solver
