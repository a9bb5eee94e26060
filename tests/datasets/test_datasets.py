from importlib.resources import files
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest

from foldwise import ArgumentError, datasets

NAMES = sorted(f.name.removesuffix(".parquet") for f in (files(datasets) / "files").iterdir())


@pytest.mark.parametrize("name", NAMES)
def test_every_file_has_a_function_that_credits_it(name):
    load = getattr(datasets, name)
    assert "Source:" in load.__doc__
    changed = load()
    changed.drop_in_place(changed.columns[0])
    assert load().width == changed.width + 1


def test_factors_keep_the_order_of_their_levels():
    assert datasets.hpc_cv().schema["obs"] == pl.Enum(["VF", "F", "M", "L"])


def test_openml_gives_polars_with_enums(monkeypatch):
    calls = []
    frame = pd.DataFrame(
        {"x": [1.5, float("nan")], "class": pd.Categorical(["b", None], categories=["b", "a"])}
    )

    def fetch(**arguments):
        calls.append(arguments)
        return SimpleNamespace(frame=frame)

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    got = datasets.openml(61)
    assert got.schema == {"x": pl.Float64, "class": pl.Enum(["b", "a"])}
    assert got.rows() == [(1.5, "b"), (None, None)]
    with pytest.raises(ArgumentError, match="whole number"):
        datasets.openml("iris")
    assert calls == [{"data_id": 61, "as_frame": True}]
