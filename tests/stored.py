"""Incidents made by hand, and a dashboard in this process, for the tests of pages."""

import re
import urllib.error
import urllib.request
from contextlib import contextmanager
from html import unescape
from typing import NamedTuple
from urllib.parse import urlencode

from coilwarden.dashboard.app import dashboard_app
from coilwarden.dashboard.serving import open_listener, serving
from coilwarden.incidents.incident import Event, Incident
from coilwarden.incidents.kinds import KINDS

START_US = 1_710_403_200_000_000  # 2024-03-14 08:00


def incident(number, source="10.0.0.66", targets=("10.0.0.2",), kind="stop", severity="high", step_s=60):
    time_us = START_US + number * step_s * 10**6
    common = {"severity": severity, "kind": kind, "first_us": time_us, "last_us": time_us, "count": 1, "source": source}
    events = [
        Event(
            id=f"e{number}-{at}",
            sentence=f"{source} told {target} to {kind}",
            target=target,
            allowance={"finding": [kind], "source": [source], "target": [target]},
            **common,
        )
        for at, target in enumerate(targets)
    ]
    lead = events[0]
    heading = {"id": f"i{number}", "title": KINDS[kind].title, "sentence": lead.sentence, "lead": lead.id}
    return Incident(targets=list(targets), events=events, **heading, **common)


class Answer(NamedTuple):
    status: int
    path: str
    body: bytes

    @property
    def html(self):
        return self.body.decode()

    @property
    def text(self):
        return " ".join(unescape(re.sub(r"<[^>]*>", " ", self.html)).split())


class Visitor:
    """It keeps cookies and follows redirects, as a browser does."""

    def __init__(self, url, token):
        self.url = url.rstrip("/")
        self.token = token
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        self._opener.addheaders = [("Accept", "text/html")]

    def _open(self, path, body=None):
        try:
            response = self._opener.open(self.url + path, body)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Answer(response.status, response.url.removeprefix(self.url), response.read())

    def get(self, path, **query):
        return self._open(f"{path}?{urlencode(query)}" if query else path)

    def post(self, path, **fields):
        return self._open(path, urlencode(fields, doseq=True).encode())

    def sign_in(self, name="Ada", **fields):
        return self.post("/sign-in", token=self.token, name=name, **fields)


@contextmanager
def visiting(store, listen="127.0.0.1:0"):
    listener = open_listener(listen, None)
    guard, query = listener.guard(store.path)
    with listener.socket, serving(dashboard_app(store, guard), listener.socket) as url:
        yield Visitor(url, query.partition("=")[2])
