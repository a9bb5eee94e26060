"""A user's two functions: what they are given, and how their answers are read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import field, frozen

from foldwise.core.checks import declared_signature
from foldwise.core.errors import DataError, SpecError, counted, listed
from foldwise.core.frames import as_frame, as_series, is_frame
from foldwise.core.modes import Request
from foldwise.core.supervised import class_codes
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, Ints
from foldwise.models.engine import Design, EngineFit, Settings

_WHERE = "The predict function of custom_model()"
_ROUNDING = 1e-4


def named_parameters(function: Callable[..., Any]) -> list[str]:
    parameters = declared_signature(function).parameters.values()
    return [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _frame(x: Table) -> pl.DataFrame:
    return x.cached("frame", lambda: x.to_frame(enums=True)).clone()


def _as_columns(answer: Any, height: int) -> list[pl.Series]:
    """Whatever was returned, as columns of the right length. Those of a matrix have no name."""
    if is_frame(answer):
        columns = as_frame(answer).get_columns()
    elif isinstance(answer, Mapping):
        columns = [_as_columns(answer[name], height)[0].alias(str(name)) for name in answer]
    elif isinstance(answer, pl.Series):
        columns = [answer.alias("")]
    elif np.ndim(answer) in (1, 2):
        parts = [answer] if np.ndim(answer) == 1 else np.asarray(answer).T
        columns = [as_series(part) for part in parts]
    else:
        columns = []
    if not columns or len(columns[0]) != height:
        got = counted(len(columns[0]), "value") if columns else f"a {type(answer).__name__}"
        raise DataError(
            f"{_WHERE} must return one prediction for each of {counted(height, 'row')}, "
            f"but returned {got}."
        )
    return columns


def _numbers(column: pl.Series) -> Floats:
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise DataError(f"{_WHERE} must return numbers here, but returned {column.dtype}.")
    return column.cast(pl.Float64).to_numpy(writable=True)


@frozen(eq=False)
class FunctionsFit(EngineFit):
    """`trained` are the classes of the training rows, among all the `levels`.

    Only an answer shows whether the function gives probabilities, and `_gave` remembers that.
    """

    model: Any
    function: Callable[..., Any]
    levels: tuple[Any, ...]
    trained: tuple[Any, ...]
    _gave: set[str] = field(factory=set, init=False)

    def predict(self, x: Table, request: Request) -> Array:
        if not x.height:
            return np.empty((0, len(self.levels)) if self.levels else 0)
        if self.levels:
            if (probabilities := self._answer(x)[1]) is None:
                raise SpecError(
                    f"{_WHERE} returns classes, but probabilities were asked for. Return a column "
                    "for each class, or ask for classes alone, as with metric_set(accuracy)."
                )
            return probabilities
        columns = _as_columns(self.function(self.model, _frame(x)), x.height)
        if len(columns) > 1:
            raise DataError(f"{_WHERE} must return one column, but returned {len(columns)}.")
        return _numbers(columns[0])

    def classify(self, x: Table) -> Ints:
        return self._answer(x)[0] if x.height else np.empty(0, np.intp)

    def _answer(self, x: Table) -> tuple[Ints, Floats | None]:
        return x.cached(self, lambda: self._read(x), slot="custom answer")

    def _read(self, x: Table) -> tuple[Ints, Floats | None]:
        columns = _as_columns(self.function(self.model, _frame(x)), x.height)
        if len(columns) == 1:
            return self._codes(columns[0]), None
        probabilities = self._probabilities([c for c in columns if c.name != ".pred_class"])
        self._gave.add("prob")
        decided = [self._codes(column) for column in columns if column.name == ".pred_class"]
        return decided[0] if decided else np.argmax(probabilities, axis=1), probabilities

    def _codes(self, labels: pl.Series) -> Ints:
        codes = class_codes(Table.from_frame(labels.to_frame("class")), "class", self.levels)
        if (codes < 0).any():
            unknown = labels.filter(codes < 0).unique(maintain_order=True).head(4)
            raise DataError(
                f"{_WHERE} returned {listed(unknown)}, but the classes are {listed(self.levels)}. "
                "Return classes, or probabilities with a column for each class."
            )
        return codes

    def _probabilities(self, columns: Sequence[pl.Series]) -> Floats:
        names = [column.name for column in columns]
        if not any(names):
            ordered = self.levels if len(columns) == len(self.levels) else self.trained
            names = [str(level) for level in getattr(self.model, "classes_", ordered)]
        places = {f".pred_{level}": i for i, level in enumerate(self.levels)}
        places |= {str(level): i for i, level in enumerate(self.levels)}
        if len(names) != len(columns) or not set(names) <= set(places):
            got = listed(names) if columns[0].name else counted(len(columns), "column")
            raise DataError(
                f"{_WHERE} must return a column of probabilities for each of "
                f"{listed(self.levels)}, but returned {got}."
            )
        probabilities = np.zeros((len(columns[0]), len(self.levels)))
        for name, column in zip(names, columns, strict=True):
            probabilities[:, places[name]] = _numbers(column)
        proper = (abs(probabilities.sum(axis=1) - 1) < _ROUNDING) & (probabilities >= 0).all(axis=1)
        if not proper.all():
            raise DataError(
                f"{_WHERE} must return probabilities that are at least 0 and sum to 1, "
                f"but one row has {probabilities[np.argmin(proper)].tolist()}."
            )
        return probabilities

    def is_free(self, type: str) -> bool:
        return self.answers(type) and (type != "prob" or type in self._gave)

    def engine_fit(self) -> Any:
        return self.model


def fit_functions(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    rows = design.rows
    for settings in candidates:
        args = dict(settings.args)
        fit, predict = args.pop("fit"), args.pop("predict")
        weights = None if rows.weights is None else pl.Series("case_weights", rows.weights.copy())
        offered = {"seed": design.seed, "case_weights": weights}
        wanted = {name: offered[name] for name in named_parameters(fit) if name in offered}
        model = fit(_frame(design.x), rows.table.series(rows.task.outcomes[0]), **wanted | args)
        yield FunctionsFit(model, predict, rows.task.levels, design.classes)
