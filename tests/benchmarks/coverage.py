"""How often `conf_int` covers and `compare_models` errs: python -m tests.benchmarks.coverage [runs]

Each run draws 200 rows. Grouped, they are 40 groups of 5 that partly share predictors and noise.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
import polars as pl

from foldwise import *

ROWS, NEW_ROWS, GROUP_SIZE = 200, 4000, 5
SCHEMES = {
    "vfold_cv(v=10)": vfold_cv(v=10),
    "vfold_cv(v=5, repeats=3)": vfold_cv(v=5, repeats=3),
    "mc_cv(times=15)": mc_cv(times=15),
    "initial_split()": initial_split(),
    "loo_cv(), 50 rows": then(pl.DataFrame.head, 50) >> loo_cv(),
}
GROUPED = {
    "group_vfold_cv(v=10)": group_vfold_cv("g", v=10),
    "group_mc_cv(times=15)": group_mc_cv("g", times=15),
    "group_initial_split(prop=0.5)": group_initial_split("g", prop=0.5),
    "vfold_cv(v=10), ignoring groups": vfold_cv(v=10),
}
PROBLEMS = {
    "y": (linear_reg(), metric_set(mae, rmse)),
    "up": (logistic_reg(), metric_set(accuracy, roc_auc)),
}


def draw(rng, rows, grouped):
    group, values = np.arange(rows) // GROUP_SIZE, rng.normal(size=(rows, 4))
    if grouped:
        values = (values + rng.normal(size=(rows, 4))[group]) / np.sqrt(2)
    y = values @ [0.7, 0.7, 0, 1]
    return pl.DataFrame(values[:, :3], list("abc"), orient="row").with_columns(
        y=y, up=y > 0, g=group
    )


def on_new_rows(wf, split, new, metrics):
    """The scores, on many new rows, of the model that a split trains."""
    old = analysis(split)
    both = make_splits(pl.concat([old, new]), range(old.height))
    return last_fit(wf, both, metrics=metrics, workers=1)[".estimate"].to_numpy()


def coverage(runs):
    rows = []
    for grouped, schemes in ((False, SCHEMES), (True, GROUPED)):
        for name, scheme in schemes.items():
            row, rng = {"splits": name}, np.random.default_rng(0)
            for outcome, (model, metrics) in PROBLEMS.items():
                wf, bounds, truths = workflow(f"{outcome} ~ a + b + c", model), [], []
                for _ in range(runs):
                    splits = scheme(draw(rng, ROWS, grouped))
                    single = isinstance(splits, Split)
                    result = fit_resamples(wf, splits, metrics=metrics, workers=1)
                    found = conf_int(result, times=300)
                    bounds.append(found.select(".lower", ".upper").to_numpy().T)
                    new = draw(rng, NEW_ROWS, grouped)
                    truths.append(on_new_rows(wf, splits if single else splits[0], new, metrics))
                # One split speaks of the model that it fitted, and several of the procedure.
                target = np.array(truths) if single else np.mean(truths, axis=0)
                lower, upper = np.swapaxes(bounds, 0, 1)
                covered = np.mean((lower <= target) & (target <= upper), axis=0)
                row |= dict(zip(found[".metric"], covered, strict=True))
            rows.append(row)
    return pl.DataFrame(rows)


def false_differences(runs):
    """Two workflows that are equally good, each with one of two equally useful predictors."""
    workflows = {x: workflow(f"y ~ {x}", linear_reg()) for x in "ab"}
    schemes = {name: (False, SCHEMES[name]) for name in list(SCHEMES)[:3]}
    schemes |= {"bootstraps(times=15)": (False, bootstraps(times=15))}
    schemes |= {name: (True, GROUPED[name]) for name in list(GROUPED)[:2]}
    rng, wrong = np.random.default_rng(0), defaultdict(list)
    for name, (grouped, scheme) in schemes.items():
        for _ in range(runs):
            tasks = {"t": scheme(draw(rng, ROWS, grouped))}
            results = benchmark(workflows, tasks, metrics=mae, baseline=False, workers=1)
            wrong[name].append(compare_models(results)["better"][0] is not None)
    return pl.DataFrame({"splits": list(wrong), "rate": [np.mean(w) for w in wrong.values()]})


if __name__ == "__main__":
    warnings.simplefilter("ignore", FoldwiseWarning)
    runs = int(sys.argv[1]) if sys.argv[1:] else 100
    with pl.Config(tbl_rows=-1, fmt_str_lengths=50, float_precision=3):
        print(coverage(runs), false_differences(runs), sep="\n")
