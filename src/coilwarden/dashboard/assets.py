"""The store's inventory beside what the baseline knows, under the names that people gave."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from coilwarden.assets.inventory import Device, Inventory, Link
from coilwarden.assets.searching import address_order, matcher
from coilwarden.sensor.plant_facts import Learned
from coilwarden.sensor.store import Store


def role_text(device: Device) -> str:
    return ", ".join(filter(None, (device.role, *device.roles)))


def model_text(device: Device) -> str:
    return " ".join(filter(None, (device.vendor, device.model)))


def _searchable(device: Device) -> str:
    identity = device.mac, device.order_number, device.serial_number, device.firmware, device.description
    texts = device.address, device.name, role_text(device), model_text(device), *identity
    return " ".join(filter(None, (*texts, *device.other_addresses, *device.services)))


def _text_order(text: str | None) -> tuple[bool, str]:
    return not text, (text or "").casefold()


ORDERS: dict[str, Callable[[Device], Any]] = {
    "address": lambda device: address_order(device.address),
    "name": lambda device: _text_order(device.name),
    "role": lambda device: _text_order(role_text(device)),
    "model": lambda device: _text_order(model_text(device)),
    "first": lambda device: -device.first_us,
    "last": lambda device: -device.last_us,
}


class _Known:
    def __init__(self, learned: Learned) -> None:
        self.learned = learned
        self.devices = {device.address for device in learned.inventory.devices}
        self.links = {(link.source, link.target, link.service) for link in learned.inventory.links}


class Assets:
    def __init__(self, inventory: Inventory, known: _Known, names: dict[str, str]) -> None:
        devices = [
            replace(each, name=names[each.address]) if each.address in names else each for each in inventory.devices
        ]
        self.inventory = replace(inventory, devices=devices)
        self.learned = known.learned
        self.has_baseline = bool(known.learned.facts)
        self.names = {device.address: device.name for device in devices if device.name} | names
        self._known = known

    @cached_property
    def by_address(self) -> dict[str, Device]:
        others = {address: device for device in self.inventory.devices for address in device.other_addresses}
        return others | {device.address: device for device in self.inventory.devices}

    def is_new(self, device: Device) -> bool:
        """Whether there is a baseline, and it does not know the device."""
        return self.has_baseline and device.address not in self._known.devices

    def is_new_link(self, link: Link) -> bool:
        return self.has_baseline and (link.source, link.target, link.service) not in self._known.links

    def found(self, search: str, only_new: bool) -> Inventory:
        """With the links and the permissions of those devices."""
        if not search and not only_new:
            return self.inventory
        fits = matcher(search)
        devices = [
            device
            for device in self.inventory.devices
            if (not only_new or self.is_new(device))
            and fits((device.address, *device.other_addresses), _searchable(device))
        ]
        own = {device.address for device in devices}
        return replace(self.around(own), devices=devices)

    def around(self, addresses: set[str]) -> Inventory:
        return Inventory(
            [],
            [each for each in self.inventory.links if each.source in addresses or each.target in addresses],
            [each for each in self.inventory.permissions if each.master in addresses or each.device in addresses],
        )


@lru_cache(1)
def _known(learned: str | None) -> _Known:
    return _Known(msgspec.json.decode(learned or "{}", type=Learned))


@lru_cache(1)
def _assets(inventory: str | None, known: _Known, names: tuple[tuple[str, str], ...]) -> Assets:
    return Assets(msgspec.json.decode(inventory or "{}", type=Inventory), known, dict(names))


def assets_of(store: Store) -> Assets:
    """Decoded again only when the store has changed."""
    names = tuple((edit.device, edit.name) for edit in store.tag_edits() if edit.name and not edit.place)
    return _assets(store.fact_text("inventory"), _known(store.fact_text("learned")), names)
