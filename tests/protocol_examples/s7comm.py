from samples import FLOAT_12, s7, tpkt

TURNS = [
    *((True, s7(1, "f0000001000101e0")), (False, s7(3, "f0000001000100f0"))),
    (True, s7(1, "0402" + "120a1002000300058400" + "0010" + "120a1008000100008300" + "0030", reference=2)),
    (False, s7(3, "0402", "ff040018" + "010203" + "00" + "ff070004" + FLOAT_12, reference=2)),
    *((True, s7(1, "0501" + "120a1001000100008200" + "000b", "0003000101", 3)), (False, s7(3, "0501", "ff", 3))),
    (
        True,
        tpkt(s7(7, "0001120411440100", "ff09000400110000", 4)[7:15], last=False)
        + tpkt(s7(7, "0001120411440100", "ff09000400110000", 4)[15:]),
    ),
    (True, s7(1, "1d00000000000000" + "09" + b"_0A00001A".hex(), reference=5)),
]
REQUEST = TURNS[2][1]
EXPECTED = {
    3: (4, "read", "DB5 bytes 2-4, flag bytes 6-9", [1, 2, 3, 12], None),
    4: (5, "write", "output bit 1.3", [1], None),
    6: (0, "read", None, [], None),
    7: (0x1D, "program", "DB block 1", [], None),
}


def reframed(data):
    pdu = data[7:2000]
    rest = len(pdu) - (12 if pdu[1:2] in (b"\2", b"\3") else 10) - int.from_bytes(pdu[6:8])
    return tpkt(pdu[:8] + rest.to_bytes(2) + pdu[10:] if rest >= 0 else pdu)
