"""Numbers that the single precision of the tree libraries cannot hold."""

import numpy as np

from foldwise.core.errors import DataError, listed, warn
from foldwise.core.table import Table

_LARGEST = float(np.finfo(np.float32).max)
# A range of this share of the values' size has about a thousand steps in single precision.
_NARROW = 2.0**-13


def check_single_precision(table: Table) -> None:
    """Refuse columns that overflow, and warn of those that lose most of their distinct values."""
    if blurred := table.cached("blurred", lambda: [n for n in table.names if _blurs(table, n)]):
        warn(
            f"This engine keeps seven digits of a number, so it cannot tell most values of "
            f"{listed(blurred)} apart. Subtract a typical value first, as step_center() does."
        )


def _blurs(table: Table, name: str) -> bool:
    values = table.numbers(name)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    size = max(-low, high)
    if size > _LARGEST:
        raise DataError(
            f"This engine takes numbers up to {_LARGEST:.1e}, but {name!r} reaches {size:.1e}. "
            "Shrink it first, as step_scale() or step_log() does."
        )
    if not 0 < high - low < size * _NARROW:
        return False
    return 2 * len(np.unique(values.astype(np.float32))) < len(np.unique(values))
