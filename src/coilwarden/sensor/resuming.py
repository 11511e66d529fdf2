"""What a store remembers of open incidents, so that a cause that goes on across a restart stays in its incident.

Fields are kept by name. An event's are MessagePack, because values may be infinite or not a number; a store may also
have them as Python writes JSON.
"""

from __future__ import annotations

import json
from typing import Any

import msgspec
import numpy as np

from coilwarden.base.kernels import Struct
from coilwarden.incidents.incident import Event
from coilwarden.incidents.open_events import OpenEvent, OpenIncident, Sample, Sent
from coilwarden.sensor.store import Remembered
from coilwarden.traffic.devices import DeviceKey
from coilwarden.traffic.hits import HIT

_PLAIN = (
    "first_us",
    "last_us",
    "ended_us",
    "count",
    "withdrawn",
    "is_command",
    "other_ports",
    "other_points",
    "returns",
)
_SAMPLES = ("first", "worst", "last")


def _names_of(layout: np.dtype[Any]) -> tuple:
    """Its names, and those of each of its fields that has any."""
    names = layout.names or ()
    return names, [(name, _names_of(layout[name])) for name in names if layout[name].names]


_HIT_NAMES = _names_of(HIT)


def _by_name(values: tuple, layout: tuple) -> dict[str, Any]:
    names, nested = layout
    fields = dict(zip(names, values, strict=True))
    for name, part in nested:
        fields[name] = _by_name(fields[name], part)
    return fields


def _fill(struct: Struct, fields: dict[str, Any]) -> Struct:
    for name in fields.keys() & set(struct.dtype.names):
        if isinstance(fields[name], dict):
            _fill(struct[name], fields[name])
        else:
            struct[name] = fields[name]
    return struct


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def of_event(event: OpenEvent) -> bytes:
    fields = {name: getattr(event, name) for name in (*_PLAIN, "key", "history")}
    fields["sent"] = event.sent._asdict()
    for name in _SAMPLES:
        sample = getattr(event, name)
        if name == "first" or sample is not event.first:
            fields[name] = {
                "hit": _by_name(sample.hit.item(), _HIT_NAMES),
                "excess": sample.excess,
                "written": sample.written,
            }
    return msgspec.msgpack.encode(fields)


def of_incident(incident: OpenIncident) -> str:
    names = "source", "family", "first_us", "revision", "sent_severity"
    return json.dumps({name: getattr(incident, name) for name in names})


def _event(told: Event, memory: bytes | str) -> OpenEvent:
    fields = json.loads(memory) if isinstance(memory, str) else msgspec.msgpack.decode(memory)
    samples: dict[str, Any] = {}
    for name in _SAMPLES:
        sample = fields.get(name, fields["first"])
        samples[name] = Sample(_fill(np.zeros(1, HIT)[0], sample["hit"]).tobytes(), sample["excess"], sample["written"])
    return OpenEvent(
        key=tuple(fields["key"]),
        numbers=[],
        history=list(_as_tuples(fields["history"])),
        told=told,
        sent=Sent(**fields["sent"]),
        **samples,
        **{name: fields[name] for name in _PLAIN},
    )


def recall(remembered: Remembered) -> tuple[OpenIncident, list[OpenEvent]]:
    fields = json.loads(remembered.memory)
    incident = OpenIncident(
        id=remembered.id,
        source=DeviceKey(*fields["source"]),
        family=_as_tuples(fields["family"]),
        first_us=fields["first_us"],
        newest_us=fields["first_us"],
        last_us=fields["first_us"],
        is_stored=True,
        revision=fields["revision"],
        sent_severity=fields["sent_severity"],
    )
    return incident, [_event(told, memory) for told, memory in remembered.events]
