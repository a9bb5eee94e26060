"""Filling in the `tune()` marks with the values that a search chose."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from foldwise.core.display import shown_value
from foldwise.core.errors import ArgumentError, listed, suggest
from foldwise.core.frames import FrameLike, as_frame
from foldwise.core.protocols import STOPPED_ROUND, Model
from foldwise.core.space import parameters_of, with_unique_names, with_values
from foldwise.core.tuning import Parameter, Spec
from foldwise.core.verbs import instance_of, verb
from foldwise.recipes.recipe import Recipe
from foldwise.workflows.building import WORKFLOW
from foldwise.workflows.subsets import FEATURES, on_subset
from foldwise.workflows.workflow import Workflow

__all__ = ["finalize_model", "finalize_recipe", "finalize_workflow"]

# A summary shows a parameter under this suffix when one of its own columns has the name.
CLASH_SUFFIX = "_param"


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
