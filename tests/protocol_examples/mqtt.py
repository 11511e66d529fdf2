import struct


def variable(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + variable(number >> 7)


def packet(first, body=b""):
    return bytes([first]) + variable(len(body)) + body


def string(text):
    return struct.pack(">H", len(text.encode())) + text.encode()


def publish(topic, payload, number=None, properties=b""):
    payload = payload.encode() if isinstance(payload, str) else payload
    identifier = b"" if number is None else struct.pack(">H", number)
    return packet(0x30 if number is None else 0x32, string(topic) + identifier + properties + payload)


def metric(value, name=None, alias=None, data_type=None):
    """As a field of a Sparkplug payload."""
    fields = b"" if name is None else b"\x0a" + variable(len(name)) + name.encode()
    fields += b"" if alias is None else b"\x10" + variable(alias)
    fields += b"" if data_type is None else b"\x20" + variable(data_type)
    fields += b"\x69" + struct.pack("<d", value) if isinstance(value, float) else b"\x50" + variable(value & 0xFFFFFFFF)
    return b"\x12" + variable(len(fields)) + fields


def sparkplug(message_type, *metrics):
    return publish(f"spBv1.0/site/{message_type}/edge/pump", b"\x08" + variable(1_767_225_600_000) + b"".join(metrics))


CONNECT = packet(0x10, string("MQTT") + b"\4\2\0\x3c" + string("gateway"))
TURNS = [
    (True, CONNECT),
    (False, packet(0x20, b"\0\0")),
    (True, packet(0x82, b"\0\1" + string("plant/#") + b"\1")),
    (False, packet(0x90, b"\0\1\x80")),
    (True, publish("plant/level", "12.5", 2)),
    (False, packet(0x40, b"\0\2")),
    (False, publish("plant/tank", '{"in": {"flow": -1.5e2, "open": true}, "note": "a \\" 5", "last": [1, null, 3]}')),
    (True, sparkplug("DBIRTH", metric(3.25, "Flow", 1, 10), metric(-2, "Trim", 2, 2))),
    (True, sparkplug("DDATA", metric(-3, alias=2), metric(4, alias=9))),
    (True, sparkplug("DCMD", metric(7.0, "Flow"))),
    (True, publish("plant/pressure", "1", properties=b"\x03\x23\x01\x05")),
    (True, publish("", "2", properties=b"\x03\x23\x01\x05")),
]
REQUEST = TURNS[4][1]
_PUMP = "spBv1.0/site/edge/pump#"
EXPECTED = {
    3: (9, "read", "plant/#", [], 0x80),
    4: (3, "write", "plant/level", [12.5], None),
    6: (
        3,
        "read",
        "plant/tank#in.flow, plant/tank#in.open, plant/tank#last, plant/tank#last[2]",
        [-150, 1, 1, 3],
        None,
    ),
    7: (3, "write", f"{_PUMP}Flow, {_PUMP}Trim", [3.25, -2], None),
    8: (3, "write", f"{_PUMP}Trim, {_PUMP}alias 9", [-3, 4], None),
    9: (3, "control", f"{_PUMP}Flow", [7], None),
    11: (3, "write", "plant/pressure", [2], None),
}


def reframed(data):
    first = data[0] if data[:1] and data[0] in (0x10, 0x20, 0x32, 0x40, 0x82, 0x90, 0xA2) else 0x30
    return packet(first, data[3 if data[1:2] >= b"\x80" else 2 :])
