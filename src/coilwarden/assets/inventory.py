"""A census as an engineer reads it: devices, who talks to whom, who may do what, and each point's range."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from coilwarden.assets.census import REQUESTS, Census
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.base.wording import counted, listed, moment_text
from coilwarden.traffic.commands import IS_DANGEROUS
from coilwarden.traffic.devices import DeviceKey, device_text, is_group, mac_text
from coilwarden.traffic.names import area_name
from coilwarden.traffic.records import ABSENT, HOUSEKEEPING, OPERATIONS, SECOND_US, WRITE
from coilwarden.wire.protocols.registry import function_name, protocol_title
from coilwarden.wire.services import service_name

RARE_COMMANDS = 20


@dataclass
class Device:
    address: str
    name: str | None = None
    mac: str | None = None
    roles: list[str] = field(default_factory=list)
    services: list[str] = field(default_factory=list)  # that it offers
    undecoded: list[str] = field(default_factory=list)  # industrial ones in which no message was read


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    service: str
    connections: int
    industrial: bool


@dataclass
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


def take_inventory(census: Census, ports: Array, tags: Tags, with_permissions: bool = True) -> Inventory:
    devices: dict[DeviceKey, Device] = {}

    def device(address: DeviceKey, mac: int = 0) -> Device:
        if address not in devices:
            devices[address] = Device(text := device_text(address), tags.devices.get(text))
        if mac and not devices[address].mac:
            devices[address].mac = mac_text(mac)
        return devices[address]

    def add(items: list[str], item: str) -> None:
        items += [item] * (item not in items)

    spoken = set()
    for (master, target, *_), protocol in census.tempos[census.tempos["protocol"] > 0][["ends", "protocol"]].tolist():
        add(device(master).roles, f"{protocol_title(protocol)} master")
        add(device(target).roles, f"{protocol_title(protocol)} device")
        spoken |= {(master, target), (target, master)}
    links = []
    for (
        source,
        target,
        _,
        port,
        transport,
    ), _, _, source_mac, target_mac, opened, established in census.links.tolist():
        client, service, industrial = (
            device(source, source_mac),
            service_name(transport, port, ports[port]),
            bool(ports[port]),
        )
        if established:
            add(device(target, target_mac).services, service)
            if industrial and (source, target) not in spoken:
                add(devices[target].undecoded, service)
                add(devices[target].roles, "industrial device")
                add(client.roles, "industrial client")
        if established or is_group(*target):
            links.append(Link(client.address, device_text(target), service, opened, industrial))
    ordered = [devices[address] for address in sorted(devices, key=lambda address: (address[0] != 0, address))]
    return Inventory(ordered, links, _permissions(census) if with_permissions else [])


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


def _permissions(census: Census) -> list[Permission]:
    polls = census.tempos[(census.tempos["of"] == REQUESTS) & (census.tempos["total"] > 2)]
    every_s = dict(
        zip(pair_texts(polls["ends"]), (polls["active_us"] / SECOND_US / (polls["total"] - 1)).tolist(), strict=True)
    )
    grants = census.grants[~IS_DANGEROUS[census.grants["effect"]]]
    found: dict[tuple, Permission] = {}
    spans: dict[tuple, dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    facts = grants[
        ["span", "requests", "unit", "subfunction", "function", "protocol", "operation", "has_span", "leads"]
    ]
    for pair, row in zip(pair_texts(grants["ends"]), facts.tolist(), strict=True):
        (
            (address, block, count, _, area, step, _),
            requests,
            unit,
            subfunction,
            function,
            protocol,
            operation,
            has_span,
            leads,
        ) = row
        key = (*pair, protocol_title(protocol), None if unit == ABSENT else unit, OPERATIONS[operation])
        permission = found.setdefault(key, Permission(*key, [], "", 0, every_s.get(pair)))
        permission.functions = sorted({*permission.functions, function_name(protocol, function, subfunction)})
        permission.requests += requests * leads
        if has_span:
            spans[key][area_name(area, block)] += [(address, address + count * step)] * (address != ABSENT)
    for key, areas in spans.items():
        found[key].points = "; ".join(f"{area} {_ranges(own)}".strip() for area, own in areas.items())
    return sorted(found.values(), key=lambda each: (each.master, each.device, each.unit or 0, each.operation))


def rare_writers(census: Census) -> list[str]:
    """Masters that gave few commands. An intruder during learning would be among them."""
    grants = census.grants
    grants = grants[
        (grants["operation"] >= WRITE)
        & (grants["effect"] != HOUSEKEEPING)
        & ~IS_DANGEROUS[grants["effect"]]
        & grants["leads"]
    ]
    by_master: dict[str, list[Any]] = defaultdict(list)
    commands = grants[["first_us", "requests"]].tolist()
    for (master, target), row in zip(pair_texts(grants["ends"]), commands, strict=True):
        by_master[master].append((*row, target))
    totals = {master: sum(requests for _, requests, _ in rows) for master, rows in by_master.items()}
    return [
        f"{master} sent {counted(totals[master], 'write or command', 'writes or commands')} "
        f"to {listed(sorted({row[2] for row in rows}))}, first at {moment_text(min(rows)[0])} UTC"
        for master, rows in sorted(by_master.items(), key=lambda item: totals[item[0]])
        if totals[master] < max(RARE_COMMANDS, max(totals.values()) / 100)
    ]
