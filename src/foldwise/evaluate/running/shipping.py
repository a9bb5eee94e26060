"""Pickling for another process, and for the way back.

Users' code travels by value, even from an importable module. A worker that has been warm since
before the module was edited, or one of its globals changed, would otherwise run the old version.
"""

import contextlib
import io
import pickle
import sys
import threading
import uuid
import weakref
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Callable, Sequence
from types import FunctionType, ModuleType
from typing import Any

from attrs import evolve, field, frozen

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError
from foldwise.evaluate.cells import Cell, Note
from foldwise.evaluate.running.effects import may_have_effects
from foldwise.evaluate.usercode import is_users, resolved
from foldwise.models.engine import Engine
from foldwise.models.spec import MODEL_TYPES, ModelType

# cloudpickle's list of modules to pickle by value belongs to the whole process.
_BY_VALUE = threading.RLock()
_SENT: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class CannotTravel(ArgumentError):
    """Something cannot be sent to a worker, or back."""


@frozen(eq=False)
class Parcel:
    """A pickle, and a token by which a worker knows that it has it already."""

    content: bytes
    token: str = field(factory=lambda: uuid.uuid4().hex)


@frozen(eq=False)
class Opened:
    """`copies` are the user's functions and classes in `value`, with their ids in the caller."""

    value: Any
    copies: list[tuple[int, Any]]


def _annotated_in_text(function: FunctionType) -> FunctionType:
    """cloudpickle evaluates annotations, which may name what only a type checker imports."""
    f = function
    copy = FunctionType(
        f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__, f.__kwdefaults__
    )
    copy.__module__, copy.__qualname__, copy.__doc__ = f.__module__, f.__qualname__, f.__doc__
    copy.__annotations__ = get_annotations(f, format=Format.STRING)
    vars(copy).update(vars(f))
    return copy


def _dumps(value: Any, reduce: Callable[[Any], Any]) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, ForwardRef):  # in a dataclass's field; it holds its whole scope
                return ForwardRef, (item.__forward_arg__,)
            try:
                return reduce(item) or super().reducer_override(item)
            except NameError:
                return super().reducer_override(_annotated_in_text(item))

    file = io.BytesIO()
    Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def _with_engines(name: str, engines: dict[str, Engine]) -> ModelType[...]:
    MODEL_TYPES[name].engines.update(engines)
    return MODEL_TYPES[name]


class _Packing:
    def __init__(self, only_pure: bool, by_value: bool) -> None:
        self.only_pure, self.by_value = only_pure, by_value
        self.code: list[tuple[int, Any]] = []
        self.undo = contextlib.ExitStack()
        self.latest: Any = None

    def dumps(self, value: Any) -> bytes:
        with _BY_VALUE, self.undo:
            # The list is pickled after the value, by which time it is complete.
            return _dumps((value, self.code), self.reduce)

    def reduce(self, item: Any) -> Any:
        if (imported := resolved(item)) is not item:
            return resolved, (imported,)
        if self.only_pure and may_have_effects(item):
            raise CannotTravel(f"{brief(item)} may have side effects.")
        if isinstance(item, ModelType) and item.__module__.startswith("foldwise."):
            added = {name: engine for name, engine in item.engines.items() if is_users(engine.fit)}
            return (_with_engines, (item.__name__, added)) if added else None
        decorated = isinstance(item, FunctionType) and is_users(sys.modules.get(item.__module__))
        if decorated or is_users(item):
            self._send_by_value(item)
        return None

    def _send_by_value(self, item: Any) -> None:
        import cloudpickle

        if isinstance(item, FunctionType):
            self.latest = item
        if not isinstance(item, ModuleType):
            _SENT[id(item)] = item
            self.code.append((id(item), item))
        module = item if isinstance(item, ModuleType) else sys.modules.get(item.__module__)
        registered = cloudpickle.list_registry_pickle_by_value()
        if self.by_value and is_users(module) and module and module.__name__ not in registered:
            cloudpickle.register_pickle_by_value(module)
            self.undo.callback(cloudpickle.unregister_pickle_by_value, module)


def pack(value: Any, what: str, *, only_pure: bool = False) -> Parcel:
    """With `only_pure`, refuse code that might not do the same in another process."""
    packing = _Packing(only_pure, by_value=True)
    try:
        return Parcel(packing.dumps(value))
    except Exception as error:
        cause = error
    if not only_pure:
        # A module that holds a lock or a connection can still be imported by the worker.
        with contextlib.suppress(Exception):
            return Parcel(_Packing(only_pure, by_value=False).dumps(value))
    near = f" (look at {brief(packing.latest)} and what it refers to)" if packing.latest else ""
    raise CannotTravel(
        f"Workers need a copy of {what}, which cannot be pickled{near}: {cause}. Create such "
        "objects inside the function that uses them, or pass workers=1 and no timeout."
    ) from cause


def unpack(content: bytes) -> Opened:
    return Opened(*pickle.loads(content))


def _original(key: int) -> Any:
    return _SENT[key]


class Returner:
    """Pickles cells on a worker. The user's functions and classes come back as themselves."""

    def __init__(self, *opened: Opened, lenient: bool) -> None:
        self.keys = {id(copy): key for one in opened for key, copy in one.copies}
        self.lenient = lenient

    def _dumps(self, value: Any) -> bytes:
        keys = self.keys
        return _dumps(value, lambda item: id(item) in keys and (_original, (keys[id(item)],)))

    def dumps(self, cells: Sequence[Cell]) -> bytes:
        errors = {id(cell.error): cell.error for cell in cells if cell.error is not None}
        portable = {key: _portable(error) for key, error in errors.items()}
        cells = [evolve(c, error=portable[id(c.error)]) if c.error else c for c in cells]
        try:
            return self._dumps(cells)
        except Exception:
            return self._dumps([self._returnable(cell) for cell in cells])

    def _returnable(self, cell: Cell) -> Cell:
        try:
            self._dumps(cell)
        except Exception as error:
            problem = CannotTravel(
                f"What a worker made cannot be pickled to send it back: {error}. Return plain "
                "values, or pass workers=1."
            )
            if not self.lenient:
                raise problem from error
            notes = (*cell.notes, Note.of_error(problem, "extract"))
            return evolve(cell, extract=None, notes=notes, error=problem)
        return cell


def _rebuilt(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    return error


@frozen
class _Rebuilt:
    """Unpickles as an error of this type, without a call of its `__init__`."""

    kind: type[BaseException]
    text: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.kind, (self.text,))


def _portable(error: BaseException) -> Any:
    """The error, or else its type with its text, or else its text: whichever survives pickling."""
    import cloudpickle

    for attempt in (error, _Rebuilt(type(error), str(error))):
        with contextlib.suppress(Exception):
            if str(pickle.loads(cloudpickle.dumps(attempt))) == str(error):
                return attempt
    return RuntimeError(f"{type(error).__name__}: {error}")
