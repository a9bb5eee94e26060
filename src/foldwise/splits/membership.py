"""`tidy` for splits: which side each row is on."""

import numpy as np
import polars as pl

from foldwise.core.generics import tidy
from foldwise.splits.split import Resamples, Split

_FOLDED = ("vfold_cv", "custom_cv", "clustering_cv")


@tidy.register(Split)
def _tidy_split(x: Split, unique_ind: bool = True) -> pl.DataFrame:
    sides = x.sides()
    rows = [np.unique(side) if unique_ind else np.sort(side) for side in sides.values()]
    side = np.repeat(np.arange(len(rows)), [len(part) for part in rows])
    return pl.DataFrame({"Row": np.concatenate(rows), "Data": pl.Series(list(sides))[side]})


@tidy.register(Resamples)
def _tidy_resamples(x: Resamples, unique_ind: bool = True) -> pl.DataFrame:
    def labels(id: str) -> dict[str, pl.Expr]:
        if x.scheme not in _FOLDED:
            return {"Resample": pl.lit(id)}
        repeat, _, fold = id.rpartition("_")
        return ({"Repeat": pl.lit(repeat)} if repeat else {}) | {"Fold": pl.lit(fold)}

    frames = [_tidy_split(split, unique_ind).with_columns(**labels(split.id)) for split in x]
    return pl.concat(frames).sort("Data", "Row", maintain_order=True)
