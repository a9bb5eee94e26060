"""Random streams. Each derives from a seed and its purpose, so unrelated draws never correlate."""

import hashlib

import numpy as np

from foldwise.core.values import Ints


def derive_seed(seed: int, *purpose: str | int | Ints) -> int:
    """A seed below 2**31, which every engine takes, the same on every machine."""
    digest = hashlib.sha256(str(seed).encode())
    for part in purpose:
        indices = isinstance(part, np.ndarray)
        digest.update(np.ascontiguousarray(part, "<i8").data if indices else f"|{part}|".encode())
    return int.from_bytes(digest.digest()[:4], "little") >> 1


def generator(seed: int, *purpose: str | int | Ints) -> "np.random.Generator":
    return np.random.default_rng(derive_seed(seed, *purpose))
