"""The contract of every search, and what is special to the simple ones."""

import pickle
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldwise import *

CARS = datasets.mtcars()
FOLDS = vfold_cv(CARS, v=5, seed=1)
NET = recipe("mpg ~ .") >> linear_reg(penalty=tune(0.01, 2, log=True), engine="glmnet")
LINE = {"x": tune(-10.0, 10.0)}


def two_at_random(space, history, seed):
    return grid_random(space, 2, seed=seed)


SEARCHES = [
    grid_search(4),
    random_search(4),
    bayes_search(2, initial=2, ladder=3),
    bayes_search(2, initial=2, ladder=1, surrogate="forest", acquisition="lcb"),
    race_search(6),
    new_search(two_at_random, iter=2),
]


@pytest.mark.parametrize("search", SEARCHES, ids=repr)
class TestEverySearch:
    def test_is_a_value_and_a_function_of_the_seed(self, search):
        copy = pickle.loads(pickle.dumps(search))
        assert (copy, hash(copy), repr(copy)) == (search, hash(search), repr(search))
        np.random.seed(1)  # noqa: NPY002
        assert tune_search(NET, FOLDS, search, seed=3) == tune_search(NET, FOLDS, copy, seed=3)

    def test_scores_a_candidate_as_it_scores_alone(self, search):
        tuned = tune_search(NET, FOLDS, search=search, metrics=rmse)
        alone = NET >> finalize_workflow(select_best(tuned)) >> fit_resamples(FOLDS, metrics=rmse)
        assert show_best(tuned)["mean"][0] == pytest.approx(collect_metrics(alone)["mean"][0])
        assert (".iter" in tuned.columns) == ("grid_search" not in repr(search))

    def test_leaves_a_branch_not_taken_null(self, search):
        either = choice(net=NET.model, knn=nearest_neighbor(neighbors=tune(1, 9)))
        tuned = recipe("mpg ~ .") >> either >> tune_search(FOLDS, search=search, metrics=rmse)
        assert (tuned["penalty"].is_null() == (tuned["choice"] == "knn")).all()
        assert (tuned["neighbors"].is_null() == (tuned["choice"] == "net")).all()

    def test_nests_as_it_would_by_hand(self, search):
        outer, inside = FOLDS[:1], vfold_cv(v=4)
        nested = nested_cv(NET, outer, inside=inside, search=search, metrics=rmse)
        by_hand = tune_search(NET, inside(analysis(outer[0])), search=search, metrics=rmse)
        assert nested["penalty"][0] == select_best(by_hand)["penalty"][0]
        assert_frame_equal(collect_inner(nested).drop("id", "inner_id"), by_hand.drop("id"))

    def test_goes_on_past_failures_and_repeats_nothing(self, search):
        def fit_mean(x, y, shift):
            if shift < 0:
                raise ValueError("negative")
            return y.mean() + shift

        model = custom_model(
            fit_mean, lambda m, x: [m] * x.height, mode="regression", shift=tune(-9.0, 9.0)
        )
        with pytest.warns(FoldwiseWarning, match="negative"):
            tuned = tune_search(workflow("mpg ~ wt", model), FOLDS, search=search, metrics=rmse)
        assert select_best(tuned)["shift"][0] >= 0
        assert not tuned.select("id", "shift").is_duplicated().any()

    def test_resumes_from_a_store(self, search, tmp_path):
        first = tune_search(NET, FOLDS, search=search, store=tmp_path)
        assert first == tune_search(NET, FOLDS, search=search, store=tmp_path)
        assert first == tune_search(NET, FOLDS, search=search)


def test_tune_grid_is_grid_search():
    assert tune_grid(NET, FOLDS, grid=4) == tune_search(NET, FOLDS, search=grid_search(4))


def test_random_points_do_not_depend_on_the_count_or_the_rule():
    short = optimize(lambda x: x, LINE, search=random_search(3))
    assert_frame_equal(short, optimize(lambda x: x, LINE, search=random_search(9, seconds=99))[:3])
    assert short["x"][0] != optimize(lambda x: x, LINE, search=random_search(1), seed=1)["x"][0]


@pytest.mark.parametrize("search", [random_search(50), bayes_search(50, initial=2)], ids=repr)
def test_a_small_space_is_tried_once_and_then_the_search_ends(search):
    space = {"a": tune(1, 3), "b": tune(["x", None, 2.5])}
    points = optimize(lambda a, b: a + len(str(b)), space, search=search)
    assert len(set(points.select("a", "b").rows())) == points.height == 9


def counting(space, history):
    return [{"x": float(history.height)}]


@pytest.mark.parametrize(
    ("rule", "last"),
    [({"iter": 3}, 2), ({"target": 1}, 4), ({"no_improve": 2}, 7), ({"seconds": 1e-9}, 0)],
)
def test_stopping_rules(rule, last):
    points = optimize(lambda x: abs(x - 5), LINE, search=new_search(counting, **rule))
    assert points["x"].to_list() == list(range(last + 1))


def test_a_target_follows_the_metrics_direction():
    def run(target):
        return tune_search(NET, FOLDS, random_search(5, target=target), metrics=rsq)[".iter"].max()

    assert (run(0.01), run(1)) == (1, 5)


def test_a_users_search_sees_a_tidy_history():
    seen = []

    def search(space, history, data):
        seen.append((space["penalty"].high, history, data.height))
        return None if history.height else {"penalty": [0.1, 1]}

    tuned = tune_search(NET, FOLDS, new_search(search), metrics=metric_set(rsq, rmse))
    (high, empty, height), (_, history, _) = seen
    summary = collect_metrics(tuned).filter(pl.col(".metric") == "rsq")
    assert (high, empty.height, height) == (2, 0, 32)
    assert history.columns == ["penalty", ".iter", ".loss", ".std_err", ".rsq", ".rmse"]
    np.testing.assert_allclose(history[".loss"], -summary["mean"])
    np.testing.assert_allclose(history[".std_err"], summary["std_err"])


def test_a_search_with_no_end_is_stopped_with_a_warning():
    with pytest.warns(FoldwiseWarning, match="iter="):
        assert optimize(lambda x: x, LINE, search=new_search(counting)).height == 200


def test_optimize_keeps_its_points_after_failures_and_ctrl_c():
    def fussy(x):
        if x == 3:
            raise KeyboardInterrupt
        return 1 / x

    with pytest.warns(FoldwiseWarning, match="1 of 2 calls failed.*ZeroDivision"):
        points = optimize(fussy, LINE, search=new_search(counting, iter=2))
    assert points["value"].to_list() == [None, 1]
    with pytest.raises(KeyboardInterrupt) as caught:
        optimize(fussy, LINE, search=new_search(counting))
    assert caught.value.partial["value"].to_list() == [None, 1, 0.5]
    with pytest.raises(ZeroDivisionError):
        optimize(lambda x: x / 0, LINE, search=bayes_search(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bayes_search(surogate="gp"), "Did you mean 'surrogate'"),
        (lambda: bayes_search(acquisition="pi"), "'ei', 'lcb'"),
        (lambda: random_search(0), "at least 1"),
        (lambda: tune_search(NET, FOLDS, search=bayes_search), "a Search"),
        (lambda: tune_bayes(workflow("mpg ~ wt", linear_reg()), FOLDS), "nothing marked"),
        (lambda: auto_tune(NET, grid=3, search=random_search()), "not both"),
        (lambda: auto_tune(NET, inside=FOLDS), "`inside`"),
        (lambda: tune_search(NET, FOLDS, forward_search()), "select_features"),
        (lambda: tune_search(NET, FOLDS, bayes_search(objectives=["rmes"])), "mean 'rmse'"),
        (lambda: optimize(lambda x: "a", LINE), "returns a number"),
        (lambda: optimize(lambda x: x, {"x": (0, 1)}), "its ranges"),
        (lambda: optimize(lambda x: x, {"x": tune()}), "no range"),
        (lambda: optimize(lambda x: {"x": x}, LINE), "name is taken"),
        (lambda: optimize(abs, LINE, search=new_search(lambda s, h: [{"y": 1}])), "iteration 1"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(FoldwiseError, match=message):
        call()


class Interrupting:
    """A model's fit that counts its calls in a file, and presses Ctrl-C at the seventh."""

    def __init__(self, path):
        self.path = str(path)

    def __call__(self, x, y, shift):
        with Path(self.path).open("a") as log:
            log.write(".")
            if log.tell() == 7:
                raise KeyboardInterrupt
        return y.mean() + shift


@pytest.mark.parametrize("search", [bayes_search(3, initial=2), race_search(3)], ids=repr)
def test_an_interrupted_search_resumes_to_the_unbroken_result(search, tmp_path):
    log = tmp_path / "fits"
    model = custom_model(
        Interrupting(log), lambda m, x: [m] * x.height, mode="regression", shift=tune(-9.0, 9.0)
    )
    wf = workflow("mpg ~ wt", model)
    run = partial(tune_search, wf, FOLDS, search, metrics=rmse, workers=1)
    with pytest.raises(KeyboardInterrupt) as caught:
        run(store=tmp_path / "store")
    assert caught.value.partial.height == 6
    resumed = run(store=tmp_path / "store")
    assert len(log.read_text()) == resumed.height + 1
    assert resumed == run()
