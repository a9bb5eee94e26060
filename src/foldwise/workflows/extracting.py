"""`extract_*`: the parts of a workflow, fitted or not."""

import functools
from typing import Any, Literal

from attrs import evolve

from foldwise.core.protocols import Learned, Model, Predictor, Stage
from foldwise.core.values import snapshot
from foldwise.core.verbs import Subject, verb
from foldwise.recipes.prepped import Lessons, PreppedRecipe
from foldwise.recipes.recipe import Recipe
from foldwise.recipes.step import Step
from foldwise.workflows.building import as_workflow
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.workflow import Workflow

__all__ = [
    "extract_fit_engine", "extract_fit_parsnip", "extract_preprocessor", "extract_recipe",
    "extract_spec_parsnip", "extract_workflow",
]  # fmt: skip


def _holds_a_fit(value: object) -> bool:
    return isinstance(value, FittedWorkflow) or hasattr(type(value), "fitted_workflow")


def _fit_of(value: Any) -> FittedWorkflow:
    fitted: FittedWorkflow = value if isinstance(value, FittedWorkflow) else value.fitted_workflow()
    return fitted


def _with_recipes(fitted: FittedWorkflow) -> list[FittedWorkflow]:
    """The layers of a fit that have a recipe. Steps may come before a whole workflow."""
    layers = fitted.layers()
    return [f for f in layers if as_workflow(f.workflow).recipe != Recipe()] or layers[-1:]


def _workflow_of(value: Any) -> Workflow:
    """A workflow as it is, a fit's with what it chose, or the one that a result resampled."""
    if isinstance(value, Model):
        return as_workflow(value)
    if not isinstance(value, FittedWorkflow) and not value.holds_a_fit:
        return as_workflow(value.sourced("Extracting").workflow)
    fitted = _fit_of(value)
    recipes = (as_workflow(layer.workflow).recipe for layer in _with_recipes(fitted))
    whole = functools.reduce(Recipe.followed_by, recipes)
    return evolve(as_workflow(fitted.innermost().workflow), recipe=whole)


_FITTED: Subject[Any, FittedWorkflow] = Subject(
    "a fitted workflow or the result of last_fit()",
    _holds_a_fit,
    _fit_of,
    FittedWorkflow.advice_when_wanted,
)
_FITTED_OR_NOT: Subject[Any, Workflow] = Subject(
    "a workflow, fitted or not", lambda x: isinstance(x, Model) or _holds_a_fit(x), _workflow_of
)


@verb(_FITTED)
def extract_workflow(x: FittedWorkflow) -> FittedWorkflow:
    """The fitted workflow in the result of `last_fit`.

    >>> split = initial_split(datasets.mtcars())
    >>> fitted = workflow("mpg ~ wt", linear_reg()) >> last_fit(split) >> extract_workflow()
    >>> predict(fitted, testing(split)).height
    8
    """
    return x


@verb(_FITTED)
def extract_recipe(x: FittedWorkflow, *, estimated: Literal[True] = True) -> PreppedRecipe:
    """The prepped recipe, to `bake` or `tidy`. It keeps no training rows.

    For the recipe as it was written, R's `estimated = FALSE`, use `extract_preprocessor`.

    >>> fitted = recipe("mpg ~ wt") >> step_center("wt") >> linear_reg() >> fit(datasets.mtcars())
    >>> tidy(extract_recipe(fitted), number=1)["terms"].to_list()
    ['wt']
    """
    layers, steps_before = _with_recipes(x), 0
    pairs: list[tuple[Stage, Learned]] = []
    for layer in layers:
        pairs += [
            (stage.at(stage.number + steps_before) if isinstance(stage, Step) else stage, learned)
            for stage, learned in layer.recipe_lessons().pairs
        ]
        steps_before += len(as_workflow(layer.workflow).recipe.steps)
    return PreppedRecipe(_workflow_of(x).recipe, Lessons(tuple(pairs)), layers[-1].n_rows)


@verb(_FITTED)
def extract_fit_parsnip(x: FittedWorkflow) -> Predictor:
    """The fitted model without its recipe, to `tidy`.

    >>> fitted = fit(linear_reg(), "mpg ~ wt", datasets.mtcars())
    >>> tidy(extract_fit_parsnip(fitted)).height
    2
    """
    return x.innermost().model


@verb(_FITTED)
def extract_fit_engine(x: FittedWorkflow) -> Any:
    """The engine's own object. A scikit-learn estimator is a copy, so the fit stays as it is.

    >>> fitted = fit(decision_tree(), "mpg ~ wt", datasets.mtcars())
    >>> type(extract_fit_engine(fitted)).__name__
    'DecisionTreeRegressor'
    """
    return snapshot(x.engine_fit())


@verb(_FITTED_OR_NOT)
def extract_spec_parsnip(x: Workflow) -> Model:
    """The model's specification. For a workflow that tuned itself, it has the chosen values.

    >>> extract_spec_parsnip(workflow("mpg ~ wt", linear_reg()))
    linear_reg()
    """
    return x.model


@verb(_FITTED_OR_NOT)
def extract_preprocessor(x: Workflow) -> Recipe:
    """The recipe as it was written.

    >>> extract_preprocessor(workflow("mpg ~ wt", linear_reg()))
    recipe('mpg ~ wt')
    """
    return x.recipe
