"""RFC 5424 syslog over UDP, TCP or TLS."""

from __future__ import annotations

import os
import select
import socket
import ssl
import sys
import time
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit

from coilwarden.base.errors import InputError
from coilwarden.incidents.formats import PRODUCT, SYSLOG_SEVERITIES, alert_lines, heartbeat, iso_time
from coilwarden.incidents.incident import Incident
from coilwarden.sensor.delivery import BATCH_ALERTS, Sink

_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}
LOCAL0 = 16
CONNECT_S = 5
CONFIRM_S = 0.1  # for a refusal to come back
MAX_MESSAGE_BYTES = 8000  # receivers cut at about this over TCP too
MAX_LINE_BYTES = MAX_MESSAGE_BYTES - 400  # the rest is for the header
_INFORMATIONAL = 6
_FRAMINGS = {"udp": (), "tcp": ("lines", "octets"), "tls": ("octets", "lines")}  # the first is the default


class SyslogSink(Sink):
    """Syslog has no receipts. A batch counts as delivered once the peer's TCP has it, and nothing has been refused.

    A slow receiver is waited for as long as TCP says that it is there: on a new connection it would get the same again.
    """

    wants_heartbeats = True

    def __init__(self, url: str, form: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"udp://{url}")
            self._scheme = parts.scheme
            self._address = parts.hostname or "", parts.port or _PORTS[parts.scheme]
            settings = {key: values[-1] for key, values in parse_qs(parts.query).items()}
            framings = _FRAMINGS[parts.scheme]
            self._framing = settings.pop("framing", next(iter(framings), None))
            if not parts.hostname or set(settings) - {"ca", "cert", "key"} or self._framing not in (framings or [None]):
                raise ValueError(url)
        except (ValueError, KeyError):
            raise InputError(
                f"--syslog {url}: write it like udp://HOST, tcp://HOST:514, tcp://HOST?framing=octets or "
                "tls://HOST:6514?ca=FILE."
            ) from None
        self.name = f"{self._scheme}://{self._address[0]}:{self._address[1]}"
        self.files = list(settings.values())  # certificates and keys
        self._form = form
        self._socket: socket.socket | None = None
        try:
            self._tls = ssl.create_default_context(cafile=settings.get("ca")) if self._scheme == "tls" else None
            if self._tls and "cert" in settings:
                self._tls.load_cert_chain(settings["cert"], settings.get("key"))
        except OSError as error:
            raise InputError(f"--syslog {url}: its certificates cannot be read: {error}") from error

    def _connect(self) -> socket.socket:
        if self._scheme == "udp":
            family, kind, _, _, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
            self._socket = socket.socket(family, kind)
            self._socket.connect(address)
        else:
            self._socket = socket.create_connection(self._address, CONNECT_S)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if self._tls:
                self._socket = self._tls.wrap_socket(self._socket, server_hostname=self._address[0])
        self._socket.setblocking(True)
        return self._socket

    def _check_open(self, connection: socket.socket, wait_s: float) -> None:
        """A receiver says nothing, so anything to read is a close, a refusal or TLS's own business."""
        if select.select([connection], [], [], wait_s)[0]:
            connection.setblocking(False)
            with suppress(ssl.SSLWantReadError, BlockingIOError):
                if not connection.recv(4096):
                    raise ConnectionResetError("the receiver closed the connection")
        connection.setblocking(True)

    def send(self, alerts: list[Incident]) -> None:
        messages = [
            self._message(SYSLOG_SEVERITIES[alert.level], "alert", line)
            for alert in alerts
            for line in alert_lines(alert, self._form, MAX_LINE_BYTES)
        ]
        self.most_alerts = 1  # if this fails, so that a receiver which keeps hanging up still gets on
        self._send(messages)
        self.most_alerts = min(2 * len(alerts), BATCH_ALERTS)

    def send_heartbeat(self, counts: dict[str, int]) -> None:
        self._send([self._message(_INFORMATIONAL, "heartbeat", heartbeat(self._form, counts))])

    def _message(self, severity: int, kind: str, line: str) -> bytes:
        host = "".join(letter for letter in socket.gethostname() if "!" <= letter <= "~")[:255] or "-"
        message = f"<{8 * LOCAL0 + severity}>1 {iso_time(0)} {host} {PRODUCT} {os.getpid()} {kind} - {line}".encode()
        if self._framing == "octets":
            return b"%d %b" % (len(message), message)
        return message + b"\n" if self._framing else message[:MAX_MESSAGE_BYTES]

    def _send(self, messages: list[bytes]) -> None:
        if self._socket:
            try:
                self._check_open(self._socket, 0)
            except OSError:
                self.close()
        try:
            connection = self._socket or self._connect()
            for message in messages:
                connection.sendall(message)
                self.progress_s = time.monotonic()
            self._confirm(connection)
        except OSError:
            self.close()
            raise

    def _confirm(self, connection: socket.socket) -> None:
        self._check_open(connection, CONFIRM_S)
        left_bytes = 0 if self._scheme == "udp" else _unacknowledged_bytes(connection)
        while left_bytes:
            self._check_open(connection, CONFIRM_S)
            before_bytes, left_bytes = left_bytes, _unacknowledged_bytes(connection)
            if left_bytes < before_bytes:
                self.progress_s = time.monotonic()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None


def _unacknowledged_bytes(connection: socket.socket) -> int:
    with suppress(ImportError, OSError):  # only Linux tells
        import fcntl
        import termios

        return int.from_bytes(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)), sys.byteorder)
    return 0
