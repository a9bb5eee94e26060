"""The "lm" engine: least squares, with R's tests and intervals."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.checks import OpenProportion, checked
from foldwise.core.modes import Request
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, read_only
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.coefficients import NUMBERS, arrays, linear_scores, wald_table
from foldwise.models.engines.least_squares import LeastSquares, least_squares
from foldwise.models.engines.moments import by_blocks
from foldwise.models.engines.own_arguments import unpenalised
from foldwise.models.engines.summaries import SummarisedFit, Summary, least_squares_summary
from foldwise.models.linear import linear_reg


@frozen(eq=False)
class LmFit(SummarisedFit):
    """`coefficients` start with the intercept, and are 0 for aliased columns."""

    names: tuple[str, ...]
    coefficients: Floats
    solution: LeastSquares
    freedom: int
    log_weights: float

    @property
    def variance(self) -> float:
        """Of the residuals. A fit through every point leaves nothing to estimate it from."""
        return self.solution.residual_squares / self.freedom if self.freedom > 0 else math.nan

    def answers(self, type: str) -> bool:
        return type in ("numeric", "conf_int", "pred_int")

    def predict(self, x: Table, request: Request) -> Array:
        centre = linear_scores(x, self.coefficients)
        if request.type == "numeric":
            return centre
        from scipy.special import stdtrit

        level = checked(request.options["level"], OpenProportion, "predict()", "level")
        spread = np.sqrt(self.variance * (self._leverages(x) + (request.type == "pred_int")))
        reach = stdtrit(self.freedom, (1 + level) / 2) * spread
        return np.column_stack([centre - reach, centre + reach])

    def _leverages(self, x: Table) -> Floats:
        parts = by_blocks(lambda _, block: self._leverage(block.T), arrays(x), x.height)
        return np.concatenate([np.empty(0), *parts])

    def _leverage(self, points: Floats) -> Floats:
        kept, means = self.solution.kept, self.solution.means
        whitened = (points[..., kept] - means[kept]) @ self.solution.whitener
        return np.asarray(1 / self.solution.total + np.vecdot(whitened, whitened))

    def tidy(self) -> pl.DataFrame:
        whitener = self.solution.whitener
        at_origin = self._leverage(np.zeros(len(self.names)))
        errors = np.sqrt(self.variance * np.append(at_origin, np.vecdot(whitener, whitener)))
        return wald_table(self.names, self.coefficients, self.solution.kept, errors, self.freedom)

    def glance(self) -> Summary:
        return least_squares_summary(self.solution, self.freedom, self.log_weights)


@linear_reg.engine("lm", ["regression"], NUMBERS, check=unpenalised("lm"))
def fit_lm(design: Design, candidates: Sequence[Settings]) -> list[EngineFit]:
    x, weights = design.x, design.weights
    solution = least_squares([*arrays(x), design.y], weights)
    coefficients = np.zeros(len(solution.means))
    coefficients[1:][solution.kept] = solution.slopes
    coefficients[0] = solution.means[-1] - solution.means[:-1] @ coefficients[1:]
    # As in R, the degrees of freedom count rows and not weights.
    counted = x.height if weights is None else int(np.count_nonzero(weights))
    freedom = counted - len(solution.kept) - 1
    logs = 0.0 if weights is None else float(np.log(weights[weights > 0]).sum())
    return [LmFit(x.names, read_only(coefficients), solution, freedom, logs)] * len(candidates)
