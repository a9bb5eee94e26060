"""Data as users bring it gives the answers of clean data, and values stay as they were made."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldwise as fw

CARS = fw.datasets.mtcars()
LM = fw.workflow("mpg ~ wt", fw.linear_reg())


def in_pandas(*names):
    return pd.DataFrame({name: CARS[name].to_numpy() for name in names})


def as_read(frame):
    return fw.analysis(fw.apparent(frame)[0])


def test_whole_categories_are_the_same_levels_as_floats_and_as_integers():
    floats = in_pandas("mpg", "cyl").astype({"cyl": "category"})
    whole = in_pandas("mpg", "cyl").astype({"cyl": int}).astype({"cyl": "category"})
    predicted = fw.predict(fw.fit(fw.linear_reg(), "mpg ~ cyl", floats), whole)
    means = CARS.select(pl.col("mpg").mean().over("cyl"))["mpg"]
    np.testing.assert_allclose(predicted[".pred"], means)


@pytest.mark.parametrize("kind", [bool, int, float])
def test_the_event_of_a_categorical_outcome_is_true_or_one(kind):
    data = in_pandas("vs", "wt").astype({"vs": kind}).astype({"vs": "category"})
    wf = fw.workflow("vs ~ wt", fw.logistic_reg())
    got, clean = (fw.fit_resamples(wf, fw.vfold_cv(d, v=2), metrics=fw.sens) for d in (data, CARS))
    assert got == clean
    estimator = fw.as_sklearn(wf).fit(data[["wt"]], data["vs"])
    assert estimator.predict_proba(data[["wt"]]).shape == (32, 2)


def test_categories_that_read_alike_are_refused():
    with pytest.raises(fw.DataError, match="read alike"):
        as_read(pd.DataFrame({"x": pd.Categorical([1, "1"])}))


def test_times_in_seconds_and_with_offsets_are_read():
    noon = pd.to_datetime(["2020-01-01 12:00"]).as_unit("s")
    frame = as_read(
        pd.DataFrame(
            {
                "plain": noon,
                "east": noon.tz_localize(dt.timezone(dt.timedelta(hours=2))),
                "utc": noon.tz_localize("UTC"),
                "span": noon - noon,
            }
        )
    )
    assert frame.select(pl.col("plain", "east", "utc").dt.hour()).row(0) == (12, 12, 12)
    assert frame["east"].dt.convert_time_zone("UTC").dt.hour()[0] == 10
    assert frame["span"][0] == dt.timedelta(0)


def test_a_column_with_an_empty_name_keeps_it():
    data = CARS.select("mpg", "wt").rename({"wt": ""})
    fitted = fw.fit(fw.recipe(outcome="mpg") >> fw.linear_reg(), data)
    augmented = fw.augment(fitted, pd.DataFrame(data.to_dict(as_series=False)))
    assert augmented.columns == [".pred", ".resid", "mpg", ""]
    np.testing.assert_allclose(augmented[".pred"], fw.predict(fw.fit(LM, CARS), CARS)[".pred"])


@pytest.mark.parametrize("placeholder", ["?", None])
def test_augment_ignores_a_placeholder_outcome(placeholder):
    new = CARS.select("wt", mpg=pl.lit(placeholder, pl.String))
    assert fw.augment(fw.fit(LM, CARS), new).columns == [".pred", "wt", "mpg"]


@pytest.mark.parametrize("scheme", [fw.vfold_cv(v=2), fw.bootstraps(times=1), fw.initial_split()])
def test_splits_keep_their_rows_when_the_array_behind_the_frame_changes(scheme):
    values = np.arange(10.0)
    splits = scheme(pl.DataFrame({"x": values}))
    values[:] = 0
    assert splits.data["x"].to_list() == list(range(10))


def test_changing_what_was_extracted_changes_nothing():
    fitted = fw.fit(fw.decision_tree(), "mpg ~ wt", CARS)
    before = fw.predict(fitted, CARS)
    fw.extract_fit_engine(fitted).tree_.value[:] = 0
    assert fw.predict(fitted, CARS).equals(before)
    result = fw.fit_resamples(LM, fw.vfold_cv(CARS, v=2), extract=fw.tidy)
    fw.collect_extracts(result)[".extracts"][0].drop_in_place("term")
    assert "term" in fw.collect_extracts(result)[".extracts"][0].columns


def test_results_with_extracts_pickle():
    result = fw.last_fit(LM, fw.initial_split(CARS))
    again = pickle.loads(pickle.dumps(result))
    assert again == result
    assert fw.tidy(fw.extract_workflow(again)).equals(fw.tidy(fw.extract_workflow(result)))


def test_a_result_is_not_transposed_by_numpy_or_pandas():
    result = fw.fit_resamples(LM, fw.vfold_cv(CARS, v=2))
    assert np.asarray(result).shape == pd.DataFrame(result).shape == (4, 5)


def test_scikit_learn_cannot_score_predictions_left_on_another_scale():
    wf = fw.recipe("mpg ~ wt") >> fw.step_log("mpg", undo=False) >> fw.linear_reg()
    with pytest.raises(fw.SpecError, match="undo=False"):
        fw.as_sklearn(wf).fit(CARS[["wt"]], CARS["mpg"])


def test_fit_best_does_not_train_on_the_test_rows_of_last_fit():
    with pytest.raises(fw.SpecError, match="test rows"):
        fw.fit_best(fw.last_fit(LM, fw.initial_split(CARS)))


def test_extract_recipe_has_the_steps_outside_and_inside_a_tuner():
    inner = fw.step_scale("wt") >> fw.nearest_neighbor(neighbors=fw.tune())
    tuner = fw.auto_tune(inner, grid={"neighbors": [2, 3]}, metrics=fw.rmse)
    outer = fw.recipe("mpg ~ wt") >> fw.step_center("wt")
    prepped = fw.extract_recipe(fw.fit(outer >> tuner, CARS))
    wt = CARS["wt"]
    np.testing.assert_allclose(fw.bake(prepped, CARS)["wt"], (wt - wt.mean()) / wt.std())
    assert fw.tidy(prepped, number=2)["value"][0] == pytest.approx(wt.std())
    assert prepped.recipe == outer >> fw.step_scale("wt")


def test_rows_may_be_weighed_by_the_outcome():
    own = fw.fit(LM >> fw.add_case_weights("mpg"), CARS)
    copied = fw.fit(LM >> fw.add_case_weights("w"), CARS.with_columns(w="mpg"))
    assert fw.tidy(own).equals(fw.tidy(copied))


def test_numpy_scalars_in_an_object_column_keep_their_values():
    numbers = pd.Series([np.int64(1), np.float32(2.5), pd.NA], dtype=object)
    text = pd.Series([np.str_("a"), "b", None], dtype=object)
    read = as_read(pd.DataFrame({"x": numbers, "t": text}))
    assert read.rows() == [(1, "a"), (2.5, "b"), (None, None)]


def test_a_date_among_numbers_does_not_become_one():
    with pytest.raises(fw.DataError, match="'x' mixes numbers with other values"):
        as_read(pd.DataFrame({"x": [5, dt.date(2020, 1, 1)]}))


def test_a_name_in_another_case_is_suggested():
    with pytest.raises(fw.DataError, match="Did you mean 'WT'"):
        fw.fit(LM, CARS.rename({"wt": "WT"}))
