"""`extract_*`: the parts of a workflow, fitted or not."""

from typing import Any

from foldwise.core.protocols import Model, Predictor
from foldwise.core.verbs import Subject, verb
from foldwise.recipes.prepped import PreppedRecipe
from foldwise.recipes.recipe import Recipe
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


def _workflow_of(value: Any) -> Workflow:
    return as_workflow(value if isinstance(value, Model) else _fit_of(value).innermost().workflow)


_FITTED: Subject[Any, FittedWorkflow] = Subject(
    "a fitted workflow or the result of last_fit()", _holds_a_fit, _fit_of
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
def extract_recipe(x: FittedWorkflow) -> PreppedRecipe:
    """The prepped recipe, to `bake` or `tidy`. It keeps no training rows.

    >>> fitted = recipe("mpg ~ wt") >> step_center("wt") >> linear_reg() >> fit(datasets.mtcars())
    >>> tidy(extract_recipe(fitted), number=1)["terms"].to_list()
    ['wt']
    """
    final = x.innermost()
    return PreppedRecipe(as_workflow(final.workflow).recipe, final.recipe_lessons(), final.n_rows)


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
    """The engine's own object, such as a scikit-learn estimator.

    >>> fitted = fit(decision_tree(), "mpg ~ wt", datasets.mtcars())
    >>> type(extract_fit_engine(fitted)).__name__
    'DecisionTreeRegressor'
    """
    return x.engine_fit()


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
