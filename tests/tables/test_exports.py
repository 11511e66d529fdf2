"""Learning from one export and judging the next, as an engineer does."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from table_files import lines, saved

import coilwarden
from coilwarden.base.wording import moment_text


def readings(start, count, spike_at=None):
    rng = np.random.default_rng(count)
    for minute in range(count):
        pressure = 55.5 if minute == spike_at else round(rng.uniform(3.9, 4.1), 2)
        yield datetime.fromisoformat(start) + timedelta(minutes=minute), pressure, round(rng.uniform(790, 810), 1)


def row_per_tag(rows):
    samples = ((time, *pair) for time, *values in rows for pair in zip(("pressure", "level"), values, strict=True))
    return lines("VarName;TimeString;VarValue;Validity", *(f"{tag};{time};{value};1" for time, tag, value in samples))


def date_and_time(rows):
    return lines("Date,Time,pressure,level", *(f"{time:%Y/%m/%d,%H:%M:%S},{one},{other}" for time, one, other in rows))


def outage_words(rows):
    cells = ((time, "NO DATA" if time.minute % 6 == 1 else pressure, level) for time, pressure, level in rows)
    return lines("time,pressure,level", *(",".join(map(str, row)) for row in cells))


@pytest.mark.parametrize("export", [row_per_tag, date_and_time, outage_words])
def test_a_spike_is_one_incident_at_its_time(export, tmp_path):
    baseline = coilwarden.learn(saved(tmp_path, export(readings("2024-03-14 08:00", 600))))
    today = saved(tmp_path, export(readings("2024-03-15 13:00", 20, spike_at=10)))
    (incident,) = coilwarden.detect(today, baseline).alerts
    assert "pressure is 55.5" in incident.sentence
    assert moment_text(incident.first_us) == "2024-03-15 13:10:00"


def test_a_change_in_the_last_digit_of_a_large_value_is_found(tmp_path):
    def table(total, count):
        return lines(
            "time,total,level", *(f"{time},{total},{level}" for time, _, level in readings("2024-03-14", count))
        )

    baseline = coilwarden.learn(saved(tmp_path, table(123_456_789, 600)))
    (incident,) = coilwarden.detect(saved(tmp_path, table(123_456_790, 20)), baseline).incidents
    assert "123,456,790" in incident.sentence
