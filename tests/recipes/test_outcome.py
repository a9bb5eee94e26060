"""Steps on the outcome, and values outside a function's domain."""

import numpy as np
import polars as pl
import pytest

from foldwise import *

rng = np.random.default_rng(0)
X = rng.normal(size=60)
DATA = pl.DataFrame({"x": X, "y": 0.3 * np.exp(X / 4 + rng.normal(scale=0.05, size=60))})
INVERTIBLE = [
    step_center, step_scale, step_normalize, step_range, step_log, step_sqrt, step_logit,
    step_invlogit, step_inverse, step_boxcox, step_yeojohnson,
]  # fmt: skip


@pytest.mark.parametrize("verb", INVERTIBLE, ids=repr)
def test_predictions_are_in_the_outcomes_units_unless_undo_is_off(verb):
    prepped = recipe("y ~ x") >> verb("y") >> prep(DATA)
    baked = bake(prepped, DATA)
    np.testing.assert_allclose(invert(prepped, baked["y"]), DATA["y"])
    line = np.polyval(np.polyfit(X, baked["y"], 1), X)
    for undo, expected in ((True, invert(prepped, line)), (False, line)):
        fitted = recipe("y ~ x") >> verb("y", undo=undo) >> linear_reg() >> fit(DATA)
        np.testing.assert_allclose(predict(fitted, DATA.drop("y"))[".pred"], expected, atol=1e-9)


@pytest.mark.parametrize("verb", [step_inverse("y"), step_log("y", base=0.5)], ids=repr)
def test_a_decreasing_step_keeps_intervals_in_order(verb):
    fitted = recipe("y ~ x") >> verb >> linear_reg() >> fit(DATA)
    low, high = predict(fitted, DATA, type="conf_int")
    assert ((low < predict(fitted, DATA)[".pred"]) & (low < high)).all()


def test_yeojohnson_is_undone_on_both_sides_of_zero():
    data = DATA.with_columns(y=pl.col("y") * 20 - 6)
    prepped = recipe("y ~ x") >> step_yeojohnson("y") >> prep(data)
    np.testing.assert_allclose(invert(prepped, bake(prepped, None)["y"]), data["y"])


def test_predictions_outside_an_inverses_domain_go_to_its_limit():
    assert invert(recipe("y ~ x") >> step_sqrt("y") >> prep(DATA), [-2.0, 2.0]).tolist() == [0, 4]
    with pytest.warns(FoldwiseWarning, match="became infinite"):
        undone = invert(recipe("y ~ x") >> step_inverse("y") >> prep(DATA), [-2.0, 2.0])
    assert undone.tolist() == [np.inf, 0.5]


@pytest.mark.parametrize(
    "verb",
    [
        step_log("y", signed=True), step_clip("y"), step_impute_mean("y"), step_poly("y"),
        step_percentile("y"), step_rm("y"), step_lag("y"), step_ratio("x", denom="y"),
        step_interact("x", "y"), step_pca("x", "y"), step_rename(z="y"), step_indicate_na("y"),
        step_impute_knn("x", impute_with="y"), step_impute_linear("x", impute_with="y"),
    ],
    ids=repr,
)  # fmt: skip
def test_other_steps_refuse_the_outcome(verb):
    with pytest.raises(SpecError, match="outcome 'y'"):
        recipe("y ~ x") >> verb >> prep(DATA)


def test_classes_cannot_be_transformed():
    data = DATA.with_columns(y=(pl.col("x") > 0).cast(pl.Int64))
    with pytest.raises(SpecError, match="outcome of a regression"):
        recipe("y ~ x") >> step_center("y") >> logistic_reg() >> fit(data)


def test_a_reciprocal_outcome_must_not_straddle_its_pole():
    with pytest.raises(DataError, match="both sides"):
        recipe("x ~ y") >> step_inverse("x") >> prep(DATA)


@pytest.mark.parametrize("verb", [step_log, step_sqrt, step_logit, step_boxcox], ids=repr)
def test_a_real_value_never_becomes_missing(verb):
    prepped = recipe("x ~ y") >> verb("y") >> prep(DATA)
    with pytest.raises(DataError, match=rf"{verb} \(step 1\).*1 value of 'y', such as -3"):
        bake(prepped, pl.DataFrame({"y": [0.5, None, -3]}))


def test_a_new_infinity_is_reported_and_refused_in_the_outcome():
    data = DATA.with_columns(z=pl.col("x").clip(0))
    with pytest.warns(FoldwiseWarning, match="'z' infinite"):
        recipe("y ~ z") >> step_log("z") >> prep(data)
    with pytest.raises(DataError, match="'z' infinite"):
        recipe("z ~ y") >> step_log("z") >> prep(data)


def test_boxcox_does_not_flatten_large_values():
    data = pl.DataFrame({"y": 1e9 * (1 - 3 * rng.normal(0, 0.08, 400)) ** (-1 / 3)})
    with pytest.warns(FoldwiseWarning, match="left 'y' unchanged"):
        assert (recipe("~ y") >> step_boxcox("y") >> prep(data) >> bake(None)).equals(data)
