"""Choosing among the candidates of a result."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.core.checks import Count, NonNegative
from foldwise.core.display import ActsAsFrame
from foldwise.core.errors import ArgumentError, DataError, SpecError
from foldwise.core.frames import check_columns, series_of
from foldwise.core.protocols import STOPPED_ROUND
from foldwise.core.scoring import Measure
from foldwise.core.verbs import Subjects, verb
from foldwise.evaluate.collecting import LAST_FIT
from foldwise.evaluate.result import Result
from foldwise.evaluate.summary import (
    find_measure,
    parameter_columns,
    ranked,
    rows_of,
    simplest_first,
    simplicity_keys,
)
from foldwise.workflows.finalizing import finalize_workflow
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.predicting import fit_split

__all__ = ["fit_best", "select_best", "select_by_one_std_err", "select_by_pct_loss", "show_best"]

Rounds = Callable[[pl.Series], Any]


@verb(Result)
def show_best(
    x: Result, metric: Any = None, n: Count = 5, *, eval_time: float | None = None
) -> pl.DataFrame:
    """The summaries of the `n` best candidates by one metric, which is by default the first.

    The metric knows its direction. A candidate that lacks a score on some split cannot be among
    them, and of equals the simpler comes first.

    >>> wf = recipe("mpg ~ wt") >> nearest_neighbor(neighbors=tune())
    >>> tuned = wf >> tune_grid(vfold_cv(datasets.mtcars(), v=4), grid={"neighbors": [1, 5, 15]})
    >>> show_best(tuned, "rmse", n=2).columns
    ['neighbors', '.metric', '.estimator', 'mean', 'n', 'std_err', '.config']
    """
    measure = find_measure(x, metric, "show_best()", eval_time=eval_time)
    return ranked(x, measure, "show_best()").head(n)


@verb(Result)
def select_best(
    x: Result, metric: Any = None, *, eval_time: float | None = None, trees: Rounds | None = None
) -> pl.DataFrame:
    """The parameters of the best candidate, as one row for `finalize_workflow`.

    With early stopping the row also has `trees`: the mean of the rounds at which the splits
    stopped, or what the function `trees` makes of them.

    >>> wf = recipe("mpg ~ wt") >> nearest_neighbor(neighbors=tune())
    >>> tuned = wf >> tune_grid(vfold_cv(datasets.mtcars(), v=4), grid={"neighbors": [5, 19]})
    >>> select_best(tuned, "rmse")["neighbors"][0]
    5
    """
    measure = find_measure(x, metric, "select_best()", eval_time=eval_time)
    return _chosen(x, ranked(x, measure, "select_best()").head(1), measure, trees)


@verb(Result)
def select_by_one_std_err(
    x: Result, *order: str | pl.Expr, metric: Any = None, eval_time: float | None = None
) -> pl.DataFrame:
    """The simplest candidate whose mean is within one standard error of the best.

    Parameters know which way is simpler. To say otherwise, give `order`, simplest first: names, or
    expressions such as `-pl.col("penalty")`.

    >>> wf = recipe("mpg ~ .") >> linear_reg(penalty=tune(), engine="glmnet")
    >>> tuned = wf >> tune_grid(vfold_cv(datasets.mtcars(), v=4), grid={"penalty": [0.5, 0.6, 4]})
    >>> select_by_one_std_err(tuned, metric="rmse")["penalty"][0]
    0.6
    """

    def margin(best: dict[str, Any]) -> float:
        if best["std_err"] is None:
            raise DataError("One split gives no standard error. Use select_by_pct_loss().")
        return float(best["std_err"])

    return _simplest_within(x, order, metric, eval_time, margin, "select_by_one_std_err()")


@verb(Result)
def select_by_pct_loss(
    x: Result,
    *order: str | pl.Expr,
    metric: Any = None,
    limit: NonNegative = 2,
    eval_time: float | None = None,
) -> pl.DataFrame:
    """The simplest candidate whose mean is within `limit` percent of the best.

    >>> wf = recipe("mpg ~ .") >> linear_reg(penalty=tune(), engine="glmnet")
    >>> tuned = wf >> tune_grid(vfold_cv(datasets.mtcars(), v=4), grid={"penalty": [0.5, 0.6, 4]})
    >>> select_by_pct_loss(tuned, metric="rmse", limit=10)["penalty"][0]
    0.6
    """

    def margin(best: dict[str, Any]) -> float:
        return abs(float(best["mean"])) * limit / 100

    return _simplest_within(x, order, metric, eval_time, margin, "select_by_pct_loss()")


def _simplest_within(
    result: Result,
    order: tuple[str | pl.Expr, ...],
    metric: Any,
    eval_time: float | None,
    margin: Callable[[dict[str, Any]], float],
    where: str,
) -> pl.DataFrame:
    metrics = {measure.name for measure in result.about.measures} - set(result.about.names)
    if metric is None and order and isinstance(order[0], str) and order[0] in metrics:
        metric, order = order[0], order[1:]
    measure = find_measure(result, metric, where, eval_time=eval_time)
    summary = ranked(result, measure, where)
    loss = measure.loss(summary["mean"].to_numpy())
    near = summary.filter(loss <= loss[0] + margin(summary.row(0, named=True)))
    return _chosen(result, near[_by_simplicity(result, near, order, where)[:1]], measure, None)


def _by_simplicity(
    result: Result, summary: pl.DataFrame, order: tuple[str | pl.Expr, ...], where: str
) -> list[int]:
    if not order:
        if result.about.parameters and not simplicity_keys(result, summary):
            name = result.about.names[0]
            raise SpecError(
                f"{where} does not know which way {name!r} is simpler. Give an order, simplest "
                f"first: {name!r} or -pl.col({name!r})."
            )
        return simplest_first(result, summary)
    values = parameter_columns(result, summary)
    check_columns(values.columns, (term for term in order if isinstance(term, str)), where)
    keys = [
        (values.get_column(t) if isinstance(t, str) else values.select(t).to_series()).alias(str(i))
        for i, t in enumerate(order)
    ]
    positions = pl.DataFrame(keys).with_row_index("position")
    return positions.sort(positions.columns[1:], maintain_order=True)["position"].to_list()


def _chosen(
    result: Result, row: pl.DataFrame, measure: Measure, rounds: Rounds | None
) -> pl.DataFrame:
    config = row[".config"]
    columns = {column.name: column for column in parameter_columns(result, row)}
    if result.source is not None:
        for name, value in result.source.values[config[0]].items():
            if columns[name].dtype == pl.String and not isinstance(value, str | None):
                columns[name] = series_of(name, [value])
    stopped = _stopped_rounds(result, config[0], measure)
    if len(stopped):
        final = max(1, round(float((rounds or pl.Series.mean)(stopped))))  # type: ignore[arg-type]
        columns["trees"] = pl.Series("trees", [final])
    elif rounds is not None:
        raise ArgumentError(
            "`trees=` summarises early stopping, but this model has no `stop_iter`."
        )
    return pl.DataFrame([*columns.values(), config])


def _stopped_rounds(result: Result, config: str, measure: Measure) -> pl.Series:
    if STOPPED_ROUND not in result.columns:
        return pl.Series()
    own = rows_of(result.frame, measure).filter(pl.col(".config") == config)
    return own[STOPPED_ROUND].drop_nulls()


@Subjects[ActsAsFrame]()
@verb(Result)
def fit_best(x: Result, metric: Any = None, *, parameters: Any = None) -> FittedWorkflow:
    """Fit the best candidate, or the given `parameters`, to all the rows that were resampled.

    For a nested result it tunes on all rows with the inner scheme, and fits the final model.

    >>> wf = recipe("mpg ~ wt") >> nearest_neighbor(neighbors=tune())
    >>> fitted = wf >> tune_grid(vfold_cv(datasets.mtcars(), v=4), grid=3) >> fit_best()
    >>> predict(fitted, datasets.mtcars()).height
    32
    """
    if x.about.scheme == LAST_FIT:
        raise SpecError(
            "fit_best() would train on the test rows too. extract_workflow() gives the fit that "
            "last_fit() scored; to learn from every row, use fit()."
        )
    source = x.sourced("fit_best()")
    workflow, resamples = source.workflow, source.job.resamples
    if x.about.nested and (metric is not None or parameters is not None):
        raise ArgumentError("A nested result tunes by its own first metric; fit_best() takes none.")
    if not x.about.nested:
        workflow = finalize_workflow(
            workflow, select_best(x, metric) if parameters is None else parameters
        )
    if (event := x.about.task.event) is not None and workflow.event is None:
        workflow = evolve(workflow, event=x.about.task.levels[event])
    everything = evolve(resamples[0], analysis=None, assessment=np.empty(0, np.int64))
    return fit_split(workflow, everything, source.control.seed, frozenset({x.about.task.mode.name}))
