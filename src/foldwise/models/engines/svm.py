"""The engine of the support vector machines: scaling, shared kernels, and lazy probabilities."""

import functools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import define, evolve, frozen

from foldwise.core.errors import DataError
from foldwise.core.modes import Request
from foldwise.core.protocols import Needs
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, Ints
from foldwise.models.engine import Design, EngineFit, Settings, shared_matrix
from foldwise.models.engines import libsvm, platt
from foldwise.models.engines.common import SUPERVISED
from foldwise.models.engines.kernels import Kernel, KernelMatrix, Scaling, usual_sigma
from foldwise.models.engines.libsvm import Machines, Problem
from foldwise.models.engines.scikit import Estimators
from foldwise.models.svm import svm_linear, svm_poly, svm_rbf
from foldwise.splits.internal import Folds, internal_splits

# The kernel, the vote and the probabilities are computed here, and not by the library.
_WITHHELD = (
    *("kernel", "gamma", "degree"),
    *("decision_function_shape", "break_ties", "probability", "random_state"),
)
_SOLVERS = Estimators(
    "sklearn.svm",
    {"regression": "SVR", "classification": "SVC"},
    {"C": "cost", "epsilon": "margin"},
    _WITHHELD,
)
_WITHOUT_OFFSET = evolve(_SOLVERS, withheld=(*_WITHHELD, "coef0"))
_NEEDS = Needs("dummies", missing=False, infinite=False)


def _matrix_within_budget(points: Floats, varied: bool = False) -> KernelMatrix | None:
    return KernelMatrix(points, varied) if len(points) <= libsvm.MOST_ROWS_SHARED else None


class _Borrowed:
    """A kernel matrix for as long as the search keeps it. A fit neither holds nor pickles it."""

    def __init__(self, matrix: KernelMatrix | None = None) -> None:
        self._reference = None if matrix is None else weakref.ref(matrix)

    def get(self) -> KernelMatrix | None:
        return self._reference() if self._reference else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Borrowed, ()


@frozen(eq=False)
class _Uncalibrated:
    """What calibration needs. `rows` hold only the outcome, and what internal splits respect."""

    problem: Problem
    rows: Rows
    unfitted: Sequence[Any]
    borrowed: _Borrowed

    def sigmoids(self, machines: Machines, n_classes: int) -> Floats:
        """Shape (machines, pairs of classes, 2)."""
        y, weights = self.problem.y, self.problem.weights
        decisions = self._out_of_fold(machines, n_classes)
        sigmoids = np.empty((*machines.intercepts.shape, 2))
        for pair, (first, second) in enumerate(zip(*platt.class_pairs(n_classes), strict=True)):
            values, own = decisions[:, :, pair], (y == first) | (y == second)
            used = own & ~np.isnan(values[:, 0])
            if len(np.unique(y[used])) < 2:
                # A class too rare to be both trained on and held out.
                values, used = machines.decisions(self.problem.points)[:, :, pair], own
            for i, column in enumerate(values[used].T):
                weighed = None if weights is None else weights[used]
                sigmoids[i, pair] = platt.fit_sigmoid(column, y[used] == first, weighed)
        return sigmoids

    def _out_of_fold(self, machines: Machines, n_classes: int) -> Floats:
        """Decisions as `Machines` gives them; NaN where a row's fold did not train that pair."""
        problem, kernel = self.problem, machines.kernel
        matrix = self.borrowed.get() or _matrix_within_budget(problem.points)
        decisions = np.full((len(problem.y), *machines.intercepts.shape), np.nan)
        for split in internal_splits(self.rows, Folds(5, "calibration")):
            inside, held = split.analysis_rows, split.assessment_rows
            trained = np.isin(platt.class_pairs(n_classes), problem.y[inside]).all(axis=0)
            if trained.any():
                part = matrix.among(kernel, inside) if matrix else None
                fitted = Machines.fit(self.unfitted, kernel, problem.take(inside), part)
                cells = np.ix_(held, np.arange(len(self.unfitted)), np.flatnonzero(trained))
                decisions[cells] = fitted.decisions(problem.points[held])
                del part  # Before the next is made.
        return decisions


@define(eq=False)
class _Family:
    """Machines that predict, and are calibrated, together.

    Calibrating replaces the training rows by the sigmoids, which is all that ever changes.
    """

    machines: Machines
    scaling: Scaling
    calibration: _Uncalibrated | Floats | None = None

    def decisions(self, x: Table) -> Floats:
        def compute() -> Floats:
            return self.machines.decisions(self.scaling.apply(shared_matrix(x)))

        return x.cached(self, compute, slot="svm decisions")

    def sigmoids(self, n_classes: int) -> Floats:
        state = self.calibration
        if isinstance(state, _Uncalibrated):
            state = self.calibration = state.sigmoids(self.machines, n_classes)
        assert state is not None
        return state


@frozen(eq=False)
class SvmFit(EngineFit):
    """`centre` and `spread` are those of a numeric outcome."""

    family: _Family
    position: int
    n_classes: int
    centre: float
    spread: float

    def predict(self, x: Table, request: Request) -> Array:
        decisions = self.family.decisions(x)[:, self.position]
        if not self.n_classes:
            return decisions[:, 0] * self.spread + self.centre
        sigmoids = self.family.sigmoids(self.n_classes)[self.position]
        return platt.probabilities(decisions, sigmoids, self.n_classes)

    def classify(self, x: Table) -> Ints:
        return platt.votes(self.family.decisions(x)[:, self.position], self.n_classes)

    def is_free(self, type: str) -> bool:
        waiting = isinstance(self.family.calibration, _Uncalibrated)
        return self.answers(type) and not (type == "prob" and waiting)

    def engine_fit(self) -> Any:
        return self.family.machines.standalone(self.position)


def _weighed(design: Design) -> Design:
    """Without the rows of weight 0, which libsvm would drop and then misnumber the rest."""
    weights = design.weights
    if weights is None or weights.all():
        return design
    kept = design.cached("svm rows", lambda: Design.of(design.rows.take(np.flatnonzero(weights))))
    if kept.classes != design.classes:
        raise DataError("A support vector machine needs a case weight above 0 in every class.")
    return kept


def _kernel(kind: str, settings: Settings, points: Floats, seed: int) -> Kernel:
    if kind == "rbf":
        return Kernel(kind, settings["rbf_sigma"] or usual_sigma(points, seed))
    if kind == "poly":
        offset = settings.engine_args.get("coef0", 1.0)
        return Kernel(kind, settings["scale_factor"], settings["degree"], offset)
    return Kernel(kind)


def _solver(design: Design, settings: Settings, *, shared: bool) -> Any:
    params = {"C": settings["cost"]}
    if not design.classes:
        params["epsilon"] = settings["margin"]
    if not shared:
        params["cache_size"] = libsvm.CACHE_WITHOUT_A_MATRIX
    return _SOLVERS.build(design, settings, **params)


def _fit_machines(kind: str, whole: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    design = _weighed(whole)
    scaling = design.cached("svm scaling", lambda: Scaling.of(design.matrix))
    points = design.cached("svm points", lambda: scaling.apply(design.matrix))
    y, centre, spread = design.y, 0.0, 1.0
    if not design.classes:
        centre, spread = float(y.mean()), float(y.std(ddof=min(len(y) - 1, 1))) or 1.0
        y = (y - centre) / spread
    problem = Problem(points, y, design.weights)
    kernel = _kernel(kind, candidates[0], points, design.seed)
    varied = not candidates[0].tuned.isdisjoint(("rbf_sigma", "degree", "scale_factor"))
    matrix = design.cached(
        (kind, varied), lambda: _matrix_within_budget(points, varied), slot="svm kernel"
    )
    unfitted = [_solver(design, settings, shared=matrix is not None) for settings in candidates]
    machines = Machines.fit(unfitted, kernel, problem, matrix.of(kernel) if matrix else None)
    family = _Family(machines, scaling)
    if design.classes:
        rows = evolve(design.rows, table=design.outcome, source=pl.DataFrame(), validation=None)
        family.calibration = _Uncalibrated(problem, rows, unfitted, _Borrowed(matrix))
    return (SvmFit(family, i, len(design.classes), centre, spread) for i in range(len(unfitted)))


for _model, _kind in ((svm_rbf, "rbf"), (svm_poly, "poly"), (svm_linear, "linear")):
    _model.engine(
        "sklearn",
        SUPERVISED,
        _NEEDS,
        shares=("cost", "margin"),
        refits=("cost", "margin"),
        check=(_SOLVERS if _kind == "poly" else _WITHOUT_OFFSET).check,
    )(functools.partial(_fit_machines, _kind))
