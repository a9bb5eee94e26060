"""Predicting altered copies of rows, many at a time, in terms of the original columns."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.compose.adjusting import decides_class
from foldwise.core.errors import ArgumentError, DataError, FoldwiseError, SpecError
from foldwise.core.frames import check_columns, positions
from foldwise.core.modes import Request
from foldwise.core.protocols import Model
from foldwise.core.rows import Rows
from foldwise.core.supervised import CLASS
from foldwise.core.table import Column, Table
from foldwise.core.values import Array, Floats, Ints
from foldwise.evaluate.listening import listening
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.workflow import Workflow

# Enough for an engine's cost per call not to matter, and few enough to stay near the cache.
_VALUES_IN_A_BATCH = 600_000
EvalTime = float | Sequence[float] | None


@frozen(eq=False)
class Probe:
    """A fitted workflow and rows to ask it about, read once. `inputs` are the columns it needs."""

    fitted: FittedWorkflow
    rows: Rows
    inputs: tuple[str, ...]
    where: str

    @classmethod
    def of(cls, fitted: FittedWorkflow, frame: pl.DataFrame, where: str) -> Probe:
        if frame.is_empty():
            raise DataError(f"{where} got no rows.")
        rows = fitted.new_rows(frame, where)
        inputs = (n for n in rows.table.names if n not in rows.roles or _needs(fitted, rows, n))
        return cls(fitted, rows, tuple(inputs), where)

    def features(self, chosen: str | Sequence[str] | None) -> list[str]:
        """The inputs, or those of them that were asked for."""
        names = self.inputs if chosen is None else [chosen] if isinstance(chosen, str) else chosen
        if chosen is not None and not names:
            raise ArgumentError(f"{self.where} needs at least one name in `features`.")
        check_columns(self.inputs, names, f"{self.where}, among the predictors,")
        return list(dict.fromkeys(names))

    def batches(self, count: int, height: int) -> Iterator[range]:
        """Group `count` copies of `height` rows. A lag would reach from one copy into the next."""
        size = _VALUES_IN_A_BATCH // (height * max(len(self.rows.table.columns), 1))
        size = 1 if lags(self.fitted.workflow) else max(size, 1)
        return (range(start, min(start + size, count)) for start in range(0, count, size))

    def column(self, name: str, index: Ints) -> Column:
        return self.rows.table.select([name]).take(index)[name]

    def predict(self, index: Ints, changed: Mapping[str, Column], request: Request) -> Array:
        """Predict the rows at `index`, with some columns replaced."""
        rows = self.rows.with_table(self.rows.table.drop(changed)).take(index)
        table = Table({**rows.table.columns, **changed}, len(index), self.rows.table.dtypes)
        if changed and request == CLASS and decides_class(self.fitted.workflow):
            # Equalized odds reads its groups from the user's frame, so that must change too.
            source = rows.source[positions(index)].with_columns(table.to_frame(list(changed)))
            rows = rows.but(source=source, origin=np.arange(len(index)))
        return self.fitted.predict(rows.with_table(table), request)


def _needs(fitted: FittedWorkflow, rows: Rows, name: str) -> bool:
    """Do steps make predictors of this column, as of a date that has the role "time"?"""
    first = rows.take(np.zeros(1, np.int64))
    try:
        with listening([]):
            fitted.predict(first.with_table(first.table.drop([name])), fitted.usual_requests()[0])
    except FoldwiseError:
        return True
    return False


def lags(model: Model) -> bool:
    own = isinstance(model, Workflow) and any(s.operation == "lag" for s in model.recipe.steps)
    return own or any(map(lags, model.members()))


@frozen(eq=False)
class Target:
    """The numbers that are explained: some columns of one type of prediction, with their names."""

    request: Request
    kept: list[int]
    names: list[str]

    @classmethod
    def of(cls, probe: Probe, type: str | None, eval_time: EvalTime) -> Target:
        """By default the prediction, the event's probability, or else that of each class."""
        task = probe.fitted.task
        if eval_time is not None or type == "survival":
            request = task.mode.request(type or "survival", {"eval_time": eval_time})
            names = [f".pred_survival_{time:g}" for time in request.options["eval_time"]]
            return cls(request, list(range(len(names))), names)
        request = task.mode.request(type or ("prob" if task.levels else None))
        first = probe.predict(np.zeros(1, np.int64), {}, request)
        columns = task.columns(request, first)
        if not all(column.dtype.is_float() for column in columns):
            raise SpecError(
                f"{probe.where} explains numbers, not predictions of type {request.type!r}."
            )
        only_event = request.type == "prob" and len(columns) == 2 and task.event is not None
        kept = [task.event or 0] if only_event else list(range(len(columns)))
        return cls(request, kept, [columns[j].name for j in kept])

    def of_predictions(self, predictions: Array) -> Floats:
        """An array of (rows, targets)."""
        return np.asarray(predictions.reshape(len(predictions), -1)[:, self.kept], np.float64)
