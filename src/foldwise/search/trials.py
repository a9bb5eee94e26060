"""Running a search on the splits of a study."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.core.rows import Rows
from foldwise.core.values import NO_ARGS, Args
from foldwise.evaluate.result import Result
from foldwise.evaluate.study import Study
from foldwise.search.earlier import reuse
from foldwise.search.grids import Grid, candidates_in
from foldwise.search.history import ITER, History
from foldwise.search.parameters import Space
from foldwise.search.protocol import Search, Trials, drive
from foldwise.search.ranges import completed_space, with_sharing
from foldwise.search.simple import GridSearch
from foldwise.splits.split import APPARENT


class StudyTrials(Trials):
    """Searches see only the splits that hold rows out."""

    def __init__(self, study: Study, search: Search) -> None:
        self.study, self.search = study, search
        ids = study.job.resamples.ids
        self.splits = [i for i, id in enumerate(ids) if id != APPARENT or len(ids) == 1]
        self.iters: dict[Args, int] = {}
        self.cell_iters: dict[tuple[int, int], int] = {}

    def values(self, candidate: Args) -> Args:
        """A candidate of the search's space, as values for the study's parameters."""
        return candidate

    def run(self, iters: Mapping[Args, int], splits: Sequence[int] | None) -> None:
        study, numbers, earlier = self.study, [], self.search.initial
        for candidate, iter in iters.items():
            labels = {ITER: iter} if self.search.iter_of == "candidate" else NO_ARGS
            numbers += study.propose([self.values(candidate)], labels)
            self.iters.setdefault(candidate, iter)
        if isinstance(earlier, Result) and not study.cells:
            reuse(earlier, study, numbers)
        study.evaluate(numbers, None if splits is None else [self.splits[i] for i in splits])
        if self.search.iter_of == "cell":
            self.cell_iters = dict.fromkeys(study.cells, max(iters.values())) | self.cell_iters

    def history(self, iter: int) -> History:
        study = self.study
        scores = study.scores()
        done = np.zeros(scores.shape[:2], bool)
        for split, candidate in study.cells:
            done[candidate, split] = True
        return History(
            iter,
            study.job.rows.seed,
            tuple(self.iters),
            np.fromiter(self.iters.values(), np.int64),
            scores[:, self.splits],
            done[:, self.splits],
            tuple(scorer.measure for scorer in study.job.scorers),
            (0,),
            self.data,
        )

    def training(self) -> Rows:
        """The rows that some split trains on."""
        job = self.study.job
        used = np.unique(np.concatenate([split.analysis_rows for split in job.resamples]))
        whole = evolve(job.resamples[0], analysis=used, assessment=np.empty(0, np.int64))
        return evolve(job, resamples=evolve(job.resamples, splits=(whole,))).training(0)

    def data(self) -> pl.DataFrame:
        rows = self.training()
        return rows.source[rows.origin]

    def finish(self, space: Space) -> Result:
        """Run the search to its end."""
        with self.study.running():
            drive(self.search, space, self)
        result = self.study.result()
        if not self.cell_iters:
            return result
        iters = [self.cell_iters[key] for key in sorted(self.cell_iters)]
        column = pl.Series(ITER, np.repeat(iters, len(result.about.measures)), pl.Int64)
        parts = result.parts() | {"scores": result.frame.with_columns(column)}
        return Result(result.about, parts, result.source)


def _space_for(study: Study, search: Search) -> Space:
    """Completing the ranges preps the recipe, which is only worth doing if they are used."""
    if not search.needs_ranges():
        return Space(study.parameters)
    space = completed_space(study)
    return with_sharing(space, study.workflow) if search.iter_of == "candidate" else space


def run_search(study: Study, search: Search) -> Result:
    return StudyTrials(study, search).finish(_space_for(study, search))


def grid_of(study: Study, grid: Grid) -> list[Args]:
    """The candidates that `tune_grid` would try."""
    return candidates_in(_space_for(study, GridSearch(initial=grid)), grid, study.job.rows.seed)
