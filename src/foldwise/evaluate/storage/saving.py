"""`write_results` and `read_results`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl
from attrs import asdict, evolve

from foldwise.core.modes import Task, mode_named
from foldwise.core.scoring import Measure
from foldwise.core.tuning import Parameter, Tune
from foldwise.core.verbs import verb
from foldwise.evaluate.partial import StoreError
from foldwise.evaluate.result import About, Result
from foldwise.evaluate.storage import files
from foldwise.evaluate.storage.records import (
    Record,
    options_from_json,
    options_to_json,
    request_from_json,
    request_to_json,
    scalar,
)
from foldwise.metrics.define import METRICS, KernelMetric
from foldwise.metrics.sets import MetricSet

__all__ = ["read_results", "write_results"]

FORMAT, FORMAT_VERSION, MANIFEST = "foldwise-results", 1, "result.json"
# Folders of other kinds, by the name of their manifest. Higher layers add theirs.
READERS: dict[str, Callable[[Path], Any]] = {}


@verb(Result)
def write_results(x: Result, path: str | os.PathLike[str]) -> None:
    """Save scores, predictions, notes and timings to the folder `path`, as Parquet and JSON.

    A result that is there already is replaced, all at once. The workflow, the data, and extracts
    other than plain values are not saved, because no pickle is used.

    >>> import tempfile
    >>> result = fit_resamples(workflow("mpg ~ wt", linear_reg()), vfold_cv(datasets.mtcars(), v=4))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_results(result, folder)
    ...     read_results(folder) == result
    True
    """
    folder = Path(path).expanduser()
    before = files.read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION) or {}
    frames = {name: frame for name, frame in x.parts().items() if pl.Object not in frame.dtypes}
    described = {"about": _about_to_json(x.about), "metrics": _metrics_to_json(x)}
    with files.writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        frames["splits"] = x.splits
        parts = {name: files.write_frame(folder, name, frame) for name, frame in frames.items()}
        files.write_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION, parts=parts, **described)
        for name in READERS:
            (folder / name).unlink(missing_ok=True)
        for name in set(before.get("parts", {}).values()) - set(parts.values()):
            if name.endswith(".parquet"):
                (folder / Path(name).name).unlink(missing_ok=True)


def read_results(path: str | os.PathLike[str]) -> Any:
    """A result that `write_results` saved. Reading runs no code, so any file is safe to open.

    It serves `collect_*`, `show_best`, `select_*`, `compute_metrics` and plots. Without the
    workflow and the data it cannot serve `fit_best` or `replay`.

    >>> import tempfile
    >>> result = fit_resamples(workflow("mpg ~ wt", linear_reg()), vfold_cv(datasets.mtcars(), v=4))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_results(result, folder)
    ...     collect_predictions(read_results(folder)).height
    32
    """
    folder = Path(path).expanduser()
    for name, read in READERS.items():
        if (folder / name).exists():
            return read(folder)
    manifest = files.read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION)
    if manifest is None:
        raise StoreError(
            f"{str(path)!r} holds no saved result: its {MANIFEST} is missing or damaged. Give the "
            "folder that write_results() was given."
        )
    try:
        about, metrics = (
            _about_from_json(manifest["about"]),
            _metrics_from_json(manifest["metrics"]),
        )
        names = dict.fromkeys(("scores", "cells", "notes", "splits", *manifest["parts"]))
        parts = {name: _part(folder, manifest["parts"][name]) for name in names}
    except (KeyError, TypeError) as error:
        raise StoreError(f"{str(folder / MANIFEST)!r} is damaged ({error!r}).") from error
    return Result(about, parts, metrics=metrics)


def _part(folder: Path, name: str) -> pl.DataFrame:
    frame = files.read_frame(folder / Path(name).name)
    if frame is None:
        raise StoreError(
            f"{name!r} in {str(folder)!r} is missing or damaged. Copy the whole folder again, or "
            "write the result again."
        )
    return frame


def _parameter_to_json(parameter: Parameter) -> Record:
    span = asdict(parameter.range, recurse=False)
    del span["ends_from"]
    span["values"] = span["values"] and list(map(scalar, span["values"]))
    return asdict(parameter, recurse=False) | {"range": span}


def _parameter_from_json(record: Record) -> Parameter:
    span = Tune(**options_from_json(record["range"]))
    return evolve(Parameter(**options_from_json(record)), range=span)


def _about_to_json(about: About) -> Record:
    return asdict(about, recurse=False) | {
        "task": asdict(about.task, recurse=False) | {"mode": about.task.mode.name},
        "measures": [
            asdict(measure, recurse=False) | {"labels": options_to_json(measure.labels)}
            for measure in about.measures
        ],
        "parameters": list(map(_parameter_to_json, about.parameters)),
        "requests": list(map(request_to_json, about.requests)),
    }


def _about_from_json(record: Record) -> About:
    plain, task = About(**options_from_json(record)), options_from_json(record["task"])
    return evolve(
        plain,
        task=evolve(Task(**task), mode=mode_named(task["mode"])),
        measures=tuple(Measure(**measure) for measure in record["measures"]),
        parameters=tuple(map(_parameter_from_json, record["parameters"])),
        requests=tuple(map(request_from_json, record["requests"])),
    )


def _metrics_to_json(result: Result) -> list[Record] | None:
    """Built-in metrics by name. None if any is not, or has options that JSON would change."""
    metrics = result.metrics or (result.source and result.source.job.metrics)
    if not metrics:
        return None
    records = [
        {"name": metric.formula.name, "options": options_to_json(metric.options)}
        for metric in metrics.metrics
        if isinstance(metric, KernelMetric)
    ]
    return records if _metrics_from_json(records) == metrics else None


def _metrics_from_json(records: Any) -> MetricSet | None:
    try:
        return MetricSet(
            [METRICS[r["name"]].configured(options_from_json(r["options"])) for r in records]
        )
    except KeyError, TypeError, ValueError:
        return None
