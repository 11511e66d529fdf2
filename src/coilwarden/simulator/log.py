"""Messages as the table that a data logger on the line would write."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import polars as pl

from coilwarden.simulator.messages import PRESSURE, READ, SETTINGS, WRITE, Message
from coilwarden.simulator.process import Settings

_SETTINGS = [setting.name for setting in fields(Settings)]
_COLUMNS = {
    "time": pl.Float64,
    **dict.fromkeys(("unit", "function", "length", "request", "checksum_ok"), pl.Int32),
    **dict.fromkeys((*_SETTINGS, "pressure_psi"), pl.Float32),
    "label": pl.String,
}


def _row(message: Message) -> tuple[Any, ...]:
    pdu = message.pdu
    writes, reads = pdu[0] == WRITE and message.is_request, pdu[0] == READ and not message.is_request
    return (
        *(round(message.time_s, 6), message.unit, pdu[0], len(pdu), int(message.is_request), int(message.intact)),
        *(SETTINGS.unpack(pdu[-SETTINGS.size :]) if writes else [None] * len(_SETTINGS)),
        *(PRESSURE.unpack(pdu[-PRESSURE.size :]) if reads else [None]),
        message.label,
    )


def as_table(messages: Iterable[Message]) -> pl.DataFrame:
    return pl.DataFrame(list(map(_row, messages)), schema=_COLUMNS, orient="row")
