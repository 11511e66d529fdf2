"""An inventory as tables of text, for the terminal and the pages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from coilwarden.assets.searching import address_order
from coilwarden.base.wording import duration_text, listed, number_text
from coilwarden.report.tables import TextTable
from coilwarden.traffic.records import AREAS, NAMED_POINT

if TYPE_CHECKING:
    from coilwarden.assets.inventory import Inventory, Link, Permission


def filled_columns(title: str, header: list[str], rows: list[list[str]], total: int, text_columns: int) -> TextTable:
    """Columns with nothing in them are left out."""
    filled = [at for at in range(len(header)) if any(row[at] for row in rows)]
    note = f"The first {len(rows):,} of {total:,}." if total > len(rows) else ""
    text_columns = sum(at < text_columns for at in filled)
    return TextTable(
        title, [header[at] for at in filled], [[row[at] for at in filled] for row in rows], note, text_columns
    )


def devices(inventory: Inventory, most: int) -> TextTable:
    industrial_first = sorted(inventory.devices, key=lambda device: not device.roles)
    rows = [
        [
            listed([each.address, *each.other_addresses], 3),
            each.name or "",
            each.mac or (f"behind {each.router}" if each.router else ""),
            ", ".join(map(str, each.vlans)),
            each.vendor or "",
            ", ".join(filter(None, (each.model, each.order_number, each.firmware))),
            ", ".join(filter(None, (each.role, *each.roles))),
            listed(each.services, 6),
            ", ".join(each.undecoded),
        ]
        for each in industrial_first[:most]
    ]
    header = ["Address", "Name", "MAC", "VLAN", "Vendor", "Model", "Role", "Offers", "Not decoded"]
    return filled_columns("Devices", header, rows, len(inventory.devices), len(header))


def ordered_links(links: Sequence[Link]) -> list[Link]:
    return sorted(links, key=lambda link: (not link.industrial, address_order(link.source), address_order(link.target)))


def links(inventory: Inventory, most: int) -> TextTable:
    ordered = ordered_links(inventory.links)
    rows = [[each.source, each.target, each.service, f"{each.connections:,}"] for each in ordered[:most]]
    return filled_columns("Who talks to whom", ["Client", "Server", "Service", "Connections"], rows, len(ordered), 3)


def commands_first(permissions: Sequence[Permission]) -> list[Permission]:
    return sorted(permissions, key=lambda each: each.operation in ("read", "other"))


def permissions(inventory: Inventory, most: int) -> TextTable:
    return permission_rows(commands_first(inventory.permissions), most)


def permission_rows(ordered: Sequence[Permission], most: int) -> TextTable:
    rows = [
        [
            *(each.master, each.device, each.protocol, "" if each.unit is None else str(each.unit), each.operation),
            each.points[:200] or ", ".join(each.functions),
            f"{each.requests:,}",
            duration_text(each.every_s) if each.every_s and each.operation == "read" else "",
        ]
        for each in ordered[:most]
    ]
    header = ["Master", "Device", "Protocol", "Unit", "Operation", "Points or functions", "Requests", "A request every"]
    return filled_columns("Who does what", header, rows, len(ordered), 6)


def points(table: Any, most: int, total: int | None = None) -> TextTable:
    """Those that change come first."""
    rows = []
    for row in table.sort(table["changes"] == 0, maintain_order=True).head(most).iter_rows(named=True):
        place = row.get("column") or " ".join(
            str(row[part]) for part in ("area", "block", "address") if row[part] not in (None, AREAS[NAMED_POINT])
        )
        seen = " to ".join(dict.fromkeys(number_text(row[f"seen_{end}"]) for end in ("low", "high")))
        texts = (
            row.get("device"),
            row.get("unit"),
            place,
            row.get("name"),
            row.get("type"),
            f"{seen} {row.get('units') or ''}",
        )
        rows.append(
            [
                *("" if text is None else str(text).strip() for text in texts),
                row["range_check"],
                number_text(row["step"]) if row["step"] else "",
                f"{row['changes']:,}",
            ]
        )
    header = ["Device", "Unit", "Point", "Name", "Type", "Range", "Out of range is", "Step", "Changes"]
    return filled_columns("Values", header, rows, total or len(table), 7)


def predictions(table: Any, most: int) -> TextTable:
    rows = [
        [point, listed(inputs, 3), f"{explained:.1%}", number_text(float(f"{error:.2g}"))]
        for point, inputs, explained, error in table.head(most).rows()
    ]
    return filled_columns("Process model", ["Point", "Predicted from", "Explained", "Usual error"], rows, len(table), 2)
