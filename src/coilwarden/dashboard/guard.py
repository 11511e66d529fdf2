"""Who may use the dashboard, and under which name."""

from __future__ import annotations

import hmac
import re
import secrets
from collections.abc import Awaitable, Callable
from ipaddress import ip_address
from urllib.parse import urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

MAX_SESSIONS = 10_000  # past this, the oldest must sign in again
_PUBLIC = ("/healthz", "/sign-in", "/dashboard.css", "/dashboard.js")
_PUBLIC_ON_LOOPBACK = ("/metrics",)
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str | None) -> bool:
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
    return is_loopback(host) and not any(name in headers for name in ("forwarded", "x-forwarded-for", "x-real-ip"))


def _is_from_other_site(request: Request) -> bool:
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site != "same-origin"
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _is_from_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def own_path(path: str, otherwise: str = "/") -> str:
    """A link cannot make the dashboard send a browser to another site."""
    return path if _OWN_PATH.fullmatch(path) else otherwise


def _asked_path(request: Request) -> str:
    """Without a token."""
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
    path = request.scope["raw_path"].decode("latin-1")
    return own_path(f"{path}?{query}" if query else path)


class Guard:
    def __init__(self, token: str, is_on_loopback: bool) -> None:
        self._token = token
        self._is_on_loopback = is_on_loopback
        self._names: dict[str, str] = {}  # by session
        self._session_of_programs = secrets.token_urlsafe()  # shared, so that they cannot crowd people out

    def _cookie(self, request: Request) -> str:
        return f"coilwarden-{request.url.port or 80}"

    def accepts(self, token: str) -> bool:
        return hmac.compare_digest(token.strip().encode(), self._token.encode())

    def name_of(self, request: Request) -> str | None:
        """None unless a browser has signed in, and empty if it gave no name."""
        return self._names.get(request.cookies.get(self._cookie(request), ""))

    def _set_cookie(self, request: Request, response: Response, session: str) -> Response:
        is_secure = request.url.scheme == "https"
        response.set_cookie(self._cookie(request), session, secure=is_secure, httponly=True, samesite="strict")
        return response

    def _end_session(self, request: Request) -> None:
        self._names.pop(request.cookies.get(self._cookie(request), ""), None)

    def sign_in(self, request: Request, name: str, path: str) -> Response:
        self._end_session(request)
        if len(self._names) >= MAX_SESSIONS:
            del self._names[next(iter(self._names))]
        session = secrets.token_urlsafe()
        self._names[session] = name
        return self._set_cookie(request, RedirectResponse(own_path(path), 303), session)

    def sign_out(self, request: Request) -> Response:
        self._end_session(request)
        response = RedirectResponse("/sign-in", 303)
        response.delete_cookie(self._cookie(request))
        return response

    def _may_enter(self, request: Request) -> bool:
        path = request.url.path
        if path in _PUBLIC or (path in _PUBLIC_ON_LOOPBACK and self._is_on_loopback and _is_local(request)):
            return True
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.accepts(token):
            return True
        session = request.cookies.get(self._cookie(request), "")
        return session in self._names or hmac.compare_digest(session.encode(), self._session_of_programs.encode())

    async def _answer(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        only_reads = request.method in ("GET", "HEAD")
        if not only_reads and _is_from_other_site(request):
            return PlainTextResponse("Other sites may not use this dashboard.\n", 403)
        if only_reads and self.accepts(request.query_params.get("token", "")):
            if _is_from_browser(request):  # it is sent on, so that the token does not stay in its address bar
                return self.sign_in(request, self.name_of(request) or "", _asked_path(request))
            return self._set_cookie(request, await call_next(request), self._session_of_programs)
        if self._may_enter(request):
            return await call_next(request)
        if _is_from_browser(request):
            wanted = _asked_path(request) if only_reads else "/"
            return RedirectResponse("/sign-in" if wanted == "/" else f"/sign-in?{urlencode({'next': wanted})}", 303)
        advice = "Send the token as: Authorization: Bearer TOKEN\n"
        return PlainTextResponse(advice, 401, {"WWW-Authenticate": "Bearer"})

    async def __call__(self, request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await self._answer(request, call_next)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response
