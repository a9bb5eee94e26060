"""Case weights."""

import numpy as np
from attrs import frozen

from foldwise.core.errors import DataError, counted
from foldwise.core.rows import Rows
from foldwise.core.values import Floats


@frozen
class CaseWeights:
    """A column of weights, and what it weighs."""

    column: str
    fit: bool = True
    metrics: bool = True

    def read(self, rows: Rows) -> Floats:
        column = rows.original(self.column, "add_case_weights()")
        if not column.dtype.is_numeric():
            raise DataError(f"Case weights are numbers, but {self.column!r} is {column.dtype}.")
        weights = column.cast(float).to_numpy()
        if bad := int(np.sum(~(np.isfinite(weights) & (weights >= 0)))):
            raise DataError(
                f"Case weights must be finite and at least 0, but {self.column!r} is missing, "
                f"negative or infinite in {counted(bad, 'row')}. Mend or drop those rows."
            )
        if not weights.any():
            raise DataError(f"The case weights in {self.column!r} are all 0.")
        return weights
