"""One real sensor on a real interface, between two network namespaces that nothing else can reach."""

import os
import secrets
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import samples
from conftest import need, program
from live import PATIENCE_S, eventually, running, stop_command

pytestmark = pytest.mark.slow
PLANT = """
import socket, sys
mirror = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
mirror.bind(("mirror", 0))
for frame in [bytes.fromhex(text) for text in sys.argv[2:]] * int(sys.argv[1]):
    mirror.send(frame)
"""
RSYSLOG = """
global(workDirectory="{folder}" defaultNetstreamDriverCAFile="{folder}/cert.pem"
    defaultNetstreamDriverCertFile="{folder}/cert.pem" defaultNetstreamDriverKeyFile="{folder}/key.pem")
module(load="imtcp" streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="anon")
input(type="imtcp" address="127.0.0.1" port="6514")
local0.* action(type="omfile" file="{folder}/syslog")
"""
NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
http {{ access_log off; server {{
    listen 127.0.0.1:8443 ssl; ssl_certificate {folder}/cert.pem; ssl_certificate_key {folder}/key.pem;
    location / {{
        proxy_pass http://127.0.0.1:8502;
        proxy_set_header Host $http_host;
        proxy_set_header X-Forwarded-For $remote_addr;
        proxy_set_header X-Forwarded-Proto $scheme;
    }}
}} }}
"""


def call(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


class Site:
    """The plant's namespace has the mirror port. The sensor's has the tap, rsyslog with TLS, and nginx."""

    def __init__(self, stack, folder):
        self.folder = folder
        self._stack = stack
        self._plant, self._own = (f"coilwarden-{secrets.token_hex(4)}" for _ in range(2))
        ip = program("ip")
        for name in (self._plant, self._own):
            need(subprocess.run([ip, "netns", "add", name], check=False).returncode == 0, "no network namespaces")
            stack.callback(call, ip, "netns", "delete", name)
        self.inside = [ip, "netns", "exec", self._own]
        self._in_plant = [ip, "netns", "exec", self._plant]
        call(ip, "-n", self._own, "link", "add", "tap", "type", "veth", "peer", "mirror", "netns", self._plant)
        call(ip, "-n", self._plant, "link", "set", "mirror", "addrgenmode", "none", "up")
        self.set_link("lo", "up")
        self.set_link("tap", "addrgenmode", "none", "up")
        subject = ["-subj", "/CN=sensor", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", folder / "key.pem", "-out", folder / "cert.pem"]
        call(program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files)
        (folder / "syslog").touch()
        self._serve(RSYSLOG, "rsyslogd", "-n", "-i", folder / "rsyslog.pid", "-f")
        self._serve(NGINX, "nginx", "-e", folder / "nginx.log", "-c")

    def _serve(self, configuration, name, *options):
        (self.folder / name).write_text(configuration.format(folder=self.folder))
        process = self._stack.enter_context(
            subprocess.Popen([*self.inside, program(name), *options, self.folder / name])
        )
        self._stack.callback(process.terminate)

    def set_link(self, *settings):
        call(program("ip"), "-n", self._own, "link", "set", *settings)

    def send(self, frames, times=1):
        call(*self._in_plant, sys.executable, "-S", "-c", PLANT, times, *(frame.hex() for frame in frames))

    def is_told(self, words):
        return eventually(lambda: words in (self.folder / "syslog").read_text())

    def finds_a_stop_from(self, source):
        self.send(stop_command(source))
        return self.is_told(f"{source} told {samples.DEVICE} to stop")

    def curl(self, url, *options):
        """The status, and the body."""
        jar = self.folder / "cookies"
        options = ["--noproxy", "*", "--cacert", self.folder / "cert.pem", "-b", jar, "-c", jar, *options]
        body, _, status = call(*self.inside, program("curl"), "-s", "-w", "\n%{http_code}", *options, url).rpartition(
            "\n"
        )
        return int(status), body


def capture_program(sensor):
    threads = Path(f"/proc/{sensor.process.pid}/task")
    (child,) = (threads / str(sensor.process.pid) / "children").read_text().split()
    return int(child)


def test_a_sensor_on_a_real_interface(tmp_path):
    """One after the other, because a start takes longer than all of them."""
    need(os.geteuid() == 0, "network namespaces need root")
    program("tcpdump")
    with ExitStack() as stack:
        site = Site(stack, tmp_path)
        options = ["-i", "tap", "--syslog", "tls://127.0.0.1?ca=cert.pem", "--listen", "8502", "--silence", "3s"]
        sensor = stack.enter_context(running(tmp_path, "watch", *options, prefix=site.inside))
        assert site.finds_a_stop_from("10.0.3.1")

        proxy = "https://127.0.0.1:8443/"
        assert site.curl(proxy)[0] == 401
        assert site.curl(proxy + "metrics")[0] == 401
        assert site.curl(sensor.url + "metrics")[0] == 200
        assert "10.0.3.1 told" in site.curl(sensor.link.replace(sensor.url, proxy), "-L", "-H", "Accept: text/html")[1]
        assert site.curl(proxy + "test-alert", "-X", "POST", "-H", f"Origin: {proxy[:-1]}")[0] == 303
        assert site.is_told("This is a test alert")

        os.kill(capture_program(sensor), signal.SIGKILL)
        assert site.is_told("Capture stopped, and was started again")
        assert site.finds_a_stop_from("10.0.3.2")

        site.set_link("tap", "down")
        eventually(lambda: site.curl(sensor.url + "healthz")[0] == 503)
        assert site.is_told("so it cannot detect anything")
        site.set_link("tap", "up")
        eventually(lambda: site.send(stop_command("10.0.3.3")) or site.curl(sensor.url + "healthz")[0] == 200)
        assert site.is_told("10.0.3.3 told")

        os.kill(capture_program(sensor), signal.SIGSTOP)
        site.send([samples.udp("10.0.0.7", "10.0.0.8", 5000, 5000, b"x")], 120_000)
        os.kill(capture_program(sensor), signal.SIGCONT)
        assert site.is_told("dropped by the kernel")

        sensor.process.terminate()
        assert sensor.process.wait(PATIENCE_S) == 0
        assert site.is_told("The sensor has stopped")
        assert "The sensor has stopped" in (tmp_path / "syslog").read_text().splitlines()[-1]
        assert not (tmp_path / "coilwarden.db-wal").exists()
