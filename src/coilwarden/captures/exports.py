"""Messages and flows as the tables that `extract` writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from coilwarden.base.arrays import Array
from coilwarden.base.hash_table import SECRET
from coilwarden.captures.columns import address_keys, message_columns
from coilwarden.captures.community import ID_LETTERS, community_ids
from coilwarden.captures.dictionaries import Dictionaries
from coilwarden.captures.reading import FrameIndex
from coilwarden.traffic.devices import device_text
from coilwarden.traffic.names import points_name
from coilwarden.traffic.records import ABSENT, FAULTS, FLOW, MESSAGE, OPERATIONS, SECOND_US, SPAN, Flows
from coilwarden.wire.flows.columns import AS_2017, CITING_COLUMNS, ENDPOINT_COLUMNS
from coilwarden.wire.flows.columns import DIALECTS as FEATURES
from coilwarden.wire.protocols.registry import PROTOCOLS, function_name, protocol_name

MAX_NAMED_SPANS = 128
_MAY_BE_EMPTY = (
    *("function", "subfunction", "unit", "transaction", "points", "address", "count", "exception", "request_frame"),
    *("response_time_s", "fault"),
)
_TIME = pa.timestamp("us", "UTC")
_CORRECTED_ENDPOINTS = ("Flow ID", "Src IP", "Src Port", "Dst IP", "Dst Port", "Protocol")


def _numbers(values: Array, present: Array | None = None, kind: Any = None) -> Any:
    """From the buffers, because `pa.array` imports pandas where that is installed."""
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(kind or pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _optional(values: Array) -> Any:
    return _numbers(values, values != ABSENT)


def _strings(texts: Sequence[str]) -> Any:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def _coded(codes: Array, texts: Sequence[str], present: Array | None = None) -> Any:
    return pa.DictionaryArray.from_arrays(
        _numbers(codes.astype(np.int32, copy=False), present), _strings(texts), safe=False
    )


def _flow_ids(
    source: tuple[Array, list[str]], target: tuple[Array, list[str]], numbers: list[Array], swap: Array
) -> Any:
    """The 2017 meter puts the lower address first."""
    (source_codes, source_texts), (target_codes, target_texts) = source, target
    hosts = _strings([*source_texts, *target_texts])
    codes = source_codes, target_codes + len(source_texts)
    parts = [hosts.take(_numbers(np.where(swap, *pair))) for pair in (codes[::-1], codes)]
    parts += [
        _numbers(each).cast(pa.string())
        for each in (np.where(swap, *numbers[1::-1]), np.where(swap, *numbers[:2]), numbers[2])
    ]
    return compute.binary_join_element_wise(*parts, _strings(["-"])[0])


def _table(columns: dict[str, Any]) -> Any:
    """Columns that can have no gaps say so, which spares Parquet a level for each of their cells."""
    schema = pa.schema(pa.field(name, column.type, name in _MAY_BE_EMPTY) for name, column in columns.items())
    return pa.Table.from_arrays(list(columns.values()), schema=schema)


class Exporter:
    def __init__(self, index: FrameIndex, label_names: Sequence[str] | None = None) -> None:
        self._index = index
        self._label_names = label_names
        self._dictionaries = Dictionaries()

    def _files(self, numbers: Array) -> tuple[Any, Array]:
        files, frames = self._index.locate(numbers)
        first, last = (files.min(), files.max()) if len(files) else (0, 0)
        return _coded(files - first, self._index.names[first : last + 1]), frames

    def _labels(self, name: str, marks: Array) -> dict[str, Any]:
        if not self._label_names:
            return {}
        names, codes = np.unique(self._label_names, return_inverse=True)
        return {name: _coded(codes[marks], names.tolist())}

    def no_messages(self) -> Any:
        return self.messages(np.zeros(0, MESSAGE), np.zeros(0, SPAN), np.zeros(0))

    def messages(self, messages: Array, spans: Array, values: Array) -> Any:
        """The table borrows `values`, and nothing else."""
        ends, from_master = messages["ends"], messages["from_master"]
        keys, own = message_columns(messages, spans)

        def points(row: int) -> str:
            named = spans[messages["first_span"][row] :][: min(messages["spans"][row], MAX_NAMED_SPANS)]
            return ", ".join(
                points_name(*span) for span in named[["area", "block", "address", "count", "step"]].tolist()
            )

        spellers = (
            lambda row: device_text(ends["source" if from_master[row] else "target"][row]),
            lambda row: device_text(ends["target" if from_master[row] else "source"][row]),
            lambda row: function_name(*messages[["protocol", "function", "subfunction"]][row].item()),
            points,
        )
        source, destination, names, named = map(self._dictionaries.encode, keys, spellers)
        paired = own["request_number"] > 0
        files, frames = self._files(own["number"])
        offsets = _numbers(np.append(own["first_value"], np.int32(len(values))))
        protocol_names = [
            protocol_name(code) or str(code) for code in range(1, max(each.code for each in PROTOCOLS) + 1)
        ]
        item = pa.field("item", pa.float64(), nullable=False)
        columns = {
            "frame": _numbers(frames),
            "protocol": _coded(own["protocol"], protocol_names),
            "function": _optional(own["function"]),
            "subfunction": _optional(own["subfunction"]),
            "function_name": _coded(*names),
            "kind": _coded(own["request"], ("response", "request")),
            "operation": _coded(own["operation"], OPERATIONS),
            "time": _numbers(own["time_us"], kind=_TIME),
            "source": _coded(*source),
            "source_port": _numbers(own["source_port"]),
            "destination": _coded(*destination),
            "destination_port": _numbers(own["destination_port"]),
            "unit": _optional(own["unit"]),
            "transaction": _optional(own["transaction"]),
            "points": _coded(*named, own["count"] != ABSENT),
            "address": _optional(own["address"]),
            "count": _optional(own["count"]),
            "values": pa.ListArray.from_arrays(offsets, _numbers(values), pa.list_(item)),
            "exception": _optional(own["exception"]),
            "request_frame": _numbers(self._index.locate(own["request_number"])[1], paired),
            "response_time_s": _numbers(own["response_us"] / SECOND_US, paired),
            "fault": _coded(own["fault"], FAULTS, own["fault"] > 0),
            "file": files,
            **self._labels("label", messages["mark"]),
        }
        return _table(columns)

    def no_flows(self, dialect: str) -> Any:
        return self.flows(Flows(dialect, np.zeros(0, FLOW), np.zeros((0, len(FEATURES[dialect])))))

    def flows(self, flows: Flows) -> Any:
        heads = flows.heads
        ends = heads["ends"]
        keys = np.empty((2, len(heads)), np.int64)
        address_keys(SECRET, heads, keys)
        source = self._dictionaries.encode(keys[0], lambda row: device_text(ends["source"][row]))
        target = self._dictionaries.encode(keys[1], lambda row: device_text(ends["target"][row]))
        numbers = [ends[name].astype(np.int32) for name in ("source_port", "target_port", "transport")]
        swap = ends["source"]["low"] ^ 0x80808080 > ends["target"]["low"] ^ 0x80808080  # as signed octets
        identities = _flow_ids(source, target, numbers, swap & (flows.dialect == AS_2017))
        source_port, target_port, transport = map(_numbers, numbers)
        endpoints = identities, _coded(*source), source_port, _coded(*target), target_port, transport

        icmp = heads["icmp_type"] != ABSENT
        true_ends = ends.copy()
        true_ends["transport"] = heads["transport"]
        true_ends["source_port"][icmp] = heads["icmp_type"][icmp]
        true_ends["target_port"][icmp] = heads["icmp_code"][icmp]
        files, first_frames = self._files(heads["first_number"])
        last_frames = self._index.locate(heads["last_number"])[1]
        offsets = pa.py_buffer(np.arange(len(heads) + 1, dtype=np.int32) * ID_LETTERS)
        citations = (
            _numbers(heads["end_us"], kind=_TIME),
            pa.StringArray.from_buffers(len(heads), offsets, pa.py_buffer(community_ids(true_ends))),
            files,
            _numbers(first_frames),
            _numbers(last_frames),
        )
        columns = {
            **dict(zip(ENDPOINT_COLUMNS if flows.dialect == AS_2017 else _CORRECTED_ENDPOINTS, endpoints, strict=True)),
            "Timestamp": _numbers(heads["start_us"], kind=_TIME),
            **dict(zip(FEATURES[flows.dialect], map(_numbers, np.ascontiguousarray(flows.features.T)), strict=True)),
            **dict(zip(CITING_COLUMNS, citations, strict=True)),
            **self._labels("Label", heads["mark"]),
        }
        return _table(columns)
