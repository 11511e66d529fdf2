"""What the commands and services are called."""

from collections import defaultdict

from coilwarden.wire.protocols.enip import codes
from coilwarden.wire.protocols.enip.pccc import COMMANDS

FUNCTIONS = {
    **{service: f"service 0x{service:02x}" for service in range(codes.IS_REPLY)},
    codes.GET_ALL: "get all attributes",
    codes.SET_ALL: "set all attributes",
    codes.GET_LIST: "get attribute list",
    codes.SET_LIST: "set attribute list",
    codes.RESET: "reset",
    codes.START: "start",
    codes.STOP: "stop",
    codes.CREATE: "create",
    codes.DELETE: "delete",
    codes.MULTIPLE: "multiple service packet",
    codes.APPLY: "apply attributes",
    codes.GET_SINGLE: "get attribute",
    codes.SET_SINGLE: "set attribute",
    codes.FIND_NEXT: "find next object",
    codes.RESTORE: "restore",
    codes.SAVE: "save",
    codes.GET_MEMBER: "get member",
    codes.SET_MEMBER: "set member",
    codes.INSERT_MEMBER: "insert member",
    codes.REMOVE_MEMBER: "remove member",
}
_BY_CLASS = {
    codes.NO_CLASS: {
        codes.NO_OPERATION: "no operation",
        codes.LIST_TARGETS: "list targets",
        codes.LIST_SERVICES: "list services",
        codes.LIST_IDENTITY: "list identity",
        codes.LIST_INTERFACES: "list interfaces",
        codes.REGISTER_SESSION: "register session",
        codes.UNREGISTER_SESSION: "unregister session",
        codes.SEND_REQUEST: "send request",
        codes.SEND_ON_CONNECTION: "send on a connection",
        codes.INDICATE_STATUS: "indicate status",
        codes.CANCEL: "cancel",
        codes.START_DTLS: "start DTLS",
    },
    codes.CYCLIC_IO: {codes.NO_OPERATION: "cyclic I/O"},
    codes.CONNECTION_MANAGER: {
        codes.FORWARD_CLOSE: "forward close",
        codes.UNCONNECTED_SEND: "unconnected send",
        codes.FORWARD_OPEN: "forward open",
        codes.LARGE_FORWARD_OPEN: "large forward open",
    },
    codes.SYMBOL: {
        codes.READ_DATA: "read tag",
        codes.WRITE_DATA: "write tag",
        codes.MODIFY_BITS: "read, modify and write tag",
        codes.READ_FRAGMENT: "read tag in fragments",
        codes.WRITE_FRAGMENT: "write tag in fragments",
        codes.LIST_TAGS: "list tags",
    },
    codes.FILE: {
        **{0x4B: "start file upload", 0x4C: "start file download", 0x4D: "start partial file read"},
        **{0x4E: "start partial file write", 0x4F: "file upload", 0x50: "file download", 0x51: "clear file"},
    },
    codes.CONTROLLER: {codes.START: "start (run mode)", codes.STOP: "stop (program mode)"},
    codes.FIRMWARE_STORE: {0x4B: "start firmware update", 0x4D: "firmware transfer"},
    codes.TEMPLATE: {codes.READ_DATA: "read template"},
    codes.ROUTINE: {codes.READ_DATA: "read routine", codes.WRITE_DATA: "write routine"},
    codes.MEMORY: {codes.READ_DATA: "read memory", codes.RESET: "clear memory"},
    codes.TREND: {codes.READ_DATA: "read trend", codes.MODIFY_BITS: "add tag to trend"},
    **{codes.PCCC_COMMAND | code: {codes.EXECUTE_PCCC: f"PCCC {name}"} for code, (name, _, _) in COMMANDS.items()},
}


def _by_service() -> dict[int, dict[int, str]]:
    names: dict[int, dict[int, str]] = defaultdict(dict)
    for cip_class, services in _BY_CLASS.items():
        for service, name in services.items():
            names[service][cip_class] = name
    return dict(names)


SUBFUNCTIONS = _by_service()
