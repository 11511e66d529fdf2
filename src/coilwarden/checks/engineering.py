"""Engineering actions, such as setting a clock or forcing a variable. Each is recorded; some alert."""

from __future__ import annotations

import numpy as np

from coilwarden.assets import keys
from coilwarden.assets.known import knows_unclassed
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.hash_table import find
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.checks import Check
from coilwarden.traffic.commands import ACTION_OF_EFFECT, IS_ENGINEERING, KIND_OF_EFFECT, UNJUDGED, UNUSUAL, USUAL
from coilwarden.traffic.hits import HIGH, LOW, MEDIUM, HitBuffer, start_message_hit
from coilwarden.traffic.records import FORCE, SET_CLOCK, TIME_SYNC, UPLOAD, WRITE, Traffic


@subkernel
def _own_severity(effect: int) -> int:
    """What it is worth if nothing is known of who did it."""
    if effect == FORCE:
        return HIGH
    return MEDIUM if effect == UPLOAD else LOW


@subkernel
def _against_baseline(known: Array, message: Struct, spans: Array) -> tuple[int, int]:
    """Its severity, and whether it is usual."""
    secret = hash_table.seed(known)
    host = message.ends.source
    pair = keys.pair_key(secret, message.ends)
    if find(known, keys.host_key(secret, keys.DID, host, KIND_OF_EFFECT[message.effect])):
        return LOW, USUAL
    if knows_unclassed(known, keys.function_key(pair, message), message, spans):
        return LOW, USUAL
    # A master may keep its devices' clocks right less often than a baseline is long.
    if message.effect == TIME_SYNC and find(known, keys.tagged(pair, keys.ASKS, 0)):
        return LOW, UNJUDGED
    changes_device = message.operation >= WRITE and message.effect not in (TIME_SYNC, SET_CLOCK)
    if changes_device and not find(known, keys.host_key(secret, keys.MASTER, host, 0)):
        return HIGH, UNUSUAL
    return max(MEDIUM, _own_severity(message.effect)), UNUSUAL


@kernel
def _check(known: Array, has_baseline: bool, rows: Array, messages: Array, spans: Array, hits: Array) -> None:
    for hit, row in zip(hits, rows):  # noqa: B905
        message = messages[row]
        severity, detail = _own_severity(message.effect), UNJUDGED
        if has_baseline:
            severity, detail = _against_baseline(known, message, spans)
        start_message_hit(hit, KIND_OF_EFFECT[message.effect], severity, message, row, spans)
        hit.detail = detail


class EngineeringCheck(Check):
    kinds = tuple(dict.fromkeys(ACTION_OF_EFFECT.values()))

    def __init__(self) -> None:
        self._buffer = HitBuffer()
        self.spare(None)

    def spare(self, known: Array | None) -> None:
        self._has_baseline = known is not None
        self._known = hash_table.new_slots(1) if known is None else known

    def feed(self, traffic: Traffic) -> list[Array]:
        if not traffic.summary["effects"][IS_ENGINEERING].any():  # as in most traffic
            return []
        messages = traffic.messages
        rows = np.flatnonzero(IS_ENGINEERING[messages["effect"]])
        rows = rows[messages["request"][rows] & messages["from_master"][rows] != 0]
        hits = self._buffer.room(len(rows))[: len(rows)]
        _check(self._known, self._has_baseline, rows, messages, traffic.spans, hits)
        return [hits]
