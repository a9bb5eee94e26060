"""Nested splits: each outer split knows how to split its analysis rows again."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, cast, overload

import polars as pl
from attrs import evolve

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError
from foldwise.core.frames import FrameLike
from foldwise.core.protocols import Model
from foldwise.core.verbs import KEPT_FRAME, Pipe, verb
from foldwise.splits.internal import inner_resamples
from foldwise.splits.split import Resamples, Split, as_resamples, same_rows

if TYPE_CHECKING:
    from foldwise.evaluate.result import Result

__all__ = ["nested_cv"]

Splits = Resamples | Split | list[Split] | tuple[Split, ...]
Splitter = Callable[[pl.DataFrame], Any]


class NestedVerb(Protocol):
    """How type checkers see `nested_cv`. Workflows and results belong to the layers above."""

    __name__: str

    @overload
    def __call__(
        self, data: FrameLike, /, outside: Splitter | Splits, inside: Splitter
    ) -> Resamples: ...
    @overload
    def __call__(
        self, *, outside: Splitter | Splits, inside: Splitter
    ) -> Pipe[FrameLike, Resamples]: ...
    @overload
    def __call__(
        self, resamples: Splits, inside: Splitter | None = None, **options: Any
    ) -> Pipe[Model, Result]: ...
    @overload
    def __call__(self, x: Model, /, resamples: Splits, **options: Any) -> Result: ...
    @overload
    def __call__(self, *args: Any, **options: Any) -> Any: ...
    def register[T](self, subject: Any) -> Callable[[T], T]: ...


def _nested_verb(function: Callable[..., Resamples]) -> NestedVerb:
    return cast(NestedVerb, verb(KEPT_FRAME)(function))


def check_scheme(inside: Any, where: str) -> None:
    """Refuse ready-made splits as `inside`, which cannot know each outer split's rows."""
    if not callable(inside):
        raise ArgumentError(
            f"{where} needs `inside` to be a way of splitting, with no data, but got a "
            f"{type(inside).__name__}. Write it as in inside=vfold_cv(v=5)."
        )


def nest(outer: Resamples, inside: Splitter, where: str) -> Resamples:
    """Give each split an inner scheme, tried on the first so that a mistake shows at once."""
    check_scheme(inside, where)
    inner_resamples(outer[0], inside)
    splits = tuple(evolve(split, inside=inside) for split in outer)
    title = f"{outer.title.splitlines()[0]}\nnested, with {brief(inside)} inside"
    return evolve(outer, splits=splits, title=title)


@_nested_verb
def nested_cv(data: pl.DataFrame, outside: Splitter | Splits, inside: Any) -> Resamples:
    """Nested resampling: tune within each outer split, and score on rows that tuning never saw.

    **On a frame**, `data >> nested_cv(outside=, inside=)` builds the splits. `outside` is a scheme,
    such as `vfold_cv(v=5)`, or splits already made of this frame. `inside` is a scheme, and each
    split's `.inner_resamples` applies it to that split's analysis rows. Inner splits keep
    bootstrap copies of a row on one side and outer groups whole. After a time-ordered `outside`,
    an `inside` that would train on later rows is refused.

    **On a workflow**, `wf >> nested_cv(resamples, inside=, grid=, search=, metrics=, ...)` runs
    them; `inside` is not needed if the splits are nested already. In each outer split it tunes on
    the inner splits, over `grid` or by `search`, refits the best candidate, and scores it on the
    assessment rows. The result has the outer scores, with the parameters chosen in each split.
    `collect_metrics` gives the estimate to report, `collect_inner` the inner scores, and
    `fit_best` the final model, tuned on all rows.

    >>> nested = datasets.mtcars() >> nested_cv(outside=vfold_cv(v=4), inside=vfold_cv(v=3))
    >>> nested[0].inner_resamples[0]
    <Split Fold1: 16 analysis, 8 assessment, of 24 rows>
    """
    made = outside(data) if callable(outside) else outside
    outer = as_resamples(made, "nested_cv()'s `outside`")
    if not callable(outside) and not same_rows(outer.data, data):
        raise ArgumentError(
            "nested_cv() needs `outside` to be splits of the frame that it is given, but they are "
            "of another one. Pass that frame, or a scheme such as vfold_cv(v=5)."
        )
    return nest(outer, inside, "nested_cv()")
