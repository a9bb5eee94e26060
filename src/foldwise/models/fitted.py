"""A fitted model: an engine's fit, with its answers lined up with the task."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.errors import SpecError
from foldwise.core.modes import Request
from foldwise.core.protocols import Model, Predictor
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.core.values import Array, Ints
from foldwise.models.engine import EngineFit, predictor_table


@frozen(eq=False)
class OnlyClass(EngineFit):
    """What any classifier learns from rows of one class."""

    def predict(self, x: Table, request: Request) -> Array:
        return np.ones((x.height, 1))


@frozen(eq=False, repr=False)
class FittedModel(Predictor):
    """`present` are the positions, among `n_levels` classes, of those that it was trained on."""

    spec: Model
    fit: EngineFit
    names: tuple[str, ...]
    present: Ints | None
    n_levels: int

    def predict(self, new: Rows, request: Request) -> Array:
        if not self.fit.answers(request.type):
            raise SpecError(f"{self.spec!r} gives no predictions of type {request.type!r}.")
        self.fit.check_new(new)
        x = predictor_table(new)
        if x.names != self.names:
            x = x.cached(self.names, lambda: new.table.select(self.names))
        if self.present is None:
            return self.fit.predict(x, request)
        if request.type == "class":
            return self.present[self.fit.classify(x)]
        known = x.cached(self.fit, lambda: self.fit.predict(x, request), slot="probabilities")
        if len(self.present) == self.n_levels:
            return known
        probabilities = np.zeros((x.height, self.n_levels))
        probabilities[:, self.present] = known
        return probabilities

    def is_free(self, type: str) -> bool:
        return self.fit.is_free(type)

    def facts(self) -> Mapping[str, Any]:
        return self.fit.facts()

    def tidy(self) -> pl.DataFrame:
        return self.fit.tidy()

    def engine_fit(self) -> Any:
        return self.fit.engine_fit()

    def __repr__(self) -> str:
        return f"Fitted {self.spec!r} on {len(self.names)} predictor columns"
