"""Fitting to predictors and an outcome that come apart, as `x` and `y`."""

from typing import Any

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.core.errors import ArgumentError, DataError
from foldwise.core.frames import FrameLike, as_frame, as_series, frame_of, is_frame
from foldwise.core.verbs import verb
from foldwise.recipes.prepped import as_split
from foldwise.workflows.building import WORKFLOW, add_case_weights
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.predicting import fit_split
from foldwise.workflows.workflow import Workflow, workflows_in

__all__ = ["fit_xy"]

_OUTCOME, _WEIGHTS = ".outcome", ".case_weights"


@verb(WORKFLOW)
def fit_xy(
    object: Workflow, x: FrameLike, y: Any, *, case_weights: Any = None, seed: int = 0
) -> FittedWorkflow:
    """Fit a model, or steps and a model, to a frame of predictors and a column of outcomes.

    `y` and `case_weights` are Series, arrays, lists or frames of one column, matched by position.

    >>> cars = datasets.mtcars()
    >>> fitted = linear_reg() >> fit_xy(cars.select("wt"), cars["mpg"])
    >>> tidy(fitted)["term"].to_list()
    ['(Intercept)', 'wt']
    """
    workflow, frame = with_outcome(object, as_frame(x, "fit_xy()"), y, case_weights)
    return fit_split(workflow, as_split(frame, "fit_xy()"), seed)


def with_outcome(
    workflow: Workflow, x: pl.DataFrame, y: Any, weights: Any
) -> tuple[Workflow, pl.DataFrame]:
    """One frame of all the columns, and the workflow that knows which is which."""
    outcome = _column(y, "y", x.height)
    name = _outcome_of(workflow)
    if name is None:
        name = outcome.name if outcome.name not in ("", *x.columns) else _OUTCOME
        workflow = evolve(workflow, recipe=evolve(workflow.recipe, outcome=(name,)))
    added = [outcome.alias(name)]
    if weights is not None:
        if workflow.weights is not None:
            raise ArgumentError("Weights were given with `y`, but the workflow has case weights.")
        added.append(_column(weights, "the weights", x.height).alias(_WEIGHTS))
        workflow = add_case_weights(workflow, _WEIGHTS)
    return workflow, frame_of([*(column for column in x if column.name != name), *added])


def _column(values: Any, what: str, height: int) -> pl.Series:
    shape = np.shape(values)
    if shape not in ((height,), (height, 1)):
        raise DataError(
            f"The predictors have {height:,} rows, so {what} must be one column of as many, "
            f"but its shape is {shape}."
        )
    if is_frame(values):
        return as_frame(values).to_series()
    name = getattr(values, "name", None)
    flat = values if len(shape) == 1 else np.ravel(values)
    return as_series(flat, name if isinstance(name, str) else "")


def _outcome_of(workflow: Workflow) -> str | None:
    recipe = workflow.recipe
    own = recipe.formula.outcomes if recipe.formula else recipe.outcome
    inner = (_outcome_of(member) for member in workflows_in(workflow.model))
    return own[0] if own else next(filter(None, inner), None)
