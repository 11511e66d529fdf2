"""The kinds of finding about GOOSE publishers, and their sentences."""

from __future__ import annotations

from collections.abc import Callable

from coilwarden.base.wording import duration_text, number_text
from coilwarden.traffic.hits import HIGH, MEDIUM
from coilwarden.traffic.kinds import ATTACK, SUSPICIOUS, Facts, Kind, Topic, Words

# Causes, in a hit's `detail`. Its `low` is the number before, and its `value` the number now.
STATE_BACK, STATE_LEAP, SEQUENCE_BACK, SEQUENCE_LEAP, SAME_STATE, FEW_MISSED, ALL_BACK = range(7)
REVISION, DATA_SET, ADDRESS, COMMISSIONING = range(4)
ENTERED, FROM_THE_START = range(2)

_COUNTS = {
    STATE_BACK: "took its state number back from {before} to {now}",
    STATE_LEAP: "made its state number leap from {before} to {now}",
    SEQUENCE_BACK: "took its sequence number back from {before} to {now}",
    SEQUENCE_LEAP: "made its sequence number leap from {before} to {now}",
    SAME_STATE: "changed its values with no new state number",
    FEW_MISSED: "skipped a few numbers, as when the tap drops frames",
    ALL_BACK: "went back to an earlier state and time with all the device's other blocks, as when a recording loops",
}
_CHANGES = {
    REVISION: "its revision from {before} to {now}",
    DATA_SET: "its data set",
    ADDRESS: "its group address or APPID",
    COMMISSIONING: "to say that it needs commissioning",
}


def _cause(causes: dict[int, str], facts: Facts) -> str:
    return causes[facts.hit["detail"]].format(before=f"{facts.hit['low']:.0f}", now=f"{facts.hit['value']:.0f}")


def _count(facts: Facts) -> Words:
    sentence = f"GOOSE block {facts.points} of {facts.source} {_cause(_COUNTS, facts)}"
    return Words(sentence, "numbers that rise by one, and a new state for each change")


def _second_publisher(facts: Facts) -> Words:
    return Words(f"{facts.source} published GOOSE block {facts.points}, which is {facts.posed_as}'s", "one publisher")


def _test_mode(facts: Facts) -> Words:
    did = (
        "put GOOSE block {} in test mode" if facts.hit["detail"] == ENTERED else "publishes GOOSE block {} in test mode"
    )
    return Words(f"{facts.source} {did.format(facts.points)}", "no test mode outside maintenance")


def _configuration(facts: Facts) -> Words:
    sentence = f"GOOSE block {facts.points} of {facts.source} changed {_cause(_CHANGES, facts)}"
    return Words(sentence, "no change of configuration outside maintenance")


def _silence(facts: Facts) -> Words:
    length = f" for {duration_text(facts.worst)}" if facts.has_ended else ""
    sentence = f"{facts.source} fell silent on GOOSE block {facts.points}{length}"
    return Words(sentence, f"its next message within its time to live, {number_text(facts.hit['high'])} s")


def _kind(
    signature: int,
    name: str,
    title: str,
    severity: int,
    rank: int,
    words: Callable[[Facts], Words],
    technique: str,
    family: str = "goose",
) -> Kind:
    category = ATTACK if severity == HIGH else SUSPICIOUS
    return Kind(
        signature,
        name,
        title,
        severity,
        rank,
        words,
        topic=Topic.REQUEST,
        family=family,
        technique=technique,
        category=category,
    )


COUNT = _kind(130, "goose-sequence", "GOOSE out of sequence", HIGH, 236, _count, "T1692.002")
SECOND_PUBLISHER = _kind(131, "goose-publisher", "Second GOOSE publisher", HIGH, 238, _second_publisher, "T1692.002")
TEST_MODE = _kind(132, "goose-test", "GOOSE in test mode", MEDIUM, 232, _test_mode, "T0858")
CONFIGURATION = _kind(133, "goose-configuration", "GOOSE configuration changed", MEDIUM, 234, _configuration, "T0836")
SILENT_PUBLISHER = _kind(134, "goose-silence", "GOOSE publisher silent", MEDIUM, 228, _silence, "T0814", "silence")
GOOSE_KINDS = COUNT, SECOND_PUBLISHER, TEST_MODE, CONFIGURATION, SILENT_PUBLISHER
