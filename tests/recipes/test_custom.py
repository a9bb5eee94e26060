"""Steps from users' own code, and step_robustify."""

import datetime

import numpy as np
import polars as pl
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.kernel_approximation import RBFSampler
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from foldwise import *
from tests.recipes.cases import centred, frame, means

DATA = frame()


def baked(steps, formula="y ~ a + pos + g", **options):
    return recipe(formula) >> steps >> prep(DATA, **options) >> bake(DATA.head(5).drop("y"))


@pytest.mark.parametrize(
    ("verb", "columns"),
    [
        (step_sklearn(StandardScaler(), "a"), ["a", "pos", "g"]),
        (step_sklearn(FunctionTransformer(np.log), "pos"), ["a", "pos", "g"]),
        (step_sklearn(SelectKBest(f_regression), "a", "pos", k=1), ["a", "g"]),
        (
            step_sklearn(OneHotEncoder(max_categories=2), "g"),
            ["a", "pos", "g_u", "g_infrequent_sklearn"],
        ),
        (step_sklearn(CountVectorizer(token_pattern="[uv]"), "g"), ["a", "pos", "u", "v"]),
        (step_sklearn(ColumnTransformer([("t", StandardScaler(), ["a"])])), ["t__a"]),
        (
            step_sklearn(make_pipeline(FunctionTransformer(np.abs), StandardScaler()), "a"),
            ["a", "pos", "g"],
        ),
    ],
)
def test_a_transformers_columns_take_the_place_of_its_input(verb, columns):
    assert baked(verb).columns == columns


def test_a_transformer_is_copied_and_seeded():
    sampler = RBFSampler(n_components=2)
    one, same, other = (baked(step_sklearn(sampler, "a"), seed=seed) for seed in (1, 1, 2))
    assert one.equals(same) and not one.equals(other)
    assert not hasattr(sampler, "random_weights_") and sampler.random_state is None


def test_mistakes_fail_where_they_are_written():
    with pytest.raises(ArgumentError, match="Did you mean 'with_mean'"):
        step_sklearn(StandardScaler(), with_men=False)
    with pytest.raises(ArgumentError, match="transformer first"):
        step_sklearn("a")
    with pytest.raises(ArgumentError, match="Did you mean 'shrink'"):
        new_step(means, centred)("a", shrnk=1)
    with pytest.raises(ArgumentError, match="not known at prediction"):
        new_step(means, lambda state, frame, y: frame)


def test_only_fit_sees_the_outcome():
    seen = []

    def slope(frame, y):
        return np.polyfit(frame["a"], y, 1)[0]

    def scaled(state, frame):
        seen.append(frame.columns)
        return frame.select(z=pl.col("a") * state)

    got = recipe("y ~ a + b") >> new_step(slope, scaled) >> prep(DATA) >> bake(DATA)
    np.testing.assert_allclose(got["z"], DATA["a"] * np.polyfit(DATA["a"], DATA["y"], 1)[0])
    assert seen == [["a", "b"]] * 2


@pytest.mark.parametrize(
    ("apply", "message"),
    [
        (lambda state, frame: frame.head(2), "one row for each"),
        (lambda state, frame: frame["a"], "return a frame"),
        (lambda state, frame: frame.rename({"a": "y"}), "that name is taken"),
    ],
)
def test_a_function_that_breaks_the_rules_is_named(apply, message):
    with pytest.raises(DataError, match=rf"step_custom \(step 1\).*{message}"):
        baked(new_step(means, apply)("a"))


def powered(state, frame, power=1):
    return frame.select(pl.all() ** power)


@pytest.mark.parametrize(
    ("verb", "best"),
    [
        (new_step(means, powered)("a", power=tune([1, 2, 3])), {"power": 2}),
        (new_step(means, powered, power=tune([1, 2, 3]))("a"), {"power": 2}),
        (step_mutate(k=tune([1, 2, 3]), a=pl.col("a") ** pl.col("k")) >> step_rm("k"), {"k": 2}),
        (step_sklearn(FunctionTransformer(), "a", func=tune([np.abs, np.square])), None),
    ],
)
def test_arguments_can_be_tuned(verb, best):
    data = DATA.with_columns(y=pl.col("a") ** 2)
    tuned = recipe("y ~ a") >> verb >> linear_reg() >> tune_grid(vfold_cv(data, v=2), metrics=rmse)
    assert show_best(tuned, "rmse")["mean"][0] < 1e-9
    assert all(select_best(tuned, "rmse")[name][0] == value for name, value in (best or {}).items())


def messy(seed, height=200):
    rng = np.random.default_rng(seed)
    code = rng.integers(0, 70, height)
    return frame(height, seed).with_columns(
        y=pl.col("y") + code / 35,
        id=pl.Series([f"r{seed}-{i}" for i in range(height)]),
        code=pl.Series([f"c{c}" for c in code]),
        rare=pl.Series([f"only{seed}", "other"] + ["other", "unknown"] * (height // 2 - 1)),
        wild=pl.when(pl.col("p") > 0.95).then(np.inf).otherwise("p"),
        day=pl.when(pl.col("p") > 0.1).then(pl.col("when").dt.date()),
        clock=pl.col("when").dt.time(),
        wait=pl.col("when") - datetime.datetime(2019, 1, 1),
        maybe=pl.when(pl.col("p") > 0.2).then("flag"),
        same=7,
        void=None,
        blank=pl.lit(None, pl.String),
    )


@pytest.mark.filterwarnings("error::foldwise.FoldwiseWarning")
@pytest.mark.parametrize(
    "model", [linear_reg(), nearest_neighbor(), boost_tree(trees=10), svm_rbf()], ids=repr
)
def test_robustify_lets_any_model_fit_a_messy_frame(model):
    fitted = recipe("y ~ .") >> step_robustify() >> model >> fit(messy(0))
    new = messy(1)
    assert np.corrcoef(predict(fitted, new)[".pred"], new["y"])[0, 1] > 0.5
    assert np.isfinite(predict(fitted, new.clear(1))[".pred"][0])


def test_robustify_does_only_what_the_model_needs():
    rec = recipe("y ~ .") >> step_robustify()
    bare = tidy(prep(rec, messy(0)), 1)
    trees = tidy(extract_recipe(rec >> boost_tree(trees=2) >> fit(messy(0))), 1)
    assert {"impute median", "flag missing", "normalize"} <= set(bare["action"]) - set(
        trees["action"]
    )
    assert set(trees.filter(action="remove")["terms"]) == {"id", "same", "void", "blank"}
    assert trees.filter(action="target encode")["terms"].to_list() == ["code"]
