"""Many incidents in a few rows: by kind, and by device."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from coilwarden.assets.searching import address_order
from coilwarden.base.wording import listed
from coilwarden.incidents.incident import Incident
from coilwarden.report.inventory_tables import filled_columns
from coilwarden.report.tables import TextTable
from coilwarden.traffic.hits import SEVERITIES

MAX_SUMMED_DEVICES = 10


def _gravest_first(groups: Mapping[str, list[Incident]]) -> list[tuple[str, str, list[Incident]]]:
    """Each with its highest severity."""
    levels = {name: max(each.level for each in incidents) for name, incidents in groups.items()}
    names = sorted(groups, key=lambda name: (-levels[name], -len(groups[name]), address_order(name)))
    return [(name, SEVERITIES[levels[name]], groups[name]) for name in names]


def devices_of(incident: Incident) -> list[str]:
    """The sources first."""
    sources = [incident.source, *(event.source for event in incident.events)]
    targets = [*incident.targets, *(event.target for event in incident.events)]
    return list(dict.fromkeys(filter(None, [*sources, *targets])))


def by_kind(incidents: list[Incident]) -> TextTable:
    groups = defaultdict(list)
    for incident in incidents:
        groups[incident.title].append(incident)
    rows = []
    for title, severity, own in _gravest_first(groups):
        sources = dict.fromkeys(each.source for each in own if each.source)
        rows.append([title, severity, listed(list(sources)), f"{len(own):,}"])
    return filled_columns("By kind", ["Kind", "Worst", "Source address", "Incidents"], rows, len(rows), 3)


def by_device(incidents: list[Incident], names: Mapping[str, str]) -> TextTable:
    groups = defaultdict(list)
    for incident in incidents:
        for device in devices_of(incident):
            groups[device].append(incident)
    rows = []
    for device, severity, own in _gravest_first(groups)[:MAX_SUMMED_DEVICES]:
        called = f"{names[device]} ({device})" if device in names else device
        caused = sum(each.source == device for each in own)
        rows.append([called, severity, f"{len(own):,}", f"{caused:,}"])
    note = f"The {len(rows)} worst of {len(groups):,} devices." if len(groups) > len(rows) else ""
    return TextTable("By device", ["Device", "Worst", "Incidents", "As the source"], rows, note, 2)
