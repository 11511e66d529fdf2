"""Learning a baseline from traffic, beside the built-in checks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coilwarden.assets.tags import Tags
from coilwarden.baseline.plant import MAX_WARNINGS, Learner, PlantBaseline
from coilwarden.captures.labels import CaptureLabels
from coilwarden.captures.read_ahead import read_ahead
from coilwarden.captures.reading import CaptureReader, FrameIndex, sensors_of
from coilwarden.checks.probes import FLOOD, SCAN
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.exclusions import Exclusions
from coilwarden.engine.monitor import Monitor
from coilwarden.engine.precompile import compile_on_other_cores
from coilwarden.incidents.formats import headline
from coilwarden.tables.sources import Source
from coilwarden.tables.tally import Tally
from coilwarden.traffic.devices import NOBODY, device_text
from coilwarden.traffic.hits import LOW
from coilwarden.traffic.records import Traffic
from coilwarden.wire.tap import Tap

EXCLUDED = "messages and connections excluded"


def _scanners(monitor: Monitor) -> set[str]:
    incidents = monitor.incident_log.tracker.incidents.values()
    events = (event for incident in incidents if incident.severity > LOW for event in incident.events)
    return {device_text(event.source) for event in events if event.kind in (SCAN, FLOOD) and event.source != NOBODY}


def survey_captures(sources: list[Source], tally: Tally, learner: Learner) -> PlantBaseline:
    """What captures hold, with nothing judged."""
    for name in ("history", "publishers", "stacks"):  # of which nothing is shown
        learner.hand_over(name)
    for sensor in sensors_of(sources):
        for traffic in _traffic_of(sensor, Tap(ports=learner.ports), tally, FrameIndex(), learner):
            learner.feed(traffic)
    return learner.baseline([], [], finished=False)  # so no process model is fitted


def learn_captures(
    sources: list[Source], tally: Tally, learner: Learner, exclusions: Exclusions, labels: CaptureLabels | None
) -> PlantBaseline:
    compile_on_other_cores()
    alerts = []
    scanners: set[str] = set()
    for sensor in sensors_of(sources):
        index = labels.index if labels else FrameIndex()
        mark = labels.mark if labels else None
        check_set = CheckSet([], Tags(), learner.ports)
        check_set.evidence.append(learner.hand_over("stacks"))  # the check of stacks follows the same packets
        monitor = Monitor(check_set, [], index, census_rows=0, mark=mark)
        breaks_us = sorted(start_us for start_us, _ in exclusions.windows_us)
        for batch in _traffic_of(sensor, monitor.tap, tally, index, learner):
            traffic = _kept(batch, exclusions, labels, tally) if exclusions or labels else batch
            monitor.take(traffic)
            while breaks_us and traffic.clock_us >= breaks_us[0]:
                before, traffic = traffic.split(breaks_us.pop(0))
                learner.feed(before)
                learner.interrupt()
            learner.feed(traffic)
        monitor.finish()
        alerts += [incident for incident in monitor.incident_log.incidents() if incident.is_alert]
        scanners |= _scanners(monitor)
        tally.notes.update(monitor.counters())
        tally.remarks += monitor.coverage().tap_faults
    tally.notes.update(+Counter(learner.counters()))
    return learner.baseline([headline(alert) for alert in alerts[:MAX_WARNINGS]], sorted(scanners))


def _traffic_of(sensor: list[Source], tap: Tap, tally: Tally, index: FrameIndex, learner: Learner) -> Iterator[Traffic]:
    learner.interrupt()
    batches = read_ahead(CaptureReader(sensor, tap, tally, index))
    return (batch for batch in batches if isinstance(batch, Traffic))


def _kept(traffic: Traffic, exclusions: Exclusions, labels: CaptureLabels | None, tally: Tally) -> Traffic:
    contacts = exclusions.keeps(traffic.contacts)
    messages = exclusions.keeps(traffic.messages)
    if labels:
        attacks = traffic.packets["number"][labels.is_attack[traffic.packets["mark"]]]
        contacts &= ~np.isin(traffic.contacts["number"], attacks)
        messages &= ~labels.is_attack[traffic.messages["mark"]]
    tally.note(EXCLUDED, np.count_nonzero(~contacts) + np.count_nonzero(~messages))
    frames = traffic.frames[~exclusions.in_window(traffic.frames["time_us"])]  # so that a window is not time listened
    packets = traffic.packets[exclusions.keeps(traffic.packets)]
    sightings = traffic.sightings[exclusions.keeps(traffic.sightings)]
    transfers = traffic.transfers[exclusions.keeps(traffic.transfers)]
    if labels:
        packets = packets[~labels.is_attack[packets["mark"]]]
        sightings = sightings[~np.isin(sightings["number"], attacks)]
        transfers = transfers[~np.isin(transfers["number"], attacks)]
    kept = traffic.where(contacts, messages)
    return replace(kept, frames=frames, packets=packets, sightings=sightings, transfers=transfers)
