"""An event's key: what tells it from every other. Kernels make it, and Python takes it as a tuple.

Its parts nest, from the cause to the point. Each may have only so many new parts under it in an hour; past that, the
further ones share a key in which that part is blank. The cause holds the severity, so nothing lesser uses up the room.
"""

from __future__ import annotations

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.incidents.kinds import by_signature
from coilwarden.traffic.hits import LOW
from coilwarden.traffic.kinds import Topic
from coilwarden.traffic.records import CONTROL, PROGRAM, SECOND_US, WRITE

KEY_WORDS = 16
BLANKS, _TARGET, _SOURCE, _POSED_AS, _POINT = 2, 3, 6, 9, 12  # where each part starts; the cause comes first
CAUSE = slice(0, BLANKS)
TARGET = slice(_TARGET, _SOURCE)
SOURCE = slice(_SOURCE, _POSED_AS)
SUBJECT = slice(BLANKS, KEY_WORDS)  # all but the cause
OTHER_TARGETS, OTHER_SOURCES, OTHER_POINTS = 1, 2, 4  # which parts are blank
_PART_STARTS = np.array([_TARGET, _SOURCE, _POINT, KEY_WORDS])

# Targets of one cause, sources against one of its targets, and points or services of one such pair.
MAX_PARTS_OF_NOTES = (256, 32, 16)
MAX_PARTS_OF_ALERTS = (4096, 256, 256)
MAX_PARTS_OF_COMMANDS = (65_536, 4096, 4096)
_MAX_PARTS = np.array([MAX_PARTS_OF_NOTES, MAX_PARTS_OF_ALERTS, MAX_PARTS_OF_COMMANDS])
PARTS_WINDOW_US = 3600 * SECOND_US
MAX_BRANCHES = 262_144  # one that is forgotten only starts its count again
BRANCH = layout(start_us="i8", parts="i8")

_IS_CONNECTION = by_signature(lambda kind: kind.topic is Topic.CONNECTION)
_IS_VALUE = by_signature(lambda kind: kind.topic is Topic.VALUE)
_IS_COMMAND = by_signature(lambda kind: kind.topic is Topic.COMMAND)
IS_REQUEST = by_signature(lambda kind: kind.topic in (Topic.REQUEST, Topic.COMMAND))


@subkernel
def is_command(hit: Struct) -> bool:
    """Whether it is an alert about a write or a dangerous command. Alerts must name the target of every one."""
    changes = hit.operation == WRITE or hit.operation == CONTROL or hit.operation == PROGRAM
    is_single = IS_REQUEST[hit.kind] or _IS_VALUE[hit.kind]
    return _IS_COMMAND[hit.kind] or (changes and is_single and hit.severity > LOW and not hit.from_device)


@subkernel
def _put_device(key: Array, at: int, device: Struct) -> None:
    key[at] = device.high
    key[at + 1] = device.low
    key[at + 2] = device.link


@subkernel
def fill_key(key: Array, hit: Struct) -> None:
    detail = 0 if _IS_VALUE[hit.kind] else hit.detail  # a channel's number is its model's, and the point says the same
    key[0] = detail << 32 | hit.model << 16 | hit.severity << 8 | hit.kind
    key[1] = hit.support
    key[BLANKS] = 0
    _put_device(key, _TARGET, hit.ends.target)
    _put_device(key, _SOURCE, hit.ends.source)
    _put_device(key, _POSED_AS, hit.posed_as)
    for at in range(_POINT, KEY_WORDS):
        key[at] = 0
    if _IS_CONNECTION[hit.kind]:
        key[_POINT] = hit.ends.transport << 16 | hit.ends.target_port
    if IS_REQUEST[hit.kind]:
        key[_POINT] = hit.subfunction << 32 | (hit.function & 0xFFFF) << 8 | hit.protocol
    if IS_REQUEST[hit.kind] or _IS_VALUE[hit.kind]:
        key[_POINT + 1] = hit.unit << 32 | hit.block & 0xFFFFFFFF
        key[_POINT + 2] = hit.area << 32 | hit.count & 0xFFFFFFFF
        key[_POINT + 3] = hit.address


@subkernel
def hash_words(digest: int, key: Array, start: int, end: int) -> int:
    for at in range(start, end):
        digest = hash_table.mixed(digest, key[at])
    return digest


@subroutine
def _branch(table: Array, branches: Array, digest: int, now_us: int) -> int:
    slot = hash_table.find(table, digest)
    if slot:
        hash_table.touch(table, slot, now_us)
    else:
        slot = hash_table.claim(table, digest, now_us)
        branches[slot].start_us = now_us
        branches[slot].parts = 0
    return slot


@subroutine
def limit_key(table: Array, branches: Array, key: Array, hit: Struct) -> None:
    """Blank the parts for which there is no room."""
    limits = _MAX_PARTS[2 if is_command(hit) else 0 if hit.severity == LOW else 1]
    digest = hash_words(hash_table.seed(table) + is_command(hit), key, 0, BLANKS)
    branch = branches[_branch(table, branches, digest, hit.due_us)]
    for level in range(len(limits)):
        start, end = _PART_STARTS[level], _PART_STARTS[level + 1]
        if abs(hit.due_us - branch.start_us) >= PARTS_WINDOW_US:
            branch.start_us = hit.due_us
            branch.parts = 0
        if not hash_table.find(table, hash_words(digest, key, start, end)):
            branch.parts += 1
            if branch.parts > limits[level]:
                key[BLANKS] |= 1 << level
                for at in range(start, end):
                    key[at] = 0
        digest = hash_words(digest, key, start, end)
        branch = branches[_branch(table, branches, digest, hit.due_us)]
