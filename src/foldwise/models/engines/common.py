"""What the engines that call a library have in common: arguments, threads and shared fits."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from toolz import groupby

from foldwise.core.errors import ArgumentError, DataError, suggest
from foldwise.core.rows import Needs
from foldwise.core.values import Array
from foldwise.models.engine import Design, EngineFit, Settings

SUPERVISED = ("regression", "classification")
TREE_NEEDS = Needs("one_hot", infinite=False)


def check_engine_args(
    settings: Settings, library: str, known: Iterable[str], twins: Mapping[str, str]
) -> None:
    """Refuse engine arguments that the library lacks, or that compete with the model's own.

    `twins` maps the library's names to the model's. The number of trees is always the model's to
    say, because one fit answers for many.
    """
    names = sorted(known)
    for name in settings.engine_args:
        ours = twins.get(name)
        if ours is not None and (ours in ("trees", "stop_iter") or settings[ours] is not None):
            raise ArgumentError(
                f"set_engine() got {name!r}, which is set by the model's `{ours}`. "
                f"Give `{ours}` to the model, or to set_args()."
            )
        if name not in names:
            raise ArgumentError(
                f"set_engine() got {name!r}, which {library} does not take. {suggest(name, names)}"
            )


def check_predictors(design: Design) -> None:
    if not design.x.names:
        raise DataError(
            "This model needs a predictor, but none reaches it. Check the formula and any steps "
            "that remove columns, or use null_model()."
        )


def translated(settings: Settings, twins: Mapping[str, str]) -> dict[str, Any]:
    """The model's arguments that have a value, under the library's names."""
    return {theirs: settings[ours] for theirs, ours in twins.items() if settings[ours] is not None}


def by_group(
    candidates: Sequence[Settings],
    key: Callable[[Settings], Hashable],
    fit_group: Callable[[Sequence[Settings]], Iterable[EngineFit]],
) -> Iterator[EngineFit]:
    """A fit for each candidate, in order. Those with equal keys are fitted in one call."""
    keys = [key(candidate) for candidate in candidates]
    groups = groupby(keys.__getitem__, range(len(keys)))
    waiting: dict[int, EngineFit] = {}
    for position, wanted in enumerate(keys):
        if position not in waiting:
            group = groups[wanted]
            waiting.update(zip(group, fit_group([candidates[i] for i in group]), strict=True))
        yield waiting.pop(position)


def capped_mtry(design: Design, settings: Settings) -> int | None:
    mtry: int | None = settings["mtry"]
    return None if mtry is None else min(mtry, len(design.x.names))


def importance_frame(names: Sequence[str], importances: Array) -> pl.DataFrame:
    """Each predictor's share of the total, the largest first."""
    shares = np.asarray(importances, np.float64) / (np.sum(importances) or 1.0)
    frame = pl.DataFrame({"term": names, "importance": shares})
    return frame.sort("importance", descending=True, maintain_order=True)
