import pytest
from protocol_examples import frames
from protocol_examples.s7plus import REQUEST, TLS, pdu, request, set_mode
from samples import S7_STOP, messages_of, saved
from statements import statements_of

import coilwarden


@pytest.mark.parametrize(
    ("sent", "kinds"),
    [
        (set_mode(1), ["stop"]),
        (set_mode(1, version=3), ["stop"]),
        (set_mode(3), ["restart"]),
        (request(0x4D4, "8a0e0005"), ["download"]),
        (request(0x4D4, "000003c0"), []),
        (request(0x4F2, "70000e51" + "01881d000700fe"), []),
        (S7_STOP, ["stop"]),
    ],
)
def test_dangerous_requests(sent, kinds, tmp_path):
    found = coilwarden.detect(saved(tmp_path, frames("s7plus", [(True, REQUEST), (True, sent)])))
    assert [each.kind for each in found.alerts] == kinds


def test_a_stop_is_found_on_a_connection_that_began_as_s7comm(tmp_path):
    messages = messages_of(tmp_path, frames("s7plus", [(True, S7_STOP), (True, set_mode(1))]))
    assert messages["protocol"].to_list() == ["s7comm", "s7plus"]


def test_a_message_in_fragments_is_one(tmp_path):
    sent = [request(0x4CA, "00000003", is_last=False), pdu(bytes(900), is_last=False), pdu(bytes(9)), REQUEST]
    assert messages_of(tmp_path, frames("s7plus", [(True, each) for each in sent]))["function"].to_list() == [
        0x4CA,
        0x542,
    ]


def test_tls_is_a_message_with_no_function(tmp_path):
    messages = messages_of(tmp_path, frames("s7plus", [(True, TLS)]))
    assert messages.select("protocol", "function", "fault").rows() == [("s7plus", None, None)]


def test_a_real_cpu_names_itself(captures):
    said = statements_of((captures / "protocols" / "s7plus_transfer.pcap").read_bytes())
    assert said == {"order number": "6ES7 214-1HE30-0XB0", "firmware": "V2.2"}


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("protocols/s7plus_transfer", ["download"]),
        ("protocols/s7plus_1511", []),
        ("protocols/s7plus_icsnpp", []),
        ("ordinary/s7plus_1200_hmi", []),
    ],
)
def test_real_captures(name, kinds, captures):
    """tshark has no dissector for it. Every response must find its request, and nothing may be left over."""
    path = captures / f"{name}.pcap"
    messages = coilwarden.extract(path).messages.filter(protocol="s7plus")
    responses = messages.filter(messages["function"] > 0, kind="response")
    assert responses["request_frame"].count() == len(responses) > 0
    assert messages["fault"].count() == 0
    assert [each.kind for each in coilwarden.detect(path).alerts] == kinds
