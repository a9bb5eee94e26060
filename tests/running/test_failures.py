import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import attrs
import polars as pl
import psutil
import pytest

from foldwise import *
from foldwise.core.protocols import Model
from foldwise.core.tuning import Tune
from tests.running.models import *

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.FoldwiseWarning")
slow = pytest.mark.slow
ONE = FOLDS[:1]
# Long enough for a trivial fit on a busy machine.
TIMEOUT = 2


def tuned(wf, splits=ONE, **control):
    return tune_grid(wf, splits, grid=GRID, metrics=mae, **control)


def assert_only_two_failed(result, splits=ONE):
    healthy = tuned(shifted(), splits, workers=1)
    assert result.filter(pl.col("k") != 2).equals(healthy.filter(pl.col("k") != 2))
    assert result.filter(k=2)[".estimate"].is_null().all()


@pytest.mark.parametrize(
    ("trouble", "text", "traced"),
    [
        ("abort", "signal 6", True),
        pytest.param("exit", "code 3", False, marks=slow),
        pytest.param("sys.exit", "code 4", True, marks=slow),
        pytest.param("kill", "memory runs out", False, marks=slow),
    ],
)
def test_a_worker_that_dies_is_a_note(trouble, text, traced):
    with pytest.warns(FoldwiseWarning, match="1 of 3 fits failed"):
        result = tuned(shifted(trouble=trouble), workers=2)
    assert_only_two_failed(result)
    (note,) = collect_notes(result).iter_rows(named=True)
    assert (note["id"], note["location"], note["type"]) == ("Fold1", "model custom_model", "error")
    assert text in note["note"]
    assert ("in misbehave" in note["trace"]) == traced


def test_a_fit_past_the_timeout_is_killed_and_the_fallback_is_scored(tmp_path):
    wf = shifted(tmp_path, "hang")
    result = tuned(wf, workers=2, timeout=TIMEOUT, fallback=null_model())
    assert result[".fallback"].to_list() == [False, True, False]
    null = fit_resamples(workflow("mpg ~ wt", null_model()), ONE, metrics=mae)
    assert result[".estimate"][1] == null[".estimate"][0]
    (note,) = collect_notes(result).iter_rows(named=True)
    assert "TimeoutError" in note["note"]
    assert "in misbehave" in note["trace"]
    assert not any(psutil.pid_exists(pid) for pid, k in marks(tmp_path) if k == "2")


def test_a_timeout_is_refused_for_an_executor():
    with ThreadPoolExecutor(2) as pool, pytest.raises(ArgumentError, match="`timeout` stops"):
        tuned(shifted(), workers=pool, timeout=1)


@slow
def test_the_first_import_of_an_engine_does_not_count_towards_the_timeout(tmp_path):
    for i in range(30):
        (tmp_path / f"part{i}.py").write_text("import time\ntime.sleep(0.04)\n" * 3)
    source = """
        def importing(x, y):
            for i in range(30):
                __import__(f"part{i}")
            return 0.0
        wf = recipe("mpg ~ wt") >> custom_model(importing, repeat)
        print(collect_notes(fit_resamples(wf, FOLDS[0], metrics=mae, timeout=3)).height)
        """
    assert run_script(tmp_path, source) == "0"


@attrs.frozen
class Together(Model):
    """All values of `k` are one family, whose shared fit dies if 2 is among them."""

    k: int | Tune

    def bind(self, binder):
        return Together(binder.fill(self.k, "k", "together"))

    def modes(self):
        return frozenset({"regression"})

    def family(self):
        return "all"

    def fit_rows(self, rows):
        return custom_model(learn, repeat, k=self.k, trouble="exit").fit_rows(rows)

    def fit_family(self, members, rows):
        return [member.fit_rows(rows) for member in members]


def test_the_rest_of_a_family_survives_the_member_that_kills_it():
    assert_only_two_failed(tuned(recipe("mpg ~ wt") >> Together(tune(1, 9)), workers=2))


@slow
def test_a_step_that_kills_its_worker_is_named_and_the_fallback_goes_without_it():
    wf = recipe("mpg ~ wt") >> step_mutate(z=lambda train: misbehave("exit")) >> shifted().model
    result = tuned(wf, workers=2, fallback=null_model())
    assert result[".fallback"].all()
    assert set(collect_notes(result)["location"]) == {"step_mutate (step 1)"}


@slow
def test_a_metric_that_kills_its_worker_costs_only_its_candidate():
    shift = analysis(FOLDS[0])["mpg"].mean() + 2

    def fragile(truth, estimate):
        return misbehave("exit") if abs(estimate[0] - shift) < 1e-9 else 1.0

    metric = new_metric(fragile, kind="numeric", direction="minimize")
    result = tune_grid(shifted(), ONE, grid=GRID, metrics=metric, workers=2)
    assert result[".estimate"].to_list() == [1.0, None, 1.0]
    assert collect_notes(result)["location"].to_list() == ["metric fragile"]


@pytest.mark.parametrize(
    ("trouble", "control"), [("exit", {}), pytest.param("hang", {"timeout": TIMEOUT}, marks=slow)]
)
def test_in_a_nested_run_only_the_inner_fit_is_lost(trouble, control):
    def nested(trouble, **control):
        options = {"inside": initial_split(), "grid": GRID, "metrics": mae}
        return nested_cv(shifted(trouble=trouble), ONE, fallback=shifted(k=9), **options, **control)

    result, expected = nested(trouble, workers=2, **control), nested("raise", workers=1)
    assert result == expected
    assert collect_inner(result).equals(collect_inner(expected))
    assert collect_inner(result)[".fallback"].to_list() == [False, True, False]


@slow
def test_own_workers_finish_what_a_broken_executor_could_not():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_only_two_failed(tuned(shifted(trouble="exit"), FOLDS, workers=pool), FOLDS)


class Awkward(Exception):
    def __init__(self, what, why):
        super().__init__(f"{what} because {why}")
        self.lock = threading.Lock()


def test_if_every_fit_fails_the_first_cause_is_raised_even_if_it_cannot_be_pickled():
    def failing(x, y, k, log, trouble):
        raise Awkward(k, "it is")

    with pytest.raises(Awkward, match="1 because it is") as caught:
        tuned(shifted(fit=failing), workers=2)
    assert "in failing" in caught.value.__notes__[0]


def test_replay_returns_the_fit_or_raises_the_original_error():
    result = tuned(shifted(trouble="raise"), FOLDS, workers=2, fallback=null_model())
    good, bad = result.filter(id="Fold2", k=3), result.filter(id="Fold2", k=2)
    scored = augment(replay(result, id="Fold2", config=good[".config"][0]), assessment(FOLDS[1]))
    assert mae(scored, "mpg", ".pred")[".estimate"][0] == good[".estimate"][0]
    with pytest.raises(ZeroDivisionError) as caught:
        replay(result, id="Fold2", config=bad[".config"][0])
    assert caught.traceback[-1].locals == {"how": "raise"}
    with pytest.raises(ArgumentError, match="needs `config=`"):
        replay(result, id="Fold2")
    with pytest.raises(ArgumentError, match="Did you mean 'Fold"):
        replay(result, id="Fold7")


@pytest.mark.parametrize("workers", [1, "auto"])
def test_an_interrupt_keeps_what_had_finished(workers):
    with pytest.raises(KeyboardInterrupt, match=r"sys\.last_value\.partial") as caught:
        tuned(shifted(trouble="interrupt"), workers=workers)
    finished = caught.value.partial.filter(k=1)
    assert finished.equals(tuned(shifted()).filter(k=1))
    assert 1 in collect_metrics(caught.value.partial)["k"]


def test_an_interrupt_before_anything_finished_gives_an_empty_result():
    with pytest.raises(KeyboardInterrupt) as caught:
        fit_resamples(shifted(trouble="interrupt", k=2), FOLDS)
    assert collect_metrics(caught.value.partial).is_empty()
    assert "3 splits" in repr(caught.value.partial)


def test_an_interrupted_nested_run_gives_the_outer_result():
    fits = []

    def tiring(x, y, k, log, trouble):
        fits.append(k)
        return misbehave("interrupt") if len(fits) == 10 else float(k)

    with pytest.raises(KeyboardInterrupt) as caught:
        nested_cv(shifted(fit=tiring), FOLDS, inside=vfold_cv(v=2), grid=GRID, metrics=mae)
    assert caught.value.partial.about.nested
    assert caught.value.partial["id"].to_list() == ["Fold1"]
    assert str(caught.value).count("sys.last_value") == 1


HANGING = """
    def hanging(split):
        if split.id != "Fold1":
            mark("log", "hanging")
            misbehave("hang")
        return 1

    try:
        map_splits(FOLDS, hanging, workers=2)
    except KeyboardInterrupt as interrupt:
        import psutil
        print(interrupt.partial.rows(), any(map(psutil.pid_exists, pids("log"))))
    """


def hung(folder):
    process = start_script(folder, HANGING, start_new_session=True)
    wait_for(lambda: len(marks(folder / "log")) == 2)
    return process


def test_ctrl_c_stops_the_workers(tmp_path):
    process = hung(tmp_path)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=PATIENCE) == ("[('Fold1', 1)] False\n", "")


@slow
def test_workers_do_not_outlive_a_caller_that_is_killed(tmp_path):
    process = hung(tmp_path)
    workers = [psutil.Process(pid) for pid in pids(tmp_path / "log")]
    process.kill()
    process.communicate(timeout=PATIENCE)
    wait_for(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
