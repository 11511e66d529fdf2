"""IEC-104: who is the master, and what its commands do."""

import pytest
from samples import DEVICE, MASTER, STRANGER, conversation, iec104, messages_of
from verdicts import alerts, findings

START, STARTED, ACKNOWLEDGE = (bytes.fromhex(f"6804{control}000000") for control in ("07", "0b", "01"))
REPORT = iec104(13, 3, "640000" + "00004041" + "00")
RESET = iec104(105, 6, "000000" + "01")


def asking(*frames):
    return conversation([(True, frame) for frame in frames], 2404)


@pytest.mark.parametrize("kind", [120, 121, 123, 125])
def test_a_file_from_the_master_is_a_download(kind, tmp_path):
    assert alerts(tmp_path, asking(iec104(kind, 13, "010000" + "0100" + "01040000"))) == [("high", "download")]


def test_a_file_from_the_device_is_none(tmp_path):
    turns = [
        (True, iec104(122, 13, "010000" + "0100" + "0002")),
        (False, iec104(125, 13, "010000" + "0100" + "010141")),
    ]
    assert findings(tmp_path, conversation(turns, 2404)) == []


@pytest.mark.parametrize(
    ("frame", "found"),
    [
        (iec104(122, 13, "010000" + "0100" + "0004"), [("high", "file-deletion")]),
        (iec104(101, 6, "000000" + "05"), []),
        (iec104(101, 6, "000000" + "05" + "000000" + "c5", 2), [("low", "clear-counters")]),
        (iec104(112, 6, "640000" + "00004041" + "01"), [("low", "configure")]),
        (iec104(83, 14, "c0" + "0a00" + RESET[6:].hex() + "00" * 14), [("high", "restart")]),
    ],
)
def test_what_a_request_does(frame, found, tmp_path):
    assert findings(tmp_path, asking(frame)) == found


@pytest.mark.parametrize("handshake", [True, False])
def test_an_rtu_may_dial_in(handshake, tmp_path):
    turns = [(False, START), (True, STARTED)] * handshake + [(True, REPORT), (False, ACKNOWLEDGE), (False, RESET)]
    frames = conversation(turns, 2404, DEVICE, MASTER, handshake)
    assert messages_of(tmp_path, frames)[-3:].select("source", "kind").rows() == [
        (DEVICE, "response"),
        (MASTER, "response"),
        (MASTER, "request"),
    ]
    assert alerts(tmp_path, frames) == [("high", "restart")]


@pytest.mark.parametrize("cause", [6, 3, 7])
@pytest.mark.parametrize("first", [REPORT, STARTED])
@pytest.mark.parametrize("port", [2404, 24_040])
def test_no_first_message_hides_a_later_command(first, cause, port, tmp_path):
    frames = conversation([(True, first), (True, iec104(105, cause, "00000001"))], port, STRANGER)
    assert alerts(tmp_path, frames) == [("high", "restart")]


def test_the_senders_sequence_number_is_the_transaction(tmp_path):
    frames = conversation([(False, REPORT[:2] + (2 * 300).to_bytes(2, "little") + REPORT[4:])], 2404)
    assert messages_of(tmp_path, frames)["transaction"].to_list() == [300]
