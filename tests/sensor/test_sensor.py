"""`watch` on a stream: alerts, learning, reloading, the store and delivery."""

import re
import resource
import signal
import socket
import sqlite3
import ssl
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import pytest
import samples
from conftest import program, run
from live import PATIENCE_S, eventually, fetch, free_port, running, stop_command, watching
from samples import MASTER, STRANGER, Connection, at, conversation, polling, saved

import coilwarden
from coilwarden import InputError
from coilwarden.sensor import store as store_module
from coilwarden.sensor.feed import Feed
from coilwarden.sensor.store import Store, Update
from coilwarden.simulator.capture import simulate_frames, write_capture

WRITE = [(True, samples.write_register(1, 1))]


def watched(path, folder, *models, **options):
    with path.open("rb") as stream:
        coilwarden.watch(None, *models, stream=stream, store=folder / "store.db", **options)
    store = Store(folder / "store.db")
    return [store.incident(row.id)[0] for row in store.search()[0]]


def comparable(incidents):
    def plain(each):
        events = [replace(event, frames=[], file=None) for event in each.events]
        return replace(each, frames=[], file=None, wireshark_filter=None, plot=None, revision=1, events=events)

    return {each.id: plain(each) for each in incidents}


@pytest.mark.slow
def test_the_same_packets_give_the_same_incidents(simulated, tmp_path):
    options = simulated / "attacks.pcap", simulated / "plant.model"
    live = watched(options[0], tmp_path, options[1], alerts=tmp_path / "alerts.log")
    assert comparable(live) == comparable(coilwarden.detect(*options).incidents)
    assert {line[-13:-1] for line in (tmp_path / "alerts.log").read_text().splitlines()} >= {each.id for each in live}
    assert any(each.plot for each in live)


@pytest.mark.slow
def test_a_verdict_with_look_ahead_updates_its_incident(tmp_path):
    for seed in (0, 1):
        write_capture(
            simulate_frames(3000, seed, attack_every_s=70), tmp_path / f"{seed}.pcap", tmp_path / f"{seed}.csv"
        )
    model = coilwarden.train(tmp_path / "0.pcap", labels=tmp_path / "0.csv", detector="hybrid,rounds=6")
    assert model.scorer.look_ahead() != "none"
    live = watched(tmp_path / "1.pcap", tmp_path, model, alerts=tmp_path / "alerts.log")
    assert any(each.kind == "verdict" and each.count > 1 for each in live)
    assert comparable(live) == comparable(coilwarden.detect(tmp_path / "1.pcap", model).incidents)
    lines = (tmp_path / "alerts.log").read_text().splitlines()
    assert {line.rpartition("[")[2][:12] for line in lines} == {each.id for each in live if each.is_alert}
    assert len(set(lines)) == len(lines)


def test_a_write_on_a_connection_that_never_closes_is_one_alert_with_its_packets(tmp_path):
    coilwarden.learn(saved(tmp_path, polling(30, lambda _: [1])), tmp_path / "plant.model")
    rogue = Connection(STRANGER, samples.DEVICE, 502)
    with watching(tmp_path, "-m", "plant.model", "--store", "store.db") as sensor:
        sensor.send([*rogue.open(), rogue.segment(*WRITE[0])])
        assert eventually(lambda: sensor.kinds) == ["new-command"]
        sensor.send([rogue.segment(False, WRITE[0][1]), rogue.segment(*WRITE[0])])
        assert (sensor.end(), sensor.kinds) == (0, ["new-command"])
    store = Store(tmp_path / "store.db")
    ((row,), _) = store.search()
    evidence = coilwarden.extract(saved(tmp_path, store.evidence(row.id)))
    assert (row.count, evidence.packets, evidence.messages["kind"].to_list()) == (
        2,
        6,
        ["request", "response", "request"],
    )


def test_learning_resumes_ends_and_is_never_redone(tmp_path):
    arguments, model = ("--learn-for", "2m", "-m", "plant.model"), tmp_path / "plant.model"
    with watching(tmp_path, *arguments) as sensor:
        sensor.send(polling(70, lambda _: [1]) + at(70, stop_command("10.0.0.9")))
        assert eventually(lambda: sensor.kinds) == ["stop"]
    assert (sensor.process.returncode, coilwarden.load_model(model).learning.finished) == (0, False)
    with watching(tmp_path, *arguments) as sensor:
        sensor.send(polling(55, lambda _: [2], 5000) + at(5055, conversation(WRITE, client=STRANGER)))
        assert (eventually(lambda: sensor.kinds), "Detecting from now on" in sensor.said) == (["new-command"], True)
    finished, points = model.read_bytes(), coilwarden.info(model)["points"]
    assert points.select("seen_low", "seen_high").rows() == [(1, 2)]
    with watching(tmp_path, *arguments) as sensor:
        sensor.send(at(9000, conversation(WRITE, client=STRANGER)))
        assert eventually(lambda: sensor.kinds) == ["new-command"]
    assert model.read_bytes() == finished


def test_sighup_reloads_and_keeps_the_old_if_the_new_is_bad(tmp_path):
    (allow := tmp_path / "allow.toml").write_text("")
    with watching(tmp_path, "--allow", allow) as sensor:
        for text, answer in (
            (f'[[allow]]\nsource = "{STRANGER}"\noperation = "stop"\nreason = "works"', "Reloaded"),
            ("[[oops", "Reloading failed"),
        ):
            allow.write_text(text)
            sensor.process.send_signal(signal.SIGHUP)
            sensor.send(conversation(WRITE))
            eventually(lambda answer=answer: answer in sensor.said)
        sensor.send(stop_command(STRANGER) + stop_command(MASTER))
        assert (sensor.end(), [alert["src_ip"] for alert in sensor.alerts]) == (0, [MASTER])
    assert all(part in sensor.said for part in ("Read 16 packets", "works: 1"))


def test_a_silent_tap_and_a_test_alert(tmp_path):
    with watching(tmp_path, "--silence", "1s", "--listen", "127.0.0.1:0") as sensor:
        assert eventually(lambda: sensor.kinds) == ["tap-silent"]
        eventually(lambda: fetch(sensor.url + "healthz")[0] == 503)
        sensor.process.send_signal(signal.SIGUSR1)
        eventually(lambda: "test" in sensor.kinds)
        eventually(lambda: sensor.send(conversation(WRITE)) or fetch(sensor.url + "healthz")[0] == 200)
        assert eventually(lambda: "(ended " in str(sensor.alerts[-1]["alert"]["metadata"]["events"]))


def test_drops_are_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(Feed, "must_shed", True)
    monkeypatch.setattr(Feed, "dropped", 7)
    (incident,) = watched(saved(tmp_path, stop_command(STRANGER)), tmp_path)
    assert [incident.sentence, *incident.also] == [
        "7 packets went unchecked, dropped by the kernel",
        "4 packets went unchecked, dropped by the sensor, which fell behind",
    ]


def test_the_alerts_file_survives_rotation_and_sigterm_flushes(tmp_path):
    with watching(tmp_path, "--alerts", "alerts.log") as sensor:
        sensor.send(stop_command(STRANGER))
        eventually((tmp_path / "alerts.log").read_text)
        (tmp_path / "alerts.log").rename(tmp_path / "alerts.log.1")
        sensor.send(stop_command(MASTER))
    assert sensor.process.returncode == 0
    assert [
        re.findall('src_ip":"([^"]+)', (tmp_path / name).read_text()) for name in ("alerts.log.1", "alerts.log")
    ] == [[STRANGER], [MASTER]]


def test_after_kill_9_the_store_has_every_alert_that_was_sent(tmp_path):
    with watching(tmp_path, "--store", "store.db") as sensor:
        for host in range(40):
            sensor.send(stop_command(f"10.0.3.{host}"))
            if host == 20:  # so that it is killed with more to store and to send
                eventually(lambda: sensor.alerts)
        sensor.process.kill()
    with sqlite3.connect(tmp_path / "store.db") as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    stored = {row.id for row in Store(tmp_path / "store.db").search()[0]}
    assert {alert["alert"]["metadata"]["incident_id"][0] for alert in sensor.alerts} <= stored


def test_a_full_disk_is_an_incident_and_the_store_catches_up(tmp_path):
    with watching(tmp_path, "--store", "store.db") as sensor:
        _, usual = resource.prlimit(sensor.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(sensor.process.pid, resource.RLIMIT_FSIZE, (8192, usual))  # its standard output has room
        eventually(lambda: sensor.kinds == ["store-failing"])
        sensor.send(stop_command(STRANGER))
        eventually(lambda: "stop" in sensor.kinds)
        resource.prlimit(sensor.process.pid, resource.RLIMIT_FSIZE, (usual, usual))
        assert sensor.end() == 0
    assert "the disk is full" in sensor.said
    assert Store(tmp_path / "store.db").search(text="to stop")[1] == 1


def test_a_sensor_starts_on_a_disk_that_is_already_full(tmp_path):
    Store(tmp_path / "store.db", create=True).close()
    with watching(tmp_path, "--store", "store.db", prefix=[program("prlimit"), "--fsize=8192:unlimited"]) as sensor:
        sensor.send(stop_command(STRANGER))
        eventually(lambda: sorted(sensor.kinds) == ["stop", "store-failing"])
        resource.prlimit(sensor.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        assert sensor.end() == 0
    assert Store(tmp_path / "store.db").search(text="to stop")[1] == 1


class Receiver:
    """A syslog server on loopback."""

    def __init__(self, scheme, port, context=None):
        self.data, self._context, self._scheme = b"", context, scheme
        self._sockets = [socket.socket(type=socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM)]
        self._sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._sockets[0].bind(("127.0.0.1", port))
        self._closing, self._thread = False, threading.Thread(target=self._serve)

    def _wait(self, source, take):
        source.settimeout(0.05)
        while not self._closing:
            try:
                return take()
            except TimeoutError:
                continue
        return None

    def _serve(self):
        source = self._sockets[0]
        if self._scheme != "udp":
            source.listen()
            if not (accepted := self._wait(source, source.accept)):
                return
            source = self._context.wrap_socket(accepted[0], True) if self._context else accepted[0]
            self._sockets.append(source)
        while data := self._wait(source, lambda: source.recv(65_536)):
            self.data += data + b"\n" if self._scheme == "udp" else data

    def messages(self, kind):
        found, rest = [], self.data
        if self._scheme != "tls":
            found, rest = rest.decode().split("\n")[:-1], b""
        while rest:
            length, rest = rest.split(b" ", 1)
            found, rest = [*found, rest[: int(length)].decode()], rest[int(length) :]
        return [message for message in found if message.split()[5] == kind]

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing = True
        self._thread.join()
        for each in self._sockets:
            each.close()


@pytest.mark.parametrize("scheme", ["udp", "tcp", "tls"])
def test_a_receiver_that_was_down_gets_what_it_missed(scheme, tmp_path):
    port, context = free_port(), None
    if scheme == "tls":
        subject = [
            "-subj",
            "/CN=siem",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-keyout",
            "key.pem",
            "-out",
            "cert.pem",
        ]
        subprocess.run(
            [program("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", *subject],
            cwd=tmp_path,
            check=True,
            capture_output=True,
        )
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(
            tmp_path / "cert.pem", tmp_path / "key.pem"
        )
    arguments = (
        "--syslog",
        f"{scheme}://127.0.0.1:{port}" + "?ca=cert.pem" * bool(context),
        "--store",
        "store.db",
        "--heartbeat",
        "0.3s",
    )
    with watching(tmp_path, *arguments) as sensor:
        with Receiver(scheme, port, context) as receiver:
            sensor.send(stop_command("10.0.3.1"))
            (first,) = eventually(lambda: receiver.messages("alert"))
            eventually(lambda: receiver.data.rindex(b" alert ") < receiver.data.rfind(b" heartbeat "))
        assert re.fullmatch(r"<130>1 \d{4}-\d\d-\d\dT[\d:.]{15}Z \S+ coilwarden \d+ alert - \{.*10\.0\.3\.1.*\}", first)
        sensor.send(stop_command("10.0.3.2"))
        eventually(lambda: len(sensor.alerts) == 2 and "Cannot deliver" in sensor.said)
    assert "has not got 1 alert" in sensor.said
    with watching(tmp_path, *arguments) as sensor, Receiver(scheme, port, context) as receiver:
        (missed,) = eventually(lambda: receiver.messages("alert"))
    assert ("10.0.3.2" in missed, sensor.alerts) == (True, [])


def test_retention_and_the_schema_version(tmp_path, monkeypatch):
    (incident,) = coilwarden.detect(saved(tmp_path, stop_command(STRANGER))).incidents
    store = Store(tmp_path / "store.db", create=True)
    store.put(
        Update(
            replace(incident, id=str(number), severity="low" if number == 3 else "medium"),
            evidence={incident.lead: b"packets"},
        )
        for number in range(5)
    )
    monkeypatch.setattr(store_module, "MAX_INCIDENTS", 3)
    assert (store.prune(1000), sorted(row.id for row in store.search()[0]), store.evidence("3")) == (
        (0, 2, 0),
        ["1", "2", "4"],
        None,
    )
    assert (store.prune(-1)[0], (tmp_path / "store.db").stat().st_mode & 0o007) == (3, 0)
    with sqlite3.connect(tmp_path / "store.db") as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="Upgrade coilwarden"):
        Store(tmp_path / "store.db")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("watch", "Give an interface"),
        ("watch - --store notes.txt", "not a coilwarden store"),
        ("watch - --syslog http://localhost", "write it like udp://"),
        ("watch - --learn-for soon", "not a duration"),
        ("watch - --listen 0.0.0.0:0", "needs a token"),
        ("watch -", "not a pcap"),
        ("dashboard nowhere.db", "does not exist"),
    ],
)
def test_bad_usage(arguments, message, tmp_path):
    (tmp_path / "notes.txt").write_text("Some notes that must stay as they are. " * 40)
    done = run(*arguments.split(), cwd=tmp_path, stdin=b"this is no capture, but some text")
    assert (done.returncode, message in done.stderr.splitlines()[-1]) == (2, True)
    assert (tmp_path / "notes.txt").read_text().startswith("Some notes")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "apt install tcpdump"),
        (
            'echo "tcpdump: lo: You don\'t have permission to capture on that device" >&2; exit 1',
            "sudo setcap cap_net_raw=eip ",
        ),
    ],
)
def test_a_missing_program_or_permission_gets_the_fix(script, message, tmp_path, monkeypatch):
    if script:
        (tmp_path / "tcpdump").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "tcpdump").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=message):
        coilwarden.watch("lo", store=tmp_path / "store.db")


def test_ctrl_c_ends_detect_on_an_idle_pipe(tmp_path):
    with running(tmp_path, "detect", "-", ready="") as detecting:
        detecting.process.stdin.write(samples.capture(polling(1000, lambda _: [1])))  # more than a pipe holds
        state = Path(f"/proc/{detecting.process.pid}/stat")
        eventually(lambda: state.read_text().split()[2] == "S")
        detecting.process.send_signal(signal.SIGINT)
        assert detecting.process.wait(PATIENCE_S) == 130
