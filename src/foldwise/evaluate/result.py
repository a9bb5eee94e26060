"""A result: a frozen tidy frame, with what lies behind it."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from attrs import field, frozen

from foldwise.core.display import ActsAsFrame
from foldwise.core.errors import SpecError, counted
from foldwise.core.frames import frame_of, series_of
from foldwise.core.modes import Request, Task
from foldwise.core.scoring import Measure
from foldwise.core.seeds import derive_seed
from foldwise.core.tuning import Parameter
from foldwise.core.values import Args
from foldwise.evaluate.cells import Job
from foldwise.evaluate.control import Control
from foldwise.metrics.sets import MetricSet
from foldwise.splits.split import Resamples
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.workflow import Workflow

__all__ = ["Result"]


@frozen(eq=False)
class Source:
    """What a result was computed from, which is needed to fit again. It is not written to disk.

    `values` gives each `.config` its parameters as they were, not as the frame shows them.
    """

    workflow: Workflow
    job: Job
    control: Control
    values: Mapping[str, Args] = field(factory=dict)


@frozen
class About:
    """What the rows of a result mean.

    `labels` are the columns, like `.iter`, that describe a candidate beside its parameters, and
    `requests` the types of the kept predictions. A `nested` result scores a workflow that tunes
    itself, so its rows are folds and not candidates.
    """

    task: Task
    measures: tuple[Measure, ...]
    parameters: tuple[Parameter, ...]
    labels: tuple[str, ...]
    requests: tuple[Request, ...]
    ids: tuple[str, ...]
    scheme: str
    title: str
    nested: bool

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def measure_labels(self) -> list[str]:
        return list(dict.fromkeys(name for measure in self.measures for name in measure.labels))


def _cloned(frames: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    return {name: frame.clone() for name, frame in frames.items()}


@frozen(eq=False, repr=False)
class Result(ActsAsFrame):
    """One row for each split, candidate and metric.

    It answers polars' reading methods (`filter`, `group_by`, `[...]`, `columns`) with plain polars
    objects, and `pl.DataFrame(result)` converts it. The `collect_*` verbs give the rest.

    Its parts are the frames "scores", "cells" (`id`, `.config`, `failed`, `seconds`) and "notes",
    and where there are any, "predictions", "extracts" and "inner".
    """

    about: About
    _parts: dict[str, pl.DataFrame] = field(converter=_cloned)
    source: Source | None = None
    # For a result without a source: its metrics, if they are known, to score pooled predictions.
    metrics: MetricSet | None = None

    def part(self, name: str) -> pl.DataFrame | None:
        frame = self._parts.get(name)
        return None if frame is None else frame.clone()

    def parts(self) -> dict[str, pl.DataFrame]:
        return _cloned(self._parts)

    @property
    def frame(self) -> pl.DataFrame:
        return self._parts["scores"].clone()

    @property
    def cells(self) -> pl.DataFrame:
        return self._parts["cells"].clone()

    @property
    def splits(self) -> pl.DataFrame:
        """Each split's `id`, its sizes, and a `digest` of which rows it has."""
        if self.source is None:
            return self._parts["splits"].clone()
        return _describe(self.source.job.resamples)

    def sourced(self, where: str) -> Source:
        if self.source is None:
            raise SpecError(
                f"{where} needs the workflow and the data, which a result read from disk does not "
                "have. Use select_best() and finalize_workflow(), and fit that."
            )
        return self.source

    @property
    def holds_a_fit(self) -> bool:
        extracts = self._parts.get("extracts")
        if extracts is None or extracts.height != 1:
            return False
        return isinstance(extracts[".extracts"][0], FittedWorkflow)

    def fitted_workflow(self) -> FittedWorkflow:
        if not self.holds_a_fit:
            raise SpecError(
                "Only the result of last_fit() holds a fitted workflow. Use fit_best(), or pass "
                "`extract=` and then use collect_extracts()."
            )
        fitted: FittedWorkflow = self._parts["extracts"][".extracts"][0]
        return fitted

    def __reduce__(self) -> tuple[Any, ...]:
        parts = {name: list(map(_packed, frame)) for name, frame in self._parts.items()}
        return _unpickled, (self.about, parts, self.source, self.metrics)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.frame.equals(other.frame)

    def __hash__(self) -> int:
        return hash((self.about.ids, len(self)))

    def _display(self) -> tuple[str, pl.DataFrame]:
        about, cells = self.about, self.cells
        kind = (
            "Nested resampling" if about.nested else "Tuning" if about.parameters else "Resampling"
        )
        sizes = [counted(len(about.ids), "split")]
        if about.parameters:
            sizes.append(counted(cells[".config"].n_unique(), "candidate"))
        if failed := int(cells["failed"].sum()):
            sizes.append(f"{counted(failed, 'failed fit')}: see collect_notes()")
        return f"{kind} results: {about.title} ({', '.join(sizes)})", self.frame


_Packed = pl.Series | tuple[str, list[Any]]


def _packed(column: pl.Series) -> _Packed:
    """polars cannot pickle an `Object` column, such as that of extracts."""
    return (column.name, column.to_list()) if column.dtype == pl.Object else column


def _unpickled(about: About, parts: Mapping[str, list[_Packed]], *rest: Any) -> Result:
    frames = {
        name: frame_of(c if isinstance(c, pl.Series) else series_of(*c) for c in columns)
        for name, columns in parts.items()
    }
    return Result(about, frames, *rest)


def _describe(resamples: Resamples) -> pl.DataFrame:
    sides = ((split.id, split.analysis_rows, split.assessment_rows) for split in resamples)
    rows = [(id, len(a), len(b), derive_seed(0, a, "|", b)) for id, a, b in sides]
    return pl.DataFrame(rows, ["id", "analysis", "assessment", "digest"], orient="row")
