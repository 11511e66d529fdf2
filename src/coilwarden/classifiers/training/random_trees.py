"""Growing a random forest with scikit-learn, and keeping it as plain arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from coilwarden.base.arrays import Array
from coilwarden.base.cores import core_count
from coilwarden.classifiers.random_forest import NODE, WHOLE_SHARE, RandomForest
from coilwarden.classifiers.training.task import Sample

TREES = 64
MAX_LEAVES = 4096
MAX_ROWS = 50_000


def grow(sample: Sample, classes: int, seed: int, *, random_cuts: bool) -> RandomForest:
    """With `random_cuts` these are extremely randomised trees. They grow on ranks, since columns have long tails."""
    sample = sample[np.sort(np.random.default_rng(seed).permutation(len(sample.labels))[:MAX_ROWS])]
    width = sample.features.shape[1]
    levels = []
    ranks = np.empty(sample.features.shape, np.float32, order="F")
    for feature, column in enumerate(sample.features.T):
        missing = np.isnan(column)
        levels.append(np.unique(column[~missing]))
        ranks[:, feature] = np.where(missing, 0, np.searchsorted(levels[-1], column) + 1)
    kind = ExtraTreesClassifier if random_cuts else RandomForestClassifier
    tried = math.ceil(min(width / 2, math.sqrt(width) * (3 if random_cuts else 1)))
    grown = kind(
        TREES,
        criterion="entropy",
        max_features=tried,
        max_leaf_nodes=MAX_LEAVES,
        n_jobs=core_count(),
        random_state=seed,
    )
    return _as_arrays(grown.fit(ranks, sample.labels, sample.weights), levels, classes)


def _as_arrays(grown: Any, levels: list[Array], classes: int) -> RandomForest:
    trees = [estimator.tree_ for estimator in grown.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    left, right, feature, rank = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold")
    )
    inner, offset = left >= 0, np.repeat(roots, sizes)
    first_level = np.cumsum([0, *map(len, levels)])
    nodes = np.zeros(len(left), NODE)
    nodes["threshold"][inner] = np.concatenate(levels)[first_level[feature[inner]] + rank[inner].astype(np.int64)]
    nodes["feature"][inner] = feature[inner]
    nodes["left"] = np.where(inner, left + offset, 0)
    nodes["right"] = np.where(inner, right + offset, np.cumsum(~inner) - 1)
    in_leaves = np.concatenate([tree.value[tree.children_left < 0, 0] for tree in trees])
    shares = np.zeros((len(in_leaves), classes), np.uint8)
    shares[:, grown.classes_] = np.round(WHOLE_SHARE * in_leaves)
    return RandomForest(classes, roots.tolist(), nodes.tobytes(), shares.tobytes())
