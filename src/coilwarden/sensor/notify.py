"""`--notify`: digests of alerts by e-mail, chat or webhook, through Apprise.

Any part of such a URL may be a secret, even its host, so no message here repeats any of it.
"""

from __future__ import annotations

import logging
import socket
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from coilwarden.base.errors import InputError
from coilwarden.base.wording import counted, printable
from coilwarden.checks.sensor import ALWAYS_SENT
from coilwarden.incidents.formats import PRODUCT, alert_lines
from coilwarden.incidents.incident import Incident, by_severity
from coilwarden.sensor.delivery import Sink

DIGEST_ALERTS = 1000
QUIET_S = 3  # with no new alert, which ends a burst
LONGEST_BURST_S = 15
FIRST_RETRY_S = 2
LONGEST_RETRY_S = 60  # mail servers lock out those who keep trying
MAX_TITLE_LETTERS = 150
_UNLIMITED_LETTERS = 32_768  # what Apprise declares for a service that has no limit
_TYPES = ("info", "warning", "failure", "failure")  # by severity
_LOGGERS_OF_URLS = ("apprise", "urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager")


def notify_sinks(urls: Sequence[str], file: str | Path | None, least_level: int, digest_s: float) -> list[Sink]:
    places = {f"--notify number {number}": url for number, url in enumerate(urls, 1)}
    if file:
        lines = map(str.strip, Path(file).read_text(encoding="utf-8-sig", errors="replace").splitlines())
        wanted = {f"{file}, line {at}": line for at, line in enumerate(lines, 1) if line and not line.startswith("#")}
        if not wanted:
            raise InputError(f"{file} has no URL. Write one on each line.")
        places |= wanted
    sinks: list[Sink] = []
    met: Counter[str] = Counter()
    for place, url in places.items():
        service = _service(url, place)
        name = f"{service.service_name} notifications"
        met[name] += 1
        sinks.append(NotifySink(name if met[name] == 1 else f"{name} {met[name]}", service, least_level, digest_s))
    return sinks


def _service(url: str, place: str) -> Any:
    import apprise  # slow to import

    for name in _LOGGERS_OF_URLS:  # for the whole process, because Apprise sends from threads of its own
        logging.getLogger(name).disabled = True
    asset = apprise.AppriseAsset(app_id=PRODUCT, app_desc=PRODUCT, async_mode=False, image_url_mask="")
    if (service := apprise.Apprise.instantiate(url, asset)) is None:
        raise InputError(
            f"{place} is no URL that Apprise takes. Write it like mailtos://USER:PASSWORD@HOST?to=ADDRESS, or "
            "jsons://HOST/PATH for a webhook."
        )
    return service


def digest(alerts: list[Incident], most_letters: int | None) -> tuple[str, str]:
    """A title, and a line for each alert. The gravest come first, and those that do not fit are counted."""
    alerts = by_severity(alerts)
    rest = f", and {counted(len(alerts) - 1, 'more alert')}" if len(alerts) > 1 else ""
    heading = f"{PRODUCT} on {socket.gethostname()}: {alerts[0].severity.upper()} {alerts[0].sentence}"
    title = printable(heading)[: MAX_TITLE_LETTERS - len(rest)] + rest
    lines = [line for alert in alerts for line in alert_lines(alert, "text")]
    if most_letters is None:
        return title, "\n".join(lines)
    room = most_letters - len(title) - 50  # some services put the title in the body, and the count needs room too
    shown = [lines[0][: max(room, 0)]]
    for line in lines[1:]:
        room -= len(shown[-1]) + 1
        if len(line) > room:
            shown.append(f"{len(lines) - len(shown):,} more are on the dashboard.")
            break
        shown.append(line)
    return title, "\n".join(shown)


class NotifySink(Sink):
    most_alerts = DIGEST_ALERTS

    def __init__(self, name: str, service: Any, least_level: int, digest_s: float) -> None:
        import apprise

        self.name = name
        self._apprise = apprise.Apprise(service)
        self._most_letters = service.body_maxlen if 0 < service.body_maxlen < _UNLIMITED_LETTERS else None
        self._least_level = least_level
        self._digest_s = digest_s
        self._owed = 0
        self._burst_s = self._grown_s = 0.0  # when the first and the latest of those came
        self._next_s = 0.0
        self._retry_s = FIRST_RETRY_S

    def is_ready(self, owed: int) -> bool:
        now_s = time.monotonic()
        if not self._owed:
            self._burst_s = now_s
        if owed > self._owed:
            self._grown_s = now_s
        self._owed = owed
        is_gathered = now_s >= min(self._grown_s + QUIET_S, self._burst_s + LONGEST_BURST_S)
        return owed > 0 and is_gathered and now_s >= self._next_s

    def send(self, alerts: list[Incident]) -> None:
        wanted = [alert for alert in alerts if alert.level >= self._least_level or alert.kind in ALWAYS_SENT]
        if wanted:
            title, body = digest(wanted, self._most_letters)
            kind = _TYPES[max(alert.level for alert in wanted)]
            if not self._apprise.notify(body=body, title=title, notify_type=kind, body_format="text"):
                self._next_s = time.monotonic() + self._retry_s
                self._retry_s = min(2 * self._retry_s, LONGEST_RETRY_S)
                raise OSError("the service could not be reached, or refused the message")
            self._next_s = time.monotonic() + self._digest_s
            self._retry_s = FIRST_RETRY_S
        self._owed = 0
