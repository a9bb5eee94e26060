"""Adaptive searches beside their peers: `python -m tests.benchmarks.searches [NAME...]`.

Each seed has its own folds, which both sides share. A peer's winner is scored again by foldwise, so
that a solver's tolerance cannot decide who reached whose score.
"""

import argparse
import statistics
import time
import warnings

import optuna
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score

from foldwise import *
from tests.benchmarks import twins
from tests.benchmarks.timing import print_table, seconds_text

TRIALS = 50
LIGHTGBM_NAMES = {
    "trees": "n_estimators",
    "tree_depth": "max_depth",
    "learn_rate": "learning_rate",
    "min_n": "min_child_samples",
}
BOOSTING = boost_tree(
    trees=tune(10, 150),
    tree_depth=tune(1, 5),
    learn_rate=tune(0.005, 0.5, log=True),
    min_n=tune(5, 50),
    engine="lightgbm",
)
NET = linear_reg(penalty=tune(1e-4, 10, log=True), mixture=tune(0.05, 1.0), engine="glmnet")
CONCRETE = datasets.concrete().rename({"compressive_strength": "y"})
PIMA = datasets.pima().rename({"diabetes": "y"})


def for_lightgbm(values):
    return {LIGHTGBM_NAMES[name]: value for name, value in values.items()}


def boosted_classes(**values):
    return LGBMClassifier(n_jobs=1, verbose=-1, **for_lightgbm(values))


def boosted(**values):
    return LGBMRegressor(n_jobs=1, verbose=-1, **for_lightgbm(values))


def net(penalty, mixture):
    return twins.scaled(twins.GlmnetScaled(alpha=penalty, l1_ratio=mixture))


def timed(clock, run):
    start = clock()
    outcome = run()
    return clock() - start, outcome


def arrays(folds):
    pairs = [(split.analysis_rows, split.assessment_rows) for split in folds]
    return folds.data.drop("y").to_numpy(), folds.data["y"].to_physical().to_numpy(), pairs


def by_optuna(model, estimator, scoring, folds, seed):
    x, y, pairs = arrays(folds)
    space = extract_parameter_set_dials(model)

    def objective(trial):
        values = {
            name: (trial.suggest_int if r.whole else trial.suggest_float)(
                name, r.low, r.high, log=r.log
            )
            for name, r in space.items()
        }
        return -cross_val_score(estimator(**values), x, y, cv=pairs, scoring=scoring).mean()

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=TRIALS)
    return study.best_params


def best_mean(result):
    return show_best(result, n=1)["mean"][0]


def bayes(model, estimator, data, metric, scoring):
    """The time to reach Optuna's score. A run that has not by Optuna's own time is a miss."""

    def contest(seed, clock, workers):
        wf, folds = workflow("y ~ .", model), vfold_cv(data, v=5, seed=seed)
        theirs, winner = timed(clock, lambda: by_optuna(model, estimator, scoring, folds, seed))
        goal = best_mean(fit_resamples(finalize_workflow(wf, winner), folds, metrics=metric))
        limits = {"iter": 2 * TRIALS, "no_improve": None, "time_limit": theirs / 60, "target": goal}
        run = tune_bayes(folds, **limits, metrics=metric, seed=seed, workers=workers)
        ours, tuned = timed(clock, lambda: run(wf))
        reached = best_mean(tuned) <= goal
        return ours if reached else float("inf"), theirs, ours <= theirs / 2 and reached

    return contest


def race(grid_of):
    """The winner is good if, on all the folds, it is within a standard error of the grid's best."""

    def contest(seed, clock, workers):
        wf, folds = workflow("y ~ .", BOOSTING), vfold_cv(PIMA, v=10, seed=seed)
        grid, (x, y, pairs) = grid_of(seed), arrays(folds)
        rows = [{k: [v] for k, v in for_lightgbm(row).items()} for row in grid.rows(named=True)]
        peer = GridSearchCV(
            boosted_classes(),
            rows,
            scoring="neg_log_loss",
            cv=pairs,
            refit=False,
            n_jobs=1 if workers == 1 else -1,
        )
        theirs, _ = timed(clock, lambda: peer.fit(x, y))
        run = tune_race_anova(folds, grid=grid, metrics=mn_log_loss, seed=seed, workers=workers)
        ours, raced = timed(clock, lambda: run(wf))
        full = tune_grid(wf, folds, grid=grid[int(peer.best_index_)], metrics=mn_log_loss)
        best = show_best(full).row(0, named=True)
        return ours, theirs, best_mean(raced) <= best["mean"] + best["std_err"]

    return contest


def crossed(seed):
    levels = {"trees": 5, "tree_depth": 2, "learn_rate": 5, "min_n": 1}
    return grid_regular(BOOSTING, levels=levels)


def scattered(seed):
    return grid_space_filling(BOOSTING, 50, seed=seed)


BY_RMSE = CONCRETE, rmse, "neg_root_mean_squared_error"
BY_LOG_LOSS = PIMA, mn_log_loss, "neg_log_loss"
OPTUNA = "Optuna", 2, "reached its score in half its time"
GRID_SEARCH = "GridSearchCV", 4, "won within a standard error"
CONTESTS = {
    "tune_bayes, LightGBM on concrete": (bayes(BOOSTING, boosted, *BY_RMSE), *OPTUNA),
    "tune_bayes, LightGBM on pima": (bayes(BOOSTING, boosted_classes, *BY_LOG_LOSS), *OPTUNA),
    "tune_bayes, elastic net on concrete": (bayes(NET, net, *BY_RMSE), *OPTUNA),
    "race of 50 crossed, LightGBM on pima": (race(crossed), *GRID_SEARCH),
    "race of 50 space-filling, LightGBM on pima": (race(scattered), *GRID_SEARCH),
}


def rows(chosen):
    clock, workers = (time.process_time, 1) if chosen.cpu else (time.perf_counter, "auto")
    for name, (contest, peer, goal, what) in CONTESTS.items():
        if not chosen.names or any(part in name for part in chosen.names):
            runs = [contest(seed, clock, workers) for seed in range(chosen.seeds)]
            ours, theirs, good = zip(*runs, strict=True)
            ratio = statistics.median(b / a for a, b in zip(ours, theirs, strict=True))
            times = [seconds_text(statistics.median(each)) for each in (ours, theirs)]
            tally = f"{sum(good)} of {len(good)} {what}"
            yield name, times[0], f"{peer}: {times[1]}", f"**{ratio:.1f}x**", f"{goal}x", tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time adaptive searches beside their peers.")
    parser.add_argument("names", nargs="*", help="run only contests whose name has one of these")
    parser.add_argument("--seeds", type=int, default=10, help="the medians are over this many")
    parser.add_argument("--cpu", action="store_true", help="CPU time of one process, not wall time")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    header = ["Contest", "foldwise", "Peer", "Median ratio", "Goal", "Seeds"]
    print_table(header, rows(parser.parse_args()))
