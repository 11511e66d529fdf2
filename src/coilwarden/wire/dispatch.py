"""The table through which the stream decoder calls the protocols, and knows them by their content.

The decoder's kernel names no protocol. Where it needs a function that is not compiled yet, it asks for it and returns.
"""

from collections.abc import Sequence

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernel_calls import address_of, caller_of
from coilwarden.base.kernel_types import BOOLEAN, INTEGER, ArrayType, Signature
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import ETHERNET, PACKET, TCP, UDP
from coilwarden.wire.decoder_state import DECODED, STREAM
from coilwarden.wire.protocols.interface import BAD, NOT_THIS, Protocol

MAX_OPENINGS, MAX_OPENING_BYTES = 128, 16
_BYTES = ArrayType(np.dtype(np.uint8))
_MEASURE = Signature(INTEGER, (_BYTES, BOOLEAN, BOOLEAN))
_DECODE = Signature(None, (_BYTES, PACKET, STREAM, _BYTES, DECODED))
_PROBE = Signature(INTEGER, (_BYTES,))
_call_measure, _call_decode, _call_probe = caller_of(_MEASURE), caller_of(_DECODE), caller_of(_PROBE)

_ENTRY = layout(
    measure="i8",
    decode="i8",
    probe="i8",
    max_frame_bytes="i8",
    header_bytes="i8",
    reported_code="u1",
    tcp="?",
    udp="?",
    shares_port="?",
)
_OPENING = layout(protocol="u1", length="u1", bits=("u1", MAX_OPENING_BYTES), mask=("u1", MAX_OPENING_BYTES))
DISPATCH = layout(
    wanted_decoder="u1",
    wanted_probe="u1",
    entries=(_ENTRY, 256),  # by the protocol's code
    openings=(_OPENING, MAX_OPENINGS + 1),
    openings_by_byte=("u1", (256, MAX_OPENINGS + 1)),  # those that may start with it, ended by 0
    ether_types=("u1", 1 << 16),
)


def _fill_opening(opening: Struct, code: int, pattern: str) -> None:
    digits = pattern.replace(" ", "")
    bits = bytes.fromhex(digits.replace("?", "0"))
    mask = bytes.fromhex("".join("0" if digit == "?" else "f" for digit in digits))
    opening["protocol"], opening["length"] = code, len(bits)
    opening["bits"][: len(bits)] = list(bits)
    opening["mask"][: len(mask)] = list(mask)


class Dispatcher:
    def __init__(self, protocols: Sequence[Protocol]) -> None:
        reported_codes = {
            framing.code: protocol.code for protocol in protocols for framing in (protocol, *protocol.other_framings)
        }
        protocols = [*protocols, *(framing for protocol in protocols for framing in protocol.other_framings)]
        self._protocols = {protocol.code: protocol for protocol in protocols}
        self.tables = np.zeros(1, DISPATCH)
        table = self._table = self.tables[0]
        for protocol in protocols:
            entry = table["entries"][protocol.code]
            entry["max_frame_bytes"], entry["shares_port"] = protocol.max_frame_bytes, protocol.shares_port
            entry["reported_code"] = reported_codes[protocol.code]
            entry["header_bytes"] = protocol.header_bytes
            entry["tcp"], entry["udp"] = TCP in protocol.transports, UDP in protocol.transports
            table["ether_types"][list(protocol.ether_types)] = protocol.code
        patterns = [(protocol.code, pattern) for protocol in protocols for pattern in protocol.openings]
        counts = np.zeros(256, np.int64)
        for number, (code, pattern) in enumerate(patterns, 1):
            opening = table["openings"][number]
            _fill_opening(opening, code, pattern)
            first_bytes = np.flatnonzero(np.arange(256) & opening["mask"][0] == opening["bits"][0])
            table["openings_by_byte"][first_bytes, counts[first_bytes]] = number
            counts[first_bytes] += 1

    def _load_decoder(self, protocol: Protocol) -> None:
        entry = self._table["entries"][protocol.code]
        entry["measure"] = address_of(protocol.measure, _MEASURE)
        entry["decode"] = address_of(protocol.decode, _DECODE)

    def _load_probe(self, protocol: Protocol) -> None:
        if protocol.probe:
            self._table["entries"][protocol.code]["probe"] = address_of(protocol.probe, _PROBE)

    def load_wanted(self) -> bool:
        """Whether the kernel had asked for anything."""
        decoder, probe = int(self._table["wanted_decoder"]), int(self._table["wanted_probe"])
        self._table["wanted_decoder"] = self._table["wanted_probe"] = 0
        if decoder:
            self._load_decoder(self._protocols[decoder])
        if probe:
            self._load_probe(self._protocols[probe])
        return bool(decoder or probe)

    def load_all(self) -> None:
        """For a live link, which cannot wait for the compiler."""
        for protocol in self._protocols.values():
            self._load_decoder(protocol)
            self._load_probe(protocol)


@subkernel
def measure(entry: Struct, data: Array, from_client: bool, wary: bool) -> int:
    return _call_measure(entry.measure, (data, from_client, wary))


@subkernel
def decode(entry: Struct, frame: Array, packet: Struct, stream: Struct, assembly: Array, out: Struct) -> None:
    _call_decode(entry.decode, (frame, packet, stream, assembly, out))


@subkernel
def _carries(dispatch: Struct, protocol: int, transport: int) -> bool:
    entry = dispatch.entries[protocol]
    return entry.tcp if transport == TCP else transport == UDP and entry.udp


@subkernel
def protocol_on(dispatch: Struct, ports: Array, port: int, transport: int) -> int:
    if transport == ETHERNET:
        return dispatch.ether_types[port]
    return ports[port] if _carries(dispatch, ports[port], transport) else 0


@subkernel
def _opens_with(payload: Array, opening: Struct) -> bool:
    if len(payload) < opening.length:
        return False
    for at in range(1, opening.length):  # noqa: SIM110
        if payload[at] & opening.mask[at] != opening.bits[at]:
            return False
    return True


@subroutine
def _ask_probe(dispatch: Struct, protocol: int, current: int, payload: Array, from_client: bool) -> int:
    if not dispatch.entries[protocol].probe:
        dispatch.wanted_probe = protocol
        return NOT_THIS
    if current and measure(dispatch.entries[current], payload, from_client, True) != BAD:
        return NOT_THIS
    return _call_probe(dispatch.entries[protocol].probe, (payload,))


@subkernel
def recognise(
    dispatch: Struct, payload: Array, transport: int, current: int, has_spoken: bool, from_client: bool
) -> tuple[int, int]:
    """Another protocol than `current` that the payload is, and its probe's answer. Else 0.

    One that has spoken keeps its stream for as long as it can frame the bytes.
    """
    for number in dispatch.openings_by_byte[payload[0]]:
        if not number:
            break
        opening = dispatch.openings[number]
        protocol = np.int64(opening.protocol)
        if not _opens_with(payload, opening):
            continue
        if protocol == current and has_spoken:  # nearly every packet of a stream ends here
            break
        if protocol != current and _carries(dispatch, protocol, transport):
            answer = _ask_probe(dispatch, protocol, current if has_spoken else 0, payload, from_client)
            if answer != NOT_THIS:
                return int(protocol), answer
    return 0, NOT_THIS
