"""Serving the dashboard: where it listens, and who may use it."""

from __future__ import annotations

import hmac
import os
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from coilwarden.base.errors import InputError

DEFAULT_LISTEN = "127.0.0.1:8502"
TOKEN_VARIABLE, MIN_TOKEN_LETTERS = "COILWARDEN_TOKEN", 16
_PUBLIC = ("/healthz", "/sign-in", "/dashboard.css", "/dashboard.js")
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


class Guard:
    """Without a token, only names of loopback are served, so that a hostile site cannot point its own name here."""

    def __init__(self, token: str | None) -> None:
        self._token, self._session = token, secrets.token_urlsafe()

    def _cookie(self, request: Request) -> str:
        return f"coilwarden-{request.url.port or 80}"

    def accepts(self, token: str) -> bool:
        return hmac.compare_digest(token.strip().encode(), (self._token or "").encode())

    def welcome(self, request: Request) -> Response:
        response = RedirectResponse("/", 303)
        response.set_cookie(self._cookie(request), self._session, httponly=True, samesite="strict")
        return response

    def _refusal(self, request: Request) -> Response | None:
        headers, host = request.headers, request.headers.get("host", "")
        if not self._token and not _is_loopback(
            host.rpartition(":")[0].strip("[]") if host.rfind(":") > host.rfind("]") else host.strip("[]")
        ):
            return PlainTextResponse("Without a token, this dashboard answers only as localhost.\n", 403)
        if request.method not in ("GET", "HEAD"):
            origin, site = headers.get("origin"), headers.get("sec-fetch-site")
            if site not in (None, "same-origin") or (not site and origin and origin.partition("://")[2] != host):
                return PlainTextResponse("Other sites may not use this dashboard.\n", 403)
        if not self._token or request.url.path in _PUBLIC:
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        session = request.cookies.get(self._cookie(request), "")
        if (scheme.lower() == "bearer" and self.accepts(token)) or hmac.compare_digest(
            session.encode(), self._session.encode()
        ):
            return None
        if "text/html" in headers.get("accept", ""):
            return RedirectResponse("/sign-in", 303)
        return PlainTextResponse(
            "Send the token as: Authorization: Bearer TOKEN\n", 401, {"WWW-Authenticate": "Bearer"}
        )

    async def __call__(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        response = self._refusal(request) or await call_next(request)
        response.headers.update(_HEADERS)
        return response


def open_listener(listen: str | int, token_file: str | Path | None) -> tuple[socket.socket, Guard]:
    text = str(listen).strip()
    try:
        parts = urlsplit("//" + (f":{text}" if text.isdecimal() else text.removeprefix("http://")))
        host, port = parts.hostname or "127.0.0.1", 8502 if parts.port is None else parts.port
    except ValueError:
        raise InputError(f"--listen {listen}: write it like 8502, 127.0.0.1:8502 or [::1]:8502.") from None
    token = (
        Path(token_file).read_text(encoding="utf-8-sig") if token_file else os.environ.get(TOKEN_VARIABLE, "")
    ).strip()
    if (token_file or token) and len(token) < MIN_TOKEN_LETTERS:
        raise InputError(
            f"The token needs at least {MIN_TOKEN_LETTERS} characters. Make one with: openssl rand -hex 24"
        )
    if not token and not _is_loopback(host):
        raise InputError(
            f"--listen {listen} is not loopback, so it needs a token: give --token-file, or set {TOKEN_VARIABLE}."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0).lower()}. Choose another with --listen."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, Guard(token or None)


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
    server, (host, port, *_) = uvicorn.Server(config), listener.getsockname()
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    finally:
        server.should_exit = True
        thread.join(5)
