"""The user's own rules: `[[alert]]` entries, which have the allow-list's keys, a severity and a message."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from coilwarden.assets.directory import Directory
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.kernels import Struct, kernel
from coilwarden.base.wording import printable
from coilwarden.checks.matcher import KEYS, Matcher, read_entries
from coilwarden.traffic.checks import Check
from coilwarden.traffic.commands import KIND_OF_EFFECT
from coilwarden.traffic.hits import CRITICAL, LOW, HitBuffer, parse_severity, plain_hits, set_points, start_message_hit
from coilwarden.traffic.kinds import Facts, Kind, Origin, Topic, Words
from coilwarden.traffic.records import ABSENT, ETHERNET, OPENED, READ, Traffic
from coilwarden.wire.services import SHARED_PORTS, UNDECODED

MAX_MESSAGE_LETTERS = 500
_MESSAGE_KEYS = {"operation", "function", "subfunction", "unit", "area", "block", "address"}


def _words(facts: Facts, deed: str, seen: str) -> Words:
    message = facts.origin.rules[int(facts.hit["detail"])]
    return Words(f"{message}: {facts.source} {deed}", "nothing that this rule describes", seen)


def _traffic_words(facts: Facts) -> Words:
    others = " and other services" if facts.other_ports else ""
    return _words(facts, f"contacted {facts.target} on {facts.service}{others}", facts.service)


def _message_words(facts: Facts) -> Words:
    points = f" for {facts.points}" if facts.points else ""
    more = " and more" if facts.other_points else ""
    return _words(facts, f"sent {facts.function!r}{points}{more} to {facts.target}", facts.request)


def _family(hit: Struct, _: Origin) -> Hashable:
    """Each rule has incidents of its own, so that its message is always a heading."""
    return "rule", int(hit["detail"])


RULE = Kind(
    signature=120,
    name="rule",
    title="Traffic that a rule describes",
    severity=CRITICAL,
    rank=280,
    words=_traffic_words,
    topic=Topic.CONNECTION,
    family=_family,
    takes_lead_up=False,
)
RULE_MESSAGE = Kind(
    signature=121,
    name="rule-message",
    title="Message that a rule describes",
    severity=CRITICAL,
    rank=281,
    words=_message_words,
    topic=Topic.REQUEST,
    family=_family,
    takes_lead_up=False,
)


class Rule:
    def __init__(self, entry: dict[str, Any], place: str = "", tags: Tags | None = None) -> None:
        self._matcher = Matcher(entry, ("message", "reason", "severity"), tags)
        text = str(entry.get("message", entry.get("reason", "")))
        self.message = printable(" ".join(text.split())).rstrip(".:")
        if not self.message:
            raise InputError("it needs a message.")
        if len(self.message) > MAX_MESSAGE_LETTERS:
            raise InputError(f"its message is too long; the limit is {MAX_MESSAGE_LETTERS} characters.")
        self._severity = parse_severity(str(entry.get("severity", "medium")), "the severity")
        keys = entry.keys() & set(KEYS)
        if empty := sorted(key for key in keys if entry[key] == []):
            raise InputError(f"its {empty[0]} is an empty list.")
        if not keys - {"timezone"}:
            raise InputError("it needs something to match, such as a source, a target, a port or a protocol.")
        self.kind = RULE_MESSAGE if keys & _MESSAGE_KEYS else RULE
        self.reads_messages = self.kind is RULE_MESSAGE or "protocol" in keys
        self._takes_reports = "function" in keys
        # From what it says and not where it stands, so that its incidents go on when the file is edited.
        self.number = zlib.crc32(repr(sorted(entry.items())).encode()) >> 1

    def hits_among(self, candidates: Array, directory: Directory | None) -> Array:
        hits = candidates[self._matcher.places(candidates, partly=True, directory=directory)]
        if self._matcher.operations or self._matcher.commands:
            does_it = np.isin(hits["operation"], self._matcher.operations)
            hits = hits[does_it | np.isin(hits["kind"], self._matcher.commands)]
        if not self._takes_reports:  # what a device says counts only where it has nobody to ask it
            hits = hits[(hits["from_device"] == 0) | (hits["ends"]["transport"] == ETHERNET)]
        hits["kind"] = self.kind
        hits["severity"] = self._severity
        hits["detail"] = self.number
        return hits


def read_rules(path: str | Path | None, tags: Tags | None = None) -> list[Rule]:
    return [] if path is None else read_entries(path, "alert", partial(Rule, tags=tags))


@kernel
def _message_hits(messages: Array, spans: Array, hits: Array) -> int:
    """One for each range of points in a request or a report. Its kind is that of the message's effect."""
    count = 0
    for row, message in enumerate(messages):
        if message.function == ABSENT or (message.request_number and not message.request):
            continue
        writes = False
        for span in spans[message.first_span : message.first_span + message.spans]:
            writes |= span.written != 0
        for at in range(max(1, message.spans)):
            hit = hits[count]
            start_message_hit(hit, KIND_OF_EFFECT[message.effect], LOW, message, row, spans)
            if message.spans:
                span = spans[message.first_span + at]
                set_points(hit, span)
                if writes and not span.written:
                    hit.operation = READ
            count += 1
    return count


def _as_hits(records: Array) -> Array:
    hits = plain_hits(len(records), RULE, LOW, records["time_us"])
    hits["ends"] = records["ends"]
    hits["number"] = records["number"]
    hits["subfunction"] = ABSENT
    hits["value"] = hits["low"] = hits["high"] = np.nan
    return hits


def _turned(records: Array) -> Array:
    hits = _as_hits(records)
    for one, other in (("source", "target"), ("source_port", "target_port")):
        hits["ends"][one] = records["ends"][other]
        hits["ends"][other] = records["ends"][one]
    return hits


class _Candidates:
    """All in a batch that rules may be about, as hits. Each sort is made only if a rule asks for it."""

    def __init__(self, traffic: Traffic, protocols: Array, buffer: HitBuffer) -> None:
        self._traffic = traffic
        self._protocols = protocols
        self._buffer = buffer

    @cached_property
    def connections(self) -> Array:
        """Each at its start, and in every later minute in which it carries data. And the frames that are not IP."""
        contacts, transfers, packets = self._traffic.contacts, self._traffic.transfers, self._traffic.packets
        opened = contacts[contacts["event"] == OPENED]
        going_on = transfers[transfers["is_new_minute"]]
        parts = [_as_hits(each) for each in (opened, going_on, packets[packets["ends"]["transport"] == ETHERNET])]
        parts += [_turned(each[each["is_guessed"]]) for each in (opened, going_on)]
        hits = np.concatenate(parts, dtype=parts[0].dtype)
        is_ip = hits["ends"]["transport"] != ETHERNET
        hits["protocol"] = np.where(is_ip, self._protocols[hits["ends"]["target_port"]], 0)
        return hits

    @cached_property
    def messages(self) -> Array:
        messages, spans = self._traffic.messages, self._traffic.spans
        hits = self._buffer.room(len(messages) + len(spans))
        return hits[: _message_hits(messages, spans, hits)]


class RuleCheck(Check):
    kinds = RULE, RULE_MESSAGE

    def __init__(self, rules: Sequence[Rule], ports: Array) -> None:
        self._rules = {rule.number: rule for rule in rules}.values()
        self.origin = Origin("the rules", rules={rule.number: rule.message for rule in rules})
        self._directory: Directory | None = None
        self._protocols = np.where(ports == UNDECODED, 0, ports)
        self._protocols[list(SHARED_PORTS)] = 0
        self._buffer = HitBuffer()

    def trust(self, evidence: object) -> None:
        if isinstance(evidence, Directory):
            self._directory = evidence

    def feed(self, traffic: Traffic) -> list[Array]:
        candidates = _Candidates(traffic, self._protocols, self._buffer)
        found = []
        for rule in self._rules:
            if rule.kind is RULE:
                found.append(rule.hits_among(candidates.connections, self._directory))
            if rule.reads_messages:
                found.append(rule.hits_among(candidates.messages, self._directory))
        return found
