"""The numbers in a payload of text. A plain one is its topic's value. One in JSON has a name like "tank#in.flow"."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import NAMED_POINT
from coilwarden.wire.fields import field8
from coilwarden.wire.points import add_value, give_points
from coilwarden.wire.texts import add_digits, add_letter, add_letters, text_as_address

MAX_DEPTH = 64
FIELD_MARK = ord("#")  # no topic has it
_ZERO, _MINUS, _PLUS, _DOT, _E, _SPACE = b"0-+.e "
_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b'"\\,:{}[]'
_LOWER_CASE = 0x20
_MAX_DIGITS = 10**17
_MAX_EXPONENT = 308
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(_MAX_EXPONENT + 1)])
_IN_OBJECT = 0xFFFFFFFF  # in place of an array's index


@subroutine
def _skip_spaces(text: Array, at: int) -> int:
    while at < len(text) and text[at] <= _SPACE:
        at += 1
    return at


@subroutine
def _digits_at(text: Array, at: int, number: int) -> tuple[int, int, int]:
    """The number with these digits added, their end, and how many of them it had room for."""
    taken = 0
    while 0 <= field8(text, at) - _ZERO <= 9:
        if number < _MAX_DIGITS:
            number = 10 * number + field8(text, at) - _ZERO
            taken += 1
        at += 1
    return number, at, taken


@subkernel
def _decimal_at(text: Array, start: int) -> tuple[float, int]:
    digits_at = start + 1 if field8(text, start) in (_MINUS, _PLUS) else start
    digits, at, taken = _digits_at(text, digits_at, 0)
    if at == digits_at:
        return 0.0, start
    exponent = at - digits_at - taken
    if field8(text, at) == _DOT:
        digits, at, taken = _digits_at(text, at + 1, digits)
        exponent -= taken
    if field8(text, at) | _LOWER_CASE == _E:
        sign = field8(text, at + 1)
        power, at, _ = _digits_at(text, at + 2 if sign in (_MINUS, _PLUS) else at + 1, 0)
        exponent += -power if sign == _MINUS else power
    size = float(digits)
    for _ in range(2):  # a small number's exponent may be past any one power
        scale = _POWERS[min(abs(exponent), _MAX_EXPONENT)]
        size = size / scale if exponent < 0 else size * scale
        exponent = min(0, exponent + _MAX_EXPONENT) if exponent < 0 else max(0, exponent - _MAX_EXPONENT)
    return -size if field8(text, start) == _MINUS else size, at


@subroutine
def _has_word(text: Array, at: int, word: bytes) -> bool:
    for place in range(len(word)):  # noqa: SIM110
        if field8(text, at + place) | _LOWER_CASE != word[place]:
            return False
    return True


@subroutine
def _number_at(text: Array, at: int) -> tuple[float, int]:
    """Its value and its end, which is `at` if there is none."""
    if field8(text, at) <= _ZERO + 9:
        return _decimal_at(text, at)
    if _has_word(text, at, b"true"):
        return 1.0, at + 4
    if _has_word(text, at, b"false"):
        return 0.0, at + 5
    if _has_word(text, at, b"on"):
        return 1.0, at + 2
    return 0.0, at + 3 if _has_word(text, at, b"off") else at


@subroutine
def give_named_value(out: Struct, message: Struct, value: float) -> None:
    give_points(out, NAMED_POINT, 0, text_as_address(out, message.time_us), 1, message.from_master != 0)
    add_value(out, value)


@subroutine
def _string_end(text: Array, at: int) -> int:
    """The place of the quote that closes the string at `at`."""
    at += 1
    while at < len(text) and text[at] != _QUOTE:
        at += 2 if text[at] == _BACKSLASH else 1
    return at


@subroutine
def _name_member(text: Array, at: int, depth: int, out: Struct) -> int:
    """Make the text the name of the innermost container's next member. The result is where its value starts."""
    out.text_length, index = out.stack[depth - 1] >> 32, out.stack[depth - 1] & _IN_OBJECT
    if index != _IN_OBJECT:
        out.stack[depth - 1] += 1
        add_letter(out, _OPEN_ARRAY)
        add_digits(out, index, 10, 1)
        add_letter(out, _CLOSE_ARRAY)
        return at
    end = _string_end(text, at)
    add_letter(out, _DOT if depth > 1 else FIELD_MARK)
    add_letters(out, text[at + 1 : end])
    colon_at = _skip_spaces(text, end + 1)
    is_key = field8(text, at) == _QUOTE and field8(text, colon_at) == _COLON
    return _skip_spaces(text, colon_at + 1) if is_key else len(text)


@subroutine
def _read_json(text: Array, at: int, message: Struct, out: Struct) -> None:
    """As far as it is JSON. For each open container, the stack has the length of its name and its next index."""
    depth = 0
    while at < len(text):
        letter = field8(text, at)
        if letter in (_OPEN_OBJECT, _OPEN_ARRAY):
            if depth == MAX_DEPTH:
                out.overfull_messages += 1
                return
            out.stack[depth] = out.text_length << 32 | (_IN_OBJECT if letter == _OPEN_OBJECT else 0)
            depth += 1
            at += 1
        elif letter in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            depth -= 1
            if not depth:
                return
            at += 1
        elif letter == _QUOTE:
            at = _string_end(text, at) + 1
        elif letter == _COMMA:
            at += 1
        elif _has_word(text, at, b"null") or _has_word(text, at, b"nan"):
            at += 4 if _has_word(text, at, b"null") else 3
        else:
            value, end = _number_at(text, at)
            if end == at:
                return
            give_named_value(out, message, value)
            at = end
        at = _skip_spaces(text, at)
        if letter in (_OPEN_OBJECT, _OPEN_ARRAY, _COMMA) and field8(text, at) not in (_CLOSE_OBJECT, _CLOSE_ARRAY):
            at = _name_member(text, at, depth, out)


@subroutine
def read_numbers(payload: Array, message: Struct, out: Struct) -> None:
    """The text holds the topic."""
    at = _skip_spaces(payload, 0)
    if field8(payload, at) in (_OPEN_OBJECT, _OPEN_ARRAY):
        _read_json(payload, at, message, out)
        return
    value, end = _number_at(payload, at)
    if end > at and _skip_spaces(payload, end) == len(payload):
        give_named_value(out, message, value)
