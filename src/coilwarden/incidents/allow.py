"""The allow-list: expected behaviour that raises no incident. What it silences is counted."""

from __future__ import annotations

import re
import tomllib
from collections import Counter
from dataclasses import dataclass, fields
from datetime import time
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import tomli_w

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError, suggestion
from coilwarden.base.wording import moment, parse_moment_us
from coilwarden.checks.sensor import TEST
from coilwarden.incidents.kinds import KINDS, by_signature
from coilwarden.traffic.devices import Network
from coilwarden.traffic.kinds import Topic
from coilwarden.traffic.records import AREAS, OPERATIONS, OTHER, SECOND_US

MAX_ENTRIES = 10_000
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MINUTE_US, _DAY_MINUTES = 60 * SECOND_US, 24 * 60
DANGEROUS = tuple(name for name, kind in KINDS.items() if kind.topic is Topic.COMMAND)
_IS_REQUEST = by_signature(lambda kind: kind.topic is Topic.REQUEST)
_IS_CONNECTION = by_signature(lambda kind: kind.topic is Topic.CONNECTION)
_LISTS = ("source", "target", "operation", "finding", "days")


@dataclass(frozen=True)
class _Entry:
    """As it is written."""

    reason: str
    source: list[str]
    target: list[str]
    operation: list[str]
    finding: list[str]
    days: list[str]
    port: int | None = None
    area: str | None = None
    address: int | None = None
    start: Any = None
    until: Any = None
    hours: str | None = None
    timezone: str = "UTC"


def _codes(names: list[str], known: tuple[str, ...], what: str) -> list[int]:
    for name in names:
        if name.lower() not in known:
            raise InputError(
                f"{name!r} is not {what}.{suggestion(name, known) or ' Choose from ' + ', '.join(known) + '.'}"
            )
    return [known.index(name.lower()) for name in names]


class Allowance:
    def __init__(self, given: dict[str, Any]) -> None:
        given = {"start" if key == "from" else key: value for key, value in given.items()}
        known = ["from", *(field.name for field in fields(_Entry))]
        if unknown := [key for key in given if key not in known]:
            raise InputError(f"there is no key {unknown[0]!r}.{suggestion(unknown[0], known)}")
        if not str(given.get("reason", "")).strip():
            raise InputError("it needs a reason.")
        for key in _LISTS:
            given[key] = list(map(str, each if isinstance(each := given.get(key, []), list) else [each]))
        entry = _Entry(**given)
        if not (entry.source or entry.target or entry.finding):
            raise InputError("it needs a source, a target or a finding.")
        if any(each is not None and not isinstance(each, int) for each in (entry.port, entry.address)):
            raise InputError("the port and the address are whole numbers.")
        self._entry, self.reason = entry, str(entry.reason)
        self._sources, self._targets = [*map(Network, entry.source)], [*map(Network, entry.target)]
        _codes(entry.finding, tuple(KINDS), "a finding")
        self._kinds = [KINDS[name.lower()] for name in entry.finding]
        _codes(entry.operation, OPERATIONS + DANGEROUS, "an operation")
        names = [name.lower() for name in entry.operation]
        self._operations = [OPERATIONS.index(name) for name in names if name in OPERATIONS]
        self._commands = [KINDS[name] for name in names if name in DANGEROUS]
        self._area = _codes([str(entry.area)], AREAS, "an area")[0] if entry.area else None
        self._days = _codes(
            [next((day for day in _DAYS if day[:3] == name.lower()), name) for name in entry.days], _DAYS, "a day"
        )
        try:
            self._zone = ZoneInfo(str(entry.timezone)) if entry.timezone != "UTC" else moment(0).tzinfo
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InputError(f"{entry.timezone!r} is not a time zone, such as Europe/Oslo.") from None
        self._start_us, self._until_us = self._moment_us(entry.start, 0), self._moment_us(entry.until, 1 << 62)
        self._minutes = _minutes_of(str(entry.hours)) if entry.hours else (0, _DAY_MINUTES)

    def _moment_us(self, given: Any, default: int) -> int:
        return default if given is None else parse_moment_us(given, "from or until", self._zone)

    def _is_open(self, minute: int) -> bool:
        """A window that passes midnight belongs to the day on which it starts."""
        local = moment(minute * _MINUTE_US).astimezone(self._zone)
        first, length = self._minutes
        days_back, into = divmod(local.hour * 60 + local.minute - first, _DAY_MINUTES)
        return into < length and (not self._days or (local.weekday() + days_back) % 7 in self._days)

    def covers(self, hits: Array) -> Array:
        """The places of the hits that it silences."""
        entry, ends = self._entry, hits["ends"]
        fits = (hits["time_us"] >= self._start_us) & (hits["time_us"] < self._until_us)
        for networks, end in ((self._sources, "source"), (self._targets, "target")):
            if networks:
                fits &= np.logical_or.reduce([network.holds(ends[end]) for network in networks])
        at = np.flatnonzero(fits)
        if not len(at):
            return at
        hits, kind = hits[at], hits["kind"][at]
        fits = np.isin(kind, self._kinds) if self._kinds else kind != TEST
        if entry.operation:
            # Whoever may do a thing may also connect, and set up a session, to do it.
            is_request = _IS_REQUEST[kind]
            prepares = (_IS_CONNECTION[kind] & (hits["protocol"] > 0)) | (is_request & (hits["operation"] == OTHER))
            fits &= (
                prepares | np.isin(kind, self._commands) | (is_request & np.isin(hits["operation"], self._operations))
            )
        for wanted, own in (
            (entry.port, hits["ends"]["target_port"]),
            (self._area, hits["area"]),
            (entry.address, hits["address"]),
        ):
            fits &= wanted is None or own == wanted
        if self._days or entry.hours:
            minutes, minute_of = np.unique(hits["time_us"] // _MINUTE_US, return_inverse=True)
            fits &= np.array([self._is_open(minute) for minute in minutes.tolist()])[minute_of]
        return at[fits]


def _minutes_of(hours: str) -> tuple[int, int]:
    """The minute of the day at which a window such as 22:00-06:00 starts, and its length."""
    try:
        first, last = (
            time.fromisoformat(part.strip().zfill(5).replace("24:00", "00:00")) for part in re.split("[-\u2013]", hours)
        )
    except ValueError:
        raise InputError(f"write hours like 22:00-06:00, not {hours!r}.") from None
    start, end = first.hour * 60 + first.minute, last.hour * 60 + last.minute
    return start, (end - start) % _DAY_MINUTES or _DAY_MINUTES


def read_allowances(path: str | Path | None) -> list[Allowance]:
    if path is None:
        return []
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from error
    entries = document.pop("allow", [])
    if document or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path}: start each entry with a line [[allow]].")
    if len(entries) > MAX_ENTRIES:
        raise InputError(f"{path} has {len(entries):,} entries; the limit is {MAX_ENTRIES:,}.")
    allowances = []
    for number, entry in enumerate(entries, 1):
        try:
            allowances.append(Allowance({key.lower(): value for key, value in entry.items()}))
        except InputError as error:
            raise InputError(f"{path}, entry {number}: {error}") from None
    return allowances


def as_toml(entries: list[dict[str, Any]]) -> str:
    """With a header for each entry, so that the text can be pasted at the end of a file."""
    return "\n".join(f"[[allow]]\n{tomli_w.dumps(entry)}" for entry in entries)


class AllowList:
    def __init__(self, allowances: list[Allowance]) -> None:
        self.allowances = allowances
        self.silenced: Counter[str] = Counter()  # by reason

    def sift(self, hits: Array) -> Array:
        for allowance in self.allowances:
            if len(hits) and len(covered := allowance.covers(hits)):
                self.silenced[allowance.reason] += int(hits["weight"][covered].clip(0).sum())
                hits = np.delete(hits, covered)
        return hits
