"""Scores summarised over splits, and candidates ranked by them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foldwise.core.errors import ArgumentError, DataError, SpecError, listed, suggest, warn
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


def statistics() -> dict[str, pl.Expr]:
    estimate = pl.col(".estimate")
    count = estimate.count()
    return {
        "mean": estimate.mean(),
        "n": count.cast(pl.Int64),
        "std_err": estimate.std() / count.sqrt(),
    }


def summarise(result: Result, scores: pl.DataFrame) -> pl.DataFrame:
    """A row for each candidate and metric. A candidate with a failed fit has no mean."""
    about = result.about
    keys = [".metric", ".estimator", *about.measure_labels]
    grouped = (
        scores[[".config", *keys, ".estimate"]]
        .with_row_index(".first")
        .group_by(".config", *keys, maintain_order=True)
        .agg(pl.col(".first").first(), **statistics())
    )
    if broken := _broken(result, scores):
        spoiled = pl.struct(".config", ".metric").is_in(broken)
        grouped = grouped.with_columns(pl.when(~spoiled).then(pl.col("mean", "std_err")))
    first = grouped[".first"]
    own = [grouped.get_column(name) for name in (*keys, "mean", "n", "std_err", ".config")]
    parameters = beside(own, (scores.get_column(n)[first] for n in about.names))[len(own) :]
    labels = [scores.get_column(name)[first] for name in about.labels]
    return pl.DataFrame([*parameters, *own, *labels])


def _broken(result: Result, scores: pl.DataFrame) -> list[dict[str, str]]:
    """The candidates and metrics that lack a score because of an error, not by definition."""
    if not scores[".estimate"].has_nulls():
        return []
    failed = set(result.cells.filter("failed").select("id", ".config").iter_rows())
    notes = result.parts()["notes"].filter(type="error")
    raised = set(notes.select("id", ".config", "location").iter_rows())
    gaps = scores.filter(pl.col(".estimate").is_null()).select("id", ".config", ".metric")
    return [
        {".config": config, ".metric": metric}
        for id, config, metric in gaps.iter_rows()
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
    scores = rows_of(held_out_scores(result), measure)
    ids = scores["id"]
    scored = set(ids.filter(scores[".estimate"].is_not_null()).unique())
    if not scored:
        raise DataError(f"{where} has no {measure.name} to go by. See collect_notes() for why.")
    if aside := [id for id in ids.unique(maintain_order=True) if id not in scored]:
        warn(f"{where} set aside {listed(aside)}, on which no candidate has a {measure.name}.")
        scores = scores.filter(pl.col("id").is_in(scored))
    summary = summarise(result, scores).filter(pl.col("n") == len(scored))
    if summary.is_empty():
        raise DataError(
            f"{where} found no candidate with a {measure.name} on all {len(scored)} splits, and "
            "one with gaps cannot win. See collect_notes(), or pass `fallback=`."
        )
    simplest = summary[simplest_first(result, summary)]
    loss = pl.Series(measure.loss(simplest["mean"].to_numpy())).round_sig_figs(_DIGITS)
    return simplest[np.argsort(loss.to_numpy(), kind="stable")]


def simplest_first(result: Result, summary: pl.DataFrame) -> pl.Series:
    """Row positions by simplicity, deciding by the parameters in the workflow's order."""
    keys = simplicity_keys(result, summary)
    frame = pl.DataFrame([*keys, summary[".config"]]).with_row_index(".position")
    return frame.sort(frame.columns[1:], nulls_last=False)[".position"]


def simplicity_keys(result: Result, summary: pl.DataFrame) -> list[pl.Series]:
    """For each parameter that knows which way is simpler, a column that is lower when it is."""
    values = parameter_columns(result, summary)
    keys = (_simplicity(p, values.get_column(p.name)) for p in result.about.parameters)
    return [key.alias(f"key{i}") for i, key in enumerate(keys) if key is not None]


def parameter_columns(result: Result, summary: pl.DataFrame) -> pl.DataFrame:
    """A summary's parameters, which come first in it, under their own names."""
    names: Sequence[str] = result.about.names
    columns = [column.alias(name) for name, column in zip(names, summary, strict=False)]
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=summary.height)


def _simplicity(parameter: Parameter, values: pl.Series) -> pl.Series | None:
    span = parameter.range
    if values.dtype.is_numeric() and span.simpler:
        return values.cast(pl.Float64) * (1 if span.simpler == "low" else -1)
    if values.dtype == pl.String and span.values:
        order = {str(value): position for position, value in enumerate(span.values)}
        return pl.Series([order.get(value) for value in values], dtype=pl.Int64)
    return None
