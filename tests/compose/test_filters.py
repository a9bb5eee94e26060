"""Filter scores against scipy and scikit-learn, and the step that keeps the best."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.feature_selection import f_classif, f_regression, mutual_info_classif
from sklearn.metrics import roc_auc_score

from foldwise import *

CARS, PIMA, PENGUINS = datasets.mtcars(), datasets.pima(), datasets.penguins()
NAMED = ["correlation", "auc", "anova", "mutual_info", "importance"]


def scores(data, outcome, score):
    return dict(filter_scores(data, outcome, score=score).rows())


def made(rows=200):
    rng = np.random.default_rng(0)
    y = rng.random(rows) < 0.5
    return pl.DataFrame(
        {
            "noise": rng.normal(size=rows),
            "same": 1.0,
            "^a$": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows) - 2 * y),
            "*": np.where(y ^ (rng.random(rows) < 0.15), rng.choice(["p", "r"], rows), "q"),
            "y": y,
        }
    )


@pytest.mark.parametrize(
    ("score", "peer"),
    [
        ("correlation", lambda x, y: abs(stats.pearsonr(x, y)[0])),
        ("anova", lambda x, y: f_classif(x[:, None], y)[0][0]),
        ("auc", lambda x, y: max(roc_auc_score(y, x), roc_auc_score(y, -x))),
    ],
)
def test_scores_for_two_classes_use_the_rows_that_have_the_column(score, peer):
    for name, got in scores(PIMA, "diabetes", score).items():
        x, y = PIMA.select(name, pl.col("diabetes") == "pos").drop_nulls().to_numpy().T
        assert got == pytest.approx(peer(x, y))


def test_scores_for_numbers_levels_and_several_classes():
    x = CARS.drop("mpg")
    wanted = dict(
        zip(x.columns, f_regression(x.to_numpy(), CARS["mpg"].to_numpy())[0], strict=True)
    )
    assert scores(CARS, "mpg", "anova") == pytest.approx(wanted)

    pair = CARS.select("mpg", pl.col("cyl").cast(pl.String).cast(pl.Categorical))
    f = stats.f_oneway(*(part["mpg"].to_numpy() for part in pair.partition_by("cyl")))[0]
    assert scores(pair, "mpg", "anova")["cyl"] == pytest.approx(f)
    assert scores(pair, "cyl", "anova")["mpg"] == pytest.approx(f)

    table = stats.contingency.crosstab(*CARS.select("am", "cyl").to_numpy().T).count
    pair = pair.select("cyl", am=CARS["am"].cast(pl.String).cast(pl.Categorical))
    v = stats.contingency.association(table)
    assert scores(pair, "cyl", "correlation")["am"] == pytest.approx(v)


def test_mutual_information_is_scikit_learns_and_sees_a_curve():
    x = np.random.default_rng(0).normal(size=300)
    data = pl.DataFrame({"x": x, "y": abs(x) > 0.7})
    wanted = mutual_info_classif(x[:, None], data["y"], random_state=0)[0]
    assert scores(data, "y", "mutual_info")["x"] == pytest.approx(wanted)
    assert scores(data, "y", "correlation")["x"] < 0.2 < wanted


@pytest.mark.parametrize("score", [*NAMED, decision_tree(tree_depth=3)], ids=str)
def test_every_score_finds_the_signal_among_gaps_levels_and_odd_names(score):
    data = made()
    assert set(filter_scores(data, "y", score=score)["terms"][:2]) == {"^a$", "*"}
    prepped = recipe("y ~ .") >> step_select_top(score=score, n=2) >> prep(data)
    assert bake(prepped, data).columns == ["^a$", "*", "y"]


@pytest.mark.parametrize("score", NAMED)
def test_an_id_and_a_nearly_empty_column_do_not_come_first(score):
    data = made().with_columns(
        id=pl.format("r{}", pl.int_range(pl.len())),
        rare=pl.when(pl.int_range(pl.len()) < 4).then(pl.col("y") * 1.0),
    )
    assert set(filter_scores(data, "y", score=score)["terms"][:2]) == {"^a$", "*"}


@pytest.mark.parametrize("score", ["correlation", "auc"])
def test_case_weights_count_as_copies(score):
    data = made()[["noise", "^a$", "y"]].with_columns(w=pl.int_range(pl.len()) % 3)
    wf = recipe("y ~ .") >> step_select_top(score=score, n=1) >> null_model()

    def learned(fitted):
        return tidy(extract_recipe(fitted), number=1)["score"].drop_nulls()

    copies = data[np.repeat(np.arange(data.height), data["w"])].drop("w")
    weighed = learned(fit(add_case_weights(wf, "w"), data))
    np.testing.assert_allclose(weighed, learned(fit(wf, copies)))


def test_scores_are_computed_once_a_split_for_every_count():
    calls = []

    def spread(column, outcome):
        calls.append((column.len(), outcome.name))
        return column.std()

    wf = recipe("mpg ~ .") >> step_select_top(score=spread, n=tune()) >> linear_reg()
    folds = vfold_cv(CARS, v=2)
    tuned = tune_grid(wf, folds, grid=20, metrics=rmse, workers=1)
    assert calls == [(16, "mpg")] * 20
    assert tuned["n"].unique().to_list() == list(range(1, 11))
    alone = fit_resamples(workflow("mpg ~ disp + hp", linear_reg()), folds, metrics=rmse)
    np.testing.assert_allclose(tuned.filter(n=2)[".estimate"], alone[".estimate"])
    assert fit_best(tuned).workflow == finalize_workflow(wf, show_best(tuned, n=1))


def test_only_the_chosen_columns_compete():
    rec = recipe("mpg ~ .") >> step_select_top("qsec", "wt", "gear", prop=0.5) >> prep(CARS)
    assert set(CARS.columns) - set(bake(rec, None).columns) == {"qsec"}


def test_selection_inside_the_fold_scores_noise_at_chance():
    rng = np.random.default_rng(0)
    noise = pl.DataFrame(rng.normal(size=(100, 500)), orient="row").with_columns(
        y=pl.Series(rng.random(100) < 0.5)
    )
    model = nearest_neighbor(neighbors=15)

    def auc(wf):
        return collect_metrics(fit_resamples(wf, vfold_cv(noise, v=5), metrics=roc_auc))["mean"][0]

    peeked = filter_scores(noise, "y")["terms"][:20]
    assert auc(recipe("y ~ .") >> model >> keep_features(peeked)) > 0.8
    assert abs(auc(recipe("y ~ .") >> step_select_top(n=20) >> model) - 0.5) < 0.15


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: step_select_top(score="corr", n=1), "'correlation'"),
        (lambda: step_select_top(), "either a count"),
        (lambda: filter_scores(CARS, "mpg", score="auc"), "needs classes"),
        (lambda: filter_scores(CARS, "mgp"), "Did you mean 'mpg'"),
        (lambda: filter_scores(PENGUINS, "sex"), "missing values in the outcome"),
        (lambda: filter_scores(CARS, "mpg", score=lambda x, y: "a"), "must return a number"),
        (lambda: recipe("~ .") >> step_select_top(n=1) >> prep(CARS), "needs an outcome"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(FoldwiseError, match=message):
        call()
