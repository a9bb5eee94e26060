"""What someone who knows tidymodels would type."""

import pydoc

import numpy as np
import polars as pl
import pytest

import foldwise as fw

CARS = fw.datasets.mtcars()
FOLDS, REPEATED = fw.vfold_cv(CARS, v=2), fw.vfold_cv(CARS, v=2, repeats=3)
LM = fw.workflow("mpg ~ wt", fw.linear_reg())
KNN = fw.workflow("mpg ~ wt", fw.nearest_neighbor(neighbors=fw.tune()))
GLM = fw.workflow("vs ~ wt", fw.logistic_reg())


@pytest.fixture(scope="module")
def tuned():
    return fw.tune_grid(KNN, REPEATED, grid={"neighbors": [1, 5]}, save_pred=True, workers=1)


def test_a_preprocessor_may_come_between_the_model_and_the_splits():
    model, expected = fw.linear_reg(), fw.fit_resamples(LM, FOLDS)
    assert fw.fit_resamples(model, "mpg ~ wt", FOLDS) == expected
    assert fw.fit_resamples(model, fw.recipe("mpg ~ wt"), resamples=FOLDS) == expected
    assert model >> fw.fit_resamples("mpg ~ wt", FOLDS) == expected
    assert fw.fit_resamples(object=LM, resamples=FOLDS) == expected


def test_the_mode_and_engine_may_come_first():
    assert fw.rand_forest("regression", trees=5) == fw.rand_forest(mode="regression", trees=5)
    assert fw.linear_reg("regression", "glmnet") == fw.linear_reg(engine="glmnet")
    with pytest.raises(fw.ArgumentError, match="go by name: 'neighbors'"):
        fw.nearest_neighbor(5)


def test_ranges_may_be_keywords():
    assert fw.grid_regular(depth=fw.tune(1, 9), levels=3)["depth"].to_list() == [1, 5, 9]


def test_finalizing_takes_a_summary_row_and_refuses_other_names(tuned):
    row = fw.show_best(tuned).row(0, named=True)
    assert fw.finalize_workflow(KNN, row) == fw.finalize_workflow(KNN, fw.select_best(tuned))
    with pytest.raises(fw.ArgumentError, match="'neighbors'"):
        fw.finalize_workflow(KNN, pl.DataFrame({"neighbours": [3]}))


def test_a_result_gives_back_what_was_tuned(tuned):
    assert fw.extract_spec_parsnip(tuned) == KNN.model
    assert fw.extract_preprocessor(tuned) == KNN.recipe


def test_summarized_predictions_are_means_by_row_and_candidate(tuned):
    each = fw.collect_predictions(tuned)
    means = each.group_by(".row", "neighbors").agg(pl.mean(".pred")).sort(".row", "neighbors")
    got = fw.collect_predictions(tuned, summarize=True)
    assert got.columns == each.columns[1:]
    np.testing.assert_allclose(got[means.columns], means)


def test_a_summarized_class_follows_the_mean_probability_or_the_threshold():
    plain = fw.collect_predictions(fw.fit_resamples(GLM, REPEATED), summarize=True)
    assert (plain[".pred_class"] == (plain[".pred_1"] > 0.5)).all()
    strict = fw.fit_resamples(GLM >> fw.adjust_probability_threshold(0.8), REPEATED)
    votes = fw.collect_predictions(strict).group_by(".row").agg(pl.mean(".pred_class")).sort(".row")
    got = fw.collect_predictions(strict, summarize=True)
    assert (got[".pred_class"] == (votes[".pred_class"] > 0.5)).all()


def test_parameters_are_matched_by_value_not_by_the_config_of_another_run(tuned):
    other = fw.select_best(fw.tune_grid(KNN, FOLDS, grid={"neighbors": [5]}))
    assert set(fw.collect_predictions(tuned, parameters=other)["neighbors"]) == {5}
    with pytest.raises(fw.ArgumentError, match="No candidate"):
        fw.collect_predictions(tuned, parameters=pl.DataFrame({"neighbors": [2]}))


def test_augment_puts_held_out_predictions_beside_their_rows(tuned):
    split = fw.initial_split(CARS)
    by_hand = fw.augment(fw.fit(LM, split), fw.testing(split))
    assert fw.augment(fw.last_fit(LM, split)).equals(by_hand)
    everything = fw.augment(fw.fit_resamples(LM, split))
    assert everything.height == 32
    assert everything.drop_nulls(".pred").equals(by_hand)
    best = fw.collect_predictions(tuned, summarize=True, parameters=fw.select_best(tuned))
    assert fw.augment(tuned)[".pred"].equals(best[".pred"])


def test_the_resampled_confusion_matrix_is_the_mean_count():
    result = fw.fit_resamples(GLM, REPEATED)
    counts = fw.collect_predictions(result).group_by(".pred_class", "vs").len()
    expected = {(predicted, truth): n / 6 for predicted, truth, n in counts.rows()}
    assert {(p, t): n for p, t, n in fw.conf_mat_resampled(result).rows()} == expected


def test_the_wrong_subject_is_refused_where_it_is_written():
    fitted = fw.fit(LM, CARS)
    with pytest.raises(fw.ArgumentError, match=r"^fit\(\) acts on a workflow"):
        fw.fit(fitted, CARS)
    with pytest.raises(fw.ArgumentError, match=r"^predict\(\) acts on .* Get one from fit"):
        fw.predict(LM, CARS)
    with pytest.raises(fw.ArgumentError, match=r"predict\(fitted, new_data\)"):
        fitted.predict(CARS)
    with pytest.raises(fw.SpecError, match=r"linear_reg\(\)"):
        fw.recipe("mpg ~ .") >> fw.linear_reg


def test_help_shows_names_and_defaults():
    assert "vfold_cv(data, v=10, repeats=1, strata=None" in pydoc.plain(
        pydoc.render_doc(fw.vfold_cv)
    )
    assert "step_log(recipe, /, *terms, base=" in pydoc.plain(pydoc.render_doc(fw.step_log))


def test_a_summary_or_a_fit_is_not_taken_for_an_argument(tuned):
    with pytest.raises(fw.ArgumentError, match="acts on a Result, but got a DataFrame"):
        fw.select_best(fw.collect_metrics(tuned))
    with pytest.raises(fw.ArgumentError, match="but got a FittedWorkflow"):
        fw.autoplot(fw.fit(LM, CARS))


def test_a_fit_that_tuned_itself_shows_its_inner_scores():
    grid = {"neighbors": [1, 5]}
    fitted = fw.fit(fw.auto_tune(KNN, inside=fw.vfold_cv(v=2), grid=grid), CARS)
    expected = fw.collect_metrics(fw.tune_grid(KNN, FOLDS, grid=grid))
    assert fw.collect_inner(fitted, summarize=True)[expected.columns].equals(expected)


def test_augment_of_last_fit_serves_a_mode_whose_predictions_have_no_average():
    wf, split = fw.workflow("~ wt + hp", fw.k_means(num_clusters=2)), fw.initial_split(CARS)
    by_hand = fw.augment(fw.fit(wf, split), fw.testing(split))
    assert fw.augment(fw.last_fit(wf, split))[by_hand.columns].equals(by_hand)
    with pytest.raises(fw.SpecError, match="no average"):
        fw.augment(fw.fit_resamples(wf, FOLDS))


def test_the_best_predictions_are_found_when_early_stopping_has_changed_trees():
    wf = fw.workflow("mpg ~ wt", fw.boost_tree(trees=fw.tune(), min_n=2, stop_iter=1))
    tuned = fw.tune_grid(wf, FOLDS, grid={"trees": [2, 200]}, save_pred=True, workers=1)
    best = fw.collect_predictions(tuned, parameters=fw.select_best(tuned))
    assert best.equals(fw.collect_predictions(tuned, parameters={"trees": 200}))
