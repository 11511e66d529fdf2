import struct

from samples import FLOAT_12


def command(code, data=b"", session=0x11020135, status=0, context=1):
    return struct.pack("<HHIIQI", code, len(data), session, status, context, 0) + data


def _items(*items):
    return (
        bytes(6)
        + struct.pack("<H", len(items))
        + b"".join(struct.pack("<HH", kind, len(data)) + data for kind, data in items)
    )


def unconnected(cip, context=1):
    return command(0x6F, _items((0, b""), (0xB2, cip)), context=context)


def connected(cip, sequence=1, connection=0x1234):
    return command(0x70, _items((0xA1, struct.pack("<I", connection)), (0xB1, struct.pack("<H", sequence) + cip)))


def cyclic(sequence, data=b"\1\0\0\0"):
    return struct.pack("<HHHIIHHH", 2, 0x8002, 8, 0x4B0603, sequence, 0xB1, 2 + len(data), sequence & 0xFFFF) + data


def tag(*parts):
    """Names, and indices as integers."""
    return b"".join(
        bytes([0x28, part])
        if isinstance(part, int)
        else bytes([0x91, len(part)]) + part.encode() + bytes(len(part) % 2)
        for part in parts
    )


def of_class(cip_class, instance=1, attribute=None):
    return bytes([0x20, cip_class, 0x24, instance] + ([] if attribute is None else [0x30, attribute]))


def request(service, path, data=""):
    return bytes([service, len(path) // 2]) + path + (bytes.fromhex(data) if isinstance(data, str) else data)


def reply(service, data="", status=0):
    return bytes([service | 0x80, 0, status, 0]) + (bytes.fromhex(data) if isinstance(data, str) else data)


def _packed(services):
    offsets = [2 + 2 * len(services) + sum(map(len, services[:place])) for place in range(len(services))]
    return struct.pack(f"<{1 + len(services)}H", len(services), *offsets) + b"".join(services)


def multiple(*services):
    return request(0x0A, of_class(2), _packed(services))


def replies(*services):
    return reply(0x0A, _packed(services))


def routed(cip, slot=3):
    return request(
        0x52, of_class(6), struct.pack("<HH", 0xE907, len(cip)) + cip + bytes(len(cip) % 2) + bytes([1, 0, 1, slot])
    )


def pccc(text):
    return request(0x4B, of_class(0x67), "074d0001020304" + text)


def little_float(number):
    return struct.pack("<f", number).hex()


IDENTITY = "01000c003a00" + "0403" + "3000" + "8e4d5200" + "0b" + b"1756-ENBT/A".hex() + "03"
READ_LEVEL = request(0x4C, tag("Tank", 2, "Level"), "0100")
TURNS = [
    (True, command(0x65, b"\1\0\0\0", session=0)),
    (False, command(0x65, b"\1\0\0\0")),
    (True, unconnected(routed(READ_LEVEL))),
    (False, unconnected(reply(0x4C, "ca00" + bytes.fromhex(FLOAT_12)[::-1].hex()))),
    (
        True,
        connected(multiple(request(0x4C, tag("Counts", 4), "0200"), request(0x4D, tag("Speed"), "c3000100" + "feff"))),
    ),
    (False, connected(replies(reply(0x4C, "c400" + "07000000" + "08000000"), reply(0x4D, status=5)))),
    (True, connected(pccc("0f000900" + "a2" + "0407890300"), 2)),
    (False, connected(reply(0x4B, "074d0001020304" + "4f000900" + "0500ffff"), 2)),
    (True, connected(request(0x53, tag("Counts"), "c4000900" + "08000000" + "09000000"), 3)),
    (True, connected(request(0x4E, tag("Flags"), "0200" + "0800" + "ffff"), 4)),
    (True, connected(pccc("0f000a00" + "ab" + "0203850100" + "2000" + "0000"), 5)),
    (True, unconnected(request(0x10, of_class(0x2A, 1, 8), "dc05"))),
    (True, unconnected(request(0x01, of_class(1)), context=2)),
    (False, unconnected(reply(0x01, IDENTITY), context=2)),
    (True, connected(multiple(READ_LEVEL, routed(request(0x07, of_class(0x8E)))), 6)),
]
REQUEST = TURNS[2][1]
EXPECTED = {
    0: (0x65, "other", None, [], None),
    3: (0x4C, "read", "Tank[2].Level", [12], None),
    4: (0x4D, "write", "Counts[4-5], Speed", [-2], None),
    5: (0x4D, "write", "Counts[4-5], Speed", [7, 8], 5),
    7: (0x4B, "read", "N7:3-4", [5, -1], None),
    8: (0x53, "write", "Counts[2]", [9], None),
    9: (0x4E, "write", "Flags.3", [1], None),
    10: (0x4B, "write", "B3:1/5", [0], None),
    11: (0x10, "write", "class 0x2a instance 1 attribute 8", [1500], None),
    14: (0x07, "control", "Tank[2].Level, class 0x8e instance 1", [], None),
}


def reframed(data):
    data = bytearray(data[:60_000].ljust(24, b"\0"))
    data[1:4] = struct.pack("<BH", 0, len(data) - 24)
    item_at = {0x6F: 36, 0x70: 40}.get(data[0], len(data))
    if len(data) >= item_at + 4:
        data[item_at + 2 : item_at + 4] = struct.pack("<H", len(data) - item_at - 4)
    return bytes(data)
