"""A census as an engineer reads it: devices, who talks to whom, who may do what, and each point's range."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from coilwarden.assets.census import ANSWERS, REQUESTS, Census
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.base.wording import counted, listed, moment_text
from coilwarden.traffic.commands import IS_DANGEROUS
from coilwarden.traffic.devices import MAC_MASK, DeviceKey, device_text, is_group, mac_text
from coilwarden.traffic.names import area_name, points_name
from coilwarden.traffic.records import (
    ABSENT,
    ETHERNET,
    HOUSEKEEPING,
    NAMED_POINT,
    OPERATIONS,
    SECOND_US,
    TIME_SYNC,
    WRITE,
)
from coilwarden.wire.protocols.registry import function_name, protocol_title
from coilwarden.wire.services import assumed_protocol, service_name

RARE_COMMANDS = 20
_PART_ROWS = 4096


@dataclass(slots=True)
class Device:
    address: str
    name: str | None = None
    mac: str | None = None
    roles: list[str] = field(default_factory=list)
    services: list[str] = field(default_factory=list)  # that it offers
    undecoded: list[str] = field(default_factory=list)  # industrial ones in which no message was read
    role: str | None = None  # such as controller or router
    other_addresses: list[str] = field(default_factory=list)
    vlans: list[int] = field(default_factory=list)
    router: str | None = None  # the MAC address that it lies behind
    vendor: str | None = None
    model: str | None = None
    order_number: str | None = None
    serial_number: str | None = None
    firmware: str | None = None
    description: str | None = None
    first_us: int = 0
    last_us: int = 0


@dataclass(frozen=True, slots=True)
class Link:
    source: str
    target: str
    service: str
    connections: int
    industrial: bool


@dataclass(slots=True)
class Permission:
    master: str
    device: str
    protocol: str
    unit: int | None
    operation: str
    functions: list[str]
    points: str
    requests: int
    every_s: float | None  # between the master's messages to the device


@dataclass(frozen=True)
class Inventory:
    devices: list[Device] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    permissions: list[Permission] = field(default_factory=list)


def pair_texts(ends: Array) -> list[tuple[str, str]]:
    return [(device_text(source), device_text(target)) for source, target in ends[["source", "target"]].tolist()]


def _add_once(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)


class Roster:
    """The devices and links of a census. The devices are under their keys, and in no order."""

    def __init__(self, census: Census, ports: Array, tags: Tags) -> None:
        self.devices: dict[DeviceKey, Device] = {}
        self.links: list[Link] = []
        self._tags = tags
        self._spoken: set[tuple[DeviceKey, DeviceKey]] = set()  # pairs between which a message was decoded
        self._protocol_on: dict[tuple[DeviceKey, int], int] = {}  # by device and port
        self._add_polls(census.timings[census.timings["protocol"] > 0])
        self._add_connections(census.links, ports)

    def device(self, key: DeviceKey, mac: int = 0) -> Device:
        device = self.devices.get(key)
        if device is None:
            text = device_text(key)
            device = self.devices[key] = Device(text, self._tags.devices.get(text))
        if mac and not device.mac:
            device.mac = mac_text(mac)
        return device

    def _add_polls(self, polls: Array) -> None:
        for (master, target, _, port, transport), protocol, of in polls[["ends", "protocol", "of"]].tolist():
            title = protocol_title(protocol)
            is_frame = transport == ETHERNET
            self._spoken.update(((master, target), (target, master)))
            self._protocol_on[target, port] = protocol
            is_to_group = is_group(*master)
            if not is_to_group:
                _add_once(self.device(master, master[2] & MAC_MASK).roles, f"{title} master")
            if not is_group(*target):
                role = "publisher" if is_frame and is_to_group else "device"
                _add_once(self.device(target, target[2] & MAC_MASK).roles, f"{title} {role}")
            if is_frame and of in (REQUESTS, ANSWERS):  # frames make no connections, so the census has no link for them
                sender, receiver = (master, target) if of == REQUESTS else (target, master)
                self.links.append(Link(device_text(sender), device_text(receiver), title, 0, True))

    def _add_connections(self, links: Array, ports: Array) -> None:
        @cache
        def service_on(transport: int, port: int, protocol: int | None) -> tuple[str, bool]:
            return service_name(transport, port, protocol or assumed_protocol(ports, port)), bool(ports[port])

        columns = ["ends", "source_mac", "target_mac", "opened", "established"]
        for ends, source_mac, target_mac, opened, established in links[columns].tolist():
            source, target, _, port, transport = ends
            client = self.device(source, source_mac)
            if not established and not is_group(*target):
                continue
            service, industrial = service_on(transport, port, self._protocol_on.get((target, port)))
            self.links.append(Link(client.address, device_text(target), service, opened, industrial))
            if not established:
                continue
            server = self.device(target, target_mac)
            _add_once(server.services, service)
            if industrial and (source, target) not in self._spoken:
                _add_once(server.undecoded, service)
                _add_once(server.roles, "industrial device")
                _add_once(client.roles, "industrial client")


def take_inventory(census: Census, ports: Array, tags: Tags) -> Inventory:
    """By address, where `list_assets` goes by machine."""
    roster = Roster(census, ports, tags)
    keys = sorted(roster.devices, key=lambda key: (key[0] != 0, key))
    return Inventory([roster.devices[key] for key in keys], roster.links, permissions_of(census))


def joined(inventories: list[Inventory]) -> Inventory:
    """Of several sensors. A device that more than one sees is listed as the first saw it."""
    devices = {device.address: device for each in reversed(inventories) for device in each.devices}
    links = [link for each in inventories for link in each.links]
    return Inventory(
        list(devices.values()), links, [permission for each in inventories for permission in each.permissions]
    )


def _ranges(spans: list[tuple[int, int]]) -> str:
    merged: list[list[int]] = []
    for first, end in sorted(spans):
        if merged and first <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([first, end])
    return ", ".join(f"{first}-{end - 1}" if end > first + 1 else str(first) for first, end in merged)


def _request_rows(requests: Array) -> Iterator[tuple]:
    """Of those that are not dangerous. A part at a time, since a row takes a kilobyte in Python."""
    for start in range(0, len(requests), _PART_ROWS):
        part = requests[start : start + _PART_ROWS]
        part = part.compress(~IS_DANGEROUS[part["effect"]])
        yield from zip(
            pair_texts(part["ends"]),
            part[["protocol", "unit", "operation", "function", "subfunction"]].tolist(),
            np.where(part["leads"], part["requests"], 0).tolist(),
            part["has_span"].tolist(),
            part["span"][["area", "block", "address", "count", "step"]].tolist(),
            strict=True,
        )


def permissions_of(census: Census) -> list[Permission]:
    polls = census.timings[(census.timings["of"] == REQUESTS) & (census.timings["total"] > 2)]
    intervals_s = polls["active_us"] / SECOND_US / (polls["total"] - 1)
    every_s = dict(zip(pair_texts(polls["ends"]), intervals_s.tolist(), strict=True))
    found: dict[tuple, Permission] = {}
    ranges: dict[tuple, dict[str, list[tuple[int, int]]]] = defaultdict(dict)
    names: dict[tuple, set[str]] = defaultdict(set)
    name_of_function, name_of_area = cache(function_name), cache(area_name)
    for pair, (protocol, unit, operation, function, subfunction), times, has_span, span in _request_rows(
        census.requests
    ):
        master, device = pair
        key = master, device, protocol_title(protocol), None if unit == ABSENT else unit, OPERATIONS[operation]
        if key not in found:
            found[key] = Permission(*key, [], "", 0, every_s.get(pair))
        _add_once(found[key].functions, name_of_function(protocol, function, subfunction))
        found[key].requests += times
        area, block, address, count, step = span
        if has_span and area == NAMED_POINT:
            names[key].add(points_name(*span))
        elif has_span:
            own = ranges[key].setdefault(name_of_area(area, block), [])
            if address != ABSENT:
                own.append((address, address + count * step))
    for key, permission in found.items():
        numbered = [f"{area} {_ranges(own)}".strip() for area, own in ranges.pop(key, {}).items()]
        permission.points = "; ".join([*numbered, *sorted(names.pop(key, ()))])
        permission.functions.sort()
    return sorted(found.values(), key=lambda each: (each.master, each.device, each.unit or 0, each.operation))


def rare_commands(census: Census) -> Array:
    """Which requests are the commands of masters that gave few. An intruder during learning would be among them."""
    effects = census.requests["effect"]
    is_rare = (census.requests["operation"] >= WRITE) & ~np.isin(effects, (HOUSEKEEPING, TIME_SYNC))
    is_rare &= ~IS_DANGEROUS[effects]
    commands = census.requests.compress(is_rare)
    masters = np.unique(commands["ends"]["source"], return_inverse=True)[1]
    totals = np.bincount(masters, commands["requests"] * commands["leads"])
    is_rare[is_rare] = totals[masters] < max(RARE_COMMANDS, totals.max(initial=0) / 100)
    return is_rare


def rare_writers(census: Census) -> list[str]:
    commands = census.requests[rare_commands(census) & census.requests["leads"]]
    totals: Counter[str] = Counter()
    targets: dict[str, set[str]] = defaultdict(set)
    starts_us: dict[str, int] = {}
    rows = zip(pair_texts(commands["ends"]), commands[["first_us", "requests"]].tolist(), strict=True)
    for (master, target), (first_us, times) in rows:
        totals[master] += times
        targets[master].add(target)
        starts_us[master] = min(first_us, starts_us.get(master, first_us))
    return [
        f"{master} sent {counted(totals[master], 'write or command', 'writes or commands')} "
        f"to {listed(sorted(targets[master]))}, first at {moment_text(starts_us[master])} UTC"
        for master in sorted(totals, key=totals.__getitem__)
    ]
