"""Time every step and metric beside its scikit-learn twin: `python -m tests.benchmarks.steps`.

A step is timed through `prep` (against `fit_transform`), `bake` (against `transform`) and
`fit_resamples` with the null model (against `cross_validate` with a dummy model). A metric is timed
on a frame and through `fit_resamples`. Both sides start from the same polars frame.
"""

import argparse
import functools
import math
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn import (
    cross_decomposition,
    decomposition,
    dummy,
    feature_extraction,
    feature_selection,
    impute,
    metrics,
    model_selection,
    pipeline,
    preprocessing,
)

from foldwise import *
from foldwise.metrics.define import METRICS
from foldwise.recipes.step import STEPS
from tests.benchmarks.timing import median, once, print_table, seconds_text

FOLDS = 2
QUADRATIC_ROWS = 5_000
BUDGET = 0.03

NUMBERS, POSITIVE, GAPPY, LEVELS = ["a", "b", "c"], ["p", "q"], ["gap", "a", "b"], ["g", "h"]


@functools.cache
def data(height):
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, height))
    return pl.DataFrame(
        {
            "a": a,
            "b": b,
            "c": a + c,
            "y": np.exp((a + noise) / 3),
            **dict(zip(POSITIVE, rng.uniform(0.01, 0.99, (2, height)) ** 2, strict=True)),
            "gap": pl.Series(np.where(rng.random(height) < 0.1, np.nan, c), nan_to_null=True),
            "g": pl.Series(list("abcdefgh")).gather(rng.integers(0, 8, height)),
            "h": pl.Series(["north", "south", "east"]).gather(rng.integers(0, 3, height)),
            "n": rng.integers(1, 3, height),
            "cls": (a + noise > 1).astype(np.int64),
            "when": pl.Series(rng.integers(1e15, 2e15, height)).cast(pl.Datetime),
        }
    ).with_columns(score=1 / (1 + (-pl.col("a")).exp()), guess=(pl.col("a") > 1).cast(pl.Int64))


class Case(NamedTuple):
    columns: list
    step: object
    twin: object = None
    outcome: str = "y"
    most_rows: float = math.inf


def on(columns, verb, twin=None, **args):
    return Case(columns, verb(*columns, **args), twin)


def function(apply):
    return preprocessing.FunctionTransformer(apply, validate=True)


def splines(**args):
    return preprocessing.SplineTransformer(knots="quantile", include_bias=False, **args)


def column_means(frame):
    return frame.mean().row(0)


def minus_means(means, frame):
    return pl.DataFrame([column - mean for column, mean in zip(frame, means, strict=True)])


def step_cases():
    one_hot = functools.partial(preprocessing.OneHotEncoder, sparse_output=False)
    hasher = pipeline.make_pipeline(
        preprocessing.FunctionTransformer(pl.DataFrame.rows),
        feature_extraction.FeatureHasher(32, input_type="string"),
    )
    products = preprocessing.PolynomialFeatures(interaction_only=True, include_bias=False)
    by_class = {"outcome": "cls"}
    return [
        on(NUMBERS, step_center, preprocessing.StandardScaler(with_std=False)),
        on(NUMBERS, step_scale, preprocessing.StandardScaler(with_mean=False)),
        on(NUMBERS, step_normalize, preprocessing.StandardScaler()),
        on(NUMBERS, step_range, preprocessing.MinMaxScaler(clip=True)),
        on(NUMBERS, step_spatialsign, preprocessing.Normalizer()),
        on(NUMBERS, step_clip),
        on(
            NUMBERS,
            step_percentile,
            preprocessing.QuantileTransformer(n_quantiles=101, subsample=None),
            outside="both",
        ),
        on(POSITIVE, step_log, function(np.log)),
        on(POSITIVE, step_sqrt, function(np.sqrt)),
        on(POSITIVE, step_inverse, function(np.reciprocal)),
        on(POSITIVE, step_logit),
        on(NUMBERS, step_invlogit),
        on(["p"], step_boxcox, preprocessing.PowerTransformer("box-cox", standardize=False)),
        on(["a"], step_yeojohnson, preprocessing.PowerTransformer(standardize=False)),
        on(NUMBERS, step_relu),
        on(["a"], step_poly, preprocessing.PolynomialFeatures(3, include_bias=False), degree=3),
        on(["a"], step_bs, splines(n_knots=4, extrapolation="continue"), deg_free=5),
        on(["a"], step_spline_b, splines(n_knots=4, extrapolation="continue"), deg_free=5),
        on(["a"], step_ns, splines(n_knots=4, extrapolation="linear"), deg_free=5),
        on(["a"], step_spline_natural, splines(n_knots=4, extrapolation="linear"), deg_free=5),
        on(["a"], step_harmonic, frequency=1, cycle_size=12),
        on(NUMBERS, step_lag),
        on(NUMBERS, step_ratio, denom="a"),
        Case(NUMBERS, step_interact(NUMBERS, NUMBERS), products),
        Case(["a", "b"], step_geodist(lat="a", lon="b", ref_lat=1, ref_lon=1)),
        Case(["a", "b"], step_mutate(z=pl.col("a") * pl.col("b"))),
        on(GAPPY, step_impute_mean, impute.SimpleImputer()),
        on(GAPPY, step_impute_median, impute.SimpleImputer(strategy="median")),
        on(GAPPY, step_impute_constant, impute.SimpleImputer(strategy="constant")),
        on(["n"], step_impute_mode, impute.SimpleImputer(strategy="most_frequent")),
        on(GAPPY, step_impute_knn, impute.KNNImputer())._replace(most_rows=QUADRATIC_ROWS),
        Case(GAPPY, step_impute_linear("gap")),
        on(GAPPY, step_impute_sample),
        on(GAPPY, step_impute_hist),
        on(GAPPY, step_impute_oor),
        on(POSITIVE, step_impute_lower),
        on(GAPPY, step_indicate_na, impute.MissingIndicator(features="all")),
        on(LEVELS, step_dummy, one_hot(drop="first")),
        on(["g"], step_dummy_hash, hasher),
        on(LEVELS, step_integer, preprocessing.OrdinalEncoder()),
        on(LEVELS, step_other, preprocessing.OrdinalEncoder(min_frequency=0.13), threshold=0.13),
        on(LEVELS, step_lencode, preprocessing.TargetEncoder()),
        on(LEVELS, step_frequency),
        on(LEVELS, step_novel),
        on(LEVELS, step_unknown),
        on(["g"], step_relevel, ref_level="c"),
        on(["h"], step_regex, pattern="th"),
        on(["h"], step_count, pattern="t"),
        on(["n"], step_string2factor, preprocessing.OrdinalEncoder()),
        on(["n"], step_num2factor, levels=["one", "two"]),
        on(["cls"], step_bin2factor),
        on(NUMBERS, step_cut, preprocessing.Binarizer(), breaks=[0], include_outside_range=True),
        on(
            NUMBERS,
            step_discretize,
            preprocessing.KBinsDiscretizer(4, encode="ordinal", subsample=None),
        ),
        on(["when"], step_date, keep_original_cols=False),
        on(["when"], step_time, keep_original_cols=False),
        on(NUMBERS, step_zv, feature_selection.VarianceThreshold()),
        on(NUMBERS, step_nzv),
        on(NUMBERS, step_corr),
        on(NUMBERS, step_lincomb),
        on(GAPPY, step_filter_missing),
        Case(NUMBERS, step_rm("a")),
        Case(NUMBERS, step_select("a")),
        Case(NUMBERS, step_rename(z="a")),
        on(NUMBERS, step_pca, decomposition.PCA(2), num_comp=2, options={"center": True}),
        on(NUMBERS, step_pls, PlsScores(2), num_comp=2),
        on(NUMBERS, step_classdist)._replace(**by_class),
        Case(NUMBERS, step_filter(pl.col("a") > 0)),
        on(GAPPY, step_naomit),
        Case(NUMBERS, step_upsample(), **by_class),
        Case(NUMBERS, step_downsample(), **by_class),
        Case(NUMBERS, step_smote(), most_rows=20 * QUADRATIC_ROWS, **by_class),
        Case([*GAPPY, *LEVELS, "when"], step_robustify()),
        Case(NUMBERS, step_sklearn(preprocessing.StandardScaler()), preprocessing.StandardScaler()),
        Case(NUMBERS, new_step(column_means, minus_means, name="new_step")()),
        Case(
            NUMBERS,
            step_select_top(all_predictors(), score="correlation", n=2),
            feature_selection.SelectKBest(feature_selection.f_regression, k=2),
        ),
        Case(
            NUMBERS,
            step_union(step_normalize(NUMBERS), step_pca(NUMBERS, num_comp=2)),
            pipeline.make_union(preprocessing.StandardScaler(), decomposition.PCA(2)),
        ),
        Case(NUMBERS, step_model(linear_reg())),
        Case([*NUMBERS, "h"], step_reweigh(by="h"), **by_class),
    ]


class PlsScores(cross_decomposition.PLSRegression):
    """Gives only the predictors' scores, as a pipeline needs."""

    def fit_transform(self, x, y):
        return self.fit(x, y).transform(x)


def metric_twins():
    """The scikit-learn function of each metric that has one."""
    return {
        "accuracy": metrics.accuracy_score,
        "error_rate": metrics.zero_one_loss,
        "kap": metrics.cohen_kappa_score,
        "mcc": metrics.matthews_corrcoef,
        **dict.fromkeys(("sens", "sensitivity", "recall"), metrics.recall_score),
        **dict.fromkeys(
            ("spec", "specificity"), functools.partial(metrics.recall_score, pos_label=0)
        ),
        **dict.fromkeys(("precision", "ppv"), metrics.precision_score),
        "npv": functools.partial(metrics.precision_score, pos_label=0),
        "f_meas": metrics.f1_score,
        "bal_accuracy": metrics.balanced_accuracy_score,
        "rmse": metrics.root_mean_squared_error,
        "mse": metrics.mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "mape": metrics.mean_absolute_percentage_error,
        "rsq_trad": metrics.r2_score,
        "poisson_log_loss": metrics.mean_poisson_deviance,
        "brier_class": metrics.brier_score_loss,
        "mn_log_loss": metrics.log_loss,
        "roc_auc": metrics.roc_auc_score,
        **dict.fromkeys(("pr_auc", "average_precision"), metrics.average_precision_score),
    }


def resampled(frame, outcome, steps, metric, twin, scoring):
    """Our run and the twin's, on the same folds, with a model that costs next to nothing."""
    labels = np.arange(frame.height) % FOLDS
    mode, model = (
        ("regression", dummy.DummyRegressor)
        if outcome == "y"
        else ("classification", dummy.DummyClassifier)
    )
    spec = functools.reduce(lambda left, right: left >> right, steps, recipe(outcome=outcome))
    spec = spec >> null_model(mode=mode)
    folds, cv = custom_cv(frame, labels), model_selection.PredefinedSplit(labels)

    def ours():
        result = fit_resamples(
            spec, folds, metrics=metric, save_pred=False, workers=1, progress=False
        )
        return collect_metrics(result)

    def theirs():
        whole = pipeline.make_pipeline(*twin, model())
        x, y = frame.drop(outcome), frame[outcome].to_numpy()
        return model_selection.cross_validate(
            whole, x, y, cv=cv, scoring=scoring, error_score="raise"
        )

    return ours, theirs


def step_runs(case, height):
    frame = data(height).select(*case.columns, case.outcome)
    x, y, twin = frame.drop(case.outcome), frame[case.outcome].to_numpy(), case.twin
    spec = recipe(outcome=case.outcome) >> case.step
    prepped = functools.cache(lambda: prep(spec, frame))
    metric, scoring = (
        (rmse, "neg_root_mean_squared_error") if case.outcome == "y" else (accuracy, "accuracy")
    )
    ours, theirs = resampled(frame, case.outcome, [case.step], metric, [twin], scoring)
    yield (
        "prep",
        lambda: prepped.cache_clear() or prepped(),
        twin and (lambda: twin.fit_transform(x, y)),
    )
    yield "bake", lambda: bake(prepped(), x), twin and (lambda: twin.transform(x))
    yield "fit_resamples", ours, twin and theirs


def metric_runs(metric, twin, height):
    kind = metric.kind.name
    truth, estimate = {
        "numeric": ("y", "score"),
        "class": ("cls", "guess"),
        "prob": ("cls", "score"),
    }[kind]
    frame = data(height)
    method = "predict_proba" if kind == "prob" else "predict"
    scoring = twin and metrics.make_scorer(twin, response_method=method)
    ours, theirs = resampled(frame.select("a", truth), truth, [], metric, [], scoring)
    yield (
        "frame",
        lambda: metric(frame, truth, estimate),
        twin and (lambda: twin(frame[truth], frame[estimate])),
    )
    yield "fit_resamples", ours, twin and theirs


def contests(heights):
    cases = step_cases()
    names = [repr(case.step).partition("(")[0] for case in cases]
    if untimed := set(STEPS) - set(names):
        raise SystemExit(f"These steps have no case: {sorted(untimed)}")
    twins = metric_twins()
    for height in heights:
        for name, case in zip(names, cases, strict=True):
            rows = min(height, case.most_rows)
            yield name, rows, step_runs(case, rows)
        for name, metric in METRICS.items():
            if metric.kind.name in ("numeric", "class", "prob"):
                yield name, height, metric_runs(metric, twins.get(name), height)


def seconds(run, height):
    """A first run is only a warm-up unless it is a long one on many rows."""
    first = once(run)
    return median(
        run, BUDGET, first if height > QUADRATIC_ROWS and first[0] > 3 * BUDGET else None
    ).seconds


def table(heights, wanted):
    """A row for each step or metric at each size, worst ratio first."""
    found = []
    for name, height, runs in contests(heights):
        if not wanted or any(part in name for part in wanted):
            times = {
                call: (seconds(ours, height), theirs and seconds(theirs, height))
                for call, ours, theirs in runs
            }
            ratios = [theirs / ours for ours, theirs in times.values() if theirs]
            cells = {
                call: " / ".join(seconds_text(t) for t in pair if t) for call, pair in times.items()
            }
            first = cells.get("prep") or cells["frame"]
            row = name, f"{height:,}", first, cells.get("bake", ""), cells["fit_resamples"]
            slowest = max(ours for ours, _ in times.values())
            found.append((min(ratios, default=math.inf), -slowest, row))
    return [(*row, f"{ratio:.2f}x" if ratio < math.inf else "") for ratio, _, row in sorted(found)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time steps and metrics: foldwise / scikit-learn.")
    parser.add_argument("names", nargs="*", help="time only those whose name has one of these")
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 1_000_000])
    chosen = parser.parse_args()
    header = [
        "Step or metric",
        "Rows",
        "prep, or on a frame",
        "bake",
        "fit_resamples",
        "Least speed-up",
    ]
    print_table(header, table(chosen.rows, chosen.names))
