"""A labelled capture as a table, for training and evaluation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.captures.features import DEVICE, TIME, flow_columns_for, flow_frame, liveliest_points, message_frame
from coilwarden.captures.labels import CaptureLabels
from coilwarden.captures.reading import CaptureReader, sensors_of
from coilwarden.tables.reader import read_as, read_table
from coilwarden.tables.schema import CaptureOrigin, Classes, ColumnOptions, Schema, Table
from coilwarden.tables.sources import Source
from coilwarden.tables.tally import Tally
from coilwarden.traffic.records import ABSENT, ETHERNET, Flows, Traffic
from coilwarden.wire.flows.columns import CORRECTED, check_dialect
from coilwarden.wire.services import Ports, port_settings
from coilwarden.wire.tap import Tap

LABEL = "Label"
_LEFT_OUT = ("data", "packets", "sightings", "senders")


@dataclass(frozen=True)
class CaptureOptions:
    labels: str | Path | None = None
    records: str | None = None
    dialect: str | None = None
    port: Ports = None


def _kept(batch: Traffic) -> Traffic:
    """A copy without the bytes, or what points into them. Only messages on an EtherType keep theirs."""
    rows = {name: (value[:0] if name in _LEFT_OUT else value).copy() for name, value in batch.arrays().items()}
    on_link = batch.messages["number"][batch.messages["ends"]["transport"] == ETHERNET]
    packets = batch.packets[np.isin(batch.packets["number"], on_link)]
    sizes = packets["captured_bytes"]
    starts = np.cumsum(sizes) - sizes
    rows["data"] = batch.data[np.repeat(packets["payload_at"] - starts, sizes) + np.arange(sizes.sum())]
    packets["payload_at"] = starts
    packets["ethernet_at"] = ABSENT
    rows["packets"] = packets
    return replace(batch, **rows)


def _joined(batches: list[Traffic]) -> Traffic:
    messages, spans = [], []
    spans_before = values_before = 0
    for batch in batches:
        messages.append(batch.messages.copy())
        messages[-1]["first_span"] += spans_before
        spans.append(batch.spans.copy())
        spans[-1]["first_value"][batch.spans["first_value"] != ABSENT] += values_before
        spans_before += len(batch.spans)
        values_before += len(batch.values)
    values = np.concatenate([batch.values for batch in batches])
    return Traffic.of(0, messages=np.concatenate(messages), spans=np.concatenate(spans), values=values)


def _read(
    sources: list[Source], options: CaptureOptions, normal: list[str], origin: CaptureOrigin | None, tally: Tally
) -> tuple[pl.DataFrame, CaptureOrigin, tuple[Traffic, ...]]:
    if not options.labels:
        raise InputError(
            "A capture has no labels of its own: give --labels. To learn without any, use 'coilwarden learn'."
        )
    if options.records not in (None, "messages", "flows"):
        raise InputError(f"--records must be messages or flows, not {options.records!r}.")
    records = options.records if not origin else "flows" if origin.dialect else "messages"
    records = records or ("flows" if options.dialect else None)
    dialect = (origin and origin.dialect) or check_dialect(options.dialect or CORRECTED)
    ports, labels = (
        [*(origin.ports if origin else ()), *port_settings(options.port)],
        CaptureLabels(options.labels, normal),
    )
    decodes = records != "flows"
    tap = Tap([] if records == "messages" else [dialect], ports, messages=decodes, contacts=decodes, mark=labels.mark)
    batches: list[Traffic] = []
    frames, marks = [], [np.zeros(0, np.uint16)]
    for batch in CaptureReader(
        [source for sensor in sensors_of(sources) for source in sensor], tap, tally, labels.index
    ):
        if isinstance(batch, Flows):
            frames.append(flow_frame(batch))
            marks.append(batch.heads["mark"].copy())
        elif decodes:
            batches.append(_kept(batch))
    traffic = _joined(batches or [Traffic.of(0)])
    if len(traffic.messages):
        origin = origin or CaptureOrigin(None, liveliest_points(traffic), ports)
        frame, own = message_frame(traffic, origin.points), traffic.messages["mark"].copy()
    elif frames:
        origin, batches = CaptureOrigin(dialect, [], ports), []
        frame, own = pl.concat(frames), np.concatenate(marks)
    else:
        raise InputError(f"No traffic seen: the capture has no {records or 'messages or flows'}.")
    labels.count(own)
    labels.report("flow" if origin.dialect else "message")
    return frame.with_columns(pl.Series(LABEL, labels.names).gather(own)), origin, tuple(batches)


def read_capture_table(sources: list[Source], options: CaptureOptions, columns: ColumnOptions, tally: Tally) -> Table:
    frame, origin, batches = _read(sources, options, list(columns.normal), None, tally)
    roles = {} if origin.dialect else {"time": TIME, "device": [DEVICE]}
    return replace(read_table(frame, replace(columns, label=LABEL, **roles), Tally()), capture=origin, batches=batches)  # type: ignore[arg-type]


def read_capture_as(
    sources: list[Source],
    options: CaptureOptions,
    origin: CaptureOrigin,
    schema: Schema,
    classes: Classes,
    tally: Tally,
) -> Table:
    frame, origin, batches = _read(sources, options, classes.names[: classes.normal_count], origin, tally)
    if origin.dialect:
        spellings = flow_columns_for([column.name for column in schema.features], origin.dialect)
        frame = frame.select(LABEL, **{name: own for name, own in spellings.items() if own})
    table = read_as(frame, replace(schema, label=LABEL), classes, Tally())
    return replace(table, capture=origin, batches=batches, habits={})
