"""Ranges: those that come from the data, and those that are given from outside the workflow."""

import polars as pl
import pytest

from foldwise import *

CARS = datasets.mtcars()
FOLDS = vfold_cv(CARS, v=3)
ALL = recipe("mpg ~ .")
TREE = rand_forest(mtry=tune(), trees=1)
NARROW = step_select("wt", "hp", "qsec")
KNN = ALL >> nearest_neighbor(neighbors=tune(), dist_power=tune())


def range_of(workflow, name):
    seen = []
    search = new_search(lambda space, history: seen.append(space[name]), initial=1)
    tune_search(workflow, FOLDS, search, metrics=rmse, workers=1)
    return seen[0].low, seen[0].high


@pytest.mark.filterwarnings("ignore::foldwise.FoldwiseWarning")
@pytest.mark.parametrize(
    ("workflow", "name", "high"),
    [
        (ALL >> TREE, "mtry", 10),
        (ALL >> NARROW >> TREE, "mtry", 3),
        (ALL >> NARROW >> step_select_top(n=tune()) >> TREE, "mtry", 3),
        (ALL >> step_select_top(n=4) >> step_select_top(n=tune()) >> linear_reg(), "n", 4),
        (ALL >> stack([linear_reg(), NARROW >> TREE], folds=2), "mtry", 3),
        (stack([workflow("mpg ~ .", linear_reg()), workflow("mpg ~ wt", TREE)]), "mtry", 1),
        (ALL >> stack([linear_reg(), null_model()], blender=TREE, folds=2), "mtry", 2),
        (ALL >> NARROW >> TREE >> bag(times=1), "mtry", 3),
        (ALL >> step_model(NARROW >> TREE, folds=2) >> linear_reg(), "mtry", 3),
        (ALL >> step_union(NARROW >> step_select_top(n=tune())) >> linear_reg(), "n", 3),
        (ALL >> choice(lm=linear_reg(), tree=NARROW >> TREE), "mtry", 3),
        (auto_select(ALL >> NARROW >> TREE, search=backward_search(10)), "mtry", 3),
    ],
)
def test_a_range_ends_at_the_predictors_that_reach_its_owner(workflow, name, high):
    assert range_of(workflow, name) == (1, high)


@pytest.mark.parametrize(
    ("verb", "options"),
    [(tune_grid, {}), (tune_bayes, {"iter": 1}), (tune_sim_anneal, {"iter": 2})],
)
def test_param_info_equals_ranges_written_in_place(verb, options):
    ranges = {"neighbors": tune(2, 4), "dist_power": tune(1, 2)}
    updated = extract_parameter_set_dials(KNN) >> update(**ranges)
    expected = verb(ALL >> nearest_neighbor(**ranges), FOLDS, **options).frame
    for info in (ranges, updated):
        assert verb(KNN, FOLDS, param_info=info, **options).frame.equals(expected)
    assert grid_regular(updated)["dist_power"].unique().sort().to_list() == [1, 1.5, 2]


def test_param_info_narrows_a_choice():
    wf = ALL >> choice(a=null_model(), b=nearest_neighbor(neighbors=tune()), c=linear_reg())
    tuned = tune_grid(wf, FOLDS, param_info={"choice": tune(["a", "c"])}, metrics=rmse)
    assert collect_metrics(tuned)["choice"].to_list() == ["a", "c"]


def test_grids_take_a_filter_and_levels_in_order():
    space = {"a": tune(1, 3), "b": tune(1, 3)}
    grid = grid_regular(space, levels=[3, 2], filter=pl.col("a") < pl.col("b"))
    assert grid.rows() == [(1, 3), (2, 3)]
    assert grid_random(space, size=30, filter=pl.col("a") == 2)["a"].unique().to_list() == [2]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: tune_grid(KNN, FOLDS, param_info={"neighbours": tune(1, 3)}), "'neighbors'"),
        (lambda: tune_grid(KNN, FOLDS, param_info={"neighbors": [1, 3]}), "needs a range"),
        (lambda: update(extract_parameter_set_dials(KNN), k=tune(1, 3)), "nothing is marked"),
        (lambda: grid_regular(KNN, levels=[2]), "for each of"),
        (lambda: grid_regular(KNN, levels={"neighbors": 0}), "levels"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(ArgumentError, match=message):
        attempt()
