"""Where things go in the map of who talks to whom: clients on the left and servers on the right, in groups."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from coilwarden.assets.inventory import Device, Inventory
from coilwarden.assets.searching import address_order, network_of
from coilwarden.incidents.incident import Incident
from coilwarden.report.drawings import WIDTH

MAX_DETAILED_DEVICES = 30  # with more, devices are small, and only an incident's links are drawn one by one
MAX_MAPPED_DEVICES = 500
MAX_ALARMED_DEVICES = 5000  # those of incidents are drawn even past the usual limit
GROUPINGS: dict[str, Callable[[Device], str]] = {
    "network": lambda device: network_of(device.address) or "No IP address",
    "role": lambda device: device.role or next(iter(device.roles), "host"),
}
_SMALL_TILES_ACROSS = 7
_PADDING = 8
_GAP = 4
_HEADING_HEIGHT = 26
_STYLES = ("other", "industrial", "alarm")  # later ones are drawn on top

Alarm = tuple[str | None, str | None]  # a source and a target
Pair = tuple[str, str]


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int
    is_client: bool

    @property
    def anchor(self) -> tuple[int, int]:
        """The middle of the side that faces the other column."""
        return self.x + self.width if self.is_client else self.x, self.y + self.height // 2


@dataclass
class NetworkMap:
    is_detailed: bool
    left_out: int
    alarmed_left_out: int
    height: int = 0
    groups: list[tuple[Box, str, int]] = field(default_factory=list)  # with a name and a number of devices
    nodes: list[tuple[Box, Device, str]] = field(default_factory=list)  # with a style
    edges: list[tuple[str, str, str]] = field(default_factory=list)  # style, path, title


def alarms_of(incidents: Iterable[Incident]) -> list[Alarm]:
    return list(
        dict.fromkeys((event.source, event.target) for each in incidents for event in each.events if event.is_alert)
    )


def _styled_links(inventory: Inventory, alarms: list[Alarm]) -> dict[Pair, str]:
    links: dict[Pair, str] = {}
    for link in inventory.links:
        if link.industrial:
            links[link.source, link.target] = "industrial"
        else:
            links.setdefault((link.source, link.target), "other")
    for source, target in alarms:
        if source and target:
            is_reversed = (target, source) in links and (source, target) not in links
            links[(target, source) if is_reversed else (source, target)] = "alarm"
    return links


def _curve(start: Box, end: Box) -> str:
    x1, y1 = start.anchor
    x2, y2 = end.anchor
    bend = (x1 + x2) // 2
    if start.is_client == end.is_client:
        bend = max(x1, x2) + 90 if start.is_client else min(x1, x2) - 90
    return f"M{x1},{y1}C{bend},{y1} {bend},{y2} {x2},{y2}"


class _Layout:
    def __init__(self, drawn: NetworkMap, grouping: str, styles: dict[str, str]) -> None:
        self._drawn = drawn
        self._group_of = GROUPINGS[grouping]
        self._styles = styles
        self._tile_width, self._tile_height = (270, 40) if drawn.is_detailed else (108, 20)
        self.tiles: dict[str, Box] = {}
        self.groups: dict[str, tuple[Box, str]] = {}  # by device

    def add_column(self, devices: list[Device], across: int, is_client: bool) -> None:
        groups = defaultdict(list)
        for device in sorted(devices, key=lambda device: address_order(device.address)):
            groups[self._group_of(device)].append(device)
        x_pitch = self._tile_width + _GAP
        y_pitch = self._tile_height + _GAP
        width = across * x_pitch - _GAP + 2 * _PADDING
        x = 1 if is_client else WIDTH - width - 1
        y = 1
        for name, members in groups.items():
            group = Box(x, y, width, _HEADING_HEIGHT + math.ceil(len(members) / across) * y_pitch + _GAP, is_client)
            self._drawn.groups.append((group, name, len(members)))
            for at, device in enumerate(members):
                row, column = divmod(at, across)
                corner = x + _PADDING + column * x_pitch, y + _HEADING_HEIGHT + row * y_pitch
                tile = Box(*corner, self._tile_width, self._tile_height, is_client)
                self._drawn.nodes.append((tile, device, self._styles.get(device.address, "")))
                self.tiles[device.address] = tile
                self.groups[device.address] = group, name
            y += group.height + _PADDING
        self._drawn.height = max(self._drawn.height, y)

    def add_edges(self, links: dict[Pair, str]) -> None:
        edges = {}
        for (source, target), style in links.items():
            if source not in self.tiles or target not in self.tiles:
                continue
            if self._drawn.is_detailed or style == "alarm":
                edges[style, self.tiles[source], self.tiles[target]] = source, target
            else:
                start, start_name = self.groups[source]
                end, end_name = self.groups[target]
                edges[style, start, end] = start_name, end_name
        for (style, start, end), names in sorted(edges.items(), key=lambda edge: _STYLES.index(edge[0][0])):
            if start != end:
                self._drawn.edges.append((style, _curve(start, end), " to ".join(names)))


def network_map(inventory: Inventory, alarms: list[Alarm], grouping: str = "network") -> NetworkMap | None:
    styles = {target: "attacked" for _, target in alarms if target}
    styles |= {source: "alarm" for source, _ in alarms if source}
    devices = {device.address: device for device in inventory.devices}
    devices |= {address: Device(address) for address in styles if address not in devices}
    if not devices:
        return None
    links = _styled_links(inventory, alarms)
    as_client = Counter(source for source, _ in links)
    as_server = Counter(target for _, target in links)

    def importance(address: str) -> tuple[bool, bool, bool, int]:
        links = as_client.get(address, 0) + as_server.get(address, 0)
        return styles.get(address) == "alarm", address in styles, bool(devices[address].roles), links

    room = max(MAX_MAPPED_DEVICES, min(len(styles), MAX_ALARMED_DEVICES))
    shown = [devices[address] for address in sorted(devices, key=importance, reverse=True)[:room]]
    clients = [each for each in shown if as_client[each.address] > as_server[each.address]]
    servers = [each for each in shown if as_client[each.address] <= as_server[each.address]]
    drawn = NetworkMap(len(shown) <= MAX_DETAILED_DEVICES, len(devices) - len(shown), max(0, len(styles) - room))
    clients_across = servers_across = 1
    if not drawn.is_detailed:
        clients_across = min(max(2, round(_SMALL_TILES_ACROSS * len(clients) / len(shown))), _SMALL_TILES_ACROSS - 2)
        servers_across = _SMALL_TILES_ACROSS - clients_across
    layout = _Layout(drawn, grouping, styles)
    layout.add_column(clients, clients_across, is_client=True)
    layout.add_column(servers, servers_across, is_client=False)
    layout.add_edges(links)
    return drawn
