"""The likelihoods of generalised linear models, for Newton's method with or without a penalty.

Scores and means have shape (sets of coefficients, rows): one set, or one for each class.
With weights that sum to 1, a loss is half the mean deviance.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np
from attrs import frozen

from foldwise.core.errors import DataError, counted, listed
from foldwise.core.values import Array, Floats
from foldwise.models.engine import Design

# Stands in for a mean of 0, whose score would be infinite.
_NEARLY_NONE = 1e-20
# exp() of this is finite, and so is the sum of very many.
_LARGEST_SCORE = 600.0


class Response(Protocol):
    """Turns scores into predictions."""

    def __call__(self, scores: Floats, /) -> Array: ...


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


def _class_probabilities(scores: Floats) -> Floats:
    return softmax(scores).T


def _event_probabilities(event: int, scores: Floats) -> Floats:
    against = np.minimum(
        scores[0] * ([[1.0], [-1.0]] if event else [[-1.0], [1.0]]), _LARGEST_SCORE
    )
    return np.asarray(1 / (1 + np.exp(against))).T


def _counts(scores: Floats) -> Floats:
    return np.asarray(np.exp(scores[0]))


@frozen(eq=False)
class Point:
    """A likelihood at some scores. `residuals` are weighted, and `variances` are not."""

    loss: float
    means: Floats
    residuals: Floats
    variances: Floats


@frozen(eq=False)
class Likelihood(ABC):
    """`y` has the shape of the scores."""

    y: Floats
    weights: Floats
    response: Response

    @abstractmethod
    def at(self, scores: Floats) -> Point: ...

    @abstractmethod
    def null_scores(self) -> Floats:
        """The best intercepts, with no predictors."""

    def hessian(self, point: Point, columns: Sequence[Floats]) -> Floats:
        """Second derivatives, given for each set of coefficients its (columns, rows)."""
        root = self.hessian_root(point, columns)
        return np.asarray(root @ root.T)

    def hessian_root(self, point: Point, columns: Sequence[Floats]) -> Floats:
        """A matrix that, times its transpose, is the Hessian."""
        return np.asarray(columns[0] * np.sqrt(self.weights * point.variances[0]))

    def _null_means(self) -> Floats:
        return np.asarray(np.maximum(self.y @ self.weights / self.weights.sum(), _NEARLY_NONE))


class Binomial(Likelihood):
    __slots__ = ()

    def at(self, scores: Floats) -> Point:
        # In terms of the less likely class, nothing overflows and small residuals keep digits.
        odds = np.exp(np.maximum(np.copysign(scores, -1), -_LARGEST_SCORE))
        lesser = odds / (whole := 1 + odds)
        missed = self.y - ~np.signbit(scores)
        loss = (np.log1p(odds) - missed * scores)[0].dot(self.weights)
        residuals = missed + np.copysign(lesser, scores)
        return Point(loss, self.y - residuals, residuals * self.weights, lesser / whole)

    def null_scores(self) -> Floats:
        share = self._null_means()
        return np.log(share / np.maximum(1 - share, _NEARLY_NONE))


class Poisson(Likelihood):
    __slots__ = ()

    def at(self, scores: Floats) -> Point:
        means = np.exp(np.minimum(scores, _LARGEST_SCORE))
        residuals = self.y - means
        saturated = np.log(np.where(self.y > 0, self.y, 1.0))
        loss = (self.y * (saturated - scores) - residuals)[0] @ self.weights
        return Point(loss, means, residuals * self.weights, means)

    def null_scores(self) -> Floats:
        return np.log(self._null_means())


class Multinomial(Likelihood):
    __slots__ = ()

    def at(self, scores: Floats) -> Point:
        shifted = scores - scores.max(axis=0)
        odds = np.exp(np.maximum(shifted, -_LARGEST_SCORE))
        total = odds.sum(axis=0)
        means = odds / total
        loss = (np.log(total) - (self.y * shifted).sum(axis=0)) @ self.weights
        return Point(loss, means, (self.y - means) * self.weights, means * (1 - means))

    def null_scores(self) -> Floats:
        return np.log(self._null_means())

    def hessian(self, point: Point, columns: Sequence[Floats]) -> Floats:
        scales = np.sqrt(self.weights) * point.means
        shared = np.concatenate([own * scale for own, scale in zip(columns, scales, strict=True)])
        hessian, start = -(shared @ shared.T), 0
        for own, variances in zip(columns, point.variances, strict=True):
            root, block = own * np.sqrt(self.weights * variances), slice(start, start + len(own))
            hessian[block, block], start = root @ root.T, block.stop
        return np.asarray(hessian)

    def hessian_root(self, point: Point, columns: Sequence[Floats]) -> Floats:
        scales, identity = np.sqrt(self.weights * point.means), np.eye(len(columns))
        factors = scales * (identity[:, :, None] - point.means[:, None, :])
        parts = [own[:, None, :] * factor for own, factor in zip(columns, factors, strict=True)]
        return np.concatenate(parts).reshape(-1, self.y.size)


def unit_weights(design: Design) -> Floats:
    weights = np.ones(design.x.height) if design.weights is None else design.weights
    return np.asarray(weights / weights.sum())


def binomial(design: Design) -> Likelihood:
    if len(design.classes) > 2:
        raise DataError(
            f"logistic_reg() needs two classes, but the training rows have {len(design.classes)}: "
            f"{listed(design.classes)}. Use multinom_reg()."
        )
    y = (design.y == design.event).astype(np.float64)
    return Binomial(y[None], unit_weights(design), partial(_event_probabilities, design.event))


def multinomial(design: Design) -> Likelihood:
    y = (np.arange(len(design.classes))[:, None] == design.y).astype(np.float64)
    return Multinomial(y, unit_weights(design), _class_probabilities)


def poisson(design: Design) -> Likelihood:
    if negative := int(np.count_nonzero(design.y < 0)):
        raise DataError(
            f"poisson_reg() needs counts, but {listed(design.rows.task.outcomes)} is negative in "
            f"{counted(negative, 'row')}. Use linear_reg(), or correct these rows."
        )
    return Poisson(design.y[None], unit_weights(design), _counts)
