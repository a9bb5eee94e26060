"""How much work a study's candidates are: in preps and fits, and roughly in seconds."""

import itertools
import time
from collections import Counter

import numpy as np
from attrs import evolve

from foldwise.core.values import value_key
from foldwise.evaluate.cells import Job
from foldwise.evaluate.plan import Branch, Family, candidates_of, make_plan
from foldwise.evaluate.score import score_split
from foldwise.evaluate.study import Study
from foldwise.models.spec import ModelSpec
from foldwise.recipes.step import Step

FIT = "model fits"
_ROWS_TO_WARM_UP, _ROWS_TIMED, _FAMILIES_TIMED, _SECONDS_OF_TIMING = 50, 5000, 3, 2.0


def _branches(study: Study) -> list[Branch]:
    candidates = {number: study.workflow_of(number) for number in range(len(study.candidates))}
    return [branch for root in make_plan(candidates, study.job.rows) for branch in root.walk()]


def work_counts(study: Study) -> tuple[Counter[str], Counter[str]]:
    """How often each step is prepped and a model fitted: by the plan, and by a plain loop."""
    planned, plain, splits = Counter[str](), Counter[str](), len(study.job.resamples)
    for branch in _branches(study):
        if isinstance(branch.stage, Step):
            planned[branch.stage.label] += splits
            plain[branch.stage.label] += splits * len(branch.candidates())
        planned[FIT] += splits * sum(map(_fits_in, branch.families))
    plain[FIT] = splits * len(study.candidates)
    return planned, plain


def _fits_in(family: Family) -> int:
    """One fit answers a family, but for arguments such as `cost`, which share only part of one."""
    specs = [fit.model for fit in family if isinstance(fit.model, ModelSpec)]
    return len({value_key([s.args.get(n) for n in s.definition.refits]) for s in specs}) or 1


def rough_seconds(study: Study) -> float:
    """Time a few families on the first split, cut short if it is long, and scale that up."""
    branches = _branches(study)
    families = [family for branch in branches for family in branch.families]
    _timed(study.job, families[0], _ROWS_TO_WARM_UP)  # The first fit pays for imports.
    laps: dict[str, list[float]] = {}
    began = time.perf_counter()
    picks = np.linspace(0, len(families), _FAMILIES_TIMED, endpoint=False) + len(families) / 6
    for at in dict.fromkeys(picks.astype(int).tolist()):
        for work, seconds in _timed(study.job, families[at], _ROWS_TIMED).items():
            laps.setdefault(work, []).append(seconds)
        if time.perf_counter() - began > _SECONDS_OF_TIMING:
            break
    counts = Counter(branch.stage.label for branch in branches) + Counter({FIT: len(families)})
    rows = [split.sizes[0] for split in study.job.resamples]
    each = sum(counts[work] * float(np.mean(seconds)) for work, seconds in laps.items())
    return each * sum(rows) / min(rows[0], _ROWS_TIMED)


def _timed(job: Job, family: Family, most_rows: int) -> dict[str, float]:
    split = job.resamples[0]
    stride = max(1.0, split.sizes[0] / most_rows)
    sides = (split.analysis_rows, split.assessment_rows)
    learned, held = (side[np.arange(0, len(side), stride).astype(int)] for side in sides)
    short = evolve(job.resamples, splits=(evolve(split, analysis=learned, assessment=held),))
    tree = make_plan(dict(candidates_of(family)), job.rows)
    stages = {branch.stage.label for root in tree for branch in root.walk()}
    marks: list[tuple[str, float]] = []

    def watch(location: str, candidates: object) -> None:
        marks.append((location if location in stages else FIT, time.perf_counter()))

    score_split(evolve(job, resamples=short), 0, tree, lambda cell: None, watch)
    watch(FIT, None)
    laps: dict[str, float] = {}
    for (work, start), (_, end) in itertools.pairwise(marks):
        laps[work] = laps.get(work, 0.0) + end - start
    return laps
