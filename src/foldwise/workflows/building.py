"""Putting workflows together and changing them."""

from attrs import evolve

from foldwise.core.errors import ArgumentError, SpecError, listed
from foldwise.core.frames import is_frame
from foldwise.core.protocols import Model, join
from foldwise.core.rows import OUTCOME
from foldwise.core.verbs import Dispatcher, Pipe, Subject, but_got, instance_of, verb
from foldwise.recipes.prepped import PreppedRecipe
from foldwise.recipes.recipe import Recipe, recipe, remove_role, update_role
from foldwise.recipes.selectors import Term, all_predictors
from foldwise.workflows.weights import CaseWeights
from foldwise.workflows.workflow import Workflow, workflows_in

__all__ = [
    "add_case_weights",
    "add_formula",
    "add_model",
    "add_recipe",
    "add_variables",
    "remove_formula",
    "remove_model",
    "remove_recipe",
    "remove_variables",
    "set_event",
    "update_formula",
    "update_model",
    "update_recipe",
    "update_variables",
    "workflow",
]

Preprocessor = str | Recipe | Pipe[Recipe, Recipe]


def as_recipe(preprocessor: object, where: str) -> Recipe:
    """A recipe, a formula, or steps that await their outcome."""
    if isinstance(preprocessor, Pipe | Dispatcher):
        preprocessor = preprocessor(Recipe())
    if isinstance(preprocessor, str):
        return recipe(preprocessor)
    if isinstance(preprocessor, Recipe):
        return preprocessor
    advice = "For predictors and an outcome apart, use fit_xy()." if is_frame(preprocessor) else ""
    raise ArgumentError(
        f"{where} needs a recipe, a formula or steps, {but_got(preprocessor, advice)}"
    )


def as_workflow(model: Model, preprocessor: object = None) -> Workflow:
    """Any model as a workflow. A composite takes the event and weights its members agree on."""
    if isinstance(model, Workflow):
        made = model
    else:
        members = workflows_in(model)
        events = {member.event for member in members} - {None}
        weights = {member.weights for member in members}
        if len(events) > 1:
            raise SpecError(
                f"The members of {model.label} name different events: {listed(events)}."
            )
        agreed = weights.pop() if len(weights) == 1 else None
        made = Workflow(given_model=model, event=next(iter(events), None), weights=agreed)
    if preprocessor is None:
        return made
    if not made.recipe.awaits_outcome:
        raise SpecError("This workflow has a recipe already. Change it with update_recipe().")
    return evolve(made, recipe=as_recipe(preprocessor, "A workflow").followed_by(made.recipe))


WORKFLOW: Subject[Model, Workflow] = evolve(
    instance_of(Model, "a workflow or a model"), convert=as_workflow
)


@join.register(str)
@join.register(Recipe)
@join.register(PreppedRecipe)
@join.register(Pipe)
def _after_preprocessor(left: object, model: Model) -> Workflow:
    return as_workflow(model, left)


@join.register(Workflow)
def _after_workflow(left: Workflow, model: Model) -> Workflow:
    return add_model(left, spec=model)


def workflow(preprocessor: Preprocessor | None = None, spec: Model | None = None) -> Workflow:
    """Join a recipe or a formula to a model. `recipe >> model` is the same.

    >>> workflow("mpg ~ wt", linear_reg()) == recipe("mpg ~ wt") >> linear_reg()
    True
    """
    if not isinstance(spec, Model | None):
        advice = "Call it, as in linear_reg()." if callable(spec) else ""
        raise ArgumentError(f"workflow() needs a model, {but_got(spec, advice)}")
    return as_workflow(spec or Workflow(), preprocessor)


@verb(WORKFLOW)
def add_recipe(x: Workflow, recipe: Recipe) -> Workflow:
    """Give a workflow its recipe.

    >>> wf = workflow() >> add_recipe(recipe("mpg ~ wt")) >> add_model(linear_reg())
    """
    return as_workflow(x, recipe)


@verb(WORKFLOW)
def add_formula(x: Workflow, formula: str) -> Workflow:
    """Give a workflow a formula in place of a recipe.

    >>> wf = workflow() >> add_formula("mpg ~ wt") >> add_model(linear_reg())
    """
    return as_workflow(x, formula)


def _variables(outcomes: Term, predictors: Term) -> Recipe:
    with_outcomes = update_role(Recipe(), outcomes, new_role=OUTCOME)
    return remove_role(with_outcomes, all_predictors() - predictors)


@verb(WORKFLOW)
def add_variables(x: Workflow, outcomes: Term, predictors: Term) -> Workflow:
    """Choose a workflow's outcome and predictors by names or selectors, in place of a formula.

    >>> wf = linear_reg() >> add_variables("mpg", starts_with("d"))
    >>> tidy(fit(wf, datasets.mtcars()))["term"].to_list()
    ['(Intercept)', 'disp', 'drat']
    """
    return as_workflow(x, _variables(outcomes, predictors))


@verb(Workflow)
def add_model(x: Workflow, spec: Model) -> Workflow:
    """Give a workflow its model. A model that is itself a workflow goes by keyword.

    >>> wf = workflow("mpg ~ wt") >> add_model(linear_reg())
    """
    if x.given_model is not None:
        raise SpecError("This workflow has a model already. Change it with update_model().")
    return update_model(x, spec=spec)


@verb(Workflow)
def update_model(x: Workflow, spec: Model) -> Workflow:
    """Replace a workflow's model.

    >>> workflow("mpg ~ wt", linear_reg()) >> update_model(null_model())
    recipe('mpg ~ wt')
    >> null_model()
    """
    lifted = as_workflow(spec)
    event = lifted.event if x.event is None else x.event
    return evolve(x, given_model=spec, event=event, weights=x.weights or lifted.weights)


@verb(WORKFLOW)
def update_recipe(x: Workflow, recipe: Preprocessor) -> Workflow:
    """Replace a workflow's recipe with another, or with a formula.

    >>> workflow("mpg ~ wt", linear_reg()) >> update_recipe("mpg ~ .")
    recipe('mpg ~ .')
    >> linear_reg()
    """
    return evolve(x, recipe=as_recipe(recipe, "update_recipe()"))


@verb(WORKFLOW)
def update_formula(x: Workflow, formula: str) -> Workflow:
    """Replace a workflow's formula, or its whole recipe, with a formula.

    >>> workflow("mpg ~ wt", linear_reg()) >> update_formula("mpg ~ hp")
    recipe('mpg ~ hp')
    >> linear_reg()
    """
    return update_recipe(x, formula)


@verb(WORKFLOW)
def update_variables(x: Workflow, outcomes: Term, predictors: Term) -> Workflow:
    """Replace a workflow's variables, or its whole recipe, as `add_variables` gives them.

    >>> wf = workflow("mpg ~ wt", linear_reg()) >> update_variables("mpg", ["hp", "wt"])
    """
    return update_recipe(x, _variables(outcomes, predictors))


@verb(Workflow)
def remove_recipe(x: Workflow) -> Workflow:
    """A workflow without its recipe, ready for another.

    >>> workflow("mpg ~ wt", linear_reg()) >> remove_recipe()
    linear_reg()
    """
    return evolve(x, recipe=Recipe())


@verb(Workflow)
def remove_formula(x: Workflow) -> Workflow:
    """`remove_recipe`, since a formula is a recipe with no steps.

    >>> workflow("mpg ~ wt", linear_reg()) >> remove_formula()
    linear_reg()
    """
    return remove_recipe(x)


@verb(Workflow)
def remove_variables(x: Workflow) -> Workflow:
    """`remove_recipe`, since variables are a recipe with no steps.

    >>> linear_reg() >> add_variables("mpg", "wt") >> remove_variables()
    linear_reg()
    """
    return remove_recipe(x)


@verb(Workflow)
def remove_model(x: Workflow) -> Workflow:
    """A workflow without its model, ready for another.

    >>> workflow("mpg ~ wt", linear_reg()) >> remove_model()
    recipe('mpg ~ wt')
    """
    return evolve(x, given_model=None)


@verb(WORKFLOW)
def set_event(x: Workflow, event: str | int | bool) -> Workflow:
    """Name the class of interest, for metrics, thresholds and logistic coefficients.

    >>> wf = recipe("diabetes ~ age") >> logistic_reg() >> set_event("pos")
    """
    return evolve(x, event=event)


@verb(WORKFLOW)
def add_case_weights(x: Workflow, col: str, *, fit: bool = True, metrics: bool = True) -> Workflow:
    """Weigh rows by a column, in the fit and in the metrics alike unless one is turned off.

    The column is not a predictor, and new data does not need it.

    >>> wf = recipe("mpg ~ .") >> linear_reg() >> add_case_weights("carb")
    """
    weights = CaseWeights(col, fit, metrics)

    def weigh(model: Model) -> Model:
        inside = model.map_members(weigh)
        return evolve(inside, weights=weights) if isinstance(inside, Workflow) else inside

    return evolve(x, given_model=x.given_model and weigh(x.given_model), weights=weights)
