"""The cost of one task on a local Dask cluster: `python tests/benchmarks/dask_overhead.py`."""

import statistics
import time

from distributed import Client, LocalCluster

from foldwise import *

SPLITS, REPEATS = 50, 5
# Long enough that each split is a task of its own.
WORK = 0.03


def working(split):
    time.sleep(WORK)
    return 0


def seconds(splits, workers):
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        map_splits(splits, working, workers=workers, progress=False)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    splits = bootstraps(datasets.ames(), times=SPLITS)
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        one, many = seconds(splits[:1], client), seconds(splits, client)
    serial = seconds(splits, 1) / SPLITS
    per_task = (many - one) / (SPLITS - 1) - serial
    print(f"Overhead per task: {per_task * 1000:.1f} ms")
    print(f"Sending the ames data, once a run: {(one - serial - per_task) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
