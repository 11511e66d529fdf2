"""Scores XGBoost's boosted trees, and lets a record leave early once its class is beyond doubt.

XGBoost's own predictor cannot stop early for one row, and takes a second to import.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.cores import map_rows
from coilwarden.base.kernels import unchecked_kernel

BLOCK_ROWS = 256  # walked through each tree together, so that their memory reads overlap
CHUNK_ROWS = 2048
_NODE = np.dtype([("threshold", "f4"), ("feature", "u4"), ("left", "u4"), ("missing_right", "u4")])


@dataclass(frozen=True)
class Exit:
    """After `rounds`, a record leaves if its best class leads by that class's `lead`."""

    rounds: int
    lead: list[float]
    stretch: float  # the margins of such records would have grown by this factor in the remaining rounds


@dataclass(frozen=True)
class Forest:
    xgboost_json: bytes
    exits: list[Exit] = field(default_factory=list)

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array, Array, Array]:
        learner = json.loads(self.xgboost_json)["learner"]
        trees = learner["gradient_booster"]["model"]["trees"]
        sizes = [len(tree["left_children"]) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        left, right, feature, value, default_left = (
            np.concatenate([tree[key] for tree in trees])
            for key in ("left_children", "right_children", "split_indices", "split_conditions", "default_left")
        )
        leaf, offset, at = left < 0, np.repeat(roots, sizes), np.arange(len(left))
        # The kernel checks no bounds, so nothing unchecked may come from a file.
        inside = (left + offset > at) & (right == left + 1) & (right < np.repeat(sizes, sizes)) & (feature >= 0)
        if not (leaf | inside).all() or min(sizes) < 1:
            raise ValueError("the trees are malformed")
        nodes = np.zeros(len(left), _NODE)
        nodes["threshold"] = np.where(leaf, np.nan, value)  # nothing compares above NaN, so a leaf leads to itself
        nodes["feature"] = np.where(leaf, 0, feature)
        nodes["left"] = np.where(leaf, at, left + offset)
        nodes["missing_right"] = ~leaf & (default_left == 0)
        depth, level = np.zeros(len(left), np.int64), roots
        while len(level := level[~leaf[level]]):
            children = nodes["left"][level].astype(np.int64)
            depth[children] = depth[children + 1] = depth[level] + 1
            level = np.unique(np.concatenate([children, children + 1]))
        classes = int(learner["learner_model_param"]["num_class"])
        base = np.broadcast_to(np.float32(json.loads(learner["learner_model_param"]["base_score"])), classes).copy()
        return nodes, value.astype(np.float32), roots.astype(np.uint32), np.maximum.reduceat(depth, roots), base

    @cached_property
    def width(self) -> int:
        """The fewest features that a record needs."""
        return int(self._arrays[0]["feature"].max()) + 1

    @property
    def classes(self) -> int:
        return len(self._arrays[4])

    @property
    def rounds(self) -> int:
        return len(self._arrays[2]) // self.classes

    def gains(self, features: int) -> Array:
        """For each feature, the training loss that splits on it removed."""
        gains = np.zeros(features)
        for tree in json.loads(self.xgboost_json)["learner"]["gradient_booster"]["model"]["trees"]:
            is_leaf = np.array(tree["left_children"]) < 0
            np.add.at(gains, tree["split_indices"], np.where(is_leaf, 0, tree["loss_changes"]))
        return gains

    def splits(self, features: int) -> Array:
        """For each feature, how many nodes split on it."""
        nodes = self._arrays[0]
        return np.bincount(nodes["feature"][~np.isnan(nodes["threshold"])], minlength=features)

    def margins(self, features: Array, rounds: int | None = None) -> Array:
        """With `rounds`, the exact sum of that many. Without, the sum up to each record's exit."""
        if features.shape[1] < self.width:
            raise ValueError("the trees need more features than the record has")
        exits = [] if rounds else self.exits
        stops = np.minimum([*(stop.rounds for stop in exits), rounds or self.rounds], self.rounds)
        leads = np.array([stop.lead for stop in exits], np.float32).reshape(len(exits), self.classes)
        stretches = np.array([stop.stretch for stop in exits], np.float32)
        arrays = self._arrays
        features = np.ascontiguousarray(features, np.float32)

        def margins_of(chunk: Array) -> Array:
            margins = np.empty((len(chunk), self.classes), np.float32)
            _add_up(chunk, *arrays, stops, leads, stretches, margins)
            return margins

        return map_rows(margins_of, features, CHUNK_ROWS)


@unchecked_kernel
def _add_up(
    features: Array,
    nodes: Array,
    values: Array,
    roots: Array,
    depths: Array,
    base: Array,
    stops: Array,
    leads: Array,
    stretches: Array,
    margins: Array,
) -> None:
    classes = len(base)
    for record in range(len(features)):
        for label in range(classes):  # Numba takes seconds to compile an assignment of arrays
            margins[record, label] = base[label]
    waiting = np.arange(len(features)).astype(np.uint32)
    at = np.empty(BLOCK_ROWS, np.uint32)
    done = 0
    for stage in range(len(stops)):
        for start in range(0, len(waiting), BLOCK_ROWS):
            block = waiting[start : start + BLOCK_ROWS]
            for tree in range(done * classes, stops[stage] * classes):
                at[:] = roots[tree]
                for _ in range(depths[tree]):
                    for i in range(len(block)):
                        node = nodes[at[i]]
                        value = features[block[i], node.feature]
                        at[i] = node.left + (
                            np.uint32(value >= node.threshold) | np.uint32(value != value) & node.missing_right
                        )
                voted = np.uint32(tree % classes)
                for i in range(len(block)):
                    margins[block[i], voted] += values[at[i]]
        done = max(done, stops[stage])
        if stage == len(leads):
            break
        kept = 0
        for row in waiting:
            best, first, second = 0, -np.inf, -np.inf
            for label in range(classes):
                margin = margins[row, label]
                best = label if margin > first else best
                second = max(second, min(first, margin))
                first = max(first, margin)
            if first - second >= leads[stage, best]:
                for label in range(classes):
                    margins[row, label] *= stretches[stage]
            else:
                waiting[kept] = row
                kept += 1
        waiting = waiting[:kept]
