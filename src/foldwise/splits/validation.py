"""Three-way splits: training, validation and test rows."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.checks import Count, OpenProportion, Proportion, checked
from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, DataError, counted
from foldwise.core.seeds import generator
from foldwise.core.values import Ints
from foldwise.core.verbs import KEPT_FRAME, instance_of, verb
from foldwise.splits.holdout import held_out
from foldwise.splits.split import Resamples, Split
from foldwise.splits.units import Units
from foldwise.splits.windows import row_order

__all__ = [
    "group_initial_validation_split",
    "initial_validation_split",
    "initial_validation_time_split",
    "validation",
    "validation_set",
]


@frozen(repr=False)
class ThreeWaySplit(Split):
    """The analysis rows are for training, the assessment rows for the test; the rest validate."""

    @property
    def validation_rows(self) -> Ints:
        left = np.ones(self._data.height, dtype=bool)
        left[self.analysis_rows] = left[self.assessment_rows] = False
        return np.flatnonzero(left)

    def with_validation(self) -> Split:
        """The two-way split that learns from the training and the validation rows."""
        return Split(self._data, None, self._assessment, self.id, self.groups, self.time)

    def alone(self, where: str) -> Resamples:
        raise ArgumentError(
            f"{where} got a three-way split, and would use its test rows. Pass "
            "validation_set(split), and keep the split itself for last_fit()."
        )

    def sides(self) -> dict[str, Ints]:
        return {
            "Training": self.analysis_rows,
            "Validation": self.validation_rows,
            "Testing": self.assessment_rows,
        }

    def __repr__(self) -> str:
        sides = ", ".join(f"{len(rows)} {name.lower()}" for name, rows in self.sides().items())
        return f"<Split: {sides}, of {self._data.height} rows>"


THREE_WAY = instance_of(ThreeWaySplit, "a split from initial_validation_split()")


def _shares(prop: Sequence[float], where: str) -> tuple[float, float]:
    """The share of all rows for training, and the share of the others for validation."""
    shares = [checked(share, OpenProportion, where, "prop") for share in prop]
    if len(shares) != 2 or sum(shares) >= 1:
        raise ArgumentError(
            f"{where} needs `prop` to be the shares for training and for validation, with some "
            f"left for the test, such as (0.6, 0.2), but got {brief(prop)}."
        )
    return shares[0], shares[1] / (1 - shares[0])


def _drawn(data: pl.DataFrame, units: Units, prop: Sequence[float], seed: int) -> ThreeWaySplit:
    first, second = _shares(prop, units.where)
    units.require(3)
    rng = generator(seed, units.where)
    others = held_out(units, first, rng)
    test = others[held_out(units.among(others), second, rng)]
    train = np.delete(np.arange(data.height), others)
    return ThreeWaySplit(data, train, test, groups=units.groups)


@verb(KEPT_FRAME)
def initial_validation_split(
    data: pl.DataFrame,
    prop: Sequence[float] = (0.6, 0.2),
    strata: str | None = None,
    breaks: Count = 4,
    pool: Proportion = 0.0,
    *,
    seed: int = 0,
) -> ThreeWaySplit:
    """Split the rows at random into training, validation and test sets.

    `prop` gives the first two shares. Read the sets with `training`, `validation` and `testing`,
    tune on `validation_set(split)`, and hand the split itself to `last_fit`.

    >>> initial_validation_split(datasets.mtcars())
    <Split: 19 training, 6 validation, 7 testing, of 32 rows>
    """
    units = Units.of(data, "initial_validation_split()", strata, breaks, pool)
    return _drawn(data, units, prop, seed)


@verb(KEPT_FRAME)
def group_initial_validation_split(
    data: pl.DataFrame,
    group: str,
    prop: Sequence[float] = (0.6, 0.2),
    *,
    strata: str | None = None,
    breaks: Count = 4,
    pool: Proportion = 0.0,
    seed: int = 0,
) -> ThreeWaySplit:
    """Training, validation and test sets that share no group.

    >>> group_initial_validation_split(datasets.rats(), "litter")
    <Split: 180 training, 60 validation, 60 testing, of 300 rows>
    """
    units = Units.of(data, "group_initial_validation_split()", strata, breaks, pool, group)
    return _drawn(data, units, prop, seed)


@verb(KEPT_FRAME)
def initial_validation_time_split(
    data: pl.DataFrame, prop: Sequence[float] = (0.6, 0.2)
) -> ThreeWaySplit:
    """Training, validation and test sets, in that order. Sort by time first.

    >>> initial_validation_time_split(datasets.precip())
    <Split: 42 training, 14 validation, 14 testing, of 70 rows>
    """
    where, height = "initial_validation_time_split()", data.height
    first, second = _shares(prop, where)
    trained = math.floor(height * first)
    tested = trained + math.floor((height - trained) * second)
    if not 0 < trained < tested < height:
        raise DataError(
            f"{where} would leave a set empty with prop={brief(prop)} of "
            f"{counted(height, 'row')}. Use more data, or more even shares."
        )
    return ThreeWaySplit(data, range(trained), range(tested, height), time=row_order(data))


@verb(THREE_WAY)
def validation(split: ThreeWaySplit) -> pl.DataFrame:
    """The validation rows of a three-way split.

    >>> validation(initial_validation_split(datasets.mtcars())).height
    6
    """
    return split.data[split.validation_rows]


@verb(THREE_WAY)
def validation_set(split: ThreeWaySplit) -> Resamples:
    """A split list of one, which learns from the training rows and holds out the validation rows.

    Its frame lacks the test rows, so that nothing done with it can see them.

    >>> validation_set(initial_validation_split(datasets.mtcars()))[0]
    <Split validation: 19 analysis, 6 assessment, of 25 rows>
    """
    kept = split.with_validation().analysis_rows
    groups, time = (None if fact is None else fact[kept] for fact in (split.groups, split.time))
    held = np.searchsorted(kept, split.validation_rows)
    only = Split(split.data[kept], None, held, "validation", groups, time)
    return Resamples((only,), "validation_set", "Validation set")
