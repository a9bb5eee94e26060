"""Definitions whose arguments may be `tune()`: steps, models and adjustments."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from attrs import frozen

from foldwise.core.checks import checked, is_whole
from foldwise.core.tuning import Binder, Tune
from foldwise.core.values import Args


@frozen(eq=False)
class Tunables:
    """The arguments of one definition, with their default ranges."""

    owner: str
    parameters: Mapping[str, inspect.Parameter]
    ranges: Mapping[str, Tune]

    def annotation(self, name: str) -> Any:
        known = self.parameters.get(name)
        return known.annotation if known else inspect.Parameter.empty

    def check(self, name: str, value: Any) -> Any:
        return checked(value, self.annotation(name), f"{self.owner}()", name)

    @functools.cached_property
    def defaults(self) -> Mapping[str, Any]:
        return {p.name: p.default for p in self.parameters.values() if p.default is not p.empty}

    def without_defaults(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Spelling out a default must not make another value."""
        defaults = self.defaults
        return {
            name: value
            for name, value in args.items()
            if not (
                name in defaults
                and isinstance(value, bool | int | float | str | None)
                and value == defaults[name]
                and (value is True) == (defaults[name] is True)
            )
        }

    def bind(self, args: Args, binder: Binder) -> Args:
        """Fill in `args`, checking each value that takes the place of a `tune()`."""
        filled = {}
        for name, value in args.items():
            if isinstance(value, Tune):
                full = value.completed_by(self.ranges.get(name), is_whole(self.annotation(name)))
                new = binder.fill(full, name, self.owner)
                filled[name] = value if new is full else self.check(name, new)
            else:
                filled[name] = binder.fill(value, name, self.owner)
        return Args(filled)
