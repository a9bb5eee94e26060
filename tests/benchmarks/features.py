"""Every feature as a call on a frame, with a large size that takes under half a second."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score

from foldwise import *


class Call:
    """A verb and its arguments, among which other calls are made first, and in the same way."""

    def __init__(self, verb, *args, **options):
        self.verb, self.args, self.options = verb, args, options

    def run(self, piped=False):
        subject, *rest = (arg.run(piped) if isinstance(arg, Call) else arg for arg in self.args)
        if piped:
            return subject >> self.verb(*rest, **self.options)
        return self.verb(subject, *rest, **self.options)


class Feature(NamedTuple):
    """`call` and `twin` take the frame and do what is not to be timed. `twin` then returns a
    function that does the same work through `as_sklearn`."""

    large: int
    data: Callable
    call: Callable
    twin: Callable | None = None


def numeric(height):
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=(8, height)), rng.integers(5, size=(2, height))
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(x)}).with_columns(
        g=pl.Series(list("abcde")).cast(pl.Enum(list("abcde")))[codes[0]],
        h=pl.Series(list("vwxyz"))[codes[1]],
        y=x[0] + x[1] / 2 + x[2] * x[3] + codes[0] / 4 + rng.normal(size=height),
    )


def classes(height):
    return numeric(height).with_columns(y=pl.col("y") > 0.5)


def counts(height):
    return numeric(height).with_columns(pl.col("y").abs().round())


def lives(height):
    return numeric(height).with_columns((pl.col("y") / 2).exp(), status=pl.col("x7") < 0.5)


def scored(height):
    prob = 1 / (1 + (-pl.col("x0")).exp())
    return numeric(height).with_columns(truth=pl.col("y") > 0.5, prob=prob, guess=prob > 0.5)


def survived(height):
    return augment(fit(COX, lives(300)), lives(height), eval_time=TIMES)


def grouped(height):
    return numeric(height).with_columns(time=pl.int_range(height), group=pl.int_range(height) // 5)


# Worker processes would hide what the ways of calling cost.
HERE = {"workers": 1}
TIMES, ALL, SURV = [0.5, 1.0, 2.0], recipe("y ~ ."), "Surv(y, status)"
STEPS = (
    ALL
    >> step_impute_mean(all_numeric_predictors())
    >> step_normalize(all_numeric_predictors())
    >> step_dummy(all_nominal_predictors())
)
LM, LOGIT, COX = (
    STEPS >> linear_reg(),
    ALL >> logistic_reg(),
    workflow(f"{SURV} ~ .", proportional_hazards()),
)
LASSO = STEPS >> linear_reg(penalty=tune(1e-3, 1.0, log=True), mixture=1, engine="glmnet")
GRID = {"penalty": [0.001, 0.01, 0.03, 0.1, 0.3]}
TREE, NET = decision_tree(tree_depth=5), {"penalty": 0.01, "engine": "glmnet"}
RIVALS = {"lm": LM, "small": workflow("y ~ x0", linear_reg())}
SCRATCH = tempfile.TemporaryDirectory()


SUPERVISED = {
    "lm": (300_000, numeric, linear_reg()),
    "linear_reg glmnet": (300_000, numeric, linear_reg(**NET)),
    "logistic_reg": (100_000, classes, logistic_reg()),
    "logistic_reg glmnet": (100_000, classes, logistic_reg(**NET)),
    "multinom_reg": (100_000, classes, multinom_reg()),
    "poisson_reg": (100_000, counts, poisson_reg()),
    "nearest_neighbor": (3_000, numeric, nearest_neighbor()),
    "decision_tree": (30_000, numeric, TREE),
    "rand_forest": (3_000, classes, rand_forest(trees=20)),
    "extra_trees": (10_000, numeric, extra_trees(trees=20)),
    **{
        f"boost_tree {engine}": (20_000, classes, boost_tree(trees=20, engine=engine))
        for engine in ("sklearn", "xgboost", "lightgbm")
    },
    "svm_linear": (2_000, classes, svm_linear()),
    "svm_poly": (2_000, numeric, svm_poly()),
    "svm_rbf": (2_000, classes, svm_rbf()),
    "mlp": (10_000, numeric, mlp(epochs=20)),
    "naive_bayes": (10_000, classes, naive_bayes()),
    "discrim_linear": (100_000, classes, discrim_linear()),
    "discrim_quad": (100_000, classes, discrim_quad(penalty=0.1)),
    "pls": (100_000, numeric, pls()),
    "gaussian_process": (600, numeric, gaussian_process()),
    "null_model": (300_000, numeric, null_model()),
    "sklearn_model": (300_000, numeric, sklearn_model(Ridge())),
    "stack": (5_000, numeric, stack({"lm": linear_reg(), "tree": TREE})),
    "bag": (10_000, numeric, bag(TREE, times=5)),
    "step_model": (30_000, numeric, step_model(linear_reg()) >> linear_reg()),
    "step_select_top": (
        100_000,
        numeric,
        step_select_top(all_numeric_predictors(), n=3) >> linear_reg(),
    ),
    "numeric calibration": (30_000, numeric, linear_reg() >> adjust_numeric_calibration()),
    "probability calibration": (
        20_000,
        classes,
        logistic_reg() >> adjust_probability_calibration(),
    ),
    "learned threshold": (20_000, classes, logistic_reg() >> adjust_probability_threshold(j_index)),
    "step_reweigh": (100_000, classes, step_reweigh("g") >> logistic_reg()),
    "adjust_equalized_odds": (20_000, classes, logistic_reg() >> adjust_equalized_odds("g")),
}
OTHER_MODES = {
    "proportional_hazards": (10_000, lives, proportional_hazards()),
    "proportional_hazards glmnet": (10_000, lives, proportional_hazards(**NET)),
    "survival forest": (1_000, lives, rand_forest(trees=10)),
    "survival boosting": (1_000, lives, boost_tree(trees=20, engine="sksurv")),
    "k_means": (10_000, numeric, k_means(num_clusters=3)),
    "density_kernel": (3_000, numeric, density_kernel()),
    "density_histogram": (300_000, numeric, density_histogram()),
}
UNSUPERVISED = {"k_means": "~ x0 + x1 + x2", "density_kernel": "~ y", "density_histogram": "~ y"}


def x_and_y(d):
    return d[[name for name in d.columns if name != "y"]], d["y"]


def fitting(wf):
    def twin(d):
        estimator, (x, y) = as_sklearn(wf), x_and_y(d)
        return lambda: estimator.fit(x, y).workflow_

    return twin


def predicting(wf):
    def twin(d):
        x, y = x_and_y(d)
        estimator = as_sklearn(wf).fit(x, y)
        return lambda: estimator.predict(x)

    return twin


def fit_and_predict(name, large, data, model):
    formula, mode = {
        classes: ("y ~ .", "classification"),
        lives: (f"{SURV} ~ .", "censored regression"),
    }.get(data, ("y ~ .", "regression"))
    wf = (
        workflow(UNSUPERVISED[name], model)
        if name in UNSUPERVISED
        else set_mode(recipe(formula) >> model, mode)
    )
    twins = (fitting(wf), predicting(wf)) if name in SUPERVISED else (None, None)
    yield f"{name}: fit", Feature(large, data, lambda d: Call(fit, wf, d), twins[0])
    yield f"{name}: predict", Feature(large, data, lambda d: Call(predict, fit(wf, d), d), twins[1])


def on_frame(large, data, verb, *args, **options):
    return Feature(large, data, lambda d: Call(verb, d, *args, **options))


def on_folds(large, verb, wf, *, data=numeric, v=3, twin=None, **options):
    return Feature(large, data, lambda d: Call(verb, wf, Call(vfold_cv, d, v=v), **options), twin)


def resampled(large, verb, wf, **options):
    return on_folds(large, verb, wf, **{"metrics": rmse, **HERE, **options})


def on_result(large, verb, make, **options):
    return Feature(large, numeric, lambda d: Call(verb, make(d), **options))


def on_fit(large, verb, *args, **options):
    return Feature(large, numeric, lambda d: Call(verb, fit(LM, d), d, *args, **options))


def cross_validating(d):
    x, y = x_and_y(d)
    options = {"scoring": "neg_root_mean_squared_error"}
    return lambda: (
        -cross_val_score(as_sklearn(LM), x, y, cv=as_sklearn_cv(vfold_cv(d, v=3)), **options)
    )


def grid_searching(d):
    def run():
        cv, scoring = as_sklearn_cv(vfold_cv(d, v=3)), "neg_root_mean_squared_error"
        search = GridSearchCV(as_sklearn(LASSO), GRID, cv=cv, scoring=scoring, refit=False)
        found = search.fit(*x_and_y(d)).cv_results_
        return -np.concatenate([found[f"split{k}_test_score"] for k in range(3)])

    return run


def tuned(d, **options):
    return tune_grid(LASSO, vfold_cv(d, v=3), grid=GRID, save_pred=True, **HERE, **options)


def compared(d):
    return benchmark(RIVALS, {"task": vfold_cv(d, v=5)}, metrics=rmse, **HERE)


def new_folder():
    return Path(tempfile.mkdtemp(dir=SCRATCH.name))


def written(result):
    write_results(result, folder := new_folder())
    return folder


def stored(d, again):
    def run(folds):
        store = folder if again else new_folder()
        return tune_grid(LASSO, folds, grid=GRID, save_pred=True, store=store, **HERE)

    tuned(d, store=(folder := new_folder()))
    return Call(applied, Call(vfold_cv, d, v=3), run)


def applied(*args):
    """Any function of one value as a verb: `applied(x, fn)`, or `x >> applied(fn)`."""
    *subject, fn = args
    return fn(*subject) if subject else then(fn)


def mean_y(split):
    return analysis(split)["y"].mean()


FEATURES = {
    **{
        name: feature
        for model, row in (SUPERVISED | OTHER_MODES).items()
        for name, feature in fit_and_predict(model, *row)
    },
    "initial_split": on_frame(1_000_000, numeric, initial_split, strata="y"),
    "vfold_cv": on_frame(1_000_000, numeric, vfold_cv, strata="h"),
    "group_vfold_cv": on_frame(300_000, grouped, group_vfold_cv, "group", v=10),
    "bootstraps": on_frame(300_000, numeric, bootstraps),
    "group_bootstraps": on_frame(100_000, grouped, group_bootstraps, "group"),
    "mc_cv": on_frame(100_000, numeric, mc_cv),
    "clustering_cv": on_frame(30_000, numeric, clustering_cv, ["x0", "x1"]),
    "loo_cv": on_frame(10_000, numeric, loo_cv),
    "sliding_window": on_frame(100_000, numeric, sliding_window, lookback=99, step=20),
    "sliding_index": on_frame(100_000, grouped, sliding_index, "time", lookback=99, step=20),
    "nested splits": on_frame(
        100_000, numeric, nested_cv, outside=vfold_cv(v=5), inside=bootstraps(times=5)
    ),
    "map_splits": Feature(
        100_000, numeric, lambda d: Call(map_splits, Call(bootstraps, d), mean_y, **HERE)
    ),
    "prep": Feature(300_000, numeric, lambda d: Call(prep, STEPS, d)),
    "bake": Feature(300_000, numeric, lambda d: Call(bake, prep(STEPS, d), d)),
    "augment": on_fit(300_000, augment),
    "numeric metrics": on_frame(1_000_000, scored, metric_set(rmse, rsq, mae), "y", "x0"),
    "metric by group": on_frame(100_000, grouped, rmse, "y", "x0", by="group"),
    "class metrics": on_frame(
        1_000_000, scored, metric_set(accuracy, f_meas, mcc), "truth", "guess"
    ),
    "conf_mat": on_frame(1_000_000, scored, conf_mat, "truth", "guess"),
    **{
        verb.__name__: on_frame(1_000_000, scored, verb, "truth", "prob")
        for verb in (
            roc_auc,
            mn_log_loss,
            roc_curve,
            pr_curve,
            gain_curve,
            calibration_curve,
            threshold_perf,
        )
    },
    "equalized_odds": on_frame(1_000_000, scored, equalized_odds(by="h"), "truth", "guess"),
    "concordance_survival": on_frame(100_000, survived, concordance_survival, SURV),
    "brier_survival": on_frame(100_000, survived, brier_survival, SURV, training=lives(300)),
    "roc_auc_survival": on_frame(100_000, survived, roc_auc_survival, SURV, training=lives(300)),
    "silhouette_avg": on_frame(5_000, numeric, silhouette_avg, ["x0", "x1"], "g"),
    "fit_resamples": resampled(100_000, fit_resamples, LM, twin=cross_validating),
    "last_fit": Feature(
        300_000, numeric, lambda d: Call(last_fit, LM, Call(initial_split, d), **HERE)
    ),
    "tune_grid": resampled(50_000, tune_grid, LASSO, grid=GRID, twin=grid_searching),
    "nested_cv": resampled(30_000, nested_cv, LASSO, inside=vfold_cv(v=3), grid=GRID),
    "tune_bayes": resampled(20_000, tune_bayes, LASSO, iter=4),
    "tune_race_anova": resampled(50_000, tune_race_anova, LASSO, v=6, grid=GRID),
    "choice": resampled(10_000, tune_grid, ALL >> choice(lm=linear_reg(), tree=TREE)),
    "select_features": resampled(
        20_000, select_features, ALL >> linear_reg(), search=forward_search(2)
    ),
    "tuning survival": resampled(
        10_000, fit_resamples, COX, data=lives, metrics=brier_survival, eval_time=TIMES
    ),
    "resampled fairness": resampled(
        50_000, fit_resamples, LOGIT, data=classes, metrics=equalized_odds(by="g")
    ),
    "filter_scores": on_frame(300_000, numeric, filter_scores, "y", score="anova"),
    "collect_metrics": on_result(100_000, collect_metrics, tuned),
    "collect_predictions": on_result(100_000, collect_predictions, tuned, summarize=True),
    "compute_metrics": on_result(100_000, compute_metrics, tuned, metrics=mae),
    "benchmark": Feature(50_000, numeric, lambda d: Call(applied, d, compared)),
    "compare_models": on_result(50_000, compare_models, compared),
    "conf_int": on_result(10_000, conf_int, compared),
    "audit": on_folds(10_000, audit, LM, **HERE),
    "plan": on_folds(100_000, plan, LASSO, grid=GRID),
    "permutation_importance": on_fit(20_000, permutation_importance),
    "partial_dependence": on_fit(50_000, partial_dependence, "x0"),
    "shapley": Feature(
        3_000,
        numeric,
        lambda d: Call(shapley, fit(LM, d), d[: len(d) // 300], d, background_size=30),
    ),
    "write_results": Feature(100_000, numeric, lambda d: Call(applied, tuned(d), written)),
    "read_results": Feature(
        100_000, numeric, lambda d: Call(applied, written(tuned(d)), read_results)
    ),
    "store, first run": Feature(50_000, numeric, lambda d: stored(d, again=False)),
    "store, resumed": Feature(50_000, numeric, lambda d: stored(d, again=True)),
}
