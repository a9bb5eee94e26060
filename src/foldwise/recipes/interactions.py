"""The products that a formula's `:` and `*` ask for."""

import functools
import itertools
import math
from collections.abc import Container, Iterator, Sequence

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.encoding import Indicators
from foldwise.core.errors import DataError
from foldwise.core.protocols import Learned, Stage
from foldwise.core.rows import Rows
from foldwise.core.table import Column, Table
from foldwise.recipes.formula import Term
from foldwise.recipes.learned import check_room, located, terms_frame

Variable = tuple[str, Indicators | None]


@frozen(eq=False)
class Crossed(Learned):
    """For each term, its variables, with the indicators of those that are nominal."""

    products: tuple[tuple[Variable, ...], ...]
    only_in_products: tuple[str, ...]
    sep: str = ":"

    def apply(self, table: Table) -> Table:
        return table.append(self._columns(table), "An interaction").drop(self.only_in_products)

    def tidy(self) -> pl.DataFrame:
        return terms_frame(":".join(name for name, _ in product) for product in self.products)

    def _columns(self, table: Table) -> Iterator[tuple[str, Column]]:
        coded: dict[Variable, list[tuple[str, Column]]] = {}
        for product in self.products:
            for variable in product:
                if variable not in coded:
                    coded[variable] = _factors(table, *variable)
            for chosen in itertools.product(*(coded[variable] for variable in product)):
                names, (first, *rest) = zip(*chosen, strict=True)
                yield self.sep.join(names), math.prod(rest, start=np.asarray(first, np.float64))


def _factors(table: Table, name: str, coding: Indicators | None) -> list[tuple[str, Column]]:
    return (
        list(coding.apply(table.select([name])).columns.items())
        if coding
        else [(name, table[name])]
    )


@frozen
class Interactions(Stage):
    terms: tuple[Term, ...]

    @property
    def label(self) -> str:
        return "the formula"

    def learn(self, rows: Rows) -> tuple[Learned, Rows]:
        known = {frozenset(term) for term in self.terms}
        crossed = [term for term in self.terms if len(term) > 1]
        variables = dict.fromkeys(name for term in crossed for name in term)
        spent = [n for n in variables if frozenset([n]) not in known and n not in rows.roles]
        with located("The formula"):
            learned = Crossed(coded_products(rows.table, crossed, known), tuple(spent))
        return learned, rows.with_table(learned.apply(rows.table))


def coded_products(
    table: Table, terms: Sequence[Term], margins: Container[frozenset[str]] | None = None
) -> tuple[tuple[Variable, ...], ...]:
    """As in R, a level is left out only if the term without its variable is among `margins`.

    Without `margins` the first level is always left out.
    """

    @functools.cache
    def variable(name: str, one_hot: bool) -> Variable:
        kind = table.kind(name)
        if kind in ("date", "other"):
            raise DataError(f"{name!r} ({kind}) cannot be multiplied. Make numbers of it first.")
        nominal = kind == "nominal"
        return name, Indicators.learn(table, [name], "It", one_hot=one_hot) if nominal else None

    products = tuple(
        tuple(
            variable(n, margins is not None and frozenset(term) - {n} not in margins) for n in term
        )
        for term in terms
    )
    widths = (
        math.prod(len(coding.encoded[0].names) if coding else 1 for _, coding in product)
        for product in products
    )
    check_room(table.height, sum(widths))
    return products
