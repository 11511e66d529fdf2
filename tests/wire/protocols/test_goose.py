import pytest
from protocol_examples.goose import frame
from samples import capture, messages_of
from tshark import bit_numbers, fields_by_frame, rows_by_frame

import coilwarden


def test_the_publisher_is_the_source_and_the_group_the_destination(tmp_path):
    row = messages_of(tmp_path, [frame(5)]).select("source", "destination", "unit", "transaction").row(0)
    assert row == ("02:00:00:00:00:07", "01:0c:cd:01:00:01", 3, 5)


def test_a_frame_that_lies_about_its_own_length_is_read(tmp_path):
    sent = frame(values=(True,))
    assert messages_of(tmp_path, [sent[:20] + b"\xff\xff" + sent[22:]])["values"].to_list() == [[1]]


def test_a_frame_that_ends_early_is_malformed(tmp_path):
    assert messages_of(tmp_path, capture([frame()[:-9]]))["fault"].to_list() == ["wrong length"]


@pytest.mark.parametrize("name", ["goose_sample", "mms_and_goose", "mms_browse"])
def test_fields_and_values_equal_tsharks(name, captures):
    path = captures / "protocols" / f"{name}.pcap"
    fields = ("gocbRef", "appid", "stNum", "boolean", "integer", "bit_string")
    theirs = fields_by_frame(path, "goose", [*(f"goose.{field}" for field in fields), "ber.bitstring.padding"])
    ours = rows_by_frame(coilwarden.extract(path).messages, "goose")
    assert ours.keys() == theirs.keys()
    for number, cells in theirs.items():
        (block,), (appid,), (state,), booleans, integers, bits, paddings = cells.values()
        (row,) = ours[number]
        assert (row["points"].partition("[")[0], row["unit"], row["transaction"]) == (block, int(appid, 16), int(state))
        assert sorted(row["values"]) == sorted([*map(int, booleans + integers), *bit_numbers(bits, paddings)])
