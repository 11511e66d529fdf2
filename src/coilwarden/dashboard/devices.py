"""The asset list with its map, each device's page, and editing names and limits."""

from __future__ import annotations

import math
from dataclasses import replace

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from coilwarden.assets.inventory import Device, Inventory
from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.base.wording import moment_text, number_text
from coilwarden.dashboard.assets import ORDERS, Assets, assets_of, model_text, role_text
from coilwarden.dashboard.visit import Visit, device_path, download
from coilwarden.report.inventory_tables import commands_first, ordered_links
from coilwarden.report.network_map import GROUPINGS, network_map
from coilwarden.sensor.edited_tags import TagEdit
from coilwarden.sensor.plant_facts import Point
from coilwarden.sensor.store import Store
from coilwarden.tables.writer import csv_bytes
from coilwarden.traffic.commands import ACTION_OF_EFFECT, COMMAND_OF_EFFECT
from coilwarden.traffic.devices import parse_device

DEVICE_ROWS = 100
LINK_ROWS = 600
POINT_ROWS = 100
MAX_TOLD = 10  # of a device's incidents, and of its engineering actions
MAX_MARKED_INCIDENTS = 500
MAX_MARKED_LINKS = 2000
_ENGINEERING = {kind.name for kind in (COMMAND_OF_EFFECT | ACTION_OF_EFFECT).values()}


def _chosen(visit: Visit, assets: Assets) -> Inventory:
    found = assets.found(visit.given("text"), bool(visit.given("new")))
    order = ORDERS[visit.choice("sort", ORDERS, "address")]
    return replace(found, devices=sorted(found.devices, key=order, reverse=bool(visit.given("reverse"))))


def inventory(visit: Visit) -> Response:
    assets = assets_of(visit.store)
    found = _chosen(visit, assets)
    alarms = visit.store.alarmed_pairs(MAX_MARKED_INCIDENTS, MAX_MARKED_LINKS)
    mapped = found
    if len(found.devices) < len(assets.inventory.devices):  # those that were found are drawn with their peers
        own = {device.address for device in found.devices}
        alarms = [pair for pair in alarms if own.intersection(pair)]
        near = own.union(*((link.source, link.target) for link in found.links), *alarms)
        mapped = replace(found, devices=[device for device in assets.inventory.devices if device.address in near])
    grouping = visit.choice("group", GROUPINGS, "network")
    return visit.page(
        "inventory",
        assets=assets,
        found=found,
        devices=visit.paged(found.devices, DEVICE_ROWS),
        links=visit.paged(ordered_links(found.links), LINK_ROWS, "links"),
        permissions=visit.paged(commands_first(found.permissions), DEVICE_ROWS, "requests"),
        drawn_map=network_map(mapped, alarms, grouping),
        grouping=grouping,
        groupings=GROUPINGS,
        sort=visit.choice("sort", ORDERS, "address"),
        role_text=role_text,
        model_text=model_text,
        MAX_MARKED_INCIDENTS=MAX_MARKED_INCIDENTS,
    )


def _exported(device: Device, assets: Assets) -> dict[str, str | None]:
    """Its first columns are those of a tags file."""
    facts = ("name", "role", "vendor", "model", "order_number", "serial_number", "firmware")
    row = {"device": device.address} | {name: getattr(device, name) for name in facts}
    row["hardware_address"] = device.mac
    for name in ("other_addresses", "vlans", "roles", "services"):
        row[name] = ", ".join(map(str, getattr(device, name))) or None
    for name, time_us in (("first_seen", device.first_us), ("last_seen", device.last_us)):
        row[name] = moment_text(time_us) if time_us else None
    row["in_baseline"] = None
    if assets.has_baseline:
        row["in_baseline"] = "no" if assets.is_new(device) else "yes"
    return row


def export(visit: Visit) -> Response:
    assets = assets_of(visit.store)
    rows = [_exported(device, assets) for device in _chosen(visit, assets).devices]
    frame = pl.DataFrame(rows, dict.fromkeys(_exported(Device(""), assets), pl.String))
    return download(csv_bytes(frame), "assets.csv", "text/csv")


def _points(store: Store, address: str) -> list[Point]:
    """With the edits that the sensor has not yet taken up."""
    by_device = msgspec.json.decode(store.fact_text("points") or "{}", type=dict[str, msgspec.Raw])
    points = msgspec.json.decode(by_device.get(address, b"[]"), type=list[Point])
    edits = {edit.place: edit for edit in store.tag_edits() if edit.device == address}
    return [
        replace(point, name=edit.name or point.name, low=edit.low, high=edit.high)
        if (edit := edits.get(point.place))
        else point
        for point in points
    ]


def _place_text(point: Point) -> str:
    return ",".join(map(str, point.place))


def _chosen_point(visit: Visit, points: list[Point]) -> Point | None:
    return next((point for point in points if _place_text(point) == visit.given("point")), None)


def _incidents_elsewhere(store: Store, device: Device, address: str) -> dict[str, int]:
    """How many name each of the device's other addresses. Those of GOOSE, for one, name its MAC."""
    addresses = (device.address, *device.other_addresses, device.mac)
    counts = {other: store.search(most=0, device=other)[1] for other in addresses if other and other != address}
    return {other: count for other, count in counts.items() if count}


def device(visit: Visit) -> Response:
    store = visit.store
    address = visit.request.path_params["address"]
    assets = assets_of(store)
    rows, total = store.search(most=MAX_TOLD, device=address)
    around = assets.around({address})
    points = _points(store, address)
    if address not in assets.by_address and not (total or around.links or points):
        raise HTTPException(404, "No such device has been seen.")
    shown = assets.by_address.get(address, Device(address))
    return visit.page(
        "device",
        address=address,
        device=shown,
        assets=assets,
        rows=rows,
        total=total,
        elsewhere=_incidents_elsewhere(store, shown, address),
        engineering=store.done_to(address, _ENGINEERING, MAX_TOLD),
        links=visit.paged(ordered_links(around.links), DEVICE_ROWS, "links"),
        permissions=visit.paged(commands_first(around.permissions), DEVICE_ROWS, "requests"),
        points=visit.paged(points, POINT_ROWS, "points"),
        edited=_chosen_point(visit, points),
        place_text=_place_text,
        role_text=role_text,
        MAX_TOLD=MAX_TOLD,
    )


def _limit(visit: Visit, name: str) -> float | None:
    if not (text := visit.given(name)):
        return None
    try:
        limit = float(text)
    except ValueError:
        limit = math.nan
    if not math.isfinite(limit):
        raise InputError(f"The {name} limit {text!r} is not a number. Write it like 12.5.")
    return limit


def edit_tag(visit: Visit) -> Response:
    address = visit.request.path_params["address"]
    parse_device(address)  # a tag needs an address
    edit = TagEdit(address, name=visit.given("name") or None)
    detail = f"{address}: {edit.name or 'no name'}"
    if visit.given("point"):
        if not (point := _chosen_point(visit, _points(visit.store, address))):
            raise HTTPException(404, "This device has no such point.")
        edit = replace(edit, place=point.place, low=_limit(visit, "low"), high=_limit(visit, "high"), view=point.view)
        if edit.low is not None and edit.high is not None and edit.low > edit.high:
            raise InputError("The low limit cannot be above the high one.")
        low, high = ("none" if limit is None else number_text(limit) for limit in (edit.low, edit.high))
        detail = f"{point.label} of {detail}, low limit {low}, high limit {high}"
    visit.store.edit_tag(edit)
    visit.record("edited a tag", detail=detail)
    return visit.go_to(device_path(address))
