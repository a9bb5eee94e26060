"""Workloads that are no search: a million rows, one row, and the import."""

import contextlib
import json
import subprocess
import sys
import time

import numpy as np
import polars as pl
import polars.selectors as cs
import psutil

from foldwise import *
from tests.benchmarks.timing import Timing, median, once

NUMBERS, NOMINALS, LEVELS = 20, 10, 10


def large_frame(height):
    rng = np.random.default_rng(0)
    y, columns = rng.normal(size=height), []
    for j in range(NUMBERS):
        x = rng.normal(size=height)
        y += x / (j + 1)
        columns.append(pl.Series(f"x{j}", np.where(rng.random(height) < 0.02, np.nan, x)))
    levels = pl.Series([f"level{k}" for k in range(LEVELS)])
    for j in range(NOMINALS):
        codes = rng.integers(LEVELS, size=height)
        y += codes / LEVELS
        columns.append(levels.cast(pl.Enum(levels))[codes].alias(f"g{j}"))
    return pl.DataFrame([*columns, pl.Series("y", y)])


def large_with_foldwise(folds):
    steps = (
        step_impute_mean(all_numeric_predictors())
        >> step_normalize(all_numeric_predictors())
        >> step_dummy(all_nominal_predictors())
    )
    wf = recipe("y ~ .") >> steps >> linear_reg()
    return lambda: collect_metrics(fit_resamples(wf, folds, metrics=rmse))["mean"][0]


def large_with_scikit_learn(folds, n_jobs):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    x = folds.data.drop("y").with_columns(cs.enum().to_physical()).to_numpy()
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), slice(NUMBERS)),
        (OneHotEncoder(drop="first", sparse_output=False), slice(NUMBERS, None)),
    )
    model, y = make_pipeline(prepare, Ridge(1e-8, copy_X=False)), folds.data["y"].to_numpy()
    cv = [(split.analysis_rows, split.assessment_rows) for split in folds]
    scoring = "neg_root_mean_squared_error"
    return lambda: -cross_val_score(model, x, y, cv=cv, scoring=scoring, n_jobs=n_jobs).mean()


def in_a_new_process(height, n_jobs):
    """The timing, and the peak of the memory held by the process and its workers, data included."""
    command = [sys.executable, "-m", __name__, str(height), str(n_jobs)]
    child, peak = psutil.Popen(command, stdout=subprocess.PIPE), 0
    while child.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            # Looking for the workers at every reading would take a core from the rivals.
            processes = [child, *child.children(True)]
            for _ in range(25):
                peak = max(peak, sum(process.memory_info().rss for process in processes))
                time.sleep(0.02)
    return Timing(*json.loads(child.stdout.read()), f"{peak / 1e9:.2f} GB at peak")


def large(height):
    peers = [in_a_new_process(height, n_jobs) for n_jobs in (1, 2)]
    best = min(peers)
    both = f"n_jobs={peers.index(best) + 1}; " + ", ".join(
        f"{p.how} with {n}" for n, p in enumerate(peers, 1)
    )
    return in_a_new_process(height, 0), best._replace(how=both)


def fitted_to_ames():
    """The data, and the same elastic net as a workflow and as a pipeline on pandas."""
    from tests.benchmarks import twins
    from tests.benchmarks.workloads import ENCODED, load

    data = load("ames")
    fitted = fit(ENCODED >> linear_reg(penalty=0.005, mixture=0.5, engine="glmnet"), data)
    x, nominal = data.drop("y").to_pandas(), data.select(cs.enum()).columns
    model = twins.GlmnetScaled(alpha=0.005, l1_ratio=0.5, tol=1e-8, max_iter=100_000)
    pipeline = twins.dummies_zv_normalize(nominal, model).fit(x, data["y"].to_numpy())
    return data, x, fitted, pipeline


def one_row(budget):
    data, x, fitted, pipeline = fitted_to_ames()
    row, first, calls = data.drop("y").head(1), x.head(1), 100
    ours = median(lambda: [predict(fitted, row) for _ in range(calls)][-1].item(), budget)
    peer = median(lambda: [pipeline.predict(first) for _ in range(calls)][-1].item(), budget)
    return tuple(timing._replace(seconds=timing.seconds / calls) for timing in (ours, peer))


def importance(budget):
    """The score is the largest importance, which differs by the luck of the shuffles."""
    from sklearn import inspection

    data, x, fitted, pipeline = fitted_to_ames()
    y, scoring = data["y"].to_numpy(), "neg_root_mean_squared_error"

    def peer():
        found = inspection.permutation_importance(
            pipeline, x, y, scoring=scoring, n_jobs=2, random_state=0
        )
        return found.importances_mean.max()

    ours = median(lambda: permutation_importance(fitted, data)["importance"][0], budget)
    return ours, min(median(peer, budget, how="n_jobs=2") for _ in ("cold", "warm"))


def dependence(budget):
    from sklearn import inspection

    data, x, fitted, pipeline = fitted_to_ames()
    grid = {"Gr_Liv_Area": np.linspace(800, 3000, 20)}

    def peer():
        found = inspection.partial_dependence(pipeline, x, list(grid), custom_values=grid)
        return found["average"].max()

    ours = median(lambda: partial_dependence(fitted, data, grid)[".estimate"].max(), budget)
    return ours, median(peer, budget)


def importing(budget):
    def run(module):
        return lambda: (
            subprocess.run([sys.executable, "-c", f"import {module}"], check=True).returncode
        )

    for module in (modules := ("foldwise", "sklearn.model_selection")):
        once(run(module))
    return tuple(median(run(module), budget) for module in modules)


if __name__ == "__main__":
    height, n_jobs = map(int, sys.argv[1:])
    folds = vfold_cv(large_frame(height), v=5)
    run = large_with_scikit_learn(folds, n_jobs) if n_jobs else large_with_foldwise(folds)
    print(json.dumps(median(run, budget=10)[:2]))
