"""A table's verdicts as incidents."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.baseline.process.checks import SUPPORT
from coilwarden.classifiers.checks import VERDICT
from coilwarden.classifiers.decision import SURE_SCORE
from coilwarden.classifiers.model import Model
from coilwarden.classifiers.stream import Detector
from coilwarden.engine.class_counts import Scored
from coilwarden.incidents.allow import Allowance, AllowList
from coilwarden.incidents.describing import Describer
from coilwarden.incidents.incident import Incident
from coilwarden.incidents.log import IncidentLog
from coilwarden.incidents.open_events import OpenEvent
from coilwarden.incidents.tracker import QUIET_US, Tracker
from coilwarden.models.table_baseline import field_names
from coilwarden.models.table_readings import times_us
from coilwarden.tables.records import Records
from coilwarden.tables.schema import FLOWS, ROW_S
from coilwarden.traffic.devices import DEVICE_KEY, NOBODY, DeviceKey, parse_device
from coilwarden.traffic.hits import LOW, MEDIUM, NAMED_DEVICE, plain_hits
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.records import SECOND_US

FLOW_SUPPORT = 5  # one flow's verdict is a note
QUIET_ROWS = 24  # in an hourly table, an hour is no pause
MAX_EXPLAINED = 50  # of a classifier's incidents; each takes some milliseconds


def _origins(name: str, model: Model[Any]) -> list[Origin]:
    """By the hits' model numbers."""
    unit = "flow" if model.schema.dataset == FLOWS else "row"
    origin = Origin(name, model.verdict_classes.names, unit, field_names=field_names(model.schema))
    if model.is_baseline:
        return [replace(origin, rules=rules) for rules in (model.scorer.rules, model.scorer.process)]
    return [replace(origin, explain=model.explainer.reasons)]


def quiet_us(model: Model[Any]) -> int:
    """How long a pause ends an incident."""
    return max(QUIET_US, int(QUIET_ROWS * (model.pace_s or 0) * SECOND_US))


class RowCauses:
    def __init__(
        self, model: Model[Any], detector: Detector, allowances: list[Allowance], devices: dict[int, list[str]]
    ) -> None:
        self._model = model
        self._detector = detector
        self._devices = devices
        self._log = IncidentLog(Describer(), allowances, quiet_us(model))
        self._origins = [replace(each, class_names=model.verdict_classes.names) for each in detector.origins()]
        self._waiting = Records.of(np.zeros((0, 0)))
        self._explained = 0

    @property
    def allow(self) -> AllowList:
        return self._log.allow

    def expect(self, records: Records) -> None:
        """Final verdicts come in the order of their records, but maybe later."""
        bare = Records(records.number, records.values[:, :0], records.time_s, records.device)
        self._waiting = Records.concat([self._waiting, bare])

    def _verdict_hits(self, scored: Scored, records: Records) -> Array:
        rows = np.flatnonzero(scored.labels >= self._model.classes.normal_count)
        hits = plain_hits(len(rows), VERDICT, MEDIUM, times_us(records[rows]))
        hits["ends"]["source"]["low"] = records.device[rows].view(np.int64)
        hits["row"] = rows
        hits["number"] = scored.number[rows] + 1
        hits["detail"] = scored.labels[rows]
        hits["value"] = scored.scores[rows]
        hits["support"] = FLOW_SUPPORT if self._model.schema.dataset == FLOWS else 0
        # Some normal rows are always just past the threshold. In a sequence, an attack shows by lasting.
        barely_unknown = (hits["detail"] == len(self._model.classes.names)) & (hits["value"] <= SURE_SCORE)
        if self._model.ordered:
            hits["support"][barely_unknown] = np.maximum(hits["support"][barely_unknown], SUPPORT)
        else:
            hits["severity"][barely_unknown] = LOW
        return hits

    def add(self, scored: Scored) -> None:
        records = self._waiting[: len(scored)]
        self._waiting = self._waiting[len(scored) :]
        hits = self._detector.hits()
        if hits is None:
            hits = self._verdict_hits(scored, records)
        if len(hits):
            devices, device_of = np.unique(hits["ends"]["source"]["low"].astype(np.uint64), return_inverse=True)
            ends = np.array([self._ends(device) for device in devices.tolist()], DEVICE_KEY)
            hits["ends"]["source"] = ends[device_of, 0]
            hits["ends"]["target"] = ends[device_of, 1]
        for event in self._log.add([hits], self._origins):
            if event.kind == VERDICT and self._explained < MAX_EXPLAINED:
                event.features = self._detector.features_of(np.array([event.first.hit["number"] - 1]))[0]
                self._explained += 1
        self._log.draw()

    def _ends(self, device: int) -> list[DeviceKey]:
        with suppress(InputError):
            if 0 < len(addresses := [parse_device(cell) for cell in self._devices.get(device, ())]) <= 2:
                return [*addresses, NOBODY][:2]
        signed = int(np.uint64(device).view(np.int64))
        return [DeviceKey(NAMED_DEVICE, signed), NOBODY]

    def finish(self) -> list[OpenEvent]:
        events = [event for incident in self._log.tracker.incidents.values() for event in incident.events]
        for event in events:
            event.origin = None  # it holds the detector, which cannot travel between machines
        return sorted(events, key=lambda event: (event.first_us, event.numbers))


def incidents_of(
    causes: list[OpenEvent], name: str, model: Model[Any], devices: dict[int, list[str]]
) -> list[Incident]:
    tracker = Tracker(quiet_us(model))
    origins = _origins(name, model)
    for event in causes:
        event.origin = origins[event.model]
        tracker.add(event)
    incidents = Describer(device_names=devices).incidents(tracker.incidents.values())
    if not model.schema.in_order:
        return incidents
    return [replace(_by_rows(each), events=[*map(_by_rows, each.events)], plot=None) for each in incidents]


def _by_rows(happening: Any) -> Any:
    """An incident or an event of rows that are only in order. Their times stand for their numbers."""
    first, last = (round(time_us / SECOND_US / ROW_S) for time_us in (happening.first_us, happening.last_us))
    rows = f" (rows {first:,} to {last:,})" if last > first else ""
    return replace(happening, sentence=happening.sentence + rows, first_us=0, last_us=0, ended_us=0)
