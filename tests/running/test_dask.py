import os
import signal
from concurrent.futures import CancelledError

import polars as pl
import pytest

from foldwise import *
from tests.running.models import *

distributed = pytest.importorskip("distributed")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::foldwise.FoldwiseWarning")]


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=PATIENCE)
    return cluster


def tuned(wf, splits=FOLDS, **control):
    return tune_grid(wf, splits, grid=GRID, metrics=mae, save_pred=True, **control)


def test_a_cluster_gives_the_serial_answers_and_gets_the_data_once(client, tmp_path, monkeypatch):
    def search(**control):
        return tune_bayes(shifted(tmp_path), FOLDS, initial=3, iter=2, metrics=mae, **control)

    scatter, sizes = client.scatter, []
    monkeypatch.setattr(
        client, "scatter", lambda x, **kw: sizes.append(x[0].count(b"qsec")) or scatter(x, **kw)
    )
    result = search(workers=client)
    assert os.getpid() not in pids(tmp_path)
    assert len(sizes) > 2
    assert sum(map(bool, sizes)) == 1
    assert result == search(workers=1)
    assert map_splits(FOLDS, lambda s: s.sizes[1], workers=client)["value"].sum() == CARS.height


def test_nested_runs_and_a_store_work_on_a_cluster(client, tmp_path):
    for splits in (FOLDS, FOLDS[:1]):
        options = {"inside": vfold_cv(v=2), "grid": GRID, "metrics": mae}
        result = nested_cv(
            shifted(), splits, workers=client, store=tmp_path / str(len(splits)), **options
        )
        assert result == nested_cv(shifted(), splits, **options)


def dying(x, y, k, log, trouble):
    """The first `trouble` workers to come to k=2 are killed."""
    if k == 2 and len(marks(log)) < trouble:
        mark(log, "killed")
        os.kill(os.getpid(), signal.SIGKILL)
    return y.mean() + k


@pytest.mark.parametrize("deaths", [1, 3])
def test_workers_killed_mid_run_change_nothing(client, tmp_path, deaths):
    result, serial = tuned(shifted(tmp_path, deaths, fit=dying), workers=client), tuned(shifted())
    assert len(marks(tmp_path)) >= deaths
    assert result == serial
    assert collect_predictions(result).equals(collect_predictions(serial))


def test_a_fit_that_kills_every_worker_is_a_row(client):
    result = tuned(shifted(trouble="exit"), FOLDS[:1], workers=client)
    others = pl.col("k") != 2
    assert result.filter(others).equals(tuned(shifted(), FOLDS[:1]).filter(others))
    assert collect_notes(result).select("location", "type").rows() == [("worker", "error")]


def test_a_result_that_dies_with_its_worker_is_computed_again(client, monkeypatch):
    gather, losses = client._gather, [CancelledError()]

    async def losing(*args, **kwargs):
        """What Dask does when a finished task and its data are gone before it is fetched."""
        if losses:
            raise losses.pop()
        return await gather(*args, **kwargs)

    monkeypatch.setattr(client, "_gather", losing)
    assert tuned(shifted(), workers=client) == tuned(shifted())
    assert not losses
