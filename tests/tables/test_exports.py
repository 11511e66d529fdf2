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


def test_a_totaliser_is_judged_and_printed_to_its_last_digit(tmp_path):
    def table(totals):
        return lines("time,total", *(f"{1710403200 + 60 * row},{total}" for row, total in enumerate(totals)))

    totals = 123_456_789 + np.cumsum(np.random.default_rng(0).integers(1, 3, 700))
    baseline = coilwarden.learn(saved(tmp_path, table(totals[:600])))
    assert coilwarden.info(baseline)["points"]["seen_high"].to_list() == [totals[599]]
    totals[650:] += 501
    (incident,) = coilwarden.detect(saved(tmp_path, table(totals[600:])), baseline).incidents
    assert f"{totals[650]:,}" in incident.sentence
