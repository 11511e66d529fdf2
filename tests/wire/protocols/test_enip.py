import struct

import pytest
from protocol_examples import frames
from protocol_examples.enip import (
    IDENTITY,
    READ_LEVEL,
    command,
    connected,
    cyclic,
    multiple,
    of_class,
    pccc,
    reply,
    request,
    routed,
    tag,
    unconnected,
)
from samples import DEVICE, MASTER, messages_of, saved, udp
from statements import statements_of
from tshark import fields_by_frame, rows_by_frame

import coilwarden

STOP = request(0x07, of_class(0x8E))
CAPTURES = [
    *(f"protocols/enip_{name}.pcap" for name in ("stop", "start", "mode_change", "download", "upload", "set_time")),
    *(f"protocols/enip_{name}.pcap" for name in ("hmi", "multiple", "list_identity")),
    *("protocols/enip_firmware.pcap.gz", "protocols/enip_pccc.pcap.gz"),
    *("ordinary/enip_icsnpp.pcap", "ordinary/enip_plant.pcap"),
]


def alerts_on(folder, *sent):
    return coilwarden.detect(saved(folder, frames("enip", [(True, each) for each in sent]))).alerts


@pytest.mark.parametrize(
    ("service", "kind"),
    [
        (routed(request(0x07, of_class(0x64), "deadbeef")), "stop"),
        (request(0x07, bytes.fromhex("21008e00" + "260001000000")), "stop"),
        (multiple(READ_LEVEL, routed(multiple(READ_LEVEL, routed(STOP))), READ_LEVEL), "stop"),
        (request(0x05, of_class(1), "00"), "restart"),
        (request(0x05, of_class(1), "01"), "factory-reset"),
        (request(0x10, of_class(0xF5, 1, 5), bytes(22)), "address-change"),
        (request(0x04, of_class(0xF5), "01000300" + "02000000"), "address-change"),
        (request(0x09, of_class(0x68) + of_class(0x6D)), "download"),
        (pccc("0f000100" + "8006"), "mode-change"),
        (pccc("0f000100" + "aa" + "0202220000" + "0000"), "download"),
    ],
)
def test_a_dangerous_service_is_one_incident(service, kind, tmp_path):
    assert [(each.kind, each.source) for each in alerts_on(tmp_path, unconnected(service))] == [(kind, MASTER)]


@pytest.mark.parametrize("service", [request(0x06, of_class(0xB2)), request(0x10, of_class(0xF5, 1, 13), "7800")])
def test_starting_a_trend_or_setting_a_timeout_is_no_incident(service, tmp_path):
    assert alerts_on(tmp_path, connected(service)) == []


def test_a_broken_service_does_not_hide_the_next(tmp_path):
    assert {each.kind for each in alerts_on(tmp_path, connected(multiple(b"\x4c\x7f\x91\x02", STOP)))} >= {"stop"}


def test_a_stop_is_found_under_a_thousand_wrappings(tmp_path):
    service = STOP
    for _ in range(500):
        service = routed(multiple(service))
    sent = connected(service)
    pieces = [sent[at : at + 1400] for at in range(0, len(sent), 1400)]
    assert [each.kind for each in alerts_on(tmp_path, *pieces)] == ["stop"]


def test_two_connections_with_the_same_sequence_keep_their_own_values(tmp_path):
    turns = []
    for out, back in ((1, 11), (2, 12)):
        turns += [(True, unconnected(request(0x54, of_class(6), bytes(36))))]
        turns += [(False, unconnected(reply(0x54, struct.pack("<II", out, back) + bytes(18))))]
    turns += [(True, connected(request(0x4C, tag(name), "0100"), 5, out)) for name, out in (("A", 1), ("B", 2))]
    turns += [(False, connected(reply(0x4C, f"c200{back:02x}"), 5, back)) for back in (11, 12)]
    rows = messages_of(tmp_path, frames("enip", turns)).select("points", "values").rows()
    assert rows[-2:] == [("A", [11]), ("B", [12])]


def test_a_fragment_of_an_array_has_its_own_elements(tmp_path):
    turns = [
        (True, unconnected(routed(request(0x52, tag("Counts"), "0900" + "08000000"), slot=4))),
        (False, unconnected(reply(0x52, "c400" + "01000000" + "02000000", status=6))),
    ]
    row = messages_of(tmp_path, frames("enip", turns)).select("points", "values", "exception", "unit").row(1)
    assert row == ("Counts[2-3]", [1, 2], None, 4)


def test_a_module_names_itself(captures):
    said = statements_of((captures / "protocols" / "enip_list_identity.pcap").read_bytes())
    assert said == {
        "vendor": "Rockwell Automation/Allen-Bradley",
        "model": "1756-ENBT/A",
        "firmware": "4.03",
        "serial number": "00524d8e",
    }


def test_the_identity_of_a_module_behind_a_route_is_not_the_gateways():
    turns = [(True, unconnected(routed(request(0x01, of_class(1))))), (False, unconnected(reply(0x01, IDENTITY)))]
    assert statements_of(frames("enip", turns)) == {}


def test_a_refused_command_is_an_exception_and_no_fault(tmp_path):
    turns = [(True, unconnected(READ_LEVEL)), (False, command(0x6F, status=0x64))]
    assert messages_of(tmp_path, frames("enip", turns)).select("function", "exception", "fault").row(1) == (
        0x4C,
        0x64,
        None,
    )


def test_a_producer_of_cyclic_io_that_stops_is_silent(tmp_path):
    def produced(source, target, until_s):
        return [(tick / 2, udp(source, target, 2222, 2222, cyclic(tick))) for tick in range(2 * until_s)]

    def plant(device_until_s, name):
        return saved(tmp_path, sorted(produced(MASTER, DEVICE, 400) + produced(DEVICE, MASTER, device_until_s)), name)

    model = coilwarden.learn(plant(400, "normal.pcap"))
    assert coilwarden.detect(tmp_path / "normal.pcap", model).incidents == []
    (alert,) = coilwarden.detect(plant(100, "stopped.pcap"), model).alerts
    assert (alert.kind, alert.source) == ("silence", DEVICE)


@pytest.mark.parametrize("name", CAPTURES)
def test_services_equal_tsharks(name, captures):
    """tshark lists every service of a frame. A message is named by one of them, and never by their wrapping."""
    fields = ("enip.command", "cip.sc", "cip.symbol", "cip.pccc.fnc.code_0f", "cip.pccc.data")
    theirs = fields_by_frame(captures / name, "enip", fields)
    ours = rows_by_frame(coilwarden.extract(captures / name).messages, "enip")
    assert ours.keys() == theirs.keys()
    for frame, cells in theirs.items():
        commands, services, symbols, pccc_functions, pccc_data = cells.values()
        assert len(ours[frame]) == max(1, len(commands)), frame
        for row in ours[frame]:
            assert row["fault"] is None, frame
            assert row["function"] in [int(each, 16) for each in services or commands or ["0"]], frame
            assert row["function"] != 0x0A, frame
            if pccc_functions and row["kind"] == "request":
                assert row["subfunction"] == 0x10F00 + int(pccc_functions[0], 16), frame
            if pccc_data and row["values"] and row["kind"] == "response":
                coding = {"F": "<f", "N": "<h"}.get(row["points"][0], "<H")
                assert row["values"] == [each for (each,) in struct.iter_unpack(coding, bytes.fromhex(pccc_data[0]))]
        points = ", ".join(row["points"] or "" for row in ours[frame])
        assert [symbol for symbol in symbols if symbol not in points] == [], frame


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("stop.pcap", ["stop"]),
        ("start.pcap", ["restart"]),
        ("mode_change.pcap", ["stop"]),
        ("download.pcap", ["download", "restart", "stop"]),
        ("firmware.pcap.gz", ["firmware", "restart"]),
        ("pccc.pcap.gz", ["force", "mode-change", "stop", "upload"]),
        ("hmi.pcap", []),
    ],
)
def test_real_dangerous_actions(name, kinds, captures):
    assert sorted(each.kind for each in coilwarden.detect(captures / "protocols" / f"enip_{name}").alerts) == kinds


def test_a_real_upload_is_not_called_a_download(captures):
    assert {each.kind for each in coilwarden.detect(captures / "protocols" / "enip_upload.pcap").incidents} <= {
        "upload"
    }
