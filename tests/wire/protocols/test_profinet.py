import pytest
from protocol_examples import frames
from protocol_examples.profinet import UDP_TURNS, dcp
from samples import DEVICE, MASTER, capture, messages_of, polling, saved, udp
from tshark import fields_by_frame, rows_by_frame

import coilwarden
from coilwarden.traffic.records import ATTRIBUTES
from coilwarden.wire.tap import Tap

NAME, SIGNAL, RESET = {0x0202: b"\0\1pump-2"}, {0x0503: bytes(4)}, {0x0506: b"\0\4"}
# A device answers from another port than it was asked on.
CALLED = [
    udp(MASTER, DEVICE, 49_155, 34_964, data) if asks else udp(DEVICE, MASTER, 49_161, 49_155, data)
    for asks, data in UDP_TURNS
]


@pytest.mark.parametrize(
    ("blocks", "kinds"),
    [
        (NAME, ["address-change"]),
        (RESET, ["factory-reset"]),
        (SIGNAL | {0x0505: bytes(2)} | NAME, ["factory-reset"]),
        (SIGNAL, []),
    ],
)
def test_a_set_is_classed_by_its_most_serious_block(blocks, kinds, tmp_path):
    found = coilwarden.detect(saved(tmp_path, frames("profinet", [(True, dcp(4, blocks))]))).incidents
    assert [each.kind for each in found] == kinds


def test_calls(tmp_path):
    assert messages_of(tmp_path, CALLED).select("function_name", "points", "request_frame").rows() == [
        ("connect", None, None),
        ("write record", "slot 2.1 record 0001, slot 3.1 record 01f4", None),
        ("read record", "slot 0.1 record aff0", None),
        ("read record", "slot 0.1 record aff0", 3),
    ]


def test_what_devices_say_of_themselves():
    (batch,) = Tap().feed(capture(CALLED + frames("profinet")))
    said = [(ATTRIBUTES[each["about"]], each["letters"][: each["length"]].tobytes()) for each in batch.statements]
    assert said == [
        *(("name", b"plc-1"), ("order number", b"6ES7 155-6AU01"), ("serial number", b"S C-1234")),
        *(("firmware", b"V4.2.0"), ("name", b"pump-1"), ("model", b"ET200SP")),
    ]


@pytest.mark.parametrize("name", ["set_ip", "startup"])
def test_functions_and_states_equal_tsharks(name, captures):
    path = captures / "protocols" / f"profinet_{name}.pcap"
    fields = ("pn_dcp.service_id", "pn_io.opnum", "pn_rt.cycle_counter", "pn_rt.ds_operate")
    theirs = fields_by_frame(path, "pn_rt || pn_io.opnum", fields)
    ours = rows_by_frame(coilwarden.extract(path).messages, "profinet")
    assert ours.keys() == theirs.keys()
    for frame, cells in theirs.items():
        service, operation, cycle, state = cells.values()
        (row,) = ours[frame]
        assert row["fault"] is None
        assert [row["function"]] * (row["function"] < 256) == list(map(int, service + operation)), frame
        assert row["values"] == [int(each, 0) for each in state], frame
        if cycle:
            assert row["transaction"] == int(cycle[0])


def test_a_real_change_of_address_says_which(captures):
    (found,) = coilwarden.detect(captures / "protocols" / "profinet_set_ip.pcap").incidents
    assert found.kind == "address-change"
    assert found.sentence.endswith("X208-BORD (08:00:06:93:cf:32): 192.168.0.10")


@pytest.mark.parametrize(("blocks", "kinds"), [({0x0202: b"switch4"}, []), ({0xFFFF: b""}, ["new-master"])])
def test_a_search_for_one_station_is_no_alert_but_one_for_all_is(blocks, kinds, tmp_path):
    baseline = coilwarden.learn(saved(tmp_path, polling(3, lambda _: [1])))
    search = bytes.fromhex("010ecf000000" + "001b1b000001" + "8892") + dcp(5, blocks)
    assert [each.kind for each in coilwarden.detect(saved(tmp_path, [search]), baseline).alerts] == kinds
