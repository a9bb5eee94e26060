"""Mixtures of symmetric shapes: their densities, quantiles and exact moments."""

import functools
from typing import Any

import numpy as np
from attrs import frozen

from foldwise.core.values import Floats
from foldwise.models.engines.rowwise import in_runs

# Shapes as scipy's distributions, with their arguments.
_SHAPES = {
    "gaussian": ("norm", ()),
    "rectangular": ("uniform", ()),
    "triangular": ("triang", (0.5,)),
    "epanechnikov": ("beta", (2, 2)),
    "biweight": ("beta", (3, 3)),
    "background": ("logistic", ()),
}
_HALVINGS = 80


@functools.cache
def _shape(name: str) -> Any:
    """The distribution with a mean of 0 and a variance of 1."""
    from scipy import stats

    family, args = getattr(stats, _SHAPES[name][0]), _SHAPES[name][1]
    mean, deviation = family.mean(*args), family.std(*args)
    return family(*args, loc=-mean / deviation, scale=1 / deviation)


def _log_density(shape: str, scores: Floats) -> Floats:
    if shape == "gaussian":  # The default, for which scipy's checks would be most of the cost.
        return np.asarray((scores**2 + np.log(2 * np.pi)) / -2)
    return np.asarray(_shape(shape).logpdf(scores))


@frozen(eq=False)
class Bumps:
    """One shape, with the standard deviation `width`, at each of `centres`, with their `masses`."""

    shape: str
    width: float
    centres: Floats
    masses: Floats

    def _scores(self, x: Floats) -> Floats:
        return (x[:, None] - self.centres) / self.width

    def log_density(self, x: Floats) -> Floats:
        def of_run(run: slice) -> Floats:
            logs = _log_density(self.shape, self._scores(x[run]))
            # Far from every bump the densities underflow, but not their ratios to the largest.
            top = logs.max(axis=1, initial=np.finfo(float).min)
            sums = (np.exp(logs - top[:, None]) * self.masses).sum(axis=1)
            return np.asarray(np.log(sums / self.width) + top)

        return in_runs(of_run, len(x), len(self.centres))

    def cdf(self, x: Floats) -> Floats:
        def of_run(run: slice) -> Floats:
            return np.asarray((_shape(self.shape).cdf(self._scores(x[run])) * self.masses).sum(1))

        return in_runs(of_run, len(x), len(self.centres))

    def ends(self, levels: Floats) -> Floats:
        """The quantiles of the lowest bump and of the highest, which bound the mixture's."""
        offsets = self.width * _shape(self.shape).ppf(levels)
        return np.array([self.centres.min() + offsets, self.centres.max() + offsets])

    def moments(self, mean: float) -> Floats:
        """Its part of the second, third and fourth moments about `mean`."""
        gaps, second = self.centres - mean, self.width**2
        fourth = (3 + float(_shape(self.shape).stats("k"))) * second**2
        squares = gaps**2
        thirds = gaps * (squares + 3 * second)
        fourths = squares * (squares + 6 * second) + fourth
        return np.asarray(np.array([squares + second, thirds, fourths]) @ self.masses)


@frozen(eq=False)
class Bars(Bumps):
    """A value on an edge belongs to one bar, as in numpy: that to its right, if there is one."""

    edges: Floats
    heights: Floats

    def log_density(self, x: Floats) -> Floats:
        bars = np.clip(np.searchsorted(self.edges, x, "right") - 1, 0, len(self.heights) - 1)
        inside = (self.edges[0] <= x) & (x <= self.edges[-1])
        return np.asarray(np.log(np.where(inside, self.heights[bars], 0.0)))


@frozen(eq=False)
class Mixture:
    """The masses of all its `parts` sum to 1."""

    parts: tuple[Bumps, ...]

    def log_density(self, x: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.logaddexp.reduce([part.log_density(x) for part in self.parts]))

    def cdf(self, x: Floats) -> Floats:
        return np.asarray(np.minimum(sum(part.cdf(x) for part in self.parts), 1.0))

    def quantiles(self, levels: Floats) -> Floats:
        """The least values at which the cdf reaches `levels`, by halving: it may be flat."""
        ends = np.concatenate([part.ends(levels) for part in self.parts])
        found = np.where(levels == 0, ends.min(axis=0), ends.max(axis=0))
        inner = (levels > 0) & (levels < 1)
        low, high = ends.min(axis=0)[inner], found[inner]
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            reached = self.cdf(middle) >= levels[inner]
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        found[inner] = high
        return np.asarray(found)

    def moments(self) -> dict[str, float]:
        mean = float(sum(part.centres @ part.masses for part in self.parts))
        variance, third, fourth = np.sum([part.moments(mean) for part in self.parts], axis=0)
        shape = {"skewness": third / variance**1.5, "kurtosis": fourth / variance**2 - 3}
        return {"mean": mean, "variance": variance, **shape}
