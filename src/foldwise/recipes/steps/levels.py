"""Steps that pool, add and reorder the levels of nominal columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.checks import NonNegative
from foldwise.core.errors import DataError, suggest
from foldwise.core.nominal import MISSING, Nominal
from foldwise.core.protocols import Learned
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Ints, read_only
from foldwise.recipes.learned import terms_frame
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = ["step_novel", "step_other", "step_relevel", "step_unknown"]


@frozen(eq=False)
class Recoding:
    """A column's new levels. Any other goes to `rest`, or else stays, as a level never seen.

    Missing values go to `missing`, if that is given.
    """

    levels: tuple[str, ...]
    reserved: tuple[str, ...]
    rest: str | None = None
    missing: str | None = None
    source: tuple[str, ...] = ()
    usual: Ints | None = None

    @classmethod
    def adding(
        cls, level: str, kept: Sequence[str], column: Nominal, name: str, **targets: Any
    ) -> Recoding:
        """The `kept` levels, and a new one that is set aside."""
        if level in kept:
            raise DataError(
                f"It would add the level {level!r} to {name!r}, which has one of that name. "
                "Give the step another name for it."
            )
        reserved = (*(old for old in column.reserved if old in kept), level)
        return cls((*kept, level), reserved, **targets).ready_for(column)

    def __call__(self, column: Nominal) -> Nominal:
        levels, lookup = self.levels, self.usual
        if lookup is None or column.levels != self.source:
            if self.rest is None:
                levels = tuple(dict.fromkeys(levels + column.present()))
            lookup = self._lookup(column.levels, levels)
        return Nominal(lookup.take(column.codes), levels, True, self.reserved)

    def _lookup(self, old: tuple[str, ...], new: tuple[str, ...]) -> Ints:
        position: dict[str | None, int] = {level: i for i, level in enumerate(new)}
        rest, missing = position.get(self.rest, MISSING), position.get(self.missing, MISSING)
        return read_only([*(position.get(level, rest) for level in old), missing], np.int32)

    def ready_for(self, column: Nominal) -> Recoding:
        """With the work done for the training levels, which most batches have."""
        return evolve(self, source=column.levels, usual=self._lookup(column.levels, self.levels))


@frozen(eq=False)
class Recoded(Learned):
    """`about` holds the columns of `tidy`."""

    recodings: Mapping[str, Recoding]
    about: Mapping[str, Any]

    def apply(self, table: Table) -> Table:
        return table.replace({n: recode(table.nominal(n)) for n, recode in self.recodings.items()})

    def tidy(self) -> pl.DataFrame:
        return terms_frame(**self.about)


@step(threshold=Tune(0.0, 0.1, simpler="high"))
def step_other(
    train: Training, *terms: Term, threshold: NonNegative = 0.05, other: str = "other"
) -> Recoded:
    """Pool the levels that are rarer than `threshold`: a share, or from 1 up a count.

    Levels never seen join the pool. A column with no rare level is left as it is, and the
    commonest level always stays.

    >>> data = pl.DataFrame({"x": ["a", "a", "b", "c"]})
    >>> (recipe("~ x") >> step_other("x", threshold=2) >> prep(data) >> bake(None))["x"].to_list()
    ['a', 'a', 'other', 'other']
    """
    recodings, retained = {}, {}
    for name in train.nominal(terms):
        column = train.table.nominal(name)
        counts = train.cached(("counts", name), column.counts)
        sizes = counts if threshold >= 1 else counts / max(int(counts.sum()), 1)
        common = np.flatnonzero(sizes >= threshold).tolist()
        if len(counts) and not common:
            common = [int(counts.argmax())]
        retained[name] = kept = [column.levels[i] for i in common]
        if len(kept) < len(counts):
            recodings[name] = Recoding.adding(other, kept, column, name, rest=other)
    about = {
        "terms": [name for name, kept in retained.items() for _ in kept],
        "retained": [level for kept in retained.values() for level in kept],
    }
    return Recoded(recodings, about)


def _with_new_level(train: Training, terms: object, level: str, target: str) -> Recoded:
    columns = {name: train.table.nominal(name) for name in train.nominal(terms)}
    recodings = {
        name: Recoding.adding(level, column.levels, column, name, **{target: level})
        for name, column in columns.items()
    }
    return Recoded(recodings, {"terms": tuple(columns), "value": level})


@step()
def step_novel(train: Training, *terms: Term, new_level: str = "new") -> Recoded:
    """Give the levels that training never saw a level of their own.

    >>> prepped = recipe("~ x") >> step_novel("x") >> prep(pl.DataFrame({"x": ["a", "b"]}))
    >>> bake(prepped, pl.DataFrame({"x": ["b", "z"]}))["x"].to_list()
    ['b', 'new']
    """
    return _with_new_level(train, terms, new_level, "rest")


@step()
def step_unknown(train: Training, *terms: Term, new_level: str = "unknown") -> Recoded:
    """Give missing values a level of their own.

    >>> data = pl.DataFrame({"x": ["a", None]})
    >>> (recipe("~ x") >> step_unknown("x") >> prep(data) >> bake(None))["x"].to_list()
    ['a', 'unknown']
    """
    return _with_new_level(train, terms, new_level, "missing")


@step()
def step_relevel(train: Training, *terms: Term, ref_level: str) -> Recoded:
    """Put `ref_level` first, which makes it the level that `step_dummy` leaves out.

    >>> data = pl.DataFrame({"x": ["a", "b"]})
    >>> rec = recipe("~ x") >> step_relevel("x", ref_level="b") >> step_dummy("x")
    >>> (rec >> prep(data) >> bake(None)).columns
    ['x_a']
    """
    recodings = {}
    for name in train.nominal(terms):
        column = train.table.nominal(name)
        if ref_level not in column.levels:
            raise DataError(
                f"{name!r} has no level {ref_level!r}. {suggest(ref_level, column.levels)}"
            )
        levels = tuple(dict.fromkeys([ref_level, *column.levels]))
        recodings[name] = Recoding(levels, column.reserved)
    return Recoded(recodings, {"terms": tuple(recodings), "value": ref_level})
