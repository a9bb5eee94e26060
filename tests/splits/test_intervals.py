"""The shapes that intervals take, and what they refuse. test_rsample.py has the numbers."""

import numpy as np
import polars as pl
import pytest

from foldwise import *

CARS = datasets.mtcars()
BOOTS = bootstraps(CARS, times=50, apparent=True)

pytestmark = pytest.mark.filterwarnings("ignore:.*limits are noisy")


def weight(split):
    return analysis(split)["wt"].mean()


WEIGHTS = map_splits(BOOTS, weight)


@pytest.mark.parametrize(
    "shaped",
    [
        lambda x: {"^a$": x, "note": f"{x}"},
        lambda x: pl.DataFrame({"term": "a", "estimate": x, "p.value": 0.5}),
        lambda x: pl.DataFrame({".metric": "a", ".estimate": x}),
    ],
)
def test_every_shape_gives_the_same_limits(shaped):
    def fn(split):
        return shaped(weight(split))

    results, limits = map_splits(BOOTS, fn), [".lower", ".estimate", ".upper"]
    assert int_pctl(results)[limits].equals(int_pctl(WEIGHTS)[limits])
    expected = int_bca(WEIGHTS, resamples=BOOTS, fn=weight)[limits]
    assert int_bca(results, resamples=BOOTS, fn=fn)[limits].equals(expected)


def test_columns_become_terms_and_missing_values_are_left_out():
    results = pl.DataFrame(
        {"id": ["B1", "B2", "B3", "Apparent"], "b": [0, 1, 2, 99], "a": [0, np.nan, 4, 99.0]},
        strict=False,
    )
    with pytest.warns(FoldwiseWarning, match="as few as 2 values"):
        got = int_pctl(results, alpha=0.5)
    assert [row[:4] for row in got.rows()] == [("a", 1, 2, 3), ("b", 0.5, 1, 1.5)]
    assert (results >> int_pctl("b", alpha=0.5)).equals(got[1:])


def test_text_columns_tell_rows_apart_where_they_must():
    frame = pl.DataFrame({"^class$": ["p", "q"], "term": "x", "estimate": [1.0, 2.0]})
    got = int_pctl(map_splits(BOOTS, lambda split: frame))
    assert [row[:3] for row in got.rows()] == [("x", "p", 1), ("x", "q", 2)]
    with pytest.raises(DataError, match="several"):
        int_pctl(map_splits(BOOTS, lambda split: frame.select("term", "estimate")))


def test_the_jackknife_leaves_out_whole_groups():
    boots, left_out = group_bootstraps(CARS, "carb", times=30, apparent=True), []

    def fn(split):
        left_out.append(assessment(split)["carb"].unique().item())
        return weight(split)

    int_bca(map_splits(boots, weight), resamples=boots, fn=fn)
    assert sorted(left_out) == [1, 2, 3, 4, 6, 8]


def test_bca_of_a_maximum_is_null():
    def heaviest(split):
        return analysis(split)["wt"].max()

    with pytest.warns(FoldwiseWarning, match="one side"):
        got = int_bca(map_splits(BOOTS, heaviest), resamples=BOOTS, fn=heaviest)
    assert got.select(".lower", ".upper").row(0) == (None, None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: int_pctl(map_splits(vfold_cv(CARS), weight)), "bootstrap samples"),
        (lambda: int_pctl(map_splits(BOOTS, lambda split: "text")), "numeric statistics"),
        (lambda: int_pctl(WEIGHTS.with_columns(value=np.nan)), "only missing"),
        (lambda: int_pctl(WEIGHTS, "valeu"), "Did you mean"),
        (lambda: int_t(WEIGHTS), "std_error"),
        (lambda: int_bca(WEIGHTS[:-1], resamples=BOOTS, fn=weight), "apparent=True"),
        (lambda: int_bca(WEIGHTS, resamples=BOOTS, fn=lambda split: {"a": 1}), "gives no 'value'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(FoldwiseError, match=message):
        call()
