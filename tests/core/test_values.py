import importlib
import pickle
import pkgutil
import subprocess
import sys

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldwise
from foldwise import *
from foldwise.core.frames import as_frame
from foldwise.core.table import Table
from foldwise.core.values import Args


def specs():
    rec = recipe("mpg ~ .") >> step_mutate(z=pl.col("wt") * 2) >> step_pca("z", num_comp=tune())
    model = boost_tree(trees=tune([5, 10])) >> set_engine("sklearn", max_bins=tune(8, 64))
    return [
        tune(1, 5),
        all_numeric_predictors() - starts_with("a"),
        step_center("x") >> step_scale("x"),
        rec,
        model,
        rec >> model >> set_event("a") >> add_case_weights("w"),
        rec >> model >> auto_tune(inside=vfold_cv(v=3), grid={"num_comp": [1]}),
        metric_set(rmse, mae),
        vfold_cv(datasets.mtcars(), v=3),
        initial_split(datasets.mtcars()),
    ]


@pytest.mark.parametrize(("spec", "twin"), list(zip(specs(), specs(), strict=True)), ids=type)
def test_specs_compare_hash_pickle_and_print_by_value(spec, twin):
    for other in (twin, pickle.loads(pickle.dumps(spec))):
        assert (other, hash(other), repr(other)) == (spec, hash(spec), repr(spec))
    assert " at 0x" not in repr(spec)
    assert spec._repr_html_()
    with pytest.raises((attrs.exceptions.FrozenError, AttributeError)):
        spec.anything = 1


def test_different_specs_differ():
    assert len(set(specs())) == len(specs())
    assert Args({"max_features": 1}) != Args({"max_features": 1.0})
    assert nearest_neighbor(neighbors=5) == nearest_neighbor(neighbors=np.int64(5))


def test_arguments_cannot_be_changed_through_what_is_read_from_them():
    args = Args({"sizes": [1, 2]})
    args["sizes"].append(3)
    assert args["sizes"] == [1, 2]


def test_users_text_stays_text_in_html():
    data = datasets.mtcars().rename({"wt": "<script>"})
    wf = recipe("mpg ~ `<script>`") >> nearest_neighbor(neighbors=tune(id="<img>"))
    tuned = tune_grid(wf, vfold_cv(data, v=2), grid=2)
    for value in (wf, tuned, fit_best(tuned)):
        assert "<script>" not in value._repr_html_()
        assert "<img>" not in value._repr_html_()


def test_pandas_columns_keep_their_meaning():
    given = pd.DataFrame(
        {
            "size": pd.Categorical(["low", None, "high"], categories=["low", "high"]),
            "count": pd.array([1, None, 3], dtype="Int64"),
            "x": [1.5, np.nan, 2.0],
            "text": pd.Series(["a", np.nan, "b"], dtype=object),
            "flag": [True, None, False],
            "when": pd.to_datetime(["2020-01-01", None, "2020-01-03"]).tz_localize("Europe/Paris"),
            7: ["p", None, "q"],
        }
    )
    frame = as_frame(given)
    given.loc[0, "x"] = 99.0
    assert frame.schema["size"] == pl.Enum(["low", "high"])
    assert frame.row(1) == (None,) * 7
    assert frame.drop("when").row(0) == ("low", 1, 1.5, "a", True, "p")
    assert frame["when"].dt.hour()[0] == 0


def test_a_column_of_text_and_numbers_is_named():
    with pytest.raises(DataError, match="'x' mixes text"):
        as_frame(pd.DataFrame({"x": [1.5, "n/a"]}))


def test_a_frame_survives_the_trip_through_a_table():
    frame = pl.DataFrame(
        {
            "^a$": [1, None, 3],
            "*": [2**60 + 1, None, 5],
            "long": [2**60 + 1, 4, 5],
            "flag": [True, None, False],
            "text": ["b", None, "é a"],
            "level": pl.Series(["x", None, "x"], dtype=pl.Enum(["y", "x"])),
            "x": [0.5, None, float("inf")],
        }
    )
    back = Table.from_frame(frame).to_frame()
    assert (back.schema, back.rows()) == (frame.schema, frame.rows())


def test_importing_defers_the_heavy_libraries():
    code = "import sys, foldwise; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    heavy = {"sklearn", "scipy", "pandas", "joblib", "tqdm", "xgboost", "lightgbm", "plotnine"}
    assert "foldwise" in loaded.stdout
    assert not heavy & set(loaded.stdout.split())


def test_importing_registers_every_module_and_exports_every_public_name():
    code = "import sys, foldwise; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    modules = {found.name for found in pkgutil.walk_packages(foldwise.__path__, "foldwise.")}
    assert modules - set(loaded.stdout.split()) == {"foldwise.extend", "foldwise.interop._sklearn"}
    for module in map(importlib.import_module, modules - {"foldwise.datasets"}):
        for name in getattr(module, "__all__", ()):
            assert name in foldwise.__all__
            assert getattr(foldwise, name) is getattr(module, name)
