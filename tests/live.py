"""A sensor in a process of its own, for the tests of `watch`."""

import json
import re
import secrets
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress

import samples

from coilwarden.wire import pcap

# Only a failing test waits this long, so it is what a machine under heavy load may need.
PATIENCE_S = 120
COMPILING_S = 900
# Below the ports that the system gives to clients. One of those could take it first, or even connect to itself.
SERVER_PORTS = range(21_000, 32_000)


def eventually(check, patience_s=PATIENCE_S):
    deadline_s = time.monotonic() + patience_s
    while not (result := check()):
        assert time.monotonic() < deadline_s, "it did not happen in time"
        time.sleep(0.03)
    return result


def free_port():
    while True:
        port = secrets.choice(SERVER_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def fetch(url, headers=None, body=None):
    request = urllib.request.Request(url, body, headers or {})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, response.read().decode(errors="replace")
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def stop_command(source, client_port=49_200):
    return samples.conversation([(True, samples.S7_STOP)], 102, source, client_port=client_port)


class Running:
    def __init__(self, process, folder):
        self.process, self._folder = process, folder

    @property
    def said(self):
        return (self._folder / "said").read_text()

    @property
    def alerts(self):
        return [
            json.loads(line)
            for line in (self._folder / "out").read_text().splitlines(keepends=True)
            if line.endswith("\n")
        ]

    @property
    def kinds(self):
        return [alert["alert"]["metadata"]["kind"][0] for alert in self.alerts]

    @property
    def link(self):
        """It signs in, unless the token was given."""
        return re.search(r"http://\S+", self.said)[0]

    @property
    def url(self):
        return self.link.partition("?")[0]

    def fetch(self, path="", headers=None, body=None):
        bearer = {"Authorization": f"Bearer {self.link.partition('?token=')[2]}"}
        return fetch(self.url + path.removeprefix(self.url), bearer | (headers or {}), body)

    def send(self, frames):
        """At the present time, unless they come with their own."""
        timed = isinstance(frames[0], tuple)
        self.process.stdin.write(
            samples.capture(frames, step_us=10, start_us=samples.START_US if timed else time.time_ns() // 1000)[24:]
        )

    def end(self):
        self.process.stdin.close()
        return self.process.wait(PATIENCE_S)


@contextmanager
def running(folder, *arguments, prefix=(), ready="Watching", **options):
    command = [*prefix, sys.executable, "-m", "coilwarden", *map(str, arguments)]
    with (
        (folder / "out").open("wb") as out,
        (folder / "said").open("wb") as said,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=out, stderr=said, bufsize=0, cwd=folder, **options
        ) as process,
    ):
        sensor = Running(process, folder)
        try:
            eventually(lambda: ready in sensor.said or process.poll() is not None, COMPILING_S)
            assert process.poll() is None, sensor.said
            yield sensor
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_S)
            finally:
                process.kill()
        assert "Traceback" not in sensor.said, sensor.said


@contextmanager
def watching(folder, *arguments, **options):
    with running(folder, "watch", "-", "--format", "eve", *arguments, **options) as sensor:
        sensor.process.stdin.write(pcap.file_header())
        yield sensor
