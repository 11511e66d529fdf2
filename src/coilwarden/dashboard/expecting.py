"""What "This is expected" offers, and the allow-list entries that it makes of the events that were chosen."""

from __future__ import annotations

import time
from typing import Any

from coilwarden.base.wording import moment
from coilwarden.incidents.incident import Event, Incident
from coilwarden.incidents.kinds import KINDS
from coilwarden.report.incident_pages import MAX_SHOWN
from coilwarden.traffic.kinds import Topic
from coilwarden.traffic.records import SECOND_US

LASTS_S = {"8 hours": 8 * 3600, "1 week": 7 * 86_400, "30 days": 30 * 86_400, "1 year": 365 * 86_400, "no end": None}
_WORDED = ("finding", "source", "target", "reason", "until")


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


def entry_text(entry: dict[str, Any]) -> str:
    """Such as "new-command from 10.0.0.9 to 10.0.0.2, protocol modbus, unit 1, area coil, address 2"."""
    texts = {key: ", ".join(value) if isinstance(value, list) else value for key, value in entry.items()}
    who = f"{texts['finding']} from {texts['source']} to {texts.get('target', 'any device')}"
    return ", ".join([who, *(f"{key} {text}" for key, text in texts.items() if key not in _WORDED)])
