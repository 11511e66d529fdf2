"""For protocol modules: text from the wire, put together piece by piece, as a point's name or a device's statement."""

from typing import Any

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.devices import set_device
from coilwarden.traffic.point_names import MAX_ELEMENTS, hash_name
from coilwarden.wire.octets import copy_bytes, little64

_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_SPACE = ord(" ")


@subkernel
def start_text(out: Struct) -> None:
    out.text_length = 0


@subkernel
def add_letter(out: Struct, letter: int) -> None:
    if out.text_length < len(out.text):
        out.text[out.text_length] = letter
        out.text_length += 1


@subroutine
def add_letters(out: Struct, letters: Any) -> None:
    """From an array, or from a literal such as b"ns="."""
    first = out.text_length
    count = min(len(letters), len(out.text) - first)
    for at in range(count):
        out.text[np.uint64(first + at)] = letters[at]
    out.text_length = first + count


@subkernel
def _without_last_digit(number: int, base: int) -> int:
    return number >> 4 if base == 16 else number // 10  # dividing by a variable is several times slower


@subroutine
def add_digits(out: Struct, number: int, base: int, least_digits: int) -> None:
    """Of a number that is not negative, in base 10 or 16."""
    digits, rest = 0, number
    while rest or digits < max(1, least_digits):
        rest = _without_last_digit(rest, base)
        digits += 1
    first = out.text_length
    out.text_length = min(first + digits, len(out.text))
    for at in range(first + digits - 1, first - 1, -1):
        rest = _without_last_digit(number, base)
        if at < len(out.text):
            out.text[at] = _DIGITS[number - rest * base]
        number = rest


@subroutine
def _learn_address(out: Struct, key: int, now_us: int) -> int:
    address, length = hash_name(out.text[: out.text_length])
    if out.name_count < len(out.new_names):
        out.addresses[hash_table.claim(out.names[:], key, now_us)] = address
        new = out.new_names[out.name_count]
        out.name_count += 1
        new.address, new.length = address - address % MAX_ELEMENTS, length
        copy_bytes(new.letters[:], 0, out.text[:length])
    return address


@subroutine
def text_as_address(out: Struct, now_us: int) -> int:
    """The address, in the area NAMED_POINT, of the point that the text names."""
    names, text, length = out.names[:], out.text[:], out.text_length
    key = hash_table.mixed(hash_table.seed(names), length)
    for at in range(0, length, 8):  # far quicker than the address itself, which must stay as baselines have it
        surplus_bits = 8 * max(0, at + 8 - length)
        key = hash_table.mixed(key, little64(text, at) << surplus_bits)
    slot = hash_table.find(names, key)
    return out.addresses[slot] if slot else _learn_address(out, key, now_us)


@subroutine
def text_as_statement(out: Struct, packet: Struct, about: int) -> None:
    """Report that the packet's sender says this of itself. `about` is such as MODEL or FIRMWARE."""
    if not out.text_length or out.statement_count == len(out.statements):
        return
    statement, sender = out.statements[out.statement_count], packet.ends.source
    out.statement_count += 1
    set_device(statement.device, sender.high, sender.low, sender.link)
    statement.number, statement.time_us, statement.about = packet.number, packet.time_us, about
    statement.length = min(out.text_length, len(statement.letters))
    copy_bytes(statement.letters[:], 0, out.text[: statement.length])


@subroutine
def letters_as_statement(out: Struct, packet: Struct, about: int, letters: Any) -> None:
    """A statement from a field of text, without the spaces or zeros that pad it."""
    start, end = 0, len(letters)
    while end and letters[end - 1] <= _SPACE:
        end -= 1
    while start < end and letters[start] <= _SPACE:
        start += 1
    start_text(out)
    add_letters(out, letters[start:end])
    text_as_statement(out, packet, about)
