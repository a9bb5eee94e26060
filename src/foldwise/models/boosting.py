"""Boosted trees."""

from foldwise.core.checks import Count, Natural, NonNegative, OpenProportion, Positive, Proportion
from foldwise.core.tuning import Tune
from foldwise.models.spec import model

__all__ = ["boost_tree"]


@model(
    space=("trees", "min_n", "tree_depth", "learn_rate"),
    instead={"C5.0": "sklearn", "spark": "sklearn", "catboost": "lightgbm", "mboost": "sksurv"},
    mtry=Tune(1, None, whole=True, simpler="low"),
    trees=Tune(10, 1000, whole=True, simpler="low"),
    min_n=Tune(2, 40, whole=True, simpler="high"),
    tree_depth=Tune(1, 10, whole=True, simpler="low"),
    learn_rate=Tune(0.005, 0.3, log=True, simpler="low"),
    loss_reduction=Tune(1e-4, 30.0, log=True, simpler="high"),
    sample_size=Tune(0.5, 1.0, simpler="low"),
    stop_iter=Tune(3, 20, whole=True, simpler="low"),
)
def boost_tree(
    *,
    mtry: Count | None = None,
    trees: Count | None = None,
    min_n: Natural | None = None,
    tree_depth: Count | None = None,
    learn_rate: Positive | None = None,
    loss_reduction: NonNegative | None = None,
    sample_size: Proportion | None = None,
    stop_iter: Count | None = None,
    validation: OpenProportion | None = None,
    mode: str | None = None,
    engine: str = "sklearn",
) -> None:
    """Gradient-boosted trees, by "sklearn" (histogram boosting), "xgboost" or "lightgbm".

    "xgboost" has parsnip's defaults: 15 `trees` of `tree_depth` 6 at `learn_rate` 0.3. The others
    grow 100 trees of up to 31 leaves at rate 0.1, with `min_n` of 20 rows in a leaf (or a fifth of
    the rows, if fewer). `mtry` counts the predictors tried at a split, and `sample_size` is the
    share of rows that a tree sees.

    With `stop_iter`, the `validation` share of the rows (0.2 unless given) is set aside before the
    recipe is prepped. Boosting ends when that many rounds have not improved on them, or at
    `trees`, and predicts at the best round. Missing predictors are fine. `tidy` gives importances.
    For `Surv(time, status)`, the "sksurv" engine of the `survival` extra steps in.

    >>> boosted = fit(boost_tree(trees=20, min_n=5), "mpg ~ wt + am", datasets.mtcars())
    >>> tidy(boosted)["term"].to_list()
    ['wt', 'am']
    """
