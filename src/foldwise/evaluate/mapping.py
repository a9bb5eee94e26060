"""`map_splits`: any function over a split list, as a tidy frame."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl
from attrs import frozen

from foldwise.core.errors import ArgumentError, warn
from foldwise.core.frames import as_frame, is_frame, series_of
from foldwise.core.verbs import Subject, verb
from foldwise.evaluate.cells import Cell, Emit, Note, Watch
from foldwise.evaluate.control import Control
from foldwise.evaluate.listening import listening
from foldwise.evaluate.partial import keeping_partial
from foldwise.evaluate.running.budget import ON_WORKER
from foldwise.evaluate.running.dispatch import dispatch
from foldwise.evaluate.running.progress import counting
from foldwise.evaluate.running.work import Unit, Work
from foldwise.evaluate.verdict import with_trace
from foldwise.splits.split import Resamples, Split, as_resamples
from foldwise.workflows.workflow import Workflow

__all__ = ["map_splits"]


def _is_splits(value: object) -> bool:
    listed = isinstance(value, list | tuple) and bool(value) and isinstance(value[0], Split)
    return listed or isinstance(value, Resamples | Split)


_SPLITS: Subject[Sequence[Split] | Split, Resamples] = Subject(
    "a list of splits", _is_splits, lambda splits: as_resamples(splits, "map_splits()")
)


@frozen(eq=False)
class _Splits:
    """Known by identity, where splits would compare their whole frame."""

    resamples: Resamples


class _Mapping(Work):
    """A cell for each split, with the function's value as its extract."""

    data: _Splits

    def __init__(self, data: _Splits, fn: Callable[[Split], Any]) -> None:
        self.data, self.fn = data, fn

    @property
    def frame(self) -> pl.DataFrame:
        return self.data.resamples.data

    def batch(self, workers: Any) -> Callable[[_Splits], Work]:
        return functools.partial(_Mapping, fn=self.fn)

    def run(self, unit: Unit, emit: Emit, watch: Watch) -> None:
        watch("fn", lambda: [(0, Workflow())])
        split, heard = self.data.resamples[unit.split], list[str]()
        if not ON_WORKER.get():
            emit(Cell(unit.split, 0, extract=self.fn(split)))
            return
        try:
            with listening(heard):
                value = self.fn(split)
        except Exception as error:
            emit(Cell(unit.split, 0, notes=(Note.of_error(error, "fn"),), error=error))
        else:
            notes = tuple(Note("warning", "fn", text) for text in heard)
            emit(Cell(unit.split, 0, notes=notes, extract=value))


@verb(_SPLITS)
def map_splits(
    resamples: Resamples,
    fn: Callable[[Split], Any],
    *,
    workers: Any = "auto",
    progress: bool | None = None,
) -> pl.DataFrame:
    """Call `fn` on each split, and gather what it returns after an `id` column.

    A scalar becomes the column `value`, a dict becomes columns, and a frame becomes rows. Other
    values, such as prepped recipes and fits, are kept in `Object` columns. `workers` and
    `progress` are those of `fit_resamples`. An error in `fn` is raised, and Ctrl-C keeps the rows
    that had finished in its `.partial`.

    >>> folds = vfold_cv(datasets.mtcars(), v=2)
    >>> map_splits(folds, lambda split: analysis(split).height).rows()
    [('Fold1', 16), ('Fold2', 16)]
    """
    control, cells = Control(workers=workers), dict[int, Cell]()
    units = [Unit(split, ((0,),)) for split in range(len(resamples))]

    def keep(cell: Cell) -> None:
        if (error := cell.error) is not None:
            error.add_note(f"This happened in {resamples[cell.split].id}.")
            raise with_trace(error, cell.notes[-1].trace)
        cells[cell.split] = cell
        advance()

    def so_far() -> pl.DataFrame:
        done = sorted(cells)
        return _gathered([resamples[i].id for i in done], [cells[i].extract for i in done])

    with keeping_partial(so_far), counting(len(units), progress) as advance:
        dispatch(_Mapping(_Splits(resamples), fn), units, control, keep)
    for text in dict.fromkeys(note.text for i in sorted(cells) for note in cells[i].notes):
        warn(text)
    return so_far()


def _gathered(ids: Sequence[str], values: Sequence[Any]) -> pl.DataFrame:
    if values and all(is_frame(value) for value in values):
        frames = [as_frame(value) for value in values]
        body = pl.concat(frames, how="diagonal_relaxed").get_columns()
        ids = [id for id, frame in zip(ids, frames, strict=True) for _ in range(frame.height)]
    elif all(isinstance(value, Mapping) for value in values):
        names = dict.fromkeys(name for value in values for name in value)
        body = [series_of(str(name), [value.get(name) for value in values]) for name in names]
    else:
        body = [series_of("value", values)]
    if any(column.name == "id" for column in body):
        raise ArgumentError(
            "map_splits() adds the column `id`, but `fn` returned one too. Rename it."
        )
    return pl.DataFrame([pl.Series("id", ids, pl.String), *body])
