"""Probabilities from the decision values of one machine for each pair of classes."""

import numpy as np

from foldwise.core.values import Array, Floats, Ints

# Folds that disagree must not reverse, or erase, the order in which the machine puts the rows.
_LEAST_SLOPE = 1e-3
_SUREST = 1e-7


def class_pairs(n_classes: int) -> tuple[Ints, ...]:
    """The first and the second class of each pair. A decision above 0 is for the first."""
    return np.triu_indices(n_classes, 1)


def votes(decisions: Floats, n_classes: int) -> Ints:
    """The class that wins most pairs, and of equals the first."""
    winners = np.where(decisions > 0, *class_pairs(n_classes))
    return np.asarray(np.argmax([(winners == k).sum(axis=1) for k in range(n_classes)], axis=0))


def fit_sigmoid(decisions: Floats, first: Array, weights: Floats | None) -> tuple[float, float]:
    """Platt's slope and intercept, on targets that are shrunk from 0 and 1 by the class counts."""
    from scipy.optimize import minimize
    from scipy.special import expit

    weights = np.ones(len(first)) if weights is None else weights / weights.mean()
    ones, zeros = weights[first].sum(), weights[~first].sum()
    targets, shares = (
        np.where(first, (ones + 1) / (ones + 2), 1 / (zeros + 2)),
        weights / len(first),
    )
    centre, spread = decisions.mean(), max(decisions.std(), 1e-8)
    scaled = (decisions - centre) / spread

    def loss(line: Floats) -> tuple[float, Floats]:
        logits = line[0] * scaled + line[1]
        errors = shares * (expit(logits) - targets)
        value = np.sum(shares * (np.logaddexp(0, logits) - targets * logits))
        return float(value), np.array([np.sum(errors * scaled), errors.sum()])

    bounds, options = [(_LEAST_SLOPE, None), (None, None)], {"ftol": 1e-14, "gtol": 1e-9}
    slope, intercept = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, options=options).x
    return slope / spread, intercept - slope * centre / spread


def probabilities(decisions: Floats, sigmoids: Floats, n_classes: int) -> Floats:
    """The class probabilities that best agree with the pairs' (Wu, Lin and Weng's second way)."""
    from scipy.special import expit

    logits = decisions * sigmoids[:, 0] + sigmoids[:, 1]
    if n_classes == 2:
        return np.asarray(expit(logits * [1, -1]))
    first, second = class_pairs(n_classes)
    wins = np.zeros((len(logits), n_classes, n_classes))
    wins[:, first, second] = np.clip(expit(logits), _SUREST, 1 - _SUREST)
    wins[:, second, first] = 1 - wins[:, first, second]
    # Least squares under the constraint that they sum to 1, which takes the last row and column.
    system, each = np.ones((len(logits), n_classes + 1, n_classes + 1)), np.arange(n_classes)
    system[:, :-1, :-1] = -wins * wins.transpose(0, 2, 1)
    system[:, each, each] = np.sum(wins**2, axis=1)
    system[:, -1, -1] = 0
    solved = np.maximum(np.linalg.solve(system, np.eye(n_classes + 1)[-1])[:, :-1], 0)
    return np.asarray(solved / solved.sum(axis=1, keepdims=True))
