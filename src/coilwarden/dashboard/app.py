"""The dashboard's routes. It knows the sensor only through the store."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from coilwarden.base.errors import InputError
from coilwarden.dashboard import baseline, devices, incidents
from coilwarden.dashboard.guard import Guard, own_path
from coilwarden.dashboard.overview import overview
from coilwarden.dashboard.period_report import report
from coilwarden.dashboard.visit import Visit
from coilwarden.report.incident_pages import templates
from coilwarden.sensor.database import StoreError
from coilwarden.sensor.health import Health, metrics_text, trouble_of
from coilwarden.sensor.store import Store

MAX_FORM_BYTES = 65_536
MAX_NAME_LETTERS = 60
Page = Callable[[Visit], Response]


async def _form(request: Request) -> FormData:
    if request.method != "POST":
        return FormData()
    if "transfer-encoding" in request.headers:
        raise HTTPException(411)
    if int(request.headers.get("content-length", 0)) > MAX_FORM_BYTES:
        raise HTTPException(413)
    return await request.form(max_files=0)


def _plain_page(name: str, status: int, /, **facts: Any) -> Response:
    """One that shows nothing from the store."""
    return HTMLResponse(templates().get_template(f"dashboard/{name}.html").render(**facts), status)


def _sign_in(visit: Visit) -> Response:
    """Whoever came by the link that signs in needs only to give a name."""
    guard = visit.guard
    needs_token = guard.name_of(visit.request) is None
    is_posted = visit.request.method == "POST"
    name = visit.given("name")[:MAX_NAME_LETTERS]
    path = own_path(str(visit.form.get("next", visit.request.query_params.get("next", ""))))
    if is_posted and (not needs_token or guard.accepts(str(visit.form.get("token", "")))):
        return guard.sign_in(visit.request, name, path)
    facts = {"refused": is_posted, "needs_token": needs_token, "name": name, "most_letters": MAX_NAME_LETTERS}
    return _plain_page("sign_in", 403 if is_posted else 200, next=path, **facts)


def _sign_out(visit: Visit) -> Response:
    return visit.guard.sign_out(visit.request)


def _test_alert(visit: Visit) -> Response:
    visit.store.set_fact("test asked", time.time())
    visit.record("asked for a test alert")
    return visit.go_to("/")


def _healthz(visit: Visit) -> Response:
    stopped = trouble_of(visit.store.fact("health", Health))
    return PlainTextResponse("not capturing\n" if stopped else "ok\n", 503 if stopped else 200)


def _metrics(visit: Visit) -> Response:
    return Response(metrics_text(visit.store.fact("health", Health)), media_type="text/plain; version=0.0.4")


def _static(visit: Visit) -> Response:
    name = visit.request.url.path[1:]
    media_type = "text/css" if name.endswith("css") else "text/javascript"
    return Response(templates().get_template(name).render(), media_type=media_type)


def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _plain_page("error", error.status_code, cause=error.detail)
    return _plain_page("error", 503 if isinstance(error, StoreError) else 400, cause=str(error))


_ROUTES: list[tuple[str, str, Page]] = [
    ("GET", "/", incidents.listing),
    ("GET", "/overview", overview),
    ("POST", "/incidents", incidents.act_on_many),
    ("GET", "/incident/{id}", incidents.story),
    ("GET", "/incident/{id}/evidence.pcap", incidents.evidence),
    ("GET POST", "/incident/{id}/expect", incidents.expect),
    ("GET POST", "/incident/{id}/accept", baseline.accept),
    ("POST", "/incident/{id}/note", incidents.note),
    ("POST", "/incident/{id}/undo", incidents.undo),
    ("POST", "/incident/{id}/{action}", incidents.change_state),
    ("GET", "/inventory", devices.inventory),
    ("GET", "/assets.csv", devices.export),
    ("GET", "/device/{address:path}", devices.device),
    ("POST", "/device/{address:path}", devices.edit_tag),
    ("GET", "/baseline", baseline.review),
    ("POST", "/baseline/{number:int}/go-back", baseline.go_back),
    ("GET", "/expected", incidents.expected),
    ("GET", "/allow.toml", incidents.allow_list),
    ("GET", "/history", incidents.history),
    ("GET", "/report", report),
    ("POST", "/test-alert", _test_alert),
    ("GET", "/healthz", _healthz),
    ("GET", "/metrics", _metrics),
    ("GET POST", "/sign-in", _sign_in),
    ("POST", "/sign-out", _sign_out),
    ("GET", "/dashboard.css", _static),
    ("GET", "/dashboard.js", _static),
]


def dashboard_app(store: Store, guard: Guard) -> Starlette:
    def route(methods: str, path: str, page: Page) -> Route:
        async def endpoint(request: Request) -> Response:
            return await run_in_threadpool(page, Visit(request, await _form(request), store, guard))

        return Route(path, endpoint, methods=methods.split())

    return Starlette(
        routes=[route(*each) for each in _ROUTES],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
        exception_handlers={HTTPException: _error, InputError: _error},
    )
