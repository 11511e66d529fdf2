"""A table's verdicts as incidents."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from coilwarden.base.errors import InputError
from coilwarden.classifiers.checks import VERDICT
from coilwarden.classifiers.model import Model
from coilwarden.classifiers.stream import Detector
from coilwarden.engine.class_counts import Scored
from coilwarden.incidents.allow import Allowance
from coilwarden.incidents.describing import Describer
from coilwarden.incidents.grouping import QUIET_US, Finding
from coilwarden.incidents.incident import Incident
from coilwarden.incidents.log import IncidentLog
from coilwarden.incidents.tracker import Tracker
from coilwarden.models.table_baseline import TableBaseline, field_names
from coilwarden.tables.records import Records
from coilwarden.tables.schema import FLOWS
from coilwarden.traffic.devices import DEVICE_KEY, NOBODY, DeviceKey, parse_device
from coilwarden.traffic.hits import MEDIUM, NAMED_DEVICE, plain_hits
from coilwarden.traffic.kinds import Origin
from coilwarden.traffic.records import SECOND_US

FLOW_SUPPORT = 5  # one flow's verdict is a note
QUIET_ROWS = 24  # in an hourly table, an hour is no pause
MAX_EXPLAINED = 50  # of a classifier's incidents; each takes some milliseconds


def _origin(name: str, model: Model[Any]) -> Origin:
    rules = model.scorer.rules if isinstance(model.scorer, TableBaseline) else None
    unit = "flow" if model.schema.dataset == FLOWS else "row"
    return Origin(
        name, model.classes.names, unit, rules, field_names(model.schema), None if rules else model.explainer.reasons
    )


def quiet_us(model: Model[Any]) -> int:
    """How long a pause ends an incident."""
    return max(QUIET_US, int(QUIET_ROWS * (model.scorer.pace_s or 0) * SECOND_US))


class RowCauses:
    def __init__(
        self, model: Model[Any], detector: Detector, allowances: list[Allowance], devices: dict[int, list[str]]
    ) -> None:
        self._model, self._detector, self._devices = model, detector, devices
        self._log, self._origin = (
            IncidentLog(Describer(), allowances, quiet_us(model)),
            Origin("", model.classes.names),
        )
        self._origin.histories = getattr(detector, "histories", None)
        self._waiting = Records.of(np.zeros((0, 0)))
        self._explained = 0

    @property
    def silenced(self) -> Counter[str]:
        return self._log.allow.silenced

    def expect(self, records: Records) -> None:
        """Final verdicts come in the order of their records, but maybe later."""
        bare = Records(records.number, records.values[:, :0], records.time_s, records.device)
        self._waiting = Records.concat([self._waiting, bare])

    def add(self, scored: Scored) -> None:
        records, self._waiting = self._waiting[: len(scored)], self._waiting[len(scored) :]
        hits = self._detector.hits()
        if hits is None:
            rows = np.flatnonzero(scored.labels >= self._model.classes.normal_count)
            hits = plain_hits(len(rows), VERDICT, MEDIUM, records.time_s[rows].clip(0, 2e11) * SECOND_US)
            hits["row"], hits["number"], hits["detail"], hits["value"] = (
                rows,
                scored.number[rows] + 1,
                scored.labels[rows],
                scored.scores[rows],
            )
            hits["support"] = FLOW_SUPPORT * (self._model.schema.dataset == FLOWS)
        if len(hits):
            devices, device_of = np.unique(records.device[hits["row"]], return_inverse=True)
            ends = np.array([self._ends(device) for device in devices.tolist()], DEVICE_KEY)
            hits["ends"]["source"], hits["ends"]["target"] = ends[device_of, 0], ends[device_of, 1]
        for finding in self._log.add([hits], [self._origin]):
            if finding.kind == VERDICT and self._explained < MAX_EXPLAINED:
                finding.features = self._detector.features_of(np.array([finding.hit["number"] - 1]))[0]
                self._explained += 1
        self._log.draw()

    def _ends(self, device: int) -> list[DeviceKey]:
        with suppress(InputError):
            if 0 < len(addresses := [parse_device(cell) for cell in self._devices.get(device, ())]) <= 2:
                return [*addresses, NOBODY][:2]
        return [DeviceKey(NAMED_DEVICE, device - (device >> 63 << 64)), NOBODY]

    def finish(self) -> list[Finding]:
        findings = [finding for case in self._log.tracker.cases.values() for finding in case.findings]
        for finding in findings:
            finding.origin = Origin()  # it holds the detector, which cannot travel between machines
        return sorted(findings, key=lambda finding: (finding.first_us, finding.numbers))


def incidents_of(causes: list[Finding], name: str, model: Model[Any], devices: dict[int, list[str]]) -> list[Incident]:
    tracker, describer, origin = Tracker(quiet_us(model)), Describer(device_names=devices), _origin(name, model)
    for finding in causes:
        finding.origin = origin
        tracker.add(finding)
    return describer.incidents(tracker.cases.values())
