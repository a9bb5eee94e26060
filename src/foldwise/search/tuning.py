"""`tune_grid`."""

from typing import Any, Unpack

from foldwise.core.errors import warn
from foldwise.core.verbs import verb
from foldwise.evaluate.control import Control, ControlOptions
from foldwise.evaluate.resampling import Splits
from foldwise.evaluate.result import Result
from foldwise.evaluate.study import Study
from foldwise.search.grids import Grid, candidates_of_grid
from foldwise.search.parameters import Space, space_of
from foldwise.workflows.building import WORKFLOW, as_workflow
from foldwise.workflows.workflow import Workflow

__all__ = ["tune_grid"]


def run_grid(study: Study, grid: Grid) -> Result:
    seed = study.job.rows.seed
    with study.running():
        candidates = candidates_of_grid(
            grid, lambda: space_of(study), Space(study.parameters), seed
        )
        study.evaluate(study.propose(candidates))
    return study.result()


@verb(WORKFLOW)
def tune_grid(
    x: Workflow,
    resamples: Splits,
    *,
    grid: Grid = 10,
    preprocessor: Any = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Result:
    """Score every candidate of a grid on every split, doing shared work once.

    `grid` is a count (space-filling), a frame, a dict of lists (crossed), or a grid function that
    awaits its subject, such as `grid_regular(levels=5)`. The other keywords are those of
    `fit_resamples`.

    >>> wf = recipe("mpg ~ .") >> nearest_neighbor(neighbors=tune())
    >>> tuned = wf >> tune_grid(vfold_cv(datasets.mtcars(), v=4), grid={"neighbors": [3, 5, 7]})
    >>> tuned.columns
    ['id', 'neighbors', '.metric', '.estimator', '.estimate', '.config']
    """
    study = Study.open(
        as_workflow(x, preprocessor), resamples, metrics, Control(**control), "tune_grid()"
    )
    if not study.parameters:
        warn("tune_grid() found nothing marked tune(), so it scores the workflow as it is.")
    return run_grid(study, grid)
