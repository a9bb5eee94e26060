"""A benchmark on disk: a manifest, and a folder of `write_results` for each of its results."""

import os
import shutil
import uuid
from pathlib import Path

from attrs import asdict

from foldwise.compare.result_set import Entry, ResultSet
from foldwise.evaluate.partial import StoreError
from foldwise.evaluate.storage import files
from foldwise.evaluate.storage.saving import READERS, read_results, write_results

FORMAT, FORMAT_VERSION, MANIFEST = "foldwise-result-set", 1, "results.json"


@write_results.register(ResultSet)
def _write(x: ResultSet, path: str | os.PathLike[str]) -> None:
    folder = Path(path).expanduser()
    before = files.read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION) or {}
    # New folders, so that what was there stays whole until the manifest is replaced.
    names = [f"result-{uuid.uuid4().hex}" for _ in x.entries]
    for name, entry in zip(names, x.entries, strict=True):
        write_results(entry.result, folder / name)
    entries = [
        asdict(e, recurse=False) | {"result": n} for n, e in zip(names, x.entries, strict=True)
    ]
    with files.writing_to(folder):
        files.write_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION, entries=entries)
        for record in before.get("entries", ()):
            if (old := Path(record["result"]).name).startswith("result-"):
                shutil.rmtree(folder / old, ignore_errors=True)


def _read(folder: Path) -> ResultSet:
    manifest = files.read_manifest(folder / MANIFEST, FORMAT, FORMAT_VERSION) or {}
    try:
        return ResultSet(
            tuple(
                Entry(**record | {"result": read_results(folder / Path(record["result"]).name)})
                for record in manifest["entries"]
            )
        )
    except (KeyError, TypeError) as error:
        raise StoreError(f"{str(folder / MANIFEST)!r} is damaged ({error!r}).") from error


READERS[MANIFEST] = _read
