"""Several metrics as one value."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import polars as pl
from attrs import evolve, field, frozen
from toolz import groupby

from foldwise.core.censored import CENSORED
from foldwise.core.clustering import CLUSTERING
from foldwise.core.density import DENSITY
from foldwise.core.display import brief, call_text
from foldwise.core.errors import ArgumentError, SpecError, listed, warn
from foldwise.core.modes import Task
from foldwise.core.picking import Source
from foldwise.core.scoring import Scorer
from foldwise.core.values import value_key
from foldwise.metrics.base import Metric, score_table
from foldwise.metrics.calls import ScoresFrames, Scoring
from foldwise.metrics.classes import accuracy
from foldwise.metrics.clustering import silhouette_avg, sse_total, sse_within_total
from foldwise.metrics.density import log_loss_density
from foldwise.metrics.numeric import rmse, rsq
from foldwise.metrics.pooling import with_shared_requests
from foldwise.metrics.probabilities import brier_class
from foldwise.metrics.ranking import roc_auc
from foldwise.metrics.rows import Scored, Selection
from foldwise.metrics.survival import brier_survival, concordance_survival

__all__ = ["metric_set"]


def _suffix(metric: Metric, twins: Sequence[Metric]) -> str:
    """The options that set a metric apart from others of its name, if they are short to write."""
    own = {
        name: value
        for name, value in metric.options.items()
        if any(value_key(twin.options.get(name)) != value_key(value) for twin in twins)
    }
    words = [_word(value) for value in own.values()]
    return "".join(f"_{n}_{w}" for n, w in zip(own, words, strict=True)) if all(words) else ""


def _word(value: Any) -> str:
    if isinstance(value, tuple) and all(isinstance(item, str) for item in value):
        return "_".join(value)
    return re.sub(r"\.0$", "", str(value)) if isinstance(value, str | int | float) else ""


def _with_distinct_names(metrics: Iterable[Metric]) -> tuple[Metric, ...]:
    members = list(dict.fromkeys(metrics))
    named = []
    for member in members:
        suffix = _suffix(member, [other for other in members if other.name == member.name])
        rename = suffix and "name" not in member.options
        named.append(member.configured({"name": member.name + suffix}) if rename else member)
    if shared := [name for name, n in Counter(m.name for m in named).items() if n > 1]:
        raise SpecError(
            f"metric_set() got more than one metric named {listed(shared)}. "
            f'Tell them apart with name=, as in {shared[0]}(..., name="mine").'
        )
    return tuple(named)


@frozen(repr=False)
class MetricSet(ScoresFrames):
    """Metrics that are computed together, in order. The first is the one that tuning optimises."""

    metrics: tuple[Metric, ...] = field(converter=_with_distinct_names)

    def __attrs_post_init__(self) -> None:
        if not self.metrics:
            raise ArgumentError("metric_set() needs at least one metric, such as rmse or accuracy.")
        if not self.modes():
            modes = (f"{m.name} is for {' or '.join(sorted(m.kind.modes))}" for m in self.metrics)
            raise SpecError(f"metric_set() needs metrics of one mode, but {', '.join(modes)}.")

    @property
    def where(self) -> str:
        return "metric_set()"

    def modes(self) -> frozenset[str]:
        """The names of the modes that all its metrics allow."""
        return frozenset.intersection(*(member.kind.modes for member in self.metrics))

    def event(self) -> Any:
        """The event that its metrics agree on, if they name one."""
        events = {member.options.get("event") for member in self.metrics} - {None}
        return events.pop() if len(events) == 1 else None

    def scorers(self, task: Task, weighted: bool = False) -> tuple[Scorer, ...]:
        """Its metrics made ready for a task. `weighted` says that the rows have case weights."""
        scorers = [scorer for m in self.metrics for scorer in m.scorers(task, weighted)]
        return with_shared_requests(scorers, task.mode)

    def option_names(self) -> tuple[str, ...]:
        names = dict.fromkeys(name for member in self.metrics for name in member.option_names())
        return tuple(name for name in names if name != "name")

    def with_options(self, **options: Any) -> Self:
        """Give each option to the members that take it and have not set it."""
        members = []
        for member in self.metrics:
            unset = set(member.option_names()) - set(member.options)
            offered = {name: value for name, value in options.items() if name in unset}
            members.append(member.configured(offered) if offered else member)
        return type(self)(members)

    def configured(self, options: Mapping[str, Any]) -> Self:
        for name, value in options.items():
            takers = [m for m in self.metrics if name in m.option_names()]
            differ = (name in m.options and m.configured({name: value}) != m for m in takers)
            if value is not None and all(differ):
                raise SpecError(
                    f"metric_set() got {name}={brief(value)}, but its metrics already have "
                    f"{name}={brief(takers[0].options[name])}. Give it in one place."
                )
        return self.with_options(**options)

    def read(self, frame: Source, selection: Selection) -> list[tuple[Metric, Scored]]:
        """Each metric with its rows. Beside probabilities, the classes are given as `estimate=`."""
        spread = [member for member in self.metrics if not member.kind.by_keyword]
        if len(spread) in (0, len(self.metrics)):
            return _read_once(self.metrics, frame, selection)
        first = _read_once(spread, frame, evolve(selection, estimate=None))
        task = first[0][1].truth.task
        told = [_with_event_of(member, task) for member in self.metrics if member.kind.by_keyword]
        readings = iter(first), iter(_read_once(told, frame, evolve(selection, columns=())))
        return [next(readings[member.kind.by_keyword]) for member in self.metrics]

    def score_frame(self, frame: Source, selection: Selection) -> pl.DataFrame:
        return score_table(self.read(frame, selection), frame, selection, self.where)

    def __repr__(self) -> str:
        return call_text("metric_set", self.metrics)


def _read_once(
    metrics: Sequence[Metric], frame: Source, selection: Selection
) -> list[tuple[Metric, Scored]]:
    """Metrics of one kind, with the same options, share their rows."""
    alike = groupby(lambda metric: (metric.kind, metric.options), metrics)
    rows = {key: members[0].read(frame, selection) for key, members in alike.items()}
    return [(metric, rows[metric.kind, metric.options]) for metric in metrics]


def _with_event_of(metric: Metric, task: Task) -> Metric:
    """The event that a lone probability column names holds for the whole set."""
    unset = "event" in metric.option_names() and "event" not in metric.options
    if unset and task.event is not None and len(task.levels) == 2:
        return metric.configured({"event": task.levels[task.event]})
    return metric


def _told_its_answers(call: Scoring) -> Metric | None:
    """`adjusted_rand("species")` as a metric: where no formula names the truth, the call does."""
    metric, names = call.scorer, [*call.args, *call.named.values()]
    if isinstance(metric, Metric) and metric.kind.answers and len(names) == 1:
        return metric.configured({metric.kind.answers: names[0]})
    return None


def _members(metrics: Any) -> list[Metric]:
    if isinstance(metrics, Metric):
        return [metrics]
    if isinstance(metrics, MetricSet):
        return list(metrics.metrics)
    if isinstance(metrics, list | tuple):
        return [member for item in metrics for member in _members(item)]
    if isinstance(metrics, Scoring) and (told := _told_its_answers(metrics)):
        return [told]
    raise ArgumentError(
        f"Expected metrics such as rmse or f_meas(beta=2), with no columns and no quotes, but got "
        f"{brief(metrics)}. Make one of your own function with new_metric()."
    )


def as_metric_set(metrics: Metric | MetricSet | Sequence[Metric | MetricSet]) -> MetricSet:
    """A set from a metric, a set, or a list of these."""
    return metrics if isinstance(metrics, MetricSet) else MetricSet(_members(metrics))


def metric_set(*metrics: Metric | MetricSet, **options: Any) -> MetricSet:
    """Combine metrics, for resampling and tuning or to call on a frame as one.

    Options such as `event=` go to the members that take them and have not set them. Twins are
    named after what sets them apart (`f_meas_beta_2`), unless they have a `name=`. When a set mixes
    class and probability metrics, the predicted class is given as `estimate=`.

    >>> scores = metric_set(accuracy, sens, roc_auc, event="Class1")
    >>> found = scores(datasets.two_class_example(), "truth", "Class1", estimate="predicted")
    >>> found[".estimate"].round(3).to_list()
    [0.838, 0.88, 0.939]
    """
    combined = as_metric_set(metrics)
    for name in options:
        if name in ("by", "case_weights"):
            raise ArgumentError(f"metric_set() takes {name}= when it is called on a frame.")
    combined.check_options(options)
    return combined.with_options(**options)


DEFAULT_METRICS: dict[str, MetricSet] = {
    "regression": metric_set(rmse, rsq),
    "classification": metric_set(accuracy, roc_auc, brier_class),
    CENSORED.name: metric_set(concordance_survival),
    CLUSTERING.name: metric_set(silhouette_avg, sse_within_total, sse_total),
    DENSITY.name: metric_set(log_loss_density),
}
# The defaults of a mode when a run is given an option that its usual defaults do not take.
_DEFAULTS_WITH = {(CENSORED.name, "eval_time"): metric_set(brier_survival)}


def metrics_for(task: Task, given: MetricSet | None, **options: Any) -> MetricSet:
    """The metrics of a run, or else the mode's, with the options that the run has set for them."""
    mode = task.mode.name
    metrics = given or DEFAULT_METRICS[mode]
    for name, value in options.items():
        if value is not None:
            metrics = metrics if given else _DEFAULTS_WITH.get((mode, name), metrics)
            if name in metrics.option_names():
                metrics = metrics.configured({name: value})
            else:
                warn(f"{name}= has no effect, because nothing in {metrics!r} takes it.")
    return metrics
