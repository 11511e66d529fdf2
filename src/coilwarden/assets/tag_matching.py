"""What the traffic tells about tags: who has a MAC address, which point an address means, which tags are dead."""

import logging
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from coilwarden.assets.tags import Point, Tag, Tags
from coilwarden.base.arrays import Array, joined_ranges
from coilwarden.traffic.devices import MAC_BITS, MAC_MASK, DeviceKey, device_text, parse_device
from coilwarden.traffic.names import points_name
from coilwarden.traffic.records import ABSENT, Traffic

log = logging.getLogger("coilwarden")
MAX_REMEMBERED_SPANS = 1 << 18  # further ones are looked up each time they come
MAX_TOLD = 20
Area = tuple[str, int, int, int]  # device, unit, area, block


class TagMatcher:
    """It gives the tags new dictionaries instead of changing theirs, as other threads may be reading them."""

    def __init__(self, tags: Tags) -> None:
        self._tags = tags
        devices = {text: parse_device(text) for text in {*tags.devices, *(point[0] for point in tags.points)}}
        self._by_link = {text: key for text, key in devices.items() if key.link}  # until each is seen
        self._seen_spans: set[int] = set()
        self._seen_points: dict[int, Point] = {}  # by the row of their tag
        self._waiting: dict[Area, list[int]] = {}  # addresses, in order
        self._indexed: dict[Point, Tag] | None = None

    def feed(self, traffic: Traffic) -> None:
        if self._by_link and len(traffic.contacts):
            self._find_devices(traffic)
        if self._indexed is not self._tags.points:
            self._index()
        if self._waiting and len(traffic.messages):
            self._find_points(traffic)

    def unmatched(self) -> list[str]:
        """A sentence for each tag whose point was not seen, those with limits first."""
        dead: dict[int, list[Point]] = {}
        points = self._tags.points
        for point, tag in sorted(points.items(), key=lambda item: (not item[1].has_limit, item[1].row)):
            if tag.row not in self._seen_points and (tag.name or tag.has_limit):
                dead.setdefault(tag.row, []).append(point)
        lines = []
        for row, places in list(dead.items())[:MAX_TOLD]:
            tag = points[places[0]]
            where = " or ".join(dict.fromkeys(points_name(*place[2:]) for place in places))
            result = ", so its limit was not checked" if tag.has_limit else ""
            name = f" ({tag.name})" if tag.name else ""
            lines.append(f"The tag in row {row}{name} matched nothing{result}: {where} of {places[0][0]} was not seen.")
        if len(dead) > MAX_TOLD:
            lines.append(f"Another {len(dead) - MAX_TOLD:,} tags matched nothing.")
        return lines

    def _find_devices(self, traffic: Traffic) -> None:
        """IP traffic names its devices by IP address alone. A tag with more gets the first address that fits it."""
        contacts = traffic.contacts
        packets = np.searchsorted(traffic.packets["number"], contacts["number"])
        vlans = np.append(traffic.packets["vlan"], 0)[packets].astype(np.int64)
        for text, key in list(self._by_link.items()):
            for end in ("source", "target"):
                devices = contacts["ends"][end]
                fits = np.flatnonzero(_fit(key, devices, contacts[f"{end}_mac"], vlans))
                if len(fits) and text in self._by_link:
                    del self._by_link[text]
                    self._copy_tags(text, device_text(devices[fits[0]]))

    def _copy_tags(self, text: str, seen_as: str) -> None:
        tags = self._tags
        if text in tags.devices:
            tags.devices = {seen_as: tags.devices[text]} | tags.devices
        copies = {(seen_as, *point[1:]): tag for point, tag in tags.points.items() if point[0] == text}
        if copies:
            tags.points = copies | tags.points

    def _index(self) -> None:
        self._indexed = self._tags.points
        self._seen_spans.clear()
        self._waiting = {}
        for point in sorted(self._indexed):
            self._waiting.setdefault(point[:4], []).append(point[4])

    def _find_points(self, traffic: Traffic) -> None:
        points = self._indexed or {}
        found = []
        for device, unit, span in self._new_spans(traffic):
            for area in {(device, each, int(span["area"]), int(span["block"])) for each in (unit, ABSENT)}:
                found += self._take(area, span, points)
        retired = set()
        for point in sorted(found, key=lambda point: points[point].is_second_reading):
            tag = points[point]
            first = self._seen_points.setdefault(tag.row, point)
            if first[2:] != point[2:]:
                meant, other = (first, point) if tag.is_second_reading else (point, first)
                self._seen_points[tag.row] = meant
                retired.add(other)
                log.warning(
                    "The tag in row %d is ambiguous: %s has both %s and %s. %r is taken as the first. "
                    "To mean a register counted from 1, write it like 4x0101.",
                    *(tag.row, point[0], points_name(*meant[2:]), points_name(*other[2:]), tag.address),
                )
        if retired:
            self._tags.points = {point: tag for point, tag in self._tags.points.items() if point not in retired}

    def _take(self, area: Area, span: np.void, points: dict[Point, Tag]) -> list[Point]:
        """The waiting points that a span holds. A limit is alive only once there are values."""
        addresses = self._waiting.get(area)
        if not addresses:
            return []
        start = bisect_left(addresses, int(span["address"]))
        end = bisect_left(addresses, int(span["address"]) + max(1, int(span["count"]) * int(span["step"])))
        inside = [(*area, address) for address in addresses[start:end]]
        taken = {point for point in inside if span["first_value"] != ABSENT or not points[point].has_limit}
        addresses[start:end] = [point[4] for point in inside if point not in taken]
        if not addresses:
            del self._waiting[area]
        return sorted(taken)

    def _new_spans(self, traffic: Traffic) -> Iterator[tuple[str, int, np.void]]:
        """Polling repeats itself, so each different span is looked at once."""
        messages = traffic.messages
        counts = messages["spans"].astype(np.int64)
        rows = np.repeat(np.arange(len(messages)), counts)
        places = joined_ranges(messages["first_span"], counts)
        targets = messages["ends"]["target"]
        spans = traffic.spans
        of_message = _mixed([targets["high"], targets["low"], targets["link"], messages["unit"]])
        of_span = _mixed([spans["area"], spans["block"], spans["address"], spans["count"], spans["first_value"] < 0])
        keys, firsts = np.unique(_mixed([of_message[rows], of_span[places]]), return_index=True)
        for key, first in zip(keys.tolist(), firsts.tolist(), strict=True):
            if key not in self._seen_spans and spans["address"][places[first]] != ABSENT:
                if len(self._seen_spans) < MAX_REMEMBERED_SPANS:
                    self._seen_spans.add(key)
                yield device_text(targets[rows[first]]), int(messages["unit"][rows[first]]), spans[places[first]]


def _mixed(columns: list[Array]) -> Array:
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        key = (key ^ key >> 29 ^ column) * 0x5851F42D4C957F2D
    return key


def _fit(key: DeviceKey, devices: Array, macs: Array, vlans: Array) -> Array:
    fits = np.ones(len(devices), bool)
    if key.high or key.low:
        fits &= (devices["high"] == key.high) & (devices["low"] == key.low)
    if mac := key.link & MAC_MASK:
        fits &= macs == mac
    if vlan := key.link >> MAC_BITS:
        fits &= vlans == vlan
    return fits
