"""Metrics by group, and the gaps between groups."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from attrs import evolve, field, frozen

from foldwise.core.checks import checked
from foldwise.core.display import brief, call_text
from foldwise.core.errors import ArgumentError
from foldwise.core.modes import Task
from foldwise.core.picking import Source, columns_named
from foldwise.core.scoring import Direction, Measure, Scorer, Truth
from foldwise.core.values import NO_ARGS, Args, Array, Floats
from foldwise.metrics.base import Metric, VectorMetric, score_table
from foldwise.metrics.calls import ScoresFrames
from foldwise.metrics.classes import detection_prevalence, sens, spec
from foldwise.metrics.kinds import Kind
from foldwise.metrics.rows import Selection, groups, take
from foldwise.metrics.sets import MetricSet, as_metric_set

__all__ = ["demographic_parity", "disparity", "equal_opportunity", "equalized_odds", "groupwise"]


def group_names(by: str | Sequence[str], where: str) -> tuple[str, ...]:
    names = tuple(by) if isinstance(by, list | tuple) else (by,)
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentError(
            f"{where} needs `by` to be a column's name, or a list of names, but got {brief(by)}."
        )
    return tuple(dict.fromkeys(map(str, names)))


def _as_written(by: tuple[str, ...]) -> str | list[str]:
    return by[0] if len(by) == 1 else list(by)


@frozen(repr=False)
class Groupwise(ScoresFrames):
    metrics: MetricSet
    by: tuple[str, ...]

    @property
    def where(self) -> str:
        return "groupwise()"

    def option_names(self) -> tuple[str, ...]:
        return self.metrics.option_names()

    def configured(self, options: Mapping[str, Any]) -> Self:
        return evolve(self, metrics=self.metrics.configured(options))

    def score_frame(self, frame: Source, selection: Selection) -> pl.DataFrame:
        outer = [column.name for column in columns_named(frame, selection.by, self.where)]
        within = evolve(selection, by=list(dict.fromkeys([*outer, *self.by])))
        readings = self.metrics.read(frame, selection)
        return score_table(readings, frame, within, self.where, counts=True)

    def __repr__(self) -> str:
        return call_text("groupwise", [self.metrics], {"by": _as_written(self.by)})


def groupwise(metric: Metric | MetricSet, by: str | Sequence[str]) -> Groupwise:
    """A metric, or a set, for each group or intersection of groups, with its count of rows `n`.

    Call the result as a metric, on a frame. For one number to tune on, see `disparity`.

    >>> data = pl.DataFrame({"y": [1, 1, 1], "p": [1, 0, 1], "sex": ["f", "f", "m"]})
    >>> (data >> groupwise(sens, by="sex")("y", "p")).rows()
    [('f', 'sens', 'binary', 0.5, 2), ('m', 'sens', 'binary', 1.0, 1)]
    """
    return Groupwise(as_metric_set(metric), group_names(by, "groupwise()"))


@frozen(eq=False)
class _LargestGap:
    scorers: tuple[Scorer, ...]
    by: tuple[str, ...]
    where: str

    def __call__(self, truth: Truth, estimate: Array) -> Floats:
        _, members = groups([truth.column(name, self.where) for name in self.by])
        if len(members) < 2:
            return np.full(len(estimate), np.nan)
        parts = [(take(truth, index), estimate.take(index, axis=1)) for index in members]
        scores = np.array([[scorer.score(*part) for scorer in self.scorers] for part in parts])
        with np.errstate(invalid="ignore"):
            return np.asarray(np.ptp(scores, axis=0).max(axis=0))


@frozen(repr=False)
class Disparity(Metric):
    """The largest gap between groups in any of `parts`.

    `either_event` says that the gap is the same whichever of two classes is the event, and
    `each_class` that more classes are compared one by one, since their average says nothing.
    """

    maker: str
    parts: tuple[Metric, ...]
    by: tuple[str, ...]
    either_event: bool = False
    each_class: bool = False
    own: Args = field(default=NO_ARGS, converter=Args)

    @property
    def name(self) -> str:
        usual = f"{self.parts[0].name}_disparity" if self.maker == "disparity" else self.maker
        return str(self.own.get("name") or usual)

    @property
    def kind(self) -> Kind:
        return self.parts[0].kind

    @property
    def direction(self) -> Direction:
        return "minimize"

    @property
    def options(self) -> Args:
        return self.parts[0].options.without("name") | {"by": self.by} | self.own

    @property
    def vec(self) -> VectorMetric:
        raise ArgumentError(f"{self.where} reads its groups from a frame. Call it on one.")

    def option_names(self) -> tuple[str, ...]:
        return self.parts[0].option_names()

    def configured(self, options: Mapping[str, Any]) -> Self:
        passed = Args(options).without("name")
        name = checked(options.get("name"), str | None, self.where, "name")
        own = {"name": name} if name else self.own
        return evolve(self, parts=tuple(part.configured(passed) for part in self.parts), own=own)

    def _compared(self, task: Task) -> Sequence[Metric]:
        if self.each_class and len(task.levels) > 2:
            told = self.options.get("event")
            events = task.levels if told is None else [told]
            return [self.parts[0].configured({"event": e, "estimator": "binary"}) for e in events]
        if self.either_event and len(task.levels) in (1, 2) and "event" not in self.options:
            return [part.configured({"event": task.levels[-1]}) for part in self.parts]
        return self.parts

    def scorers(self, task: Task, weighted: bool = False) -> tuple[Scorer, ...]:
        variants = zip(*(m.scorers(task, weighted) for m in self._compared(task)), strict=True)
        scorers = []
        for inner in variants:
            first = inner[0].measure
            labels = first.labels | {".by": ", ".join(self.by)}
            estimator = "multiclass" if self.each_class and len(inner) > 1 else first.estimator
            measure = Measure(self.name, estimator, "minimize", labels)
            gap = _LargestGap(inner, self.by, self.where)
            scorers.append(evolve(inner[0], measure=measure, score=gap))
        return tuple(scorers)

    def __repr__(self) -> str:
        by = {"by": _as_written(self.by)}
        if self.maker == "disparity":
            return call_text(self.maker, self.parts, {**by, **self.own})
        return call_text(self.maker, (), {**by, **self.options.without("by")})


def _gap(maker: str, parts: tuple[Metric, ...], by: Any, options: Any, **facts: Any) -> Metric:
    return Disparity(maker, parts, group_names(by, f"{maker}()"), **facts).given(options)


def disparity(metric: Metric, by: str | Sequence[str], **options: Any) -> Metric:
    """The largest gap in a metric between groups: an ordinary metric, to be minimised.

    `by` names columns of the data, which need not be predictors; several give their intersections,
    and a missing value is a group. It is null, never 0, if the metric is undefined in any group or
    there is only one. Options go to `metric`, apart from `name=`, which is `<metric>_disparity`.

    >>> data = pl.DataFrame({"y": [1, 1, 1], "p": [1, 0, 1], "sex": ["f", "f", "m"]})
    >>> disparity(accuracy, by="sex")(data, "y", "p").rows()
    [('accuracy_disparity', 'binary', 'sex', 0.5)]
    """
    if not isinstance(metric, Metric):
        raise ArgumentError(f"disparity() needs one metric, such as sens, but got {brief(metric)}.")
    return _gap("disparity", (metric,), by, options)


def demographic_parity(by: str | Sequence[str], **options: Any) -> Metric:
    """The largest gap between groups in how often the event is predicted.

    It needs no `event=`. With more than two classes it is the largest gap for any class.

    >>> data = pl.DataFrame({"y": [1, 0, 1, 0], "p": [1, 0, 1, 1], "sex": ["f", "f", "m", "m"]})
    >>> demographic_parity("sex")(data, "y", "p")[".estimate"].item()
    0.5
    """
    parts = (detection_prevalence,)
    return _gap("demographic_parity", parts, by, options, either_event=True, each_class=True)


def equal_opportunity(by: str | Sequence[str], **options: Any) -> Metric:
    """The largest gap between groups in sensitivity.

    >>> data = pl.DataFrame({"y": [1, 0, 1, 0], "p": [1, 0, 1, 1], "sex": ["f", "f", "m", "m"]})
    >>> equal_opportunity("sex")(data, "y", "p")[".estimate"].item()
    0.0
    """
    return _gap("equal_opportunity", (sens,), by, options)


def equalized_odds(by: str | Sequence[str], **options: Any) -> Metric:
    """The largest gap between groups in sensitivity or in specificity. It needs no `event=`.

    >>> data = pl.DataFrame({"y": [1, 0, 1, 0], "p": [1, 0, 1, 1], "sex": ["f", "f", "m", "m"]})
    >>> equalized_odds("sex")(data, "y", "p")[".estimate"].item()
    1.0
    """
    return _gap("equalized_odds", (sens, spec), by, options, either_event=True)
