"""The inventory's devices as an auditor wants them: one row for each machine, with what it is and when it was seen."""

from __future__ import annotations

from bisect import insort

from coilwarden.assets.census import Census
from coilwarden.assets.directory import Directory, Machine, Use, is_address
from coilwarden.assets.identities import Identities
from coilwarden.assets.inventory import Device, Inventory, Roster, permissions_of
from coilwarden.assets.tags import Tags
from coilwarden.assets.vendors import vendor_of
from coilwarden.base.arrays import Array
from coilwarden.base.lazy import pl
from coilwarden.base.wording import moment_text
from coilwarden.traffic import records
from coilwarden.traffic.devices import MAC_MASK, DeviceKey, device_text, mac_text
from coilwarden.traffic.records import PROGRAM

_FIELDS = {
    records.NAME: "name",
    records.VENDOR: "vendor",
    records.MODEL: "model",
    records.ORDER_NUMBER: "order_number",
    records.SERIAL_NUMBER: "serial_number",
    records.FIRMWARE: "firmware",
    records.DESCRIPTION: "description",
}
_COLUMNS = (
    *("device", "name", "mac", "roles", "services", "role", "other_addresses", "vlans", "router", "vendor", "model"),
    *("order_number", "serial_number", "firmware", "says", "first_seen", "last_seen"),
)
_FIELD_OF_COLUMN = {"device": "address", "says": "description", "first_seen": "first_us", "last_seen": "last_us"}


def _role(device: Device, machine: Machine | None, is_programmer: bool) -> str | None:
    if is_programmer:
        return "engineering station"
    if any(role.endswith((" device", " publisher")) for role in device.roles):
        return "controller"
    if device.roles:
        return "HMI or server"
    if machine and machine.is_router:
        return "router"
    return "DHCP server" if machine and machine.serves_dhcp else None


def _seen(device: Device, first_us: int, last_us: int) -> None:
    device.first_us = min(device.first_us or first_us, first_us)
    device.last_us = max(device.last_us, last_us)


class _Lister:
    def __init__(self, roster: Roster, directory: Directory) -> None:
        self._directory = directory
        self._device = roster.device
        self.devices = roster.devices
        self.keys_of: dict[DeviceKey, list[DeviceKey]] = {}  # the further keys of a device's machine
        self.machine_of: dict[DeviceKey, Machine] = {}

    def add_remote(self, use: Use) -> None:
        device = self._device(use.address)
        device.mac, device.router = None, mac_text(use.machine.mac)
        _seen(device, use.first_us, use.last_us)

    def add_machine(self, machine: Machine) -> None:
        """Its addresses are one row. A further one that has a role keeps its own, as a gateway's devices must."""
        held = [use for use in machine.own.values() if self._directory.holder_of(use.address) is use]
        by_mac = DeviceKey(link=machine.mac)
        keys = [use.address for use in sorted(held, key=lambda use: (use.has_left, bool(use.address[0])))] or [by_mac]
        with_roles = dict.fromkeys(key for key in keys if key in self.devices and self.devices[key].roles)
        main = next(iter(with_roles or keys))
        device = self._device(main)
        further = [key for key in (*keys, by_mac) if key != main and key not in with_roles]
        for merged in filter(None, (self.devices.pop(key, None) for key in further)):
            device.services = list(dict.fromkeys([*device.services, *merged.services]))
            device.roles = list(dict.fromkeys([*device.roles, *merged.roles]))
        device.other_addresses = [device_text(key) for key in further if key != by_mac]
        self.keys_of[main] = further
        _seen(device, machine.first_us, machine.last_us)
        mac = mac_text(machine.mac)
        for key in (main, *with_roles):
            self.machine_of[key] = machine
            self.devices[key].mac = mac
        for use in held:
            own = self.devices.get(use.address, device)
            if use.vlan and use.vlan not in own.vlans:
                insort(own.vlans, use.vlan)
            _seen(own, use.first_us, use.last_us)


def list_assets(census: Census, identities: Identities, ports: Array, tags: Tags, in_detail: bool = True) -> Inventory:
    """The detail is the permissions, and the vendors, whose list takes a tenth of a second to load."""
    roster = Roster(census, ports, tags)
    directory = Directory(identities)
    lister = _Lister(roster, directory)
    for holder in filter(None, map(directory.holder_of, directory.uses)):
        if not holder.is_local:
            lister.add_remote(holder)
    for machine in directory.machines.values():
        lister.add_machine(machine)
    programmers = set(census.requests["ends"]["source"][census.requests["operation"] == PROGRAM].tolist())
    for key, device in lister.devices.items():
        if device.roles and key[2] & MAC_MASK:  # it speaks only GOOSE or PROFINET, and so uses no address
            lister.machine_of.setdefault(key, Machine(key[2] & MAC_MASK, 0, 0))
    devices = {key: device for key, device in lister.devices.items() if is_address(key) or key in lister.machine_of}
    for key, device in devices.items():
        own_machine, keys = lister.machine_of.get(key), [key, *lister.keys_of.get(key, ())]
        for about, text in directory.attributes_of(keys).items():
            setattr(device, _FIELDS[about], text)
        if tags.devices:
            names = (tags.devices.get(device_text(each)) for each in keys)
            device.name = next(filter(None, names), device.name)
        device.role = _role(device, own_machine, key in programmers)
        if in_detail and own_machine and not device.vendor:
            device.vendor = vendor_of(own_machine.mac)
    order = sorted(devices, key=lambda key: (not key[1], key[0] != 0, key))
    return Inventory([devices[key] for key in order], roster.links, permissions_of(census) if in_detail else [])


def _cell(device: Device, column: str) -> str | None:
    value = getattr(device, _FIELD_OF_COLUMN.get(column, column))
    if not value:
        return None
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return moment_text(value) if isinstance(value, int) else value


def device_table(devices: list[Device]) -> pl.DataFrame:
    rows = [[_cell(device, column) for column in _COLUMNS] for device in devices]
    return pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
