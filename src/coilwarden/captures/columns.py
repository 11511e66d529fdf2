"""Records to columns in one pass. NumPy would walk over all the records once for each field."""

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import kernel, subkernel
from coilwarden.traffic.devices import with_device
from coilwarden.traffic.records import ABSENT

_WIDE = ("number", "time_us", "request_number", "address")
_NARROW = (
    *("source_port", "destination_port", "count", "protocol", "function", "subfunction", "request", "operation"),
    *("unit", "transaction", "exception", "fault", "response_us", "first_value"),
)
_SOURCE, _DESTINATION, _FUNCTION, _POINTS = range(4)  # the hashes


@subkernel
def _points_key(key: int, spans: Array) -> int:
    for span in spans:
        key = hash_table.mixed(hash_table.mixed(key, span.address), span.area << 8 | span.step)
        key = hash_table.mixed(key, span.block << 32 | span.count)
    return key


@kernel
def _fill(secret: int, messages: Array, spans: Array, keys: Array, wide: Array, narrow: Array) -> None:
    for row, message in enumerate(messages):
        ends = message.ends
        own = spans[message.first_span : message.first_span + message.spans]
        master_at = _SOURCE if message.from_master else _DESTINATION
        device_at = _DESTINATION if message.from_master else _SOURCE
        keys[master_at, row] = with_device(secret, ends.source)
        keys[device_at, row] = with_device(secret, ends.target)
        function = hash_table.mixed(secret, message.protocol << 16 | message.function & 0xFFFF)
        keys[_FUNCTION, row] = hash_table.mixed(function, message.subfunction)
        keys[_POINTS, row] = _points_key(secret, own)

        # In the order of _WIDE and _NARROW.
        wide[0, row] = message.number
        wide[1, row] = message.time_us
        wide[2, row] = message.request_number
        wide[3, row] = own[0].address if len(own) else ABSENT
        narrow[master_at, row] = ends.source_port
        narrow[device_at, row] = ends.target_port
        narrow[2, row] = own[0].count if len(own) else ABSENT
        narrow[3, row] = message.protocol - 1
        narrow[4, row] = message.function
        narrow[5, row] = message.subfunction
        narrow[6, row] = message.request
        narrow[7, row] = message.operation
        narrow[8, row] = message.unit
        narrow[9, row] = message.transaction
        narrow[10, row] = message.exception
        narrow[11, row] = message.fault or message.quirk
        narrow[12, row] = message.response_us
        narrow[13, row] = message.first_value


def message_columns(messages: Array, spans: Array) -> tuple[Array, dict[str, Array]]:
    """Hashes of each message's sender, receiver, function and points; and its numbers, with its first span's."""
    keys = np.empty((_POINTS + 1, len(messages)), np.int64)
    wide = np.empty((len(_WIDE), len(messages)), np.int64)
    narrow = np.empty((len(_NARROW), len(messages)), np.int32)
    _fill(hash_table.SECRET, messages, spans, keys, wide, narrow)
    return keys, dict(zip(_WIDE + _NARROW, [*wide, *narrow], strict=True))


@kernel
def address_keys(secret: int, heads: Array, keys: Array) -> None:
    for row, head in enumerate(heads):
        keys[0, row] = with_device(secret, head.ends.source)
        keys[1, row] = with_device(secret, head.ends.target)
