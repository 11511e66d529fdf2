"""Incidents and inventories as HTML: the report, and the parts that the dashboard shares with it."""

from __future__ import annotations

from functools import cache

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from coilwarden.assets.inventory import Inventory
from coilwarden.base.wording import counted, duration_text, listed, moment_text, number_text, printable
from coilwarden.incidents.incident import Incident
from coilwarden.report import drawings, incident_tables, inventory_tables
from coilwarden.report.network_map import alarms_of, network_map
from coilwarden.report.next_steps import next_steps
from coilwarden.traffic.hits import SEVERITIES
from coilwarden.traffic.records import SECOND_US
from coilwarden.traffic.techniques import TECHNIQUES

MAX_SHOWN = 500  # of an incident's events
MAX_CARDS = 100  # further incidents get a row each
MAX_TABLE_ROWS = 20_000  # of devices, of links and of permissions


def _shown(value: object) -> object:
    """Escape characters and overrides of the direction of writing are spelled out, wherever they come from."""
    if isinstance(value, (int, float, Markup)):  # markup is what a macro has already shown
        return value
    text = str(value)
    return text if text.isprintable() else "\n".join(map(printable, text.split("\n")))


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("coilwarden.report", "templates"),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "moment": moment_text,
        "moment_s": lambda time_s: moment_text(time_s * SECOND_US),
        "number": number_text,
        "whole": "{:,.0f}".format,
        "counted": counted,
        "listed": listed,
        "duration": duration_text,
    }
    environment.globals |= {
        "drawings": drawings,
        "incident_tables": incident_tables,
        "inventory_tables": inventory_tables,
        "next_steps": next_steps,
        "SEVERITIES": SEVERITIES,
        "TECHNIQUES": TECHNIQUES,
        "MAX_SHOWN": MAX_SHOWN,
        "MAX_CARDS": MAX_CARDS,
        "MAX_TABLE_ROWS": MAX_TABLE_ROWS,
    }
    return environment


def incident_report(
    incidents: list[Incident], inventory: Inventory | None, headline: str, remarks: list[str], facts: dict[str, str]
) -> str:
    """`incidents` have the most severe first."""
    inventory = inventory or Inventory()
    alerts = [each for each in incidents if each.is_alert]
    page = templates().get_template("incidents.html")
    return page.render(
        alerts=alerts,
        notes=[each for each in incidents if not each.is_alert],
        inventory=inventory,
        names={device.address: device.name for device in inventory.devices if device.name},
        drawn_map=network_map(inventory, alarms_of(alerts)) if inventory.devices else None,
        headline=headline,
        remarks=remarks,
        facts=facts,
    )
