import struct
from dataclasses import replace

import pytest
from protocol_examples import frames
from protocol_examples.ber import GOOD, INVALID, number, tlv
from protocol_examples.mms import (
    POSITION,
    POWER,
    REQUEST,
    carried,
    read,
    report,
    request,
    response,
    results,
    write,
)
from samples import STRANGER, capture, messages_of, polling, saved, tpkt
from tshark import bit_numbers, fields_by_frame, rows_by_frame

import coilwarden
from coilwarden.assets.census import Census
from coilwarden.incidents.formats import FORMATS
from coilwarden.traffic.records import GOOD as IS_GOOD
from coilwarden.traffic.records import INVALID as IS_INVALID
from coilwarden.wire.tap import Tap

STOP = tlv(0xBF29, tlv(0x80, "Main"))


def decoded(folder, *turns):
    return messages_of(folder, frames("mms", turns))


def incidents(folder, *requests):
    return coilwarden.detect(saved(folder, frames("mms", [(True, each) for each in requests]))).incidents


@pytest.mark.parametrize(
    ("service", "kind"),
    [
        (STOP, "stop"),
        (tlv(0xBF2C, tlv(0x80, "Main")), "stop"),
        (tlv(0xBF2B, tlv(0x80, "Main")), "restart"),
        (tlv(0xBA, tlv(0x80, "Domain")), "download"),
        (tlv(0xBF4C, tlv(0x19, "events.log")), "file-deletion"),
        (tlv(0xBF2E, tlv(0xA1, tlv(0x19, "a.cid")), tlv(0xA2, tlv(0x19, "b.cid"))), "file-write"),
    ],
)
def test_a_dangerous_service_is_one_incident(service, kind, tmp_path):
    assert [each.kind for each in incidents(tmp_path, request(service))] == [kind]


def indefinite(tag, *parts):
    return tag.to_bytes(1 + (tag > 255)) + b"\x80" + b"".join(parts) + b"\0\0"


def holder(service):
    return tlv(0x30, number(2, 3), tlv(0xA0, tlv(0xA0, number(2, 1), service)))


PIECES = carried(tlv(0xA0, number(2, 1), STOP))
DISGUISES = {
    "indefinite lengths": tpkt(carried(indefinite(0xA0, number(2, 1), indefinite(0xBF29, tlv(0x80, "Main"))))),
    "a modifier": request(tlv(0x30) + STOP),
    "a second PDU": tpkt(bytes.fromhex("01000100") + tlv(0x61, holder(read(POWER)), holder(STOP))),
    "one byte a unit": b"".join(tpkt(PIECES[at : at + 1], at == len(PIECES) - 1) for at in range(len(PIECES))),
    "no session layer": tpkt(tlv(0xA0, number(2, 1), STOP)),
    "after a broken PDU": tpkt(carried(b"\xa0\x7f\x02")) + request(STOP),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_a_stop_is_found_however_it_is_wrapped(disguise, tmp_path):
    assert decoded(tmp_path, (True, REQUEST), (True, DISGUISES[disguise]))["function_name"][-1] == "stop"


def test_a_control_behind_a_subscription_is_a_control(tmp_path):
    both = write({"BAY1/LLN0$BR$rcb$GI": True, "BAY1/CSWI1$CO$Pos$Oper": [False, 3]})
    assert decoded(tmp_path, (True, request(both)))["operation"].to_list() == ["control"]


def test_a_control_that_is_named_in_parts_is_a_control(tmp_path):
    name = tlv(0xA0, tlv(0xA1, tlv(0x1A, "BAY1"), tlv(0x1A, "CSWI1")))
    parts = tlv(0xA5, tlv(0xA0, tlv(0x80, "CO"), tlv(0x30, tlv(0x81, "Pos"))))
    service = tlv(0xA5, tlv(0xA0, tlv(0x30, name, parts)), tlv(0xA0, number(0x85, 1)))
    assert decoded(tmp_path, (True, request(service))).select("operation", "points").row(0) == (
        "control",
        "BAY1/CSWI1$CO$Pos",
    )


def test_a_report_with_references_names_its_members(tmp_path):
    sent = report("060400", tlv(0x84, b"\x06\xc0"), POSITION, POWER, [1, GOOD], 2.5)
    assert decoded(tmp_path, (False, sent)).select("points", "values").row(0) == (f"{POSITION}, {POWER}", [1, 2.5])


def test_a_quality_rates_only_the_numbers_before_it():
    turns = [
        (True, request(read("BAY1/MMXU1$MX"))),
        (False, response(results([[1, GOOD], [2, 3, INVALID], [4, GOOD]]))),
    ]
    (batch,) = Tap().feed(capture(frames("mms", turns)))
    assert batch.spans[["count", "quality"]][1:].tolist() == [(1, IS_GOOD), (2, IS_INVALID), (1, IS_GOOD)]


def test_a_value_nested_thousands_deep_is_read(tmp_path):
    nested = b"\xa2\x80" * 9000 + number(0x85, 7) + b"\0\0" * 9000
    sent = request(write({POWER: nested}))
    pieces = [(True, sent[at : at + 1400]) for at in range(0, len(sent), 1400)]
    assert decoded(tmp_path, *pieces).select("values", "fault").rows() == [([7], None)]


def test_it_is_never_called_s7comm(tmp_path):
    baseline = coilwarden.learn(saved(tmp_path, polling(5, lambda _: [1], client=STRANGER)))
    found = coilwarden.detect(saved(tmp_path, frames("mms")), baseline)
    assert [each.service for each in found.inventory.links] == ["MMS (TCP 102)"]
    assert "s7comm" not in " ".join(form(each) for each in found.incidents for form in FORMATS.values()).lower()


def test_a_baseline_from_before_it_was_decoded_calls_no_client_new(tmp_path):
    path = saved(tmp_path, frames("mms", [(True, REQUEST)]))
    baseline = coilwarden.learn(path)
    older = replace(baseline, census=Census(baseline.census.links))
    found = coilwarden.detect(path, older)
    assert found.incidents == []
    assert "before MMS was decoded" in str(found.coverage)


NUMBERS = ("mms.boolean", "mms.integer", "mms.unsigned")
SERVICES = ("mms.confirmedServiceRequest", "mms.confirmedServiceResponse", "mms.unconfirmedService")


@pytest.mark.parametrize(
    "name", ["mms_abb.pcap.gz", "mms_siemens.pcap", "mms_browse.pcap", "mms_and_goose.pcap", "mms_stop.pcap"]
)
def test_services_and_values_equal_tsharks(name, captures):
    path = captures / "protocols" / name
    fields = (*SERVICES, *NUMBERS, "mms.floating_point", "mms.data_bit-string", "ber.bitstring.padding")
    # Where the association was missed, tshark must be told what the presentation context is.
    theirs = fields_by_frame(path, "mms", fields, "-o", 'uat:pres_context_list:"3","1.0.9506.2.3"')
    ours = rows_by_frame(coilwarden.extract(path).messages, "mms")
    assert theirs.keys() <= ours.keys()
    for frame in ours.keys() - theirs.keys():  # with no session layer, tshark knows it only by some first bytes
        assert [row["function_name"] for row in ours[frame]] == ["conclude"]
    for frame, cells in theirs.items():
        services = [row["function"] for row in ours[frame] if row["function"] < 200]
        listed = [int(each) for field in SERVICES for each in cells[field]]
        if not listed and services:  # an error does not name its service, and ours has its request's
            assert ours[frame][0]["exception"] is not None
            continue
        assert sorted(services) == sorted(listed), frame
        floats = [struct.unpack(">f", bytes.fromhex(each)[1:])[0] for each in cells["mms.floating_point"]]
        values = [value for row in ours[frame] for value in row["values"]]
        if set(listed) == {4}:
            whole = [int(each) for field in NUMBERS for each in cells[field]]
            bits = bit_numbers(cells["mms.data_bit-string"], cells["ber.bitstring.padding"])
            assert sorted(values) == sorted(whole + floats + bits), frame
        else:  # a report's own counters and options are no values
            assert set(floats) <= set(values), frame


@pytest.mark.parametrize(("name", "kinds"), [("stop", ["restart", "stop"]), ("download", ["download"])])
def test_real_commands(name, kinds, captures):
    found = coilwarden.detect(captures / "protocols" / f"mms_{name}.pcap").incidents
    assert sorted(each.kind for each in found) == kinds
