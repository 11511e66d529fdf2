import struct

from samples import tpkt


def pdu(content, version=2, is_last=True):
    content = b"\x20" + bytes(range(32)) + content if version == 3 else content
    trailer = bytes([0x72, version, 0, 0]) if is_last else b""
    return tpkt(struct.pack(">BBH", 0x72, version, len(content)) + content + trailer)


def request(function, data, sequence=1, **how):
    return pdu(
        struct.pack(">BHHHHIB", 0x31, 0, function, 0, sequence, 0x3C0, 0x34) + bytes.fromhex(data) + bytes(4), **how
    )


def response(function, data, sequence=1):
    return pdu(struct.pack(">BHHHHB", 0x32, 0, function, 0, sequence, 0x34) + bytes.fromhex(data) + bytes(4))


def set_mode(mode, **how):
    return request(0x4F2, "00000034" + "01" + "9077" + f"0008{mode:02x}", 5, **how)


_VERSION = b"1;6ES7 214-1HE30-0XB0 ;V2.2"
TLS = tpkt(b"\x17\3\3\0\x20" + bytes(range(32)))
TURNS = [
    (True, request(0x4CA, "0000011d" + "00040000000000" + "a1000000d3")),
    (False, response(0x4CA, "11" + "823f0015" + f"{len(_VERSION):02x}" + _VERSION.hex())),
    (True, request(0x54C, "00000000" + "0105", 2, version=3)),
    (False, response(0x54C, "c08895b080ef91fff4", 2)),
    (True, request(0x542, "00000000" + "0105", 3)),
    (True, request(0x4CA, "00000003" + "00040000000000" + "a18a320001", 4)),
    (True, set_mode(1)),
    (False, pdu(bytes.fromhex("33" + "70000e51" + "040000000000c9"), version=3)),
]
REQUEST = TURNS[4][1]
EXPECTED = {
    0: (0x4CA, "other", None, [], None),
    3: (0x54C, "read", None, [], 12),
    4: (0x542, "write", None, [], None),
    5: (0x4CA, "program", "OB block 1", [], None),
    6: (0x4F2, "control", None, [], None),
    7: (0, "read", None, [], None),
}


def reframed(data):
    return tpkt(data[7:9] + struct.pack(">H", max(0, len(data) - 15)) + data[11:])
