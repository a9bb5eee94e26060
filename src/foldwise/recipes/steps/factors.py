"""Steps that make nominal columns of numbers."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from attrs import evolve

from foldwise.core.checks import Count, Within
from foldwise.core.display import numbered
from foldwise.core.encoding import as_nominal
from foldwise.core.errors import ArgumentError, DataError, listed, warn
from foldwise.core.frames import level_text
from foldwise.core.nominal import MISSING, Nominal
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Floats, Ints
from foldwise.recipes.learned import Derived, Made, warn_of_outsiders
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.steps.levels import Recoding
from foldwise.recipes.training import Training

__all__ = [
    "step_bin2factor",
    "step_cut",
    "step_discretize",
    "step_num2factor",
    "step_string2factor",
]

_MISSING_BIN = "bin_missing"
_FEW_BREAKS = 32


def _check_levels(*terms: Term, levels: Any = None, **given: object) -> None:
    if levels is None or isinstance(levels, Tune):
        return
    if isinstance(levels, str) or not 0 < len(levels) == len(set(map(str, levels))):
        raise ArgumentError(f"`levels` must be a list of distinct names, but got {levels!r}.")


def _as_levels(recodings: Mapping[str, Recoding], table: Table) -> Made:
    return ((name, recode(as_nominal(table, name))) for name, recode in recodings.items())


@step(check=_check_levels)
def step_string2factor(
    train: Training, *terms: Term, levels: Sequence[Any] | None = None
) -> Derived:
    """Treat columns of any type, such as postcodes, as nominal.

    The levels are the training values in order, unless `levels` lists them. 98101 and 98101.0 are
    the same level.

    >>> data = pl.DataFrame({"zip": [98101, 501]})
    >>> (recipe("~ zip") >> step_string2factor("zip") >> prep(data) >> bake(None))["zip"].dtype
    Enum(categories=['501', '98101'])
    """
    recodings = {}
    for name in train.select(terms):
        column = as_nominal(train.table, name)
        wanted = column.levels if levels is None else tuple(map(level_text, levels))
        if others := sorted(set(column.present()).difference(wanted)):
            raise DataError(f"{name!r} holds {listed(others)}, which `levels` does not. Add them.")
        recodings[name] = Recoding(wanted, column.reserved)
    return Derived(tuple(recodings), functools.partial(_as_levels, recodings))


def _labelled(
    names: Sequence[str], values: Sequence[int], levels: tuple[str, ...], table: Table
) -> Made:
    lookup = np.append(np.argsort(values), MISSING).astype(np.int32)
    for name in names:
        x = table.numbers(name)
        nearest = np.clip(x - min(values), 0, len(values) - 1)
        place = np.where(np.isnan(x), len(values), nearest).astype(np.int32)
        if len(wrong := x[np.abs(x - min(values) - place) > 0]):
            raise DataError(
                f"It has a level for each whole number from {min(values)} to {max(values)}, but "
                f"{name!r} holds {wrong[0]:g}. For other values use step_string2factor()."
            )
        yield name, Nominal(lookup.take(place), levels)


@step(check=_check_levels)
def step_num2factor(train: Training, *terms: Term, levels: Sequence[str]) -> Derived:
    """Turn 1, 2, 3 and so on into `levels`. Any other number is an error.

    >>> rec = recipe("~ x") >> step_num2factor("x", levels=["low", "high"])
    >>> (rec >> prep(pl.DataFrame({"x": [2, 1]})) >> bake(None))["x"].to_list()
    ['high', 'low']
    """
    names, values = train.numeric(terms), range(1, len(levels) + 1)
    return Derived(names, functools.partial(_labelled, names, values, tuple(map(str, levels))))


@step(check=_check_levels)
def step_bin2factor(
    train: Training, *terms: Term, levels: Sequence[str] = ("yes", "no"), ref_first: bool = True
) -> Derived:
    """Turn 1 or True into the first of `levels`, and 0 or False into the second.

    `ref_first=False` puts the second level first in order. Any other number is an error.

    >>> data = pl.DataFrame({"x": [1, 0]})
    >>> (recipe("~ x") >> step_bin2factor("x") >> prep(data) >> bake(None))["x"].to_list()
    ['yes', 'no']
    """
    if len(levels) != 2:
        raise ArgumentError(f"It needs two `levels`, but got {listed(levels)}.")
    names, order = train.numeric(terms), 1 if ref_first else -1
    labels = tuple(map(str, levels))[::order]
    return Derived(names, functools.partial(_labelled, names, (1, 0)[::order], labels))


def _bin_of(x: Floats, edges: Floats) -> Ints:
    """Bins are closed on the right, and the first on the left too. Outside them is `MISSING`."""
    if len(edges) > _FEW_BREAKS:
        codes = np.searchsorted(edges[1:-1], x).astype(np.int32)
    else:
        # A few vectorised comparisons beat a search, whose branches cannot be predicted.
        codes = sum(((x > edge).view(np.int8) for edge in edges[1:-1]), np.zeros(len(x), np.int8))
    return np.where((x >= edges[0]) & (x <= edges[-1]), codes, np.int32(MISSING))


def _intervals(edges: Floats, open_ends: bool) -> tuple[str, ...]:
    """As R writes them: three digits, or as many as tell the edges apart."""
    written = ([f"{edge + 0:.{digits}g}" for edge in edges] for digits in range(3, 18))
    texts = next(texts for texts in written if len(set(texts)) == len(texts))
    if open_ends:
        texts = ["min", *texts[1:-1], "max"]
    pairs = enumerate(itertools.pairwise(texts))
    return tuple(f"{'(' if i else '['}{low},{high}]" for i, (low, high) in pairs)


def _cut(edges: Mapping[str, Floats], open_ends: bool, table: Table) -> Made:
    for name, own in edges.items():
        x = table.numbers(name)
        codes = _bin_of(x, np.array([-np.inf, *own[1:-1], np.inf]) if open_ends else own)
        lost = np.count_nonzero(codes == MISSING) - np.count_nonzero(np.isnan(x))
        warn_of_outsiders(int(lost), name, "Give step_cut() include_outside_range=True.")
        yield name, Nominal(codes, _intervals(own, open_ends))


def _about_edges(edges: Mapping[str, Floats]) -> dict[str, Any]:
    terms = [name for name, own in edges.items() for _ in own]
    return {"terms": terms, "value": np.concatenate([[], *edges.values()])}


@step()
def step_cut(
    train: Training,
    *terms: Term,
    breaks: float | Sequence[float],
    include_outside_range: bool = False,
) -> Derived:
    """Cut columns at `breaks` into intervals that are closed on the right.

    The training minimum and maximum are the outer edges. A new value beyond them is missing, with a
    warning, unless `include_outside_range` is set.

    >>> data = pl.DataFrame({"x": [1, 5, 9]})
    >>> (recipe("~ x") >> step_cut("x", breaks=[5]) >> prep(data) >> bake(None))["x"].to_list()
    ['[1,5]', '[1,5]', '(5,9]']
    """
    given = np.unique(np.asarray(breaks, dtype=np.float64))
    if not len(given) or np.isnan(given).any():
        raise ArgumentError(f"It needs numbers as `breaks`, but got {breaks!r}.")
    edges = {}
    for name in train.numeric(terms):
        x = train.table.numbers(name)
        ends = np.fmin.reduce(x, initial=given[0]), np.fmax.reduce(x, initial=given[-1])
        edges[name] = np.union1d(given, ends)
        if len(edges[name]) < 2:
            raise DataError(f"It found no interval, because {name!r} equals the one break.")
    make = functools.partial(_cut, edges, include_outside_range)
    return Derived(tuple(edges), make, about=_about_edges(edges))


def _binned(edges: Mapping[str, Floats], gappy: frozenset[str], table: Table) -> Made:
    for name, own in edges.items():
        column = Nominal(_bin_of(table.numbers(name), own), tuple(numbered("bin", len(own) - 1)))
        if name in gappy:
            column = Nominal(column.codes + 1, (_MISSING_BIN, *column.levels))
        elif (gaps := column.codes == MISSING).any():
            codes = np.where(gaps, len(column.levels), column.codes)
            column = evolve(column, codes=codes, levels=(*column.levels, _MISSING_BIN))
        yield name, column


@step(
    num_breaks=Tune(2, 10, whole=True, simpler="low"),
    min_unique=Tune(5, 15, whole=True, simpler="high"),
)
def step_discretize(
    train: Training,
    *terms: Term,
    num_breaks: Annotated[int, Within(2)] = 4,
    min_unique: Count = 10,
) -> Derived:
    """Cut columns at training quantiles into `num_breaks` bins: "bin1", "bin2" and so on.

    Missing values go to "bin_missing". Equal quantiles make fewer bins. A column with fewer than
    `min_unique * (num_breaks + 1)` distinct values is left as it is, with a warning.

    >>> data = pl.DataFrame({"x": range(100)})
    >>> (recipe("~ x") >> step_discretize("x") >> prep(data) >> bake(None))["x"].dtype
    Enum(categories=['bin1', 'bin2', 'bin3', 'bin4'])
    """
    names, edges = train.numeric(terms), {}
    for name in names:
        if train.has_distinct(name, min_unique * (num_breaks + 1)):
            cuts = np.unique(train.quantiles(name, np.linspace(0, 1, num_breaks + 1)))
            edges[name] = np.array([-np.inf, *cuts[1:-1], np.inf])
    if left := [name for name in names if name not in edges]:
        warn(
            f"{train.label} left {listed(left)} unchanged, with too few distinct values for "
            f"{num_breaks} bins. Lower `min_unique` or `num_breaks`."
        )
    gappy = frozenset(name for name in edges if train.table.missing(name).any())
    make = functools.partial(_binned, edges, gappy)
    return Derived(tuple(edges), make, about=_about_edges(edges))
