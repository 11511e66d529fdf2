"""Incidents and inventories as HTML: the report, and the parts that the dashboard shares with it."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from coilwarden.assets.inventory import Inventory
from coilwarden.base.files import write_text
from coilwarden.base.wording import counted, duration_text, moment_text, number_text, printable
from coilwarden.incidents.incident import Incident
from coilwarden.report import drawings, inventory_tables
from coilwarden.traffic.techniques import TECHNIQUES

MAX_SHOWN = 500  # of incidents, of notes, and of the rows of each table


def _shown(value: object) -> Markup:
    """Escape characters and overrides of the direction of writing are spelled out, wherever they come from."""
    return Markup("\n".join(map(printable, escape(value).split("\n"))))


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("coilwarden.report", "templates"),
        autoescape=True,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"moment": moment_text, "number": number_text, "counted": counted, "duration": duration_text}
    environment.globals |= {
        "drawings": drawings,
        "inventory_tables": inventory_tables,
        "TECHNIQUES": TECHNIQUES,
        "MAX_SHOWN": MAX_SHOWN,
    }
    return environment


def write_incidents(
    path: Path,
    incidents: list[Incident],
    inventory: Inventory | None,
    headline: str,
    remarks: list[str],
    facts: dict[str, str],
) -> None:
    alerts, notes = ([each for each in incidents if each.is_alert == wanted] for wanted in (True, False))
    page = templates().get_template("incidents.html")
    write_text(
        path,
        page.render(alerts=alerts, notes=notes, inventory=inventory, headline=headline, remarks=remarks, facts=facts),
    )
