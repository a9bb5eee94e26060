"""The products that a formula's `:` and `*` ask for."""

import itertools
import math
from collections.abc import Iterator

from attrs import frozen

from foldwise.core.encoding import Indicators
from foldwise.core.errors import DataError
from foldwise.core.limits import check_matrix_fits
from foldwise.core.protocols import Learned, Stage
from foldwise.core.rows import Rows
from foldwise.core.table import Column, Table
from foldwise.recipes.formula import Term


@frozen(eq=False)
class Crossed(Learned):
    """For each term, its variables, with the indicators of those that are nominal."""

    products: tuple[tuple[tuple[str, Indicators | None], ...], ...]
    only_in_products: tuple[str, ...]

    def apply(self, table: Table) -> Table:
        return table.append(self._columns(table), "The formula").drop(self.only_in_products)

    def _columns(self, table: Table) -> Iterator[tuple[str, Column]]:
        for product in self.products:
            parts = [
                coding.apply(table.select([name])) if coding else table.select([name])
                for name, coding in product
            ]
            for names in itertools.product(*(part.names for part in parts)):
                factors = [part.numbers(name) for part, name in zip(parts, names, strict=True)]
                yield ":".join(names), math.prod(factors[1:], start=factors[0])


@frozen
class Interactions(Stage):
    terms: tuple[Term, ...]

    @property
    def label(self) -> str:
        return "the formula"

    def learn(self, rows: Rows) -> tuple[Learned, Rows]:
        known = {frozenset(term) for term in self.terms}
        products = tuple(
            tuple(
                (name, _coding(rows.table, name, frozenset(term) - {name} in known))
                for name in term
            )
            for term in self.terms
            if len(term) > 1
        )
        _check_size(rows.height, products)
        variables = dict.fromkeys(name for product in products for name, _ in product)
        spent = [n for n in variables if frozenset([n]) not in known and n not in rows.roles]
        learned = Crossed(products, tuple(spent))
        return learned, rows.with_table(learned.apply(rows.table))


def _coding(table: Table, name: str, margin_is_there: bool) -> Indicators | None:
    """As in R, a level is left out only if the term without this variable stands in for it."""
    kind = table.kind(name)
    if kind in ("date", "other"):
        raise DataError(f"{name!r} ({kind}) cannot be multiplied. Make numbers of it first.")
    if kind != "nominal":
        return None
    return Indicators.learn(table, [name], "The formula", one_hot=not margin_is_there)


def _check_size(
    height: int, products: tuple[tuple[tuple[str, Indicators | None], ...], ...]
) -> None:
    width = sum(
        math.prod(len(coding.encoded[0].names) if coding else 1 for _, coding in product)
        for product in products
    )
    try:
        check_matrix_fits(height, width)
    except MemoryError as error:
        raise DataError(f"Its interactions would make {error}. Ask for fewer.") from None
