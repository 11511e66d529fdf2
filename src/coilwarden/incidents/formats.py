"""An incident as a line: text, Suricata's EVE, the Elastic Common Schema or ArcSight's CEF."""

from __future__ import annotations

import json
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from coilwarden.base.errors import InputError
from coilwarden.base.version import VERSION
from coilwarden.base.wording import counted, moment, printable
from coilwarden.incidents.incident import Event, Incident, by_time
from coilwarden.incidents.kinds import KINDS
from coilwarden.traffic.devices import device_parts, parse_device
from coilwarden.traffic.techniques import ATTACK_VERSION, TECHNIQUES

PRODUCT = "coilwarden"
FIRST_SIGNATURE = 1_900_000
# From low to critical. The scales run in opposite directions.
EVE_SEVERITIES = (3, 2, 1, 1)
SYSLOG_SEVERITIES = (5, 4, 3, 2)
CEF_SEVERITIES = (3, 5, 8, 10)
RISK_SCORES = (21, 47, 73, 99)
ECS_VERSION = "9.4.0"
MAX_EVENTS = 100  # in an alert, or as many as it must name
MAX_CEF_BYTES = 4500  # so that no field passes its 4,000 characters
_EVENT_FIELDS = (
    *("id", "kind", "severity", "sentence", "source", "posed_as", "target", "point", "count", "values", "frames"),
    *("rows", "first_value", "worst_value", "last_value"),
)


def _now_us() -> int:
    return time.time_ns() // 1000


class _End(NamedTuple):
    address: str | None = None
    mac: str | None = None
    vlan: int | None = None


def _end(text: str | None) -> _End:
    """A table's devices may be called anything."""
    try:
        return _End(*device_parts(parse_device(text))) if text else _End()
    except InputError:
        return _End()


def _ends(incident: Incident) -> tuple[_End, _End]:
    return _end(incident.source), _end(next(iter(incident.targets), None))


def _without_blanks(fields: dict[str, Any]) -> dict[str, Any]:
    cleaned = {name: _without_blanks(value) if isinstance(value, dict) else value for name, value in fields.items()}
    return {name: value for name, value in cleaned.items() if value not in (None, "", [], {})}


def _json(fields: dict[str, Any]) -> str:
    return json.dumps(_without_blanks(fields), separators=(",", ":"))


def _eve_time(time_us: int) -> str:
    return f"{moment(time_us or _now_us()):%Y-%m-%dT%H:%M:%S.%f}+0000"


def iso_time(time_us: int) -> str:
    return f"{moment(time_us or _now_us()):%Y-%m-%dT%H:%M:%S.%f}Z"


def _details(incident: Incident) -> dict[str, Any]:
    return {
        "kind": incident.kind,
        "severity": incident.severity,
        "count": incident.count,
        "expected": incident.expected,
        "seen": incident.seen,
        "also": incident.also,
        "posed_as": incident.posed_as,
        "devices": list(dict.fromkeys(filter(None, (incident.source, *incident.targets)))),
        "frames": incident.frames,
        "rows": incident.rows,
        "wireshark_filter": incident.wireshark_filter,
        "events_left_out": incident.events_left_out or None,
    }


def _event_fields(event: Event) -> dict[str, Any]:
    fields = {name: getattr(event, name) for name in _EVENT_FIELDS}
    times_us = {"first": event.first_us, "last": event.last_us, "ended": event.ended_us}
    return _without_blanks(
        fields | {name: iso_time(time_us) for name, time_us in times_us.items() if event.date_us(time_us)}
    )


def _event_lines(incident: Incident) -> str:
    lines = [event.line for event in incident.events]
    if incident.events_left_out:
        lines.append(f"{counted(incident.events_left_out, 'more event')} left out")
    return " | ".join(lines)


def headline(incident: Incident, rest: str = "") -> str:
    when = f"{incident.time_text(incident.first_us)} " if incident.first_us else ""
    update = " update" if incident.revision > 1 else ""
    count = counted(incident.count, "time")
    return printable(f"{when}{incident.severity.upper()} {incident.sentence} ({count}){rest} [{incident.id}{update}]")


def as_text(incident: Incident) -> str:
    return headline(incident, f" Events: {_event_lines(incident)}" if incident.has_more_to_tell else "")


def as_eve(incident: Incident) -> str:
    facts = KINDS[incident.kind]
    source, target = _ends(incident)
    metadata = {"incident_id": incident.id, "description": incident.sentence, **_details(incident)}
    metadata["last_seen"] = incident.date_us(incident.last_us) and _eve_time(incident.last_us)
    metadata["revision"] = incident.revision
    metadata["ended"] = incident.date_us(incident.ended_us) and _eve_time(incident.ended_us)
    metadata["events"] = [event.line for event in incident.events]
    if incident.technique:
        name, tactic, _ = TECHNIQUES[incident.technique]
        metadata |= {"mitre_technique_id": incident.technique, "mitre_technique_name": name, "mitre_tactic_id": tactic}
    alert = {
        "action": "allowed",
        "gid": 1,
        "signature_id": FIRST_SIGNATURE + facts.signature,
        "rev": 1,
        "signature": facts.title,
        "category": facts.category,
        "severity": EVE_SEVERITIES[incident.level],
        "metadata": {
            name: list(map(str, each if isinstance(each, list) else [each])) for name, each in metadata.items() if each
        },
    }
    return _json(
        {
            "timestamp": _eve_time(incident.date_us(incident.first_us)),
            "flow_id": int(incident.id, 16),
            "pcap_cnt": next(iter(incident.frames), None),
            "event_type": "alert",
            "src_ip": source.address,
            "src_port": incident.source_port,
            "dest_ip": target.address,
            "dest_port": incident.target_port,
            "ether": {"src_mac": source.mac, "dest_mac": target.mac},
            "vlan": list(filter(None, [source.vlan or target.vlan])),
            "proto": incident.transport,
            "app_proto": incident.protocol,
            "community_id": incident.community_id,
            "alert": alert,
        }
    )


def _ecs_mac(end: _End) -> str | None:
    return end.mac and end.mac.upper().replace(":", "-")


def as_ecs(incident: Incident) -> str:
    facts = KINDS[incident.kind]
    source, target = _ends(incident)
    threat: dict[str, Any] = {}
    if incident.technique:
        name, tactic, tactic_name = TECHNIQUES[incident.technique]
        parent, dot, _ = incident.technique.partition(".")
        technique = {"id": [parent], "name": [name.split(": ")[0]]}
        finer = {"id": [incident.technique], "name": [name.split(": ")[-1]]} if dot else {}
        threat = {"framework": "MITRE ATT&CK for ICS", "tactic": {"id": [tactic], "name": [tactic_name]}}
        threat["technique"] = technique | {"subtechnique": finer}
    event = {
        "kind": "alert",
        "category": ["intrusion_detection"],
        "type": ["info"],
        "id": incident.id,
        "sequence": incident.revision,
        "severity": RISK_SCORES[incident.level],
        "risk_score": float(RISK_SCORES[incident.level]),
        "reason": incident.sentence,
        "start": iso_time(incident.date_us(incident.first_us)),
        "end": iso_time(incident.date_us(incident.last_us or incident.first_us)),
        "duration": 1000 * (incident.last_us - incident.first_us),
    }
    network = {
        "transport": incident.transport and incident.transport.lower(),
        "protocol": incident.protocol,
        "community_id": incident.community_id,
        "vlan": {"id": str(source.vlan or target.vlan or "")},
    }
    own = {
        "attack_version": incident.technique and ATTACK_VERSION,
        "ended": iso_time(incident.ended_us) if incident.ended else None,
        "events": [_event_fields(each) for each in incident.events],
    }
    return _json(
        {
            "@timestamp": event["start"],
            "ecs": {"version": ECS_VERSION},
            "message": incident.sentence,
            "event": event,
            "source": {"ip": source.address, "mac": _ecs_mac(source), "port": incident.source_port},
            "destination": {"ip": target.address, "mac": _ecs_mac(target), "port": incident.target_port},
            "network": network,
            "rule": {"id": str(FIRST_SIGNATURE + facts.signature), "name": facts.title, "category": facts.category},
            "observer": {"type": "ids", "product": PRODUCT, "vendor": PRODUCT, "version": VERSION},
            "threat": threat,
            PRODUCT: _details(incident) | own,
        }
    )


def _cef(signature: int, title: str, severity: int, extension: dict[str, Any]) -> str:
    def escaped(value: Any) -> str:
        text = str(value).strip().replace("\\", "\\\\").replace("=", "\\=").replace("\n", "\\n").replace("\r", "\\r")
        return "".join(letter if letter.isprintable() else " " for letter in text)

    pairs = " ".join(f"{key}={escaped(value)}" for key, value in _without_blanks(extension).items())
    return f"CEF:0|{PRODUCT}|{PRODUCT}|{VERSION}|{FIRST_SIGNATURE + signature}|{title}|{severity}|{pairs}"


def _cef_address(address: str | None, ipv4_key: str, ipv6_key: str, label: str) -> dict[str, Any]:
    if address and ":" in address:
        return {ipv6_key: address, f"{ipv6_key}Label": f"{label} IPv6 Address"}
    return {ipv4_key: address}


def as_cef(incident: Incident) -> str:
    facts = KINDS[incident.kind]
    first_ms = (incident.date_us(incident.first_us) or _now_us()) // 1000
    extension = {
        "rt": first_ms,
        "start": first_ms,
        "end": incident.date_us(incident.last_us) // 1000 or first_ms,
        "externalId": incident.id,
    }
    source, target = _ends(incident)
    extension |= _cef_address(source.address, "src", "c6a2", "Source")
    extension |= _cef_address(target.address, "dst", "c6a3", "Destination")
    extension |= {"smac": source.mac, "dmac": target.mac}
    extension |= {"spt": incident.source_port, "dpt": incident.target_port, "proto": incident.transport}
    extension |= {
        "app": incident.protocol,
        "cat": facts.category,
        "cnt": incident.count,
        "msg": incident.sentence[:1000],
    }
    texts = {
        "Expected": incident.expected,
        "Seen": incident.seen,
        "Technique": incident.technique,
        "Filter": incident.wireshark_filter,
        "Events": _event_lines(incident),
    }
    for number, (label, text) in enumerate(texts.items(), 1):
        extension |= {f"cs{number}Label": label, f"cs{number}": text} if text else {}
    extension |= {"cn1Label": "Revision", "cn1": incident.revision}
    return _cef(facts.signature, facts.title, CEF_SEVERITIES[incident.level], extension)


FORMATS: dict[str, Callable[[Incident], str]] = {"text": as_text, "eve": as_eve, "ecs": as_ecs, "cef": as_cef}
_FORMAT_OF_ENDING = {".json": "eve", ".jsonl": "eve", ".ndjson": "eve", ".cef": "cef"}


def for_alerts(incident: Incident) -> Incident:
    return incident.shortened(max(MAX_EVENTS, 1 + sum(map(incident.must_name, incident.events))))


def alert_lines(incident: Incident, form: str, most_bytes: int | None = None) -> list[str]:
    """One line, unless the writes and dangerous commands that it must name do not fit in `most_bytes`."""
    if form == "cef":
        most_bytes = min(most_bytes or MAX_CEF_BYTES, MAX_CEF_BYTES)
    incident = for_alerts(incident)
    whole = FORMATS[form](incident)
    if not most_bytes or len(whole.encode()) <= most_bytes:
        return [whole]

    def line_of(events: list[Event]) -> str:
        targets = list(dict.fromkeys(event.target for event in events if event.target))
        left_out = incident.events_left_out + len(incident.events) - len(events)
        return FORMATS[form](
            replace(incident, events=by_time(events), events_left_out=left_out, targets=targets, also=[])
        )

    parts: list[list[Event]] = [[]]
    for event in incident.by_importance():
        if not parts[-1] or len(line_of([*parts[-1], event]).encode()) <= most_bytes:
            parts[-1].append(event)
        elif incident.must_name(event):
            parts.append([event])
        else:
            break
    return [line_of(part) for part in parts]


def heartbeat(form: str, counts: dict[str, int]) -> str:
    """A sign of life, which is no alert."""
    if form == "eve":
        return _json(
            {
                "timestamp": _eve_time(0),
                "event_type": "heartbeat",
                "host": socket.gethostname(),
                "metadata": {"flowints": counts},
            }
        )
    if form == "ecs":
        event = {"kind": "metric", "action": "heartbeat"}
        return _json({"@timestamp": iso_time(0), "ecs": {"version": ECS_VERSION}, "event": event, PRODUCT: counts})
    text = ", ".join(f"{name} {count}" for name, count in counts.items())
    return _cef(0, "Heartbeat", 0, {"rt": _now_us() // 1000, "msg": text}) if form == "cef" else f"heartbeat: {text}"


def choose_format(name: str | None, path: str | Path | None) -> str:
    """By default text, unless the file's ending asks for JSON or CEF."""
    name = (name or _FORMAT_OF_ENDING.get(Path(path or "").suffix.lower(), "text")).lower()
    if name not in FORMATS:
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {name!r}.")
    return name
