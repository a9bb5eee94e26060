"""The density engines: a histogram or a kernel estimate of one column, each as a `Mixture`."""

import functools
from collections.abc import Iterator, Mapping, Sequence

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
from foldwise.models.engines.mixtures import Bars, Bumps, Mixture
from foldwise.models.engines.own_arguments import taking
from foldwise.models.engines.rowwise import row_weights

__all__ = ["extract_quantiles"]

_NEEDS = Needs(missing=False, infinite=False)
_WIDEST_FACTOR = 5.0


@frozen(eq=False)
class Distribution(EngineFit):
    """The estimated distribution of the column `term`. `about` are further columns of `tidy`."""

    term: str
    mixture: Mixture
    about: Mapping[str, float]

    def answers(self, type: str) -> bool:
        return type in DENSITY.types

    def check_new(self, new: Rows) -> None:
        """A step may leave the training rows alone and yet change others, as imputing does."""
        _check_as_given(new, self.term)

    def predict(self, x: Table, request: Request) -> Array:
        values = x.numbers(self.term)
        if request.type == "cdf":
            return self.mixture.cdf(values)
        logs = self.mixture.log_density(values)
        return logs if request.type == "log_density" else np.exp(logs)

    def tidy(self) -> pl.DataFrame:
        return pl.DataFrame({"term": self.term, **self.mixture.moments(), **self.about})


@frozen(eq=False)
class _Sample:
    """The training values that have a weight. `shares` sum to 1."""

    term: str
    x: Floats
    shares: Floats

    @classmethod
    def of(cls, design: Design) -> _Sample:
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

    def background(self, rows: float) -> tuple[float, tuple[Bumps, ...]]:
        """The share of the mass that is left after spreading so many rows, and what they make."""
        share, (mean, deviation) = rows / (rows + len(self.x)), self.mean_and_deviation()
        spread = Bumps("background", deviation, np.array([mean]), np.array([share]))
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
    bars = Bars(
        "rectangular", width / np.sqrt(12), centres[filled], masses[filled], edges, masses / width
    )
    return Distribution(sample.term, Mixture((bars, *background)), {"bins": bins})


def _kernels(sample: _Sample, settings: Settings) -> Distribution:
    kernel, rows = settings["kernel"], settings["background"]
    width = (settings["bandwidth"] or sample.silverman()) * settings["adjust"]
    kept, background = sample.background(float(kernel != "gaussian") if rows is None else rows)
    centres, places = np.unique(sample.x, return_inverse=True)
    bumps = Bumps(kernel, width, centres, np.bincount(places, sample.shares * kept).astype(float))
    return Distribution(sample.term, Mixture((bumps, *background)), {"bandwidth": width})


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
    return pl.DataFrame(
        {".quantile_level": levels, ".quantile": distribution.mixture.quantiles(levels)}
    )
