"""A run that is cut short keeps what it had finished."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from foldwise.core.errors import FoldwiseError
from foldwise.evaluate.running.progress import one_bar

__all__ = ["StoreError"]

_ADVICE = (
    "What had finished is in this error's `.partial`: in a notebook or at a prompt, "
    "`import sys; sys.last_value.partial`."
)


class StoreError(FoldwiseError, OSError):
    """A store or a saved result cannot be written or read.

    When this stops a run, as a full disk does, `.partial` is the result of what had finished.

    >>> read_results("no such folder")
    Traceback (most recent call last):
    foldwise.evaluate.partial.StoreError: 'no such folder' holds no saved result...
    """

    partial: Any = None


@contextmanager
def keeping_partial(make_result: Callable[[], Any]) -> Iterator[None]:
    """Around a whole run: Ctrl-C or a full disk leaves with `.partial` set to `make_result()`.

    Where these nest, the outermost has the last word, and all share one progress bar.
    """
    try:
        with one_bar():
            yield
    except (KeyboardInterrupt, StoreError) as error:
        vars(error)["partial"] = make_result()
        if not str(error).endswith(_ADVICE):
            error.args = (f"{str(error) or 'Interrupted.'} {_ADVICE}",)
        raise
