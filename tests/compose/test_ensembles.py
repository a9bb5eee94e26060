import pickle

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize

from foldwise import *
from tests.compose.spies import Spy, given, numbered_rows

CARS, WINE = datasets.mtcars(), datasets.wine()
LINE = workflow("mpg ~ wt", linear_reg())


def guesses(n=200):
    rng = np.random.default_rng(0)
    y = rng.normal(size=n)
    a, b = y + rng.normal(size=n), y + 2 * rng.normal(size=n)
    return pl.DataFrame({"y": y, "a": a, "b": b, "c": 3 * a, "w": rng.random(n)})


GIVEN = {name: given(name) for name in "abc"}


@pytest.mark.parametrize("weighted", [False, True])
def test_the_default_blend_is_the_best_convex_combination(weighted):
    data, wf = guesses(), recipe("y ~ a + b + c") >> stack(GIVEN)
    x, y, w = data["a", "b", "c"].to_numpy(), data["y"].to_numpy(), data["w"] if weighted else None
    best = minimize(
        lambda shares: np.average((x @ shares - y) ** 2, weights=w),
        np.full(3, 1 / 3),
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-14,
    ).x
    fitted = fit(add_case_weights(wf, "w") if weighted else wf, data)
    np.testing.assert_allclose(tidy(fitted)["estimate"], best, atol=1e-6)
    np.testing.assert_allclose(predict(fitted, data)[".pred"], x @ best, atol=1e-5)
    assert list(extract_fit_engine(fitted)) == ["a", "b"]


def test_a_blender_is_any_model_of_the_members_predictions():
    data = guesses()
    fitted = recipe("y ~ .") >> stack({"a": given("a"), "b": given("b")}, linear_reg()) >> fit(data)
    direct = fit(linear_reg(), "y ~ a + b", data)
    np.testing.assert_allclose(tidy(fitted)["estimate"], tidy(direct)["estimate"])
    np.testing.assert_allclose(predict(fitted, data), predict(direct, data))


def test_a_member_that_memorises_gets_little_weight():
    members = {"memory": nearest_neighbor(neighbors=1), "mean": null_model()}
    fitted = recipe("y ~ row") >> stack(members) >> fit(numbered_rows(300))
    assert tidy(fitted)["estimate"][0] < 0.15


def composites(model):
    return {
        "stack": stack([model, null_model()]),
        "step_model": step_model(model) >> null_model(),
        "calibration": model >> adjust_numeric_calibration(),
    }


@pytest.mark.parametrize("kind", ["stack", "step_model", "calibration"])
@pytest.mark.parametrize("facts", ["copies", "groups", "group role", "time"])
def test_out_of_fold_predictions_respect_what_is_known_of_the_rows(kind, facts):
    spy, data, rec = Spy(), numbered_rows(), recipe("y ~ .")
    split = {
        "copies": bootstraps(data, times=1)[0],
        "groups": group_vfold_cv(data, "g", v=3)[0],
        "group role": data,
        "time": initial_time_split(data),
    }[facts]
    rec = update_role(rec, "g", new_role="group") if facts == "group role" else rec
    rec >> composites(spy.model)[kind] >> fit(split)
    assert len(spy.predictions) == 5
    for seen, asked in spy.predictions:
        size = 4 if "group" in facts else 1
        assert not {row // size for row in seen} & {row // size for row in asked}
        assert facts != "time" or max(seen) < min(asked)


def test_members_share_their_folds_and_the_blender_is_tuned_without_refitting_them():
    first, second = Spy(lambda x: x["row"].to_numpy()), Spy(lambda x: x["g"].to_numpy())
    blender = linear_reg(penalty=tune([0.01, 0.1, 1]), engine="glmnet")
    wf = recipe("y ~ .") >> stack([first.model, second.model], blender)
    tuned = wf >> tune_grid(vfold_cv(numbered_rows(), v=2), grid={}, metrics=rmse, workers=1)
    assert tuned.height == 6
    assert first.fits == second.fits
    assert len(first.fits) == 2 * (5 + 1)


@pytest.mark.parametrize("blender", [None, multinom_reg(penalty=0.01, engine="glmnet")])
def test_a_stack_of_classifiers_nests_with_members_tuned_inside(blender):
    knn = step_normalize(all_predictors()) >> nearest_neighbor(neighbors=tune([3, 9]))
    wf = recipe("type ~ .") >> stack([knn, naive_bayes()], blender, folds=3)
    nested = wf >> nested_cv(vfold_cv(WINE, v=2), inside=vfold_cv(v=2), grid={}, metrics=accuracy)
    assert set(nested["neighbors"]) <= {3, 9}
    assert collect_metrics(nested)["mean"][0] > 0.93
    found = collect_predictions(nested)
    np.testing.assert_allclose(found[".pred_1", ".pred_2", ".pred_3"].to_numpy().sum(axis=1), 1)


def test_members_with_their_own_recipes_are_blended_in_the_outcomes_units():
    logged = recipe("mpg ~ hp") >> step_log("mpg", "hp") >> linear_reg()
    fitted = stack([LINE, logged]) >> fit(CARS)
    each = np.hstack([predict(fit(member, CARS), CARS) for member in (LINE, logged)])
    shares = tidy(fitted)["estimate"].to_numpy()
    assert shares.min() > 0.1
    np.testing.assert_allclose(predict(fitted, CARS["hp", "wt"])[".pred"], each @ shares)


def test_members_on_different_scales_are_refused():
    logged = recipe("mpg ~ hp") >> step_log("mpg", undo=False) >> linear_reg()
    scaled = recipe("mpg ~ hp") >> step_normalize("mpg", undo=False) >> linear_reg()
    for wf in (stack([LINE, logged]), bag(scaled, times=2)):
        with pytest.raises(SpecError, match="different scales"):
            fit(wf, CARS)


@pytest.mark.parametrize("blender", [None, linear_reg()])
def test_members_on_one_new_scale_are_scored_on_it(blender):
    formulas = "mpg ~ hp", "mpg ~ wt"
    inside = [recipe(f) >> step_log("mpg", undo=False) >> linear_reg() for f in formulas]
    plain = [workflow(f, linear_reg()) for f in formulas]
    found = stack(inside, blender) >> fit_resamples(vfold_cv(CARS, v=2))
    logged = vfold_cv(CARS.with_columns(pl.col("mpg").log()), v=2)
    np.testing.assert_allclose(
        found[".estimate"], fit_resamples(stack(plain, blender), logged)[".estimate"]
    )


class TestFromResults:
    def results(self, spy, data):
        folds = vfold_cv(data, v=3)
        tree = workflow("y ~ row", decision_tree(min_n=2, tree_depth=tune([1, 9])))
        tuned = tune_grid(tree, folds, grid={}, metrics=rmse, save_pred=True)
        resampled = fit_resamples(workflow("y ~ row", spy.model), folds, metrics=rmse, workers=1)
        spy.fits.clear()
        return {"tree": tuned, "spy": resampled}

    def test_the_saved_predictions_train_the_blender(self):
        spy, data = Spy(lambda x: x["row"].to_numpy() ** 2.0), numbered_rows()
        results = self.results(spy, data)
        fitted = stack(results, linear_reg()) >> fit(data.to_pandas())
        assert len(spy.fits) == 1
        saved = collect_predictions(results["tree"]).pivot(
            "tree_depth", index=[".row", "y"], values=".pred"
        )
        x = np.column_stack([np.ones(60), saved["1"], saved["9"], saved[".row"] ** 2])
        np.testing.assert_allclose(tidy(fitted)["estimate"], np.linalg.lstsq(x, saved["y"])[0])

    @pytest.mark.parametrize("change", ["resample", "order", "outcome", "step", "weights"])
    def test_other_rows_get_predictions_of_their_own(self, change):
        spy, data = Spy(lambda x: x["row"].to_numpy() ** 2.0), numbered_rows()
        wf = stack(self.results(spy, data), null_model())
        wf, data = {
            "resample": (wf, vfold_cv(data, v=3)[0]),
            "order": (wf, data.reverse()),
            "outcome": (wf, data.with_columns(-pl.col("y"))),
            "step": (step_sqrt("row") >> wf, data),
            "weights": (add_case_weights(wf, "g"), data),
        }[change]
        fit(wf, data)
        assert len(spy.fits) == 5 + 1

    def test_resampled_it_is_the_stack_of_its_candidates(self):
        folds, knn = vfold_cv(CARS, v=3), workflow("mpg ~ wt", nearest_neighbor(neighbors=tune()))
        tuned = tune_grid(knn, folds, grid={"neighbors": [2, 7]}, save_pred=True)
        written = stack([finalize_workflow(knn, {"neighbors": k}) for k in (2, 7)])
        assert fit_resamples(stack(tuned), folds) == fit_resamples(written, folds)
        assert pickle.loads(pickle.dumps(stack(tuned))) == stack(tuned)

    def test_unusable_results_are_refused(self):
        with pytest.raises(SpecError, match="save_pred=True"):
            stack([fit_resamples(LINE, vfold_cv(CARS, v=2), save_pred=False)])
        with pytest.raises(SpecError, match="same splits"):
            stack([fit_resamples(LINE, vfold_cv(CARS, v=2, seed=seed)) for seed in (1, 2)])


def test_a_bag_is_the_mean_of_fits_to_bootstrap_samples():
    spy, data = Spy(), numbered_rows()
    recipe("y ~ row") >> spy.model >> bag(times=4) >> fit(data)
    assert [len(rows) for rows in spy.fits] == [60] * 4
    assert len(set(map(tuple, spy.fits))) == 4
    assert all(25 < len(set(rows)) < 50 for rows in spy.fits)
    line = workflow("y ~ row", linear_reg())
    expected = np.mean([predict(fit(line, data[rows]), data) for rows in spy.fits], axis=0)
    np.testing.assert_allclose(predict(line >> bag(times=4) >> fit(data), data), expected)


def test_a_bag_draws_whole_groups_and_keeps_copies_together():
    spy = Spy()
    grouped = recipe("y ~ .") >> update_role("g", new_role="group")
    grouped >> spy.model >> bag(times=3) >> fit(numbered_rows())
    for rows in spy.fits:
        assert not np.ptp(np.bincount(rows, minlength=60).reshape(-1, 4), axis=1).any()
    recipe("y ~ .") >> step_model(spy.model) >> null_model() >> bag(times=2) >> fit(numbered_rows())
    assert len(spy.predictions) == 10
    assert all(not set(seen) & set(asked) for seen, asked in spy.predictions)


@pytest.mark.filterwarnings("error")
def test_a_bag_warns_once_of_a_new_level_and_not_of_a_rare_one():
    data = CARS.with_columns(kind=pl.format("carb {}", "carb"))
    fitted = bag(workflow("mpg ~ kind", decision_tree()), times=10) >> fit(data)
    predict(fitted, data)
    with pytest.warns(FoldwiseWarning, match="'electric'") as caught:
        predict(fitted, pl.DataFrame({"kind": ["carb 1.0", "electric"]}))
    assert len(caught) == 1


def test_one_bag_answers_every_size():
    spy, folds = Spy(), vfold_cv(numbered_rows(), v=2)
    (
        workflow("y ~ row", spy.model)
        >> bag(times=tune([2, 5]))
        >> tune_grid(folds, metrics=rmse, workers=1)
    )
    assert len(spy.fits) == 2 * 5
    line = workflow("y ~ row", linear_reg())
    tuned = line >> bag(times=tune([2, 5])) >> tune_grid(folds, metrics=rmse)
    alone = line >> bag(times=2) >> fit_resamples(folds, metrics=rmse)
    assert tuned.filter(times=2)[".estimate"].to_list() == alone[".estimate"].to_list()


def test_members_with_a_threshold_vote():
    pima = datasets.pima()
    wf = (
        recipe("diabetes ~ age")
        >> logistic_reg()
        >> adjust_probability_threshold(0.25)
        >> set_event("pos")
    )
    fitted = wf >> bag(times=5) >> fit(pima)
    votes = sum(
        (predict(one, pima)[".pred_class"] == "pos").cast(int)
        for one in extract_fit_engine(fitted).values()
    )
    assert (predict(fitted, pima)[".pred_class"] == "pos").to_list() == (votes >= 3).to_list()


@pytest.mark.parametrize(
    "wf",
    [
        stack([LINE, workflow("mpg ~ hp", nearest_neighbor())], folds=3),
        recipe("mpg ~ .") >> stack({"a b": linear_reg(), "*": null_model()}, linear_reg()),
        LINE >> bag(times=3),
        recipe("mpg ~ hp + wt") >> step_model(nearest_neighbor()) >> linear_reg(),
        recipe("mpg ~ hp + wt") >> step_union(z=step_log("hp"), a=None, id="both") >> linear_reg(),
    ],
)
def test_composites_are_values_whose_fits_predict_row_by_row(wf):
    assert pickle.loads(pickle.dumps(wf)) == wf == eval(f"({wf!r})")
    fitted = pickle.loads(pickle.dumps(fit(wf, CARS)))
    together = predict(fitted, CARS.drop("mpg"))
    assert together.equals(predict(fit(wf, CARS), CARS))
    assert predict(fitted, CARS[7]).item() == pytest.approx(together[7].item())
    assert predict(fitted, CARS.clear()).height == 0


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: stack([]), "a list or a dict"),
        (lambda: stack(LINE), "a list or a dict"),
        (lambda: stack([fit(LINE, CARS)]), "as it was before fit"),
        (lambda: stack([LINE], blender="lm"), "`blender`"),
        (lambda: stack([LINE], folds=1), "at least 2"),
        (lambda: stack([LINE, logistic_reg()]), "one kind of problem"),
        (lambda: stack([LINE, workflow("hp ~ wt", linear_reg())]) >> fit(CARS), "outcome"),
        (lambda: bag(LINE, times=0), "at least 1"),
        (lambda: predict(fit(bag(LINE, times=2), CARS), CARS, type="conf_int"), "no predictions"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(FoldwiseError, match=message):
        attempt()


def test_a_bag_averages_survival_curves_and_a_stack_refuses_them():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    data = pl.DataFrame({"x": x, "time": rng.exponential(np.exp(x)), "status": x < 1})
    cox = workflow("Surv(time, status) ~ x", proportional_hazards())
    fitted = cox >> bag(times=3) >> fit(data)

    def survival(one):
        curves = predict(one, data, type="survival", eval_time=[0.5, 1])[".pred"]
        return curves.explode().struct.field(".pred_survival").to_numpy()

    members = extract_fit_engine(fitted).values()
    np.testing.assert_allclose(survival(fitted), np.mean([survival(m) for m in members], axis=0))
    metrics = metric_set(brier_survival, concordance_survival)
    result = fit_resamples(bag(cox, 2), vfold_cv(data, v=2), metrics=metrics, eval_time=0.5)
    assert collect_metrics(result)["n"].to_list() == [2, 2]
    with pytest.raises(SpecError, match=r"stack.. is for .* 'censored regression'"):
        stack([cox, cox])
    with pytest.raises(SpecError, match=r"bag.. is for .* 'clustering'"):
        bag(k_means(num_clusters=2))
