"""Streams to messages, for each protocol."""

import itertools
import random
import subprocess
from collections import defaultdict

import polars as pl
import pytest
import samples
from conftest import program
from samples import (
    DEVICE,
    EXCHANGES,
    MASTER,
    PORTS,
    Connection,
    conversation,
    messages_of,
    modbus,
    read_registers,
    registers,
    without_places,
)

import coilwarden

COLUMNS = ("function", "operation", "points", "values", "exception")
EXPECTED = {
    "modbus": {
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
    },
    "dnp3": {
        0: (1, "read", "class 1, class 0, analog inputs 3-7", [], None),
        1: (129, "read", "analog inputs 3-4, binary inputs 0-9", [1000, -1, 1, 0, 1, 0, 1, 0, 1, 0, 0, 1], None),
        2: (5, "control", "binary output 7", [3], None),
        4: (5, "control", "analog output 2", [12], None),
        5: (129, "control", None, [], 4),
        6: (130, "read", "analog inputs 0-199", [7] * 200, None),
    },
    "iec104": {
        2: (100, "read", "information object 0", [], None),
        4: (13, "read", "information object 1300, information object 1301", [12, 30], None),
        5: (1, "read", "information objects 10-12", [1, 0, 1], None),
        6: (45, "control", "information object 4500", [1], None),
        7: (45, "control", "information object 4500", [1], 7),
        8: (49, "control", "information object 5020", [-2], None),
    },
    "s7comm": {
        3: (4, "read", "DB5 bytes 2-4, flag bytes 6-9", [1, 2, 3, 12], None),
        4: (5, "write", "output bit 1.3", [1], None),
        6: (0, "read", None, [], None),
        7: (0x1D, "program", "DB block 1", [], None),
    },
}


@pytest.mark.parametrize("protocol", PORTS)
def test_what_each_message_says(protocol, tmp_path):
    messages = messages_of(tmp_path, conversation(EXCHANGES[protocol], PORTS[protocol]))
    assert (len(messages), set(messages["protocol"]), messages["fault"].count()) == (
        len(EXCHANGES[protocol]),
        {protocol},
        0,
    )
    assert {row: messages.select(COLUMNS).row(row) for row in EXPECTED[protocol]} == EXPECTED[protocol]
    assert messages["source"].to_list() == [MASTER if by_master else DEVICE for by_master, _ in EXCHANGES[protocol]]
    assert (messages["request_frame"][1], messages["response_time_s"][1]) == (
        (None, None) if protocol == "iec104" else (4, 0.001)
    )


@pytest.mark.parametrize("handshake", [True, False])
@pytest.mark.parametrize("protocol", PORTS)
def test_a_byte_at_a_time_is_the_same_as_whole(protocol, handshake, tmp_path):
    turns = EXCHANGES[protocol]
    single = [(way, bytes([octet])) for way, data in turns for octet in data]
    whole, split = (
        messages_of(tmp_path, conversation(each, PORTS[protocol], handshake=handshake)) for each in (turns, single)
    )
    assert without_places(split).equals(without_places(whole))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("protocol", PORTS)
def test_any_cutting_reordering_and_repeating_gives_each_message_once(protocol, seed, tmp_path):
    rng, connection = random.Random(seed), Connection(MASTER, DEVICE, PORTS[protocol])
    connection.sequences[0] = 2**32 - 50
    requests = [data for by_master, data in EXCHANGES[protocol] if by_master and data.count(b"\2\xf0\0") == 0] * 30
    frames, stream, segments = connection.open(), b"".join(requests), []
    start = connection.sequences[0]
    cuts = sorted({0, len(stream), *rng.sample(range(len(stream)), len(stream) // 15)})
    for first, end in itertools.pairwise(cuts):
        for reach in [0] + [rng.randrange(30)] * (rng.random() < 0.2):  # a retransmission may carry more
            connection.sequences[0] = start + first
            segments.append((first + rng.uniform(0, 150), connection.segment(True, stream[first : end + reach])))
    found = without_places(messages_of(tmp_path, frames + [frame for _, frame in sorted(segments)])).drop("values")
    expected = without_places(
        messages_of(tmp_path, conversation([(True, data) for data in requests], PORTS[protocol]))
    ).drop("values")
    assert found.sort(pl.all()).equals(expected.sort(pl.all()))


@pytest.mark.parametrize("protocol", PORTS)
def test_joined_midway_and_with_a_segment_lost(protocol, tmp_path):
    request = EXCHANGES[protocol][2][1]
    frames = conversation(
        [
            (True, request[5:] + request),
            (True, request[:9]),
            (True, request[9:] + request[:4]),
            (True, request[4:] + request),
        ],
        PORTS[protocol],
        handshake=False,
    )
    messages = messages_of(tmp_path, [frames[0], frames[1], frames[3]])
    assert (messages["frame"].to_list(), messages["fault"].count()) == ([1, 3], 0)


@pytest.mark.parametrize("protocol", PORTS)
def test_bad_bytes_are_recorded_and_the_next_message_is_found(protocol, tmp_path):
    request = EXCHANGES[protocol][2][1]
    messages = messages_of(
        tmp_path, conversation([(True, request + b"GET / HTTP/1.1\r\n" + request), (True, request)], PORTS[protocol])
    )
    assert messages["fault"].to_list() == [None, "not a message", None, None]


@pytest.mark.parametrize("jump", [-3000, 500, 5000, 10**6])
def test_one_forged_segment_does_not_blind_it(jump, tmp_path):
    connection = Connection(MASTER, DEVICE, 502)
    frames = [*connection.open(), connection.segment(True, read_registers(0, 1))]
    connection.sequences[0] += jump
    frames.append(connection.segment(True, b"x"))
    connection.sequences[0] -= jump + 1
    assert messages_of(tmp_path, [*frames, connection.segment(True, samples.write_register(5, 1))])[
        "function"
    ].to_list() == [3, 6]


def test_a_function_sweep_a_bad_coil_value_and_a_write(tmp_path):
    requests = [modbus(f"{code:02x}00000001", code) for code in range(1, 127)] + [
        modbus("0500011234"),
        samples.write_register(9, 77),
    ]
    for turns in ([(True, each) for each in requests], [(True, b"".join(requests))]):
        messages = messages_of(tmp_path, conversation(turns))
        assert messages["function"].to_list() == [*range(1, 127), 5, 6]
        assert messages[-2:].select("fault", "points", "values").rows() == [
            ("illegal value", "coil 1", [0x1234]),
            (None, "holding register 9", [77]),
        ]


def test_a_length_that_is_too_great_swallows_nothing(tmp_path):
    lying = read_registers(0, 1)[:5] + b"\xc8" + read_registers(0, 1)[6:]
    messages = messages_of(tmp_path, conversation([(True, lying), (True, samples.write_register(9, 77))]))
    assert messages.select("function", "fault").rows() == [(3, "wrong length"), (6, None)]


@pytest.mark.parametrize("second", [2, 1])
def test_two_reads_in_one_segment_land_on_their_registers(second, tmp_path):
    answers = [registers([5, 6], 1), registers([7, 8], second)][:: -1 if second == 2 else 1]
    turns = [
        (True, read_registers(10, 2, 1) + read_registers(50, 2, second)),
        (False, answers[0][:8]),
        (False, answers[0][8:] + answers[1]),
    ]
    assert sorted(messages_of(tmp_path, conversation(turns))[2:].select("address", "values").rows()) == [
        (10, [5, 6]),
        (50, [7, 8]),
    ]


def test_values_with_no_request_land_on_no_register(tmp_path):
    turns = [(False, registers([5])), (True, read_registers(10, 3)), (False, registers([5, 6]))]
    assert messages_of(tmp_path, conversation(turns))["address"].to_list() == [None, 10, None]


def test_other_ports_udp_and_a_clients_port_that_looks_industrial(tmp_path):
    frames = conversation(EXCHANGES["modbus"][:2], 5020) + conversation([(True, b"hello" * 9)], 445, client_port=2404)
    frames.append(samples.udp(MASTER, DEVICE, 1128, 20000, samples.dnp3("c00d")))
    assert messages_of(tmp_path, frames)["function_name"].to_list() == ["cold restart"]
    assert messages_of(tmp_path, frames, port={"modbus": 5020})["protocol"].to_list() == ["modbus", "modbus", "dnp3"]


def test_a_wrong_dnp3_checksum_is_a_fault(tmp_path):
    broken = samples.dnp3("c00d")[:-1] + b"\0"
    assert messages_of(tmp_path, conversation([(True, broken)], 20000))["fault"].to_list() == ["wrong checksum"]


def _requests(name):
    return lambda row: [row[name]] * (row["kind"] == "request" and row[name] is not None)


def _all(name):
    return lambda row: [row[name]] * (row[name] is not None)


TSHARK = [
    ("modbus_plant_polling", "mbtcp.trans_id", _all("transaction")),
    ("modbus_plant_polling", "modbus.regval_uint16", lambda row: row["values"] * (row["function"] in (3, 4, 16))),
    (
        "modbus_plant_polling",
        "modbus.reference_num",
        lambda row: [row["address"]] * (row["kind"] == "request" or row["function"] > 4),
    ),
    ("modbus_lab_2", "mbtcp.unit_id", _all("unit")),
    ("modbus_icsnpp_functions", "modbus.func_code", _all("function")),
    ("modbus_icsnpp_functions", "modbus.exception_code", _all("exception")),
    ("dnp3_zeek", "dnp3.al.func", _all("function")),
    ("dnp3_zeek", "dnp3.al.seq", _all("transaction")),
    ("dnp3_select_operate", "dnp3.al.index", _all("address")),
    ("dnp3_select_operate", "dnp3.ctl.op", lambda row: row["values"]),
    ("iec104_diverse", "iec60870_asdu.typeid", lambda row: [row["function"]] * (row["function"] > 0)),
    ("iec104_diverse", "iec60870_asdu.addr", _all("unit")),
    ("iec104_diverse", "iec60870_asdu.float", lambda row: row["values"] * (row["function"] in (13, 36, 50, 63))),
    ("s7_clean", "s7comm.header.pduref", _all("transaction")),
    ("s7_clean", "s7comm.param.item.address.byte", _requests("address")),
    ("s7_download_db1", "s7comm.param.func", lambda row: [row["function"]] * (row["function"] > 0)),
]


@pytest.mark.parametrize(("name", "field", "ours"), TSHARK, ids=[f"{name}-{field}" for name, field, _ in TSHARK])
def test_fields_equal_tsharks(name, field, ours, captures):
    path = captures / "ordinary" / f"{name}.pcap"
    command = [
        program("tshark"),
        "-r",
        path,
        "-Y",
        f"{field} && !tcp.analysis.retransmission",
        "-Tfields",
        "-e",
        "frame.number",
        "-e",
        field,
    ]
    lines = map(str.split, subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).splitlines())
    theirs = {
        int(frame): [float.fromhex(each) if "x" in each else float(each) for each in text.split(",")]
        for frame, text in lines
    }
    found = defaultdict(list)
    for row in coilwarden.extract(path).messages.iter_rows(named=True):
        found[row["frame"]] += ours(row)
    assert theirs
    assert [frame for frame, values in theirs.items() if found[frame] != pytest.approx(values, rel=1e-5)] == []
