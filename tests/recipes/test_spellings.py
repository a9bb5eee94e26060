"""What a user of R's recipes types."""

import numpy as np
import polars as pl
import pytest

from foldwise import *

CARS = datasets.mtcars()
REC = recipe("mpg ~ cyl + disp + hp")


def chosen(*terms, data=CARS, rec=REC):
    return bake(prep(rec, data), data, *terms).columns


def test_bake_and_juice_choose_among_the_baked_columns():
    rec = REC >> update_role("cyl", new_role="id") >> step_rename(key="cyl") >> step_poly("hp")
    assert chosen(all_predictors(), -starts_with("d"), rec=rec) == ["hp_poly_1", "hp_poly_2"]
    prepped = prep(rec, CARS)
    assert juice(prepped, has_role("id"), "mpg").columns == ["key", "mpg"]
    assert juice(prepped).equals(bake(prepped, None))
    with pytest.raises(DataError, match=r"bake\(\).*'hp'"):
        bake(prepped, CARS, "hp")


def test_the_order_of_prep_and_juice_is_explained():
    with pytest.raises(ArgumentError, match=r"prep\(\) it"):
        juice(REC)
    with pytest.raises(ArgumentError, match="needs the training rows"):
        prep(recipe("mpg ~ .", data=CARS))


def test_roles_that_cannot_be_had_name_what_to_use():
    with pytest.raises(SpecError, match="update_role"):
        REC >> add_role("cyl", new_role="engine")
    with pytest.raises(ArgumentError, match="add_case_weights"):
        REC >> update_role("cyl", new_role="case_weights")


def test_an_old_role_must_be_the_one_held():
    rec = REC >> remove_role("cyl", old_role="predictor")
    assert chosen(all_predictors(), rec=rec) == ["disp", "hp"]
    with pytest.raises(SpecError, match="'cyl' has the role 'predictor'"):
        prep(REC >> update_role("cyl", new_role="id", old_role="time"), CARS)


def test_skip_is_taken_only_where_it_changes_nothing():
    assert REC >> step_naomit("hp", skip=True) == REC >> step_naomit("hp")
    assert REC >> step_log("hp", skip=False) == REC >> step_log("hp")
    with pytest.raises(ArgumentError, match="training rows only"):
        step_downsample(skip=False)
    with pytest.raises(ArgumentError, match="cannot take skip=True"):
        step_mutate(z=pl.col("hp") * 2, skip=True)


def test_selectors_take_what_users_have_at_hand():
    assert chosen(starts_with(["h", "C"])) == ["cyl", "hp"]
    assert chosen(np.array(["hp", "cyl"])) == chosen(imp_vars("hp", "cyl")) == ["hp", "cyl"]
    assert chosen(denom_vars(ends_with("p"))) == ["disp", "hp"]
    with pytest.raises(ArgumentError, match="unterminated"):
        matches("(")


def test_text_and_factors():
    data = pl.DataFrame({"text": ["a"], "factor": pl.Series(["a"], dtype=pl.Enum(["a"])), "n": [1]})
    assert chosen(all_string_predictors(), data=data, rec=recipe("~ .")) == ["text"]
    assert chosen(all_factor_predictors(), data=data, rec=recipe("~ .")) == ["text", "factor"]


def test_a_name_given_twice_counts_once():
    assert chosen(contains("PC"), rec=REC >> step_pca(all_of(["hp", "hp", "cyl"]))) == [
        "PC1",
        "PC2",
    ]


def test_thousands_of_names_beside_a_selector():
    wide = pl.DataFrame(np.zeros((2, 1500)), orient="row")
    assert chosen(*wide.columns, contains("q"), data=wide, rec=recipe("~ .")) == wide.columns


def test_knots_must_be_inside_the_training_range():
    with pytest.raises(DataError, match="52 to 335, but got 400"):
        prep(REC >> step_ns("hp", options={"knots": [100, 400]}), CARS)
