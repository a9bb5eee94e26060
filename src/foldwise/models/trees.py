"""Trees and forests."""

from foldwise.core.checks import Count, NonNegative
from foldwise.core.tuning import Tune
from foldwise.models.spec import model

__all__ = ["decision_tree", "extra_trees", "rand_forest"]

_MTRY = Tune(1, None, whole=True, simpler="low")
_MIN_N = Tune(2, 40, whole=True, simpler="high")
_FOREST_SIZE = Tune(50, 1000, whole=True, simpler="low")


@model(
    space=("cost_complexity", "tree_depth", "min_n"),
    instead=dict.fromkeys(("rpart", "C5.0", "partykit", "spark"), "sklearn"),
    cost_complexity=Tune(1e-5, 0.1, log=True, simpler="high"),
    tree_depth=Tune(1, 15, whole=True, simpler="low"),
    min_n=_MIN_N,
)
def decision_tree(
    *,
    cost_complexity: NonNegative = 0.01,
    tree_depth: Count = 30,
    min_n: Count = 20,
    mode: str | None = None,
    engine: str = "sklearn",
) -> None:
    """One tree, grown and then pruned, with rpart's defaults.

    A branch stays if each of its splits removes, on average, more than `cost_complexity` of the
    root's impurity. A node needs `min_n` rows to be split, and a leaf a third of that (or the
    engine argument `min_samples_leaf`). Missing predictors are fine. `tidy` gives importances.

    >>> tree = fit(decision_tree(), "mpg ~ cyl + hp", datasets.mtcars())
    >>> int(extract_fit_engine(tree).get_n_leaves())
    3
    """


@model(
    space=("mtry", "min_n"),
    instead=dict.fromkeys(("ranger", "randomForest", "partykit", "aorsf", "spark"), "sklearn"),
    mtry=_MTRY,
    trees=_FOREST_SIZE,
    min_n=_MIN_N,
)
def rand_forest(
    *,
    mtry: Count | None = None,
    trees: Count = 500,
    min_n: Count | None = None,
    mode: str | None = None,
    engine: str = "sklearn",
) -> None:
    """A random forest, with ranger's defaults.

    Each split tries `mtry` predictors: the square root of their number unless given, and at most
    all. A node needs `min_n` distinct rows to be split: 5 for regression and 10 for
    classification unless given. Missing predictors are fine. `tidy` gives importances. For
    `Surv(time, status)`, the "sksurv" engine of the `survival` extra steps in, with a `min_n` of 3.

    >>> forest = fit(rand_forest(trees=50), "mpg ~ wt + am", datasets.mtcars())
    >>> tidy(forest)["term"].to_list()
    ['wt', 'am']
    """


@model(
    space=("mtry", "min_n"),
    instead={"ranger": "sklearn"},
    mtry=_MTRY,
    trees=_FOREST_SIZE,
    min_n=_MIN_N,
)
def extra_trees(
    *,
    mtry: Count | None = None,
    trees: Count = 500,
    min_n: Count | None = None,
    mode: str | None = None,
    engine: str = "sklearn",
) -> None:
    """Extremely randomised trees: a forest that draws its cut points, and grows on all rows.

    The arguments are those of `rand_forest`, whose engine "extra_trees" is this same model.

    >>> forest = fit(extra_trees(trees=20), "mpg ~ .", datasets.mtcars())
    >>> predict(forest, datasets.mtcars()).shape
    (32, 1)
    """
