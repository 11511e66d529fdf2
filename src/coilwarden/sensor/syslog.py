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
from coilwarden.incidents.formats import PRODUCT, iso_time

_PORTS = {"udp": 514, "tcp": 514, "tls": 6514}
LOCAL0 = 16
TIMEOUT_S = 5
CONFIRM_S = 0.1  # for a refusal to come back
MAX_DATAGRAM_BYTES = 8000


class SyslogSink:
    """Syslog has no receipts. A batch counts as delivered once the peer's TCP has it, and nothing has been refused."""

    wants_heartbeats = True
    most_bytes: int | None = MAX_DATAGRAM_BYTES - 400  # for the header. Receivers cut at about 8 kB over TCP too.

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"udp://{url}")
            self._scheme, self._address = parts.scheme, (parts.hostname or "", parts.port or _PORTS[parts.scheme])
            settings = {key: values[-1] for key, values in parse_qs(parts.query).items()}
            if not parts.hostname or parts.scheme not in _PORTS or set(settings) - {"ca", "cert", "key"}:
                raise ValueError(url)
        except (ValueError, KeyError):
            raise InputError(
                f"--syslog {url}: write it like udp://HOST, tcp://HOST:514 or tls://HOST:6514?ca=FILE."
            ) from None
        self.name = f"{self._scheme}://{self._address[0]}:{self._address[1]}"
        self.files = list(settings.values())  # certificates and keys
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
            self._socket = socket.create_connection(self._address, TIMEOUT_S)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            if self._tls:
                self._socket = self._tls.wrap_socket(self._socket, server_hostname=self._address[0])
        return self._socket

    def _check_open(self, connection: socket.socket, wait_s: float) -> None:
        """A receiver says nothing, so anything to read is a close, a refusal or TLS's own business."""
        if select.select([connection], [], [], wait_s)[0]:
            connection.setblocking(False)
            with suppress(ssl.SSLWantReadError, BlockingIOError):
                if not connection.recv(4096):
                    raise ConnectionResetError("the receiver closed the connection")
        connection.settimeout(TIMEOUT_S)

    def send(self, lines: list[tuple[int, str, str]]) -> None:
        """Each line comes with its severity and its kind."""
        try:
            if self._socket:
                try:
                    self._check_open(self._socket, 0)
                except OSError:
                    self.close()
            connection = self._socket or self._connect()
            host = "".join(letter for letter in socket.gethostname() if "!" <= letter <= "~")[:255] or "-"
            for severity, kind, line in lines:
                message = (
                    f"<{8 * LOCAL0 + severity}>1 {iso_time(0)} {host} {PRODUCT} {os.getpid()} {kind} - {line}".encode()
                )
                connection.sendall(
                    message[:MAX_DATAGRAM_BYTES] if self._scheme == "udp" else b"%d %b" % (len(message), message)
                )
            self._confirm(connection)
        except OSError:
            self.close()
            raise

    def _confirm(self, connection: socket.socket) -> None:
        deadline_s = time.monotonic() + TIMEOUT_S
        self._check_open(connection, CONFIRM_S)
        while self._scheme != "udp" and _unacknowledged_bytes(connection):
            if time.monotonic() > deadline_s:
                raise TimeoutError("the receiver is not taking messages")
            self._check_open(connection, CONFIRM_S)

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
