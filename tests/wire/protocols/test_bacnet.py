import pytest
from protocol_examples import frames
from protocol_examples.bacnet import VALUE_2, apdu, link, real
from samples import MASTER, messages_of, saved
from tshark import fields_by_frame, rows_by_frame

import coilwarden

RESTART = "00050614" + "0900"
HALT = "0c04000001" + "1e" + "095a" + "2e91032f" + "1f"


def decoded(folder, *sent):
    return messages_of(folder, frames("bacnet", [(True, each) for each in sent]))


@pytest.mark.parametrize(
    ("sent", "kind"),
    [
        (apdu(RESTART), "restart"),
        (apdu(RESTART)[:3] + b"\4" + apdu(RESTART)[4:], "restart"),
        (link("0a000009bac0" + "0104" + RESTART, 4), "restart"),
        (link("0124" + "07d1010a" + "ff" + RESTART), "restart"),
        (apdu("080506000114" + "0900"), "restart"),
        (apdu("00050611" + "0905" + "1901"), "listen-only"),
        (apdu("00050611" + "1902"), "mode-change"),
        (apdu("00050607" + "c402800001" + "0e3100620102" + "0f"), "file-write"),
        (apdu("0005060b" + "c402800001"), "file-deletion"),
        (apdu("00050610" + VALUE_2 + "1e09552e" + real(1) + "2f1f" + HALT), "stop"),
    ],
)
def test_a_dangerous_service_is_one_incident(sent, kind, tmp_path):
    found = coilwarden.detect(saved(tmp_path, frames("bacnet", [(True, sent)]))).incidents
    assert [(each.kind, each.source) for each in found] == [(kind, MASTER)]


def test_a_relayed_broadcast_is_from_its_origin(tmp_path):
    assert decoded(tmp_path, link("0a000009bac0" + "0100" + "1008", 4))["source"].to_list() == ["10.0.0.9"]


def segments(content, size):
    pieces = [content[at : at + size] for at in range(0, len(content), size)]
    flags = ["0c"] * (len(pieces) - 1) + ["08"]
    return [apdu(f"{flags[at]}0509{at % 256:02x}010f{piece}") for at, piece in enumerate(pieces)]


def test_hundreds_of_segments_with_each_sent_twice_are_one_write(tmp_path):
    sent = segments(VALUE_2 + "1957" + "3e" + "".join(map(real, range(3000))) + "3f", 100)
    messages = decoded(tmp_path, *(each for each in sent[:-1] for _ in range(2)), sent[-1])
    assert [values for values in messages["values"].to_list() if values] == [list(range(3000))]


def test_no_value_is_made_up_where_a_segment_is_lost(tmp_path):
    sent = segments(VALUE_2 + "1957" + "3e" + real(1) * 9 + "3f", 30)
    assert decoded(tmp_path, sent[0], *sent[2:])["values"].list.len().sum() == 0


def test_a_value_nested_hundreds_deep_is_read(tmp_path):
    sent = apdu("0005010f" + VALUE_2 + "1955" + "3e" + "0e" * 600 + real(7) + "0f" * 600 + "3f")
    assert decoded(tmp_path, sent).select("values", "fault").rows() == [([7], None)]


@pytest.mark.parametrize("name", ["example", "segmented", "bbmd"])
def test_services_and_values_equal_tsharks(name, captures):
    path = captures / "protocols" / f"bacnet_{name}.pcap"
    fields = ("confirmed_service", "unconfirmed_service", "invoke_id", "present_value.real", "error_code")
    theirs = fields_by_frame(path, "bvlc", [f"bacapp.{field}" for field in fields])
    ours = rows_by_frame(coilwarden.extract(path).messages, "bacnet")
    assert ours.keys() == theirs.keys()
    for frame, cells in theirs.items():
        confirmed, unconfirmed, invoke, reals, error = cells.values()
        (row,) = ours[frame]
        assert row["fault"] is None
        assert {row["function"]} - {256, 258} == set(map(int, confirmed + unconfirmed)), frame
        assert {row["transaction"]} - {None} == set(map(int, invoke)), frame
        assert {row["exception"]} - {None} == set(map(int, error)), frame
        if (row["points"] or "").endswith("present-value"):
            assert row["values"] == pytest.approx(list(map(float, reals)), rel=1e-5), frame


def test_real_requests_to_reinitialise_are_one_incident(captures):
    found = coilwarden.detect(captures / "protocols" / "bacnet_example.pcap").incidents
    assert [(each.kind, each.count) for each in found if each.severity != "low"] == [("restart", 120)]
