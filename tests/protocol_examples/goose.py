import struct

from protocol_examples.ber import CLOSED, GOOD, number, tlv, value

BLOCK = "BAY1/LLN0$GO$Trip"


def publication(state=5, sequence=0, values=(False, GOOD), block=BLOCK, changed_s=1000, **changes):
    given = {"live_ms": 2000, "data_set": "BAY1/LLN0$Trips", "test": 0, "revision": 1, "commission": 0, "appid": 3}
    given |= changes
    pdu = tlv(
        0x61,
        *(tlv(0x80, block), number(0x81, given["live_ms"]), tlv(0x82, given["data_set"]), tlv(0x83, "Trip")),
        *(tlv(0x84, struct.pack(">II", changed_s, 0)), number(0x85, state), number(0x86, sequence)),
        *(number(0x87, given["test"]), number(0x88, given["revision"]), number(0x89, given["commission"])),
        *(number(0x8A, len(values)), tlv(0xAB, *map(value, values))),
    )
    return struct.pack(">4H", given["appid"], 8 + len(pdu), 0, 0) + pdu


def frame(*arguments, publisher="020000000007", group="010ccd010001", **options):
    return bytes.fromhex(group + publisher + "8100800088b8") + publication(*arguments, **options)


REQUEST = publication()
TURNS = [(True, REQUEST), (True, publication(6, 0, (True, GOOD, CLOSED, [[49.5], GOOD], "text", -3)))]
EXPECTED = {
    0: (1, "read", BLOCK, [0], None),
    1: (1, "read", f"{BLOCK}[0-3]", [1, 2, 49.5, -3], None),
}


def reframed(data):
    return data[:8] + tlv(0x61, data[10:1400]) if data[9:10] < b"\x80" else data[:1500]
