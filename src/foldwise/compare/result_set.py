"""The results of several workflows, on one task or on several, as one frame."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import polars as pl
from attrs import evolve, frozen

from foldwise.compare.pairing import check_paired
from foldwise.core.display import ActsAsFrame
from foldwise.core.errors import ArgumentError, counted, suggest
from foldwise.core.verbs import verb
from foldwise.evaluate.result import Result

__all__ = ["ResultSet", "combine_results", "extract_workflow_set_result"]

TASK, WFLOW_ID = "task", "wflow_id"


@frozen
class Entry:
    """One workflow's result on one task. A workflow set has no tasks, so its `task` is None."""

    task: str | None
    wflow_id: str
    preproc: str
    model: str
    result: Result
    is_baseline: bool = False

    @property
    def label(self) -> str:
        return label_of(self.task, self.wflow_id)


def label_of(task: str | None, wflow_id: str) -> str:
    return repr(wflow_id) if task is None else f"{wflow_id!r} on {task!r}"


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Frames under each other. A column whose type differs, as classes do by task, becomes text."""
    types: dict[str, set[pl.DataType]] = {}
    for column in (column for frame in frames for column in frame if column.dtype != pl.Null):
        types.setdefault(column.name, set()).add(column.dtype)
    mixed = {n for n, own in types.items() if len(own) > 1 and not all(t.is_numeric() for t in own)}
    alike = (
        pl.DataFrame([c.alias("").cast(str).alias(c.name) if c.name in mixed else c for c in frame])
        for frame in frames
    )
    return pl.concat(alike, how="diagonal_relaxed")


def labelled(parts: Iterable[tuple[Entry, pl.DataFrame]], *more: str) -> pl.DataFrame:
    """Each entry's frame, after `task`, `wflow_id` and any `more` of the entry's fields."""
    entries, frames = zip(*parts, strict=True)
    body = stacked(frames)
    owner = pl.Series(range(len(frames))).repeat_by(pl.Series([f.height for f in frames])).explode()
    names = [WFLOW_ID, *more] if entries[0].task is None else [TASK, WFLOW_ID, *more]
    front = (
        pl.Series(f".{n}" if n in body.columns else n, [getattr(e, n) for e in entries])[owner]
        for n in names
    )
    return pl.DataFrame([*front, *body])


def settings_of(result: Result) -> list[str]:
    """The columns of parameters, given or chosen, which mean nothing to another workflow."""
    return result.columns[1 : result.columns.index(".metric")]


@frozen(repr=False)
class ResultSet(ActsAsFrame):
    """What `benchmark` and `workflow_map` give: a row for each workflow, split and metric.

    It reads like a frame, and serves `collect_*`, `rank_results`, `compare_models`, `conf_int` and
    `fit_best`. `extract_workflow_set_result` gives one workflow's own result, and `+` combines.
    """

    entries: tuple[Entry, ...]

    advice_when_refused = "Use rank_results(), or take one out with extract_workflow_set_result()."

    @property
    def frame(self) -> pl.DataFrame:
        return labelled((e, e.result.drop(settings_of(e.result))) for e in self.entries)

    @property
    def tasks(self) -> tuple[str | None, ...]:
        return tuple(dict.fromkeys(entry.task for entry in self.entries))

    def on(self, task: str | None) -> list[Entry]:
        return [entry for entry in self.entries if entry.task == task]

    def on_only(self, task: str | None, where: str) -> list[Entry]:
        """The entries of the task that was named, which need not be if there is only one."""
        if found := self.on(self.tasks[0] if task is None and len(self.tasks) == 1 else task):
            return found
        problem = "needs `task=`" if task is None else f"found no task {task!r}"
        raise ArgumentError(f"{where} {problem}. {suggest(task, filter(None, self.tasks))}")

    def result_of(self, id: str, task: str | None, where: str) -> Result:
        results = {entry.wflow_id: entry.result for entry in self.on_only(task, where)}
        if id not in results:
            raise ArgumentError(f"{where} found no workflow {id!r}. {suggest(id, results)}")
        return results[id]

    def __add__(self, other: ResultSet) -> Self:
        if not isinstance(other, ResultSet):
            raise ArgumentError(
                "Only the results of benchmark() or workflow_map() combine, but got a "
                f"{type(other).__name__}. To compare other results, give compare_models() a dict."
            )
        if (None in self.tasks) != (None in other.tasks):
            raise ArgumentError(
                "A benchmark has tasks and a workflow set has none, so they do not combine. "
                "Give the workflow set to benchmark()."
            )
        for task in set(self.tasks) & set(other.tasks):
            pair = self.on(task)[0], other.on(task)[0]
            check_paired([(entry.label, entry.result) for entry in pair], "Combining results")
        # Each benchmark brings the baseline, which is needed once.
        baselines = {entry.task for entry in self.entries if entry.is_baseline}
        added = (e for e in other.entries if not (e.is_baseline and e.task in baselines))
        entries = (*self.entries, *added)
        if twice := [label for label, n in Counter(e.label for e in entries).items() if n > 1]:
            raise ArgumentError(
                f"Both results have {twice[0]}. Run one of them under another name."
            )
        order = list(dict.fromkeys(entry.task for entry in entries))
        return evolve(self, entries=tuple(sorted(entries, key=lambda e: order.index(e.task))))

    def _display(self) -> tuple[str, pl.DataFrame]:
        sizes = [counted(len({entry.wflow_id for entry in self.entries}), "workflow")]
        if None not in self.tasks:
            sizes.append(counted(len(self.tasks), "task"))
        if failed := sum(int(entry.result.cells["failed"].sum()) for entry in self.entries):
            sizes.append(f"{counted(failed, 'failed fit')}: see collect_notes()")
        kind = "Workflow set" if None in self.tasks else "Benchmark"
        return f"{kind} results ({', '.join(sizes)})", self.frame


def combine_results(first: ResultSet, /, *others: ResultSet) -> ResultSet:
    """Benchmarks, or results of workflow sets, as one. `first + second` is the same.

    They may add workflows, tasks or both. A workflow that is in two of them on one task is refused,
    and so are different splits under one task's name. The baseline is kept once.

    >>> cars = {"cars": vfold_cv(datasets.mtcars(), v=4)}
    >>> lm = benchmark({"lm": workflow("mpg ~ wt", linear_reg())}, cars)
    >>> knn = benchmark({"knn": workflow("mpg ~ wt", nearest_neighbor())}, cars)
    >>> combine_results(lm, knn)["wflow_id"].unique(maintain_order=True).to_list()
    ['lm', 'baseline', 'knn']
    """
    if not isinstance(first, ResultSet):
        raise ArgumentError(
            "combine_results() takes results of benchmark() or workflow_map(), each as an "
            f"argument, but got a {type(first).__name__}."
        )
    return sum(others, first)


@verb(ResultSet)
def extract_workflow_set_result(x: ResultSet, id: str, *, task: str | None = None) -> Result:
    """One workflow's own result, with its parameters, for `show_best`, `replay` and the like.

    >>> workflows = workflow_set({"wt": "mpg ~ wt"}, {"knn": nearest_neighbor(neighbors=tune())})
    >>> results = workflows >> workflow_map(resamples=vfold_cv(datasets.mtcars(), v=4), grid=3)
    >>> extract_workflow_set_result(results, "wt_knn").columns[:2]
    ['id', 'neighbors']
    """
    return x.result_of(id, task, "extract_workflow_set_result()")
