"""Steps that are made of other things: parallel branches of steps, and a model's predictions."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, cast

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.compose.adjusting import FoldCount, refuse_decisions
from foldwise.compose.branches import Steps, in_full
from foldwise.compose.crossfit import as_features, graded, once_for, out_of_fold
from foldwise.compose.modes import BLENDABLE
from foldwise.core.checks import checked
from foldwise.core.errors import ArgumentError, DataError, SpecError, listed
from foldwise.core.protocols import Learned, Model
from foldwise.core.rows import PREDICTOR, Rows
from foldwise.core.table import Column, Table
from foldwise.core.values import Floats
from foldwise.core.verbs import Verb
from foldwise.recipes.learned import terms_frame
from foldwise.recipes.prepped import Lessons
from foldwise.recipes.recipe import Recipe
from foldwise.recipes.step import Step, StepVerb, step
from foldwise.recipes.steps.sampling import TrainingOnly
from foldwise.recipes.training import Training
from foldwise.workflows.building import as_workflow
from foldwise.workflows.fitted import FittedWorkflow

__all__ = ["step_model", "step_union"]


@frozen(eq=False)
class United(Learned):
    """`sources` gives each column of the result its name in the branches that it comes from.

    `carried` are the columns, such as the outcome, that go past the branches.
    """

    branches: Mapping[str, Lessons]
    sources: Mapping[str, tuple[str, tuple[str, ...]]]
    carried: tuple[str, ...]

    def apply(self, table: Table) -> Table:
        return self.join(table, {key: one.apply(table) for key, one in self.branches.items()})

    def join(self, before: Table, after: Mapping[str, Table]) -> Table:
        columns: dict[str, Column] = {}
        dtypes: dict[str, pl.DataType] = {}
        for new, (name, keys) in self.sources.items():
            tables = [after[key] for key in keys if name in after[key]]
            # An imputer that found no gaps in training changes only new rows.
            changed = [one for one in tables if one[name] is not before.columns.get(name)]
            for table in (changed or tables)[:1]:
                columns[new] = table[name]
                dtypes |= {new: table.dtypes[name]} if name in table.dtypes else {}
        carried = before.select(name for name in self.carried if name in before)
        return Table(columns, before.height, dtypes).merge(carried)

    def tidy(self) -> pl.DataFrame:
        return terms_frame(self.sources, branch=[", ".join(k) for _, k in self.sources.values()])


def _learn_branch(steps: Steps, key: str, rows: Rows) -> tuple[Lessons, Rows]:
    stages = steps.recipe.stages(rows.table.names)
    lessons, after = Lessons(), evolve(rows, validation=None)
    for stage in stages:
        lessons, after = lessons.learn(stage, after)
        moved = after.origin is not rows.origin or after.weights is not rows.weights
        # A row step is refused also where it happens to keep every row.
        if moved or isinstance(lessons.pairs[-1][1], TrainingOnly):
            raise SpecError(
                f"In branch {key}, {stage.label} changes the rows or their weights, so the "
                "branches would not line up. Move it before or after the union."
            )
        if any(after.table.columns.get(name) is not rows.table[name] for name in rows.roles):
            raise SpecError(
                f"In branch {key}, {stage.label} changes a column that all branches share "
                f"({listed(rows.roles)}). Move it before or after the union."
            )
    return lessons, after


def _sources(
    rows: Rows, after: Mapping[str, Rows], named: Collection[str | None]
) -> dict[str, tuple[str, tuple[str, ...]]]:
    made = [(key, name) for key, one in after.items() for name in one.table.names]
    made = [(key, name) for key, name in made if name not in rows.roles]
    untouched = {(k, n) for k, n in made if after[k].table[n] is rows.table.columns.get(n)}
    passes = Counter(name for _, name in untouched)
    sources: dict[str, tuple[str, tuple[str, ...]]] = {}
    for key, name in made:
        shared = (key, name) in untouched and passes[name] > 1
        new = f"{key}_{name}" if key in named and not shared else name
        keys = tuple(k for k in after if (k, name) in untouched) if shared else (key,)
        if sources.setdefault(new, (name, keys)) != (name, keys) or new in rows.roles:
            raise DataError(
                f"Branch {key} would make a column named {new!r}, but that name is taken. Name "
                "the branches to prefix their columns, as in step_union(a=..., b=...), or start "
                "each with step_select()."
            )
    return sources


@frozen(repr=False)
class _UnionStep(Step):
    def __repr__(self) -> str:
        id = [("id", self.given_id)] if self.given_id else []
        return in_full("step_union", [*self.terms, *id])


class _UnionVerb(StepVerb):
    """Turns chains of steps into (name, specification) pairs, in which `tune()` can be found."""

    def make(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Step:
        where = "step_union()"
        id = checked(kwargs.get("id"), str | None, where, "id")
        named = {name: Steps.of(given, where) for name, given in kwargs.items() if name != "id"}
        if not args and not named:
            raise ArgumentError(f"{where} needs branches: steps, chains of steps or None.")
        # Pairs, and not keywords, because the branches' order is that of the columns.
        branches = [*((None, Steps.of(given, where)) for given in args), *named.items()]
        return _UnionStep(self, tuple(branches), {}, id)


def _union_verb(learn: Callable[..., Any]) -> Verb[Recipe, ..., Recipe]:
    return cast(Any, _UnionVerb(learn, {}, None))  # type: ignore[no-any-return]


@_union_verb
def step_union(train: Training, *branches: Any, **named: Any) -> tuple[United, Rows]:
    """Run branches of steps side by side on the same columns, and join all that they give.

    A branch is a step, a chain of steps, or None for the columns as they are. It gives every
    predictor that it does not remove, so start it with `step_select` to narrow it. A column that
    several branches leave untouched comes once. Other names must not collide; a branch given by
    keyword puts its name in front of them. Steps that change the rows or the outcome go before or
    after the union. `id=` names the step.

    >>> rec = recipe("mpg ~ hp + wt") >> step_union(log=step_log("hp"), raw=None)
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['log_hp', 'wt', 'raw_hp', 'mpg']
    """
    rows, lessons, after = train.rows, {}, {}
    for number, (name, steps) in enumerate(branches, 1):
        key = name or f"#{number}"
        learn = functools.partial(_learn_branch, steps, key, rows)
        lessons[key], after[key] = once_for(rows, steps, learn, ("union", number))
    sources = _sources(rows, after, [name for name, _ in branches])
    united = United(lessons, sources, tuple(rows.roles))
    roles = {new: after[keys[0]].role(name) for new, (name, keys) in sources.items()}
    others = {name: role for name, role in roles.items() if role != PREDICTOR}
    table = united.join(rows.table, {key: one.table for key, one in after.items()})
    return united, evolve(rows, table=table, roles={**rows.roles, **others})


@frozen(eq=False)
class Predicted(Learned):
    fitted: FittedWorkflow
    roles: Mapping[str, str]
    name: str
    spent: tuple[str, ...]

    def apply(self, table: Table) -> Table:
        task = self.fitted.task
        new = Rows.of(pl.DataFrame(height=table.height), table, roles=self.roles, known_task=task)
        return self.added(table, self.fitted.predict(new.blinded(), graded(task)))

    def added(self, table: Table, predictions: Floats) -> Table:
        features = as_features(self.name, predictions, self.fitted.task)
        return table.drop(self.spent).append(features, "It")

    def tidy(self) -> pl.DataFrame:
        task = self.fitted.task
        features = as_features(self.name, np.empty((0, len(task.levels))), task)
        return terms_frame((name for name, _ in features), model=self.fitted.workflow.label)


def _check_model(spec: Model, **options: Any) -> None:
    if isinstance(spec, Model):
        refuse_decisions(spec, "step_model()")


@step(check=_check_model)
def step_model(
    train: Training,
    spec: Model,
    *,
    prefix: str | None = None,
    folds: FoldCount = 5,
    keep_original_cols: bool = True,
) -> tuple[Predicted, Rows]:
    """Add a model's predictions as predictors: `<prefix>_pred`, or `<prefix>_pred_<level>`.

    `spec` is a model or `steps >> model`, and `prefix` is by default its name. Training rows get
    predictions from `folds` internal folds, and new rows from a fit to all training rows. Classes
    give a probability for each level but the first. In time order nothing can predict the earliest
    training rows, which get the mean of the other predictions.

    >>> rec = recipe("mpg ~ hp + wt") >> step_model(nearest_neighbor(), prefix="knn")
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['hp', 'wt', 'mpg', 'knn_pred']
    """
    rows, workflow = train.rows, as_workflow(spec)
    if rows.task.mode.name not in workflow.modes() & BLENDABLE:
        raise SpecError(f"It cannot make features for {rows.task.mode} with {workflow.label}.")
    workflow.check()
    held = out_of_fold([workflow], rows, folds)
    (predictions,) = held.predictions
    crossed = np.full((rows.height, *predictions.shape[1:]), predictions.mean(axis=0))
    crossed[held.index] = predictions
    spent = () if keep_original_cols else rows.predictors
    name = f"{prefix or workflow.label}_pred"
    learned = Predicted(workflow.fit_rows(rows), rows.roles, name, spent)
    return learned, rows.with_table(learned.added(rows.table, crossed))
