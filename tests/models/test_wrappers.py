import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.cluster import DBSCAN, KMeans
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

from foldwise import *
from tests.models.rows import LEVELS, simulated

NUMBERS, CLASSES = simulated("regression"), simulated("classification")


def test_tuning_an_estimator_gives_grid_search_cvs_scores():
    pipeline, folds = make_pipeline(StandardScaler(), Ridge()), vfold_cv(NUMBERS, v=3)
    grid = {"ridge__alpha": [0.1, 30.0]}
    theirs = GridSearchCV(
        pipeline, grid, scoring="neg_root_mean_squared_error", cv=as_sklearn_cv(folds)
    ).fit(NUMBERS.drop("y").to_numpy(), NUMBERS["y"])

    wf = workflow("y ~ .", sklearn_model(pipeline, ridge__alpha=tune()))
    ours = collect_metrics(tune_grid(wf, folds, grid=grid, metrics=metric_set(rmse)))

    np.testing.assert_allclose(ours["mean"], -theirs.cv_results_["mean_test_score"])


def test_the_users_estimator_is_neither_changed_nor_followed():
    forest = RandomForestRegressor(3)
    spec = sklearn_model(forest, max_depth=2)

    fit(spec, "y ~ .", NUMBERS)
    assert forest.get_params() == RandomForestRegressor(3).get_params()
    assert not hasattr(forest, "estimators_")

    forest.n_estimators = 9
    assert spec == sklearn_model(RandomForestRegressor(3), max_depth=2)


def test_arguments_are_checked_where_they_are_written():
    spec = sklearn_model(Ridge()) >> set_args(alpha=2.0)

    assert extract_fit_engine(fit(spec, "y ~ .", NUMBERS)).alpha == 2
    assert repr(spec >> set_mode("regression")) == (
        "sklearn_model(Ridge(), alpha=2.0, mode='regression')"
    )
    with pytest.raises(ArgumentError, match="Did you mean 'alpha'"):
        sklearn_model(Ridge(), alhpa=1)
    with pytest.raises(ArgumentError, match="Did you mean 'alpha'"):
        spec >> set_args(alhpa=tune())
    with pytest.raises(SpecError, match="Ridge is for regression"):
        spec >> set_mode("classification")
    with pytest.raises(ArgumentError, match="needs a scikit-learn estimator"):
        sklearn_model(Ridge)
    with pytest.raises(SpecError, match="DBSCAN cannot"):
        sklearn_model(DBSCAN())


def test_a_tune_inside_the_estimator_is_found():
    wf = workflow("y ~ .", sklearn_model(Ridge(alpha=tune([1.0, 900.0]))))

    assert select_best(tune_grid(wf, vfold_cv(NUMBERS, v=2)), "rmse")["alpha"].item() == 1


def test_unset_seeds_are_filled_at_any_depth_and_set_ones_kept():
    spec = sklearn_model(make_pipeline(BaggingRegressor(DecisionTreeRegressor(random_state=7), 2)))

    first, again, other = (
        extract_fit_engine(fit(spec, "y ~ .", NUMBERS, seed=seed))[0] for seed in (1, 1, 2)
    )

    assert first.random_state == again.random_state != other.random_state
    assert first.estimator.random_state == 7


@pytest.mark.parametrize(
    ("estimator", "weights", "missing"),
    [
        (Ridge(), True, False),
        (KNeighborsRegressor(), False, False),
        (make_pipeline(StandardScaler(), DecisionTreeRegressor()), True, True),
        (make_pipeline(StandardScaler(), Ridge()), True, False),
        (make_pipeline(StandardScaler(), SimpleImputer(), KNeighborsRegressor()), False, True),
    ],
)
def test_needs_come_from_the_estimator(estimator, weights, missing):
    needs = sklearn_model(estimator).needs()

    assert (needs.weights, needs.missing) == (weights, missing)


def test_the_mode_comes_from_the_estimator():
    assert sklearn_model(KMeans()).modes() == {"clustering"}
    assert sklearn_model(make_pipeline(StandardScaler(), LinearSVC())).modes() == {"classification"}


def test_weights_reach_the_end_of_a_pipeline():
    data = NUMBERS.with_columns(w=pl.int_range(1, pl.len() + 1))
    spec = sklearn_model(make_pipeline(StandardScaler(), LinearRegression()))

    ours, reference = (
        predict(fit(workflow("y ~ a + b", model) >> add_case_weights("w"), data), data)
        for model in (spec, linear_reg())
    )

    np.testing.assert_allclose(ours, reference)


def test_classes_go_by_name_and_come_back_in_the_outcomes_order():
    constant = fit(
        sklearn_model(DummyClassifier(strategy="constant", constant="low")), "y ~ .", CLASSES
    )
    heavy = fit(sklearn_model(LogisticRegression(class_weight={"mid": 1e4})), "y ~ a", CLASSES)

    assert predict(constant, CLASSES, type="prob").row(0) == (0, 1, 0)
    assert set(predict(heavy, CLASSES)[".pred_class"]) == {"mid"}


def test_xgboosts_estimator_gets_the_positions_that_it_needs():
    fitted = fit(sklearn_model(XGBClassifier(n_estimators=10)), "y ~ .", CLASSES)

    assert (predict(fitted, CLASSES)[".pred_class"] == CLASSES["y"]).mean() > 0.9


def test_the_class_is_the_estimators_own_decision():
    data = simulated("classification", classes=2)
    eager = FixedThresholdClassifier(LogisticRegression(), threshold=0.0, pos_label="low")

    assert set(predict(fit(sklearn_model(eager), "y ~ a", data), data)[".pred_class"]) == {"low"}


def test_without_predict_proba_there_are_classes_alone():
    wf, folds = workflow("y ~ a", sklearn_model(LinearSVC())), vfold_cv(CLASSES, v=2)

    assert augment(fit(wf, CLASSES), CLASSES).columns[:2] == [".pred_class", "a"]
    assert fit_resamples(wf, folds, metrics=metric_set(accuracy))[".estimate"].min() > 0.4
    with pytest.raises(SpecError, match="LinearSVC gives no class probabilities"):
        fit_resamples(wf, folds, metrics=metric_set(mn_log_loss))


def test_a_column_transformer_gets_the_columns_by_name():
    data = NUMBERS.with_columns(kind=CLASSES["y"].cast(pl.String))
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["a"]))

    fitted = fit(sklearn_model(make_pipeline(columns, LinearRegression())), "y ~ .", data)

    reference = fit(linear_reg(), "y ~ a + kind", data)
    np.testing.assert_allclose(predict(fitted, data), predict(reference, data))


def answering(answer, data=CLASSES, model=None):
    return fit(custom_model(lambda x, y: model, lambda model, x: answer), "y ~ .", data)


def test_functions_get_frames_in_their_own_types_and_what_they_name():
    data = CLASSES.with_columns(kind=pl.lit("k"), n=pl.lit(2), w=2.0, y=pl.col("y") == "mid")

    def learn(x, y, seed, case_weights, depth=1):
        return dict(x.schema), y.dtype, seed, case_weights.sum(), depth

    spec = custom_model(learn, print) >> set_args(depth=4)
    got = extract_fit_engine(fit(workflow("y ~ kind + n", spec) >> add_case_weights("w"), data))

    assert got[:2] == ({"kind": pl.Enum(["k"]), "n": pl.Int64}, pl.Boolean)
    assert isinstance(got[2], int)
    assert got[3:] == (240, 4)
    with pytest.raises(ArgumentError, match="Did you mean 'depth'"):
        custom_model(learn, print, dept=1)


def test_custom_arguments_can_be_tuned():
    spec = custom_model(
        lambda x, y, shift: y.mean() + shift,
        lambda value, x: np.full(x.height, value),
        shift=tune([-3, 0, 3]),
    )

    tuned = tune_grid(workflow("y ~ .", spec), vfold_cv(NUMBERS, v=2), metrics=metric_set(rmse))

    assert select_best(tuned, "rmse")["shift"].item() == 0


@pytest.mark.parametrize(
    "answer",
    [
        {"high": [0.7], "mid": [0.1], "low": [0.2]},
        pl.DataFrame({".pred_low": [0.2], ".pred_high": [0.7], ".pred_mid": [0.1]}),
        pd.DataFrame({"low": [0.2], "high": [0.7], "mid": [0.1]}),
        np.array([[0.1, 0.2, 0.7]]),
        [[0.1, 0.2, 0.7]],
    ],
)
def test_probabilities_line_up_by_name(answer):
    fitted = answering(answer)

    assert predict(fitted, CLASSES[:1], type="prob").row(0) == (0.1, 0.2, 0.7)
    assert predict(fitted, CLASSES[:1]).item() == "high"


def test_a_matrix_follows_the_models_classes_or_those_trained_on():
    sorting = DummyClassifier().fit([[0]] * 3, LEVELS)
    two = CLASSES.filter(pl.col("y") != "low")

    by_model = predict(answering([[0.7, 0.2, 0.1]], model=sorting), CLASSES[:1], type="prob")
    by_rows = predict(answering([[0.4, 0.6]], two), CLASSES[:1], type="prob")

    assert by_model.row(0) == (0.1, 0.2, 0.7)
    assert by_rows.row(0) == (0.4, 0, 0.6)


@pytest.mark.parametrize("wrap", [list, np.array, pl.Series, pd.Series])
def test_labels_may_be_any_class_but_give_no_probabilities(wrap):
    fitted = answering(wrap(["low", "mid"]), CLASSES.filter(pl.col("y") != "low"))

    assert predict(fitted, CLASSES[:2])[".pred_class"].to_list() == ["low", "mid"]
    with pytest.raises(SpecError, match="returns classes, but probabilities"):
        predict(fitted, CLASSES[:2], type="prob")


@pytest.mark.parametrize(
    ("answer", "data", "message"),
    [
        ([1.0], NUMBERS, "each of 2 rows, but returned 1 value"),
        (1.0, NUMBERS, "returned a float"),
        (None, NUMBERS, "returned a NoneType"),
        (["a", "b"], NUMBERS, "must return numbers"),
        (np.ones((2, 2)), NUMBERS, "one column, but returned 2"),
        (["mid", "top"], CLASSES, "returned 'top', but the classes are"),
        ([0.2, 0.9], CLASSES, "returned 0.2, 0.9"),
        ({"mid": [1, 1], "top": [0, 0]}, CLASSES, "returned 'mid', 'top'"),
        (np.ones((2, 4)) / 4, CLASSES, "returned 4 columns"),
        (np.ones((2, 3)), CLASSES, "sum to 1"),
    ],
)
def test_wrong_answers_are_clear_errors(answer, data, message):
    with pytest.raises(DataError, match=message):
        predict(answering(answer, data), data[:2])
