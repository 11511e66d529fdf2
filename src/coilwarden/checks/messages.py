"""What is wrong with a single message on any plant: it is malformed, or a dangerous command."""

from __future__ import annotations

from coilwarden.assets.faults import fault_key
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import kernel
from coilwarden.traffic.checks import Check
from coilwarden.traffic.commands import COMMAND_OF_EFFECT, IS_DANGEROUS, KIND_OF_EFFECT, SEVERITY_OF_EFFECT
from coilwarden.traffic.hits import LOW, MEDIUM, HitBuffer, start_message_hit
from coilwarden.traffic.kinds import Facts, Kind, Words
from coilwarden.traffic.records import ABSENT, FAULTS, UNFRAMED, UNKNOWN_OBJECT, Traffic

BAD_ANSWERS = 3  # a device that garbles one is more often broken than hostile


def _malformed(facts: Facts) -> Words:
    fault = int(facts.hit["detail"])
    what = f"bytes that are not {facts.protocol}" if fault == UNFRAMED else f"a malformed {facts.protocol} message"
    if fault == UNKNOWN_OBJECT:
        what = f"a {facts.protocol} message with an object of unknown size, after which nothing could be read,"
    seen = FAULTS[fault] if facts.hit["function"] == ABSENT else f"{FAULTS[fault]} in {facts.function!r}"
    return Words(f"{facts.source} sent {what} to {facts.target}", "messages that follow the specification", seen)


MALFORMED = Kind(
    signature=6,
    name="malformed",
    title="Malformed message",
    severity=MEDIUM,
    rank=60,
    words=_malformed,
    category="Generic Protocol Command Decode",
)


@kernel
def _check(known: Array, messages: Array, spans: Array, hits: Array) -> int:
    count = 0
    for row, message in enumerate(messages):
        fault = message.fault or message.quirk
        if fault and not hash_table.find(known, fault_key(hash_table.seed(known), message)):
            is_makers_own = fault == UNKNOWN_OBJECT and not message.from_master
            start_message_hit(hits[count], MALFORMED, LOW if is_makers_own else MEDIUM, message, row, spans)
            hits[count].detail = fault
            hits[count].support = 0 if message.from_master else BAD_ANSWERS
            count += 1
        effect = message.effect
        if IS_DANGEROUS[effect] and message.request and message.from_master:
            start_message_hit(hits[count], KIND_OF_EFFECT[effect], SEVERITY_OF_EFFECT[effect], message, row, spans)
            count += 1
    return count


class MessageCheck(Check):
    kinds = (MALFORMED, *COMMAND_OF_EFFECT.values())

    def __init__(self) -> None:
        self._buffer = HitBuffer()
        self.spare(None)

    def spare(self, known: Array | None) -> None:
        self._known = hash_table.new_slots(1) if known is None else known

    def feed(self, traffic: Traffic) -> list[Array]:
        summary = traffic.summary
        if not (summary["faults"][1:].any() or summary["effects"][IS_DANGEROUS].any()):
            return []
        hits = self._buffer.room(2 * len(traffic.messages))
        return [hits[: _check(self._known, traffic.messages, traffic.spans, hits)]]
