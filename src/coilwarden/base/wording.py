"""Numbers, times and lists as people read them, and durations as they write them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo

from coilwarden.base.errors import InputError
from coilwarden.base.zones import zone_named

_UNITS_S = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_EPOCH = datetime.fromtimestamp(0, UTC)


def printable(text: str) -> str:
    """Text from files and the wire must not be able to drive a terminal or forge a line of a log."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str], most: int = 3) -> str:
    shown = [*items[:most], "others"] if len(items) > most else list(items)
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def number_text(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.5g}"


def size_text(count: int) -> str:
    for name, unit in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= unit:
            return f"{count / unit:,.1f} {name}"
    return counted(count, "byte")


def moment(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time_us))


def moment_text(time_us: int) -> str:
    return f"{moment(time_us):%Y-%m-%d %H:%M:%S}"


def duration_text(seconds: float) -> str:
    for name, unit_s in (("days", 86_400), ("h", 3600), ("min", 60)):
        if abs(seconds) >= 2 * unit_s:
            return f"{seconds / unit_s:,.{int(abs(seconds) < 10 * unit_s)}f} {name}"
    return f"{seconds:.{3 if abs(seconds) >= 10 else 2}g} s"


def parse_duration_s(duration: str | float, option: str) -> float:
    """Such as 14d, 1h30m or 90 (seconds)."""
    text = re.sub(r"\s", "", str(duration).lower())
    part = r"(\d+(?:\.\d+)?)(weeks?|days?|hours?|minutes?|seconds?|min|sec|[wdhms]|$)"
    seconds = sum(float(number) * _UNITS_S[unit[:1] or "s"] for number, unit in re.findall(part, text))
    if re.sub(part, "", text) or not 0 < seconds < 1e10:
        raise InputError(f"{option}: {duration!r} is not a duration. Write it like 14d, 12h, 30m or 90s.")
    return seconds


def parse_moment_us(text: object, where: str, zone: tzinfo | None = UTC) -> int:
    """An ISO 8601 time, in `zone` unless an offset or a zone's name follows it; or seconds since 1970."""
    given = str(text).strip()
    try:
        if re.fullmatch(r"\d{9,11}(\.\d*)?", given):
            return round(float(given) * 1e6)
        if named := re.fullmatch(r"(.*?\d) ?([\[(]?(?![ap]m$)[a-z][a-z.].*)", given, re.IGNORECASE):
            given = named[1]
            zone = zone_named(named[2])
        time = datetime.fromisoformat(given.upper())
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except ValueError:
        raise InputError(f"{where}: {text!r} is not a time. Write it like 2024-01-31 13:45:00.") from None
    return (time.replace(tzinfo=time.tzinfo or zone) - _EPOCH) // timedelta(microseconds=1)
