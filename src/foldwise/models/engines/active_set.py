"""The elastic net on a quadratic loss, solved exactly by finding which coefficients are not 0.

Given their signs (a face), the coefficients solve a linear system. So the search is over faces. It
only goes downhill, and ends when the optimality (KKT) conditions hold to rounding.
"""

import numpy as np
from attrs import frozen

from foldwise.core.values import Floats
from foldwise.models.engines.curvature import Curvature

_ROUNDING = 2e-15
_NEGLIGIBLE = 1e-10
_FEWEST_ENTRANTS = 16
_ROUNDS_PER_COEFFICIENT = 50


@frozen(eq=False)
class Quadratic:
    """`b @ curvature @ b / 2 - target @ b + lasso @ abs(b) + ridge @ b**2 / 2`.

    Every `ridge` is above 0, so there is one minimum, wherever the search starts.
    """

    curvature: Curvature
    target: Floats
    lasso: Floats
    ridge: Floats

    def minimise(self, start: Floats, guess: Floats) -> tuple[Floats, bool]:
        """The minimum, and whether it was reached.

        The first face has the signs of `start`, and the coefficients that would leave 0 at `guess`.
        """
        b, signs, pull = start, np.where(self.lasso > 0, np.sign(start), 1.0), self._pull(start)
        value, settled, seen = self._value(b, pull), False, set()
        pull = pull if guess is start else self._pull(guess)
        for _ in range(_ROUNDS_PER_COEFFICIENT * len(b)):
            entrants = self._entrants(b, signs, pull)
            if settled:
                if not entrants.any():
                    return b, True
                # Only rounding error can lead back to a face.
                if signs.tobytes() in seen:
                    excess = (np.abs(pull) - self.lasso)[entrants != 0].max()
                    return b, bool(excess < _NEGLIGIBLE * self.curvature.size)
                seen.add(signs.tobytes())
            signs = signs + entrants
            goal = self._on_face(signs, b)
            wrong = goal * signs * self.lasso < 0
            if wrong.any():
                # Dropping every wrong sign at once saves solves, where it is downhill.
                leap = np.where(wrong, 0, goal)
                if (lower := self._value(leap, self._pull(leap))) < value:
                    b, signs, pull = leap, np.where(wrong, 0, signs), self._pull(goal)
                    value, settled = lower, False
                    continue
                goal, signs = self._settle(b, goal, signs)
            b, pull, settled = goal, self._pull(goal), True
            value = self._value(b, pull)
        return b, False

    def improve(self, b: Floats, signs: Floats) -> Floats:
        """The minimum on the face of `signs` if it stays within them, or else the minimum."""
        goal = self._on_face(signs, b)
        return self.minimise(b, b)[0] if (goal * signs * self.lasso).min() < 0 else goal

    def _pull(self, b: Floats) -> Floats:
        return self.target - self.curvature.times(b)

    def _value(self, b: Floats, pull: Floats) -> float:
        return float(b @ (self.ridge * b - self.target - pull) / 2 + self.lasso @ np.abs(b))

    def _on_face(self, signs: Floats, near: Floats) -> Floats:
        """The minimum if the coefficients had these signs."""
        face = signs.nonzero()[0]
        if not len(face):
            return np.zeros(len(signs))
        largest_first = face[(-np.abs(near[face])).argsort()]
        return self.curvature.solve(largest_first, self.ridge, self.target - self.lasso * signs)

    def _entrants(self, b: Floats, signs: Floats, pull: Floats) -> Floats:
        """The signs of the coefficients outside the face that most want to leave 0."""
        noise = _ROUNDING * self.curvature.size * (1 + np.sqrt(b @ b))
        excess = (np.abs(pull) - self.lasso) * (signs == 0)
        room = max(int(np.count_nonzero(signs)) // 2, _FEWEST_ENTRANTS)
        if np.count_nonzero(entering := excess > noise) > room:
            # Duplicate columns pull equally, and enter together.
            entering &= excess >= np.partition(excess, -room)[-room] - noise
        return np.asarray(np.sign(pull) * entering)

    def _settle(self, b: Floats, goal: Floats, signs: Floats) -> tuple[Floats, Floats]:
        """Move towards the minimum of the face, dropping the coefficients that reach 0."""
        while (wrong := goal * signs * self.lasso < 0).any():
            if b[wrong].all():
                shares = np.full(len(b), np.inf)
                shares[wrong] = b[wrong] / (b - goal)[wrong]
                b = self._advance(b, goal, shares, np.sort(shares[wrong]))
            signs = np.where(wrong & (b == 0), 0, signs)
            goal = self._on_face(signs, b)
        return goal, signs

    def _advance(self, b: Floats, goal: Floats, shares: Floats, stops: Floats) -> Floats:
        """Go past as many crossings of 0 as pays, holding those that cross at 0."""
        best, least, passed = b, np.inf, 1
        while passed < 2 * len(stops):
            share = stops[min(passed, len(stops)) - 1]
            moved = np.where(shares <= share, 0, b + share * (goal - b))
            if (value := self._value(moved, self._pull(moved))) >= least:
                break
            best, least, passed = moved, value, 2 * passed
        return best
