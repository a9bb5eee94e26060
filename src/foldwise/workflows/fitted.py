"""Fitted workflows."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.display import call_text
from foldwise.core.errors import ArgumentError, counted
from foldwise.core.modes import Request, Task
from foldwise.core.protocols import Model, Predictor, Wrapping
from foldwise.core.rows import Rows
from foldwise.core.values import Array
from foldwise.recipes.prepped import Lessons
from foldwise.workflows.stages import ModelInput

__all__ = ["FittedWorkflow"]


@frozen(eq=False)
class _Undone(Wrapping):
    """Predictions mapped back through the steps that changed the outcome."""

    lessons: Lessons
    task: Task

    def predict(self, new: Rows, request: Request) -> Array:
        predictions = self.inner.predict(new, request)
        if not self.task.mode.types[request.type].on_outcome_scale:
            return predictions
        undone = self.lessons.undo(predictions)
        # A decreasing step, such as 1 / y, swaps the ends of an interval.
        return np.sort(undone, axis=1) if undone.ndim == 2 else undone

    def scored_truth(self, truth: Array) -> Array:
        return self.inner.scored_truth(self.lessons.scored_truth(truth))


@frozen(eq=False, repr=False)
class FittedWorkflow(Wrapping):
    """A workflow with everything that it learned, ready to `predict`.

    `model` is the fitted model alone. `inner` is that model with the outcome's steps undone and
    the adjustments applied; both take baked rows, whose non-predictors are listed in `roles`.
    """

    workflow: Model
    lessons: Lessons
    model: Predictor
    task: Task
    roles: Mapping[str, str]
    n_rows: int

    advice_when_refused = (
        "It has already learned from rows, which resampling might then hold out. "
        "To resample or fit again, pass the workflow as it was before fit()."
    )

    advice_when_wanted = "Get one from fit(), fit_best(), or last_fit() and extract_workflow()."

    @classmethod
    def of(cls, workflow: Model, lessons: Lessons, ready: Rows, model: Predictor) -> FittedWorkflow:
        inner = _Undone(model, lessons, ready.task) if lessons.rescalings() else model
        return cls(inner, workflow, lessons, model, ready.task, ready.roles, ready.height)

    def new_rows(self, frame: pl.DataFrame, where: str) -> Rows:
        """A user's frame as rows to predict, matched by name and without the outcome."""
        blueprint = self.lessons.blueprint
        table = blueprint.read(frame, where)
        return Rows.of(frame, table, roles=blueprint.roles, known_task=self.task)

    def bake(self, new: Rows) -> Rows:
        table = new.table.cached(self.lessons, lambda: self.lessons.apply(new.table), slot="baked")
        return new.but(table=table, roles=self.roles)

    def predict(self, new: Rows, request: Request | None = None) -> Array:
        if request is None:
            raise ArgumentError("predict is a verb here: write predict(fitted, new_data).")
        return self.inner.predict(self.bake(new), request)

    def recipe_lessons(self) -> Lessons:
        """What the recipe learned, without the encoding that was added for the model."""
        return Lessons(tuple(p for p in self.lessons.pairs if not isinstance(p[0], ModelInput)))

    def usual_requests(self) -> list[Request]:
        """The predictions that are worth having whether or not they were asked for."""
        mode = self.task.mode
        return [mode.request(type) for type in mode.usual if self.is_free(type)]

    def layers(self) -> list[FittedWorkflow]:
        """This fit, then those within it that do its work: for one that tuned itself, the last."""
        inner = self.model if isinstance(self.model, FittedWorkflow) else self.model.delegate()
        return [self, *inner.layers()] if isinstance(inner, FittedWorkflow) else [self]

    def innermost(self) -> FittedWorkflow:
        return self.layers()[-1]

    def __repr__(self) -> str:
        lines = [
            f"Fitted to {counted(self.n_rows, 'row')} ({self.task.mode}):",
            repr(self.workflow),
        ]
        if facts := self.facts():
            lines.append(call_text("found", (), facts))
        return "\n".join(lines)
