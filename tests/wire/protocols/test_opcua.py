import struct

import pytest
from protocol_examples import frames
from protocol_examples.opcua import (
    NULL,
    TURNS,
    array,
    attribute,
    chunks,
    data_value,
    double,
    endpoints,
    node,
    opening,
    read,
    request,
    response,
    string,
    to_read,
)
from samples import STRANGER, conversation, messages_of, saved
from statements import statements_of
from tshark import fields_by_frame, rows_by_frame

import coilwarden

SESSION = [(True, request(461)), (True, request(467, number=2))]
SECURED = opening("Basic256Sha256")
NUMBERS = ("Boolean", "SByte", "Byte", "Int16", "UInt16", "Int32", "UInt32", "Int64", "UInt64", "Float", "Double")


def in_segments(turns):
    return frames("opcua", [(way, data[at : at + 1400]) for way, data in turns for at in range(0, len(data), 1400)])


def doubles(count):
    return array(b"\1\x8b" + struct.pack(f"<i{count}d", count, *range(count))) + NULL


@pytest.mark.parametrize(("start", "signature"), [(opening(), b""), (SECURED, bytes(range(32))), ([], b"")])
def test_chunks_are_joined_without_their_signatures(start, signature, tmp_path):
    turns = [
        *start,
        (True, read(to_read("Wave"))),
        (False, response(631, doubles(9000), size=8000, signature=signature)),
    ]
    row = messages_of(tmp_path, in_segments(turns)).select("points", "values").row(-1)
    assert row == ("ns=2;s=Wave[0-8999]", list(range(9000)))


@pytest.mark.parametrize("chunk_bytes", [60_000, 1 << 30])
def test_a_message_past_the_limit_keeps_its_function_and_hides_nothing(chunk_bytes, tmp_path):
    turns = [*opening(), (False, response(631, doubles(80_000), size=chunk_bytes)), (False, response(673, array()))]
    rows = messages_of(tmp_path, in_segments(turns)).select("function", "values", "fault").rows()
    assert rows[2:] == [(634, [], None), (676, [], None)]


def test_a_request_whose_last_chunk_never_comes_is_still_told(tmp_path):
    unfinished = request(500, array(node("Valve") + b"\1"), 7).replace(b"MSGF", b"MSGC")
    messages = messages_of(tmp_path, frames("opcua", [(True, unfinished), (True, read(to_read("Level")))]))
    assert messages["function"].to_list() == [500, 631]


@pytest.mark.parametrize(("depth", "fault"), [(1000, None), (20_000, "wrong length")])
def test_variants_within_variants(depth, fault, tmp_path):
    nested = (b"\x98" + struct.pack("<i", 2)) * depth + b"\0" * (depth + 1)
    written = array(attribute("Deep") + b"\1" + nested, attribute("Level") + data_value(double(3)))
    row = messages_of(tmp_path, in_segments([(True, request(673, written))])).row(0, named=True)
    assert row["fault"] == fault
    assert fault or row["values"] == [3]


def test_a_registered_node_keeps_its_name(tmp_path):
    turns = [(True, request(560, array(node("Level")))), (False, response(560, array(node(9))))]
    messages = messages_of(tmp_path, frames("opcua", [*turns, (True, read(to_read(9), number=2))]))
    assert messages["points"][-1] == "ns=2;s=Level"


@pytest.mark.parametrize(("status", "kinds"), [(0x808C0000, ["bad-quality"]), (0x80340000, [])])
def test_a_failed_sensor_is_bad_quality_and_an_unknown_node_is_not(status, kinds, tmp_path):
    turns = [(True, read(to_read("Level"))), (False, response(631, array(data_value(double(0), status)) + NULL))]
    assert [each.kind for each in coilwarden.detect(saved(tmp_path, frames("opcua", turns))).incidents] == kinds


def test_a_server_describes_its_build():
    turns = [
        (True, read(to_read(2264, namespace=0))),
        (False, response(631, array(data_value(b"\x0c" + string("1.4"))) + NULL)),
    ]
    assert statements_of(frames("opcua", [*turns, TURNS[-1]])) == {"firmware": "1.4", "description": "Boiler server"}


@pytest.mark.parametrize(
    ("earlier", "client", "kinds"),
    [
        (SECURED, "10.0.0.1", ["no-security"]),
        ([(False, endpoints("Basic256Sha256")), (False, endpoints("None"))], STRANGER, ["no-security"]),
        (SECURED, STRANGER, []),
        (opening(), "10.0.0.1", []),
        ([(False, endpoints("None", "Basic256Sha256"))], "10.0.0.1", []),
    ],
)
def test_only_a_fallback_to_no_security_alerts(earlier, client, kinds, tmp_path):
    later = conversation([*opening(), *SESSION], 4840, client, client_port=49_300)
    assert [each.kind for each in coilwarden.detect(saved(tmp_path, frames("opcua", earlier) + later)).alerts] == kinds


def test_ciphertext_is_a_message_with_no_function(tmp_path):
    messages = messages_of(tmp_path, frames("opcua", [*SECURED, (True, chunks(bytes(range(7, 200))))]))
    assert messages.select("function", "points", "fault").rows()[1:] == [
        (449, "security policy Basic256Sha256", None),
        (None, None, None),
    ]


@pytest.mark.parametrize("name", ["mainloop", "monitored", "no_handshake", "other_port", "read_types", "encrypted"])
def test_services_and_values_equal_tsharks(name, captures):
    path = captures / "protocols" / f"opcua_{name}.pcap"
    fields = ["opcua.servicenodeid.numeric", "opcua.variant.has_value", *(f"opcua.{kind}" for kind in NUMBERS)]
    theirs = fields_by_frame(path, "opcua", fields, "-dtcp.port==48010,opcua")
    ours = rows_by_frame(coilwarden.extract(path).messages, "opcua")
    assert ours.keys() == theirs.keys()
    for frame, cells in theirs.items():
        services, masks, *numbers = cells.values()
        if masks and int(masks[0], 16) & 0x40:
            del cells["opcua.Int32"][-2:]  # tshark lists a matrix's two dimensions among its numbers
        assert [row["fault"] for row in ours[frame] if row["fault"]] == [], frame
        # The handshake has no service. An encrypted opening is known by its frame's type, where tshark names nothing.
        functions = [row["function"] for row in ours[frame] if row["function"]]
        assert functions == list(map(int, services)) or (not services and functions in ([446], [449])), frame
        if functions in ([634], [673], [712], [829]):
            values = sorted(value for row in ours[frame] for value in row["values"])
            assert values == pytest.approx(sorted(float(each) for kind in numbers for each in kind), rel=1e-5), frame


@pytest.mark.parametrize(
    ("name", "kinds"), [("mainloop", ["node-change"]), ("monitored", []), ("read_types", []), ("encrypted", [])]
)
def test_real_dangerous_actions(name, kinds, captures):
    assert [each.kind for each in coilwarden.detect(captures / "protocols" / f"opcua_{name}.pcap").alerts] == kinds
