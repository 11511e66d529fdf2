"""Files as people save them give the same rows as a clean one, or an error that names the cause."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

import coilwarden
from coilwarden import InputError
from coilwarden.tables import delimited
from coilwarden.tables.reader import read_table
from coilwarden.tables.schema import ColumnOptions
from coilwarden.tables.tally import Tally
from coilwarden.tables.writer import write_table

HEADER = "flow,level,mode,label"
ROWS = ["1234.5,-2,auto,normal", "0.25,7,manual,attack", "3,1000,auto,normal", ",4,auto,normal"]
CLEAN = "\n".join([HEADER, *ROWS, ""])
VALUES = [[1234.5, -2, 1, 0], [0.25, 7, 0, 1], [3, 1000, 1, 0], [np.nan, 4, 1, 0]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
ARFF = """% note
@RELATION r
@attribute 'flow' real
@attribute level real
@attribute "mode" {auto, manual}
@attribute label {normal, attack}
"""
SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "thousands with points": SEMICOLONS.replace("1234", "1.234").replace("1000", "1.000"),
    "thousands with commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1000", '"1,000"'),
    "byte order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "title": "Plant 7, line 2\n\nExported,2024\n" + CLEAN,
    "padded title": "Plant 7,,,\n,,,\n" + CLEAN,
    "excel separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "units row": CLEAN.replace("label\n", "label\nm3/h,cm,,\n"),
    "total row": CLEAN + "Total,1009,,\n",
    "repeated header": "\n".join([HEADER, *ROWS[:2], "\ufeff" + HEADER, *ROWS[2:]]),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "all quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in [HEADER, *ROWS]),
    "letter case": CLEAN.replace("3,1000,auto,normal", "3,1000,AUTO,Normal"),
    "missing words": CLEAN.replace("\n,4", "\n#N/A,4"),
    "minus sign": CLEAN.replace("-2", "\u22122"),
    "arff": ARFF + "@DATA\n" + "\n".join(ROWS).replace("\n,", "\n% gap\n?,").replace("auto", "'auto'"),
    "gzip": gzip.compress(CLEAN.encode()),
}


def read(source, **options):
    tally = Tally()
    return read_table(source, ColumnOptions(**options), tally), tally


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_clean(table, copies=1):
    np.testing.assert_array_equal(table.records.values, np.tile(np.float32(VALUES), (copies, 1)))
    assert [table.classes.names[label] for label in table.labels] == ["normal", "attack", "normal", "normal"] * copies


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_rows(spelling, tmp_path):
    assert_clean(read(saved(tmp_path, SPELLINGS[spelling]))[0])


def test_containers_and_frames_give_the_same_rows(tmp_path):
    path = saved(tmp_path, CLEAN)
    pl.read_csv(path).write_parquet(tmp_path / "table[1].PARQUET")
    with zipfile.ZipFile(tmp_path / "tables.zip", "w") as archive:
        archive.writestr("a/one.csv.gz", SPELLINGS["gzip"])
        archive.write(tmp_path / "table[1].PARQUET", "two.parquet")
        archive.writestr("__MACOSX/._one.csv", "junk")
    saved(tmp_path, "about these files", "README.md")
    for source in (tmp_path / "table[1].PARQUET", pl.read_csv(path), pl.scan_csv(path), pd.read_csv(path)):
        assert_clean(read(source)[0])
    assert_clean(read([path, tmp_path / "tables.zip"])[0], copies=3)
    table, tally = read(tmp_path)
    assert_clean(table, copies=4)
    assert tally.notes["files skipped because they are not tables"] == 1


def test_columns_match_by_name_across_files(tmp_path):
    first = saved(tmp_path, CLEAN)
    pl.read_csv(first).select("label", "mode", "level", "flow").rename(str.upper).write_csv(tmp_path / "other.csv")
    assert_clean(read([first, tmp_path / "other.csv"])[0], copies=2)


@pytest.mark.parametrize("seed", range(5))
def test_where_blocks_end_changes_nothing(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    rows = [
        f'{row},{rng.integers(99)};5,"line\r\nbreak, {row % 2}",{["normal", "attack"][row % 2]}' for row in range(400)
    ]
    text = "\r\n".join(["a,b,note,label", *rows]).replace(";5", ".5")
    path = saved(tmp_path, text.replace("\r\n200,", "\r\n\r\n200,"))
    whole, _ = read(path)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", int(rng.integers(200, 900)))
    pieces, tally = read(path)
    np.testing.assert_array_equal(pieces.records.values, whole.records.values)
    assert (len(pieces), tally.notes) == (400, {"empty rows skipped": 1})


def test_decimal_commas_that_start_late_are_read(tmp_path):
    text = "a;b;label\n" + "1;2;normal\n4;3;attack\n" * 1500 + "1,5;2;attack\n"
    assert read(saved(tmp_path, text))[0].records.values[-1].tolist() == [1.5, 2]


def test_a_column_that_starts_empty_is_still_numbers(tmp_path):
    text = "a,b,label\n" + "1,,normal\n4,,attack\n" * 1500 + "1,2.5,attack\n"
    assert read(saved(tmp_path, text))[0].records.values[-1].tolist() == [1, 2.5]


def test_odd_numbers_are_repaired_and_counted(tmp_path):
    cells = ["Infinity", "-inf", "NaN", "?", "", "3.4e38", "1e300", "-1", "oops", *["1"] * 20]
    table, tally = read(saved(tmp_path, "a,b,label\n" + "".join(f"{cell},1,normal\n" for cell in cells)))
    np.testing.assert_allclose(table.records.values[:9, 0], [*[np.nan] * 5, 3.4e38, 3.4028235e38, -1, np.nan])
    assert tally.notes == {
        "words in 'a' read as missing": 1,
        "missing values": 4,
        "infinite values read as missing": 2,
        "values cut to 3.4e38": 1,
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "No traffic seen"),
        (HEADER + "\n", "No traffic seen"),
        ("Some words.\nAnd more.\n", "no header row"),
        (CLEAN + "1,2,auto,normal,5\n", "line 6: 5 cells, but the header has 4"),
        (CLEAN + '1,2,"auto,normal\n' + "\n".join(ROWS), "never closed"),
        (CLEAN + "level,flow,mode,label\n" + ROWS[0], "a second, different header"),
        ("a\tlabel\n1,234\tnormal\n", "decimals or thousands"),
        (gzip.compress(CLEAN.encode() * 50)[:-20], "damaged or cut short"),
        (b"PAR1 and nothing else", "damaged or cut short"),
        (b"\xd4\xc3\xb2\xa1" + bytes(20), "packet capture"),
        (bytes(range(256)), "not a text table"),
        (ARFF + "@data\n{0 1}\n", "sparse"),
        ("a,b\n1,2\n", "--label"),
        ("a,label\n1,red\n2,blue\n", "--normal.*blue, red"),
    ],
)
def test_bad_input_names_its_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, content))


@pytest.mark.parametrize("seed", range(40))
def test_damaged_text_is_read_or_refused_but_never_crashes(seed, tmp_path):
    rng = np.random.default_rng(seed)
    text = bytearray(
        ("time," + HEADER + "\n" + "".join(f"2024-01-{13 + k} 10:00,{ROWS[k % 4]}\n" for k in range(12))).encode()
    )
    for at in rng.integers(len(text), size=rng.integers(1, 12)):
        text[at] = rng.choice(list(b',;"\n\r\0\xff-e9 '))
    try:
        table, tally = read(saved(tmp_path, bytes(text)))
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert len(table) == tally.rows > 0
        assert not np.isinf(table.records.values).any()


@pytest.mark.parametrize(
    "times",
    [
        ("2024-01-31 13:45:00", "2024-02-01 01:45:30"),
        ("2024-01-31T14:45:00+01:00", "2024-02-01T01:45:30Z"),
        ("31/01/2024 13:45", "01/02/2024 01:45:30"),
        ("1/31/24 1:45 PM", "2/1/24 1:45:30 AM"),
        ("31.01.2024 13:45:00", "01.02.2024 01:45:30"),
        ("31 Jan 2024 13:45", "1 February 2024 01:45:30"),
        ("Jan 31, 2024 13:45", "Feb 1, 2024 01:45:30"),
        ("1706708700", "1706751930"),
        ("1706708700000", "1706751930000"),
        ("45322.572916666664", "45323.07326388889"),
    ],
)
def test_times_in_any_spelling(times, tmp_path):
    text = "date,a,label\n" + "".join(f'"{time}",1,normal\n' for time in times)
    table, _ = read(saved(tmp_path, text), time="date")
    np.testing.assert_allclose(table.records.time_s, [1706708700, 1706751930], atol=1e-3, rtol=0)


def test_dates_that_could_be_either_way_round_are_refused(tmp_path):
    with pytest.raises(InputError, match="day first or month first"):
        read(saved(tmp_path, "date,a,label\n01/02/2024,1,normal\n01/03/2024,2,attack\n"))


def test_labels_times_addresses_and_row_numbers_are_never_features():
    count = np.arange(60)
    frame = pl.DataFrame(
        {
            "id": count,
            "startTime": 1.7e9 + count**2,
            "offset": count**2.0,
            "src": ["10.0.0.1", "10.0.0.2"] * 30,
            "mac": ["aa:bb:cc:00:11:22"] * 60,
            "comment": [f"note {number}" for number in count],
            "bytes": count % 7,
            "cycle time": count % 3,
            "attack_cat": ["", "dos"] * 30,
            "IT_B_Label": count % 2,
            "kind": ["ok", "bad"] * 30,
        }
    )
    schema = read(frame, label="KIND")[0].schema
    assert [column.name for column in schema.features] == ["bytes", "cycle time"]
    assert (schema.label, schema.time, schema.device) == ("kind", "startTime", ["src"])
    assert [column.name for column in read(frame, label="kind", ignore="b*")[0].schema.features] == ["cycle time"]
    with pytest.raises(InputError, match=r"no column 'byts'\. Did you mean 'bytes'"):
        read(frame, label="kind", ignore="byts")


def test_normal_unlabelled_and_binary_options():
    frame = pl.DataFrame({"a": [3, 1, 2, 1, 5], "label": ["fine", "maintenance", "dos", "scan", "-999"]})
    table, _ = read(frame, normal=["fine", "Maintenance"], unlabelled=-999)
    assert (table.classes.names, table.classes.normal_count) == (["fine", "maintenance", "dos", "scan"], 2)
    assert table.labels.tolist() == [0, 1, 2, 3, -1]
    table, _ = read(frame, normal=["fine", "maintenance"], unlabelled=-999, binary=True)
    assert (table.classes.names, table.labels.tolist()) == (["fine", "Attack"], [0, 0, 1, 1, -1])


def test_written_text_cannot_be_a_formula(tmp_path):
    write_table(pl.DataFrame({"verdict": ["=1+1", "@x", "-1", "DoS"]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["verdict", "'=1+1", "'@x", "-1", "DoS"]


@pytest.mark.parametrize("target", [np.linspace(0, 1, 600) % 0.3, np.repeat([50, 60, 50], 200)])
def test_a_setpoint_called_target_is_a_point_and_no_label(target):
    table = pl.DataFrame({"flow": np.random.default_rng(0).normal(size=600), "Flow target": target})
    assert coilwarden.info(table)["features (2)"] == ["flow", "Flow target"]


def test_anomaly_is_a_label_and_its_changepoints_are_no_feature():
    anomaly = np.arange(600) // 100 % 2
    flow = np.random.default_rng(0).normal(size=600)
    facts = coilwarden.info(pl.DataFrame({"flow": flow, "anomaly": anomaly, "changepoint": np.diff(anomaly, append=0)}))
    assert facts["label"] == "anomaly"
    assert facts["features (1)"] == ["flow"]
