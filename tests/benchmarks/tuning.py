"""Each tuning workload, timed for foldwise, scikit-learn and, when R is there, R's two."""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from foldwise import *
from tests.benchmarks.timing import Timing, median, once
from tests.benchmarks.workloads import OTHER_DATA, load

SCORING = {"rmse": "neg_root_mean_squared_error", "roc_auc": "roc_auc", "accuracy": "accuracy"}
# One process can only beat two on a run as short as this, in seconds.
SHORT = 3
LONG = 20


def pairs(splits):
    return [(split.analysis_rows, split.assessment_rows) for split in splits]


class Contest:
    def __init__(self, workload, *, other_data=False, rows=1, space_filling=False):
        self.workload, self.metric = workload, workload.metric.__name__
        self.data_name = OTHER_DATA[workload.data] if other_data else workload.data
        self.data = load(self.data_name, rows)
        self.splits = self.data >> workload.splits
        if workload.inside:
            self.splits = nested_cv(self.data, outside=workload.splits, inside=workload.inside)
        self.grid = self.candidates(space_filling) if workload.grid else None

    def candidates(self, space_filling):
        most = self.data.width - 1
        lists = {
            name: [v for v in values if name not in ("mtry", "num_comp") or v <= most]
            for name, values in self.workload.grid.items()
        }
        crossed = grid_regular({name: tune(values) for name, values in lists.items()})
        if not space_filling:
            return crossed
        ranges = {name: tune(min(values), max(values), log=True) for name, values in lists.items()}
        return grid_space_filling(ranges, size=crossed.height)

    def foldwise(self):
        workflow, metric = self.workload.workflow, self.workload.metric
        if self.grid is None:
            return collect_metrics(fit_resamples(workflow, self.splits, metrics=metric))["mean"][0]
        if self.workload.inside:
            nested = nested_cv(workflow, self.splits, grid=self.grid, metrics=metric)
            return collect_metrics(nested)["mean"][0]
        return show_best(tune_grid(workflow, self.splits, grid=self.grid, metrics=metric))["mean"][
            0
        ]

    def scikit_learn(self, n_jobs, cache):
        """It is given numpy arrays, made outside the timing, and is spared the final refit."""
        predictors = self.data.drop("y")
        nominal = [j for j, column in enumerate(predictors) if column.dtype == pl.Enum]
        x = predictors.with_columns(cs.enum().to_physical()).to_numpy(order="c").astype(float)
        y = self.data["y"].to_physical().to_numpy()
        rows = [{}] if self.grid is None else self.grid.to_dicts()
        grid = [{k: [v] for k, v in self.workload.translate(row).items()} for row in rows]
        pipeline, scoring = self.workload.peer(nominal), SCORING[self.metric]
        splits = pairs(self.splits)
        if not isinstance(pipeline, Pipeline):
            grid = [{k.removeprefix("model__"): v for k, v in one.items()} for one in grid]
        inner = self.workload.inside and [pairs(split.inner_resamples) for split in self.splits]

        def outer_score(train, test, cv):
            search = GridSearchCV(pipeline, grid, scoring=scoring, cv=cv).fit(x[train], y[train])
            return get_scorer(scoring)(search, x[test], y[test])

        def run():
            if inner:
                jobs = (delayed(outer_score)(*p, cv) for p, cv in zip(splits, inner, strict=True))
                return abs(np.mean(Parallel(n_jobs)(jobs)))
            with tempfile.TemporaryDirectory() as folder:
                model = clone(pipeline).set_params(memory=folder) if cache else pipeline
                search = GridSearchCV(
                    model, grid, scoring=scoring, cv=splits, n_jobs=n_jobs, refit=False
                )
                return abs(search.fit(x, y).cv_results_["mean_test_score"].max())

        return run

    def time_foldwise(self, budget):
        """With a worker already started, as its rivals have."""
        map_splits(self.splits[:4], _rest)
        first = once(self.foldwise)
        # Imports and warming up are worth leaving out only of a short run.
        return median(self.foldwise, budget, first if first[0] > LONG else None)

    def time_scikit_learn(self, budget):
        """The fastest of its settings, with its workers already started."""
        Parallel(2)(delayed(_import_twins)() for _ in range(8))
        caches = [False, True] if len(getattr(self.workload.peer([]), "steps", ())) > 2 else [False]
        trials = {(2, cache): once(self.scikit_learn(2, cache)) for cache in caches}
        if min(trials.values())[0] < SHORT:
            trials |= {(1, cache): once(self.scikit_learn(1, cache)) for cache in caches}
        n_jobs, cache = best = min(trials, key=trials.get)
        how = f"n_jobs={n_jobs}" + ", memory=" * cache
        return median(self.scikit_learn(*best), budget, trials[best], how)

    def time_r(self, budget):
        """Timings by package, or nothing if R or this workload's twin is not there."""
        if not self.workload.r or not shutil.which("Rscript"):
            return {}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "contest.json"
            path.write_text(json.dumps(self.for_r(budget)))
            command = ["Rscript", Path(__file__).with_name("peers.R"), path]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            return {name: Timing(**t) for name, t in json.loads(path.read_text()).items()}

    def for_r(self, budget):
        def described(split):
            sides = {
                "analysis": split.analysis_rows.tolist(),
                "assessment": split.assessment_rows.tolist(),
            }
            return sides | {
                "inner": [described(s) for s in split.inner_resamples] if split.inside else []
            }

        names = [name if name == "y" else f"x{j}" for j, name in enumerate(self.data.columns)]
        data = self.data.with_columns(cs.enum().to_physical().cast(pl.String).str.zfill(4) + "L")
        return {
            "workload": self.workload.r,
            "metric": self.metric,
            "data": dict(zip(names, (column.to_list() for column in data), strict=True)),
            "grid": {} if self.grid is None else self.grid.to_dict(as_series=False),
            "splits": [described(split) for split in self.splits],
            "budget": budget,
            "short": SHORT,
        }


def _rest(split):
    return time.sleep(0.5)


def _import_twins():
    import tests.benchmarks.workloads  # noqa: F401
