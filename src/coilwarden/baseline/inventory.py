"""A census as an engineer reads it: devices, who talks to whom, who may do what, and each point's range."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from coilwarden.baseline.census import REQUESTS, Census
from coilwarden.baseline.tags import COLUMNS, Tags
from coilwarden.baseline.value_rules import ValueRules
from coilwarden.baseline.views import FLOAT_SWAPPED, SWAPPED_VIEWS, VIEW_TYPES
from coilwarden.records.addresses import address_text, is_group
from coilwarden.records.batch import Array
from coilwarden.records.names import area_name, function_name
from coilwarden.records.services import TITLES, service_name
from coilwarden.records.traffic import ABSENT, AREAS, HOUSEKEEPING, OPERATIONS, SECOND_US, STOP, WRITE
from coilwarden.records.wording import counted, listed, moment_text

RARE_COMMANDS = 20
POINT_PLACE = ["device", "unit", "area", "block", "address"]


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


def _pairs(ends: Array) -> list[tuple[str, str]]:
    return [(address_text(source), address_text(target)) for source, target in ends[["source", "target"]].tolist()]


def take_inventory(census: Census, ports: Array, tags: Tags, with_permissions: bool = True) -> Inventory:
    devices: dict[tuple[int, int], Device] = {}

    def device(address: tuple[int, int], mac: int = 0) -> Device:
        if address not in devices:
            devices[address] = Device(text := address_text(address), tags.devices.get(text))
        if mac and not devices[address].mac:
            devices[address].mac = mac.to_bytes(6).hex(":")
        return devices[address]

    def add(items: list[str], item: str) -> None:
        items += [item] * (item not in items)

    spoken = set()
    for (master, target, *_), protocol in census.tempos[census.tempos["protocol"] > 0][["ends", "protocol"]].tolist():
        add(device(master).roles, f"{TITLES[protocol]} master")
        add(device(target).roles, f"{TITLES[protocol]} device")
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
            links.append(Link(client.address, address_text(target), service, opened, industrial))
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
        zip(_pairs(polls["ends"]), (polls["active_us"] / SECOND_US / (polls["total"] - 1)).tolist(), strict=True)
    )
    grants = census.grants[census.grants["effect"] < STOP]
    found: dict[tuple, Permission] = {}
    spans: dict[tuple, dict[str, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    facts = grants[
        ["span", "requests", "unit", "subfunction", "function", "protocol", "operation", "has_span", "leads"]
    ]
    for pair, row in zip(_pairs(grants["ends"]), facts.tolist(), strict=True):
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
        key = (*pair, TITLES[protocol], None if unit == ABSENT else unit, OPERATIONS[operation])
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
        & (grants["effect"] < STOP)
        & grants["leads"]
    ]
    by_master: dict[str, list[Any]] = defaultdict(list)
    for (master, target), row in zip(_pairs(grants["ends"]), grants[["first_us", "requests"]].tolist(), strict=True):
        by_master[master].append((*row, target))
    totals = {master: sum(requests for _, requests, _ in rows) for master, rows in by_master.items()}
    return [
        f"{master} sent {counted(totals[master], 'write or command', 'writes or commands')} "
        f"to {listed(sorted({row[2] for row in rows}))}, first at {moment_text(min(rows)[0])} UTC"
        for master, rows in sorted(by_master.items(), key=lambda item: totals[item[0]])
        if totals[master] < max(RARE_COMMANDS, max(totals.values()) / 100)
    ]


def point_table(rules: ValueRules) -> pl.DataFrame:
    """A row for each point, in the columns of a tags file and with what was learned beside them."""
    channels, groups = rules.channels, rules.groups
    of, spans = channels["group"], groups["span"][channels["group"]]
    confidence = np.where(channels["direction"] != 0, 0, 1 + channels["sure"])
    rows: dict[str, Any] = {
        "device": pl.Series([device for _, device in _pairs(groups["ends"])], dtype=pl.String).gather(of.copy()),
        "unit": pl.Series(groups["unit"][of]).replace(ABSENT, None),
        "area": pl.Series(AREAS).gather(spans["area"].copy()),
        "block": pl.Series(spans["block"].copy()).replace(0, None),
        "address": spans["address"] + channels["offset"] * spans["step"],
        "type": pl.Series(VIEW_TYPES).gather(channels["coding"].copy()).replace("", None),
        "word_order": pl.Series([None, "little"]).gather((channels["coding"] == FLOAT_SWAPPED).astype(np.int8)),
        "access": pl.Series(["read", "written"]).gather(spans["written"].copy()),
        **{f"seen_{end}": channels[end].astype(np.float32) for end in ("low", "high")},
        "step": pl.Series(channels["step"].astype(np.float32)).replace(0, None),
        "readings": groups["readings"][of],
        "changes": channels["changes"].copy(),
        "range_check": pl.Series(["counter", "note", "alarm"]).gather(confidence),
    }
    merged = (
        pl.col("type", "word_order", "step", "range_check").sort_by("readings").last(),
        pl.col("access").unique().sort().str.join(" and "),
        pl.min("seen_low"),
        pl.max("seen_high"),
        pl.sum("readings", "changes"),
    )
    return pl.DataFrame(rows).group_by(POINT_PLACE).agg(merged).sort(POINT_PLACE).select(list(rows))


def _tagged(points: pl.DataFrame, tags: Tags) -> pl.DataFrame:
    """With what the tags already say, and in their units."""
    places = points.select("device", pl.col("unit").fill_null(ABSENT), "area", pl.col("block").fill_null(0), "address")
    found = [tags.of(device, unit, AREAS.index(area), *rest) for device, unit, area, *rest in places.rows()]
    kinds = {"name": pl.String, "units": pl.String, "low": pl.Float64, "high": pl.Float64, "scale": pl.Float64}
    points = points.with_columns(
        pl.Series(name, [getattr(tag, name) for tag in found], kind) for name, kind in kinds.items()
    )
    types = pl.Series([None if tag.view is None else VIEW_TYPES[tag.view] for tag in found], dtype=pl.String)
    swapped = pl.Series(["little" if tag.view in SWAPPED_VIEWS else None for tag in found], dtype=pl.String)
    return points.with_columns(
        pl.col("seen_low", "seen_high", "step") * pl.col("scale").cast(pl.Float32),
        pl.col("scale").replace(1, None),
        type=pl.coalesce(types, "type"),
        word_order=pl.coalesce(swapped, "word_order"),
    )


def tags_table(inventory: Inventory, rules: ValueRules, tags: Tags) -> pl.DataFrame:
    """A row for each device, then its points: the file to fill in and give back as tags."""
    points = _tagged(point_table(rules), tags) if tags.points else point_table(rules)
    devices = pl.DataFrame(
        [
            (each.address, each.name, each.mac, ", ".join(each.roles) or None, ", ".join(each.services) or None)
            for each in inventory.devices
        ],
        dict.fromkeys(("device", "name", "mac", "roles", "services"), pl.String),
        orient="row",
    )
    order = pl.col("device").replace_strict(devices["device"], range(len(devices)), default=-1)
    table = pl.concat([devices, points], how="diagonal").sort(order, maintain_order=True)
    table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in COLUMNS if name not in table.columns)
    return table.select(*COLUMNS, pl.exclude(list(COLUMNS)))
