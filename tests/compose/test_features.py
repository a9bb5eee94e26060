import numpy as np
import polars as pl
import pytest

from foldwise import *
from tests.compose.spies import Spy, numbered_rows

CARS = datasets.mtcars()
BASE = recipe("mpg ~ hp + wt + qsec")


def baked(rec, data=CARS, new=None):
    return bake(prep(rec, data), new)


@pytest.mark.parametrize("new", [None, CARS.tail(5), CARS.drop("mpg")])
def test_a_union_is_its_branches_side_by_side(new):
    pca = step_select("hp", "wt") >> step_pca(all_predictors(), num_comp=1)
    log = step_select("hp", "qsec") >> step_log("hp")
    united = baked(BASE >> step_union(pca, log), new=new)
    assert united.equals(baked(BASE >> pca, new=new)[["PC1"]].hstack(baked(BASE >> log, new=new)))


def test_untouched_columns_come_once_and_keywords_prefix_the_rest():
    prepped = BASE >> step_union(log=step_log("hp"), root=step_sqrt("hp")) >> prep(CARS)
    united = bake(prepped, CARS)
    assert united.columns == ["log_hp", "wt", "qsec", "root_hp", "mpg"]
    np.testing.assert_allclose(united["root_hp"], CARS["hp"].sqrt())
    assert tidy(prepped, number=1)["branch"].to_list() == ["log", "log, root", "log, root", "root"]


def test_an_imputer_that_found_no_gaps_still_fills_new_rows():
    rec = BASE >> step_union(step_select("wt"), step_impute_mean("wt"))
    new = CARS.head(1).with_columns(wt=None)
    assert baked(rec, new=new)["wt"][0] == pytest.approx(CARS["wt"].mean())


def test_ids_and_types_pass_through():
    data = pl.DataFrame({"id": ["a", "b"], "^n$": [1, 2], "*": [True, False], "y": [0.5, 1.5]})
    rec = recipe("y ~ .") >> update_role("id", new_role="id") >> step_union(None, None)
    assert baked(rec, data).schema["^n$"] == pl.Int64
    assert baked(rec, data, data[["*", "^n$"]]).rows() == [(1, True), (2, False)]


def test_cross_fitted_training_values_survive_a_union():
    feature = step_model(nearest_neighbor(neighbors=1), prefix="knn")
    alone, united = BASE >> feature, BASE >> step_union(feature, None)
    assert baked(united)["knn_pred"].equals(baked(alone)["knn_pred"])
    assert not baked(united)["knn_pred"].equals(baked(united, new=CARS)["knn_pred"])


def test_arguments_and_choices_inside_branches_are_tuned():
    pca = step_pca(all_predictors(), num_comp=tune([1, 2]))
    rest = step_select("wt") >> choice(raw=None, log=step_log("wt"))
    wf, folds = BASE >> step_union(pca, rest) >> linear_reg(), vfold_cv(CARS, v=3)
    tuned = wf >> tune_grid(folds, grid={}, metrics=rmse)
    plain = step_union(step_pca(all_predictors(), num_comp=2), step_select("wt") >> step_log("wt"))
    alone = BASE >> plain >> linear_reg() >> fit_resamples(folds, metrics=rmse)
    assert tuned.height == 12
    np.testing.assert_allclose(
        tuned.filter(num_comp=2, choice="log")[".estimate"], alone[".estimate"]
    )


@pytest.mark.parametrize(
    ("branches", "message"),
    [
        ((step_log("hp"), None), "named 'hp', but that name is taken"),
        ((step_pca("hp", "wt"), step_pca("wt", "qsec")), "named 'PC1'"),
        ((step_filter(pl.col("hp") > 100), None), "changes the rows"),
        ((step_naomit("hp"), None), "changes the rows"),
        ((step_log("mpg"), None), "changes a column that all branches share"),
        ((linear_reg(),), "a chain of steps"),
        ((), "needs branches"),
    ],
)
def test_a_union_refuses_what_would_not_line_up(branches, message):
    with pytest.raises(FoldwiseError, match=message):
        baked(BASE >> step_union(*branches))


def test_model_features_are_out_of_fold_in_training_and_the_full_fit_after():
    prepped = BASE >> step_model(linear_reg(), folds=32) >> prep(CARS)
    line = BASE >> linear_reg()
    with pytest.warns(FoldwiseWarning):
        left_out = collect_predictions(fit_resamples(line, loo_cv(CARS))).sort(".row")
    np.testing.assert_allclose(bake(prepped, None)["linear_reg_pred"], left_out[".pred"])
    np.testing.assert_allclose(
        bake(prepped, CARS)["linear_reg_pred"], predict(fit(line, CARS), CARS)[".pred"]
    )


def test_classes_give_a_probability_for_each_level_but_the_first():
    wine = datasets.wine()
    rec = recipe("type ~ .") >> step_model(naive_bayes(), prefix="nb", keep_original_cols=False)
    found = baked(rec, wine, wine.drop("type"))
    expected = predict(fit(naive_bayes(), "type ~ .", wine), wine, type="prob")
    assert found.columns == ["nb_pred_2", "nb_pred_3"]
    np.testing.assert_allclose(found, expected[".pred_2", ".pred_3"])


def test_the_earliest_rows_get_the_mean_prediction():
    spy = Spy(lambda x: x["row"].to_numpy())
    rec = recipe("y ~ .") >> update_role("g", new_role="time") >> step_model(spy.model, prefix="m")
    found = baked(rec, numbered_rows())["m_pred"]
    assert found.to_list() == [np.mean(range(12, 60))] * 12 + list(range(12, 60))


def test_a_model_feature_is_tuned_like_any_argument():
    wf = (
        BASE
        >> step_model(step_normalize(all_predictors()) >> nearest_neighbor(neighbors=tune([2, 9])))
        >> linear_reg()
    )
    folds = vfold_cv(CARS, v=2)
    tuned = wf >> tune_grid(folds, metrics=rmse)
    alone = wf >> finalize_workflow({"neighbors": 9}) >> fit_resamples(folds, metrics=rmse)
    np.testing.assert_allclose(tuned.filter(neighbors=9)[".estimate"], alone[".estimate"])
    with pytest.raises(SpecError, match="features for regression with logistic_reg"):
        baked(BASE >> step_model(logistic_reg()))
