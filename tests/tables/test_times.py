"""However a row's time is written, it is the same time, and never one in 1970."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from table_files import EIGHT_S, after_eight_s, lines, points, read, saved

from coilwarden import InputError
from coilwarden.base.wording import parse_moment_us
from coilwarden.tables import delimited

ZONED = [
    *("09:00:00 CET", "10:00:00 cest", "03:00:00 EST", "01:00:00 PDT", "08:00:00 GMT", "09:00:00 MEZ", "09:00CET"),
    *("13:30:00 +05:30", "09:00:00 UTC+1", "09:00:00 GMT+01:00", "08:00:00Z", "09:00:00 Europe/Berlin"),
    *("04:00:00 America/New_York", "09:00:00+01:00[Europe/Paris]", "09:00:00 W. Europe Standard Time"),
    "04:00:00 Eastern Daylight Time",
]


def timed(folder, header, times):
    rows = [f"{time};{row * 7 % 5}" for row, time in enumerate(times)]
    return read(saved(folder, lines(f"{header};level", *rows)))


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Date;Time", "2024/03/14;08:0{}:00"),
        ("Time;Date", "8:0{} AM;3/14/2024"),
        ("Datum;Uhrzeit", "14.03.2024;08:0{}:00,000"),
        ("Date;Time", "2024-03-14 00:00:00;1899-12-30 08:0{}:00"),
        ("Date;Time", "14-Mar-24;09:0{}:00 CET"),
        ("Date;Time", "45365;08:0{}"),
        ("Date;Time", "20240314;80{}00"),
        ("frame.time", "Mar 14, 2024 09:0{}:00.000000000 CET"),
        ("t", "Thu Mar 14 09:0{}:00 CET 2024"),
        ("t", "20240314T080{}00Z"),
        ("time", "20240314080{}00"),
        ("time", "2024-03-14 08:0{}:00:000"),
    ],
)
def test_times_in_one_column_or_two(header, form, tmp_path):
    table = timed(tmp_path, header, [form.format(minute) for minute in range(6)])
    assert after_eight_s(table) == [0, 60, 120, 180, 240, 300]
    assert list(points(table)) == ["level"]


@pytest.mark.parametrize(
    ("header", "written"),
    [
        *((name, lambda days, _: f"{days:.10f}") for name in ("time", "Timestamp", "t", "Zeit", "x", "")),
        ("Time_ms", lambda days, _: f"{days * 1e6:.2f}"),
        ("time", lambda _, seconds: int(seconds + 11_644_473_600) * 10**7),
        ("time", lambda _, seconds: int(seconds + 62_135_596_800) * 10**7),
        ("Date;Time", lambda days, _: f"2024-03-14;{days % 1:.10f}"),
    ],
)
def test_times_as_numbers(header, written, tmp_path):
    seconds = EIGHT_S + 60 * np.arange(6)
    table = timed(tmp_path, header, [written(each / 86_400 + 25_569, each) for each in seconds])
    assert after_eight_s(table) == [0, 60, 120, 180, 240, 300]


@pytest.mark.parametrize("step_s", [1, 0.1, 1.000123])
def test_seconds_since_a_start_are_not_taken_for_days(step_s, tmp_path):
    seconds = 45_365 + step_s * np.arange(6)
    assert timed(tmp_path, "time", seconds).records.time_s.tolist() == pytest.approx(seconds)


def test_milliseconds_in_a_third_column_and_a_date_that_changes(tmp_path):
    table = timed(tmp_path, "Date;Time;Millitm", ["03/14/2024;23:59:59;7", "03/15/2024;00:00:00;250"])
    assert after_eight_s(table) == [57_599.007, 57_600.25]
    assert list(points(table)) == ["level"]


@pytest.mark.parametrize("time", ZONED)
def test_zones_in_tables_and_as_typed(time, tmp_path):
    assert after_eight_s(timed(tmp_path, "time", [f"2024-03-14 {time}"])) == [0]
    assert parse_moment_us(f"2024-03-14 {time}", "--exclude") == EIGHT_S * 1e6


def test_a_zone_that_could_be_several_is_refused(tmp_path):
    with pytest.raises(InputError, match="'IST' does not name one time zone"):
        timed(tmp_path, "time", ["2024-03-14 08:00:00 IST"])


@pytest.mark.parametrize(
    ("times", "day"),
    [
        (["03.04.2024 08:00", "04.04.2024 08:00"], "2024-04-03"),
        (["03/04/2024 23:59", "03/05/2024 00:00"], "2024-03-04"),
        (["03/04/2024 23:59", "04/04/2024 00:00"], "2024-04-03"),
        (["03/04/2024 8:00 AM", "03/04/2024 9:00 AM"], "2024-03-04"),
        (["31.12.98 08:00", "31.12.98 09:00"], "1998-12-31"),
    ],
)
def test_day_and_month_are_told_apart(times, day, tmp_path):
    assert str(np.datetime64(int(timed(tmp_path, "time", times).records.time_s[0]), "s")).startswith(day)


@pytest.mark.parametrize(
    "times", [["1710403200", "0", "1710403260"], ["2024-03-14 08:00", "1970-01-01 00:00", "2024-03-14 08:01"]]
)
def test_an_unset_time_is_a_missing_one(times, tmp_path):
    rows = lines("time,level", *(f"{time},1" for time in times))
    assert after_eight_s(read(saved(tmp_path, rows), time="time")) == [0, 0, 60]


def test_times_with_no_date_go_on_past_midnight(tmp_path):
    time_s = timed(tmp_path, "time", ["23:59:00", "00:00:00", "00:01:00"]).records.time_s
    assert np.diff(time_s).tolist() == [60, 60]


def night(repeated_hour):
    """Every five minutes, from an hour before the one that comes twice to an hour after it."""
    start = datetime.fromisoformat(repeated_hour)
    return [start + timedelta(minutes=minute) for minute in (*range(-60, 60, 5), *range(0, 120, 5))]


@pytest.mark.parametrize("hour", ["2024-10-27 02:00", "2024-11-03 01:00", "2025-04-06 02:00"])
@pytest.mark.parametrize("block_bytes", [1 << 20, 200])
def test_the_night_the_clocks_go_back_keeps_its_order(hour, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block_bytes)
    time_s = timed(tmp_path, "time", night(hour)).records.time_s
    assert (np.diff(time_s) > 0).all()
    assert time_s[-1] - time_s[0] == 175 * 60


def test_so_does_a_night_that_is_newest_first_or_sorted_by_tag(tmp_path):
    times = night("2024-10-27 02:00")
    assert (np.diff(timed(tmp_path, "time", times[::-1]).records.time_s) < 0).all()
    rows = [f"{tag},{time},{number}" for tag in "ab" for number, time in enumerate(times)]
    table = read(saved(tmp_path, lines("tag,time,value", *rows)))
    assert points(table) == {"a": list(range(48)), "b": list(range(48))}


def test_on_another_night_the_times_are_taken_as_written(tmp_path):
    assert np.diff(timed(tmp_path, "time", night("2024-10-20 02:00")).records.time_s).min() == -55 * 60
