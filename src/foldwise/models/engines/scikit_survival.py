"""What the engines that call scikit-survival have in common."""

from collections.abc import Mapping

import numpy as np

from foldwise.core.censored import CENSORED
from foldwise.core.values import Array
from foldwise.models.engine import Design
from foldwise.models.engines.partial_likelihood import event_rows
from foldwise.models.engines.scikit import Estimators


def ensemble(name: str, twins: Mapping[str, str], withheld: tuple[str, ...] = ()) -> Estimators:
    return Estimators("sksurv.ensemble", {CENSORED.name: name}, twins, withheld, extra="survival")


def outcome_records(design: Design) -> Array:
    """The outcome as the library takes it. Rows with no event at all are refused."""
    event_rows(design)
    outcome = np.empty(len(design.y), [("event", bool), ("time", float)])
    outcome["event"], outcome["time"] = design.y[:, 1] > 0, design.y[:, 0]
    return outcome
