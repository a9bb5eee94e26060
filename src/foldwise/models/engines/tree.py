"""One tree. While its size is tuned, every size is cut from one fully grown tree."""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from attrs import frozen

from foldwise.core.modes import Request
from foldwise.core.table import Table
from foldwise.core.values import Array, Ints
from foldwise.models.engine import Design, EngineFit, Settings, rows32
from foldwise.models.engines.common import SUPERVISED, TREE_NEEDS, by_group, importance_frame
from foldwise.models.engines.cutting import can_cut, cut_estimator, descent_ends, pruned_splits
from foldwise.models.engines.magnifying import Magnified
from foldwise.models.engines.scikit import Estimators, supervised
from foldwise.models.trees import decision_tree

_TWINS = {"ccp_alpha": "cost_complexity", "max_depth": "tree_depth", "min_samples_split": "min_n"}
_TREES = Estimators("sklearn.tree", supervised("DecisionTree"), _TWINS)
_SIZES = tuple(_TWINS.values())
_NODES_AT_ONCE = 2**21


@frozen(eq=False)
class TreeFit(EngineFit):
    """With `ends`, the tree that is cut from `grown`, and the `size` that it was cut to."""

    grown: Any
    names: tuple[str, ...]
    ends: Ints | None = None
    size: Mapping[str, Any] | None = None

    def predict(self, x: Table, request: Request) -> Array:
        tree = self.grown.tree_
        leaves = x.cached(self.grown, lambda: tree.apply(rows32(x)), slot="leaves")
        values = tree.value[:, 0].take(leaves if self.ends is None else self.ends[leaves], axis=0)
        return np.asarray(values if request.type == "prob" else values[:, 0])

    def tidy(self) -> pl.DataFrame:
        return importance_frame(self.names, self.engine_fit().feature_importances_)

    def engine_fit(self) -> Any:
        if self.ends is None:
            return self.grown
        return cut_estimator(self.grown, self.ends, **(self.size or {}))


def _is_cut(settings: Settings) -> bool:
    return can_cut(settings) and not settings.tuned.isdisjoint(_SIZES)


def _size(settings: Settings, root_impurity: float) -> dict[str, Any]:
    return {
        "max_depth": settings["tree_depth"],
        "min_samples_split": max(settings["min_n"], 2),
        "ccp_alpha": settings["cost_complexity"] * root_impurity,
    }


def _growth(settings: Settings) -> tuple[tuple[str, Any], ...]:
    """How to grow this candidate's tree: without the limits that are being tuned.

    The smallest leaf decides where splits fall, so it cannot be imposed afterwards.
    """
    growth = _size(settings, 0.0)
    if _is_cut(settings):
        unlimited = {"max_depth": None, "min_samples_split": 2}
        growth |= {name: free for name, free in unlimited.items() if _TWINS[name] in settings.tuned}
    third = max(round(settings["min_n"] / 3), 1)
    growth["min_samples_leaf"] = settings.engine_args.get("min_samples_leaf", third)
    return tuple(growth.items())


def _grow_alone(design: Design, settings: Settings) -> TreeFit:
    if can_cut(settings):
        # The same tree as by the library's pruning, whose time is quadratic in the nodes.
        (pruned,) = _grow_and_cut(design, [settings])
        return TreeFit(pruned.engine_fit(), design.x.names)
    tree = _TREES.build(design, settings, **dict(_growth(settings)))
    data = Magnified.of(design, settings)
    if settings["cost_complexity"]:
        # Asking the library keeps this right for any criterion and any class weights.
        root = copy.copy(tree).set_params(min_samples_split=design.x.height + 1)
        impurity = root.fit(data.matrix, data.y, design.weights).tree_.impurity[0]
        tree.ccp_alpha = settings["cost_complexity"] * max(float(impurity), 0.0)
    return TreeFit(data.restore(tree.fit(data.matrix, data.y, design.weights)), design.x.names)


def _grow_and_cut(design: Design, group: Sequence[Settings]) -> Iterator[TreeFit]:
    grown = _TREES.build(design, group[0], **dict(_growth(group[0])))
    data = Magnified.of(design, group[0])
    tree = data.restore(grown.fit(data.matrix, data.y, design.weights)).tree_
    root_impurity, depths = max(float(tree.impurity[0]), 0.0), tree.compute_node_depths()
    step = max(_NODES_AT_ONCE // tree.node_count, 1)
    for start in range(0, len(group), step):
        sizes = [_size(settings, root_impurity) for settings in group[start : start + step]]
        depth, rows, alphas = np.array([list(size.values()) for size in sizes]).T
        allowed = (depths <= depth[:, None]) & (tree.n_node_samples >= rows[:, None])
        ends = descent_ends(tree, pruned_splits(tree, allowed, alphas)).astype(np.int32)
        for own, size in zip(ends, sizes, strict=True):
            yield TreeFit(grown, design.x.names, own, size)


@decision_tree.engine("sklearn", SUPERVISED, TREE_NEEDS, shares=_SIZES, check=_TREES.check)
def fit_trees(design: Design, candidates: Sequence[Settings]) -> Iterator[EngineFit]:
    if _is_cut(candidates[0]):
        return by_group(candidates, _growth, functools.partial(_grow_and_cut, design))
    return (_grow_alone(design, settings) for settings in candidates)
