"""Scores summarised over splits, and candidates ranked by them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldwise.core.errors import ArgumentError, DataError, SpecError, listed, suggest, warn
from foldwise.core.frames import positions
from foldwise.core.scoring import Measure
from foldwise.core.tuning import Parameter
from foldwise.evaluate.assemble import beside
from foldwise.evaluate.result import Result
from foldwise.splits.split import APPARENT

# Means that agree to this many digits are a tie, whatever order they were summed in.
_DIGITS = 12


def held_out_scores(result: Result) -> pl.DataFrame:
    """The score rows, without the in-sample split that a bootstrap may carry along."""
    frame = result.frame
    if APPARENT in result.about.ids and len(result.about.ids) > 1:
        return frame.filter(pl.col("id") != APPARENT)
    return frame


def over_splits(
    scores: pl.DataFrame, keys: Sequence[str], spoiled: Sequence[int] = ()
) -> tuple[pl.Series, list[pl.Series]]:
    """The first row of each group of equal `keys`, and the `mean`, `n` and `std_err` of its scores.

    A group with a `spoiled` row has only its `n`. On a few rows `group_by` would take longer to
    wake its threads than this takes to finish.
    """
    firsts: dict[tuple[Any, ...], int] = {}
    rows = enumerate(zip(*(scores.get_column(key).to_list() for key in keys), strict=True))
    first, group = np.unique([firsts.setdefault(key, i) for i, key in rows], return_inverse=True)
    estimates = scores.get_column(".estimate").to_numpy()
    known = ~np.isnan(estimates)
    estimates, own = estimates[known], group[known]
    n = np.bincount(own, minlength=len(first))
    with np.errstate(all="ignore"):
        mean = np.bincount(own, estimates, len(n)) / n
        # A second pass removes the rounding, so that equal scores have no spread at all.
        mean += np.where(np.isfinite(mean), np.bincount(own, estimates - mean[own], len(n)) / n, 0)
        mean[group[list(spoiled)]] = np.nan
        spread = np.sqrt(np.bincount(own, (estimates - mean[own]) ** 2, len(n)) / (n - 1) / n)
    found = {"mean": mean, "n": n, "std_err": spread}
    return positions(first), [pl.Series(k, v, nan_to_null=True) for k, v in found.items()]


def summarise(result: Result, scores: pl.DataFrame) -> pl.DataFrame:
    """A row for each candidate and metric. A candidate with a failed fit has no mean."""
    about = result.about
    keys = [".metric", ".estimator", *about.measure_labels]
    first, statistics = over_splits(scores, [".config", *keys], _broken(result, scores))

    def described(names: Sequence[str]) -> list[pl.Series]:
        return [scores.get_column(name)[first] for name in names]

    own = [*described(keys), *statistics, *described([".config"])]
    parameters = beside(own, described(about.names))[len(own) :]
    return pl.DataFrame([*parameters, *own, *described(about.labels)])


def _broken(result: Result, scores: pl.DataFrame) -> list[int]:
    """The rows that lack a score because of an error, not by definition."""
    if not scores[".estimate"].has_nulls():
        return []
    failed = set(result.cells.filter("failed").select("id", ".config").iter_rows())
    notes = result.parts()["notes"].filter(type="error")
    raised = set(notes.select("id", ".config", "location").iter_rows())
    gaps = scores.get_column(".estimate").is_null().arg_true()
    return [
        row
        for row, (id, config, metric) in zip(
            gaps, scores[gaps, ["id", ".config", ".metric"]].rows(), strict=True
        )
        if (id, config) in failed or (id, config, f"metric {metric}") in raised
    ]


def find_measure(result: Result, metric: object, where: str, **labels: object) -> Measure:
    """The measure with this name (or of this metric) and these labels; by default the first."""
    measures = result.about.measures
    name = measures[0].name if metric is None else getattr(metric, "name", metric)
    named = [measure for measure in measures if measure.name == name]
    if not named:
        options = dict.fromkeys(measure.name for measure in measures)
        raise ArgumentError(f"{where} found no metric {name!r}. {suggest(name, options)}")
    wanted = {f".{label}": value for label, value in labels.items() if value is not None}
    for measure in named:
        if all(measure.labels.get(label) == value for label, value in wanted.items()):
            return measure
    raise ArgumentError(f"{where} has {name} for {listed(m.labels for m in named)}, not {wanted}.")


def rows_of(frame: pl.DataFrame, measure: Measure) -> pl.DataFrame:
    """The rows of scores, or of a summary, that are for one measure."""
    labels = (pl.col(label) == value for label, value in measure.labels.items())
    return frame.filter(pl.col(".metric") == measure.name, *labels)


def ranked(result: Result, measure: Measure, where: str) -> pl.DataFrame:
    """The summary of the candidates that may win, best first, and of equals the simplest."""
    if result.about.nested:
        raise SpecError(
            f"{where} chooses among candidates, but the rows of a nested result are folds, each "
            "with its own choice. Report collect_metrics(), and get a final model with fit_best()."
        )
    scores = held_out_scores(result)
    scores = rows_of(scores, measure) if len(result.about.measures) > 1 else scores
    ids, estimates = scores["id"].to_list(), scores[".estimate"].to_list()
    scored = {id for id, estimate in zip(ids, estimates, strict=True) if estimate is not None}
    if not scored:
        raise DataError(f"{where} has no {measure.name} to go by. See collect_notes() for why.")
    if aside := [id for id in dict.fromkeys(ids) if id not in scored]:
        warn(f"{where} set aside {listed(aside)}, on which no candidate has a {measure.name}.")
        scores = scores.filter(pl.col("id").is_in(scored))
    summary = summarise(result, scores)
    counts = summary["n"].to_list()
    complete = [i for i in simplest_first(result, summary) if counts[i] == len(scored)]
    if not complete:
        raise DataError(
            f"{where} found no candidate with a {measure.name} on all {len(scored)} splits, and "
            "one with gaps cannot win. See collect_notes(), or pass `fallback=`."
        )
    losses = measure.loss(summary["mean"].to_numpy()).tolist()
    return summary[positions(sorted(complete, key=lambda i: float(f"{losses[i]:.{_DIGITS}g}")))]


def simplest_first(result: Result, summary: pl.DataFrame) -> list[int]:
    """Row positions by simplicity, deciding by the parameters in the workflow's order."""
    keys = list(zip(*simplicity_keys(result, summary), summary[".config"].to_list(), strict=True))
    return sorted(range(len(keys)), key=keys.__getitem__)


def simplicity_keys(result: Result, summary: pl.DataFrame) -> list[list[float]]:
    """For each parameter that knows which way is simpler, numbers that are lower when it is."""
    values = parameter_columns(result, summary)
    keys = (_simplicity(p, values.get_column(p.name)) for p in result.about.parameters)
    return [key for key in keys if key is not None]


def parameter_columns(result: Result, summary: pl.DataFrame) -> pl.DataFrame:
    """A summary's parameters, which come first in it, under their own names."""
    names: Sequence[str] = result.about.names
    columns = [column.alias(name) for name, column in zip(names, summary, strict=False)]
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=summary.height)


def _simplicity(parameter: Parameter, values: pl.Series) -> list[float] | None:
    """A parameter that does not apply is simplest of all."""
    span = parameter.range
    if values.dtype.is_numeric() and span.simpler:
        sign = 1 if span.simpler == "low" else -1
        return [-math.inf if value is None else sign * value for value in values.to_list()]
    if values.dtype == pl.String and span.values:
        order = {str(value): position for position, value in enumerate(span.values)}
        return [order.get(value, -1) for value in values.to_list()]
    return None
