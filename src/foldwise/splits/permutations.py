"""Permutation samples, for the null distribution of a statistic."""

from typing import Any

import polars as pl
from attrs import evolve, frozen

from foldwise.core.checks import Count
from foldwise.core.display import numbered
from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.picking import ColumnNames, columns_named
from foldwise.core.rows import Rows
from foldwise.core.seeds import derive_seed, generator
from foldwise.core.table import Table
from foldwise.core.values import Ints
from foldwise.core.verbs import KEPT_FRAME, verb
from foldwise.splits.split import APPARENT, Resamples, Split

__all__ = ["permutations"]


@frozen(repr=False)
class Permuted(Split):
    """Every row, with the columns `permuted` shuffled together. The order is redrawn on demand."""

    permuted: tuple[str, ...] = ()
    stream: int = 0

    @property
    def data(self) -> pl.DataFrame:
        shuffled = self._data[generator(self.stream).permutation(self._data.height)]
        return self._data.with_columns(map(shuffled.get_column, self.permuted))

    @property
    def assessment_rows(self) -> Ints:
        raise SpecError(
            "A permutation holds out no rows, so nothing can be scored on it. Compute a statistic "
            "of analysis(split) with map_splits(), or resample that frame."
        )

    @property
    def sizes(self) -> tuple[int, int]:
        return self._data.height, 0

    def sides(self) -> dict[str, Ints]:
        return {"Analysis": self.analysis_rows}

    def all_rows(self, table: Table, **facts: Any) -> Rows:
        # The table may have been read from the frame that all the splits share.
        data = self.data
        shuffled = Table.from_frame(data, [name for name in self.permuted if name in table])
        return evolve(super().all_rows(table.merge(shuffled), **facts), source=data)


@verb(KEPT_FRAME)
def permutations(
    data: pl.DataFrame,
    permute: ColumnNames,
    times: Count = 25,
    apparent: bool = False,
    *,
    seed: int = 0,
) -> Resamples:
    """Copies of the data in which the `permute` columns are shuffled together against the others.

    Read each with `analysis`. No rows are held out, so `assessment`, and scoring a model on these
    splits, are errors. `apparent=True` adds the data as it is, under the id "Apparent".

    >>> cars = datasets.mtcars()
    >>> shuffled = analysis(permutations(cars, "mpg", times=3)[0])
    >>> shuffled["wt"].equals(cars["wt"]), shuffled["mpg"].equals(cars["mpg"])
    (True, False)
    """
    columns = columns_named(data, permute, "permutations()'s `permute`")
    names = tuple(dict.fromkeys(column.name for column in columns))
    if not 0 < len(names) < data.width:
        raise ArgumentError(
            f"permutations() needs to shuffle some columns against the others, but `permute` "
            f"picks {len(names)} of {data.width}."
        )
    everything, nothing = range(data.height), range(0)
    splits = [
        Permuted(data, everything, nothing, id, permuted=names, stream=derive_seed(seed, "perm", i))
        for i, id in enumerate(numbered("Permutations", times))
    ]
    if apparent:
        splits.append(Permuted(data, everything, nothing, APPARENT))
    return Resamples(tuple(splits), "permutations", "Permutation sampling")
