"""What a step's definition is given: the training rows, and checked ways to choose columns."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from attrs import frozen

from foldwise.core.encoding import as_nominal
from foldwise.core.errors import DataError, SpecError, counted, listed
from foldwise.core.nominal import Nominal
from foldwise.core.rows import OUTCOME, Rows
from foldwise.core.table import Kind, Table
from foldwise.core.values import Floats, read_only
from foldwise.recipes.columnwise import blocks, each, moments
from foldwise.recipes.selectors import as_selector

_MOST_CLASSES = 10
_HOW_TO_GET = {
    "numeric": "Narrow the selector, or make numbers of them first, as step_dummy() does.",
    "nominal": "Narrow the selector, or convert them first with step_string2factor().",
}


@frozen(eq=False)
class Training:
    """Errors raised while a step learns are prefixed with the step's name and position, so a
    message here starts with "It"."""

    rows: Rows
    label: str

    @property
    def table(self) -> Table:
        return self.rows.table

    def select(self, terms: object, *kinds: Kind, outcome: bool = False) -> tuple[str, ...]:
        """The chosen columns, which must be of one of `kinds`, if any are given.

        The outcome is refused unless `outcome` is set, which only a step that can be undone, or
        one that drops rows, should do.
        """
        names = tuple(as_selector(terms).pick(self.rows))
        if not outcome and (hit := [n for n in names if self.rows.roles.get(n) == OUTCOME]):
            raise SpecError(
                f"It was given the outcome {hit[0]!r}, which only a step that can be undone may "
                "change, and which no predictor may be made from. Leave the outcome out."
            )
        if kinds and (wrong := [name for name in names if self.table.kind(name) not in kinds]):
            self._refuse_kinds(wrong, kinds)
        return names

    def _refuse_kinds(self, wrong: list[str], kinds: tuple[Kind, ...]) -> None:
        for name in wrong:
            if self.table.kind(name) == "nominal":
                self.table.nominal(name).check_not_misread(name, "It")
        found = ", ".join(f"{name!r} ({self.table.kind(name)})" for name in wrong[:8])
        advice = _HOW_TO_GET.get(kinds[0], "Narrow the selector, or convert them first.")
        if empty := [name for name in wrong if self.table.missing(name).all()]:
            advice = f"With no values, {listed(empty)} got a guessed type. Cast it, or drop it."
        raise DataError(f"It needs {kinds[0]} columns, but got {found}. {advice}")

    def numeric(self, terms: object, *, outcome: bool = False) -> tuple[str, ...]:
        """Numeric columns. A boolean that is named counts as 0 and 1."""
        return self.select(terms, "numeric", "logical", outcome=outcome)

    def nominal(self, terms: object) -> tuple[str, ...]:
        """Nominal columns that are not numbers misread as text."""
        return self._well_read(self.select(terms, "nominal"))

    def values(self, terms: object) -> tuple[str, ...]:
        """Columns of levels, booleans or numbers."""
        return self._well_read(self.select(terms, "nominal", "logical", "numeric"))

    def levelled(self, terms: object) -> tuple[str, ...]:
        """Nominal columns, and booleans, which have the levels "false" and "true"."""
        return self._well_read(self.select(terms, "nominal", "logical"))

    def _well_read(self, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if isinstance(column := self.table[name], Nominal):
                column.check_not_misread(name, "It")
        return names

    def outcome_among(self, names: tuple[str, ...]) -> str | None:
        """The outcome, if it is among the columns to be changed. It must be a measurement."""
        outcome = next((name for name in names if self.rows.roles.get(name) == OUTCOME), None)
        task = self.rows.known_task
        classes = task is not None and bool(task.levels)
        if outcome and (classes or self.table.kind(outcome) != "numeric" or len(self.outcomes) > 1):
            raise SpecError(
                f"It was given the outcome {outcome!r}, but only the outcome of a regression can "
                "be changed and changed back. Leave it out."
            )
        return outcome

    @property
    def outcomes(self) -> tuple[str, ...]:
        return tuple(name for name, role in self.rows.roles.items() if role == OUTCOME)

    def one(self, term: object, argument: str, *kinds: Kind, outcome: bool = False) -> str:
        """The single column that an argument names."""
        names = self.select(term, *kinds, outcome=outcome)
        if len(names) != 1:
            raise SpecError(
                f"It needs one column for `{argument}`, but got {listed(names) or 'none'}."
            )
        return names[0]

    def target(self, term: object, argument: str) -> str:
        """The column that a supervised step learns from: the outcome, unless another is named."""
        if term is None and len(self.outcomes) != 1:
            raise SpecError(
                f'It needs one outcome to learn from. Name it, as in recipe("y ~ ."), or give '
                f"`{argument}`."
            )
        chosen = self.outcomes if term is None else term
        return self.one(chosen, argument, "numeric", "nominal", "logical", outcome=True)

    def classes(self, name: str) -> Nominal:
        """A column of text, booleans or whole numbers, as classes."""
        if self.table.kind(name) == "numeric":
            task = self.rows.known_task
            measured = task is not None and name in task.outcomes and not task.levels
            x = self.table.numbers(name)
            if np.any(x > np.floor(x)) or (measured and len(np.unique(x)) > _MOST_CLASSES):
                raise SpecError(f"It needs classes, but {name!r} is a measurement.")
        return as_nominal(self.table, name)

    def targets(self, name: str) -> tuple[tuple[str, ...], Floats]:
        """A column to learn from, as (targets, rows): itself, or an indicator for each class."""
        task = self.rows.known_task
        # Two numbers, as classes or not, carry the same information.
        classes = task is not None and task.outcomes == (name,) and len(task.levels) > 2
        if self.table.kind(name) == "numeric" and not classes:
            return (), self.table.numbers(name)[None]
        column = as_nominal(self.table, name)
        return column.levels, (np.arange(len(column.levels))[:, None] == column.codes) * 1.0

    def check_complete(self, name: str) -> None:
        if count := np.count_nonzero(self.table.missing(name)):
            raise DataError(f"It needs {name!r}, which is missing in {counted(int(count), 'row')}.")

    def has_distinct(self, name: str, count: int) -> bool:
        """Has a numeric column so many different values? Its first rows usually settle that."""
        x = self.table.numbers(name)
        return any(len(np.unique(part[part == part])) >= count for part in (x[: 20 * count], x))

    def observed(self, name: str) -> Floats:
        """A copy of a numeric column's values that are not missing."""
        x = self.table.numbers(name)
        return np.asarray(x[x == x])

    def finite(self, name: str) -> Floats:
        """The same, with infinite values refused."""
        x = self.matrix((name,))[:, 0]
        return x[x == x] if np.isnan(x).any() else x

    def quantiles(self, name: str, probs: Sequence[float] | Floats) -> Floats:
        """R's default quantiles of a column's finite values; NaN if it has none."""

        def ordered() -> Floats:
            x = self.table.numbers(name)
            return np.sort(x[np.isfinite(x)])

        # A vectorised sort is faster than selecting several order statistics.
        x = self.cached(("sorted", name), ordered, slot="sorted")
        if not len(x):
            return np.full(len(probs), np.nan)
        positions = np.asarray(probs) * (len(x) - 1)
        below = np.floor(positions).astype(np.int64)
        low, high = x[below], x[np.minimum(below + 1, len(x) - 1)]
        return np.asarray(low + (positions - below) * (high - low))

    def matrix(self, names: tuple[str, ...], *, missing: bool = True) -> Floats:
        """The columns as a new matrix. Infinite values, which spoil any statistic, are refused,
        and so are missing ones unless `missing` is set."""
        matrix = self.table.matrix(names)
        with np.errstate(invalid="ignore", over="ignore"):
            suspects = np.flatnonzero(~np.isfinite(matrix.sum(axis=0)))
        if infinite := [names[j] for j in suspects if np.isinf(matrix[:, j]).any()]:
            raise DataError(
                f"It cannot learn from the infinite values in {listed(infinite)}. If they come "
                "from step_log() of 0, give it an `offset`; otherwise replace them first."
            )
        if not missing and len(suspects):
            counts = [f"{names[j]!r} ({np.isnan(matrix[:, j]).sum()})" for j in suspects[:8]]
            raise DataError(
                f"It cannot take the missing values in {', '.join(counts)}. "
                "Impute them first, as with step_impute_median()."
            )
        return matrix

    def moments(self, names: tuple[str, ...]) -> Floats:
        """The columns' means and standard deviations. Infinite values are refused."""
        height = self.rows.height
        found = each(lambda p: moments(self.matrix(names[p])), blocks(len(names), height), height)
        return read_only(np.concatenate([np.empty((2, 0)), *found], axis=1))

    def rng(self) -> np.random.Generator:
        """This step's own random stream for this split."""
        return np.random.default_rng(self.rows.seed_for(self.label))

    def cached[T](self, key: Hashable, compute: Callable[[], T], slot: Hashable = None) -> T:
        """Compute once for all candidates that reach this step. See `Table.cached`."""
        return self.table.cached(key, compute, slot)
