"""Naive Bayes: normal densities for the numbers, times a table for each nominal column."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from foldwise.core.errors import DataError, listed
from foldwise.core.modes import Request
from foldwise.core.nominal import Nominal
from foldwise.core.protocols import Needs
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats
from foldwise.models.classical import naive_bayes
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.scikit import Estimators, standardised

_NORMAL = Estimators("sklearn.naive_bayes", {"classification": "GaussianNB"})
_NEVER_SEEN = 0.001


@frozen(eq=False)
class BayesFit(EngineFit):
    """`tables` hold each nominal column's levels, and their log probabilities in each class."""

    normal: Any
    numeric: tuple[str, ...]
    tables: Mapping[str, tuple[tuple[str, ...], Floats]]

    def predict(self, x: Table, request: Request) -> Array:
        from scipy.special import softmax

        if not x.height:
            return np.empty((0, len(self.normal.classes_)))
        scaled = self.normal[0].transform(_numbers(x, self.numeric))
        bayes = self.normal[-1]
        logs = bayes.predict_joint_log_proba(scaled) if self.numeric else np.log(bayes.class_prior_)
        for name, (levels, table) in self.tables.items():
            codes = x.nominal(name).codes_for(levels)
            logs = logs + np.where(codes[:, None] < 0, 0.0, table[np.maximum(codes, 0)])
        return np.asarray(softmax(np.broadcast_to(logs, (x.height, len(bayes.classes_))), axis=1))

    def engine_fit(self) -> Any:
        return self.normal


def _numbers(x: Table, names: Sequence[str]) -> Floats:
    """With no numbers, a constant lets the estimator learn the priors all the same."""
    return x.matrix(names) if names else np.zeros((x.height, 1))


def _log_table(column: Nominal, design: Design, laplace: float) -> Floats:
    shape = len(column.levels), len(design.classes)
    cells = np.ravel_multi_index((column.codes, design.y), shape)
    counts = np.bincount(cells, design.weights, shape[0] * shape[1]).reshape(shape)
    shares = (counts + laplace) / np.maximum(np.sum(counts + laplace, axis=0), 1e-300)
    logs = np.log(np.where(shares > 0, shares, _NEVER_SEEN))
    return np.where(counts.any(axis=1, keepdims=True), logs, 0.0)


def _fit_bayes(design: Design, settings: Settings) -> BayesFit:
    x = design.x
    if others := [name for name in x.names if x.kind(name) in ("date", "other")]:
        raise DataError(
            f"naive_bayes() takes numbers and levels, and {listed(others)} holds neither. "
            "Make features of it, or remove it with step_rm()."
        )
    numeric = tuple(n for n in x.names if x.kind(n) != "nominal" and np.ptp(x.numbers(n)) > 0)
    columns = Table({str(i): column for i, column in enumerate(_numbers(x, numeric).T)}, x.height)
    normal = standardised(_NORMAL.build(design, settings), evolve(design, x=columns))
    normal[-1].var_ *= settings["smoothness"] ** 2
    nominal = {name: x.nominal(name) for name in x.names if x.kind(name) == "nominal"}
    for name, column in nominal.items():
        column.check_not_misread(name, "naive_bayes()")
    tables = {n: (c.levels, _log_table(c, design, settings["Laplace"])) for n, c in nominal.items()}
    return BayesFit(normal, numeric, tables)


@naive_bayes.engine(
    "sklearn", _NORMAL.names, Needs(missing=False, infinite=False), check=_NORMAL.check
)
def fit_bayes(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    return (_fit_bayes(design, settings) for settings in candidates)
