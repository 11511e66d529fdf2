"""The dashboard's pages and actions. It knows the sensor only through the store."""

from __future__ import annotations

import time
from typing import Any
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from coilwarden.assets.inventory import Inventory
from coilwarden.dashboard import expecting
from coilwarden.dashboard.serving import Guard
from coilwarden.incidents.allow import as_toml
from coilwarden.incidents.incident import Incident
from coilwarden.report.incident_pages import templates
from coilwarden.sensor.database import StoreError
from coilwarden.sensor.health import Health, metrics_text, trouble_of
from coilwarden.sensor.store import ACKNOWLEDGED, OPEN, STATES, Store
from coilwarden.traffic.hits import MEDIUM, SEVERITIES

PAGE_ROWS = 50
MAX_FORM_BYTES = 16_384
_STATE_AFTER = {"acknowledge": ACKNOWLEDGED, "reopen": OPEN}


async def _form(request: Request) -> FormData:
    if "transfer-encoding" in request.headers:
        raise HTTPException(411)
    if int(request.headers.get("content-length", 0)) > MAX_FORM_BYTES:
        raise HTTPException(413)
    return await request.form(max_files=0)


class _Pages:
    def __init__(self, store: Store, guard: Guard) -> None:
        self._store, self._guard = store, guard

    def _page(self, view: str, **facts: Any) -> Response:
        health = self._store.fact("health", Health)
        page = templates().get_template("dashboard.html")
        facts |= {"entry_text": expecting.entry_text}
        return HTMLResponse(
            page.render(view=view, health=health, trouble=trouble_of(health), SEVERITIES=SEVERITIES, **facts)
        )

    def incidents(self, request: Request) -> Response:
        given, states = request.query_params, (*STATES, "any")
        query = {
            "severity": given["severity"] if given.get("severity") in SEVERITIES else SEVERITIES[MEDIUM],
            "state": given["state"] if given.get("state") in states else OPEN,
            "text": given.get("text", "").strip()[:200],
        }
        page = int(number) if (number := given.get("page", "")[:9]).isdecimal() else 0
        wanted = (
            SEVERITIES.index(query["severity"]),
            query["state"] if query["state"] in STATES else None,
            query["text"],
        )
        rows, total = self._store.search(*wanted, page * PAGE_ROWS, PAGE_ROWS)
        newer, older = (
            f"/?{urlencode(query | {'page': other})}" if 0 <= other * PAGE_ROWS < total else None
            for other in (page - 1, page + 1)
        )
        return self._page("incidents", rows=rows, total=total, query=query, STATES=states, newer=newer, older=older)

    def _find(self, request: Request) -> tuple[Incident, str]:
        if not (found := self._store.incident(request.path_params["id"])):
            raise HTTPException(404, "There is no such incident. It may have passed the retention limit.")
        return found

    def incident(self, request: Request) -> Response:
        incident, state = self._find(request)
        facts = {
            "with_evidence": self._store.events_with_evidence(incident.id),
            "can_expect": any(event.allowance for event in incident.events),
            "is_silenced": any(each.incident == incident.id for each in self._store.expectations()),
        }
        return self._page("incident", incident=incident, state=state, **facts)

    def evidence(self, request: Request) -> Response:
        incident, _ = self._find(request)
        if not (capture := self._store.evidence(incident.id, request.query_params.get("event"))):
            raise HTTPException(404, "This incident has no packets.")
        headers = {"Content-Disposition": f'attachment; filename="incident-{incident.id}.pcap"'}
        return Response(capture, headers=headers, media_type="application/vnd.tcpdump.pcap")

    def act(self, request: Request) -> Response:
        action, identity = request.path_params["action"], request.path_params["id"]
        if action == "undo":  # an entry can outlive its incident
            self._store.undo(identity, request.query_params.get("event"))
        elif action in _STATE_AFTER:
            incident, _ = self._find(request)
            self._store.set_state(incident.id, _STATE_AFTER[action])
        else:
            raise HTTPException(404)
        return RedirectResponse("/expected" if "back" in request.query_params else f"/incident/{identity}", 303)

    async def expect(self, request: Request) -> Response:
        form = await _form(request) if request.method == "POST" else FormData()  # a page refreshes itself by GET
        return await run_in_threadpool(self._expect, request, form)

    def _expect(self, request: Request, form: FormData) -> Response:
        """Show the entries that could be made, and save only those that come back chosen."""
        incident, _ = self._find(request)
        chosen = [event for event in incident.events if event.allowance and event.id in form.getlist("event")]
        reason = " ".join(str(form.get("reason", "")).split())[:200]
        lasts = str(form.get("lasts"))
        if lasts not in expecting.LASTS_S:
            lasts = expecting.usual_length(incident)
        if "save" in form and chosen:
            reason = reason or f"Incident {incident.id} was marked as expected"
            self._store.expect(incident.id, expecting.entries(chosen, reason, lasts))
            return RedirectResponse(f"/incident/{incident.id}", 303)
        facts = {"offered": expecting.offered(incident), "suggested": expecting.suggested(incident)}
        return self._page(
            "what is expected",
            incident=incident,
            reason=reason,
            lasts=lasts,
            refused="save" in form,
            LASTS_S=expecting.LASTS_S,
            **facts,
        )

    def inventory(self, request: Request) -> Response:
        found = (self._store.incident(row.id) for row in self._store.search(MEDIUM, OPEN, most=PAGE_ROWS)[0])
        incidents = [each[0] for each in found if each]
        return self._page("inventory", inventory=self._store.fact("inventory", Inventory), incidents=incidents)

    def expected(self, request: Request) -> Response:
        return self._page("expected", allowances=self._store.expectations())

    def allow_list(self, request: Request) -> Response:
        return PlainTextResponse(as_toml([each.entry for each in self._store.expectations()]))

    def test_alert(self, request: Request) -> Response:
        self._store.set_fact("test asked", time.time())
        return RedirectResponse("/", 303)

    def healthz(self, request: Request) -> Response:
        stopped = trouble_of(self._store.fact("health", Health))
        return PlainTextResponse("not capturing\n" if stopped else "ok\n", 503 if stopped else 200)

    def metrics(self, request: Request) -> Response:
        return Response(metrics_text(self._store.fact("health", Health)), media_type="text/plain; version=0.0.4")

    async def sign_in(self, request: Request) -> Response:
        posted = request.method == "POST"
        if posted and self._guard.accepts(str((await _form(request)).get("token", ""))):
            return self._guard.welcome(request)
        page = templates().get_template("dashboard.html").render(view="sign in", refused=posted)
        return HTMLResponse(page, 403 if posted else 200)

    def asset(self, request: Request) -> Response:
        name = request.url.path[1:]
        return Response(
            templates().get_template(name).render(),
            media_type="text/css" if name.endswith("css") else "text/javascript",
        )


def dashboard_app(store: Store, guard: Guard) -> Starlette:
    pages = _Pages(store, guard)
    routes = [
        Route("/", pages.incidents),
        Route("/incident/{id}", pages.incident),
        Route("/incident/{id}/evidence.pcap", pages.evidence),
        Route("/incident/{id}/expect", pages.expect, methods=["GET", "POST"]),
        Route("/incident/{id}/{action}", pages.act, methods=["POST"]),
        Route("/inventory", pages.inventory),
        Route("/expected", pages.expected),
        Route("/allow.toml", pages.allow_list),
        Route("/test-alert", pages.test_alert, methods=["POST"]),
        Route("/healthz", pages.healthz),
        Route("/metrics", pages.metrics),
        Route("/sign-in", pages.sign_in, methods=["GET", "POST"]),
        Route("/dashboard.css", pages.asset),
        Route("/dashboard.js", pages.asset),
    ]
    handlers: Any = {StoreError: lambda request, error: PlainTextResponse(f"{error}\n", 503)}
    return Starlette(
        routes=routes, middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)], exception_handlers=handlers
    )
