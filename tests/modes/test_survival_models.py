"""Models for censored times, against R (see survival.R) and scikit-survival."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sksurv.ensemble import GradientBoostingSurvivalAnalysis
from sksurv.util import Surv

from foldwise import *

pytestmark = pytest.mark.filterwarnings("error", "ignore:numpy.isfortran:DeprecationWarning")

R = json.loads((Path(__file__).parent / "survival.json").read_text("utf-8"))
ROW = pl.int_range(pl.len())
RATS = datasets.rats().with_columns(whole=ROW % 3 + 1, part=(ROW % 7 + 1) / 4, z=ROW.sin())
TRAIN, TEST = RATS.filter(ROW % 4 != 0), RATS.gather_every(4)
TIMES = [60.5, 80, 95.5]
COLUMNS = ["rx", "litter", "z"]
FORMULA = "Surv(time, status) ~ rx + litter + z"
COX = proportional_hazards()


def weighed(spec, column=None, formula=FORMULA):
    return (
        workflow(formula, spec) >> add_case_weights(column) if column else workflow(formula, spec)
    )


def curves(fitted, data, times=TIMES):
    nested = predict(fitted, data, type="survival", eval_time=times)[".pred"]
    return nested.explode().struct.field(".pred_survival").to_numpy().reshape(-1, len(times))


def predicted(fitted, data, type):
    return predict(fitted, data, type=type)[f".pred_{type}"].to_numpy()


@pytest.mark.parametrize("case", R["cox"])
def test_cox_gives_what_r_gave(case):
    (ties, *column), expected = case.split(), dict(R["cox"][case])
    spec = proportional_hazards() >> set_engine("survival", ties=ties)
    fitted = fit(weighed(spec, *column), TRAIN)

    assert_allclose(curves(fitted, TEST[:4]), expected.pop("survival"), rtol=1e-8)
    for type in ("time", "risk", "linear_pred"):
        assert_allclose(predicted(fitted, TEST[:4], type), expected.pop(type), rtol=1e-7)
    assert tidy(fitted).columns == list(expected)
    assert tidy(fitted)["term"].to_list() == expected.pop("term")
    for name, values in expected.items():
        assert_allclose(tidy(fitted)[name], values, rtol=1e-7)


@pytest.mark.parametrize("case", R["glmnet"])
def test_penalised_cox_gives_what_glmnet_gave(case):
    ties, mixture, *column = case.split()
    for penalty, expected in zip([0.03, 0.002], R["glmnet"][case], strict=True):
        spec = proportional_hazards(penalty=penalty, mixture=float(mixture), engine="glmnet")
        spec = spec if ties == "breslow" else spec >> set_engine("glmnet", ties=ties)

        assert_allclose(tidy(fit(weighed(spec, *column), TRAIN))["estimate"], expected, atol=1e-6)


def test_ridge_cox_is_stationary_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    x, time = rng.normal(size=(15, 50)), rng.permutation(15)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    data = pl.DataFrame(x, orient="row").with_columns(time=time, status=True)
    spec = proportional_hazards(penalty=0.2, mixture=0, engine="glmnet")

    b = tidy(fit(spec, "Surv(time, status) ~ .", data))["estimate"].to_numpy()

    risks = np.exp(x @ b) * (time >= time[:, None])
    gradient = (x - risks @ x / risks.sum(axis=1, keepdims=True)).mean(axis=0)
    assert_allclose(gradient, 0.2 * b, atol=1e-8)


def test_mean_times_over_many_events_are_the_areas_under_the_curves():
    rng = np.random.default_rng(0)
    x = rng.normal(size=700)
    data = pl.DataFrame({"x": x, "time": rng.exponential(np.exp(2 * x)), "status": True})
    fitted, new = fit(COX, "Surv(time, status) ~ x", data), pl.DataFrame({"x": x[:40] * 3})
    times = np.append(0, np.sort(data["time"]))

    means = predicted(fitted, new, "time")

    areas = curves(fitted, new, times[:-1].tolist()) @ np.diff(times)
    assert_allclose(means, areas, rtol=1e-12)
    assert [predicted(fitted, new[i], "time")[0] for i in range(5)] == means[:5].tolist()
    assert predict(fitted, new.clear()).is_empty()


def test_kaplan_meier_gives_what_r_gave():
    fitted = fit(weighed(null_model(), "part"), TRAIN)

    assert_allclose(curves(fitted, TEST[:1])[0], R["km"]["survival"])
    assert_allclose(predicted(fitted, TEST[:1], "time"), R["km"]["time"])


def test_cox_leaves_out_aliased_and_constant_columns():
    data = TRAIN.with_columns(twice=2 * pl.col("rx"), flat=3.0)

    found = tidy(fit(proportional_hazards(), f"{FORMULA} + twice + flat", data))["estimate"]

    assert found[3:].to_list() == [None, None]
    assert_allclose(found[:3], R["cox"]["efron"]["estimate"], rtol=1e-7)


def test_cox_without_predictors_is_its_baseline():
    fitted = fit(proportional_hazards(), "Surv(time, status) ~ 1", TRAIN)

    assert tidy(fitted).is_empty()
    assert_allclose(
        curves(fitted, TEST), curves(fit(null_model(), FORMULA, TRAIN), TEST), atol=2e-3
    )


def test_cox_warns_of_a_group_with_no_events():
    data = TRAIN.with_columns(safe=(pl.col("status") == 0) & (ROW % 2 == 0))

    with pytest.warns(FoldwiseWarning, match="of 'safe' may be infinite"):
        fitted = fit(proportional_hazards(), "Surv(time, status) ~ rx + safe", data)
    assert np.isfinite(curves(fitted, data)).all()


@pytest.mark.parametrize("column", [None, "whole"])
@pytest.mark.parametrize("bootstrap", [True, False])
def test_the_forest_has_the_hazards_that_its_library_would_have_kept(column, bootstrap):
    spec = rand_forest(trees=4) >> set_engine("sksurv", low_memory=False, bootstrap=bootstrap)
    fitted = fit(weighed(spec, column), TRAIN)
    forest, x = extract_fit_engine(fitted), TEST[COLUMNS].to_numpy()

    hazards = [curve(np.array(TIMES)) for curve in forest.predict_cumulative_hazard_function(x)]

    assert_allclose(curves(fitted, TEST), np.exp(-np.array(hazards)))
    assert_allclose(predicted(fitted, TEST, "risk"), forest.predict(x))


@pytest.mark.parametrize("share", [1.0, 0.6, 0.99])
def test_boosting_is_its_librarys(share):
    spec = boost_tree(trees=6, min_n=5, sample_size=share, engine="sksurv")
    fitted = fit(spec, FORMULA, TRAIN)
    theirs = GradientBoostingSurvivalAnalysis(**extract_fit_engine(fitted).get_params())
    theirs.fit(TRAIN[COLUMNS].to_numpy(), Surv.from_arrays(TRAIN["status"] > 0, TRAIN["time"]))
    x = TEST[COLUMNS].to_numpy()

    assert_allclose(-predicted(fitted, TEST, "linear_pred"), theirs.predict(x))
    survival = [curve(np.array(TIMES)) for curve in theirs.predict_survival_function(x)]
    assert_allclose(curves(fitted, TEST), survival)
    assert_allclose(extract_fit_engine(fitted).predict(x), theirs.predict(x))
    assert_allclose(extract_fit_engine(fitted).train_score_, theirs.train_score_)


def test_boosting_never_compares_every_row_with_every_other(monkeypatch):
    expected = predict(fit(boost_tree(trees=5), FORMULA, TRAIN), TEST)
    for quadratic in ("coxph_loss", "coxph_negative_gradient"):
        monkeypatch.delattr(f"sksurv.ensemble.survival_loss.{quadratic}")

    assert predict(fit(boost_tree(trees=5), FORMULA, TRAIN), TEST).equals(expected)


def test_boosting_stops_early():
    spec = boost_tree(trees=200, stop_iter=3, learn_rate=1.0, min_n=2)

    result = fit_resamples(workflow(FORMULA, spec), initial_split(RATS))

    assert 1 <= result[".trees"].item() < 50


@pytest.mark.parametrize("mode", [None, "censored regression"])
def test_boosting_refuses_gaps_and_weights_however_it_learns_its_mode(mode):
    spec, gappy = boost_tree(trees=2, mode=mode), TRAIN.with_columns(z=pl.when(ROW > 0).then("z"))

    with pytest.raises(DataError, match="missing values in 'z'"):
        fit(spec, FORMULA, gappy)
    with pytest.raises(DataError, match="missing values in 'z'"):
        predict(fit(spec, FORMULA, TRAIN), gappy)
    with pytest.raises(SpecError, match="case weights"):
        fit(weighed(spec, "part"), TRAIN)
    assert not predict(fit(rand_forest(trees=5), FORMULA, gappy), gappy).to_series().has_nulls()


def test_the_engine_that_steps_in_is_the_one_that_checks_the_arguments():
    spec, split = boost_tree(trees=3, sample_size=0.5, loss_reduction=1e-4), initial_split(RATS)
    named = spec >> set_engine("sksurv")

    inferred, explicit = (fit_resamples(workflow(FORMULA, s), split) for s in (spec, named))

    assert inferred[".estimate"].equals(explicit[".estimate"])
    assert predict(fit(spec, FORMULA, TRAIN), TEST).equals(
        predict(fit(named, FORMULA, TRAIN), TEST)
    )


def test_curves_are_nested_as_in_tidymodels():
    fitted = fit(COX, FORMULA, TRAIN)

    assert predict(fitted, TEST.clear(), type="survival", eval_time=TIMES).shape == (0, 1)
    assert predict(fitted, TEST, type="survival", eval_time=80).schema == {
        ".pred": pl.List(pl.Struct({".eval_time": pl.Float64, ".pred_survival": pl.Float64}))
    }


def test_a_status_is_zero_and_one_or_boolean():
    expected = tidy(fit(COX, FORMULA, TRAIN))
    odd = TRAIN.with_columns(pl.col("status") > 0).rename({"time": "^t$", "status": "*"})

    found = fit(COX, "Surv(`^t$`, `*`) ~ rx + litter + z", odd.to_pandas())

    assert tidy(found).equals(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("status") + 1, "1 for censored and 2 for an event"),
        (pl.col("status") * 3, "status of 0 and 1"),
        (pl.col("status").cast(pl.String).replace({"0.0": "alive"}), "status of 0 and 1"),
        (pl.col("time") - 30, "negative"),
        (pl.col("status") * 0, "no event to learn from"),
    ],
)
def test_outcomes_that_could_be_misread_are_refused(change, message):
    with pytest.raises(FoldwiseError, match=message):
        fit(COX, FORMULA, TRAIN.with_columns(change))


def test_other_mistakes_are_refused():
    fitted = fit(COX, FORMULA, TRAIN)

    for times in (None, -1, [], "soon", [1, np.inf]):
        with pytest.raises(ArgumentError, match="eval_time"):
            predict(fitted, TEST, type="survival", eval_time=times)
    with pytest.raises(SpecError, match="status of 0 and 1"):
        fit(COX, "Surv(status, time) ~ rx", TRAIN)
    with pytest.raises(SpecError, match="glmnet"):
        fit(proportional_hazards(penalty=0.1), FORMULA, TRAIN)
    with pytest.raises(SpecError, match="outcome 'time'"):
        fit(recipe(FORMULA) >> step_log("time") >> COX, TRAIN)
    with pytest.raises(ArgumentError, match="'loss'"):
        fit(boost_tree() >> set_engine("sksurv", loss="squared"), FORMULA, TRAIN)


def test_a_forest_inside_a_filter_takes_its_mode_from_the_outcome():
    def kept(forest):
        steps = recipe("Surv(time, status) ~ rx + sex") >> step_select_top(score=forest, n=1)
        return bake(prep(steps, RATS), None)

    assert kept(rand_forest(trees=10)).equals(kept(rand_forest("censored regression", trees=10)))
