"""An example of every step, on one frame that has a column of every kind."""

import datetime
import functools

import numpy as np
import polars as pl
from sklearn.preprocessing import RobustScaler

from foldwise import *


def patterned(name):
    return "*" if name == "g" else f"^{name}$"


def wordy(name):
    return "*" if name == "a" else f"größe `{name}` (m²)"


def frame(height=120, seed=0):
    rng = np.random.default_rng(seed)
    a, gaps = rng.normal(size=height), np.arange(height) % 7 == 2
    start = datetime.datetime(2020, 1, 1)
    return pl.DataFrame(
        {
            "a": a,
            "b": a + rng.normal(scale=0.2, size=height),
            "pos": rng.lognormal(size=height),
            "p": rng.uniform(0.01, 0.99, height),
            "gap": pl.Series(np.where(gaps, np.nan, rng.normal(size=height)), nan_to_null=True),
            "count": rng.integers(1, 4, height),
            "flag": rng.random(height) < 0.4,
            "g": rng.choice(["u", "v", "w", "é x"], height, p=[0.45, 0.3, 0.2, 0.05]),
            "gg": pl.Series([None if i % 5 == 1 else "kl"[i % 2] for i in range(height)]),
            "cls": rng.choice(["no", "yes"], height, p=[0.7, 0.3]),
            "when": [
                start + datetime.timedelta(minutes=int(m)) for m in rng.integers(0, 1e6, height)
            ],
            "y": np.exp(a / 2 + rng.normal(scale=0.1, size=height)),
        }
    )


def means(frame, shrink=1.0):
    return {column.name: shrink * column.mean() for column in frame}


def centred(state, frame):
    return pl.DataFrame([column - state[column.name] for column in frame])


@functools.cache
def cases(n):
    """For each step, its arguments. `n` gives each column's name."""
    a, b, pos, p, gap, g, gg, cls = (n(k) for k in ("a", "b", "pos", "p", "gap", "g", "gg", "cls"))
    count, flag, when = n("count"), n("flag"), n("when")

    def col(name):
        return pl.selectors.by_name(name).as_expr()

    def call(*args, **kwargs):
        return args, kwargs

    return {
        step_bin2factor: call(flag),
        step_boxcox: call(pos),
        step_bs: call(a, gap, deg_free=5),
        step_center: call(a, gap),
        step_classdist: call(a, pos, class_=cls),
        step_clip: call(a, gap, lower=0.1),
        step_corr: call(a, b, gap),
        step_count: call(gg, pattern="k", result="ks"),
        step_cut: call(a, gap, breaks=[0], include_outside_range=True),
        step_date: call(when, features=["dow", "month", "decimal", "week"]),
        step_discretize: call(a, gap),
        step_downsample: call(cls),
        step_dummy: call(g, gg, flag),
        step_dummy_hash: call(g, gg, num_terms=4),
        step_filter: call(col(a) > 0),
        step_filter_missing: call(a, gap, gg),
        step_frequency: call(g, gg),
        step_geodist: call(lat=a, lon=gap, ref_lat=1, ref_lon=2),
        step_harmonic: call(gap, when, frequency=[1, 2], cycle_size=12),
        step_impute_constant: call(gap, gg),
        step_impute_hist: call(gap, count),
        step_impute_knn: call(gap, gg, count),
        step_impute_linear: call(gap, count),
        step_impute_lower: call(pos, count),
        step_impute_mean: call(gap, count),
        step_impute_median: call(gap, count),
        step_impute_mode: call(gg, flag),
        step_impute_oor: call(gap, gg),
        step_impute_sample: call(gap, gg, flag),
        step_indicate_na: call(gap, gg, when),
        step_integer: call(g, gg, count),
        step_interact: call(a, [gap, g]),
        step_inverse: call(pos, gap),
        step_invlogit: call(a, gap),
        step_lag: call(a, g, when, lag=[1, 2]),
        step_lencode: call(g, gg),
        step_lincomb: call(a, b, gap),
        step_log: call(pos, count),
        step_logit: call(p),
        step_mutate: call(z=col(a) * col(gap), tag=col(g).str.to_uppercase(), big=col(count) > 1),
        step_naomit: call(gap, gg),
        step_normalize: call(a, gap, count),
        step_novel: call(g, gg),
        step_ns: call(a, gap, deg_free=3),
        step_num2factor: call(count, levels=["one", "two", "three"]),
        step_nzv: call(all_predictors(), freq_cut=1.2),
        step_other: call(g, gg, threshold=0.25),
        step_pca: call(a, b, pos, num_comp=2),
        step_percentile: call(a, gap, outside="both"),
        step_pls: call(a, b, pos),
        step_poly: call(a, gap),
        step_range: call(a, gap),
        step_ratio: call(a, gap, denom=pos),
        step_regex: call(gg, pattern="k", result="has_k"),
        step_relevel: call(g, ref_level="v"),
        step_relu: call(a, gap),
        step_rename: call(first=a, kind=g, number=count),
        step_rm: call(a, g),
        step_robustify: call(max_levels=3),
        step_scale: call(a, gap),
        step_select: call(a, g),
        step_sklearn: call(RobustScaler(), a, gap, with_centering=False),
        step_smote: call(cls),
        step_spatialsign: call(a, gap),
        step_spline_b: call(a, gap),
        step_spline_natural: call(a, gap),
        step_sqrt: call(pos),
        step_string2factor: call(count, gg, flag),
        step_time: call(when, features=["am", "hour12", "second"]),
        step_unknown: call(g, gg),
        step_upsample: call(cls),
        step_yeojohnson: call(a, gap),
        step_zv: call(all_predictors()),
        new_step(means, centred, name="step_mine"): call(a, gap, shrink=0.5),
    }


def base(verb, n=str):
    """The recipe that a step is added to."""
    start = recipe(outcome=n("y"))
    return start >> step_select(n("a"), n("count"), n("cls")) if verb is step_smote else start


def example(verb, n=str):
    args, kwargs = cases(n)[verb]
    return verb(base(verb, n), *args, **kwargs)
