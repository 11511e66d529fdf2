"""Reviewing what was learned, accepting events into the baseline, and going back."""

from __future__ import annotations

from starlette.exceptions import HTTPException
from starlette.responses import Response

from coilwarden.base.wording import counted
from coilwarden.dashboard import expecting
from coilwarden.dashboard.assets import assets_of
from coilwarden.dashboard.incidents import PAGE_ROWS, find
from coilwarden.dashboard.visit import Visit
from coilwarden.report.incident_pages import MAX_SHOWN
from coilwarden.report.inventory_tables import commands_first
from coilwarden.sensor.accepting import acceptable

PERMISSION_ROWS = 200


def review(visit: Visit) -> Response:
    assets = assets_of(visit.store)
    return visit.page(
        "baseline",
        assets=assets,
        changes=visit.paged(visit.store.baseline_changes()[::-1], PAGE_ROWS),
        new_devices=sum(map(assets.is_new, assets.inventory.devices)),
        new_links=visit.paged(list(filter(assets.is_new_link, assets.inventory.links)), PAGE_ROWS, "links"),
        permissions=visit.paged(commands_first(assets.learned.inventory.permissions), PERMISSION_ROWS, "requests"),
    )


def accept(visit: Visit) -> Response:
    """Show the events that could be accepted, and ask the sensor only for those that come back chosen."""
    incident, _ = find(visit)
    offered = acceptable(visit.store, incident.id)[:MAX_SHOWN]
    chosen = [event.id for event in offered if event.id in visit.form.getlist("event")]
    if chosen:
        number = visit.store.ask_to_accept(incident.id, chosen)
        visit.record("accepted into the baseline", incident.id, f"{counted(len(chosen), 'event')}, as change {number}")
        return visit.go_to("/baseline")
    return visit.page(
        "accept",
        incident=incident,
        offered=offered,
        suggested=expecting.suggested(incident),
        refused="save" in visit.form,
    )


def go_back(visit: Visit) -> Response:
    number = visit.request.path_params["number"]
    if not any(change.number == number and change.kept for change in visit.store.baseline_changes()):
        raise HTTPException(404, "No baseline was kept from before that change.")
    visit.store.ask_to_go_back(number)
    visit.record("took the baseline back", detail=f"to before change {number}")
    return visit.go_to("/baseline")
