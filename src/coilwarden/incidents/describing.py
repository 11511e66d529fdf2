"""A case to the incident that users see."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coilwarden.assets.tags import Tags
from coilwarden.captures.community import community_ids
from coilwarden.captures.reading import FrameIndex
from coilwarden.checks.probes import ProbeCheck
from coilwarden.classifiers.checks import FLOW_VERDICT
from coilwarden.incidents.grouping import MAX_TARGETS, Finding
from coilwarden.incidents.incident import Incident, ValuePlot
from coilwarden.incidents.naming import Wording
from coilwarden.incidents.tracker import Case
from coilwarden.traffic.devices import ENDS, NOBODY
from coilwarden.traffic.hits import LOW, NAMED_DEVICE, SEVERITIES
from coilwarden.traffic.kinds import Topic
from coilwarden.traffic.records import ABSENT, AREAS, COLUMN, OPERATIONS, TCP, UDP
from coilwarden.wire.protocols.registry import protocol_name
from coilwarden.wire.services import transport_name

MAX_ALSO = 5


@dataclass
class Describer:
    tags: Tags = field(default_factory=Tags)
    index: FrameIndex | None = None  # None for a table
    cites_frames: bool = True
    device_names: dict[int, list[str]] = field(default_factory=dict)

    def _wording(self, finding: Finding) -> Wording:
        return Wording(finding, self.tags, self.device_names)

    def incidents(self, cases: Iterable[Case]) -> list[Incident]:
        leads = {case: case.lead for case in cases}
        ends = np.array([lead.hit["ends"].item() for lead in leads.values()], ENDS)
        return [self._incident(*pair, name) for pair, name in zip(leads.items(), community_ids(ends), strict=True)]

    def _incident(self, case: Case, lead: Finding, community_id: bytes) -> Incident:
        hit, wording, facts = lead.hit, self._wording(lead), lead.kind
        sentence, expected, seen, technique = wording.words()
        counting = [each for each in case.findings if (each.severity > LOW) == (lead.severity > LOW)]
        # A first connection is no news beside what was then done on it.
        implied = Topic.CONNECTION if lead.kind.rank > 40 else None
        others = [each for each in case.findings if each is not lead and each.kind.topic is not implied]
        others.sort(key=lambda each: (-each.severity, -each.kind.rank, each.first_us))
        also = [
            text
            for text in dict.fromkeys(self._wording(each).words()[0] for each in others[: 2 * MAX_ALSO])
            if text != sentence
        ]
        counts = [each.count for each in counting if each.kind == lead.kind]
        of_values = lead.kind.topic is Topic.VALUE  # one reading can be wrong in several points
        return Incident(
            id=case.id,
            severity=SEVERITIES[lead.severity],
            kind=lead.kind.name,
            title=facts.title,
            sentence=sentence,
            first_us=min(each.first_us for each in counting),
            last_us=max(each.last_us for each in counting),
            count=max(counts) if of_values else sum(counts),
            source=wording.host(lead.source),
            targets=list(filter(None, map(wording.host, lead.targets))),
            expected=expected,
            seen=seen,
            also=also[:MAX_ALSO],
            technique=technique or facts.technique,
            protocol=protocol_name(hit["protocol"]) or None,
            plot=_plot(lead, wording),
            allowances=_allowances([(each, self._wording(each)) for each in case.findings]),
            **self._whereabouts(lead, wording, community_id),
        )

    def _whereabouts(self, lead: Finding, wording: Wording, community_id: bytes) -> dict[str, Any]:
        ends, numbers = lead.hit["ends"], sorted(lead.numbers)
        if not self.index:
            return {"rows": numbers}
        if not ends["transport"]:
            return {}
        files, in_file = self.index.locate(np.array(numbers, np.int64))
        frames = in_file[files == files[:1]].tolist() if self.cites_frames else []
        found: dict[str, Any] = {"transport": transport_name(int(ends["transport"])), "frames": frames}
        if ends["transport"] in (TCP, UDP):
            found |= {"source_port": int(ends["source_port"]) or None, "target_port": int(ends["target_port"]) or None}
            if ends["source_port"] and ends["target_port"] and lead.source != NOBODY:
                found["community_id"] = community_id.decode()
        found["file"] = self.index.names[files[0]] if frames else None
        return found | {"wireshark_filter": _filter(lead, wording, frames)}


def _filter(lead: Finding, wording: Wording, frames: list[int]) -> str | None:
    if frames and lead.count <= len(frames) and lead.kind != FLOW_VERDICT:
        return (
            f"frame.number == {frames[0]}" if len(frames) == 1 else f"frame.number in {{{', '.join(map(str, frames))}}}"
        )
    source, targets, ends = (
        wording.host(lead.source),
        list(filter(None, map(wording.host, lead.targets))),
        lead.hit["ends"],
    )
    layer = "ipv6" if ":" in (source or "".join(targets)) else "ip"
    terms = [f"{layer}.addr == {source}"] if source else []
    if len(targets) == 1:
        terms.append(f"{layer}.addr == {targets[0]}")
    if ends["transport"] in (TCP, UDP) and not lead.other_ports:
        port = ends["source_port" if lead.hit["from_device"] else "target_port"]
        terms.append(f"{transport_name(int(ends['transport'])).lower()}.port == {port}")
    if frames and lead.kind not in ProbeCheck.kinds:
        terms.append(f"frame.number >= {frames[0]}")
    return " && ".join(terms) or None


def _plot(lead: Finding, wording: Wording) -> ValuePlot | None:
    history = [(time_us, value) for time_us, value in lead.history if math.isfinite(value)]
    if not history or not lead.first_us:
        return None
    tag, ends = wording.tag, lead.hit
    low, high = (
        end if math.isfinite(end) else None for end in sorted(float(ends[name]) * tag.scale for name in ("low", "high"))
    )
    return ValuePlot(
        wording.points,
        tag.units or "",
        low,
        high,
        [time_us for time_us, _ in history],
        [value * tag.scale for _, value in history],
    )


def _allowances(findings: list[tuple[Finding, Wording]]) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    for finding, wording in findings:
        hit, source = finding.hit, wording.host(finding.source)
        if not source or hit["ends"]["source"]["high"] == NAMED_DEVICE:
            continue
        entry: dict[str, Any] = {"source": [source], "finding": [finding.kind.name]}
        if len(finding.targets) < MAX_TARGETS and finding.targets != [NOBODY]:
            entry["target"] = list(filter(None, map(wording.host, finding.targets)))
        if finding.kind.topic is Topic.REQUEST:
            entry["operation"] = [OPERATIONS[hit["operation"]]]
        elif finding.kind.topic is Topic.CONNECTION and not finding.other_ports:
            entry["port"] = int(hit["ends"]["target_port"])
        elif finding.kind.topic is Topic.VALUE and hit["area"] not in (ABSENT, COLUMN):
            entry |= {"area": AREAS[hit["area"]], "address": int(hit["address"])}
        if entry not in entries:
            entries.append(entry)
    return entries
