"""All the rules about values, as the arrays that the checks run on. They are worked out when a baseline is opened."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array, layout
from coilwarden.base.hash_table import SECRET, mixed
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.baseline.values import patterns, steps
from coilwarden.baseline.values.channels import HASTY_S, derive_channels
from coilwarden.baseline.values.readings import Readings, index_groups
from coilwarden.baseline.values.tagged import tagged_views
from coilwarden.traffic.records import SECOND_US
from coilwarden.traffic.views import viewed, word_points

RULES = layout(
    usual_gap_us="i8",
    first_channel="i4",
    channels="i4",
    first_state="i4",  # in `members`, as the inputs are
    states="i4",
    first_input="i4",
    inputs="i4",
    first_relation="i4",
    relations="i4",
)
RELATION = layout(limit="f8", channel="i4", first_weight="i4")


@subkernel
def with_value(key: int, value: float) -> int:
    """At the precision of the sample."""
    return mixed(key, np.float32(value + 0.0).view(np.int32))


@subkernel
def values_key(secret: int, channel: int, of_combination: bool) -> int:
    return mixed(secret, 2 * channel + of_combination)


@kernel
def _row_keys(secret: int, channel: int, of_combination: bool, matrix: Array, out: Array) -> None:
    for row in range(len(matrix)):
        out[row] = values_key(secret, channel, of_combination)
        for value in matrix[row]:
            out[row] = with_value(out[row], value)


@kernel
def _view_samples(groups: Array, channels: Array, starts: Array, values: Array, matrix: Array) -> None:
    for row, start in enumerate(starts):
        for column, channel in enumerate(channels):
            matrix[row, column] = viewed(values, start + channel.offset, channel.coding, word_points(groups[0].span))


class ValueRules:
    def __init__(self, readings: Readings, tags: Tags | None = None, in_order: bool = True) -> None:
        groups = self.groups = readings.groups
        self.channels = derive_channels(readings, tagged_views(tags or Tags(), readings))
        if not in_order:
            self.channels[["leaps_within", "still"]] = False, 0
            self.channels["leap"] = np.inf
        self._in_order = in_order
        self.table = index_groups(groups, 2 * len(groups))
        self.rules = np.zeros(len(groups), RULES)
        self.rules["channels"] = np.bincount(self.channels["group"], minlength=len(groups))
        self.rules["first_channel"] = np.cumsum(self.rules["channels"]) - self.rules["channels"]
        self.rules["usual_gap_us"] = np.maximum(1, groups["watched_us"] // np.maximum(1, groups["readings"] - 1))
        self.known_values: dict[int, Array] = {}  # of closed channels
        self._keys: list[Array] = [np.zeros(0, np.int64)]
        self._members: list[int] = []
        self._relations: list[tuple[float, int, int]] = []
        self._weights: list[float] = []

        samples = readings.samples[np.argsort(readings.samples["group"], kind="stable")]
        counts = np.bincount(samples["group"], minlength=len(groups))
        ends, proven = np.cumsum(counts), (groups["protocol"] == 0) | (groups["watched_us"] >= HASTY_S * SECOND_US)
        for group in np.flatnonzero(proven & (counts >= patterns.MIN_SAMPLES)).tolist():
            starts = samples["first_value"][ends[group] - counts[group] : ends[group]].astype(np.int64)
            self._add_patterns(group, starts, readings.sampled_values)
        self.known = keys.key_set(np.concatenate(self._keys))
        self.members, self.weights = np.array(self._members, np.int64), np.array(self._weights, np.float64)
        self.relations = np.array(self._relations, RELATION)

    def _know(self, channel: int, of_combination: bool, rows: Array) -> None:
        self._keys.append(np.empty(len(rows), np.int64))
        _row_keys(SECRET, int(channel), of_combination, np.array(rows, order="C"), self._keys[-1])

    def _add_patterns(self, group: int, starts: Array, sampled: Array) -> None:
        rules: Struct = self.rules[group]
        own = rules["first_channel"] + np.arange(rules["channels"])
        own = own[(self.channels["changes"][own] > 0) & ~self.channels["may_be_odd"][own]]
        matrix = np.empty((len(starts), len(own)))
        _view_samples(self.groups[group : group + 1], self.channels[own], starts, sampled, matrix)
        is_whole = self.groups["stride"][group] == 1  # a thinned sample may lack a rare value
        for channel, values in zip(own, matrix.T.copy(), strict=True):
            if self.channels["sure"][channel] and patterns.stays_positive(values):
                self.channels["floor"][channel] = max(
                    self.channels["floor"][channel], self.channels["low"][channel] / 2
                )
            if is_whole and self.channels["sure"][channel] and (known := steps.known_values(values)) is not None:
                self.known_values[int(channel)] = known
                self.channels["spacing"][channel] = np.diff(known).min()
                self._know(channel, False, known[:, None])
            elif not self.channels["direction"][channel] and (grid := steps.find_grid(values)):
                self.channels[["step", "origin", "tolerance"]][channel] = grid
        if states := patterns.find_states(matrix) if is_whole else []:
            rules["first_state"], rules["states"] = len(self._members), len(states)
            self._members += own[states].tolist()
            self._know(own[states[0]], True, matrix[:, states])
        steady = self.channels["sure"][own]
        if self._in_order and (relations := patterns.find_relations(matrix[:, steady])):
            inputs = own[steady][relations.inputs]
            rules["first_input"], rules["inputs"] = len(self._members), len(inputs)
            rules["first_relation"], rules["relations"] = len(self._relations), len(relations.targets)
            self._members += inputs.tolist()
            for target, weights, limit in zip(relations.targets, relations.weights, relations.limits, strict=True):
                self._relations.append((limit, inputs[target], len(self._weights)))
                self._weights += weights.tolist()

    def states_of(self, channel: int) -> Array:
        """The channels whose combination this one is part of."""
        rules = self.rules[self.channels["group"][channel]]
        return self.members[rules["first_state"] :][: rules["states"]]

    def point_of(self, channel: int) -> tuple[int, int, int]:
        """Its area, block and address."""
        span = self.groups["span"][self.channels["group"][channel]]
        return (
            int(span["area"]),
            int(span["block"]),
            int(span["address"] + self.channels["offset"][channel] * span["step"]),
        )
