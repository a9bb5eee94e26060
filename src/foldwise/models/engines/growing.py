"""The very trees of a scikit-learn forest, grown without its bookkeeping for each one.

Cloning an estimator and building three generators takes longer than growing a tree on a few
hundred rows.
"""

import copy
import functools
from typing import Any

import numpy as np

from foldwise.core.threads import on_threads
from foldwise.core.values import Array, Floats, Ints


def grow_forest(forest: Any, matrix: Array, y: Array, weights: Floats | None) -> None:
    """Do what `forest.fit` does. Whatever changes how rows are drawn or read is left to it."""
    count, threads = forest.n_estimators, forest.n_jobs
    special = forest.oob_score or forest.class_weight or forest.max_samples
    ordinary = isinstance(forest.random_state, int) and (threads or 0) > 0 and not special
    if not ordinary or weights is not None or np.isnan(matrix).any():
        forest.fit(matrix, y, weights)
        return
    forest.set_params(n_estimators=1, n_jobs=None).fit(matrix, y).set_params(n_estimators=count)
    seeds = np.random.RandomState(forest.random_state).randint(np.iinfo(np.int32).max, size=count)
    blocks = np.array_split(seeds[1:], threads)
    for trees in on_threads(functools.partial(_more_trees, forest, matrix, y), blocks, threads):
        forest.estimators_ += trees


def _more_trees(forest: Any, matrix: Array, y: Array, seeds: Ints) -> list[Any]:
    from sklearn import config_context

    stream, height, trees, counts = np.random.RandomState(0), len(y), [], None
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for seed in seeds.tolist():
            if forest.bootstrap:
                stream.seed(seed)
                counts = np.bincount(stream.randint(0, height, height), minlength=height)
            stream.seed(seed)
            tree = copy.copy(forest.estimators_[0])
            tree.random_state = stream
            tree.fit(matrix, y, counts, check_input=False).random_state = seed
            trees.append(tree)
    return trees
