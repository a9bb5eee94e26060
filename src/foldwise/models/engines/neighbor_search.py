"""Exact nearest neighbours, in an order that depends on nothing but the two rows compared.

A fast method (a k-d tree, or a matrix product) only draws up a shortlist, with a margin for its
rounding errors. The shortlist is ranked by one formula, and ties go to the earlier training row.
So the answer is the same whatever the method, the batch, or the number of neighbours asked for.

Points and queries are (columns, rows) throughout.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import field, frozen

from foldwise.core.threads import available_threads
from foldwise.core.values import Array, Floats, Ints, read_only

Shortlists = Iterator[tuple[Ints, Ints]]

_BLOCK_CELLS = 2**18
_FEWEST_BLOCK_ROWS = 32
# Distances that agree but for their last bits are tied, so rounding does not choose among equals.
_IGNORED_BITS = 16
_MARGIN = 1 + 1e-6
_NOBODY = -1
_TREE_MOST_COLUMNS = 10
_SPARE = 4
_FEWEST_FOR_THREADS = 2000


@frozen(eq=False)
class NeighborIndex:
    """Finds the `reach` nearest of `points`, which are the training rows at `positions`."""

    points: Floats = field(converter=read_only)
    positions: Ints = field(converter=read_only)
    power: float
    reach: int
    low_bits: int
    tree: Any

    @classmethod
    def of(cls, points: Floats, power: float, reach: int) -> NeighborIndex:
        width, height = points.shape
        positions = _without_surplus_copies(points, reach)
        points, tree = points.take(positions, axis=1), None
        if _suits_tree(width, len(positions), power):
            from scipy.spatial import KDTree

            tree = KDTree(points.T, balanced_tree=False)
        low_bits = max(_IGNORED_BITS, height.bit_length())
        return cls(points, positions, power, min(reach, height), low_bits, tree)

    def search(self, queries: Floats) -> tuple[Ints, Floats]:
        """Training positions and distances, as (queries, reach) with the nearest first."""
        keys = np.empty((queries.shape[1], self.reach), dtype=np.uint64)
        shortlists = self._by_scan if self.tree is None else self._by_tree
        for rows, listed in shortlists(queries):
            for part in _runs(len(rows), _BLOCK_CELLS // (listed.shape[1] * len(queries) + 1)):
                keys[rows[part]] = self._ranked(queries[:, rows[part]], listed[part])
        found = keys & np.uint64(2**self.low_bits - 1)
        distances = (keys ^ found).view(np.float64) ** (1 / self.power)
        return self.positions[found.view(np.int64)], distances

    def _ranked(self, queries: Floats, listed: Ints) -> Array:
        """Sorted keys, with a distance in the high bits and its point in the low ones."""
        gaps = self.points.take(listed, axis=1)
        gaps -= queries[:, :, None]
        if self.power != 2:
            np.abs(gaps, out=gaps)
        gaps **= self.power
        # Floats that are not negative sort as their bits do.
        keys = gaps.sum(axis=0).view(np.uint64)
        keys += np.uint64(2 ** (self.low_bits - 1))
        keys &= ~np.uint64(2**self.low_bits - 1)
        # `_NOBODY` is all ones, and so comes last.
        keys |= listed.astype(np.uint64)
        keys.sort(axis=1)
        return np.asarray(keys[:, : self.reach])

    def _by_tree(self, queries: Floats) -> Shortlists:
        """Ask for more and more, until the last found is clearly farther than those needed."""
        pending, size = np.arange(queries.shape[1]), self.reach + _SPARE
        while len(pending):
            size, unsettled = min(size, self.tree.n), []
            for part in _runs(len(pending), _BLOCK_CELLS // size):
                rows = pending[part]
                workers = available_threads() if len(rows) > _FEWEST_FOR_THREADS else 1
                far, listed = self.tree.query(queries.T[rows], size, p=self.power, workers=workers)
                settled = (far[:, -1] > far[:, self.reach - 1] * _MARGIN) | (size == self.tree.n)
                yield rows[settled], listed[settled]
                unsettled.append(rows[~settled])
            pending, size = np.concatenate(unsettled), size * _SPARE

    def _by_scan(self, queries: Floats) -> Shortlists:
        step = max(_BLOCK_CELLS // self.points.shape[1], _FEWEST_BLOCK_ROWS)
        blocks = (queries[:, part] for part in _runs(queries.shape[1], step))
        near = self._near_by_product(blocks) if self.power == 2 else self._near_by_distance(blocks)
        for number, marks in enumerate(near):
            yield np.arange(len(marks)) + number * step, _marked_positions(marks)

    def _near_by_product(self, blocks: Iterator[Floats]) -> Iterator[Array]:
        """Squared distances, less the query's own square, as one matrix product."""
        points = np.vstack([self.points, np.square(self.points).sum(axis=0)])
        rounding = 16 * len(points) * np.finfo(np.float64).eps
        for block in blocks:
            scores = np.vstack([-2 * block, np.ones(block.shape[1])]).T @ points
            own, bound = np.square(block).sum(axis=0), _at_least(scores, self.reach)
            bound += np.abs(bound + own) * (_MARGIN - 1) + rounding * own
            yield scores <= bound[:, None]

    def _near_by_distance(self, blocks: Iterator[Floats]) -> Iterator[Array]:
        from scipy.spatial.distance import cdist

        points = np.ascontiguousarray(self.points.T)
        for block in blocks:
            scores = cdist(np.ascontiguousarray(block.T), points, "minkowski", p=self.power)
            yield scores <= _at_least(scores, self.reach)[:, None] * _MARGIN


def _suits_tree(width: int, height: int, power: float) -> bool:
    """A tree needs more points for each further column, and fewer where a scan must take powers."""
    fewest = 512 if power in (1, 2) else 32
    return power >= 1 and 0 < width <= _TREE_MOST_COLUMNS and height > fewest * 1.6**width


def _runs(count: int, step: int) -> Iterator[slice]:
    return (slice(start, start + max(step, 1)) for start in range(0, count, max(step, 1)))


def _at_least(scores: Floats, count: int) -> Floats:
    """For each row, a value that `count` of its scores are within, and seldom many more.

    Selecting among the minima of groups is several times faster than among all the scores.
    """
    height, width = scores.shape
    size = max(width // max(4 * count, 128), 1)
    minima = scores[:, : width - width % size].reshape(height, size, -1).min(axis=1)
    minima.partition(count - 1, axis=1)
    return np.array(minima[:, count - 1])


def _marked_positions(marks: Array) -> Ints:
    """The marked positions of each row, padded with `_NOBODY`."""
    rows, positions = np.divmod(np.flatnonzero(marks), marks.shape[1])
    counts = np.bincount(rows, minlength=len(marks))
    listed = np.full((len(marks), counts.max()), _NOBODY)
    listed[np.arange(listed.shape[1]) < counts[:, None]] = positions
    return listed


def _without_surplus_copies(points: Floats, reach: int) -> Ints:
    """Only the first `reach` copies of a point can be chosen, and discrete data has many more."""
    everyone = np.arange(points.shape[1])
    signatures = np.sqrt(np.arange(2.0, len(points) + 2)) @ points
    ordered = np.sort(signatures)
    if not np.any(ordered[reach:] == ordered[:-reach]):
        return everyone
    order = np.argsort(signatures, kind="stable")
    starts = np.append(True, np.diff(points[:, order]).any(axis=0))
    copy = everyone - np.maximum.accumulate(everyone * starts)
    return np.asarray(np.sort(order[copy < reach]))
