"""Metrics for censored times, against yardstick (see survival.R) and their definitions."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from foldwise import *
from foldwise.core.censored import CENSORED
from foldwise.core.modes import Task
from foldwise.core.scoring import Truth
from foldwise.metrics.survival import censoring_weights
from tests.modes.test_survival_models import RATS, TEST, TIMES, TRAIN, R, weighed

pytestmark = pytest.mark.filterwarnings("error")

SURV = "Surv(time, status)"
FORMULA = f"{SURV} ~ rx + litter"
SPLIT = make_splits(RATS, [row for row in range(300) if row % 4])
COX = workflow(FORMULA, proportional_hazards())
AT_TIMES = [brier_survival, roc_auc_survival, brier_survival_integrated]
ALL = metric_set(*AT_TIMES, concordance_survival, eval_time=TIMES)


def frame_of(time, status, times, survival):
    request, task = CENSORED.request("survival", {"eval_time": times}), Task(CENSORED, ())
    return pl.DataFrame(task.columns(request, np.array(survival))).with_columns(
        time=pl.Series(time), status=pl.Series(status)
    )


@pytest.mark.parametrize(("case", "column"), [("plain", None), ("whole", "whole")])
def test_scores_are_yardsticks_in_the_loop_and_on_frames(case, column):
    wf = COX >> add_case_weights(column, fit=False) if column else COX
    expected = np.concatenate(list(R["scores"][case].values()))
    scored = augment(fit(COX, TRAIN), TEST, eval_time=TIMES)
    untimed = metric_set(*AT_TIMES, concordance_survival)

    result = fit_resamples(wf, SPLIT, metrics=ALL)
    framed = untimed(scored, SURV, training=TRAIN.to_pandas(), case_weights=column)

    assert result[".eval_time"].to_list() == [*TIMES, *TIMES, None, None]
    assert framed[".eval_time"].equals(result[".eval_time"])
    for found in (result, framed, compute_metrics(result, ALL, summarize=False)):
        assert_allclose(found[".estimate"], expected, rtol=1e-7)


@pytest.mark.parametrize("horizon", [2, 2.5])
def test_an_event_comes_before_a_censoring_at_the_same_time(horizon):
    values = np.array([[1, 1], [2, 1], [2, 0], [3, 0]], dtype=float)
    truth = Truth(values, None, None, None, lambda: values)

    assert censoring_weights(truth, [horizon]).tolist() == [[1, 1, 0, 2]]


def test_a_time_past_the_end_of_follow_up_has_no_score():
    with pytest.warns(FoldwiseWarning, match="past the end of follow-up"):
        result = fit_resamples(COX, SPLIT, eval_time=[103, 104])

    assert result[".estimate"].is_null().to_list() == [False, True]


small = st.integers(0, 5)


@given(st.lists(st.tuples(small, st.booleans(), small, st.integers(1, 3)), min_size=2))
def test_concordance_counts_every_pair(rows):
    pairs = [
        (w * v, 0.5 + np.sign(q - p) / 2)
        for t, event, p, w in rows
        for u, other, q, v in rows
        if event and (t < u or (t == u and not other))
    ]
    assume(pairs)
    weights, credit = np.transpose(pairs)
    data = pl.DataFrame(rows, ["t", "e", "p", "w"], orient="row")

    found = concordance_survival(data, ["t", "e"], "p", case_weights="w")[".estimate"].item()

    assert found == pytest.approx(np.average(credit, weights=weights))


def test_concordance_is_the_same_from_time_risk_and_the_linear_predictor():
    fitted, truth = fit(COX, TRAIN), TEST[["time", "status"]]

    types = ("time", "risk", "linear_pred")
    found = {concordance_survival_vec(truth, predict(fitted, TEST, type=type)) for type in types}

    assert list(found) == pytest.approx(R["scores"]["plain"]["concordance_survival"])


def test_log_loss_by_hand():
    data = frame_of([0, 2, 3, 3, 4, 9], [1, 1, 1, 0, 0, 1], [4, 0, 2], [[0.5, 1, 0.8]] * 6)

    found = log_loss_survival(data, SURV)[".estimate"].item()

    assert found == pytest.approx(-np.log([0.2, 0.2, 0.3, 0.65, 0.5, 0.5]).mean())


@pytest.mark.parametrize("metric", [log_loss_survival, brier_survival_integrated])
def test_the_true_curve_has_the_least_loss_under_censoring(metric):
    rng, times = np.random.default_rng(0), np.linspace(0.25, 2, 8)
    life, lost = rng.exponential(1, (2, 6000))

    def loss(rate):
        survival = np.tile(np.exp(-rate * times), (6000, 1))
        data = frame_of(np.minimum(life, lost), life < lost, times, survival)
        return metric(data, SURV, training=data[["time", "status"]])[".estimate"].item()

    assert loss(1) < min(loss(0.85), loss(1.15))


@pytest.mark.parametrize("column", [None, "part"])
@pytest.mark.parametrize("metric", [*AT_TIMES, log_loss_survival, concordance_survival], ids=repr)
def test_gain_is_the_share_of_the_way_from_kaplan_meier(metric, column):
    both = metric_set(metric, gain_over_kaplan_meier(metric)).with_options(eval_time=TIMES)
    wf = weighed(proportional_hazards(), column, FORMULA)
    scored = augment(fit(wf, TRAIN), TEST, eval_time=TIMES)

    own, gain = np.split(fit_resamples(wf, SPLIT, metrics=both)[".estimate"].to_numpy(), 2)
    baseline = fit_resamples(weighed(null_model(), column), SPLIT, metrics=both)
    plain, none = np.split(baseline[".estimate"].to_numpy(), 2)
    framed = both.with_options(training=TRAIN)(scored, SURV, case_weights=column)

    assert_allclose(gain, 2 * own - 1 if metric.direction == "maximize" else 1 - own / plain)
    assert_allclose(none, 0, atol=1e-12)
    assert_allclose(framed[".estimate"], [*own, *gain])


def test_metrics_at_different_times_share_one_saved_column():
    early, late = brier_survival(eval_time=[80, 60.5]), roc_auc_survival(eval_time=95.5)
    expected = R["scores"]["plain"]

    result = fit_resamples(COX, SPLIT, metrics=[early, late])

    assert collect_predictions(result)[".pred"][0].struct.field(".eval_time").to_list() == TIMES
    assert_allclose(
        result[".estimate"], [*expected["brier_survival"][1::-1], expected["roc_auc_survival"][2]]
    )
    with pytest.raises(DataError, match=r"at the time 70\.0"):
        compute_metrics(result, brier_survival(eval_time=70))


def test_eval_time_is_a_keyword_of_the_loop():
    wf = workflow(FORMULA, proportional_hazards(penalty=tune(), engine="glmnet"))
    grid, inside = {"penalty": [0.001, 0.1]}, vfold_cv(v=2)

    tuned = tune_grid(wf, SPLIT, grid=grid, eval_time=np.array([80, 60]))
    nested = nested_cv(wf, SPLIT, inside=inside, grid=grid, metrics=brier_survival, eval_time=80)

    assert show_best(tuned, "brier_survival")[".eval_time"].to_list() == [80, 80]
    assert show_best(tuned, eval_time=60)[".eval_time"].to_list() == [60, 60]
    assert nested[".estimate"].item() in map(pytest.approx, tuned[".estimate"])
    assert predict(fit_best(nested), TEST).height == 75
    with pytest.warns(FoldwiseWarning, match="no effect"):
        fit_resamples(COX, SPLIT, metrics=concordance_survival, eval_time=80)


def test_groups_and_missing_values_on_a_frame():
    scored = augment(fit(COX, TRAIN), TEST, eval_time=TIMES)
    metric = brier_survival(training=TRAIN, eval_time=80)
    gappy = scored.with_columns(pl.when(pl.int_range(pl.len()) > 0).then(".pred"))

    by_sex = metric(scored, SURV, by="sex")[".estimate"]

    assert by_sex[0] == metric(scored.filter(sex="f"), SURV)[".estimate"].item()
    assert metric(gappy, SURV, na_rm=True).equals(metric(scored[1:], SURV))
    with pytest.raises(DataError, match="1 row with no prediction"):
        metric(gappy, SURV)


def test_mistakes_are_refused():
    scored = augment(fit(COX, TRAIN), TEST, eval_time=80)
    recoded = TRAIN.with_columns(pl.col("status") + 1)

    for call, message in [
        (lambda: brier_survival(scored, SURV), "training="),
        (lambda: brier_survival(scored, SURV, training=recoded), "holds a 2"),
        (lambda: brier_survival(scored, SURV, ".pred_time"), "needs survival probabilities"),
        (lambda: concordance_survival(scored, "time"), "Name both columns"),
        (lambda: brier_survival_integrated(scored, SURV, training=TRAIN), "two times"),
        (lambda: fit_resamples(COX, SPLIT, metrics=brier_survival), "eval_time="),
        (lambda: fit_resamples(COX, SPLIT, metrics=ALL, eval_time=1), "in one place"),
        (lambda: gain_over_kaplan_meier(rmse), "censored times"),
    ]:
        with pytest.raises(FoldwiseError, match=message):
            call()


@pytest.mark.parametrize("weights", [None, "whole"])
def test_the_area_under_each_roc_curve_is_yardsticks_auc(weights):
    scored = augment(fit(COX, TRAIN), TEST, eval_time=TIMES)

    curves = scored >> roc_curve_survival(SURV, training=TRAIN, case_weights=weights)

    parts = curves.partition_by(".eval_time")
    areas = [np.trapezoid(part["sensitivity"], 1 - part["specificity"]) for part in parts]
    assert_allclose(areas, R["scores"][weights or "plain"]["roc_auc_survival"], rtol=1e-7)
    assert all(part[".threshold"].is_sorted() for part in parts)
