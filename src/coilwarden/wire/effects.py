"""For protocol modules: a message is classed by the most serious thing in it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.commands import SERIOUSNESS
from coilwarden.traffic.records import NO_EFFECT, OTHER, SECOND_US, SET_CLOCK, TIME_SYNC, WRITE

_MAX_ZONE_OFFSET_US = 15 * 3600 * SECOND_US  # plants keep local time, and do not say which


class Function(NamedTuple):
    name: str
    operation: int = OTHER
    effect: int = NO_EFFECT


def names_of(functions: Mapping[int, Function]) -> dict[int, str]:
    return {code: function.name for code, function in functions.items()}


def class_table(functions: Mapping[int, Function], codes: int = 256) -> Array:
    """Each code's operation and effect, for kernels."""
    table = np.zeros((codes, 2), np.uint8)
    for code, function in functions.items():
        table[code] = function.operation, function.effect
    return table


@subkernel
def add_effect(message: Struct, operation: int, effect: int) -> bool:
    """Call it for each part of a message, in any order. It says whether this part is now the most serious."""
    had = SERIOUSNESS[message.effect] if message.effect != NO_EFFECT or message.operation >= WRITE else 0
    has = SERIOUSNESS[effect] if effect != NO_EFFECT or operation >= WRITE else 0
    leads = has > had or (has == had and operation > message.operation)
    if leads:
        message.effect = effect
    message.operation = max(message.operation, operation)
    return leads


@subkernel
def classify(message: Struct, classes: Array, code: int) -> None:
    """By a table that `class_table` made."""
    add_effect(message, classes[code, 0], classes[code, 1])


@subkernel
def clock_effect(set_to_us: int, now_us: int) -> int:
    return TIME_SYNC if abs(set_to_us - now_us) <= _MAX_ZONE_OFFSET_US else SET_CLOCK
