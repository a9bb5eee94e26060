"""What a random scheme draws: rows or whole groups, each in a stratum."""

import functools

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.errors import DataError, counted
from foldwise.core.frames import column_of
from foldwise.core.values import Ints, read_only

# Numbers with so few values are classes: rsample's limit, and the one for an integer outcome.
_FEW_VALUES, _FEW_WHOLE_VALUES = 5, 10


def quoted_column(data: pl.DataFrame, name: str, where: str) -> pl.Series:
    """A column under its name in quotes, since Series methods would read `^a$` as a pattern."""
    return column_of(data, name, where).alias(repr(name))


def first_and_codes(labels: Ints) -> tuple[Ints, Ints]:
    """The first row with each label, in order of appearance, and each row's place among those."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse]


def dense_ranks(column: pl.Series) -> Ints:
    """Ranks from 1 with no gaps, equal for equal values. Missing values are 0."""
    if column.null_count() == column.len():
        return np.zeros(column.len(), dtype=np.int64)
    return column.rank("dense").fill_null(0).to_numpy().astype(np.int64)


def label_codes(column: pl.Series) -> Ints:
    """Labels as numbers in order of appearance, so that the column's type changes no split."""
    if isinstance(column.dtype, pl.String | pl.Categorical):
        # Hashing text is several times faster than sorting it.
        column = column.cast(pl.Enum(column.unique().drop_nulls().cast(pl.String)))
    if isinstance(column.dtype, pl.Enum | pl.Boolean):
        ranks: Ints = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy() + 1
    else:
        ranks = dense_ranks(column)
    first = np.full(ranks.max(initial=0) + 1, len(ranks))
    np.minimum.at(first, ranks, np.arange(len(ranks)))
    return np.asarray(np.argsort(np.argsort(first))[ranks])


def stratum_codes(column: pl.Series, breaks: int, pool: float) -> Ints:
    """Classes as they are, and numbers cut at quantiles. Missing values are one more stratum."""
    if column.dtype.is_temporal():
        column = column.to_physical()
    if column.dtype.is_numeric():
        values = column.drop_nulls().cast(pl.Float64).to_numpy()
        whole = np.array_equal(values, np.floor(values))
        if len(np.unique(values)) > (_FEW_WHOLE_VALUES if whole else _FEW_VALUES):
            # Cutting at the value below each of R's quantiles gives the same bins, even with inf.
            edges = np.quantile(values, np.arange(1, breaks) / breaks, method="lower")
            numbers = column.cast(pl.Float64).to_numpy()
            column = pl.Series(np.where(np.isnan(numbers), breaks, np.searchsorted(edges, numbers)))
    codes = label_codes(column)
    rare = np.bincount(codes) < pool * len(codes)
    return first_and_codes(np.where(rare[codes], -1, codes))[1] if rare.any() else codes


def stable_order(codes: Ints) -> Ints:
    """Positions sorted by code, ties in place. Narrow codes get numpy's radix sort."""
    return np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")


def in_blocks(values: Ints, sizes: Ints) -> list[Ints]:
    """Consecutive blocks of the given sizes, without the overhead of `np.split`."""
    ends = sizes.cumsum().tolist()
    return [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def members_of(chosen: Ints, members: Ints, sizes: Ints) -> Ints:
    """The rows of the chosen units, repeats included. `members` lists rows unit by unit."""
    taken = sizes[chosen]
    offsets = np.repeat(np.cumsum(sizes)[chosen] - np.cumsum(taken), taken)
    return np.asarray(members[offsets + np.arange(len(offsets))])


@frozen(eq=False)
class Units:
    """`groups` gives each row's unit, unless units are rows. `strata` gives each unit's stratum."""

    count: int
    strata: Ints | None
    groups: Ints | None
    where: str

    @classmethod
    def of(
        cls,
        data: pl.DataFrame,
        where: str,
        strata: str | None = None,
        breaks: int = 4,
        pool: float = 0.0,
        group: str | None = None,
    ) -> Units:
        column = None if strata is None else quoted_column(data, strata, f"{where}'s `strata`")
        groups, count = None, data.height
        if group is not None:
            groups = read_only(label_codes(quoted_column(data, group, f"{where}'s `group`")))
            count = int(groups.max(initial=-1)) + 1
            column = None if column is None else _one_for_each_group(column, groups, where)
        codes = None if column is None else stratum_codes(column, breaks, pool)
        return cls(count, codes, groups, where)

    @functools.cached_property
    def sizes(self) -> Ints:
        """How many rows each unit has."""
        if self.groups is None:
            return np.ones(self.count, dtype=np.int64)
        return np.bincount(self.groups)

    def __str__(self) -> str:
        return counted(self.count, "row" if self.groups is None else "group")

    def among(self, rows: Ints) -> Units:
        """The units of some of the rows, with the strata that they had among all."""
        kept, groups = rows, None
        if self.groups is not None:
            kept, groups = np.unique(self.groups[rows], return_inverse=True)
        strata = None if self.strata is None else first_and_codes(self.strata[kept])[1]
        return Units(len(kept), strata, groups, self.where)

    def require(self, least: int, advice: str = "") -> None:
        if self.count < least:
            raise DataError(
                f"{self.where} needs at least {least}, but the data has {self}. {advice}".strip()
            )

    def shuffled(self, rng: np.random.Generator) -> Ints:
        """Units in random order, stratum by stratum."""
        order = rng.permutation(self.count)
        return order if self.strata is None else order[stable_order(self.strata[order])]

    @functools.cached_property
    def stratum_sizes(self) -> Ints:
        return np.array([self.count]) if self.strata is None else np.bincount(self.strata)

    def by_stratum(self, rng: np.random.Generator) -> list[Ints]:
        """The shuffled units of each stratum."""
        return in_blocks(self.shuffled(rng), self.stratum_sizes)

    def for_rows(self, values: Ints) -> Ints:
        """From a value for each unit to one for each row."""
        return values if self.groups is None else values[self.groups]

    def described(self, title: str) -> str:
        grouped = "" if self.groups is None else ", by group"
        return title + grouped + ("" if self.strata is None else ", stratified")


def _one_for_each_group(column: pl.Series, groups: Ints, where: str) -> pl.Series:
    first, codes = first_and_codes(groups)[0], label_codes(column)
    if mixed := len(np.unique(groups[codes != codes[first][groups]])):
        raise DataError(
            f"{where} needs the strata {column.name} to be constant within each group, but it "
            f"varies in {counted(mixed, 'group')}. Stratify by a summary of each group, or not "
            "at all."
        )
    return column.gather(first)
