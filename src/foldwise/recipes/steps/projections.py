"""Steps that project numeric columns onto a few components."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.checks import Natural, Proportion
from foldwise.core.display import numbered
from foldwise.core.protocols import Learned
from foldwise.core.table import Table
from foldwise.core.tuning import Tune
from foldwise.core.values import Floats, read_only
from foldwise.recipes.columnwise import moments, standardize
from foldwise.recipes.learned import Removed, spent, terms_frame
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import among, step
from foldwise.recipes.training import Training

__all__ = ["step_pca", "step_pls"]

# Components are computed in blocks of one size, so each has the same bits whatever `num_comp` is.
_BLOCK = 8
# Below this ratio of eigenvalues, the cross-product matrix has lost too many digits.
_WELL_CONDITIONED = 1e-7


@frozen(eq=False)
class Basis:
    """Every component, as a row of `weights`. Candidates that differ in `num_comp` share one."""

    terms: tuple[str, ...]
    weights: Floats
    variances: Floats
    center: Floats | None = None
    spread: Floats | None = None

    def scores(self, table: Table, count: int) -> list[Floats]:
        blocks: dict[int, Floats] = table.cached(self, dict, slot="scores")
        starts = range(0, count, _BLOCK)
        if wanted := [start for start in starts if start not in blocks]:
            x = standardize(table.matrix(self.terms), self.center, self.spread)
            blocks.update({start: self.weights[start : start + _BLOCK] @ x.T for start in wanted})
        return [score for start in starts for score in blocks[start]][:count]


@frozen(eq=False)
class Projected(Learned):
    basis: Basis
    prefix: str
    count: int
    keep: bool

    def apply(self, table: Table) -> Table:
        scores = self.basis.scores(table, self.count)
        names = numbered(self.prefix, self.count)
        return spent(table, self.basis.terms, self.keep).append(zip(names, scores, strict=True))

    def tidy(self) -> pl.DataFrame:
        terms, weights = self.basis.terms, self.basis.weights
        components = [f"{self.prefix}{i + 1}" for i in range(len(weights)) for _ in terms]
        return terms_frame(terms * len(weights), value=weights.flatten(), component=components)

    def tidy_variance(self) -> pl.DataFrame:
        variances = self.basis.variances
        percent = 100 * variances / variances.sum()
        parts = {
            "variance": variances,
            "cumulative variance": variances.cumsum(),
            "percent variance": percent,
            "cumulative percent variance": percent.cumsum(),
        }
        return terms_frame(
            (name for name in parts for _ in variances),
            value=np.concatenate(list(parts.values())),
            component=np.tile(np.arange(1, len(variances) + 1), len(parts)),
        )


def _principal_axes(x: Floats) -> tuple[Floats, Floats]:
    """The right singular vectors as rows, and the squared singular values."""
    if len(x) > x.shape[1]:
        squares, vectors = np.linalg.eigh(x.T @ x)
        if squares[0] > _WELL_CONDITIONED * squares[-1]:
            return vectors.T[::-1], squares[::-1]
        x = np.asarray(np.linalg.qr(x, mode="r"))
    _, values, axes = np.linalg.svd(x, full_matrices=False)
    return axes, values**2


def _oriented(axes: Floats) -> Floats:
    """The sign is arbitrary, so fix it: the first of the largest loadings is positive."""
    largest = np.abs(axes).round(10).argmax(axis=1)
    return read_only(axes * np.sign(axes[np.arange(len(axes)), largest])[:, None])


def _pca(train: Training, names: tuple[str, ...], center: bool, scale: bool) -> Basis:
    x = train.matrix(names, missing=False)
    degrees = max(len(x) - 1, 1)
    mean = moments(x)[0] if center else None
    spread = np.sqrt(np.einsum("ij,ij->j", x, x) / degrees) if scale else None
    axes, squares = _principal_axes(standardize(x, None, spread))
    return Basis(names, _oriented(axes), read_only(squares / degrees), mean, spread)


@step(
    check=among("step_pca()", "options", ("center", "scale", "scale_")),
    num_comp=Tune(1, 4, whole=True, simpler="low"),
    threshold=Tune(0.0, 1.0, simpler="low"),
)
def step_pca(
    train: Training,
    *terms: Term,
    num_comp: Natural = 5,
    threshold: Proportion | None = None,
    options: Mapping[str, bool] | None = None,
    prefix: str = "PC",
    keep_original_cols: bool = False,
) -> Learned:
    """Replace columns by their first `num_comp` principal components.

    `threshold` instead keeps as many as hold that share of the variance, and `num_comp=0` does
    nothing. As in R it neither centres nor scales: use `step_normalize` first, or
    `options={"center": True, "scale": True}`. Each component's largest loading is positive.
    `tidy` gives the loadings, or the variances with `type="variance"`.

    >>> rec = recipe("mpg ~ .") >> step_normalize(all_predictors())
    >>> rec = rec >> step_pca(all_predictors(), num_comp=2)
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['mpg', 'PC1', 'PC2']
    """
    names = train.numeric(terms)
    if not names or (num_comp == 0 and threshold is None):
        return Removed(())
    chosen = options or {}
    how = bool(chosen.get("center")), bool(chosen.get("scale") or chosen.get("scale_"))
    basis = train.cached(("pca", names, how), lambda: _pca(train, names, *how))
    if threshold is not None:
        held = basis.variances.cumsum()
        num_comp = int(np.searchsorted(held, threshold * held[-1])) + 1
    return Projected(basis, prefix, min(num_comp, len(basis.weights)), keep_original_cols)


def _pls(train: Training, names: tuple[str, ...], target: str, count: int, scale: bool) -> Basis:
    """NIPALS scores with weights of unit length. Only the cross products are deflated."""
    x = train.matrix(names, missing=False)
    train.check_complete(target)
    y = train.targets(target)[1].T.copy()
    mean, sd = moments(x)
    x = standardize(x, None, sd if scale else None)
    cross = x.T @ standardize(y, None, moments(y)[1])
    weights, loadings = np.zeros((2, count, len(names)))
    variances, exhausted = np.zeros(count), 1e-12 * np.linalg.norm(cross)
    for i in range(count):
        if np.linalg.norm(cross) <= exhausted:
            break  # the components left would be rounding noise, so they stay at 0
        direction = _oriented(np.linalg.svd(cross.T, full_matrices=False).Vh[:1])[0]
        weights[i] = direction - loadings[:i] @ direction @ weights[:i]
        score = x @ weights[i]
        loadings[i], variances[i] = score @ x / (score @ score), score @ score / (len(x) - 1)
        cross -= np.outer(loadings[i], weights[i] @ cross)
    return Basis(names, read_only(weights), read_only(variances), mean, sd if scale else None)


@step(
    check=among("step_pls()", "options", ("scale",)),
    num_comp=Tune(1, 4, whole=True, simpler="low"),
)
def step_pls(
    train: Training,
    *terms: Term,
    outcome: Term | None = None,
    num_comp: Natural = 2,
    options: Mapping[str, bool] | None = None,
    prefix: str = "PLS",
    keep_original_cols: bool = False,
) -> Learned:
    """Replace columns by the `num_comp` components that covary most with the outcome.

    Columns are centred, and scaled unless `options={"scale": False}`. Classes take part as
    indicators.

    >>> rec = recipe("mpg ~ .") >> step_pls(all_predictors())
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['mpg', 'PLS1', 'PLS2']
    """
    target = train.target(outcome, "outcome")
    names = tuple(name for name in train.numeric(terms) if name != target)
    if not names or not num_comp:
        return Removed(())
    most = min(len(names), max(train.rows.height - 1, 1))
    how = target, min(-(-num_comp // _BLOCK) * _BLOCK, most), (options or {}).get("scale", True)
    basis = train.cached(("pls", names, how), lambda: _pls(train, names, *how))
    return Projected(basis, prefix, min(num_comp, most), keep_original_cols)
