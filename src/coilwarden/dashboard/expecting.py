"""What "This is expected" offers, and the allow-list entries that it makes of the events that were chosen."""

from __future__ import annotations

import time
from typing import Any

from coilwarden.base.wording import moment, parse_moment_us
from coilwarden.incidents.incident import Event, Incident
from coilwarden.incidents.kinds import KINDS
from coilwarden.report.incident_pages import MAX_SHOWN
from coilwarden.traffic.kinds import Topic
from coilwarden.traffic.records import SECOND_US

LASTS_S = {"8 hours": 8 * 3600, "1 week": 7 * 86_400, "30 days": 30 * 86_400, "1 year": 365 * 86_400, "no end": None}
_WORDED = ("finding", "source", "target", "reason", "until", "area", "block", "address", "count")


def offered(incident: Incident) -> list[Event]:
    return [event for event in incident.shortened(MAX_SHOWN).events if event.allowance]


def suggested(incident: Incident) -> set[str]:
    """The events of the heading's kind, and the connections that carried them."""
    own = [event for event in incident.events if event.kind == incident.kind]
    carried = {(event.source, event.target, event.protocol) for event in own if event.protocol}
    carriers = [
        event
        for event in incident.events
        if KINDS[event.kind].topic is Topic.CONNECTION and (event.source, event.target, event.protocol) in carried
    ]
    return {event.id for event in own + carriers}


def usual_length(incident: Incident) -> str:
    """A dangerous command is expected for a shift."""
    return "8 hours" if any(KINDS[event.kind].topic is Topic.COMMAND for event in incident.events) else "30 days"


def entries(events: list[Event], reason: str, lasts: str) -> dict[str, dict[str, Any]]:
    common = {"reason": reason}
    if length_s := LASTS_S[lasts]:
        common["until"] = f"{moment(int(time.time() + length_s) * SECOND_US):%Y-%m-%dT%H:%M:%SZ}"
    return {event.id: event.allowance | common for event in events if event.allowance}


def until_us(entry: dict[str, Any]) -> int | None:
    return parse_moment_us(entry["until"], "until") if "until" in entry else None


def _points_text(entry: dict[str, Any]) -> str:
    area = f"{entry['area']} (block {entry['block']})" if entry.get("block") else entry["area"]
    more = f" and the next {entry['count'] - 1:,}" if entry.get("count", 1) > 1 else ""
    return f"{area} {entry.get('address', '')}{more}".strip()


def entry_text(entry: dict[str, Any]) -> str:
    """Such as "Stop command from 10.0.0.9 to 10.0.0.2, protocol s7"."""
    texts = {key: ", ".join(map(str, value)) if isinstance(value, list) else value for key, value in entry.items()}
    kinds = ", ".join(KINDS[name].title if name in KINDS else name for name in entry.get("finding", ()))
    parts = [f"{kinds or 'Anything'} from {texts.get('source', 'any device')} to {texts.get('target', 'any device')}"]
    parts += [f"{key} {text}" for key, text in texts.items() if key not in _WORDED]
    if "area" in entry:
        parts.append(_points_text(entry))
    elif "address" in entry:
        parts.append(f"address {entry['address']}")
    return ", ".join(parts)
