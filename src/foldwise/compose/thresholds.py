"""`adjust_probability_threshold`: a cut-off that is given, tuned or learned."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import evolve, frozen

from foldwise.compose.adjusting import Correction, FoldCount, Unadjusted, adjustment
from foldwise.core.checks import Proportion
from foldwise.core.errors import DataError, SpecError, listed
from foldwise.core.modes import Request, Task
from foldwise.core.protocols import Predictor
from foldwise.core.rows import Rows
from foldwise.core.scoring import Scorer, Truth
from foldwise.core.supervised import CLASS, PROB, event_position
from foldwise.core.tuning import Tune
from foldwise.core.values import Args, Array, Floats
from foldwise.metrics.base import Metric

__all__ = ["adjust_probability_threshold"]

_WHERE = "adjust_probability_threshold()"
_MOST_CUTS_AT_ONCE = 1024
_MOST_VALUES_AT_ONCE = 4_000_000


def _classes(probability: Floats, threshold: Any, event: int) -> Array:
    return np.asarray((probability >= threshold) == bool(event), np.intp)


@frozen(eq=False)
class Cut(Correction):
    threshold: float
    event: int
    learned: bool

    def predict(self, inner: Predictor, new: Rows, request: Request) -> Array:
        if request != CLASS:
            return inner.predict(new, request)
        return _classes(inner.predict(new, PROB)[:, self.event], self.threshold, self.event)

    def facts(self) -> Mapping[str, Any]:
        return {".threshold": self.threshold} if self.learned else {}


def check_two_classes(task: Task, where: str) -> None:
    if len(task.levels) != 2:
        raise SpecError(f"{where} needs two classes, but the outcome has {listed(task.levels)}.")


def _event(task: Task, threshold: object, told: Any) -> int:
    if told is None and task.event is not None:
        return task.event
    if told is None and isinstance(threshold, Metric):
        told = threshold.options.get("event")
    event = event_position(task.levels, told, _WHERE)
    if event is None:
        raise SpecError(
            f"{_WHERE} needs to know which of {listed(task.levels)} is the event, whose "
            f"probability is cut. Add set_event({task.levels[-1]!r}) to the workflow, or give "
            "`event=` here."
        )
    return event


def _scorer(metric: Metric, task: Task) -> Scorer:
    scorer, *others = metric.scorers(task)
    if others or scorer.request != CLASS:
        raise SpecError(
            f"{_WHERE} needs a metric of the predicted class, such as j_index or "
            f"misclassification_cost, but no threshold changes {metric.name}."
        )
    return scorer


def _check(rows: Rows, args: Args) -> None:
    check_two_classes(rows.task, _WHERE)
    event = _event(rows.task, args["threshold"], args["event"])
    if isinstance(args["threshold"], Metric):
        _scorer(args["threshold"], evolve(rows.task, event=event))


@adjustment("classification", settles="the class", check=_check, threshold=Tune(0.0, 1.0))
def adjust_probability_threshold(
    train: Unadjusted,
    threshold: Proportion | Metric = 0.5,
    *,
    event: str | int | bool | None = None,
    folds: FoldCount = 5,
) -> Cut:
    """Predict the event when its probability is at least `threshold`.

    `threshold` is a number, `tune()` (which refits nothing), or a metric of the predicted class.
    A metric is optimised on out-of-fold predictions from `folds` internal folds, and results show
    the threshold found as `.threshold`. The event is `event`, or the workflow's, or the metric's.
    Probabilities stay as they are.

    >>> wf = recipe("diabetes ~ age + pregnant") >> logistic_reg() >> set_event("pos")
    >>> result = (
    ...     wf
    ...     >> adjust_probability_threshold(j_index)
    ...     >> fit_resamples(vfold_cv(datasets.pima(), v=3), metrics=sens)
    ... )
    >>> result[".threshold"].is_between(0.2, 0.4).all()
    True
    """
    task = train.rows.task
    position = _event(task, threshold, event)
    if not isinstance(threshold, Metric):
        return Cut(threshold, position, learned=False)
    sample, task = train.held_out(folds), evolve(task, event=position)
    scorer, probability = _scorer(threshold, task), sample.predictions[:, position]
    truth = Truth(sample.truth, task, sample.weights, sample.rows.original, train.rows.truth)

    def losses(cuts: Floats) -> Floats:
        batches = min(math.ceil(len(cuts) * len(probability) / _MOST_VALUES_AT_ONCE), len(cuts))
        classes = (
            _classes(probability, c[:, None], position) for c in np.array_split(cuts, batches)
        )
        return scorer.measure.loss(np.concatenate([scorer.score(truth, c) for c in classes]))

    return Cut(best_cut(probability, losses), position, learned=True)


def best_cut(probability: Floats, losses: Callable[[Floats], Floats]) -> float:
    """Try a cut in each gap between probabilities; of very many, some and then their best part."""
    values = np.unique(probability)
    above_all = max((values[-1] + 1) / 2, np.nextafter(values[-1], 2))
    cuts = np.concatenate([[values[0] / 2], (values[:-1] + values[1:]) / 2, [above_all]])
    while True:
        stride = math.ceil(len(cuts) / _MOST_CUTS_AT_ONCE)
        tried = cuts[::stride]
        loss = losses(tried)
        if np.isnan(loss).all():
            raise DataError(
                f"{_WHERE} found its metric undefined at every threshold. The training rows need "
                "both classes, and for a gap between groups, both classes in each group."
            )
        # Of equals, the cut that departs least from the usual one.
        best = stride * int(np.lexsort((np.abs(tried - 0.5), loss))[0])
        if stride == 1:
            return float(cuts[best])
        cuts = cuts[max(best - stride, 0) : best + stride + 1]
