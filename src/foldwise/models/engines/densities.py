"""The density engines. Each estimate is a mixture of symmetric shapes, so its moments are exact."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.checks import Proportion, checked
from foldwise.core.density import DENSITY
from foldwise.core.errors import DataError, SpecError
from foldwise.core.modes import Request
from foldwise.core.protocols import Needs, Predictor
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Array, Floats
from foldwise.core.verbs import instance_of, verb
from foldwise.models.density import density_histogram, density_kernel
from foldwise.models.engine import Design, EngineFit, Settings
from foldwise.models.engines.own_arguments import taking
from foldwise.models.engines.rowwise import in_runs, row_weights

__all__ = ["extract_quantiles"]

# Shapes as scipy's distributions, with their arguments.
_SHAPES = {
    "gaussian": ("norm", ()),
    "rectangular": ("uniform", ()),
    "triangular": ("triang", (0.5,)),
    "epanechnikov": ("beta", (2, 2)),
    "biweight": ("beta", (3, 3)),
    "background": ("logistic", ()),
}
_NEEDS = Needs(missing=False, infinite=False)
_WIDEST_FACTOR = 5.0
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
class _Bumps:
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
class _Bars(_Bumps):
    """A value on an edge belongs to one bar, as in numpy: that to its right, if there is one."""

    edges: Floats
    heights: Floats

    def log_density(self, x: Floats) -> Floats:
        bars = np.clip(np.searchsorted(self.edges, x, "right") - 1, 0, len(self.heights) - 1)
        inside = (self.edges[0] <= x) & (x <= self.edges[-1])
        return np.asarray(np.log(np.where(inside, self.heights[bars], 0.0)))


@frozen(eq=False)
class Distribution(EngineFit):
    """The estimated distribution of the column `term`. `about` are further columns of `tidy`."""

    term: str
    parts: tuple[_Bumps, ...]
    about: Mapping[str, float]

    def answers(self, type: str) -> bool:
        return type in DENSITY.types

    def check_new(self, new: Rows) -> None:
        """A step may leave the training rows alone and yet change others, as imputing does."""
        _check_as_given(new, self.term)

    def predict(self, x: Table, request: Request) -> Array:
        values = x.numbers(self.term)
        if request.type == "cdf":
            return self.cdf(values)
        with np.errstate(divide="ignore"):
            logs = np.logaddexp.reduce([part.log_density(values) for part in self.parts])
        return np.asarray(logs if request.type == "log_density" else np.exp(logs))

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

    def tidy(self) -> pl.DataFrame:
        mean = float(sum(part.centres @ part.masses for part in self.parts))
        variance, third, fourth = np.sum([part.moments(mean) for part in self.parts], axis=0)
        shape = {"skewness": third / variance**1.5, "kurtosis": fourth / variance**2 - 3}
        return pl.DataFrame(
            {"term": self.term, "mean": mean, "variance": variance, **shape, **self.about}
        )


@frozen(eq=False)
class _Sample:
    """The training values that have a weight. `shares` sum to 1."""

    term: str
    x: Floats
    shares: Floats

    @classmethod
    def of(cls, design: Design) -> "_Sample":
        term, weights = _only_column(design), row_weights(design)
        x = design.x.numbers(term)[weights > 0]
        if np.ptp(x) == 0:
            raise DataError(f"{term!r} has only one value in the training rows, so no density.")
        return cls(term, x, weights[weights > 0] / weights.sum())

    def mean_and_deviation(self) -> tuple[float, float]:
        mean = float(self.x @ self.shares)
        return mean, float(np.sqrt(np.square(self.x - mean) @ self.shares))

    def silverman(self) -> float:
        """R's `bw.nrd0`, which takes no notice of weights."""
        deviation = float(self.x.std(ddof=1))
        middle_half = float(np.ptp(np.quantile(self.x, [0.25, 0.75])))
        return float(0.9 * (min(deviation, middle_half / 1.34) or deviation) * len(self.x) ** -0.2)

    def background(self, rows: float) -> tuple[float, tuple[_Bumps, ...]]:
        """The share of the mass that is left after spreading so many rows, and what they make."""
        share, (mean, deviation) = rows / (rows + len(self.x)), self.mean_and_deviation()
        spread = _Bumps("background", deviation, np.array([mean]), np.array([share]))
        return 1 - share, (spread,) if rows else ()


def _only_column(design: Design) -> str:
    names, rows = design.x.names, design.rows
    if len(names) != 1 or design.x.kind(names[0]) != "numeric":
        got = ", ".join(f"{name!r} ({design.x.kind(name)})" for name in names[:8]) or "none"
        raise DataError(f'A density is of one numeric column, as in "~ x", but it got {got}.')
    _check_as_given(rows, names[0])
    return names[0]


def _check_as_given(rows: Rows, name: str) -> None:
    if name in rows.source.columns:
        given = rows.original(name, "A density").cast(pl.Float64, strict=False).to_numpy()
        if np.array_equal(given, rows.table.numbers(name)):
            return
    raise SpecError(
        f"The recipe makes or changes {name!r}, so its density would not be that of the data, and "
        "losses could not be compared. Leave that step out: a density needs no scaling. For the "
        "density on another scale, transform the data itself."
    )


def _histogram(sample: _Sample, settings: Settings) -> Distribution:
    bins = settings["bins"] or int(np.ceil(np.log2(len(sample.x)))) + 1
    kept, background = sample.background(settings["background"])
    masses, edges = np.histogram(sample.x, bins, weights=sample.shares * kept)
    width, centres, filled = np.ptp(edges) / bins, (edges[1:] + edges[:-1]) / 2, masses > 0
    bars = _Bars(
        "rectangular", width / np.sqrt(12), centres[filled], masses[filled], edges, masses / width
    )
    return Distribution(sample.term, (bars, *background), {"bins": bins})


def _kernels(sample: _Sample, settings: Settings) -> Distribution:
    kernel, rows = settings["kernel"], settings["background"]
    width = (settings["bandwidth"] or sample.silverman()) * settings["adjust"]
    kept, background = sample.background(float(kernel != "gaussian") if rows is None else rows)
    centres, places = np.unique(sample.x, return_inverse=True)
    bumps = _Bumps(kernel, width, centres, np.bincount(places, sample.shares * kept).astype(float))
    return Distribution(sample.term, (bumps, *background), {"bandwidth": width})


def _bandwidths(rows: Rows) -> tuple[float, float]:
    usual = _Sample.of(Design.of(rows)).silverman()
    return usual / _WIDEST_FACTOR, usual * _WIDEST_FACTOR


@density_histogram.engine("numpy", [DENSITY.name], _NEEDS, check=taking("numpy"))
def fit_histogram(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    return map(functools.partial(_histogram, _Sample.of(design)), candidates)


@density_kernel.engine(
    "scipy",
    [DENSITY.name],
    _NEEDS,
    check=taking("scipy"),
    ranges={"bandwidth": Tune(log=True, simpler="high", ends_from=_bandwidths)},
)
def fit_kernels(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    return map(functools.partial(_kernels, _Sample.of(design)), candidates)


@verb(instance_of(Predictor, "a fitted density"))
def extract_quantiles(
    x: Predictor, quantile_levels: float | Sequence[float] = (0.25, 0.5, 0.75)
) -> pl.DataFrame:
    """The quantiles of a fitted density: a row for each level from 0 to 1.

    >>> rain = density_kernel() >> fit("~ precip", datasets.precip())
    >>> extract_quantiles(rain, [0.1, 0.9])[".quantile"].round(1).to_list()
    [13.4, 51.5]
    """
    where, distribution = "extract_quantiles()", x.engine_fit()
    if not isinstance(distribution, Distribution):
        raise SpecError(f"{where} needs a fit of density_kernel() or density_histogram().")
    given = np.atleast_1d(quantile_levels).tolist()
    levels = np.array([checked(level, Proportion, where, "quantile_levels") for level in given])
    return pl.DataFrame({".quantile_level": levels, ".quantile": distribution.quantiles(levels)})
