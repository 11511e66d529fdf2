"""Real and awkward receivers, all on loopback: syslog, e-mail and webhooks. Also what SIEMs are given."""

import email
import email.policy
import json
import logging
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.etree import ElementTree

import pytest
from aiosmtpd.controller import Controller
from conftest import ROOT, program
from live import eventually, free_port, stop_command
from samples import STRANGER, saved

import coilwarden
from coilwarden import InputError
from coilwarden.incidents.formats import FORMATS
from coilwarden.sensor import delivery, notify, syslog
from coilwarden.sensor.delivery import Sender
from coilwarden.sensor.notify import digest, notify_sinks
from coilwarden.sensor.store import Store
from coilwarden.sensor.syslog import SyslogSink
from coilwarden.sensor.writer import StoreWriter
from coilwarden.traffic.hits import HIGH, SEVERITIES

SECRET = "hunter2-of-the-plant"
DAEMONS = {
    "rsyslogd": (
        ["-n", "-i", "{folder}/pid", "-f"],
        """global(workDirectory="{folder}") module(load="imtcp") input(type="imtcp" address="127.0.0.1" port="{port}")
        template(name="text" type="string" string="%msg%\\n")
        local0.* action(type="omfile" file="{folder}/received" template="text")""",
    ),
    "syslog-ng": (
        ["-F", "--no-caps", "-R", "{folder}/persist", "-p", "{folder}/pid", "-c", "{folder}/control", "-f"],
        """@version: 3.38
        options {{ use_dns(no); dns_cache(no); }};
        log {{ source {{ {driver}(ip("127.0.0.1") port({port}) transport("tcp") flags(syslog-protocol)); }};
        destination {{ file("{folder}/received" template("$MESSAGE\\n")); }}; }};""",
    ),
}


@pytest.fixture(scope="module")
def alert(tmp_path_factory):
    return coilwarden.detect(saved(tmp_path_factory.mktemp("stop"), stop_command(STRANGER))).incidents[0]


def sender_of(folder, sink, alerts):
    writer = StoreWriter(Store(folder / "store.db", create=True))
    sender = Sender(writer, sink)
    writer.put([], alerts)
    return sender, writer


def numbered(alert, count):
    return [replace(alert, id=f"{number:012x}") for number in range(count)]


def identities(lines):
    return [int(json.loads(line[line.index("{") :])["flow_id"]) for line in lines]


@pytest.mark.parametrize("framing", ["", "?framing=octets"])
@pytest.mark.parametrize("daemon", DAEMONS)
def test_real_syslog_daemons_read_it(daemon, framing, alert, tmp_path):
    options, configuration = DAEMONS[daemon]
    facts = {"folder": tmp_path, "port": free_port(), "driver": "syslog" if framing else "network"}
    (tmp_path / "conf").write_text(configuration.format(**facts) + "\n")
    (tmp_path / "received").touch()
    sink = SyslogSink(f"tcp://127.0.0.1:{facts['port']}{framing}", "eve")
    sender, writer = sender_of(tmp_path, sink, numbered(alert, 3))
    with subprocess.Popen([program(daemon), *(each.format(**facts) for each in options), tmp_path / "conf"]) as process:
        try:
            eventually(lambda: sender.deliver() or not writer.owed(sink.name) or process.poll() is not None)
            eventually(lambda: (tmp_path / "received").read_text().count("\n") == 3 or process.poll() is not None)
        finally:
            sink.close()
            process.terminate()
    assert identities((tmp_path / "received").read_text().splitlines()) == [0, 1, 2]


def test_a_slow_reader_of_lines_gets_each_alert_once(alert, tmp_path, monkeypatch):
    """It pauses for longer than any of the sender's own limits."""
    monkeypatch.setattr(syslog, "CONNECT_S", 0.3)
    monkeypatch.setattr(delivery, "STALLED_S", 0.6)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        sink = SyslogSink(f"tcp://127.0.0.1:{server.getsockname()[1]}", "eve")
        sender, _ = sender_of(tmp_path, sink, numbered(alert, 250))
        sender.finish()
        sender.start(300, dict)
        with server.accept()[0] as connection, connection.makefile() as lines:
            eventually(lambda: "is not taking its alerts" in sender.trouble)
            assert identities(lines) == list(range(250))
    assert sender.errors == 0


class Mailbox:
    def __init__(self):
        self.messages = []

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def webhook(statuses):
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(statuses.pop(0) if statuses else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"json://user:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}", posts
        finally:
            server.shutdown()


def test_a_burst_is_one_mail(tmp_path):
    mailbox = Mailbox()
    server = Controller(mailbox, "127.0.0.1", free_port(), ready_timeout=60)
    url = f"mailto://127.0.0.1:{server.port}?from=sensor@plant.example&to=ops@plant.example"
    (tmp_path / "urls").write_text(f"# The control room\n\n{url}\n")
    burst = [frame for host in range(3) for frame in stop_command(f"10.0.3.{host}")]
    server.start()
    try:
        with saved(tmp_path, burst).open("rb") as stream:
            coilwarden.watch(stream=stream, notify_file=tmp_path / "urls")
    finally:
        server.stop()
    (mail,) = mailbox.messages
    assert re.fullmatch("coilwarden on .*: CRITICAL .* to stop, and 2 more alerts", mail["Subject"])
    assert set(re.findall(r"10\.0\.3\.(\d) told", mail.get_body(("plain", "html")).get_content())) == {"0", "1", "2"}


def test_a_webhook_is_tried_again_and_its_secrets_are_told_nowhere(alert, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(notify, "QUIET_S", 0)
    monkeypatch.setattr(notify, "FIRST_RETRY_S", 0)
    caplog.set_level(logging.DEBUG)
    lesser = replace(alert, severity="medium", sentence="Something lesser")
    with webhook([500]) as (url, posts):
        (sink,) = notify_sinks([url], None, HIGH, 3600)
        sender, writer = sender_of(tmp_path, sink, [alert, lesser])
        sender.deliver()
        assert "Cannot deliver" in sender.trouble
        assert SECRET not in sender.trouble + caplog.text
        sender.deliver()
        writer.put([], [alert])
        sender.deliver()
    _, taken = posts
    assert alert.sentence in taken["message"]
    assert lesser.sentence not in taken["message"]
    assert writer.owed(sink.name) == 1  # for the next digest


def test_a_burst_is_waited_for(monkeypatch):
    (sink,) = notify_sinks(["json://127.0.0.1:1/"], None, HIGH, 30)
    answers = []
    for now_s, owed in ((100, 1), (102, 5), (104, 5), (105, 5)):
        monkeypatch.setattr(time, "monotonic", lambda now_s=now_s: now_s)
        answers.append(sink.is_ready(owed))
    assert answers == [False, False, False, True]


def test_a_short_message_has_the_gravest_and_counts_the_rest(alert):
    title, body = digest([*numbered(replace(alert, severity="medium"), 50), alert], 600)
    assert len(title) + len(body) <= 600
    assert "CRITICAL" in body.splitlines()[0]
    assert body.endswith(f"\n{52 - len(body.splitlines())} more are on the dashboard.")


def test_a_bad_url_is_not_repeated():
    with pytest.raises(InputError, match="--notify number 1") as raised:
        notify_sinks([f"nonsense://{SECRET}"], None, HIGH, 30)
    assert SECRET not in str(raised.value)


def test_wazuhs_rules_give_each_severity_a_level(alert):
    """As far as can be told without Wazuh: the fields that they name are there, and match."""
    rules = ElementTree.parse(ROOT / "deploy" / "wazuh-rules.xml").getroot()

    def level_of(severity):
        own = json.loads(FORMATS["eve"](replace(alert, severity=severity)))["alert"]
        fields = {"alert.signature_id": own["signature_id"], "alert.metadata.severity": own["metadata"]["severity"]}
        tests = [(rule.get("level"), rule.find("field")) for rule in rules]
        return max(int(level) for level, field in tests if re.search(field.text, str(fields[field.get("name")])))

    assert list(map(level_of, SEVERITIES)) == [3, 7, 12, 15]


def test_filebeats_fingerprint_is_shorter_than_any_alert(alert):
    (length,) = re.findall(r"fingerprint\.length: (\d+)", (ROOT / "docs" / "deployment.md").read_text())
    shortest = type(alert)(id="0", severity="low", kind="test", sentence="", title="", first_us=1, last_us=1, count=1)
    assert int(length) < len(FORMATS["ecs"](shortest))
