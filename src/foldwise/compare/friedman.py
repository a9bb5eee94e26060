"""`friedman_test`: do workflows differ across tasks?"""

from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.compare.collecting import ranking, shared_measure
from foldwise.compare.result_set import WFLOW_ID, ResultSet, label_of
from foldwise.core.checks import OpenProportion
from foldwise.core.display import ActsAsFrame
from foldwise.core.errors import DataError, counted, listed, warn
from foldwise.core.values import Floats
from foldwise.core.verbs import verb
from foldwise.evaluate.summary import rows_of

__all__ = ["FriedmanTest", "friedman_test"]

_WHERE = "friedman_test()"
# Means that agree to this many digits are a tie, whatever order they were summed in.
_DIGITS = 12


@frozen(repr=False)
class FriedmanTest(ActsAsFrame):
    """Friedman's test as a frame of one row, with the `ranks` and Nemenyi's test of the `pairs`.

    Two workflows differ, at `level`, if their mean ranks are over `critical_difference` apart.
    """

    metric: str
    n_tasks: int
    statistic: float
    p_value: float
    level: float
    critical_difference: float
    mean_ranks: tuple[tuple[str, float], ...]

    @property
    def frame(self) -> pl.DataFrame:
        row = {
            ".metric": self.metric,
            "tasks": self.n_tasks,
            "statistic": self.statistic,
            "df": len(self.mean_ranks) - 1,
            "p.value": self.p_value,
            "critical_difference": self.critical_difference,
        }
        return pl.DataFrame([row])

    @property
    def ranks(self) -> pl.DataFrame:
        """Each workflow's mean rank over the tasks, best (lowest) first."""
        return pl.DataFrame(list(self.mean_ranks), [WFLOW_ID, "mean_rank"], orient="row")

    @property
    def pairs(self) -> pl.DataFrame:
        """Nemenyi's test of each pair, whose p-values allow for the number of pairs."""
        from scipy.stats import studentized_range

        names, ranks = self.ranks.get_columns()
        first, second = np.triu_indices(len(names), 1)
        gaps = (ranks[second] - ranks[first]).to_numpy()
        p = studentized_range.sf(gaps / _rank_error(len(names), self.n_tasks), len(names), np.inf)
        pairs = {"model_1": names[first], "model_2": names[second], "rank_difference": gaps}
        decided = (pl.col("p.adjusted") < 1 - self.level) & (self.p_value < 1 - self.level)
        frame = pl.DataFrame({**pairs, "p.adjusted": p})
        return frame.with_columns(better=pl.when(decided).then("model_1"))

    def _display(self) -> tuple[str, pl.DataFrame]:
        ranks = ", ".join(f"{name} {rank:.2f}" for name, rank in self.mean_ranks)
        return f"Friedman test on {counted(self.n_tasks, 'task')}\nMean ranks: {ranks}", self.frame


def _rank_error(workflows: int, tasks: int) -> float:
    return float(np.sqrt(workflows * (workflows + 1) / (12 * tasks)))


@verb(ResultSet)
def friedman_test(
    x: ResultSet,
    metric: Any = None,
    *,
    level: OpenProportion = 0.95,
    eval_time: float | None = None,
) -> FriedmanTest:
    """Rank the workflows of a benchmark within each task, and test whether their ranks differ.

    `.pairs` is Nemenyi's post-hoc test, and `autoplot` draws the critical differences. Ties share
    a rank, and a workflow that failed on a task is last there. With few tasks it shows little.

    >>> tasks = {y: vfold_cv(datasets.mtcars(), v=4) for y in ("mpg", "hp", "wt", "disp")}
    >>> results = benchmark({"knn": nearest_neighbor()}, tasks, outcomes={y: y for y in tasks})
    >>> friedman_test(results, "rmse").ranks.rows()
    [('knn', 1.0), ('baseline', 2.0)]
    """
    from scipy.stats import chi2, rankdata, studentized_range

    names = list(dict.fromkeys(entry.wflow_id for entry in x.entries))
    n, k = len(x.tasks), len(names)
    if n < 2 or k < 2:
        raise DataError(
            f"{_WHERE} needs two workflows and two tasks or more, but got {k} and {n}. "
            "On one task, use compare_models()."
        )
    measure = shared_measure(x.entries, metric, eval_time, _WHERE)
    losses = np.array([_losses(x, task, names, measure.name, eval_time) for task in x.tasks])
    if failed := [label_of(x.tasks[i], names[j]) for i, j in np.argwhere(np.isnan(losses))]:
        warn(f"{_WHERE} ranks last what has no {measure.name}: {', '.join(failed)}.")
    ranks = rankdata(np.where(np.isnan(losses), np.inf, losses), axis=1)
    centred = ranks - (k + 1) / 2
    statistic = (k - 1) * np.sum(centred.sum(axis=0) ** 2) / (np.sum(centred**2) or 1.0)
    critical = studentized_range.ppf(level, k, np.inf) * _rank_error(k, n)
    means = sorted(zip(names, ranks.mean(axis=0).tolist(), strict=True), key=lambda pair: pair[1])
    p = float(chi2.sf(statistic, k - 1))
    return FriedmanTest(measure.name, n, float(statistic), p, level, float(critical), tuple(means))


def _losses(
    results: ResultSet, task: str | None, names: list[str], metric: str, eval_time: float | None
) -> Floats:
    entries = results.on(task)
    if absent := [name for name in names if all(entry.wflow_id != name for entry in entries)]:
        raise DataError(
            f"{_WHERE} needs every workflow on every task, but {task!r} lacks {listed(absent)}. "
            "Benchmark what is missing, and add it with +."
        )
    measure = shared_measure(entries, metric, eval_time, _WHERE)
    rows = rows_of(ranking(entries, metric, eval_time, True, _WHERE), measure).drop_nulls("rank")
    means = dict(zip(rows[WFLOW_ID], rows["mean"].round_sig_figs(_DIGITS), strict=True))
    return measure.loss(np.array([means.get(name, np.nan) for name in names]))
