"""Out-of-fold prediction, which stacks, model features and adjustments all learn from."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from attrs import evolve, frozen

from foldwise.core.errors import DataError, SpecError
from foldwise.core.modes import Request, Task
from foldwise.core.protocols import Predictor
from foldwise.core.rows import Rows
from foldwise.core.supervised import NUMERIC, PROB
from foldwise.core.values import Array, Floats, Ints, read_only
from foldwise.evaluate.listening import listening
from foldwise.evaluate.plan import Branch, descend, fits_of, make_plan
from foldwise.recipes.prepped import Lessons
from foldwise.splits.internal import Folds, internal_splits
from foldwise.workflows.fitted import FittedWorkflow
from foldwise.workflows.workflow import Workflow


def graded(task: Task) -> Request:
    """The predictions that are numbers: for classes, probabilities."""
    return PROB if task.levels else NUMERIC


def as_features(name: str, predictions: Floats, task: Task) -> list[tuple[str, Floats]]:
    """Predictions as named columns. The first class is left out, since the others imply it."""
    if not task.levels:
        return [(name, predictions)]
    columns = np.ascontiguousarray(predictions.T)
    return [(f"{name}_{level}", p) for level, p in zip(task.levels[1:], columns[1:], strict=True)]


def once_for[T](rows: Rows, key: Hashable, compute: Callable[[], T], slot: Hashable) -> T:
    """Compute once for all the candidates that reach these rows with the same `key`."""
    known = (None if a is None else a.tobytes() for a in (rows.weights, rows.groups, rows.time))
    facts = rows.seed_for(), rows.known_task, tuple(rows.roles.items()), rows.needs, *known
    return rows.table.cached((key, facts), compute, slot)


def fit_together(workflows: Sequence[Workflow], rows: Rows) -> list[FittedWorkflow]:
    """Fit each as `fit_rows` would, doing the work that they share once."""
    rows = evolve(rows, validation=None)
    fitted = {i: one.fit_rows(rows) for i, one in enumerate(workflows) if _weighs_itself(one, rows)}
    plan = make_plan({i: one for i, one in enumerate(workflows) if i not in fitted}, rows)
    for family, (lessons, ready) in descend(plan, (Lessons(), rows), _learn):
        for fit, model in zip(family, fits_of(family, ready), strict=True):
            for i, workflow in fit.candidates:
                fitted[i] = workflow.assemble(lessons, ready, model, lambda: rows)
    return [fitted[i] for i in range(len(workflows))]


def _learn(branch: Branch, before: tuple[Lessons, Rows]) -> tuple[Lessons, Rows]:
    lessons, rows = before
    return lessons.learn(branch.stage, rows)


def _weighs_itself(workflow: Workflow, rows: Rows) -> bool:
    return workflow.weights is not None and rows.weights is None


def truth_on_one_scale(fits: Sequence[Predictor], truth: Array) -> Array:
    """The truth on the scale of the fits' predictions, which they must agree on."""
    return one_scale([fit.scored_truth(truth) for fit in fits])


def one_scale(truths: Sequence[Array]) -> Array:
    first, *others = truths
    if not all(t is first or np.allclose(t, first, 1e-9, 0, equal_nan=True) for t in others):
        raise SpecError(
            "These members predict on different scales, because a step on the outcome has "
            "undo=False, so they cannot be blended. Let that step be undone, or move it out of "
            "the members: recipe(...) >> step >> stack(...) or bag(...)."
        )
    return first


@frozen(eq=False)
class HeldOut:
    """Each workflow's predictions for the rows at `index`, made without those rows.

    `truth` is on the scale of the predictions. In time order, `index` lacks the earliest rows.
    """

    index: Ints
    truth: Array
    predictions: tuple[Floats, ...]


def out_of_fold(workflows: Sequence[Workflow], rows: Rows, folds: int) -> HeldOut:
    """Predict every row that can be held out, on the same internal folds for all workflows."""
    for workflow in workflows:
        rows = workflow.informed(rows)
    splits = internal_splits(rows, Folds(folds, "cross-fitting"))
    truth, truths, predictions = rows.truth(), [], []
    # A level that is new to a fold is not new to the user. The full fit warns of what is real.
    with listening([]):
        for split in splits:
            try:
                fits = fit_together(workflows, rows.for_training(split.analysis_rows))
                new = rows.for_predicting(split.assessment_rows)
                predictions.append([_finite_predictions(fit, new) for fit in fits])
            except Exception as error:
                error.add_note(f"This happened in the internal {split.id} of {len(splits)}.")
                raise
            truths.append(truth_on_one_scale(fits, truth[split.assessment_rows]))
    index = np.concatenate([split.assessment_rows for split in splits])
    each = tuple(read_only(np.concatenate(parts)) for parts in zip(*predictions, strict=True))
    return HeldOut(read_only(index), read_only(np.concatenate(truths)), each)


def _finite_predictions(fit: FittedWorkflow, new: Rows) -> Floats:
    predictions = fit.predict(new, graded(new.task))
    if not np.isfinite(predictions).all():
        raise DataError(f"{fit.workflow.label} predicted missing or infinite values.")
    return predictions
