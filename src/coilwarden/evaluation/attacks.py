"""A capture's labelled attacks, each found or missed by the loop that `detect` runs.

An attack is found only if something in it was judged worth an alert. So one long incident cannot stand for many.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from coilwarden.assets.tags import Tags
from coilwarden.base.arrays import Array
from coilwarden.captures.labels import CaptureLabels
from coilwarden.captures.reading import CaptureReader, sensors_of
from coilwarden.engine.check_set import CheckSet, Named
from coilwarden.engine.monitor import Monitor
from coilwarden.incidents.incident import Event, Incident
from coilwarden.incidents.kinds import KINDS
from coilwarden.tables.sources import Source
from coilwarden.tables.tally import Tally
from coilwarden.traffic.devices import ENDS, Network, device_text
from coilwarden.traffic.hits import LOW
from coilwarden.traffic.records import SECOND_US, Traffic
from coilwarden.wire.services import Ports

SLACK_US = SECOND_US  # around an attack, for the clock of whoever labelled it
PAUSE_US = 60 * SECOND_US  # between labelled frames, which ends an attack
_ALARM = np.dtype([("ends", ENDS), ("posed_as", ENDS["source"]), ("time_us", "i8"), ("kind", "u1")])


@dataclass
class Attack:
    label: str
    start_us: int
    end_us: int
    hosts: list[Network] = field(default_factory=list)
    found_us: int | None = None
    alerts: dict[str, Incident] = field(default_factory=dict)  # by ID

    def holds(self, times_us: Array) -> Array:
        return (times_us >= self.start_us - SLACK_US) & (times_us <= self.end_us + SLACK_US)


def windows_of(labels: CaptureLabels) -> list[Attack]:
    return [Attack(*window) for window in labels.attack_windows()]


def _runs_of(labels: CaptureLabels, times_us: Array, marks: Array) -> list[Attack]:
    attacks = []
    for mark in np.unique(marks):
        own = np.sort(times_us[marks == mark])
        runs = np.split(own, np.flatnonzero(np.diff(own) > PAUSE_US) + 1)
        attacks += [Attack(labels.names[mark], int(run[0]), int(run[-1])) for run in runs]
    return attacks


def _is_silence(happening: Event | Incident) -> bool:
    """It is known only later, and says nothing of its cause. So it finds no attack, and is counted apart."""
    return KINDS[happening.kind].family == "silence"


class _Run:
    """Captures through the monitor, with a note of each alarm and of each frame of an attack."""

    def __init__(self, labels: CaptureLabels) -> None:
        self._labels = labels
        self.alerts: list[Incident] = []
        self.alarms = [np.zeros(0, _ALARM)]
        self.times_us = [np.zeros(0, np.int64)]
        self.marks = [np.zeros(0, np.uint16)]
        self.listened_us = self.messages = 0

    def judge(self, sources: list[Source], check_set: CheckSet) -> None:
        labels = self._labels
        monitor = Monitor(check_set, [], labels.index, census_rows=0, mark=labels.mark if labels.by_frame else None)
        monitor.incident_log.on_hits = self._note
        for batch in CaptureReader(sources, monitor.tap, Tally(), labels.index):
            monitor.take(batch)
            if isinstance(batch, Traffic) and labels.by_frame:
                is_attack = labels.is_attack[batch.packets["mark"]]
                self.times_us.append(batch.packets["time_us"][is_attack])
                self.marks.append(batch.packets["mark"][is_attack])
        monitor.finish()
        self.alerts += [incident for incident in monitor.incident_log.incidents() if incident.is_alert]
        self.listened_us = monitor.coverage().listened_us
        self.messages = sum(monitor.tap.message_counts().values())

    def _note(self, hits: Array) -> None:
        alarms = hits[(hits["severity"] > LOW) & (hits["weight"] > 0)]
        self.alarms.append(alarms[list(_ALARM.names or ())].astype(_ALARM))


def _begun_in(attacks: list[Attack], alerts: list[Incident]) -> list[tuple[Event, Incident]]:
    """An event that began in normal traffic is a false alarm, however many attacks it goes on through."""
    events = [(event, alert) for alert in alerts for event in alert.events if event.is_alert and not _is_silence(event)]
    starts_us = np.array([event.first_us for event, _ in events], np.int64)
    is_inside = np.zeros(len(events), bool)
    for attack in attacks:
        is_inside |= attack.holds(starts_us)
    return list(compress(events, is_inside))


def _match(attack: Attack, alarms: Array, events: dict[int, list[tuple[Event, Incident]]]) -> None:
    """`alarms` are in order of time, and `events` go by kind."""
    first, last = np.searchsorted(alarms["time_us"], [attack.start_us - SLACK_US, attack.end_us + SLACK_US + 1])
    own = alarms[first:last]
    if attack.hosts:
        own = own[np.any([host.touches(own["ends"]) | host.holds(own["posed_as"]) for host in attack.hosts], axis=0)]
    times_us: dict[tuple[int, str], list[int]] = defaultdict(list)
    for (source, *_), _, time_us, kind in own.tolist():
        times_us[kind, device_text(source)].append(time_us)
    for (kind, source), times in times_us.items():
        for event, incident in events[kind]:
            during = next((each for each in times if event.first_us <= each <= event.last_us), None)
            if during is not None and event.source in (source, None):
                attack.alerts[incident.id] = incident
                attack.found_us = min(during, attack.found_us or during)


def _summary(attacks: list[Attack], run: _Run) -> dict[str, Any]:
    found = [attack for attack in attacks if attack.alerts]
    explained = {identity for attack in found for identity in attack.alerts}
    others = [alert for alert in run.alerts if alert.id not in explained]
    total, hits = (Counter(attack.label for attack in each) for each in (attacks, found))
    delays_s = [max(0, (attack.found_us or 0) - attack.start_us) / SECOND_US for attack in found]
    return {
        "total": len(attacks),
        "found": len(found),
        "by_label": {label: {"total": total[label], "found": hits[label]} for label in sorted(total)},
        "alerts_each": float(np.mean([len(attack.alerts) for attack in found])) if found else None,
        "median_delay_s": float(np.median(delays_s)) if found else None,
        "false_alerts": [alert.sentence for alert in others if not _is_silence(alert)],
        "silences": sum(map(_is_silence, others)),
        "listened_s": run.listened_us / SECOND_US,
        "messages": run.messages,
        "each": [
            {
                "label": attack.label,
                "start_us": attack.start_us,
                "end_us": attack.end_us,
                "alerts": [
                    {"id": alert.id, "kind": alert.kind, "source": alert.source} for alert in attack.alerts.values()
                ],
            }
            for attack in attacks
        ],
    }


def score_attacks(sources: list[Source], models: list[Named], labels: CaptureLabels, ports: Ports = None) -> dict:
    run = _Run(labels)
    run.judge([source for sensor in sensors_of(sources) for source in sensor], CheckSet(models, Tags(), ports))
    if labels.by_frame:
        attacks = _runs_of(labels, np.concatenate(run.times_us), np.concatenate(run.marks))
    else:
        attacks = windows_of(labels)
    attacks.sort(key=lambda attack: attack.start_us)
    alarms = np.concatenate(run.alarms, dtype=_ALARM)
    alarms = alarms[np.argsort(alarms["time_us"], kind="stable")]
    events = defaultdict(list)
    for event, incident in _begun_in(attacks, run.alerts):
        events[KINDS[event.kind].signature].append((event, incident))
    for attack in attacks:
        _match(attack, alarms, events)
    return _summary(attacks, run)
