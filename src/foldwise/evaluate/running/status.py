"""What a worker is doing, kept in shared memory so that it can be read after the worker's death."""

import contextlib
import mmap
import os
import struct
import tempfile
import weakref
from array import array
from collections.abc import Sequence
from pathlib import Path

from attrs import frozen

# When the piece of work began, seconds excused since the worker started, and whether it is paused.
_CLOCK = struct.Struct("ddd")
_SINCE, _EXCUSED, _PAUSED = range(3)
# The unit's position in its task, the number of candidates, and the stage.
_DOING = struct.Struct("ii200p")
_MOST_CANDIDATES = 4000
_CANDIDATES_AT = _CLOCK.size + _DOING.size
_SIZE = _CANDIDATES_AT + 4 * _MOST_CANDIDATES


@frozen
class Doing:
    unit: int
    location: str
    candidates: tuple[int, ...]


def _unlink(path: str) -> None:
    with contextlib.suppress(OSError):
        Path(path).unlink()


class Status:
    """A file that both sides map. After the mapped part comes the traceback of a crash."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.file = Path(path).open("r+b", buffering=0)  # noqa: SIM115  (open for the worker's life)
        self.file.seek(_SIZE)
        self._memory = mmap.mmap(self.file.fileno(), _SIZE)

    @classmethod
    def create(cls) -> Status:
        descriptor, path = tempfile.mkstemp(prefix="foldwise-worker-")
        with os.fdopen(descriptor, "wb") as file:
            file.write(bytes(_SIZE))
        status = cls(path)
        # The worker removes it, unless the program ends before the worker has started.
        weakref.finalize(status, _unlink, path)
        return status

    def unlink(self) -> None:
        _unlink(self.path)

    def close(self) -> None:
        self._memory.close()
        self.file.close()

    def _set(self, slot: int, value: float) -> None:
        struct.pack_into("d", self._memory, 8 * slot, value)

    def begin(self, unit: int, location: str, candidates: Sequence[int], now: float) -> None:
        self._set(_SINCE, now)
        numbers = array("i", candidates[:_MOST_CANDIDATES]).tobytes()
        self._memory[_CANDIDATES_AT : _CANDIDATES_AT + len(numbers)] = numbers
        _DOING.pack_into(self._memory, _CLOCK.size, unit, len(numbers) // 4, location.encode())

    def rest(self) -> None:
        _DOING.pack_into(self._memory, _CLOCK.size, 0, 0, b"")

    def excuse(self, seconds: float) -> None:
        self._set(_EXCUSED, seconds)

    def pause(self, paused: bool, now: float) -> None:
        self._set(_SINCE, now)
        self._set(_PAUSED, paused)

    def doing(self) -> Doing | None:
        unit, count, location = _DOING.unpack_from(self._memory, _CLOCK.size)
        numbers = array("i", self._memory[_CANDIDATES_AT : _CANDIDATES_AT + 4 * count])
        return Doing(unit, location.decode(errors="replace"), tuple(numbers)) if count else None

    def elapsed(self, monotonic: float) -> float:
        """How long the current piece of work has taken."""
        busy = self.doing() is not None
        since, excused, paused = _CLOCK.unpack_from(self._memory)
        return float(monotonic - excused - since) if busy and not paused else 0.0

    def last_words(self) -> str:
        self.file.seek(_SIZE)
        return self.file.read().decode(errors="replace")
