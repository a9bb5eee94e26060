"""Rows to learn from or to predict, with all that is known about them."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import polars as pl
from attrs import field, frozen

from foldwise.core.errors import SpecError
from foldwise.core.frames import column_of, positions
from foldwise.core.modes import Task
from foldwise.core.seeds import Stream, derive_seed
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, Ints, changed

PREDICTOR, OUTCOME, GROUP, TIME, WEIGHTS = "predictor", "outcome", "group", "time", "case_weights"
_BY_ROW = ("origin", "weights", "groups", "time", "partner")
# A predictor that feature selection left out. No step sees it, and new data does not need it.
UNSELECTED = "unselected"


@frozen
class Needs:
    """What a model asks of the rows that reach it.

    `encoding` is how nominal predictors arrive: as "dummies" (without the first level), as
    "one_hot" columns, or as they are. `missing` and `infinite` say what it can take. `holdout` is
    the share of rows to set aside, before any step learns, as `Rows.validation`.
    """

    encoding: Literal["dummies", "one_hot", "none"] = "none"
    missing: bool = True
    infinite: bool = True
    weights: bool = True
    scaled: bool = False
    holdout: float = 0.0


@frozen(eq=False, slots=False)
class Rows:
    """A table, and the facts that must follow its rows wherever they go.

    `origin` is each row's position in `source`, the user's frame, so copies of a row share it.
    `groups` and `time` are what internal splits must respect. `roles` lists only the columns that
    are not predictors. `validation` rows were set aside for early stopping, and are baked as new
    data. `seed` is the user's, and `stream` tells the splits of one run apart. `needs` are the
    model's, for a step that adapts to them.
    """

    table: Table
    source: pl.DataFrame
    origin: Ints
    roles: Mapping[str, str] = field(factory=dict)
    known_task: Task | None = None
    weights: Floats | None = None
    groups: Ints | None = None
    time: Array | None = None
    validation: Rows | None = None
    seed: int = 0
    stream: Stream = field(factory=Stream)
    needs: Needs | None = None
    # For a synthetic row, the origin of the second row that it was made from; else its own.
    partner: Ints | None = None

    @classmethod
    def of(cls, frame: pl.DataFrame, table: Table, **facts: Any) -> Rows:
        """Every row of `frame`, of which `table` holds the columns in use."""
        return cls(table, frame, np.arange(frame.height), **facts)

    @property
    def height(self) -> int:
        return self.table.height

    @property
    def task(self) -> Task:
        if self.known_task is None:
            raise SpecError('This needs an outcome. Name one, as in recipe("y ~ .").')
        return self.known_task

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(name for name in self.table.columns if name not in self.roles)

    def role(self, name: str) -> str:
        return self.roles.get(name, PREDICTOR)

    def truth(self) -> Array:
        """The outcome as the task's mode reads it: numbers, or positions in the task's levels."""
        return self.task.truth(self.table)

    def original(self, name: str, where: str) -> pl.Series:
        """A column of the user's frame for these rows, whether or not the recipe uses it."""
        return column_of(self.source, name, where)[positions(self.origin)]

    def seed_for(self, *purpose: str | int) -> int:
        return derive_seed(self.seed, self.stream.number, *purpose)

    def but(self, **changes: Any) -> Rows:
        return changed(self, **changes)

    def with_table(self, table: Table) -> Rows:
        return self.but(table=table)

    def take(self, index: Ints) -> Rows:
        """Some rows, by position. A repeated position makes a copy that is known to be one."""
        known = self.__dict__
        taken = {name: known[name][index] for name in _BY_ROW if known[name] is not None}
        return self.but(table=self.table.take(index), **taken)

    def for_training(self, index: Ints) -> Rows:
        """The analysis rows of a split, with random streams of their own."""
        return self.take(index).but(stream=Stream(index))

    def for_predicting(self, index: Ints) -> Rows:
        """The assessment rows of a split, with the outcome blanked so that nothing can read it."""
        return self.take(index).blinded()

    def blinded(self) -> Rows:
        outcomes = [name for name, role in self.roles.items() if role == OUTCOME]
        if not outcomes:
            return self
        blank = np.full(self.height, np.nan)
        return self.with_table(self.table.replace(dict.fromkeys(outcomes, blank)))
