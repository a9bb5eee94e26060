"""Installed outside the checkout, with no extras, the README's example runs."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
WITHOUT_EXTRAS = """
import pytest
with pytest.raises(ImportError, match=r"foldwise\\[xgboost\\]"):
    fit(boost_tree(engine="xgboost"), "mpg ~ .", datasets.mtcars())
with pytest.raises(ImportError, match=r"foldwise\\[plot\\]"):
    autoplot(vfold_cv(datasets.mtcars()))

import pandas
levels = pandas.Categorical(list("ab") * 5)
frame = pandas.DataFrame({"g": levels, "t": list("pqqqp") * 2, "y": range(10)})
assert predict(fit(linear_reg(), "y ~ .", frame), frame).height == 10
print("all well")
"""


def uv(*args, cwd):
    command = [sys.executable, "-m", "uv", *map(str, args)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_quick_start(source, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    script = tmp_path / "try.py"
    script.write_text((ROOT / "docs" / "quickstart.py").read_text("utf-8") + WITHOUT_EXTRAS)
    needs = ["--with", package, "--with", "pytest", "--with", "pandas"]
    printed = uv(
        "run",
        "--isolated",
        "--no-project",
        "--python",
        sys.executable,
        *needs,
        script,
        cwd=tmp_path,
    )
    assert "rmse" in printed
    assert "all well" in printed
