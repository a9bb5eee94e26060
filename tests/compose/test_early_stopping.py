import numpy as np
import polars as pl
import pytest

from foldwise import *

PIMA = datasets.pima()
FOLDS = vfold_cv(PIMA, v=3)


@pytest.fixture(params=["sklearn", "xgboost", "lightgbm"])
def boosted(request):
    def make(**args):
        return boost_tree(tree_depth=3, learn_rate=0.2, engine=request.param, **args)

    return make


def stopping(boosted, rec=None):
    return (rec or recipe("diabetes ~ .")) >> boosted(trees=300, stop_iter=5, validation=0.25)


def test_the_round_and_its_score_are_reported_for_each_split(boosted):
    result = stopping(boosted) >> fit_resamples(FOLDS, metrics=accuracy)
    assert result[".trees"].is_between(2, 100).all()
    assert result[".trees"].n_unique() > 1
    assert result[".stop_score"].is_between(0.3, 0.65).all()


def test_stopping_rows_are_training_rows_that_the_recipe_never_learns_from(boosted):
    learned_from = []

    def note(train):
        learned_from.extend(train["row"])
        return pl.col("age")

    data = PIMA.with_row_index("row")
    split = initial_split(data)
    rec = recipe("diabetes ~ .") >> step_mutate(age=note) >> step_rm("row")
    fitted = stopping(boosted, rec) >> fit(split)
    assert set(learned_from) < set(training(split)["row"])
    assert len(set(learned_from)) == 0.75 * training(split).height

    # The reported score is that of the fitted workflow on the other training rows, as new data.
    held = training(split).filter(~pl.col("row").is_in(learned_from))
    loss = mn_log_loss(augment(fitted, held), "diabetes", ".pred_pos")[".estimate"][0]
    assert fitted.facts()[".stop_score"] == pytest.approx(loss, rel=1e-5)

    # And the model is the one that stops at that round, on the rows that were left.
    fixed = recipe("diabetes ~ . - row") >> boosted(trees=fitted.facts()[".trees"])
    left = training(split).filter(pl.col("row").is_in(learned_from))
    np.testing.assert_allclose(
        predict(fitted, data, type="prob"), predict(fit(fixed, left), data, type="prob"), atol=1e-6
    )


def test_stopping_rows_skip_row_steps(boosted):
    kept = []

    def note(train):
        kept.extend(train["row"])
        return pl.col("age")

    data = PIMA.with_row_index("row")
    rec = recipe("diabetes ~ .") >> step_mutate(age=note) >> step_upsample("diabetes")
    fitted = stopping(boosted, rec >> step_normalize("age") >> step_rm("row")) >> fit(data)
    held = data.filter(~pl.col("row").is_in(kept))
    loss = mn_log_loss(augment(fitted, held), "diabetes", ".pred_pos")[".estimate"][0]
    assert fitted.facts()[".stop_score"] == pytest.approx(loss, rel=1e-5)


def test_finalising_takes_the_mean_round_and_trains_on_all_rows(boosted):
    wf = stopping(boosted) >> set_args(min_n=tune([5, 20]))
    tuned = wf >> tune_grid(FOLDS, metrics=mn_log_loss)
    best = select_best(tuned)
    rounds = tuned.filter(min_n=best["min_n"][0])[".trees"]
    assert best["trees"][0] == round(rounds.mean())
    assert select_best(tuned, trees=max)["trees"][0] == rounds.max()
    final = finalize_workflow(wf, best)
    assert final == recipe("diabetes ~ .") >> boosted(
        trees=best["trees"][0], min_n=best["min_n"][0]
    )
    assert fit_best(tuned).n_rows == PIMA.height


def test_auto_tune_accepts_the_round_as_all_there_is_to_tune(boosted):
    nested = stopping(boosted) >> nested_cv(FOLDS, inside=vfold_cv(v=2), metrics=accuracy)
    inner = collect_inner(nested).group_by("id", maintain_order=True).agg(pl.col(".trees").mean())
    assert nested["trees"].to_list() == [round(mean) for mean in inner[".trees"]]
    fitted = stopping(boosted) >> auto_tune(inside=vfold_cv(v=2)) >> fit(FOLDS[0])
    assert extract_spec_parsnip(fitted) == boosted(trees=nested["trees"][0])


def test_it_stops_as_a_branch_of_a_choice(boosted):
    wf = recipe("diabetes ~ .") >> choice(none=null_model(), boost=boosted(trees=300, stop_iter=5))
    best = wf >> tune_grid(FOLDS, metrics=mn_log_loss) >> select_best()
    assert finalize_workflow(wf, best) == recipe("diabetes ~ .") >> boosted(trees=best["trees"][0])
