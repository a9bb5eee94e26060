"""How metrics and sets of them are called: on a frame, in a chain, or with options alone."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self, overload

import polars as pl
from attrs import field, frozen

from foldwise.core.checks import checked
from foldwise.core.display import call_text
from foldwise.core.errors import ArgumentError, suggest
from foldwise.core.frames import FrameLike, is_frame
from foldwise.core.picking import ColumnNames, Source, as_source, check_names
from foldwise.core.values import Args, Frozen, value_key
from foldwise.core.verbs import Pipe
from foldwise.metrics.rows import Selection

_COLUMN_ARGUMENTS = ("truth", "estimate", "case_weights", "by")


class ScoresFrames(Frozen, ABC):
    """What is called as `f(data, truth, estimate)`, or as `data >> f(truth, estimate)`."""

    __slots__ = ()
    __array_ufunc__ = None

    @property
    @abstractmethod
    def where(self) -> str:
        """What to call it in messages."""

    @abstractmethod
    def option_names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def configured(self, options: Mapping[str, Any]) -> Self:
        """With these options, all of which it takes, in place of any that it had."""

    @abstractmethod
    def score_frame(self, frame: Source, selection: Selection) -> pl.DataFrame: ...

    def check_options(self, options: Mapping[str, Any]) -> None:
        known = self.option_names()
        for name in options:
            if name not in known:
                advice = suggest(name, (*known, *_COLUMN_ARGUMENTS))
                raise ArgumentError(f"{self.where} has no argument {name!r}. {advice}")

    def given(self, options: Mapping[str, Any]) -> Self:
        """`configured`, with options from the user."""
        self.check_options(options)
        return self.configured(options) if options else self

    @overload
    def __call__(
        self, data: FrameLike, /, *columns: ColumnNames, **options: Any
    ) -> pl.DataFrame: ...
    @overload
    def __call__(
        self, truth: ColumnNames, /, *columns: ColumnNames, **options: Any
    ) -> Pipe[FrameLike, pl.DataFrame]: ...
    @overload
    def __call__(self, /, **options: Any) -> Self: ...
    def __call__(self, /, *args: Any, **options: Any) -> Any:
        if args and is_frame(args[0]):
            data, args = args[0], args[1:]
        else:
            data = options.pop("data", None)
        named = {name: options.pop(name) for name in _COLUMN_ARGUMENTS if name in options}
        named = {name: value for name, value in named.items() if value is not None}
        scorer = self.given(options)
        if data is None and not args and not named:
            return scorer
        call = Scoring(scorer, args, named)
        return call if data is None else call(data)

    def __rrshift__(self, data: Any) -> Any:
        raise ArgumentError(_needs_columns(self.where))


def _needs_columns(where: str) -> str:
    return (
        f'{where} needs the column that holds the truth, as in data >> rmse("y", ".pred"). '
        "by= and case_weights= go in that same call; in resampling, use add_case_weights(), "
        "or disparity() for groups."
    )


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value


@frozen(repr=False)
class Scoring(Pipe[FrameLike, pl.DataFrame]):
    """A metric that knows its columns, and waits for a frame."""

    scorer: ScoresFrames
    args: tuple[ColumnNames, ...] = field(converter=_tuples, eq=value_key)
    named: Args = field(converter=Args)

    def __attrs_post_init__(self) -> None:
        where = self.scorer.where
        advice = "For lists, arrays and Series, use a metric's `_vec` twin."
        check_names([*self.args, *self.named.values()], where, advice)
        checked(self.named.get("case_weights"), str | None, where, "case_weights")
        if not self.args and "truth" not in self.named:
            raise ArgumentError(_needs_columns(where))

    def __call__(self, subject: FrameLike, /) -> pl.DataFrame:
        columns = (self.named["truth"], *self.args) if "truth" in self.named else self.args
        selection = Selection(columns[0], columns[1:], **self.named.without("truth"))
        return self.scorer.score_frame(as_source(subject, self.scorer.where), selection)

    def __repr__(self) -> str:
        return call_text(repr(self.scorer), self.args, self.named)
