"""One step that does whatever the workflow's model needs to fit an ordinary frame."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.checks import Count
from foldwise.core.errors import listed, warn
from foldwise.core.nominal import MISSING, Nominal
from foldwise.core.protocols import Learned, Needs
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.recipes.learned import Derived, Made, Removed, terms_frame
from foldwise.recipes.step import StepVerb, step, with_rows
from foldwise.recipes.steps import (
    dates,
    dummies,
    features,
    filters,
    impute,
    lencode,
    scaling,
    series,
)
from foldwise.recipes.steps.levels import Recoded, Recoding
from foldwise.recipes.training import Training

__all__ = ["step_robustify"]

_FUSSIEST = Needs("dummies", missing=False, infinite=False, scaled=True)
_NUMBERS = "numeric", "logical"
_CALENDAR = {
    pl.Date: ("decimal", "month", "dow"),
    pl.Datetime: ("decimal", "month", "dow", "decimal_day"),
    pl.Time: ("decimal_day",),
}

Names = tuple[str, ...]


@frozen(eq=False)
class Repaired(Learned):
    """What was done, in order, with the columns that it was done to."""

    fixes: tuple[tuple[str, Names, Learned], ...]

    def apply(self, table: Table) -> Table:
        for _, _, learned in self.fixes:
            table = learned.apply(table)
        return table

    def tidy(self) -> pl.DataFrame:
        actions = [action for action, names, _ in self.fixes for _ in names]
        return terms_frame((name for _, names, _ in self.fixes for name in names), action=actions)


def _remove(train: Training, names: Names) -> Removed:
    return Removed(names)


def _remove_unusable(train: Training, names: Names) -> Removed:
    warn(f"{train.label} removed {listed(names)}, whose type no model can take.")
    return Removed(names)


def _time_as_numbers(names: Names, calendar: Mapping[str, Sequence[str]], table: Table) -> Made:
    yield from dates.calendar_features(calendar, {}, table)
    yield from ((name, series.as_number(table, name)) for name in names if name not in calendar)


def _expand_dates(train: Training, names: Names) -> Derived:
    types: dict[str, Any] = {name: train.table.series(name).dtype.base_type() for name in names}
    calendar = {name: _CALENDAR[kind] for name, kind in types.items() if kind in _CALENDAR}
    return Derived(names, functools.partial(_time_as_numbers, names, calendar))


@frozen(eq=False)
class _Finite(Learned):
    """Infinite values become the ends of the finite training range."""

    ranges: dict[str, tuple[float, float]]

    @classmethod
    def learn(cls, train: Training, names: Names) -> _Finite:
        finite = ((x := train.table.numbers(name))[np.isfinite(x)] for name in names)
        ranges = ((x.min(), x.max()) if len(x) else (0.0, 0.0) for x in finite)
        return cls(dict(zip(names, ranges, strict=True)))

    def apply(self, table: Table) -> Table:
        return table.replace(
            {
                name: np.nan_to_num(x, nan=np.nan, neginf=low, posinf=high)
                for name, (low, high) in self.ranges.items()
                if np.isinf(x := table.numbers(name)).any()
            }
        )


def _free_level(wanted: str, column: Nominal) -> str:
    return _free_level(f"({wanted})", column) if wanted in column.levels else wanted


def _tidy_levels(train: Training, names: Names, min_count: int) -> Recoded:
    """Missing is a level. Rare and new levels are pooled, and count as the commonest level if no
    training row is in the pool."""
    recodings = {}
    for name in names:
        column = train.table.nominal(name)
        gaps = np.count_nonzero(column.codes == MISSING)
        unknown, other = _free_level("unknown", column), _free_level("other", column)
        counts = dict(zip(column.levels, column.counts().tolist(), strict=True)) | {unknown: gaps}
        # In a small frame every level is rare, and pooling would leave nothing.
        least = min(min_count, max(train.rows.height // 20, 1))
        kept = {level: count for level, count in counts.items() if count >= least}
        if (pooled := train.rows.height - sum(kept.values())) > 0:
            kept[other] = pooled
        rest = other if pooled else max(kept, key=kept.__getitem__)
        recodings[name] = Recoding(tuple(kept), (), rest, unknown if unknown in kept else rest)
    return Recoded(recodings, {})


def _is_id(rows: Rows, name: str) -> bool:
    """Most rows have a value, and no two share one, other than copies of a row."""
    column = rows.table.nominal(name)
    there = np.flatnonzero(column.codes != MISSING)
    owners = np.zeros(len(column.levels), rows.origin.dtype)
    owners[column.codes[there]] = rows.origin[there]
    unshared = np.array_equal(owners[column.codes[there]], rows.origin[there])
    return unshared and len(there) > max(rows.height / 2, 2)


def _is_constant(table: Table, name: str) -> bool:
    """One value and some gaps still say something to a model that takes gaps."""
    return not filters.varies(table[name]) and not table.missing(name).any()


def _unlike_gaps(table: Table, names: Names) -> Names:
    """Columns that are missing together, such as the parts of a date, need only one flag."""
    first: dict[bytes, str] = {}
    for name in names:
        first.setdefault(np.packbits(table.missing(name)).tobytes(), name)
    return tuple(first.values())


class _Workshop:
    """The training rows as the fixes so far have left them."""

    def __init__(self, train: Training) -> None:
        self.train = train
        self.fixes: list[tuple[str, Names, Learned]] = []

    def columns(self, *kinds: str, test: Callable[[Table, str], Any] | None = None) -> Names:
        table = self.train.table
        names = (n for n in self.train.rows.predictors if not kinds or table.kind(n) in kinds)
        return tuple(name for name in names if test is None or test(table, name))

    def do(self, action: str, fix: Any, names: Names, **args: Any) -> None:
        """`fix` is a step, or a function like the one that defines a step."""
        if names:
            learn = fix.learn if isinstance(fix, StepVerb) else fix
            learned, rows = with_rows(learn(self.train, names, **args), self.train.rows)
            self.fixes.append((action, names, learned))
            self.train = evolve(self.train, rows=rows)


def _fix_types(shop: _Workshop) -> None:
    shop.do("remove", _remove_unusable, shop.columns("other"))
    shop.do("date features", _expand_dates, shop.columns("date"))
    shop.do("remove", _remove, shop.columns(test=lambda table, name: table.missing(name).all()))
    shop.do("bound infinities", _Finite.learn, shop.columns("numeric"))


def _fix_levels(shop: _Workshop, min_count: int, max_levels: int) -> None:
    rows, nominal = shop.train.rows, shop.train.nominal(shop.columns("nominal"))
    many = [name for name in nominal if len(rows.table.nominal(name).present()) > max_levels]
    ids = tuple(name for name in nominal if _is_id(rows, name))
    shop.do("remove", _remove, ids)
    encodable = tuple(name for name in many if name not in ids)
    if len(shop.train.outcomes) == 1:
        shop.do("target encode", lencode.step_lencode, encodable)
    else:
        shop.do("frequency encode", dummies.step_frequency, encodable)
    shop.do("pool levels", _tidy_levels, shop.columns("nominal"), min_count=min_count)


def _meet_needs(shop: _Workshop, needs: Needs) -> None:
    if not needs.missing:
        gappy = shop.columns(*_NUMBERS, test=lambda table, name: table.missing(name).any())
        shop.do("flag missing", features.step_indicate_na, _unlike_gaps(shop.train.table, gappy))
        shop.do("impute median", impute.step_impute_median, shop.columns(*_NUMBERS))
    shop.do("remove", _remove, shop.columns(test=_is_constant))
    if needs.encoding != "none":
        one_hot = needs.encoding == "one_hot"
        shop.do("dummies", dummies.step_dummy, shop.columns("nominal"), one_hot=one_hot)
    if needs.scaled:
        shop.do("normalize", scaling.step_normalize, shop.columns(*_NUMBERS))


@step(
    min_count=Tune(1, 50, log=True, whole=True, simpler="high"),
    max_levels=Tune(5, 100, log=True, whole=True, simpler="low"),
)
def step_robustify(
    train: Training, *, min_count: Count = 5, max_levels: Count = 50
) -> tuple[Repaired, Rows]:
    """Do to the predictors whatever the workflow's model needs in order to fit and predict.

    Dates become numbers, and infinities the ends of the training range. Constants, and text in
    which no value repeats, are removed. A column with more than `max_levels` levels is target
    encoded. In the others missing is a level, and levels with fewer than `min_count` rows are
    pooled with new ones. Only if the model needs it are missing numbers flagged and imputed,
    dummies made, and columns normalised; a bare `prep` does it all. `tidy` lists what was done.

    >>> data = pl.DataFrame({"x": [1.0, None, 3.0], "kind": ["a", "b", "a"], "same": [7, 7, 7]})
    >>> (recipe("~ .") >> step_robustify() >> prep(data) >> bake(None)).columns
    ['x', 'na_ind_x', 'kind_b']
    """
    shop = _Workshop(train)
    _fix_types(shop)
    _fix_levels(shop, min_count, max_levels)
    _meet_needs(shop, train.rows.needs or _FUSSIEST)
    return Repaired(tuple(shop.fixes)), shop.train.rows
