"""What goes into scoring one split, and what comes out: a cell for each candidate."""

import functools
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import polars as pl
from attrs import field, frozen

from foldwise.core.modes import Request
from foldwise.core.protocols import Model
from foldwise.core.rows import Rows
from foldwise.core.scoring import Scorer
from foldwise.core.values import Array, Floats
from foldwise.metrics.sets import MetricSet
from foldwise.splits.split import Resamples
from foldwise.workflows.workflow import Workflow


@frozen(eq=False, slots=False)
class Job:
    """All that is the same for every cell of a run, and so travels to a worker once.

    The splits' positions are positions in `rows`. `weights` are those to score by.
    """

    rows: Rows
    resamples: Resamples
    metrics: MetricSet
    scorers: tuple[Scorer, ...]
    weights: Floats | None
    keeps_predictions: bool
    extract: Callable[..., Any] | None
    fallback: Model | None

    @functools.cached_property
    def truth(self) -> Array:
        return self.rows.truth()

    @functools.cached_property
    def requests(self) -> tuple[Request, ...]:
        return tuple(dict.fromkeys(scorer.request for scorer in self.scorers))

    def training(self, split: int, rows: Rows | None = None) -> Rows:
        """A split's analysis rows (by default unprocessed), with its groups and time."""
        own, rows = self.resamples[split], rows or self.rows
        if own.groups is not None:
            rows = rows.but(groups=own.groups)
        if own.time is not None:
            rows = rows.but(time=own.time)
        return rows.for_training(own.analysis_rows)


@frozen
class Note:
    """An error or a warning, and the stage that it came from."""

    type: Literal["error", "warning"]
    location: str
    text: str
    trace: str | None = None

    @classmethod
    def of_error(cls, error: BaseException, location: str) -> Note:
        trace = "".join(traceback.format_exception(error))
        return cls("error", location, f"{type(error).__name__}: {error}", trace)


@frozen(eq=False, slots=False)
class Cell:
    """One candidate on one split, both by position.

    `scores` has a number for each scorer, NaN where undefined, or is None if the fit failed.
    `truth` is set only if it is on another scale than the data's. `seconds` counts shared work
    towards the first cell that needed it.
    """

    split: int
    candidate: int
    scores: Floats | None = None
    notes: tuple[Note, ...] = ()
    facts: Mapping[str, Any] = field(factory=dict)
    archive: pl.DataFrame | None = None
    predictions: Mapping[Request, Array] | None = None
    truth: Array | None = None
    extract: Any = None
    fell_back: bool = False
    seconds: float = 0.0
    error: BaseException | None = None


Emit = Callable[[Cell], None]
Candidates = Sequence[tuple[int, Workflow]]
# Told, before each piece of work, what it is and how to list the candidates that depend on it.
Watch = Callable[[str, Callable[[], Candidates]], None]
