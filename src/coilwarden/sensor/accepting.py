"""Changes that an operator makes to a running baseline: accepting events into it, and going back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from coilwarden.assets.census import ANSWERS, REQUESTS
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.baseline.access.kinds import ALL_SILENT, RATE, SILENCE
from coilwarden.baseline.access.pace import rate_limits
from coilwarden.baseline.plant import Learner, PlantBaseline
from coilwarden.incidents.incident import Event
from coilwarden.incidents.kinds import KINDS
from coilwarden.models.file import load_model, save_model
from coilwarden.sensor.store import FAILED, Change, Store
from coilwarden.sensor.withholding import records_where
from coilwarden.traffic.devices import Network
from coilwarden.traffic.kinds import Topic
from coilwarden.traffic.records import HOUSEKEEPING, OTHER, READ, Traffic
from coilwarden.wire.tap import Tap

_OF_PACE = (SILENCE.name, RATE.name)
# Dangerous commands, scans, floods and the limits of tags are no matter of the baseline: the allow-list is for them.
_OF_PACKETS = (Topic.CONNECTION, Topic.REQUEST, Topic.VALUE)
_NOT_LEARNED = ("limit", "malformed", "verdict", "flow-verdict", ALL_SILENT.name)


def _accepted(changes: list[Change], identity: str) -> set[str]:
    """The events of an incident that these changes accept, less those that one of them takes back."""
    accepted: set[str] = set()
    before = {}
    for change in changes:
        before[change.number] = accepted
        if change.undoes is not None:
            accepted = before.get(change.undoes, accepted)
        elif change.incident == identity:
            accepted = accepted | set(change.events)
    return accepted


def acceptable(store: Store, identity: str) -> list[Event]:
    """The events of an incident that can become part of the baseline, and have not."""
    accepted = _accepted([change for change in store.baseline_changes() if change.state != FAILED], identity)
    return [event for event in _learnable(store, identity) if event.id not in accepted]


def _learnable(store: Store, identity: str) -> list[Event]:
    found = store.incident(identity)
    with_packets = store.events_with_evidence(identity)

    def is_learned(event: Event) -> bool:
        return event.id in with_packets and KINDS[event.kind].topic in _OF_PACKETS and event.kind not in _NOT_LEARNED

    events = [event for event in found[0].events if event.source and event.target] if found else []
    return [event for event in events if event.kind in _OF_PACE or is_learned(event)]


def chosen_events(change: Change, store: Store) -> list[Event]:
    return [each for each in _learnable(store, change.incident) if not change.events or each.id in change.events]


def changed(baseline: PlantBaseline, change: Change, store: Store, path: Path, ports: Array) -> PlantBaseline:
    """The baseline that an operator has asked for."""
    if change.undoes is not None:
        return _before(change.undoes, store, path, baseline)
    events = chosen_events(change, store)
    if not events:
        raise InputError("None of these events can become part of a baseline. Mark them as expected instead.")
    learner = Learner(baseline)
    for event in events:
        learner.interrupt()
        for traffic in _traffic_of(event, store.evidence(change.incident, event.id), ports):
            learner.feed(traffic)
    extended = learner.baseline([], [], baseline.learning.finished)
    # A few packets say nothing about pace, and are no time listened.
    census = replace(extended.census, timings=_timings(baseline, events))
    census = replace(census, listened_us=baseline.census.listened_us, runs=baseline.census.runs)
    writers = {*baseline.learning.accepted_writers, *(str(event.source) for event in events if event.is_command)}
    return replace(extended, census=census, learning=replace(baseline.learning, accepted_writers=sorted(writers)))


def _between(event: Event, ends: Array) -> Array:
    return Network(event.source or "").touches(ends) & Network(event.target or "").touches(ends)


def _traffic_of(event: Event, capture: bytes | None, ports: Array) -> Iterator[Traffic]:
    """Its evidence has neighbouring packets too, and no command among those is accepted with it."""

    def keeps(rows: Array) -> Array:
        kept = _between(event, rows["ends"])
        if "operation" in (rows.dtype.names or ()):
            is_harmless = np.isin(rows["operation"], (READ, OTHER)) | (rows["effect"] == HOUSEKEEPING)
            kept &= is_harmless | _is_its_command(event, rows)
        return kept

    if capture and event.kind not in _OF_PACE:
        tap = Tap(for_checks=True)
        tap.configure([], ports)
        yield from (records_where(batch, keeps) for batch in tap.feed(capture) if isinstance(batch, Traffic))


def _is_its_command(event: Event, messages: Array) -> Array:
    """Its first and last were at its own times. Any between them may be another event's."""
    is_about_requests = KINDS[event.kind].topic is not Topic.CONNECTION
    return is_about_requests & np.isin(messages["time_us"], (event.first_us, event.last_us))


def _timings(baseline: PlantBaseline, events: list[Event]) -> Array:
    timings = baseline.census.timings.copy()
    for event in events:
        is_own = _between(event, timings["ends"])
        if event.kind == SILENCE.name:
            timings["active_us"][is_own & np.isin(timings["of"], (REQUESTS, ANSWERS))] = 0  # so it is no steady poll
        elif event.kind == RATE.name:
            timings["peak"][is_own] = rate_limits(timings[is_own])
    return timings


def _before(number: int, store: Store, path: Path, present: PlantBaseline) -> PlantBaseline:
    kept = next((change.kept for change in store.baseline_changes() if change.number == number), "")
    if not kept:
        raise InputError(f"No baseline was kept from before change {number}.")
    earlier = load_model(path.with_name(Path(kept).name))
    if not earlier.is_baseline or earlier.declines_captures():
        raise InputError(f"{kept} is not a baseline of captures.")
    if present.learning.finished and not earlier.learning.finished:
        raise InputError(f"{kept} is from before learning ended. To learn on from it, put it in the place of {path}.")
    return earlier


def keep(baseline: PlantBaseline, path: Path) -> Path:
    """Save it beside `path`, under a name that is still free."""
    names = (path.with_name(f"{path.stem}.before-{number}{path.suffix}") for number in count(1))
    kept = next(name for name in names if not name.exists())
    save_model(baseline, kept)
    return kept
