"""Modes as values. A mode says what the truth and the predictions look like, so no loop has to."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl
from attrs import field, frozen

from foldwise.core.errors import SpecError, listed, suggest
from foldwise.core.table import Table
from foldwise.core.values import NO_ARGS, Args, Array, as_args


@frozen
class Request:
    """One type of prediction, with its options: `Request("prob")`, `Request("conf_int", ...)`."""

    type: str
    options: Args = field(default=NO_ARGS, converter=as_args)


def _as_given(options: Args) -> Args:
    return options


@frozen
class PredictionType:
    """How an array of predictions, a row for each row of data, maps to and from columns.

    `options` are those that the type takes, with their defaults. `on_outcome_scale` types are
    mapped back through the steps that changed the outcome. `checked` refuses bad options, and gives
    good ones one form. `along` is an option with a value for each place on the array's last axis,
    so that one request can answer for several.
    """

    to_columns: Callable[[Array, Task, Args], list[pl.Series]]
    from_columns: Callable[[pl.DataFrame, Task, Args], Array]
    options: Args = field(default=NO_ARGS, converter=Args)
    on_outcome_scale: bool = False
    checked: Callable[[Args], Args] = _as_given
    along: str | None = None


def _nothing_to_learn(task: Task, table: Table) -> Task:
    return task


@frozen(eq=False, repr=False)
class Mode:
    """A kind of modelling problem.

    `suits` says whether outcome columns could be this mode's, and `implied_by` whether they
    settle the matter. `describe` checks them and completes the task (the classes, say). `truth`
    reads them as an array. The first of `types` is the default, and `usual` are those that
    `augment` and saved predictions hold when they come free. `pools` says that the predictions of
    different fits mean the same, and `undefined_when` hints at why a metric may have no value.
    """

    name: str
    expects: str
    suits: Callable[[Table], bool]
    implied_by: Callable[[Table], bool]
    truth: Callable[[Task, Table], Array]
    types: Mapping[str, PredictionType]
    usual: tuple[str, ...]
    describe: Callable[[Task, Table], Task] = _nothing_to_learn
    pools: bool = True
    undefined_when: str = "one class, or a constant"

    def __attrs_post_init__(self) -> None:
        MODES[self.name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return mode_named, (self.name,)

    def __repr__(self) -> str:
        return self.name

    def request(self, type: str | None, options: Mapping[str, Any] = NO_ARGS) -> Request:
        """A checked request, with default options filled in."""
        name = type or next(iter(self.types))
        if name not in self.types:
            raise SpecError(
                f"A {self.name} model has no predictions of type {name!r}. "
                + suggest(name, self.types)
            )
        defaults = self.types[name].options
        if not defaults and not options:
            return Request(name)
        if unknown := [option for option in options if option not in defaults]:
            raise SpecError(
                f"Predictions of type {name!r} take no {listed(unknown)}. "
                + suggest(unknown[0], defaults)
            )
        return Request(name, self.types[name].checked(defaults | options if options else defaults))

    def requests_taking(self, options: Mapping[str, Any], where: str) -> list[Request]:
        """A request for each type that takes these options, and none if there are no options."""
        takers = [name for name, kind in self.types.items() if set(options) <= set(kind.options)]
        if not takers:
            raise SpecError(
                f"{where} got {listed(options)}, which no {self.name} prediction takes."
            )
        return [self.request(name, options) for name in takers] if options else []


MODES: dict[str, Mode] = {}


def mode_named(name: str) -> Mode:
    if name not in MODES:
        raise SpecError(f"There is no mode {name!r}. {suggest(name, MODES)}")
    return MODES[name]


@frozen
class Task:
    """What is predicted, settled once at the door.

    `levels` are the classes as the outcome holds them (text, integers or booleans). `event` is
    the position of the event among them, or None while nobody has said.
    """

    mode: Mode
    outcomes: tuple[str, ...]
    levels: tuple[Any, ...] = ()
    event: int | None = None

    def truth(self, table: Table) -> Array:
        return self.mode.truth(self, table)

    def columns(self, request: Request, predictions: Array) -> list[pl.Series]:
        return self.mode.types[request.type].to_columns(predictions, self, request.options)

    def array(self, request: Request, frame: pl.DataFrame) -> Array:
        return self.mode.types[request.type].from_columns(frame, self, request.options)


def infer_mode(outcomes: Table, allowed: frozenset[str], where: str) -> Mode:
    """The one mode, of those that the model and the metrics allow, that the outcome can have."""
    modes = [mode for mode in MODES.values() if mode.name in allowed]
    if not modes:
        raise SpecError(
            f"{where} got a model that no mode is left for: a bag or a stack, say, of models whose "
            "mode it does not support, or members of different modes."
        )
    suited = [mode for mode in modes if mode.suits(outcomes)]
    if len(suited) == 1:
        return suited[0]
    if implied := [mode for mode in suited if mode.implied_by(outcomes)]:
        return implied[0]
    if suited:
        raise SpecError(
            f"{where} cannot tell whether {listed(outcomes.names)}, with so few distinct whole "
            f"numbers, calls for {' or '.join(mode.name for mode in suited)}. "
            f"Say which with set_mode({suited[0].name!r}) or set_mode({suited[1].name!r})."
        )
    got = ", ".join(f"{name!r} ({outcomes.kind(name)})" for name in outcomes.names) or "no outcome"
    needs = "; ".join(f"{mode.name} needs {mode.expects}" for mode in modes)
    raise SpecError(
        f"{where} got {got}, but {needs}. Change the outcome, the model or the metrics."
    )
