"""Headers of several rows or of none, outage words, code pages and large values."""

import numpy as np
import pytest
from table_files import after_eight_s, lines, points, read, saved

from coilwarden import InputError
from coilwarden.tables.reader import read_as
from coilwarden.tables.tally import Tally

ROWS = [f"2024-03-14 08:0{minute}:00,{minute % 3}.5,{800 + minute % 2}" for minute in range(6)]
PRESSURES = [0.5, 1.5, 2.5] * 2
LEVELS = [800, 801] * 3


@pytest.mark.parametrize(
    "header",
    [
        ["Time,1,2", ",pressure,level", ",COM1,COM1", ",DT10,DT12", ",REAL,REAL", ",bar,mm"],
        ["time,pressure,level", ",-,-"],
        ["time,pressure,level", "UTC,[bar],[mm]"],
        ["time,pressure,level", ",40001,40002", ",bar,mm"],
        ["Tag,pressure,level", "Unit,bar,mm", "Max,10,2000"],
        [",pressure,level", "time,bar,mm"],
        ["TOA5,station,CR1000", "TIMESTAMP,pressure,level", "TS,bar,mm", ",Avg,Smp"],
        ["# time,pressure,level"],
    ],
)
def test_stacked_headers(header, tmp_path):
    table = read(saved(tmp_path, lines(*header, *ROWS)))
    assert points(table) == {"pressure": PRESSURES, "level": LEVELS}
    assert after_eight_s(table)[0] == 0


def test_headings_tell_repeated_names_apart(tmp_path):
    text = lines(",Tank 1,,Tank 2,", "time,flow,level,flow,level", *(f"{row},1,2" for row in ROWS))
    assert list(points(read(saved(tmp_path, text)))) == ["Tank 1 flow", "Tank 1 level", "Tank 2 flow", "Tank 2 level"]


def test_a_name_may_look_like_a_pattern(tmp_path):
    assert list(points(read(saved(tmp_path, lines("time,^a.*$,level", *ROWS))))) == ["(^a.*$)", "level"]


def test_registers_may_be_the_names(tmp_path):
    assert list(points(read(saved(tmp_path, lines("time,40001,40002", *ROWS))))) == ["40001", "40002"]


@pytest.mark.parametrize("gap", ["\t", "   "])
def test_zeeks_logs_alone_or_joined(gap, tmp_path):
    rows = [f'{1710403200 + row}.0\t"x\t{row or "-"}{gap}{"Malicious" if row % 4 else "Benign"}' for row in range(4)]
    head = ["#separator \\x09", "#set_separator\t,", "#path\tconn", f"#fields\tts\turi\tduration{gap}label"]
    log = lines(*head, "#types\ttime\tstring\tinterval\tstring", *rows, "#close\t2024-03-14-09-00-00")
    table = read(saved(tmp_path, log * 2, "conn.log"))
    assert table.class_counts() == {"Benign": 2, "Malicious": 6}
    assert points(table)["duration"] == [None, 1, 2, 3] * 2


@pytest.mark.parametrize("row", ["{},{}", "{};{}", "{}\t{}", "   {:.4e}   {:.4e} ", "{} {}"])
def test_bare_numbers_get_numbered_columns(row, tmp_path):
    text = lines(*map(row.format, PRESSURES, LEVELS))
    text = text.replace(".", ",") if ";" in row else text
    assert points(read(saved(tmp_path, text))) == {"column 1": PRESSURES, "column 2": LEVELS}


def test_bare_rows_with_times_and_one_bare_column(tmp_path):
    assert after_eight_s(read(saved(tmp_path, lines("Plant 7", *ROWS)))) == [0, 60, 120, 180, 240, 300]
    assert points(read(saved(tmp_path, lines(*PRESSURES)))) == {"column 1": PRESSURES}


@pytest.mark.parametrize(
    "word", ["NO DATA", "Bad", "I/O Timeout", "[-11059] No Good Data For Calculation", "---", "Keine Daten"]
)
@pytest.mark.parametrize("readings", [50, 5])
def test_outage_words_are_missing_values_at_any_share(word, readings, tmp_path):
    expected = [None] * (60 - readings) + [row * 7 % 11 + 0.5 for row in range(readings)]
    rows = [f"{value or word},2024-03-14 08:{row:02}:00,{row % 2}" for row, value in enumerate(expected)]
    table = read(saved(tmp_path, lines("pressure,time,pump", *rows)))
    assert points(table)["pressure"] == expected
    today = saved(tmp_path, lines("pressure,time,pump", *rows[:10]))
    assert points(read_as(today, table.schema, table.classes, Tally()))["pressure"] == [None] * 10


def test_an_outage_of_every_column_keeps_its_rows(tmp_path):
    text = lines("time,pressure,level", "2024-03-14 07:59:00,Bad,Bad", *ROWS)
    assert points(read(saved(tmp_path, text)))["level"] == [None, *LEVELS]


def test_a_column_that_starts_in_a_long_outage_is_still_numbers(tmp_path):
    text = lines("pressure,pump", *["Shutdown,1", "Shutdown,0"] * 4000, "2.5,1")
    assert points(read(saved(tmp_path, text)))["pressure"][-2:] == [None, 2.5]


def test_states_stay_text_and_numbers_with_units_are_refused(tmp_path):
    table = read(saved(tmp_path, lines("mode,flow", *["0,1", "1,2", "Manual,1"] * 9)))
    assert table.schema.features[0].categories == ["0", "1", "manual"]
    with pytest.raises(InputError, match="should hold numbers, but has '4 l/s'"):
        read_as(saved(tmp_path, lines("mode,flow", *["0,4 l/s"] * 9)), table.schema, table.classes, Tally())


@pytest.mark.parametrize(
    ("name", "code_page"),
    [
        ("Température entrée °C", "cp1252"),
        ("Füllstand Behälter m³", "cp1252"),
        ("Ciśnienie wejściowe", "cp1250"),
        ("Давление на входе", "cp1251"),
        ("入口温度", "cp932"),
        ("°C", "utf-8"),
    ],
)
def test_names_show_as_they_were_typed(name, code_page, tmp_path):
    text = lines(f"time,{name},level", *ROWS * 50)
    assert next(iter(points(read(saved(tmp_path, text.encode(code_page)))))) == name


def test_a_model_that_learned_garbled_names_and_states_still_finds_them(tmp_path):
    rows = ["État,level", "arrêt,1", ",2"]
    old = read(saved(tmp_path, lines(*rows).replace("É", "\ufffd").replace("ê", "\ufffd")))
    table = read_as(saved(tmp_path, lines(*rows).encode("cp1252")), old.schema, old.classes, Tally())
    assert points(table)["\ufffdtat=arr\ufffdt"] == [1, 0]


def test_a_totaliser_keeps_its_last_digits(tmp_path):
    totals = 123_456_789 + np.cumsum(np.random.default_rng(0).integers(9, 12, 3000)) + 0.5
    text = lines("time,total,flow", *(f"{1710403200 + row},{total},0.1" for row, total in enumerate(totals)))
    records = read(saved(tmp_path, text)).records
    assert records[5:].readings()[:, 0].tolist() == totals[5:].tolist()
    assert records.values[:, 0].tolist() == totals.astype(np.float32).tolist()
