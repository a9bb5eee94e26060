"""The tuning workloads: the same data, splits and candidates for every rival."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from attrs import field, frozen
from lightgbm import LGBMClassifier
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC
from xgboost import XGBClassifier

from foldwise import *
from tests.benchmarks import twins

OUTCOMES = {
    "linear300": "y",
    "concrete": "compressive_strength",
    "ames": "Sale_Price",
    "fifa": "value_eur",
    "spam": "type",
    "sonar": "Class",
    "credit_data": "Status",
}
# What each data set is swapped for, to check that nothing is tuned to it.
OTHER_DATA = {"linear300": "concrete", "ames": "fifa", "spam": "credit_data", "sonar": "spam"}


def load(name, times=1):
    """The outcome is `y`. Extra copies of the rows are jittered, so that they are no ties."""
    data = getattr(datasets, name)().rename({OUTCOMES[name]: "y"}).drop_nulls().drop(cs.string())
    if name in ("ames", "fifa"):
        data = data.with_columns(pl.col("y").log10())
    else:
        data = data.with_columns((cs.enum() - cs.by_name("y")).to_physical())
    rng = np.random.default_rng(0)
    numbers = data.select(cs.numeric()).cast(pl.Float64)
    copies = [
        data.with_columns(c * rng.normal(1, 0.05 * (i > 0), data.height) for c in numbers)
        for i in range(times)
    ]
    return pl.concat(copies)


@frozen
class Workload:
    """`peer` makes the scikit-learn pipeline from the positions of the nominal columns, and
    `translate` gives its parameters for one candidate. `r` names the workload in peers.R."""

    name: str
    data: str
    splits: Any
    workflow: Any
    grid: dict
    peer: Callable
    translate: Callable
    target: float
    r: str | None = None
    inside: Any = None
    metric: Any = field()

    @metric.default
    def _usual_metric(self):
        return roc_auc if self.data in ("spam", "sonar") else rmse


def renamed(**names):
    return lambda candidate: {f"model__{names[name]}": value for name, value in candidate.items()}


def logs(low, high, count):
    return np.geomspace(low, high, count).tolist()


def liblinear():
    # A large intercept_scaling leaves the intercept all but unpenalised, as glmnet's is.
    return twins.PerRowPenalty(
        solver="liblinear", l1_ratio=1, intercept_scaling=100, random_state=0
    )


PLAIN = recipe("y ~ .")
SCALED = PLAIN >> step_normalize(all_numeric_predictors())
ENCODED = (
    PLAIN
    >> step_dummy(all_nominal_predictors())
    >> step_zv(all_predictors())
    >> step_normalize(all_numeric_predictors())
)
LASSO = logistic_reg(penalty=tune(), mixture=1, engine="glmnet")
FIVE = vfold_cv(v=5)
NEIGHBOURS = {
    "data": "linear300",
    "workflow": PLAIN >> nearest_neighbor(neighbors=tune(), weight_func="rectangular"),
    "grid": {"neighbors": [3, 6, 9, 12, 15, 18]},
    "peer": lambda _: twins.scaled(KNeighborsRegressor()),
    "translate": renamed(neighbors="n_neighbors"),
    "target": 12,
    "r": "kknn",
}


def boosting(engine, estimator, trees, r=None):
    return Workload(
        f"{engine} boosting, trees 4 x depth 2 x rate 2, 5 folds",
        "spam",
        FIVE,
        PLAIN >> boost_tree(trees=tune(), tree_depth=tune(), learn_rate=tune(), engine=engine),
        {"trees": [50, 100, 200, 400], "tree_depth": [3, 6], "learn_rate": [0.05, 0.2]},
        lambda _: estimator,
        renamed(trees=trees, tree_depth="max_depth", learn_rate="learning_rate"),
        target=2,
        r=r,
    )


WORKLOADS = [
    Workload(
        "lm, 50 bootstraps",
        "linear300",
        bootstraps(times=50),
        PLAIN >> linear_reg(),
        {},
        lambda _: LinearRegression(),
        renamed(),
        target=5,
        r="lm",
    ),
    Workload("neighbours 6, 50 bootstraps", splits=bootstraps(times=50), **NEIGHBOURS),
    Workload("neighbours 6, nested 5 x 10", splits=FIVE, inside=bootstraps(times=10), **NEIGHBOURS),
    Workload(
        "dummy + zv + normalize, elastic net 20 x 3, 10 folds",
        "ames",
        vfold_cv(v=10),
        ENCODED >> linear_reg(penalty=tune(), mixture=tune(), engine="glmnet"),
        {"penalty": logs(1e-4, 0.1, 20), "mixture": [0.1, 0.5, 1.0]},
        lambda nominal: twins.dummies_zv_normalize(nominal, twins.GlmnetScaled(precompute=True)),
        renamed(penalty="alpha", mixture="l1_ratio"),
        target=30,
        r="elastic_net",
    ),
    Workload(
        "lasso logistic, 20 penalties, 5 folds",
        "spam",
        FIVE,
        SCALED >> LASSO,
        {"penalty": logs(1e-4, 0.1, 20)},
        lambda _: twins.scaled(liblinear()),
        lambda candidate: {"model__C": 1 / candidate["penalty"]},
        target=6,
        r="lasso",
    ),
    boosting("xgboost", XGBClassifier(n_jobs=1), "n_estimators", r="xgboost"),
    boosting("lightgbm", LGBMClassifier(n_jobs=1, verbose=-1), "n_estimators"),
    boosting("sklearn", HistGradientBoostingClassifier(early_stopping=False), "max_iter"),
    Workload(
        "forest of 100, mtry 2 x min_n 5, 5 folds",
        "spam",
        FIVE,
        PLAIN >> rand_forest(trees=100, mtry=tune(), min_n=tune()),
        {"mtry": [4, 12], "min_n": [2, 5, 10, 20, 40]},
        lambda _: RandomForestClassifier(100, random_state=0),
        renamed(mtry="max_features", min_n="min_samples_split"),
        target=3,
        r="forest",
    ),
    Workload(
        "RBF SVM, cost 5 x width 4, 5 folds",
        "spam",
        FIVE,
        PLAIN >> svm_rbf(cost=tune(), rbf_sigma=tune()),
        {"cost": logs(0.25, 64, 5), "rbf_sigma": logs(0.002, 0.054, 4)},
        lambda _: twins.scaled(SVC()),
        renamed(cost="C", rbf_sigma="gamma"),
        target=2,
        r="svm",
        metric=accuracy,
    ),
    Workload(
        "PCA 10 x lasso penalty 10, 5 folds",
        "sonar",
        FIVE,
        SCALED >> step_pca(all_predictors(), num_comp=tune()) >> LASSO,
        {"num_comp": list(range(2, 22, 2)), "penalty": logs(1e-3, 0.1, 10)},
        lambda _: twins.scaled(liblinear(), pca=PCA(), rescale=twins.StandardScaler()),
        lambda c: {"pca__n_components": c["num_comp"], "model__C": 1 / c["penalty"]},
        target=10,
        r="pca",
    ),
    Workload(
        "tree, cost_complexity 10 x depth 5, 5 folds",
        "spam",
        FIVE,
        PLAIN >> decision_tree(cost_complexity=tune(), tree_depth=tune()),
        {"cost_complexity": logs(1e-4, 0.05, 10), "tree_depth": [2, 4, 8, 12, 20]},
        lambda _: twins.RelativePruning(min_samples_split=20, min_samples_leaf=7, random_state=0),
        renamed(cost_complexity="ccp_alpha", tree_depth="max_depth"),
        target=10,
        r="tree",
    ),
    Workload(
        "nothing to share (sklearn_model), 8 candidates, 5 folds",
        "spam",
        FIVE,
        PLAIN >> sklearn_model(RandomForestClassifier(30, random_state=0), max_depth=tune()),
        {"max_depth": list(range(4, 20, 2))},
        lambda _: RandomForestClassifier(30, random_state=0),
        renamed(max_depth="max_depth"),
        target=1,
    ),
]
