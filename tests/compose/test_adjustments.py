import pickle

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve as sklearn_roc

from foldwise import *
from tests.compose.spies import Spy, given, given_probability

PIMA = datasets.pima().drop_nulls()
LOGISTIC = recipe("diabetes ~ glucose + age") >> logistic_reg()
CARS = datasets.mtcars()


def overconfident(n=400, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    y = (rng.random(n) < expit(z - 0.5)).astype(int)
    return pl.DataFrame({"row": np.arange(n), "p": expit(3 * z), "y": y, "w": rng.random(n) + 0.1})


def passing_p(spy=None):
    return (
        recipe("y ~ row + p") >> (spy or Spy(given_probability)).model >> set_mode("classification")
    )


@pytest.mark.parametrize("event", ["pos", "neg"])
def test_a_threshold_cuts_the_events_probability_and_leaves_it_alone(event):
    plain = augment(fit(LOGISTIC, PIMA), PIMA)
    cut = LOGISTIC >> adjust_probability_threshold(0.3) >> set_event(event) >> fit(PIMA)
    found = augment(cut, PIMA)
    assert (found[".pred_class"] == event).to_list() == (plain[f".pred_{event}"] >= 0.3).to_list()
    np.testing.assert_allclose(found[".pred_pos"], plain[".pred_pos"])


def test_a_probability_at_the_threshold_is_an_event_as_in_tailor():
    data = pl.DataFrame({"row": [0, 1, 2], "p": [0.2, 0.25, 0.3], "y": [0, 1, 1]})
    fitted = passing_p() >> adjust_probability_threshold(0.25) >> fit(data)
    assert predict(fitted, data)[".pred_class"].to_list() == [0, 1, 1]


@pytest.mark.parametrize("wrap", [lambda wf: wf, auto_tune, bag(times=2)])
def test_a_missing_event_is_refused_before_any_fitting(wrap):
    spy, data = Spy(given_probability), overconfident().with_columns(y=pl.format("c{}", "y"))
    wf = wrap(passing_p(spy) >> adjust_probability_threshold(tune()))
    with pytest.raises(SpecError, match="which of 'c0', 'c1' is the event"):
        fit_resamples(wf, vfold_cv(data)) if wrap is auto_tune else tune_grid(wf, vfold_cv(data))
    assert not spy.fits


def test_the_event_can_come_from_the_metrics_of_the_run():
    wf, folds = LOGISTIC >> adjust_probability_threshold(tune([0.2, 0.7])), vfold_cv(PIMA, v=2)
    told = wf >> set_event("neg") >> tune_grid(folds, metrics=sens)
    assert wf >> tune_grid(folds, metrics=metric_set(sens, event="neg")) == told


@pytest.mark.parametrize("n", [300, 5000])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_learned_threshold_is_the_best_point_of_the_roc_curve(n, weighted):
    data, wf = overconfident(n), passing_p() >> adjust_probability_threshold(j_index)
    wf, weights = (add_case_weights(wf, "w"), data["w"]) if weighted else (wf, None)
    false, true, _ = sklearn_roc(data["y"], data["p"], sample_weight=weights)
    found = predict(fit(wf, data), data)[".pred_class"]
    reached = j_index_vec(data["y"], found, case_weights=weights)
    assert reached == pytest.approx((true - false).max(), abs=1e-12 if n < 1000 else 1e-3)


def test_the_learned_threshold_is_a_column_that_reproduces_the_score():
    folds = vfold_cv(PIMA, v=3)
    result = (
        LOGISTIC
        >> adjust_probability_threshold(f_meas(event="pos"))
        >> fit_resamples(folds, metrics=accuracy)
    )
    for split, row in zip(folds, result.iter_rows(named=True), strict=True):
        fixed = LOGISTIC >> adjust_probability_threshold(row[".threshold"], event="pos")
        assert fit_resamples(fixed, split, metrics=accuracy)[".estimate"][0] == row[".estimate"]


def test_a_threshold_is_learned_from_held_out_predictions_only():
    spy = Spy(given_probability)
    split = initial_split(overconfident())
    passing_p(spy) >> adjust_probability_threshold(j_index) >> fit(split)
    assert all(not set(seen) & set(asked) for seen, asked in spy.predictions)
    asked = sorted(row for _, rows in spy.predictions for row in rows)
    assert asked == sorted(training(split)["row"])


def test_tuning_a_threshold_fits_once_a_split():
    spy = Spy(given_probability)
    wf = passing_p(spy) >> adjust_probability_threshold(tune())
    tuned = wf >> tune_grid(vfold_cv(overconfident(), v=3), grid=11, metrics=sens, workers=1)
    assert len(spy.fits) == 3
    assert collect_metrics(tuned)["mean"].is_sorted(descending=True)


@pytest.mark.parametrize("threshold", [tune([0.2, 0.4, 0.6]), j_index, tune([j_index, f_meas])])
def test_tuning_a_chain_of_adjustments_cross_fits_once_a_split(threshold):
    spy, folds = Spy(given_probability), vfold_cv(overconfident(), v=2)
    wf = (
        passing_p(spy)
        >> adjust_probability_calibration(tune())
        >> adjust_probability_threshold(threshold)
    )
    tuned = wf >> tune_grid(folds, grid={}, metrics=metric_set(accuracy, brier_class), workers=1)
    assert len(spy.fits) == 2 * (1 + 5)
    best = select_best(tuned)
    alone = wf >> finalize_workflow(best) >> fit_resamples(folds, metrics=accuracy)
    assert collect_metrics(alone)["mean"][0] == show_best(tuned)["mean"][0]


def test_a_threshold_after_calibration_is_on_the_calibrated_scale():
    data = overconfident()
    raw = passing_p() >> adjust_probability_threshold(j_index) >> fit(data)
    both = (
        passing_p()
        >> adjust_probability_calibration()
        >> adjust_probability_threshold(j_index)
        >> fit(data)
    )
    assert predict(both, data).equals(predict(raw, data))
    assert both.facts()[".threshold"] != pytest.approx(raw.facts()[".threshold"], abs=0.01)


def calibrated(data, method, weights=None):
    wf = passing_p() >> adjust_probability_calibration(method)
    return augment(fit(add_case_weights(wf, weights) if weights else wf, data), data)


def softened(y):
    hits = y.sum()
    return np.where(y == 1, (hits + 1) / (hits + 2), 1 / (len(y) - hits + 2))


def test_logistic_calibration_is_platt_scaling_of_the_log_odds():
    data = overconfident()
    z, y = logit(data["p"].to_numpy())[:, None], data["y"].to_numpy()
    platt = CalibratedClassifierCV(FrozenEstimator(LogisticRegression().fit(z, y))).fit(z, y)
    found = calibrated(data, "logistic")
    np.testing.assert_allclose(found[".pred_1"], platt.predict_proba(z)[:, 1], atol=1e-5)
    assert found[".pred_class"].to_list() == (found[".pred_1"] > 0.5).cast(int).to_list()
    assert found[".pred_class"].to_list() != (data["p"] > 0.5).cast(int).to_list()


def test_beta_calibration_is_a_weighted_logistic_regression_on_two_logs():
    data = overconfident()
    p, w, y = data["p"].to_numpy(), data["w"].to_numpy(), softened(data["y"].to_numpy())
    x = np.column_stack([np.log(p), -np.log1p(-p)])
    slow = LogisticRegression(C=np.inf, tol=1e-10).fit(
        np.vstack([x, x]), np.repeat([1, 0], len(p)), np.concatenate([w * y, w * (1 - y)])
    )
    found = calibrated(data, "beta", "w")[".pred_1"]
    np.testing.assert_allclose(found, slow.predict_proba(x)[:, 1], atol=1e-5)


def test_isotonic_calibration_is_isotonic_regression_short_of_0_and_1():
    data = overconfident()
    expected = IsotonicRegression().fit_transform(data["p"], softened(data["y"].to_numpy()))
    np.testing.assert_allclose(calibrated(data, "isotonic")[".pred_1"], expected)


@pytest.mark.parametrize("method", ["logistic", "beta", "isotonic"])
def test_calibration_mends_three_classes_with_hard_probabilities(method):
    wf = recipe("type ~ alcohol + ash") >> nearest_neighbor(neighbors=1)
    folds, scores = vfold_cv(datasets.wine(), v=3), metric_set(brier_class, mn_log_loss)
    before = fit_resamples(wf, folds, metrics=scores)
    after = fit_resamples(wf >> adjust_probability_calibration(method), folds, metrics=scores)
    assert (collect_metrics(after)["mean"] < collect_metrics(before)["mean"]).all()
    found = collect_predictions(after)
    probabilities = found[".pred_1", ".pred_2", ".pred_3"].to_numpy()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert found[".pred_class"].to_physical().to_list() == probabilities.argmax(axis=1).tolist()


def test_calibration_after_downsampling_restores_the_base_rate():
    wf = recipe("diabetes ~ glucose") >> step_downsample("diabetes") >> logistic_reg()
    shares = [
        predict(fit(one, PIMA), PIMA, type="prob")[".pred_pos"].mean()
        for one in (wf, wf >> adjust_probability_calibration())
    ]
    assert shares[0] > 0.42
    assert shares[1] == pytest.approx((PIMA["diabetes"] == "pos").mean(), abs=0.015)


def test_numeric_calibration_regresses_the_outcome_on_the_prediction():
    wf = recipe("mpg ~ qsec") >> given("qsec")
    x, y = CARS["qsec"].to_numpy(), CARS["mpg"].to_numpy()
    line = predict(wf >> adjust_numeric_calibration() >> fit(CARS), CARS)[".pred"]
    curve = predict(wf >> adjust_numeric_calibration("isotonic") >> fit(CARS), CARS)[".pred"]
    np.testing.assert_allclose(line, np.polyval(np.polyfit(x, y, 1), x))
    np.testing.assert_allclose(curve, IsotonicRegression().fit_transform(x, y))


def test_limits_are_in_the_outcomes_units_and_hold_for_intervals():
    wf = recipe("mpg ~ wt") >> step_log("mpg") >> linear_reg()
    plain, limited = fit(wf, CARS), wf >> adjust_numeric_range(15, 25) >> fit(CARS)
    for type in ("numeric", "pred_int"):
        expected = predict(plain, CARS, type=type).to_numpy().clip(15, 25)
        np.testing.assert_array_equal(predict(limited, CARS, type=type), expected)


def test_adjusted_workflows_and_fits_are_values():
    wf = (
        LOGISTIC
        >> adjust_probability_calibration("beta")
        >> adjust_probability_threshold(mcc)
        >> set_event("pos")
    )
    assert pickle.loads(pickle.dumps(wf)) == wf == eval(f"({wf!r})")
    fitted = fit(wf, PIMA)
    assert augment(pickle.loads(pickle.dumps(fitted)), PIMA).equals(augment(fitted, PIMA))
    assert predict(fitted, PIMA.clear()).height == 0
    assert LOGISTIC >> adjust_probability_threshold(0.5) == LOGISTIC >> adjust_probability_threshold


CUT = LOGISTIC >> adjust_probability_threshold(tune(), event="pos")
LINE = workflow("mpg ~ wt", linear_reg())


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: CUT >> adjust_probability_calibration(), "would undo"),
        (lambda: CUT >> auto_tune() >> adjust_probability_calibration(), "would undo"),
        (lambda: CUT >> adjust_equalized_odds("age"), "would undo"),
        (lambda: LINE >> adjust_numeric_range(0) >> adjust_numeric_calibration(), "would undo"),
        (lambda: stack([CUT, LOGISTIC]), "would be lost"),
        (lambda: step_model(CUT), "would be lost"),
        (lambda: adjust_probability_threshold(1.5), "between 0 and 1"),
        (lambda: adjust_probability_calibration("platt"), "one of 'logistic'"),
        (lambda: LINE >> adjust_probability_threshold() >> fit(CARS), "is for classification"),
        (lambda: LINE >> adjust_numeric_range(3, 1) >> fit(CARS), "at most `upper_limit`"),
        (
            lambda: LOGISTIC >> adjust_probability_threshold(roc_auc, event="pos") >> fit(PIMA),
            "no threshold changes roc_auc",
        ),
        (
            lambda: (
                workflow("type ~ .", null_model())
                >> adjust_probability_threshold(event="1")
                >> fit(datasets.wine())
            ),
            "needs two classes",
        ),
        (
            lambda: (
                LINE
                >> adjust_numeric_calibration()
                >> fit(CARS)
                >> predict(new_data=CARS, type="pred_int")
            ),
            "no longer holds",
        ),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(FoldwiseError, match=message):
        attempt()
