"""What a sensor sends and stores as events come, people acknowledge, and it restarts. Its clock is the test's."""

import gzip
import json
import random
import shutil

import pytest
import samples
from conftest import ROOT
from samples import DEVICE, MASTER, START_US, STRANGER, at, conversation, modbus, polling, saved

import coilwarden
from coilwarden.assets.tags import Tags
from coilwarden.captures.reading import FrameIndex
from coilwarden.engine.check_set import CheckSet
from coilwarden.engine.monitor import Monitor
from coilwarden.incidents.formats import FORMATS, alert_lines
from coilwarden.sensor import publisher, recent_packets, store
from coilwarden.sensor.history import ACKNOWLEDGED, OPEN
from coilwarden.sensor.publisher import Publisher
from coilwarden.sensor.store import Store
from coilwarden.sensor.writer import StoreWriter
from coilwarden.traffic.records import Traffic
from coilwarden.wire import pcap

WRITE = samples.write_register(1, 1)
COMMANDS = {"stop": (samples.S7_STOP, 102), "restart": (modbus("0800010000"), 502), "new-command": (WRITE, 502)}


class Sensor:
    def __init__(self, folder, models=(), tags=None):
        self._folder, self._models, self._tags = folder, [("plant", model) for model in models], Tags.read(tags)
        self._now_s, self._port = 0.0, 2000
        self.store = None
        self.restart()

    def restart(self):
        if self.store:
            self.publisher.publish(self._now_s, everything=True)
            self.store.close()
        self.store = Store(self._folder / "store.db", create=True)
        self._writer = StoreWriter(self.store)
        self._writer.enrol("test")
        self._monitor = Monitor(CheckSet(self._models, self._tags, None), [], FrameIndex([""], [0]), census_rows=0)
        self.publisher = Publisher(self._monitor.incident_log, self._writer, 1)
        list(self._monitor.tap.feed(pcap.file_header()))

    def see(self, frames):
        for batch in self._monitor.tap.feed(samples.capture(frames)[24:]):
            if isinstance(batch, Traffic):
                self.publisher.evidence.packets.add(batch, self._now_s)
                self._monitor.take(batch)

    def command(self, time_s, kind, source=STRANGER, target=DEVICE):
        payload, port = COMMANDS[kind]
        self._port += 1
        self.see(at(time_s, conversation([(True, payload)], port, source, target, client_port=self._port)))

    def alerts(self, wait_s=2.0):
        """Those that are sent in this much more of its time."""
        for _ in range(round(wait_s / 0.25) + 1):
            self.publisher.publish(self._now_s)
            self._now_s += 0.25
        sent = self._writer.undelivered("test", 10_000)
        if sent:
            self._writer.mark_delivered("test", sent[-1][0])
            self._writer.flush()
        return [alert for _, alert in sent]

    def acknowledge(self):
        for row in self.store.search()[0]:
            self.store.move({row.id: None}, ACKNOWLEDGED, "a test")

    def states(self):
        return [row.state for row in self.store.search(1)[0]]

    def stored(self):
        return [self.store.incident(row.id)[0] for row in self.store.search()[0]]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """Too few polls to miss them."""
    return coilwarden.learn(saved(tmp_path_factory.mktemp("news"), polling(10, lambda _: [1])))


@pytest.fixture
def limited(tmp_path):
    (tmp_path / "tags.csv").write_text(
        f"device,area,address,name,high\n{DEVICE},holding register,100,Temperature,80\n"
        f"{DEVICE},holding register,101,Pressure,1100\n"
    )
    return Sensor(tmp_path, tags=tmp_path / "tags.csv")


def read(sensor, time_s, *values):
    sensor.see(polling(3, lambda _: list(values), time_s, client_port=3000 + time_s))


def test_each_new_target_is_sent_and_reopens(tmp_path):
    sensor = Sensor(tmp_path)
    for number in range(5):
        plc = f"10.0.1.{number}"
        sensor.command(number * 2250, "stop", target=plc)
        (alert,) = sensor.alerts()
        assert (alert.revision, alert.sentence) == (number + 1, f"{STRANGER} told {plc} to stop")
        assert json.loads(FORMATS["eve"](alert))["dest_ip"] == plc
        assert sensor.states() == [OPEN]
        sensor.acknowledge()


def test_more_of_the_same_is_stored_but_is_no_news(tmp_path):
    sensor = Sensor(tmp_path)
    sensor.command(0, "stop")
    sensor.alerts()
    sensor.acknowledge()
    sensor.command(600, "stop")
    assert sensor.alerts(5) == []
    assert sensor.states() == [ACKNOWLEDGED]
    assert sensor.stored()[0].count == 2


def test_a_cause_that_comes_back_is_news(tmp_path):
    sensor = Sensor(tmp_path)
    sensor.command(0, "stop")
    (first,) = sensor.alerts()
    sensor.command(1080, "stop")
    (second,) = sensor.alerts()
    assert (second.id, len(second.events)) == (first.id, 2)


def test_a_burst_of_news_is_one_revision(tmp_path):
    sensor = Sensor(tmp_path)
    sensor.command(0, "stop")
    sensor.alerts(0.25)
    sent = []
    for number in range(4):
        sensor.command(1, "stop", target=f"10.0.1.{number}")
        sent += sensor.alerts(0)
    (alert,) = sent + sensor.alerts()
    assert len(alert.targets) == 5


@pytest.mark.parametrize("form", FORMATS)
def test_another_point_is_news(form, limited):
    read(limited, 0, 81, 1000)
    limited.alerts()
    limited.acknowledge()
    read(limited, 10, 81, 60_000)
    (alert,) = limited.alerts()
    assert "reported 60,000 for Pressure" in alert.sentence
    assert "Temperature" in alert_lines(alert, form)[0]
    assert limited.states() == [OPEN]


@pytest.mark.parametrize(("value", "alerts"), [(85, 0), (1200, 1)])
def test_only_a_much_worse_value_is_news(value, alerts, limited):
    read(limited, 0, 81, 1000)
    limited.alerts()
    read(limited, 10, value, 1000)
    assert len(limited.alerts(5)) == alerts
    assert limited.stored()[0].events[0].worst_value == value


def test_a_value_that_ended_and_came_back_is_news(limited):
    read(limited, 0, 81, 1000)
    limited.alerts()
    limited.acknowledge()
    read(limited, 10, 70, 1000)
    (ended,) = limited.alerts()
    assert ended.ended
    assert limited.states() == [ACKNOWLEDGED]
    read(limited, 20, 81, 1000)
    (again,) = limited.alerts()
    assert again.ended is None
    assert limited.states() == [OPEN]


def test_the_end_of_an_outage_is_sent_and_reopens_nothing(tmp_path):
    sensor = Sensor(tmp_path, [coilwarden.learn(saved(tmp_path, polling(120, lambda _: [1])))])
    sensor.see(polling(10, lambda _: [1]) + at(200, [samples.udp(MASTER, "10.0.0.255", 137, 137, b"x")]))
    (begun,) = sensor.alerts()
    sensor.acknowledge()
    sensor.see(polling(5, lambda _: [1], 2409, client_port=3000))
    (ended,) = sensor.alerts(5)
    assert (ended.id, ended.seen) == (begun.id, "nothing for 40 min")
    assert sensor.states() == [ACKNOWLEDGED]


def test_a_note_after_a_restart_is_a_record_of_its_own(baseline, tmp_path):
    sensor = Sensor(tmp_path, [baseline])
    sensor.command(0, "new-command")
    sensor.alerts()
    (write,) = sensor.stored()
    sensor.restart()
    sensor.see(at(20, [samples.udp(STRANGER, "10.0.0.255", 137, 137, b"x")]))
    sensor.alerts()
    note, still = sensor.stored()
    assert still == write
    assert (note.severity, note.id != write.id) == ("low", True)


def test_a_cause_that_goes_on_across_a_restart_stays_one_incident(baseline, tmp_path):
    sensor = Sensor(tmp_path, [baseline])
    sensor.command(0, "new-command")
    (first,) = sensor.alerts(5)
    packets = sensor.store.evidence(first.id)
    sensor.acknowledge()
    sensor.restart()
    sensor.command(120, "new-command")
    assert sensor.alerts(5) == []
    (incident,) = sensor.stored()
    assert (incident.id, incident.count, incident.first_us) == (first.id, 2, first.first_us)
    assert sensor.store.evidence(first.id) == packets
    sensor.command(130, "new-command", target="10.0.0.3")
    assert [(each.id, each.revision) for each in sensor.alerts() if each.kind == "new-command"] == [(first.id, 2)]


def test_a_value_is_no_news_again_after_a_restart(limited):
    read(limited, 0, 200, 1000)
    limited.alerts()
    limited.restart()
    read(limited, 10, 190, 1000)
    assert limited.alerts(5) == []
    (event,) = limited.stored()[0].events
    assert (event.count, event.worst_value, event.last_value) == (6, 200, 190)


def test_open_incidents_give_way_by_severity(tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "MAX_OPEN_EVENTS", 3)
    sensor = Sensor(tmp_path)
    sensor.command(0, "stop")
    for host in range(4):
        sensor.command(60 + 60 * host, "restart", f"10.0.2.{host}")
    sensor.publisher.keep_within_limits(START_US + 300 * 10**6)
    assert sorted(alert.kind for alert in sensor.alerts()) == ["limit-reached", *["restart"] * 4, "stop"]
    sensor.command(310, "stop")
    assert sensor.alerts(5) == []


def test_a_full_store_and_outbox_give_way_by_severity(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_INCIDENTS", 2)
    sensor = Sensor(tmp_path)
    for host, kind in enumerate(["stop", "restart", "restart", "restart"]):
        sensor.command(60 * host, kind, f"10.0.2.{host}")
        sensor.publisher.publish(0, everything=True)
    assert sensor.store.prune(1000) == (0, 2, 2)
    assert {each.source for each in sensor.stored()} == {"10.0.2.0", "10.0.2.3"}
    assert [each.source for each in sensor.alerts()] == ["10.0.2.0", "10.0.2.3"]


def test_a_released_store_gets_events_and_loses_no_incident_to_a_new_one(tmp_path):
    released = ROOT / "tests" / "released"
    shutil.copy(released / "1-handled.db", tmp_path / "store.db")
    sensor = Sensor(tmp_path, [coilwarden.load_model(released / "2-baseline.model")])
    before = sensor.stored()
    assert [[event.sentence for event in each.events] for each in before] == [[each.sentence] for each in before]
    sensor.store.close()
    watched = saved(tmp_path, gzip.decompress((released / "inputs" / "watched.pcap.gz").read_bytes()))
    with watched.open("rb") as stream:
        coilwarden.watch(
            None,
            released / "2-baseline.model",
            stream=stream,
            store=tmp_path / "store.db",
            alerts=tmp_path / "alerts",
            keep="9999d",
        )
    after = sensor.stored()
    assert len(after) > len(before)
    assert [each for each in before if each not in after] == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_every_command_is_in_an_alert_that_is_sent_after_it(seed, baseline, tmp_path):
    rng = random.Random(seed)
    form = list(FORMATS)[seed % len(FORMATS)]
    sensor = Sensor(tmp_path, [baseline])
    done_s = {}
    unsent = set()
    time_s = 0

    def inject(kind, source, target):
        # The same command again is more of the same, unless it comes after a pause.
        if time_s - done_s.get((source, kind, target), -1000) > 900:
            unsent.add((source, kind, target))
        done_s[source, kind, target] = time_s
        sensor.command(time_s, kind, source, target)

    def read_alerts(wait_s):
        for alert in sensor.alerts(wait_s):
            text = "\n".join(alert_lines(alert, form, 7600))
            for event in alert.events:
                if alert.must_name(event) and event.sentence in text:
                    unsent.discard((event.source, event.kind, event.target))

    for step in range(40):
        time_s += rng.choice((1, 5, 40, 400, 1000, 5000))
        action = rng.choice(("attack", "attack", "attack", "sweep", "burst", "acknowledge", "restart"))
        kind, source, target = rng.choice(list(COMMANDS)), f"10.0.2.{rng.randrange(3)}", f"10.0.1.{rng.randrange(4)}"
        if action == "attack":
            inject(kind, source, target)
        elif action in ("sweep", "burst"):
            for number in range(rng.choice((3, 12, 70))):
                other = f"10.9.{step}.{number}"
                inject(kind, *((source, other) if action == "sweep" else (other, target)))
                read_alerts(0) if rng.random() < 0.1 else None
        elif action == "acknowledge":
            sensor.acknowledge()
        else:
            sensor.restart()
        sensor.publisher.keep_within_limits(START_US + time_s * 10**6)
        read_alerts(rng.choice((0, 2)))
    read_alerts(2)
    assert len(done_s) > 50
    assert unsent == set()


def test_a_command_is_sent_within_a_twentieth_of_a_second(tmp_path):
    sensor = Sensor(tmp_path)
    sensor.command(0, "stop")
    assert not sensor.publisher.publish(0.0)
    assert sensor.publisher.due_s <= 0.05
    assert sensor.publisher.publish(sensor.publisher.due_s)


def test_packets_are_taken_before_a_busy_link_pushes_them_out(tmp_path, monkeypatch):
    monkeypatch.setattr(recent_packets, "MAX_FRAMES", 64)
    sensor = Sensor(tmp_path)
    sensor.command(0, "stop")
    for _ in range(20):
        sensor.see(at(1, [samples.udp(MASTER, "10.0.0.255", 137, 137, b"x")] * 10))
        sensor.publisher.publish(0.0)
    (alert,) = sensor.alerts()
    assert samples.S7_STOP in sensor.store.evidence(alert.id)
