import inspect
import pickle
import pydoc

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import toolz
from hypothesis import given
from hypothesis import strategies as st

import foldwise
from foldwise import *
from foldwise.core.verbs import Dispatcher

CARS = datasets.mtcars()
WF = recipe("mpg ~ wt + hp") >> linear_reg()
FOLDS = vfold_cv(CARS, v=4)
VERBS = [v for name in foldwise.__all__ if isinstance(v := getattr(foldwise, name), Dispatcher)]


@given(v=st.integers(2, 8), seed=st.integers(0, 99))
def test_the_three_spellings_agree(v, seed):
    direct = vfold_cv(CARS, v=v, seed=seed)
    assert direct == CARS >> vfold_cv(v=v, seed=seed)
    assert direct == toolz.pipe(CARS, vfold_cv(v=v, seed=seed))
    assert direct == vfold_cv(data=CARS, v=v, seed=seed)


def test_a_whole_chain_is_the_same_in_each_spelling():
    direct = collect_metrics(fit_resamples(WF, FOLDS))
    assert direct.equals(WF >> fit_resamples(FOLDS) >> collect_metrics)
    assert direct.equals(toolz.pipe(WF, fit_resamples(FOLDS), collect_metrics()))
    assert direct.equals((fit_resamples(FOLDS) >> collect_metrics)(WF))


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.lazy, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow]
)
def test_any_frame_is_a_subject(convert):
    assert convert(CARS) >> vfold_cv(v=4) == FOLDS


@pytest.mark.parametrize("series", [CARS["mpg"], pd.Series([1, 2]), pa.chunked_array([[1, 2]])])
def test_a_series_is_never_a_frame(series):
    with pytest.raises(ArgumentError, match="acts on a data frame"):
        vfold_cv(v=2)(series)


def test_waiting_calls_compose_and_can_be_reused():
    clean = step_impute_median(all_numeric_predictors()) >> step_normalize("wt")
    first, second = recipe("mpg ~ .") >> clean, recipe("hp ~ .") >> clean
    assert first.steps == second.steps
    assert recipe("mpg ~ .") >> (clean >> linear_reg()) == first >> linear_reg()
    assert pickle.loads(pickle.dumps(clean)) == clean


def test_a_waiting_call_keeps_its_own_copy_of_its_arguments():
    grid = {"neighbors": [3, 5]}
    search = tune_grid(FOLDS, grid=grid)
    grid["neighbors"].append(7)
    tuned = workflow("mpg ~ wt", nearest_neighbor(neighbors=tune())) >> search
    assert set(tuned["neighbors"]) == {3, 5}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vfold_cv(vv=5), "no argument 'vv'. Did you mean 'v'"),
        (lambda: tune_grid(FOLDS, savepred=True), "Did you mean 'save_pred'"),
        (lambda: step_center("x", und=True), "Did you mean 'undo'"),
        (lambda: nearest_neighbor(neighbours=3), "Did you mean 'neighbors'"),
        (lambda: nearest_neighbor(neighbors=0), "whole number of at least 1"),
        (lambda: nearest_neighbor(neighbors=tune(0, 4)), "whole number of at least 1"),
        (lambda: fit_resamples(FOLDS, seed="one"), "`seed` to be a whole number"),
        (lambda: tune(-4, 0, log=True), "natural units"),
        (lambda: WF >> step_center("wt"), "comes after the model"),
        (lambda: linear_reg() >> step_center("wt"), "comes after the model"),
    ],
)
def test_a_mistake_fails_where_it_is_written(call, message):
    with pytest.raises(ArgumentError, match=message):
        call()


@pytest.mark.parametrize("verb", VERBS, ids=lambda verb: verb.__name__)
def test_every_verb_keeps_its_name_signature_and_docstring(verb):
    assert pickle.loads(pickle.dumps(verb)) is verb
    assert ">>>" in inspect.getdoc(verb)
    assert f"{verb.__name__}(" in pydoc.plain(pydoc.render_doc(verb))


def test_then_puts_any_function_in_a_chain():
    assert CARS >> then(pl.DataFrame.sort, "mpg", descending=True) >> then(len) == 32


def test_only_keywords_that_act_in_order_compare_in_order():
    x = pl.col("x")
    assert vfold_cv(v=3, seed=1) == vfold_cv(seed=1, v=3)
    assert step_mutate(a=x * 2, x=x + 1) != step_mutate(x=x + 1, a=x * 2)
