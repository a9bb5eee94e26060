"""The order in which penalties are solved, so that each starts near its answer."""

import math
from collections.abc import Iterable

import numpy as np
from attrs import frozen

from foldwise.core.values import Floats
from foldwise.models.engines.elastic_net import Problem

# A long way between penalties is quicker in steps, until the lasso has all but stopped selecting.
_LONGEST_STEP = 5.0
_LAST_STEP = 1e-4
_FARTHEST_GUESS = 2.0


@frozen(eq=False)
class _Solved:
    """`lasso` is the penalty times the mixture."""

    penalty: float
    lasso: float
    found: Floats
    reached: bool = True


@frozen(eq=False)
class Path:
    """`lasso` and `ridge` are the weights of each standardised column in the two penalties."""

    problem: Problem
    lasso: Floats
    ridge: Floats

    def solve(
        self, wanted: Iterable[tuple[float, float]]
    ) -> dict[tuple[float, float], tuple[Floats, bool]]:
        """For each (penalty, mixture), the coefficients and whether they are the minimum.

        Each mixture runs from its largest penalty down, and sets out from where the one before it
        did. So a grid in which no two candidates share a mixture is a path too.
        """
        penalties: dict[float, list[float]] = {}
        for penalty, mixture in sorted(set(wanted), reverse=True):
            penalties.setdefault(mixture, []).append(penalty)
        null, largest = self.problem.null()
        largest *= self.problem.unit
        head, answers = _Solved(math.nan, largest, null), {}
        # Below the last step, answers differ by their mixtures more than by their penalties.
        places = {m: (max(m * own[0], largest * _LAST_STEP), m) for m, own in penalties.items()}
        for mixture in sorted(penalties, key=places.__getitem__, reverse=True):
            trail = [_Solved(math.nan, head.lasso, head.found)]
            for penalty in penalties[mixture]:
                for step in _steps(min(trail[-1].lasso, largest), largest, penalty, mixture):
                    trail = [trail[-1], self._at(step, mixture, trail)]
                solved = trail[-1]
                answers[penalty, mixture] = self.problem.coefficients(solved.found), solved.reached
                if penalty == penalties[mixture][0]:
                    head = solved
        return answers

    def _at(self, penalty: float, mixture: float, trail: list[_Solved]) -> _Solved:
        scaled = penalty / self.problem.unit
        lasso, ridge = self.lasso * (scaled * mixture), self.ridge * (scaled * (1 - mixture))
        guess = _guess(trail, penalty)
        start = np.where(guess * trail[-1].found > 0, guess, 0)
        found, reached = self.problem.minimise(lasso, ridge, start, guess)
        return _Solved(penalty, penalty * mixture, found, reached)


def _steps(lasso: float, largest: float, penalty: float, mixture: float) -> list[float]:
    """The penalties to solve on the way from `lasso` to `penalty`, which is the last of them."""
    end = max(penalty * mixture, largest * _LAST_STEP)
    if penalty * mixture == 0 or lasso <= end:
        return [penalty]
    count = math.ceil(math.log(lasso / end, _LONGEST_STEP))
    return [*(lasso * (end / lasso) ** (i / count) / mixture for i in range(1, count)), penalty]


def _guess(trail: list[_Solved], penalty: float) -> Floats:
    """Carry on the line through the last two answers."""
    before, last = trail[0], trail[-1]
    if not before.penalty > last.penalty:
        return last.found
    onward = min((last.penalty - penalty) / (before.penalty - last.penalty), _FARTHEST_GUESS)
    return last.found + onward * (last.found - before.found)
