"""Serving the dashboard: where it listens, and who may use it."""

from __future__ import annotations

import hmac
import logging
import os
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import uvicorn
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from coilwarden.base.errors import InputError
from coilwarden.base.files import write_text

log = logging.getLogger("coilwarden")
DEFAULT_LISTEN = "127.0.0.1:8502"
TOKEN_VARIABLE, MIN_TOKEN_LETTERS = "COILWARDEN_TOKEN", 16
_PUBLIC = ("/healthz", "/sign-in", "/dashboard.css", "/dashboard.js")
_PUBLIC_ON_LOOPBACK = ("/metrics",)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _is_local(request: Request) -> bool:
    """Not through a proxy, nor from a hostile site that has pointed its own name here."""
    headers = request.headers
    try:
        host = urlsplit(f"//{headers.get('host', '')}").hostname
    except ValueError:
        return False
    return _is_loopback(host) and not any(name in headers for name in ("forwarded", "x-forwarded-for", "x-real-ip"))


def _is_from_other_site(request: Request) -> bool:
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site != "same-origin"
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _is_from_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


class Guard:
    def __init__(self, token: str, is_on_loopback: bool) -> None:
        self._token = token
        self._is_on_loopback = is_on_loopback
        self._session = secrets.token_urlsafe()

    def _cookie(self, request: Request) -> str:
        return f"coilwarden-{request.url.port or 80}"

    def accepts(self, token: str) -> bool:
        return hmac.compare_digest(token.strip().encode(), self._token.encode())

    def welcome(self, request: Request, response: Response | None = None) -> Response:
        response = response or RedirectResponse("/", 303)
        is_secure = request.url.scheme == "https"
        response.set_cookie(self._cookie(request), self._session, secure=is_secure, httponly=True, samesite="strict")
        return response

    def _may_enter(self, request: Request) -> bool:
        path = request.url.path
        if path in _PUBLIC or (path in _PUBLIC_ON_LOOPBACK and self._is_on_loopback and _is_local(request)):
            return True
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.accepts(token):
            return True
        return hmac.compare_digest(request.cookies.get(self._cookie(request), "").encode(), self._session.encode())

    async def _answer(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        only_reads = request.method in ("GET", "HEAD")
        if not only_reads and _is_from_other_site(request):
            return PlainTextResponse("Other sites may not use this dashboard.\n", 403)
        if only_reads and self.accepts(request.query_params.get("token", "")):
            # A browser is sent on, so that the token does not stay in its address bar.
            return self.welcome(request, None if _is_from_browser(request) else await call_next(request))
        if self._may_enter(request):
            return await call_next(request)
        if _is_from_browser(request):
            return RedirectResponse("/sign-in", 303)
        advice = "Send the token as: Authorization: Bearer TOKEN\n"
        return PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})

    async def __call__(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await self._answer(request, call_next)
        response.headers.update(_HEADERS)
        return response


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
    if not token and not _is_loopback(host):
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
    return Listener(server, _is_loopback(host), token)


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
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    finally:
        server.should_exit = True
        thread.join(5)
