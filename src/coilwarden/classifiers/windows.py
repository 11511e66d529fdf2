"""How the network that runs along time sees a sequence. Training and detection share this."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.features.scaling import Scaler

LOG_FLOOR = -12.0
FLAGS = 2  # a record is present; its device differs from the one before


@dataclass(frozen=True)
class Windowing:
    """A window settles `core` records, and shows the network `margin` more on each side of them."""

    core: int
    margin: int
    wait_s: float  # a window closes this long after its first record, however few have come
    by_device: bool  # each device's records are put next to each other; if not, all stay in time order
    features: list[int]
    scaler: Scaler

    @property
    def length(self) -> int:
        return self.core + 2 * self.margin

    def inputs(self, tree_scores: Array, features: Array) -> Array:
        """Each record's row: the trees' log probabilities, chosen features, and room for the flags."""
        flags = np.broadcast_to(np.array([1, 0], np.float32), (len(features), FLAGS))
        return np.concatenate([tree_scores, 4 * self.scaler.apply(features[:, self.features]) - 2, flags], axis=1)

    def gather(self, inputs: Array, device: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
        """Windows around each start that see nothing from its end on, and the record at each position (-1: none)."""
        rows = starts[:, None] + np.arange(-self.margin, self.core + self.margin)
        rows[(rows < 0) | (rows >= ends[:, None])] = -1
        devices = device[np.where(rows < 0, rows.max(1, keepdims=True), rows)]
        for window in range(len(rows)) if self.by_device else ():
            _, first, group = np.unique(devices[window], return_index=True, return_inverse=True)
            order = np.argsort(first[group], kind="stable")  # by first appearance, so that names play no part
            rows[window], devices[window] = rows[window, order], devices[window, order]
        windows = inputs.take(rows, axis=0)
        windows[:, 1:, -1] = devices[:, 1:] != devices[:, :-1]
        windows[rows < 0] = 0
        return windows, rows
