"""`collect_*`: the frames behind a result."""

from collections.abc import Mapping
from typing import Any, Literal

import polars as pl

from foldwise.core.display import ActsAsFrame
from foldwise.core.errors import ArgumentError, SpecError, listed
from foldwise.core.frames import FrameLike, as_frame, check_columns, series_of
from foldwise.core.protocols import STOPPED_ROUND
from foldwise.core.values import snapshot
from foldwise.core.verbs import Subject, Subjects, instance_of, verb
from foldwise.evaluate.assemble import beside
from foldwise.evaluate.averaging import averaged
from foldwise.evaluate.rescoring import pooled_scores, rescored
from foldwise.evaluate.result import Result
from foldwise.evaluate.summary import held_out_scores, over_splits, summarise
from foldwise.workflows.finalizing import CLASH_SUFFIX
from foldwise.workflows.fitted import FittedWorkflow

__all__ = [
    "collect_extracts", "collect_inner", "collect_metrics", "collect_notes", "collect_predictions",
    "collect_timings", "compute_metrics",
]  # fmt: skip

# The scheme of `last_fit`, whose one split needs no summary.
LAST_FIT = "last_fit"

Parameters = FrameLike | Mapping[str, Any]
# Typed widely, since sets of results are registered as subjects too.
_RESULT: Subject[ActsAsFrame, Result] = instance_of(Result)


@verb(_RESULT)
def collect_metrics(
    x: Result,
    summarize: bool = True,
    *,
    pooled: bool = False,
    type: Literal["long", "wide"] = "long",
) -> pl.DataFrame:
    """Each candidate's `mean`, `n` and `std_err` over the splits, for each metric.

    A candidate with a failed fit has a null mean. Where a metric is only undefined on a split, `n`
    counts the splits used. `summarize=False` gives a row for each split, and `pooled=True` scores
    the predictions of all splits together, which is what leave-one-out needs.

    >>> result = fit_resamples(workflow("mpg ~ wt", linear_reg()), vfold_cv(datasets.mtcars(), v=4))
    >>> collect_metrics(result).select(".metric", "n").rows()
    [('rmse', 4), ('rsq', 4)]
    """
    if pooled:
        frame = pooled_scores(x)
    elif summarize and x.about.scheme != LAST_FIT:
        frame = summarise(x, held_out_scores(x))
    else:
        frame = x.frame.drop("id") if summarize else x.frame
    if type == "long":
        return frame
    values = ".estimate" if ".estimate" in frame.columns else "mean"
    spent = [".estimator", "n", "std_err"] if values == "mean" else [".estimator"]
    # A fairness metric's name tells its groups apart, so `.by` must not set it on a row of its own.
    return frame.drop(*spent, ".by", strict=False).pivot(".metric", values=values)


def _part(result: Result, name: str, advice: str) -> pl.DataFrame:
    frame = result.part(name)
    if frame is None:
        raise SpecError(f"This result has no {name}. {advice}")
    return frame


@Subjects[ActsAsFrame]()
@verb(Result)
def collect_predictions(
    x: Result, summarize: bool = False, parameters: Parameters | None = None
) -> pl.DataFrame:
    """The held-out predictions, with `.row` (from 0) and the outcome.

    They are kept by default for one candidate, and for a grid with `save_pred=True`. `parameters`,
    as `select_best` gives, narrows them to those candidates. `summarize=True` averages the
    predictions of a row that several splits held out. Its class is then the likeliest, or the most
    frequent if there are no probabilities or a threshold was set.

    >>> result = fit_resamples(workflow("mpg ~ wt", linear_reg()), vfold_cv(datasets.mtcars(), v=4))
    >>> collect_predictions(result).columns
    ['id', '.pred', '.row', 'mpg', '.config']
    """
    frame = _part(x, "predictions", "Run it again with save_pred=True.")
    if parameters is not None:
        configs = _configs(x, parameters)
        frame = frame.filter(pl.col(".config").is_in(configs))
    return averaged(x, frame) if summarize else frame


def _configs(result: Result, parameters: Parameters) -> list[str]:
    """The candidates that have these values, which decide even if `.config` is another run's."""
    one = isinstance(parameters, Mapping)
    given = as_frame(pl.DataFrame([parameters]) if one else parameters, "`parameters`")
    scores = result.frame.unique(".config")
    keys = [name for name in result.about.names if name in given.columns]
    # A summary may show a value in another form or under another name, or the round stopped at.
    altered = STOPPED_ROUND in scores.columns or any(
        given.schema[name] != scores.schema[name] or name + CLASH_SUFFIX in given for name in keys
    )
    if not keys or (altered and ".config" in given):
        keys = [".config"]
    check_columns(given.columns, keys, "`parameters`")
    wanted, own = (
        list(zip(*(frame.get_column(key).to_list() for key in keys), strict=True))
        for frame in (given, scores)
    )
    found = [c for c, values in zip(scores[".config"], own, strict=True) if values in wanted]
    if not found:
        raise ArgumentError(f"No candidate of this result has the {listed(keys)} of `parameters`.")
    return found


@verb(_RESULT)
def collect_notes(x: Result) -> pl.DataFrame:
    """The errors and warnings of a run: the split, the candidate, the stage, and the traceback.

    >>> result = fit_resamples(workflow("mpg ~ wt", linear_reg()), vfold_cv(datasets.mtcars(), v=4))
    >>> collect_notes(result).columns
    ['id', '.config', 'location', 'type', 'note', 'trace']
    """
    return _part(x, "notes", "")


@verb(Result)
def collect_extracts(x: Result) -> pl.DataFrame:
    """What the `extract=` function returned for each fitted workflow, under `.extracts`.

    >>> folds = vfold_cv(datasets.mtcars(), v=4)
    >>> result = workflow("mpg ~ wt", linear_reg()) >> fit_resamples(folds, extract=tidy)
    >>> collect_extracts(result)[".extracts"][0].height
    2
    """
    frame = _part(x, "extracts", "Run it again with `extract=`, a function of the fitted workflow.")
    if frame.schema[".extracts"] != pl.Object:
        return frame
    return frame.with_columns(series_of(".extracts", snapshot(frame[".extracts"].to_list())))


@Subjects[Result | FittedWorkflow]()
@verb(Result)
def collect_inner(x: Result, *, summarize: bool = False) -> pl.DataFrame:
    """The inner scores of a nested result: `id` is the outer split, and `inner_id` the inner one.

    `summarize=True` gives each candidate's `mean`, `n` and `std_err` within each outer split. These
    scores chose the parameters, so they flatter: report the outer ones. Given the fit of a workflow
    that tuned itself, it gives the scores of that one search.

    >>> wf = recipe("mpg ~ wt") >> nearest_neighbor(neighbors=tune())
    >>> nested = wf >> nested_cv(
    ...     vfold_cv(datasets.mtcars(), v=3), inside=vfold_cv(v=2), grid={"neighbors": [2, 4]}
    ... )
    >>> collect_inner(nested).columns[:3]
    ['id', 'inner_id', 'neighbors']
    """
    frame = _part(x, "inner", "Only nested_cv(), or resampling auto_tune(), has inner scores.")
    return _inner_summary(frame) if summarize else frame


@collect_inner.register(FittedWorkflow)
def _of_a_fit(x: FittedWorkflow, *, summarize: bool = False) -> pl.DataFrame:
    if (archive := x.archive()) is None:
        raise SpecError("This fit has no inner scores. Only one that tuned itself does.")
    frame = archive.rename({"id": "inner_id"})
    return _inner_summary(frame) if summarize else frame


def _inner_summary(frame: pl.DataFrame) -> pl.DataFrame:
    names = frame.columns
    measure = names[names.index(".metric") : names.index(".estimate")]
    keys = [*(name for name in ("id", ".outer_config", ".config") if name in names), *measure]
    first, own = over_splits(frame, keys)
    per_split = ("inner_id", ".estimate", ".fallback")
    described = frame[first][[name for name in frame.columns if name not in per_split]]
    return pl.DataFrame([*beside(own, described)[len(own) :], *own])


@verb(_RESULT)
def collect_timings(x: Result) -> pl.DataFrame:
    """The `seconds` that each cell took. Shared work counts towards the first that needed it.

    >>> result = fit_resamples(workflow("mpg ~ wt", linear_reg()), vfold_cv(datasets.mtcars(), v=4))
    >>> collect_timings(result).columns
    ['id', '.config', 'failed', 'seconds']
    """
    return x.cells


@verb(_RESULT)
def compute_metrics(x: Result, metrics: Any, *, summarize: bool = True) -> pl.DataFrame:
    """Other metrics from the kept predictions, with no refitting.

    >>> result = fit_resamples(workflow("mpg ~ wt", linear_reg()), vfold_cv(datasets.mtcars(), v=4))
    >>> compute_metrics(result, metric_set(mae))[".metric"].to_list()
    ['mae']
    """
    return collect_metrics(rescored(x, metrics), summarize=summarize)
