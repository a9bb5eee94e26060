"""What models there are, and what their engines can do."""

from typing import Any

import polars as pl

from foldwise.core.display import brief
from foldwise.core.errors import ArgumentError, suggest
from foldwise.models.spec import MODEL_TYPES, ModelSpec, ModelType

__all__ = ["show_engines"]

_SCHEMA = pl.Schema(
    {
        "model": pl.String(),
        "engine": pl.String(),
        "mode": pl.String(),
        "default": pl.Boolean(),
        "shares": pl.List(pl.String),
        "case_weights": pl.Boolean(),
        "missing": pl.Boolean(),
        "extra": pl.String(),
    }
)


def show_engines(model: str | ModelType[...] | ModelSpec | None = None) -> pl.DataFrame:
    """A row for each engine and mode of a model, or of all models.

    `shares` are the arguments whose values are fitted together. `case_weights` and `missing` say
    whether it takes weights and missing predictors (null where that depends on what is wrapped),
    and `extra` what must be installed.

    >>> show_engines("boost_tree").filter(mode="regression")["engine"].to_list()
    ['sklearn', 'lightgbm', 'xgboost']
    """
    name: Any = getattr(model.kind if isinstance(model, ModelSpec) else model, "__name__", model)
    if model is not None and not (isinstance(name, str) and name in MODEL_TYPES):
        raise ArgumentError(
            f"show_engines() needs a model or its name, but got {brief(model)}. "
            + suggest(name, sorted(MODEL_TYPES))
        )
    kinds = MODEL_TYPES.values() if model is None else [MODEL_TYPES[name]]
    rows = [
        (
            kind.__name__,
            engine.name,
            mode,
            engine.name == kind.default_engine,
            list(engine.shares),
            None if kind.open_ended else engine.needs.weights,
            None if kind.open_ended else engine.needs.missing,
            engine.extra,
        )
        for kind in kinds
        for engine in kind.engines.values()
        for mode in engine.modes
    ]
    frame = pl.DataFrame(rows, _SCHEMA, orient="row")
    return frame.sort("model", ~pl.col("default"), "engine", "mode")
