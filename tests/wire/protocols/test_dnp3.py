"""DNP3: every object of a fragment counts, whatever comes before it."""

import pytest
from samples import conversation, dnp3, messages_of
from verdicts import alerts, findings, statements

AGGRESSIVE = "780307" + "01" + "010000000100"
MAC = "78095b" + "01" + "0400" + "aabbccdd"
CLEAR_RESTART = "500100" + "0707" + "00"
FILE_DATA = "46055b" + "01" + "0c00" + "0100000000000080" + b"evil".hex()
TRIP = "0c0128" + "01000700" + "0301640000006400000000"
ANALOG = "1e0100" + "0000" + "0110270000"


def asking(*fragments):
    return conversation([(True, dnp3(fragment)) for fragment in fragments], 20000)


def answering(objects, times=1):
    return conversation([(False, dnp3("c0810000" + objects, False))] * times, 20000)


def open_file(mode):
    return "c019" + "46035b" + "01" + "1b00" + "1a000100" + "00" * 16 + mode + "0004" + "0000" + "61"


@pytest.mark.parametrize(
    "fragment",
    [
        "c002" + AGGRESSIVE + FILE_DATA + MAC,
        "c002" + CLEAR_RESTART + FILE_DATA,
        "c002" + FILE_DATA + CLEAR_RESTART,
        "c002" + "6e04000000" + "41424344" + FILE_DATA,
        "c002" + "c801000000" + "4142" + FILE_DATA,
        open_file("0200"),
    ],
    ids=["authenticated", "after a flag", "before a flag", "after a string", "after an unknown object", "opened"],
)
def test_a_file_write_is_a_download_wherever_it_stands(fragment, tmp_path):
    assert ("high", "download") in alerts(tmp_path, asking(fragment))


def test_opening_a_file_to_read_it_is_no_download(tmp_path):
    assert findings(tmp_path, asking(open_file("0100"))) == []


def test_an_authenticated_command_has_its_point(tmp_path):
    messages = messages_of(tmp_path, asking("c005" + AGGRESSIVE + TRIP + MAC))
    assert messages.select("operation", "points", "values", "fault").row(0) == ("control", "binary output 7", [3], None)


def test_a_challenge_does_not_part_a_command_from_its_response(tmp_path):
    turns = [
        (True, dnp3("c005" + TRIP)),
        (False, dnp3("c0830000" + "78015b010400aabbccdd", False)),
        (True, dnp3("c020" + "78025b010400aabbccdd")),
        (False, dnp3("c0810000" + TRIP, False)),
    ]
    assert messages_of(tmp_path, conversation(turns, 20000))["request_frame"][-1] == 4


def test_a_key_change_is_no_finding(tmp_path):
    assert findings(tmp_path, asking("c120" + "780407010100", "c220" + "78065b010400aabbccdd")) == []


def test_clearing_a_flag_does_not_hide_a_write(tmp_path):
    normal = asking("c001" + "3c0106")
    frames = conversation([(True, dnp3("c002" + CLEAR_RESTART + "6e0100000041"))], 20000, "10.0.0.66")
    assert alerts(tmp_path, frames, normal) == [("high", "new-command")]


@pytest.mark.parametrize(
    ("fragment", "kind"),
    [
        ("c009" + "140006", "clear-counters"),
        ("c015" + "3c0206", "disable-reports"),
        ("c016" + "3c0106" + "1e0006", "configure"),
        ("c013", "configure"),
        ("c002" + "220100" + "0000" + "0a00", "configure"),
        ("c002" + "320107" + "01" + "00" * 6, "set-clock"),
    ],
)
def test_an_engineering_action_is_recorded(fragment, kind, tmp_path):
    assert messages_of(tmp_path, asking(fragment))["operation"][0] in ("control", "write")
    assert findings(tmp_path, asking(fragment)) == [("low", kind)]


def test_freeze_at_time_mixes_an_object_with_bare_headers(tmp_path):
    messages = messages_of(tmp_path, asking("c00b" + "320207" + "01" + "00" * 10 + "140006"))
    assert messages.select("points", "fault").row(0) == ("group 50 object 0, counters", None)


@pytest.mark.parametrize(
    "first",
    ["6e04000000" + "41424344", "6f0217" + "0105" + "4142", "00f7000000" + "0103" + "525455", FILE_DATA, AGGRESSIVE],
    ids=["string", "string event", "attribute", "free format", "authentication"],
)
def test_a_value_is_read_after_an_object_of_its_own_size(first, tmp_path):
    assert messages_of(tmp_path, answering(first + ANALOG)).select("values", "fault").row(0) == ([10_000], None)


def test_an_unknown_object_is_told_and_what_came_before_is_kept(tmp_path):
    frames = answering(ANALOG + "c801000000" + "4142" + ANALOG)
    assert messages_of(tmp_path, frames).select("values", "fault").row(0) == ([10_000], "unknown object")
    assert findings(tmp_path, frames) == [("low", "malformed")]


def test_an_outstation_names_itself():
    attributes = "00fc000000" + "0104" + b"Acme".hex() + "00fa000000" + "0103" + b"RTU".hex()
    assert statements(answering(attributes)) == {"vendor": "Acme", "model": "RTU"}
