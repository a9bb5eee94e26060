"""Kernels on standardised rows, computed by BLAS."""

import numpy as np
from attrs import define, field, frozen

from foldwise.core.seeds import generator
from foldwise.core.threads import thread_limit
from foldwise.core.values import Floats, Ints
from foldwise.models.engines.moments import spreads

_PAIRS_SAMPLED = 5000


def product(left: Floats, right: Floats) -> Floats:
    """On one thread, because BLAS rounds differently for each number of them."""
    with thread_limit("blas", 1):
        return np.asarray(left @ right)


@frozen(eq=False)
class Scaling:
    """Means, and the inverses of sample standard deviations. A constant column scales to 0."""

    means: Floats
    factors: Floats

    @classmethod
    def of(cls, values: Floats) -> Scaling:
        means = values.mean(axis=0)
        deviations = spreads(values.var(axis=0, ddof=min(len(values) - 1, 1)), means)
        return cls(means, 1 / np.where(deviations > 0, deviations, np.inf))

    def apply(self, values: Floats) -> Floats:
        return np.ascontiguousarray((values - self.means) * self.factors)


@frozen
class Kernel:
    """The fields are named as scikit-learn's arguments are."""

    kernel: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    def base(self, left: Floats, right: Floats) -> Floats:
        """What all kernels of this kind are made from: squared distances, or dot products."""
        if self.kernel == "rbf":
            # With the squared lengths as two more columns, one product gives the distances.
            left = np.column_stack([-2 * left, np.vecdot(left, left), np.ones(len(left))])
            right = np.column_stack([right, np.ones(len(right)), np.vecdot(right, right)])
        return product(left, right.T)

    def of_base(self, base: Floats, out: Floats | None) -> Floats:
        if self.kernel == "linear":
            return base
        factor = -self.gamma if self.kernel == "rbf" else self.gamma
        values: Floats = np.multiply(base, factor, out=out)
        if self.kernel == "rbf":
            return np.exp(values, out=values)
        values += self.coef0
        values **= self.degree
        return values

    def between(self, left: Floats, right: Floats) -> Floats:
        base = self.base(left, right)
        return self.of_base(base, out=base)


@define(eq=False)
class KernelMatrix:
    """The kernel between all `points`, for one kernel of a kind at a time.

    While the kernel is `varied`, the distances or products behind it are kept, and each matrix
    overwrites the last: fresh memory of this size takes as long to get as to fill.
    """

    points: Floats
    varied: bool = False
    _base: Floats | None = field(default=None, init=False)
    _values: Floats | None = field(default=None, init=False)
    _kernel: Kernel | None = field(default=None, init=False)

    def of(self, kernel: Kernel) -> Floats:
        """Valid until another kernel is asked for."""
        if self._values is None or kernel != self._kernel:
            base = kernel.base(self.points, self.points) if self._base is None else self._base
            self._base, self._kernel = base if self.varied else None, None
            self._values = kernel.of_base(base, out=self._values if self.varied else base)
            self._kernel = kernel
        return self._values

    def among(self, kernel: Kernel, index: Ints) -> Floats:
        """Between some of the points. Row by row is twice as fast as numpy's double index."""
        whole, part = self.of(kernel), np.empty((len(index), len(index)))
        for row, place in zip(index, part, strict=True):
            whole[row].take(index, out=place, mode="clip")
        return part


def usual_sigma(points: Floats, seed: int) -> float:
    """kernlab's rule: the mean of the inverse 10% and 90% quantiles of squared distances."""
    left, right = generator(seed, "kernel width").integers(len(points), size=(2, _PAIRS_SAMPLED))
    distances = sum((column[left] - column[right]) ** 2 for column in points.T)
    apart = np.extract(distances, distances)
    return float(np.mean(1 / np.quantile(apart, [0.1, 0.9]))) if len(apart) else 1.0
