"""The elastic net on a quadratic loss, solved exactly by finding which coefficients are not 0.

Given their signs, the coefficients solve a linear system. So the search is over signs, and ends
when the optimality (KKT) conditions hold to rounding.
"""

import numpy as np
from attrs import frozen

from foldwise.core.values import Floats
from foldwise.models.engines.curvature import Curvature

_ROUNDING = 1e-14
_MOST_LEAPS = 8
_FEWEST_ENTRANTS = 16
_ROUNDS_PER_COEFFICIENT = 20


@frozen(eq=False)
class Quadratic:
    """`b @ curvature @ b / 2 - target @ b + lasso @ abs(b) + ridge @ b**2 / 2`.

    Every `ridge` is above 0, so there is one minimum, wherever the search starts.
    """

    curvature: Curvature
    target: Floats
    lasso: Floats
    ridge: Floats

    def minimise(self, start: Floats) -> tuple[Floats, bool]:
        """The minimum, and whether it was reached."""
        found = self._leap(start)
        return self._descend(start) if found is None else (found, True)

    def _on_face(self, signs: Floats, near: Floats) -> Floats:
        """The minimum if the coefficients had these signs."""
        face = signs.nonzero()[0]
        if not len(face):
            return np.zeros(len(signs))
        largest_first = face[np.argsort(-np.abs(near[face]))]
        return self.curvature.solve(largest_first, self.ridge, self.target - self.lasso * signs)

    def _signs(self, b: Floats) -> Floats:
        return np.where(self.lasso > 0, np.sign(b), 1.0)

    def _entrants(self, b: Floats, signs: Floats) -> Floats:
        """The signs of the coefficients outside the face that most want to leave 0."""
        pull = self.target - self.curvature.times(b)
        noise = _ROUNDING * self.curvature.size * (1 + np.abs(b).max())
        excess = np.where(signs == 0, np.abs(pull) - self.lasso, 0)
        room = max(np.count_nonzero(signs) // 2, _FEWEST_ENTRANTS)
        if np.count_nonzero(excess > noise) > room:
            # Duplicate columns pull equally, and enter together.
            noise = max(np.partition(excess, -room)[-room] - noise, noise)
        return np.asarray(np.sign(pull) * (excess > noise))

    def _leap(self, start: Floats) -> Floats | None:
        """Mend every wrong sign at once. This takes few solves, but can go round in circles."""
        b, signs = start, self._signs(start)
        signs += self._entrants(b, signs)
        for _ in range(_MOST_LEAPS):
            b = self._on_face(signs, b)
            wrong, entrants = b * signs * self.lasso < 0, self._entrants(b, signs)
            if not wrong.any() and not entrants.any():
                return b
            signs = np.where(wrong, 0, signs + entrants)
        return None

    def _descend(self, b: Floats) -> tuple[Floats, bool]:
        """Only ever go downhill, so that no face is visited twice."""
        signs = self._signs(b)
        seen = set()
        for _ in range(_ROUNDS_PER_COEFFICIENT * len(b)):
            b, signs = self._settle(b, signs)
            entrants = self._entrants(b, signs)
            # Only rounding error can lead back to a face.
            if not entrants.any() or signs.tobytes() in seen:
                return b, True
            seen.add(signs.tobytes())
            signs = signs + entrants
        return b, False

    def _settle(self, b: Floats, signs: Floats) -> tuple[Floats, Floats]:
        """Move towards the minimum of the face, dropping the coefficients that reach 0."""
        while True:
            goal = self._on_face(signs, b)
            wrong = goal * signs * self.lasso < 0
            if not wrong.any():
                return goal, signs
            if (leaving := wrong & (b == 0)).any():
                signs = np.where(leaving, 0, signs)
                continue
            shares = np.full(len(b), np.inf)
            shares[wrong] = b[wrong] / (b - goal)[wrong]
            b = self._advance(b, goal, shares, np.sort(shares[wrong]))
            signs = np.where(wrong & (b == 0), 0, signs)

    def _advance(self, b: Floats, goal: Floats, shares: Floats, stops: Floats) -> Floats:
        """Go past as many crossings of 0 as pays, holding those that cross at 0."""
        best, least, passed = b, np.inf, 1
        while passed < 2 * len(stops):
            share = stops[min(passed, len(stops)) - 1]
            moved = np.where(shares <= share, 0, b + share * (goal - b))
            if (value := self._value(moved)) >= least:
                break
            best, least, passed = moved, value, 2 * passed
        return best

    def _value(self, b: Floats) -> float:
        smooth = (self.curvature.times(b) + self.ridge * b) / 2 - self.target
        return float(b @ smooth + self.lasso @ np.abs(b))
