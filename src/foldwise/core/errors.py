"""Errors and warnings. A message says where, what was expected, what came and what to try."""

import contextlib
import difflib
import importlib
import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

__all__ = ["ArgumentError", "DataError", "FoldwiseError", "FoldwiseWarning", "SpecError"]

_OUR_FRAMES = str(Path(__file__).parent.parent), contextlib.__file__


class FoldwiseError(Exception):
    """The base of every error that foldwise raises on purpose."""


class ArgumentError(FoldwiseError, TypeError, ValueError):
    """An argument is unknown, or has the wrong type or value."""


class SpecError(FoldwiseError, ValueError):
    """A recipe, model, workflow or metric cannot work as it is written."""


class DataError(FoldwiseError, ValueError):
    """The data cannot be used as it is."""


class FoldwiseWarning(UserWarning):
    """Something that the user should know about a result."""


def warn(message: str) -> None:
    """Warn, pointing at the user's line and not at ours."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_OUR_FRAMES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FoldwiseWarning, stacklevel=level)


def listed(items: Iterable[object], most: int = 8) -> str:
    """Quote items for a message, cutting a long list short."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    """`1 row`, `2 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggest(name: object, options: Iterable[str]) -> str:
    """A sentence that offers the nearest option, or else lists them."""
    choices = list(options)
    alike = [c for c in choices if str(c).strip().casefold() == str(name).strip().casefold()]
    if close := alike or difflib.get_close_matches(str(name), choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from {listed(choices, 20)}." if choices else "There is none to choose from."


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.partition('.')[0]}, which comes with the {extra!r} extra: "
            f"install foldwise[{extra}]."
        ) from error
