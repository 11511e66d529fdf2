"""The ways in which each host departs from its protocol on a normal day."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.hash_table import FIRST_SLOT, SECRET
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.devices import DEVICE_KEY
from coilwarden.traffic.records import ABSENT

MAX_FAULTS = 16_384
LEAST_HABIT = 3  # messages with one fault, for that to be normal. A quirk is so at once
KNOWN_FAULT = layout(sender=DEVICE_KEY, messages="i8", function="i2", protocol="u1", fault="u1", is_quirk="?")


@subkernel
def _key(secret: int, sender: Struct, protocol: int, fault: int, function: int) -> int:
    return hash_table.mixed(keys.host_key(secret, keys.FAULT, sender, fault), protocol << 16 | function & 0xFFFF)


@subkernel
def _sender(message: Struct) -> Struct:
    return message.ends.source if message.from_master else message.ends.target


@subkernel
def fault_key(secret: int, message: Struct) -> int:
    """A fault goes with one function, and a quirk with all."""
    if message.fault:
        return _key(secret, _sender(message), message.protocol, message.fault, message.function)
    return _key(secret, _sender(message), message.protocol, message.quirk, ABSENT)


@kernel
def _fill_keys(secret: int, faults: Array, out: Array) -> None:
    for row, known in enumerate(faults):
        out[row] = _key(secret, known.sender, known.protocol, known.fault, known.function)


def _keys_of(faults: Array) -> Array:
    out = np.zeros(len(faults), np.int64)
    if len(faults):
        _fill_keys(SECRET, faults, out)
    return out


def normal_fault_keys(faults: Array) -> Array:
    return _keys_of(faults[faults["is_quirk"] | (faults["messages"] >= LEAST_HABIT)])


@kernel
def _take(table: Array, faults: Array, messages: Array) -> None:
    for message in messages:
        key = fault_key(hash_table.seed(table), message)
        slot = hash_table.find(table, key) or hash_table.add(table, key, 0)
        known = faults[slot]  # row 0 is never kept
        known.sender = _sender(message)
        known.protocol = message.protocol
        known.fault = message.fault or message.quirk
        known.function = message.function if message.fault else ABSENT
        known.is_quirk = not message.fault
        known.messages += 1


class FaultLearner:
    def __init__(self, earlier: Array) -> None:
        self.table = hash_table.new_slots(MAX_FAULTS)
        self._faults = reserved(len(self.table), KNOWN_FAULT)
        if len(earlier):
            self._faults[keys.add_keys(self.table, _keys_of(earlier))] = earlier

    def feed(self, messages: Array) -> None:
        rows = np.flatnonzero(messages["fault"] | messages["quirk"])
        if len(rows):
            _take(self.table, self._faults, messages[rows])

    def learned(self) -> Array:
        return self._faults[FIRST_SLOT:][: hash_table.slots_used(self.table)].copy()
