"""What a CIP service does to an object of each class."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import subkernel
from coilwarden.traffic import records
from coilwarden.traffic.records import CONTROL, NO_EFFECT, OTHER, PROGRAM, READ, WRITE
from coilwarden.wire.protocols.enip import codes

_ANY_OTHER_CLASS = 0x100
_GETS = [codes.GET_ALL, codes.GET_LIST, codes.GET_SINGLE, codes.FIND_NEXT, codes.GET_MEMBER]
_SETS = [codes.SET_ALL, codes.SET_LIST, codes.SET_SINGLE, codes.SET_MEMBER, codes.INSERT_MEMBER, codes.REMOVE_MEMBER]
_DATA_WRITES = [codes.WRITE_DATA, codes.MODIFY_BITS, codes.WRITE_FRAGMENT]
_PARTS_OF_A_PROJECT = (
    *(codes.PROGRAM, codes.IO_MAP, codes.DATA_TABLE, codes.SYMBOL, codes.TEMPLATE, codes.ROUTINE),
    *(codes.TASK, codes.MEMORY),
)
_ADDRESS_ATTRIBUTES = (records.ABSENT, 3, 5, 6)  # all or several; DHCP or static; the addresses; the host's name


def _table() -> Array:
    """The operation and the effect, by class and service."""
    table = np.zeros((_ANY_OTHER_CLASS + 1, codes.IS_REPLY, 2), np.uint8)
    table[:, _GETS] = READ, NO_EFFECT
    table[:, _SETS] = WRITE, NO_EFFECT
    table[:, [codes.RESET, codes.APPLY, codes.RESTORE, codes.SAVE]] = CONTROL, NO_EFFECT
    table[:, codes.START] = CONTROL, records.RESTART
    table[:, codes.STOP] = CONTROL, records.STOP
    table[[codes.IDENTITY, codes.CONTROLLER], codes.RESET] = CONTROL, records.RESTART
    table[codes.TCP_IP, _SETS] = WRITE, records.ADDRESS_CHANGE
    table[codes.CLOCK, _SETS] = WRITE, records.SET_CLOCK
    table[codes.FIRMWARE_STORE, [0x4B, 0x4D]] = PROGRAM, records.FIRMWARE_CHANGE
    table[codes.FILE, [0x4B, 0x4D, 0x4F]] = READ, NO_EFFECT
    table[codes.FILE, [0x4C, 0x4E, 0x50]] = PROGRAM, records.FILE_WRITE
    table[codes.FILE, [codes.DELETE, 0x51]] = PROGRAM, records.FILE_DELETION
    for part in _PARTS_OF_A_PROJECT:
        table[part, [codes.CREATE, codes.DELETE]] = PROGRAM, records.DOWNLOAD
    table[codes.MEMORY, codes.RESET] = PROGRAM, records.DOWNLOAD
    table[codes.ROUTINE, _SETS + _DATA_WRITES] = PROGRAM, records.DOWNLOAD
    table[codes.ROUTINE, codes.READ_DATA] = PROGRAM, records.UPLOAD
    table[codes.SYMBOL, [codes.READ_DATA, codes.READ_FRAGMENT, codes.LIST_TAGS]] = READ, NO_EFFECT
    table[[codes.TEMPLATE, codes.MEMORY, codes.TREND], codes.READ_DATA] = READ, NO_EFFECT
    table[codes.SYMBOL, _DATA_WRITES] = table[codes.MEMORY, [0x4B, *_DATA_WRITES]] = WRITE, NO_EFFECT
    table[codes.DATA_TABLE, 0x4F] = READ, NO_EFFECT
    table[codes.DATA_TABLE, 0x50] = WRITE, NO_EFFECT
    # A trend is an HMI's own list of tags to read.
    table[codes.TREND, [codes.START, codes.STOP, codes.RESET, *_SETS]] = OTHER, NO_EFFECT
    return table


_MEANINGS = _table()


@subkernel
def meaning_of(service: int, cip_class: int, attribute: int, first_data: int) -> tuple[int, int]:
    """Its operation and its effect."""
    row = cip_class if 0 <= cip_class < _ANY_OTHER_CLASS else _ANY_OTHER_CLASS
    operation = int(_MEANINGS[row, service, 0])
    effect = int(_MEANINGS[row, service, 1])
    if effect == records.ADDRESS_CHANGE and attribute not in _ADDRESS_ATTRIBUTES:
        effect = NO_EFFECT
    elif cip_class == codes.IDENTITY and service == codes.RESET and first_data in (1, 2):
        effect = records.FACTORY_RESET
    return np.int64(operation), np.int64(effect)  # type: ignore[return-value]
