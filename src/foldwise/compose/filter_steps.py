"""Filters: a score for each predictor, and the step that keeps the best."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Literal

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.compose import filter_statistics as statistics
from foldwise.compose.filter_importance import forest_importance, shuffled_importance
from foldwise.compose.filter_statistics import Variable
from foldwise.core.checks import Count, Proportion
from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, DataError, SpecError
from foldwise.core.nominal import Nominal
from foldwise.core.protocols import Model
from foldwise.core.rows import Rows
from foldwise.core.space import check_closed
from foldwise.core.tuning import Tune
from foldwise.core.values import Floats, read_only
from foldwise.core.verbs import FRAME, verb
from foldwise.recipes.learned import Removed, terms_frame
from foldwise.recipes.prepped import prep
from foldwise.recipes.recipe import recipe
from foldwise.recipes.selectors import Term, all_predictors, has_type
from foldwise.recipes.step import step
from foldwise.recipes.steps.filters import varies
from foldwise.recipes.training import Training
from foldwise.workflows.building import as_workflow

__all__ = ["filter_scores", "step_select_top"]

Named = Literal["correlation", "auc", "anova", "mutual_info", "importance"]
Score = Named | Model | Callable[[pl.Series, pl.Series], float]

_WEIGHTED = {
    "correlation": statistics.correlation,
    "auc": statistics.auc,
    "anova": statistics.anova,
}
# A column that is nearly always missing matches the outcome by luck.
_FEWEST_ROWS = 10


def _scores(train: Training, names: tuple[str, ...], score: Score) -> Floats:
    rows = train.rows
    if not names:
        return np.empty(0)
    if isinstance(score, Model):
        check_closed(score, "A model as `score`")
        others = [name for name in rows.predictors if name not in names]
        return shuffled_importance(
            as_workflow(score), rows.with_table(rows.table.drop(others)), names
        )
    _check_can_score(rows, score)
    train.matrix(tuple(name for name in names if rows.table.kind(name) != "nominal"))
    if score == "importance":
        return forest_importance(rows, names)
    if rows.weights is not None:
        rows = rows.take(np.flatnonzero(rows.weights))
    return np.array([_score(rows, name, score) for name in names], np.float64)


def _check_can_score(rows: Rows, score: Any) -> None:
    outcomes = rows.task.outcomes
    if len(outcomes) != 1:
        raise SpecError(
            f"It needs one outcome of numbers or classes, but this is {rows.task.mode}. "
            "Give a model as `score`."
        )
    if rows.table.missing(outcomes[0]).any():
        raise DataError(f"It got missing values in the outcome {outcomes[0]!r}. Drop those rows.")
    if score == "auc" and not rows.task.levels:
        raise SpecError(f'"auc" needs classes, but {outcomes[0]!r} is a number. Use "correlation".')
    if rows.weights is not None and score not in (*_WEIGHTED, "importance"):
        raise SpecError(
            f"The score {brief(score)} cannot take case weights. Choose another, or weigh only "
            "the metrics with add_case_weights(..., fit=False)."
        )


def _score(rows: Rows, name: str, score: Any) -> float:
    """On the rows in which the column is not missing."""
    column, y, weights = rows.table[name], rows.truth(), rows.weights
    seen = np.flatnonzero(~rows.table.missing(name))
    if len(seen) < min(_FEWEST_ROWS, rows.height / 2) or not varies(column) or not varies(y[seen]):
        return np.nan
    if callable(score):
        pair = rows.table.select([name, *rows.task.outcomes]).take(seen)
        return _as_number(score(*pair.to_frame().get_columns()), score, name)
    values = column.codes[seen] if isinstance(column, Nominal) else rows.table.numbers(name)[seen]
    two_valued = score == "mutual_info" and len(np.unique(values)) == 2
    x = Variable.of(values, isinstance(column, Nominal) or two_valued)
    outcome = Variable.of(y[seen], bool(rows.task.levels))
    if score == "mutual_info":
        return statistics.mutual_information(x, outcome, rows.seed_for("mutual_info"))
    return _WEIGHTED[score](x, outcome, np.ones(len(seen)) if weights is None else weights[seen])


def _as_number(value: Any, score: Any, name: str) -> float:
    if not isinstance(value, Real | None):
        raise ArgumentError(
            f"The score {brief(score)} must return a number, but gave {brief(value)} for {name!r}."
        )
    return np.nan if value is None else float(value)


@frozen(eq=False)
class TopKept(Removed):
    """`ranking` has the scored columns, best first, of which `terms` are removed."""

    ranking: tuple[str, ...]
    scores: Floats

    def tidy(self) -> pl.DataFrame:
        gone = set(self.terms)
        return terms_frame(
            self.ranking,
            score=pl.Series(self.scores, nan_to_null=True),
            removed=pl.Series([name in gone for name in self.ranking], dtype=pl.Boolean),
        )


def _check_one_size(*terms: Term, **given: Any) -> None:
    if (given.get("n") is None) == (given.get("prop") is None):
        raise ArgumentError("step_select_top() needs either a count `n` or a share `prop` to keep.")


@step(
    check=_check_one_size,
    n=Tune(1, None, whole=True, simpler="low"),
    prop=Tune(0.05, 1.0, simpler="low"),
)
def step_select_top(
    train: Training,
    *columns: Term,
    score: Score = "correlation",
    n: Count | None = None,
    prop: Proportion | None = None,
) -> TopKept:
    """Of the chosen columns (by default all predictors), keep the `n` that score highest.

    `prop` keeps a share, rounded up. The scores are those of `filter_scores`, learned from the
    training rows, and once for all values of `n`. Columns with no score come last, and of equals
    the earlier stays. Predictors that were not chosen are left alone.

    >>> rec = recipe("mpg ~ .") >> step_select_top(all_predictors(), score="correlation", n=2)
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['cyl', 'wt', 'mpg']
    """
    names = train.values(columns or all_predictors())
    scores = train.cached(("filter", names, score), lambda: _scores(train, names, score))
    order = np.argsort(-pl.Series(scores).round_sig_figs(12).to_numpy(), kind="stable")
    ranking = tuple(names[i] for i in order)
    count = n or max(1, int(np.ceil(round((prop or 0) * len(names), 9))))
    return TopKept(ranking[count:], ranking, read_only(scores[order]))


@verb(FRAME)
def filter_scores(
    data: pl.DataFrame, outcome: str, *, score: Score = "correlation", seed: int = 0
) -> pl.DataFrame:
    """How much each other column says about the outcome: `terms` and `score`, highest first.

    `score` is "correlation" (absolute), "anova" (the F statistic), "auc", "mutual_info",
    "importance" (in a forest), a model (its loss on internal folds when a column is shuffled), or
    `fn(column, outcome)` of two Series. Levels are scored too, and dates are left out. A column is
    scored on the rows that have it, and gets null if it is constant or nearly always missing.

    Columns chosen from these scores have seen all rows. To be scored honestly, choose them in the
    recipe with `step_select_top`.

    >>> filter_scores(datasets.mtcars(), "mpg", score="correlation")["terms"].head(2).to_list()
    ['wt', 'cyl']
    """
    scorable = has_type("numeric") | has_type("nominal") | has_type("logical")
    ranked = step_select_top(recipe(outcome=outcome), scorable, score=score, n=1)
    learned = prep(ranked, data, seed=seed).lessons.pairs[-1][1]
    return learned.tidy().drop("removed")
