"""Timing rivals side by side."""

import statistics
import time
import warnings
from typing import NamedTuple

MOST_REPEATS = 7


class Timing(NamedTuple):
    seconds: float
    score: float
    how: str = ""

    def __str__(self):
        return f"{seconds_text(self.seconds)} ({self.score:.5g})"


def seconds_text(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def once(run):
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        score = run()
        return time.perf_counter() - start, score


def median(run, budget, first=None, how=""):
    """The median of repeated runs: as many as fit in `budget` seconds, and at least one."""
    seconds, score = first or once(run)
    times = [seconds]
    while len(times) < MOST_REPEATS and sum(times) + min(times) < budget:
        times.append(once(run)[0])
    return Timing(statistics.median(times), score, how)


def print_table(header, rows):
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
