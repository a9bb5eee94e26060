import contextvars
import threading

import numpy as np
import polars as pl
import pytest

from foldwise import *
from foldwise.core.threads import THREAD_SHARE, available_threads, on_threads


def with_threads(count, run):
    context = contextvars.copy_context()
    context.run(THREAD_SHARE.set, count)
    return context.run(run)


def test_threads_keep_the_order_and_the_callers_context_and_start_no_more():
    def work(item):
        return item, np.geterr()["divide"], available_threads(), threading.current_thread()

    with np.errstate(divide="raise"):
        items, settings, shares, threads = zip(*on_threads(work, range(20), 3), strict=True)
    assert items == tuple(range(20))
    assert set(settings) == {"raise"} and set(shares) == {1}
    assert threading.main_thread() not in threads


@pytest.mark.parametrize("gap", [1.0, 1e-5], ids=["cholesky", "qr"])
def test_a_long_regression_is_the_same_on_any_number_of_threads(gap):
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(250_000, 8)), rng.integers(3, size=250_000)
    x[:, 1] = x[:, 0] + gap * x[:, 1]
    y = x.sum(axis=1) + group + rng.normal(size=len(x))
    data = pl.DataFrame(x, orient="row").with_columns(g=pl.Series(group).cast(pl.String), y=y)
    split = initial_time_split(data, prop=0.9)

    def estimates():
        return tidy(fit(workflow("y ~ .", linear_reg()), split))["estimate"].to_numpy()

    design = np.column_stack([np.ones(len(x)), x, group == 1, group == 2])[split.analysis_rows]
    alone = with_threads(1, estimates)
    np.testing.assert_array_equal(with_threads(3, estimates), alone)
    np.testing.assert_allclose(alone, np.linalg.lstsq(design, y[split.analysis_rows])[0], 1e-7)
