"""Learning in place, and changes to a running baseline."""

import pytest
import samples
from rig import DAY_S, Rig
from samples import DEVICE, MASTER, STRANGER, at, conversation, merged, polling, saved

import coilwarden
from coilwarden.sensor.accepting import acceptable
from coilwarden.sensor.store import DONE, FAILED

WRITE = samples.write_register(1, 1)
READ = samples.read_registers(100, 1)


def poll(rig, length_s, *others, value=1, every_s=10):
    start_s = rig.clocks.now_s + 1
    port = 10_000 + round(start_s) % 50_000
    later = [[(start_s + time_s, frame) for time_s, frame in frames] for frames in others]
    rig.play(merged(polling(length_s, lambda _: [value], start_s, every_s, client_port=port), *later))


def request(rig, source, *payloads):
    turns = [(True, payload) for payload in payloads]
    poll(rig, 20, at(5, conversation(turns, client=source, client_port=2000 + round(rig.clocks.now_s) % 8000)))


def masters(rig):
    return {(each.master, each.operation) for each in coilwarden.info(rig.model)["inventory"].permissions}


def test_a_stray_stamp_does_not_end_learning(tmp_path):
    frames = polling(40, lambda _: [1])
    frames.insert(43, (365 * DAY_S, frames[43][1]))
    with saved(tmp_path, frames).open("rb") as stream:
        health = coilwarden.watch(stream=stream, model=tmp_path / "plant.model", learn_for="14d")
    assert health.learning_left_s == pytest.approx(14 * DAY_S - 40, abs=2)


@pytest.mark.parametrize("passes_broadcasts", [False, True])
def test_a_dead_mirror_uses_up_no_time(passes_broadcasts, tmp_path):
    rig = Rig(tmp_path, 600)
    poll(rig, 100)
    broadcast = samples.udp("10.0.0.7", "10.0.0.255", 137, 137, b"x")
    rig.play([(time_s, broadcast) for time_s in range(100, 1000, 20) if passes_broadcasts])
    rig.step_at(1000)
    poll(rig, 100)
    assert rig.sensor.health.learning_left_s == pytest.approx(420, abs=2)


def test_slow_polling_counts(tmp_path):
    rig = Rig(tmp_path, 3600)
    poll(rig, 5400, every_s=300)
    assert coilwarden.load_model(rig.model).learning.finished


@pytest.mark.parametrize(("payload", "kind"), [(WRITE, "new-command"), (READ, "new-master")])
def test_a_new_master_while_learning_is_an_incident_and_is_not_learned(payload, kind, tmp_path):
    rig = Rig(tmp_path, 1000)
    poll(rig, 500)
    request(rig, STRANGER, *[payload] * 30)
    assert rig.kinds() == [kind]
    poll(rig, 1500)
    assert masters(rig) == {(MASTER, "read")}
    request(rig, STRANGER, payload)
    assert rig.kinds() == [kind]


def test_a_known_readers_first_write_is_an_incident(tmp_path):
    rig = Rig(tmp_path, 1000)
    poll(rig, 500)
    request(rig, MASTER, *[WRITE] * 30)
    assert rig.kinds() == ["new-command"]
    poll(rig, 600)
    assert masters(rig) == {(MASTER, "read")}


def test_a_rare_writer_from_the_first_minutes_is_told_and_not_learned(tmp_path):
    rig = Rig(tmp_path, 2000)
    request(rig, STRANGER, WRITE)
    poll(rig, 500)
    (alert,) = rig.news()
    assert (alert.kind, alert.source, alert.targets) == ("rare-writer", STRANGER, [DEVICE])
    request(rig, STRANGER, WRITE)
    assert rig.kinds() == ["new-command"]


@pytest.mark.parametrize(("writes", "is_learned"), [(1, False), (30, True)])
def test_a_masters_writes_are_learned_unless_they_are_rare(writes, is_learned, tmp_path):
    rig = Rig(tmp_path, 2000)
    request(rig, MASTER, *[WRITE] * writes)
    poll(rig, 2100)
    assert rig.kinds() == []
    assert ((MASTER, "write") in masters(rig)) == is_learned


def test_an_excluded_host_is_not_learned(tmp_path):
    rig = Rig(tmp_path, 300, exclude=[STRANGER])
    request(rig, STRANGER, *[READ] * 30)
    poll(rig, 400)
    assert masters(rig) == {(MASTER, "read")}


def test_the_simulated_plant_raises_nothing_while_it_is_learned(simulated, tmp_path):
    with (simulated / "normal.pcap").open("rb") as stream:
        health = coilwarden.watch(stream=stream, model=tmp_path / "plant.model", learn_for="2d")
    assert health.totals["alerts"] == 0


def test_a_real_plants_pings_and_discovery_raise_nothing_in_brief_learning(captures, tmp_path):
    with (captures / "ordinary" / "modbus_mb2.pcap").open("rb") as stream:
        health = coilwarden.watch(stream=stream, model=tmp_path / "plant.model", learn_for="22s")
    assert health.totals["alerts"] == 0


@pytest.fixture(params=["learned", "learning"])
def rig(request, tmp_path):
    rig = Rig(tmp_path, 400 if request.param == "learned" else 1800)
    poll(rig, 500)
    return rig


def settled(rig, number):
    rig.wait()
    return next(change for change in rig.store.baseline_changes() if change.number == number)


def test_a_change_is_accepted_and_undone_without_a_restart(rig):
    request(rig, STRANGER, READ)
    (alert,) = rig.news()
    accepted = settled(rig, rig.store.ask_to_accept(alert.id))
    assert accepted.state == DONE
    assert f"New device: {STRANGER}" in accepted.outcome
    assert (rig.model.parent / accepted.kept).exists()
    request(rig, STRANGER, READ)
    assert rig.kinds() == []
    assert (STRANGER, "read") in masters(rig)

    assert settled(rig, rig.store.ask_to_go_back(accepted.number)).state == DONE
    request(rig, STRANGER, READ)
    assert rig.kinds() == ["new-master"]
    assert masters(rig) == {(MASTER, "read")}


def test_a_write_beside_an_accepted_read_is_not_accepted(rig):
    request(rig, STRANGER, READ, WRITE)
    (alert,) = rig.news()
    chosen = [event.id for event in acceptable(rig.store, alert.id) if not event.is_command]
    settled(rig, rig.store.ask_to_accept(alert.id, chosen))
    assert masters(rig) == {(MASTER, "read"), (STRANGER, "read")}


def test_an_accepted_write_is_not_withheld_as_rare_when_learning_ends(rig):
    request(rig, STRANGER, WRITE)
    (alert,) = rig.news()
    settled(rig, rig.store.ask_to_accept(alert.id))
    rig.stop()
    rig.start()
    poll(rig, 1500)
    assert (STRANGER, "write") in masters(rig)


def test_a_new_value_is_accepted(tmp_path):
    rig = Rig(tmp_path, 7200)
    poll(rig, 7300)
    poll(rig, 100, value=900)
    (alert,) = rig.news()
    settled(rig, rig.store.ask_to_accept(alert.id))
    poll(rig, 100, value=900)
    assert rig.kinds() == []


def test_a_device_that_was_taken_away_is_accepted(tmp_path):
    rig = Rig(tmp_path, 400)
    poll(rig, 500, polling(500, lambda _: [1], 0, 10, server="10.0.0.3"))
    poll(rig, 200)
    (alert,) = rig.news()
    assert settled(rig, rig.store.ask_to_accept(alert.id)).state == DONE
    poll(rig, 200)
    assert rig.kinds() == []


def test_a_silence_that_spans_a_change_of_the_baseline_still_ends(tmp_path):
    rig = Rig(tmp_path, 400)
    poll(rig, 500, polling(500, lambda _: [1], 0, 10, server="10.0.0.3"))
    request(rig, STRANGER, READ)
    (stranger,) = rig.news()
    poll(rig, 200)
    (silence,) = rig.news()
    settled(rig, rig.store.ask_to_accept(stranger.id))
    poll(rig, 30, polling(30, lambda _: [1], 0, 10, server="10.0.0.3"))
    assert [(alert.id, bool(alert.ended_us)) for alert in rig.news()] == [(silence.id, True)]


def test_a_dangerous_command_cannot_be_accepted(rig):
    poll(rig, 20, at(5, conversation([(True, samples.modbus("0800010000"))])))
    (alert,) = rig.news()
    assert settled(rig, rig.store.ask_to_accept(alert.id)).state == FAILED
