"""Every case recorded from R."""

import json
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import foldwise
from foldwise import custom_cv, datasets, make_splits, manual_rset

HERE = Path(__file__).parent
CASES = [
    pytest.param(case, expected[case["id"]], id=case["id"])
    for path in sorted(HERE.glob("cases/*.toml"))
    for expected in [json.loads((HERE / "expected" / f"{path.stem}.json").read_text("utf-8"))]
    for case in tomllib.loads(path.read_text("utf-8"))["case"]
]


def data(name):
    return getattr(datasets, name)()


def boots():
    frame = data("linear300")
    splits = [make_splits(frame, rows) for rows in np.loadtxt(HERE / "boots.txt", dtype=int)]
    return manual_rset(splits, ids=[f"Bootstrap{i:02}" for i in range(1, len(splits) + 1)])


SCOPE = {name: getattr(foldwise, name) for name in foldwise.__all__} | {
    "pl": pl,
    "cs": cs,
    "np": np,
    "data": data,
    "train": lambda name: data(name).filter(pl.int_range(pl.len()) % 4 != 0),
    "test": lambda name: data(name).gather_every(4),
    "folds": lambda name, v: custom_cv(data(name), np.arange(data(name).height) % v),
    "boots": boots,
}


@pytest.mark.filterwarnings("ignore::foldwise.FoldwiseWarning")
@pytest.mark.parametrize(("case", "expected"), CASES)
def test_gives_what_r_gave(case, expected):
    frame = pl.DataFrame(eval(f"({case['py']})", dict(SCOPE))).with_columns(
        (cs.enum() | cs.categorical() | cs.date()).cast(pl.String), cs.float().fill_nan(None)
    )
    if "sort" in case:
        frame = frame.sort(case["sort"], nulls_last=True, maintain_order=True)
    if "columns" not in case:
        assert sorted(frame.columns) == sorted(expected)
    tolerance = case.get("tol", 1e-7)
    for name, wanted in expected.items():
        column = frame.get_column(name)
        if name in case.get("sign_free", []) and column.dot(pl.Series(wanted, dtype=float)) < 0:
            column = -column
        if column.dtype.is_numeric():
            near = {"rel": tolerance, "abs": tolerance / 100}
            wanted = [None if value is None else pytest.approx(value, **near) for value in wanted]
        assert column.to_list() == wanted, name
