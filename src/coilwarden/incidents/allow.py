"""The allow-list: expected behaviour that raises no incident. What it silences is counted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from coilwarden.assets.directory import Directory
from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.kernels import Struct
from coilwarden.checks.matcher import TRANSPORTS, Matcher, codes_of, read_entries, texts_of
from coilwarden.checks.sensor import TEST
from coilwarden.incidents.kinds import KINDS, by_signature
from coilwarden.incidents.open_events import OpenEvent
from coilwarden.traffic.devices import NOBODY, device_text
from coilwarden.traffic.hits import NAMED_DEVICE
from coilwarden.traffic.kinds import FORGERY, Topic
from coilwarden.traffic.point_names import hash_name, name_of
from coilwarden.traffic.records import ABSENT, AREAS, COLUMN, NAMED_POINT, OPERATIONS, OTHER
from coilwarden.wire.protocols.registry import protocol_name

_IS_REQUEST = by_signature(lambda kind: kind.topic is Topic.REQUEST)
_IS_CONNECTION = by_signature(lambda kind: kind.topic is Topic.CONNECTION)
_IS_COMMAND = by_signature(lambda kind: kind.topic is Topic.COMMAND)
_IS_FORGERY = by_signature(lambda kind: kind.family == FORGERY)
_IS_TEST = by_signature(lambda kind: kind is TEST)
_TRANSPORT_NAMES = {code: name for name, code in TRANSPORTS.items()}


class Allowance:
    def __init__(self, entry: dict[str, Any], place: str = "", tags: Tags | None = None) -> None:
        """`place` says where a file has it."""
        self._matcher = Matcher(entry, ("reason", "finding", "blind_spot"), tags)
        self.place = place
        self.reason = str(entry.get("reason", ""))
        if not self.reason.strip():
            raise InputError("it needs a reason.")
        self._kinds = codes_of(texts_of(entry, "finding"), KINDS, "a finding")
        # With both a start and an end it is a maintenance window, in which dangerous commands are to be expected.
        self._must_be_named = _IS_TEST if {"from", "until"} <= entry.keys() else _IS_TEST | _IS_COMMAND
        self._blind_spots = [name.casefold() for name in texts_of(entry, "blind_spot")]
        if not (self._matcher.sources or self._matcher.targets or self._kinds or self._blind_spots):
            raise InputError("it needs a source, a target, a finding or a blind_spot.")
        if self._blind_spots and (others := entry.keys() - {"reason", "blind_spot", "source", "target", "port"}):
            raise InputError(f"an entry with a blind_spot silences nothing, so it cannot have {min(others)!r}.")

    def covers(self, hits: Array, directory: Directory | None = None) -> Array:
        """The places of the hits that it silences."""
        if self._blind_spots:
            return np.zeros(0, np.int64)
        matcher = self._matcher
        at = matcher.places(hits, directory=directory)
        # An address vouches for its owner alone. A finding of forgery that is mistaken can still be named.
        is_forged = (hits["borrowed"][at] > 0) & (hits["posed_as"][at] == hits["ends"]["source"][at])
        at = at[~is_forged | (_IS_FORGERY[hits["kind"][at]] & np.isin(hits["kind"][at], self._kinds))]
        if not len(at):
            return at
        kind = hits["kind"][at]
        operation = hits["operation"][at]
        is_named_command = np.isin(kind, matcher.commands)
        fits = np.isin(kind, self._kinds) if self._kinds else is_named_command | ~self._must_be_named[kind]
        if matcher.operations or matcher.commands:
            # Whoever may do a thing may also connect, and set up a session, to do it.
            connects = _IS_CONNECTION[kind] & (hits["protocol"][at] > 0)
            requests = _IS_REQUEST[kind] & np.isin(operation, [OTHER, *matcher.operations])
            fits &= is_named_command | connects | requests
        return at[fits]

    def accepts_blind_spot(self, names: Collection[str], port: int, source: str | None, target: str | None) -> bool:
        """`names` are all that the service goes by, such as "MELSEC" and "UDP 5007"."""
        matcher = self._matcher
        hosts_fit = all(
            not networks or (device is not None and any(network.holds_text(device) for network in networks))
            for networks, device in ((matcher.sources, source), (matcher.targets, target))
        )
        is_named = any(name.casefold() in self._blind_spots for name in names)
        return is_named and hosts_fit and matcher.port in (None, port)


def read_allowances(path: str | Path | None, tags: Tags | None = None) -> list[Allowance]:
    return [] if path is None else read_entries(path, "allow", partial(Allowance, tags=tags))


def unmatched_remarks(allowances: Iterable[Allowance], matched: Collection[str]) -> list[str]:
    """`matched` has the places of the entries that silenced or accepted something."""
    unmatched = (each for each in allowances if each.place and each.place not in matched)
    return [f"{each.place} matched nothing: {each.reason}" for each in unmatched]


def as_toml(entries: list[dict[str, Any]]) -> str:
    """With a header for each entry, so that the text can be pasted at the end of a file."""
    return "\n".join(f"[[allow]]\n{tomli_w.dumps(entry)}" for entry in entries)


def entry_for(event: OpenEvent) -> dict[str, Any] | None:
    """The entry that covers an event's kind, source, target, service and points. None if one of them has no name."""
    high, _, _ = event.source
    if event.blanks or event.source == NOBODY or high == NAMED_DEVICE:
        return None
    hit = event.first.hit
    topic = event.kind.topic
    entry: dict[str, Any] = {"finding": [event.kind.name], "source": [device_text(event.source)]}
    if event.target != NOBODY:
        entry["target"] = [device_text(event.target)]
    transport = int(hit["ends"]["transport"])
    protocol = int(hit["protocol"])
    if protocol and topic is not Topic.CONNECTION:  # a device that dials in has a new port each time
        entry["protocol"] = protocol_name(protocol)
    elif transport and not event.other_ports:
        entry["transport"] = _TRANSPORT_NAMES.get(transport, transport)
        entry["port"] = int(hit["ends"]["target_port"])
    if topic is Topic.REQUEST:
        operation = int(hit["operation"])
        entry["operation"] = [OPERATIONS[operation]]
        if operation == OTHER or int(hit["area"]) == ABSENT:
            entry |= _present(hit, "function", "subfunction")
    if topic in (Topic.REQUEST, Topic.COMMAND, Topic.VALUE):
        entry |= _points_of(hit)
    return entry


def _present(hit: Struct, *names: str) -> dict[str, int]:
    return {name: value for name in names if (value := int(hit[name])) != ABSENT}


def _named_point(address: int) -> int | str:
    """Its name, if the file could give it back."""
    name = name_of(address)
    return name if not name.strip().isdecimal() and hash_name(name.encode())[0] == address else address


def _points_of(hit: Struct) -> dict[str, Any]:
    area = int(hit["area"])
    keys: dict[str, Any] = {} if area == COLUMN else _present(hit, "unit")
    if area == ABSENT:
        return keys
    address = int(hit["address"])
    keys["area"] = AREAS[area]
    keys["block"] = int(hit["block"])
    keys["address"] = _named_point(address) if area == NAMED_POINT else address
    if (count := int(hit["count"])) > 1:
        keys["count"] = (count - 1) * int(hit["step"]) + 1
    return keys


class AllowList:
    def __init__(self, allowances: list[Allowance]) -> None:
        self.allowances = allowances
        self.silenced: Counter[str] = Counter()  # by reason
        self.directory: Directory | None = None
        self.matched: set[str] = set()  # the places of entries

    def sift(self, hits: Array) -> Array:
        for allowance in self.allowances:
            if not len(hits):
                break
            covered = allowance.covers(hits, self.directory)
            covered = covered[hits["weight"][covered] != 0]  # the end of what was not silenced is still told
            if len(covered):
                self.silenced[allowance.reason] += int(hits["weight"][covered].clip(0).sum())
                self.matched.add(allowance.place)
                hits = np.delete(hits, covered)
        return hits

    def accepts_blind_spot(self, names: Collection[str], port: int, source: str | None, target: str | None) -> bool:
        places = {each.place for each in self.allowances if each.accepts_blind_spot(names, port, source, target)}
        self.matched |= places
        return bool(places)
