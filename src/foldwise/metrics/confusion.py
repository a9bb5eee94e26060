"""The confusion matrix."""

from typing import Any

import numpy as np
import polars as pl
from attrs import field, frozen

from foldwise.core.display import PrintsAsTable
from foldwise.core.frames import series_of
from foldwise.core.generics import tidy
from foldwise.core.picking import ColumnNames, Source
from foldwise.core.supervised import class_series
from foldwise.core.values import Args, Array, read_only, value_key
from foldwise.core.verbs import SOURCE, verb
from foldwise.metrics import classes
from foldwise.metrics.class_kinds import CLASSES
from foldwise.metrics.rows import Scored, Selection, by_group, read_frame
from foldwise.metrics.sets import metric_set

__all__ = ["conf_mat"]

_SUMMARY = metric_set(
    *(classes.accuracy, classes.kap, classes.sens, classes.spec, classes.ppv, classes.npv),
    *(classes.mcc, classes.j_index, classes.bal_accuracy, classes.detection_prevalence),
    *(classes.precision, classes.recall, classes.f_meas),
)


@frozen(repr=False)
class ConfusionMatrix(PrintsAsTable):
    """`table` has a row for each predicted class and a column for each true one, as `levels`."""

    levels: tuple[Any, ...]
    table: Array = field(converter=read_only, eq=value_key)

    def __reduce__(self) -> tuple[Any, ...]:
        return ConfusionMatrix, (self.levels, self.table)

    def tidy(self) -> pl.DataFrame:
        """A row for each cell: the predictions for the first true class, then for the next."""
        truth, prediction = np.divmod(np.arange(self.table.size), len(self.levels))
        names = [f"cell_{p + 1}_{t + 1}" for p, t in zip(prediction, truth, strict=True)]
        return pl.DataFrame(
            [
                pl.Series("name", names),
                class_series("truth", truth, self.levels),
                class_series("prediction", prediction, self.levels),
                pl.Series("value", self.table.T.flatten()),
            ]
        )

    def summary(self, **options: Any) -> pl.DataFrame:
        """The usual class metrics, with their `event`, `estimator`, `beta`, `prevalence`."""
        return _SUMMARY(self.tidy(), "truth", "prediction", case_weights="value", **options)

    def _display(self) -> tuple[str, pl.DataFrame]:
        names = [str(level) for level in self.levels]
        counts = (pl.Series(n, column) for n, column in zip(names, self.table.T, strict=True))
        heading = "Confusion matrix: predictions in rows, truth in columns"
        return heading, pl.DataFrame([pl.Series("Prediction \\ Truth", names), *counts])


def _matrix(rows: Scored) -> ConfusionMatrix:
    table = classes.confusion(rows.truth, rows.estimate[np.newaxis])[0].T
    whole = rows.truth.weights is None
    return ConfusionMatrix(rows.truth.task.levels, table.astype(np.int64) if whole else table)


def _in_a_frame(rows: Scored) -> pl.DataFrame:
    return series_of("conf_mat", [_matrix(rows)]).to_frame()


@verb(SOURCE)
def conf_mat(
    data: Source,
    truth: str,
    estimate: str | None = None,
    *,
    case_weights: str | None = None,
    by: ColumnNames | None = None,
    na_rm: bool | None = None,
) -> Any:
    """Count the rows by predicted and true class.

    `tidy()` gives the counts as a frame, and the method `summary()` the usual class metrics. With
    `by=` the result is a frame that holds one matrix for each group, under `conf_mat`.

    >>> counts = conf_mat(datasets.two_class_example(), "truth", "predicted")
    >>> counts.table.tolist()
    [[227, 50], [31, 192]]
    >>> counts.summary(event="Class1").row(0)
    ('accuracy', 'binary', 0.838)
    """
    where = "conf_mat()"
    selection = Selection(truth, (), estimate, case_weights)
    rows = read_frame(CLASSES, data, selection, Args({"na_rm": na_rm}), where)
    return _matrix(rows) if by is None else by_group(_in_a_frame, rows, data, by, where)


@tidy.register(ConfusionMatrix)
def _tidy_matrix(x: ConfusionMatrix) -> pl.DataFrame:
    return x.tidy()
