"""Selectors: columns by role, type or name. Type and pattern selectors match predictors only."""

import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
from attrs import evolve, field, frozen

from foldwise.core.display import brief, call_text
from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.frames import check_columns
from foldwise.core.rows import OUTCOME, PREDICTOR, Rows
from foldwise.core.values import Frozen, value_key

__all__ = [
    "all_date_predictors",
    "all_factor_predictors",
    "all_logical_predictors",
    "all_nominal",
    "all_nominal_predictors",
    "all_numeric",
    "all_numeric_predictors",
    "all_of",
    "all_outcomes",
    "all_predictors",
    "all_string_predictors",
    "any_of",
    "contains",
    "denom_vars",
    "ends_with",
    "everything",
    "has_missing",
    "has_role",
    "has_type",
    "imp_vars",
    "matches",
    "starts_with",
    "where",
]


class Selector(Frozen, ABC):
    """Combine with `&`, `|`, `-` and `~`."""

    __slots__ = ()

    @abstractmethod
    def pick(self, rows: Rows) -> list[str]: ...

    def lenient(self) -> Selector:
        """The same, but passing over named columns that are not there."""
        return self

    def __and__(self, other: Term) -> Selector:
        return _Combined(self, "&", as_selector(other))

    def __or__(self, other: Term) -> Selector:
        return _Combined(self, "|", as_selector(other))

    def __sub__(self, other: Term) -> Selector:
        return _Combined(self, "-", as_selector(other))

    def __rand__(self, other: str | Sequence[str]) -> Selector:
        return as_selector(other) & self

    def __ror__(self, other: str | Sequence[str]) -> Selector:
        return as_selector(other) | self

    def __rsub__(self, other: str | Sequence[str]) -> Selector:
        return as_selector(other) - self

    def __invert__(self) -> Selector:
        return _Not(self)

    def __neg__(self) -> Selector:
        return _Not(self)


Term = str | Selector | cs.Selector | Sequence[str | Selector | cs.Selector]
Texts = str | Sequence[str]


def _listed(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _distinct(names: Iterable[object]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, names)))


@frozen(repr=False)
class _Names(Selector):
    names: tuple[str, ...] = field(converter=_distinct)
    strict: bool = True

    def pick(self, rows: Rows) -> list[str]:
        if self.strict:
            check_columns(rows.table.columns, self.names, "It")
        return [name for name in self.names if name in rows.table]

    def lenient(self) -> Selector:
        return evolve(self, strict=False)

    def __repr__(self) -> str:
        if self.strict and len(self.names) == 1:
            return repr(self.names[0])
        return call_text("all_of" if self.strict else "any_of", [list(self.names)])


@frozen(repr=False)
class _Role(Selector):
    text: str = field(eq=False)
    role: str

    def pick(self, rows: Rows) -> list[str]:
        if self.role == PREDICTOR:
            return list(rows.predictors)
        return [name for name in rows.table.columns if rows.roles.get(name) == self.role]

    def __repr__(self) -> str:
        return self.text


@frozen(repr=False)
class _Test(Selector):
    """The predictors for which `test(rows, name, argument)` holds."""

    text: str = field(eq=False)
    test: Callable[[Rows, str, Any], bool]
    argument: Any = field(default=None, eq=value_key)

    def pick(self, rows: Rows) -> list[str]:
        return [name for name in rows.predictors if self.test(rows, name, self.argument)]

    def __repr__(self) -> str:
        return self.text


@frozen(repr=False)
class _Polars(Selector):
    selector: cs.Selector = field(eq=value_key)

    def pick(self, rows: Rows) -> list[str]:
        empty = rows.table.select(rows.predictors).take(slice(0)).to_frame()
        return list(cs.expand_selector(empty, self.selector))

    def __repr__(self) -> str:
        return brief(self.selector)


@frozen(repr=False)
class _Not(Selector):
    inner: Selector

    def pick(self, rows: Rows) -> list[str]:
        return (all_predictors() - self.inner).pick(rows)

    def lenient(self) -> Selector:
        return _Not(self.inner.lenient())

    def __repr__(self) -> str:
        return f"~{self.inner!r}"


@frozen(repr=False)
class _Combined(Selector):
    left: Selector
    sign: str
    right: Selector

    def pick(self, rows: Rows) -> list[str]:
        left, right = self.left.pick(rows), dict.fromkeys(self.right.pick(rows))
        if self.sign == "|":
            return list(dict.fromkeys([*left, *right]))
        return [name for name in left if (name in right) == (self.sign == "&")]

    def lenient(self) -> Selector:
        return _Combined(self.left.lenient(), self.sign, self.right.lenient())

    def __repr__(self) -> str:
        return f"({self.left!r} {self.sign} {self.right!r})"


@frozen(repr=False)
class Holding(Selector):
    """The columns of `inner`, all of which must have a role."""

    inner: Selector
    role: str

    def pick(self, rows: Rows) -> list[str]:
        names = self.inner.pick(rows)
        if wrong := [name for name in names if rows.role(name) != self.role]:
            raise SpecError(
                f"`old_role` is {self.role!r}, but {wrong[0]!r} has the role "
                f"{rows.role(wrong[0])!r}. Correct `old_role`, or leave it out."
            )
        return names

    def __repr__(self) -> str:
        return f"{self.inner!r}, old_role={self.role!r}"


def as_selector(term: object) -> Selector:
    """A name, a selector of ours or of polars, or a list of these, as one selector."""
    if isinstance(term, Selector):
        return term
    if isinstance(term, str):
        return _Names((term,))
    if isinstance(term, cs.Selector):
        return _Polars(term)
    if isinstance(term, list | tuple):
        return _union(term)
    if getattr(term, "ndim", None) == 1:  # such as the columns of a pandas frame
        return _union(np.asarray(term).tolist())
    advice = "Call it: it is a function." if callable(term) else "Write names as strings."
    raise ArgumentError(
        f"Columns are chosen by names or selectors, but got {brief(term)} "
        f"({type(term).__name__}). {advice} Other arguments are given by keyword."
    )


def _union(terms: Sequence[object]) -> Selector:
    """As in R, a negated term takes columns away from those chosen before it."""
    parts: list[Selector] = []
    # A run of names is one selector, so that thousands of them do not nest.
    for are_names, group in itertools.groupby(terms, lambda term: isinstance(term, str)):
        run = list(group)
        parts += [_Names(run)] if are_names else map(as_selector, run)
    chosen, *rest = parts or [_Names(())]
    for selector in rest:
        chosen = chosen - selector.inner if isinstance(selector, _Not) else chosen | selector
    return chosen


def _of_kind(rows: Rows, name: str, kind: str) -> bool:
    return rows.table.kind(name) == kind


def _matches(rows: Rows, name: str, patterns: tuple[re.Pattern[str], ...]) -> bool:
    return any(pattern.search(name) for pattern in patterns)


def _passes(rows: Rows, name: str, predicate: Callable[[pl.Series], Any]) -> bool:
    return bool(predicate(rows.table.series(name)))


def _has_missing(rows: Rows, name: str, _: None) -> bool:
    return bool(rows.table.missing(name).any())


def _is_text(rows: Rows, name: str, _: None) -> bool:
    return rows.table.kind(name) == "nominal" and not rows.table.nominal(name).declared


def _pattern(name: str, match: Texts, form: Callable[[str], str], ignore_case: bool) -> Selector:
    """`form` makes a regular expression of each text."""
    texts = _listed(match) if isinstance(match, Iterable) else [match]
    try:
        patterns = [re.compile(form(text), re.IGNORECASE if ignore_case else 0) for text in texts]
    except (TypeError, re.error) as error:
        raise ArgumentError(f"{name}() cannot look for {brief(match)}: {error}.") from None
    return _Test(call_text(name, [match]), _matches, tuple(patterns))


def all_predictors() -> Selector:
    """Every predictor."""
    return _Role("all_predictors()", PREDICTOR)


def everything() -> Selector:
    """Every predictor. Other columns are only ever chosen by name or by role."""
    return _Role("everything()", PREDICTOR)


def all_outcomes() -> Selector:
    """The outcome."""
    return _Role("all_outcomes()", OUTCOME)


def has_role(match: str = PREDICTOR) -> Selector:
    """The columns that have a role."""
    return _Role(call_text("has_role", [match]), match)


def has_type(match: str = "numeric") -> Selector:
    """Predictors of one type: "numeric", "nominal", "logical", "date" or "other"."""
    if match not in ("numeric", "nominal", "logical", "date", "other"):
        raise ArgumentError(
            f'has_type() needs "numeric", "nominal", "logical", "date" or "other", not {match!r}.'
        )
    return _Test(call_text("has_type", [match]), _of_kind, match)


def all_numeric_predictors() -> Selector:
    """Predictors that hold integers or floats."""
    return _Test("all_numeric_predictors()", _of_kind, "numeric")


def all_nominal_predictors() -> Selector:
    """Predictors of type `Enum`, `Categorical` or `String`."""
    return _Test("all_nominal_predictors()", _of_kind, "nominal")


def all_factor_predictors() -> Selector:
    """The same as `all_nominal_predictors()`, since text has levels here without a conversion."""
    return all_nominal_predictors()


def all_string_predictors() -> Selector:
    """Nominal predictors whose levels were not declared, by an `Enum` or by a step."""
    return _Test("all_string_predictors()", _is_text)


def all_logical_predictors() -> Selector:
    """Boolean predictors."""
    return _Test("all_logical_predictors()", _of_kind, "logical")


def all_date_predictors() -> Selector:
    """Predictors that hold dates, times or durations."""
    return _Test("all_date_predictors()", _of_kind, "date")


def all_numeric() -> Selector:
    """The same as `all_numeric_predictors()`: unlike in R, it leaves the outcome alone."""
    return all_numeric_predictors()


def all_nominal() -> Selector:
    """The same as `all_nominal_predictors()`: unlike in R, it leaves the outcome alone."""
    return all_nominal_predictors()


def all_of(names: Iterable[str]) -> Selector:
    """These columns, all of which must be there."""
    return _Names(_listed(names))


def any_of(names: Iterable[str]) -> Selector:
    """Those of these columns that are there."""
    return _Names(_listed(names), strict=False)


def imp_vars(*terms: Term) -> Selector:
    """R's spelling of a list of columns for `impute_with`."""
    return as_selector(terms)


def denom_vars(*terms: Term) -> Selector:
    """R's spelling of a list of columns for the `denom` of `step_ratio`."""
    return as_selector(terms)


def starts_with(match: Texts, ignore_case: bool = True) -> Selector:
    """Predictors whose name starts with this text, or with one of several."""
    return _pattern("starts_with", match, lambda text: rf"\A{re.escape(text)}", ignore_case)


def ends_with(match: Texts, ignore_case: bool = True) -> Selector:
    """Predictors whose name ends with this text, or with one of several."""
    return _pattern("ends_with", match, lambda text: rf"{re.escape(text)}\Z", ignore_case)


def contains(match: Texts, ignore_case: bool = True) -> Selector:
    """Predictors whose name holds this text, or one of several."""
    return _pattern("contains", match, re.escape, ignore_case)


def matches(match: Texts, ignore_case: bool = True) -> Selector:
    """Predictors whose name matches a regular expression, or one of several."""
    return _pattern("matches", match, str, ignore_case)


def where(predicate: Callable[[pl.Series], Any]) -> Selector:
    """Predictors whose training column, as a polars Series, passes a test.

    >>> wide = where(lambda column: column.max() > 100)
    >>> (recipe("mpg ~ .") >> step_select(wide) >> prep(datasets.mtcars()) >> bake(None)).columns
    ['disp', 'hp', 'mpg']
    """
    return _Test(call_text("where", [predicate]), _passes, predicate)


def has_missing() -> Selector:
    """Predictors with missing values in the training rows.

    >>> complete = recipe("diabetes ~ .") >> step_rm(has_missing())
    >>> (complete >> prep(datasets.pima()) >> bake(None)).columns
    ['pregnant', 'pedigree', 'age', 'diabetes']
    """
    return _Test("has_missing()", _has_missing)
