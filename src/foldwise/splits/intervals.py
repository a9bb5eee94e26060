"""Bootstrap confidence intervals, from the statistics that `map_splits` collects."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from foldwise.core.checks import OpenProportion
from foldwise.core.errors import ArgumentError, DataError, counted, listed, warn
from foldwise.core.frames import as_frame, check_columns, is_frame
from foldwise.core.values import Floats
from foldwise.core.verbs import KEPT_FRAME, verb
from foldwise.splits.folds import rows_by_fold
from foldwise.splits.split import APPARENT, Resamples, Split

__all__ = ["int_bca", "int_pctl", "int_t"]

Statistics = str | Sequence[str] | None
Key = tuple[Any, ...]

_ENOUGH_RESAMPLES = 1000
_NOT_BOOTSTRAPS = r"^(Repeat\d+_\w+|Fold\d+|Slice\d+)$"
_ESTIMATES: tuple[str, ...] = ("estimate", ".estimate")
_STANDARD_ERRORS = ("std_error", "std.error", "std_err", "std.err")
_NORMAL = NormalDist()


def _statistic_names(results: pl.DataFrame, statistics: Statistics, where: str) -> list[str]:
    numeric = [name for name, dtype in results.schema.items() if dtype.is_numeric()]
    names = [statistics] if isinstance(statistics, str) else list(statistics or ())
    check_columns(results.columns, ["id", *names], where)
    usual = [name for name in _ESTIMATES if name in numeric][:1]
    plain = [n for n in numeric if n[:1] != "." and n not in ("id", *_STANDARD_ERRORS)]
    names = names or usual or plain
    if not names or not set(names) <= set(numeric):
        raise DataError(
            f"{where} needs numeric statistics, but got {listed(names or results.columns)}. Have "
            "the function return a number, a dict, or a frame with `term` and `estimate`."
        )
    if "term" in results.columns and len(names) > 1:
        raise ArgumentError(f"{where} needs `statistics` to name one of {listed(names)}.")
    return names


def _long(results: pl.DataFrame, statistics: Statistics, where: str) -> pl.DataFrame:
    """`id`, the columns that name a statistic, `estimate`, and `std_error` if there is one."""
    names = _statistic_names(results, statistics, where)
    others = [column for column in results if column.name not in ("id", *names)]
    # As in rsample, `term` and dotted names tell statistics apart. Other text does if it must.
    keys = [results["id"].cast(pl.String)]
    keys += [column for column in others if column.name == "term" or column.name[:1] == "."]
    if _numbered(keys).is_duplicated().any():
        text, taken = pl.String | pl.Enum | pl.Categorical, [key.name for key in keys]
        keys += [c for c in others if isinstance(c.dtype, text) and c.name not in taken]
    errors = [
        c.alias("std_error") for c in others if c.name in _STANDARD_ERRORS and len(names) == 1
    ]

    def part(name: str) -> pl.DataFrame:
        estimate = results.get_column(name).alias("estimate").cast(pl.Float64).fill_nan(None)
        frame = pl.DataFrame([*keys, estimate, *errors[:1]])
        return frame if "term" in frame.columns else frame.with_columns(term=pl.lit(name))

    return pl.concat(map(part, names))


def _numbered(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Under plain names, since polars would read a user's `^a$` as a pattern."""
    return pl.DataFrame([column.alias(str(i)) for i, column in enumerate(columns)])


def _keys(long: pl.DataFrame) -> list[str]:
    others = ("id", "term", "estimate", "std_error")
    return ["term", *(name for name in long.columns if name not in others)]


def _by_statistic(long: pl.DataFrame, where: str) -> dict[Key, pl.DataFrame]:
    labels = _numbered(map(long.get_column, _keys(long))).with_row_index("row")
    grouped = labels.group_by(pl.exclude("row"), maintain_order=True).agg("row")
    parts = {tuple(key): long[rows] for *key, rows in grouped.iter_rows()}
    for key, part in parts.items():
        if part["id"].is_duplicated().any():
            raise DataError(
                f"{where} needs one estimate of {listed(key)} for each split, but got several. "
                "Tell them apart by a text column, such as `term`."
            )
    return parts


def _draws(part: pl.DataFrame) -> pl.DataFrame:
    return part.filter(pl.col("id") != APPARENT, pl.col("estimate").is_not_null())


def _original(part: pl.DataFrame, column: str, where: str) -> float:
    value = part.filter(pl.col("id") == APPARENT)[column]
    if value.is_empty() or value.has_nulls():
        raise DataError(
            f"{where} needs the {column} of {part['term'][0]!r} on the whole data, in the row "
            '"Apparent". Make the splits with bootstraps(apparent=True).'
        )
    return float(value.item())


def _intervals(
    long: pl.DataFrame,
    limits: Callable[[Key, pl.DataFrame], Floats],
    alpha: float,
    method: str,
    where: str,
) -> pl.DataFrame:
    ids = long["id"].filter(long["id"] != APPARENT)
    if ids.is_empty() or ids.str.contains(_NOT_BOOTSTRAPS).any():
        raise DataError(
            f"{where} needs statistics of bootstrap samples, but got those of "
            f"{listed(ids.unique(maintain_order=True), 3) or 'none'}. Use bootstraps()."
        )
    rows = []
    counts: dict[str, int] = {}
    for key, part in _by_statistic(long, where).items():
        draws = _draws(part)["estimate"]
        if draws.is_empty():
            raise DataError(f"{where} got only missing values of {listed(key)}.")
        lower, upper = np.sort(limits(key, part)).tolist()
        rows.append((*key, lower, draws.mean(), upper, alpha, method))
        counts[key[0]] = min(draws.len(), counts.get(key[0], draws.len()))
    if few := [term for term, count in counts.items() if count < _ENOUGH_RESAMPLES]:
        warn(
            f"{where} has as few as {counted(min(counts.values()), 'value')} of {listed(few)}. "
            f"The limits are noisy with fewer than {_ENOUGH_RESAMPLES:,} bootstrap samples."
        )
    numbers = dict.fromkeys([".lower", ".estimate", ".upper", ".alpha"], pl.Float64())
    schema = {name: long.schema[name] for name in _keys(long)} | numbers | {".method": pl.String()}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def _tails(alpha: float) -> list[float]:
    return [alpha / 2, 1 - alpha / 2]


def _sorted(intervals: pl.DataFrame) -> pl.DataFrame:
    return intervals.sort(pl.nth(range(intervals.columns.index(".lower"))))


@verb(KEPT_FRAME)
def int_pctl(
    results: pl.DataFrame, statistics: Statistics = None, alpha: OpenProportion = 0.05
) -> pl.DataFrame:
    """Percentile intervals of bootstrapped statistics: a row for each `term`.

    `results` comes from `map_splits` over `bootstraps`, with a function that returns a number, a
    dict of numbers, or a frame with `term` and `estimate`. `statistics` names other columns, or
    fewer. `.estimate` is the mean over the samples. Missing values and the row "Apparent" are left
    out, and fewer than 1,000 samples get a warning.

    >>> samples = bootstraps(datasets.precip(), times=1000)
    >>> means = map_splits(samples, lambda split: analysis(split)["precip"].mean())
    >>> int_pctl(means).select("term", pl.col(".lower", ".upper").round()).row(0)
    ('value', 32.0, 38.0)
    """

    def limits(key: Key, part: pl.DataFrame) -> Floats:
        return np.quantile(_draws(part)["estimate"].to_numpy(), _tails(alpha))

    where = "int_pctl()"
    return _sorted(
        _intervals(_long(results, statistics, where), limits, alpha, "percentile", where)
    )


@verb(KEPT_FRAME)
def int_t(
    results: pl.DataFrame, statistics: str | None = None, alpha: OpenProportion = 0.05
) -> pl.DataFrame:
    """Studentised bootstrap intervals, for statistics that come with a standard error.

    `results` is as for `int_pctl`, with a column `std_error` beside the estimate, and the row
    that `bootstraps(apparent=True)` adds.

    >>> samples = bootstraps(datasets.precip(), times=1000, apparent=True)
    >>> def mean(split):
    ...     rain = analysis(split)["precip"]
    ...     return {"mean": rain.mean(), "std_error": rain.std() / rain.len() ** 0.5}
    >>> int_t(map_splits(samples, mean)).select("term", pl.col(".upper").round()).row(0)
    ('mean', 38.0)
    """
    where = "int_t()"
    long = _long(results, statistics, where)
    if "std_error" not in long.columns:
        raise DataError(f"{where} needs one column of estimates, and their errors in `std_error`.")

    def limits(key: Key, part: pl.DataFrame) -> Floats:
        estimate, error = (_original(part, name, where) for name in ("estimate", "std_error"))
        draws = _draws(part)
        scores = ((draws["estimate"] - estimate) / draws["std_error"]).to_numpy()
        return np.asarray(estimate - error * np.nanquantile(scores, _tails(alpha)))

    return _sorted(_intervals(long, limits, alpha, "student-t", where))


def _jackknife(resamples: Resamples, fn: Callable[[Split], Any]) -> Iterator[pl.DataFrame]:
    """The statistics without each row in turn, or without each group if groups were drawn."""
    data, groups = resamples.data, resamples[0].groups
    for i, rows in enumerate(rows_by_fold(np.arange(data.height) if groups is None else groups)):
        value = fn(Split(data, None, rows, f"Jackknife{i + 1}", groups))
        if not is_frame(value):
            value = pl.DataFrame(dict(value) if isinstance(value, Mapping) else {"value": value})
        yield as_frame(value).with_columns(id=pl.lit(f"Jackknife{i + 1}"))


def _bca_levels(below: float, jackknife: Floats, alpha: float) -> list[float]:
    """The percentiles to read, given the share of samples at or below the original estimate."""
    influence = jackknife.mean() - jackknife
    skew = (influence**3).sum() / (influence**2).sum() ** 1.5 if np.ptp(jackknife) else 0.0
    bias = _NORMAL.inv_cdf(below)
    shifted = (bias + _NORMAL.inv_cdf(tail) for tail in _tails(alpha))
    return [_NORMAL.cdf(bias + z / (1 - z * skew / 6)) for z in shifted]


@verb(KEPT_FRAME)
def int_bca(
    results: pl.DataFrame,
    statistics: Statistics = None,
    alpha: OpenProportion = 0.05,
    *,
    resamples: Resamples,
    fn: Callable[[Split], Any],
) -> pl.DataFrame:
    """Bias-corrected and accelerated bootstrap intervals.

    `results` is `map_splits(resamples, fn)`, as for `int_pctl`, and `resamples` must be made with
    `apparent=True`. `fn` is run once more without each row, or without each group after
    `group_bootstraps`. If every sample is on one side of the original estimate, the limits are
    null, with a warning.

    >>> samples = bootstraps(datasets.precip(), times=1000, apparent=True)
    >>> def mean(split):
    ...     return analysis(split)["precip"].mean()
    >>> interval = map_splits(samples, mean) >> int_bca(resamples=samples, fn=mean)
    >>> round(interval[".upper"].item())
    38
    """
    where = "int_bca()"
    long = _long(results, statistics, where)
    originals = {k: _original(p, "estimate", where) for k, p in _by_statistic(long, where).items()}
    left_out = pl.concat(_jackknife(resamples, fn), how="diagonal_relaxed")
    jackknives = _by_statistic(_long(left_out, statistics, f"{where}'s `fn`"), where)

    def limits(key: Key, part: pl.DataFrame) -> Floats:
        if key not in jackknives or _draws(jackknives[key]).is_empty():
            raise ArgumentError(
                f"{where} needs the `fn` behind the results, but this one gives no {listed(key)}."
            )
        draws = _draws(part)["estimate"].to_numpy()
        below = float(np.mean(draws <= originals[key]))
        if below in (0, 1):
            warn(f"{where} has no limits for {listed(key)}: all samples lie to one side of it.")
            return np.full(2, np.nan)
        jackknife = _draws(jackknives[key])["estimate"].to_numpy()
        return np.quantile(draws, _bca_levels(below, jackknife, alpha))

    return _intervals(long, limits, alpha, "BCa", where)
