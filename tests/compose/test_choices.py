import pickle

import polars as pl
import pytest

from foldwise import *

CARS = datasets.mtcars()
FOLDS = vfold_cv(CARS, v=3)
SCALE = step_normalize(all_predictors())
WF = (
    recipe("mpg ~ .")
    >> choice(raw=None, pca=SCALE >> step_pca(all_predictors(), num_comp=tune([1, 3])))
    >> choice(
        lm=linear_reg(),
        knn=choice(
            plain=nearest_neighbor(neighbors=tune([3, 5])),
            ranged=step_range(all_predictors()) >> nearest_neighbor(neighbors=tune([7])),
        ),
    )
)
LOGGED = step_log("mpg", undo=False)
NAMES = ["choice1", "num_comp", "choice2", "choice3", "plain_neighbors", "ranged_neighbors"]


def test_choices_are_numbered_and_clashing_names_take_their_branch():
    assert list(extract_parameter_set_dials(WF)) == NAMES


@pytest.mark.parametrize("grid", [{}, 50, grid_regular(WF), grid_regular()])
def test_branches_not_taken_are_null_and_do_not_multiply_the_grid(grid):
    means = WF >> tune_grid(FOLDS, grid=grid, metrics=rmse) >> collect_metrics()
    assert means.height == means[".config"].n_unique() == (1 + 2) * (1 + 2 + 1)
    assert means["num_comp"].is_null().equals(means["choice1"] == "raw")
    assert means["choice3"].is_null().equals(means["choice2"] == "lm")
    assert means["plain_neighbors"].is_null().equals(means["choice3"].ne_missing("plain"))


def test_a_small_count_gives_only_valid_candidates():
    means = WF >> tune_grid(FOLDS, grid=5, metrics=rmse) >> collect_metrics()
    assert 1 < means.height <= 5
    assert means["num_comp"].is_null().equals(means["choice1"] == "raw")


def test_each_candidate_scores_as_it_does_alone():
    means = WF >> tune_grid(FOLDS, grid={}, metrics=rmse) >> collect_metrics()
    for row in means.iter_slices(1):
        alone = WF >> finalize_workflow(row.select(NAMES)) >> fit_resamples(FOLDS, metrics=rmse)
        assert collect_metrics(alone)["mean"][0] == pytest.approx(row["mean"][0], rel=1e-10)


def test_a_finalized_choice_is_the_workflow_written_without_it():
    values = {"choice1": "pca", "num_comp": 3, "choice2": "knn", "choice3": "plain"}
    plain = recipe("mpg ~ .") >> SCALE >> step_pca(all_predictors(), num_comp=3)
    final = WF >> finalize_workflow(values | {"plain_neighbors": 3})
    assert final == plain >> nearest_neighbor(neighbors=3)


def test_it_nests_and_refits():
    nested = WF >> nested_cv(FOLDS, inside=vfold_cv(v=3), grid={}, metrics=rmse)
    for split, row in zip(FOLDS, nested.iter_rows(named=True), strict=True):
        final = WF >> finalize_workflow({name: row[name] for name in NAMES}) >> fit(split)
        score = rmse(augment(final, assessment(split)), "mpg", ".pred")[".estimate"][0]
        assert score == pytest.approx(row[".estimate"])
    assert predict(fit_best(nested), CARS).height == 32


def test_whole_workflows_keep_their_own_predictors():
    small, large = workflow("mpg ~ wt", linear_reg()), workflow("mpg ~ hp + qsec", linear_reg())
    tuned = choice(small=small, large=large, id="terms") >> tune_grid(FOLDS, metrics=rmse)
    for name, member in {"small": small, "large": large}.items():
        alone = fit_resamples(member, FOLDS, metrics=rmse)[".estimate"].to_list()
        assert tuned.filter(pl.col("terms") == name)[".estimate"].to_list() == pytest.approx(alone)
    assert tidy(fit_best(tuned))["term"].to_list() == ["(Intercept)", "wt"]


def test_a_branch_of_steps_and_a_model_joins_the_workflow():
    values = {"choice1": "raw", "choice2": "knn", "choice3": "ranged", "ranged_neighbors": 7}
    plain = recipe("mpg ~ .") >> step_range(all_predictors()) >> nearest_neighbor(neighbors=7)
    assert WF >> finalize_workflow(values) == plain


def test_branches_may_share_a_new_scale():
    either = choice(a=LOGGED >> linear_reg(), b=SCALE >> LOGGED >> linear_reg())
    means = recipe("mpg ~ wt") >> either >> tune_grid(FOLDS, metrics=rmse) >> collect_metrics()
    assert means["mean"][0] == pytest.approx(means["mean"][1])


def test_it_is_a_value():
    assert pickle.loads(pickle.dumps(WF)) == WF
    assert hash(pickle.loads(pickle.dumps(WF))) == hash(WF)
    assert eval(f"({WF!r})") == WF
    assert tidy(WF.recipe)["type"].to_list() == ["choice"]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: choice(), "needs named branches"),
        (lambda: choice(a=None, b=linear_reg()), "'a' is no model"),
        (lambda: choice(a=None, b=recipe("y ~ .")), "a chain of steps"),
        (lambda: choice(a=None, b=update_role("x", new_role="id")), "roles go before it"),
        (lambda: choice(a=None, b=set_event("x")), "a chain of steps"),
        (lambda: choice(a=linear_reg(), b=logistic_reg()), "one kind of problem"),
        (lambda: choice(a=linear_reg(), b=workflow("y ~ x", linear_reg())), "'a' has no formula"),
        (lambda: choice(a=None, b=LOGGED), "different scales"),
        (lambda: choice(a=linear_reg(), b=bag(LOGGED >> linear_reg())), "different scales"),
        (lambda: linear_reg() >> choice(a=None, b=SCALE), "follows a recipe"),
        (lambda: WF >> finalize_workflow({"choice1": "pcs"}), "Did you mean 'pca'"),
        (lambda: WF >> fit(CARS), "still marked tune"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(FoldwiseError, match=message):
        attempt()
