"""`tune()` marks, and the one traversal that finds them and fills them in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

from attrs import evolve, field, frozen

from foldwise.core.display import call_text
from foldwise.core.errors import ArgumentError
from foldwise.core.values import Frozen, snapshot, value_key

__all__ = ["tune"]


@frozen(repr=False)
class Tune(Frozen):
    """An argument left open: a range, a list of values, or neither (the default range).

    A default range also says which end is `simpler`, and leaves `high` open when that is the
    number of predictors. Listed values are simplest first unless `simpler` says otherwise.
    Ends that are in the units of the data are found by `ends_from`, from the rows at the model.
    """

    low: float | None = None
    high: float | None = None
    log: bool = False
    values: tuple[Any, ...] | None = field(default=None, eq=value_key)
    id: str | None = None
    whole: bool = False
    simpler: Literal["low", "high"] | None = None
    ends_from: Callable[[Any], tuple[float, float]] | None = None

    def ends(self) -> tuple[Any, ...]:
        """The values that must be valid for every value to be."""
        return self.values or tuple(end for end in (self.low, self.high) if end is not None)

    def completed_by(self, default: Tune | None, whole: bool | None) -> Tune:
        """Take from the argument's default range, and from its type, what was not said."""
        if default is not None and not self.ends():
            return evolve(default, id=self.id)
        simpler = self.simpler or (default.simpler if default else None)
        return evolve(self, simpler=simpler, whole=self.whole if whole is None else whole)

    def __repr__(self) -> str:
        options = {"log": self.log, "id": self.id}
        shown = [list(self.values)] if self.values else self.ends()
        return call_text("tune", shown, {name: value for name, value in options.items() if value})


def tune(low: Any = None, high: Any = None, *, log: bool = False, id: str | None = None) -> Any:
    """Leave an argument open, for a search to fill in.

    Ranges are in natural units. With no range, the argument's default range is used. `id` names
    the parameter, which two arguments of the same name need.

    >>> tune(1e-3, 0.3, log=True), tune(2, 8), tune(["a", "b"]), tune(id="depth")
    (tune(0.001, 0.3, log=True), tune(2, 8), tune(['a', 'b']), tune(id='depth'))
    """
    if high is None and not log:
        if low is None or isinstance(low, str):
            return Tune(id=low or id)
        if (isinstance(low, Sequence) or hasattr(low, "__array__")) and len(low):
            return Tune(values=snapshot(tuple(low)), id=id)
    numbers = all(isinstance(end, Real) and math.isfinite(end) for end in (low, high))
    if not numbers or low > high or (log and low <= 0):
        raise ArgumentError(
            "tune() needs two numbers, the lower first and above 0 with log=True, or a list of "
            f"values, but got {call_text('tune', (low, high), {'log': log})}. "
            "Ranges are in natural units: tune(1e-4, 1, log=True)."
        )
    whole = isinstance(low, Integral) and isinstance(high, Integral)
    return Tune(snapshot(low), snapshot(high), log, id=id, whole=whole)


Part = Literal["pre", "mod", "post"]


@frozen
class Parameter:
    """An open argument, with where it was found.

    `when` lists the (choice, branch) pairs that must hold for it to matter.
    """

    argument: str
    owner: str
    range: Tune
    part: Part = "mod"
    when: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        return self.range.id or self.argument

    def is_active(self, values: Mapping[str, Any]) -> bool:
        return all(values.get(choice) == branch for choice, branch in self.when)


@frozen
class Binder:
    """Visits each open argument of a specification; what `visit` returns takes its place.

    `searching` is set when the values are candidates of a search, not a final choice.
    """

    visit: Callable[[Parameter], Any]
    searching: bool = False
    part: Part = "mod"
    when: tuple[tuple[str, str], ...] = ()

    def within(self, part: Part) -> Binder:
        return evolve(self, part=part)

    def under(self, choice: str, branch: str) -> Binder:
        return evolve(self, when=(*self.when, (choice, branch)))

    def fill(self, value: Any, argument: str, owner: str) -> Any:
        """Bind one argument, which may itself be, or list, specifications."""
        if isinstance(value, Tune):
            return self.visit(Parameter(argument, owner, value, self.part, self.when))
        if isinstance(value, Spec):
            return value.bind(self)
        if type(value) in (tuple, list):
            return type(value)(self.fill(item, argument, owner) for item in value)
        return value


class Spec(Frozen, ABC):
    """A specification that may hold open arguments."""

    __slots__ = ()

    @abstractmethod
    def bind(self, binder: Binder) -> Any:
        """A copy with each open argument replaced by what the binder gives for it."""
