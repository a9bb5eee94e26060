import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from foldwise import *
from tests.models.rows import fit_grid, library_numbers, matrix_of, numbers, rows_of, simulated

ENGINES = pytest.mark.parametrize("engine", ["sklearn", "xgboost", "lightgbm"])
TASKS = pytest.mark.parametrize(
    ("mode", "classes"), [("regression", 0), ("classification", 2), ("classification", 3)]
)
LIBRARIES = {
    "sklearn": (HistGradientBoostingRegressor, HistGradientBoostingClassifier),
    "xgboost": (xgboost.XGBRegressor, xgboost.XGBClassifier),
    "lightgbm": (lightgbm.LGBMRegressor, lightgbm.LGBMClassifier),
}
THEIR_NAMES = {
    "sklearn": {"max_iter": 12, "min_samples_leaf": 3},
    "xgboost": {"n_estimators": 12, "min_child_weight": 3},
    "lightgbm": {"n_estimators": 12, "min_child_samples": 3, "verbosity": -1},
}


def stopping(mode, classes):
    held = rows_of(simulated(mode, 60, seed=5, classes=classes))
    return rows_of(simulated(mode, classes=classes), validation=held), held


def engine_numbers(fitted, x):
    model = fitted.engine_fit()
    if isinstance(model, xgboost.Booster):
        return model.inplace_predict(x)
    return library_numbers(model, x)


@ENGINES
@TASKS
def test_it_is_the_librarys_own_fit(engine, mode, classes):
    rows, new = (rows_of(simulated(mode, seed=seed, classes=classes)) for seed in (0, 1))
    theirs = LIBRARIES[engine][classes > 0](max_depth=3, learning_rate=0.2, **THEIR_NAMES[engine])
    theirs.fit(matrix_of(rows), rows.truth())

    ours = boost_tree(trees=12, min_n=3, tree_depth=3, learn_rate=0.2, engine=engine).fit_rows(rows)

    np.testing.assert_allclose(
        numbers(ours, new), library_numbers(theirs, matrix_of(new)), atol=1e-6
    )


@ENGINES
@pytest.mark.parametrize(("mode", "classes"), [("regression", 0), ("classification", 3)])
def test_fewer_trees_are_read_off_the_longest_run(engine, mode, classes):
    rows = rows_of(simulated(mode, classes=classes))
    sampled = {} if engine == "sklearn" else {"sample_size": 0.7}
    spec = boost_tree(trees=tune(), mtry=2, min_n=3, engine=engine, **sampled)

    fits = fit_grid(spec, [{"trees": n} for n in (9, 1, 4)], rows)

    assert len({fitted.fit.booster for fitted in fits}) == 1
    for trees, shared in zip((9, 1, 4), fits, strict=True):
        alone = (spec >> set_args(trees=trees)).fit_rows(rows)
        np.testing.assert_allclose(numbers(shared, rows), numbers(alone, rows), rtol=1e-12)
        np.testing.assert_allclose(
            engine_numbers(shared, matrix_of(rows)), numbers(alone, rows), atol=1e-6
        )
        np.testing.assert_allclose(shared.tidy()["importance"], alone.tidy()["importance"])


@pytest.mark.parametrize(
    ("engine", "kind", "method"),
    [
        ("xgboost", xgboost.QuantileDMatrix, "__init__"),
        ("lightgbm", lightgbm.Dataset, "_lazy_init"),
    ],
)
def test_the_bins_are_made_once_and_change_no_answer(engine, kind, method, monkeypatch):
    data, calls, original = simulated("regression"), [], getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *a, **k: calls.append(1) or original(*a, **k))
    spec = boost_tree(trees=5, min_n=tune(), tree_depth=tune(), engine=engine)
    grid = [{"min_n": 70, "tree_depth": 2}, {"min_n": 2, "tree_depth": 4}]

    fits = fit_grid(spec, grid, rows := rows_of(data))

    assert len(calls) == 1
    alone = (spec >> set_args(**grid[1])).fit_rows(rows_of(data))
    assert np.array_equal(numbers(fits[1], rows), numbers(alone, rows))


@pytest.mark.parametrize(
    ("engine", "own"),
    [
        ("xgboost", {"booster": "dart", "rate_drop": 0.5}),
        ("xgboost", {"objective": "count:poisson", "tree_method": "exact"}),
        ("lightgbm", {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0.0}),
        ("lightgbm", {"objective": "poisson", "max_bin": 15}),
        ("sklearn", {"loss": "poisson"}),
    ],
)
def test_engine_arguments_reach_the_library_and_sharing_allows_for_them(engine, own):
    rows, plain = rows_of(simulated("regression")), boost_tree(trees=4, engine=engine)
    spec = boost_tree(trees=tune()) >> set_engine(engine, **own)
    spec.check()

    shared, _ = fit_grid(spec, [{"trees": 4}, {"trees": 12}], rows)

    alone = (spec >> set_args(trees=4)).fit_rows(rows)
    np.testing.assert_allclose(numbers(shared, rows), numbers(alone, rows), rtol=1e-12)
    assert not np.allclose(numbers(shared, rows), numbers(plain.fit_rows(rows), rows))


@ENGINES
@TASKS
def test_early_stopping_predicts_at_the_best_round(engine, mode, classes):
    rows, held = stopping(mode, classes)
    spec = boost_tree(trees=tune(), min_n=2, tree_depth=3, learn_rate=0.4, engine=engine)
    loss = log_loss if classes else root_mean_squared_error

    stopped = (spec >> set_args(trees=200, stop_iter=3)).fit_rows(rows)

    best = stopped.facts()[".trees"]
    every = fit_grid(spec, [{"trees": n} for n in range(1, best + 4)], rows)
    losses = [loss(held.truth(), numbers(fitted, held)) for fitted in every]
    assert np.argmin(losses) + 1 == best < 100
    assert stopped.facts()[".stop_score"] == pytest.approx(min(losses), rel=1e-5)
    np.testing.assert_allclose(numbers(stopped, held), numbers(every[best - 1], held))


@ENGINES
def test_early_stopping_is_the_same_in_a_grid_of_trees(engine):
    rows, held = stopping("regression", 0)
    spec = boost_tree(trees=tune(), min_n=2, learn_rate=0.4, stop_iter=3, engine=engine)

    fits = fit_grid(spec, [{"trees": n} for n in (2, 7, 80)], rows)

    for trees, shared in zip((2, 7, 80), fits, strict=True):
        alone = (spec >> set_args(trees=trees)).fit_rows(rows)
        assert shared.facts() == alone.facts()
        np.testing.assert_allclose(numbers(shared, held), numbers(alone, held), rtol=1e-12)


@pytest.mark.parametrize(
    ("engine", "own"),
    [
        ("xgboost", {"eval_metric": "auc"}),
        ("lightgbm", {"metric": "auc"}),
        ("sklearn", {"scoring": "roc_auc"}),
    ],
)
def test_early_stopping_follows_a_metric_that_is_maximised(engine, own):
    rows, held = stopping("classification", 2)
    spec = boost_tree(trees=100, min_n=6, stop_iter=4) >> set_engine(engine, **own)

    stopped = spec.fit_rows(rows)

    area = roc_auc_vec(held.truth(), numbers(stopped, held)[:, 1])
    assert stopped.facts()[".stop_score"] == pytest.approx(area)
    assert stopped.facts()[".trees"] > 1


@ENGINES
def test_resampling_reports_the_stopped_round(engine):
    spec = boost_tree(
        trees=100, learn_rate=0.5, min_n=2, stop_iter=2, validation=0.3, engine=engine
    )

    result = fit_resamples(workflow("y ~ .", spec), vfold_cv(simulated("regression"), v=2))

    assert result[".trees"].is_between(1, 60).all()
    assert (result[".stop_score"] > 0).all()


def test_validation_can_be_given_to_the_engine_as_in_parsnip():
    spec = boost_tree(stop_iter=3) >> set_engine("xgboost", validation=0.1, max_bin=9)

    assert spec == boost_tree(stop_iter=3, validation=0.1) >> set_engine("xgboost", max_bin=9)


def test_the_librarys_own_early_stopping_is_off():
    big = fit(boost_tree(trees=2), "y ~ .", simulated("regression", 10_001))

    assert not extract_fit_engine(big).do_early_stopping_


@ENGINES
def test_a_column_with_no_values_and_too_large_an_mtry_do_no_harm(engine):
    data = simulated("regression")
    empty = data.with_columns(e=pl.lit(None, pl.Float64))

    fitted = fit(boost_tree(trees=3, mtry=99, engine=engine), "y ~ .", empty)

    expected = predict(fit(boost_tree(trees=3, engine=engine), "y ~ .", data), data)
    assert predict(fitted, empty.with_columns(e=1.0)).equals(expected)


@pytest.mark.parametrize("engine", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("args", [{"sample_size": 0.5}, {"loss_reduction": 20}, {"mtry": 1}])
def test_every_argument_has_an_effect(engine, args):
    rows, spec = rows_of(simulated("regression")), boost_tree(trees=5, min_n=3, engine=engine)

    changed = (spec >> set_args(**args)).fit_rows(rows)

    assert not np.allclose(numbers(changed, rows), numbers(spec.fit_rows(rows), rows))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (boost_tree(sample_size=0.5), "cannot honour `sample_size`"),
        (boost_tree(loss_reduction=1), "cannot honour `loss_reduction`"),
        (boost_tree(validation=0.2), "Give `stop_iter` too"),
        (boost_tree() >> set_engine("sklearn", early_stopping=True), "`stop_iter`"),
        (boost_tree() >> set_engine("xgboost", reg_lamda=1), "Did you mean 'reg_lambda'"),
        (boost_tree(learn_rate=0.1) >> set_engine("xgboost", eta=1), "`learn_rate`"),
        (boost_tree() >> set_engine("lightgbm", num_leafs=4), "Did you mean 'num_leaf"),
        (boost_tree() >> set_engine("lightgbm", n_estimators=4), "`trees`"),
        (boost_tree(stop_iter=3) >> set_engine("lightgbm", boosting="dart"), "no best round"),
    ],
)
def test_what_an_engine_cannot_honour_is_refused(spec, message):
    with pytest.raises(FoldwiseError, match=message):
        fit(spec, "y ~ .", simulated("regression"))


@ENGINES
def test_the_defaults_learn_from_a_small_table(engine):
    cars = datasets.mtcars()

    residuals = augment(fit(boost_tree(engine=engine), "mpg ~ .", cars), cars)[".resid"]

    assert residuals.std() < cars["mpg"].std() / 2


def test_an_objective_that_yields_no_probabilities_is_an_error():
    data = simulated("classification", classes=2)
    spec = boost_tree(learn_rate=1) >> set_engine("lightgbm", objective="regression")

    with pytest.raises(SpecError, match="does not yield probabilities"):
        predict(fit(spec, "y ~ .", data), data)
