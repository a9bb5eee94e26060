"""Users' code in today's Python runs here, on workers and with a store."""

import sys

import pytest

from foldwise import *

FOLDS = vfold_cv(datasets.linear300(), v=2)
UNRESOLVED_ANNOTATIONS = """
from dataclasses import dataclass
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from polars import DataFrame, Series

@dataclass
class Mean:
    value: float
    seen: Series | None = None

def learn(x: DataFrame, y: Series, shift: Shift | None = 0) -> Mean:
    return Mean(y.mean() + shift)
def guess(model: Mean, x: DataFrame) -> Series:
    return [model.value] * x.height
def miss(truth: Series, estimate: Series, scale: Scale = 1) -> float:
    return scale * abs(truth - estimate).mean()
def look(x: DataFrame, by: Scale = 1) -> None:
    return None
def keep(state: None, x: DataFrame) -> DataFrame:
    return x
def propose(space: Space, history: DataFrame) -> DataFrame:
    return None if history.height else [{"shift": 0}]
"""
LAZY_IMPORTS = """
lazy import statistics
lazy from itertools import repeat

def learn(x, y, shift=0):
    return statistics.fmean(y) + shift
def guess(model, x):
    return list(repeat(model, x.height))
def miss(truth, estimate):
    return statistics.fmean(abs(truth - estimate))
def look(x):
    return None
def keep(state, x):
    return x
def propose(space, history):
    return None if history.height else [{"shift": 0}]
"""
NEEDS_315 = pytest.mark.skipif(sys.version_info < (3, 15), reason="no `lazy import` before 3.15")


def searched(source, **options):
    own = {"__name__": "__main__"}
    exec(source, own)
    model = custom_model(own["learn"], own["guess"], mode="regression", shift=tune(0.0, 1.0))
    wf = recipe("y ~ .") >> new_step(own["look"], own["keep"])("x1") >> model
    metric = new_metric(own["miss"], kind="numeric", direction="minimize")
    return tune_search(wf, FOLDS, search=new_search(own["propose"]), metrics=metric, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    "source",
    [
        pytest.param(UNRESOLVED_ANNOTATIONS, id="annotations"),
        pytest.param(LAZY_IMPORTS, id="lazy", marks=NEEDS_315),
    ],
)
def test_it_scores_as_the_null_model_and_is_stored(source, workers, tmp_path):
    expected = collect_metrics(fit_resamples(recipe("y ~ .") >> null_model(), FOLDS, metrics=mae))
    found = collect_metrics(searched(source, workers=workers, store=tmp_path))
    stored = set(tmp_path.rglob("*.parquet"))
    searched(source, workers=workers, store=tmp_path)

    assert found["mean"].to_list() == pytest.approx(expected["mean"].to_list())
    assert stored
    assert set(tmp_path.rglob("*.parquet")) == stored
