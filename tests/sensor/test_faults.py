"""A sensor whose clock is set, whose capture or store fails, and that restarts."""

import gzip
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from conftest import ROOT
from live import stop_command
from rig import DAY_S, Rig
from samples import DEVICE, MASTER, START_US, STRANGER, at, merged, polling, saved, udp

import coilwarden
from coilwarden.assets.inventory import Inventory
from coilwarden.dashboard import period_report
from coilwarden.sensor import writer
from coilwarden.sensor.database import sensor_lock
from coilwarden.sensor.history import ACKNOWLEDGED
from coilwarden.sensor.store import Store

YEAR_S = 365 * DAY_S
CHATTER = udp(MASTER, "10.0.0.255", 137, 137, b"x")


def stop(rig, source=STRANGER):
    rig.play(at(rig.clocks.now_s + 1, stop_command(source, 2000 + round(rig.clocks.now_s) % 60_000)))


def stored(rig, text=""):
    return rig.store.search(text=text)[1]


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


@pytest.mark.parametrize(("step_s", "words"), [(2 * YEAR_S, "forward by 730 days"), (-3600, "back by 60 min")])
def test_a_step_of_the_systems_clock_is_one_incident(step_s, words, tmp_path):
    rig = Rig(tmp_path)
    rig.play(polling(5, lambda _: [1]))
    rig.clocks.offset_s = step_s
    rig.play(polling(5, lambda _: [1], 5, client_port=3000))
    (alert,) = rig.news()
    assert f"The sensor's own clock stepped {words}" in [event.sentence for event in alert.events]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_that_is_ahead_removes_nothing(restarts, tmp_path):
    rig = Rig(tmp_path)
    stop(rig)
    (alert,) = rig.news()
    rig.store.move({alert.id: None}, ACKNOWLEDGED, "a test")
    if restarts:
        rig.stop()
    rig.clocks.offset_s = 2 * YEAR_S
    if restarts:
        rig.start()
    rig.wait(130)
    assert rig.store.has(alert.id)


def test_retention_spares_only_what_is_grave_and_open(tmp_path):
    rig = Rig(tmp_path, keep_s=3600)
    stop(rig, "10.0.3.1")
    stop(rig, "10.0.3.2")
    handled, waiting = rig.news()
    rig.store.move({handled.id: None}, ACKNOWLEDGED, "a test")
    rig.wait(3000)
    assert rig.store.has(handled.id)
    rig.wait(1000)
    assert not rig.store.has(handled.id)
    assert rig.store.has(waiting.id)


def test_capture_is_started_again(tmp_path):
    rig = Rig(tmp_path)
    rig.play(polling(5, lambda _: [1]))
    rig.capture.data = b"half a packet"
    rig.wait(0.1, 1)
    rig.capture.is_running = rig.capture.can_start = False
    (begun,) = rig.news()
    assert (begun.kind, begun.seen) == ("capture-stopped", "tcpdump ended with status -9")
    assert rig.sensor.health.capture_trouble == "That device is not up"
    rig.capture.can_start = True
    (ended,) = rig.news()
    assert "was started again after" in ended.sentence
    stop(rig)
    assert rig.kinds() == ["stop"]


def test_a_locked_store_holds_up_no_alert_and_catches_up(tmp_path):
    rig = Rig(tmp_path)
    rig.wait()
    with locked(rig.path):
        stop(rig)
        assert sorted(rig.kinds()) == ["stop", "store-failing"]
        assert stored(rig) == 0
    (ended,) = rig.news()
    assert "has caught up" in ended.sentence
    ((row,), _) = rig.store.search(text="to stop")
    assert rig.store.evidence(row.id)


def test_a_receiver_that_was_away_too_gets_each_alert_once(tmp_path):
    rig = Rig(tmp_path, receivers=2)
    rig.receivers[1].room = 0
    stop(rig, "10.0.3.1")
    rig.wait()
    with locked(rig.path):
        stop(rig, "10.0.3.2")
        rig.wait()
    rig.wait()
    rig.stop()
    rig.receivers[1].room = None
    rig.start()
    rig.wait()
    assert rig.receivers[1].alerts == rig.receivers[0].alerts


def test_what_waits_for_the_store_gives_way_by_severity(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_WAITING", 2)
    rig = Rig(tmp_path)
    with locked(rig.path):
        stop(rig, "10.0.3.1")
        stop(rig, "10.0.3.2")
        rig.wait(8, 8)
    assert "limit-reached" in rig.kinds()
    assert stored(rig, "to stop") == 2


def test_the_last_alert_says_that_it_stopped_and_the_next_how_long(tmp_path):
    rig = Rig(tmp_path)
    for _ in range(2):
        stop(rig)
        rig.stop()
        assert rig.receivers[0].alerts[-1].kind == "sensor-stopped"
        rig.wait(1200)
        rig.start()
        assert rig.news()[-1].sentence == "The sensor has restarted, and was blind for 20 min: it had been stopped"


def test_after_a_kill_it_is_graver_whatever_the_clock_says(tmp_path):
    rig = Rig(tmp_path)
    rig.wait()
    rig.kill()
    rig.wait(1200)
    rig.clocks.offset_s = -YEAR_S
    rig.start()
    restarted, stepped = rig.news()
    assert (restarted.severity, restarted.seen) == ("high", "none for 20 min")
    assert stepped.kind == "clock-step"


@pytest.mark.parametrize(("ran_s", "kinds"), [(10, []), (100, ["sensor-stopped"])])
def test_only_a_live_stream_tells_of_its_end(ran_s, kinds, tmp_path):
    rig = Rig(tmp_path, is_interface=False)
    rig.play(polling(ran_s, lambda _: [1]))
    rig.stop()
    assert rig.kinds() == kinds


def test_the_inventory_outlasts_a_restart(tmp_path):
    rig = Rig(tmp_path)
    stop(rig)
    rig.play(polling(5, lambda _: [1], 2))
    rig.stop()
    before = rig.store.fact("inventory", Inventory)
    rig.start()
    rig.play(polling(5, lambda _: [1], 100))
    rig.stop()
    after = rig.store.fact("inventory", Inventory)
    assert sorted(each.address for each in after.devices) == sorted(each.address for each in before.devices)
    assert [each.requests for each in after.permissions] == [10]


def test_a_report_tells_what_earlier_runs_watched(tmp_path):
    rig = Rig(tmp_path)
    for start_s in (0, 600):
        rig.play(polling(5, lambda _: [1], start_s))
        rig.stop()
        rig.start()
    rig.wait()
    page = period_report._report(rig.store, START_US, START_US + 3600 * 10**6)
    assert "The sensor watched from 2026-01-01 00:00:00 to 2026-01-01 00:00:04 UTC" in page
    assert "last run in this period, from 2026-01-01 00:10:00" in page


def test_a_clean_stop_leaves_one_whole_file(tmp_path):
    with saved(tmp_path, stop_command(STRANGER)).open("rb") as stream:
        coilwarden.watch(stream=stream, store=tmp_path / "store.db", listen="127.0.0.1:0")
    assert not (tmp_path / "store.db-wal").exists()
    assert Store(shutil.copy(tmp_path / "store.db", tmp_path / "copy.db")).search()[1] == 1


@pytest.mark.slow
def test_a_short_soak():
    done = subprocess.run([sys.executable, ROOT / "tests" / "soak.py", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("is_killed", [False, True])
def test_what_a_failing_store_never_got_is_stored_and_sent_after_the_next_start(is_killed, tmp_path):
    rig = Rig(tmp_path)
    rig.receivers[0].room = 0
    rig.wait()
    with locked(rig.path):
        stop(rig)
        rig.wait(8, 8)
        rig.kill() if is_killed else rig.stop()
    rig.receivers[0].room = None
    rig.start()
    assert rig.kinds().count("stop") == 1
    ((row,), _) = rig.store.search(text=STRANGER)
    assert rig.store.evidence(row.id)
    rig.stop()
    assert not list(tmp_path.glob("*-reserve"))


def ended_kinds(rig):
    return [alert.kind for alert in rig.news() if alert.ended]


@pytest.mark.parametrize("down_s", [100, DAY_S])
@pytest.mark.parametrize("others", [[], ["10.0.0.3"]])
def test_a_silence_that_ends_while_the_sensor_is_down_gets_its_end(others, down_s, tmp_path):
    def polls(servers, length_s, start_s):
        port = 3000 + round(start_s) % 1000
        return merged(
            *(polling(length_s, lambda _: [1], start_s, 2, client_port=port, server=each) for each in servers)
        )

    coilwarden.learn(saved(tmp_path, polls([DEVICE, *others], 120, 0)), tmp_path / "plant.model")
    rig = Rig(tmp_path)
    rig.play(polls([DEVICE, *others], 10, 0))
    rig.play(merged(polls(others, 100, 10), *(at(time_s, [CHATTER]) for time_s in range(10, 110, 10))))
    (begun,) = rig.news()
    rig.stop()
    rig.wait(down_s)
    rig.start()
    rig.play(at(rig.clocks.now_s, [CHATTER]))
    assert ended_kinds(rig) == []
    rig.play(polls([DEVICE, *others], 10, rig.clocks.now_s))
    (ended,) = rig.news()
    assert ended.id == begun.id
    assert ended.ended_us > begun.last_us + down_s * 10**6


def test_a_silent_tap_gets_its_end_after_a_restart(tmp_path):
    rig = Rig(tmp_path)
    rig.play(at(0, [CHATTER]))
    rig.wait(100)
    rig.stop()
    rig.wait(1100)
    rig.start()
    rig.play(at(rig.clocks.now_s, [CHATTER]))
    (ended,) = [alert for alert in rig.news() if alert.ended]
    assert ended.sentence.startswith("The sensor saw no packets for 20 min")


def test_a_store_is_not_upgraded_under_the_sensor_that_writes_it(tmp_path):
    path = Path(shutil.copy(ROOT / "tests" / "released" / "1-store.db", tmp_path))
    with sensor_lock(path), pytest.raises(coilwarden.InputError, match="Stop that sensor first"):
        Store(path)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
    with closing(Store(path)) as store:
        assert store.search()[0]


def test_a_store_of_schema_2_goes_on(tmp_path):
    """A stop command was in it, and was going on."""
    (tmp_path / "store.db").write_bytes(gzip.decompress(Path(__file__).with_name("schema-2.db.gz").read_bytes()))
    rig = Rig(tmp_path)
    assert stored(rig, "10.0.0.0/25 stop") == 1
    rig.wait(10)
    stop(rig)
    assert "stop" not in rig.kinds()
    assert [row.count for row in rig.store.search(text=STRANGER)[0]] == [2]
