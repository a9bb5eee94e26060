"""Cells as rows of a frame, and plain values as JSON."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from attrs import asdict

from foldwise.core.display import shown_value
from foldwise.core.frames import Names
from foldwise.core.modes import Request
from foldwise.core.values import Array
from foldwise.evaluate.cells import Cell, Note
from foldwise.evaluate.storage.files import parquet_of

Record = dict[str, Any]
# `details` is JSON. The arrays that it describes lie one after another in `arrays`.
SCHEMA = pl.Schema(
    {
        "key": pl.String(),
        "scores": pl.List(pl.Float64),
        "seconds": pl.Float64(),
        "details": pl.String(),
        "arrays": pl.Binary(),
        "archive": pl.Binary(),
    }
)


def scalar(value: Any) -> Any:
    """As a result's frame shows it."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (type(None), bool, int, float, str) else shown_value(value)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray | pl.Series):
        return [_plain(item) for item in value]
    return scalar(value)


def _sealed(value: Any) -> Any:
    return tuple(map(_sealed, value)) if isinstance(value, list) else value


def options_to_json(options: Mapping[str, Any]) -> Record:
    return {name: _plain(value) for name, value in options.items()}


def options_from_json(options: Record) -> Record:
    return {name: _sealed(value) for name, value in options.items()}


def request_to_json(request: Request) -> Record:
    return {"type": request.type, "options": options_to_json(request.options)}


def request_from_json(record: Record) -> Request:
    return Request(record["type"], options_from_json(record["options"]))


def _arrays(cell: Cell) -> list[Array]:
    return [*(cell.predictions or {}).values(), *([] if cell.truth is None else [cell.truth])]


def survives(cell: Cell) -> bool:
    """Would it be the same when read back?"""
    requests = cell.predictions or ()
    return (
        all(request_from_json(request_to_json(request)) == request for request in requests)
        and all(array.dtype.kind in "biuf" for array in _arrays(cell))
        and not any(type(fact).__module__ == "datetime" for fact in cell.facts.values())
        and (cell.archive is None or pl.Object not in cell.archive.dtypes)
    )


def to_record(key: str, cell: Cell) -> Record:
    assert cell.scores is not None
    arrays = _arrays(cell)
    details = {
        "notes": [asdict(note) for note in cell.notes],
        "facts": {n: v if isinstance(v, Names) else scalar(v) for n, v in cell.facts.items()},
        "predictions": cell.predictions and list(map(request_to_json, cell.predictions)),
        "truth": cell.truth is not None,
        "arrays": [{"dtype": array.dtype.str, "shape": array.shape} for array in arrays],
    }
    return {
        "key": key,
        "scores": cell.scores.tolist(),
        "seconds": cell.seconds,
        "details": json.dumps(details),
        "arrays": b"".join(array.tobytes() for array in arrays),
        "archive": None if cell.archive is None else parquet_of(cell.archive),
    }


def from_record(record: Record, split: int, candidate: int) -> Cell:
    details, arrays, offset = json.loads(record["details"]), [], 0
    for about in details["arrays"]:
        flat = np.frombuffer(record["arrays"], about["dtype"], int(np.prod(about["shape"])), offset)
        arrays.append(flat.reshape(about["shape"]))
        offset += flat.nbytes
    requests = map(request_from_json, details["predictions"] or ())
    return Cell(
        split,
        candidate,
        np.array(record["scores"], np.float64),
        tuple(Note(**note) for note in details["notes"]),
        {n: Names(v) if isinstance(v, list) else v for n, v in details["facts"].items()},
        pl.read_parquet(io.BytesIO(record["archive"])) if record["archive"] else None,
        dict(zip(requests, arrays, strict=False)) or None,
        arrays[-1] if details["truth"] else None,
        seconds=record["seconds"],
    )
