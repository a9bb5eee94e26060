"""Random streams. Each derives from a seed and its purpose, so unrelated draws never correlate."""

import functools
import hashlib

import numpy as np
from attrs import frozen

from foldwise.core.values import Ints


def derive_seed(seed: int, *purpose: str | int | Ints) -> int:
    """A seed below 2**31, which every engine takes, the same on every machine."""
    digest = hashlib.sha256(str(seed).encode())
    for part in purpose:
        indices = isinstance(part, np.ndarray)
        digest.update(np.ascontiguousarray(part, "<i8").data if indices else f"|{part}|".encode())
    return int.from_bytes(digest.digest()[:4], "little") >> 1


@frozen(eq=False)
class Stream:
    """Tells splits apart by their rows, which are hashed only if a fit draws at random."""

    index: Ints | None = None

    @functools.cached_property
    def number(self) -> int:
        return 0 if self.index is None else derive_seed(0, self.index)


def generator(seed: int, *purpose: str | int | Ints) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, *purpose))
