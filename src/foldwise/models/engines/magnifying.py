"""Trees on numbers that differ by very little.

scikit-learn takes values within 1e-7 of each other for equal, and a variance below 2e-16 for none,
so it would make no split at all. Such columns are magnified by a power of two, which is exact, and
the grown trees are put back in the data's own units. Its variances are differences of squares, so
an outcome that varies little for its size is also moved to 0.
"""

from typing import Any

import numpy as np
from attrs import frozen

from foldwise.core.values import Array, Floats
from foldwise.models.engine import Design, Settings
from foldwise.models.engines.precision import check_single_precision

_SMALL, _SMALL_FOR_ITS_SIZE = 2.0**-7, 2.0**-10
_IN_THE_OUTCOMES_UNITS = frozenset({"oob_score", "ccp_alpha", "min_impurity_decrease"})


def _factors(values: Array) -> Floats:
    spans = np.asarray(np.fmax.reduce(values) - np.fmin.reduce(values), np.float64)
    return np.where(spans < _SMALL, np.ldexp(1.0, -np.frexp(spans)[1]), 1.0)


def _origin(y: Floats, settings: Settings) -> float:
    movable = settings.engine_args.get("criterion") != "poisson"
    return float(y.min()) if movable and np.ptp(y) < abs(y.min()) * _SMALL_FOR_ITS_SIZE else 0.0


def _columns(design: Design) -> tuple[Array, Floats]:
    """In Fortran order, in which trees grow fastest."""
    matrix = design.x.matrix(dtype=np.float32)
    factors = _factors(matrix)
    matrix[:, factors != 1] *= factors[factors != 1]
    return matrix, factors


@frozen(eq=False)
class Magnified:
    matrix: Array
    y: Array
    factors: Floats
    y_factor: float = 1.0
    y_origin: float = 0.0

    @classmethod
    def of(cls, design: Design, settings: Settings) -> Magnified:
        check_single_precision(design.x)
        matrix, factors = design.cached("magnified", lambda: _columns(design))
        in_its_units = not _IN_THE_OUTCOMES_UNITS.isdisjoint(settings.engine_args)
        if design.mode != "regression" or in_its_units:
            return cls(matrix, design.y, factors)
        y_factor, y_origin = float(_factors(design.y)), _origin(design.y, settings)
        return cls(matrix, (design.y - y_origin) * y_factor, factors, y_factor, y_origin)

    def restore(self, estimator: Any) -> Any:
        """Change a tree that was grown on these numbers to the data's own units."""
        tree = estimator.tree_
        if self.factors.max() > 1:
            tree.threshold[:] /= np.where(tree.feature < 0, 1, self.factors[tree.feature.clip(0)])
        if self.y_factor > 1:
            impurity_factor = self.y_factor ** (2 if estimator.criterion == "squared_error" else 1)
            tree.value[:] /= self.y_factor
            tree.impurity[:] /= impurity_factor
            estimator.ccp_alpha /= impurity_factor
        if self.y_origin:
            tree.value[:] += self.y_origin
        return estimator
