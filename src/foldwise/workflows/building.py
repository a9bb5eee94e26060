"""Putting workflows together and changing them."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from attrs import evolve

from foldwise.core.display import shown_value
from foldwise.core.errors import ArgumentError, SpecError, listed, suggest
from foldwise.core.frames import FrameLike, as_frame
from foldwise.core.protocols import STOPPED_ROUND, Model, join
from foldwise.core.space import parameters_of, with_unique_names, with_values
from foldwise.core.tuning import Parameter, Spec
from foldwise.core.verbs import Dispatcher, Pipe, Subject, instance_of, verb
from foldwise.recipes.prepped import PreppedRecipe
from foldwise.recipes.recipe import Recipe, recipe
from foldwise.workflows.subsets import FEATURES, on_subset
from foldwise.workflows.weights import CaseWeights
from foldwise.workflows.workflow import Workflow, workflows_in

__all__ = [
    "add_case_weights",
    "add_formula",
    "add_model",
    "add_recipe",
    "finalize_model",
    "finalize_recipe",
    "finalize_workflow",
    "remove_formula",
    "remove_model",
    "remove_recipe",
    "set_event",
    "update_formula",
    "update_model",
    "update_recipe",
    "workflow",
]

Preprocessor = str | Recipe | Pipe[Recipe, Recipe]
# A summary shows a parameter under this suffix when one of its own columns has the name.
CLASH_SUFFIX = "_param"


def as_recipe(preprocessor: object, where: str) -> Recipe:
    """A recipe, a formula, or steps that await their outcome."""
    if isinstance(preprocessor, Pipe | Dispatcher):
        preprocessor = preprocessor(Recipe())
    if isinstance(preprocessor, str):
        return recipe(preprocessor)
    if isinstance(preprocessor, Recipe):
        return preprocessor
    advice = getattr(type(preprocessor), "advice_when_refused", "")
    raise ArgumentError(
        f"{where} needs a recipe, a formula or steps, but got a {type(preprocessor).__name__}. "
        + advice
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
        advice = getattr(type(spec), "advice_when_refused", "Call it, as in linear_reg().")
        raise ArgumentError(f"workflow() needs a model, but got a {type(spec).__name__}. {advice}")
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


def _chosen_values(spec: Spec, given: FrameLike | Mapping[str, Any]) -> dict[str, Any]:
    parameters = {parameter.name: parameter for parameter in parameters_of(spec)}
    if isinstance(given, Mapping):
        values = dict(given)
        known = [*parameters, STOPPED_ROUND.lstrip("."), FEATURES, f"n_{FEATURES}"]
        # A row of a summary has other columns besides.
        unknown = [name for name in values if name not in known and name[:1] != "."]
        if unknown and ".config" not in values:
            raise ArgumentError(
                f"Nothing here is marked tune() under the name {unknown[0]!r}. "
                + suggest(unknown[0], parameters)
            )
    else:
        values = _only_row(as_frame(given, "Finalizing"))
        if parameters and values.keys().isdisjoint(parameters):
            raise ArgumentError(
                f"Finalizing needs values for {listed(parameters)}, but got {listed(values)}."
            )
    for name, parameter in parameters.items():
        if name in values:
            values[name] = _as_listed(parameter, values.get(name + CLASH_SUFFIX, values[name]))
    return values


def _only_row(frame: pl.DataFrame) -> dict[str, Any]:
    if frame.height != 1:
        raise ArgumentError(
            f"Finalizing needs one row of parameters, but got {frame.height}. Use select_best()."
        )
    return frame.row(0, named=True)


def _as_listed(parameter: Parameter, value: Any) -> Any:
    """Results show a value that is no scalar, such as a tuple, as text."""
    listed_values = parameter.range.values or ()
    if not isinstance(value, str) or any(isinstance(v, str) and v == value for v in listed_values):
        return value
    return next((option for option in listed_values if shown_value(option) == value), value)


def _on_features(spec: Any, features: Any) -> Workflow:
    if not isinstance(spec, Workflow) or not isinstance(features, list | tuple):
        raise ArgumentError(
            "`features` is a list of predictors, as select_features() finds, which only "
            "finalize_workflow() can apply."
        )
    return on_subset(spec, features)


def _finalized(spec: Any, parameters: FrameLike | Mapping[str, Any]) -> Any:
    named = with_unique_names(spec)
    values = _chosen_values(named, parameters)
    final = with_values(named, values)
    if FEATURES in values and FEATURES not in (p.name for p in parameters_of(named)):
        final = _on_features(final, values[FEATURES])
    return final.settled(values) if isinstance(final, Model) else final


@verb(WORKFLOW)
def finalize_workflow(x: Workflow, parameters: FrameLike | Mapping[str, Any]) -> Workflow:
    """Fill in the `tune()` marks from one row, as `select_best` gives, or from a dict.

    With early stopping, a value for `trees` turns the stopping off, so all rows are trained on.

    >>> wf = recipe("mpg ~ .") >> nearest_neighbor(neighbors=tune())
    >>> wf >> finalize_workflow({"neighbors": 7})
    recipe('mpg ~ .')
    >> nearest_neighbor(neighbors=7)
    """
    final: Workflow = _finalized(x, parameters)
    return final


@verb(instance_of(Model))
def finalize_model(x: Model, parameters: FrameLike | Mapping[str, Any]) -> Model:
    """`finalize_workflow` for a model alone.

    >>> nearest_neighbor(neighbors=tune()) >> finalize_model({"neighbors": 7})
    nearest_neighbor(neighbors=7)
    """
    final: Model = _finalized(x, parameters)
    return final


@verb(Recipe)
def finalize_recipe(x: Recipe, parameters: FrameLike | Mapping[str, Any]) -> Recipe:
    """`finalize_workflow` for a recipe alone.

    >>> rec = recipe("~ .") >> step_pca(all_predictors(), num_comp=tune())
    >>> rec >> finalize_recipe({"num_comp": 2})
    recipe('~ .')
    >> step_pca(all_predictors(), num_comp=2)
    """
    final: Recipe = _finalized(x, parameters)
    return final
