"""Fields of real captures, against tshark's."""

import subprocess
from collections import defaultdict

import pytest
from conftest import program

import coilwarden


def _requests(name):
    return lambda row: [row[name]] * (row["kind"] == "request" and row[name] is not None)


def _all(name):
    return lambda row: [row[name]] * (row[name] is not None)


def _frames_that_match(path, display_filter):
    command = [program("tshark"), "-r", path, "-Y", display_filter, "-Tfields", "-e", "frame.number"]
    return set(map(int, subprocess.check_output(command, stderr=subprocess.DEVNULL).split()))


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
    ours = {frame: values for frame, values in found.items() if values}
    if only_ours := ours.keys() - theirs.keys():
        # Where the tap saw an acknowledgement before its data, tshark passes over the first copy of that data.
        assert only_ours <= _frames_that_match(path, "tcp.analysis.spurious_retransmission")
    assert [frame for frame, values in theirs.items() if found[frame] != pytest.approx(values, rel=1e-5)] == []
