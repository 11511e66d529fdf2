"""The report that `detect --report` gives for a capture, for a period of the store."""

from __future__ import annotations

import time
from collections import Counter

from starlette.responses import HTMLResponse, Response

from coilwarden.base.errors import InputError
from coilwarden.base.wording import counted, moment, moment_text, parse_moment_us
from coilwarden.dashboard.assets import assets_of
from coilwarden.dashboard.visit import Visit, download
from coilwarden.engine.coverage import Coverage
from coilwarden.incidents.incident import by_severity
from coilwarden.report.incident_pages import incident_report
from coilwarden.sensor.health import Health, trouble_of
from coilwarden.sensor.store import Store
from coilwarden.traffic.records import SECOND_US

MAX_INCIDENTS = 20_000
_MINUTE_US = 60 * SECOND_US
_DAY_US = 86_400 * SECOND_US
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


def _span(run: Coverage) -> str:
    return f"from {moment_text(run.first_us)} to {moment_text(run.last_us)} UTC"


def _remarks(store: Store, health: Health | None, start_us: int, end_us: int) -> list[str]:
    """What the sensor's runs in the period covered. The last is told in full."""
    runs = store.runs_between(start_us, end_us)
    now = []
    if health and health.coverage.total and health.coverage.last_us >= start_us and health.coverage.first_us < end_us:
        runs = [*(run for run in runs if run != health.coverage), health.coverage]
        trouble = trouble_of(health)
        now = [trouble and f"Now: {trouble}.", *health.cautions]
    if not runs:
        return ["The store does not say that anything was watched in this period."]
    *earlier, last = runs
    remarks = [f"The sensor watched {_span(run)}. {run.caveat()}".strip() for run in earlier]
    remarks.append(
        f"What follows is about the sensor's {'last' if earlier else 'one'} run in this period, {_span(last)}."
    )
    return [*remarks, *filter(None, [last.caveat(), *last.lines(), *now])]


def _report(store: Store, start_us: int, end_us: int) -> str:
    identities = store.going_on_between(start_us, end_us, MAX_INCIDENTS + 1)
    if len(identities) > MAX_INCIDENTS:
        raise InputError(f"A report has at most {MAX_INCIDENTS:,} incidents. Choose a shorter period.")
    found = list(filter(None, map(store.incident, identities)))
    incidents = by_severity([incident for incident, _ in found])
    health = store.fact("health", Health)
    facts = {"Period": f"{moment_text(start_us)} to {moment_text(end_us)} UTC"}
    if health:
        facts["Input"] = health.source
    if states := Counter(state for incident, state in found if incident.is_alert):
        facts["Their states now"] = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    facts["Made"] = f"{moment_text(int(time.time()) * SECOND_US)} UTC, with the network as it was known then"
    notes = len(incidents) - states.total()
    headline = f"{counted(states.total(), 'incident')} and {counted(notes, 'note')} are stored for this period."
    remarks = _remarks(store, health, start_us, end_us)
    return incident_report(incidents, assets_of(store).inventory, headline, remarks, facts)


def report(visit: Visit) -> Response:
    if not visit.given("from"):
        health = visit.store.fact("health", Health)
        latest_us = max(visit.store.time_span_us()[1], health.coverage.last_us if health else 0)
        end_us = (latest_us or int(time.time()) * SECOND_US) + _MINUTE_US
        return visit.page("period", start=moment(end_us - 7 * _DAY_US), end=moment(end_us))
    start_us = parse_moment_us(visit.given("from"), "From")
    end_us = int(time.time()) * SECOND_US
    if end := visit.given("to"):
        end_us = parse_moment_us(end, "To")
        if len(end) == len("2024-01-31") and "-" in end:  # a date includes its day
            end_us += _DAY_US - 1
    if end_us <= start_us:
        raise InputError("The period must end after it starts.")
    page = _report(visit.store, start_us, end_us)
    if visit.given("download"):
        return download(page, f"incidents-{moment(start_us):%Y-%m-%d}.html", "text/html")
    return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})
