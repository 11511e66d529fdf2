"""Password guessing, from the pattern of its connections: many small ones to one login service in a short time.

Most logins are encrypted, so no refusal can be read. But a server hangs up after a few, so a guesser calls again.
"""

from __future__ import annotations

from collections import OrderedDict, deque

import numpy as np

from coilwarden.assets.census import Census
from coilwarden.base.arrays import Array
from coilwarden.base.wording import duration_text
from coilwarden.traffic.checks import Check
from coilwarden.traffic.hits import MEDIUM, plain_hits
from coilwarden.traffic.kinds import Facts, Kind, Topic, Words
from coilwarden.traffic.records import SECOND_US, TCP, Traffic
from coilwarden.wire.service_names import LOGIN_PORTS

LOGINS = 20
WINDOW_US = 180 * SECOND_US  # so a job may log in every ten seconds
USUAL_TIMES = 4  # where a baseline knows the link, it takes so many times its usual logins
MAX_LINKS = 16_384
_IS_LOGIN = np.isin(np.arange(1 << 16), LOGIN_PORTS)
Link = tuple[tuple, tuple, int]


def _words(facts: Facts) -> Words:
    return Words(
        f"{facts.source} tried to log in to {facts.service} on {facts.target} again and again, as in password guessing",
        f"fewer than {facts.hit['high']:,.0f} logins in {duration_text(WINDOW_US / SECOND_US)}",
        f"{facts.count:,} short connections in {duration_text(facts.duration_s)}",
    )


GUESSING = Kind(
    signature=122,
    name="password-guessing",
    title="Password guessing",
    severity=MEDIUM,
    rank=245,
    words=_words,
    topic=Topic.CONNECTION,
    family="logins",
    technique="T0886",
    category="Attempted User Privilege Gain",
)


def _links(ends: Array) -> list[Link]:
    return [(source, target, port) for source, target, _, port, _ in ends.tolist()]


class _Logins:
    """The latest on one link."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.times_us: deque[int] = deque(maxlen=limit)
        self.untold = 0

    def add(self, now_us: int) -> tuple[int, int]:
        """How many there are to tell, and when the first of them was."""
        self.times_us.append(now_us)
        self.untold = min(self.untold + 1, len(self.times_us))
        if len(self.times_us) < self.limit or abs(now_us - self.times_us[0]) > WINDOW_US:
            return 0, now_us
        untold = self.untold
        self.untold = 0
        return untold, self.times_us[-untold]

    def take_back(self) -> None:
        """One went on to carry data, so it was let in."""
        if self.times_us:
            self.times_us.pop()
            self.untold = max(0, self.untold - 1)


class GuessingCheck(Check):
    kinds = (GUESSING,)

    def __init__(self) -> None:
        self._logins: OrderedDict[Link, _Logins] = OrderedDict()
        self._limits: dict[Link, int] = {}
        self._forgotten = 0

    def trust(self, evidence: object) -> None:
        if not isinstance(evidence, Census):
            return
        ends = evidence.links["ends"]
        links = evidence.links[(ends["transport"] == TCP) & _IS_LOGIN[ends["target_port"]]]
        used_us = np.clip(links["last_us"] - links["first_us"], WINDOW_US, max(WINDOW_US, evidence.listened_us))
        limits = USUAL_TIMES * links["established"] * WINDOW_US // used_us
        self._limits = dict(zip(_links(links["ends"]), np.maximum(limits, LOGINS).tolist(), strict=True))
        self._logins.clear()

    def feed(self, traffic: Traffic) -> list[Array]:
        transfers = traffic.transfers
        is_login = (transfers["ends"]["transport"] == TCP) & _IS_LOGIN[transfers["ends"]["target_port"]]
        transfers = transfers[is_login & (transfers["is_first_request"] | transfers["has_grown"])]
        if not len(transfers):
            return []
        hits = plain_hits(len(transfers), GUESSING, MEDIUM, transfers["time_us"])
        hits["ends"] = transfers["ends"]
        hits["number"] = transfers["number"]
        hits["value"] = hits["low"] = np.nan
        rows = transfers[["time_us", "is_first_request", "has_grown"]].tolist()
        verdicts = [self._judge(link, *row) for link, row in zip(_links(transfers["ends"]), rows, strict=True)]
        hits["weight"], hits["time_us"], hits["high"] = zip(*verdicts, strict=True)
        return [hits[hits["weight"] > 0]]

    def _judge(self, link: Link, now_us: int, is_first_request: bool, has_grown: bool) -> tuple[int, int, int]:
        """How many logins to tell, when the first of them was, and the link's limit."""
        logins = self._logins_on(link, now_us)
        told = logins.add(now_us) if is_first_request else (0, now_us)
        if has_grown:
            logins.take_back()
        return *told, logins.limit

    def _logins_on(self, link: Link, now_us: int) -> _Logins:
        if link not in self._logins:
            if len(self._logins) == MAX_LINKS:
                _, oldest = self._logins.popitem(last=False)
                self._forgotten += any(abs(now_us - time_us) <= WINDOW_US for time_us in oldest.times_us)
            self._logins[link] = _Logins(self._limits.get(link, LOGINS))
        self._logins.move_to_end(link)
        return self._logins[link]

    def counters(self) -> dict[str, int]:
        return {"links whose logins were forgotten early because a table was full": self._forgotten}
