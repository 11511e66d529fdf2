"""The findings about who holds an address. A hit's `address` is the acting machine's MAC address."""

from __future__ import annotations

from coilwarden.assets.vendors import vendor_of
from coilwarden.base.arrays import Array
from coilwarden.traffic.devices import NOBODY, DeviceKey, device_text, mac_text
from coilwarden.traffic.hits import HIGH, MEDIUM, plain_hits
from coilwarden.traffic.kinds import ATTACK, FORGERY, Facts, Kind, Topic, Words
from coilwarden.traffic.records import WRITE
from coilwarden.traffic.sightings import Sighting


def machine_hit(
    kind: Kind, sighting: Sighting, source: DeviceKey, mac: int, target: DeviceKey, posed_as: DeviceKey = NOBODY
) -> Array:
    hits = plain_hits(1, kind, kind.severity, sighting.time_us)
    hits["ends"]["source"], hits["ends"]["target"] = source, target
    hits["posed_as"], hits["number"], hits["address"] = posed_as, sighting.number, mac
    return hits


def card(mac: int) -> str:
    vendor = vendor_of(mac)
    return f"{mac_text(mac)} ({vendor})" if vendor else mac_text(mac)


def machine(facts: Facts) -> str:
    mac, source = int(facts.hit["address"]), facts.hit["ends"]["source"]
    return f"{mac_text(mac)} ({device_text(source)})" if source["low"] else card(mac)


def _kind(signature: int, name: str, title: str, severity: int, rank: int, technique: str, did: str) -> Kind:
    def words(facts: Facts) -> Words:
        owner = int(facts.hit["low"]) if facts.hit["low"] > 0 else 0
        sentence = did.format(machine=machine(facts), address=facts.posed_as, target=facts.target)
        expected = f"{facts.posed_as} at {card(owner)}" if owner else "each machine under its own address"
        return Words(sentence, expected, f"{facts.posed_as} at {card(int(facts.hit['address']))}")

    return Kind(signature, name, title, severity, rank, words, family=FORGERY, technique=technique, category=ATTACK)


def _forged_command(facts: Facts) -> Words:
    verb = "wrote" if facts.hit["operation"] == WRITE else "operated"
    did = f"{verb} {facts.points} on" if facts.points else f"sent {facts.function!r} to"
    return Words(f"{facts.source} {did} {facts.target}", f"commands from {facts.posed_as} itself", facts.request)


ADDRESS_MOVED = _kind(
    80,
    "address-moved",
    "Address moved to another network card",
    MEDIUM,
    70,
    "T0849",
    "{address} has moved to {machine}: its network card or the device was replaced, or another machine took its place",
)
DUPLICATE_ADDRESS = _kind(
    81,
    "duplicate-address",
    "Two machines claim one address",
    MEDIUM,
    242,
    "T0849",
    "{machine} claimed the address of {address}, which belongs to another machine",
)
RELAYED = _kind(
    82,
    "relayed",
    "Traffic relayed through a third machine",
    HIGH,
    243,
    "T0830",
    "{machine}, which is no router, passed on the traffic from {address} to {target}",
)
ARP_POISONING = _kind(
    83,
    "arp-poisoning",
    "ARP poisoning",
    HIGH,
    244,
    "T0830",
    "{machine} told {target} by forged ARP that it is {address}",
)
MAN_IN_THE_MIDDLE = _kind(
    84,
    "man-in-the-middle",
    "Man in the middle",
    HIGH,
    290,
    "T0830",
    "{machine} put itself between {address} and {target}",
)
FORGED_COMMAND = Kind(
    signature=85,
    name="forged-command",
    title="Command under a borrowed address",
    severity=HIGH,
    rank=246,
    words=_forged_command,
    family=FORGERY,
    technique="T1692.001",
    category=ATTACK,
    topic=Topic.REQUEST,
)
