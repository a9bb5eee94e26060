"""Surrogates against scikit-learn, ladders, earlier results, and several objectives."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from foldwise import *
from foldwise.search.surrogates import GaussianProcess, evidence

CARS = datasets.mtcars()
FOLDS = vfold_cv(CARS, v=4)
NET = recipe("mpg ~ .") >> linear_reg(penalty=tune(), mixture=tune(), engine="glmnet")


def test_the_gaussian_process_is_scikit_learns():
    rng = np.random.default_rng(0)
    x, y, new = rng.random((20, 2)), rng.normal(size=20), rng.random((5, 2))
    theta = np.log([0.3, 0.7, 1.5, 0.01])
    kernel = Matern([0.3, 0.7], nu=2.5) * ConstantKernel(1.5) + WhiteKernel(0.01)
    peer = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(x, y)

    likelihood, slope = peer.log_marginal_likelihood(theta, eval_gradient=True)
    value, gradient = evidence(theta, x, y)
    assert value + 10 * np.log(2 * np.pi) == pytest.approx(-likelihood)
    np.testing.assert_allclose(gradient, -slope)

    (mean, sd), (wanted, noisy) = GaussianProcess.given(theta, x, y)(new), peer.predict(new, True)
    np.testing.assert_allclose([mean, sd**2], [wanted, noisy**2 - 0.01])


@pytest.mark.parametrize(("surrogate", "times"), [("gp", 10), ("forest", 1)])
@pytest.mark.parametrize("acquisition", ["ei", "lcb"])
def test_it_beats_random_search_on_mixed_parameters(surrogate, times, acquisition):
    def loss(rate, depth, kind):
        return (np.log10(rate) + 2) ** 2 + (depth - 6) ** 2 / 10 + (kind != "b")

    space = {"rate": tune(1e-5, 1, log=True), "depth": tune(1, 15), "kind": tune(["a", "b", "c"])}

    def typical(search):
        runs = (optimize(loss, space, search=search, seed=seed) for seed in range(3))
        return np.mean([points["value"].min() for points in runs])

    bayes = bayes_search(20, surrogate=surrogate, acquisition=acquisition)
    assert typical(bayes) < typical(random_search(25)) / times


def test_it_steers_away_from_failures():
    with pytest.warns(FoldwiseWarning):
        points = optimize(lambda x: (x - 1) ** 2 + 0 / (x > 0), {"x": tune(-9.0, 9.0)})
    assert points["value"].min() < 1e-3
    assert points.filter(pl.col(".iter") > 0)["value"].null_count() <= 5


def test_a_ladder_costs_one_fit_and_goes_only_the_cheap_way(monkeypatch):
    from sklearn.ensemble import HistGradientBoostingRegressor as Booster

    fits, real = [], Booster.fit
    monkeypatch.setattr(Booster, "fit", lambda *a, **k: fits.append(1) or real(*a, **k))
    wf = recipe("mpg ~ .") >> boost_tree(trees=tune(10, 40), learn_rate=tune(0.01, 0.5))
    tuned = tune_bayes(wf, FOLDS[0], iter=2, initial=2, metrics=rmse, workers=1)
    assert len(fits) == 4 < 12 <= tuned.height
    later = tuned.filter(pl.col(".iter") > 0).group_by(".iter")
    assert later.agg(one=pl.col("learn_rate").n_unique() == 1)["one"].all()
    assert later.agg(cheap=pl.col("trees").first() == pl.col("trees").max())["cheap"].all()


def test_what_needs_a_fit_of_its_own_gets_no_ladder():
    wf = recipe("mpg ~ .") >> step_pca(all_predictors(), num_comp=tune(1, 9)) >> linear_reg()
    assert tune_bayes(wf, FOLDS[0], iter=2, initial=3, metrics=rmse).height == 5
    svm = recipe("mpg ~ .") >> svm_rbf(cost=tune())
    assert tune_bayes(svm, FOLDS[0], iter=2, initial=3, metrics=rmse).height == 5


def test_a_range_that_ends_at_the_predictors_is_completed():
    wf = recipe("mpg ~ wt + hp + qsec") >> rand_forest(trees=3, mtry=tune())
    assert set(tune_bayes(wf, FOLDS[0], metrics=rmse)["mtry"]) == {1, 2, 3}


def test_initial_points_may_lie_outside_the_range():
    points = pl.DataFrame({"penalty": [0.0, 0.1, 3.0], "mixture": 1, "mean": 0.0})
    tuned = tune_bayes(NET, FOLDS, iter=1, initial=points, metrics=rmse)
    assert tuned.filter(pl.col(".iter") == 0)["penalty"].unique().to_list() == [0, 0.1, 3]
    assert tuned.filter(pl.col(".iter") == 1)["penalty"].max() <= 1


class TestAnEarlierResult:
    @staticmethod
    def counted(formula="mpg ~ wt"):
        fits = []

        def fit_mean(x, y, shift):
            fits.append(shift)
            return y.mean() + x.width * shift

        model = custom_model(
            fit_mean, lambda m, x: [m] * x.height, mode="regression", shift=tune(-9.0, 9.0)
        )
        return workflow(formula, model), fits

    def test_is_reused_on_the_same_splits(self):
        wf, fits = self.counted()
        earlier = tune_grid(wf, FOLDS, grid=3, metrics=metric_set(rmse, mae), workers=1)
        fits.clear()
        options = {"iter": 2, "metrics": metric_set(rmse, mae), "workers": 1}
        tuned = tune_bayes(wf, vfold_cv(CARS, v=4), initial=earlier, **options)
        assert len(fits) == 2 * 4
        assert tuned == tune_bayes(wf, FOLDS, initial=earlier.select("shift"), **options)

    @pytest.mark.parametrize("change", ["splits", "data", "workflow", "metric", "seed", "kept"])
    def test_is_run_again_after_any_change(self, change):
        wf, fits = self.counted()
        earlier = tune_grid(wf, FOLDS, grid=3, metrics=rmse, workers=1)
        fits.clear()
        options = {"x": wf, "resamples": FOLDS, "metrics": rmse, "workers": 1} | {
            "splits": {"resamples": vfold_cv(CARS, v=4, seed=9)},
            "data": {"resamples": vfold_cv(CARS.with_columns(pl.col("mpg") * 2), v=4)},
            "workflow": {"x": update_recipe(wf, "mpg ~ wt + hp")},
            "metric": {"metrics": mae},
            "seed": {"seed": 1},
            "kept": {"save_pred": True},
        }[change]
        tuned = tune_bayes(**options, iter=0, initial=earlier)
        assert len(fits) == 3 * 4
        assert_frame_equal(tuned.drop(".iter"), tune_grid(**options, grid=3).frame)

    def test_keeps_the_stopped_rounds(self):
        wf = recipe("mpg ~ .") >> boost_tree(trees=9, stop_iter=2, learn_rate=tune())
        earlier = tune_grid(wf, FOLDS, grid=2, metrics=rmse)
        again = tune_bayes(wf, FOLDS, iter=0, initial=earlier, metrics=rmse)
        assert_frame_equal(again.drop(".iter"), earlier.frame)

    def test_is_refused_for_other_parameters_and_inside_a_fit(self):
        earlier = tune_grid(self.counted()[0], FOLDS, grid=2, metrics=rmse)
        with pytest.raises(ArgumentError, match="this one tuned"):
            tune_bayes(NET, FOLDS, initial=earlier)
        with pytest.raises(ArgumentError, match="held out later"):
            nested_cv(NET, FOLDS, search=bayes_search(initial=earlier))


def test_parego_fills_the_true_front():
    points = optimize(lambda x: {"a": x**2, "b": (x - 2) ** 2}, {"x": tune(-10.0, 10.0)})
    front = pareto_front(points)["x"]
    assert points.columns == ["x", ".iter", "a", "b"]
    assert front.is_between(-0.1, 2.1).all()
    assert np.diff(np.sort([0, *front, 2])).max() < 0.5


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=20))
def test_the_front_is_what_nothing_dominates(rows):
    def is_beaten(row):
        return any(o != row and all(a <= b for a, b in zip(o, row, strict=True)) for o in rows)

    front = pareto_front(pl.DataFrame(rows, ["a", "b", "c"], orient="row"), "a", "b", "c")
    assert front.rows() == sorted(row for row in rows if not is_beaten(row))


def test_the_front_of_a_result_knows_directions_and_finalizes():
    tuned = tune_search(NET, FOLDS, search=bayes_search(2, objectives=[rmse, "rsq"]))
    front = pareto_front(tuned)
    assert front.columns == ["penalty", "mixture", "rmse", "rsq", ".config", ".iter"]
    assert front["rmse"][0] == show_best(tuned, "rmse")["mean"][0]
    assert front["rsq"][-1] == show_best(tuned, "rsq")["mean"][0]
    assert finalize_workflow(NET, front[0]) == finalize_workflow(NET, select_best(tuned))
