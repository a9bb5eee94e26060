"""Cox's partial likelihood. Every sum over a risk set is one cumulative sum along sorted times."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from attrs import frozen

from foldwise.core.censored import Curve
from foldwise.core.errors import DataError
from foldwise.core.values import Array, Floats, Ints
from foldwise.models.engine import Design
from foldwise.models.engines.likelihoods import Likelihood, Point
from foldwise.models.engines.rowwise import row_weights

Ties = Literal["efron", "breslow"]
# exp() of this is finite, and so is its inverse.
LARGEST_SCORE = 600.0


def event_rows(design: Design) -> Ints:
    """The rows whose event counts."""
    rows = np.flatnonzero(design.y[:, 1] * row_weights(design))
    if not len(rows):
        raise DataError(
            f"All {design.x.height} rows are censored, so there is no event to learn from. "
            f"Check that {design.rows.task.outcomes[1]!r} is 1 for an event, and stratify by it."
        )
    return rows


@frozen(eq=False)
class RiskSets:
    """Who is at risk at each event. Arrays have rows, or else `events`, on their last axis.

    `times` are the distinct times of events; `tie` is each event's place among them, and `firsts`
    where each begins. `gone` is the share of its tie that an event takes to have left already.
    `later` counts the rows at risk at each time, and `passed` the times that each row lived to.
    """

    times: Floats
    events: Ints
    tie: Ints
    firsts: Ints
    gone: Floats
    latest_first: Ints
    later: Ints
    passed: Ints

    @classmethod
    def of(cls, time: Floats, events: Ints, ties: Ties) -> RiskSets:
        """`events` are the rows whose event counts."""
        events = events[np.argsort(time[events], kind="stable")]
        times, firsts, tie, sizes = np.unique(time[events], True, True, True)
        gone = (np.arange(len(events)) - firsts[tie]) / sizes[tie] * (ties == "efron")
        order = np.argsort(time, kind="stable")
        later = len(time) - np.searchsorted(time[order], times)
        passed = np.searchsorted(times, time, side="right")
        return cls(times, events, tie, firsts, gone, order[::-1], later, passed)

    def by_time(self, of_events: Array) -> Floats:
        return np.asarray(np.add.reduceat(of_events, self.firsts, axis=-1))

    def tie_means(self, of_events: Floats) -> Floats:
        return np.asarray((self.by_time(of_events) / np.bincount(self.tie))[..., self.tie])

    def at_risk(self, of_rows: Floats) -> Floats:
        """For each event, the sum over the rows at risk of it."""
        sums = np.cumsum(of_rows[..., self.latest_first], axis=-1)[..., self.later[self.tie] - 1]
        tied = self.by_time(of_rows[..., self.events])[..., self.tie]
        return np.asarray(sums - self.gone * tied)

    def exposed(self, of_events: Floats) -> Floats:
        """For each row, the sum over the events that it was at risk of."""
        running = np.cumsum(self.by_time(of_events), axis=-1)
        sums = np.insert(running, 0, 0.0, axis=-1)[..., self.passed]
        sums[..., self.events] -= self.by_time(of_events * self.gone)[..., self.tie]
        return np.asarray(sums)


def _first(scores: Floats) -> Floats:
    return np.asarray(scores[0])


def _relative_risks(scores: Floats) -> tuple[Floats, Floats]:
    """Scores less the largest, and their exponentials."""
    shifted = np.maximum(scores - scores.max(), -LARGEST_SCORE)
    return shifted, np.exp(shifted)


@frozen(eq=False)
class PartialLikelihood(Likelihood):
    """`y` marks the events. A point's `means` are relative risks, and its `variances` the number
    of events expected of each row."""

    sets: RiskSets

    @classmethod
    def of(cls, design: Design, ties: Ties) -> Self:
        weights = row_weights(design)
        sets = design.cached(
            ("risk sets", ties), lambda: RiskSets.of(design.y[:, 0], event_rows(design), ties)
        )
        return cls(design.y[None, :, 1], weights / weights.sum(), _first, sets)

    @classmethod
    def summed(cls, time: Floats, status: Array, ties: Ties) -> Self:
        """The sum over rows of equal weight, where `of` gives a weighted mean."""
        sets = RiskSets.of(time, np.flatnonzero(status), ties)
        return cls(status[None].astype(np.float64), np.ones(len(time)), _first, sets)

    def null_scores(self) -> Floats:
        return np.zeros(1)

    def _event_weights(self) -> Floats:
        return self.sets.tie_means(self.weights[self.sets.events])

    def _hazards(self, risks: Floats) -> Floats:
        """What each event adds to the cumulative hazard of a row whose relative risk is 1."""
        return self._event_weights() / self.sets.at_risk(self.weights * risks)

    def at(self, scores: Floats) -> Point:
        shifted, risks = _relative_risks(scores[0])
        hazards = self._hazards(risks)
        expected = risks * self.sets.exposed(hazards)
        gain = self._event_weights() @ np.log(hazards) + (self.weights * self.y[0]) @ shifted
        return Point(-gain, risks[None], (self.y - expected) * self.weights, expected[None])

    def _risk_set_means(self, point: Point, columns: Floats) -> Floats:
        risks = self.weights * point.means[0]
        return self.sets.at_risk(columns * risks) / self.sets.at_risk(risks)

    def hessian(self, point: Point, columns: Sequence[Floats]) -> Floats:
        spread = columns[0] * np.sqrt(self.weights * point.variances[0])
        means = self._risk_set_means(point, columns[0]) * np.sqrt(self._event_weights())
        return np.asarray(spread @ spread.T - means @ means.T)

    def hessian_root(self, point: Point, columns: Sequence[Floats]) -> Floats:
        sizes, axes = np.linalg.eigh(self.hessian(point, [np.eye(len(self.weights))]))
        return np.asarray(columns[0] @ (axes * np.sqrt(np.maximum(sizes, 0))))

    def score_residuals(self, point: Point, columns: Floats) -> Floats:
        """Each row's weighted part of the gradient, as (columns, rows)."""
        sets, risks = self.sets, point.means[0]
        means = self._risk_set_means(point, columns)
        parts = risks * sets.exposed(means * self._hazards(risks))
        parts -= columns * point.variances[0]
        parts[:, sets.events] += columns[:, sets.events] - sets.tie_means(means)
        return np.asarray(parts * self.weights)

    def baseline(self, scores: Floats) -> Curve:
        """The cumulative hazard of a row with the largest of these scores."""
        steps = self.sets.by_time(self._hazards(_relative_risks(scores)[1]))
        return Curve(self.sets.times, np.append(0, np.cumsum(steps)))
