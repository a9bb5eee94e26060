"""What the loop knows of a metric."""

from collections.abc import Callable
from typing import Literal

import polars as pl
from attrs import field, frozen

from foldwise.core.modes import Request, Task
from foldwise.core.values import NO_ARGS, Args, Array, Floats

Direction = Literal["minimize", "maximize", "zero"]


def _unweighted() -> None:
    return None


@frozen(eq=False)
class Truth:
    """The rows being scored.

    `values` are as the task's mode reads them. `column(name, where)` gives any other column of the
    user's frame for these rows, and `training()` the values of the rows that were trained on,
    whose own weights are `training_weights()`.
    """

    values: Array
    task: Task
    weights: Floats | None
    column: Callable[[str, str], pl.Series]
    training: Callable[[], Array]
    training_weights: Callable[[], Floats | None] = _unweighted


@frozen
class Measure:
    """One number of a result. `labels` are further columns that set it apart, like `.eval_time`."""

    name: str
    estimator: str
    direction: Direction
    labels: Args = field(default=NO_ARGS, converter=Args)

    def loss(self, values: Floats) -> Floats:
        """The values turned so that lower is better."""
        if self.direction == "zero":
            return abs(values)
        return values if self.direction == "minimize" else -values


@frozen(eq=False)
class Scorer:
    """A metric made ready for one task.

    `score` takes the predictions of many candidates, stacked on a first axis, and gives one
    number each: NaN where the metric is undefined. A candidate's number does not depend, even in
    its last bit, on which others are stacked with it. `answers` are columns of the user's frame
    that it takes as the right answers, and which therefore must not be predictors.
    """

    measure: Measure
    request: Request
    score: Callable[[Truth, Array], Floats]
    answers: tuple[str, ...] = ()
