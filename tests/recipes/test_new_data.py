"""New data of other types than the training rows, and columns that are degenerate in them."""

import contextvars
import datetime

import numpy as np
import polars as pl
import pytest

from foldwise import *
from foldwise.core.threads import THREAD_SHARE

DAY = datetime.date(2020, 1, 3)
EMPTY = {"null": pl.Null, "float": pl.Float64, "text": pl.String, "date": pl.Date}


def training_with(z):
    return pl.DataFrame({"x": [1.0, 2, 3, 4], "z": z, "y": [2.0, 4, 6, 8]})


@pytest.mark.parametrize(
    ("kind", "value"), [("null", "a"), ("float", "a"), ("float", DAY), ("text", 2.5), ("date", "a")]
)
def test_a_column_without_training_values_takes_any_type(kind, value):
    train = training_with(pl.Series([None] * 4, dtype=EMPTY[kind]))
    fitted = recipe("y ~ .") >> step_zv(all_predictors()) >> linear_reg() >> fit(train)
    with pytest.warns(FoldwiseWarning, match="'z' had no values in training"):
        predicted = predict(fitted, pl.DataFrame({"x": [5], "z": [value]}))
    assert predicted.item() == pytest.approx(10)


def test_one_training_value_settles_the_type():
    prepped = prep(recipe("y ~ ."), training_with([None, None, None, 1.0]))
    with pytest.raises(DataError, match="'z' to be numeric"):
        bake(prepped, pl.DataFrame({"x": [5], "z": ["a"]}))


def test_a_step_that_refuses_an_empty_column_says_that_it_is_empty():
    with pytest.raises(DataError, match="With no values, 'z' got a guessed type"):
        recipe("y ~ .") >> step_unknown("z") >> prep(training_with([None] * 4))


def test_dates_that_come_as_moments_still_count_in_days():
    train = pl.DataFrame({"day": [DAY]})
    prepped = recipe("~ .") >> step_harmonic("day", frequency=1, cycle_size=7) >> prep(train)
    baked = bake(prepped, train.cast(pl.Datetime))
    assert baked["day_sin_1"].item() == pytest.approx(np.sin(2 * np.pi * 18264 / 7))


def test_a_date_as_text_is_to_be_parsed():
    with pytest.raises(DataError, match=r"str\.to_date"):
        bake(prep(recipe("~ ."), pl.DataFrame({"day": [DAY]})), pl.DataFrame({"day": [str(DAY)]}))


def test_a_duration_is_no_date():
    prepped = prep(recipe("~ ."), pl.DataFrame({"day": [DAY]}))
    with pytest.raises(DataError, match=r"'day' to be Date.*Duration"):
        bake(prepped, pl.DataFrame({"day": [datetime.timedelta(1)]}))


@pytest.mark.parametrize(
    "impute", [step_impute_mean("z"), step_impute_linear("z"), step_impute_knn("z", neighbors=3)]
)
def test_a_constant_with_gaps_is_still_constant_once_imputed(impute):
    prepped = (
        recipe("y ~ .")
        >> impute
        >> step_normalize("z")
        >> prep(training_with([0.1, 0.1, None, 0.1]))
    )
    assert bake(prepped, training_with([0.1, 0.2, None, 7.0]))["z"].to_list() == [0] * 4


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_scaling_does_not_depend_on_the_unit(unit):
    data = pl.DataFrame({"x": np.array([1, 2, 3]) * unit})
    baked = recipe("~ x") >> step_normalize("x") >> prep(data) >> bake(None)
    assert baked["x"].to_list() == pytest.approx([-1, 0, 1])


def test_long_columns_are_worked_in_blocks_with_the_same_answer():
    x = np.random.default_rng(0).normal(size=(30_000, 3)) * [1, 5, 9]
    data = pl.DataFrame(x, schema=list("abc"), orient="row")
    scaled = recipe("~ .") >> step_normalize(all_predictors()) >> prep(data) >> bake(None)
    np.testing.assert_allclose(scaled, (x - x.mean(axis=0)) / x.std(axis=0, ddof=1), atol=1e-12)
    curves = (recipe("~ a") >> step_poly("a", degree=4) >> prep(data) >> bake(None)).to_numpy()
    np.testing.assert_allclose(curves.T @ curves, np.eye(4), atol=1e-10)


def test_threads_change_nothing():
    x = np.random.default_rng(0).normal(size=(70_000, 30))
    data = pl.DataFrame(np.where(x > 2, np.nan, x), orient="row")
    rec = recipe("~ .") >> step_impute_mean(all_predictors()) >> step_normalize(all_predictors())

    def baked(threads):
        THREAD_SHARE.set(threads)
        return juice(prep(rec, data))

    one, two = (contextvars.copy_context().run(baked, threads) for threads in (1, 2))
    assert one.equals(two)
