"""`fit_resamples` and `last_fit`: a grid of one."""

from typing import Any, Unpack

from attrs import evolve

from foldwise.core.errors import ArgumentError
from foldwise.core.space import check_closed
from foldwise.core.verbs import verb
from foldwise.evaluate.collecting import LAST_FIT
from foldwise.evaluate.control import Control, ControlOptions
from foldwise.evaluate.result import Result
from foldwise.evaluate.study import Study
from foldwise.splits.split import Resamples, Split
from foldwise.splits.validation import ThreeWaySplit
from foldwise.workflows.building import WORKFLOW, as_workflow
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.workflow import Workflow

__all__ = ["fit_resamples", "last_fit"]

Splits = Resamples | Split | list[Split] | tuple[Split, ...]


def resample(
    workflow: Workflow, resamples: object, metrics: object, control: Control, where: str
) -> Result:
    check_closed(workflow, where)
    with Study.open(workflow, resamples, metrics, control, where).running() as study:
        study.evaluate(study.propose([{}]))
    return study.result()


@verb(WORKFLOW)
def fit_resamples(
    x: Workflow,
    resamples: Splits,
    *,
    preprocessor: Any = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Result:
    """Fit a workflow on each split's analysis rows, and score it on the assessment rows.

    A model alone takes its recipe or formula as `preprocessor`. These keywords serve every
    function that resamples:

    - `save_pred`: keep the predictions. By default they are kept when there is one candidate.
    - `extract`: a function of each fitted workflow, for `collect_extracts`.
    - `seed`: where every random stream comes from. The default is 0.
    - `workers`: "auto" (the default), a count, an executor or a Dask client. Answers never differ.
    - `progress`: show a bar. By default a long run shows one in a terminal or a notebook.
    - `fallback`: a model to score in place of a fit that fails.
    - `timeout`: the seconds after which a fit counts as failed.
    - `store`: a folder in which finished cells are kept, so that a run can resume.
    - `version`: anything that should change when stored cells must not be reused.
    - `eval_time`: given to the metrics that take it, as if by `metric_set(eval_time=)`.

    >>> folds = vfold_cv(datasets.mtcars(), v=4)
    >>> (recipe("mpg ~ wt") >> linear_reg() >> fit_resamples(folds, metrics=rmse)).shape
    (4, 5)
    """
    return resample(
        as_workflow(x, preprocessor), resamples, metrics, Control(**control), "fit_resamples()"
    )


def _itself(fitted: FittedWorkflow) -> FittedWorkflow:
    return fitted


@verb(WORKFLOW)
def last_fit(
    x: Workflow,
    split: Split,
    *,
    preprocessor: Any = None,
    metrics: Any = None,
    add_validation_set: bool = False,
    **control: Unpack[ControlOptions],
) -> Result:
    """Fit on the training rows and score, once, on the test rows.

    `extract_workflow` gives the fit. Of a three-way split, `add_validation_set` trains on the
    validation rows too. It takes the keywords of `fit_resamples`.

    >>> split = initial_split(datasets.mtcars())
    >>> (workflow("mpg ~ wt", linear_reg()) >> last_fit(split) >> collect_metrics()).columns
    ['.metric', '.estimator', '.estimate', '.config']
    """
    if "extract" in control:
        raise ArgumentError("last_fit() keeps the whole fit, so use extract_workflow() on it.")
    if add_validation_set:
        if not isinstance(split, ThreeWaySplit):
            raise ArgumentError(
                "`add_validation_set` needs a split from initial_validation_split()."
            )
        split = split.with_validation()
    one = Resamples((evolve(split, id="train/test split"),), LAST_FIT, "Training and test rows")
    options = Control(**control, extract=_itself)  # type: ignore[misc]
    return resample(as_workflow(x, preprocessor), one, metrics, options, "last_fit()")
