"""Formulas, roles, selectors, and data as users bring it."""

import io
import itertools

import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest

from foldwise import *
from tests.recipes.cases import frame

DATA = frame(40)
SMALL = DATA.select("a", "b", "g", "y")


def columns(rec, data=SMALL):
    return (rec >> prep(data) >> bake(None)).columns


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ .", "a b g y"),
        ("y ~ . - b + 1", "a g y"),
        ("~ b + a + b", "b a"),
        ("y ~ 1", "y"),
        ("y ~ a * b", "a b y a:b"),
        ("y ~ a:b", "y a:b"),
        ("y ~ (a + b) * a - b", "a y a:b"),
        ("`y` ~ `a`", "a y"),
    ],
)
def test_formulas(formula, expected):
    assert columns(recipe(formula)) == expected.split()


def test_a_level_is_left_out_of_a_product_only_beside_its_margin():
    data = SMALL.filter(pl.col("g").is_in(["u", "v"]))
    assert columns(recipe("~ a + a:g"), data) == ["a", "a:g_v"]
    assert columns(recipe("~ a:g"), data) == ["a:g_u", "a:g_v"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(a)", "step_log"), ("sqrt(y) ~ a", "step_sqrt"), ("y ~ print(a)", "never run"),
        ("y a", 'one "~"'), ("y ~ a +", "ends too early"), ("y ~ a^2", "unexpected"),
        ("y ~ a - 1", "intercept"), ("a + b ~ y", "one column"), ("y ~ y", "among its predictors"),
        ("y ~ aa", "Did you mean 'a'"), ("y ~ " + "(" * 99 + "a" + ")" * 99, "nest"),
    ],
)  # fmt: skip
def test_bad_formulas(formula, message):
    with pytest.raises(FoldwiseError, match=message):
        recipe(formula, SMALL)


def test_runaway_expansions_are_refused_before_they_are_made():
    wide = pl.DataFrame({f"x{i}": [1.0] for i in range(500)})
    with pytest.raises(SpecError, match="limit is 100,000"):
        recipe("~ . * . * .", wide)
    with pytest.raises(SpecError, match="limit is 100,000"):
        recipe("~ " + " * ".join(wide.columns[:40]))
    with pytest.raises(SpecError, match="limit is 100,000"):
        columns(recipe("~ .") >> step_interact(*[all_predictors()] * 3), wide)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (all_numeric(), "a b pos p gap"),
        (all_nominal_predictors(), "g gg cls"),
        (all_logical_predictors() | all_date_predictors(), "flag when"),
        (starts_with("G") - "gg", "gap g"),
        (ends_with("p") & ~has_missing(), "p"),
        (contains(".") | matches("^[a-b]$|^y$|count"), "a b"),
        (cs.float() - cs.starts_with("p"), "a b gap"),
        (all_predictors() & cs.string(), "g gg cls"),
        ([starts_with("p"), -all_of(["p"])], "pos"),
        (any_of(["zz", "a"]) | has_role("id"), "a count"),
        (where(lambda column: column.n_unique() == 2), "flag cls"),
    ],
    ids=repr,
)
def test_selectors_match_predictors_unless_told_otherwise(term, expected):
    rec = recipe("y ~ .") >> update_role("count", new_role="id") >> step_rm(term)
    assert tidy(prep(rec, DATA), 1)["terms"].to_list() == expected.split()


def test_wrong_columns_are_named_with_their_step():
    with pytest.raises(DataError, match=r"step_log \(step 2\).*'g' \(nominal\)"):
        columns(recipe("y ~ .") >> step_center("a") >> step_log("g"))
    with pytest.raises(ArgumentError, match="Call it"):
        step_center(all_predictors)
    with pytest.raises(ArgumentError, match="needs columns"):
        step_center()
    with pytest.raises(ArgumentError, match="Did you mean 'threshold'"):
        step_other("g", treshold=1)


def test_only_predictors_are_needed_later_and_renaming_keeps_a_role():
    rec = recipe("y ~ .") >> update_role("g", new_role="id") >> step_rename(key="g")
    prepped = prep(rec >> step_dummy(all_nominal_predictors()), SMALL)
    assert bake(prepped, SMALL).columns == ["a", "b", "key", "y"]
    assert bake(prepped, SMALL.select("b", "a")).columns == ["a", "b"]


def test_a_column_without_a_role_can_still_feed_a_step():
    rec = recipe("y ~ a + b") >> remove_role("b") >> step_ratio("a", denom="b")
    fitted = rec >> linear_reg() >> fit(SMALL)
    assert tidy(fitted)["term"].to_list() == ["(Intercept)", "a", "a_o_b"]
    with pytest.raises(DataError, match="'b'"):
        predict(fitted, SMALL.drop("b"))


def test_new_data_that_cannot_be_matched_is_named():
    prepped = prep(recipe("y ~ ."), SMALL)
    with pytest.raises(DataError, match="'b', which the data does not have"):
        bake(prepped, SMALL.drop("b"))
    with pytest.raises(DataError, match="'a' to be numeric"):
        bake(prepped, SMALL.with_columns(a=pl.lit("high")))


@pytest.mark.parametrize("height", [3, 300, 3000])
@pytest.mark.parametrize("last", ["u", "never seen"])
def test_text_is_read_alike_in_batches_of_any_size(height, last):
    values = ["w", None, last] * (height // 3)
    baked = bake(prep(recipe("~ g"), SMALL), pl.DataFrame({"g": values}))["g"]
    assert baked.to_list() == values
    assert baked.dtype.categories.to_list()[:3] == ["u", "v", "w"]


def test_long_integers_keep_every_digit():
    data = pl.DataFrame({"id": [2**60 + 1, 2**60 + 2]})
    assert bake(prep(recipe("~ id"), data), data).equals(data)


def test_a_copy_of_the_outcome_is_reported():
    with pytest.warns(FoldwiseWarning, match="'b' is a copy"):
        prep(recipe("y ~ ."), SMALL.with_columns(b="y"))


def read(library, *values):
    text = io.StringIO("x;k\n" + "".join(f"{value};1\n" for value in values))
    if library is pl:
        return pl.read_csv(text, separator=";", schema_overrides={"x": pl.String})
    return pd.read_csv(text, sep=";", dtype={"x": str}, keep_default_na=False)


@pytest.mark.parametrize(
    ("library", "verb"),
    [
        *itertools.product([pl], [step_other, step_log, step_frequency, step_impute_mode]),
        (pd, step_dummy),
    ],
)
@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["39.1", "NA", "40.2"], "NA"),
        (["3,5", "4,25"], "3,5"),
        (["12", "?", "7"], r"\?"),
        (["$1,200"], r"\$1"),
    ],
)
def test_numbers_misread_as_text_never_become_levels(library, verb, values, shown):
    with pytest.raises(DataError, match=f"'x'.*read as text, such as '{shown}.*null_values"):
        recipe("~ .") >> verb("x") >> prep(read(library, *values))


def test_robustify_does_not_take_misread_numbers_for_ids():
    with pytest.raises(DataError, match="read as text"):
        recipe("~ .") >> step_robustify() >> prep(read(pl, "39.1", "NA", "40.2"))


@pytest.mark.parametrize("values", [["98101", "02134"], ["98101", "98102"], ["1", "2", "5more"]])
def test_codes_are_ordinary_levels(values):
    assert len(columns(recipe("~ x") >> step_dummy("x"), read(pl, *values))) == len(values) - 1


def test_a_moment_gives_the_same_hour_in_any_zone():
    data = DATA.with_columns(pl.col("when").dt.replace_time_zone("UTC"))
    prepped = recipe("~ when") >> step_time("when") >> prep(data)
    moved = data.with_columns(pl.col("when").dt.convert_time_zone("Asia/Tokyo"))
    assert bake(prepped, moved).equals(bake(prepped, data))
