"""pcap and pcapng bytes to frames. It takes whole records, and leaves a partial one for the next call.

It stops at damage. Told to search, it goes on from the next bytes that can only be a packet's record.
"""

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.base.instructions import CACHE_LINE_BYTES, prefetch
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.traffic.records import SECOND_US
from coilwarden.wire.octets import big16, big32, byte, little16, little32

MAX_RECORD_BYTES = 1 << 20  # capture programs stop at 262,144
MAX_INTERFACES = 4096
LAST_SECOND = 253_402_000_000  # late in the year 9999, where calendars end
_UNKNOWN, _PCAP, _PCAPNG = range(3)
NOT_A_CAPTURE, DAMAGED, SEARCHING = 1, 2, 3
_SECTION, _INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _STATISTICS, _PACKET = 0x0A0D0D0A, 1, 2, 3, 5, 6
_NUMBERED_BLOCKS = (9, 0xBAD, 0x40000BAD)  # no packets, but Wireshark gives them frame numbers
_LONG_BLOCKS = (_SECTION, 4, 10, *_NUMBERED_BLOCKS)  # which may be past the limit: names, secrets and the like
_DAY_S = 86_400
_LEAST_FRAME_BYTES, _ETHERNET_BYTES, _SNAP_BYTES = 14, 1600, 262_144
_MAX_OPTION_BYTES = 1024
_MICRO_MAGIC, _NANO_MAGIC = 0xA1B2C3D4, 0xA1B23C4D

_INTERFACE_STATE = layout(link="i8", snap_bytes="i8", ticks_per_s="u8", offset_s="i8", dropped="i8")
CONTAINER = layout(
    format="i8",
    big_endian="?",
    problem="i8",
    skip_bytes="i8",
    number="i8",
    time_us="i8",
    frames="i8",  # of this call
    orphans="i8",  # packets of an interface that was never described
    dropped="i8",  # by the program that wrote the file
    interface_count="i8",
    interfaces=(_INTERFACE_STATE, MAX_INTERFACES),
)


@subkernel
def _half(state: Struct, data: Array, at: int) -> int:
    return big16(data, at) if state.big_endian else little16(data, at)


@subkernel
def _word(state: Struct, data: Array, at: int) -> int:
    return big32(data, at) if state.big_endian else little32(data, at)


@subkernel
def _double_word(state: Struct, data: Array, at: int) -> int:
    first, second = _word(state, data, at), _word(state, data, at + 4)
    return first << 32 | second if state.big_endian else second << 32 | first


@subkernel
def _add_frame(state: Struct, frames: Array, at: int, captured: int, wire: int, link: int) -> None:
    frame = frames[state.frames]
    state.frames += 1
    state.number += 1
    frame.number, frame.time_us, frame.at, frame.link = state.number, state.time_us, at, link
    frame.captured_bytes, frame.wire_bytes = captured, min(max(wire, captured), MAX_RECORD_BYTES)


@subkernel
def _is_pcap_header(data: Array, at: int) -> bool:
    if little32(data, at) in (_MICRO_MAGIC, _NANO_MAGIC):
        return little16(data, at + 4) == 2
    return big32(data, at) in (_MICRO_MAGIC, _NANO_MAGIC) and big16(data, at + 4) == 2


@subkernel
def _pcap_header(state: Struct, data: Array, at: int) -> int:
    if len(data) - at < 24:
        return 0
    state.format, state.big_endian = _PCAP, byte(data, at) == 0xA1
    interface = state.interfaces[0]
    interface.ticks_per_s = 1_000_000_000 if _word(state, data, at) == _NANO_MAGIC else SECOND_US
    interface.link = _word(state, data, at + 20) & 0xFFFF
    return 24


@subkernel
def _is_damaged_record(state: Struct, data: Array, at: int) -> bool:
    """Some programs write odd lengths or fractions. Together with a wild time, they are not a record at all."""
    captured, wire = _word(state, data, at + 8), _word(state, data, at + 12)
    ticks_per_s = np.int64(state.interfaces[0].ticks_per_s)
    if 0 < captured <= wire <= _SNAP_BYTES and _word(state, data, at + 4) < ticks_per_s:
        return False
    if captured > MAX_RECORD_BYTES or captured + wire == 0 or captured > max(_SNAP_BYTES, wire):
        return True
    if wire and captured > wire + _ETHERNET_BYTES:
        return True
    return state.number > 0 and abs(_word(state, data, at) - state.time_us // SECOND_US) > _DAY_S


@subkernel
def _pcap_record(state: Struct, data: Array, at: int, frames: Array) -> int:
    if len(data) - at < 16:
        return 0
    captured = _word(state, data, at + 8)
    if _is_damaged_record(state, data, at):
        state.problem = DAMAGED
    if state.problem or len(data) - at < 16 + captured:
        return 0
    interface, ticks = state.interfaces[0], _word(state, data, at + 4)
    state.time_us = _word(state, data, at) * SECOND_US + (
        ticks if interface.ticks_per_s == SECOND_US else ticks // 1000
    )
    _add_frame(state, frames, at + 16, captured, _word(state, data, at + 12), interface.link)
    return 16 + captured


@subkernel
def _option(state: Struct, block: Array, at: int, code: int, size: int) -> int:
    """Where an option's value is, or 0."""
    while at + 4 <= len(block) - 4 and _half(state, block, at):
        length = _half(state, block, at + 2)
        if _half(state, block, at) == code and length == size and at + 4 + length <= len(block) - 4:
            return at + 4
        at += 4 + (length + 3 & ~3)
    return 0


@subkernel
def _describe_interface(state: Struct, block: Array) -> None:
    interface = state.interfaces[state.interface_count]
    state.interface_count += 1
    interface.link, interface.snap_bytes = _half(state, block, 8), _word(state, block, 12)
    interface.ticks_per_s, interface.offset_s, interface.dropped = SECOND_US, 0, 0
    at = _option(state, block, 16, 9, 1)
    if at:
        power = byte(block, at)
        interface.ticks_per_s = 1 << min(power & 0x7F, 63) if power & 0x80 else 10 ** min(power, 18)
    at = _option(state, block, 16, 14, 8)
    if at:
        interface.offset_s = min(max(_double_word(state, block, at), -LAST_SECOND), LAST_SECOND)


@subkernel
def _time_us(interface: Struct, ticks: int) -> int:
    per_s = interface.ticks_per_s
    seconds, rest = np.uint64(ticks) // per_s, np.uint64(ticks) % per_s
    whole_s = np.int64(min(seconds, np.uint64(LAST_SECOND))) + interface.offset_s
    return min(max(whole_s, 0), LAST_SECOND) * SECOND_US + np.int64(rest * 1e6 / per_s)  # type: ignore[return-value]


@subkernel
def _packet_block(state: Struct, block: Array, at: int, kind: int, frames: Array) -> None:
    simple = kind == _SIMPLE_PACKET
    header = 12 if simple else 28
    if len(block) < header + 4:
        state.problem = DAMAGED
        return
    number = 0 if simple else _word(state, block, 8) if kind == _PACKET else _half(state, block, 8)
    if number >= state.interface_count:
        state.orphans += 1
        state.number += 1
        return
    interface, room = state.interfaces[number], len(block) - header - 4
    wire = _word(state, block, header - 4)
    captured = min(wire, room, interface.snap_bytes or room) if simple else _word(state, block, 20)
    if captured > room:
        state.problem = DAMAGED
        return
    if not simple:  # a simple block has no time, and keeps the last
        state.time_us = _time_us(interface, _word(state, block, 12) << 32 | _word(state, block, 16))
    _add_frame(state, frames, at + header, captured, wire, interface.link)


@subkernel
def _pcapng_block(state: Struct, data: Array, at: int, frames: Array) -> int:
    kind, length = _word(state, data, at), _word(state, data, at + 4)
    holds_packet = kind in (_PACKET, _SIMPLE_PACKET, _OLD_PACKET)
    if length < 12 or length % 4 or (length > MAX_RECORD_BYTES and kind not in _LONG_BLOCKS):
        state.problem = DAMAGED
        return 0
    if length > MAX_RECORD_BYTES:
        state.number += kind in _NUMBERED_BLOCKS
        state.skip_bytes = length - 12
        return 12
    if len(data) - at < length:
        return 0
    block = data[at : at + length]
    if _word(state, block, length - 4) != length or (kind == _INTERFACE and length < 20):
        state.problem = DAMAGED
    elif holds_packet:
        _packet_block(state, block, at, kind, frames)
    elif kind in _NUMBERED_BLOCKS:
        state.number += 1
    elif kind == _INTERFACE and state.interface_count < MAX_INTERFACES:
        _describe_interface(state, block)
    elif kind == _STATISTICS and _word(state, block, 8) < state.interface_count:
        interface, found = state.interfaces[_word(state, block, 8)], _option(state, block, 20, 5, 8)
        total = _double_word(state, block, found) & (1 << 48) - 1 if found else 0
        state.dropped += max(0, total - interface.dropped)
        interface.dropped = max(total, interface.dropped)
    return 0 if state.problem else length


@subkernel
def _starts_pcap_record(state: Struct, data: Array, at: int) -> bool:
    seconds, ticks = _word(state, data, at), _word(state, data, at + 4)
    captured, wire = _word(state, data, at + 8), _word(state, data, at + 12)
    if not _LEAST_FRAME_BYTES <= captured <= wire <= _SNAP_BYTES or ticks >= state.interfaces[0].ticks_per_s:
        return False
    if abs(seconds - state.time_us // SECOND_US) <= _DAY_S:
        return captured == wire or captured <= _ETHERNET_BYTES
    return captured == wire <= _ETHERNET_BYTES and seconds > 20 * 365 * _DAY_S  # the last time may have been wrong


@subkernel
def _starts_packet_block(state: Struct, data: Array, at: int) -> bool:
    length, captured = _word(state, data, at + 4), _word(state, data, at + 20)
    is_known = _word(state, data, at) == _PACKET and _word(state, data, at + 8) < state.interface_count
    return is_known and captured <= _SNAP_BYTES and 0 <= length - 32 - captured <= _MAX_OPTION_BYTES and not length % 4


@subkernel
def _starts_section(data: Array, at: int) -> bool:
    return big32(data, at) == _SECTION and big32(data, at + 8) in (0x1A2B3C4D, 0x4D3C2B1A)


@subroutine
def _search(state: Struct, data: Array, at: int) -> int:
    while len(data) - at >= 24:
        starts_record = _starts_pcap_record(state, data, at) if state.format == _PCAP else False
        starts_block = _starts_packet_block(state, data, at) if state.format == _PCAPNG else False
        if starts_record or starts_block or _starts_section(data, at) or _is_pcap_header(data, at):
            state.problem = 0
            break
        at += 1
    return at


@kernel
def read_frames(states: Array, data: Array, at: int, frames: Array) -> int:
    """Fill `frames` from `at` on, and return how far it got. A header may come again, as when files are joined."""
    state = states[0]
    state.frames = 0
    if state.problem == SEARCHING:
        at = _search(state, data, at)
    while state.frames < len(frames) and not state.problem:
        skipped = min(state.skip_bytes, len(data) - at)
        state.skip_bytes -= skipped
        at += skipped
        if len(data) - at < 12:
            break
        for ahead_bytes in range(1024, 1280, CACHE_LINE_BYTES):  # the processor cannot foresee where records start
            prefetch(data, at + ahead_bytes)
        if _starts_section(data, at):
            state.format, state.big_endian, state.interface_count = _PCAPNG, byte(data, at + 8) == 0x1A, 0
        if _is_pcap_header(data, at):
            taken = _pcap_header(state, data, at)
        elif state.format == _PCAP:
            taken = _pcap_record(state, data, at, frames)
        elif state.format == _PCAPNG:
            taken = _pcapng_block(state, data, at, frames)
        else:
            state.problem, taken = NOT_A_CAPTURE, 0
        if not taken:
            break
        at += taken
    return at
