"""What makes a specification a value: private copies, and comparison by content."""

import copy
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.core.frames import as_frame, is_frame

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Array = NDArray[Any]

_ATOMS = frozenset({int, float, str, bool, type(None)})


def read_only(values: Any, dtype: Any = None) -> Array:
    """A private copy that cannot be written to."""
    array = np.array(values, dtype=dtype)
    array.setflags(write=False)
    return array


def is_estimator(value: object) -> bool:
    """Is this a scikit-learn estimator? Asks without importing scikit-learn."""
    return hasattr(type(value), "get_params")


def snapshot(value: Any) -> Any:
    """A copy of the same type that later changes to `value` do not reach."""
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind in (list, tuple, set):
        return kind(map(snapshot, value))
    if kind is dict:
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pl.Series | pl.DataFrame):
        return value.clone()
    if is_frame(value) and not isinstance(value, Frozen):
        return as_frame(value)
    if hasattr(kind, "__array__") or is_estimator(value):
        return value if isinstance(value, Frozen) else copy.deepcopy(value)
    return value


def value_key(value: Any) -> Any:
    """A hashable stand-in that is equal exactly when the values are.

    Types count, because `max_features=1` and `max_features=1.0` are different models.
    """
    kind = type(value)
    if kind in _ATOMS:
        return kind, value if value == value else "nan"
    if isinstance(value, list | tuple):
        return tuple(map(value_key, value))
    if isinstance(value, Mapping):
        return frozenset((key, value_key(item)) for key, item in value.items())
    if isinstance(value, pl.Expr):
        return value.meta.serialize()
    if isinstance(value, pl.DataFrame):
        return repr(value.schema), value.hash_rows().to_numpy().tobytes()
    if hasattr(kind, "__array__") and not isinstance(value, Frozen):
        return value_key(np.asarray(value).tolist())
    if is_estimator(value):
        return kind, value_key(value.get_params(deep=False))
    return value if isinstance(value, Hashable) else id(value)


def changed[T](value: T, **changes: Any) -> T:
    """`attrs.evolve` at a tenth of its cost, for a class with no slots and no converters."""
    new = object.__new__(type(value))
    new.__dict__.update(value.__dict__, **changes)
    return new


class Frozen:
    """A value of ours: safe to share without a copy, and printable in a notebook."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(repr(self))}</pre>"


class Args(Mapping[str, Any]):
    """Named values, copied on the way in and out, that compare and hash by content."""

    __slots__ = ("_items", "_key")
    _items: dict[str, Any]
    _key: Hashable

    def __init__(self, items: Mapping[str, Any] | None = None, /) -> None:
        object.__setattr__(self, "_items", snapshot(dict(items or {})))
        object.__setattr__(self, "_key", None)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("Arguments are frozen.")

    def __getitem__(self, name: str) -> Any:
        return snapshot(self._items[name])

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def to_dict(self) -> dict[str, Any]:
        return {name: snapshot(item) for name, item in self._items.items()}

    def __len__(self) -> int:
        return len(self._items)

    def __or__(self, other: Mapping[str, Any]) -> Args:
        return Args({**self._items, **other})

    def without(self, *names: str) -> Args:
        return Args({name: item for name, item in self._items.items() if name not in names})

    def _content(self) -> Hashable:
        if self._key is None:
            object.__setattr__(self, "_key", value_key(self._items))
        return self._key

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Args):
            return self._content() == other._content()
        return isinstance(other, Mapping) and self._content() == value_key(other)

    def __hash__(self) -> int:
        return hash(self._content()) if self._items else 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Args, (self._items,)

    def __repr__(self) -> str:
        return repr(self._items)


NO_ARGS = Args()


def as_args(items: Mapping[str, Any]) -> Args:
    return items if isinstance(items, Args) else Args(items)
