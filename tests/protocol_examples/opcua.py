import struct

POLICIES = "http://opcfoundation.org/UA/SecurityPolicy#"
NULL = b"\xff" * 4
_NO_EXTENSION = bytes(3)


def string(text):
    return struct.pack("<i", len(text)) + (text.encode() if isinstance(text, str) else text)


def array(*items):
    return struct.pack("<i", len(items)) + b"".join(items)


def node(name, namespace=2):
    if isinstance(name, int):
        return struct.pack("<BHI", 2, namespace, name)
    return struct.pack("<BH", 3 if isinstance(name, str) else 5, namespace) + string(name)


def attribute(name, number=13, elements="", namespace=2):
    return node(name, namespace) + struct.pack("<I", number) + (string(elements) if elements else NULL)


def to_read(*place, **more):
    return attribute(*place, **more) + bytes(2) + NULL


def double(number):
    return struct.pack("<Bd", 11, number)


def data_value(variant, status=None):
    return b"\5" + variant + bytes(8) if status is None else b"\3" + variant + struct.pack("<I", status)


def frame(kind, data):
    return kind.encode() + struct.pack("<I", 8 + len(data)) + data


def request_body(service, data=b""):
    return struct.pack("<BBH", 1, 0, service) + bytes(2 + 8 + 4 + 4) + NULL + bytes(4) + _NO_EXTENSION + data


def response_body(service, data=b"", status=0):
    return struct.pack("<BBH12xI", 1, 0, service, status) + b"\0" + NULL + _NO_EXTENSION + data


def chunks(body, number=1, size=1 << 30, signature=b""):
    pieces = [body[at : at + size] for at in range(0, len(body), size)]
    return b"".join(
        frame(
            "MSGC" if place < len(pieces) - 1 else "MSGF",
            struct.pack("<4I", 1, 1, 50 + place, number) + piece + signature,
        )
        for place, piece in enumerate(pieces)
    )


def request(service, data=b"", number=1, **how):
    return chunks(request_body(service, data), number, **how)


def response(service, data=b"", number=1, status=0, **how):
    return chunks(response_body(service + 3, data, status), number, **how)


def opening(policy="None"):
    """Both turns. With any other policy, their bodies stand for ciphertext."""
    header = bytes(4) + string(POLICIES + policy) + NULL * 2 + struct.pack("<II", 1, 99)
    bodies = (request_body(446, bytes(20)), response_body(449, bytes(32))) if policy == "None" else [b"\xa5" * 64] * 2
    return [(by_client, frame("OPNF", header + body)) for by_client, body in zip((True, False), bodies, strict=True)]


def endpoints(*policies):
    application = string("urn:a") + string("urn:p") + b"\2" + string("Boiler server") + bytes(4) + NULL * 3
    tokens = array(string("anonymous") + bytes(4) + NULL * 3)
    described = (
        string("opc.tcp://boiler")
        + application
        + NULL
        + struct.pack("<I", 1 if policy == "None" else 3)
        + string(POLICIES + policy)
        + tokens
        + NULL
        + b"\0"
        for policy in policies
    )
    return response(428, array(*described), 9)


def read(*items, number=1, **how):
    return request(631, bytes(12) + array(*items), number, **how)


def _notification(handle, value):
    change = array(struct.pack("<I", handle) + value) + NULL
    return struct.pack("<I", 5) + array() + bytes(13) + array(struct.pack("<BBHB", 1, 0, 811, 1) + string(change))


_NESTED = b"\x98" + array(b"\x17" + data_value(b"\x0c" + string("deep")), b"\xc6" + array(bytes(4)) + array(bytes(4)))
_MONITORED = to_read("Level") + struct.pack("<IId", 2, 77, 0) + _NO_EXTENSION + bytes(5)
TURNS = [
    (True, frame("HELF", bytes(20) + string("opc.tcp://boiler"))),
    (False, frame("ACKF", bytes(20))),
    *opening(),
    (True, read(to_read("Level"), to_read(b"\1\2"), to_read(7, elements="2:3"))),
    (
        False,
        response(
            631, array(data_value(double(12.5)), data_value(_NESTED), b"\1\x84" + array(b"\xfe\xff", b"\3\0")) + NULL
        ),
    ),
    (True, request(673, array(attribute("Valve") + b"\1\1\1"), 2)),
    (False, response(673, array(struct.pack("<I", 0x801F0000)) + NULL, 2)),
    (True, request(751, struct.pack("<II", 5, 0) + array(_MONITORED), 3)),
    (False, response(826, _notification(77, data_value(double(13))), 4)),
    (True, request(712, array(node(1) + node("Start") + array(double(2), b"\x0c" + string("now"), b"\3\7")), 5)),
    (True, request(500, array(node("Valve") + b"\1"), 6)),
    (False, endpoints("None", "Basic256Sha256")),
]
REQUEST = TURNS[4][1]
EXPECTED = {
    0: (0, "other", "opc.tcp://boiler", [], None),
    2: (446, "other", "security policy None", [], None),
    5: (634, "read", "ns=2;s=Level, ns=2;b=AQI=, ns=2;i=7[2-3]", [12.5, 0, -2, 3], None),
    6: (673, "write", "ns=2;s=Valve", [1], None),
    7: (676, "write", "ns=2;s=Valve", [], 0x801F),
    9: (829, "read", "ns=2;s=Level", [13], None),
    10: (712, "control", "ns=2;s=Start[0-1]", [2, 7], None),
    11: (500, "program", "ns=2;s=Valve", [], None),
    12: (431, "other", "opc.tcp://boiler None, opc.tcp://boiler Basic256Sha256", [], None),
}


def reframed(data):
    kind = (
        data[:4]
        if data[:3] in (b"HEL", b"ACK", b"ERR", b"OPN", b"MSG") and data[3:4] in (b"F", b"C", b"A")
        else b"MSGF"
    )
    return frame(kind.decode(), data[8:] or b"\0")
