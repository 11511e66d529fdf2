"""What the protocols' functions and points are called."""

from coilwarden.traffic.records import (
    ABSENT,
    AREAS,
    DATA_BLOCK_BIT,
    DATA_BLOCK_BYTE,
    DNP3,
    FILE_RECORD,
    FLAG_BIT,
    IEC104,
    INPUT_BIT,
    MODBUS,
    OBJECT_GROUP,
    OUTPUT_BIT,
    PROGRAM_BLOCK,
    S7COMM,
)

_MODBUS = {
    **{1: "read coils", 2: "read discrete inputs", 3: "read holding registers", 4: "read input registers"},
    **{5: "write single coil", 6: "write single register", 7: "read exception status", 8: "diagnostics"},
    **{11: "get event counter", 12: "get event log", 15: "write multiple coils", 16: "write multiple registers"},
    **{17: "report server ID", 20: "read file record", 21: "write file record", 22: "mask write register"},
    **{23: "read and write registers", 24: "read FIFO queue", 43: "encapsulated interface", 90: "UMAS"},
}
_DNP3 = {
    **dict(enumerate(("confirm", "read", "write", "select", "operate", "direct operate", "direct operate, no reply"))),
    **{7: "freeze", 8: "freeze, no reply", 9: "freeze and clear", 10: "freeze and clear, no reply"},
    **{11: "freeze at time", 12: "freeze at time, no reply", 13: "cold restart", 14: "warm restart"},
    **{15: "initialize data", 16: "initialize application", 17: "start application", 18: "stop application"},
    **{19: "save configuration", 20: "enable unsolicited", 21: "disable unsolicited", 22: "assign class"},
    **{23: "measure delay", 24: "record time", 25: "open file", 26: "close file", 27: "delete file"},
    **{28: "get file information", 29: "authenticate file", 30: "abort file", 31: "activate configuration"},
    **{32: "authenticate", 33: "authenticate, no reply", 129: "response", 130: "unsolicited response"},
    131: "authentication response",
}
_MONITORED = ("single point", "double point", "step position", "bit string", "normalized value", "scaled value")
_MONITORED_ALL = (*_MONITORED, "float value", "integrated total")
_COMMANDS = (
    *("single command", "double command", "step command", "normalized set point", "scaled set point"),
    *("float set point", "bit string command"),
)
_IEC104 = {
    **{1 + 2 * at: name for at, name in enumerate(_MONITORED_ALL)},
    **{code: f"{name} with time" for at, name in enumerate(_MONITORED_ALL) for code in (2 + 2 * at, 30 + at)},
    **dict(enumerate(_COMMANDS, 45)),
    **{code: f"{name} with time" for code, name in enumerate(_COMMANDS, 58)},
    **{70: "end of initialization", 100: "interrogation", 101: "counter interrogation", 102: "read"},
    **{103: "clock synchronization", 104: "test", 105: "reset process", 107: "test with time"},
    **dict.fromkeys(range(110, 114), "parameter"),
    **dict.fromkeys(range(120, 128), "file transfer"),
}
_S7COMM = {
    **{0: "user data", 4: "read variable", 5: "write variable", 0x1A: "request download", 0x1B: "download block"},
    **{0x1C: "download ended", 0x1D: "start upload", 0x1E: "upload", 0x1F: "end upload", 0x28: "program invocation"},
    **{0x29: "PLC stop", 0xF0: "set up communication"},
}
_FUNCTIONS = {MODBUS: _MODBUS, DNP3: _DNP3, IEC104: _IEC104, S7COMM: _S7COMM}
_SUBFUNCTIONS = {
    (MODBUS, 8): {0: "echo", 1: "restart communications", 4: "force listen-only mode", 10: "clear counters"},
    (MODBUS, 43): {14: "read device identification"},
    (MODBUS, 90): {0x30: "UMAS begin download", 0x31: "UMAS download", 0x40: "UMAS start", 0x41: "UMAS stop"},
    (IEC104, 0): {
        **{1: "acknowledge", 7: "start data transfer", 0x0B: "data transfer started", 0x13: "stop data transfer"},
        **{0x23: "data transfer stopped", 0x43: "test frame", 0x83: "test frame confirmed"},
    },
    (S7COMM, 0): {
        **{0x102: "variable table", 0x108: "modify variable", 0x109: "force", 0x10C: "erase", 0x301: "list blocks"},
        **{0x302: "list blocks of a type", 0x303: "get block information", 0x401: "read system status"},
        **{0x403: "diagnostic message", 0x501: "password", 0x701: "read clock", 0x702: "set clock"},
    },
    (S7COMM, 0x28): {1: "PLC start", 2: "activate block", 3: "delete block"},
}
_BLOCK_TYPES = {8: "OB", 10: "DB", 11: "SDB", 12: "FC", 13: "SFC", 14: "FB", 15: "SFB"}


def function_name(protocol: int, function: int, subfunction: int = ABSENT) -> str:
    if function == ABSENT:
        return "bytes that are no message"
    finer = _SUBFUNCTIONS.get((protocol, function), {}).get(subfunction)
    return finer or _FUNCTIONS[protocol].get(function, f"function {function}")


def area_name(area: int, block: int) -> str:
    if area in (DATA_BLOCK_BYTE, DATA_BLOCK_BIT):
        return AREAS[area].replace("data block", f"DB{block}")
    if area == PROGRAM_BLOCK:
        return f"{_BLOCK_TYPES.get(block, 'program')} block"
    return {FILE_RECORD: f"file {block} record", OBJECT_GROUP: f"group {block} object"}.get(area, AREAS[area])


def points_name(area: int, block: int, address: int, count: int = 1, step: int = 1) -> str:
    """Such as "coil 2" or "holding registers 8-11". Addresses are those on the wire."""
    name = area_name(area, block)
    if address == ABSENT:
        return f"{name}s"
    if area in (INPUT_BIT, OUTPUT_BIT, FLAG_BIT, DATA_BLOCK_BIT):
        return f"{name} {address // 8}.{address % 8}"
    return f"{name} {address}" if count * step <= 1 else f"{name}s {address}-{address + count * step - 1}"
