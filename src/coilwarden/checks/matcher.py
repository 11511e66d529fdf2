"""Which hits an entry of a user's file is about. The allow-list and the user's own rules have the same keys."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, time, timedelta, tzinfo
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from coilwarden.assets.addresses import Place, modbus_places, places_of
from coilwarden.assets.directory import Directory
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError, suggestion
from coilwarden.base.wording import moment, parse_moment_us
from coilwarden.traffic.commands import COMMAND_OF_EFFECT
from coilwarden.traffic.devices import Network
from coilwarden.traffic.records import ABSENT, AREAS, ETHERNET, ICMP, OPERATIONS, SECOND_US, TCP, UDP
from coilwarden.wire.protocols.registry import PROTOCOLS

MAX_ENTRIES = 10_000
KEYS = (
    *("source", "target", "operation", "protocol", "transport", "port", "ethertype", "function", "subfunction"),
    *("unit", "area", "block", "address", "count", "from", "until", "days", "hours", "timezone"),
)
TRANSPORTS = {"tcp": TCP, "udp": UDP, "icmp": ICMP}
_COMMANDS = {kind.name: int(kind) for kind in COMMAND_OF_EFFECT.values()}
_OPERATIONS = {name: code for code, name in enumerate(OPERATIONS)}
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTE_US = 60 * SECOND_US
_DAY_MINUTES = 24 * 60
_NEVER_US = 1 << 62
Entry = TypeVar("Entry")


def texts_of(entry: Mapping[str, Any], key: str) -> list[str]:
    given = entry.get(key, [])
    return [str(each) for each in (given if isinstance(given, list) else [given])]


def codes_of(names: list[str], codes: Mapping[str, int], what: str) -> list[int]:
    for name in names:
        if name.lower() not in codes:
            hint = suggestion(name, list(codes)) or f" Choose from {', '.join(codes)}."
            raise InputError(f"{name!r} is not {what}.{hint}")
    return [int(codes[name.lower()]) for name in names]


def _whole(entry: Mapping[str, Any], key: str) -> int:
    if type(entry[key]) is not int or abs(entry[key]) >= _NEVER_US:
        raise InputError(f"the {key} is a whole number.")
    return entry[key]


class _Schedule:
    def __init__(self, entry: Mapping[str, Any]) -> None:
        self._zone = _zone_of(str(entry.get("timezone", "UTC")))
        self._start_us = parse_moment_us(entry["from"], "from", self._zone) if "from" in entry else -_NEVER_US
        self._until_us = self._end_us(entry["until"]) if "until" in entry else _NEVER_US
        if self._until_us <= self._start_us:
            raise InputError("until must be later than from.")
        days = [next((day for day in _DAYS if day[:3] == name.lower()), name) for name in texts_of(entry, "days")]
        self._days = codes_of(days, {day: at for at, day in enumerate(_DAYS)}, "a day")
        self._minutes = _minutes_of(str(entry["hours"])) if entry.get("hours") else (0, _DAY_MINUTES)

    def _end_us(self, until: Any) -> int:
        """A date alone includes its day."""
        with suppress(ValueError, OverflowError):
            until = date.fromisoformat(str(until).strip()) + timedelta(days=1)
        return parse_moment_us(until, "until", self._zone)

    def _is_open(self, minute: int) -> bool:
        """A window that passes midnight belongs to the day on which it starts."""
        local = moment(minute * _MINUTE_US).astimezone(self._zone)
        first, length = self._minutes
        days_back, into = divmod(local.hour * 60 + local.minute - first, _DAY_MINUTES)
        return into < length and (not self._days or (local.weekday() + days_back) % 7 in self._days)

    def holds(self, times_us: Array) -> Array:
        fits = (times_us >= self._start_us) & (times_us < self._until_us)
        if self._days or self._minutes != (0, _DAY_MINUTES):
            minutes, minute_of = np.unique(times_us // _MINUTE_US, return_inverse=True)
            fits &= np.array([self._is_open(minute) for minute in minutes.tolist()], bool)[minute_of]
        return fits


def _zone_of(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone, such as Europe/Oslo.") from None


def _minutes_of(hours: str) -> tuple[int, int]:
    """The minute of the day at which a window such as 22:00-06:00 starts, and its length."""
    parts = [part.strip().zfill(5).replace("24:00", "00:00") for part in re.split("[-\u2013]", hours)]
    try:
        first, last = map(time.fromisoformat, parts)
    except ValueError:
        raise InputError(f"write hours like 22:00-06:00, not {hours!r}.") from None
    start = first.hour * 60 + first.minute
    end = last.hour * 60 + last.minute
    return start, (end - start) % _DAY_MINUTES or _DAY_MINUTES


class _Points(NamedTuple):
    start: int
    length: int
    place: Place | None = None  # if the address says its area and block
    device: Network | None = None  # with the next, if a tag says where it is
    unit: int = ABSENT

    def hold(self, hits: Array, partly: bool) -> Array:
        stop = self.start + self.length
        first = hits["address"]
        last = first + np.maximum(hits["count"].astype(np.int64) - 1, 0) * hits["step"]
        fits = (last >= self.start) & (first < stop) if partly else (first >= self.start) & (last < stop)
        if self.place:
            fits &= hits["area"] == self.place.area
            if self.place.block:
                fits &= hits["block"] == self.place.block
        if self.device:
            ends = hits["ends"]
            fits &= np.where(hits["from_device"], self.device.holds(ends["source"]), self.device.holds(ends["target"]))
        if self.unit != ABSENT:
            fits &= hits["unit"] == self.unit
        return fits


class Matcher:
    """All of an entry's keys must fit. Its caller reads `own_keys`, and says what its operations mean."""

    def __init__(self, entry: Mapping[str, Any], own_keys: Collection[str], tags: Tags | None = None) -> None:
        known = [*KEYS, *own_keys]
        if unknown := [key for key in entry if key not in known]:
            raise InputError(f"there is no key {unknown[0]!r}.{suggestion(unknown[0], known)}")
        self.sources = [Network(text) for text in texts_of(entry, "source")]
        self.targets = [Network(text) for text in texts_of(entry, "target")]
        self.port = _port_of(entry)
        names = [name.lower() for name in texts_of(entry, "operation")]
        codes_of(names, _OPERATIONS | _COMMANDS, "an operation")
        self.operations = [_OPERATIONS[name] for name in names if name in _OPERATIONS]
        self.commands = [_COMMANDS[name] for name in names if name in _COMMANDS]  # their kinds
        self._transports = _transports_of(entry)
        protocols = {protocol.name: protocol.code for protocol in PROTOCOLS}
        self._fields = {  # of a hit, and the values that fit
            "protocol": codes_of(texts_of(entry, "protocol"), protocols, "a protocol"),
            "area": codes_of(texts_of(entry, "area"), {name: code for code, name in enumerate(AREAS)}, "an area"),
            **{key: [_whole(entry, key)] for key in ("function", "subfunction", "unit", "block") if key in entry},
        }
        self._points = _points_of(entry, self._fields["area"], tags or Tags())
        self._schedule = _Schedule(entry)

    def places(self, hits: Array, partly: bool = False, directory: Directory | None = None) -> Array:
        """Of the hits that fit in all but their operation. With `partly`, one of a hit's points is enough."""
        fits = np.ones(len(hits), bool)
        for networks, end in ((self.sources, "source"), (self.targets, "target")):
            if networks:
                devices = hits["ends"][end]
                if directory and any(network.names_link for network in networks):
                    devices = directory.with_links(devices)
                fits &= np.logical_or.reduce([network.holds(devices) for network in networks])
        at = np.flatnonzero(fits)
        if not len(at):
            return at
        hits = hits[at]
        fits = self._schedule.holds(hits["time_us"])
        for name, wanted in self._fields.items():
            if wanted:
                fits &= np.isin(hits[name], wanted)
        if self._transports:
            fits &= np.isin(hits["ends"]["transport"], self._transports)
        if self.port is not None:
            fits &= hits["ends"]["target_port"] == self.port
        if self._points:
            fits &= np.logical_or.reduce([points.hold(hits, partly) for points in self._points])
        return at[fits]


def _port_of(entry: Mapping[str, Any]) -> int | None:
    """A frame that is not IP has its EtherType for a port."""
    if "ethertype" in entry and entry.keys() & {"port", "transport"}:
        raise InputError("an ethertype is for frames that are not IP, so it goes with no port and no transport.")
    for key in entry.keys() & {"port", "ethertype"}:
        if not 0 <= _whole(entry, key) < 1 << 16:
            raise InputError(f"the {key} is a number from 0 to 65535.")
        return entry[key]
    return None


def _transports_of(entry: Mapping[str, Any]) -> list[int]:
    if "ethertype" in entry:
        return [ETHERNET]
    if type(entry.get("transport")) is int:
        return [entry["transport"]]
    return codes_of(texts_of(entry, "transport"), TRANSPORTS, "a transport")


def _points_of(entry: Mapping[str, Any], areas: list[int], tags: Tags) -> list[_Points]:
    """All that its address can mean. A number with an area is as on the wire, to keep an event's entry exact."""
    if "address" not in entry:
        if "count" in entry:
            raise InputError("a count needs an address.")
        return []
    given = entry["address"]
    count = _whole(entry, "count") if "count" in entry else None
    if not isinstance(given, str):
        on_the_wire = _Points(_whole(entry, "address"), 1 if count is None else count)
        return [on_the_wire, *_at_places([] if areas else modbus_places(str(given)), count)]
    tagged = [
        _Points(
            address, tag.width(area) if count is None else count, Place(area, block, address), Network(device), unit
        )
        for (device, unit, area, block, address), tag in tags.named(given).items()
    ]
    block = _whole(entry, "block") if "block" in entry else 0
    possible: Sequence[int | None] = areas or (None,)
    try:
        return tagged + _at_places([place for area in possible for place in places_of(given, area, block)], count)
    except InputError:
        if not tagged:
            raise
        return tagged


def _at_places(places: list[Place], count: int | None) -> list[_Points]:
    return [_Points(place.address, place.width if count is None else count, place) for place in places]


def read_entries(path: str | Path, header: str, make: Callable[[dict[str, Any], str], Entry]) -> list[Entry]:
    """A TOML file's entries under [[header]]. `make` gets each one's keys, and where it stands in words."""
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from error
    entries = document.pop(header, [])
    if document or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path}: start each entry with a line [[{header}]].")
    if len(entries) > MAX_ENTRIES:
        raise InputError(f"{path} has {len(entries):,} entries; the limit is {MAX_ENTRIES:,}.")
    made = []
    for number, entry in enumerate(entries, 1):
        place = f"{path}, entry {number}"
        try:
            made.append(make({key.lower(): value for key, value in entry.items()}, place))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    return made
