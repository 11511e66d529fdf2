"""A device that says it is another model, has another serial number, or runs other firmware."""

from __future__ import annotations

from coilwarden.assets.directory import Directory, statements_of
from coilwarden.base.arrays import Array
from coilwarden.traffic.devices import DeviceKey
from coilwarden.traffic.hits import MEDIUM, plain_hits
from coilwarden.traffic.kinds import Facts, Kind, Words
from coilwarden.traffic.records import ATTRIBUTES, FIRMWARE, MODEL, ORDER_NUMBER, SERIAL_NUMBER, Traffic

MAX_CHANGES = 4096
_WATCHED = (MODEL, ORDER_NUMBER, SERIAL_NUMBER, FIRMWARE)


def _changed(facts: Facts) -> Words:
    about, before, after = facts.origin.rules[facts.hit["detail"]]
    return Words(f"{facts.source} gives its {ATTRIBUTES[about]} as {after!r}, where it was {before!r}", before, after)


DEVICE_CHANGED = Kind(
    signature=88,
    name="device-changed",
    title="Model, serial number or firmware changed",
    severity=MEDIUM,
    rank=75,
    words=_changed,
    family="device-changed",
    technique="T1693.001",
)


class AttributeChanges:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self.changes: list[tuple[int, str, str]] = []  # a hit's `detail` is its place here

    def judge(self, traffic: Traffic) -> list[Array]:
        hits = []
        for attribute, number, time_us in statements_of(traffic):
            device = DeviceKey(*attribute.device)
            before = self._directory.describe(device, attribute.about, attribute.text, attribute.speaker)
            if not before or attribute.text in (before, "") or attribute.about not in _WATCHED:
                continue
            change = attribute.about, before, attribute.text
            if change not in self.changes and len(self.changes) < MAX_CHANGES:
                self.changes.append(change)
            hit = plain_hits(1, DEVICE_CHANGED, MEDIUM, time_us)
            hit["ends"]["source"], hit["number"], hit["protocol"] = device, number, attribute.speaker[0]
            hit["detail"] = self.changes.index(change) if change in self.changes else 0
            hits.append(hit)
        return hits
