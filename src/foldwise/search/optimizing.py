"""`optimize`: the same searches, on a plain function."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from foldwise.core.checks import checked
from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, counted, warn
from foldwise.core.frames import check_new_names
from foldwise.core.scoring import Measure
from foldwise.core.tuning import Tune
from foldwise.core.values import Args, Floats
from foldwise.search.bayes import bayes_search
from foldwise.search.history import ITER, History
from foldwise.search.parameters import SPACE, Space, as_space
from foldwise.search.protocol import Search, Trials, drive

__all__ = ["optimize"]


class _Calls(Trials):
    def __init__(self, fn: Callable[..., Any], space: Space, seed: int) -> None:
        self.fn, self.space, self.seed = fn, space, seed
        self.calls: dict[Args, tuple[int, dict[str, float]]] = {}
        self.names: list[str] = []
        self.errors: list[Exception] = []

    def run(self, iters: Mapping[Args, int], splits: Sequence[int] | None) -> None:
        for candidate, iter in iters.items():
            if candidate not in self.calls:
                self.calls[candidate] = iter, self.call(candidate)

    def call(self, candidate: Args) -> dict[str, float]:
        try:
            returned = self.fn(**candidate)
        except Exception as error:
            error.add_note(f"optimize() called the function with {candidate}.")
            self.errors.append(error)
            return {}
        values = dict(returned) if isinstance(returned, Mapping) else {"value": returned}
        if not self.names:
            self.names = list(values)
            check_new_names([*self.space, ITER], self.names, "optimize()")
        numbers = values and all(isinstance(value, Real) for value in values.values())
        if not numbers or set(values) != set(self.names):
            raise ArgumentError(
                "optimize() needs a function that returns a number, or always the same dict of "
                f"numbers, but for {candidate} it returned {brief(returned)}."
            )
        return values

    def values(self) -> Floats:
        rows = [[own.get(n, np.nan) for n in self.names or [""]] for _, own in self.calls.values()]
        return np.array(rows, np.float64).reshape(len(rows), len(self.names) or 1)

    def history(self, iter: int) -> History:
        # Until a call has succeeded, nothing says what the objectives are named.
        measures = tuple(Measure(name, "standard", "minimize") for name in self.names or [""])
        return History(
            iter,
            self.seed,
            tuple(self.calls),
            np.array([iter for iter, _ in self.calls.values()], np.int64),
            self.values()[:, None],
            np.ones((len(self.calls), 1), bool),
            measures,
            tuple(range(len(measures))),
        )

    def frame(self) -> pl.DataFrame:
        iters = pl.Series(ITER, [iter for iter, _ in self.calls.values()], pl.Int64)
        pairs = zip(self.names, self.values().T, strict=False)
        values = (pl.Series(name, column, nan_to_null=True) for name, column in pairs)
        return self.space.frame(list(self.calls)).with_columns(iters, *values)


def optimize(
    fn: Callable[..., Any],
    space: Mapping[str, Tune],
    *,
    search: Search | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Minimise a function of keyword arguments that returns a number, or a dict of numbers.

    The frame has a row for each point, with `.iter` and then `value` or the dict's keys. The
    default search is `bayes_search(iter=25)`, which trades several numbers off by ParEGO. A call
    that raises gives nulls and one warning. After Ctrl-C the interrupt's `.partial` is the frame.

    >>> points = optimize(lambda x: (x - 3) ** 2, {"x": tune(0, 9)}, search=grid_search(10))
    >>> points.sort("value").row(0, named=True)
    {'x': 3, '.iter': 0, 'value': 0.0}
    """
    if not callable(fn) or not SPACE.accepts(space) or not as_space(space):
        raise ArgumentError(
            'optimize() needs a function and its ranges, as in optimize(fn, {"x": tune(0.0, 1.0)}),'
            f" but got {brief(fn)} and {brief(space)}."
        )
    search = checked(search, Search | None, "optimize()", "search") or bayes_search(25)
    calls = _Calls(fn, as_space(space), checked(seed, int, "optimize()", "seed"))
    try:
        drive(search, calls.space, calls)
    except KeyboardInterrupt as interrupt:
        vars(interrupt)["partial"] = calls.frame()
        raise
    if calls.errors and not calls.names:
        raise calls.errors[0]
    if calls.errors:
        first = calls.errors[0]
        warn(
            f"{len(calls.errors)} of {counted(len(calls.calls), 'call')} failed, and have null "
            f"values. The first cause: {type(first).__name__}: {first}"
        )
    return calls.frame()
