"""Time zones by the names that people and programs write after a time."""

import logging
import re
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache

from coilwarden.base.errors import InputError

log = logging.getLogger("coilwarden")
_NAMES_BY_HOURS = {
    -10: "hst, hawaiian",
    -9: "akst, alaskan, alaska",
    -8: "pst, akdt, pacific",
    -7: "mst, pdt, mountain",
    -6: "cst, mdt, central",
    -5: "est, cdt, cot, pet, eastern",
    -4: "edt, clt, atlantic",
    -3.5: "nst",
    -3: "adt, brt, art, clst",
    -2.5: "ndt",
    0: "z, ut, utc, gmt, wet, coordinated universal, greenwich mean, british, western european",
    1: "cet, met, mez, bst, west, wat, central european, central europe, w. europe, romance, mitteleuropäische",
    2: "cest, cedt, mest, mesz, eet, sast, cat, eastern european, e. europe, fle, gtb, south africa",
    3: "eest, msk, trt, eat, idt, russian, turkey, arab",
    4: "arabian",
    5: "pkt",
    5.5: "india",
    7: "wib, ict",
    8: "awst, sgt, hkt, myt, pht, wita, china, singapore, taipei, w. australia",
    9: "jst, kst, wit, tokyo, japan, korea",
    9.5: "acst",
    10: "aest, aus eastern",
    10.5: "acdt",
    11: "aedt",
    12: "nzst, new zealand",
    13: "nzdt",
}
_HOURS = {name: hours for hours, names in _NAMES_BY_HOURS.items() for name in names.split(", ")}
_OFFSET = r"(?:utc|gmt)? ?(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?(?:[ \[(].*)?"
_SPELLED_OUT = r"(?P<name>.+?) (?:standard ?|(?P<summer>daylight |summer |sommer))?(?:time|zeit)"


@lru_cache(maxsize=256)
def zone_named(text: str) -> tzinfo:
    """An offset, an abbreviation, a name as Windows prints it, or a place such as Europe/Berlin."""
    name = text.strip(" []()").lower()
    if offset := re.fullmatch(_OFFSET, name):
        ahead = timedelta(hours=int(offset["hours"]), minutes=int(offset["minutes"] or 0))
        return timezone(-ahead if offset["sign"] == "-" else ahead)
    summer_hours = 0
    if spelled := re.fullmatch(_SPELLED_OUT, name):
        name = spelled["name"]
        summer_hours = 1 if spelled["summer"] else 0
    if name == "cst":
        log.warning("CST is read as North America's Central time. For China's, write +08:00 in its place.")
    if name in _HOURS:
        return timezone(timedelta(hours=_HOURS[name] + summer_hours))
    from zoneinfo import ZoneInfo, available_timezones

    for place in available_timezones() if "/" in name else ():
        if place.lower() == name:
            return ZoneInfo(place)
    raise InputError(f"{text.upper()[:60]!r} does not name one time zone. Write its offset, such as +05:30.")
