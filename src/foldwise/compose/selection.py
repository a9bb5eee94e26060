"""Wrapper feature selection: subsets of the original predictors as candidates of the one loop."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from attrs import asdict, evolve, fields, frozen

from foldwise.compose.selection_searches import (
    Eliminating,
    Recursive,
    Subsets,
    backward_search,
    forward_search,
    predictors_of,
    recursive_search,
)
from foldwise.core.errors import ArgumentError, SpecError
from foldwise.core.rows import Rows
from foldwise.core.space import check_closed
from foldwise.core.tuning import Binder, Tune
from foldwise.core.values import Args
from foldwise.core.verbs import verb
from foldwise.evaluate.control import Control, ControlOptions
from foldwise.evaluate.listening import listening
from foldwise.evaluate.resampling import Splits
from foldwise.evaluate.result import Result
from foldwise.evaluate.study import Study
from foldwise.recipes.prepped import Lessons
from foldwise.search.protocol import Search
from foldwise.search.self_tuning import Inside, SelfTuning
from foldwise.search.simple import random_search
from foldwise.search.trials import StudyTrials
from foldwise.splits.split import Resamples
from foldwise.workflows.building import WORKFLOW, as_workflow
from foldwise.workflows.stages import ModelInput
from foldwise.workflows.subsets import FEATURES, on_subset
from foldwise.workflows.workflow import Workflow

__all__ = ["auto_select", "keep_features", "select_features"]

SearchLike = Literal["forward", "backward", "recursive", "random"] | Search
_SIZE = f"n_{FEATURES}"
_NAMED = {
    "forward": forward_search(),
    "backward": backward_search(),
    "recursive": recursive_search(),
    "random": random_search(50),
}


@frozen(repr=False, kw_only=True)
class _OnAnySubset(Workflow):
    """A workflow whose predictors are left open, as the parameters `n_features` and `features`."""

    recursive: Recursive | None

    @classmethod
    def of(cls, workflow: Workflow, search: Search) -> _OnAnySubset:
        recursive = search if isinstance(search, Recursive) else None
        return cls(**asdict(workflow, recurse=False), recursive=recursive)

    def plain(self) -> Workflow:
        return Workflow(**{own.name: getattr(self, own.name) for own in fields(Workflow)})

    def bind(self, binder: Binder) -> Workflow:
        fill = binder.within("pre").fill
        fill(Tune(whole=True, simpler="low"), _SIZE, "select_features")
        names = fill(Tune(), FEATURES, "select_features")
        if isinstance(names, Tune):
            return self
        if self.recursive and binder.searching:
            search = self.recursive
            return as_workflow(Eliminating(self.plain(), search.step, search.fewest, len(names)))
        return on_subset(self.plain(), names)


class _SubsetTrials(StudyTrials):
    def __init__(self, study: Study, search: Search) -> None:
        super().__init__(study, search)
        assert isinstance(study.workflow, _OnAnySubset)
        workflow = study.workflow.plain()
        self.space = Subsets.of(predictors_of(workflow, study.job.rows), workflow, self.training)
        if not self.space:
            raise SpecError("Feature selection needs predictors, but the recipe has none.")
        _try_recipe(workflow, study.job.training(0))

    def values(self, candidate: Args) -> Args:
        names = self.space.chosen(candidate)
        return Args({_SIZE: len(names), FEATURES: names})

    def run(self, iters: Mapping[Args, int], splits: Sequence[int] | None) -> None:
        super().run({subset: i for subset, i in iters.items() if any(subset.values())}, splits)


def _try_recipe(workflow: Workflow, rows: Rows) -> None:
    """On a subset, a step passes over columns that are not there. Show a misspelt one now."""
    stages = workflow.stages(workflow.roles_within(rows))
    with listening([]):
        Lessons().learn_all((s for s in stages if not isinstance(s, ModelInput)), rows)


def _select(study: Study, search: Search) -> Result:
    trials = _SubsetTrials(study, search)
    return trials.finish(trials.space)


def _as_search(search: SearchLike) -> Search:
    return _NAMED[search] if isinstance(search, str) else search


@verb(WORKFLOW)
def select_features(
    x: Workflow,
    resamples: Splits,
    search: SearchLike = "forward",
    *,
    preprocessor: Any = None,
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Result:
    """Search among subsets of the original predictors, by the first of `metrics`.

    `search` is `forward_search`, `backward_search`, `recursive_search`, or any other search, which
    sees a yes or no for each predictor. The whole recipe is learned anew from each subset.

    The result is a tuning result with `n_features`, `features` and `.iter`, so `select_best`,
    `finalize_workflow` and `fit_best` apply. The winner's score flatters, as the best of many does:
    resample `auto_select` for one to report. The other keywords are those of `fit_resamples`.

    >>> wf = workflow("mpg ~ wt + qsec + drat", linear_reg())
    >>> path = wf >> select_features(vfold_cv(datasets.mtcars(), v=4), search=forward_search(2))
    >>> select_best(path)["features"].to_list()
    [['wt', 'qsec']]
    """
    workflow, where = as_workflow(x, preprocessor), "select_features()"
    check_closed(workflow, where)
    chosen = _as_search(search)
    opened = _OnAnySubset.of(workflow, chosen)
    return _select(Study.open(opened, resamples, metrics, Control(**control), where), chosen)


@frozen(repr=False)
class SelfSelecting(SelfTuning):
    """Its search is among subsets. Any `tune()` in its workflow stays open to a search outside."""

    @property
    def label(self) -> str:
        return "auto_select"

    def check(self) -> None:
        self.workflow.check()

    def bind(self, binder: Binder) -> SelfSelecting:
        return evolve(self, workflow=self.workflow.bind(binder))

    def search(self, rows: Rows, splits: Resamples, control: Control) -> Result:
        search = _as_search(self.options["search"])
        workflow = _OnAnySubset.of(self.workflow, search)
        return _select(Study(workflow, rows, splits, self.metrics, control), search)


@verb(WORKFLOW)
def auto_select(
    x: Workflow,
    *,
    inside: Inside | None = None,
    search: SearchLike = "forward",
    metrics: Any = None,
    **control: Unpack[ControlOptions],
) -> Workflow:
    """A workflow that runs `select_features` when it is fitted, and then fits the best subset.

    `inside` is as for `auto_tune`. Resampling the result is nested resampling, and its rows have
    the `features` that each split chose.

    >>> wf = workflow("mpg ~ wt + qsec + drat", linear_reg()) >> auto_select(inside=vfold_cv(v=4))
    >>> (wf >> fit(datasets.mtcars()) >> tidy())["term"].to_list()[:3]
    ['(Intercept)', 'wt', 'qsec']
    """
    return SelfSelecting.around(x, metrics, control, inside=inside, search=search)


@verb(WORKFLOW)
def keep_features(x: Workflow, features: Sequence[str]) -> Workflow:
    """The workflow as if these were the only predictors in the data, which new data then needs.

    Steps and formula terms that name another predictor do without it. `finalize_workflow` does this
    with the winner of `select_features`.

    >>> wf = recipe("mpg ~ .") >> step_log("hp", "wt") >> linear_reg() >> keep_features(["wt"])
    >>> (wf >> fit(datasets.mtcars()) >> tidy())["term"].to_list()
    ['(Intercept)', 'wt']
    """
    if isinstance(features, str) or not all(isinstance(name, str) for name in features):
        raise ArgumentError(f"keep_features() needs a list of names, but got {features!r}.")
    return on_subset(x, map(str, features))
