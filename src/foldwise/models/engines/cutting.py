"""Smaller trees read off a grown one.

scikit-learn numbers nodes depth first, so each subtree is a run of consecutive nodes. A smaller
tree is described by its `ends`: for each node of the grown tree, the node where a row on its way
there now stops.
"""

import copy
from typing import Any

import numpy as np

from foldwise.core.values import Array, Floats, Ints
from foldwise.models.engine import Settings

_LEAF, _UNDEFINED = -1, -2


def can_cut(settings: Settings) -> bool:
    """Best-first growth and the library's own pruning choose splits by the rest of the tree."""
    return not any(map(settings.engine_args.get, ("max_leaf_nodes", "ccp_alpha")))


def descent_ends(tree: Any, splits: Array) -> Ints:
    """The ends when only the nodes marked in `splits`, of shape (trees, nodes), are split."""
    nodes = np.arange(tree.node_count)
    last = np.where(tree.children_right == _LEAF, nodes, tree.children_right)
    for _ in range(int(tree.max_depth).bit_length()):
        last = last[last]
    cut_until = np.maximum.accumulate(np.where(splits, 0, last), axis=1)
    reached = np.zeros(splits.shape, np.intp)
    reached[:, 1:] = np.where(cut_until[:, :-1] < nodes[1:], nodes[1:], 0)
    return np.maximum.accumulate(reached, axis=1)


def pruned_splits(tree: Any, splits: Array, alphas: Floats) -> Array:
    """Of the allowed splits, those that pay for themselves at `alpha` a leaf."""
    left, right, weight = tree.children_left, tree.children_right, tree.weighted_n_node_samples
    cost = (tree.impurity * weight / weight[0])[:, None] + alphas
    kept = splits.T & (left != _LEAF)[:, None]
    depths = np.where(kept.any(axis=1), tree.compute_node_depths(), 0)
    for depth in range(depths.max(), 0, -1):
        level = np.flatnonzero(depths == depth)
        below = cost[left[level]] + cost[right[level]]
        kept[level] &= (below < cost[level]) | (alphas == 0)
        cost[level] = np.where(kept[level], below, cost[level])
    return np.asarray(kept.T)


def cut_estimator(estimator: Any, ends: Ints, **params: Any) -> Any:
    """The smaller tree as an estimator of its own, made the way that unpickling makes one."""
    kind, args, state = estimator.tree_.__reduce__()
    kept = ends == np.arange(len(ends))
    nodes, numbers = state["nodes"][kept], np.cumsum(kept) - 1
    leaf = (nodes["left_child"] == _LEAF) | ~kept[nodes["left_child"]]
    for side in ("left_child", "right_child"):
        nodes[side] = np.where(leaf, _LEAF, numbers[nodes[side]])
    nodes["feature"][leaf] = nodes["threshold"][leaf] = _UNDEFINED
    depth = int(estimator.tree_.compute_node_depths()[kept].max()) - 1
    smaller = copy.copy(estimator).set_params(**params)
    smaller.tree_ = kind(*args)
    changed = {"nodes": nodes, "values": state["values"][kept], "node_count": len(nodes)}
    smaller.tree_.__setstate__(state | changed | {"max_depth": depth})
    return smaller
