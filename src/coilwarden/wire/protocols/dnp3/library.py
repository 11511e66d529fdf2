"""What DNP3 defines: its functions, and its groups and variations of objects."""

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.traffic.records import (
    ANALOG_INPUT,
    ANALOG_OUTPUT,
    BINARY_INPUT,
    BINARY_OUTPUT,
    CLEAR_COUNTERS,
    CONFIGURE,
    CONTROL,
    COUNTER,
    DATA_CLASS,
    DISABLE_REPORTS,
    DOUBLE_BIT_INPUT,
    DOWNLOAD,
    FROZEN_ANALOG_INPUT,
    FROZEN_COUNTER,
    HOUSEKEEPING,
    OBJECT_GROUP,
    PASSWORD,
    PROGRAM,
    READ,
    RESTART,
    STOP,
    WRITE,
)
from coilwarden.wire.effects import Function, class_table

CONFIRM, WRITE_OBJECTS, LAST_COMMAND, OPEN_FILE = 0, 2, 6, 25
AUTHENTICATE, LAST_REQUEST = 32, 33
RESPONSE, UNSOLICITED, AUTHENTICATION_RESPONSE = 129, 130, 131
FREEZES_AT_TIME = (11, 12)
FUNCTIONS = {
    CONFIRM: Function("confirm"),
    1: Function("read", READ),
    WRITE_OBJECTS: Function("write", WRITE, HOUSEKEEPING),  # until its objects say more
    3: Function("select", CONTROL),
    4: Function("operate", CONTROL),
    5: Function("direct operate", CONTROL),
    6: Function("direct operate, no reply", CONTROL),
    7: Function("freeze", CONTROL, HOUSEKEEPING),
    8: Function("freeze, no reply", CONTROL, HOUSEKEEPING),
    9: Function("freeze and clear", CONTROL, CLEAR_COUNTERS),
    10: Function("freeze and clear, no reply", CONTROL, CLEAR_COUNTERS),
    11: Function("freeze at time", CONTROL, HOUSEKEEPING),
    12: Function("freeze at time, no reply", CONTROL, HOUSEKEEPING),
    13: Function("cold restart", CONTROL, RESTART),
    14: Function("warm restart", CONTROL, RESTART),
    15: Function("initialize data", CONTROL, RESTART),
    16: Function("initialize application", CONTROL, RESTART),
    17: Function("start application", CONTROL, RESTART),
    18: Function("stop application", CONTROL, STOP),
    19: Function("save configuration", CONTROL, CONFIGURE),
    20: Function("enable unsolicited", CONTROL, HOUSEKEEPING),
    21: Function("disable unsolicited", CONTROL, DISABLE_REPORTS),
    22: Function("assign class", CONTROL, CONFIGURE),
    23: Function("measure delay"),
    24: Function("record time"),
    OPEN_FILE: Function("open file", PROGRAM),
    26: Function("close file", PROGRAM),
    27: Function("delete file", PROGRAM, DOWNLOAD),
    28: Function("get file information", READ),
    29: Function("authenticate file", CONTROL, PASSWORD),
    30: Function("abort file", PROGRAM),
    31: Function("activate configuration", PROGRAM, DOWNLOAD),
    AUTHENTICATE: Function("authenticate"),
    LAST_REQUEST: Function("authenticate, no reply"),
    RESPONSE: Function("response"),
    UNSOLICITED: Function("unsolicited response", READ),
    AUTHENTICATION_RESPONSE: Function("authentication response"),
}
CLASSES = class_table(FUNCTIONS)
ONLY_NAMES_POINTS = np.isin(np.arange(256), (1, 7, 8, 9, 10, 11, 12, 20, 21, 22))  # its headers have no objects

ATTRIBUTES, DEADBANDS, TIME, FILES, INDICATIONS, AUTHENTICATION = 0, 34, 50, 70, 80, 120
# How an object's value is coded.
UNKNOWN, OPAQUE, STATE, TWO_STATES, CODE, U16, U32, I16, I32, F32, F64, BITS, BIT_PAIRS = range(13)
_VALUE_BYTES = {STATE: 0, TWO_STATES: 0, U16: 2, I16: 2, U32: 4, I32: 4, F32: 4, F64: 8}
_FLAG_BYTES, _TIME_BYTES = 1, 6
_OBJECT = layout(coding="u1", value_at="u1", size="u1", has_flags="?")
_OPAQUE_SIZES = {
    13: {1: 1, 2: 7},
    TIME: {1: 6, 2: 10, 3: 6, 4: 11},
    51: {1: 6, 2: 6},
    52: {1: 2, 2: 2},
    60: {1: 0, 2: 0, 3: 0, 4: 0},
    81: {1: 3},
    86: {2: 4},
    101: {1: 2, 2: 4, 3: 8},
    102: {1: 1},
    AUTHENTICATION: {3: 6, 4: 2},
    121: {1: 7},
    122: {1: 7, 2: 13},
}


def _object_table() -> Array:
    """By group and variation."""
    table = np.zeros((128, 16), _OBJECT)

    def define(groups: tuple[int, ...], first: int, codings: tuple[int, ...], before: int, after: int = 0) -> None:
        for variation, coding in enumerate(codings, first):
            table[groups, variation] = coding, before, before + _VALUE_BYTES[coding] + after, before == _FLAG_BYTES

    counts, analogs, floats = (U32, U16), (I32, I16), (F32, F64)
    for group, coding, packed in ((1, STATE, BITS), (3, TWO_STATES, BIT_PAIRS), (10, STATE, BITS)):
        table[group, 1] = packed, 0, 0, False
        table[group, 2] = coding, 0, 1, True
        table[group + 1, 1:4] = [(coding, 0, size, True) for size in (1, 7, 3)]
    define((20, 21, 22, 23), 1, counts * 2, _FLAG_BYTES)
    define((20,), 5, counts * 2, 0)
    define((21, 22, 23), 5, counts * 2, _FLAG_BYTES, _TIME_BYTES)
    define((21,), 9, counts * 2, 0)
    define((30, 31, 32, 33, 40, 42, 43), 1, analogs, _FLAG_BYTES)
    define((30,), 3, analogs, 0)
    define((31, 32, 33, 42, 43), 3, analogs, _FLAG_BYTES, _TIME_BYTES)
    define((30, 32, 33, 42, 43), 5, floats, _FLAG_BYTES)
    define((32, 33, 42, 43), 7, floats, _FLAG_BYTES, _TIME_BYTES)
    define((31,), 5, analogs, 0)
    define((31,), 7, floats, _FLAG_BYTES)
    define((40,), 3, floats, _FLAG_BYTES)
    define((41,), 1, analogs + floats, 0, 1)
    define((DEADBANDS,), 1, (U16, U32, F32), 0)
    table["has_flags"][43] = False  # it starts with a command's status
    table[12, 1:3] = CODE, 0, 11, False
    table[12, 3] = table[INDICATIONS, 1] = BITS, 0, 0, False
    for group, sizes in _OPAQUE_SIZES.items():
        for variation, size in sizes.items():
            table[group, variation] = OPAQUE, 0, size, False
    return table


def _area_table() -> Array:
    areas = np.full(256, OBJECT_GROUP)
    areas[[1, 2]] = BINARY_INPUT
    areas[[3, 4]] = DOUBLE_BIT_INPUT
    areas[[10, 11, 12, 13]] = BINARY_OUTPUT
    areas[[20, 22]] = COUNTER
    areas[[21, 23]] = FROZEN_COUNTER
    areas[[30, 32]] = ANALOG_INPUT
    areas[[31, 33]] = FROZEN_ANALOG_INPUT
    areas[[40, 41, 42, 43]] = ANALOG_OUTPUT
    areas[60] = DATA_CLASS
    return areas


OBJECTS = _object_table()
AREA_OF_GROUP = _area_table()
