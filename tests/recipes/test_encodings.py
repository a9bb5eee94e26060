"""Levels, dummies and target encoding."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import TargetEncoder

from foldwise import *

LEVELS = pl.DataFrame({"g": ["a"] * 5 + ["b"] * 3 + ["c"] * 2})
rng = np.random.default_rng(0)
G = rng.integers(0, 12, 300)
DATA = pl.DataFrame({"g": G.astype(str), "y": G / 4 + rng.normal(size=300), "t": np.arange(300)})


def baked(steps, *values, train=LEVELS):
    return recipe("~ g") >> steps >> prep(train) >> bake(pl.DataFrame({"g": list(values)}))


def test_unseen_levels_get_the_frequencies_and_one_warning():
    with pytest.warns(FoldwiseWarning, match="'g' .'y', 'z'.") as caught:
        rows = baked(step_dummy("g"), "b", "z", None, "y").rows()
    assert rows == [(1, 0), (0.3, 0.2), (None, None), (0.3, 0.2)] and len(caught) == 1


def test_unseen_levels_get_the_mean_polynomial_contrast():
    with pytest.warns(FoldwiseWarning, match="New levels"):
        got = baked(step_dummy("g", contrasts="poly"), "a", "b", "c", "z").to_numpy()
    np.testing.assert_allclose(got[3], [0.5, 0.3, 0.2] @ got[:3])


def test_a_declared_level_without_rows_is_unseen_too():
    train = LEVELS.cast(pl.Enum(["a", "b", "c", "d"]))
    with pytest.warns(FoldwiseWarning, match="New levels"):
        assert baked(step_dummy("g"), "d", train=train).row(0) == (0.3, 0.2, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("first", "value", "column"),
    [
        (step_novel("g"), "z", "g_new"),
        (step_unknown("g"), None, "g_unknown"),
        (step_other("g", threshold=0.25), "z", "g_other"),
        (step_impute_constant("g"), None, "g_unknown"),
        (step_impute_oor("g"), None, "g_.MISSING"),
        (step_novel("g") >> step_unknown("g") >> step_relevel("g", ref_level="b"), "z", "g_new"),
    ],
)
def test_levels_set_aside_get_their_own_dummy(first, value, column):
    row = baked(first >> step_dummy("g"), value).row(0, named=True)
    assert row[column] == 1 == sum(row.values())


def test_step_unknown_does_not_hide_a_new_level():
    assert baked(step_unknown("g"), "z", None)["g"].to_list() == ["z", "unknown"]


def test_a_boolean_has_both_levels_whatever_training_held():
    with pytest.warns(FoldwiseWarning, match="New levels"):
        got = baked(step_dummy("g", one_hot=True), True, False, train=pl.DataFrame({"g": [True]}))
    assert got.columns == ["g_false", "g_true"] and got.row(0) == (0, 1)


def test_generated_names_and_levels_must_be_free():
    with pytest.raises(DataError, match="'g_b'"):
        recipe("~ .") >> step_dummy("g") >> prep(LEVELS.with_columns(g_b=1))
    with pytest.raises(DataError, match="add the level 'a'"):
        baked(step_other("g", threshold=3, other="a"), "a")


def test_a_dummy_matrix_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("foldwise.core.limits.memory_limit", lambda: 2**30)
    ids = pl.select(g="id" + pl.int_range(20_000).cast(pl.String))
    with pytest.raises(DataError, match=r"20,000 rows by 20,000 columns.*update_role\('g'"):
        baked(step_dummy("g"), "id1", train=ids)


def test_hashing_agrees_with_scikit_learn():
    words = ["a", "é", "never seen", "", "b"]
    expected = FeatureHasher(8, input_type="string").transform([[word] for word in words])
    got = baked(step_dummy_hash("g", num_terms=8), *words)
    np.testing.assert_array_equal(got, expected.toarray())


def test_frequency():
    assert baked(step_frequency("g"), "b", "z", None)["g"].to_list() == [0.3, 0, None]


def test_numbers_as_levels_are_the_same_for_integers_and_floats():
    got = baked(step_string2factor("g"), 10.0, 7.0, None, train=pl.DataFrame({"g": [10, 9]}))["g"]
    assert got.to_list() == ["10", "7", None] and got.dtype == pl.Enum(["9", "10", "7"])


@pytest.mark.parametrize("verb", [step_bin2factor("g"), step_num2factor("g", levels=["a", "b"])])
@pytest.mark.parametrize("value", [1.5, 3, -1])
def test_a_number_without_a_level_is_an_error(verb, value):
    with pytest.raises(DataError, match=f"holds {value}"):
        baked(verb, value, train=pl.DataFrame({"g": [1]}))


@pytest.mark.parametrize(
    "outcome", [pl.col("y"), pl.col("y") > 1, pl.col("y").floor().clip(0, 2).cast(pl.Int8) + 65]
)
def test_lencode_agrees_with_scikit_learn_on_new_rows(outcome):
    data = DATA.with_columns(y=outcome)
    if data["y"].dtype.is_integer():
        data = data.with_columns(pl.col("y").cast(pl.String))
    new = pl.DataFrame({"g": ["1", "7", "unseen"]})
    expected = TargetEncoder(smooth=10).fit(data[["g"]], data["y"].to_numpy()).transform(new)
    got = recipe("y ~ g") >> step_lencode("g", smooth=10) >> prep(data) >> bake(new)
    np.testing.assert_allclose(got, expected)


def encoded(data, *before):
    rec = recipe("y ~ .")
    for part in before:
        rec = rec >> part
    return (rec >> step_lencode("g") >> prep(data) >> bake(None))["g"].to_numpy()


def bumped(data, where):
    return data.with_columns(y=pl.col("y") + 50 * where)


def test_no_training_row_meets_its_own_outcome():
    changed = encoded(bumped(DATA, pl.col("t") == 7))
    assert changed[7] == encoded(DATA)[7] and not np.allclose(changed, encoded(DATA))


def test_no_row_meets_the_outcome_of_its_copy_or_group():
    rows = np.repeat(np.arange(150), 2)
    both = [encoded(make_splits(d, rows)) for d in (DATA, bumped(DATA, pl.col("t") == 7))]
    np.testing.assert_array_equal(both[0][rows == 7], both[1][rows == 7])
    grouped, role = DATA.with_columns(pl.col("t") // 30), update_role("t", new_role="group")
    both = [encoded(d, role) for d in (grouped, bumped(grouped, pl.col("t") == 0))]
    np.testing.assert_array_equal(both[0][:30], both[1][:30])


def test_in_time_order_rows_are_encoded_from_the_past():
    role = update_role("t", new_role="time")
    got, changed = encoded(DATA, role), encoded(bumped(DATA, pl.col("t") >= 200), role)
    np.testing.assert_allclose(got[:50], DATA["y"].mean())
    np.testing.assert_array_equal(got[50:250], changed[50:250])


def test_levels_that_explain_nothing_are_shrunk_away():
    ids = DATA.with_columns(g="id" + pl.col("t").cast(pl.String))
    got = recipe("y ~ g") >> step_lencode("g") >> prep(ids) >> bake(ids)
    np.testing.assert_allclose(got["g"], DATA["y"].mean())


def test_automatic_smoothing_is_the_random_effects_estimate():
    data = pl.DataFrame({"g": list("aaabbb"), "y": [0.0, 1, 2, 3.5, 4.5, 5.5]})
    # Mean squares are 1 within and 18.375 between, so a level's mean is trusted 1 - 1/18.375.
    got = recipe("y ~ g") >> step_lencode("g") >> prep(data) >> bake(data)
    assert got["g"][0] == pytest.approx(2.75 - 1.75 * (1 - 1 / 18.375))


def test_a_case_weight_counts_as_that_many_rows():
    data, rec = DATA.with_columns(w=pl.col("t") % 3), recipe("y ~ g") >> step_lencode("g", smooth=4)
    fitted = rec >> linear_reg() >> add_case_weights("w") >> fit(data)
    repeated = prep(rec, data[np.repeat(np.arange(300), data["w"])])
    np.testing.assert_allclose(bake(extract_recipe(fitted), data)["g"], bake(repeated, data)["g"])
