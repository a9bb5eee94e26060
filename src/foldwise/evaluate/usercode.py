"""Users' code: telling it from a library's, and finding what a function refers to."""

import contextlib
import dis
import functools
import importlib.util
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_PACKAGE = Path(__file__).parent.parent
_LAZY_IMPORT = getattr(types, "LazyImportType", None)  # from Python 3.15


@functools.cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    homes = _PACKAGE, Path(sysconfig.get_path("stdlib"))
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or any(path.is_relative_to(home) for home in homes)


def _is_users_namespace(namespace: Mapping[str, Any]) -> bool:
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if name == "__main__":
        return True
    if file or (file := next(iter(namespace.get("__path__", ())), None)):
        return not _is_installed(file)
    return str(name).partition(".")[0] not in sys.stdlib_module_names


def is_users(value: object) -> bool:
    """Is this a function, a class or a module that no installed package defines?"""
    if isinstance(value, ModuleType):
        return _is_users_namespace(vars(value))
    if isinstance(value, FunctionType):
        # A method that attrs or dataclasses wrote has only the module that it claims.
        if "__file__" in value.__globals__ or not isinstance(value.__module__, str):
            return _is_users_namespace(value.__globals__)
    elif not isinstance(value, type):
        return False
    package = sys.modules.get(value.__module__.partition(".")[0])
    return package is None or is_users(package)


def resolved(value: Any) -> Any:
    """What `lazy import` binds is a stand-in until its first use."""
    return value.resolve() if type(value) is _LAZY_IMPORT else value


def _members(scope: Mapping[str, Any], names: Iterable[str], prefix: str = "") -> dict[str, Any]:
    return {prefix + name: resolved(scope[name]) for name in names if name in scope}


def module_members(module: ModuleType) -> dict[str, Any]:
    return _members(vars(module), sorted(n for n in vars(module) if not n.startswith("__")))


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of a function, and of the functions and classes defined inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def names_used(function: FunctionType) -> list[str]:
    steps = instructions(function.__code__)
    return list(dict.fromkeys(step.argval for step in steps if step.opcode in dis.hasname))


def globals_used(function: FunctionType) -> list[str]:
    steps = instructions(function.__code__)
    return [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]


def imports(function: FunctionType) -> Iterator[str]:
    """The modules that a function imports as it runs."""
    steps = [step for step in instructions(function.__code__) if step.opname != "EXTENDED_ARG"]
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            name = "." * level.argval + step.argval
            yield importlib.util.resolve_name(name, function.__globals__.get("__package__"))


def names_users_module(name: str) -> bool:
    """Asks without importing it."""
    package = name.partition(".")[0]
    if package in sys.modules:
        return is_users(sys.modules[package])
    spec = importlib.util.find_spec(package)
    places = (
        [spec.origin] if spec and spec.has_location else spec and spec.submodule_search_locations
    )
    return any(not _is_installed(place) for place in places or ())


def enclosed(function: FunctionType) -> dict[str, Any]:
    """The values in a function's closure, and its default arguments."""
    found = {f"default {i}": value for i, value in enumerate(function.__defaults__ or ())}
    found |= function.__kwdefaults__ or {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            found[name] = cell.cell_contents
    return found


def references(function: FunctionType) -> dict[str, Any]:
    """All that a function reads from outside itself, also through the user's own modules."""
    found = enclosed(function) | _members(function.__globals__, globals_used(function))
    names, opened = names_used(function), set()
    pending = list(found.values())
    while pending:
        module = pending.pop()
        if isinstance(module, ModuleType) and is_users(module) and module not in opened:
            opened.add(module)
            members = _members(vars(module), names, f"{module.__name__}.")
            found |= members
            pending += members.values()
    return found


def class_members(kind: type) -> dict[str, Any]:
    """The methods and values that a class's own body gave it."""
    members = {}
    for name, value in sorted(vars(kind).items()):
        member = value.__func__ if isinstance(value, staticmethod | classmethod) else value
        member = member.fget if isinstance(member, property) else member
        member = member.func if isinstance(member, functools.cached_property) else member
        bookkeeping = name.startswith(("__", "_abc_")) or hasattr(type(member), "__get__")
        if (callable(member) and name != "__annotate_func__") or not bookkeeping:
            members[name] = member
    return members
