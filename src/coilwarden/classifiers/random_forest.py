"""Scores deep, randomised trees, each of which gives the shares of the classes in a record's leaf."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.cores import map_rows
from coilwarden.base.kernels import unchecked_kernel

CHUNK_ROWS = 1024
WHOLE_SHARE = 255
# A record goes right if its value reaches the threshold. A leaf has 0 on its left and its row of shares on its right.
NODE = layout(threshold="f4", feature="u4", left="u4", right="u4")


@dataclass(frozen=True)
class RandomForest:
    classes: int
    roots: list[int]
    nodes_bin: bytes
    shares_bin: bytes  # a byte for each leaf and class

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array]:
        nodes = np.frombuffer(self.nodes_bin, NODE).copy()
        shares = np.frombuffer(self.shares_bin, np.uint8).reshape(-1, self.classes).copy()
        # The kernel checks no bounds, so nothing unchecked may come from a file.
        left, right = nodes["left"], nodes["right"]
        leads_on = (np.arange(len(nodes)) < left) & (left < right) & (right < len(nodes))
        sound = np.where(left == 0, right < len(shares), leads_on)
        if not sound.all() or not all(0 <= root < len(nodes) for root in self.roots):
            raise ValueError("the random forest is malformed")
        return nodes, np.array(self.roots, np.uint32), shares

    @cached_property
    def width(self) -> int:
        """The fewest features that a record needs."""
        return int(self._arrays[0]["feature"].max()) + 1

    def probabilities(self, features: Array) -> Array:
        if features.shape[1] < self.width:
            raise ValueError("the random forest needs more features than the record has")
        return map_rows(self._mean_shares, np.ascontiguousarray(features, np.float32), CHUNK_ROWS)

    def _mean_shares(self, features: Array) -> Array:
        nodes, roots, shares = self._arrays
        votes = np.zeros((len(features), shares.shape[1]), np.float32)
        _add_votes(features, nodes, roots, shares, votes)
        return votes / np.maximum(votes.sum(1, keepdims=True), 1)


@unchecked_kernel
def _add_votes(features: Array, nodes: Array, roots: Array, shares: Array, votes: Array) -> None:
    """All records take each step together, so that their memory reads overlap."""
    at = np.empty(len(features), np.uint32)
    walking = np.empty(len(features), np.uint32)
    for root in roots:
        for row in range(len(features)):
            at[row] = root
            walking[row] = row
        count = len(features) if nodes[root].left else 0
        while count:
            kept = 0
            for place in range(count):
                walker = walking[place]
                node = nodes[at[walker]]
                goes_right = np.uint32(features[walker, node.feature] >= node.threshold)
                child = node.left + goes_right * (node.right - node.left)  # a branch would be mispredicted
                at[walker] = child
                walking[kept] = walker
                kept += nodes[child].left != 0
            count = kept
        for row in range(len(features)):
            leaf = nodes[at[row]].right
            for label in range(shares.shape[1]):
                votes[row, label] += shares[leaf, label]
