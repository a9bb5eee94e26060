"""What every metric is: a value that scores frames, vectors and the loop's stacked predictions."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.errors import ArgumentError, DataError, listed, warn
from foldwise.core.frames import as_frame, as_series, is_frame, positions, series_of
from foldwise.core.modes import Task
from foldwise.core.picking import Source, columns_named
from foldwise.core.scoring import Direction, Measure, Scorer
from foldwise.core.values import Args, Floats
from foldwise.metrics.calls import ScoresFrames
from foldwise.metrics.class_kinds import UNNAMED
from foldwise.metrics.kinds import Kind
from foldwise.metrics.rows import Scored, Selection, groups, read_frame, read_rows


class Metric(ScoresFrames):
    """One measure of predictions, with its options."""

    __slots__ = ()

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @property
    @abstractmethod
    def direction(self) -> Direction: ...

    @property
    @abstractmethod
    def options(self) -> Args:
        """The options that were set."""

    @abstractmethod
    def scorers(self, task: Task, weighted: bool = False) -> tuple[Scorer, ...]:
        """Made ready for a task, or refused if it cannot score it.

        `weighted` says that the rows will have case weights, on which a default may depend.
        """

    @property
    def where(self) -> str:
        return f"{self.name}()"

    @property
    def vec(self) -> VectorMetric:
        """The same metric for lists, arrays and Series."""
        return VectorMetric(self)

    def read(self, frame: Source, selection: Selection) -> Scored:
        return read_frame(self.kind, frame, selection, self.options, self.where)

    def score_frame(self, frame: Source, selection: Selection) -> pl.DataFrame:
        return score_table([(self, self.read(frame, selection))], frame, selection, self.where)


@frozen
class _Result:
    measure: Measure
    group: int
    value: float
    count: int


def _value(scorer: Scorer, rows: Scored) -> float:
    if not len(rows.estimate):
        return np.nan
    return float(scorer.score(rows.truth, rows.estimate[np.newaxis])[0])


def _results(metric: Metric, rows: Scored, parts: Sequence[Scored]) -> Iterator[_Result]:
    metric = metric.configured(rows.options) if rows.options else metric
    for scorer in metric.scorers(rows.truth.task, rows.truth.weights is not None):
        for group, part in enumerate(parts):
            yield _Result(scorer.measure, group, _value(scorer, part), len(part.estimate))


def _warn_if_undefined(results: Sequence[_Result]) -> None:
    if names := dict.fromkeys(r.measure.name for r in results if np.isnan(r.value)):
        warn(
            f"{listed(names)} could not be computed on some or all of these rows, as happens when "
            "a class is absent or never predicted, or a column is constant. The value is missing."
        )


def describing_columns(measures: Sequence[Measure]) -> list[pl.Series]:
    """The columns that say what each number is."""
    labels = dict.fromkeys(label for measure in measures for label in measure.labels)
    return [
        pl.Series(".metric", [measure.name for measure in measures]),
        pl.Series(".estimator", [measure.estimator for measure in measures]),
        *(series_of(label, [m.labels.get(label) for m in measures]) for label in labels),
    ]


def measure_columns(measures: Sequence[Measure], values: Floats) -> list[pl.Series]:
    return [*describing_columns(measures), pl.Series(".estimate", values, nan_to_null=True)]


def score_table(
    readings: Sequence[tuple[Metric, Scored]],
    frame: Source,
    selection: Selection,
    where: str,
    *,
    counts: bool = False,
) -> pl.DataFrame:
    """The tidy result: a row for each metric and, within it, for each group."""
    by = columns_named(frame, selection.by, where)
    keys, members = groups(by) if by else (pl.DataFrame(), [])
    results = [
        result
        for metric, rows in readings
        for result in _results(metric, rows, [rows.take(i) for i in members] if by else [rows])
    ]
    _warn_if_undefined(results)
    columns = measure_columns([r.measure for r in results], np.array([r.value for r in results]))
    if counts:
        columns.append(pl.Series("n", [result.count for result in results]))
    if taken := [column.name for column in columns if column.name in keys.columns]:
        raise DataError(
            f"{where} cannot group by {listed(taken)}, a name in its result. Rename it."
        )
    owners = positions(np.array([result.group for result in results]))
    return pl.DataFrame([*(key[owners] for key in keys), *columns])


def _as_columns(values: Any, name: str, where: str) -> list[pl.Series]:
    """Columns keep their own names, which may say whose probabilities they are."""
    if is_frame(values):
        return as_frame(values).get_columns()
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise ArgumentError(
            f"{where} needs `{name}` to be a list, an array or a Series, but got {values!r}."
        )
    if isinstance(values, list | tuple) and values and np.ndim(values[0]) == 1:
        values = np.array(values, dtype=np.float64)
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return [as_series(column, UNNAMED) for column in values.T]
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        # Nothing keeps or changes it, so it needs no copy.
        return [pl.Series(name, values)]
    own = getattr(values, "name", None)
    return [as_series(values, name if own in (None, "") else str(own))]


class VectorMetric:
    """A metric for lists, arrays and Series: `rmse_vec(truth, estimate)` is a float."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self.__name__ = f"{metric.name}_vec"
        self.__doc__ = (
            f"`{metric.name}` of lists, arrays or Series, as a float: NaN if undefined.\n\n"
            "It takes that metric's options, and `case_weights` as a vector. Probabilities are\n"
            "the event's alone, a frame of named columns, or a matrix in the classes' order."
        )

    def __call__(
        self, truth: Any, estimate: Any, *, case_weights: Any = None, **options: Any
    ) -> float:
        where = f"{self.__name__}()"
        metric = self._metric.given(options)
        actual = _as_columns(truth, "truth", where)
        predicted = _as_columns(estimate, "estimate", where)
        weights = [] if case_weights is None else _as_columns(case_weights, "case_weights", where)
        if len(set(lengths := [len(c[0]) for c in (actual, predicted, weights) if c])) > 1:
            raise DataError(f"{where} needs vectors of one length, but got {listed(lengths)}.")
        rows = read_rows(
            metric.kind, pl.DataFrame(), actual, predicted, weights, metric.options, where
        )
        results = list(_results(metric, rows, [rows]))
        if len(results) > 1:
            raise ArgumentError(f"{where} would give several numbers. Call {metric.where} instead.")
        _warn_if_undefined(results)
        return results[0].value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VectorMetric) and self._metric == other._metric

    def __hash__(self) -> int:
        return hash(self._metric)

    def __repr__(self) -> str:
        return self.__name__
