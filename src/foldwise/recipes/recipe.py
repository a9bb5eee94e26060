"""Recipes: which columns play which role, and the steps that prepare them."""

from collections.abc import Sequence
from typing import Any, NoReturn, Protocol

import polars as pl
from attrs import evolve, field, frozen

from foldwise.core.display import call_text
from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.frames import FrameLike, as_frame, check_columns
from foldwise.core.generics import tidy
from foldwise.core.protocols import Stage
from foldwise.core.rows import OUTCOME, PREDICTOR, UNSELECTED, WEIGHTS, Rows
from foldwise.core.table import Table
from foldwise.core.tuning import Binder, Spec
from foldwise.core.verbs import verb
from foldwise.recipes.formula import Formula
from foldwise.recipes.interactions import Interactions
from foldwise.recipes.learned import located
from foldwise.recipes.selectors import Holding, Selector, Term, as_selector

__all__ = ["Recipe", "add_role", "recipe", "remove_role", "update_role"]


class StepLike(Protocol):
    """A step, or something that becomes steps once its open arguments are bound."""

    @property
    def id(self) -> str: ...
    @property
    def operation(self) -> str: ...
    def at(self, number: int) -> StepLike: ...
    def bind(self, binder: Binder) -> StepLike | Recipe: ...


@frozen(repr=False)
class Recipe(Spec):
    """Roles and steps. Nothing is learned until `prep`, or until a workflow is fitted.

    Without a formula every column is a predictor, but for `outcome` and those in `role_changes`.
    `kept` are the predictors that feature selection chose, if it has been done.
    """

    formula: Formula | None = None
    outcome: tuple[str, ...] = ()
    role_changes: tuple[tuple[Selector, str | None], ...] = ()
    steps: tuple[StepLike, ...] = ()
    schema: tuple[tuple[str, pl.DataType], ...] | None = field(default=None, eq=False)
    kept: tuple[str, ...] | None = None

    advice_when_refused = "Add a model to make a workflow of it, or prep() it before baking."

    @property
    def awaits_outcome(self) -> bool:
        """Has nothing been said yet of what is predicted? `~ .` says that nothing is."""
        assigned = any(role == OUTCOME for _, role in self.role_changes)
        return self.formula is None and not self.outcome and not assigned

    def mentioned(self) -> list[str]:
        """The columns that the right side of the formula names."""
        return self.formula.names() if self.formula else []

    def __rrshift__(self, left: object) -> NoReturn:
        raise SpecError(
            f"A recipe starts a chain, so it cannot follow a {type(left).__name__}. "
            'Write recipe("y ~ .") >> steps >> model >> fit(data).'
        )

    def with_steps(self, *steps: StepLike) -> Recipe:
        joined = tuple(step.at(i) for i, step in enumerate((*self.steps, *steps), 1))
        return evolve(self, steps=joined)

    def followed_by(self, other: Recipe) -> Recipe:
        """With the roles and steps of a recipe that awaits its outcome."""
        roles = self.role_changes + other.role_changes
        return evolve(self, role_changes=roles).with_steps(*other.steps)

    def bind(self, binder: Binder) -> Recipe:
        bound = (step.bind(binder) for step in self.steps)
        steps = [s for part in bound for s in (part.steps if isinstance(part, Recipe) else [part])]
        return evolve(self, steps=()).with_steps(*steps)

    def roles(self, frame: pl.DataFrame) -> dict[str, str]:
        """The role of each column that the recipe uses, with the outcome last."""
        outcomes = self.formula.outcomes if self.formula else self.outcome
        if self.formula:
            used = [name for term in self.formula.terms(frame.columns) for name in term]
        else:
            check_columns(frame.columns, outcomes, "The recipe")
            used = [name for name in frame.columns if name not in outcomes]
        roles = dict.fromkeys(used, PREDICTOR) | dict.fromkeys(outcomes, OUTCOME)
        for selector, role in self.role_changes:
            for name in _chosen(selector, frame, roles):
                roles[name] = role or "unused"
        if self.kept is not None:
            check_columns(frame.columns, self.kept, "The selection of features")
            predictors = {name for name, role in roles.items() if role == PREDICTOR}
            roles |= dict.fromkeys(predictors.difference(self.kept), UNSELECTED)
        return roles

    def stages(self, columns: Sequence[str]) -> tuple[Stage, ...]:
        """What is learned, in order: the formula's interactions, and then the steps."""
        steps: tuple[Any, ...] = self.steps
        if self.formula and self.formula.has_products():
            terms = self.formula.terms(columns)
            terms = [term for term in terms if self.kept is None or set(term) <= set(self.kept)]
            return (Interactions(tuple(terms)), *steps)
        return steps

    def __repr__(self) -> str:
        outcome = self.outcome[0] if len(self.outcome) == 1 else self.outcome
        head = [self.formula.text] if self.formula else []
        lines = [call_text("recipe", head, {"outcome": outcome} if outcome else {})]
        lines += [
            call_text("update_role", [selector], {"new_role": role})
            if role
            else call_text("remove_role", [selector])
            for selector, role in self.role_changes
        ]
        lines += [] if self.kept is None else [f"keep_features({list(self.kept)})"]
        return "\n>> ".join([*lines, *map(repr, self.steps)])


def _chosen(selector: Selector, frame: pl.DataFrame, roles: dict[str, str]) -> list[str]:
    """Roles are settled before any split, so the selector is shown names and types, but no rows."""
    empty = frame.clear()
    others = {name: roles.get(name, "unused") for name in frame.columns}
    others = {name: role for name, role in others.items() if role != PREDICTOR}
    with located("Setting roles"):
        return selector.pick(Rows.of(empty, Table.from_frame(empty), roles=others))


def recipe(
    formula: str | None = None,
    data: FrameLike | None = None,
    *,
    outcome: str | Sequence[str] | None = None,
) -> Recipe:
    """Start a recipe from a formula, or from the name of the outcome.

    `data` is optional. It checks the names now, and only its schema is kept.

    >>> recipe("mpg ~ . - qsec") >> step_normalize(all_numeric_predictors())
    recipe('mpg ~ . - qsec')
    >> step_normalize(all_numeric_predictors())
    """
    if not isinstance(formula, str | None) or (formula is not None and outcome is not None):
        raise ArgumentError(
            'recipe() needs either a formula, as in recipe("y ~ ."), or outcome="y". '
            "A frame goes in `data=`."
        )
    outcomes = (outcome,) if isinstance(outcome, str) else tuple(outcome or ())
    made = Recipe(None if formula is None else Formula.parse(formula), outcomes)
    if data is None:
        return made
    empty = as_frame(data, "recipe()").clear()
    made.roles(empty)
    return evolve(made, schema=tuple(empty.schema.items()))


def _with_role(rec: Recipe, terms: tuple[Term, ...], role: str | None, old: str | None) -> Recipe:
    selector = as_selector(terms) if old is None else Holding(as_selector(terms), old)
    changed = evolve(rec, role_changes=(*rec.role_changes, (selector, role)))
    if changed.schema is not None:
        changed.roles(pl.DataFrame(schema=dict(changed.schema)))
    return changed


@verb(Recipe)
def update_role(
    recipe: Recipe, *terms: Term, new_role: str = PREDICTOR, old_role: str | None = None
) -> Recipe:
    """Give columns another role. Only predictors reach the model.

    Internal splits keep the rows of a "group" together, and rows in "time" order. Any other name,
    such as "id", just carries the column along. Roles hold from the start of the recipe.
    If `old_role` is given, the columns must have it.

    >>> rec = recipe("overall ~ .") >> update_role("player", new_role="id")
    """
    if new_role == WEIGHTS:
        raise ArgumentError(
            "update_role() cannot make case weights. Use add_case_weights() on the workflow."
        )
    return _with_role(recipe, terms, new_role, old_role)


@verb(Recipe)
def add_role(recipe: Recipe, *terms: Term, new_role: str = PREDICTOR) -> Recipe:
    """Refused, because a column has one role. Use `update_role`, which replaces it.

    >>> rec = recipe("mpg ~ .") >> update_role("cyl", new_role="id")
    """
    raise SpecError(
        f"add_role() would give columns a second role, {new_role!r}, but a column has one. "
        f"update_role(..., new_role={new_role!r}) replaces it, and only predictors reach the "
        "model. To have both, copy the column in the data first. To name a set of predictors for "
        "later steps, keep a list or a selector in a variable."
    )


@verb(Recipe)
def remove_role(recipe: Recipe, *terms: Term, old_role: str | None = None) -> Recipe:
    """Keep columns in the data, for steps to read, but away from the model.

    If `old_role` is given, the columns must have it.

    >>> rec = recipe("mpg ~ .") >> remove_role("qsec")
    """
    return _with_role(recipe, terms, None, old_role)


@tidy.register(Recipe)
def steps_frame(recipe: Recipe) -> pl.DataFrame:
    rows = [(i, "step", step.operation, False, step.id) for i, step in enumerate(recipe.steps, 1)]
    schema = {"number": int, "operation": str, "type": str, "trained": bool, "id": str}
    return pl.DataFrame(rows, schema=schema, orient="row")
