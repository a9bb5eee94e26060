"""Recipes and grids, given what users have at hand."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw

CARS = fw.datasets.mtcars()


def test_codes_that_a_gap_turned_into_floats_are_their_levels():
    coded = CARS.with_columns(pl.col("cyl").cast(pl.Int64).cast(pl.String))
    wf = fw.recipe("mpg ~ cyl") >> fw.step_impute_mode("cyl") >> fw.linear_reg()
    predicted = fw.predict(fw.fit(wf, coded), pl.DataFrame({"cyl": [4.0, np.nan]}))
    means = [CARS.filter(cyl=cyl)["mpg"].mean() for cyl in (4, 8)]
    np.testing.assert_allclose(predicted[".pred"], means)


@pytest.mark.parametrize("left", [CARS, fw.linear_reg()])
def test_a_recipe_in_the_middle_of_a_chain_is_explained(left):
    with pytest.raises(fw.SpecError, match="starts a chain"):
        left >> fw.recipe("mpg ~ .")


def test_the_best_rows_serve_as_a_grid():
    wf = fw.workflow("mpg ~ wt", fw.nearest_neighbor(neighbors=fw.tune()))
    folds = fw.vfold_cv(CARS, v=2)
    best = fw.show_best(fw.tune_grid(wf, folds, grid={"neighbors": [1, 3, 5]}), n=2)
    assert fw.show_best(fw.tune_grid(wf, folds, grid=best))["mean"].equals(best["mean"])
