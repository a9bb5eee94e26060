"""Workflows that tune themselves, and nested resampling, which resamples one."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack, cast

import polars as pl
from attrs import evolve, field, frozen

from foldwise.core.display import call_text
from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.frames import Names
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
from foldwise.search.protocol import Search
from foldwise.search.simple import grid_search
from foldwise.search.trials import run_search
from foldwise.splits.internal import Folds, internal_splits
from foldwise.splits.nested import nested_cv
from foldwise.splits.split import Resamples, as_resamples
from foldwise.workflows.building import WORKFLOW, as_workflow
from foldwise.workflows.finalizing import finalize_workflow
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

    @classmethod
    def around(
        cls, workflow: Workflow, metrics: Any, control: ControlOptions, **options: Any
    ) -> Workflow:
        """Check the arguments of the verb that makes it, and make a workflow of it."""
        given = {name: value for name, value in options.items() if value is not None}
        made = cls(workflow, None if metrics is None else as_metric_set(metrics), given, control)
        if unused := [name for name in ("seed", "save_pred", "extract") if name in control]:
            raise ArgumentError(
                f"Give `{unused[0]}` to the call that fits or resamples this workflow."
            )
        if "grid" in given and "search" in given:
            raise ArgumentError("Give `grid` or `search`, not both. A search takes its own grid.")
        if isinstance(getattr(given.get("search"), "initial", None), Result):
            raise ArgumentError(
                f"{made.label}() cannot start from an earlier result, whose search may have seen "
                "rows that are held out later. Give `initial` a count, or points chosen beforehand."
            )
        tuner = as_workflow(made)
        event = made.metrics.event() if made.metrics else None
        needs_event = tuner.event is None and event is not None and workflow.adjustments
        return evolve(tuner, event=event) if needs_event else tuner

    def completed(self, metrics: Any, control: Any, options: Mapping[str, Any]) -> Model:
        """With what `nested_cv` was given, where it has nothing of its own."""
        settled = {*self.options, *(("grid", "search") if self.options.keys() - {"inside"} else ())}
        if twice := [name for name in options if name in settled]:
            raise ArgumentError(f"nested_cv() got `{twice[0]}`, but {self.label}() has its own.")
        control = {**control, **self.control}
        merged = {**self.options, **options}
        return self.around(self.workflow, self.metrics or metrics, control, **merged).model

    def search(self, rows: Rows, splits: Resamples, control: Control) -> Result:
        search = self.options.get("search") or grid_search(self.options.get("grid", 10))
        return run_search(Study(self.workflow, rows, splits, self.metrics, control), search)

    def inner_splits(self, rows: Rows) -> tuple[Rows, Resamples]:
        rows = self.workflow.informed(rows)
        return rows, internal_splits(rows, self.options.get("inside", _DEFAULT_INSIDE))

    def fit_rows(self, rows: Rows) -> Predictor:
        rows, splits = self.inner_splits(rows)
        result = self.search(rows, splits, inner_control(cast(ControlOptions, dict(self.control))))
        best = select_best(result)
        final = finalize_workflow(self.workflow, best).fit_rows(rows)
        row = best.drop(".config").row(0, named=True)
        chosen = {n: Names(v) if best.schema[n] == pl.List else v for n, v in row.items()}
        return SelfTuned(final, chosen, result.frame)

    def __repr__(self) -> str:
        metrics = {"metrics": self.metrics} if self.metrics else {}
        own = call_text(self.label, (), {**self.options, **metrics, **self.control})
        return f"{self.workflow!r}\n>> {own}"


@verb(WORKFLOW)
def auto_tune(
    x: Workflow,
    *,
    inside: Inside | None = None,
    grid: Grid | None = None,
    search: Search | None = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Workflow:
    """A workflow that tunes itself when it is fitted, by the first of `metrics`.

    `inside` makes the inner splits from the training rows, as `vfold_cv(v=5)` does; by default
    there are five folds. Copies of a row, groups and time order are respected. It tries a `grid`
    (by default 10 candidates) or runs a `search`. Resampling the result is nested resampling.

    >>> wf = recipe("mpg ~ .") >> nearest_neighbor(neighbors=tune())
    >>> tuner = wf >> auto_tune(inside=vfold_cv(v=4), grid={"neighbors": [3, 18]})
    >>> tuner >> fit(datasets.mtcars()) >> extract_spec_parsnip()
    nearest_neighbor(neighbors=3)
    """
    if not _is_open(x) and (search is not None or not x.model.needs().holdout):
        raise SpecError(
            "auto_tune() found nothing marked tune(). Score a workflow as it is with "
            "fit_resamples(), or search among its predictors with auto_select()."
        )
    return SelfTuning.around(x, metrics, control, inside=inside, grid=grid, search=search)


def _is_open(workflow: Workflow) -> bool:
    return bool(parameters_of(with_unique_names(workflow)))


@nested_cv.register(WORKFLOW)
def _run_nested(
    x: Workflow,
    resamples: Splits,
    *,
    inside: Inside | None = None,
    grid: Grid | None = None,
    search: Search | None = None,
    preprocessor: Any = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Result:
    outer = as_resamples(resamples, "nested_cv()")
    if inside is not None and outer[0].inside is not None:
        raise ArgumentError("nested_cv() got `inside=`, but these splits have inner ones already.")
    workflow = as_workflow(x, preprocessor)
    offered = {"inside": inside or outer[0].inside, "grid": grid, "search": search}
    options: dict[str, Any] = {name: v for name, v in offered.items() if v is not None}
    timed: dict[str, Any] = {name: v for name, v in control.items() if name == "eval_time"}
    own = workflow.model
    if isinstance(own, SelfTuning) and not _is_open(workflow):
        workflow = evolve(workflow, given_model=own.completed(metrics, timed, options))
    elif _is_open(workflow) or options or not workflow.searches():
        workflow = auto_tune(workflow, metrics=metrics, **options, **timed)
    return resample(workflow, outer, metrics, Control(**control), "nested_cv()")
