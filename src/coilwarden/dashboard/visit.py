"""One request, with all that a page needs to answer it."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from coilwarden.base.wording import printable
from coilwarden.dashboard.guard import Guard
from coilwarden.report.incident_pages import templates
from coilwarden.sensor.health import STALE_S, Health, trouble_of
from coilwarden.sensor.store import Store

MAX_TEXT_LETTERS = 200
UNNAMED = "someone with the token"
Item = TypeVar("Item")
_NOTICES = {
    "changed": "Not done for what had changed in the meantime. This is how it stands now.",
    "none": "Choose at least one incident.",
}


class Pager(NamedTuple):
    number: int  # from 0
    pages: int
    first: str | None  # each is a link
    previous: str | None
    next: str | None
    last: str | None


def one_line(text: object, most_letters: int = MAX_TEXT_LETTERS) -> str:
    return printable(" ".join(str(text).split()))[:most_letters]


def device_path(address: str) -> str:
    return f"/device/{quote(address, safe=':')}"


def download(content: bytes | str, name: str, media_type: str) -> Response:
    return Response(content, headers={"Content-Disposition": f'attachment; filename="{name}"'}, media_type=media_type)


@dataclass(frozen=True)
class Visit:
    request: Request
    form: FormData
    store: Store
    guard: Guard

    @property
    def who(self) -> str:
        return self.guard.name_of(self.request) or UNNAMED

    def given(self, name: str) -> str:
        """From the form, or else from the query."""
        return one_line(self.form.get(name, self.request.query_params.get(name, "")))

    def choice(self, name: str, choices: Collection[str], default: str) -> str:
        return self.given(name) if self.given(name) in choices else default

    def whole_number(self, name: str) -> int | None:
        digits = self.given(name)[:15]
        return int(digits) if digits.isdecimal() else None

    def link(self, **changes: Any) -> str:
        """To this page, with other values in its query."""
        query = {name: value for name, value in self.request.query_params.items() if name not in ("said", "token")}
        return f"?{urlencode(query | changes)}"

    def pager(self, total: int, rows: int, name: str = "page") -> Pager:
        """A page past the end is the last."""
        last = max(0, math.ceil(total / rows) - 1)
        number = min(self.whole_number(name) or 0, last)
        others = 0, number - 1, number + 1, last
        links = [self.link(**{name: other}) if 0 <= other <= last and other != number else None for other in others]
        return Pager(number, last + 1, *links)

    def paged(self, items: Sequence[Item], rows: int, name: str = "page") -> tuple[Sequence[Item], Pager]:
        pager = self.pager(len(items), rows, name)
        return items[pager.number * rows : (pager.number + 1) * rows], pager

    def record(self, action: str, incident: str = "", detail: str = "") -> None:
        self.store.record(self.who, action, incident, detail)

    def go_to(self, path: str, said: str = "") -> Response:
        separator = "&" if "?" in path else "?"
        return RedirectResponse(f"{path}{separator}said={said}" if said else path, 303)

    def page(self, name: str, status: int = 200, **facts: Any) -> Response:
        health = self.store.fact("health", Health)
        page = templates().get_template(f"dashboard/{name}.html")
        text = page.render(
            visit=self,
            health=health,
            trouble=trouble_of(health),
            is_running=bool(health and health.running and health.age_s <= STALE_S),
            signed_in_as=self.guard.name_of(self.request),
            notice=_NOTICES.get(self.given("said")),
            device_path=device_path,
            **facts,
        )
        return HTMLResponse(text, status)
