"""PCCC, the commands of PLC-5, SLC and MicroLogix controllers, as CIP carries them."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic import records
from coilwarden.traffic.records import BAD_LENGTH, CONTROL, NO_EFFECT, OTHER, PROGRAM, READ, WRITE
from coilwarden.wire.fields import FLOATING, SIGNED, SIZE_MASK, field8, field16, give_numbers
from coilwarden.wire.protocols.enip import codes
from coilwarden.wire.protocols.enip.data import DATA_FILE, NO_VALUES, add_point, give_value, note, spell_only_bit
from coilwarden.wire.texts import add_digits, add_letter, add_letters, start_text

_CHANGE_MODE, _PROGRAM_MODE = 0x0F80, 1
_READ_TWO, _READ_THREE, _WRITE_TWO, _WRITE_THREE, _MASKED_WRITE = 0x0FA1, 0x0FA2, 0x0FA9, 0x0FAA, 0x0FAB
_WITH_FUNCTIONS = (0x06, 0x07, 0x0F)
_HEADER_BYTES = 4  # the command, the status and a transaction's number
_EXTENDED_STATUS = 0xF0
_WIDE_FIELD = 0xFF
_LADDER_FILE, _CHANNEL_FILE, _ONLINE_EDIT_FILE, _OUTPUT_FORCES, _INPUT_FORCES = 0x22, 0x49, 0x65, 0xA1, 0xA2
_SLASH = ord("/")

# By 256 times the command, plus its function: the name, the operation and the effect.
COMMANDS = {
    0x0000: ("protected write", WRITE, NO_EFFECT),
    0x0100: ("unprotected read", READ, NO_EFFECT),
    0x0200: ("protected bit write", WRITE, NO_EFFECT),
    0x0500: ("unprotected bit write", WRITE, NO_EFFECT),
    0x0600: ("echo", OTHER, NO_EFFECT),
    0x0601: ("read diagnostic counters", READ, NO_EFFECT),
    0x0603: ("diagnostic status", READ, NO_EFFECT),
    0x0607: ("reset diagnostic counters", CONTROL, records.CLEAR_COUNTERS),
    0x060A: ("set link parameters", WRITE, records.CONFIGURE),
    0x0700: ("disable outputs", CONTROL, records.STOP),
    0x0701: ("enable outputs", CONTROL, records.MODE_CHANGE),
    0x0703: ("enable scanning", CONTROL, records.RESTART),
    0x0704: ("enter download mode", PROGRAM, records.DOWNLOAD),
    0x0706: ("enter upload mode", PROGRAM, records.UPLOAD),
    0x0800: ("unprotected write", WRITE, NO_EFFECT),
    0x0F00: ("word range write", WRITE, NO_EFFECT),
    0x0F01: ("word range read", READ, NO_EFFECT),
    0x0F02: ("bit write", WRITE, NO_EFFECT),
    0x0F03: ("file write", WRITE, NO_EFFECT),
    0x0F04: ("file read", READ, NO_EFFECT),
    0x0F05: ("download request", PROGRAM, records.DOWNLOAD),
    0x0F06: ("upload", PROGRAM, records.UPLOAD),
    0x0F07: ("shutdown", CONTROL, records.STOP),
    0x0F08: ("physical write", PROGRAM, records.DOWNLOAD),
    0x0F09: ("physical read", READ, NO_EFFECT),
    0x0F0A: ("restart request", CONTROL, records.RESTART),
    0x0F11: ("get edit resource", PROGRAM, NO_EFFECT),
    0x0F12: ("return edit resource", PROGRAM, NO_EFFECT),
    0x0F17: ("read bytes physical", READ, NO_EFFECT),
    0x0F18: ("write bytes physical", PROGRAM, records.DOWNLOAD),
    0x0F26: ("read, modify and write", WRITE, NO_EFFECT),
    0x0F29: ("read section size", READ, NO_EFFECT),
    0x0F3A: ("set CPU mode", CONTROL, records.MODE_CHANGE),
    0x0F41: ("disable forces", CONTROL, NO_EFFECT),
    0x0F50: ("download all", PROGRAM, records.DOWNLOAD),
    0x0F52: ("download completed", PROGRAM, records.DOWNLOAD),
    0x0F53: ("upload all", PROGRAM, records.UPLOAD),
    0x0F55: ("upload completed", PROGRAM, records.UPLOAD),
    0x0F57: ("initialize memory", PROGRAM, records.DOWNLOAD),
    0x0F67: ("typed write", WRITE, NO_EFFECT),
    0x0F68: ("typed read", READ, NO_EFFECT),
    0x0F79: ("read, modify and write words", WRITE, NO_EFFECT),
    _CHANGE_MODE: ("change CPU mode", CONTROL, records.MODE_CHANGE),
    0x0F81: ("open file", OTHER, NO_EFFECT),
    0x0F82: ("close file", OTHER, NO_EFFECT),
    0x0F88: ("execute command list", PROGRAM, records.DOWNLOAD),  # it opens a download
    0x0F8F: ("apply port configuration", CONTROL, records.CONFIGURE),
    _READ_TWO: ("typed logical read", READ, NO_EFFECT),
    _READ_THREE: ("typed logical read", READ, NO_EFFECT),
    0x0FA3: ("scattered read", READ, NO_EFFECT),
    0x0FA7: ("typed file read", READ, NO_EFFECT),
    _WRITE_TWO: ("typed logical write", WRITE, NO_EFFECT),
    _WRITE_THREE: ("typed logical write", WRITE, NO_EFFECT),
    _MASKED_WRITE: ("masked write", WRITE, NO_EFFECT),
    0x0FAF: ("typed file write", WRITE, NO_EFFECT),
}
_MEANINGS = np.zeros((0x1000, 2), np.uint8)
_MEANINGS[list(COMMANDS)] = [meaning for _, *meaning in COMMANDS.values()]

# By a file's type: its letter, and the coding of its elements if each is one number.
_FILES = {
    **{0x82: ("O", 2), 0x83: ("I", 2), 0x84: ("S", 2), 0x85: ("B", 2), 0x86: ("T", 0), 0x87: ("C", 0)},
    **{0x88: ("R", 0), 0x89: ("N", SIGNED | 2), 0x8A: ("F", FLOATING | 4), 0x8B: ("O", 2), 0x8C: ("I", 2)},
    **{0x8E: ("A", 0), 0x91: ("L", SIGNED | 4)},
}
_LETTERS, _CODINGS = np.zeros((2, 256), np.int64)
_LETTERS[list(_FILES)] = [ord(letter) for letter, _ in _FILES.values()]
_CODINGS[list(_FILES)] = [coding for _, coding in _FILES.values()]
_STRUCTURES = (0x86, 0x87, 0x88)  # timers, counters and controls have words of their own


@subroutine
def _address_field(data: Array, at: int) -> tuple[int, int]:
    """Its number, and its end."""
    first = field8(data, at)
    return (field16(data, at + 1), at + 3) if first == _WIDE_FIELD else (first, at + 1)


@subkernel
def _spell_element(out: Struct, file_type: int, file: int, element: int, word: int) -> None:
    """Such as N7:3, or T4:0.2."""
    start_text(out)
    if _LETTERS[file_type]:
        add_letter(out, _LETTERS[file_type])
    else:
        add_letters(out, b"type 0x")
        add_digits(out, file_type, 16, 2)
        add_letters(out, b" file ")
    add_digits(out, file, 10, 1)
    add_letters(out, b":")
    add_digits(out, element, 10, 1)
    if word:
        add_letters(out, b".")
        add_digits(out, word, 10, 1)


@subroutine
def _name_elements(out: Struct, message: Struct, code: int, data: Array) -> int:
    """The result is the type of their file."""
    size = field8(data, 0)
    file, at = _address_field(data, 1)
    file_type = field8(data, at)
    element, at = _address_field(data, at + 1)
    word = 0
    if code not in (_READ_TWO, _WRITE_TWO):
        word, at = _address_field(data, at)
    if at > len(data):
        message.fault = BAD_LENGTH
    _spell_element(out, file_type, file, element, word)
    coding = SIGNED | 2 if file_type in _STRUCTURES and size == 2 else _CODINGS[file_type]
    count = size // (coding & SIZE_MASK) if coding else 1
    if code in (_READ_TWO, _READ_THREE):
        add_point(out, message, note(codes.EXECUTE_PCCC, DATA_FILE, coding), count, False)
        return file_type
    mask = field16(data, at) if code == _MASKED_WRITE else 0xFFFF
    values = data[at + 2 :] if code == _MASKED_WRITE else data[at:]
    is_bit = size == 2 and spell_only_bit(out, mask, _SLASH)
    span = add_point(out, message, note(codes.EXECUTE_PCCC, NO_VALUES, 0), count, True)
    if is_bit:
        give_value(out, span, 1.0 if field16(values, 0) & mask else 0.0)
    elif mask == 0xFFFF:
        give_numbers(out, span, values[:size], coding)
    return file_type


@subroutine
def read_request(out: Struct, message: Struct, data: Array) -> tuple[int, int, int]:
    """Its subfunction, operation and effect."""
    at = field8(data, 0)  # past the requestor's identity
    code = (field8(data, at) & 0x0F) << 8
    at += _HEADER_BYTES
    if code >> 8 in _WITH_FUNCTIONS:
        code |= field8(data, at)
        at += 1
    if at > len(data):
        message.fault = BAD_LENGTH
    operation = np.int64(_MEANINGS[code, 0])
    effect = np.int64(_MEANINGS[code, 1])
    if code == _CHANGE_MODE and field8(data, at) == _PROGRAM_MODE:
        effect = np.int64(records.STOP)
    elif code in (_READ_TWO, _READ_THREE, _WRITE_TWO, _WRITE_THREE, _MASKED_WRITE):
        file_type = _name_elements(out, message, code, data[at:])
        if file_type == _LADDER_FILE or (file_type == _ONLINE_EDIT_FILE and operation == WRITE):
            return codes.PCCC_COMMAND | code, PROGRAM, records.DOWNLOAD if operation == WRITE else records.UPLOAD
        if operation == WRITE and file_type == _CHANNEL_FILE:
            return codes.PCCC_COMMAND | code, WRITE, records.CONFIGURE
        if operation == WRITE and file_type in (_OUTPUT_FORCES, _INPUT_FORCES):
            return codes.PCCC_COMMAND | code, CONTROL, records.FORCE
    return codes.PCCC_COMMAND | code, int(operation), int(effect)


@subroutine
def read_reply(data: Array) -> tuple[int, int]:
    """Its status, and where its data starts."""
    at = field8(data, 0)
    status = field8(data, at + 1)
    at += _HEADER_BYTES
    return status << 8 | field8(data, at) if status == _EXTENDED_STATUS else status, at
