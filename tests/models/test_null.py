import polars as pl
import pytest

from foldwise import *

DATA = pl.DataFrame(
    {
        "x": [None, 1.0, float("inf"), 3.0],
        "y": [1.5, 2.5, 4.0, 8.0],
        "kind": ["b", "a", "b", "c"],
        "w": [1.0, 5.0, 2.0, 0.0],
    }
)


def test_it_predicts_the_mean_whatever_the_predictors_hold():
    fitted = fit(null_model(), "y ~ x", DATA)
    assert predict(fitted, DATA)[".pred"].to_list() == [4.0] * 4
    assert tidy(fitted)["value"].to_list() == [4.0]


def test_it_predicts_the_commonest_class_and_the_shares():
    fitted = fit(null_model(), "kind ~ x", DATA)
    assert predict(fitted, DATA)[".pred_class"].to_list() == ["b"] * 4
    assert predict(fitted, DATA, type="prob").rows() == [(0.25, 0.5, 0.25)] * 4
    assert tidy(fitted)["value"].to_list() == ["b"]


@pytest.mark.parametrize(("outcome", "expected"), [("y", 2.75), ("kind", "a")])
def test_case_weights_count(outcome, expected):
    fitted = workflow(f"{outcome} ~ x", null_model()) >> add_case_weights("w") >> fit(DATA)
    assert predict(fitted, DATA).item(0, 0) == expected
