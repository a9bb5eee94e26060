"""Against values from rsample 1.3.2, written by rsample.R."""

import json
import math
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import foldwise
from foldwise import *

R = json.loads(Path(__file__).with_name("rsample.json").read_text())
START = datetime(2021, 3, 27, 19, tzinfo=UTC)
SERIES = pl.DataFrame(
    {
        "n": R["n"],
        "day": [date(2019, 11, 25) + timedelta(days=11 * n) for n in R["n"]],
        "moment": [START + timedelta(seconds=9000 * n) for n in R["n"]],
    }
).with_columns(pl.col("moment").dt.convert_time_zone("Europe/Paris"))

pytestmark = pytest.mark.filterwarnings("ignore::foldwise.FoldwiseWarning")


def bounds(rows):
    return [rows[0], rows[-1] + 1] if len(rows) else [0, 0]


@pytest.mark.parametrize("case", R["windows"], ids=lambda case: case["scheme"])
def test_windows(case):
    args = {name: math.inf if value == "Inf" else value for name, value in case["args"].items()}
    scheme = getattr(foldwise, case["scheme"])(**args)
    expected = np.reshape(case["bounds"], (-1, 4)).tolist()
    # With no end to the window, rsample also gives splits from the last rows, which hold out none.
    while args["assess_stop"] == math.inf and expected and expected[-1][3] == 0:
        expected.pop()
    if not any(window[3] for window in expected):
        with pytest.raises(DataError, match="no window"):
            scheme(SERIES)
        return
    got = [bounds(s.analysis_rows) + bounds(s.assessment_rows) for s in scheme(SERIES)]
    assert got == expected


def means(split):
    data = analysis(split).select("wt", "hp")
    errors = [column.std() / math.sqrt(data.height) for column in data]
    return pl.DataFrame({"term": data.columns, "estimate": data.mean().row(0), "std.error": errors})


@pytest.fixture(scope="module")
def boots():
    cars = datasets.mtcars()
    draws = np.reshape([pow(48271, i, 2147483647) % 32 for i in range(1, 6401)], (200, 32))
    return manual_rset([*(make_splits(cars, rows) for rows in draws), *apparent(cars)])


@pytest.mark.parametrize("method", ["pctl", "t", "bca"])
def test_intervals(boots, method):
    extra = {"resamples": boots, "fn": means} if method == "bca" else {}
    got = getattr(foldwise, f"int_{method}")(map_splits(boots, means), alpha=0.1, **extra)
    assert_frame_equal(got, pl.DataFrame(R["intervals"][method]), rel_tol=1e-10, abs_tol=0)


def test_stratified_sizes():
    ames = datasets.ames()
    assert initial_split(ames, prop=0.8, strata="Sale_Price").sizes == (2342, 588)
    three = initial_validation_split(ames)
    assert [len(rows) for rows in three.sides().values()] == [1758, 586, 586]
