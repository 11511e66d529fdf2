import struct
import uuid


def dcp(service, blocks, is_response=False, number=1):
    """`blocks` has the content of each option."""
    content = b"".join(
        struct.pack(">HH", option, len(each)) + each + bytes(len(each) % 2) for option, each in blocks.items()
    )
    identifier = 0xFEFE + is_response if service == 5 else 0xFEFD
    return struct.pack(">HBBIHH", identifier, service, is_response, number, 0, len(content)) + content


def cyclic(is_running=True, cycle=0):
    return b"\x80\x00" + bytes(40) + struct.pack(">HBB", cycle, 0x25 | 0x10 * is_running, 0)


def call(operation, blocks, is_response=False, status=0):
    names = ("dea00000-6c97-11d1-8271-000100010001", "dea00001-6c97-11d1-8271-00a02442df7d", "1234" * 8)
    header = bytes([4, 2 * is_response, 0, 0, 0x10, 0, 0, 0]) + b"".join(uuid.UUID(name).bytes_le for name in names)
    header += struct.pack("<IIIHHHHHH", 0, 1, operation, operation, 0xFFFF, 0xFFFF, 20 + len(blocks), 0, 0)
    return header + struct.pack("<5I", status, len(blocks), len(blocks), 0, len(blocks)) + blocks


def record(kind, index, content=b"", slot=0):
    return struct.pack(">HHH22xHHHHI24x", kind, 60, 0x100, slot, 1, 0, index, len(content)) + content


IDENTITY = b"\0\x20\0\x38\1\0\0\x2a" + b"6ES7 155-6AU01".ljust(20) + b"S C-1234".ljust(16) + b"\0\1V\4\2\0" + bytes(10)
REQUEST = dcp(5, {0x0202: b"pump-1"})
TURNS = [
    *((True, REQUEST), (False, dcp(5, {0x0202: b"\0\0pump-1", 0x0201: b"\0\0ET200SP"}, True))),
    (True, dcp(4, {0x0501: bytes(2), 0x0102: bytes([0, 1, 10, 0, 0, 9]) + bytes(8)}, number=2)),
    (False, dcp(4, {0x0504: b"\1\2\6"}, True, 2)),
    *((False, cyclic()), (True, cyclic(False))),
]
UDP_OPENING = b"\4"
UDP_TURNS = [
    (True, call(0, b"\1\1" + bytes(54) + b"\0\5plc-1")),
    (True, call(3, record(8, 0xE040, record(8, 1, b"abc\0", 2) + record(8, 0x1F4, b"abcd", 3)))),
    *((True, call(2, record(9, 0xAFF0))), (False, call(2, record(0x8009, 0xAFF0, IDENTITY), True))),
]
EXPECTED = {
    1: (5, "read", "pump-1", [], None),
    2: (4, "write", "10.0.0.9", [], None),
    3: (4, "write", "10.0.0.9", [], 6),
    4: (256, "read", "run state", [1], None),
    5: (256, "read", "run state", [0], None),
}


def reframed(data):
    return data[:1500]
