"""MMS's services: their names, and what each does. The function is the number of the service.

A PDU that names no service has a function from PDU_FUNCTION on. Unconfirmed services, which have numbers of their own,
have the subfunction REPORTED.
"""

import numpy as np

from coilwarden.traffic import records
from coilwarden.traffic.records import CONTROL, NO_EFFECT, OTHER, PROGRAM, READ, WRITE

(
    REQUEST, RESPONSE, ERROR, UNCONFIRMED, REJECT, CANCEL_REQUEST, CANCEL_RESPONSE, CANCEL_ERROR,
    INITIATE_REQUEST, INITIATE_RESPONSE, INITIATE_ERROR, CONCLUDE_REQUEST, CONCLUDE_RESPONSE, CONCLUDE_ERROR,
) = range(14)  # fmt: skip
PDU_FUNCTION = 200
INFORMATION_REPORT, IDENTIFY, READ_VARIABLES, WRITE_VARIABLES, OBTAIN_FILE = 0, 2, 4, 5, 46
REPORTED, OF_DATA_SET, OPERATED = 1, 2, 3  # subfunctions
SERVER_MAY_ASK = (27, 28, 32, 33, 72, 73, 74)  # it fetches what a client wants to give it

_BROWSING = READ, NO_EFFECT
_SUBSCRIBING = WRITE, records.HOUSEKEEPING
_DEFINING = WRITE, NO_EFFECT
_DOWNLOADING = PROGRAM, records.DOWNLOAD
_UPLOADING = PROGRAM, records.UPLOAD
_SERVICES = {
    0: ("status", *_BROWSING),
    1: ("get name list", *_BROWSING),
    2: ("identify", *_BROWSING),
    3: ("rename", WRITE, records.CONFIGURE),
    4: ("read", READ, NO_EFFECT),
    5: ("write", WRITE, NO_EFFECT),
    6: ("get variable access attributes", *_BROWSING),
    7: ("define named variable", *_DEFINING),
    8: ("define scattered access", *_DEFINING),
    9: ("get scattered access attributes", *_BROWSING),
    10: ("delete variable access", *_DEFINING),
    11: ("define named variable list", *_SUBSCRIBING),
    12: ("get named variable list attributes", *_BROWSING),
    13: ("delete named variable list", *_DEFINING),
    14: ("define named type", *_DEFINING),
    15: ("get named type attributes", *_BROWSING),
    16: ("delete named type", *_DEFINING),
    17: ("input", OTHER, NO_EFFECT),
    18: ("output", WRITE, NO_EFFECT),
    19: ("take control", CONTROL, NO_EFFECT),
    20: ("relinquish control", CONTROL, NO_EFFECT),
    21: ("define semaphore", *_DEFINING),
    22: ("delete semaphore", *_DEFINING),
    23: ("report semaphore status", *_BROWSING),
    24: ("report pool semaphore status", *_BROWSING),
    25: ("report semaphore entry status", *_BROWSING),
    26: ("initiate download sequence", *_DOWNLOADING),
    27: ("download segment", *_DOWNLOADING),
    28: ("terminate download sequence", *_DOWNLOADING),
    29: ("initiate upload sequence", *_UPLOADING),
    30: ("upload segment", *_UPLOADING),
    31: ("terminate upload sequence", *_UPLOADING),
    32: ("request domain download", *_DOWNLOADING),
    33: ("request domain upload", *_UPLOADING),
    34: ("load domain content", *_DOWNLOADING),
    35: ("store domain content", *_UPLOADING),
    36: ("delete domain", *_DOWNLOADING),
    37: ("get domain attributes", *_BROWSING),
    38: ("create program invocation", *_DOWNLOADING),
    39: ("delete program invocation", *_DOWNLOADING),
    40: ("start", CONTROL, records.RESTART),
    41: ("stop", CONTROL, records.STOP),
    42: ("resume", CONTROL, records.RESTART),
    43: ("reset", CONTROL, records.RESTART),
    44: ("kill", CONTROL, records.STOP),
    45: ("get program invocation attributes", *_BROWSING),
    46: ("obtain file", PROGRAM, records.FILE_WRITE),
    47: ("define event condition", *_DEFINING),
    48: ("delete event condition", *_DEFINING),
    49: ("get event condition attributes", *_BROWSING),
    50: ("report event condition status", *_BROWSING),
    51: ("alter event condition monitoring", *_DEFINING),
    52: ("trigger event", CONTROL, NO_EFFECT),
    53: ("define event action", *_DEFINING),
    54: ("delete event action", *_DEFINING),
    55: ("get event action attributes", *_BROWSING),
    56: ("report event action status", *_BROWSING),
    57: ("define event enrollment", *_DEFINING),
    58: ("delete event enrollment", *_DEFINING),
    59: ("alter event enrollment", *_DEFINING),
    60: ("report event enrollment status", *_BROWSING),
    61: ("get event enrollment attributes", *_BROWSING),
    62: ("acknowledge event notification", WRITE, NO_EFFECT),
    63: ("get alarm summary", *_BROWSING),
    64: ("get alarm enrollment summary", *_BROWSING),
    65: ("read journal", READ, NO_EFFECT),
    66: ("write journal", WRITE, NO_EFFECT),
    67: ("initialize journal", CONTROL, records.CLEAR_COUNTERS),
    68: ("report journal status", *_BROWSING),
    69: ("create journal", *_DEFINING),
    70: ("delete journal", CONTROL, records.CLEAR_COUNTERS),
    71: ("get capability list", *_BROWSING),
    72: ("file open", READ, NO_EFFECT),
    73: ("file read", READ, NO_EFFECT),
    74: ("file close", READ, NO_EFFECT),
    75: ("file rename", PROGRAM, records.FILE_WRITE),
    76: ("file delete", PROGRAM, records.FILE_DELETION),
    77: ("file directory", *_BROWSING),
}
_PDUS = {ERROR: "error", REJECT: "reject", CANCEL_REQUEST: "cancel", INITIATE_REQUEST: "initiate"}
_PDUS[CONCLUDE_REQUEST] = "conclude"

DOINGS = np.zeros((PDU_FUNCTION, 2), np.uint8)  # each service's operation and effect
DOINGS[list(_SERVICES)] = [doing for _, *doing in _SERVICES.values()]
FUNCTIONS = {service: name for service, (name, *_) in _SERVICES.items()}
FUNCTIONS |= {PDU_FUNCTION + pdu: name for pdu, name in _PDUS.items()}
SUBFUNCTIONS = {
    INFORMATION_REPORT: {REPORTED: "information report"},
    1: {REPORTED: "unsolicited status"},
    2: {REPORTED: "event notification"},
    READ_VARIABLES: {OF_DATA_SET: "read data set"},
    WRITE_VARIABLES: {OF_DATA_SET: "write data set", OPERATED: "write control"},
}
