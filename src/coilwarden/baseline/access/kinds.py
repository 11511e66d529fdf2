"""What the access check raises, and its words."""

from __future__ import annotations

from coilwarden.assets.census import CONNECTIONS
from coilwarden.base.wording import counted, duration_text, size_text
from coilwarden.traffic.hits import HIGH, LOW, MEDIUM
from coilwarden.traffic.kinds import ATTACK, Facts, Kind, Topic, Words, template
from coilwarden.traffic.records import CONTROL, ETHERNET, INFORMATION_OBJECT, PROGRAM, READ, WRITE

# How far a request departs from its sender's role, in a hit's `detail`.
NEW_POINTS, NEW_FUNCTION, NEW_TARGET, NEW_OPERATION, STRANGER = range(5)
# Why a new connection is an alert on any baseline, in a hit's `detail`. SIDES_GUESSED may be added.
NO_CONCERN, REMOTE_ACCESS, CONTROL_PEERS, TO_INTERNET, FROM_INTERNET, SIDES_GUESSED = range(6)
_CONCERNS = {  # what its target is, what was expected, and the technique
    REMOTE_ACCESS: ("", "no new remote access or file sharing toward a control device", "T0886"),
    CONTROL_PEERS: ("", "nothing between these two control devices, which never spoke", None),
    TO_INTERNET: ("on the internet", "no contact between a control device and the internet", None),
    FROM_INTERNET: ("", "no contact between a control device and the internet", "T0883"),
}
_VERBS = {READ: "read", WRITE: "wrote", CONTROL: "operated"}
_PARTICIPLES = {WRITE: "written", CONTROL: "sent a control command", PROGRAM: "moved a program"}


def _connection_words(facts: Facts, source: str, novelty: str, expected: str) -> Words:
    is_guessed, concern = divmod(int(facts.hit["detail"]), SIDES_GUESSED)
    whom, usual, technique = _CONCERNS.get(concern, ("", expected, None))
    target = f"{facts.target}, {whom}," if whom else facts.target
    deed = "exchanged data with" if is_guessed else "contacted"
    others = " and other services" if facts.other_ports else ""
    sentence = f"{source} {deed} {target} on {facts.service}{others}{novelty}"
    seen = facts.service
    if metered := [hit for hit in facts.worst_hits if hit["value"] > 0]:
        sent = sum(int(hit["address"]) for hit in metered)
        received = sum(int(hit["value"]) for hit in metered) - sent
        sentence += f"; it sent {size_text(sent)} and received {size_text(received)}"
        seen += f", with {counted(sent, 'byte')} sent and {received:,} received"
    if is_guessed:
        seen += "; its start was not seen, so either end may have opened it"
    return Words(sentence, usual, seen, technique)


def _new_link(facts: Facts) -> Words:
    return _connection_words(facts, facts.source, " for the first time", "no such connection")


def _new_device(facts: Facts) -> Words:
    is_outside = facts.hit["detail"] % SIDES_GUESSED == FROM_INTERNET
    source = facts.source_with("on the internet" if is_outside else "never seen before")
    return _connection_words(facts, source, "", "only the devices in the baseline")


def _requested(facts: Facts) -> str:
    hit = facts.hit
    operation = hit["operation"]
    more = " and more" if facts.other_points else ""
    is_interrogation = operation == READ and hit["address"] <= 0 and hit["area"] == INFORMATION_OBJECT
    if operation in _VERBS and facts.points and not is_interrogation:
        return f"{_VERBS[operation]} {facts.points}{more} on {facts.target}"
    block = f" for {facts.points}" if facts.points and operation == PROGRAM else ""
    return f"sent {facts.function!r}{block}{more} to {facts.target}"


def _departure(facts: Facts) -> Words:
    done = _PARTICIPLES.get(facts.hit["operation"], "done so")
    aside, expected = {
        STRANGER: ("never a master before", "no requests from it"),
        NEW_OPERATION: (f"which had never {done} before", "only other operations from it"),
        NEW_TARGET: ("never a master of that device before", "requests to other devices only"),
        NEW_FUNCTION: ("for the first time", "other functions or units"),
        NEW_POINTS: ("for the first time", "other points"),
    }[facts.hit["detail"]]
    return Words(f"{facts.source_with(aside)} {_requested(facts)}", expected, facts.request)


def _too_many(sentence: str, what: str, facts: Facts) -> Words:
    return Words(sentence, f"at most {facts.hit['high']:,.1f} {what} a second", f"up to {facts.worst:,.1f} a second")


def _rate(facts: Facts) -> Words:
    what = "connections" if facts.hit["detail"] == CONNECTIONS else "requests"
    return _too_many(f"{facts.source} made far more {what} to {facts.target} than it ever had", what, facts)


def _exceptions(facts: Facts) -> Words:
    sentence = f"{facts.source} had far more requests refused by {facts.target} than ever before"
    return _too_many(sentence, "refusals", facts)


def _length(facts: Facts) -> str:
    return duration_text(max(facts.worst, facts.duration_s))


def _quiet(sentence: str, facts: Facts) -> Words:
    expected = f"pauses of at most {duration_text(facts.hit['high'])}"
    length = _length(facts)
    return Words(sentence, expected, f"nothing for {length}" if facts.has_ended else f"nothing for over {length}")


def _silence(facts: Facts) -> Words:
    doing = "answering" if facts.hit["from_device"] else "polling"
    if facts.hit["from_device"] and facts.hit["ends"]["transport"] == ETHERNET:
        doing = "publishing to"
    length = f" for {_length(facts)}" if facts.has_ended else ""
    return _quiet(f"{facts.source} stopped {doing} {facts.target}{length}", facts)


def _all_silent(facts: Facts) -> Words:
    sentence = "All industrial traffic stopped: the plant, the network or the tap is down"
    if facts.has_ended:
        sentence = f"All industrial traffic stopped for {_length(facts)}: the plant, the network or the tap was down"
    return _quiet(sentence, facts)._replace(detail=f"nothing to or from {facts.target}")


NEW_LINK = Kind(
    signature=1,
    name="new-link",
    title="New connection",
    severity=MEDIUM,
    rank=30,
    words=_new_link,
    topic=Topic.CONNECTION,
)
NEW_DEVICE = Kind(
    signature=2,
    name="new-device",
    title="New device",
    severity=MEDIUM,
    rank=40,
    words=_new_device,
    topic=Topic.CONNECTION,
)
NEW_REQUEST = Kind(
    signature=3,
    name="new-request",
    title="New request",
    severity=MEDIUM,
    rank=20,
    words=_departure,
    topic=Topic.REQUEST,
)
NEW_MASTER = Kind(
    signature=4,
    name="new-master",
    title="New master",
    severity=MEDIUM,
    rank=70,
    words=_departure,
    topic=Topic.REQUEST,
    technique="T0848",
    category=ATTACK,
)
NEW_COMMAND = Kind(
    signature=5,
    name="new-command",
    title="Command from a device that gives none",
    severity=HIGH,
    rank=210,
    words=_departure,
    topic=Topic.REQUEST,
    family="requests",
    technique="T1692.001",
    category=ATTACK,
)
RATE = Kind(signature=23, name="rate", title="Unusual rate", severity=MEDIUM, rank=180, words=_rate, family="probes")
EXCEPTIONS = Kind(
    signature=24, name="exceptions", title="Unusual rate of refusals", severity=MEDIUM, rank=170, words=_exceptions
)
SILENCE = Kind(
    signature=25,
    name="silence",
    title="Silence",
    severity=MEDIUM,
    rank=190,
    words=_silence,
    family="silence",
    takes_lead_up=False,
)
ALL_SILENT = Kind(
    signature=26,
    name="all-silent",
    title="All polling stopped",
    severity=MEDIUM,
    rank=200,
    words=_all_silent,
    family="silence",
    takes_lead_up=False,
)
TAKEOVER = Kind(
    signature=123,
    name="takeover",
    title="Standby master took over",
    severity=LOW,
    rank=35,
    words=template(
        "{source} took over the polling of {target} from its usual master", "the usual master", "{protocol} polling"
    ),
    category="Not Suspicious Traffic",
)
ACCESS_KINDS = (
    *(NEW_LINK, NEW_DEVICE, NEW_REQUEST, NEW_MASTER, NEW_COMMAND),
    *(RATE, EXCEPTIONS, SILENCE, ALL_SILENT, TAKEOVER),
)
