"""What the engines that call scikit-survival have in common."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import evolve

from foldwise.core.errors import require
from foldwise.core.values import Array
from foldwise.models.engine import Design, Settings
from foldwise.models.engines.common import (
    check_engine_args,
    check_predictors,
)
from foldwise.models.engines.magnifying import Magnified
from foldwise.models.engines.partial_likelihood import event_rows

# With these, scores would not be log hazard ratios that add up tree by tree.
_NOT_OFFERED = {"loss", "dropout_rate"}


def _library(name: str) -> Any:
    return getattr(require("sksurv.ensemble", "survival"), name)


def check_arguments(name: str, twins: Mapping[str, str], settings: Settings) -> None:
    if settings.engine_args:
        known = _library(name)().get_params().keys() - _NOT_OFFERED
        check_engine_args(settings, f"{name}, as foldwise runs it,", known, twins)


def built(name: str, design: Design, settings: Settings, **params: Any) -> Any:
    return _library(name)(**{"random_state": design.seed, **params, **settings.engine_args})


def inputs(design: Design, settings: Settings) -> tuple[Magnified, Array]:
    """The predictors, and the outcome as scikit-survival takes it."""
    check_predictors(design)
    event_rows(design)
    outcome = np.empty(len(design.y), [("event", bool), ("time", float)])
    outcome["event"], outcome["time"] = design.y[:, 1] > 0, design.y[:, 0]
    unscaled = evolve(design, y=np.array([0.0, 1.0]))
    return Magnified.of(unscaled, settings), outcome


def first_trees(ensemble: Any, count: int) -> Any:
    smaller = copy.copy(ensemble).set_params(n_estimators=count)
    smaller.estimators_ = ensemble.estimators_[:count]
    return smaller
