"""An incident as one line: text, Suricata's EVE, the Elastic Common Schema or ArcSight's CEF."""

from __future__ import annotations

import json
import socket
import time
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from coilwarden.base.errors import InputError
from coilwarden.base.wording import counted, moment, moment_text, printable
from coilwarden.incidents.incident import Incident
from coilwarden.incidents.kinds import KINDS
from coilwarden.traffic.techniques import ATTACK_VERSION, TECHNIQUES

PRODUCT = "coilwarden"
FIRST_SIGNATURE = 1_900_000
# From low to critical. The scales run in opposite directions.
EVE_SEVERITIES, SYSLOG_SEVERITIES, CEF_SEVERITIES, RISK_SCORES = (
    (3, 2, 1, 1),
    (5, 4, 3, 2),
    (3, 5, 8, 10),
    (21, 47, 73, 99),
)
ECS_VERSION = "9.4.0"


@cache
def _version() -> str:
    return version(PRODUCT)


def _now_us() -> int:
    return time.time_ns() // 1000


def _address(text: str | None) -> str | None:
    """A table's devices may be called anything."""
    try:
        return str(ip_address(text or ""))
    except ValueError:
        return None


def _ends(incident: Incident) -> tuple[str | None, str | None]:
    return _address(incident.source), _address(next(iter(incident.targets), None))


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
        "devices": list(filter(None, (incident.source, *incident.targets))),
        "frames": incident.frames,
        "rows": incident.rows,
        "wireshark_filter": incident.wireshark_filter,
    }


def as_text(incident: Incident) -> str:
    when = f"{moment_text(incident.first_us)} " if incident.first_us else ""
    update = " update" * (incident.revision > 1)
    tail = f"({counted(incident.count, 'time')}) [{incident.id}{update}]"
    return printable(f"{when}{incident.severity.upper()} {incident.sentence} {tail}")


def as_eve(incident: Incident) -> str:
    facts, (source, target) = KINDS[incident.kind], _ends(incident)
    metadata = {"incident_id": incident.id, "description": incident.sentence, **_details(incident)}
    metadata |= {"last_seen": incident.last_us and _eve_time(incident.last_us), "revision": incident.revision}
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
            "timestamp": _eve_time(incident.first_us),
            "flow_id": int(incident.id, 16),
            "pcap_cnt": next(iter(incident.frames), None),
            "event_type": "alert",
            "src_ip": source,
            "src_port": incident.source_port,
            "dest_ip": target,
            "dest_port": incident.target_port,
            "proto": incident.transport,
            "app_proto": incident.protocol,
            "community_id": incident.community_id,
            "alert": alert,
        }
    )


def as_ecs(incident: Incident) -> str:
    facts, (source, target) = KINDS[incident.kind], _ends(incident)
    threat: dict[str, Any] = {}
    if incident.technique:
        (name, tactic, tactic_name), (parent, dot, _) = (
            TECHNIQUES[incident.technique],
            incident.technique.partition("."),
        )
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
        "start": iso_time(incident.first_us),
        "end": iso_time(incident.last_us or incident.first_us),
        "duration": 1000 * (incident.last_us - incident.first_us),
    }
    transport = incident.transport and incident.transport.lower()
    return _json(
        {
            "@timestamp": event["start"],
            "ecs": {"version": ECS_VERSION},
            "message": incident.sentence,
            "event": event,
            "source": {"ip": source, "port": incident.source_port},
            "destination": {"ip": target, "port": incident.target_port},
            "network": {"transport": transport, "protocol": incident.protocol, "community_id": incident.community_id},
            "rule": {"id": str(FIRST_SIGNATURE + facts.signature), "name": facts.title, "category": facts.category},
            "observer": {"type": "ids", "product": PRODUCT, "vendor": PRODUCT, "version": _version()},
            "threat": threat,
            PRODUCT: _details(incident) | {"attack_version": incident.technique and ATTACK_VERSION},
        }
    )


def _cef(signature: int, title: str, severity: int, extension: dict[str, Any]) -> str:
    def escaped(value: Any) -> str:
        text = str(value).strip().replace("\\", "\\\\").replace("=", "\\=").replace("\n", "\\n").replace("\r", "\\r")
        return "".join(letter if letter.isprintable() else " " for letter in text)

    pairs = " ".join(f"{key}={escaped(value)}" for key, value in _without_blanks(extension).items())
    return f"CEF:0|{PRODUCT}|{PRODUCT}|{_version()}|{FIRST_SIGNATURE + signature}|{title}|{severity}|{pairs}"


def as_cef(incident: Incident) -> str:
    facts, first_ms = KINDS[incident.kind], (incident.first_us or _now_us()) // 1000
    extension = {
        "rt": first_ms,
        "start": first_ms,
        "end": incident.last_us // 1000 or first_ms,
        "externalId": incident.id,
    }
    for address, short, long, label in zip(
        _ends(incident), ("src", "dst"), ("c6a2", "c6a3"), ("Source", "Destination"), strict=True
    ):
        extension |= (
            {long: address, f"{long}Label": f"{label} IPv6 Address"} if ":" in (address or "") else {short: address}
        )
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
    }
    for number, (label, text) in enumerate(texts.items(), 1):
        extension |= {f"cs{number}Label": label, f"cs{number}": text} if text else {}
    return _cef(facts.signature, facts.title, CEF_SEVERITIES[incident.level], extension)


FORMATS: dict[str, Callable[[Incident], str]] = {"text": as_text, "eve": as_eve, "ecs": as_ecs, "cef": as_cef}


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
    ending = Path(path or "").suffix.lower()
    name = (
        name or ("eve" if ending in (".json", ".jsonl", ".ndjson") else "cef" if ending == ".cef" else "text")
    ).lower()
    if name not in FORMATS:
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {name!r}.")
    return name
