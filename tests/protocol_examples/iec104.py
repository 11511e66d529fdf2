from samples import iec104

TURNS = [
    *((True, bytes.fromhex("680407000000")), (False, bytes.fromhex("68040b000000"))),
    *((True, iec104(100, 6, "00000014")), (False, iec104(100, 7, "00000014"))),
    (False, iec104(13, 20, "140500" + "0000404100" + "150500" + "0000f04100", 2)),
    (False, iec104(1, 20, "0a0000" + "010001", 0x83)),
    *((True, iec104(45, 6, "941100" + "01")), (False, iec104(45, 0x47, "941100" + "01"))),
    *((True, iec104(49, 6, "9c1300" + "feff00")), (True, bytes.fromhex("680401000200"))),
]
MORE_SEEDS = [
    iec104(103, 6, "000000" + "00000000010119"),
    iec104(101, 6, "000000c5"),
    iec104(122, 13, "01000001000004"),
    iec104(83, 14, "c00a00" + "690106000300" + "00000001" + "00" * 14),
]
REQUEST = TURNS[2][1]
EXPECTED = {
    2: (100, "read", "information object 0", [], None),
    4: (13, "read", "information object 1300, information object 1301", [12, 30], None),
    5: (1, "read", "information objects 10-12", [1, 0, 1], None),
    6: (45, "control", "information object 4500", [1], None),
    7: (45, "control", "information object 4500", [1], 7),
    8: (49, "control", "information object 5020", [-2], None),
}


def reframed(data):
    return bytes([0x68, len(data[2:255])]) + data[2:255]
