"""An earlier result as the start of a search: its points, and the cells that still hold."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from foldwise.core.errors import ArgumentError
from foldwise.core.space import with_values
from foldwise.core.values import Args
from foldwise.evaluate.cells import Cell, Note
from foldwise.evaluate.result import Result, Source
from foldwise.evaluate.study import Study
from foldwise.search.grids import candidates_in
from foldwise.search.parameters import Space


def points_of(result: Result, space: Space) -> list[Args]:
    if result.about.nested or set(result.about.names) != set(space):
        raise ArgumentError(
            f"`initial` must be a result of tuning {list(space)}, but this one tuned "
            f"{result.about.names}. Pass a frame of points, or a count."
        )
    if result.source is None:
        return candidates_in(space, result.frame[result.about.names], 0)
    return list(result.source.values.values())


def reuse(result: Result, study: Study, numbers: list[int]) -> None:
    """Give the study those cells of the result that running them again would only repeat."""
    source = result.source
    if source is None or not _is_same_job(source, study) or result.part("inner") is not None:
        return
    wanted = {study.candidates[number]: number for number in numbers}
    same = {
        config: wanted[values]
        for config, values in source.values.items()
        if values in wanted
        and with_values(source.workflow, values, searching=True)
        == study.workflow_of(wanted[values])
    }
    for cell in _cells(result, same):
        study.cells[cell.split, cell.candidate] = cell


def _is_same_job(source: Source, study: Study) -> bool:
    """Predictions and extracts come only from a fit, so a study that wants them fits again."""
    old, new = source.job, study.job
    return (
        not new.keeps_predictions
        and new.extract is None
        and (old.metrics, old.fallback) == (new.metrics, new.fallback)
        and old.rows.seed_for() == new.rows.seed_for()
        and source.control.version == study.control.version
        and old.resamples.splits == new.resamples.splits
    )


def _cells(result: Result, numbers: dict[str, int]) -> Iterator[Cell]:
    """The cells that had no error. One that had is tried again."""
    about, frame = result.about, result.frame
    notes = defaultdict(list)
    for row in result.parts()["notes"].iter_rows(named=True):
        notes[row["id"], row[".config"]].append(Note(row["type"], row["location"], row["note"]))
    known = {"id", *about.names, ".metric", ".estimator", *about.measure_labels, ".estimate"}
    known |= {".config", *about.labels, ".iter", ".fallback"}
    facts = [name for name in frame.columns if name not in known]
    scores = frame[".estimate"].cast(pl.Float64).to_numpy().reshape(-1, len(about.measures))
    rows = frame.gather_every(len(about.measures)).iter_rows(named=True)
    for row, own in zip(rows, scores, strict=True):
        noted = tuple(notes[row["id"], row[".config"]])
        if row[".config"] in numbers and all(note.type == "warning" for note in noted):
            found = {name: row[name] for name in facts if row[name] is not None}
            split = about.ids.index(row["id"])
            yield Cell(split, numbers[row[".config"]], np.array(own), noted, found)
