"""Several fits that predict as one: by a weighted mean, or through a model of the user's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.compose.crossfit import (
    HeldOut,
    as_features,
    graded,
)
from foldwise.core.errors import SpecError, counted
from foldwise.core.modes import Request
from foldwise.core.protocols import Predictor
from foldwise.core.rows import OUTCOME, Rows
from foldwise.core.supervised import CLASS, PROB
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, read_only
from foldwise.workflows.fitted import FittedWorkflow

# The types of prediction whose mean is one too, which that of an interval is not.
_AVERAGED = frozenset({"numeric", "prob", "time", "survival", "linear_pred", "risk"})


def convex_weights(held: HeldOut, weights: Floats | None) -> Floats:
    """The weights, at least 0 and with a sum of 1, that minimise squared error (the Brier score).

    With the residuals as columns of R, that is |R w|. Non-negative least squares for
    |R u|² + (sum(u) - 1)² finds the same direction, and only needs scaling to a sum of 1.
    """
    from scipy.optimize import nnls

    shape = held.predictions[0].shape
    target = held.truth[:, None] if len(shape) == 1 else np.eye(shape[1])[held.truth]
    scale = 1.0 if weights is None else np.sqrt(weights)[:, None]
    errors = [(scale * (p.reshape(target.shape) - target)).ravel() for p in held.predictions]
    residuals = np.column_stack(errors)
    residuals /= np.linalg.norm(residuals, axis=0).min() or 1.0
    system = np.vstack([residuals, np.ones(len(errors))])
    found, _ = nnls(system, np.append(np.zeros(len(residuals)), 1), maxiter=100 * len(errors))
    return read_only(found / found.sum())


@frozen(eq=False, repr=False)
class Averaged(Predictor):
    """A weighted mean of fits. `shares` also has the members that got none, and were not fitted."""

    fits: Mapping[str, FittedWorkflow]
    shares: Mapping[str, float]

    def predict(self, new: Rows, request: Request) -> Array:
        wanted = PROB if request == CLASS else request
        if wanted.type not in _AVERAGED:
            raise SpecError(f"A blend of models gives no predictions of type {request.type!r}.")
        mean = new.table.cached((self, wanted), lambda: self.mean(new, wanted), slot="blend")
        return np.argmax(mean, axis=1) if request == CLASS else mean

    def mean(self, new: Rows, request: Request) -> Floats:
        pairs = zip(self.fits, self.each(new, request), strict=True)
        return read_only(sum(self.shares[name] * predictions for name, predictions in pairs))

    def each(self, new: Rows, request: Request) -> Iterator[Array]:
        return (fit.predict(new, request) for fit in self.fits.values())

    def scored_truth(self, truth: Array) -> Array:
        return next(iter(self.fits.values())).scored_truth(truth)

    def tidy(self) -> pl.DataFrame:
        return pl.DataFrame({"term": list(self.shares), "estimate": list(self.shares.values())})

    def engine_fit(self) -> dict[str, FittedWorkflow]:
        return dict(self.fits)

    def __repr__(self) -> str:
        return f"Fitted blend of {counted(len(self.fits), 'member')}"


def as_predictors(names: Sequence[str], predictions: Sequence[Floats], rows: Rows) -> Rows:
    """Rows whose only predictors are the members' predictions."""
    task, each = rows.task, zip(names, predictions, strict=True)
    columns = [column for name, values in each for column in as_features(name, values, task)]
    table = rows.table.select(task.outcomes).append(columns, "stack()")
    return evolve(rows, table=table, roles=dict.fromkeys(task.outcomes, OUTCOME))


@frozen(eq=False, repr=False)
class Blended(Predictor):
    """Fits whose predictions go through the user's own blender."""

    fits: Mapping[str, FittedWorkflow]
    blender: FittedWorkflow

    def predict(self, new: Rows, request: Request) -> Array:
        def features() -> Table:
            predictions = [fit.predict(new, graded(new.task)) for fit in self.fits.values()]
            return as_predictors(list(self.fits), predictions, new).table

        table = new.table.cached(tuple(self.fits.items()), features, slot="blend")
        return self.blender.predict(evolve(new, table=table), request)

    def is_free(self, type: str) -> bool:
        return self.blender.is_free(type)

    def facts(self) -> Mapping[str, Any]:
        return self.blender.facts()

    def archive(self) -> pl.DataFrame | None:
        return self.blender.archive()

    def scored_truth(self, truth: Array) -> Array:
        return self.blender.scored_truth(next(iter(self.fits.values())).scored_truth(truth))

    def tidy(self) -> pl.DataFrame:
        return self.blender.tidy()

    def engine_fit(self) -> dict[str, FittedWorkflow]:
        return dict(self.fits)

    def __repr__(self) -> str:
        return f"Fitted stack of {counted(len(self.fits), 'member')}"
