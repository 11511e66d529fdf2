"""Modbus as devices really speak it, and the commands that hide in it."""

import struct

import pytest
from samples import (
    DEVICE,
    MASTER,
    STRANGER,
    Connection,
    conversation,
    messages_of,
    modbus,
    read_registers,
    registers,
    udp,
    write_register,
)
from verdicts import alerts, detected, findings, statements

LEVEL = f"device,area,address,name,low,high\n{DEVICE},holding register,100,level,0,600\n"
FLOAT_LEVEL = f"device,area,address,name,type,low,high\n{DEVICE},holding register,100,level,float32,0,600\n"
SIGNED = "5a0138" + "01" + "ab" * 32


def checksum(data):
    crc = 0xFFFF
    for octet in data:
        crc ^= octet
        for _ in range(8):
            crc = crc >> 1 ^ 0xA001 * (crc & 1)
    return crc.to_bytes(2, "little")


def rtu(frame):
    return frame[6:] + checksum(frame[6:])


def with_length(frame, error):
    return frame[:4] + (len(frame) - 6 + error).to_bytes(2) + frame[6:]


def polls(levels, bend=bytes, ask=bytes):
    return [
        turn
        for number, level in enumerate(levels, 1)
        for turn in ((True, ask(read_registers(100, 1, number))), (False, bend(registers([level], number))))
    ]


def dialled_in(turns, handshake=True):
    return conversation([(not by_master, data) for by_master, data in turns], 502, DEVICE, MASTER, handshake)


def test_the_checksum_is_the_specifications():
    assert checksum(bytes.fromhex("010300000002")).hex() == "c40b"


BENDS = {
    "length one over": (lambda frame: with_length(frame, 1), "wrong length"),
    "length one under": (lambda frame: with_length(frame, -1), "wrong length"),
    "length with the header": (lambda frame: with_length(frame, 6), "wrong length"),
    "length 0": (lambda frame: with_length(frame, 6 - len(frame)), "wrong length"),
    "length swapped": (lambda frame: frame[:4] + frame[5:3:-1] + frame[6:], "wrong length"),
    "padding": (lambda frame: with_length(frame + b"\0", 0), "wrong length"),
    "registers counted for bytes": (lambda frame: frame[:8] + b"\1" + frame[9:], "wrong length"),
    "checksum after": (lambda frame: frame + checksum(frame[6:]), "checksum left on"),
    "checksum inside": (lambda frame: with_length(frame + checksum(frame[6:]), 0), "checksum left on"),
    "transaction swapped": (lambda frame: frame[1::-1] + frame[2:], None),
    "transaction 0": (lambda frame: bytes(2) + frame[2:], None),
}


@pytest.mark.parametrize("name", BENDS)
def test_a_bent_reply_is_paired_and_read(name, tmp_path):
    bend, fault = BENDS[name]
    replies = messages_of(tmp_path, conversation(polls([500, 501, 900], bend)))[1::2]
    assert replies.select("frame", "request_frame", "address", "values", "fault").rows() == [
        (frame, frame - 1, 100, [level], fault) for frame, level in ((5, 500), (7, 501), (9, 900))
    ]


@pytest.mark.parametrize("name", ["length one over", "checksum after"])
def test_a_quirk_is_normal_only_for_a_device_that_was_seen_with_it(name, tmp_path):
    bent, clean = (conversation(polls([500] * 8, bend)) for bend in (BENDS[name][0], bytes))
    assert findings(tmp_path, bent, normal=bent) == []
    assert alerts(tmp_path, bent, normal=clean) == [("medium", "malformed")]


def test_a_bent_replys_value_is_judged(tmp_path):
    frames = conversation(polls([500, 900], BENDS["length one over"][0]))
    assert alerts(tmp_path, frames, tags=LEVEL) == [("high", "limit")]


def test_a_reply_numbered_0_is_not_paired_while_two_requests_are_open(tmp_path):
    turns = [(True, read_registers(10, 1, 1)), (True, read_registers(50, 1, 2)), (False, registers([5], 0))]
    assert messages_of(tmp_path, conversation(turns))["address"].to_list() == [10, 50, None]


@pytest.mark.parametrize("port", [502, 4001])
def test_rtu_frames_over_tcp(port, tmp_path):
    frames = conversation([*polls([500, 501], rtu, rtu), (True, rtu(modbus("0800040000")))], port)
    messages = messages_of(tmp_path, frames)
    assert messages.select("protocol", "function", "address", "values", "fault").rows() == [
        *(("modbus", 3, 100, values, None) for values in ([], [500], [], [501])),
        ("modbus", 8, None, [], None),
    ]
    assert alerts(tmp_path, frames) == [("high", "listen-only")]


def test_rtu_frames_over_udp(tmp_path):
    request, reply = (data for _, data in polls([500], rtu, rtu))
    frames = [udp(MASTER, DEVICE, 40_000, 502, request), udp(DEVICE, MASTER, 502, 40_000, reply)]
    assert messages_of(tmp_path, frames).select("address", "values").row(1) == (100, [500])


def test_rtu_frames_that_look_like_a_header_or_come_in_pieces(tmp_path):
    request, reply = rtu(read_registers(0, 2)), rtu(registers([7, 8]))
    turns = [(True, request), (False, reply[:3]), (False, reply[3:]), (True, request), (False, rtu(modbus("8302")))]
    messages = messages_of(tmp_path, conversation(turns))
    assert messages.select("address", "values", "exception").rows() == [
        (0, [], None),
        (0, [7, 8], None),
        (0, [], None),
        (0, [], 2),
    ]


def test_an_rtu_frame_does_not_hide_a_write_with_a_header(tmp_path):
    turns = [(True, rtu(read_registers(0, 2))), (True, write_register(9, 77, 0x0101))]
    assert messages_of(tmp_path, conversation(turns))["function"].to_list() == [3, 6]


def wide_polls(levels):
    def widen(frame):
        return modbus(b"\3\4" + struct.pack(">f", int.from_bytes(frame[9:])), int.from_bytes(frame[:2]))

    return conversation(polls(levels, widen))


def test_a_32_bit_register_has_its_tags_type(tmp_path):
    (incident,) = detected(tmp_path, wide_polls([500, 900]), tags=FLOAT_LEVEL)
    assert "900 for level" in incident.sentence


def test_a_32_bit_register_is_learned_as_a_float(tmp_path):
    (incident,) = detected(tmp_path, wide_polls([500, 9000]), normal=wide_polls([500, 510, 505] * 50))
    assert incident.seen == "9000"


@pytest.mark.parametrize("pdu", ["101b5900010400011170", "061b5900011170"])
def test_a_32_bit_register_is_written(pdu, tmp_path):
    messages = messages_of(tmp_path, conversation([(True, modbus(pdu))]))
    assert messages.select("address", "values", "fault").row(0) == (7001, [70_000], None)


@pytest.mark.parametrize("handshake", [True, False])
def test_a_device_may_dial_in(handshake, tmp_path):
    write = write_register(9, 77, 5)
    turns = [*polls([500, 501]), (True, write), (False, write)]
    frames = dialled_in(turns, handshake)
    messages = messages_of(tmp_path, frames)
    assert messages.select("source", "kind").rows() == [(MASTER, "request"), (DEVICE, "response")] * 3
    assert messages.select("address", "values").row(1) == (100, [500])
    assert findings(tmp_path, frames) == []


def test_a_master_that_listens_may_begin_with_a_write(tmp_path):
    frames = dialled_in([(True, write_register(9, 77)), (False, write_register(9, 77))])
    assert messages_of(tmp_path, frames).select("source", "kind").rows() == [(MASTER, "request"), (DEVICE, "response")]


@pytest.mark.parametrize("handshake", [True, False])
@pytest.mark.parametrize("port", [502, 5020])
@pytest.mark.parametrize(
    "first",
    [(True, registers([5])), (True, modbus("8302")), (True, modbus("5a00fe")), (False, read_registers(0, 1))],
    ids=["a reply", "a refusal", "a UMAS reply", "a request in the device's name"],
)
def test_no_first_message_hides_a_later_write(first, port, handshake, tmp_path):
    if port != 502 and not first[0]:
        handshake = True  # else nothing at all says which end is the client
    frames = conversation([first, (True, write_register(9, 77, 2))], port, STRANGER, handshake=handshake)
    last = messages_of(tmp_path, frames).select("source", "kind", "operation").row(-1)
    assert last == (STRANGER, "request", "write")


def test_an_echo_whose_request_the_tap_missed_is_no_command(tmp_path):
    connection = Connection(MASTER, DEVICE, 502)
    frames = connection.open()
    connection.segment(True, write_register(9, 77))
    frames.append(connection.segment(False, write_register(9, 77)))
    assert messages_of(tmp_path, frames)["kind"].to_list() == ["response"]


@pytest.mark.parametrize(
    ("pdu", "operation", "found"),
    [
        (SIGNED + "5a0141ff00", "control", [("critical", "stop")]),
        (SIGNED + SIGNED + "5a013100", "program", [("high", "download")]),
        (SIGNED + "5a012300", "write", []),
        (SIGNED + "5a012200", "read", []),
        *((f"5a01{code}0000", "write", []) for code in ("21", "23", "25", "29", "71")),
        ("5a01330001", "program", [("medium", "upload")]),
        ("5a0142ff00", "control", [("high", "restart")]),
        ("7d0100", "program", [("high", "download")]),
        ("7e0100", "program", [("high", "download")]),
        ("08000a0000", "control", [("low", "clear-counters")]),
    ],
)
def test_what_a_request_does(pdu, operation, found, tmp_path):
    frames = conversation([(True, modbus(pdu))])
    assert messages_of(tmp_path, frames)["operation"].to_list() == [operation]
    assert findings(tmp_path, frames) == found


def test_umas_frames_may_be_long(tmp_path):
    reply = modbus("5a00fe" + "00" * 1000)
    turns = [(True, modbus("5a00200113")), (False, reply[:500]), (False, reply[500:])]
    messages = messages_of(tmp_path, conversation(turns))
    assert messages.select("request_frame", "fault").rows() == [(None, None), (4, None)]


@pytest.mark.parametrize(
    ("asked", "answer", "said"),
    [
        (
            "2b0e0100",
            "2b0e0101000003" + "0004" + b"Acme".hex() + "0104" + b"P-1 ".hex() + "0203" + b"2.1".hex(),
            {"vendor": "Acme", "order number": "P-1", "firmware": "2.1"},
        ),
        ("11", "110a" + "01ff" + b"Meter 30".hex(), {"description": "Meter 30"}),
        (
            "5a0002",
            "5a00fe" + "00" * 8 + "7002" + "00" * 12 + "07" + b"140 CPU".hex(),
            {"model": "140 CPU", "firmware": "2.70"},
        ),
    ],
)
def test_what_a_device_says_of_itself(asked, answer, said):
    assert statements(conversation([(True, modbus(asked)), (False, modbus(answer))])) == said


def test_a_real_modicon_names_itself(captures):
    assert statements((captures / "protocols" / "umas_read_program.pcap").read_bytes())["model"] == "140 CPU 311 10"
