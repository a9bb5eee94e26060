"""Would a user's code do something else in another process? "auto" never moves such code."""

import datetime
import enum
import re
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

import numpy as np
import polars as pl

from foldwise.core.values import Frozen
from foldwise.core.verbs import Definition
from foldwise.evaluate.usercode import (
    class_members,
    imports,
    instructions,
    is_users,
    names_used,
    names_users_module,
    references,
)

_CONSTANT = (
    type(None), int, float, complex, str, bytes, range, np.generic, PurePath, re.Pattern, enum.Enum,
    datetime.date, datetime.timedelta, type, ModuleType, FunctionType, np.ufunc, Frozen, Definition,
    pl.DataFrame, pl.Series, pl.Expr, pl.DataType,
)  # fmt: skip
_OWN_GENERATORS = {"default_rng", "Generator", "RandomState", "Random"}
_CHANGES_ITEMS = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    if isinstance(value, MethodType | BuiltinFunctionType):
        return _is_constant(value.__self__)
    # numpy's and scipy's functions are objects of their own kinds.
    return isinstance(value, _CONSTANT) or (callable(value) and hasattr(value, "__wrapped__"))


def _function_has_effects(function: FunctionType) -> bool:
    steps = list(instructions(function.__code__))
    outside = function.__code__.co_freevars
    if any(
        step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and step.argval in outside)
        for step in steps
    ):
        return True
    names = set(names_used(function))
    if "print" in names or ("random" in names and not names & _OWN_GENERATORS):
        return True
    has_attributes = any(not name.startswith("__") for name in vars(function))
    if has_attributes or any(map(names_users_module, imports(function))):
        return True
    reads_only = not any(step.opname in _CHANGES_ITEMS for step in steps)
    return not all(
        _is_constant(value) or (reads_only and isinstance(value, np.ndarray))
        for value in references(function).values()
    )


def _class_has_effects(kind: type) -> bool:
    """A number on a class may be a counter."""
    shared = (value for name, value in class_members(kind).items() if not name.startswith("_"))
    return any(type(value) in (int, float) or not _is_constant(value) for value in shared)


def may_have_effects(value: object) -> bool:
    """Could this one object, when called, change or depend on the state of the calling process?"""
    if isinstance(value, FunctionType):
        return is_users(value) and _function_has_effects(value)
    if isinstance(value, type):
        return is_users(value) and _class_has_effects(value)
    if isinstance(value, MethodType | BuiltinFunctionType):
        return not _is_constant(value)
    if isinstance(value, Frozen | Definition) or not callable(value):
        return False
    # An object of the user's own, or a cache around their function.
    return is_users(type(value)) or is_users(getattr(value, "__wrapped__", None))
