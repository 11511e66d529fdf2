"""All the rules about values, as the arrays that the checks run on. They are worked out when a baseline is opened."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array, joined_ranges, layout, reserved
from coilwarden.base.hash_table import SECRET, mixed
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.baseline.values import patterns, steps
from coilwarden.baseline.values.channels import CHANNEL, CONSTANT, HASTY_S, VARYING, channel_addresses, derive_channels
from coilwarden.baseline.values.evidence import MAX_POINTS, ValueEvidence, index_groups
from coilwarden.baseline.values.tagged import tagged_views
from coilwarden.traffic.kinds import Facts
from coilwarden.traffic.records import SECOND_US
from coilwarden.traffic.views import viewed, word_points

_CHANNEL_BYTES = np.dtype((np.void, CHANNEL.itemsize))  # NumPy would copy channels field by field
RULES = layout(
    usual_gap_us="i8",
    first_number="i4",  # in `numbers`
    channels="i4",
    first_state="i4",  # in `members`, as the inputs are
    states="i4",
    first_input="i4",
    inputs="i4",
    first_relation="i4",
    relations="i4",
)
RELATION = layout(limit="f8", channel="i4", first_weight="i4")


class RuleArrays(NamedTuple):
    table: Array  # of the groups
    known: Array  # the keys of known values and combinations
    rules: Array  # of each group
    channels: Array
    numbers: Array  # of each group's channels, in the order of its points
    members: Array
    relations: Array
    weights: Array
    single_precision: bool


@subkernel
def with_value(key: int, value: float, single_precision: bool) -> int:
    """A fraction counts to 32 bits, which is all that many exports keep. Every digit of a whole number counts."""
    if single_precision or value != np.floor(value):
        value = np.float64(np.float32(value))
    return mixed(key, np.float64(value + 0.0).view(np.int64))


@subkernel
def values_key(secret: int, channel: int, of_combination: bool) -> int:
    return mixed(secret, 2 * channel + of_combination)


@kernel
def _row_keys(channel: int, of_combination: bool, secret: int, single: bool, matrix: Array, out: Array) -> None:
    for row in range(len(matrix)):
        out[row] = values_key(secret, channel, of_combination)
        for value in matrix[row]:
            out[row] = with_value(out[row], value, single)


@kernel
def _view_samples(groups: Array, channels: Array, starts: Array, values: Array, matrix: Array) -> None:
    for row, start in enumerate(starts):
        for column, channel in enumerate(channels):
            matrix[row, column] = viewed(values, start + channel.offset, channel.coding, word_points(groups[0].span))


class ValueRules:
    def __init__(
        self,
        evidence: ValueEvidence,
        tags: Tags | None = None,
        in_order: bool = True,
        relations: bool = True,
        most_eager_points: int = MAX_POINTS,
    ) -> None:
        """`relations` are for a baseline with no process model, which would do the same better.

        With more than `most_eager_points`, the rules are lazy: a group's constants have no channels until
        `add_constants` is called for it.
        """
        self.evidence = evidence.of_constants()
        self.is_lazy = len(evidence.last_values) > most_eager_points
        groups = self.groups = evidence.groups
        self._views = tagged_views(tags or Tags(), evidence)
        room = reserved(len(evidence.last_values), CHANNEL)
        wanted = VARYING if self.is_lazy else VARYING | CONSTANT
        self.channels = derive_channels(evidence, self._views, wanted, room=room)
        if not in_order:
            self.channels["leaps_within"] = False
            self.channels["still"] = 0
            self.channels["leap"] = np.inf
        self.rules = np.zeros(len(groups), RULES)
        self.rules["channels"] = np.bincount(self.channels["group"], minlength=len(groups))
        self.rules["first_number"] = groups["span"]["first_value"]
        self._numbers = np.zeros(len(room), np.int32)
        self._numbers[self._places(np.arange(len(groups)))] = np.arange(len(self.channels))
        self.rules["usual_gap_us"] = np.maximum(1, groups["watched_us"] // np.maximum(1, groups["readings"] - 1))
        self.known_values: dict[int, Array] = {}  # of closed channels
        self._finds_relations = in_order and relations
        self._single_precision = evidence.single_precision
        self._keys: list[Array] = [np.zeros(0, np.int64)]
        self._members: list[int] = []
        self._relations: list[tuple[float, int, int]] = []
        self._weights: list[float] = []

        samples = evidence.samples[np.argsort(evidence.samples["group"], kind="stable")]
        counts = np.bincount(samples["group"], minlength=len(groups))
        ends = np.cumsum(counts)
        proven = (groups["protocol"] == 0) | (groups["watched_us"] >= HASTY_S * SECOND_US)
        for group in np.flatnonzero(proven & (counts >= patterns.MIN_SAMPLES)).tolist():
            starts = samples["first_value"][ends[group] - counts[group] : ends[group]].astype(np.int64)
            self._add_patterns(group, starts, evidence.sampled_values)
        self.arrays = RuleArrays(
            index_groups(groups, 2 * len(groups)),
            keys.key_set(np.concatenate(self._keys)),
            self.rules,
            room,
            self._numbers,
            np.array(self._members, np.int64),
            np.array(self._relations, RELATION),
            np.array(self._weights, np.float64),
            self._single_precision,
        )

    def _places(self, groups: Array) -> Array:
        return joined_ranges(self.rules["first_number"][groups], self.rules["channels"][groups])

    def numbers_of(self, groups: Array) -> Array:
        """Of the channels that these groups have."""
        return self._numbers[self._places(groups)]

    def add_constants(self, groups: Array) -> Array:
        """The numbers of the new channels."""
        groups = np.sort(groups)
        room = self.arrays.channels
        first = len(self.channels)
        added = derive_channels(self.evidence, self._views, CONSTANT, groups, room[first:])
        self.channels = room[: first + len(added)]
        new = np.arange(first, len(self.channels))
        numbers = np.append(self.numbers_of(groups), new)
        np.add.at(self.rules["channels"], added["group"], 1)
        self._numbers[self._places(groups)] = numbers[np.lexsort((room["offset"][numbers], room["group"][numbers]))]
        return new

    def whole_channels(self, groups: Array) -> Array:
        """A copy of the channels of these groups, of rules to which no constants have been added."""
        channels = self.channels.take(self.numbers_of(groups))
        if self.is_lazy:
            constants = derive_channels(self.evidence, self._views, CONSTANT, groups)
            channels = np.concatenate([channels.view(_CHANNEL_BYTES), constants.view(_CHANNEL_BYTES)]).view(CHANNEL)
        return channels.take(np.lexsort((channels["offset"], channels["group"])))

    def _know(self, channel: int, of_combination: bool, rows: Array) -> None:
        found = np.empty(len(rows), np.int64)
        _row_keys(int(channel), of_combination, SECRET, self._single_precision, np.array(rows, order="C"), found)
        self._keys.append(found)

    def _add_patterns(self, group: int, starts: Array, sampled: Array) -> None:
        rules: Struct = self.rules[group]
        own = self._numbers[rules["first_number"] :][: rules["channels"]]
        own = own[(self.channels["changes"][own] > 0) & ~self.channels["may_be_odd"][own]]
        matrix = np.empty((len(starts), len(own)))
        _view_samples(self.groups[group : group + 1], self.channels[own], starts, sampled, matrix)
        is_whole = self.groups["stride"][group] == 1  # a thinned sample may lack a rare value
        for number, values in zip(own.tolist(), matrix.T.copy(), strict=True):
            self._add_channel_patterns(number, values, is_whole)
        if is_whole and (states := patterns.find_states(matrix)):
            rules["first_state"] = len(self._members)
            rules["states"] = len(states)
            self._members += own[states].tolist()
            self._know(own[states[0]], True, matrix[:, states])
        steady = self.channels["sure"][own]
        if self._finds_relations and (relations := patterns.find_relations(matrix[:, steady])):
            self._add_relations(rules, own[steady][relations.inputs], relations)

    def _add_channel_patterns(self, number: int, values: Array, is_whole: bool) -> None:
        channel = self.channels[number]
        if channel["sure"] and patterns.stays_positive(values):
            channel["floor"] = max(channel["floor"], channel["low"] / 2)
        if is_whole and channel["sure"] and (known := steps.known_values(values)) is not None:
            self.known_values[number] = known
            channel["spacing"] = np.diff(known).min()
            self._know(number, False, known[:, None])
        elif not channel["direction"] and (grid := steps.find_grid(values)):
            channel["step"], channel["origin"], channel["tolerance"] = grid

    def _add_relations(self, rules: Struct, inputs: Array, relations: patterns.Relations) -> None:
        rules["first_input"] = len(self._members)
        rules["inputs"] = len(inputs)
        rules["first_relation"] = len(self._relations)
        rules["relations"] = len(relations.targets)
        self._members += inputs.tolist()
        for target, weights, limit in zip(relations.targets, relations.weights, relations.limits, strict=True):
            self._relations.append((limit, inputs[target], len(self._weights)))
            self._weights += weights.tolist()

    def states_of(self, channel: int) -> Array:
        """The channels whose combination this one is part of."""
        rules = self.rules[self.channels["group"][channel]]
        return self.arrays.members[rules["first_state"] :][: rules["states"]]

    def input_names(self, channel: int, facts: Facts) -> list[str]:
        """For the sentence of a broken relation."""
        return ["the values beside it"]

    def point_of(self, channel: int) -> tuple[int, int, int]:
        """Its area, block and address."""
        own = self.channels[channel : channel + 1]
        span = self.groups["span"][own["group"][0]]
        return int(span["area"]), int(span["block"]), int(channel_addresses(self.groups, own)[0])
