"""`conf_int`: how far a resampled score may be from the truth."""

from collections.abc import Callable

import numpy as np
import polars as pl

from foldwise.compare.collecting import concerning, has_scores, without
from foldwise.compare.result_set import ResultSet, labelled
from foldwise.compare.schemes import CorrectedT, design_of, overlap, score_matrix
from foldwise.core.checks import Count, OpenProportion
from foldwise.core.errors import SpecError, listed, warn
from foldwise.core.scoring import Measure, Scorer
from foldwise.core.seeds import generator
from foldwise.core.values import Floats, Ints
from foldwise.core.verbs import instance_of, verb
from foldwise.evaluate.rescoring import kept_truth
from foldwise.evaluate.result import Result
from foldwise.evaluate.summary import held_out_scores, rows_of, summarise
from foldwise.metrics.rows import take
from foldwise.splits.units import first_and_codes, members_of, stable_order

__all__ = ["conf_int"]

_WHERE = "conf_int()"
# Fewer held-out rows or groups than this say too little of their own spread.
_FEWEST_UNITS = 10
_JACKKNIFE_BLOCKS = 100
# lower, estimate, upper, method
Interval = tuple[float, float, float, str | None]
_NONE: Interval = (np.nan, np.nan, np.nan, None)


@verb(instance_of(Result | ResultSet, "a result"))
def conf_int(
    x: Result | ResultSet, level: OpenProportion = 0.95, *, times: Count = 1000, seed: int = 0
) -> pl.DataFrame:
    """An interval for each candidate's score, by a `.method` that suits the splits.

    Folds and Monte Carlo splits get the corrected resampled t. A single held-out set, and
    leave-one-out, get `times` bootstrap samples of the held-out rows or groups, or Wilson's
    interval for plain accuracy. Bootstraps, splits in time order and in-sample scores are refused.
    The interval of a candidate that was picked as the best of many flatters it: use `nested_cv`.

    >>> result = fit_resamples(workflow("mpg ~ wt", linear_reg()), vfold_cv(datasets.mtcars(), v=4))
    >>> conf_int(result).select(".metric", ".method").rows()
    [('rmse', 'corrected t'), ('rsq', 'corrected t')]
    """
    if isinstance(x, Result):
        return _intervals(x, level, times, seed)
    parts = []
    for entry in x.entries:
        with concerning(entry.task, entry.wflow_id):
            frame = _intervals(entry.result, level, times, seed)
        parts.append((entry, without(frame, entry.result.about.names)))
    return labelled(parts)


def _intervals(result: Result, level: float, times: int, seed: int) -> pl.DataFrame:
    scores = held_out_scores(result)
    summary = summarise(result, scores).with_row_index(".position")
    found = [_NONE] * summary.height
    design = design_of(result, _WHERE) if has_scores(result) else "subsamples"
    if design == "bootstrap":
        raise SpecError(
            f"{_WHERE} has no valid method for bootstraps, whose models learn from about 63% of "
            "the rows and from copies of them. Use vfold_cv() or mc_cv()."
        )
    ratio = overlap(result, design)
    for measure in result.about.measures:
        own = rows_of(summary, measure)
        configs = own[".config"].to_list()
        if design == "subsamples":
            test = CorrectedT.of(score_matrix(result, rows_of(scores, measure), configs), ratio)
            bounds = zip(test.mean, *test.bounds(level), strict=True)
            intervals: list[Interval] = [(lo, mean, up, "corrected t") for mean, lo, up in bounds]
        else:
            intervals = [_of_predictions(result, c, measure, level, times, seed) for c in configs]
        for position, interval in zip(own[".position"], intervals, strict=True):
            found[position] = interval
    schema = {".lower": float, ".estimate": float, ".upper": float, ".method": str}
    frame = pl.DataFrame(found, schema, orient="row").fill_nan(None)
    frame = _without_false_certainty(frame, summary[".metric"])
    columns, at = summary.get_columns(), summary.columns.index("mean")
    level_column = pl.Series(".level", [level] * frame.height, pl.Float64)
    return pl.DataFrame(
        [*columns[1:at], *frame[:, :3], level_column, frame[".method"], *columns[at + 3 :]]
    )


def _without_false_certainty(frame: pl.DataFrame, metrics: pl.Series) -> pl.DataFrame:
    """Scores that are all at an end of their range have no spread, which is not certainty."""
    flat = (pl.col(".lower") == pl.col(".upper")) & pl.col(".estimate").is_in([0.0, 1.0])
    if names := metrics.filter(frame.select(flat).to_series()).unique().sort().to_list():
        warn(f"{_WHERE} gives no bounds where {listed(names)} is 0, or 1, on all held-out rows.")
    return frame.with_columns(pl.when(~flat).then(pl.col(".lower", ".upper")))


def _of_predictions(
    result: Result, config: str, measure: Measure, level: float, times: int, seed: int
) -> Interval:
    cells = result.cells.filter(pl.col(".config") == config)
    if cells["failed"].any() or cells.height < len(result.about.ids):
        return _NONE
    kept = result.part("predictions")
    if kept is None:
        raise SpecError(f"{_WHERE} needs the predictions here. Run it again with save_pred=True.")
    kept, job = kept.filter(pl.col(".config") == config), result.sourced(_WHERE).job
    scorer = next(scorer for scorer in job.scorers if scorer.measure == measure)
    only = result.about.ids[0] if len(result.about.ids) == 1 else None
    score = _scoring(result, scorer, kept, only)
    split, rows = job.resamples[0], kept[".row"].to_numpy()
    known = next((k for k in (split.groups, split.origin) if k is not None), None)
    first, units = first_and_codes(rows if known is None else known[rows])
    estimate = score(np.arange(kept.height))
    if measure.name == "accuracy" and job.weights is None and len(first) == len(units):
        lower, upper = _wilson(estimate, len(units), level)
        return lower, estimate, upper, "Wilson"
    if len(first) < _FEWEST_UNITS:
        raise SpecError(
            f"{_WHERE} needs {_FEWEST_UNITS} held-out rows or groups to draw from, but this result "
            f"has {len(first)}. Hold more out, or use vfold_cv() or group_vfold_cv()."
        )
    lower, upper = _bca(score, estimate, units, level, times, seed)
    return (
        lower,
        estimate,
        upper,
        f"bootstrap of {'rows' if len(first) == len(units) else 'groups'}",
    )


def _scoring(
    result: Result, scorer: Scorer, kept: pl.DataFrame, id: str | None
) -> Callable[[Ints], float]:
    truth, predictions = kept_truth(result, kept, id), result.about.task.array(scorer.request, kept)
    return lambda rows: float(scorer.score(take(truth, rows), predictions[rows][None])[0])


def _wilson(share: float, count: int, level: float) -> tuple[float, float]:
    from scipy.stats import binomtest

    interval = binomtest(round(share * count), count).proportion_ci(level, "wilson")
    return float(interval.low), float(interval.high)


def _bca(
    score: Callable[[Ints], float],
    estimate: float,
    units: Ints,
    level: float,
    times: int,
    seed: int,
) -> tuple[float, float]:
    """Efron's bias-corrected and accelerated bootstrap, widened for few units as a t interval is.

    scipy's leaves out each unit in turn for the acceleration, which takes time in the square of
    their number. Here blocks of units are left out.
    """
    from scipy.special import ndtr, ndtri, stdtrit

    members, sizes, rng = stable_order(units), np.bincount(units), generator(seed, "conf_int")
    count = len(sizes)
    samples = (members_of(rng.integers(count, size=count), members, sizes) for _ in range(times))
    draws = np.array([score(rows) for rows in samples])
    draws = draws[~np.isnan(draws)]
    if np.isnan(estimate) or 2 * len(draws) < times:
        return np.nan, np.nan
    blocks = rng.permutation(count)[units] % _JACKKNIFE_BLOCKS
    without_one = np.array([score(np.flatnonzero(blocks != block)) for block in np.unique(blocks)])
    pull = np.nanmean(without_one) - without_one
    acceleration = np.nansum(pull**3) / (6 * np.nansum(pull**2) ** 1.5 or 1.0)
    below = (np.sum(draws < estimate) + np.sum(draws == estimate) / 2 + 0.5) / (len(draws) + 1)
    reach = stdtrit(count - 1, (1 + level) / 2) * np.sqrt(count / (count - 1))
    shifted: Floats = ndtri(below) + np.array([-reach, reach])
    shares = ndtr(ndtri(below) + shifted / np.maximum(1 - acceleration * shifted, 1e-9))
    lower, upper = np.quantile(draws, shares)
    return float(lower), float(upper)
