"""BER, and the values of IEC 61850, for the examples of MMS and GOOSE."""

import struct


def tlv(tag, *parts):
    content = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    length = bytes([len(content)]) if len(content) < 128 else b"\x83" + len(content).to_bytes(3)
    return tag.to_bytes(1 + (tag > 255)) + length + content


def number(tag, value):
    return tlv(tag, value.to_bytes(value.bit_length() // 8 + 1, signed=True))


def value(given):
    """A list is a structure, and bytes are encoded already."""
    if isinstance(given, bool):
        return tlv(0x83, bytes([given]))
    if isinstance(given, int):
        return number(0x85, given)
    if isinstance(given, float):
        return tlv(0x87, b"\x08" + struct.pack(">f", given))
    if isinstance(given, list):
        return tlv(0xA2, *map(value, given))
    return tlv(0x8A, given) if isinstance(given, str) else given


GOOD, INVALID, CLOSED = (bytes.fromhex(bits) for bits in ("8403030000", "8403034000", "84020680"))
TIME = tlv(0x91, bytes(8))
