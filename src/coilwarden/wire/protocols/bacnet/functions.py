"""BACnet's services: their names, and what each does. The function is the number of the service.

Unconfirmed services, which have numbers of their own, have the subfunction UNCONFIRMED. What names no service has a
function from LINK on.
"""

import numpy as np

from coilwarden.traffic import records
from coilwarden.traffic.records import CONTROL, NO_EFFECT, OTHER, PROGRAM, READ, WRITE

UNCONFIRMED = 256
LINK, NETWORK, SEGMENT_ACKNOWLEDGEMENT, REJECT, ABORT = range(256, 261)
DELETE_OBJECT, COMMUNICATION_CONTROL, REINITIALIZE = 11, 17, 20
LINK_ANSWERS, LINK_CHANGES = (0, 3, 7), (1, 8)
NETWORK_ANSWERS, SET_ROUTES = (1, 2, 3, 4, 5, 7, 0x13), 6

_ASKING = READ, NO_EFFECT, False
_WRITING = WRITE, NO_EFFECT, False
_NOTIFYING = READ, NO_EFFECT, True
_ANNOUNCING = OTHER, NO_EFFECT, True
_OTHER = OTHER, NO_EFFECT, False
# Name, operation, effect, and whether it is the device that sends it.
_SERVICES = {
    0: ("acknowledge alarm", *_WRITING),
    1: ("confirmed COV notification", *_NOTIFYING),
    2: ("confirmed event notification", *_NOTIFYING),
    3: ("get alarm summary", *_ASKING),
    4: ("get enrollment summary", *_ASKING),
    5: ("subscribe COV", *_ASKING),
    6: ("atomic read file", *_ASKING),
    7: ("atomic write file", PROGRAM, records.FILE_WRITE, False),
    8: ("add list element", *_WRITING),
    9: ("remove list element", *_WRITING),
    10: ("create object", WRITE, records.CONFIGURE, False),
    11: ("delete object", WRITE, records.CONFIGURE, False),
    12: ("read property", *_ASKING),
    13: ("read property conditional", *_ASKING),
    14: ("read property multiple", *_ASKING),
    15: ("write property", *_WRITING),
    16: ("write property multiple", *_WRITING),
    17: ("device communication control", CONTROL, records.LISTEN_ONLY, False),
    18: ("confirmed private transfer", *_OTHER),
    19: ("confirmed text message", *_OTHER),
    20: ("reinitialize device", CONTROL, records.RESTART, False),
    21: ("VT open", CONTROL, NO_EFFECT, False),
    22: ("VT close", *_OTHER),
    23: ("VT data", *_OTHER),
    24: ("authenticate", *_OTHER),
    25: ("request key", *_OTHER),
    26: ("read range", *_ASKING),
    27: ("life safety operation", CONTROL, NO_EFFECT, False),
    28: ("subscribe COV property", *_ASKING),
    29: ("get event information", *_ASKING),
    30: ("subscribe COV property multiple", *_ASKING),
    31: ("confirmed COV notification multiple", *_NOTIFYING),
    32: ("confirmed audit notification", *_NOTIFYING),
    33: ("audit log query", *_ASKING),
    UNCONFIRMED + 0: ("I am", *_ANNOUNCING),
    UNCONFIRMED + 1: ("I have", *_ANNOUNCING),
    UNCONFIRMED + 2: ("unconfirmed COV notification", *_NOTIFYING),
    UNCONFIRMED + 3: ("unconfirmed event notification", *_NOTIFYING),
    UNCONFIRMED + 4: ("unconfirmed private transfer", *_OTHER),
    UNCONFIRMED + 5: ("unconfirmed text message", *_OTHER),
    UNCONFIRMED + 6: ("time synchronization", WRITE, records.TIME_SYNC, False),
    UNCONFIRMED + 7: ("who has", *_OTHER),
    UNCONFIRMED + 8: ("who is", *_OTHER),
    UNCONFIRMED + 9: ("UTC time synchronization", WRITE, records.TIME_SYNC, False),
    UNCONFIRMED + 10: ("write group", *_WRITING),
    UNCONFIRMED + 11: ("unconfirmed COV notification multiple", *_NOTIFYING),
    UNCONFIRMED + 12: ("unconfirmed audit notification", *_NOTIFYING),
    UNCONFIRMED + 13: ("who am I", *_ANNOUNCING),
    UNCONFIRMED + 14: ("you are", WRITE, records.ADDRESS_CHANGE, False),
}
DOINGS = np.zeros((2 * UNCONFIRMED, 3), np.uint8)
DOINGS[list(_SERVICES)] = [doing for _, *doing in _SERVICES.values()]

# By the state that the request names, which is its subfunction.
_REINITIALIZING = (
    ("cold start", records.RESTART),
    ("warm start", records.RESTART),
    ("start backup", records.UPLOAD),
    ("end backup", records.UPLOAD),
    ("start restore", records.DOWNLOAD),
    ("end restore", records.RESTART),
    ("abort restore", records.RESTART),
    ("activate changes", records.RESTART),
)
_CONTROLLING = (
    ("enable", records.MODE_CHANGE),
    ("disable", records.LISTEN_ONLY),
    ("disable initiation", records.MODE_CHANGE),
)
EFFECT_OF_REINITIALIZING = np.array([effect for _, effect in _REINITIALIZING])
EFFECT_OF_CONTROLLING = np.array([effect for _, effect in _CONTROLLING])

_LINK_FUNCTIONS = {
    0: "link result",
    1: "write broadcast distribution table",
    2: "read broadcast distribution table",
    3: "broadcast distribution table",
    5: "register foreign device",
    6: "read foreign device table",
    7: "foreign device table",
    8: "delete foreign device",
    12: "secured message",
}
_NETWORK_MESSAGES = {
    0: "who is router",
    1: "I am router",
    2: "I could be router",
    3: "reject message to network",
    4: "router busy",
    5: "router available",
    6: "initialize routing table",
    7: "routing table",
    8: "connect to network",
    9: "disconnect from network",
    0x12: "what is network number",
    0x13: "network number is",
}
FUNCTIONS = {service: name for service, (name, *_) in _SERVICES.items() if service < UNCONFIRMED}
FUNCTIONS |= {LINK: "link message", NETWORK: "network message", SEGMENT_ACKNOWLEDGEMENT: "segment acknowledgement"}
FUNCTIONS |= {REJECT: "reject", ABORT: "abort"}
SUBFUNCTIONS = {
    **{key - UNCONFIRMED: {UNCONFIRMED: name} for key, (name, *_) in _SERVICES.items() if key >= UNCONFIRMED},
    REINITIALIZE: {at: f"{FUNCTIONS[REINITIALIZE]} ({name})" for at, (name, _) in enumerate(_REINITIALIZING)},
    COMMUNICATION_CONTROL: {
        at: f"{FUNCTIONS[COMMUNICATION_CONTROL]} ({name})" for at, (name, _) in enumerate(_CONTROLLING)
    },
    LINK: _LINK_FUNCTIONS,
    NETWORK: _NETWORK_MESSAGES,
}
