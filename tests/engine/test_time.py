"""Only time that was listened to counts, and after a jump of the clock every timer is right."""

import pytest
import samples
from samples import DEVICE, MASTER, at, capture, conversation, merged, polling, saved, udp

import coilwarden
from coilwarden.traffic.records import SECOND_US, Traffic
from coilwarden.wire import pcap
from coilwarden.wire.tap import Tap

OTHER_DEVICE = "10.0.0.3"
HOUR_S, YEAR_S = 3600, 365 * 86_400


def polls(duration_s, start_s=0, server=DEVICE, **options):
    return polling(duration_s, lambda _: [1], start_s, server=server, client_port=49_200 + start_s % 997, **options)


def plant(duration_s, start_s=0):
    return merged(polls(duration_s, start_s), polls(duration_s, start_s, OTHER_DEVICE))


def stepped(frames, from_s, by_s):
    return [(at_s + by_s if at_s >= from_s else at_s, frame) for at_s, frame in frames]


def with_stray(frames, place, by_s):
    frames = list(frames)
    frames[place] = frames[place][0] + by_s, frames[place][1]
    return frames


def broadcasts(duration_s):
    return [(at_s, udp("10.0.0.9", "10.0.0.255", 137, 137, b"x")) for at_s in range(0, duration_s, 20)]


def kinds(incidents):
    return [incident.kind for incident in incidents]


def listened_s(baseline):
    return round(baseline.census.listened_us / SECOND_US)


JUMPS = {
    "forward": lambda frames: stepped(frames, 20, HOUR_S),
    "far forward": lambda frames: stepped(frames, 20, YEAR_S),
    "back": lambda frames: stepped(frames, 20, -HOUR_S),
    "stray ahead": lambda frames: with_stray(frames, 80, YEAR_S),
    "stray just ahead": lambda frames: with_stray(frames, 80, 300),
    "stray behind": lambda frames: with_stray(frames, 80, -YEAR_S),
    "stray first": lambda frames: with_stray(frames, 0, YEAR_S),
    "stray last": lambda frames: with_stray(frames, -1, YEAR_S),
}
ONE_STOPS = merged(polls(60), polls(200, server=OTHER_DEVICE))


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return coilwarden.learn(saved(tmp_path_factory.mktemp("plant"), plant(200)))


@pytest.mark.parametrize("jump", JUMPS)
def test_a_jump_is_a_note_and_no_silence(jump, baseline, tmp_path):
    detection = coilwarden.detect(saved(tmp_path, JUMPS[jump](plant(200))), baseline)
    assert kinds(detection.incidents) == ["clock-step"]
    assert detection.alerts == []


@pytest.mark.parametrize("jump", JUMPS)
def test_silence_is_still_found_after_a_jump(jump, baseline, tmp_path):
    assert kinds(coilwarden.detect(saved(tmp_path, JUMPS[jump](ONE_STOPS)), baseline).alerts) == ["silence"]


@pytest.mark.parametrize("jump", JUMPS)
def test_a_jump_is_not_learned(jump, tmp_path):
    learned = coilwarden.learn(saved(tmp_path, JUMPS[jump](plant(200))))
    assert listened_s(learned) == pytest.approx(199, abs=1)
    assert kinds(coilwarden.detect(saved(tmp_path, ONE_STOPS), learned).alerts) == ["silence"]
    if "stray" in jump:
        assert learned.learning.last_us - learned.learning.first_us < 201 * SECOND_US


def test_an_outage_is_no_step_of_the_clock(baseline, tmp_path):
    for outage_s in (2400, 4 * HOUR_S):
        detection = coilwarden.detect(saved(tmp_path, plant(30) + plant(30, outage_s)), baseline)
        assert kinds(detection.incidents) == ["all-silent"]
        assert [gap.cause for gap in detection.coverage.gaps] == ["pause"]


def test_each_event_of_an_outage_names_its_device(baseline, tmp_path):
    (incident,) = coilwarden.detect(saved(tmp_path, plant(30) + plant(30, 2400)), baseline).incidents
    assert {event.values for event in incident.events} == {
        f"nothing to or from {device}" for device in (DEVICE, OTHER_DEVICE)
    }


@pytest.mark.parametrize("background", [[], broadcasts(4400)], ids=["dead", "broadcasts only"])
def test_an_outage_while_learning_is_not_the_plants_pause(background, tmp_path):
    learned = coilwarden.learn(saved(tmp_path, merged(plant(400), plant(400, 4000), background)))
    assert kinds(coilwarden.detect(saved(tmp_path, ONE_STOPS), learned).alerts) == ["silence"]


def test_slow_polling_is_listened_to_and_is_no_silence(tmp_path):
    path = saved(tmp_path, polls(6 * HOUR_S, every_s=300))
    learned = coilwarden.learn(path)
    assert listened_s(learned) > 5.5 * HOUR_S
    assert coilwarden.detect(path, learned).incidents == []


def test_an_excluded_window_is_not_listened_to(tmp_path):
    start_s = samples.START_US // SECOND_US
    learned = coilwarden.learn(saved(tmp_path, plant(200)), exclude=f"{start_s + 50}/{start_s + 150}")
    assert listened_s(learned) == pytest.approx(100, abs=3)


def test_severity_goes_by_the_time_that_its_device_was_watched(tmp_path):
    learned = coilwarden.learn(saved(tmp_path, merged(polls(2000, every_s=10), polls(100, 1900, OTHER_DEVICE))))

    def severities(device):
        write = conversation([(True, samples.write_register(7, 1))], client=MASTER, server=device)
        return [incident.severity for incident in coilwarden.detect(saved(tmp_path, at(0, write)), learned).incidents]

    assert severities(DEVICE) == ["medium"]
    assert severities(OTHER_DEVICE) == ["low"]
    assert any(f"Too little traffic of {OTHER_DEVICE} (99 s)" in line for line in coilwarden.info(learned)["cautions"])


@pytest.mark.parametrize("jump", ["forward", "back", "stray ahead"])
def test_a_sensor_alerts_rightly_after_a_jump(jump, baseline, tmp_path):
    rogue = at(150, conversation([(True, samples.write_register(7, 1))], client=samples.STRANGER, server=OTHER_DEVICE))
    with saved(tmp_path, JUMPS[jump](merged(ONE_STOPS, rogue))).open("rb") as stream:
        coilwarden.watch(model=baseline, stream=stream, alerts=tmp_path / "alerts.txt", format="text")
    sent = (tmp_path / "alerts.txt").read_text()
    assert f"stopped polling {DEVICE}" in sent
    assert f"{samples.STRANGER}, never a master before" in sent
    assert "All industrial traffic stopped" not in sent


def live_gaps(frames, waits):
    """Fed a packet at a time. With `waits`, the wall clock has reached each packet's time before it comes."""
    tap, gaps = Tap(for_checks=True), []
    tap.clock.is_live = True
    list(tap.feed(pcap.file_header()))
    for at_s, frame in frames:
        if waits:
            list(tap.advance(samples.START_US + round(at_s * SECOND_US)))
        batches = tap.feed(capture([(at_s, frame)])[24:])
        gaps += [batch.gap.cause for batch in batches if isinstance(batch, Traffic) and batch.gap]
    return gaps


def test_on_an_interface_the_wall_clock_tells_a_step_from_a_pause():
    frames = stepped(polls(30), 20, 600)
    assert live_gaps(frames, waits=False) == ["clock step"]
    assert live_gaps(frames, waits=True) == ["pause"]


def test_a_stray_that_comes_alone_is_two_steps():
    assert live_gaps(with_stray(polls(30), 20, YEAR_S), waits=False) == ["clock step", "clock step"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "watched"), [("day.pcap.gz", "24 h"), ("polling.pcap", "2.9 min")])
def test_the_time_in_real_captures(name, watched, data):
    assert coilwarden.info(data / "attacks/qut_dnp3/normal" / name)["watched for"] == watched
