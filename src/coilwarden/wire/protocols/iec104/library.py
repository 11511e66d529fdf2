"""What IEC 60870-5-104 defines: the types of ASDU, what each does, and how its elements are laid out."""

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.traffic.records import (
    CONFIGURE,
    CONTROL,
    DOWNLOAD,
    HOUSEKEEPING,
    PROGRAM,
    READ,
    RESTART,
    WRITE,
)
from coilwarden.wire.effects import Function, class_table

FIRST_COMMAND, END_OF_INITIALIZATION, AGGRESSIVE_REQUEST = 45, 70, 83
COUNTER_INTERROGATION, CLOCK_SYNCHRONIZATION, CALL_FILE = 101, 103, 122
ACKNOWLEDGE, START, STARTED, STOP, STOPPED, TEST, TESTED = 0x01, 0x07, 0x0B, 0x13, 0x23, 0x43, 0x83
LINK_CONTROLS = {
    ACKNOWLEDGE: "acknowledge",
    START: "start data transfer",
    STARTED: "data transfer started",
    STOP: "stop data transfer",
    STOPPED: "data transfer stopped",
    TEST: "test frame",
    TESTED: "test frame confirmed",
}

# How an element's value is coded.
UNKNOWN, OPAQUE, SINGLE, DOUBLE, POSITION, BITS, FRACTION, SCALED, FLOAT, TOTAL = range(10)
_SHORT_TIME_BYTES, _TIME_BYTES = 3, 7
# Each with its coding and size. A monitored one ends in its quality.
_MONITORED = {
    "single point": (SINGLE, 1),
    "double point": (DOUBLE, 1),
    "step position": (POSITION, 2),
    "bit string": (BITS, 5),
    "normalized value": (FRACTION, 3),
    "scaled value": (SCALED, 3),
    "float value": (FLOAT, 5),
    "integrated total": (TOTAL, 5),
}
_COMMANDS = {
    "single command": (SINGLE, 1),
    "double command": (DOUBLE, 1),
    "step command": (DOUBLE, 1),
    "normalized set point": (FRACTION, 3),
    "scaled set point": (SCALED, 3),
    "float set point": (FLOAT, 5),
    "bit string command": (BITS, 4),
}
_PARAMETER = Function("parameter", WRITE, CONFIGURE)
_PROTECTION = Function("protection event", READ)
_OTHERS = {
    17: (_PROTECTION, OPAQUE, 6),
    18: (_PROTECTION, OPAQUE, 7),
    19: (_PROTECTION, OPAQUE, 7),
    20: (Function("packed single points", READ), BITS, 5),
    21: (Function("normalized value without quality", READ), FRACTION, 2),
    38: (_PROTECTION, OPAQUE, 10),
    39: (_PROTECTION, OPAQUE, 11),
    40: (_PROTECTION, OPAQUE, 11),
    41: (Function("security statistics", READ), UNKNOWN, 0),
    END_OF_INITIALIZATION: (Function("end of initialization"), OPAQUE, 1),
    **dict.fromkeys((81, 82, 84, 85, 86, 87, 91, 92), (Function("authentication"), UNKNOWN, 0)),
    AGGRESSIVE_REQUEST: (Function("authenticated request", CONTROL), UNKNOWN, 0),
    **dict.fromkeys((90, 93, 94, 95), (Function("change of user or key", CONTROL, CONFIGURE), UNKNOWN, 0)),
    100: (Function("interrogation", READ), OPAQUE, 1),
    COUNTER_INTERROGATION: (Function("counter interrogation", READ), OPAQUE, 1),
    102: (Function("read", READ), OPAQUE, 0),
    CLOCK_SYNCHRONIZATION: (Function("clock synchronization", WRITE, HOUSEKEEPING), OPAQUE, 7),  # or more, by its time
    104: (Function("test"), OPAQUE, 2),
    105: (Function("reset process", CONTROL, RESTART), OPAQUE, 1),
    106: (Function("measure delay"), OPAQUE, 2),
    107: (Function("test with time"), OPAQUE, 9),
    110: (_PARAMETER, FRACTION, 3),
    111: (_PARAMETER, SCALED, 3),
    112: (_PARAMETER, FLOAT, 5),
    113: (_PARAMETER, OPAQUE, 1),
    # Whoever has the file sends the first, and whoever gets it the second.
    **dict.fromkeys((120, 121, 123, 125), (Function("file transfer", PROGRAM, DOWNLOAD), UNKNOWN, 0)),
    **dict.fromkeys((CALL_FILE, 124, 126, 127), (Function("file transfer", PROGRAM), UNKNOWN, 0)),
}
NO_QUALITY = -1
_ELEMENT = layout(coding="i8", size="i8", quality_at="i8")


def _define_types() -> tuple[dict[int, Function], Array]:
    functions = {}
    elements = np.zeros(256, _ELEMENT)
    elements["quality_at"] = NO_QUALITY

    def define(code: int, function: Function, coding: int, size: int, quality_at: int = NO_QUALITY) -> None:
        functions[code] = function
        elements[code] = coding, size, quality_at

    for at, (name, (coding, size)) in enumerate(_MONITORED.items()):
        timed = Function(f"{name} with time", READ)
        define(1 + 2 * at, Function(name, READ), coding, size, size - 1)
        define(2 + 2 * at, timed, coding, size + _SHORT_TIME_BYTES, size - 1)
        define(30 + at, timed, coding, size + _TIME_BYTES, size - 1)
    for at, (name, (coding, size)) in enumerate(_COMMANDS.items()):
        define(FIRST_COMMAND + at, Function(name, CONTROL), coding, size)
        define(58 + at, Function(f"{name} with time", CONTROL), coding, size + _TIME_BYTES)
    for code, definition in _OTHERS.items():
        define(code, *definition)
    elements["quality_at"][20] = 4
    return functions, elements


FUNCTIONS, ELEMENTS = _define_types()
CLASSES = class_table(FUNCTIONS)
CLASSES[52:58, 0] = CONTROL  # kept free for more commands
