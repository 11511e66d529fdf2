"""The services, by the numbers of their binary encodings."""

import numpy as np

from coilwarden.base.kernels import subkernel
from coilwarden.traffic import records
from coilwarden.traffic.records import CONTROL, OTHER, PROGRAM

FAULT, GET_ENDPOINTS, OPEN_CHANNEL, CLOSE_CHANNEL, CREATE_SESSION, ACTIVATE_SESSION = 397, 428, 446, 452, 461, 467
ADD_NODES, DELETE_NODES, BROWSE, REGISTER_NODES = 488, 500, 527, 560
READ, WRITE, CALL, MONITOR, PUBLISH = 631, 673, 712, 751, 826
TO_RESPONSE = 3  # from a request's number
_LATER_SERVICES = 12_000  # from here on, a response's number is the next

_REQUESTS = {
    422: ("find servers", OTHER),
    GET_ENDPOINTS: ("get endpoints", OTHER),
    437: ("register server", OTHER),
    OPEN_CHANNEL: ("open secure channel", OTHER),
    CLOSE_CHANNEL: ("close secure channel", OTHER),
    CREATE_SESSION: ("create session", OTHER),
    ACTIVATE_SESSION: ("activate session", OTHER),
    473: ("close session", OTHER),
    479: ("cancel", OTHER),
    ADD_NODES: ("add nodes", PROGRAM),
    494: ("add references", PROGRAM),
    DELETE_NODES: ("delete nodes", PROGRAM),
    506: ("delete references", PROGRAM),
    BROWSE: ("browse", records.READ),
    533: ("browse next", records.READ),
    554: ("translate browse paths", records.READ),
    REGISTER_NODES: ("register nodes", OTHER),
    566: ("unregister nodes", OTHER),
    615: ("query first", records.READ),
    621: ("query next", records.READ),
    READ: ("read", records.READ),
    664: ("history read", records.READ),
    WRITE: ("write", records.WRITE),
    700: ("history update", records.WRITE),
    CALL: ("call", CONTROL),
    MONITOR: ("create monitored items", records.READ),
    763: ("modify monitored items", OTHER),
    769: ("set monitoring mode", OTHER),
    775: ("set triggering", OTHER),
    781: ("delete monitored items", OTHER),
    787: ("create subscription", OTHER),
    793: ("modify subscription", OTHER),
    799: ("set publishing mode", OTHER),
    PUBLISH: ("publish", records.READ),
    832: ("republish", records.READ),
    841: ("transfer subscriptions", OTHER),
    847: ("delete subscriptions", OTHER),
    12_208: ("find servers on network", OTHER),
    12_211: ("register server 2", OTHER),
}
_RESPONSES = {
    number + (TO_RESPONSE if number < _LATER_SERVICES else 1): service for number, service in _REQUESTS.items()
} | {FAULT: ("service fault", OTHER)}
FUNCTIONS = {number: name for number, (name, _) in (_REQUESTS | _RESPONSES).items()}

UNKNOWN, REQUEST, RESPONSE = range(3)
_ROLES = np.zeros(max(FUNCTIONS) + 1, np.uint8)
_ROLES[list(_REQUESTS)] = REQUEST
_ROLES[list(_RESPONSES)] = RESPONSE
OPERATIONS = np.zeros_like(_ROLES)
OPERATIONS[list(FUNCTIONS)] = [operation for _, operation in (_REQUESTS | _RESPONSES).values()]


@subkernel
def role_of(service: int) -> int:
    return _ROLES[service] if 0 <= service < len(_ROLES) else UNKNOWN
