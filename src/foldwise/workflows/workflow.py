"""Workflows: a recipe, a model and adjustments, as one value."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl
from attrs import evolve, field, frozen

from foldwise.core.display import call_text
from foldwise.core.errors import SpecError, listed
from foldwise.core.frames import check_columns
from foldwise.core.protocols import Adjustment, Model, Needs, Predictor, Stage
from foldwise.core.rows import GROUP, OUTCOME, PREDICTOR, TIME, Rows
from foldwise.core.tuning import Binder
from foldwise.core.values import Floats
from foldwise.recipes.intake import Roles
from foldwise.recipes.prepped import Lessons
from foldwise.recipes.recipe import Recipe
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.stages import AnnounceNeeds, ModelInput, RolesWithHoldout
from foldwise.workflows.weights import CaseWeights

__all__ = ["Workflow"]


@frozen(repr=False)
class Workflow(Model):
    """What to do from raw rows to predictions. Nothing is fitted yet.

    A workflow is itself a model, so it can be a member of a composite. There, a recipe that
    awaits its outcome takes its roles from the rows that it is given.
    """

    recipe: Recipe = field(factory=Recipe)
    given_model: Model | None = None
    adjustments: tuple[Adjustment, ...] = ()
    event: Any = None
    weights: CaseWeights | None = None

    @property
    def model(self) -> Model:
        if self.given_model is None:
            raise SpecError(
                "This workflow has no model. Add one with `>> linear_reg()` or the like."
            )
        return self.given_model

    @property
    def label(self) -> str:
        return self.model.label

    def modes(self) -> frozenset[str]:
        return self.model.modes()

    def members(self) -> tuple[Model, ...]:
        return (self.model,)

    def map_members(self, change: Callable[[Any], Any]) -> Workflow:
        return evolve(self, given_model=change(self.model))

    def settled(self, values: Mapping[str, Any]) -> Workflow:
        return self.map_members(lambda model: model.settled(values))

    def bind(self, binder: Binder) -> Workflow:
        post = binder.within("post")
        bound = evolve(
            self,
            recipe=self.recipe.bind(binder.within("pre")),
            given_model=self.given_model and self.given_model.bind(binder.within("mod")),
            adjustments=tuple(adjustment.bind(post) for adjustment in self.adjustments),
        )
        return bound if isinstance(self.given_model, Workflow) else bound._flattened()

    def _flattened(self) -> Workflow:
        """A choice may leave a workflow as the model. As one workflow, the plan shares its work."""
        inner = self.given_model
        if not isinstance(inner, Workflow) or inner.weights not in (None, self.weights):
            return self
        if self.recipe == Recipe():
            recipe = inner.recipe
        elif evolve(inner.recipe, steps=()) == Recipe():
            recipe = self.recipe.followed_by(inner.recipe)
        else:
            return self
        adjustments = inner.adjustments + self.adjustments
        return evolve(self, recipe=recipe, given_model=inner.given_model, adjustments=adjustments)

    def roles(self, frame: pl.DataFrame) -> dict[str, str] | None:
        """The role of each column in use, or None if nothing says what the outcome is."""
        if self.weights and self.weights.column in frame.columns:
            frame = self._without_weights(frame, self.weights.column)
        if not self.recipe.awaits_outcome:
            return self.recipe.roles(frame)
        inner = _roles_of_members(self.model, frame)
        if inner is None or not (self.recipe.steps or self.recipe.role_changes or self.recipe.kept):
            return inner
        outcomes = tuple(name for name, role in inner.items() if role == OUTCOME)
        return evolve(self.recipe, outcome=outcomes).roles(frame)

    def _without_weights(self, frame: pl.DataFrame, column: str) -> pl.DataFrame:
        """Weights are no predictor, unless the formula names them. They may be the outcome."""
        recipe = self.recipe
        outcomes = recipe.formula.outcomes if recipe.formula else recipe.outcome
        if column in (*recipe.mentioned(), *outcomes):
            return frame
        return frame[[name for name in frame.columns if name != column]]

    def roles_within(self, rows: Rows) -> dict[str, str]:
        """Roles among rows that have some already. What is no predictor there is none here."""
        recipe = self.recipe
        if recipe.formula is None and not recipe.role_changes and recipe.kept is None:
            roles = dict.fromkeys(rows.table.columns, PREDICTOR)
        else:
            roles = recipe.roles(_schema(rows, recipe.mentioned()))
            check_columns(rows.table.columns, roles, "The recipe")
        if self.weights and self.weights.column not in recipe.mentioned():
            roles.pop(self.weights.column, None)
        own = tuple(name for name, role in roles.items() if role == OUTCOME) or recipe.outcome
        if own and own != rows.task.outcomes:
            raise SpecError(
                f"One workflow predicts {listed(own)} inside another that predicts "
                f"{listed(rows.task.outcomes)}. Give them the same outcome."
            )
        inherited = {
            n: r for n, r in rows.roles.items() if roles.get(n) == PREDICTOR or r == OUTCOME
        }
        return roles | inherited

    def stages(self, roles: dict[str, str]) -> tuple[Stage, ...]:
        """Everything that is learned before the model, in order."""
        needs = self.model.needs()
        stages: list[Stage] = [
            RolesWithHoldout(Roles(roles), needs.holdout) if needs.holdout else Roles(roles)
        ]
        for stage in self.recipe.stages(list(dict.fromkeys([*roles, *self.recipe.mentioned()]))):
            if getattr(stage, "operation", None) == "robustify":
                stages.append(AnnounceNeeds(needs))
            stages.append(stage)
        if needs != Needs():
            originals = tuple(name for name, role in roles.items() if role == PREDICTOR)
            stages.append(ModelInput(evolve(needs, scaled=False, holdout=0.0), originals))
        return tuple(stages)

    def weighed(self, rows: Rows) -> tuple[Rows, Floats | None]:
        """The rows with the weights to fit by, and the weights to score by."""
        if self.weights is None:
            return rows, rows.weights
        weights = self.weights.read(rows)
        fitting = evolve(rows, weights=weights if self.weights.fit else None)
        return fitting, weights if self.weights.metrics else None

    def informed(self, rows: Rows) -> Rows:
        """The rows with the groups and time that this recipe's roles give, for splitting."""
        known = Roles(self.roles_within(rows)).assign(rows)
        return evolve(rows, groups=known.groups, time=known.time)

    def fit_rows(self, rows: Rows) -> FittedWorkflow:
        rows = evolve(rows, validation=None)
        if self.weights and rows.weights is None:
            rows = self.weighed(rows)[0]
        lessons, ready = Lessons().learn_all(self.stages(self.roles_within(rows)), rows)
        return self.assemble(lessons, ready, self.model.fit_rows(ready), lambda: rows)

    def assemble(
        self, lessons: Lessons, ready: Rows, model: Predictor, unprocessed: Callable[[], Rows]
    ) -> FittedWorkflow:
        """Put together what was learned, and learn the adjustments."""
        fitted = FittedWorkflow.of(self, lessons, ready, model)
        for done, adjustment in enumerate(self.adjustments):
            before = evolve(self, adjustments=self.adjustments[:done])
            rows = self.informed(unprocessed())
            fitted = evolve(fitted, inner=adjustment.adjust(fitted.inner, before, rows))
        return fitted

    def __repr__(self) -> str:
        parts = [] if self.recipe == Recipe() else [repr(self.recipe)]
        parts += map(repr, [self.given_model] if self.given_model else [])
        parts += map(repr, self.adjustments)
        if self.event is not None:
            parts.append(call_text("set_event", [self.event]))
        if self.weights:
            off = {name: False for name in ("fit", "metrics") if not getattr(self.weights, name)}
            parts.append(call_text("add_case_weights", [self.weights.column], off))
        return "\n>> ".join(parts) or "workflow()"


def _schema(rows: Rows, mentioned: list[str]) -> pl.DataFrame:
    """The table's columns without rows, and those that a formula names only to leave them out."""
    schema = rows.table.cached("schema", lambda: rows.table.take(slice(0)).to_frame())
    left_out = [name for name in dict.fromkeys(mentioned) if name not in rows.table]
    return schema.hstack([pl.Series(name, [], pl.Float64) for name in left_out])


def workflows_in(model: Model) -> list[Workflow]:
    """The outermost workflows that a composite is made of."""
    if isinstance(model, Workflow):
        return [model]
    return [found for member in model.members() for found in workflows_in(member)]


def _roles_of_members(model: Model, frame: pl.DataFrame) -> dict[str, str] | None:
    """What a composite needs so that each member finds its columns."""
    members = workflows_in(model)
    each = [roles for member in members if (roles := member.roles(frame)) is not None]
    if not each:
        return None
    merged: dict[str, str] = {}
    for name, role in (pair for roles in each for pair in roles.items()):
        earlier = merged.setdefault(name, role)
        if earlier != role and {earlier, role} & {OUTCOME, GROUP, TIME}:
            raise SpecError(
                f"{name!r} is the {earlier} in one member of {model.label} and the {role} in "
                "another. Give it the same role in all of them."
            )
        merged[name] = PREDICTOR if role == PREDICTOR else earlier
    return merged
