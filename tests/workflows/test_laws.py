import pickle
import random

import numpy as np
import polars as pl
import pytest
import sklearn.ensemble  # noqa: F401  (importing it draws once from Python's global generator)
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foldwise import *

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.FoldwiseWarning")

RECIPE = (
    recipe("y ~ .")
    >> step_impute_median(all_numeric_predictors())
    >> step_other("g", threshold=0.15)
    >> step_dummy("g")
    >> step_zv(all_predictors())
    >> step_normalize(all_numeric_predictors())
    >> step_pca(all_predictors(), num_comp=tune(1, 3))
)
OPEN = [
    RECIPE >> linear_reg(penalty=tune(1e-3, 1, log=True), mixture=tune(), engine="glmnet"),
    RECIPE >> nearest_neighbor(neighbors=tune(1, 9), weight_func=tune()),
    RECIPE >> rand_forest(trees=tune(2, 6)),
    RECIPE >> boost_tree(trees=tune(2, 6), min_n=2),
]
seeds = st.integers(0, 10**6)


def random_frame(seed, n=40):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    y = a - b + rng.normal(size=n)
    gappy = np.where(rng.random(n) < 0.1, np.nan, b)
    return pl.DataFrame({"a": a, "b": gappy, "g": rng.choice(list("pqrst"), n), "y": y})


@st.composite
def workflows(draw):
    wf = draw(st.sampled_from(OPEN))
    return finalize_workflow(wf, grid_random(wf, size=1, seed=draw(seeds)))


@given(workflows(), seeds)
def test_no_call_changes_its_arguments_or_global_random_state(wf, seed):
    data = random_frame(seed)
    folds = vfold_cv(data, v=2)
    before = pickle.dumps((wf, random.getstate(), np.random.get_state()))  # noqa: NPY002
    fit_resamples(wf, folds)
    augment(fit(wf, data), data)
    assert before == pickle.dumps((wf, random.getstate(), np.random.get_state()))  # noqa: NPY002
    assert_frame_equal(folds.data, random_frame(seed))
    assert_frame_equal(data, random_frame(seed))


@given(workflows(), seeds)
def test_changing_assessment_rows_changes_nothing_learned(wf, seed):
    data, probe = random_frame(seed), random_frame(seed + 1)
    wild = random_frame(seed + 2, 10).with_columns(
        pl.col("a", "b", "y") * 100, g=pl.lit("a new one")
    )
    fits = [
        extract_workflow(last_fit(wf, make_splits(frame, range(30))))
        for frame in (data, pl.concat([data.head(30), wild]))
    ]
    assert_frame_equal(*(predict(fitted, probe) for fitted in fits), check_exact=True)


@given(workflows(), seeds)
def test_a_row_predicts_the_same_alone_and_after_pickling(wf, seed):
    fitted, new = fit(wf, random_frame(seed)), random_frame(seed + 1, 5)
    revived = pickle.loads(pickle.dumps(fitted))
    alone = pl.concat(predict(revived, row) for row in new.iter_slices(1))
    assert_frame_equal(alone, predict(fitted, new), rel_tol=1e-10)


@given(st.sampled_from(OPEN), seeds)
def test_a_candidate_scores_the_same_alone_as_in_a_grid_of_any_order(wf, seed):
    folds = vfold_cv(random_frame(seed), v=2)
    grid = grid_random(wf, size=4, seed=seed)
    tuned = tune_grid(wf, folds, grid=grid, metrics=rmse, seed=seed)
    assert tuned == tune_grid(wf, folds, grid=grid.reverse(), metrics=rmse, seed=seed)
    row = tuned[seed % len(tuned)]
    split = folds[row["id"][0]]
    predicted = augment(fit(finalize_workflow(wf, row), split, seed=seed), assessment(split))
    assert rmse(predicted, "y", ".pred")[".estimate"][0] == pytest.approx(row[".estimate"][0])
