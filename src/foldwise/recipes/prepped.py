"""Prepped recipes: `prep`, `bake`, `invert` and `tidy`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from attrs import evolve, frozen

from foldwise.core.errors import ArgumentError, SpecError, counted, suggest
from foldwise.core.frames import FrameLike, as_frame, is_frame
from foldwise.core.generics import tidy
from foldwise.core.modes import MODES, Task
from foldwise.core.protocols import Learned, Rescaling, Stage
from foldwise.core.rows import OUTCOME, Rows
from foldwise.core.seeds import Stream
from foldwise.core.space import check_closed
from foldwise.core.table import Table
from foldwise.core.values import Array, Frozen
from foldwise.core.verbs import verb
from foldwise.recipes.blueprint import Blueprint
from foldwise.recipes.intake import Roles, warn_of_outcome_copies
from foldwise.recipes.learned import Renamed, located
from foldwise.recipes.recipe import Recipe, steps_frame
from foldwise.recipes.selectors import Term, as_selector
from foldwise.recipes.step import Step
from foldwise.splits.split import Split

__all__ = ["PreppedRecipe", "bake", "invert", "juice", "prep"]


@frozen(eq=False)
class Lessons:
    """What each stage so far has learned, in order. The first is the `Blueprint`."""

    pairs: tuple[tuple[Stage, Learned], ...] = ()

    @property
    def blueprint(self) -> Blueprint:
        first = self.pairs[0][1]
        assert isinstance(first, Blueprint)
        return first

    def learn(self, stage: Stage, rows: Rows) -> tuple[Lessons, Rows]:
        """Learn one more stage. Rows set aside for early stopping go through it as new data."""
        learned, after = stage.learn(rows)
        lessons = Lessons((*self.pairs, (stage, learned)))
        if learned.rescaling():
            lessons.check_undo_order()
        if rows.validation is not None:
            after = evolve(after, validation=lessons.apply_last(rows.validation, after))
        return lessons, after

    def learn_all(self, stages: Iterable[Stage], rows: Rows) -> tuple[Lessons, Rows]:
        lessons = self
        for stage in stages:
            lessons, rows = lessons.learn(stage, rows)
        return lessons, rows

    def apply_last(self, new: Rows, training: Rows) -> Rows:
        """New rows through the latest stage, which left the training rows as `training`."""
        return new.but(table=_applied(*self.pairs[-1], new.table), roles=training.roles)

    def apply(self, table: Table) -> Table:
        for stage, learned in self.pairs:
            table = _applied(stage, learned, table)
        return table

    def roles(self) -> Mapping[str, str]:
        """The roles of the columns that are not predictors, under the names that they end with."""
        roles = self.blueprint.roles
        for _, learned in self.pairs:
            if isinstance(learned, Renamed):
                roles = {learned.of(name): role for name, role in roles.items()}
        return roles

    def rescalings(self) -> list[Rescaling]:
        return [found for _, learned in self.pairs if (found := learned.rescaling())]

    def check_undo_order(self) -> None:
        undone = [rescaling.undo for rescaling in self.rescalings()]
        if undone != sorted(undone):
            raise SpecError(
                f"{self.pairs[-1][0].label} has undo=False, so an earlier step on the outcome "
                "cannot be undone. Give that one undo=False too, or swap them."
            )

    def undo(self, predictions: Array) -> Array:
        """Predictions back in the outcome's own units."""
        for rescaling in reversed(self.rescalings()):
            predictions = rescaling.inverse(predictions) if rescaling.undo else predictions
        return predictions

    def scored_truth(self, truth: Array) -> Array:
        """The truth on the scale of the predictions, which steps with `undo=False` have moved."""
        for rescaling in self.rescalings():
            truth = truth if rescaling.undo else rescaling.forward(truth)
        return truth


def _applied(stage: Stage, learned: Learned, table: Table) -> Table:
    if not isinstance(stage, Step):
        return learned.apply(table)
    with located(stage.label):
        return learned.apply(table)


@frozen(eq=False, repr=False)
class PreppedRecipe(Frozen):
    """A recipe with what it learned. One taken from a fitted workflow has no `training` rows."""

    recipe: Recipe
    lessons: Lessons
    n_rows: int
    training: Table | None = None

    advice_when_refused = (
        "It has already learned from rows, which resampling might then hold out. "
        "Pass the recipe as it was before prep()."
    )

    def __repr__(self) -> str:
        return f"Prepped on {counted(self.n_rows, 'row')}:\n{self.recipe!r}"


def as_split(data: object, where: str) -> Split:
    """Data to learn from: a split, or a frame as the split that holds nothing out."""
    if isinstance(data, Split):
        return data
    return Split(as_frame(data, where), None, np.empty(0, np.int64), "All")


def analysis_of(split: Split, rows: Rows) -> Rows:
    """The analysis rows, with no copy made when that is all of them."""
    index = split.analysis_rows
    if len(index) == rows.height and (index[1:] > index[:-1]).all():
        return evolve(rows, stream=Stream(index))
    return rows.for_training(index)


def _evident_task(table: Table, roles: dict[str, str]) -> Task | None:
    """Without a model, only an outcome whose type settles the mode makes a task."""
    outcomes = table.select(name for name, role in roles.items() if role == OUTCOME)
    suited = [mode for mode in MODES.values() if outcomes.names and mode.suits(outcomes)]
    modes = [mode for mode in suited if mode.implied_by(outcomes)]
    if not modes and suited:
        # Few whole numbers. 0 and 1 are surely classes; others could be either.
        binary = np.array_equal(np.unique(outcomes.matrix()), [0, 1])
        modes = suited[::-1] if binary else suited
    return modes[0].describe(Task(modes[0], outcomes.names), outcomes) if modes else None


@verb(Recipe)
def prep(
    recipe: Recipe, training: FrameLike | Split | None = None, *, seed: int = 0
) -> PreppedRecipe:
    """Learn every step from the training rows, or from a split's analysis rows.

    >>> prepped = recipe("mpg ~ wt") >> step_center("wt") >> prep(datasets.mtcars())
    >>> round(tidy(prepped, number=1)["value"][0], 3)
    3.217
    """
    if training is None:
        raise ArgumentError(
            "prep() needs the training rows, as in prep(rec, train). A recipe keeps only the "
            "names and types of its `data`."
        )
    check_closed(recipe, "prep()")
    split = as_split(training, "prep()")
    frame = split.data
    roles = recipe.roles(frame)
    table = Table.from_frame(frame, roles)
    rows = split.all_rows(table, known_task=_evident_task(table, roles), seed=seed)
    lessons, rows = Lessons().learn(Roles(roles), analysis_of(split, rows))
    warn_of_outcome_copies(rows)
    n_rows = rows.height
    lessons, rows = lessons.learn_all(recipe.stages(frame.columns), rows)
    return PreppedRecipe(recipe, lessons, n_rows, rows.table)


@verb(PreppedRecipe)
def bake(prepped: PreppedRecipe, new_data: FrameLike | None, *terms: Term) -> pl.DataFrame:
    """Apply what was learned to new rows, one for one.

    `None` gives the training rows as the model sees them, after row steps and cross-fitting.
    Nominal columns come back as `Enum`, with the training levels first. Names or selectors after
    the data choose among the baked columns.

    >>> prepped = recipe("mpg ~ wt") >> step_range("wt") >> prep(datasets.mtcars())
    >>> bake(prepped, pl.DataFrame({"wt": [1.513, 5.424]}))["wt"].to_list()
    [0.0, 1.0]
    >>> bake(prepped, datasets.mtcars(), all_outcomes()).columns
    ['mpg']
    """
    table = _training_rows(prepped) if new_data is None else _baked(prepped.lessons, new_data)
    if terms:
        rows = Rows.of(pl.DataFrame(height=table.height), table, roles=prepped.lessons.roles())
        with located("bake()"):
            table = table.select(as_selector(terms).pick(rows))
    return table.to_frame(enums=True)


def _training_rows(prepped: PreppedRecipe) -> Table:
    if prepped.training is None:
        raise SpecError(
            "bake(..., None) and juice() need the training rows, which a fitted workflow does not "
            "keep. Pass the data to bake(), or prep() the recipe yourself."
        )
    return prepped.training


def _baked(lessons: Lessons, new_data: FrameLike) -> Table:
    table = lessons.blueprint.read(as_frame(new_data, "bake()"), "bake()", outcomes=True)
    absent = [name for name in lessons.blueprint.outcomes if name not in table]
    return lessons.apply(table).drop(absent)


@verb(PreppedRecipe)
def juice(prepped: PreppedRecipe, term: Term | None = None, *terms: Term) -> pl.DataFrame:
    """The training rows as the model sees them: the same as `bake(prepped, None, ...)`.

    >>> (recipe("mpg ~ wt") >> prep(datasets.mtcars()) >> juice(all_predictors())).columns
    ['wt']
    """
    # A parameter of its own has its type checked, so an unprepped recipe is not taken for a term.
    return bake(prepped, None) if term is None else bake(prepped, None, term, *terms)


@verb(PreppedRecipe)
def invert(prepped: PreppedRecipe, predictions: FrameLike | Sequence[float] | Array) -> Any:
    """Undo the steps that changed the outcome, as a fitted workflow does by itself.

    It takes a Series or an array, or a frame, in which it maps `.pred`, `.pred_lower`,
    `.pred_upper` and the outcome, and gives back the same kind of thing.

    >>> prepped = recipe("mpg ~ wt") >> step_log("mpg", base=10) >> prep(datasets.mtcars())
    >>> invert(prepped, pl.DataFrame({".pred": [1.0, 2.0]}))[".pred"].round(6).to_list()
    [10.0, 100.0]
    """
    undo = prepped.lessons.undo
    if isinstance(predictions, pl.Series):
        values = undo(predictions.cast(pl.Float64).to_numpy())
        return pl.Series(predictions.name, values, nan_to_null=True)
    if not is_frame(predictions):
        return undo(np.array(predictions, dtype=np.float64))
    frame = as_frame(predictions)
    outcomes = prepped.lessons.blueprint.outcomes
    names = [n for n in (".pred", ".pred_lower", ".pred_upper", *outcomes) if n in frame.columns]
    if not names:
        raise ArgumentError(f"invert() needs a `.pred` column, but got only {frame.columns}.")
    return frame.with_columns(invert(prepped, frame.get_column(name)) for name in names)


@tidy.register(PreppedRecipe)
def _tidy(
    prepped: PreppedRecipe,
    number: int | None = None,
    *,
    id: str | None = None,
    type: Literal["coef", "variance"] = "coef",
) -> pl.DataFrame:
    if number is None and id is None:
        return steps_frame(prepped.recipe).with_columns(trained=True)
    steps = [(s, learned) for s, learned in prepped.lessons.pairs if isinstance(s, Step)]
    for step, learned in steps:
        if step.number == number or step.id == id:
            describe = learned.tidy if type == "coef" else getattr(learned, "tidy_variance", None)
            if describe is None:
                raise ArgumentError(
                    f"tidy() has variances for components, but not for {step.label}."
                )
            return describe().with_columns(id=pl.lit(step.id))
    raise ArgumentError(
        f"tidy() found no step {id if number is None else number!r}. Steps are numbered from 1, "
        f"and have ids. {suggest(id, (step.id for step, _ in steps))}"
    )
