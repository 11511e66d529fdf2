"""S7comm: values however they were asked for, and the commands inside user data."""

import struct
import subprocess
from collections import defaultdict

import pytest
from conftest import program
from samples import DEVICE, S7_STOP, conversation, messages_of, s7
from verdicts import detected, findings, statements

import coilwarden

BYTE, WORD, INT, DWORD, DINT, REAL = 2, 4, 5, 6, 7, 8
BLOCK_READ = "120cb002" + "02" + "0005" + "0010" + "01" + "0006" + "0000"


def item(kind, count, address=0):
    return f"120a10{kind:02x}{count:04x}000184{8 * address:06x}"


def carried(data, coding=4):
    size = len(data) // 2 * (8 if coding in (4, 5) else 1)
    return f"ff{coding:02x}{size:04x}{data}"


def reading(items, data, count=1):
    return conversation([(True, s7(1, f"04{count:02x}" + items)), (False, s7(3, f"04{count:02x}", data))], 102)


def user_data(kind_and_group, service, payload="", number=0, reference=1):
    parameters = f"{kind_and_group:02x}{service:02x}{number:02x}"
    is_request = kind_and_group >> 6 == 1
    parameters = "0001120411" + parameters if is_request else "0001120812" + parameters + "00000000"
    return s7(7, parameters, f"ff09{len(payload) // 2:04x}" + payload, reference)


def programmer_command(service, data):
    return user_data(0x41, service, f"0014{len(data) // 2:04x}" + "00" * 20 + data)


def invocation(name, after=""):
    return s7(1, "28000000000000fd" + "0000" + f"{len(name):02x}" + name.hex() + after)


def tags(address, kind, low, high):
    return f"device,area,block,address,name,type,low,high\n{DEVICE},data block byte,1,{address},p,{kind},{low},{high}\n"


@pytest.mark.parametrize(
    ("kind", "count", "coding"), [(BYTE, 8, 4), (WORD, 4, 4), (INT, 4, 5), (DWORD, 2, 4), (DINT, 2, 6), (REAL, 2, 7)]
)
@pytest.mark.parametrize(
    ("address", "tag_type", "code", "value"),
    [(0, "float32", "f", -5.5), (2, "float32", "f", 5.5), (6, "int16", "h", -300), (4, "uint32", "I", 70_000)],
)
def test_a_tags_type_applies_however_the_bytes_were_asked_for(
    kind, count, coding, address, tag_type, code, value, tmp_path
):
    memory = bytearray(8)
    struct.pack_into(f">{code}", memory, address, value)
    frames = reading(item(kind, count), carried(memory.hex(), coding))
    (incident,) = detected(tmp_path, frames, tags=tags(address, tag_type, 0, 1))
    assert incident.seen == f"{value:,}"


def test_a_float_read_as_a_double_word_is_within_its_limits(tmp_path):
    assert findings(tmp_path, reading(item(DWORD, 1), carried("40b00000")), tags=tags(0, "float32", 2, 9.5)) == []


def test_every_item_of_a_long_read_has_its_value(tmp_path):
    items = "".join(item(WORD, 1, 2 * number) for number in range(25))
    data = "".join(carried(f"{number:04x}") for number in range(25))
    assert messages_of(tmp_path, reading(items, data, 25))["values"][1].to_list() == list(range(25))


@pytest.mark.parametrize(
    ("parts", "values"),
    [
        ("ff0102" + "ff03", [1, 2, 3, 7]),
        ("0102" + "03", [1, 2, 3, 7]),
        ("0a0000" + "ff03", [3, 7]),
        ("0a" + "ff03", [3, 7]),
        ("ff0102" + "ff030405", [7]),
    ],
    ids=["with codes", "bare", "one failed", "one failed and left out", "of another length"],
)
def test_a_block_read_has_several_runs_in_one_item(parts, values, tmp_path):
    data = carried(parts, 9) + "00" * (len(parts) // 2 % 2) + carried("07")
    messages = messages_of(tmp_path, reading(BLOCK_READ + item(BYTE, 1), data, 2))
    assert messages.select("points", "values").row(1) == ("DB5 bytes 16-17, DB6 byte 0, DB1 byte 0", values)


def subscription(service, items, first, job):
    return [
        (True, user_data(0x42, service, "0001" + "0101" + items)),
        (False, user_data(0x82, service, "0001" + first, job)),
    ]


@pytest.mark.parametrize("service", [1, 5])
def test_pushed_values_land_on_their_own_jobs_points(service, tmp_path):
    turns = [
        *subscription(service, item(WORD, 1, 4), carried("0001"), job=2),
        *subscription(service, BLOCK_READ, carried("ff0102ff03", 9), job=3),
        (False, user_data(0x02, service, "0001" + carried("0009"), 2, 0)),
        (False, user_data(0x02, service, "0001" + carried("ff0405ff06", 9), 3, 0)),
        (False, user_data(0x02, service, "0001" + carried("0009"), 4, 0)),
    ]
    assert messages_of(tmp_path, conversation(turns, 102))[-3:].select("points", "values").rows() == [
        ("DB1 bytes 4-5", [9]),
        ("DB5 bytes 16-17, DB6 byte 0", [4, 5, 6]),
        ("other areas", []),
    ]


VARIABLE = "0001" + "720100030004" + "00090002dead"


@pytest.mark.parametrize(
    ("pdu", "found"),
    [
        (user_data(0x7F, 1, b"_N_A_MPF".hex()), ("high", "download")),
        (user_data(0x7F, 6), ("medium", "upload")),
        (programmer_command(8, VARIABLE), ("low", "modify-variable")),
        (programmer_command(9, VARIABLE), ("high", "force")),
        (programmer_command(0x12, "0000" + "0902" + "00000000"), ("high", "force")),
        (programmer_command(0x0A, ""), ("high", "mode-change")),
        (user_data(0x45, 1, "00" * 8), ("low", "password")),
        (user_data(0x47, 2, "00" * 10), ("low", "set-clock")),
        (invocation(b"P_PROGRAM", "0000"), ("high", "restart")),
        (invocation(b"_INS2"), ("high", "download")),
        (invocation(b"_N_F_DELE"), ("high", "file-deletion")),
        (invocation(b"_GARB"), ("low", "configure")),
    ],
)
def test_what_a_request_does(pdu, found, tmp_path):
    assert findings(tmp_path, conversation([(True, pdu)], 102)) == [found]


def test_a_modified_variable_has_its_place_and_value(tmp_path):
    messages = messages_of(tmp_path, conversation([(True, programmer_command(8, VARIABLE))], 102))
    assert messages.select("points", "values").row(0) == ("DB3 bytes 4-5", [0xDEAD])


def test_a_stop_from_the_end_that_listens_is_a_stop(tmp_path):
    (incident,) = detected(tmp_path, conversation([(False, S7_STOP)], 102))
    assert (incident.kind, incident.source) == ("stop", DEVICE)


def test_a_real_plc_names_itself(captures):
    said = statements((captures / "protocols" / "s7_go_online.pcapng").read_bytes())
    assert said["model"] == "CPU 315-2 PN/DP"
    assert said["order number"] == "6ES7 315-2EH14-0AB0"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["protocols/s7_cyclic.pcap", "protocols/s7_wincc_s300.pcapng", "ordinary/s7_clean.pcap"]
)
def test_each_value_is_the_bytes_that_tshark_shows(name, captures):
    fields = ("frame.number", "s7comm.resp.data")
    command = [program("tshark"), "-r", captures / name, "-Y", fields[1], "-Tfields", *(f"-e{each}" for each in fields)]
    lines = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).splitlines()
    ours = defaultdict(list)
    for frame, values in coilwarden.extract(captures / name).messages.select("frame", "values").rows():
        ours[frame] += values
    assert lines
    for frame, text in map(str.split, lines):
        values, items = ours.pop(int(frame)), list(map(bytes.fromhex, text.split(",")))
        if len(values) > len(items):  # an array
            (data,) = items
            width = len(data) // len(values)
            items = [data[at : at + width] for at in range(0, len(data), width)]
        for value, data in zip(values, items, strict=True):
            floats = struct.unpack(">f", data) if len(data) == 4 else ()
            assert value in (int.from_bytes(data), int.from_bytes(data, signed=True), *floats), frame
    # Where the tap saw an acknowledgement before its data, tshark passes over the first copy of that data.
    only_ours = {frame for frame, values in ours.items() if values}
    command = [*command[:4], "tcp.analysis.spurious_retransmission", "-Tfields", "-eframe.number"]
    assert only_ours <= set(map(int, subprocess.check_output(command, stderr=subprocess.DEVNULL).split()))
