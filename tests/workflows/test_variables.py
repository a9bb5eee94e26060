"""`fit_xy` and `add_variables` give the fit that a formula gives."""

import pandas as pd
import pytest

import foldwise as fw

CARS = fw.datasets.mtcars()
X, Y = CARS.select("hp", "wt"), CARS["mpg"]
WF = fw.workflow("mpg ~ hp + wt", fw.linear_reg())
EXPECTED = fw.tidy(fw.fit(WF, CARS))


@pytest.mark.parametrize(
    "y", [Y, Y.to_frame(), Y.to_list(), Y.to_numpy()[:, None], pd.Series(Y.to_numpy(), name=0)]
)
def test_any_column_is_an_outcome(y):
    assert fw.tidy(fw.linear_reg() >> fw.fit_xy(x=X, y=y)).equals(EXPECTED)


def test_the_outcome_keeps_its_name_but_never_takes_that_of_a_predictor():
    assert ".resid" in fw.augment(fw.fit_xy(fw.linear_reg(), X, Y), CARS).columns
    assert fw.tidy(fw.fit_xy(fw.linear_reg(), X, Y.alias("wt"))).equals(EXPECTED)


def test_weights_are_those_of_a_column():
    weighed = fw.fit_xy(fw.linear_reg(), X, Y, case_weights=CARS["carb"])
    assert fw.tidy(weighed).equals(fw.tidy(fw.fit(fw.add_case_weights(WF, "carb"), CARS)))


@pytest.mark.parametrize("y", [Y[:5], X, "mpg"])
def test_an_outcome_of_another_shape_is_refused(y):
    with pytest.raises(fw.DataError, match="32 rows, so y must be one column"):
        fw.fit_xy(fw.linear_reg(), X, y)


def test_fit_points_to_fit_xy():
    with pytest.raises(fw.ArgumentError, match="use fit_xy"):
        fw.fit(fw.linear_reg(), X, Y)


@pytest.mark.parametrize(
    ("predictors", "data"),
    [(["hp", "wt"], CARS), (fw.everything(), CARS.select("mpg", "hp", "wt"))],
)
def test_variables_are_a_formula(predictors, data):
    wf = fw.workflow() >> fw.add_model(fw.linear_reg()) >> fw.add_variables("mpg", predictors)
    fitted = fw.fit(wf, data)
    assert fw.tidy(fitted).equals(EXPECTED)
    assert fw.predict(fitted, X).height == 32
    assert fw.tidy(fw.fit_xy(wf, X, Y)).equals(EXPECTED)
