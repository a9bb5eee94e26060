"""`stack`: a blend of models, learned from their out-of-fold predictions."""

import functools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import evolve, frozen

from foldwise.compose.adjusting import Declared, FoldCount, last_word, refuse_decisions
from foldwise.compose.blends import Averaged, Blended, as_predictors, convex_weights
from foldwise.compose.crossfit import (
    HeldOut,
    fit_together,
    once_for,
    out_of_fold,
)
from foldwise.compose.modes import BLENDABLE, supported_modes
from foldwise.compose.saved import Saved, candidates_in, check_same_splits, reusable
from foldwise.core.checks import checked
from foldwise.core.display import ActsAsFrame, brief
from foldwise.core.errors import ArgumentError
from foldwise.core.frames import check_new_names
from foldwise.core.protocols import Model, Predictor
from foldwise.core.rows import Rows
from foldwise.core.tuning import Binder
from foldwise.evaluate.result import Result
from foldwise.search.ranges import holds, rows_reaching
from foldwise.workflows.building import as_workflow
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.workflow import Workflow

__all__ = ["stack"]

_DEFAULT_FOLDS = 5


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
        return supported_modes(self._parts(), BLENDABLE, "stack()")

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
        if self.blender is not None:
            blender = as_workflow(self.blender).fit_rows(self.blender_rows(rows))
            return Blended(self._fits(self.names, rows), blender)
        held = self._held_out(rows)
        weights = None if rows.weights is None else rows.weights[held.index]
        shares = dict(zip(self.names, convex_weights(held, weights).tolist(), strict=True))
        return Averaged(self._fits([name for name in self.names if shares[name]], rows), shares)

    def _workflows(self, names: Sequence[str]) -> tuple[Workflow, ...]:
        return tuple(as_workflow(self.models[self.names.index(name)]) for name in names)

    def _fits(self, names: Sequence[str], rows: Rows) -> dict[str, FittedWorkflow]:
        wanted = self._workflows(names)
        fits = once_for(rows, wanted, lambda: fit_together(wanted, rows), "stack's members")
        return dict(zip(names, fits, strict=True))

    def _held_out(self, rows: Rows) -> HeldOut:
        workflows = self._workflows(self.names)

        def cross_fit() -> HeldOut:
            return reusable(self.saved, workflows, rows) or out_of_fold(workflows, rows, self.folds)

        return once_for(rows, (workflows, self.folds, self.saved), cross_fit, "stack's folds")

    def blender_rows(self, rows: Rows) -> Rows:
        held = self._held_out(rows)
        for workflow in self._workflows(self.names):
            rows = workflow.informed(rows)
        rows = rows.take(held.index)
        if not rows.task.levels:
            rows = rows.with_table(rows.table.replace({rows.task.outcomes[0]: held.truth}))
        return as_predictors(self.names, held.predictions, rows)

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


@rows_reaching.register
def _(spec: Stack, name: str, rows: Rows) -> Rows:
    if spec.blender is not None and holds(spec.blender, name):
        return rows_reaching(as_workflow(spec.blender), name, spec.blender_rows(rows))
    return rows_reaching.dispatch(Model)(spec, name, rows)


@functools.singledispatch
def as_members(given: object) -> Any:
    """What was given to `stack`, as a list or a dict. Higher layers register their types."""
    return [given] if isinstance(given, Result) else given


def _named(members: Any) -> dict[str, Model | Result]:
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
    members: Sequence[Model | Result] | Mapping[str, Model | Result] | ActsAsFrame,
    blender: Model | None = None,
    *,
    folds: FoldCount = _DEFAULT_FOLDS,
) -> Workflow:
    """A workflow that blends its members, learning how from their out-of-fold predictions.

    Members, in a list or a dict, are models or workflows, all cross-fitted on the same `folds`
    internal folds. The default blend is a weighted mean, with weights that are at least 0, sum to 1
    and minimise the squared error (for classes, the Brier score); `tidy` shows them. A `blender` is
    any model; its predictors are `<member>`, or `<member>_<level>` for all but the first level.

    A result with saved predictions, or a set of them from `workflow_map`, adds each candidate. The
    predictions are used when the stack is fitted to exactly the rows that were resampled.
    Otherwise it makes its own. Stacks are for regression and classification.

    >>> members = {"line": linear_reg(), "knn": nearest_neighbor(), "mean": null_model()}
    >>> fitted = recipe("mpg ~ wt + hp") >> stack(members) >> fit(datasets.mtcars())
    >>> tidy(fitted)["term"].to_list(), round(tidy(fitted)["estimate"].sum(), 6)
    (['line', 'knn', 'mean'], 1.0)
    """
    models: dict[str, Model] = {}
    saved: dict[str, Saved] = {}
    for name, member in _named(as_members(members)).items():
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
