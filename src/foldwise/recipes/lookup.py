"""Numbers for levels, looked up in a table."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from foldwise.core.encoding import as_nominal
from foldwise.core.table import Table
from foldwise.core.values import Floats, read_only
from foldwise.recipes.learned import Derived, Made


@frozen(eq=False)
class Lookup:
    """`values` has a row for each of `names`, and a column for each level. Two more columns, at
    the end, answer for the codes `UNSEEN` and `MISSING`."""

    levels: tuple[str, ...]
    names: tuple[str, ...]
    values: Floats

    @classmethod
    def of(
        cls, levels: tuple[str, ...], names: Sequence[str], known: Any, unseen: Any, missing: Any
    ) -> Lookup:
        values = np.empty((len(names), len(levels) + 2))
        values[:, :-2], values[:, -2], values[:, -1] = known, unseen, missing
        return cls(levels, tuple(names), read_only(values))

    def columns(self, table: Table, name: str) -> Made:
        codes = as_nominal(table, name).codes_for(self.levels)
        return zip(self.names, self.values.take(codes, axis=1), strict=True)


def look_up(lookups: Mapping[str, Lookup], table: Table) -> Made:
    for name, lookup in lookups.items():
        yield from lookup.columns(table, name)


def looked_up(lookups: Mapping[str, Lookup], about: Mapping[str, Any] | None = None) -> Derived:
    return Derived(tuple(lookups), functools.partial(look_up, lookups), about=about)
