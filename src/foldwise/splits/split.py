"""A split, and a list of them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np
import polars as pl
from attrs import astuple, evolve, field, fields, frozen

from foldwise.core.display import PrintsAsTable, numbered
from foldwise.core.errors import ArgumentError, SpecError, counted, suggest
from foldwise.core.frames import positions
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.core.values import Array, Frozen, Ints, read_only, value_key
from foldwise.core.verbs import verb

__all__ = ["Resamples", "Split", "analysis", "assessment", "testing", "training"]


APPARENT = "Apparent"

# A window of rows is kept as a range, so that thousands of long windows take no room.
Side = Ints | range | None


def _shared(values: Any, dtype: Any = None) -> Any:
    """An array that nobody can change. One that is so already is shared, not copied."""
    sealed = isinstance(values, np.ndarray) and not values.flags.writeable and values.base is None
    return values if values is None or sealed else read_only(values, dtype)


def _side(values: Any) -> Side:
    return values if isinstance(values, range) else _shared(values, np.int64)


def _content(values: Array | range | None) -> bytes | range | None:
    return values.tobytes() if isinstance(values, np.ndarray) else values


@frozen(repr=False)
class Split(Frozen):
    """Row positions in one shared frame: those to learn from, and those held out.

    One side may be None, which means all the other rows. `groups` and `time` have an entry for
    each row of the frame, and `origin` says which rows of the frame are copies of each other:
    these are what internal splits must respect. `inside` makes the inner splits of a nested one.
    """

    _data: pl.DataFrame = field(eq=value_key)
    _analysis: Side = field(converter=_side, eq=_content)
    _assessment: Side = field(default=None, converter=_side, eq=_content)
    id: str = "Resample1"
    groups: Ints | None = field(default=None, converter=_shared, eq=_content)
    time: Array | None = field(default=None, converter=_shared, eq=_content)
    origin: Ints | None = field(default=None, converter=_shared, eq=_content)
    inside: Callable[..., Any] | None = None

    @property
    def data(self) -> pl.DataFrame:
        return self._data.clone()

    @property
    def analysis_rows(self) -> Ints:
        return self._rows(self._analysis, self._assessment)

    @property
    def assessment_rows(self) -> Ints:
        return self._rows(self._assessment, self._analysis)

    @property
    def sizes(self) -> tuple[int, int]:
        """How many analysis rows and assessment rows there are."""
        analysis, assessment = self._analysis, self._assessment
        if analysis is None and assessment is not None:
            return self._data.height - len(assessment), len(assessment)
        learned = self.analysis_rows if analysis is None else analysis
        return len(learned), len(self.assessment_rows if assessment is None else assessment)

    def _rows(self, side: Side, other: Side) -> Ints:
        if isinstance(side, range):
            return np.arange(side.start, side.stop, side.step)
        if side is not None:
            return side
        if other is None or not len(other):
            return np.arange(self._data.height)
        taken = np.zeros(self._data.height, dtype=bool)
        taken[self._rows(other, None)] = True
        return (~taken).nonzero()[0]

    def sides(self) -> dict[str, Ints]:
        """The rows of each side, by the name that `tidy` gives it."""
        return {"Analysis": self.analysis_rows, "Assessment": self.assessment_rows}

    def alone(self, where: str) -> Resamples:
        """This split, where a list of them is asked for."""
        return Resamples((self,), "initial_split", "A single split")

    def cuts(self, groups: Ints) -> bool:
        """Has some group rows on both sides?"""
        return bool(np.isin(groups[self.assessment_rows], groups[self.analysis_rows]).any())

    def shares_data_with(self, other: Split) -> bool:
        return self._data is other._data or self._data.equals(other._data)

    def all_rows(self, table: Table, **facts: Any) -> Rows:
        """Every row of the frame, with what this split knows of copies, groups and time."""
        rows = Rows.of(self._data, table, groups=self.groups, time=self.time, **facts)
        return rows if self.origin is None else evolve(rows, origin=self.origin)

    @property
    def inner_resamples(self) -> Resamples:
        """The inner splits of a nested split, over its analysis rows."""
        from foldwise.splits.internal import inner_resamples

        if self.inside is None:
            raise SpecError("This split is not nested. Make it with nested_cv(outside=, inside=).")
        return inner_resamples(self, self.inside)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (type(self), astuple(self, recurse=False))

    def __repr__(self) -> str:
        sizes = *self.sizes, self._data.height
        return f"<Split {self.id}: {sizes[0]} analysis, {sizes[1]} assessment, of {sizes[2]} rows>"


def _restored(kind: type[Split], values: tuple[Any, ...]) -> Split:
    """Unpickle without copies, so that arrays stay shared among splits, and read-only."""
    split = object.__new__(kind)
    for attribute, value in zip(fields(kind), values, strict=True):
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        object.__setattr__(split, attribute.name, value)
    return split


@frozen(repr=False)
class Resamples(PrintsAsTable, Sequence[Split]):
    """A sequence of splits over one frame. Index it by position, by slice or by id.

    `scheme` is the name of the function that made it, and `title` says so in words.
    """

    splits: tuple[Split, ...]
    scheme: str = "manual_rset"
    title: str = "Manual resampling"

    @property
    def data(self) -> pl.DataFrame:
        return self.splits[0]._data.clone()

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(split.id for split in self.splits)

    def __len__(self) -> int:
        return len(self.splits)

    def __iter__(self) -> Iterator[Split]:
        return iter(self.splits)

    @overload
    def __getitem__(self, key: int | str) -> Split: ...
    @overload
    def __getitem__(self, key: slice) -> Resamples: ...
    def __getitem__(self, key: int | str | slice) -> Split | Resamples:
        if isinstance(key, slice):
            if not self.splits[key]:
                raise ArgumentError(f"That slice has none of the {counted(len(self), 'split')}.")
            return evolve(self, splits=self.splits[key])
        if not isinstance(key, str):
            return self.splits[key]
        if key not in self.ids:
            raise ArgumentError(f"There is no split {key!r}. {suggest(key, self.ids)}")
        return self.splits[self.ids.index(key)]

    def _display(self) -> tuple[str, pl.DataFrame]:
        rows = [(split.id, *split.sizes) for split in self]
        sizes = pl.DataFrame(rows, ["id", "analysis", "assessment"], orient="row")
        return f"{self.title} ({counted(len(self), 'split')})", sizes


def as_resamples(resamples: Any, where: str) -> Resamples:
    """A single split, or a plain list of splits, serves wherever a split list does."""
    if isinstance(resamples, Split):
        return resamples.alone(where)
    splits = list(resamples) if isinstance(resamples, Resamples | list | tuple) else []
    if not splits or not all(isinstance(split, Split) for split in splits):
        raise ArgumentError(
            f"{where} needs at least one split, but got a {type(resamples).__name__}. "
            "Make splits from a frame, as in vfold_cv(data, v=10)."
        )
    if isinstance(resamples, Resamples):
        return resamples
    if not all(split.shares_data_with(splits[0]) for split in splits):
        raise ArgumentError(f"{where} needs splits of one frame, but these are of different ones.")
    if len({split.id for split in splits}) < len(splits):
        # The in-sample split must keep its label, or it would be averaged with the others.
        labelled = [split for split in splits if split.id == APPARENT][:1]
        others = [split for split in splits if split.id != APPARENT]
        ids = numbered("Resample", len(others))
        splits = [*(evolve(split, id=id) for split, id in zip(others, ids, strict=True)), *labelled]
    return Resamples(tuple(splits))


def same_rows(frame: pl.DataFrame, original: pl.DataFrame) -> bool:
    """Are these the same rows in the same order? Columns may have been added, dropped or cast."""
    schema = original.schema
    return frame.height == original.height and all(
        column.equals(original.get_column(column.name))
        for column in frame
        if schema.get(column.name) == column.dtype and column.dtype != pl.Object
    )


@verb(Split)
def analysis(split: Split) -> pl.DataFrame:
    """The rows of a split that are learned from.

    >>> analysis(vfold_cv(datasets.mtcars(), v=4)[0]).height
    24
    """
    return split.data[positions(split.analysis_rows)]


@verb(Split)
def assessment(split: Split) -> pl.DataFrame:
    """The rows of a split that are held out.

    >>> assessment(vfold_cv(datasets.mtcars(), v=4)[0]).height
    8
    """
    return split.data[positions(split.assessment_rows)]


@verb(Split)
def training(split: Split) -> pl.DataFrame:
    """The training rows of an initial split.

    >>> (datasets.mtcars() >> initial_split() >> training()).height
    24
    """
    return analysis(split)


@verb(Split)
def testing(split: Split) -> pl.DataFrame:
    """The test rows of an initial split.

    >>> (datasets.mtcars() >> initial_split() >> testing()).height
    8
    """
    return assessment(split)


# pytest would collect this verb, by its name, from any test file that imports it.
testing.__test__ = False  # type: ignore[attr-defined]
