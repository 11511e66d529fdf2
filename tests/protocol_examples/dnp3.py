from samples import dnp3

TURNS = [
    (True, dnp3("c001" + "3c0206" + "3c0106" + "1e01000307")),
    (False, dnp3("c0810000" + "1e0100" + "0304" + "01e8030000" + "01ffffffff" + "0101000009" + "5502", False)),
    *((True, dnp3("c105" + "0c0128" + "01000700" + "0301640000006400000000")), (False, dnp3("c1810000", False))),
    *((True, dnp3("c205" + "290317" + "0102" + "0000404100")), (False, dnp3("c2810004", False))),
    (False, dnp3("f3820000" + "1e0201" + "0000c700" + "010700" * 200, False)),
    (True, dnp3("d300")),
]
MORE_SEEDS = [
    dnp3("c002" + "78030701010000000100" + "500100070700" + "46055b01020041" + "42" + "32010701" + "00" * 6),
    dnp3("c019" + "46035b011b00" + "00" * 20 + "0200" + "00" * 5),
    dnp3("c00b" + "32020701" + "00" * 10 + "140006"),
    dnp3("c0810000" + "6e020000004142" + "00fa0000000103525455" + "1e0200" + "0002" + "010100" + "000200" * 2, False),
]
REQUEST = TURNS[2][1]
EXPECTED = {
    0: (1, "read", "class 1, class 0, analog inputs 3-7", [], None),
    1: (129, "read", "analog inputs 3-4, binary inputs 0-9", [1000, -1, 1, 0, 1, 0, 1, 0, 1, 0, 0, 1], None),
    2: (5, "control", "binary output 7", [3], None),
    4: (5, "control", "analog output 2", [12], None),
    5: (129, "control", None, [], 4),
    6: (130, "read", "analog inputs 0-199", [7] * 200, None),
}


def reframed(data):
    user = b"".join(data[at : min(at + 16, len(data) - 2)] for at in range(10, len(data), 18))
    return dnp3(user[1:5000], data[3:4] == b"\xc4")
