"""Modbus functions: their names, what they do, and how long they are. UMAS is Schneider's protocol in function 90."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import (
    ABSENT,
    CLEAR_COUNTERS,
    CONFIGURE,
    CONTROL,
    DOWNLOAD,
    LISTEN_ONLY,
    MODE_CHANGE,
    PASSWORD,
    PROGRAM,
    READ,
    RESTART,
    STOP,
    UPLOAD,
    WRITE,
)
from coilwarden.wire.effects import Function, class_table, classify
from coilwarden.wire.octets import big16, byte

DIAGNOSTICS, REPORT_SERVER_ID, ENCAPSULATED, UMAS = 8, 17, 43, 90
READ_DEVICE_ID, UMAS_READ_ID = 14, 0x02
EXCEPTION = 0x80
UMAS_REFUSED, UMAS_DONE = 0xFD, 0xFE
ANY_LENGTH, NOT_YET = -1, -2
_UMAS_SIGNED = 0x38
_UMAS_SIGNATURE_BYTES = 36  # with the function, the session, the code and a mark

FUNCTIONS = {
    1: Function("read coils", READ),
    2: Function("read discrete inputs", READ),
    3: Function("read holding registers", READ),
    4: Function("read input registers", READ),
    5: Function("write single coil", WRITE),
    6: Function("write single register", WRITE),
    7: Function("read exception status", READ),
    8: Function("diagnostics"),
    9: Function("program 484", PROGRAM),
    10: Function("poll 484", READ),
    11: Function("get event counter", READ),
    12: Function("get event log", READ),
    13: Function("program controller", PROGRAM),
    14: Function("poll controller", READ),
    15: Function("write multiple coils", WRITE),
    16: Function("write multiple registers", WRITE),
    17: Function("report server ID", READ),
    18: Function("program 884", PROGRAM),
    19: Function("reset communication link", CONTROL),
    20: Function("read file record", READ),
    21: Function("write file record", WRITE),
    22: Function("mask write register", WRITE),
    23: Function("read and write registers", WRITE),
    24: Function("read FIFO queue", READ),
    40: Function("program with Concept", PROGRAM),
    43: Function("encapsulated interface"),
    90: Function("UMAS"),
    125: Function("replace firmware", PROGRAM, DOWNLOAD),
    126: Function("program 984", PROGRAM, DOWNLOAD),
}
SUBFUNCTIONS = {
    DIAGNOSTICS: {
        0: Function("echo"),
        1: Function("restart communications", CONTROL, RESTART),
        2: Function("read diagnostic register", READ),
        3: Function("change delimiter", CONTROL, CONFIGURE),
        4: Function("force listen-only mode", CONTROL, LISTEN_ONLY),
        10: Function("clear counters", CONTROL, CLEAR_COUNTERS),
        **dict.fromkeys(range(11, 19), Function("read a diagnostic counter", READ)),
        20: Function("clear overrun counter", CONTROL, CLEAR_COUNTERS),
    },
    ENCAPSULATED: {
        13: Function("CANopen request", WRITE),
        READ_DEVICE_ID: Function("read device identification", READ),
    },
    UMAS: {
        0x01: Function("UMAS begin session"),
        UMAS_READ_ID: Function("UMAS read identity", READ),
        **dict.fromkeys((0x03, 0x04, 0x05, 0x06, 0x07, 0x39), Function("UMAS read information", READ)),
        0x0A: Function("UMAS echo"),
        0x10: Function("UMAS reserve"),
        0x11: Function("UMAS release"),
        0x12: Function("UMAS keep alive"),
        0x20: Function("UMAS read memory block", READ),
        0x21: Function("UMAS write memory block", WRITE),
        0x22: Function("UMAS read variables", READ),
        0x23: Function("UMAS write variables", WRITE),
        0x24: Function("UMAS read coils and registers", READ),
        0x25: Function("UMAS write coils and registers", WRITE),
        **dict.fromkeys((0x26, 0x27), Function("UMAS read dictionary", READ)),
        0x28: Function("UMAS read physical address", READ),
        0x29: Function("UMAS write physical address", WRITE),
        0x2A: Function("UMAS read events", READ),
        0x30: Function("UMAS begin download", PROGRAM, DOWNLOAD),
        0x31: Function("UMAS download", PROGRAM, DOWNLOAD),
        0x32: Function("UMAS end download", PROGRAM, DOWNLOAD),
        0x33: Function("UMAS begin upload", PROGRAM, UPLOAD),
        0x34: Function("UMAS upload", PROGRAM, UPLOAD),
        0x35: Function("UMAS end upload", PROGRAM, UPLOAD),
        0x36: Function("UMAS backup", PROGRAM, CONFIGURE),
        0x37: Function("UMAS preload blocks", PROGRAM, DOWNLOAD),
        _UMAS_SIGNED: Function("UMAS signed request"),
        0x40: Function("UMAS start", CONTROL, RESTART),
        0x41: Function("UMAS stop", CONTROL, STOP),
        0x42: Function("UMAS initialize", CONTROL, RESTART),
        0x43: Function("UMAS swap", CONTROL, MODE_CHANGE),
        0x50: Function("UMAS monitor", READ),
        **dict.fromkeys((0x51, 0x52, 0x53, 0x58, 0x65, 0x66), Function("UMAS read status", READ)),
        0x60: Function("UMAS set breakpoint", CONTROL, MODE_CHANGE),
        0x61: Function("UMAS delete breakpoint", CONTROL),
        **dict.fromkeys((0x62, 0x63, 0x64), Function("UMAS step", CONTROL, MODE_CHANGE)),
        **dict.fromkeys((0x6C, 0x6D), Function("UMAS private message", CONTROL)),
        0x6E: Function("UMAS authenticate", CONTROL, PASSWORD),
        0x70: Function("UMAS read I/O object", READ),
        0x71: Function("UMAS write I/O object", WRITE),
        **dict.fromkeys((0x72, 0x73, 0x74), Function("UMAS read module", READ)),
    },
}
_CLASSES = class_table(FUNCTIONS)
_DIAGNOSTIC_CLASSES = class_table(SUBFUNCTIONS[DIAGNOSTICS])
_ENCAPSULATED_CLASSES = class_table(SUBFUNCTIONS[ENCAPSULATED])
_UMAS_CLASSES = class_table(SUBFUNCTIONS[UMAS])
_IS_MAINTENANCE = ~np.isin(np.arange(256), (1, 2, 3, 4, 5, 6, 15, 16, 22, 23))


def _length_tables() -> tuple[Array, Array]:
    """For responses and for requests: a function's fixed length, and else the place of its byte count."""
    fixed = np.full((2, 256), ANY_LENGTH, np.int64)
    count_at = np.zeros((2, 256), np.int64)
    response, request = range(2)
    fixed[:, [5, 6]] = 5
    fixed[:, 22] = 7
    count_at[:, [20, 21]] = 1
    fixed[request, [1, 2, 3, 4]] = 5
    fixed[request, [7, 11, 12, 17]] = 1
    fixed[request, 24] = 3
    count_at[request, [15, 16]] = 5
    count_at[request, 23] = 9
    fixed[response, [11, 15, 16]] = 5
    fixed[response, 7] = fixed[response, EXCEPTION:] = 2
    count_at[response, [1, 2, 3, 4, 12, 17, 23]] = 1
    return fixed, count_at


_FIXED_LENGTH, _COUNT_AT = _length_tables()


@subkernel
def due_length(pdu: Array, request: bool) -> int:
    """How long the function code and the byte count say that the PDU is."""
    row = 1 if request else 0
    count_at = _COUNT_AT[row, pdu[0]]
    if not count_at:
        return _FIXED_LENGTH[row, pdu[0]]
    return count_at + 1 + byte(pdu, count_at) if len(pdu) > count_at else NOT_YET


@subroutine
def _classify_finer(pdu: Array, message: Struct) -> None:
    if message.function == ENCAPSULATED and len(pdu) > 1:
        message.subfunction = byte(pdu, 1)
        classes, code = _ENCAPSULATED_CLASSES, byte(pdu, 1)
    elif message.function == DIAGNOSTICS and len(pdu) > 2:
        message.subfunction = big16(pdu, 1)
        classes, code = _DIAGNOSTIC_CLASSES, min(big16(pdu, 1), 255)
    elif message.function == UMAS and len(pdu) > 2 and message.request:
        code_at = 2
        while byte(pdu, code_at) == _UMAS_SIGNED and code_at + _UMAS_SIGNATURE_BYTES < len(pdu):
            code_at += _UMAS_SIGNATURE_BYTES
        classes, code = _UMAS_CLASSES, byte(pdu, code_at)
        # What is signed and harmless keeps the wrapper's code, which is how older baselines know it.
        message.subfunction = code if classes[code, 0] >= WRITE else byte(pdu, 2)
    else:
        return
    classify(message, classes, code)


@subkernel
def classify_pdu(pdu: Array, message: Struct) -> None:
    message.operation = _CLASSES[message.function, 0]
    message.effect = _CLASSES[message.function, 1]
    message.maintenance = _IS_MAINTENANCE[message.function]
    if message.maintenance and message.exception == ABSENT:
        _classify_finer(pdu, message)
