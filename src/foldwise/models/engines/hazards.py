"""From cumulative hazards to predictions: what the engines of censored regression share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.censored import CENSORED, Curve, kaplan_meier
from foldwise.core.modes import Request
from foldwise.core.supervised import NUMERIC
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats
from foldwise.models.engine import Design, EngineFit
from foldwise.models.engines.interpolation import interpolated
from foldwise.models.engines.partial_likelihood import LARGEST_SCORE, PartialLikelihood, Ties
from foldwise.models.engines.rowwise import in_runs, row_weights

_MOST_TIMES_SUMMED = 500


def last_time(design: Design) -> float:
    return float(design.y[row_weights(design) > 0, 0].max())


def mean_time(survival: Floats, times: Floats, horizon: float) -> Floats:
    """The area up to `horizon` under curves that step at `times`, given as `Curve` holds them."""
    widths = np.diff(times, prepend=0, append=horizon)
    # Not a matrix product, which may round equal rows differently and so break their tie.
    return np.asarray(np.add.reduce(survival * widths, axis=-1))


@frozen(eq=False)
class KaplanMeier(EngineFit):
    curve: Curve
    horizon: float

    @classmethod
    def of(cls, design: Design) -> KaplanMeier:
        return cls(kaplan_meier(design.y, design.weights), last_time(design))

    def answers(self, type: str) -> bool:
        return type in CENSORED.types

    def predict(self, x: Table, request: Request) -> Array:
        if request.type == "survival":
            return np.tile(self.curve.at(request.options["eval_time"]), (x.height, 1))
        time = mean_time(self.curve.values, self.curve.times, self.horizon)
        return np.full(x.height, {"time": time, "linear_pred": 0.0, "risk": 1.0}[request.type])

    def tidy(self) -> pl.DataFrame:
        return pl.DataFrame({"time": self.curve.times, "estimate": self.curve.values[1:]})


@frozen(eq=False)
class ProportionalFit(EngineFit):
    """`scores` predicts log hazard ratios. `baseline` is the cumulative hazard at the score `top`,
    and risks are relative to the score `centre`."""

    scores: EngineFit
    baseline: Curve
    top: float
    centre: float
    horizon: float

    @classmethod
    def of(
        cls, scores: EngineFit, design: Design, ties: Ties, centre: float = 0.0
    ) -> ProportionalFit:
        trained = scores.predict(design.x, NUMERIC)
        baseline = PartialLikelihood.of(design, ties).baseline(trained)
        return cls(scores, baseline, float(trained.max()), centre, last_time(design))

    def answers(self, type: str) -> bool:
        return type in CENSORED.types

    def predict(self, x: Table, request: Request) -> Array:
        scores = self.scores.predict(x, NUMERIC)
        if request.type == "linear_pred":
            return 0.0 - scores
        if request.type == "risk":
            return np.asarray(np.exp(np.minimum(scores - self.centre, LARGEST_SCORE)))
        if request.type == "survival":
            return self._survival(scores, self.baseline.at(request.options["eval_time"]))
        distinct, places = np.unique(scores, return_inverse=True)
        if len(self.baseline.times) <= _MOST_TIMES_SUMMED:
            return self._mean_times(distinct)[places]
        # Rows times event times would be quadratic, and the mean is smooth in the one score.
        means = interpolated(self._mean_times, distinct)
        return np.asarray(means.clip(self.baseline.times[0], self.horizon)[places])

    def _mean_times(self, scores: Floats) -> Floats:
        times, hazards = self.baseline.times, self.baseline.values

        def means(run: slice) -> Floats:
            return mean_time(self._survival(scores[run], hazards), times, self.horizon)

        return in_runs(means, len(scores), len(times))

    def _survival(self, scores: Floats, hazards: Floats) -> Floats:
        risks = np.exp(np.minimum(scores - self.top, LARGEST_SCORE))
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(np.outer(-risks, hazards)))

    def facts(self) -> Mapping[str, Any]:
        return self.scores.facts()

    def tidy(self) -> pl.DataFrame:
        return self.scores.tidy()

    def engine_fit(self) -> Any:
        return self.scores.engine_fit()
