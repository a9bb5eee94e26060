"""`stack`: a blend of models, learned from their out-of-fold predictions."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.compose.adjusting import Declared, FoldCount, last_word, refuse_decisions
from foldwise.compose.choices import shared_modes
from foldwise.compose.crossfit import (
    BLENDABLE,
    HeldOut,
    as_features,
    fit_together,
    graded,
    once_for,
    out_of_fold,
)
from foldwise.compose.saved import Saved, candidates_in, check_same_splits, reusable
from foldwise.core.checks import checked
from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, SpecError, counted
from foldwise.core.frames import check_new_names
from foldwise.core.modes import Request
from foldwise.core.protocols import Model, Predictor
from foldwise.core.rows import OUTCOME, Rows
from foldwise.core.supervised import CLASS
from foldwise.core.table import Table
from foldwise.core.tuning import Binder
from foldwise.core.values import Array, Floats, read_only
from foldwise.evaluate.result import Result
from foldwise.workflows.building import as_workflow
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.workflow import Workflow

__all__ = ["stack"]

_DEFAULT_FOLDS = 5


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
        wanted = graded(new.task)
        if request not in (wanted, CLASS):
            raise SpecError(f"A blend of models gives no predictions of type {request.type!r}.")
        mean = new.table.cached(self, lambda: self.mean(new, wanted), slot="blend")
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


def _features(names: Sequence[str], predictions: Sequence[Floats], rows: Rows) -> Rows:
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
            return _features(list(self.fits), predictions, new).table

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


@frozen(repr=False)
class Stack(Model):
    names: tuple[str, ...]
    models: tuple[Model, ...]
    blender: Model | None
    folds: int
    saved: tuple[Saved, ...] = ()

    @property
    def label(self) -> str:
        return "stack"

    def _parts(self) -> tuple[Model, ...]:
        return (*self.models, self.blender) if self.blender else self.models

    def modes(self) -> frozenset[str]:
        return shared_modes(self._parts(), "stack()") & BLENDABLE

    def members(self) -> tuple[Model, ...]:
        return self.models

    def map_members(self, change: Callable[[Any], Any]) -> Model:
        return evolve(self, models=tuple(map(change, self.models)))

    def searches(self) -> bool:
        """What a member chose for itself is not reported, but what the blender chose is."""
        return self.blender is not None and self.blender.searches()

    def check(self) -> None:
        for part in self._parts():
            part.check()

    def bind(self, binder: Binder) -> Model:
        models = tuple(model.bind(binder) for model in self.models)
        return evolve(self, models=models, blender=self.blender and self.blender.bind(binder))

    def fit_rows(self, rows: Rows) -> Predictor:
        members = dict(zip(self.names, map(as_workflow, self.models), strict=True))
        workflows = tuple(members.values())

        def cross_fit() -> HeldOut:
            return reusable(self.saved, workflows, rows) or out_of_fold(workflows, rows, self.folds)

        def fit(names: Sequence[str]) -> dict[str, FittedWorkflow]:
            wanted = tuple(members[name] for name in names)
            fits = once_for(rows, wanted, lambda: fit_together(wanted, rows), "stack's members")
            return dict(zip(names, fits, strict=True))

        held = once_for(rows, (workflows, self.folds, self.saved), cross_fit, "stack's folds")
        if self.blender is None:
            weights = None if rows.weights is None else rows.weights[held.index]
            shares = dict(zip(self.names, convex_weights(held, weights).tolist(), strict=True))
            return Averaged(fit([name for name in self.names if shares[name]]), shares)
        blender = as_workflow(self.blender).fit_rows(self._blender_rows(held, workflows, rows))
        return Blended(fit(self.names), blender)

    def _blender_rows(self, held: HeldOut, workflows: Sequence[Workflow], rows: Rows) -> Rows:
        for workflow in workflows:
            rows = workflow.informed(rows)
        rows = rows.take(held.index)
        if not rows.task.levels:
            rows = rows.with_table(rows.table.replace({rows.task.outcomes[0]: held.truth}))
        return _features(self.names, held.predictions, rows)

    def __repr__(self) -> str:
        members = "".join(
            f"\n    {name!r}: " + repr(model).replace("\n", "\n    ") + ","
            for name, model in zip(self.names, self.models, strict=True)
        )
        options = {"blender": self.blender, "folds": self.folds != _DEFAULT_FOLDS and self.folds}
        rest = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        return f"stack({{{members}\n}}{rest})"


@last_word.register
def _(model: Stack) -> Declared | None:
    return last_word(model.blender) if model.blender else None


def _named(members: Any) -> dict[str, Model | Result]:
    if isinstance(members, Result):
        members = [members]
    given = list(members.values()) if isinstance(members, Mapping) else members
    if not isinstance(given, list | tuple) or not given:
        raise ArgumentError(f"stack() needs a list or a dict of members, but got {brief(members)}.")
    for member in given:
        if not isinstance(member, Model | Result):
            raise ArgumentError(
                "stack() needs models, workflows or tuning results as members, but got a "
                f"{type(member).__name__}. {getattr(type(member), 'advice_when_refused', '')}"
            )
    if isinstance(members, Mapping):
        return {checked(name, str, "stack()", "name"): one for name, one in members.items()}
    labels = [(m.sourced("stack()").workflow if isinstance(m, Result) else m).label for m in given]
    uses = Counter(labels)
    names = [f"{label}_{i}" if uses[label] > 1 else label for i, label in enumerate(labels, 1)]
    return dict(zip(names, given, strict=True))


def stack(
    members: Sequence[Model | Result] | Mapping[str, Model | Result] | Result,
    blender: Model | None = None,
    *,
    folds: FoldCount = _DEFAULT_FOLDS,
) -> Workflow:
    """A workflow that blends its members, learning how from their out-of-fold predictions.

    Members, in a list or a dict, are models or workflows, all cross-fitted on the same `folds`
    internal folds. The default blend is a weighted mean, with weights that are at least 0, sum to 1
    and minimise the squared error (for classes, the Brier score); `tidy` shows them. A `blender` is
    any model; its predictors are `<member>`, or `<member>_<level>` for all but the first level.

    A result with saved predictions adds each of its candidates. Those predictions are used when
    the stack is fitted to exactly the rows that were resampled. Otherwise it makes its own.

    >>> members = {"line": linear_reg(), "knn": nearest_neighbor(), "mean": null_model()}
    >>> fitted = recipe("mpg ~ wt + hp") >> stack(members) >> fit(datasets.mtcars())
    >>> tidy(fitted)["term"].to_list(), round(tidy(fitted)["estimate"].sum(), 6)
    (['line', 'knn', 'mean'], 1.0)
    """
    models: dict[str, Model] = {}
    saved: dict[str, Saved] = {}
    for name, member in _named(members).items():
        found = candidates_in(name, member) if isinstance(member, Result) else {}
        added = {name: member} if isinstance(member, Model) else {}
        check_new_names(models, [*added, *found], "stack()")
        models |= added | {key: one.workflow for key, one in found.items()}
        saved |= found
    check_same_splits(saved)
    for model in models.values():
        refuse_decisions(model, "stack()")
    made = Stack(
        tuple(models),
        tuple(models.values()),
        checked(blender, Model | None, "stack()", "blender"),
        checked(folds, FoldCount, "stack()", "folds"),
        tuple(saved.values()),
    )
    made.modes()
    return as_workflow(made)
