from samples import tpkt

from protocol_examples.ber import CLOSED, GOOD, TIME, number, tlv, value


def carried(pdu):
    """In the session and presentation layers."""
    return bytes.fromhex("01000100") + tlv(0x61, tlv(0x30, number(2, 3), tlv(0xA0, pdu)))


def request(service, invoke=1):
    return tpkt(carried(tlv(0xA0, number(2, invoke), service)))


def response(service, invoke=1):
    return tpkt(carried(tlv(0xA1, number(2, invoke), service)))


def variables(*names):
    objects = (tlv(0xA1, *(tlv(0x1A, part) for part in name.split("/"))) for name in names)
    return tlv(0xA0, *(tlv(0x30, tlv(0xA0, each)) for each in objects))


def read(*names):
    return tlv(0xA4, tlv(0xA1, variables(*names)))


def results(*values):
    return tlv(0xA4, tlv(0xA1, *map(value, values)))


def write(values):
    return tlv(0xA5, variables(*values), tlv(0xA0, *map(value, values.values())))


def report(options, *fields):
    listed = tlv(0xA0, value("Events"), tlv(0x84, bytes.fromhex(options)), *map(value, fields))
    return tpkt(carried(tlv(0xA3, tlv(0xA0, tlv(0xA1, tlv(0x80, "RPT")), listed))))


POSITION, POWER, OPERATE = "BAY1/XCBR1$ST$Pos", "BAY1/MMXU1$MX$TotW$mag$f", "BAY1/CSWI1$CO$Pos$Oper"
REQUEST = request(read(POSITION, POWER))
TURNS = [
    *((True, REQUEST), (False, response(results([CLOSED, GOOD, TIME], 12.5)))),
    (True, request(write({OPERATE: [True, [2, tlv(0x89, b"hmi")], 7, TIME, False]}), 2)),
    (False, response(tlv(0xA5, number(0x80, 3)), 2)),
    (False, report("064800", 9, "BAY1/LLN0$Status", tlv(0x84, b"\x05\x60"), [-4, GOOD], [True, GOOD])),
    *(
        (True, request(tlv(0x82), 3)),
        (False, response(tlv(0xA2, tlv(0x80, "Acme"), tlv(0x81, "R1"), tlv(0x82, "2")), 3)),
    ),
    (True, request(tlv(0xBF4C, tlv(0x19, "events.log")), 4)),
    (False, tpkt(carried(tlv(0xA2, number(0x80, 4), tlv(0xA2, tlv(0xA0, number(0x8B, 6))))))),
    (True, tpkt(carried(tlv(0x8B)))),
]
EXPECTED = {
    1: (4, "read", f"{POSITION}, {POWER}", [2, 12.5], None),
    2: (5, "control", OPERATE, [1], None),
    3: (5, "control", OPERATE, [], 3),
    4: (0, "read", "BAY1/LLN0$Status#2, BAY1/LLN0$Status#3", [-4, 1], None),
    7: (76, "program", "events.log", [], None),
    8: (76, "program", None, [], 11),
}


def reframed(data):
    """A mutation inside the PDU is wrapped again, so that the layers round it hold."""
    if data[7:12] != bytes.fromhex("0100010061") or len(data) < 23 or len(data) > 120:
        return tpkt(data[7:60_000])
    return tpkt(carried(tlv(data[20], data[22:])))
