"""Numeric steps against independent answers, and the work that candidates share."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression

from foldwise import *
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.recipes.steps import filters, projections

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 20)) @ rng.normal(size=(20, 20))
WIDE = pl.DataFrame(X, orient="row").with_columns(y=X[:, :5].sum(axis=1) + rng.normal(size=80))
values = st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30)


def one_column(verb, train, new):
    prepped = recipe("~ x") >> verb >> prep(pl.DataFrame({"x": train}, {"x": pl.Float64}))
    return bake(prepped, pl.DataFrame({"x": new}, {"x": pl.Float64})).to_numpy().squeeze(1)


@given(values, values)
def test_statistics_come_from_the_training_rows(train, new):
    gappy = [*train, None]
    assert one_column(step_impute_median("x"), gappy, [None, *new])[0] == np.median(train)
    limits = np.quantile(train, [0.1, 0.8])
    clipped = one_column(step_clip("x", lower=0.1, upper=0.8), [*gappy, np.inf], new)
    np.testing.assert_allclose(clipped, np.clip(new, *limits), atol=1e-6)
    centred = one_column(step_center("x"), gappy, new)
    np.testing.assert_allclose(centred, np.array(new) - np.mean(train), atol=1e-6)


@pytest.mark.parametrize("verb", [step_scale, step_normalize, step_range], ids=repr)
def test_a_constant_column_scales_to_zero(verb):
    assert one_column(verb("x"), [0.1] * 7, [0.1, 5]).tolist() == [0, 0]
    assert one_column(verb("x"), [None] * 7, [0.1, 5]).tolist() == [0, 0]


@pytest.mark.parametrize(
    "verb", [step_impute_mean, step_impute_hist, step_impute_knn, step_impute_linear], ids=repr
)
def test_an_empty_column_is_filled_with_zero_and_reported(verb):
    with pytest.warns(FoldwiseWarning, match="no training values"):
        assert one_column(verb("x"), [None, None], [None, 5]).tolist() == [0, 5]


@pytest.mark.parametrize("verb", [step_percentile("x"), step_cut("x", breaks=2)], ids=repr)
def test_values_lost_beyond_the_training_range_are_reported(verb):
    with pytest.warns(FoldwiseWarning, match="1 value of 'x' outside"):
        one_column(verb, [1, 3], [2, 4, None])


@pytest.mark.parametrize("verb", [step_ns, step_bs, step_spline_b, step_spline_natural], ids=repr)
def test_splines_take_a_column_that_is_mostly_zero(verb):
    data = pl.DataFrame({"x": np.r_[np.zeros(70), rng.lognormal(size=30)], "y": 0.0})
    basis = (recipe("~ x") >> verb("x", deg_free=5) >> prep(data) >> bake(None)).to_numpy()
    design = np.c_[np.ones(100), basis]
    np.testing.assert_allclose(design @ np.linalg.lstsq(design, data["x"])[0], data["x"], atol=1e-8)


@pytest.mark.parametrize("rows", [80, 12])
@pytest.mark.parametrize("stretch", [1, 1e7])
def test_pca_is_the_svd_however_badly_scaled(rows, stretch):
    x = X[:rows] * np.r_[stretch, np.ones(19)]
    rec = recipe("~ .") >> step_pca(all_predictors(), num_comp=11)
    got = rec >> prep(pl.DataFrame(x, orient="row")) >> bake(None)
    u, d, _ = np.linalg.svd(x, full_matrices=False)
    np.testing.assert_allclose(np.abs(got), np.abs(u * d)[:, :11], rtol=1e-6, atol=1e-6)


def test_pls_of_classes_agrees_with_scikit_learn():
    data = WIDE.with_columns(pl.col("y").rank().floordiv(30).cast(pl.Int8).cast(pl.String))
    got = recipe("y ~ .") >> step_pls(all_predictors(), num_comp=3) >> prep(data) >> bake(None)
    model = PLSRegression(3, tol=1e-24, max_iter=5000).fit(X, data["y"].to_dummies().to_numpy())
    np.testing.assert_allclose(np.abs(got.drop("y")), np.abs(model.transform(X)), atol=1e-6)


@pytest.mark.parametrize(
    ("module", "work", "verb", "name", "options"),
    [
        (projections, "_pca", step_pca, "num_comp", [12, 1, 20, 8, 9]),
        (projections, "_pls", step_pls, "num_comp", [3, 1, 8]),
        (filters, "_correlations", step_corr, "threshold", [0.2, 0.5, 0.9]),
    ],
)
def test_candidates_share_work_and_get_the_same_bits(
    monkeypatch, module, work, verb, name, options
):
    def run(value, rows, new):
        (step,) = (recipe("y ~ .") >> verb(all_predictors(), **{name: value})).steps
        return step.learn(rows)[0].apply(new).to_frame()

    def fresh():
        rows = Rows.of(WIDE, Table.from_frame(WIDE), roles={"y": "outcome"})
        return rows, Table.from_frame(WIDE.head(9))

    alone, calls, real = [run(value, *fresh()) for value in options], [], getattr(module, work)
    monkeypatch.setattr(module, work, lambda *args: calls.append(1) or real(*args))
    shared = fresh()
    assert all(run(v, *shared).equals(want) for v, want in zip(options, alone, strict=True))
    assert len(calls) == 1


def test_lincomb_keeps_a_basis_of_the_columns():
    data = pl.DataFrame({"zero": 0, "a": X[:, 0], "b": X[:, 0] * 1e9, "c": X[:, 1] * 1e-9})
    data = data.with_columns(d=pl.col("a") + 1e9 * pl.col("c"), e=X[:, 2])
    got = recipe("~ .") >> step_lincomb(all_predictors()) >> prep(data) >> bake(None)
    assert got.columns == ["a", "c", "e"]


def test_corr_leaves_constant_and_empty_columns_alone():
    data = pl.DataFrame({"a": X[:, 0], "b": -X[:, 0], "same": 0.1, "none": np.nan})
    got = recipe("~ .") >> step_corr(all_predictors()) >> prep(data) >> bake(None)
    assert got.columns == ["b", "same", "none"]


def test_interactions_are_made_once():
    rec = recipe("~ .") >> step_interact(all_predictors(), all_predictors(), sep="*")
    got = rec >> prep(pl.DataFrame({"a": [2], "b": [3], "c": [5]})) >> bake(None)
    assert got.drop("a", "b", "c").row(0, named=True) == {"a*b": 6, "a*c": 10, "b*c": 15}


def test_dividing_by_zero_is_reported():
    data = pl.DataFrame({"a": [0, 1, None], "b": [0, 0, 0]})
    with pytest.warns(FoldwiseWarning, match="in 2 rows"):
        recipe("~ .") >> step_ratio("a", denom="b") >> prep(data)
