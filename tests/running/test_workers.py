import importlib
import multiprocessing
import os
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import threadpoolctl

from foldwise import *
from foldwise.core.threads import available_threads, usable_cores
from foldwise.evaluate.running import shipping
from tests.running.models import *

AMES = datasets.ames().select("Sale_Price", "Gr_Liv_Area", "Lot_Area", "Year_Built", "Neighborhood")
KNN = (
    recipe("Sale_Price ~ .")
    >> step_other("Neighborhood", threshold=tune(0.01, 0.1))
    >> step_dummy(all_nominal_predictors())
    >> step_normalize(all_numeric_predictors())
    >> step_pca(all_numeric_predictors(), num_comp=tune(2, 4))
    >> nearest_neighbor(neighbors=tune())
)
KNN_GRID = {"threshold": [0.01, 0.05], "num_comp": [2, 4], "neighbors": [3, 9]}


def tuned(workers):
    return tune_grid(KNN, vfold_cv(AMES, v=3), grid=KNN_GRID, save_pred=True, workers=workers)


def assert_same(result, expected):
    assert result == expected
    assert collect_predictions(result).equals(collect_predictions(expected))
    assert collect_notes(result).equals(collect_notes(expected))


@pytest.fixture(scope="module")
def serial():
    return tuned(1)


@pytest.mark.parametrize("workers", [2, "auto"])
def test_answers_are_the_same_to_the_last_bit(workers, serial):
    assert_same(tuned(workers), serial)


def test_a_thread_pool_gives_the_same_answers(serial):
    with ThreadPoolExecutor(3) as pool:
        assert_same(tuned(pool), serial)


@pytest.mark.slow
def test_a_process_pool_gives_the_same_answers_and_gets_the_data_once_a_worker(serial, monkeypatch):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        submit, sent = pool.submit, []
        monkeypatch.setattr(pool, "submit", lambda *a: sent.append(a[1]) or submit(*a))
        assert_same(tuned(pool), serial)
    assert len(sent) > 3
    assert sum(data is not None for data in sent) == 1


def test_a_pool_that_would_fork_is_not_used(serial):
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        assert_same(tuned(pool), serial)
        assert not pool._processes


def meeting(x, y, k, log, trouble):
    """Goes on only when two processes have come to it."""
    mark(log, k)
    wait_for(lambda: len(pids(log)) > 1)
    return y.mean() + k


def test_one_split_with_many_candidates_fills_the_workers_and_they_stay_warm(tmp_path):
    for log in ("first", "second"):
        tune_grid(shifted(tmp_path / log, fit=meeting), FOLDS[0], grid=GRID, metrics=mae, workers=2)
        assert sorted(k for _, k in marks(tmp_path / log)) == ["1", "2", "3"]
    assert os.getpid() not in pids(tmp_path / "first")
    assert pids(tmp_path / "first") == pids(tmp_path / "second")


@pytest.mark.skipif(usable_cores() < 2, reason="There is no core to spread to.")
class TestAuto:
    def test_dear_splits_are_shared_with_a_worker(self, tmp_path):
        result = tune_grid(shifted(tmp_path, fit=meeting), FOLDS, grid=GRID, metrics=mae)
        assert result == tune_grid(shifted(), FOLDS, grid=GRID, metrics=mae, workers=1)
        assert os.getpid() in pids(tmp_path)
        assert len(marks(tmp_path)) == 9

    def test_a_worker_takes_candidates_from_the_only_split(self, tmp_path):
        result = tune_grid(shifted(tmp_path, fit=meeting), FOLDS[0], grid=GRID, metrics=mae)
        assert result == tune_grid(shifted(), FOLDS[0], grid=GRID, metrics=mae, workers=1)
        assert len(marks(tmp_path)) == 3

    def test_fitting_a_workflow_that_tunes_itself_gets_help(self, tmp_path):
        tuner = shifted(tmp_path, fit=meeting) >> auto_tune(grid=GRID, metrics=mae)
        assert collect_notes(last_fit(tuner, FOLDS[0], metrics=mae)).is_empty()
        assert len(pids(tmp_path)) > 1

    def test_the_caller_gives_up_a_core_for_each_worker(self, tmp_path):
        def threads(split):
            meeting(None, CARS["mpg"], 1, tmp_path, None)
            return available_threads()

        map_splits(FOLDS, lambda split: 0, workers=2)
        used = map_splits(bootstraps(CARS, times=2 * usable_cores()), threads)
        assert used["value"][:2].to_list() == [1, 1]

    def test_a_function_with_side_effects_stays_here(self):
        seen = []

        def counting(x, y, k, log, trouble):
            seen.append(k)
            threading.Event().wait(0.1)
            return 0.0

        tune_grid(shifted(fit=counting), FOLDS, grid=GRID, metrics=mae)
        assert len(seen) == 9

    def test_what_cannot_be_sent_back_is_redone_here(self, tmp_path):
        def extract(fitted):
            return threading.Lock()

        wf = shifted(tmp_path, fit=meeting, k=1)
        extracts = collect_extracts(fit_resamples(wf, FOLDS, metrics=mae, extract=extract))
        assert [type(lock) for lock in extracts[".extracts"]] == 3 * [type(threading.Lock())]


def test_a_cheap_run_starts_nothing_and_a_script_needs_no_main_guard(tmp_path):
    out = run_script(
        tmp_path,
        """
        from foldwise.evaluate.running.pool import POOL

        fit_resamples(workflow("mpg ~ wt", null_model()), FOLDS[0], metrics=mae)
        print(POOL.idle, {"joblib", "tqdm", "cloudpickle"} & set(sys.modules))

        class Mean:
            def __init__(self, y):
                self.value = y.mean()

        model = custom_model(lambda x, y: Mean(y), lambda m, x: [m.value] * x.height)
        wf = recipe("mpg ~ wt") >> model
        result = fit_resamples(wf, FOLDS, metrics=mae, workers=2, extract=extract_fit_engine)
        print(result == fit_resamples(wf, FOLDS, metrics=mae, workers=1))
        print(type(collect_extracts(result)[".extracts"][0]) is Mean)
        """,
    )
    assert out.splitlines() == ["[] set()", "True", "True"]


CALLS = []
SCALE = 2
LOOKUP = np.arange(3)


class Counting:
    count = 0


def _rebinds():
    global SCALE
    SCALE += 1


@pytest.mark.parametrize(
    ("function", "moves"),
    [
        (lambda x: np.sqrt(x) * SCALE + LOOKUP[0] + CARS.height, True),
        (lambda x, seed: np.random.default_rng(seed).random(), True),
        (lambda x: linear_reg() >> fit("y ~ .", x), True),
        (lambda x: CALLS.append(x), False),
        (lambda x: _rebinds(), False),
        (lambda x: np.random.default_rng(Counting.count), False),
        (lambda x: print(x), False),
        (lambda x, cache={}: cache, False),
        (CALLS.append, False),
    ],
)
def test_which_functions_auto_may_move(function, moves):
    try:
        shipping.pack(function, "it", only_pure=True)
    except shipping.CannotTravel:
        assert not moves
    else:
        assert moves


def test_explicit_workers_say_what_cannot_be_pickled():
    lock = threading.Lock()

    def guarded(x, y, k, log, trouble):
        with lock:
            return 0.0

    with pytest.raises(ArgumentError, match=r"the workflow.*guarded.*lock.*workers=1"):
        tune_grid(shifted(fit=guarded), FOLDS, grid=GRID, workers=2)


@pytest.mark.parametrize("workers", [0, -1, 1.5, True, "all", None, ThreadPoolExecutor])
def test_bad_workers_are_refused(workers):
    with pytest.raises(ArgumentError, match="`workers` must be"):
        fit_resamples(shifted(k=1), FOLDS, workers=workers)


def test_warm_workers_see_changes_to_a_users_module(tmp_path, monkeypatch):
    (tmp_path / "my_helpers.py").write_text("SIZE = 1\ndef size(split):\n    return SIZE\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_helpers", raising=False)
    helpers = importlib.import_module("my_helpers")
    for size in (1, 2):
        helpers.SIZE = size
        for fn in (helpers.size, lambda split: helpers.size(split)):
            assert map_splits(FOLDS, fn, workers=2)["value"].to_list() == [size] * 3


def test_warm_workers_import_an_edited_module_again(tmp_path, monkeypatch):
    def size(split):
        from edited import SIZE

        return SIZE

    monkeypatch.syspath_prepend(tmp_path)
    for written in (1, 22):
        (tmp_path / "edited.py").write_text(f"SIZE = {written}")
        assert map_splits(FOLDS, size, workers=2)["value"].to_list() == [written] * 3


def test_workers_share_the_cores_and_the_callers_limits_are_restored():
    def threads(split):
        pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
        return max(available_threads(), pl.thread_pool_size(), *pools)

    before = threadpoolctl.threadpool_info()
    assert map_splits(FOLDS, threads, workers=2)["value"].max() <= max(usable_cores() // 2, 1)
    map_splits(FOLDS, threads, workers=1)
    assert threadpoolctl.threadpool_info() == before


def test_map_splits_passes_on_errors_and_warnings_from_workers():
    with pytest.raises(ZeroDivisionError, match="too many") as caught:
        map_splits(FOLDS, lambda split: split.id == "Fold2" and misbehave("raise"), workers=2)
    assert "Fold2" in caught.value.__notes__[0]
    assert "in misbehave" in caught.value.__notes__[1]
    with pytest.warns(UserWarning, match="mind the gap"):
        map_splits(FOLDS, lambda split: warnings.warn("mind the gap", stacklevel=1), workers=2)


def test_a_nested_run_is_the_same_on_workers_and_has_one_bar(capsys):
    def nested(**control):
        return nested_cv(shifted(), FOLDS, inside=vfold_cv(v=2), grid=GRID, metrics=mae, **control)

    expected = nested(workers=1)
    assert capsys.readouterr().err == ""
    with ThreadPoolExecutor(4) as pool:
        for workers in (2, pool):
            result = nested(workers=workers, progress=True)
            assert result == expected
            assert collect_inner(result).equals(collect_inner(expected))
            shown = capsys.readouterr().err
            assert "3/3" in shown
            assert shown.count("\n") == 1


@pytest.mark.parametrize("progress", [None, False])
def test_a_long_run_shows_a_bar_in_a_terminal_unless_told_not_to(progress, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("foldwise.evaluate.running.progress._A_MOMENT", 0)
    shown = []

    def has_bar():
        shown.append(capsys.readouterr().err)
        return "/3" in "".join(shown)

    map_splits(FOLDS, lambda s: progress is False or wait_for(has_bar), progress=progress)
    assert has_bar() == (progress is None)
