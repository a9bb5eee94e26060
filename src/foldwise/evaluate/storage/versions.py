"""The versions of all that can change a number."""

import functools
import hashlib
import platform
import sys
from importlib import metadata
from pathlib import Path

_NUMERICAL = (
    "numpy", "scipy", "polars", "scikit-learn", "xgboost", "xgboost-cpu", "lightgbm",
    "scikit-survival",
)  # fmt: skip


def _installed(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _own_source() -> str:
    """Not a version number, which stays the same while a checkout is edited."""
    package, digest = Path(__file__).parents[2], hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        digest.update(file.relative_to(package).as_posix().encode() + file.read_bytes())
    return digest.hexdigest()


@functools.cache
def environment() -> dict[str, str | None]:
    own = {"foldwise": _own_source(), "python": platform.python_version()}
    return own | {name: _installed(name) for name in _NUMERICAL}


_distributions = functools.cache(metadata.packages_distributions)


@functools.cache
def package_version(module: str) -> str:
    """Of the installed package that a module belongs to, unless `environment` covers it."""
    package = module.partition(".")[0]
    covered = ("foldwise", "sklearn", "sksurv", *_NUMERICAL)
    if package in covered or package in sys.stdlib_module_names:
        return ""
    return str([_installed(name) for name in sorted(_distributions().get(package, ()))])
