"""Exact Shapley values of a bare tree or forest, from the `shap` extra."""

import importlib.util

import numpy as np

from foldwise.core.errors import SpecError, require
from foldwise.core.values import Floats
from foldwise.explain.probing import Probe, Target
from foldwise.models.fitted import FittedModel
from foldwise.models.spec import ModelSpec
from foldwise.workflows.building import as_workflow

_TREES = ("decision_tree", "rand_forest", "extra_trees")


def _is_bare(probe: Probe, target: Target) -> bool:
    """Is the engine's own prediction, from the very columns of the data, what is explained?"""
    model, table = probe.fitted.inner, probe.rows.table
    if not isinstance(model, FittedModel) or not isinstance(model.spec, ModelSpec):
        return False
    return (
        model.spec.label in _TREES
        and not model.spec.tuned
        and not as_workflow(probe.fitted.workflow).recipe.steps
        and model.names == probe.rows.predictors
        and not any(table.missing(name).any() for name in model.names)
        and target.request.type in ("numeric", "prob")
        and (model.present is None or len(model.present) == model.n_levels)
    )


def suits_shap(probe: Probe, target: Target) -> bool:
    return _is_bare(probe, target) and importlib.util.find_spec("shap") is not None


def by_shap(probe: Probe, target: Target, count: int) -> Floats:
    """For the first `count` rows against the others: an array of (rows, columns, targets)."""
    if not _is_bare(probe, target):
        raise SpecError(
            'method="shap" needs a tree or a forest with no steps, on numeric columns without '
            'missing values. Use method="sampled".'
        )
    shap = require("shap", "shap")
    # The trees were grown on, and compare with, single-precision numbers.
    x = probe.rows.table.matrix(probe.rows.predictors, np.float32).astype(np.float64)
    background = shap.maskers.Independent(x[count:], max_samples=len(x))
    explainer = shap.TreeExplainer(
        probe.fitted.engine_fit(), background, feature_perturbation="interventional"
    )
    values = explainer.shap_values(x[:count], check_additivity=False)
    return np.asarray(values.reshape(count, x.shape[1], -1)[:, :, target.kept])
