"""What inference a way of splitting allows, and the corrected resampled t."""

from typing import Literal

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.errors import SpecError
from foldwise.core.values import Floats
from foldwise.evaluate.result import Result
from foldwise.evaluate.summary import summarise
from foldwise.splits.split import APPARENT, Split

Design = Literal["subsamples", "holdout", "leave-one-out", "bootstrap"]

_KNOWN: dict[str, Design] = {
    "vfold_cv": "subsamples",
    "group_vfold_cv": "subsamples",
    "custom_cv": "subsamples",
    "mc_cv": "subsamples",
    "group_mc_cv": "subsamples",
    "loo_cv": "leave-one-out",
    "bootstraps": "bootstrap",
    "group_bootstraps": "bootstrap",
}
_IN_TIME = "its splits are in time order, so their scores are not draws from one distribution"
_ADVICE = "Use vfold_cv(), mc_cv() or their grouped forms, or look at the scores split by split."


def design_of(result: Result, where: str) -> Design:
    """The kind of a result's splits: by its scheme, or for splits made by hand, by their rows."""
    sizes = held_out_splits(result)
    design = _KNOWN.get(result.about.scheme)
    problem = None if design else _problem(result, sizes)
    if problem:
        title = result.about.title.splitlines()[0]
        raise SpecError(
            f"{where} has no valid method for this result ({title}): {problem}. {_ADVICE}"
        )
    if sizes.height == 1 and design != "bootstrap":
        return "holdout"
    if design != "bootstrap" and (sizes["assessment"] == 1).all():
        return "leave-one-out"
    return design or "subsamples"


def held_out_splits(result: Result) -> pl.DataFrame:
    splits = result.splits
    return splits.filter(pl.col("id") != APPARENT) if splits.height > 1 else splits


def _problem(result: Result, sizes: pl.DataFrame) -> str | None:
    if result.source is None:
        return "it was read from disk, and so no longer knows how its splits were drawn"
    splits = [result.source.job.resamples[id] for id in sizes["id"]]
    if any(split.time is not None for split in splits) or _moves_forward(splits):
        return _IN_TIME
    for split in splits:
        rows = np.concatenate([split.analysis_rows, split.assessment_rows])
        if np.bincount(rows).max(initial=0) > 1:
            return f"{split.id} trains on a row twice, or on a row that it scores"
    if sizes["digest"].n_unique() < sizes.height:
        return "some splits are the same, so their scores agree by construction"
    if (sizes["analysis"] + sizes["assessment"]).n_unique() > 1:
        return "its splits do not all divide the same number of rows"
    return None


def _moves_forward(splits: list[Split]) -> bool:
    """Windows made by hand or by scikit-learn know no time, but show it in their rows."""
    return len(splits) > 1 and all(
        split.analysis_rows.max(initial=0) < split.assessment_rows.min(initial=split.data.height)
        for split in splits
    )


def overlap(result: Result, design: Design) -> float:
    """Nadeau and Bengio's correction: the rows held out over the distinct rows trained on."""
    sizes = held_out_splits(result)
    trained, held = float(sizes["analysis"].sum()), float(sizes["assessment"].sum())
    return held / (trained - held if design == "bootstrap" else trained)


@frozen(eq=False)
class CorrectedT:
    """The mean of each row of scores, over its splits, with the corrected standard error."""

    mean: Floats
    std_error: Floats
    n: Floats

    @classmethod
    def of(cls, scores: Floats, overlap: float) -> CorrectedT:
        """NaN scores are left out, and fewer than two give no standard error."""
        n = np.sum(~np.isnan(scores), axis=1, dtype=np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = np.nansum(scores, axis=1) / n
            variance = np.nansum((scores - mean[:, None]) ** 2, axis=1) / (n - 1)
            error = np.where(n > 1, np.sqrt((1 / n + overlap) * variance), np.nan)
            return cls(mean, error, np.asarray(n))

    def bounds(self, level: float) -> tuple[Floats, Floats]:
        from scipy.special import stdtrit

        half = stdtrit(self.n - 1, (1 + level) / 2) * self.std_error
        return self.mean - half, self.mean + half


def score_matrix(result: Result, scores: pl.DataFrame, configs: list[str]) -> Floats:
    """One measure's scores as (candidates, splits), with the splits in the order of their ids.

    A candidate with a failed fit has none, as it has no mean.
    """
    ids = {id: at for at, id in enumerate(sorted(result.about.ids))}
    rows = {config: at for at, config in enumerate(configs)}
    matrix = np.full((len(rows), len(ids)), np.nan)
    for config, id, score in scores.select(".config", "id", ".estimate").drop_nulls().iter_rows():
        if config in rows:
            matrix[rows[config], ids[id]] = score
    for config in summarise(result, scores).filter(pl.col("mean").is_null())[".config"]:
        if config in rows:
            matrix[rows[config]] = np.nan
    return matrix
