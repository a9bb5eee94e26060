"""`choice`: a branch between steps, or between models, that a search decides."""

from collections.abc import Callable
from typing import Any

from attrs import evolve, frozen

from foldwise.compose.branches import Steps, in_full
from foldwise.compose.modes import shared_modes
from foldwise.core.checks import checked
from foldwise.core.errors import ArgumentError, SpecError, listed, suggest
from foldwise.core.protocols import Model, Predictor
from foldwise.core.rows import Rows
from foldwise.core.space import CHOICE, check_closed
from foldwise.core.tuning import Binder, Parameter, Spec, Tune
from foldwise.core.verbs import Pipe
from foldwise.recipes.recipe import Recipe
from foldwise.recipes.step import Step
from foldwise.workflows.workflow import Workflow, workflows_in

__all__ = ["choice"]


@frozen(repr=False)
class _Options[S: Spec]:
    """Named branches, and the name of the parameter that picks one."""

    names: tuple[str, ...]
    branches: tuple[S, ...]
    id: str | None

    def bind(self, binder: Binder) -> _Options[S] | S:
        """The branch that was picked, or those in its range while the choice stays open."""
        span = Tune(values=self.names, id=self.id)
        picked = binder.visit(Parameter(CHOICE, CHOICE, span, binder.part, binder.when))
        if isinstance(picked, Tune):
            names, id = picked.ends() or self.names, picked.id or CHOICE
            bound = (self.branch(name).bind(binder.under(id, name)) for name in names)
            return _Options(names, tuple(bound), picked.id)
        branch: S = self.branch(picked).bind(binder)
        return branch

    def branch(self, name: str) -> S:
        if name not in self.names:
            raise ArgumentError(
                f"{self.id or CHOICE!r} has no branch {name!r}. {suggest(name, self.names)}"
            )
        return self.branches[self.names.index(name)]

    def __repr__(self) -> str:
        id = [("id", self.id)] if self.id else []
        return in_full(CHOICE, [*zip(self.names, self.branches, strict=True), *id])


@frozen(repr=False)
class StepChoice(Pipe[Recipe, Recipe]):
    """Stands in a recipe until it is bound, and then gives way to the steps of one branch."""

    options: _Options[Steps]
    number: int = 1

    operation = CHOICE

    @property
    def id(self) -> str:
        return self.options.id or f"{CHOICE}_{self.number}"

    def at(self, number: int) -> StepChoice:
        return evolve(self, number=number)

    def bind(self, binder: Binder) -> StepChoice | Recipe:
        bound = self.options.bind(binder)
        return evolve(self, options=bound) if isinstance(bound, _Options) else bound.recipe

    def __call__(self, subject: Recipe, /) -> Recipe:
        if not isinstance(subject, Recipe):
            raise ArgumentError(
                f"A choice between steps follows a recipe, but got a {type(subject).__name__}. "
                'Write recipe("y ~ .") >> choice(...) >> model.'
            )
        return subject.with_steps(self)

    def __repr__(self) -> str:
        return repr(self.options)


@frozen(repr=False)
class ModelChoice(Model):
    """Stands for a model until it is bound, and then gives way to one branch."""

    options: _Options[Model]

    @property
    def label(self) -> str:
        return CHOICE

    def modes(self) -> frozenset[str]:
        return shared_modes(self.members(), "choice()")

    def members(self) -> tuple[Model, ...]:
        return self.options.branches

    def map_members(self, change: Callable[[Any], Any]) -> Model:
        return ModelChoice(evolve(self.options, branches=tuple(map(change, self.members()))))

    def bind(self, binder: Binder) -> Model:
        bound = self.options.bind(binder)
        return ModelChoice(bound) if isinstance(bound, _Options) else bound

    def fit_rows(self, rows: Rows) -> Predictor:
        check_closed(self, "Fitting")
        raise AssertionError("A choice is open for as long as it exists.")

    def __repr__(self) -> str:
        return repr(self.options)


def _names_outcome(model: Model) -> bool:
    return any(
        not found.recipe.awaits_outcome or any(map(_names_outcome, found.members()))
        for found in workflows_in(model)
    )


def new_scale(branch: object) -> tuple[Step, ...]:
    """The steps that leave the outcome on another scale. An inner composite has only one."""
    if isinstance(branch, StepChoice):
        return new_scale(branch.options.branches[0])
    if isinstance(branch, Step):
        return (branch.at(1),) if branch.args.get("undo") is False else ()
    steps = branch.recipe.steps if isinstance(branch, Steps | Workflow) else ()
    members = branch.members()[:1] if isinstance(branch, Model) else ()
    return tuple(step for part in (*steps, *members) for step in new_scale(part))


def _on_one_scale[S: Spec](options: _Options[S]) -> _Options[S]:
    if len(set(map(new_scale, options.branches))) > 1:
        raise SpecError(
            "The branches of choice() differ in a step with undo=False, so their scores would be "
            "on different scales. Let that step be undone, or move it before the choice."
        )
    return options


def _between_models(options: _Options[Any]) -> ModelChoice:
    named = dict(zip(options.names, options.branches, strict=True))
    if others := [name for name, branch in named.items() if not isinstance(branch, Model)]:
        raise ArgumentError(
            f"choice() is between steps or between models, but {listed(others)} is no model. "
            "End every branch with a model, or none of them."
        )
    shared_modes(options.branches, "choice()")
    bare = [name for name, branch in named.items() if not _names_outcome(branch)]
    if 0 < len(bare) < len(named):
        raise SpecError(
            f"In choice(), {listed(bare)} has no formula, but other branches have. Give each "
            'branch its own, or put one before them all: recipe("y ~ .") >> choice(...).'
        )
    return ModelChoice(_on_one_scale(options))


def choice(*, id: str | None = None, **branches: Any) -> Any:
    """A branch that a search decides: between steps, or between models.

    A branch is a step, a chain of steps or None (do nothing); or else a model, `steps >> model` or
    a workflow. The choice is a parameter whose values are the branches' names; list the simplest
    first. It is named `id`, or "choice" ("choice1", "choice2", ... if there are several).
    Parameters of a branch not taken are null and do not multiply the grid. A name that several
    branches use gets its branch's name in front.

    >>> wf = (
    ...     recipe("mpg ~ .")
    ...     >> choice(raw=None, scaled=step_normalize(all_predictors()), id="scaling")
    ...     >> choice(lm=linear_reg(), knn=nearest_neighbor(neighbors=tune([3, 9])), id="model")
    ... )
    >>> grid_regular(wf).rows()[:3]
    [('raw', 'lm', None), ('raw', 'knn', 3), ('raw', 'knn', 9)]
    >>> wf >> finalize_workflow({"scaling": "raw", "model": "lm"})
    recipe('mpg ~ .')
    >> linear_reg()
    """
    checked(id, str | None, "choice()", "id")
    if not branches:
        raise ArgumentError("choice() needs named branches, as in choice(a=..., b=...).")
    names, given = tuple(branches), tuple(branches.values())
    if any(isinstance(branch, Model) for branch in given):
        return _between_models(_Options(names, given, id))
    steps = tuple(Steps.of(branch, "choice()") for branch in given)
    return StepChoice(_on_one_scale(_Options(names, steps, id)))
