"""What `audit` finds where no leak was planted: python -m tests.benchmarks.false_alarms [runs]."""

import sys
from collections import Counter

import numpy as np
import polars as pl

from foldwise import *

OUTCOMES = {
    "adult": "income", "ames": "Sale_Price", "breast_cancer": "class",
    "concrete": "compressive_strength", "credit_data": "Status", "fifa": "value_eur",
    "german_credit": "credit_risk", "interaction300": "y", "kc_housing": "price", "linear300": "y",
    "mtcars": "mpg", "penguins": "species", "pima": "diabetes", "sonar": "Class", "spam": "type",
    "wine": "type",
}  # fmt: skip
KINDS = {
    "continuous": lambda rng, n, p: rng.normal(size=(n, p)),
    "skewed": lambda rng, n, p: rng.lognormal(size=(n, p)),
    "rounded": lambda rng, n, p: np.round(15 * rng.normal(size=(n, p))),
    "binary": lambda rng, n, p: rng.random((n, p)) < rng.uniform(0.1, 0.5, p),
    "correlated ratings": lambda rng, n, p: np.round(
        (rng.normal(size=(n, 1)) + 0.5 * rng.normal(size=(n, p))).clip(-2, 2)
    ),
}


def simulated(kind, seed):
    """50 to 1,000 independent rows of 3 to 12 predictors, which explain half of the outcome."""
    rng = np.random.default_rng(seed)
    n, p = rng.choice([50, 200, 1000]), rng.integers(3, 13)
    x = KINDS[kind](rng, n, p).astype(float)
    signal = x @ rng.normal(size=p)
    y = (signal - signal.mean()) / signal.std() + rng.normal(size=n)
    data = pl.DataFrame(x, orient="row").with_columns(y=y > 0 if seed % 2 else y)
    model = (decision_tree(), nearest_neighbor())[rng.integers(2)]
    splitter = (vfold_cv(v=5), bootstraps(times=5), mc_cv(times=5))[rng.integers(3)]
    return audit(workflow("y ~ .", model), splitter(data), workers=1)


if __name__ == "__main__":
    for name, outcome in OUTCOMES.items():
        wf = recipe(outcome=outcome) >> step_robustify() >> decision_tree(tree_depth=4)
        findings = audit(wf, vfold_cv(getattr(datasets, name)(), v=5), workers=1)
        print(name, *(f"\n  {check}: {text}" for check, text in findings[:, [0, 3]].iter_rows()))
    runs = int(sys.argv[1]) if sys.argv[1:] else 100
    for kind in KINDS:
        checks = [set(simulated(kind, seed)["check"]) for seed in range(1000, 1000 + runs)]
        print(f"{kind}: {sum(map(bool, checks))} of {runs}", Counter(c for s in checks for c in s))
