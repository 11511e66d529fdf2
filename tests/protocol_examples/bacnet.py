import struct


def link(content, function=0x0A):
    content = bytes.fromhex(content) if isinstance(content, str) else content
    return struct.pack(">BBH", 0x81, function, 4 + len(content)) + content


def apdu(content):
    return link("0104" + content)


def real(number):
    return "44" + struct.pack(">f", number).hex()


INPUT_1, VALUE_2 = "0c00000001", "0c00800002"
REQUEST = apdu("0005010c" + INPUT_1 + "1955")
TURNS = [
    *((True, REQUEST), (False, apdu("30010c" + INPUT_1 + "1955" + "3e" + real(21.5) + "3f"))),
    *((True, apdu("0005020f" + VALUE_2 + "1955" + "3e" + real(-3) + "3f" + "4908")), (False, apdu("50020f91029128"))),
    (True, apdu("0005030e" + INPUT_1 + "1e" + "0955" + "09571908" + "1f" + "0c02000009" + "1e" + "0946" + "1f")),
    (
        False,
        apdu(
            f"30030e{INPUT_1}1e29554e{real(22)}4f295739085e910291205f1f" + "0c020000091e29464e7400414331" + "4f1f",
        ),
    ),
    (True, apdu("00050410" + VALUE_2 + "1e" + "0955" + "2e" + real(4) + "2f" + "3908" + "0951" + "2e112f" + "1f")),
    (False, apdu("1002" + "0901" + "1c02000009" + "2c00000001" + "3900" + f"4e09552e{real(23)}2f096f2e8204402f4f")),
    (True, link("0124" + "07d1010a" + "ff" + "0005050c" + INPUT_1 + "1955")),
    (False, link("0108" + "07d1010a" + "3c0500020c" + INPUT_1 + "1955" + "3e" + real(1)[:4])),
    (False, link("0108" + "07d1010a" + "380501020c" + real(1)[4:] + "3f")),
    *((True, apdu("00050614" + "0901")), (False, apdu("200614"))),
    *((True, link("003c", 5)), (False, link("0000", 0))),
]
EXPECTED = {
    1: (12, "read", "analog-input:1 present-value", [21.5], None),
    2: (15, "write", "analog-value:2 present-value", [-3], None),
    3: (15, "write", "analog-value:2 present-value", [], 40),
    5: (14, "read", "analog-input:1 present-value, analog-input:1 priority-array(8), device:9 model-name", [22], None),
    6: (16, "write", "analog-value:2 present-value, analog-value:2 out-of-service", [4, 1], None),
    7: (2, "read", "analog-input:1 present-value, analog-input:1 status-flags", [23, 4], None),
    10: (12, "read", "2001:0a/analog-input:1 present-value", [1], None),
    11: (20, "control", None, [], None),
}


def reframed(data):
    return link(data[4:1500], data[1] % 13 if len(data) > 1 else 0x0A)
