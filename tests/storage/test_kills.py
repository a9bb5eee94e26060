import random
import time

import polars as pl
import pytest

from tests.running.models import PATIENCE, start_script, wait_for
from tests.storage import searches

KILLS = 100
SOURCE = """
    from tests.storage.searches import KINDS
    KINDS[sys.argv[1]](store=sys.argv[2], workers=int(sys.argv[3]))
    """


def cells_in(store):
    return sum(pl.read_parquet(file).height for file in store.glob("*/cells-*.parquet"))


def files_in(store):
    return len(list(store.glob("*/*")))


def kill_at_random(process, store, most_files, draw):
    """Some way into the run by its files, however busy the machine, and then at any instant."""
    target = draw.randrange(most_files)
    wait_for(lambda: (store.exists() and files_in(store) >= target) or process.poll() is not None)
    time.sleep(draw.uniform(0, 0.01))
    process.kill()
    process.communicate(timeout=PATIENCE)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::foldwise.FoldwiseWarning")
@pytest.mark.parametrize("kind", searches.KINDS)
def test_a_run_killed_at_a_random_moment_resumes_to_the_unbroken_result(kind, tmp_path):
    run, draw, whole = searches.KINDS[kind], random.Random(kind), tmp_path / "whole"
    unbroken = run(workers=1)
    run(workers=1, store=whole)
    rounds, midway = KILLS // len(searches.KINDS), 0
    for i in range(rounds):
        store = tmp_path / f"store{i}"
        process = start_script(tmp_path, SOURCE, kind, store, 2 if i % 5 == 0 else 1)
        kill_at_random(process, store, files_in(whole), draw)
        midway += 0 < cells_in(store) < cells_in(whole)
        resumed = run(workers=1, store=store)
        for name, frame in unbroken.parts().items():
            assert name == "cells" or frame.equals(resumed.part(name))
        # Nothing that had been stored was computed again.
        assert cells_in(store) == cells_in(whole)
    assert midway >= rounds // 3
