"""Leaks that show only in how a workflow behaves: by batch, and on shuffled outcomes."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.compare.findings import Finding
from foldwise.core.frames import positions
from foldwise.core.nominal import Nominal
from foldwise.core.seeds import generator
from foldwise.core.table import Column, Table
from foldwise.core.values import Array, Ints
from foldwise.evaluate.cells import Job
from foldwise.evaluate.control import Control
from foldwise.evaluate.rescoring import kept_truth
from foldwise.evaluate.result import Result
from foldwise.evaluate.study import Study
from foldwise.splits.split import Resamples, Split
from foldwise.workflows.workflow import Workflow

# Single precision rounds differently for batches of different sizes.
_ROUNDING = 1e-4
_ROWS_PROBED, _SINGLE_ROWS = 200, 5
_SPLITS_SHUFFLED, _ROWS_SCORED, _PERMUTATIONS, _STANDARD_ERRORS = 5, 1000, 999, 3.5


def batch_effects(workflow: Workflow, job: Job) -> Iterator[Finding]:
    """Follow held-out rows through each step and the model, whole and in other company."""
    held = np.union1d(job.resamples[0].assessment_rows[:_ROWS_PROBED], np.arange(_SINGLE_ROWS))
    new = job.rows.for_predicting(held[held < job.rows.height])
    layers, batches = workflow.fit_rows(job.training(0)).layers(), _batches(new.height, new.seed)
    for fitted in layers:
        table = new.table
        for stage, learned in fitted.lessons.pairs:
            # Looking at other rows is what a lag is for.
            if getattr(stage, "operation", None) != "lag":
                yield from _finding(stage.label, learned.apply, table, batches)
            table = learned.apply(table)
        new = new.but(table=table, roles=fitted.roles)
    # Probabilities, where there are any: a rounding can flip a class that is tied.
    request = fitted.usual_requests()[-1]

    def predicted(at: Ints) -> Table:
        values = fitted.inner.predict(new.take(at), request).reshape(len(at), -1)
        return Table({str(i): column for i, column in enumerate(values.T)}, len(at))

    numbered = Table({"row": np.arange(new.height)}, new.height)
    label = f"model {fitted.workflow.label}"
    yield from _finding(label, lambda rows: predicted(np.asarray(rows["row"])), numbered, batches)


def _batches(height: int, seed: int) -> list[Ints]:
    order = generator(seed, "batches").permutation(height)
    parts = [order, *np.array_split(order, 2), *order[:_SINGLE_ROWS, None]]
    return [part for part in parts if len(part)]


def _finding(
    label: str, apply: Callable[[Table], Table], table: Table, batches: Sequence[Ints]
) -> Iterator[Finding]:
    whole, changed = apply(table), np.zeros(table.height, bool)
    for batch in batches:
        try:
            part = apply(table.take(batch))
        except Exception:  # Such as the deviation of one row, which others had made computable.
            changed[batch] = True
            continue
        for name, column in whole.columns.items():
            changed[batch] |= _differs(column, batch, part[name]) if name in part else True
    if changed.any():
        yield Finding(
            "depends on the batch",
            label,
            float(changed.mean()),
            f"What {label} gives for a row changed with the rows beside it, for "
            f"{changed.mean():.0%} of the rows tried.",
            "Learn every statistic when fitting, and treat each new row on its own.",
        )


def _differs(whole: Column, batch: Ints, part: Column) -> Array:
    if isinstance(whole, np.ndarray) and isinstance(part, np.ndarray):
        finite = whole[np.isfinite(whole)].astype(float)
        slack = _ROUNDING * np.ptp(finite) + 1e-6 * np.abs(finite).max() if len(finite) else 0.0
        return ~np.isclose(whole[batch], part, rtol=0, atol=slack, equal_nan=True)
    before, after = (_as_list(column) for column in (whole, part))
    return np.array([before[row] != value for row, value in zip(batch, after, strict=True)])


def _as_list(column: Column) -> list[object]:
    return (column.to_series("") if isinstance(column, Nominal) else pl.Series(column)).to_list()


def shuffled_score(
    workflow: Workflow, job: Job, splits: Sequence[Split], copies: Ints, control: Control
) -> Iterator[Finding]:
    """With outcomes dealt out at random, nothing honest beats chance. Copies stay copies."""
    frame, outcomes = job.resamples.data, job.rows.task.outcomes
    dealt = positions(
        generator(control.seed, "shuffled outcomes").permutation(frame.height)[copies]
    )
    frame = pl.DataFrame(
        [c.alias("")[dealt].alias(c.name) if c.name in outcomes else c for c in frame]
    )
    few = Resamples(tuple(evolve(split, data=frame) for split in splits[:_SPLITS_SHUFFLED]))
    study = Study.open(workflow, few, job.metrics, evolve(control, save_pred=True), "audit()")
    study.evaluate(study.propose([{}]))
    result = study.result()
    kept = result.part("predictions")
    if kept is None:
        return
    parts = [part.head(_ROWS_SCORED) for part in kept.partition_by(kept.columns[0])]
    scores = [_beside_chance(result, study.job, part) for part in parts]
    measure = job.scorers[0].measure
    usable = [i for i, own in enumerate(scores) if np.isfinite(own).all() and own[1:].std() > 1e-12]
    if not usable:
        return
    losses = measure.loss(np.array([scores[i] for i in usable]))
    gains = (losses[:, 1:].mean(axis=1) - losses[:, 0]) / losses[:, 1:].std(axis=1)
    # Splits that score the same rows agree, and each fold trains on the others' outcomes, which
    # can double the variance of their mean.
    uses = np.bincount(np.concatenate([parts[i][".row"].to_numpy() for i in usable]))
    variance = min(1.0, 2 * np.sum(uses**2) / uses.sum() / len(usable))
    z, total = float(gains.mean() / np.sqrt(variance)), losses.sum(axis=0)
    if z > _STANDARD_ERRORS and total[0] < total[1:].min():
        means = np.mean([scores[i] for i in usable], axis=0)
        yield Finding(
            "beats chance when shuffled",
            None,
            z,
            f"With the outcomes shuffled, {measure.name} was {means[0]:.3g} where chance gives "
            f"{means[1:].mean():.3g}, which is {z:.1f} standard errors better.",
            "The model sees held-out outcomes. Look for copies of rows, and for code that keeps "
            "state between fits.",
        )


def _beside_chance(result: Result, job: Job, kept: pl.DataFrame) -> Array:
    """The score of one split's predictions, and then their scores in many random orders."""
    scorer = job.scorers[0]
    truth = kept_truth(result, kept, kept.item(0, 0))
    predictions = job.rows.task.array(scorer.request, kept)
    orders = np.tile(np.arange(kept.height), (_PERMUTATIONS + 1, 1))
    rng = generator(job.rows.seed, "chance", kept.item(0, 0))
    orders[1:] = rng.permuted(orders[1:], axis=1)
    return np.concatenate([scorer.score(truth, predictions[o]) for o in np.array_split(orders, 10)])
