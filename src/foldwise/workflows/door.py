"""Validation, once: from a workflow and a user's frame to rows with a task."""

from collections.abc import Iterable

import numpy as np
from attrs import evolve

from foldwise.core.errors import DataError, SpecError, counted, listed, warn
from foldwise.core.frames import check_columns
from foldwise.core.misreading import GAPS
from foldwise.core.modes import MODES, Task, infer_mode
from foldwise.core.nominal import Nominal
from foldwise.core.rows import GROUP, OUTCOME, PREDICTOR, TIME, Rows
from foldwise.core.scoring import Scorer
from foldwise.core.supervised import event_position
from foldwise.core.table import Table
from foldwise.core.values import Ints
from foldwise.recipes.intake import warn_of_outcome_copies
from foldwise.splits.split import APPARENT, Resamples, Split
from foldwise.workflows.workflow import Workflow, workflows_in

_SPLITS_CHECKED = 3


def open_rows(
    workflow: Workflow,
    split: Split,
    where: str,
    *,
    seed: int,
    modes: frozenset[str] | None = None,
    used: Ints | None = None,
    event: object = None,
) -> Rows:
    """Every row of the split's frame. `modes` are those that the metrics allow, and `used` are the
    rows whose outcome will be read, if not all. A threshold may use the metrics' `event`."""
    frame = split.data
    if frame.is_empty():
        raise DataError(f"{where} got no rows.")
    roles = workflow.roles(frame)
    if roles is None:
        raise SpecError(
            f"{where} does not know what to predict. Put a recipe or a formula before the model, "
            'as in recipe("y ~ .") >> model.'
        )
    table = Table.from_frame(frame, roles)
    outcomes = table.select(name for name, role in roles.items() if role == OUTCOME)
    _check_outcomes(outcomes if used is None else outcomes.take(used), where)
    task = _task(workflow, outcomes, _allowed_modes(workflow, modes, where), where)
    if task.event is None and event is not None and _is_adjusted(workflow):
        task = evolve(task, event=event_position(task.levels, event, where))
    others = {name: role for name, role in roles.items() if role != PREDICTOR}
    rows = split.all_rows(table, roles=others, known_task=task, seed=seed)
    removed = set(_removed_by_name(workflow)) - others.keys()
    warn_of_outcome_copies(rows.with_table(table.drop(removed)))
    _warn_of_untidy_levels(rows)
    _check_adjustments(workflow, rows)
    return rows


def warn_if_roles_are_crossed(
    workflow: Workflow, rows: Rows, splits: Resamples, where: str
) -> None:
    """Internal splits follow the "group" and "time" roles, but outer ones are the user's own."""
    columns = {role: name for name, role in rows.roles.items() if role in (GROUP, TIME)}
    if not columns:
        return
    known = workflow.informed(rows.but(groups=None, time=None))
    scored = [
        split for split in splits[:_SPLITS_CHECKED] if split.id != APPARENT and all(split.sizes)
    ]
    if known.groups is not None and any(split.cuts(known.groups) for split in scored):
        warn(
            f'{columns[GROUP]!r} has the role "group", but the splits given to {where} put some '
            "groups on both sides, which flatters a score for new groups. Use group_vfold_cv()."
        )
    time = known.time
    if time is not None and any(
        time[s.analysis_rows].max() > time[s.assessment_rows].min() for s in scored
    ):
        warn(
            f'{columns[TIME]!r} has the role "time", but the splits given to {where} train on '
            "later rows than they hold out, which flatters a forecast. Use sliding_index()."
        )


def check_answers_unseen(workflow: Workflow, rows: Rows, scorers: Iterable[Scorer]) -> None:
    """Refuse a metric whose right answers are among the predictors."""
    for scorer in scorers:
        for name in scorer.answers:
            where = f"{scorer.measure.name}()"
            check_columns(rows.source.columns, [name], where)
            if name in rows.predictors and name not in _removed_by_name(workflow):
                raise SpecError(
                    f"{where} takes {name!r} as the right answers, but it is also a predictor. "
                    f'Leave it out of the formula, or use update_role({name!r}, new_role="label").'
                )


def _warn_of_untidy_levels(rows: Rows) -> None:
    """Levels are taken as written, so a slip in a file makes one more."""
    for name in (*rows.task.outcomes, *rows.predictors):
        column = rows.table[name]
        if not isinstance(column, Nominal) or column.declared or column.misread:
            continue
        if twins := _alike_but_for_spaces(column.levels):
            warn(
                f"{name!r} has levels that differ only in spaces, such as {listed(twins)}, and "
                "they are kept apart. If they mean the same, use .str.strip_chars() first."
            )
        if name in rows.task.outcomes and (gaps := [g for g in GAPS if g in column.levels]):
            warn(
                f"The outcome {name!r} has the class {listed(gaps)}. If that means missing, read "
                "the file with `null_values=`, and drop those rows before splitting."
            )


def _alike_but_for_spaces(levels: tuple[str, ...]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    pairs = ((first.setdefault(level.strip(), level), level) for level in levels)
    return next((pair for pair in pairs if pair[0] != pair[1]), ())


def _is_adjusted(workflow: Workflow) -> bool:
    return bool(workflow.adjustments) or any(map(_is_adjusted, workflows_in(workflow.model)))


def _check_adjustments(workflow: Workflow, rows: Rows) -> None:
    for adjustment in workflow.adjustments:
        adjustment.check(rows)
    for member in workflows_in(workflow.model):
        _check_adjustments(member, rows)


def _removed_by_name(workflow: Workflow) -> list[str]:
    """A copy of the outcome that `step_rm` names is one that the user has dealt with."""
    recipes = [member.recipe for member in (workflow, *workflows_in(workflow.model))]
    steps = [step for recipe in recipes for step in recipe.steps if step.operation == "rm"]
    return [term for step in steps for term in getattr(step, "terms", ()) if isinstance(term, str)]


def _allowed_modes(workflow: Workflow, wanted: frozenset[str] | None, where: str) -> frozenset[str]:
    own = workflow.modes() & MODES.keys()
    if wanted is not None and not own & wanted:
        raise SpecError(
            f"{where} got metrics for {listed(sorted(wanted))}, but {workflow.label} is for "
            f"{listed(sorted(own))}. Change the metrics, or the model's mode."
        )
    return frozenset(own if wanted is None else own & wanted)


def _task(workflow: Workflow, outcomes: Table, allowed: frozenset[str], where: str) -> Task:
    mode = infer_mode(outcomes, allowed, where)
    task = mode.describe(Task(mode, outcomes.names), outcomes)
    if workflow.event is None:
        return task
    if not task.levels:
        raise SpecError(f"set_event() names a class, but {where} got a {mode.name} problem.")
    return evolve(task, event=event_position(task.levels, workflow.event, "set_event()"))


def _check_outcomes(outcomes: Table, where: str) -> None:
    for name, column in outcomes.columns.items():
        if isinstance(column, Nominal):
            column.check_not_misread(name, where)
        bad = outcomes.missing(name)
        if isinstance(column, np.ndarray):
            bad = bad | np.isinf(column)
        if bad.any():
            raise DataError(
                f"{where} got an outcome, {name!r}, that is missing or infinite in "
                f"{counted(int(bad.sum()), 'row')}. Drop those rows before splitting, as with "
                f"data.drop_nulls({name!r}) or data.drop_nans({name!r})."
            )
