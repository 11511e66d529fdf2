"""Serving the dashboard: where it listens, and its token."""

from __future__ import annotations

import gc
import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import uvicorn

from coilwarden.base.errors import InputError
from coilwarden.base.files import write_text
from coilwarden.dashboard.guard import Guard, is_loopback

log = logging.getLogger("coilwarden")
DEFAULT_LISTEN = "127.0.0.1:8502"
TOKEN_VARIABLE = "COILWARDEN_TOKEN"
MIN_TOKEN_LETTERS = 16


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    is_on_loopback: bool
    given_token: str

    def guard(self, store: Path) -> tuple[Guard, str]:
        """With the query of a link that signs in. A token that the user chose is never printed."""
        token = self.given_token or _own_token(token_file_of(store))
        return Guard(token, self.is_on_loopback), "" if self.given_token else f"?token={quote(token)}"


def token_file_of(store: str | Path) -> Path:
    return Path(f"{store}.token")


def _is_private(path: Path) -> bool:
    if not hasattr(os, "geteuid"):  # Windows has no modes
        return True
    status = path.lstat()
    return not status.st_mode & 0o077 and os.geteuid() in (0, status.st_uid)


def _own_token(path: Path) -> str:
    """A token that others could have read is replaced."""
    token = secrets.token_hex(24)
    try:
        kept = path.read_text(errors="replace").strip() if path.is_file() and _is_private(path) else ""
        if len(kept) >= MIN_TOKEN_LETTERS:
            return kept
        path.unlink(missing_ok=True)
        write_text(path, f"{token}\n")
    except OSError as error:
        log.warning("Cannot keep the token in %s: %s. It serves for this run only.", path, error.strerror)
    return token


def _given_token(token_file: str | Path | None) -> str:
    text = Path(token_file).read_text(encoding="utf-8-sig") if token_file else os.environ.get(TOKEN_VARIABLE, "")
    token = text.strip()
    if (token_file or token) and len(token) < MIN_TOKEN_LETTERS:
        raise InputError(
            f"The token needs at least {MIN_TOKEN_LETTERS} characters. Make one with: openssl rand -hex 24"
        )
    return token


def open_listener(listen: str | int, token_file: str | Path | None) -> Listener:
    text = str(listen).strip()
    try:
        parts = urlsplit("//" + (f":{text}" if text.isdecimal() else text.removeprefix("http://")))
        host = parts.hostname or "127.0.0.1"
        port = 8502 if parts.port is None else parts.port
    except ValueError:
        raise InputError(f"--listen {listen}: write it like 8502, 127.0.0.1:8502 or [::1]:8502.") from None
    token = _given_token(token_file)
    if not token and not is_loopback(host):
        raise InputError(
            f"--listen {listen} is not loopback, so it needs a token of your own: give --token-file, or set "
            f"{TOKEN_VARIABLE}."
        )
    try:
        server = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0).lower()}. Choose another with --listen."
        ) from error
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Listener(server, is_loopback(host), token)


@contextmanager
def serving(app: Any, listener: socket.socket) -> Iterator[str]:
    """Its address, while it runs in a thread."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        server_header=False,
        timeout_graceful_shutdown=1,
        ws="none",
    )
    server = uvicorn.Server(config)
    host, port, *_ = listener.getsockname()
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    gc.freeze()  # or a page of a large plant sets off collections that walk every library, and takes twice as long
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    finally:
        server.should_exit = True
        thread.join(5)
        gc.unfreeze()
