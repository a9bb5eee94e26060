import errno
import importlib
import json
import os
import resource
import signal
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from foldwise import *
from foldwise.evaluate.cells import Cell
from foldwise.evaluate.running.work import Unit
from foldwise.evaluate.storage import store
from foldwise.evaluate.storage.keys import Keys, NoKey
from tests.running.models import *

pytestmark = pytest.mark.filterwarnings("ignore:.*collect_notes:foldwise.FoldwiseWarning")


@pytest.fixture
def run(tmp_path):
    """Tunes with a store, and gives the result and how many fits that took."""

    def run(splits=FOLDS, wf=None, function=tune_grid, **options):
        log, before = tmp_path / "log", len(marks(tmp_path / "log"))
        options = {"grid": GRID, "metrics": mae, "workers": 1} | options
        result = function(wf or shifted(log), splits, store=tmp_path / "store", **options)
        return result, len(marks(log)) - before

    return run


def stored_files(tmp_path):
    return sorted((tmp_path / "store").glob("*/cells-*.parquet"))


def test_the_same_call_computes_nothing_and_a_wider_grid_only_what_is_new(run):
    first, fits = run(workers=2)
    assert fits == 9
    assert run() == (first, 0)
    wider, fits = run(grid={"k": [4, 3, 2, 1]})
    assert fits == 3
    assert wider == tune_grid(shifted(), FOLDS, grid={"k": [4, 3, 2, 1]}, metrics=mae)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"version": "2"},
        {"metrics": rmse},
        {"splits": vfold_cv(CARS, v=3, seed=1)},
        {"splits": vfold_cv(CARS.with_columns(pl.col("wt").shift(fill_value=1.0)), v=3)},
        {"extract": extract_fit_engine},
        {"save_pred": True},
    ],
    ids=lambda change: next(iter(change)),
)
def test_what_can_change_a_result_is_computed_again(run, change):
    run()
    assert run(**change)[1] == 9


def test_predictions_notes_and_scales_come_back(tmp_path):
    penguins = vfold_cv(datasets.penguins().drop_nulls(), v=2)
    for wf, splits in [
        (recipe("species ~ .") >> nearest_neighbor(neighbors=500), penguins),
        (recipe("mpg ~ wt") >> step_log("mpg", undo=False) >> linear_reg(), FOLDS),
    ]:
        first, second = (fit_resamples(wf, splits, store=tmp_path) for _ in range(2))
        # The timings are the same too, so nothing was fitted again.
        assert all(frame.equals(second.part(name)) for name, frame in first.parts().items())
        lean = fit_resamples(wf, splits, store=tmp_path, save_pred=False)
        assert lean.cells.equals(first.cells)
        assert lean.part("predictions") is None


def failing_while(x, y, k, log, trouble):
    return learn(x, y, k, log, "raise" if Path(trouble).exists() else None)


@pytest.mark.parametrize(
    ("options", "fits"),
    [
        ({}, 3),
        ({"fallback": null_model()}, 3),
        # Two inner fits and the final one, in each outer split.
        ({"function": nested_cv, "inside": vfold_cv(v=2)}, 9),
    ],
)
def test_failed_cells_are_tried_again(run, tmp_path, options, fits):
    flag = tmp_path / "broken"
    wf = shifted(tmp_path / "log", str(flag), fit=failing_while)
    flag.touch()
    run(wf=wf, **options)
    flag.unlink()
    result, count = run(wf=wf, **options)
    assert count == fits
    assert collect_notes(result).is_empty()
    again, count = run(wf=wf, **options)
    assert (again, count) == (result, 0)


def test_a_nested_run_reuses_inner_cells_written_by_workers(run):
    options = {"function": nested_cv, "inside": vfold_cv(v=2)}
    first, _ = run(workers=2, **options)
    again, fits = run(**options)
    assert (again, fits) == (first, 0)
    assert collect_inner(again).equals(collect_inner(first))
    assert run(grid={"k": [1, 2, 3, 4]}, **options)[1] == 3 * (2 + 1)


def test_an_adaptive_search_resumes(run):
    def search(wf, splits, grid, **options):
        return tune_bayes(wf, splits, initial=3, iter=grid, **options)

    _, shorter = run(function=search, grid=1)
    result, more = run(function=search, grid=3)
    assert result == tune_bayes(shifted(), FOLDS, initial=3, iter=3, metrics=mae)
    assert 0 < more == result.height - shorter


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[::-1]])
def test_a_damaged_file_is_computed_again(run, tmp_path, damage):
    first, _ = run()
    file = stored_files(tmp_path)[0]
    lost = pl.read_parquet(file).height
    for path in (file, tmp_path / "store" / "store.json"):
        path.write_bytes(damage(path.read_bytes()))
    assert run() == (first, lost)
    assert run() == (first, 0)


def test_a_newer_store_is_refused_by_name(run, tmp_path):
    run()
    manifest = {"format": "foldwise-store", "format_version": 7}
    (tmp_path / "store" / "store.json").write_text(json.dumps(manifest))
    with pytest.raises(StoreError, match=r"version 7 .* up to version 1"):
        run()


@pytest.mark.parametrize("nested", [False, True])
def test_a_full_disk_is_an_error_with_the_partial_result(run, tmp_path, nested):
    """A limit on the size of files makes real writes fail, as a full disk does."""
    options = {"function": nested_cv, "fallback": null_model()} if nested else {}
    run(FOLDS[:1], **options)
    before, limits = stored_files(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        with pytest.raises(StoreError) as caught:
            run(**options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.strerror(errno.EFBIG) in str(caught.value)
    assert "`.partial`" in str(caught.value)
    assert caught.value.partial.filter(id="Fold1").equals(run(FOLDS[:1], **options)[0].frame)
    assert stored_files(tmp_path) == before
    assert not list(tmp_path.glob("store/*/.*"))


def test_what_has_no_key_is_computed_every_time(run, tmp_path):
    lock = threading.Lock()

    def guarded(x, y, k, log, trouble):
        with lock:
            return learn(x, y, k, log)

    for _ in range(2):
        with pytest.warns(FoldwiseWarning, match="cannot tell when this workflow has changed"):
            assert run(wf=shifted(tmp_path / "log", fit=guarded))[1] == 9


KILLED = """
    import polars as pl
    import polars.selectors as cs

    def fragile(x, y, k, log, trouble):
        if len(marks(log)) == int(Path("last").read_text()):
            misbehave("kill")
        return learn(x, y, k, log)

    wf = shifted("log", fit=fragile)
    wf = workflow(wf.recipe >> step_mutate(z=pl.col("wt") * 2) >> step_zv(cs.numeric()), wf.model)
    result = tune_grid(wf, FOLDS, grid=GRID, metrics=mae, store="store", workers=1)
    print(result == tune_grid(shifted(), FOLDS, grid=GRID, metrics=mae))
    """


def test_a_new_process_resumes_after_kill_9(tmp_path, monkeypatch):
    (tmp_path / "last").write_text("5")
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    process = start_script(tmp_path, KILLED)
    process.communicate(timeout=PATIENCE)
    assert process.returncode == -signal.SIGKILL
    kept = sum(pl.read_parquet(file).height for file in stored_files(tmp_path))
    (tmp_path / "last").write_text("-1")
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    assert run_script(tmp_path, KILLED) == "True"
    assert kept == 5
    assert len(marks(tmp_path / "log")) == 9


ABORTED = """
    wf, workers = shifted("log", trouble="abort"), int(sys.argv[1]) or "auto"
    grid = {"k": [int(k) for k in sys.argv[2:]]}
    tune_grid(wf, FOLDS, grid=grid, metrics=mae, store="store", workers=workers)
    """


def test_a_fit_that_aborts_the_caller_loses_no_finished_cell(tmp_path):
    process = start_script(tmp_path, ABORTED, 0, 1, 2)
    process.communicate(timeout=PATIENCE)
    assert process.returncode == -signal.SIGABRT
    assert stored_files(tmp_path)
    # First without the abort: a worker that dies has its last few milliseconds of fits redone.
    run_script(tmp_path, ABORTED, 2, 1)
    run_script(tmp_path, ABORTED, 2, 1, 2)
    assert [k for _, k in marks(tmp_path / "log")].count("1") == len(FOLDS)


def test_a_dear_cell_is_written_at_once_however_soon_after_the_last(monkeypatch):
    monkeypatch.setattr(store, "_PROMPT_WRITES", 0)
    written, units = [], [Unit(split, ((0,),)) for split in range(3)]
    shelf = SimpleNamespace(write=written.extend)
    writer = store._Writer(shelf, {(split, 0): str(split) for split in range(3)}, units)

    for split in range(3):
        writer.add(Cell(split, 0, np.zeros(1), seconds=60.0))
        assert len(written) == split + 1


def test_two_processes_share_a_folder(run, tmp_path):
    wf, store, log = shifted(tmp_path / "log"), tmp_path / "store", tmp_path / "met"

    def together(split):
        mark(log, "here")
        wait_for(lambda: len(pids(log)) == 2)
        return tune_grid(wf, FOLDS, grid=GRID, metrics=mae, store=store).frame

    results = map_splits(FOLDS[:2], lambda split: {"frame": together(split)}, workers=2)["frame"]
    again, fits = run()
    assert fits == 0
    assert all(frame.equals(again.frame) for frame in results)


def key(value):
    return Keys().of(value)


def defined(source, **names):
    scope = {"__name__": "__main__", "np": np, **names}
    exec(source, scope)
    return scope["f"]


@pytest.mark.parametrize(
    "source",
    [
        "def f(x): return x + {}",
        "def f(x, k={}): return x + k",
        "def f(x, *, k={}): return x + k",
        "K = {}\ndef f(x): return [K for _ in x]",
        "K = dict(a=[np.array([{}])])\ndef f(x): return K",
        "def g(): return {} + f()\ndef f(): return g()",
        "f = (lambda k: lambda x: x + k)({})",
        "import functools\nf = functools.partial(max, {})",
        "import functools\n@functools.cache\ndef g(): return {}\ndef f(): return g()",
        "@np.errstate(all='ignore')\ndef f(x): return {}",
        "class A:\n k = {}\nclass B(A): pass\ndef f(): return B.k",
        "class A:\n @property\n def k(self): return {}\nf = A()",
        "class A:\n def go(self): return self.k\na = A()\na.k = {}\nf = a.go",
        "import dataclasses\n@dataclasses.dataclass\nclass A:\n k: int = {}\ndef f(): return A()",
        "import enum\nclass A(enum.Enum):\n k = {}\ndef f(): return A.k",
        "def f(): return f.k\nf.k = {}",
        "K = {}\ndef f(): return globals()['K']",
        "K = {}\ndef f(): return eval('K')",
        "f = np.random.default_rng({})",
        "f = np.vectorize(lambda x: x + {})",
        "from sklearn.linear_model import Ridge\nf = Ridge(alpha={})",
        "import polars as pl\nf = pl.col('x') + {}",
        "import pandas as pd\nf = pd.DataFrame(dict(x=[{}], y=['a']))",
        "from foldwise import *\nf = new_metric(lambda t, e: {}, kind='numeric', direction='zero')",
    ],
)
def test_a_key_follows_all_that_code_refers_to(source):
    def key_or_none(k):
        try:
            return key(defined(source.format(k)))
        except NoKey:
            assert "eval" in source or "globals" in source

    assert key_or_none(1) == key_or_none(1)
    assert key_or_none(1) is None or key_or_none(1) != key_or_none(2)


@pytest.mark.parametrize(
    "source",
    ["import kept\ndef f(): return kept.g()", "def f():\n from kept import g\n return g()"],
)
def test_a_key_follows_the_users_modules(source, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    text = "import numpy\nK = 1\n@numpy.errstate(all='ignore')\ndef g():\n    return K\n"
    (tmp_path / "kept.py").write_text(text)
    importlib.import_module("kept")
    keys = [key(defined(source))]
    sys.modules["kept"].K = 2
    keys.append(key(defined(source)))
    (tmp_path / "kept.py").write_text(text + "# edited")
    keys.append(key(defined(source)))
    del sys.modules["kept"]
    assert len(set(keys)) == 3


def test_a_python_function_inside_an_expression_has_no_key():
    with pytest.raises(NoKey):
        key(pl.col("x").map_elements(abs, return_dtype=pl.Float64))


def test_a_frame_is_keyed_by_its_values():
    def frame(*values, dtype=None):
        return pl.DataFrame({"x": pl.Series(values, dtype=dtype)})

    different = [
        frame("ab", "c"), frame("a", "bc"), frame("a", None, "bc"), frame("a", "bc", None),
        frame("a", dtype=pl.Enum(["a", "b"])), frame("a", dtype=pl.Enum(["b", "a"])),
        frame(1, 2), frame(1.0, 2.0), frame(2, 1), frame(True), frame(False), frame([1]),
        frame([2]),
        frame(1, 2).rename({"x": "y"}), frame(None, dtype=pl.String), frame(None),
    ]  # fmt: skip
    assert len(set(map(key, different))) == len(different)
    for dtype in (pl.String, pl.Categorical):
        pieces = [frame("b", dtype=dtype), frame(None, "a", dtype=dtype)]
        assert key(pl.concat(pieces, rechunk=False)) == key(frame("b", None, "a", dtype=dtype))
