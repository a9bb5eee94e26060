"""From cells to the frames of a result."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl
from attrs import evolve

from foldwise.core.display import shown_series
from foldwise.core.frames import positions, series_of
from foldwise.core.modes import Request, Task
from foldwise.core.scoring import Measure
from foldwise.core.tuning import Parameter
from foldwise.core.values import Args, Array, Floats
from foldwise.evaluate.cells import Cell, Job
from foldwise.evaluate.result import About, Result, Source
from foldwise.metrics.base import describing_columns
from foldwise.workflows.finalizing import CLASH_SUFFIX

_NOTE_COLUMNS = ("id", ".config", "location", "type", "note", "trace")


def assemble(
    source: Source,
    parameters: tuple[Parameter, ...],
    candidates: Sequence[Args],
    labels: Sequence[Args],
    found: Mapping[tuple[int, int], Cell],
) -> Result:
    job, cells = source.job, [found[key] for key in sorted(found)]
    configs = _configs(parameters, candidates)
    ids = pl.Series("id", job.resamples.ids)[positions([cell.split for cell in cells])]
    numbers = positions([cell.candidate for cell in cells])
    names = [parameter.name for parameter in parameters]
    described = [shown_series(name, [c.get(name) for c in candidates]) for name in names]
    labelled = _columns_of(labels)
    config = pl.Series(".config", configs, pl.String)[numbers]
    front = [ids, *(column[numbers] for column in described)]
    back = [config, *(column[numbers] for column in labelled)]
    facts = _columns_of([cell.facts for cell in cells])
    marks = (
        [pl.Series(".fallback", [c.fell_back for c in cells], pl.Boolean)] if job.fallback else []
    )

    measures = tuple(scorer.measure for scorer in job.scorers)
    blank = np.full(len(measures), np.nan)
    scores = np.array([blank if c.scores is None else c.scores for c in cells]).reshape(
        -1, len(measures)
    )
    chosen = [fact for fact in facts if not fact.name.startswith(".")]
    others = [fact for fact in facts if fact.name.startswith(".")]
    failed = pl.Series("failed", [cell.scores is None for cell in cells], pl.Boolean)
    seconds = pl.Series("seconds", [cell.seconds for cell in cells], pl.Float64)
    parts = {
        "scores": scores_frame(beside(front, chosen), measures, scores, [*back, *others, *marks]),
        "cells": pl.DataFrame([ids, config, failed, seconds]),
        "notes": _notes(cells, job, configs),
    }
    requests = _kept_requests(cells)
    if job.keeps_predictions and requests:
        parts["predictions"] = _predictions(cells, job, requests, front, [*back, *marks])
    if job.extract is not None:
        parts["extracts"] = pl.DataFrame(
            [*front, series_of(".extracts", [c.extract for c in cells]), *back]
        )
    if any(cell.archive is not None for cell in cells):
        parts["inner"] = _inner(cells, ids, config if parameters else None)

    resamples = job.resamples
    about = About(
        job.rows.task,
        measures,
        parameters,
        tuple(column.name for column in labelled),
        requests,
        resamples.ids,
        resamples.scheme,
        resamples.title,
        nested=not parameters and source.workflow.searches(),
    )
    return Result(about, parts, evolve(source, values=dict(zip(configs, candidates, strict=True))))


def beside(columns: Sequence[pl.Series], more: Iterable[pl.Series]) -> list[pl.Series]:
    """Both, with a suffix on any of `more` whose name is taken."""
    taken = {column.name for column in columns}
    return [*columns, *(c.alias(c.name + CLASH_SUFFIX) if c.name in taken else c for c in more)]


def _columns_of(records: Sequence[Mapping[str, Any]]) -> list[pl.Series]:
    names = dict.fromkeys(name for record in records for name in record)
    return [shown_series(name, [record.get(name) for record in records]) for name in names]


def _configs(parameters: Sequence[Parameter], candidates: Sequence[Args]) -> list[str]:
    """tune's names: `pre2_mod07_post0` numbers the distinct values of each part, 0 for none."""
    pieces = []
    for part in ("pre", "mod", "post"):
        others = [parameter.name for parameter in parameters if parameter.part != part]
        if len(others) == len(parameters):
            pieces.append([f"{part}0"] * len(candidates))
            continue
        seen: dict[Args, int] = {}
        numbers = [seen.setdefault(c.without(*others), len(seen) + 1) for c in candidates]
        pieces.append([f"{part}{number:0{len(str(len(seen)))}}" for number in numbers])
    return ["_".join(piece) for piece in zip(*pieces, strict=True)]


def scores_frame(
    front: Sequence[pl.Series],
    measures: Sequence[Measure],
    scores: Floats,
    back: Sequence[pl.Series],
) -> pl.DataFrame:
    """A row for each cell and measure, from columns with a row for each cell."""
    cell, measure = map(positions, np.indices(scores.shape).reshape(2, -1))
    return pl.DataFrame(
        [
            *(column[cell] for column in front),
            *(column[measure] for column in describing_columns(measures)),
            pl.Series(".estimate", scores.ravel(), nan_to_null=True),
            *(column[cell] for column in back),
        ]
    )


def _notes(cells: Sequence[Cell], job: Job, configs: Sequence[str]) -> pl.DataFrame:
    rows = [
        (job.resamples[c.split].id, configs[c.candidate], n.location, n.type, n.text, n.trace)
        for c in cells
        for n in c.notes
    ]
    return pl.DataFrame(rows, dict.fromkeys(_NOTE_COLUMNS, pl.String), orient="row")


def _kept_requests(cells: Sequence[Cell]) -> tuple[Request, ...]:
    """The types of prediction that every cell has."""
    kept = [cell.predictions for cell in cells if cell.predictions is not None]
    return tuple(r for r in kept[0] if all(r in other for other in kept)) if kept else ()


def _predictions(
    cells: Sequence[Cell],
    job: Job,
    requests: Sequence[Request],
    front: list[pl.Series],
    back: list[pl.Series],
) -> pl.DataFrame:
    kept = {i: cell.predictions for i, cell in enumerate(cells) if cell.predictions is not None}
    by_split = {s: job.resamples[s].assessment_rows for s in {cell.split for cell in cells}}
    held_out = [by_split[cells[i].split] for i in kept]
    cell = positions(np.repeat(list(kept), [len(rows) for rows in held_out]))
    row, task = np.concatenate(held_out), job.rows.task
    order = list(task.mode.types)
    # Types may have a column in common.
    predicted = {
        column.name: column
        for request in sorted(requests, key=lambda request: order.index(request.type))
        for column in _stacked(task, request, [p[request] for p in kept.values()])
    }.values()
    outcomes = job.rows.table.select(task.outcomes).take(row).to_frame(enums=True).get_columns()
    if any(cells[i].truth is not None for i in kept):
        truths: list[Array | None] = [cells[i].truth for i in kept]
        plain = job.rows.truth()
        scored = [plain[r] if t is None else t for r, t in zip(held_out, truths, strict=True)]
        outcomes = [pl.Series(task.outcomes[0], np.concatenate(scored))]
    weights = [] if job.weights is None else [pl.Series(".case_weights", job.weights[row])]
    id, *parameters = (column[cell] for column in front)
    columns = [*predicted, pl.Series(".row", row, pl.Int64), *outcomes, *weights]
    if id.name in task.outcomes:
        id = id.alias(".id")
    return pl.DataFrame([*beside([id, *columns], parameters), *(c[cell] for c in back)])


def _stacked(task: Task, request: Request, arrays: Sequence[Array]) -> list[pl.Series]:
    """The columns of many fits' predictions, whose width may depend on the fit."""
    runs = groupby(arrays, lambda array: array.shape[1:])
    parts = [task.columns(request, np.concatenate(list(run))) for _, run in runs]
    return [pl.concat(pieces) for pieces in zip(*parts, strict=True)]


def _inner(cells: Sequence[Cell], ids: pl.Series, configs: pl.Series | None) -> pl.DataFrame:
    """The inner searches' own results: `id` is the outer split, and `inner_id` the inner one."""
    frames = []
    for i, cell in enumerate(cells):
        if cell.archive is not None:
            outer = {"id": pl.lit(ids[i])}
            if configs is not None:
                outer[".outer_config"] = pl.lit(configs[i])
            inner = cell.archive.rename({"id": "inner_id"}, strict=False)
            frames.append(inner.with_columns(**outer)[[*outer, *inner.columns]])
    return pl.concat(frames, how="diagonal_relaxed")
