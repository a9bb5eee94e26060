"""How strongly one column goes with the outcome, whether each holds numbers or levels."""

import numpy as np
from attrs import frozen

from foldwise.core.values import Array, Floats


@frozen(eq=False)
class Variable:
    """Numbers, or codes from 0 for `levels` levels that are all present."""

    values: Array
    levels: int | None

    @classmethod
    def of(cls, values: Array, nominal: bool) -> Variable:
        if not nominal:
            return cls(values, None)
        levels, codes = np.unique(values, return_inverse=True)
        return cls(codes, len(levels))

    @property
    def freedom(self) -> int:
        return 1 if self.levels is None else self.levels - 1

    def centred(self, weights: Floats) -> Floats:
        return np.asarray(self.values - weights @ self.values / weights.sum())


def _explained(x: Variable, y: Variable, weights: Floats) -> float:
    """The mean squared canonical correlation: r² for numbers, η² for a number and levels, and
    Cramér's V² for levels."""
    if x.levels and y.levels:
        pairs, cell = np.unique(x.values * y.levels + y.values, return_inverse=True)
        rows, columns = np.bincount(x.values, weights), np.bincount(y.values, weights)
        margins = rows[pairs // y.levels] * columns[pairs % y.levels]
        share = (np.sum(np.bincount(cell, weights) ** 2 / margins) - 1) / min(x.freedom, y.freedom)
    elif x.levels or y.levels:
        groups, numbers = (
            (x.values, y.centred(weights)) if x.levels else (y.values, x.centred(weights))
        )
        between = np.bincount(groups, weights * numbers) ** 2 / np.bincount(groups, weights)
        share = between.sum() / (weights @ numbers**2)
    else:
        a, b = x.centred(weights), y.centred(weights)
        share = (weights @ (a * b)) ** 2 / (weights @ a**2) / (weights @ b**2)
    return float(np.clip(share, 0, 1))


def _discounted(explained: float, x: Variable) -> float:
    """Less what levels beyond the second explain by chance, so that an id does not come first."""
    rows = len(x.values)
    if x.freedom == 1:
        return explained
    left = rows - 1 - x.freedom
    return max(0.0, 1 - (1 - explained) * (rows - 2) / left) if left > 0 else 0.0


def correlation(x: Variable, y: Variable, weights: Floats) -> float:
    return float(np.sqrt(_discounted(_explained(x, y, weights), x)))


def anova(x: Variable, y: Variable, weights: Floats) -> float:
    """The F statistic. For levels against classes it is Pillai's approximation."""
    explained, (few, many) = _explained(x, y, weights), sorted((x.freedom, y.freedom))
    residual = few * (len(weights) - 1 - many)
    if residual <= 0:
        return np.nan
    return explained / (1 - explained) * residual / (few * many) if explained < 1 else np.inf


def auc(x: Variable, y: Variable, weights: Floats) -> float:
    """The area under the ROC curve in the better direction, averaged over the classes, each against
    the rest. Levels are ranked by their share of the class."""
    assert y.levels
    gains = []
    for level in range(y.levels if y.levels > 2 else 1):
        inside = weights * (y.values == level)
        values = x.values
        if x.levels:
            values = (np.bincount(values, inside) / np.bincount(values, weights))[values]
        rank = np.unique(values, return_inverse=True)[1]
        hits, others = np.bincount(rank, inside), np.bincount(rank, weights - inside)
        gains.append(abs(hits @ (others.cumsum() - others / 2) / (hits.sum() * others.sum()) - 0.5))
    explained = _explained(x, y, weights) if x.freedom > 1 else 0
    kept = np.sqrt(_discounted(explained, x) / explained) if explained else 1
    return float(0.5 + kept * np.mean(gains))


def mutual_information(x: Variable, y: Variable, seed: int) -> float:
    """In nats: by nearest neighbours for numbers, and beyond chance for levels against classes."""
    from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
    from sklearn.metrics.cluster import (
        contingency_matrix,
        expected_mutual_information,
        mutual_info_score,
    )

    if x.levels and y.levels:
        table = contingency_matrix(x.values, y.values, sparse=True)
        chance = expected_mutual_information(table, len(x.values))
        return max(0.0, float(mutual_info_score(None, None, contingency=table) - chance))
    if x.levels:
        x, y = y, x
    if y.levels == len(y.values):
        return 0.0
    estimate = mutual_info_classif if y.levels else mutual_info_regression
    return float(estimate(x.values[:, None], y.values, random_state=seed)[0])
