"""Every feature through each way of calling it, with a check that the answers are equal.

    python -m tests.benchmarks.interfaces [--cpu] [part of a feature's name ...]

Times are of the direct call on polars. The other columns are ratios to them, small / large.
"""

import argparse
import functools
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from foldwise import *
from tests.benchmarks.features import FEATURES
from tests.benchmarks.timing import print_table, seconds_text

SMALL, SECONDS_EACH, MOST_REPEATS = 300, 0.1, 15
WAYS = ("`>>`", "pandas", "`as_sklearn`", "`as_sklearn`, pandas")


@functools.lru_cache(maxsize=4)
def frames(data, height):
    frame = data(height)
    return frame, frame.to_pandas()


def ways_to_call(feature, height):
    """The direct call on polars, and then one function for each of `WAYS` that applies."""
    polars, pandas = frames(feature.data, height)
    call = feature.call(polars)
    twins = [feature.twin(frame) for frame in (polars, pandas)] if feature.twin else []
    return [call.run, lambda: call.run(piped=True), feature.call(pandas).run, *twins]


def comparable(value, data):
    """A frame that stands for an answer. A fit is known by what it predicts."""
    match value:
        case FittedWorkflow():
            return predict(value, data.head(20))
        case PreppedRecipe():
            return bake(value, data.head(20))
        case Split():
            return pl.DataFrame({"row": value.assessment_rows})
        case Resamples():
            return comparable(value[-1], data)
        case Path():
            return comparable(read_results(value), data)
        case DryRun():
            return pl.DataFrame({"work": [str(value.work)]})
        case Result() | ResultSet() | pl.DataFrame():
            return pl.DataFrame(value)
    return pl.DataFrame({"text": [repr(value)]})


def check_equal(answer, expected, data):
    expected = comparable(expected, data)
    if isinstance(answer, np.ndarray):  # scikit-learn's predictions, or its scores
        column = expected.get_column(".estimate", default=expected.to_series())
        np.testing.assert_allclose(answer, column, rtol=1e-6)
    else:
        assert_frame_equal(comparable(answer, data), expected, rel_tol=1e-9)


def timed(run, clock):
    """The median time of as many runs as fit the budget, and the answer."""
    times = []
    while sum(times) < SECONDS_EACH and len(times) < MOST_REPEATS:
        start, answer = clock(), run()
        times.append(clock() - start)
    return statistics.median(times), answer


def seconds_by_way(feature, height, clock):
    runs = ways_to_call(feature, height)
    runs[0]()  # Imports and the first touch of memory are paid here.
    seconds, answers = zip(*(timed(run, clock) for run in runs), strict=True)
    for answer in answers[1:]:
        check_equal(answer, answers[0], frames(feature.data, height)[0])
    return seconds


def row(name, clock):
    feature = FEATURES[name]
    small, large = (seconds_by_way(feature, n, clock) for n in (SMALL, feature.large))
    ratios = [f"{s / small[0]:.1f} / {b / large[0]:.1f}" for s, b in zip(small, large, strict=True)]
    times = f"{seconds_text(small[0])} / {seconds_text(large[0])}"
    return name, f"{SMALL} / {feature.large:,}", times, *(ratios[1:] + [""] * 2)[: len(WAYS)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", default=[""], help="parts of the names to run")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    given = parser.parse_args()
    names = [name for name in FEATURES if any(part in name for part in given.features)]
    if not names:
        parser.error(f"no such feature; there are {', '.join(FEATURES)}")
    clock = time.process_time if given.cpu else time.perf_counter
    with warnings.catch_warnings(action="ignore"):
        print_table(["Feature", "Rows", "Direct", *WAYS], (row(name, clock) for name in names))


if __name__ == "__main__":
    main()
