"""`tune_search`, and tidymodels' spellings of it."""

from collections.abc import Sequence
from typing import Any, Unpack

from foldwise.core.checks import Count, Natural, OpenProportion, Positive, Proportion
from foldwise.core.errors import SpecError, warn
from foldwise.core.verbs import verb
from foldwise.evaluate.control import Control, ControlOptions
from foldwise.evaluate.resampling import Splits
from foldwise.evaluate.result import Result
from foldwise.evaluate.study import Study
from foldwise.search.acquisitions import AcquisitionLike
from foldwise.search.annealing import anneal_search
from foldwise.search.bayes import SurrogateName, bayes_search
from foldwise.search.grids import Grid
from foldwise.search.parameters import Ranges, with_ranges
from foldwise.search.protocol import Search
from foldwise.search.racing import BurnIn, race_search
from foldwise.search.simple import grid_search
from foldwise.search.trials import run_search
from foldwise.workflows.building import WORKFLOW, as_workflow
from foldwise.workflows.workflow import Workflow

__all__ = ["tune_bayes", "tune_grid", "tune_race_anova", "tune_search", "tune_sim_anneal"]


def _tune(
    workflow: Workflow,
    resamples: Splits,
    search: Search,
    metrics: Any,
    control: ControlOptions,
    where: str,
) -> Result:
    study = Study.open(workflow, resamples, metrics, Control(**control), where)
    if not study.parameters and search.iter_of is not None:
        raise SpecError(
            f"{where} found nothing marked tune(). Score a workflow as it is with fit_resamples(), "
            "or search among its predictors with select_features()."
        )
    if not study.parameters:
        warn(f"{where} found nothing marked tune(), so it scores the workflow as it is.")
    return run_search(study, search)


@verb(WORKFLOW)
def tune_search(
    x: Workflow,
    resamples: Splits,
    search: Search,
    *,
    param_info: Ranges | None = None,
    preprocessor: Any = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Result:
    """Tune with any search, by the first of `metrics`. The other keywords are `fit_resamples`'s.

    Except after `grid_search`, rows carry `.iter`. A candidate that fails is noted, and the search
    goes on. The same call with `store=` resumes where it was stopped.

    >>> wf = recipe("mpg ~ .") >> nearest_neighbor(neighbors=tune())
    >>> tuned = wf >> tune_search(vfold_cv(datasets.mtcars(), v=4), search=random_search(3))
    >>> tuned[".iter"].unique().to_list()
    [1, 2, 3]
    """
    workflow = with_ranges(as_workflow(x, preprocessor), param_info)
    return _tune(workflow, resamples, search, metrics, control, "tune_search()")


@verb(WORKFLOW)
def tune_grid(
    x: Workflow,
    resamples: Splits,
    *,
    grid: Grid = 10,
    param_info: Ranges | None = None,
    preprocessor: Any = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Result:
    """Score every candidate of a grid on every split, doing shared work once.

    `grid` is a count (space-filling), a frame, a list of dicts, a dict of lists (crossed), or a
    grid function that awaits its subject, such as `grid_regular(levels=5)`. `param_info` gives
    parameters other ranges, by name. The other keywords are those of `fit_resamples`.

    >>> wf = recipe("mpg ~ .") >> nearest_neighbor(neighbors=tune())
    >>> tuned = wf >> tune_grid(vfold_cv(datasets.mtcars(), v=4), grid={"neighbors": [3, 5, 7]})
    >>> tuned.columns
    ['id', 'neighbors', '.metric', '.estimator', '.estimate', '.config']
    """
    search = grid_search(grid)
    workflow = with_ranges(as_workflow(x, preprocessor), param_info)
    return _tune(workflow, resamples, search, metrics, control, "tune_grid()")


@verb(WORKFLOW)
def tune_bayes(
    x: Workflow,
    resamples: Splits,
    *,
    iter: Natural = 10,
    initial: Grid | Result = 5,
    objective: AcquisitionLike = "ei",
    surrogate: SurrogateName = "gp",
    no_improve: Count | None = 10,
    uncertain: Count | None = None,
    time_limit: Positive | None = None,
    target: float | None = None,
    param_info: Ranges | None = None,
    preprocessor: Any = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Result:
    """`tune_search` with `bayes_search`, under tidymodels' names and defaults.

    So `objective` is the acquisition, `time_limit` is in minutes, and the search ends after 10
    iterations with no gain unless `no_improve=None`.

    >>> wf = recipe("mpg ~ .") >> linear_reg(penalty=tune(), mixture=tune(), engine="glmnet")
    >>> tuned = wf >> tune_bayes(vfold_cv(datasets.mtcars(), v=4), iter=3)
    >>> tuned[".iter"].max()
    3
    """
    search = bayes_search(
        iter,
        initial=initial,
        surrogate=surrogate,
        acquisition=objective,
        uncertain=uncertain,
        seconds=time_limit and 60 * time_limit,
        no_improve=no_improve,
        target=target,
    )
    workflow = with_ranges(as_workflow(x, preprocessor), param_info)
    return _tune(workflow, resamples, search, metrics, control, "tune_bayes()")


@verb(WORKFLOW)
def tune_race_anova(
    x: Workflow,
    resamples: Splits,
    *,
    grid: Grid = 10,
    burn_in: BurnIn = 3,
    alpha: OpenProportion = 0.05,
    num_ties: Count = 10,
    randomize: bool = True,
    param_info: Ranges | None = None,
    preprocessor: Any = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Result:
    """`tune_search` with `race_search`: a grid that drops candidates once they are clearly worse.

    >>> wf = recipe("mpg ~ wt") >> nearest_neighbor(neighbors=tune())
    >>> folds = vfold_cv(datasets.mtcars(), v=8)
    >>> raced = wf >> tune_race_anova(folds, grid={"neighbors": [5, 22]}, metrics=mae)
    >>> show_best(raced).select("neighbors", "n").rows()[0]
    (5, 8)
    """
    search = race_search(grid, burn_in=burn_in, alpha=alpha, num_ties=num_ties, randomize=randomize)
    workflow = with_ranges(as_workflow(x, preprocessor), param_info)
    return _tune(workflow, resamples, search, metrics, control, "tune_race_anova()")


@verb(WORKFLOW)
def tune_sim_anneal(
    x: Workflow,
    resamples: Splits,
    *,
    iter: Natural = 10,
    initial: Grid | Result = 1,
    radius: Sequence[float] = (0.05, 0.15),
    flip: Proportion = 0.75,
    cooling_coef: Positive = 0.02,
    restart: Count = 8,
    no_improve: Count | None = None,
    time_limit: Positive | None = None,
    param_info: Ranges | None = None,
    preprocessor: Any = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Result:
    """`tune_search` with `anneal_search`, under finetune's names. `time_limit` is in minutes.

    >>> wf = recipe("mpg ~ .") >> nearest_neighbor(neighbors=tune())
    >>> tuned = wf >> tune_sim_anneal(vfold_cv(datasets.mtcars(), v=4), iter=3)
    >>> tuned[".iter"].unique().sort().to_list()
    [0, 1, 2, 3]
    """
    search = anneal_search(
        iter,
        initial=initial,
        radius=radius,
        flip=flip,
        cooling_coef=cooling_coef,
        restart=restart,
        seconds=time_limit and 60 * time_limit,
        no_improve=no_improve,
    )
    workflow = with_ranges(as_workflow(x, preprocessor), param_info)
    return _tune(workflow, resamples, search, metrics, control, "tune_sim_anneal()")
