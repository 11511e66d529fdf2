"""PROFINET's functions. DCP's services and the calls have their own numbers, and a call has the subfunction CALL."""

GET, SET, IDENTIFY, HELLO = range(3, 7)
CONNECT, RELEASE, READ_RECORD, WRITE_RECORD, CONTROL_CONNECTION, READ_IMPLICIT = range(6)
CYCLIC, ALARM, CLOCK, OTHER_FRAME, LOOKUP, CALL_HOUSEKEEPING = range(256, 262)
STOP, RUN = 0, 1
CALL = 0

FUNCTIONS = {
    GET: "DCP get",
    SET: "DCP set",
    IDENTIFY: "DCP identify",
    HELLO: "DCP hello",
    CYCLIC: "cyclic data",
    ALARM: "alarm",
    CLOCK: "clock synchronization",
    OTHER_FRAME: "other frame",
    LOOKUP: "endpoint lookup",
    CALL_HOUSEKEEPING: "call in progress",
}
# What a DCP set sets, as its option and suboption.
SET_MAC, SET_ADDRESS, SET_SUITE, SET_NAME = 0x0101, 0x0102, 0x0103, 0x0202
BEGIN, FINISH, SIGNAL, RESULT, FACTORY_SETTINGS, RESET_TO_FACTORY = range(0x0501, 0x0507)
SUBFUNCTIONS = {
    CONNECT: {CALL: "connect"},
    RELEASE: {CALL: "release"},
    READ_RECORD: {CALL: "read record"},
    WRITE_RECORD: {CALL: "write record"},
    SET: {  # which has the number of CONTROL_CONNECTION
        CALL: "control",
        SET_ADDRESS: "DCP set IP address",
        SET_SUITE: "DCP set IP address",
        SET_NAME: "DCP set name of station",
        SIGNAL: "DCP set signal",
        FACTORY_SETTINGS: "DCP set factory settings",
        RESET_TO_FACTORY: "DCP reset to factory",
    },
    READ_IMPLICIT: {CALL: "read implicit"},
    CYCLIC: {STOP: "cyclic data in stop", RUN: "cyclic data in run"},
}
