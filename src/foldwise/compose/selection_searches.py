"""Searches among subsets of the predictors."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, Unpack

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.compose.filter_importance import shuffled_importance
from foldwise.core.checks import Count, OpenProportion
from foldwise.core.errors import ArgumentError, suggest
from foldwise.core.frames import Names
from foldwise.core.protocols import Model, Predictor, Wrapping
from foldwise.core.rows import PREDICTOR, Rows
from foldwise.core.tuning import Binder, Parameter, Tune
from foldwise.core.values import Args
from foldwise.search.history import History
from foldwise.search.parameters import Space
from foldwise.search.protocol import Proposal, Search, Stop, StopOptions, search_maker
from foldwise.workflows.subsets import on_subset
from foldwise.workflows.workflow import Workflow

__all__ = ["backward_search", "forward_search", "recursive_search"]

SUBSET = ".features"


@frozen(repr=False, kw_only=True, eq=False)
class Subsets(Space):
    """A yes or no for each predictor, so that any search can move among subsets."""

    workflow: Workflow
    training: Callable[[], Rows]

    @classmethod
    def of(cls, names: Iterable[str], workflow: Workflow, training: Callable[[], Rows]) -> Self:
        parameters = tuple(
            Parameter(name, "the data", Tune(values=(False, True))) for name in names
        )
        return cls(parameters, workflow=workflow, training=training)

    def candidate(self, names: Iterable[str]) -> Args:
        return Args(self.record(names))

    def chosen(self, candidate: Mapping[str, Any]) -> Names:
        return Names(name for name in self if candidate[name])

    def at(self, positions: Iterable[float]) -> Args:
        """Never the empty subset."""
        given = list(positions)
        given[int(np.argmax(given))] = 1
        return Space.at(self, given)

    def record(self, item: Any) -> Mapping[str, Any]:
        if isinstance(item, Mapping):
            return item
        if isinstance(item, str) or not isinstance(item, Iterable):
            raise ArgumentError(f"Subsets are given as a list of lists of names, not of {item!r}.")
        names = dict.fromkeys(map(str, item), True)
        if unknown := [name for name in names if name not in self]:
            raise ArgumentError(f"{unknown[0]!r} is not a predictor. {suggest(unknown[0], self)}")
        return dict.fromkeys(self, False) | names

    def frame(self, candidates: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
        subsets = pl.Series(SUBSET, [list(self.chosen(c)) for c in candidates], pl.List(pl.String))
        return Space.frame(self, candidates).with_columns(subsets)


def _as_subsets(space: Space, search: Search) -> Subsets:
    if not isinstance(space, Subsets):
        raise ArgumentError(
            f"{search!r} chooses predictors. Give it to select_features() or auto_select()."
        )
    return space


@frozen(repr=False, kw_only=True)
class Stepwise(Search):
    adding: bool
    limit: float

    def start(self, space: Space, history: History) -> Proposal:
        everything = _as_subsets(space, self).candidate(space)
        return Proposal([] if self.adding else [everything])

    def propose(self, space: Space, history: History) -> Proposal | None:
        subsets = _as_subsets(space, self)
        current = history.candidates[0] if history.candidates else subsets.candidate(())
        if history.iter > 1:
            latest = np.flatnonzero(history.iters == history.iter - 1)
            if np.isnan(history.losses[latest, 0]).all():
                return None
            current = history.candidates[int(latest[np.nanargmin(history.losses[latest, 0])])]
        size = len(subsets.chosen(current))
        steps = [current | {name: self.adding} for name in space if current[name] != self.adding]
        arrived = size >= self.limit if self.adding else size <= self.limit
        return None if arrived or not steps else Proposal(steps)


@search_maker
def forward_search(max_features: Count | None = None, **stop: Unpack[StopOptions]) -> Search:
    """From no predictors, add the one that helps most, until there are `max_features`, or all.

    With `no_improve=1` it stops at the first step that does not help.

    >>> wf, folds = workflow("mpg ~ .", linear_reg()), vfold_cv(datasets.mtcars(), v=4)
    >>> path = wf >> select_features(folds, search=forward_search(2))
    >>> path["n_features"].unique().to_list()
    [1, 2]
    """
    return Stepwise(adding=True, limit=max_features or np.inf, stop=Stop(**stop))


@search_maker
def backward_search(min_features: Count = 1, **stop: Unpack[StopOptions]) -> Search:
    """From all predictors, drop the one that is missed least, until `min_features` are left.

    >>> wf, folds = workflow("mpg ~ .", linear_reg()), vfold_cv(datasets.mtcars(), v=4)
    >>> path = wf >> select_features(folds, search=backward_search(8))
    >>> path["n_features"].unique().sort().to_list()
    [8, 9, 10]
    """
    return Stepwise(adding=False, limit=min_features, stop=Stop(**stop))


def _elimination(workflow: Workflow, rows: Rows, step: float, fewest: int) -> Iterator[Names]:
    """Ever smaller subsets, each without the least important columns of the one before."""
    names = Names(predictors_of(workflow, rows))
    yield names
    while len(names) > fewest:
        dropped = step if isinstance(step, int) else max(1, int(step * len(names)))
        importance = shuffled_importance(on_subset(workflow, names), rows, names)
        kept = np.argsort(-importance, kind="stable")[: max(len(names) - dropped, fewest)]
        names = Names(names[i] for i in np.sort(kept))
        yield names


def predictors_of(workflow: Workflow, rows: Rows) -> list[str]:
    return [name for name, role in workflow.roles_within(rows).items() if role == PREDICTOR]


@frozen(eq=False)
class _OnOwnSubset(Wrapping):
    names: Names

    def facts(self) -> Mapping[str, Any]:
        return {**self.inner.facts(), SUBSET: self.names}

    def delegate(self) -> Predictor:
        return self.inner


@frozen
class Eliminating(Model):
    """A workflow on the `size` predictors that elimination leaves in its own training rows."""

    workflow: Workflow
    step: float
    fewest: int
    size: int

    @property
    def label(self) -> str:
        return self.workflow.label

    def modes(self) -> frozenset[str]:
        return self.workflow.modes()

    def members(self) -> tuple[Model, ...]:
        return (self.workflow,)

    def bind(self, binder: Binder) -> Model:
        return self

    def family(self) -> Hashable:
        return evolve(self, size=0)

    def fit_rows(self, rows: Rows) -> Predictor:
        return next(self.fit_family([self], rows))

    def fit_family(self, members: Sequence[Self], rows: Rows) -> Iterator[Predictor]:
        path, found = _elimination(self.workflow, rows, self.step, self.fewest), {}
        for member in members:
            while member.size not in found:
                names = next(path)
                found[len(names)] = names
            names = found[member.size]
            yield _OnOwnSubset(on_subset(self.workflow, names).fit_rows(rows), names)


@frozen(repr=False, kw_only=True)
class Recursive(Search):
    step: float
    fewest: int

    def start(self, space: Space, history: History) -> Proposal:
        subsets = _as_subsets(space, self)
        path = _elimination(subsets.workflow, subsets.training(), self.step, self.fewest)
        return Proposal([subsets.candidate(names) for names in path], separate=True)

    def propose(self, space: Space, history: History) -> Proposal | None:
        return None


@search_maker
def recursive_search(min_features: Count = 1, *, step: Count | OpenProportion = 0.1) -> Search:
    """Recursive elimination: drop the least important predictors, refit, and repeat.

    `step` is how many go at once: a count, or a share of those left (at least one). A predictor's
    importance is the rise in the workflow's loss on internal folds when it is shuffled.

    Each split eliminates within its own analysis rows, so no importance has seen the rows that
    score it, and a candidate's score is that of its size. `.features` has what each split kept,
    and `features` what the same elimination keeps from all the training rows.

    >>> wf, folds = workflow("mpg ~ .", linear_reg()), vfold_cv(datasets.mtcars(), v=4)
    >>> path = wf >> select_features(folds, search=recursive_search(step=4))
    >>> path["n_features"].unique().sort().to_list()
    [1, 2, 6, 10]
    """
    return Recursive(step=step, fewest=min_features)
