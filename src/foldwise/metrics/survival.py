"""Metrics for censored times."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from foldwise.core.censored import (
    CENSORED,
    MEAN_TIME,
    could_be_censored,
    eval_times,
    kaplan_meier,
    read_curves,
)
from foldwise.core.checks import OpenProportion
from foldwise.core.errors import ArgumentError, DataError, SpecError, listed
from foldwise.core.frames import FrameLike
from foldwise.core.modes import Task
from foldwise.core.scoring import Truth
from foldwise.core.table import Table
from foldwise.core.values import Args, Array, Floats, Ints
from foldwise.metrics.define import metric
from foldwise.metrics.kinds import Always, Columns, Kind, Reading, Variant, numbers, only
from foldwise.metrics.ranking import Sweep, roc_area
from foldwise.metrics.sums import mean, total

__all__ = [
    "brier_survival",
    "brier_survival_integrated",
    "brier_survival_integrated_vec",
    "brier_survival_vec",
    "concordance_survival",
    "concordance_survival_vec",
    "log_loss_survival",
    "log_loss_survival_vec",
    "roc_auc_survival",
    "roc_auc_survival_vec",
]

_SURV = re.compile(r"\s*Surv\(\s*`?(.+?)`?\s*,\s*`?(.+?)`?\s*\)\s*")


def _surv_names(truth: Any) -> Any:
    match = _SURV.fullmatch(truth) if isinstance(truth, str) else None
    return match.groups() if match else truth


def _read_truth(columns: Columns, where: str) -> tuple[Task, Array]:
    # The columns of a matrix have no names to tell them apart.
    named = [column.alias(column.name or f"column {i}") for i, column in enumerate(columns)]
    table = Table.from_frame(pl.DataFrame(named))
    if not could_be_censored(table):
        raise DataError(
            f"{where} needs its truth to be {CENSORED.expects}, but got {listed(table.names)}. "
            'Name both columns, as "Surv(time, status)" or ["time", "status"].'
        )
    task = CENSORED.describe(Task(CENSORED, table.names), table)
    return task, task.truth(table)


def _read_times(truth: Columns, estimate: Columns, options: Args, where: str) -> Reading:
    column = only(estimate, "estimate", where)
    values = numbers(column, where, "Use `.pred_time`, or any score that grows with life.")
    return Reading(*_read_truth(truth, where), -values if column.name == ".pred_risk" else values)


def _read_curves(truth: Columns, estimate: Columns, options: Args, where: str) -> Reading:
    times, values = read_curves(only(estimate, "estimate", where), options.get("eval_time"), where)
    if np.any((values < 0) | (values > 1)):
        raise DataError(f"{where} needs survival probabilities from 0 to 1, but got others.")
    return Reading(*_read_truth(truth, where), values, Args({"eval_time": times}))


def _over_times(options: Args, where: str) -> Sequence[Variant]:
    if "eval_time" not in options:
        raise SpecError(
            f"{where} needs the times at which to judge survival. Give eval_time=[...] to it, to "
            "metric_set(), or to the function that resamples."
        )
    times = {"eval_time": options["eval_time"]}
    return (Variant(CENSORED.request("survival", times), args={"times": times["eval_time"]}),)


def _at_each_time(options: Args, where: str) -> Sequence[Variant]:
    (whole,) = _over_times(options, where)
    return [
        Variant(whole.request, {".eval_time": time}, {"time": time, "place": place})
        for place, time in enumerate(options["eval_time"])
    ]


def _of_curves(name: str, variants: Any) -> Kind:
    options = {"eval_time": Any, "training": FrameLike}
    return Kind(name, _MODES, variants, _read_curves, r"\.pred", options, False, _surv_names)


_MODES = frozenset({CENSORED.name})
TIMES = Kind(
    "survival time", _MODES, Always(MEAN_TIME), _read_times, r"\.pred_time", truth_names=_surv_names
)
AT_EACH_TIME = _of_curves("survival probability", _at_each_time)
OVER_TIMES = _of_curves("survival curve", _over_times)
_TIDIERS = {"eval_time": eval_times}


def _ordered_pairs(order: Ints, events: Floats, weights: Floats, estimate: Floats) -> Floats:
    """The weight of the pairs, an event and a row later in `order`, in which the later one has a
    lower estimate, an equal one and a higher one.

    A pair is counted at the highest bit in which its places differ: one sort for each bit.
    """
    ranks, size = np.unique(estimate, return_inverse=True)[1], len(estimate)
    found = np.zeros(3)
    for bit in range(int(order.max()).bit_length()):
        block, later = (order >> (bit + 1)) * size, (order >> bit) & 1 == 1
        keys, earlier = block + ranks, ~later & (events > 0)
        rising = np.argsort(keys[later], kind="stable")
        passed = np.append(0, np.cumsum(weights[later][rising]))
        cuts = np.array([block, keys, keys + 1, block + size])[:, earlier]
        between = np.diff(passed[np.searchsorted(keys[later][rising], cuts)], axis=0)
        found += total(between, weights[earlier])
    return found


@metric(TIMES, "maximize")
def concordance_survival(truth: Truth, estimate: Floats) -> Floats:
    """Harrell's C: how often, of two rows, the one that lived longer was predicted to.

    A row censored at the time of an event outlived it, two events at one time are not compared,
    and equal predictions count a half. A column named `.pred_risk` is read the other way round.

    >>> data = pl.DataFrame({"time": [1, 2, 3], "status": [1, 1, 0], "life": [4, 9, 5]})
    >>> round(concordance_survival(data, "Surv(time, status)", "life")[".estimate"].item(), 3)
    0.667
    """
    time, events = truth.values.T
    order = 2 * np.unique(time, return_inverse=True)[1] + (events == 0)
    weights = np.ones(len(time)) if truth.weights is None else truth.weights
    wrong, tied, right = np.transpose([_ordered_pairs(order, events, weights, e) for e in estimate])
    return np.asarray((right + tied / 2) / (right + tied + wrong))


def censoring_weights(truth: Truth, times: Sequence[float]) -> Floats:
    """As (times, rows): 1 over the chance of being still observed, and 0 for a row lost by then.

    They are NaN at a time to which the training rows say that nobody is followed, because the
    survivors' part of a score is then unknown.
    """
    observed = kaplan_meier(truth.training(), truth.training_weights(), censoring=True)
    (time, events), horizons = truth.values.T, np.array(times)[:, None]
    followed = observed.at(horizons)
    weights = np.where(time > horizons, 1 / followed, events / observed.before(time))
    return np.where(followed > 0, weights, np.nan)


def _brier(truth: Truth, estimate: Floats, time: float, weights: Floats) -> Floats:
    alive = truth.values[:, 0] > time
    return mean(np.square(alive - estimate) * weights, truth.weights)


@metric(AT_EACH_TIME, "minimize", tidiers=_TIDIERS)
def brier_survival(truth: Truth, estimate: Floats, *, time: float, place: int) -> Floats:
    """The squared error of the chance of surviving each `eval_time`, weighted for censoring.

    The weights come from the training rows: those of the split, or on a frame `training=`. It is
    undefined from the time at which the last of those is censored.

    >>> rats = datasets.rats()
    >>> cox = fit(proportional_hazards(), "Surv(time, status) ~ rx", rats)
    >>> scored = augment(cox, rats, eval_time=[60, 90])
    >>> brier_survival(scored, "Surv(time, status)", training=rats)[".estimate"].round(3).to_list()
    [0.026, 0.103]
    """
    return _brier(truth, estimate[:, :, place], time, censoring_weights(truth, [time])[0])


def _needs_two_times(task: Task, weighted: bool, options: Args, where: str) -> None:
    if len(options.get("eval_time", ())) == 1:
        raise ArgumentError(f"{where} needs at least two times in `eval_time` to integrate over.")


@metric(OVER_TIMES, "minimize", tidiers=_TIDIERS, check=_needs_two_times)
def brier_survival_integrated(truth: Truth, estimate: Floats, *, times: Sequence[float]) -> Floats:
    """The area under `brier_survival` over `eval_time`, divided by the last time as in yardstick.

    >>> metric_set(brier_survival_integrated, eval_time=[0, 50, 100])
    metric_set(brier_survival_integrated(eval_time=(0.0, 50.0, 100.0)))
    """
    weights, rising = censoring_weights(truth, times), np.argsort(times).tolist()
    scores = np.transpose([_brier(truth, estimate[:, :, i], times[i], weights[i]) for i in rising])
    return total(scores[:, 1:] + scores[:, :-1], np.diff(np.sort(times))) / (2 * max(times))


@metric(AT_EACH_TIME, "maximize", tidiers=_TIDIERS)
def roc_auc_survival(truth: Truth, estimate: Floats, *, time: float, place: int) -> Floats:
    """How well survival at each `eval_time` tells the rows with an event by then from survivors.

    Censoring is weighted for as in `brier_survival`. It is undefined before the first event.

    >>> wf = workflow("Surv(time, status) ~ rx", proportional_hazards())
    >>> scores = fit_resamples(
    ...     wf, apparent(datasets.rats()), metrics=roc_auc_survival(eval_time=90)
    ... )
    >>> round(scores[".estimate"].item(), 2)
    0.56
    """
    weights = censoring_weights(truth, [time])[0]
    weights = weights if truth.weights is None else weights * truth.weights
    return roc_area(Sweep.of(truth.values[:, 0] <= time, -estimate[:, :, place], weights))


def _needs_a_later_time(task: Task, weighted: bool, options: Args, where: str) -> None:
    if options.get("eval_time") == (0,):
        raise ArgumentError(f"{where} needs a time after 0 in `eval_time`.")


@metric(OVER_TIMES, "minimize", tidiers=_TIDIERS, check=_needs_a_later_time)
def log_loss_survival(
    truth: Truth, estimate: Floats, *, times: Sequence[float], eps: OpenProportion = 1e-6
) -> Floats:
    """The right-censored log loss, of curves drawn straight from 1 through each `eval_time`.

    An event costs minus the log of the chance of its interval, and a censored row that of living
    so long. Rows that outlive the last time are censored there. No chance counts as below `eps`.
    It needs no censoring weights, and does not depend on the unit of time.

    >>> wf = workflow("Surv(time, status) ~ rx", proportional_hazards())
    >>> loss = log_loss_survival(eval_time=[60, 80, 100])
    >>> round(fit_resamples(wf, apparent(datasets.rats()), metrics=loss)[".estimate"].item(), 2)
    0.46
    """
    rising = [i for i in np.argsort(times).tolist() if times[i] > 0]
    knots = np.append(0, np.take(times, rising))
    curves = np.insert(estimate[:, :, rising], 0, 1.0, axis=2)
    time, events = truth.values.T
    seen, rows = np.minimum(time, knots[-1]), np.arange(len(time))
    ends = np.maximum(np.searchsorted(knots, seen), 1)
    start = curves[:, rows, ends - 1]
    fall = start - curves[:, rows, ends]
    along = (seen - knots[ends - 1]) / np.diff(knots)[ends - 1]
    chances = np.where((events > 0) & (time == seen), fall, start - along * fall)
    return mean(0.0 - np.log(np.maximum(chances, eps)), truth.weights)


concordance_survival_vec = concordance_survival.vec
brier_survival_vec = brier_survival.vec
brier_survival_integrated_vec = brier_survival_integrated.vec
roc_auc_survival_vec = roc_auc_survival.vec
log_loss_survival_vec = log_loss_survival.vec
