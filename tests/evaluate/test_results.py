import pickle
from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldwise import *

CARS = datasets.mtcars().with_row_index("row")
FOLDS = custom_cv(CARS, np.arange(32) % 4)
LM = workflow("mpg ~ wt", linear_reg())
KNN = workflow("mpg ~ wt + hp", nearest_neighbor(neighbors=tune()))


def fussy_fit(x, y, shift):
    """The best candidate, 0, fails whenever row 0 is held out."""
    if shift == 0 and 0 not in x["row"]:
        raise RuntimeError("row 0 is gone")
    return y.mean() + shift


def constant(model, x):
    return np.full(x.height, model)


FUSSY = workflow("mpg ~ row", custom_model(fussy_fit, constant, mode="regression", shift=tune()))
SHIFTS = {"shift": [0, 9, 20]}


def test_a_failed_fit_is_a_note_and_its_candidate_cannot_win():
    with pytest.warns(FoldwiseWarning, match="1 of 12 fits failed") as caught:
        tuned = tune_grid(FUSSY, FOLDS, grid=SHIFTS, metrics=rmse)
    assert len(caught) == 1
    (note,) = collect_notes(tuned).to_dicts()
    assert (note["id"], note["type"], note["note"]) == (
        "Fold1",
        "error",
        "RuntimeError: row 0 is gone",
    )
    assert "fussy_fit" in note["trace"]
    assert collect_metrics(tuned)["mean"].is_null().to_list() == [True, False, False]
    assert select_best(tuned)["shift"][0] == 9


def test_a_fallback_is_scored_in_place_of_a_failed_fit():
    with pytest.warns(FoldwiseWarning, match="fallback"):
        tuned = tune_grid(FUSSY, FOLDS, grid=SHIFTS, metrics=rmse, fallback=null_model())
    baseline = fit_resamples(workflow("mpg ~ row", null_model()), FOLDS, metrics=rmse)
    assert tuned.filter(".fallback")[".estimate"].to_list() == [baseline[".estimate"][0]]
    assert select_best(tuned)["shift"][0] == 0


def test_the_first_cause_is_raised_if_every_fit_fails():
    with pytest.raises(RuntimeError, match="row 0 is gone"):
        tune_grid(FUSSY, FOLDS[:1], grid={"shift": [0]})


def test_a_failing_step_names_itself_and_spares_other_branches():
    data = CARS.with_columns(pl.col("wt") - 2)
    wf = recipe("mpg ~ wt") >> step_log("wt", offset=tune()) >> linear_reg()
    with pytest.warns(FoldwiseWarning):
        tuned = tune_grid(wf, vfold_cv(data, v=3), grid={"offset": [0, 1]})
    assert "step_log (step 1)" in collect_notes(tuned)["location"]
    assert select_best(tuned)["offset"][0] == 1


def test_an_undefined_metric_is_null_and_its_split_is_set_aside():
    data = datasets.pima().head(200)
    labels = np.where(
        (data["diabetes"] == "neg").to_numpy() & (np.arange(200) < 20), 2, np.arange(200) % 2
    )
    wf = workflow("diabetes ~ age", nearest_neighbor(neighbors=tune()))
    with pytest.warns(FoldwiseWarning, match="roc_auc is undefined"):
        tuned = tune_grid(wf, custom_cv(data, labels), grid={"neighbors": [1, 40]}, metrics=roc_auc)
    summary = collect_metrics(tuned)
    assert (summary["n"].to_list(), summary["mean"].null_count()) == ([2, 2], 0)
    with pytest.warns(FoldwiseWarning, match="set aside 'Fold3'"):
        assert select_best(tuned)["neighbors"][0] == 40


def test_a_tie_goes_to_the_simpler_candidate():
    wf = workflow("mpg ~ wt", linear_reg(penalty=tune(), engine="glmnet"))
    assert (
        select_best(tune_grid(wf, FOLDS, grid={"penalty": [100, 300, 200]}, metrics=rmse))[
            "penalty"
        ][0]
        == 300
    )


def test_direction_belongs_to_the_metric_and_simpler_to_the_parameter():
    tuned = tune_grid(KNN, FOLDS, grid={"neighbors": range(1, 20)})
    summary = collect_metrics(tuned)
    errors, fits = (summary.filter(pl.col(".metric") == m).sort("mean") for m in ("rmse", "rsq"))
    assert select_best(tuned, "rmse")["neighbors"][0] == errors["neighbors"][0]
    assert select_best(tuned, rsq)["neighbors"][0] == fits["neighbors"][-1]
    near = errors.filter(pl.col("mean") <= errors["mean"][0] + errors["std_err"][0])["neighbors"]
    assert select_by_one_std_err(tuned, metric="rmse")["neighbors"][0] == near.max()
    assert select_by_one_std_err(tuned, "neighbors", metric="rmse")["neighbors"][0] == near.min()
    close = errors.filter(pl.col("mean") <= errors["mean"][0] * 1.05)["neighbors"]
    assert select_by_pct_loss(tuned, metric="rmse", limit=5)["neighbors"][0] == close.max()


def test_a_nested_result_has_no_best_row_but_can_be_fitted():
    options = {"inside": vfold_cv(v=3), "grid": {"neighbors": [2, 5, 10]}}
    nested = nested_cv(KNN, FOLDS, **options)
    with pytest.raises(SpecError, match="folds"):
        select_best(nested)
    assert collect_metrics(nested).height == 2
    assert collect_inner(nested).height == 4 * 3 * 3 * 2
    assert_frame_equal(
        predict(fit_best(nested), CARS), predict(fit(auto_tune(KNN, **options), CARS), CARS)
    )


def test_nested_cv_equals_tuning_by_hand_even_for_a_random_model():
    wf, grid = workflow("mpg ~ wt + hp", rand_forest(trees=tune())), {"trees": [1, 2, 3]}
    splits = nested_cv(CARS, outside=vfold_cv(v=3), inside=bootstraps(times=2))

    def by_hand(split):
        best = select_best(tune_grid(wf, split.inner_resamples, grid=grid, metrics=rmse))
        return last_fit(finalize_workflow(wf, best), split, metrics=rmse)[".estimate"][0]

    built_in = nested_cv(wf, splits, grid=grid, metrics=rmse)
    assert built_in[".estimate"].to_list() == map_splits(splits, by_hand)["value"].to_list()


def test_pooling_scores_leave_one_out():
    x, y = np.c_[np.ones(32), CARS["wt"]], CARS["mpg"].to_numpy()
    hat = x @ np.linalg.pinv(x)
    press = np.sqrt(np.mean(((y - hat @ y) / (1 - np.diag(hat))) ** 2))
    result = fit_resamples(LM, loo_cv(CARS), metrics=rmse)
    assert collect_metrics(result, pooled=True)[".estimate"][0] == pytest.approx(press)


def test_the_apparent_split_does_not_flatter_a_bootstrap():
    scores = [
        collect_metrics(fit_resamples(LM, bootstraps(CARS, times=5, apparent=a)))
        for a in (False, True)
    ]
    assert_frame_equal(*scores)


def test_kept_predictions_serve_other_metrics_later():
    wf = workflow("diabetes ~ age + pedigree", nearest_neighbor(neighbors=tune()))
    search = {"resamples": vfold_cv(datasets.pima(), v=3), "grid": {"neighbors": [5, 15]}}
    later = metric_set(roc_auc, f_meas(event="pos"))
    kept = tune_grid(wf, **search, metrics=accuracy, save_pred=True)
    assert_frame_equal(
        compute_metrics(kept, later), collect_metrics(tune_grid(wf, **search, metrics=later))
    )
    assert collect_predictions(kept, parameters=select_best(kept)).height == 768
    with pytest.raises(SpecError, match="save_pred=True"):
        collect_predictions(tune_grid(wf, **search))


def test_a_result_reads_as_a_frame_and_cannot_be_changed():
    result = fit_resamples(LM, FOLDS)
    frame = pl.DataFrame(result)
    assert type(result.filter(id="Fold1")) is pl.DataFrame
    assert result.group_by(".metric").len().height == 2
    result.drop_in_place("id")
    collect_predictions(result).drop_in_place("id")
    assert_frame_equal(pl.DataFrame(result), frame)
    assert "id" in collect_predictions(result).columns
    assert pickle.loads(pickle.dumps(result)) == result


def test_each_node_of_the_plan_is_computed_once_a_split():
    calls = Counter()

    def counting(name):
        return lambda train: calls.update([name]) or pl.col("wt")

    wf = (
        recipe("mpg ~ wt + hp")
        >> step_mutate(a=counting("before"))
        >> step_pca("a", "hp", num_comp=tune())
        >> step_mutate(b=counting("after"))
        >> nearest_neighbor(neighbors=tune())
    )
    tune_grid(wf, FOLDS, grid={"num_comp": [1, 2], "neighbors": [1, 2, 3]}, workers=1)
    assert calls == {"before": 4, "after": 8}


def test_values_that_are_no_scalars_come_back_whole():
    def fit_sum(x, y, n):
        return sum(n)

    model = custom_model(fit_sum, constant, mode="regression", n=tune())
    wf = workflow("mpg ~ wt", model)
    tuned = tune_grid(wf, FOLDS, grid={"n": [(1, 2), (10, 10)]}, metrics=rmse)
    assert collect_metrics(tuned)["n"].to_list() == [4, 4]
    assert predict(fit(finalize_workflow(wf, select_best(tuned)), CARS), CARS)[".pred"][0] == 20


def test_map_splits_tidies_whatever_it_is_given():
    assert map_splits(FOLDS, lambda s: {"n": len(s.assessment_rows)}).row(0) == ("Fold1", 8)
    assert map_splits(FOLDS, lambda s: tidy(fit(LM, s))).shape == (8, 6)
    fits = map_splits(FOLDS, lambda s: {"fit": fit(LM, s)})
    assert fits.schema["fit"] == pl.Object
    assert predict(fits["fit"][0], CARS).height == 32


def test_a_split_that_holds_out_nothing_has_no_score_and_spoils_no_other():
    data = CARS.with_columns(t=pl.Series([i + 5 * (i > 20) for i in range(32)]))
    windows = sliding_index(data, "t", lookback=15, assess_stop=2)
    with pytest.warns(FoldwiseWarning, match="holds out no rows"):
        summary = collect_metrics(fit_resamples(LM, windows, metrics=rmse))
    assert summary["n"][0] == len(windows) - 1
    assert summary["mean"][0] > 0


@pytest.mark.parametrize(
    "wrap", [finalize_workflow({"neighbors": 3}), auto_tune(grid={"neighbors": [3]})]
)
def test_a_formula_can_leave_columns_out(wrap):
    data, model = CARS.select("mpg", "wt", "hp"), nearest_neighbor(neighbors=tune())
    results = [
        fit_resamples(wrap(workflow(f, model)), vfold_cv(data, v=3))
        for f in ("mpg ~ . - hp", "mpg ~ wt")
    ]
    assert results[0] == results[1]


def test_a_fallback_is_scored_on_the_scale_that_members_and_outer_steps_set():
    def broken(x, y, k=1):
        raise RuntimeError

    model = custom_model(broken, lambda model, x: x, mode="regression", k=1)
    logged, folds = (
        recipe("mpg ~ wt") >> step_log("mpg", undo=False),
        vfold_cv(datasets.mtcars(), 4),
    )
    tuner = auto_tune(workflow() >> add_model(model >> set_args(k=tune([1, 2]))), grid=2)
    wanted = fit_resamples(logged >> null_model(), folds, metrics=rmse)[".estimate"]
    for failing in (bag(logged >> model, times=2), logged >> tuner):
        with pytest.warns(FoldwiseWarning, match="fallback"):
            result = fit_resamples(failing, folds, metrics=rmse, fallback=null_model())
        assert result[".estimate"].to_list() == pytest.approx(wanted.to_list())
