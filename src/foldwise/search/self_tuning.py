"""Workflows that tune themselves, and nested resampling, which resamples one."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack, cast

import polars as pl
from attrs import evolve, field, frozen

from foldwise.core.display import call_text
from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.protocols import Model, Predictor, Wrapping
from foldwise.core.rows import Rows
from foldwise.core.space import parameters_of, with_unique_names
from foldwise.core.tuning import Binder
from foldwise.core.values import Args
from foldwise.core.verbs import verb
from foldwise.evaluate.control import Control, ControlOptions, inner_control
from foldwise.evaluate.resampling import Splits, resample
from foldwise.evaluate.result import Result
from foldwise.evaluate.selection import select_best
from foldwise.evaluate.study import Study
from foldwise.metrics.sets import MetricSet, as_metric_set
from foldwise.search.grids import Grid
from foldwise.search.tuning import run_grid
from foldwise.splits.internal import Folds, internal_splits
from foldwise.splits.nested import nested_cv
from foldwise.splits.split import as_resamples
from foldwise.workflows.building import WORKFLOW, as_workflow, finalize_workflow
from foldwise.workflows.workflow import Workflow

__all__ = ["auto_tune"]

Inside = Callable[[pl.DataFrame], Any]
_DEFAULT_INSIDE = Folds(5, "tuning")


@frozen(eq=False)
class SelfTuned(Wrapping):
    """The final fit, with the values that were chosen and the scores that chose them."""

    chosen: Mapping[str, Any]
    scores: pl.DataFrame

    def facts(self) -> Mapping[str, Any]:
        return {**self.inner.facts(), **self.chosen}

    def archive(self) -> pl.DataFrame:
        return self.scores.clone()

    def delegate(self) -> Predictor:
        return self.inner


@frozen(repr=False)
class SelfTuning(Model):
    """Searches on internal splits of its training rows, then fits the winner to all of them."""

    workflow: Workflow
    metrics: MetricSet | None
    options: Args = field(converter=Args)
    control: Args = field(converter=Args)

    @property
    def label(self) -> str:
        return "auto_tune"

    def modes(self) -> frozenset[str]:
        own = self.workflow.modes()
        return own & self.metrics.modes() if self.metrics else own

    def members(self) -> tuple[Model, ...]:
        return (self.workflow,)

    def map_members(self, change: Callable[[Any], Any]) -> Model:
        return evolve(self, workflow=change(self.workflow))

    def searches(self) -> bool:
        return True

    def check(self) -> None:
        """Its candidates are checked as they are proposed."""

    def bind(self, binder: Binder) -> Model:
        """Its parameters are its own to choose, so nothing outside sees them."""
        return self

    def fit_rows(self, rows: Rows) -> Predictor:
        rows = self.workflow.informed(rows)
        splits = internal_splits(rows, self.options.get("inside", _DEFAULT_INSIDE))
        control = inner_control(cast(ControlOptions, dict(self.control)))
        study = Study(self.workflow, rows, splits, self.metrics, control)
        result = run_grid(study, self.options.get("grid", 10))
        best = select_best(result)
        final = finalize_workflow(self.workflow, best).fit_rows(rows)
        return SelfTuned(final, best.drop(".config").row(0, named=True), result.frame)

    def __repr__(self) -> str:
        metrics = {"metrics": self.metrics} if self.metrics else {}
        own = call_text("auto_tune", (), {**self.options, **metrics, **self.control})
        return f"{self.workflow!r}\n>> {own}"


@verb(WORKFLOW)
def auto_tune(
    x: Workflow,
    *,
    inside: Inside | None = None,
    grid: Grid | None = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Workflow:
    """A workflow that tunes itself when it is fitted, by the first of `metrics`.

    `inside` makes the inner splits from the training rows, as `vfold_cv(v=5)` does; by default
    there are five folds. Copies of a row, groups and time order are respected. Resampling the
    result is nested resampling.

    >>> wf = recipe("mpg ~ .") >> nearest_neighbor(neighbors=tune())
    >>> tuner = wf >> auto_tune(inside=vfold_cv(v=4), grid={"neighbors": [3, 20]})
    >>> tuner >> fit(datasets.mtcars()) >> extract_spec_parsnip()
    nearest_neighbor(neighbors=3)
    """
    if not parameters_of(with_unique_names(x)) and not x.model.needs().holdout:
        raise SpecError("auto_tune() found nothing marked tune(), and no early stopping.")
    if unused := [name for name in ("seed", "save_pred", "extract") if name in control]:
        raise ArgumentError(f"Give `{unused[0]}` to the call that fits or resamples this workflow.")
    options = {name: v for name, v in {"inside": inside, "grid": grid}.items() if v is not None}
    chosen = None if metrics is None else as_metric_set(metrics)
    return as_workflow(SelfTuning(x, chosen, options, control))


@nested_cv.register(WORKFLOW)
def _run_nested(
    x: Workflow,
    resamples: Splits,
    *,
    inside: Inside | None = None,
    grid: Grid | None = None,
    preprocessor: Any = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Result:
    outer = as_resamples(resamples, "nested_cv()")
    if inside is not None and outer[0].inside is not None:
        raise ArgumentError("nested_cv() got `inside=`, but these splits have inner ones already.")
    workflow = as_workflow(x, preprocessor)
    tuner = auto_tune(workflow, inside=inside or outer[0].inside, grid=grid, metrics=metrics)
    return resample(tuner, outer, metrics, Control(**control), "nested_cv()")
