"""`compare_models`: paired differences on shared splits."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from foldwise.compare.collecting import best_config, has_scores, measure_in, shared_measure
from foldwise.compare.pairing import check_alike, check_paired
from foldwise.compare.result_set import TASK, Entry, ResultSet, stacked
from foldwise.compare.schemes import CorrectedT, design_of, overlap, score_matrix
from foldwise.compare.sets import named_items
from foldwise.core.checks import OpenProportion
from foldwise.core.errors import ArgumentError, SpecError, suggest
from foldwise.core.scoring import Measure
from foldwise.core.values import Array, Floats
from foldwise.core.verbs import Subject, verb
from foldwise.evaluate.result import Result
from foldwise.evaluate.summary import held_out_scores, rows_of

__all__ = ["compare_models"]

Adjust = Literal["holm", "bonferroni", "BH", "none"]
_WHERE = "compare_models()"


def _as_results(given: Result | ResultSet | Mapping[str, Result]) -> Result | ResultSet:
    if isinstance(given, Result | ResultSet):
        return given
    named = named_items(given, "results", _WHERE)
    if wrong := [name for name, result in named if not isinstance(result, Result)]:
        raise ArgumentError(
            f"{_WHERE} needs {wrong[0]!r} to be a result, as fit_resamples() gives, but got a "
            f"{type(given[wrong[0]]).__name__}."
        )
    return ResultSet(tuple(Entry(None, name, "", "", result) for name, result in named))


_RESULTS: Subject[Result | ResultSet | Mapping[str, Result], Result | ResultSet] = Subject(
    "a benchmark, a tuning result, or a dict of results",
    lambda value: isinstance(value, Result | ResultSet | Mapping),
    _as_results,
)


@verb(_RESULTS)
def compare_models(
    x: Result | ResultSet,
    metric: Any = None,
    *,
    reference: str | None = None,
    adjust: Adjust = "holm",
    level: OpenProportion = 0.95,
    eval_time: float | None = None,
) -> pl.DataFrame:
    """Test each pair of workflows, or of a tuning result's candidates, on the splits they share.

    `estimate` is `model_1` less `model_2`, by the corrected resampled t-test. `p.adjusted` allows
    for the number of pairs in a task, and `better` names the winner where it is under `1 - level`.
    `reference` compares the others with one only. A tuned workflow stands in by its best candidate,
    which flatters it; `auto_tune` does not. Results on different splits are refused.

    >>> workflows = {"wt": workflow("mpg ~ wt", linear_reg())}
    >>> results = benchmark(workflows, {"cars": vfold_cv(datasets.mtcars(), repeats=3)})
    >>> compare_models(results, "rmse").select("model_1", "model_2", "better").rows()
    [('wt', 'baseline', 'wt')]
    """
    whole = isinstance(x, Result)
    results = ResultSet((Entry(None, "", "", "", x),)) if isinstance(x, Result) else x
    frames = []
    for task in results.tasks:
        entries = results.on(task)
        named = [(entry.label, entry.result) for entry in entries]
        check_paired(named, _WHERE)
        check_alike(named, _WHERE)
        measure = shared_measure(entries, metric, eval_time, _WHERE)
        names, scores = _contenders(entries, measure, every_candidate=whole)
        first, second = _pairs(names, reference)
        test = CorrectedT.of(scores[first] - scores[second], _overlap(entries))
        frame = _tested(test, adjust, level)
        wins = _wins(measure, scores[first], scores[second])
        better = names[np.where(wins, first, second)]
        labels = {TASK: task} if task is not None else {}
        front = pl.DataFrame(
            {**labels, ".metric": measure.name, **measure.labels}
            | {"model_1": names[first], "model_2": names[second]}
        )
        decided = pl.when(pl.col("p.adjusted") < 1 - level).then(better)
        frames.append(front.hstack(frame).with_columns(better=decided))
    return stacked(frames)


def _contenders(
    entries: Sequence[Entry], measure: Measure, *, every_candidate: bool
) -> tuple[pl.Series, Floats]:
    names, matrices = list[str](), []
    for entry in entries:
        result = entry.result
        own = measure_in(result, measure, _WHERE)
        if every_candidate:
            configs = result.cells[".config"].unique(maintain_order=True).to_list()
        else:
            configs = [best_config(result, own, _WHERE)]
        names += configs if every_candidate else [entry.wflow_id]
        matrices.append(score_matrix(result, rows_of(held_out_scores(result), own), configs))
    return pl.Series(names), np.concatenate(matrices)


def _pairs(names: pl.Series, reference: str | None) -> tuple[list[int], list[int]]:
    if len(names) < 2:
        raise ArgumentError(
            f"{_WHERE} needs two workflows or candidates, but got one. Give it a benchmark, or "
            'results on the same splits as {"a": first, "b": second}.'
        )
    if reference is None:
        pairs = list(itertools.combinations(range(len(names)), 2))
    elif (at := names.index_of(reference)) is None:
        raise ArgumentError(f"{_WHERE} found no {reference!r}. {suggest(reference, names)}")
    else:
        pairs = [(other, at) for other in range(len(names)) if other != at]
    return [first for first, _ in pairs], [second for _, second in pairs]


def _wins(measure: Measure, first: Floats, second: Floats) -> Array:
    """Where the first has the better mean, over the splits on which both have a score."""
    shared = ~np.isnan(first + second)
    return measure.loss(first.sum(1, where=shared)) < measure.loss(second.sum(1, where=shared))


def _overlap(entries: Sequence[Entry]) -> float:
    results = [entry.result for entry in entries]
    result = max(results, key=lambda own: (own.source is not None, has_scores(own)))
    design = design_of(result, _WHERE)
    if design == "holdout":
        raise SpecError(f"{_WHERE} needs several splits, but got one. Use vfold_cv() or mc_cv().")
    return overlap(result, design)


def _tested(test: CorrectedT, adjust: Adjust, level: float) -> pl.DataFrame:
    from scipy.special import stdtr

    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where((test.mean == 0) & (test.n > 1), 0.0, test.mean / test.std_error)
    p = 2 * stdtr(test.n - 1, -np.abs(statistic))
    low, high = test.bounds(level)
    columns = {
        "estimate": test.mean,
        "std.error": test.std_error,
        "conf.low": low,
        "conf.high": high,
        "n": test.n.astype(np.int64),
        "statistic": statistic,
        "p.value": p,
        "p.adjusted": adjusted(p, adjust),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def adjusted(p: Floats, method: Adjust) -> Floats:
    """R's `p.adjust`. A NaN is no test."""
    from scipy.stats import false_discovery_control

    order = np.argsort(p)[: np.sum(~np.isnan(p))]
    rising, count, found = p[order], len(order), p.copy()
    if method == "holm":
        found[order] = np.maximum.accumulate(rising * np.arange(count, 0, -1))
    elif method == "bonferroni":
        found[order] = rising * count
    elif method == "BH":
        found[order] = false_discovery_control(rising)
    return np.minimum(found, 1)
