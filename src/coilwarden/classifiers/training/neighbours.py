"""Exact nearest neighbours, for tables in which many rows repeat."""

import numpy as np
from scipy.spatial import KDTree

from coilwarden.base.arrays import Array
from coilwarden.base.cores import core_count
from coilwarden.classifiers.features.duplicates import distinct_rows

AXES_ROWS = 20_000


def nearest_others(points: Array, asked: Array, count: int, rng: np.random.Generator) -> Array:
    """For each asked row, the positions of its `count` nearest other rows, nearest first. Ties are broken at random.

    The tree holds each distinct row once, turned onto the principal axes: distances stay the same, and the tree's
    axis-aligned cuts fall where the data spreads.
    """
    first, group = distinct_rows(points)
    sizes = np.bincount(group)
    distinct = points[first].astype(np.float64)
    distinct -= distinct.mean(0)
    sample = distinct[:: len(distinct) // AXES_ROWS + 1]
    distinct = distinct @ np.linalg.eigh(sample.T @ sample)[1][:, ::-1]

    # Equal rows are each other's neighbours, so only rows with too few equals need the tree.
    near = np.repeat(np.arange(len(first))[:, None], count + 1, axis=1)
    tree = KDTree(distinct, leafsize=32, balanced_tree=False)
    searched = np.zeros(len(first), bool)
    searched[group[asked]] = True
    searched = tree.indices[(searched & (sizes <= count))[tree.indices]]  # in tree order, which keeps the cache warm
    reach = min(count + 1, len(first))
    if len(searched) and reach > 1:
        found = tree.query(distinct[searched], k=reach, workers=core_count())[1]
        # Rounding can put a near twin ahead of the row itself.
        others = np.take_along_axis(found, np.argsort(found == searched[:, None], axis=1, kind="stable"), axis=1)
        near[searched, 1:reach] = others[:, :-1]

    members = rng.permutation(len(points))
    members = members[np.argsort(group[members], kind="stable")]
    starts = np.cumsum(sizes) - sizes
    place = np.empty(len(points), np.int64)
    place[members] = np.arange(len(points))
    near = near[group[asked]]
    # Walk each row's groups in order of distance, starting just after the row itself in its own.
    ends = np.cumsum(sizes[near], axis=1)
    rows = np.arange(len(asked))
    neighbours = np.empty((len(asked), count), np.int64)
    for rank in range(1, count + 1):
        step = (ends <= rank).sum(1)
        chosen = near[rows, step]
        offset = place[asked] - starts[group[asked]] + rank
        neighbours[:, rank - 1] = members[starts[chosen] + offset % sizes[chosen]]
    return neighbours
