"""Digests of values by their content, the same in every process.

A stale hit is a wrong result. So everything that can be reached counts, and what cannot be read
has no key at all.
"""

import contextlib
import copyreg
import functools
import hashlib
import importlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import polars as pl
from attrs import astuple

from foldwise.core.modes import Mode
from foldwise.core.values import Array
from foldwise.evaluate.storage.versions import package_version
from foldwise.evaluate.usercode import (
    class_members,
    enclosed,
    globals_used,
    imports,
    is_users,
    module_members,
    names_users_module,
    references,
)
from foldwise.models.spec import ModelType

_ATOMS = frozenset({type(None), bool, int, float, complex, str, range, type(...)})
# How a pickle starts: polars embeds one for a Python function, often by its name alone.
_PICKLES = (b"\x80\x04\x95", b"\x80\x05\x95")
_HIDDEN_READS = frozenset({"eval", "exec", "globals"})


class NoKey(Exception):
    """Something has content that cannot be read."""


def _hashed(tag: str, parts: Iterable[Any] = ()) -> bytes:
    digest = hashlib.sha256(f"{len(tag)}:{tag}".encode(errors="surrogatepass"))
    for part in parts:
        digest.update(part)
    return digest.digest()


def _source(file: object) -> bytes:
    """Empty for a notebook's cell, whose functions have only their code."""
    with contextlib.suppress(OSError, TypeError):
        return _hashed("source", [Path(file).read_bytes()])  # type: ignore[arg-type]
    return b""


class Keys:
    """Digests values. It remembers large ones and code, so keep it no longer than one run."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}
        self._open: dict[int, int] = {}
        # Within one outermost function or class: the code met so far, numbered in order.
        self._code: dict[int, tuple[int, Any]] | None = None

    def of(self, *values: Any) -> str:
        try:
            return self._digest(values).hex()[:32]
        except NoKey:
            raise
        except Exception as error:
            raise NoKey(f"{type(error).__name__}: {error}") from error
        finally:
            self._open, self._code = {}, None

    def _each(self, tag: str, values: Iterable[Any]) -> bytes:
        return _hashed(tag, map(self._digest, values))

    def _digest(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _ATOMS:
            return _hashed(f"{kind.__name__} {value!r}")
        if kind is bytes or kind is bytearray:
            return _hashed("bytes", [value])
        if id(value) in self._known and not (self._code and _is_code(value)):
            return self._known[id(value)][1]
        if _is_code(value):
            return self._once(value)
        if kind in (np.ndarray, pl.Series, pl.DataFrame):
            return self._remember(value, self._data(value))
        if id(value) in self._open:
            return _hashed(f"the enclosing value {len(self._open) - self._open[id(value)]}")
        self._open[id(value)] = len(self._open)
        digest = self._container(value)
        del self._open[id(value)]
        return digest

    def _remember(self, value: Any, digest: bytes) -> bytes:
        self._known[id(value)] = value, digest
        return digest

    def _container(self, value: Any) -> bytes:
        kind = type(value)
        if kind in (tuple, list):
            return self._each(kind.__name__, value)
        if kind in (dict, MappingProxyType):
            return self._each("dict", (part for pair in value.items() for part in pair))
        if kind in (set, frozenset):
            return _hashed("set", sorted(map(self._digest, value)))
        if isinstance(value, CodeType):
            return self._each("code", _compiled(value))
        if isinstance(value, pl.Expr | pl.LazyFrame):
            return _hashed("expression", [_serialised(value)])
        if isinstance(value, Mode):
            return self._each("mode", astuple(value, recurse=False))
        return self._each("object", _parts(value))

    def _data(self, value: Array | pl.Series | pl.DataFrame) -> bytes:
        if isinstance(value, pl.DataFrame):
            return _hashed(f"frame {value.height}", map(self._column, value.get_columns()))
        if isinstance(value, pl.Series):
            return self._column(value)
        if value.dtype.hasobject:
            return self._each(f"objects {value.shape}", value.ravel().tolist())
        flat = np.ascontiguousarray(value).reshape(-1)
        return _hashed(f"array {value.dtype.descr} {value.shape}", [flat.view(np.uint8)])

    def _column(self, column: pl.Series) -> bytes:
        """By values, however they are chunked or coded."""
        dtype, present = column.dtype, column.drop_nulls()
        parts: list[Any] = [column.is_null().to_numpy()]
        if isinstance(dtype, pl.String | pl.Enum | pl.Categorical):
            text = present.cast(pl.String)
            levels = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None
            parts += [levels, text.str.len_bytes().to_numpy(), text.str.join().item().encode()]
        elif dtype.is_temporal() or dtype in (pl.Float64, pl.Float32, pl.Int64, pl.Int32):
            parts.append(present.to_physical().to_numpy())
        else:
            parts.append(present.to_list())
        digests = (self._data(p) if isinstance(p, np.ndarray) else self._digest(p) for p in parts)
        return _hashed(f"column {column.name!r} {dtype}", digests)

    def _once(self, value: Any) -> bytes:
        """Functions refer to each other in circles, so each is read once and then numbered."""
        if self._code is None:
            self._code, around, self._open = {}, self._open, {}
            digest = self._remember(value, self._once(value))
            self._code, self._open = None, around
            return digest
        if id(value) in self._code:
            return _hashed(f"code {self._code[id(value)][0]}")
        self._code[id(value)] = len(self._code), value
        return self._each("definition", _definition(value))


def _is_code(value: object) -> bool:
    return isinstance(value, FunctionType | type | ModuleType)


def _compiled(code: CodeType) -> tuple[Any, ...]:
    """Without the file and the line numbers, which change when a notebook's cell is run again."""
    arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    starred = code.co_flags & 0b1100
    return code.co_code, code.co_consts, code.co_exceptiontable, arguments, names, starred


def _serialised(value: pl.Expr | pl.LazyFrame) -> bytes:
    if isinstance(value, pl.LazyFrame):
        raise NoKey("a LazyFrame may read files")
    content = value.meta.serialize()
    if any(start in content for start in _PICKLES):
        raise NoKey(f"the expression {value} holds a Python function")
    return content


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(value.__module__)
    if is_users(module):  # a library's decorator has put its own function under the user's name
        return False
    path = value.__qualname__.split(".")
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path, module) is value


def _definition(value: Any) -> Iterator[Any]:
    if isinstance(value, ModuleType):
        yield value.__name__
        users = is_users(value)
        yield _source(vars(value).get("__file__")) if users else package_version(value.__name__)
        return
    yield value.__qualname__
    if not is_users(value):
        yield value.__module__, package_version(str(value.__module__))
        if isinstance(value, FunctionType) and not _is_importable(value):
            yield value.__code__, enclosed(value)
    elif isinstance(value, type):
        yield value.__bases__, class_members(value)
    elif hidden := _HIDDEN_READS.intersection(globals_used(value)):
        raise NoKey(f"{value.__qualname__} calls {min(hidden)}()")
    else:
        yield value.__code__, references(value), dict(sorted(vars(value).items()))
        yield _source(value.__globals__.get("__file__"))
        yield from map(_imported, imports(value))


def _imported(name: str) -> Any:
    """A module that a function imports as it runs. The user's own counts with all that it holds."""
    if not names_users_module(name):
        return package_version(name)
    module = importlib.import_module(name)
    return module, module_members(module)


def _parts(value: Any) -> Iterator[Any]:
    """What pickle would keep of an object, and what it would not of a name."""
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if not isinstance(reduced, str):
        yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)
        return
    module = getattr(value, "__module__", None) or type(value).__module__
    yield type(value), module, reduced, package_version(module)
    if is_users(inner := getattr(value, "__wrapped__", None)):
        yield inner
    elif is_users(sys.modules.get(module)):
        raise NoKey(f"{reduced} shows only its name")
    if isinstance(value, ModelType):
        yield {name: engine for name, engine in value.engines.items() if is_users(engine.fit)}
