import pytest
from protocol_examples.ber import GOOD
from protocol_examples.goose import BLOCK, frame
from samples import capture, merged, saved

import coilwarden
from coilwarden.checks.goose import GooseCheck
from coilwarden.wire.tap import Tap

TRIP = (True, GOOD)
OTHER = {"block": "BAY1/LLN0$GO$Lock", "group": "010ccd010002"}


def heartbeat(start_s, end_s, state=50, first_sequence=None, **options):
    first = start_s if first_sequence is None else first_sequence
    return [(at_s, frame(state, first + at_s - start_s, **options)) for at_s in range(start_s, end_s)]


def with_one(forged, at_s=10.5):
    return merged(heartbeat(0, 20), [(at_s, forged)])


def then(**changes):
    return heartbeat(0, 10) + heartbeat(10, 20, **changes)


def alerts(folder, frames):
    return [each.kind for each in coilwarden.detect(saved(folder, frames)).incidents if each.severity != "low"]


ALARMING = {
    "a forged trip with the next state": (with_one(frame(51, 0, TRIP)), "goose-sequence"),
    "a forged trip with the next sequence number": (with_one(frame(50, 11, TRIP), 10.001), "goose-sequence"),
    "a replayed frame": (with_one(frame(7, 3, TRIP, changed_s=900)), "goose-sequence"),
    "a replay of one block that lasts": (then(state=7, changed_s=900), "goose-sequence"),
    "a replayed last frame": ([*heartbeat(0, 10), (9.5, frame(7, 3, changed_s=900))], "goose-sequence"),
    "a state that leaps": (then(state=5000, first_sequence=0), "goose-sequence"),
    "a sequence that leaps": (then(first_sequence=500), "goose-sequence"),
    "a sequence that goes back": (then(first_sequence=2), "goose-sequence"),
    "other values in the same state": (then(values=TRIP), "goose-sequence"),
    "a second publisher": (with_one(frame(51, 0, TRIP, publisher="020000000066")), "goose-publisher"),
    "test mode": (then(test=1), "goose-test"),
    "a new block in test mode": (merged(heartbeat(0, 20), heartbeat(10, 20, test=1, **OTHER)), "goose-test"),
    "a new revision": (then(revision=2), "goose-configuration"),
    "another data set": (then(data_set="BAY1/LLN0$Other"), "goose-configuration"),
    "another APPID": (then(appid=9), "goose-configuration"),
    "commissioning": (then(commission=1), "goose-configuration"),
    "a silence that lasts": (merged(heartbeat(0, 5), heartbeat(0, 20, **OTHER)), "goose-silence"),
    "a silence that ends": (heartbeat(0, 5) + heartbeat(30, 35), "goose-silence"),
}
QUIET = {
    "a change of state": then(state=51, first_sequence=0, values=TRIP),
    "a state that wraps round": heartbeat(0, 10, 2**32 - 1) + heartbeat(10, 20, 1, 0),
    "a sequence that wraps round": heartbeat(0, 10, 50, 2**32 - 10) + heartbeat(10, 20, 50, 1),
    "a frame that the tap dropped": heartbeat(0, 10) + heartbeat(11, 20),
    "late copies from a second network": [(0, frame(5)), (0.001, frame(6, 0, TRIP)), (0.002, frame(5))],
    "a little after a short time to live": [(0, frame(5, live_ms=4)), (0.02, frame(5, 1))],
    "test mode from the start": heartbeat(0, 10, test=1),
    "a recording that loops": merged(
        then(state=7, changed_s=900), heartbeat(0, 10, **OTHER), heartbeat(10, 20, 7, changed_s=900, **OTHER)
    ),
}


@pytest.mark.parametrize("case", ALARMING)
def test_it_is_one_alert(case, tmp_path):
    frames, kind = ALARMING[case]
    assert alerts(tmp_path, frames) == [kind]


@pytest.mark.parametrize("case", QUIET)
def test_it_is_no_alert(case, tmp_path):
    assert alerts(tmp_path, QUIET[case]) == []


def test_a_replay_of_every_block_beside_the_real_ones_is_an_alert(tmp_path):
    replayed = [(10.5, frame(7, changed_s=900)), (10.6, frame(7, changed_s=900, **OTHER))]
    assert alerts(tmp_path, merged(heartbeat(0, 20), heartbeat(0, 20, **OTHER), replayed)) == ["goose-sequence"]


def test_a_silence_that_ends_says_how_long_it_was(tmp_path):
    (found,) = coilwarden.detect(saved(tmp_path, ALARMING["a silence that ends"][0])).incidents
    assert "for 26 s" in found.sentence


def test_a_forged_frame_is_cited_with_the_one_that_gave_it_away(tmp_path):
    (found,) = coilwarden.detect(saved(tmp_path, with_one(frame(51, 0, TRIP)))).incidents
    assert sorted(found.frames) == [12, 13]


def test_a_publisher_is_not_missed_in_a_capture_of_another_day(tmp_path):
    first = saved(tmp_path, heartbeat(0, 10), "first.pcap")
    later = saved(tmp_path, heartbeat(90_000, 90_010, **OTHER), "later.pcap")
    assert coilwarden.detect([first, later]).incidents == []


def test_the_second_publisher_is_the_source(tmp_path):
    (found,) = coilwarden.detect(saved(tmp_path, ALARMING["a second publisher"][0])).incidents
    assert found.source == "02:00:00:00:00:66"
    assert BLOCK in found.sentence
    assert "02:00:00:00:00:07" in found.sentence


@pytest.mark.parametrize("case", ALARMING)
def test_batches_change_no_hit(case):
    def hits(piece_bytes):
        data, tap, check = capture(ALARMING[case][0]), Tap(), GooseCheck()
        batches = (batch for at in range(0, len(data), piece_bytes) for batch in tap.feed(data[at : at + piece_bytes]))
        found = [hit for batch in batches for part in check.feed(batch) for hit in part[fields].tolist()]
        return sorted(found + [hit for part in check.finish() for hit in part[fields].tolist()])

    fields = ["due_us", "kind", "severity", "detail", "number"]
    assert hits(100) == hits(1 << 20)


@pytest.mark.slow
def test_a_real_day_is_quiet(data):
    found = coilwarden.detect(data / "attacks" / "qut_dnp3" / "quiet" / "day.pcap.gz").incidents
    assert [each.sentence for each in found if each.severity != "low"] == []
