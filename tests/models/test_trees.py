import itertools
import weakref

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from foldwise import *
from foldwise.models.engines import forest
from tests.models.rows import (
    MODES,
    fit_grid,
    library_numbers,
    matrix_of,
    numbers,
    rows_of,
    simulated,
)


def crossed(**values):
    return [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]


def counting(monkeypatch, kind):
    calls, original = [], kind.fit
    monkeypatch.setattr(kind, "fit", lambda *args: calls.append(1) or original(*args))
    return calls


@pytest.mark.parametrize(
    ("args", "leaves", "error"),
    [
        ({}, 13, 8.509089869),
        ({"cost_complexity": 0.001}, 56, 5.593801678),
        ({"cost_complexity": 0.002, "tree_depth": 4, "min_n": 40}, 15, 8.822563998),
        ({"cost_complexity": 0.0005, "min_n": 9}, 101, 4.229612769),
    ],
)
def test_a_regression_tree_is_rparts(args, leaves, error):
    concrete = datasets.concrete()

    tree = fit(decision_tree(**args), "compressive_strength ~ .", concrete)

    assert extract_fit_engine(tree).get_n_leaves() == leaves
    assert np.sqrt((augment(tree, concrete)[".resid"] ** 2).mean()) == pytest.approx(error)


def test_cost_complexity_does_not_depend_on_the_outcomes_units():
    data = simulated("regression")

    small, large = (
        predict(fit(decision_tree(), "y ~ .", data.with_columns(pl.col("y") * unit)), data)
        for unit in (1, 1024)
    )

    np.testing.assert_allclose(large[".pred"], small[".pred"] * 1024)


@given(
    seed=st.integers(0, 100),
    mode=st.sampled_from(list(MODES)),
    weighed=st.booleans(),
    point=st.fixed_dictionaries(
        {
            "cost_complexity": st.sampled_from([0.0, 1.1e-4, 3.1e-3, 0.021, 2.0]),
            "tree_depth": st.integers(1, 12),
            "min_n": st.integers(1, 50),
        }
    ),
)
def test_a_cut_tree_is_the_tree_grown_small(seed, mode, weighed, point):
    # With one predictor there is no random order in which ties between predictors are broken.
    weights = np.random.default_rng(seed).uniform(0.5, 2, 150) if weighed else None
    rows = rows_of(simulated(mode, 150, seed).select("a", "y"), weights=weights)

    (cut,) = fit_grid(decision_tree(**dict.fromkeys(point, tune())), [point], rows)
    grown = decision_tree(**point).fit_rows(rows)

    theirs = clone(grown.engine_fit()).fit(matrix_of(rows), rows.truth(), weights)
    for ours in (cut, grown):
        expected = library_numbers(theirs, matrix_of(rows))
        np.testing.assert_allclose(numbers(ours, rows), expected, atol=1e-12)
        assert ours.engine_fit().get_n_leaves() == theirs.get_n_leaves()
        assert ours.engine_fit().get_depth() == theirs.get_depth()
    assert np.array_equal(library_numbers(cut.engine_fit(), matrix_of(rows)), numbers(cut, rows))


def test_one_tree_answers_every_size(monkeypatch):
    rows, calls = rows_of(simulated("regression")), counting(monkeypatch, DecisionTreeRegressor)
    spec = decision_tree(cost_complexity=tune(), tree_depth=tune(), min_n=tune())
    grid = crossed(cost_complexity=[0, 0.01, 0.1], tree_depth=[2, 5], min_n=[2, 4, 30])

    fit_grid(spec >> set_engine("sklearn", min_samples_leaf=2), grid, rows)
    assert len(calls) == 1
    fit_grid(spec, grid, rows)
    assert len(calls) == 1 + 2  # One for each size of leaf.


def test_best_first_trees_are_pruned_by_the_same_measure():
    data = simulated("regression")
    unbounded = decision_tree(cost_complexity=0.03) >> set_engine("sklearn", max_leaf_nodes=999)

    ours = predict(fit(unbounded, "y ~ a", data), data)

    usual = predict(fit(decision_tree(cost_complexity=0.03), "y ~ a", data), data)
    np.testing.assert_allclose(ours, usual)


def test_best_first_trees_are_grown_and_not_cut():
    rows = rows_of(simulated("regression"))
    spec = decision_tree(tree_depth=tune()) >> set_engine("sklearn", max_leaf_nodes=4)

    (searched,) = fit_grid(spec, [{"tree_depth": 2}], rows)

    alone = (spec >> set_args(tree_depth=2)).fit_rows(rows)
    assert np.array_equal(numbers(searched, rows), numbers(alone, rows))


@pytest.mark.parametrize(
    ("spec", "mode", "theirs"),
    [
        (rand_forest(trees=9), "regression", RandomForestRegressor(min_samples_split=5)),
        (rand_forest(trees=9), "classification", RandomForestClassifier(min_samples_split=10)),
        (extra_trees(trees=9), "regression", ExtraTreesRegressor(min_samples_split=5)),
        (
            rand_forest(trees=9, min_n=1, engine="extra_trees"),
            "regression",
            ExtraTreesRegressor(min_samples_split=2),
        ),
    ],
)
def test_a_lone_forest_is_the_librarys_with_rangers_defaults(spec, mode, theirs):
    rows, new = rows_of(simulated(mode)), rows_of(simulated(mode, seed=1))
    theirs.set_params(n_estimators=9, max_features=2, random_state=rows.seed_for("model"))
    theirs.fit(matrix_of(rows), rows.truth())

    assert np.array_equal(
        numbers(spec.fit_rows(rows), new), library_numbers(theirs, matrix_of(new))
    )


@pytest.mark.parametrize("mode", MODES)
def test_a_cut_forest_is_the_forest_grown_small(mode):
    rows = rows_of(simulated(mode).select("a", "y"))
    grid = crossed(trees=[6, 2], min_n=[2, 15, 500])

    fits = fit_grid(rand_forest(trees=tune(), min_n=tune()), grid, rows)

    for point, cut in zip(grid, fits, strict=True):
        grown = rand_forest(**point).fit_rows(rows)
        np.testing.assert_allclose(numbers(cut, rows), numbers(grown, rows), atol=1e-12)
        np.testing.assert_allclose(
            library_numbers(cut.engine_fit(), matrix_of(rows)), numbers(cut, rows), atol=1e-12
        )


def test_one_forest_answers_every_size(monkeypatch):
    calls = counting(monkeypatch, RandomForestRegressor)
    wf = workflow("y ~ .", rand_forest(mtry=tune(), trees=tune(), min_n=tune()))
    grid = {"mtry": [1, 3], "trees": [2, 5], "min_n": [2, 10, 20]}

    tuned = tune_grid(wf, vfold_cv(simulated("regression"), v=2), grid=grid, workers=1)

    assert len(calls) == 2 * 2
    assert collect_metrics(tuned).filter(pl.col(".metric") == "rmse")["mean"].n_unique() == 12


def test_each_forest_has_its_own_out_of_bag_score():
    rows = rows_of(simulated("regression"))
    spec = rand_forest(trees=30, min_n=tune()) >> set_engine("sklearn", oob_score=True)

    fine, coarse = fit_grid(spec, crossed(min_n=[2, 60]), rows)

    assert fine.engine_fit().oob_score_ > coarse.engine_fit().oob_score_


def test_mtry_is_capped_and_importances_are_shares():
    forest = fit(rand_forest(trees=10, mtry=99), "y ~ .", simulated("regression"))

    assert extract_fit_engine(forest).max_features == 4
    assert tidy(forest)["term"][0] == "a"
    assert tidy(forest)["importance"].sum() == pytest.approx(1)


def test_class_weights_go_by_name():
    data = simulated("classification")
    stump = decision_tree(min_n=1000)

    heavy = fit(stump >> set_engine("sklearn", class_weight={"high": 50}), "y ~ .", data)

    assert predict(heavy, data)[".pred_class"].unique().to_list() == ["high"]
    with pytest.raises(ArgumentError, match="Did you mean 'high'"):
        fit(stump >> set_engine("sklearn", class_weight={"hihg": 50}), "y ~ .", data)


def test_wrong_engines_and_engine_arguments_name_the_right_ones():
    with pytest.raises(SpecError, match="Use engine='sklearn'"):
        rand_forest(engine="ranger")
    with pytest.raises(SpecError, match="Use engine='sklearn'"):
        decision_tree() >> set_engine("rpart")
    with pytest.raises(ArgumentError, match="Did you mean 'max_depth'"):
        (rand_forest() >> set_engine("sklearn", max_dept=2)).check()
    with pytest.raises(ArgumentError, match="`trees`"):
        (rand_forest() >> set_engine("sklearn", n_estimators=2)).check()
    with pytest.raises(ArgumentError, match="RandomForestRegressor does not take"):
        spec = rand_forest() >> set_engine("sklearn", class_weight="balanced")
        fit(spec, "y ~ .", simulated("regression"))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("own", [{}, {"bootstrap": False}, {"max_samples": 0.5}, {"max_depth": 2}])
def test_a_forest_has_the_trees_that_the_library_grows(own, threads):
    rows = rows_of(simulated("classification"))
    spec = rand_forest(trees=5) >> set_engine("sklearn", n_jobs=threads, **own)

    ours = spec.fit_rows(rows).engine_fit()

    theirs = clone(ours).fit(matrix_of(rows), rows.truth())
    for mine, its in zip(ours.estimators_, theirs.estimators_, strict=True):
        assert mine.get_params() == its.get_params()
        assert np.array_equal(mine.tree_.threshold, its.tree_.threshold)
        assert np.array_equal(mine.tree_.value, its.tree_.value)


@pytest.mark.parametrize("spec", [decision_tree(), rand_forest(trees=5), extra_trees(trees=5)])
@pytest.mark.parametrize("grid", [[{}], [{"min_n": 9}]])
def test_very_small_units_give_the_same_trees(spec, grid):
    data, unit = simulated("regression"), 2.0**-40
    usual, small = rows_of(data), rows_of(data.with_columns(pl.col("a", "y") * unit))
    spec = spec >> set_args(**dict.fromkeys(grid[0], tune()))

    (expected,), (ours,) = fit_grid(spec, grid, usual), fit_grid(spec, grid, small)

    np.testing.assert_allclose(numbers(ours, small) / unit, numbers(expected, usual))
    np.testing.assert_allclose(ours.engine_fit().predict(matrix_of(small)), numbers(ours, small))


@pytest.mark.parametrize("spec", [rand_forest(), boost_tree(engine="xgboost"), pls()])
def test_having_no_predictor_is_a_clear_error(spec):
    with pytest.raises(DataError, match="needs a predictor"):
        fit(recipe("y ~ a") >> step_rm("a") >> spec, simulated("regression"))


@pytest.mark.parametrize("spec", [decision_tree(), rand_forest(trees=5), extra_trees(trees=5)])
def test_an_outcome_far_from_zero_gives_the_same_trees(spec):
    near = simulated("regression").with_columns((pl.col("y") * 256).round() / 256)
    near = near.with_columns(pl.col("y") - pl.col("y").min())
    far = near.with_columns(pl.col("y") + 1e9)

    moved = fit(spec, "y ~ .", far)

    expected = predict(fit(spec, "y ~ .", near), near)[".pred"]
    np.testing.assert_allclose(predict(moved, far)[".pred"] - 1e9, expected, atol=1e-6)
    theirs = extract_fit_engine(moved).predict(far.drop("y").to_numpy())
    np.testing.assert_allclose(theirs - 1e9, expected, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("spec", "column"),
    [
        (decision_tree(), "a"),
        (rand_forest(trees=2), "a"),
        (boost_tree(trees=2, engine="xgboost"), "a"),
        (boost_tree(trees=2, engine="xgboost"), "y"),
        (boost_tree(trees=2, engine="lightgbm"), "y"),
    ],
)
def test_numbers_beyond_single_precision_are_named(spec, column):
    data = simulated("regression")
    seconds = data.with_columns(pl.col(column) * 20 + 1.7e9)

    with pytest.warns(FoldwiseWarning, match=f"most values of '{column}' apart"):
        fit(spec, "y ~ .", seconds)
    with pytest.raises(DataError, match=f"'{column}' reaches"):
        fit(spec, "y ~ .", data.with_columns(pl.col(column) * 1e40))
    centred = fit(recipe("y ~ .") >> step_center(column) >> spec, seconds)
    assert predict(centred, seconds)[".pred"].n_unique() > 2


def test_a_search_lets_one_forest_go_before_it_grows_the_next(monkeypatch):
    grown, alive, original = [], [], forest.grow_forest

    def watched(estimator, *data):
        alive.append(sum(earlier() is not None for earlier in grown))
        grown.append(weakref.ref(estimator))
        original(estimator, *data)

    monkeypatch.setattr(forest, "grow_forest", watched)
    wf = workflow("y ~ .", rand_forest(trees=2, mtry=tune()))

    tune_grid(wf, initial_split(simulated("regression")), grid={"mtry": [1, 2, 3]}, workers=1)

    assert alive == [0, 0, 0]
