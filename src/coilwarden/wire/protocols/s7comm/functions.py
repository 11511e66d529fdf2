"""S7comm's jobs, program invocations and user data services: their names, and what they do."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.traffic.records import (
    ABSENT,
    CONFIGURE,
    CONTROL,
    DISABLE_REPORTS,
    DOWNLOAD,
    FILE_DELETION,
    FILE_WRITE,
    FORCE,
    MODE_CHANGE,
    MODIFY_VARIABLE,
    PASSWORD,
    PROGRAM,
    READ,
    RESTART,
    SET_CLOCK,
    STOP,
    UPLOAD,
    WRITE,
)
from coilwarden.wire.effects import Function, add_effect, class_table, classify
from coilwarden.wire.octets import big16, byte

USER_DATA, READ_VARIABLE, WRITE_VARIABLE = 0x00, 0x04, 0x05
REQUEST_DOWNLOAD, DOWNLOAD_BLOCK, DOWNLOAD_ENDED, START_UPLOAD, INVOKE = 0x1A, 0x1B, 0x1C, 0x1D, 0x28
JOBS = {
    USER_DATA: Function("user data"),
    READ_VARIABLE: Function("read variable", READ),
    WRITE_VARIABLE: Function("write variable", WRITE),
    REQUEST_DOWNLOAD: Function("request download", PROGRAM, DOWNLOAD),
    DOWNLOAD_BLOCK: Function("download block", PROGRAM, DOWNLOAD),
    DOWNLOAD_ENDED: Function("download ended", PROGRAM, DOWNLOAD),
    START_UPLOAD: Function("start upload", PROGRAM, UPLOAD),
    0x1E: Function("upload", PROGRAM, UPLOAD),
    0x1F: Function("end upload", PROGRAM, UPLOAD),
    INVOKE: Function("program invocation", CONTROL),
    0x29: Function("PLC stop", CONTROL, STOP),
    0xF0: Function("set up communication"),
}

# The dangerous invocations have numbers, which are ours. Those that start with _N_ are for machine tools.
INVOCATIONS = {
    1: Function("PLC start", CONTROL, RESTART),
    2: Function("activate block", PROGRAM, DOWNLOAD),
    3: Function("delete block", PROGRAM, DOWNLOAD),
    4: Function("delete file", PROGRAM, FILE_DELETION),
    5: Function("copy or rename file", PROGRAM, FILE_WRITE),
    6: Function("reset machine tool", CONTROL, RESTART),
    7: Function("set mode of machine tool", CONTROL, MODE_CHANGE),
}
_NUMBERED = {
    b"P_PROGRAM": 1,
    **dict.fromkeys((b"_INSE", b"_INS2"), 2),
    b"_DELE": 3,
    **dict.fromkeys((b"_N_F_DELE", b"_N_F_DELR", b"_N_F_DMDA"), 4),
    **dict.fromkeys((b"_N_F_COPY", b"_N_F_RENA"), 5),
    b"_N_IBN_SS": 6,
    b"_N_NCKMOD": 7,
}
_EFFECT_OF_OTHERS = {
    **dict.fromkeys((b"_MODU", b"_GARB", b"_N_CONFIG", b"_N_DASAVE", b"_N_F_PROT"), CONFIGURE),
    **dict.fromkeys((b"_N_LOGIN_", b"_N_NEWPWD"), PASSWORD),
    b"_N_F_XFER": UPLOAD,
}

# A service of user data is its group, times 256, and its number.
MODIFY, FORCE_VARIABLE, REPLACE_JOB, READ_SYSTEM_STATUS, SEND_UNCONFIRMED = 0x108, 0x109, 0x112, 0x401, 0x600
SUBSCRIPTIONS, UNSUBSCRIBE = (0x201, 0x205, 0x207), 0x204
SERVICES = {
    **dict.fromkeys((0x101, 0x113), Function("block status", READ)),
    0x102: Function("variable table", READ),
    **dict.fromkeys((0x103, 0x104, 0x105), Function("read stack", READ)),
    0x106: Function("measure time", READ),
    0x107: Function("list forced variables", READ),
    MODIFY: Function("modify variable", CONTROL, MODIFY_VARIABLE),
    FORCE_VARIABLE: Function("force", CONTROL, FORCE),
    0x10A: Function("breakpoint", CONTROL, MODE_CHANGE),
    0x10B: Function("leave hold", CONTROL, MODE_CHANGE),
    0x10C: Function("erase", PROGRAM, DOWNLOAD),
    0x10D: Function("disable job"),
    0x10E: Function("enable job"),
    0x10F: Function("delete job"),
    **dict.fromkeys((0x110, 0x111), Function("read jobs", READ)),
    REPLACE_JOB: Function("replace job"),
    0x116: Function("flash light", CONTROL),
    0x201: Function("cyclic data", READ),
    UNSUBSCRIBE: Function("unsubscribe", READ),
    **dict.fromkeys((0x205, 0x207), Function("data on change", READ)),
    0x208: Function("read record", READ),
    0x301: Function("list blocks", READ),
    0x302: Function("list blocks of a type", READ),
    0x303: Function("get block information", READ),
    READ_SYSTEM_STATUS: Function("read system status", READ),
    0x402: Function("subscribe to messages"),
    0x403: Function("diagnostic message"),
    **dict.fromkeys((0x405, 0x406, 0x409, 0x40C, 0x40D, 0x40E, 0x411, 0x412, 0x416), Function("alarm")),
    0x407: Function("lock alarms", CONTROL, DISABLE_REPORTS),
    0x408: Function("unlock alarms", WRITE),
    0x40B: Function("acknowledge alarm", WRITE),
    0x413: Function("query alarms", READ),
    0x501: Function("password", CONTROL, PASSWORD),
    0x502: Function("clear password"),
    **dict.fromkeys((SEND_UNCONFIRMED, 0x601), Function("send data", WRITE)),
    **dict.fromkeys((0x701, 0x703), Function("read clock", READ)),
    **dict.fromkeys((0x702, 0x704), Function("set clock", WRITE, SET_CLOCK)),
    **dict.fromkeys((0xF01, 0xF02, 0xF03, 0xF04), Function("download to machine tool", PROGRAM, DOWNLOAD)),
    **dict.fromkeys((0xF06, 0xF07, 0xF08), Function("upload from machine tool", PROGRAM, UPLOAD)),
    **dict.fromkeys((0x2001, 0x2002), Function("route to field device")),
    0x2003: Function("record for field device", WRITE),
}
JOB_CLASSES = class_table(JOBS)
_INVOCATION_CLASSES = class_table(INVOCATIONS)
_SERVICE_CLASSES = class_table(SERVICES, 0x2100)
_KEY_BITS = 56
_ARGUMENTS_AT = 10
_PROGRAMMER_GROUP = 0x100
_REPLACED_JOB_AT = 2


def _name_key(name: bytes) -> int:
    return int.from_bytes(name) % (1 << _KEY_BITS)


_NUMBER_OF_NAME = np.array([(_name_key(name), number) for name, number in _NUMBERED.items()])
_EFFECT_OF_NAME = np.array([(_name_key(name), effect) for name, effect in _EFFECT_OF_OTHERS.items()])


@subkernel
def _look_up(table: Array, key: int) -> int:
    for row in range(len(table)):
        if table[row, 0] == key:
            return table[row, 1]
    return 0


@subroutine
def classify_invocation(parameters: Array, message: Struct) -> None:
    """Its name follows its arguments, and is found by its length, so that bytes after it hide nothing."""
    if len(parameters) <= _ARGUMENTS_AT:
        return
    length_at = _ARGUMENTS_AT + big16(parameters, _ARGUMENTS_AT - 2)
    if length_at >= len(parameters):
        return
    key = 0
    for letter in parameters[length_at + 1 : length_at + 1 + byte(parameters, length_at)]:
        key = (key << 8 | letter) & (1 << _KEY_BITS) - 1
    number = _look_up(_NUMBER_OF_NAME, key)
    message.subfunction = number or ABSENT
    classify(message, _INVOCATION_CLASSES, number)
    add_effect(message, CONTROL, _look_up(_EFFECT_OF_NAME, key))


@subkernel
def job_data_at(payload: Array) -> int:
    """A programmer's command has two lengths, its parameters and then its data."""
    return 4 + big16(payload, 0) if len(payload) >= 4 else len(payload)


@subkernel
def classify_service(payload: Array, message: Struct) -> None:
    if message.subfunction < len(_SERVICE_CLASSES):
        classify(message, _SERVICE_CLASSES, message.subfunction)
    if message.subfunction == REPLACE_JOB and message.request:
        job_at = job_data_at(payload) + _REPLACED_JOB_AT
        if job_at < len(payload):
            classify(message, _SERVICE_CLASSES, _PROGRAMMER_GROUP | byte(payload, job_at))
