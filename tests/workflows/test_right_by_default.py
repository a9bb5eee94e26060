"""Each test is a known way to get a wrong number without complaint."""

import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldwise import *

CARS = datasets.mtcars()
PENGUINS = datasets.penguins().drop_nulls()
PIMA = datasets.pima().select("age", "pedigree", "pregnant", "diabetes")
FOLDS = vfold_cv(CARS, v=4)
LM = recipe("mpg ~ wt + hp") >> linear_reg()


@pytest.mark.parametrize("resample", [fit_resamples, tune_grid, nested_cv])
def test_what_has_already_learned_cannot_be_resampled(resample):
    fitted = fit(LM, CARS)
    for call in (lambda: resample(fitted, FOLDS), lambda: fitted >> resample(FOLDS)):
        with pytest.raises(ArgumentError, match="already learned"):
            call()
    with pytest.raises(ArgumentError, match="already learned"):
        resample(linear_reg(), FOLDS, preprocessor=prep(recipe("mpg ~ ."), CARS))


def test_a_prepped_recipe_cannot_join_a_workflow():
    with pytest.raises(ArgumentError, match="already learned"):
        prep(recipe("mpg ~ ."), CARS) >> linear_reg()


def test_row_steps_spare_the_rows_to_predict():
    wf = recipe("mpg ~ wt") >> step_filter(pl.col("wt") > 3) >> linear_reg()
    assert predict(fit(wf, CARS), CARS).height == 32
    assert sorted(collect_predictions(fit_resamples(wf, FOLDS))[".row"]) == list(range(32))


def test_a_copy_of_the_outcome_is_reported():
    leaky = CARS.with_columns(again="mpg")
    with pytest.warns(FoldwiseWarning, match="'again' is a copy of the outcome"):
        fit_resamples(workflow("mpg ~ .", linear_reg()), vfold_cv(leaky, v=4))


def test_steps_on_the_outcome_are_undone_in_reverse_order():
    wf = recipe("mpg ~ wt") >> step_log("mpg") >> step_normalize("mpg") >> linear_reg()
    slope, intercept = np.polyfit(CARS["wt"], np.log(CARS["mpg"]), 1)
    predicted = predict(fit(wf, CARS), CARS.drop("mpg"))[".pred"]
    np.testing.assert_allclose(predicted, np.exp(intercept + slope * CARS["wt"].to_numpy()))


@pytest.mark.parametrize(
    "wrap", [lambda wf: finalize_workflow(wf, {"neighbors": 3}), auto_tune(grid={"neighbors": [3]})]
)
def test_without_undo_the_truth_moves_with_the_predictions(wrap):
    model = nearest_neighbor(neighbors=tune())
    kept = fit_resamples(wrap(recipe("mpg ~ wt") >> step_log("mpg", undo=False) >> model), FOLDS)
    logged = vfold_cv(CARS.with_columns(pl.col("mpg").log()), v=4)
    by_hand = fit_resamples(wrap(recipe("mpg ~ wt") >> model), logged)
    assert_frame_equal(collect_metrics(kept), collect_metrics(by_hand))
    assert_frame_equal(collect_predictions(kept), collect_predictions(by_hand))


def test_the_event_is_asked_for_before_any_fitting():
    fits = []
    model = custom_model(lambda x, y: fits.append(1), lambda m, x: x, mode="classification")
    with pytest.raises(FoldwiseError, match="event"):
        fit_resamples(workflow("diabetes ~ .", model), vfold_cv(PIMA, v=3), metrics=sens)
    assert not fits


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int8, pl.Float64])
def test_true_and_one_are_the_event(dtype):
    wf = workflow("diabetes ~ .", logistic_reg())
    named = fit_resamples(set_event(wf, "pos"), vfold_cv(PIMA, v=3), metrics=sens)
    coded = PIMA.with_columns((pl.col("diabetes") == "pos").cast(dtype))
    assert named == fit_resamples(wf, vfold_cv(coded, v=3), metrics=sens)


def test_logistic_coefficients_are_for_the_event():
    wf = workflow("diabetes ~ age", logistic_reg())
    second, first = (tidy(fit(w, PIMA))["estimate"] for w in (wf, set_event(wf, "neg")))
    assert second[1] > 0
    np.testing.assert_allclose(first, -second)


def test_few_whole_numbers_ask_for_a_mode_unless_something_else_tells():
    wf = workflow("cyl ~ wt", nearest_neighbor())
    with pytest.raises(SpecError, match="set_mode"):
        fit(wf, CARS)
    assert predict(fit(set_mode(wf, "classification"), CARS), CARS).columns == [".pred_class"]
    assert ".pred" in collect_predictions(fit_resamples(wf, FOLDS, metrics=rmse)).columns
    assert fit(workflow("cyl ~ wt", linear_reg()), CARS).task.mode.name == "regression"
    assert fit(workflow("hp ~ wt", nearest_neighbor()), CARS).task.mode.name == "regression"


def test_probabilities_line_up_when_training_lacks_a_class():
    without = np.flatnonzero(PENGUINS["species"] != "Chinstrap")
    fitted = fit(
        workflow("species ~ bill_depth", nearest_neighbor()), make_splits(PENGUINS, without)
    )
    gentoo = predict(fitted, PENGUINS.filter(species="Gentoo"), type="prob")
    assert gentoo[".pred_Chinstrap"].sum() == 0
    assert gentoo[".pred_Gentoo"].mean() > 0.7


def test_new_data_is_matched_by_name():
    fitted = fit(
        workflow("body_mass ~ flipper_length + bill_depth + island", linear_reg()), PENGUINS
    )
    messy = PENGUINS.select(
        pl.col("island").cast(pl.String), "bill_depth", pl.col("flipper_length") * 1.0, extra=1
    )
    for new in (messy, messy.to_pandas(), messy.lazy()):
        assert_frame_equal(predict(fitted, new), predict(fitted, PENGUINS))
    assert predict(fitted, messy.clear()).shape == (0, 1)
    with pytest.raises(DataError, match="'bill_depth'"):
        predict(fitted, messy.drop("bill_depth"))
    with pytest.raises(DataError, match="'bill_depth' to be numeric"):
        predict(fitted, messy.cast({"bill_depth": pl.String}))


def test_a_new_level_is_predicted_as_the_average_level_and_reported_once():
    data = pl.DataFrame({"g": ["a", "a", "a", "b"], "y": [0.5, 0.5, 0.5, 4.5]})
    fitted = fit(workflow("y ~ g", linear_reg()), data)
    with pytest.warns(FoldwiseWarning, match="never seen") as caught:
        predicted = predict(fitted, pl.DataFrame({"g": ["c", "d"]}))
    assert len(caught) == 1
    assert predicted[".pred"].to_list() == pytest.approx([1.5, 1.5])


@pytest.mark.parametrize("steps", [then(lambda rec: rec), step_dummy("sex")])
def test_missing_predictors_are_named_as_the_user_knows_them(steps):
    data = datasets.penguins().drop_nulls("body_mass")
    with pytest.raises(DataError, match=r"missing values in 'sex' \(9 rows\).*Impute"):
        recipe("body_mass ~ sex + year") >> steps >> linear_reg() >> fit(data)


def test_infinite_predictors_and_missing_outcomes_are_refused():
    with pytest.raises(DataError, match=r"infinite values in 'wt' \(32 rows\)"):
        fit(LM, CARS.with_columns(wt=float("inf")))
    with pytest.raises(DataError, match=r"'body_mass'.* 2 rows.*before splitting"):
        fit_resamples(workflow("body_mass ~ year", linear_reg()), vfold_cv(datasets.penguins()))


@pytest.mark.parametrize("values", [["39.1", "40", "NA"], ["3,5", "4,25", "5"], ["181", "NA", "9"]])
def test_numbers_read_as_text_never_become_dummies(values):
    with pytest.raises(DataError, match="read as text"):
        fit(workflow("y ~ x", linear_reg()), pl.DataFrame({"x": values, "y": [1.5, 2, 3]}))


def test_postcodes_are_ordinary_levels():
    data = pl.DataFrame({"x": ["98103", "02134", "98103"], "y": [1.5, 2, 3]})
    assert tidy(fit(workflow("y ~ x", linear_reg()), data))["term"][1] == "x_98103"


def test_odd_names_change_nothing():
    odd = CARS.rename({"mpg": "^m.*$", "wt": "*", "hp": "é `h` p"})
    wf = recipe(r"`^m.*$` ~ `*` + `é \`h\` p`") >> step_center("*") >> linear_reg()
    result = fit_resamples(wf, vfold_cv(odd, v=4))
    assert_frame_equal(collect_metrics(result), collect_metrics(fit_resamples(LM, FOLDS)))
    assert_frame_equal(compute_metrics(result, metric_set(rmse, rsq)), collect_metrics(result))
    assert augment(fit(wf, odd), odd).width == odd.width + 2


def test_case_weights_weigh_the_fit_and_the_metrics_unless_told_otherwise():
    split = initial_split(CARS)
    train, test = training(split), testing(split)
    plain = workflow("mpg ~ wt", linear_reg())
    for fits, scores in [(True, True), (True, False), (False, True)]:
        wf = add_case_weights(plain, "carb", fit=fits, metrics=scores)
        line = np.polyfit(train["wt"], train["mpg"], 1, w=np.sqrt(train["carb"]) if fits else None)
        errors = (np.polyval(line, test["wt"].to_numpy()) - test["mpg"].to_numpy()) ** 2
        expected = np.average(errors, weights=test["carb"] if scores else None)
        assert last_fit(wf, split, metrics=mse)[".estimate"][0] == pytest.approx(expected)


def test_weights_are_no_predictor_and_an_engine_may_refuse_them():
    fitted = fit(workflow("mpg ~ .", linear_reg()) >> add_case_weights("carb"), CARS)
    assert "carb" not in tidy(fitted)["term"]
    assert predict(fitted, CARS.drop("carb")).height == 32
    with pytest.raises(SpecError, match="cannot take case weights"):
        fit(workflow("mpg ~ .", nearest_neighbor()) >> add_case_weights("carb"), CARS)


def test_a_fitted_workflow_carries_no_training_rows():
    wf = recipe("y ~ .") >> update_role("id", new_role="id") >> step_normalize("x") >> linear_reg()

    def size(n):
        x = np.arange(n) / n
        return len(pickle.dumps(fit(wf, pl.DataFrame({"id": x.astype(str), "x": x, "y": x**2}))))

    assert size(20_000) < size(100) + 100


def test_a_threshold_takes_the_event_that_the_metrics_name():
    wf = workflow("diabetes ~ .", logistic_reg()) >> adjust_probability_threshold(tune())
    search = tune_grid(
        vfold_cv(PIMA, v=3), grid={"threshold": [0.2, 0.8]}, metrics=sens(event="pos")
    )
    assert wf >> search == wf >> set_event("pos") >> search
    tuner = auto_tune(wf, grid={"threshold": [0.2, 0.8]}, metrics=sens(event="pos"))
    assert fit(tuner, PIMA).facts() == {"threshold": 0.2}
    assert (predict(wf >> search >> fit_best(), PIMA)[".pred_class"] == "pos").mean() > 0.6


@pytest.mark.parametrize(
    ("role", "proper"), [("group", group_vfold_cv("carb", v=2)), ("time", initial_time_split())]
)
def test_outer_splits_that_cut_across_a_role_are_reported(role, proper, recwarn):
    wf = recipe("mpg ~ wt") >> update_role("carb", new_role=role) >> linear_reg()
    fit_resamples(wf, proper(CARS.sort("carb")))
    assert not recwarn
    with pytest.warns(FoldwiseWarning, match=f"'carb' has the role \"{role}\""):
        fit_resamples(wf, FOLDS)
