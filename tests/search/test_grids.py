"""Grids, and workflows that tune themselves."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldwise import *

CARS = datasets.mtcars()
FOLDS = vfold_cv(CARS, v=3)
KNN = recipe("mpg ~ .") >> nearest_neighbor(neighbors=tune(1, 9), dist_power=tune())
SPACE = {"rate": tune(1e-3, 1, log=True), "depth": tune(1, 1000), "kind": tune(["a", "b"])}


@given(size=st.integers(2, 30), seed=st.integers(0, 99))
def test_a_space_filling_grid_covers_each_range_evenly(size, seed):
    grid = grid_space_filling(SPACE, size, seed=seed)
    np.testing.assert_allclose(grid["rate"].sort(), np.geomspace(1e-3, 1, size))
    np.testing.assert_allclose(grid["depth"].sort(), np.linspace(1, 1000, size), atol=0.5)
    assert abs((grid["kind"] == "a").sum() - size / 2) <= 0.5


def test_a_random_grid_is_uniform_on_the_log_scale():
    rates = grid_random(SPACE, 2000)["rate"]
    assert np.histogram(rates.log10(), 3, (-3, 0))[0] == pytest.approx([667] * 3, abs=60)


def test_every_way_to_write_a_grid_gives_the_same_result():
    rows = [{"neighbors": k, "dist_power": p} for k in (5, 3) for p in (2, 1)]
    grids = [
        rows,
        pl.DataFrame(rows).cast(pl.Float64),
        pd.DataFrame(rows + rows),
        {"dist_power": np.array([1, 2]), "neighbors": range(3, 6, 2)},
    ]
    first, *others = (tune_grid(KNN, FOLDS, grid=grid) for grid in grids)
    assert first.height == 4 * 3 * 2
    assert all(other == first and other.schema == first.schema for other in others)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"neighbours": [1], "dist_power": [1]}, "Did you mean 'neighbors'"),
        ({"neighbors": [1]}, "no values for 'dist_power'"),
        ([{"neighbors": 1, "dist_power": 1}, {"neighbors": 1}], "no values for 'dist_power'"),
        ({"neighbors": [], "dist_power": [1]}, "no candidates"),
        ({"neighbors": [0], "dist_power": [1]}, "at least 1"),
        ({"neighbors": range(1, 2000), "dist_power": range(1, 2000)}, "the limit is"),
        ([1, 2], "holds dicts"),
        ("ten", "a count, a frame"),
        (0, "at least 1"),
    ],
)
def test_a_bad_grid_is_refused_before_any_fit(grid, message):
    with pytest.raises(FoldwiseError, match=message):
        tune_grid(KNN, FOLDS, grid=grid)


def test_assessment_rows_do_not_reach_what_is_chosen():
    search = bayes_search(2, initial=2)
    held_out = pl.int_range(pl.len()).is_in(FOLDS[0].assessment_rows.tolist())
    spoiled = CARS.with_columns(mpg=pl.when(held_out).then(99.5).otherwise("mpg"))
    runs = [
        nested_cv(KNN, vfold_cv(data, v=3)[0], search=search, metrics=rmse)
        for data in (CARS, spoiled)
    ]
    assert collect_inner(runs[0]).equals(collect_inner(runs[1]))
    assert runs[0][".estimate"][0] != runs[1][".estimate"][0]


def test_a_workflow_that_tunes_itself_needs_nothing_more_to_nest():
    tuner = KNN >> auto_tune(grid=2)
    assert nested_cv(tuner, FOLDS) == fit_resamples(tuner, FOLDS) == nested_cv(KNN, FOLDS, grid=2)
    options = {"inside": vfold_cv(v=2), "metrics": mae}
    assert nested_cv(tuner, FOLDS, **options) == nested_cv(KNN, FOLDS, grid=2, **options)
    with pytest.raises(ArgumentError, match="has its own"):
        nested_cv(tuner, FOLDS, search=random_search())


def test_a_summary_serves_as_a_grid_though_a_parameter_is_named_n():
    wf = recipe("mpg ~ .") >> step_select_top(n=tune()) >> linear_reg()
    best = show_best(tune_grid(wf, FOLDS, grid={"n": [1, 2]}))
    for again in (tune_grid(wf, FOLDS, grid=best), tune_bayes(wf, FOLDS, initial=best, iter=0)):
        assert again["n"].unique().sort().to_list() == [1, 2]
