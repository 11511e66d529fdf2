"""Dates and times of day, written as text, to seconds."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from coilwarden.base.lazy import pl
from coilwarden.base.zones import zone_named
from coilwarden.tables.cells import without_missing

HOUR_S = 3600
DAY_S = 86_400
YEAR_FIRST = "%Y-%m-%d"
DAY_FIRST = "%d-%m-%Y"
MONTH_FIRST = "%m-%d-%Y"
YEAR_LAST = (DAY_FIRST, MONTH_FIRST, "%d-%b-%Y", "%b-%d-%Y")
DATE = (
    r"(?:[a-z]{3,9},? )??(?P<first>\d{1,4}|[a-z]{3})[a-z]*[-/. ]+"
    r"(?P<middle>\d{1,2}|[a-z]{3})[a-z]*[-/., ]+(?P<last>\d{1,4})"
)
_ZONE = (
    r"(?:utc|gmt)?[-+]\d\d?:?(?:\d\d)?(?: ?[\[(]?[a-z_/ ]+[\])]?)?|\[?[a-z]+/[a-z_/-]+\]?|"
    r"[a-zä. ]+(?:time|zeit)|\(?[a-z]{1,5}\)?"
)
_SECOND = r"(?:[:.](?P<second>\d\d(?:[.,:]\d+)?))?"
_HALF_AND_ZONE = rf" ?(?:(?P<half>[ap])\.?m\b\.?)? ?(?P<zone>{_ZONE})?"
_DATE_AND_TIME = rf"^{DATE}(?:[t ,_]+(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d){_SECOND})?{_HALF_AND_ZONE})?$"
# Access and SQL Server put a time of day on the day from which they count.
TIME_OF_DAY = rf"^(?:1899-12-3[01] |1900-01-01 )?(?P<hour>\d\d?):(?P<minute>\d\d){_SECOND}{_HALF_AND_ZONE}$"
_REARRANGED = {
    r"^([a-z]{3} [a-z]{3} +\d+) (\d\d:\S+(?: \S+)?) (\d{4})$": "$1 $3 $2",  # Thu Mar 14 08:00:00 CET 2024
    r"^(\d{4})(\d\d)(\d\d)[t _-](\d\d):?(\d\d):?(\d\d)": "$1-$2-$3 $4:$5:$6",
}


def _parts(text: pl.Series, pattern: str) -> pl.DataFrame:
    text = text.str.normalize("NFKC").str.to_lowercase()
    example = next(iter(text.drop_nulls().head(1)), "")
    for form, usual_form in _REARRANGED.items():
        if re.match(form, example):
            text = text.str.replace(form, usual_form)
    return text.str.extract_groups(pattern).struct.unnest()


def _number(name: str) -> pl.Expr:
    return pl.col(name).str.replace("[,:]", ".").cast(pl.Float64, strict=False).fill_null(0)


def _clock_s() -> pl.Expr:
    afternoon_hours = pl.when(pl.col("half") == "p").then(12).otherwise(0)
    hour = pl.when(pl.col("half").is_null()).then(_number("hour")).otherwise(_number("hour") % 12 + afternoon_hours)
    return hour * HOUR_S + _number("minute") * 60 + _number("second")


def local_times(text: pl.Series, patterns: Iterable[str]) -> tuple[dict[str, pl.Series], pl.Series]:
    """Seconds since 1970 under each date pattern, null where it does not fit; and the zone that each time names."""
    parts = _parts(text, _DATE_AND_TIME)
    year_first = pl.col("first").str.len_chars() == 4
    has_short_year = ~year_first & (pl.col("last").str.len_chars() == 2)
    century = pl.when(pl.col("last") < "70").then(pl.lit("20")).otherwise(pl.lit("19"))
    last = pl.when(has_short_year).then(century + pl.col("last")).otherwise("last")
    parts = parts.select(
        "zone", year_first=year_first, date=pl.concat_str("first", "middle", last, separator="-"), clock_s=_clock_s()
    )
    seconds = parts.select(
        pl.when(pl.col("year_first") == (pattern == YEAR_FIRST))
        .then(pl.col("date").str.to_date(pattern, strict=False).cast(pl.Float64) * DAY_S + pl.col("clock_s"))
        .alias(pattern)
        for pattern in patterns
    )
    return seconds.to_dict(), parts["zone"]


def times_of_day(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Seconds since midnight, and zones."""
    parts = _parts(text, TIME_OF_DAY)
    return parts.select(pl.when(pl.col("hour").is_not_null()).then(_clock_s())).to_series(), parts["zone"]


def in_utc(local_s: pl.Series, zones: pl.Series) -> pl.Series:
    if not zones.count():
        return local_s
    rows = pl.DataFrame({"zone": zones, "hour": local_s // HOUR_S})
    cases = rows.drop_nulls().unique()
    ahead_s = pl.Series("ahead_s", [_ahead_s(zone, hour) for zone, hour in cases.rows()], pl.Float64)
    rows = rows.join(cases.with_columns(ahead_s), on=["zone", "hour"], how="left", maintain_order="left")
    return local_s - rows["ahead_s"].fill_null(0)


def wall_time(hour: float) -> datetime:
    """Of hours since 1970, kept within the calendar."""
    return datetime(1970, 1, 1) + timedelta(hours=min(max(hour, 0), 7e7))


def _ahead_s(zone: str, hour: float) -> float:
    return (zone_named(zone).utcoffset(wall_time(hour)) or timedelta()).total_seconds()


def looks_like_dates(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype in (pl.Datetime, pl.Date, pl.Time)
    text = without_missing(column.drop_nulls().head(1000)).drop_nulls()
    if not text.str.contains(r"\d").any():
        return False
    readings, _ = local_times(text, (YEAR_FIRST, *YEAR_LAST))
    dates = pl.select(pl.coalesce(*readings.values())).to_series()
    return dates.count() >= 0.9 * len(text) or times_of_day(text)[0].count() >= 0.9 * len(text)
