"""The engine of `null_model`: one constant answer for each mode."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.censored import CENSORED
from foldwise.core.modes import Request
from foldwise.core.protocols import Needs
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, read_only
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.hazards import KaplanMeier
from foldwise.models.engines.own_arguments import taking
from foldwise.models.null import null_model


@frozen(eq=False)
class Constant(EngineFit):
    """`answer` is given for every row, and `value` is what `tidy` shows."""

    answer: Floats
    value: object

    def predict(self, x: Table, request: Request) -> Array:
        return np.full((x.height, *self.answer.shape), self.answer)

    def tidy(self) -> pl.DataFrame:
        return pl.DataFrame({"value": [self.value]})


def _mean(design: Design) -> EngineFit:
    mean = float(np.average(design.y, weights=design.weights))
    return Constant(read_only(mean), mean)


def _shares(design: Design) -> EngineFit:
    counts = np.bincount(design.y, design.weights, len(design.classes))
    return Constant(read_only(counts / counts.sum()), design.classes[counts.argmax()])


BASELINES: dict[str, Callable[[Design], EngineFit]] = {
    "regression": _mean,
    "classification": _shares,
    CENSORED.name: KaplanMeier.of,
}


@null_model.engine("parsnip", BASELINES, Needs(), check=taking("parsnip"))
def fit_null(design: Design, candidates: Sequence[Settings]) -> list[EngineFit]:
    return [BASELINES[design.mode](design)] * len(candidates)
