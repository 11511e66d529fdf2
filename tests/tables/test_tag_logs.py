"""Exports with one row for each tag and time become a column for each tag."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from table_files import EIGHT_S, after_eight_s, lines, points, read, saved

from coilwarden import InputError
from coilwarden.tables import delimited, disk_sort, layout
from coilwarden.tables.reader import read_as
from coilwarden.tables.schema import Column
from coilwarden.tables.tally import Tally

# Second, tag, value, and whether it is good. The level is logged only once more, and the pressure fails once.
SAMPLES = [(0, "pressure", 3.5, True), (0, "level", 800, True), (1, "pressure", 0, False)]
SAMPLES += [(2, "pressure", 4.25, True), (2, "level", 810, True), (3, "pressure", 4.5, True)]
POINTS = {"pressure": [3.5, None, 4.25, 4.5], "level": [800, 800, 810, 810]}
ISO = "2024-03-14 08:00:0{second}"
EXPORTS = {
    "WinCC panel": (
        '"VarName";"TimeString";"VarValue";"Validity";"Time_ms"',
        '"{tag}";"14.03.2024 08:00:0{second}";{comma};{status};45365333333,33',
        (1, 0),
    ),
    "WinCC archive": ("ValueName;Timestamp;RealValue;Quality;Flags", "{tag};" + ISO + ";{comma};{status};0", (128, 24)),
    "FactoryTalk": (
        ";Date,Time,Millitm,Tagname,Value,Status,Marker",
        "03/14/2024,08:00:0{second},000,{tag},   {value},{status},B",
        (" ", "E"),
    ),
    "PI": ("tag,time,value,status,questionable", "{tag},14-Mar-24 08:00:0{second},{value},{status},False", (0, -246)),
    "PI Web API": ("Name,Timestamp,Value,Good", "{tag},2024-03-14T08:00:0{second}Z,{value},{status}", (True, False)),
    "PI questionable": ("Tag,Time,Value,Questionable", "{tag}," + ISO + ",{value},{status}", (False, True)),
    "Ignition": (
        "tagpath,intvalue,floatvalue,stringvalue,datevalue,dataintegrity,t_stamp",
        "{tag},,{value},,,{status},171040320{second}000",
        (192, 0),
    ),
    "Ignition query": ("path,value,quality,timestamp", "{tag},{value},{status}," + ISO, ("Good", "Bad_Stale")),
    "Wonderware": ("DateTime,TagName,Value,Quality", ISO + ",{tag},{value},{status}", (0, 1)),
    "OPC UA": ("NodeId,SourceTimestamp,Value,StatusCode", "{tag}," + ISO + ",{value},{status}", ("0x0", "0x80310000")),
    "Kepware": ("_NAME,_VALUE,_TIMESTAMP,_QUALITY", "{tag},{value}," + ISO + ",{status}", (192, 64)),
    "other names": ("Messstelle;Zeit;Messwert;Status", "{tag};" + ISO + ";{comma};{status}", ("OK", "Bad")),
}


def export(kind, samples=SAMPLES):
    header, row, (good, bad) = EXPORTS[kind]
    rows = [
        row.format(second=second, tag=tag, value=value, comma=str(value).replace(".", ","), status=good if ok else bad)
        for second, tag, value, ok in samples
    ]
    return lines(header, *rows)


@pytest.mark.parametrize("kind", EXPORTS)
def test_each_historians_export_gives_the_same_points(kind, tmp_path):
    table = read(saved(tmp_path, export(kind)))
    assert points(table) == POINTS
    assert after_eight_s(table) == [0, 1, 2, 3]


@pytest.mark.parametrize("order", [lambda sample: sample[1], lambda sample: -sample[0]])
def test_samples_may_be_sorted_by_tag_or_newest_first(order, tmp_path):
    assert points(read(saved(tmp_path, export("PI", sorted(SAMPLES, key=order))))) == POINTS


def test_each_tag_may_have_a_file_of_its_own(tmp_path):
    for tag in POINTS:
        saved(tmp_path, export("PI", [sample for sample in SAMPLES if sample[1] == tag]), f"{tag}.csv")
    assert points(read(tmp_path)) == POINTS


def test_a_tag_is_the_same_in_any_letter_case(tmp_path):
    assert points(read(saved(tmp_path, export("PI", [(0, "Flow", 1, True), (1, "FLOW", 2, True)])))) == {"Flow": [1, 2]}


def test_a_frame_is_read_as_a_file_is(tmp_path):
    assert points(read(pl.read_csv(saved(tmp_path, export("Kepware")), try_parse_dates=True))) == POINTS


def test_winccs_own_rows_are_no_tags(tmp_path):
    text = export("WinCC panel") + lines('"$RT_OFF$";"14.03.2024 08:00:09";0;2;45365333333,33', '"$RT_COUNT$";7;;;;')
    assert points(read(saved(tmp_path, text))) == POINTS


def test_a_scan_that_takes_milliseconds_is_one_row(tmp_path):
    rows = [f"2024-03-14 08:00:0{second},{995 + tag},{tag},{second}" for second in (0, 1) for tag in (0, 1)]
    table = read(saved(tmp_path, lines("DateAndTime,Millitm,TagIndex,Val", *rows)))
    assert points(table) == {"tag 0": [0, 1], "tag 1": [0, 1]}
    assert after_eight_s(table) == [0.995, 1.995]


def test_states_outages_devices_and_labels(tmp_path):
    rows = ["0,p1,pump,Running,normal", "0,p1,target flow,1.5,normal", "0,p2,target flow,7,normal"]
    rows += ["1,p1,target flow,I/O Timeout,normal", "2,p1,pump,Stopped,attack", "2,p1,target flow,2.5,normal"]
    table = read(saved(tmp_path, lines("time,device,tag,value,label", *(f"171040320{row}" for row in rows))))
    assert points(table) == {
        "p1 pump=running": [1, 1, 0],
        "p1 pump=stopped": [0, 0, 1],
        "p1 target flow": [1.5, None, 2.5],
        "p2 target flow": [7, 7, 7],
    }
    assert table.labels.tolist() == [0, 0, 1]


def test_an_alarm_state_does_not_hide_its_value(tmp_path):
    text = lines("tag,time,value,status", "a,1710403200,1,Normal", "a,1710403201,99,High alarm")
    assert points(read(saved(tmp_path, text))) == {"a": [1, 99]}


@pytest.mark.parametrize("columns", ["time,mode,value", "time,name,value,flow"])
def test_a_wide_table_with_a_column_called_value_stays_wide(columns, tmp_path):
    rows = [[str(1710403200 + row), "ab"[row % 2], str(row % 3), "1"][: columns.count(",") + 1] for row in range(8)]
    assert "value" in points(read(saved(tmp_path, lines(columns, *map(",".join, rows)))))


def test_a_model_reads_another_export_and_tells_of_absent_and_new_tags(tmp_path):
    learned = read(saved(tmp_path, export("WinCC panel")))
    today = saved(tmp_path, export("Ignition", [(0, "level", 5, True), (1, "flow", 2, True)]))
    table = read_as(today, learned.schema, learned.classes, tally := Tally())
    assert points(table) == {"pressure": [None, None], "level": [5, 5]}
    assert tally.notes["tags that have no sample here, and so were not judged"] == 1
    assert tally.notes["tags that the model does not know"] == 1
    with pytest.raises(InputError, match="lacks the columns 'pressure', 'level'"):
        read_as(saved(tmp_path, export("PI", [(0, "flow", 5, True)])), learned.schema, learned.classes, Tally())


def test_a_model_of_the_saved_columns_still_gets_them(tmp_path):
    path = saved(tmp_path, export("PI"))
    learned = read(path)
    schema = replace(learned.schema, features=[Column("value")])
    assert points(read_as(path, schema, learned.classes, Tally())) == {"value": [3.5, 800, 0, 4.25, 810, 4.5]}
    assert len(read(path, device="tag")) == len(SAMPLES)


def test_too_many_tags_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "MAX_COLUMNS", 5)
    with pytest.raises(InputError, match="6 tags; the limit is 5"):
        read(saved(tmp_path, export("PI", [(0, f"tag{number}", 1, True) for number in range(6)])))


@pytest.mark.parametrize("seed", range(3))
def test_rows_equal_those_of_a_plain_loop_wherever_batches_end(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    samples = [(second, tag, int(rng.integers(999))) for second in range(120) for tag in "abcd" if rng.random() < 0.5]
    held = dict.fromkeys("abcd")
    rows = {}
    for second, tag, value in samples:
        held[tag] = value
        rows[second] = dict(held)
    shuffled = [samples[at] for at in rng.permutation(len(samples))]
    text = lines("time,tag,value", *(f"{EIGHT_S + second},{tag},{value}" for second, tag, value in shuffled))
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 900)
    monkeypatch.setattr(disk_sort, "BATCH_ROWS", 17)
    table = read(saved(tmp_path, text))
    assert after_eight_s(table) == list(rows)
    assert points(table) == {tag: [row[tag] for row in rows.values()] for tag in held}
