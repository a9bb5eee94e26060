"""`store=`: finished cells in a folder, keyed by their content."""

import contextlib
import time
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl
from attrs import evolve

from foldwise.core.errors import warn
from foldwise.evaluate.cells import Cell, Emit, Job
from foldwise.evaluate.partial import StoreError
from foldwise.evaluate.running.work import Numbers, Scoring, Unit
from foldwise.evaluate.storage import files
from foldwise.evaluate.storage.keys import Keys, NoKey
from foldwise.evaluate.storage.records import SCHEMA, Record, from_record, survives, to_record
from foldwise.evaluate.storage.versions import environment
from foldwise.evaluate.verdict import reports_failures

FORMAT, FORMAT_VERSION, MANIFEST = "foldwise-store", 1, "store.json"
# After so many writes, finished cells wait until they took as long to compute as a few writes do.
_PROMPT_WRITES = 100
_WRITES_WORTH = 5
_MOST_SECONDS_UNSAVED = 0.05
# A family that takes longer than this is written in parts: lost work would cost too much.
_MOST_SECONDS_HELD = 30
Place = tuple[int, int]


class Shelf:
    """The folder for one job: its data, metrics, seed and versions. A file never changes."""

    def __init__(self, root: Path, job: Job, version: object) -> None:
        self.root, self.keys = root, Keys()
        if files.read_manifest(root / MANIFEST, FORMAT, FORMAT_VERSION) is None:
            with files.writing_to(root):
                root.mkdir(parents=True, exist_ok=True)
                files.write_manifest(root / MANIFEST, FORMAT, FORMAT_VERSION)
        context = FORMAT_VERSION, environment(), version, job.rows, job.weights, job.metrics
        self.folder = root / self.keys.of(*context)
        self._indexed: set[Path] = set()
        self._places: defaultdict[str, list[Path]] = defaultdict(list)
        self._splits: dict[int, str] = {}

    def split_key(self, job: Job, position: int) -> str:
        if position not in self._splits:
            split = job.resamples[position]
            # Keys of their own, which do not hold on to every split's positions.
            facts = split.analysis_rows, split.assessment_rows, split.groups, split.time
            self._splits[position] = Keys().of(*facts)
        return self._splits[position]

    def read(self, wanted: Mapping[str, object]) -> Iterator[Record]:
        for path in sorted(set(self.folder.glob("cells-*.parquet")) - self._indexed):
            if (frame := files.read_frame(path, ["key"])) is not None:
                self._index(path, frame)
        for path in dict.fromkeys(path for key in wanted for path in self._places.get(key, ())):
            if (frame := files.read_frame(path)) is not None:
                yield from (row for row in frame.iter_rows(named=True) if row["key"] in wanted)

    def write(self, records: Sequence[Record]) -> None:
        frame = pl.DataFrame(records, SCHEMA)
        with files.writing_to(self.root):
            self.folder.mkdir(parents=True, exist_ok=True)
            self._index(self.folder / files.write_frame(self.folder, "cells", frame), frame)

    def _index(self, path: Path, frame: pl.DataFrame) -> None:
        self._indexed.add(path)
        for key in frame["key"]:
            self._places[key].append(path)


# A search sends many batches for one job. None is for a job that has no key.
_SHELVES: weakref.WeakKeyDictionary[Job, Shelf | None] = weakref.WeakKeyDictionary()


def _warn_of(what: str, problem: NoKey) -> None:
    warn(f"`store` cannot tell when {what} has changed ({problem}), so its cells are not stored.")


def _shelf(work: Scoring) -> Shelf | None:
    job, control = work.data, work.control
    if control.store is not None and job not in _SHELVES:
        try:
            _SHELVES[job] = Shelf(Path(control.store).expanduser().absolute(), job, control.version)
        except NoKey as problem:
            _SHELVES[job] = None
            _warn_of("the data or a metric", problem)
    return None if control.store is None else _SHELVES[job]


def _cell_keys(shelf: Shelf, work: Scoring, units: Sequence[Unit]) -> dict[Place, str]:
    candidates, problems = {}, []
    for number, workflow in work.candidates.items():
        try:
            candidates[number] = shelf.keys.of(workflow)
        except NoKey as problem:
            problems.append(problem)
    if problems:
        _warn_of("this workflow", problems[0])
    splits = {unit.split: shelf.split_key(work.data, unit.split) for unit in units}
    return {(s, n): f"{splits[s]}-{key}" for s in splits for n, key in candidates.items()}


def _stored(shelf: Shelf, job: Job, keys: Mapping[Place, str]) -> dict[Place, Cell]:
    if job.extract is not None:
        return {}
    places = defaultdict(list)
    for place, key in keys.items():
        places[key].append(place)
    found = {}
    for record in shelf.read(places):
        for place in places[record["key"]]:
            cell = from_record(record, *place)
            if not job.keeps_predictions:
                found[place] = evolve(cell, predictions=None)
            elif cell.predictions is not None:
                found[place] = cell
    return found


def _is_finished(cell: Cell) -> bool:
    """A cell with any failure in it, even of an inner fit, is to be tried again."""
    failures = (note.type == "error" or reports_failures(note.text) for note in cell.notes)
    return cell.scores is not None and not any(failures)


class _Writer:
    """Writes a family's cells together. The rest of a family, fitted without its first members,
    could differ from an unbroken run within a solver's tolerance."""

    def __init__(self, shelf: Shelf, keys: Mapping[Place, str], units: Sequence[Unit]) -> None:
        self.shelf, self.keys = shelf, keys
        self.families: dict[Place, tuple[Numbers, list[Cell]]] = {}
        for unit in units:
            for family in unit.families:
                shared: tuple[Numbers, list[Cell]] = family, []
                self.families.update({(unit.split, number): shared for number in family})
        self.seconds_held: defaultdict[int, float] = defaultdict(float)
        self.ready: list[Record] = []
        self.writes, self.seconds_ready, self.worth_writing = 0, 0.0, 0.0

    def add(self, cell: Cell) -> None:
        family, held = self.families.pop((cell.split, cell.candidate))
        held.append(cell)
        self.seconds_held[id(held)] += cell.seconds
        whole = not any((cell.split, number) in self.families for number in reversed(family))
        if whole or self.seconds_held[id(held)] > _MOST_SECONDS_HELD:
            self.seconds_ready += self.seconds_held.pop(id(held))
            keyed = ((self.keys.get((c.split, c.candidate)), c) for c in held)
            self.ready += [
                to_record(k, c) for k, c in keyed if k and _is_finished(c) and survives(c)
            ]
            held.clear()
            if self.writes < _PROMPT_WRITES or self.seconds_ready >= self.worth_writing:
                self.flush()

    def flush(self) -> None:
        if self.ready:
            start = time.monotonic()
            self.shelf.write(self.ready)
            self.ready, self.writes, self.seconds_ready = [], self.writes + 1, 0.0
            seconds = time.monotonic() - start
            self.worth_writing = min(_WRITES_WORTH * seconds, _MOST_SECONDS_UNSAVED)


def _raise_inner_store_error(cell: Cell) -> None:
    """An inner search found the disk full. That is no fault of the candidate's."""
    prefix = f"{StoreError.__name__}: "
    for note in cell.notes:
        if note.type == "error" and note.text.startswith(prefix):
            raise StoreError(note.text.removeprefix(prefix))


@contextlib.contextmanager
def through_store(
    work: Scoring, units: Sequence[Unit], emit: Emit
) -> Iterator[tuple[Sequence[Unit], Emit]]:
    """Emit the stored cells. Gives the units that are missing, and the `emit` that stores too."""
    shelf = _shelf(work)
    if shelf is None:
        yield units, emit
        return
    keys = _cell_keys(shelf, work, units)
    found = _stored(shelf, work.data, keys)
    for cell in found.values():
        emit(cell)
    missing = [left for unit in units for left in unit.without(found)]
    writer = _Writer(shelf, keys, missing)

    def keep(cell: Cell) -> None:
        _raise_inner_store_error(cell)
        emit(cell)
        writer.add(cell)

    try:
        yield missing, keep
    except BaseException:
        with contextlib.suppress(StoreError):
            writer.flush()
        raise
    writer.flush()
