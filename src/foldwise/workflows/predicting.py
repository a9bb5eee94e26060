"""`fit`, `predict` and `augment`."""

from typing import Any

import polars as pl

from foldwise.core.display import ActsAsFrame
from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.frames import FrameLike, as_frame, check_new_names, frame_of
from foldwise.core.space import check_closed
from foldwise.core.table import Table
from foldwise.core.verbs import Subjects, verb
from foldwise.models.setters import with_engines_for
from foldwise.recipes.prepped import analysis_of, as_split
from foldwise.splits.split import Split
from foldwise.workflows.building import WORKFLOW, Preprocessor, as_workflow
from foldwise.workflows.door import open_rows
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.workflow import Workflow

__all__ = ["augment", "fit", "predict"]


@verb(WORKFLOW)
def fit(
    x: Workflow,
    formula: Preprocessor | FrameLike | Split | None = None,
    data: FrameLike | Split | None = None,
    *,
    seed: int = 0,
) -> FittedWorkflow:
    """Fit a workflow to a frame, `fit(wf, data)`, or a model alone, `fit(spec, "y ~ .", data)`.

    Given a split, it uses the analysis rows with what the split knows of copies, groups and time,
    and so redoes that row of a resampling result.

    >>> recipe("mpg ~ wt") >> linear_reg() >> fit(datasets.mtcars())
    Fitted to 32 rows (regression):
    recipe('mpg ~ wt')
    >> linear_reg()
    """
    if data is None and (formula is None or isinstance(formula, str)):
        raise ArgumentError('fit() needs data: fit(workflow, data) or fit(model, "y ~ .", data).')
    workflow = x if data is None else as_workflow(x, formula)
    return fit_split(workflow, as_split(formula if data is None else data, "fit()"), seed)


def fit_split(
    workflow: Workflow, split: Split, seed: int, modes: frozenset[str] | None = None
) -> FittedWorkflow:
    check_closed(workflow, "fit()")
    rows = open_rows(workflow, split, "fit()", seed=seed, modes=modes, used=split.analysis_rows)
    workflow = with_engines_for(workflow, rows.task.mode.name)
    workflow.check()
    return workflow.fit_rows(analysis_of(split, rows))


@verb(FittedWorkflow)
def predict(
    x: FittedWorkflow, /, new_data: FrameLike, type: str | None = None, **options: Any
) -> pl.DataFrame:
    """Predict one row for each row of `new_data`, in order. The outcome column is not needed.

    `type` is "numeric" (`.pred`), "class" (`.pred_class`), "prob" (`.pred_<level>`), or another
    that the mode and the engine have, such as "conf_int" with its option `level`.

    >>> fitted = recipe("mpg ~ wt") >> linear_reg() >> fit(datasets.mtcars())
    >>> round(predict(fitted, pl.DataFrame({"wt": [3]}))[".pred"][0], 2)
    21.25
    """
    request = x.task.mode.request(type, options)
    new = x.new_rows(as_frame(new_data, "predict()"), "predict()")
    return pl.DataFrame(x.task.columns(request, x.predict(new, request)))


@Subjects[FittedWorkflow | ActsAsFrame]()
@verb(FittedWorkflow)
def augment(x: FittedWorkflow, /, new_data: FrameLike, **options: Any) -> pl.DataFrame:
    """`new_data` with its predictions in front, and `.resid` if it has a numeric outcome.

    An option of `predict`, such as `eval_time=`, adds the type of prediction that takes it.

    Given a result, and no data, it adds the held-out predictions of the best candidate (or the one
    with `parameters=`) to the rows that were resampled. Of `last_fit` it gives the test rows.

    >>> fitted = recipe("mpg ~ wt") >> linear_reg() >> fit(datasets.mtcars())
    >>> augment(fitted, datasets.mtcars()).columns[:3]
    ['.pred', '.resid', 'mpg']
    """
    frame = as_frame(new_data, "augment()")
    new = x.new_rows(frame, "augment()")
    mode, columns = x.task.mode, []
    asked = mode.requests_taking(options, "augment()")
    if len(asked) > 1:
        raise ArgumentError("augment() cannot tell which type is meant. Use predict(type=...).")
    for request in map(mode.request, mode.usual):
        try:
            columns += x.task.columns(request, x.predict(new, request))
        except SpecError:  # Some classifiers have no probabilities to give.
            if x.is_free(request.type):
                raise
    columns += [c for request in asked for c in x.task.columns(request, x.predict(new, request))]
    if columns[0].name == ".pred" and set(x.task.outcomes) <= set(frame.columns):
        columns += _residuals(x, frame, columns[0])
    check_new_names(frame.columns, (column.name for column in columns), "augment()")
    return frame_of([*columns, *frame.get_columns()])


def _residuals(x: FittedWorkflow, frame: pl.DataFrame, predicted: pl.Series) -> list[pl.Series]:
    """There are none where the outcome is a placeholder, such as "?" or an empty text column."""
    outcomes = Table.from_frame(frame, x.task.outcomes)
    if not x.task.mode.suits(outcomes):
        return []
    truth = x.scored_truth(x.task.truth(outcomes))
    return [pl.Series(".resid", truth - predicted.to_numpy(), nan_to_null=True)]
