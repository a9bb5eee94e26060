"""Fairness mitigation: weights before the model, and equalized odds after it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.compose.adjusting import Correction, FoldCount, Sample, Unadjusted, adjustment
from foldwise.compose.row_draws import RowDraws
from foldwise.compose.thresholds import check_two_classes
from foldwise.core.checks import Count
from foldwise.core.errors import DataError, SpecError, listed, warn
from foldwise.core.frames import series_of
from foldwise.core.modes import Request
from foldwise.core.protocols import Learned, Predictor
from foldwise.core.rows import PREDICTOR, Rows
from foldwise.core.supervised import CLASS, PROB
from foldwise.core.table import Table
from foldwise.core.values import Args, Array, Floats, Ints
from foldwise.metrics.fairness import group_names
from foldwise.metrics.rows import groups
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["adjust_equalized_odds", "step_reweigh"]

Group = tuple[Any, ...]
_WHERE = "adjust_equalized_odds()"
_RATES_TRIED = 1001


def _groups(rows: Rows, names: tuple[str, ...], where: str) -> dict[Group, Ints]:
    """Where each group's rows are. The columns are the user's own, and missing is a value."""
    if outcomes := [name for name in names if name in rows.task.outcomes]:
        raise SpecError(f"{where} cannot group by the outcome {outcomes[0]!r}.")
    keys, members = groups([rows.original(name, where) for name in names])
    return dict(zip(keys.rows(), members, strict=True))


def _shown(group: Group) -> str:
    return ", ".join(map(str, group))


@frozen(eq=False)
class Reweighed(Learned):
    """`cells` are (group, class, rows, factor)."""

    by: tuple[str, ...]
    cells: tuple[tuple[Group, Any, int, float], ...]

    def apply(self, table: Table) -> Table:
        return table

    def tidy(self) -> pl.DataFrame:
        rows = [(_shown(self.by), _shown(group), *rest) for group, *rest in self.cells]
        names = "terms", "group", "class", "n", "weight"
        return pl.DataFrame(list(map(series_of, names, zip(*rows, strict=True), strict=True)))


@step()
def step_reweigh(train: Training, by: str | Sequence[str]) -> tuple[Reweighed, Rows]:
    """Weigh training rows so that the class is independent of the groups in `by`.

    A row's weight is multiplied by P(group) P(class) / P(group, class), after Kamiran and Calders.
    Only the fit is weighed, never the metrics, and an engine that takes no weights refuses. `by`
    need not be a predictor, and new data does not need it.

    >>> data = pl.DataFrame(
    ...     {"g": ["a"] * 4 + ["b"] * 4, "y": [1, 1, 1, 0, 1, 0, 0, 0], "x": range(8)}
    ... )
    >>> prepped = recipe("y ~ x") >> step_reweigh("g") >> prep(data)
    >>> tidy(prepped, number=1)["weight"].round(2).to_list()
    [2.0, 0.67, 0.67, 2.0]
    """
    rows, names = train.rows, group_names(by, "It")
    levels = rows.task.levels
    if not levels:
        raise SpecError(f"It needs an outcome of classes, but this is {rows.task.mode}.")
    truth = rows.truth()
    if (truth < 0).any():
        raise DataError("It cannot weigh rows whose outcome is missing. Drop them first.")
    weights = np.ones(rows.height) if rows.weights is None else rows.weights.copy()
    overall = np.bincount(truth, weights, len(levels)) / weights.sum()
    cells = []
    for group, members in _groups(rows, names, "It").items():
        seen = np.bincount(truth[members], weights[members], len(levels))
        factors = np.divide(overall * seen.sum(), seen, out=np.ones(len(levels)), where=seen > 0)
        weights[members] *= factors[truth[members]]
        counts = np.bincount(truth[members], minlength=len(levels)).tolist()
        cells += [(group, levels[k], n, float(factors[k])) for k, n in enumerate(counts) if n]
    # A table of its own, because what is cached on the old one was computed with other weights.
    after = evolve(rows, table=rows.table.replace({}), weights=weights)
    return Reweighed(names, tuple(cells)), after


@frozen(eq=False)
class Rule:
    """Cut at `loose` with chance `lean`, else at `strict`; but with chance `ignore`, guess."""

    strict: float
    loose: float
    lean: float
    ignore: float
    guess: float

    def chance(self, score: Floats) -> Floats:
        """The chance of predicting the second class."""
        cut = np.where(score >= self.strict, 1.0, np.where(score >= self.loose, self.lean, 0.0))
        return np.asarray((1 - self.ignore) * cut + self.ignore * self.guess)


@frozen(eq=False)
class Hull:
    """The corners of a ROC curve's convex hull: the best that mixing two cuts can reach."""

    fpr: Floats
    tpr: Floats
    cuts: Floats

    @classmethod
    def of(cls, score: Floats, hit: Array, weights: Floats) -> Hull:
        from scipy.optimize import isotonic_regression

        kept = weights > 0
        negated, position = np.unique(-score[kept], return_inverse=True)
        hits, misses = (np.bincount(position, (weights * side)[kept]) for side in (hit, ~hit))
        # The blocks of an isotonic fit are the hull's straight pieces.
        fit = isotonic_regression(hits / (hits + misses), weights=hits + misses, increasing=False)
        fpr, tpr = (np.append(0, np.cumsum(n))[fit.blocks] for n in (misses, hits))
        cuts = np.concatenate([[np.inf], -(negated[:-1] + negated[1:]) / 2, [-np.inf]])
        # A piece that rises straight up from the origin leaves a corner that is never the best.
        first = np.flatnonzero(fpr == 0)[-1]
        return cls(fpr[first:] / fpr[-1], tpr[first:] / tpr[-1], cuts[fit.blocks][first:])

    def height(self, fpr: Any) -> Floats:
        return np.asarray(np.interp(fpr, self.fpr, self.tpr))

    def rule(self, fpr: float, tpr: float) -> Rule:
        """Reach a point under the hull by mixing the point above it with the diagonal."""
        end = min(int(np.searchsorted(self.fpr, fpr, side="right")), len(self.fpr) - 1)
        lean = (fpr - self.fpr[end - 1]) / (self.fpr[end] - self.fpr[end - 1])
        top = float(self.height(fpr))
        ignore = (top - tpr) / (top - fpr) if top > tpr else 0.0
        return Rule(self.cuts[end - 1], self.cuts[end], lean, min(ignore, 1.0), fpr)


def common_rates(hulls: Sequence[Hull], share: float) -> tuple[float, float]:
    """The most accurate (fpr, tpr) under every hull, if `share` of the rows are hits."""
    fpr = np.unique(np.concatenate([np.linspace(0, 1, _RATES_TRIED), *(h.fpr for h in hulls)]))
    tpr = np.min([hull.height(fpr) for hull in hulls], axis=0)
    best = np.argmax(share * tpr - (1 - share) * fpr)
    return float(fpr[best]), max(float(tpr[best]), float(fpr[best]))


@frozen(eq=False)
class EqualOdds(Correction):
    """`pooled` serves the groups that have no rule of their own."""

    by: tuple[str, ...]
    rules: Mapping[Group, Rule]
    pooled: Rule
    draws: RowDraws
    keyed_by_score: bool

    def chances(self, score: Floats, new: Rows) -> Floats:
        found, chances = _groups(new, self.by, _WHERE), np.empty(len(score))
        for group, members in found.items():
            chances[members] = self.rules.get(group, self.pooled).chance(score[members])
        if unseen := [_shown(group) for group in found if group not in self.rules]:
            warn(
                f"{_WHERE} never saw {listed(unseen)} in training. Those rows get the rule learned "
                "from all groups together, which does not promise them equal odds."
            )
        return chances

    def predict(self, inner: Predictor, new: Rows, request: Request) -> Array:
        if request != CLASS:
            return inner.predict(new, request)
        score = inner.predict(new, PROB)[:, 1]
        more = [score.round(9)] if self.keyed_by_score else []
        return (self.draws.uniform(new, _WHERE, *more) < self.chances(score, new)).astype(np.intp)


def _check(rows: Rows, args: Args) -> None:
    check_two_classes(rows.task, _WHERE)
    _groups(rows, group_names(args["by"], _WHERE), _WHERE)


@adjustment("classification", settles="the class", check=_check)
def adjust_equalized_odds(
    train: Unadjusted,
    by: str | Sequence[str],
    *,
    objective: Literal["accuracy", "bal_accuracy"] = "accuracy",
    min_n: Count = 10,
    folds: FoldCount = 5,
) -> EqualOdds:
    """Decide the class so that every group has the same true and false positive rates.

    It learns thresholds for each group on `folds` internal folds (Hardt, Price and Srebro), at the
    common rates that are best by `objective`. Some decisions are random draws, keyed by the row's
    predictors and group, so a row predicts the same in any batch. Probabilities stay as they are.

    `by` need not be a predictor, but new data must have it. A group with fewer than `min_n`
    training rows of either class, or with none, gets a rule from all rows together, and a warning.

    >>> wf = (
    ...     recipe("diabetes ~ age + pedigree") >> logistic_reg() >> adjust_equalized_odds("mother")
    ... )
    >>> data = datasets.pima().with_columns(mother=pl.col("pregnant") > 0)
    >>> predict(fit(wf, data), data).height
    768
    """
    rows, names = train.rows, group_names(by, _WHERE)
    rules, pooled = equal_odds_rules(train.held_out(folds), names, objective, min_n)
    known = _groups(rows, names, _WHERE)
    if small := [_shown(group) for group in known if group not in rules]:
        warn(
            f"{_WHERE} found fewer than {min_n} rows of a class in {listed(small)}. Those groups "
            "get the rule learned from all groups together, which does not promise them equal odds."
        )
    roles = train.workflow.roles_within(rows)
    predictors = [name for name, role in roles.items() if role == PREDICTOR]
    # Inside another workflow, some predictors were made by its steps. The score stands for those.
    own = [name for name in predictors if name in rows.source.columns]
    draws = RowDraws.of(rows, [*own, *names], "equalized odds")
    return EqualOdds(names, dict.fromkeys(known, pooled) | rules, pooled, draws, own != predictors)


def equal_odds_rules(
    sample: Sample, by: tuple[str, ...], objective: str, min_n: int
) -> tuple[dict[Group, Rule], Rule]:
    """A rule for each group that is large enough, and one from all rows together."""
    score, hit = sample.predictions[:, 1], sample.truth == 1
    weights = np.ones(len(hit)) if sample.weights is None else sample.weights
    hulls = {
        group: Hull.of(score[members], hit[members], weights[members])
        for group, members in _groups(sample.rows, by, _WHERE).items()
        if np.bincount(hit[members], weights[members] > 0, 2).min() >= min_n
    }
    if len(hulls) < 2:
        raise DataError(
            f"{_WHERE} needs two groups of {listed(by)} with at least {min_n} training rows of "
            f"each class, but found {len(hulls)}. Merge groups, or lower `min_n`."
        )
    share = float(np.average(hit, weights=weights)) if objective == "accuracy" else 0.5
    rates = common_rates(list(hulls.values()), share)
    rules = {group: hull.rule(*rates) for group, hull in hulls.items()}
    return rules, Hull.of(score, hit, weights).rule(*rates)
