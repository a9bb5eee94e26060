"""Checks for the engines written here, which have no library to refuse an argument for them."""

from collections.abc import Callable
from typing import Any

from foldwise.core.checks import checked
from foldwise.core.errors import ArgumentError, SpecError, suggest
from foldwise.models.engine import Settings


def taking(engine: str, **annotations: Any) -> Callable[[Settings], None]:
    """A check that the engine's own arguments are among these, and of these types."""

    def check(settings: Settings) -> None:
        for name, value in settings.engine_args.items():
            if name not in annotations:
                advice = suggest(name, annotations) if annotations else "It takes none."
                raise ArgumentError(f"The {engine!r} engine has no argument {name!r}. {advice}")
            checked(value, annotations[name], f"The {engine!r} engine", name)

    return check


def unpenalised(engine: str) -> Callable[[Settings], None]:
    """A check that refuses what an engine with no penalty would ignore."""

    def check(settings: Settings) -> None:
        taking(engine)(settings)
        given = [name for name in ("penalty", "mixture") if settings[name] is not None]
        if given and settings["penalty"] != 0:
            raise SpecError(
                f"The {engine!r} engine fits no penalty, so it would ignore `{given[0]}`. "
                f'Use engine="glmnet", or leave `{given[0]}` out.'
            )

    return check
