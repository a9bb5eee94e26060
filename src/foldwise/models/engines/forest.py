"""Forests. The largest answers every `trees`, and a fully grown one every `min_n`."""

import functools
import math
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.modes import Request
from foldwise.core.table import Table
from foldwise.core.threads import on_threads, threads_for
from foldwise.core.values import Array, Floats, Ints
from foldwise.models.engine import Design, EngineFit, Settings, rows32
from foldwise.models.engines.common import (
    SUPERVISED,
    TREE_NEEDS,
    by_group,
    capped_mtry,
    importance_frame,
)
from foldwise.models.engines.cutting import can_cut, cut_estimator, descent_ends
from foldwise.models.engines.growing import grow_forest
from foldwise.models.engines.magnifying import Magnified
from foldwise.models.engines.scikit import Estimators, first_trees, supervised
from foldwise.models.trees import extra_trees, rand_forest

FOREST_TWINS = {"n_estimators": "trees", "max_features": "mtry", "min_samples_split": "min_n"}
_RANDOM = Estimators("sklearn.ensemble", supervised("RandomForest"), FOREST_TWINS)
_EXTRA = Estimators("sklearn.ensemble", supervised("ExtraTrees"), FOREST_TWINS)
_USUAL_MIN_N = {"regression": 5, "classification": 10}
# Below these, a tree is mostly Python's time, which threads cannot share.
_CELLS_TO_GROW_IN_THREADS, _ROWS_TO_PREDICT_IN_THREADS = 4000, 4000

# A number of trees, and the `min_n` to cut them to (None for the trees as they grew).
Size = tuple[int, int | None]


def _ends(tree: Any, min_ns: Sequence[int]) -> Ints:
    return descent_ends(tree, tree.n_node_samples >= np.array(min_ns)[:, None])


@frozen(eq=False)
class _Grown:
    """A forest, and the smaller ones that it answers for."""

    forest: Any
    sizes: tuple[Size, ...]

    def predictions(self, x: Table) -> Floats:
        """Shape (sizes, rows, outputs). Threads take rows, so that trees add up in one order."""
        threads = threads_for(x.height, _ROWS_TO_PREDICT_IN_THREADS)
        blocks = np.array_split(rows32(x), threads)
        return np.concatenate(list(on_threads(self._means, blocks, threads)), axis=1)

    @functools.cached_property
    def _trees(self) -> list[tuple[Any, Floats]]:
        """Each tree with a view of its nodes' values, which takes longer to get than to use."""
        return [(each.tree_, each.tree_.value[:, 0]) for each in self.forest.estimators_]

    def _means(self, matrix: Array) -> Floats:
        min_ns = sorted({min_n for _, min_n in self.sizes if min_n is not None})
        totals = np.zeros((len(min_ns) or 1, len(matrix), self._trees[0][1].shape[1]))
        means, done = np.empty((len(self.sizes), *totals.shape[1:])), 0
        for position, (count, min_n) in enumerate(self.sizes):
            for tree, values in self._trees[done:count]:
                leaves = tree.apply(matrix)
                nodes = _ends(tree, min_ns).take(leaves, axis=1) if min_ns else leaves[None]
                totals += values.take(nodes, axis=0)
            means[position], done = totals[min_ns.index(min_n) if min_n else 0] / count, count
        return means


@frozen(eq=False)
class ForestFit(EngineFit):
    grown: _Grown
    size: Size
    names: tuple[str, ...]

    def predict(self, x: Table, request: Request) -> Array:
        # A weak key, so that a search does not hold one forest while it grows the next.
        every = x.cached(weakref.ref(self.grown), lambda: self.grown.predictions(x), slot="forest")
        own: Array = every[self.grown.sizes.index(self.size)]
        return own.copy() if request.type == "prob" else own[:, 0].copy()

    def tidy(self) -> pl.DataFrame:
        return importance_frame(self.names, self.engine_fit().feature_importances_)

    def engine_fit(self) -> Any:
        forest, (count, min_n) = self.grown.forest, self.size
        if count == forest.n_estimators and min_n is None:
            return forest
        smaller = first_trees(forest, count)
        if min_n is not None:
            smaller.min_samples_split = min_n
            smaller.estimators_ = [
                cut_estimator(tree, _ends(tree.tree_, [min_n])[0], min_samples_split=min_n)
                for tree in smaller.estimators_
            ]
        return smaller


def _min_n(design: Design, settings: Settings) -> int:
    return int(max(settings["min_n"] or _USUAL_MIN_N[design.mode], 2))


def _grow(
    estimators: Estimators, design: Design, cut: bool, group: Sequence[Settings]
) -> Iterator[ForestFit]:
    sizes: list[Size] = [(s["trees"], _min_n(design, s) if cut else None) for s in group]
    mtry = capped_mtry(design, group[0]) or math.isqrt(len(design.x.names))
    forest = estimators.build(
        design,
        group[0],
        n_estimators=max(count for count, _ in sizes),
        max_features=mtry,
        min_samples_split=2 if cut else _min_n(design, group[0]),
        n_jobs=threads_for(design.x.height * mtry, _CELLS_TO_GROW_IN_THREADS),
    )
    data = Magnified.of(design, group[0])
    grow_forest(forest, data.matrix, data.y, design.weights)
    forest.estimators_ = [data.restore(tree) for tree in forest.estimators_]
    grown = _Grown(forest.set_params(n_jobs=None), tuple(sorted(set(sizes))))
    return (ForestFit(grown, size, design.x.names) for size in sizes)


def _fit_forests(
    estimators: Estimators, design: Design, candidates: Sequence[Settings]
) -> Iterator[EngineFit]:
    # An out-of-bag score describes one whole forest, so each candidate then needs its own.
    whole = bool(candidates[0].engine_args.get("oob_score"))
    cut = "min_n" in candidates[0].tuned and can_cut(candidates[0]) and not whole
    return by_group(
        candidates,
        lambda settings: (whole and settings["trees"], cut or settings["min_n"]),
        functools.partial(_grow, estimators, design, cut),
    )


for _model, _name, _estimators in (
    (rand_forest, "sklearn", _RANDOM),
    (rand_forest, "extra_trees", _EXTRA),
    (extra_trees, "sklearn", _EXTRA),
):
    _model.engine(
        _name, SUPERVISED, TREE_NEEDS, shares=("trees", "min_n"), check=_estimators.check
    )(functools.partial(_fit_forests, _estimators))
