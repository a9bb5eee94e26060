"""Wrapper selection: against scikit-learn, through recipes, and without leaks."""

import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression

from foldwise import *

CARS = datasets.mtcars().select("mpg", "cyl", "disp", "hp", "wt", "qsec")
FOLDS = vfold_cv(CARS, v=3)
LM = workflow("mpg ~ .", linear_reg())


def strongest(space, history, data):
    ranking = filter_scores(data, "mpg")["terms"].to_list()
    return None if history.height else [ranking[:1], ranking[:3]]


SEARCHES = [
    "forward",
    "backward",
    recursive_search(step=2),
    random_search(6),
    bayes_search(3),
    new_search(strongest),
]


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("size", [2, 3])
def test_the_path_is_scikit_learns(direction, size):
    pairs = [(split.analysis_rows, split.assessment_rows) for split in FOLDS]
    peer = SequentialFeatureSelector(
        LinearRegression(),
        n_features_to_select=size,
        direction=direction,
        scoring="neg_root_mean_squared_error",
        cv=pairs,
    ).fit(CARS.drop("mpg"), CARS["mpg"])
    path = collect_metrics(select_features(LM, FOLDS, search=direction, metrics=rmse))
    best = path.filter(n_features=size).sort("mean")["features"][0]
    assert best.to_list() == list(peer.get_feature_names_out())


@pytest.mark.parametrize("search", SEARCHES, ids=str)
class TestEverySearch:
    def test_the_winner_is_fitted_on_its_own_columns(self, search):
        path = select_features(LM, FOLDS, search=search)
        best = select_best(path)
        names = best["features"][0].to_list()
        wanted = fit(linear_reg(), f"mpg ~ {' + '.join(names)}", CARS)
        for fitted in (fit_best(path), fit(finalize_workflow(LM, best), CARS)):
            fitted = pickle.loads(pickle.dumps(fitted))
            np.testing.assert_allclose(predict(fitted, CARS[names]), predict(wanted, CARS))
        assert select_by_one_std_err(path)["n_features"][0] <= len(names)
        assert collect_metrics(path, type="wide").height == path[".config"].n_unique()

    def test_nested_it_never_sees_the_assessment_rows(self, search):
        held_out = pl.int_range(pl.len()).is_in(FOLDS[0].assessment_rows.tolist())
        spoiled = CARS.with_columns(
            mpg=pl.when(held_out).then(99 * pl.col("qsec")).otherwise("mpg")
        )
        wf = LM >> auto_select(inside=vfold_cv(v=2), search=search, metrics=rmse)
        clean, dirty = (nested_cv(wf, vfold_cv(data, v=3)[0]) for data in (CARS, spoiled))
        assert collect_inner(clean).equals(collect_inner(dirty))
        alone = fit_resamples(keep_features(LM, clean["features"][0]), FOLDS[0])
        np.testing.assert_allclose(clean[".estimate"], alone[".estimate"])


def test_elimination_within_a_split_ignores_its_assessment_rows():
    held_out = pl.int_range(pl.len()).is_in(FOLDS[0].assessment_rows.tolist())
    spoiled = CARS.with_columns(mpg=pl.when(held_out).then(pl.col("disp") * 9).otherwise("mpg"))
    clean, dirty = (
        select_features(LM, vfold_cv(data, v=3), search="recursive", metrics=rmse).filter(
            id="Fold1"
        )
        for data in (CARS, spoiled)
    )
    assert clean[".features"].equals(dirty[".features"])
    assert clean[".features"].list.len().to_list() == [5, 4, 3, 2, 1]
    for row in clean.iter_rows(named=True):
        alone = fit_resamples(keep_features(LM, row[".features"]), FOLDS[0], metrics=rmse)
        assert row[".estimate"] == pytest.approx(alone[".estimate"][0])


@pytest.mark.parametrize("search", ["forward", "backward", "recursive"])
def test_it_finds_original_columns_through_dummies_and_components(search):
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=(3, 90)), rng.choice(["p", "q", "r"], 90)
    y = 3 * x[0] + 5 * (level == "q") + rng.normal(size=90) / 9
    data = pl.DataFrame({"^a$": x[0], "id": x[1], "é b": x[2], "*": level, "y": y})
    steps = step_dummy("*") >> step_pca(all_predictors(), num_comp=9)
    path = select_features(recipe("y ~ .") >> steps >> linear_reg(), vfold_cv(data, v=3), search)
    assert show_best(path, n=99).filter(n_features=2)["features"][0].to_list() == ["^a$", "*"]


@pytest.mark.parametrize(
    ("rec", "terms"),
    [
        (recipe("mpg ~ wt * hp + wt:qsec"), ["wt", "wt:qsec"]),
        (recipe("mpg ~ .") >> step_log("hp", "wt") >> step_normalize("cyl"), ["wt", "qsec"]),
        (
            recipe("mpg ~ .")
            >> step_mutate(a=pl.col("hp") / pl.col("wt"), b=pl.col("wt") ** 2, c=pl.col("a") + 1)
            >> step_log("a", "b"),
            ["wt", "qsec", "b"],
        ),
        (recipe("mpg ~ .") >> step_interact("wt", ["hp", "qsec"]), ["wt", "qsec", "wt_x_qsec"]),
        (recipe("mpg ~ .") >> step_pca("hp", "disp", num_comp=1), ["wt", "qsec"]),
        (recipe("mpg ~ .") >> update_role("cyl", new_role="group"), ["wt", "qsec"]),
    ],
)
def test_nothing_is_made_from_a_column_that_was_left_out(rec, terms):
    wf = rec >> linear_reg() >> keep_features(["wt", "qsec"])
    fitted = fit(wf, CARS)
    assert sorted(tidy(fitted)["term"][1:]) == sorted(terms)
    assert predict(fitted, CARS.select("wt", "qsec")).height == 32


def test_a_misspelt_column_in_a_step_is_still_an_error():
    wf = recipe("mpg ~ .") >> step_log("hpp") >> linear_reg()
    with pytest.raises(DataError, match="Did you mean 'hp'"):
        select_features(wf, FOLDS, search=forward_search(1))


def test_weights_and_roles_are_no_features():
    wf = recipe("mpg ~ .") >> update_role("cyl", new_role="id") >> linear_reg()
    wf = add_case_weights(wf, "qsec")
    for search in ("backward", "recursive"):
        whole = select_features(wf, FOLDS, search).filter(pl.col(".iter") == 0)
        assert whole["features"][0].to_list() == ["disp", "hp", "wt"]
        np.testing.assert_allclose(whole[".estimate"], fit_resamples(wf, FOLDS)[".estimate"])


def test_selection_and_tuning_nest_either_way_round():
    knn = workflow("mpg ~ hp + wt", nearest_neighbor(neighbors=tune()))
    grid, inside = {"neighbors": [2, 4]}, vfold_cv(v=2)
    with pytest.raises(SpecError, match="still marked tune"):
        select_features(knn, FOLDS)
    outside = knn >> auto_select(inside=inside) >> tune_grid(FOLDS[0], grid=grid, metrics=rmse)
    assert outside["neighbors"].to_list() == [2, 4]
    assert outside["features"].list.len().min() >= 1
    within = knn >> auto_tune(inside=inside, grid=grid) >> select_features(FOLDS[0], metrics=rmse)
    assert within["features"].to_list() == [["hp"], ["wt"], ["hp", "wt"]]
    assert within[".estimate"].n_unique() == 3


def test_a_column_that_fails_does_not_stop_the_search():
    gappy = CARS.with_columns(hp=pl.when(pl.col("hp") > 70).then("hp"))
    with pytest.warns(FoldwiseWarning, match="missing values in 'hp'"):
        path = select_features(LM, vfold_cv(gappy, v=3), search="backward")
    assert path["n_features"].min() == 1
    assert "hp" not in select_best(path)["features"][0]


def test_subsets_come_back_from_a_store_as_lists(tmp_path):
    nested = fit_resamples(FOLDS, store=tmp_path)
    eliminated = select_features(FOLDS, "recursive", store=tmp_path)
    for run, wf in [(nested, auto_select(LM, search=forward_search(1))), (eliminated, LM)]:
        assert run(wf) == run(wf)
