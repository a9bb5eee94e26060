"""Files that are whole or absent, and folders that say which format they hold."""

import contextlib
import hashlib
import io
import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from foldwise.evaluate.partial import StoreError


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except OSError as error:
        raise StoreError(
            f"Cannot write to {str(folder)!r}: {error.strerror or error}. Make room there, or "
            "choose another folder. What was written before is intact."
        ) from error


def write_whole(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, whenever the writer is killed."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def parquet_of(frame: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    frame.write_parquet(file, statistics=False)
    return file.getvalue()


def _name_of(prefix: str, content: bytes) -> str:
    return f"{prefix}-{hashlib.sha256(content).hexdigest()[:32]}.parquet"


def write_frame(folder: Path, prefix: str, frame: pl.DataFrame) -> str:
    """The file is named after its checksum, so writers never clash and damage always shows."""
    content = parquet_of(frame)
    name = _name_of(prefix, content)
    write_whole(folder / name, content)
    return name


def read_frame(path: Path, columns: list[str] | None = None) -> pl.DataFrame | None:
    """None if the file is missing, or is not as it was written."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    if path.name != _name_of(path.name.rpartition("-")[0], content):
        return None
    return pl.read_parquet(io.BytesIO(content), columns=columns)


def write_manifest(path: Path, format: str, version: int, **content: Any) -> None:
    manifest = {"format": format, "format_version": version, **content}
    write_whole(path, (json.dumps(manifest, indent=1) + "\n").encode())


def read_manifest(path: Path, format: str, version: int) -> dict[str, Any] | None:
    """None if it is missing or damaged. A newer format is refused."""
    try:
        manifest = json.loads(path.read_bytes())
    except OSError, ValueError:
        return None
    if not isinstance(manifest, dict) or manifest.get("format") != format:
        return None
    if (found := manifest.get("format_version")) not in range(1, version + 1):
        raise StoreError(
            f"{str(path.parent)!r} is in version {found} of the format {format!r}, but this "
            f"release reads up to version {version}. Upgrade foldwise, or use another folder."
        )
    return manifest
