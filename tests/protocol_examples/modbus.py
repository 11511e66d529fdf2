from samples import modbus, read_registers, registers

TURNS = [
    *((True, read_registers(100, 3)), (False, registers([1, 2, 65535]))),
    *((True, modbus("010013000a", 2)), (False, modbus("0102cd01", 2))),
    *((True, modbus("050002ff00", 3)), (False, modbus("050002ff00", 3))),
    *((True, modbus("1000010002" + "04000a0102", 4)), (False, modbus("1000010002", 4))),
    *((True, modbus("0f00130003" + "0105", 5)), (False, modbus("8f02", 5))),
    *((True, modbus("170003000100" + "0e000102" + "00ff", 6)), (False, modbus("170200fe", 6))),
    *((True, modbus("1407" + "06000400010002", 7)), (False, modbus("1406" + "05060dfe0020", 7))),
    *((True, modbus("1509" + "0600040007000106af", 8)), (True, modbus("16000400f20025", 9))),
    *((True, modbus("1804de", 10)), (False, modbus("180006000201b81284", 10))),
    *((True, modbus("2b0e0100", 11)), (True, modbus("080000a537", 12)), (True, modbus("5a000200", 13))),
]
MORE_SEEDS = [
    *map(bytes.fromhex, ("010300000002c40b", "01030401f40007fbff", "010800040000a1ca", "00010000000501030201f57993")),
    modbus("5a013801" + "ab" * 32 + "5a0141ff00"),
    modbus("5a00fe" + "00" * 22 + "03414243"),
    modbus("2b0e0101000002" + "000141" + "01024243"),
    modbus("1106" + "01ff41424344"),
    modbus("061b5900011170", 0),
]
REQUEST = TURNS[2][1]
EXPECTED = {
    1: (3, "read", "holding registers 100-102", [1, 2, 65535], None),
    3: (1, "read", "coils 19-28", [1, 0, 1, 1, 0, 0, 1, 1, 1, 0], None),
    4: (5, "write", "coil 2", [1], None),
    6: (16, "write", "holding registers 1-2", [10, 258], None),
    8: (15, "write", "coils 19-21", [1, 0, 1], None),
    9: (15, "write", "coils 19-21", [], 2),
    10: (23, "write", "holding register 3, holding register 14", [255], None),
    11: (23, "write", "holding register 3", [254], None),
    13: (20, "read", "file 4 records 1-2", [0x0DFE, 0x20], None),
    14: (21, "write", "file 4 record 7", [0x6AF], None),
    17: (24, "read", "holding registers", [0x1B8, 0x1284], None),
}


def reframed(data):
    return data[:2] + b"\0\0" + len(data[6:260]).to_bytes(2) + data[6:260]
