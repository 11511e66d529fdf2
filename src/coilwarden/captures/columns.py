"""Records to columns in one pass. NumPy would walk over all the records once for each field."""

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import kernel
from coilwarden.traffic.devices import with_device
from coilwarden.traffic.records import ABSENT

_WIDE = ("number", "time_us", "request_number", "address")
_NARROW = (
    *("source_port", "destination_port", "count", "protocol", "function", "subfunction", "request", "operation"),
    *("unit", "transaction", "exception", "fault", "response_us", "first_value"),
)


@kernel
def _fill(secret: int, messages: Array, spans: Array, keys: Array, wide: Array, narrow: Array) -> None:
    number, time_us, request_number, address = wide[0], wide[1], wide[2], wide[3]
    for row, message in enumerate(messages):
        ends, way = message.ends, 0 if message.from_master else 1
        keys[way, row], narrow[way, row] = with_device(secret, ends.source), ends.source_port
        keys[1 - way, row], narrow[1 - way, row] = with_device(secret, ends.target), ends.target_port
        function = hash_table.mixed(secret, message.protocol << 16 | message.function & 0xFFFF)
        keys[2, row], key = hash_table.mixed(function, message.subfunction), secret
        own = spans[message.first_span : message.first_span + message.spans]
        for span in own:
            key = hash_table.mixed(hash_table.mixed(key, span.address), span.area << 8 | span.step)
            key = hash_table.mixed(key, span.block << 32 | span.count)
        keys[3, row] = key
        number[row], time_us[row], request_number[row] = message.number, message.time_us, message.request_number
        address[row], narrow[2, row] = (own[0].address, own[0].count) if len(own) else (ABSENT, ABSENT)
        narrow[3, row], narrow[4, row], narrow[5, row] = message.protocol - 1, message.function, message.subfunction
        narrow[6, row], narrow[7, row], narrow[8, row] = message.request, message.operation, message.unit
        narrow[9, row], narrow[10, row], narrow[11, row] = (
            message.transaction,
            message.exception,
            message.fault or message.quirk,
        )
        narrow[12, row], narrow[13, row] = message.response_us, message.first_value


def message_columns(messages: Array, spans: Array) -> tuple[Array, dict[str, Array]]:
    """Hashes of each message's sender, receiver, function and points; and its numbers, with its first span's."""
    keys, wide = (np.empty((columns, len(messages)), np.int64) for columns in (4, len(_WIDE)))
    narrow = np.empty((len(_NARROW), len(messages)), np.int32)
    _fill(hash_table.SECRET, messages, spans, keys, wide, narrow)
    return keys, dict(zip(_WIDE + _NARROW, [*wide, *narrow], strict=True))


@kernel
def address_keys(secret: int, heads: Array, keys: Array) -> None:
    for row, head in enumerate(heads):
        keys[0, row] = with_device(secret, head.ends.source)
        keys[1, row] = with_device(secret, head.ends.target)
