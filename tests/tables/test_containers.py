"""Compressed files and workbooks, and small files that unpack to huge ones."""

import bz2
import gzip
import lzma
import zipfile
from datetime import datetime, time
from importlib import import_module

import polars as pl
import pytest
import samples
import xlsxwriter
from table_files import after_eight_s, lines, points, read, saved

import coilwarden
from coilwarden import InputError
from coilwarden.tables import compression, layout, memory, sources, workbooks
from coilwarden.tables.small import read_small, small_lines

PACKERS = {"gz": gzip, "zst": import_module(compression._ZSTANDARD), "xz": lzma, "bz2": bz2}
TEXT = lines("flow,level", "1.5,7", "2.5,3").encode()
POINTS = {"flow": [1.5, 2.5], "level": [7, 3]}
each_packer = pytest.mark.parametrize("ending", PACKERS)


@each_packer
def test_a_compressed_table_in_two_parts_in_a_folder(ending, tmp_path):
    pack = PACKERS[ending].compress
    saved(tmp_path, pack(TEXT[:13]) + pack(TEXT[13:]), f"table.csv.{ending}")
    assert points(read(tmp_path)) == POINTS


@each_packer
def test_a_compressed_capture_in_a_folder(ending, tmp_path):
    capture = samples.saved(tmp_path, samples.polling(5, lambda _: [9]))
    (folder := tmp_path / "packed").mkdir()
    saved(folder, PACKERS[ending].compress(capture.read_bytes()), f"monday.{ending}")
    packed = coilwarden.extract(folder).messages
    assert packed["time"].to_list() == coilwarden.extract(capture).messages["time"].to_list() != []


@each_packer
@pytest.mark.parametrize("spoil", [lambda packed: packed[:-9], lambda packed: packed[:10] + b"\xff" * 40])
def test_damage_is_one_clear_error(ending, spoil, tmp_path):
    with pytest.raises(InputError, match="damaged or cut short"):
        read(saved(tmp_path, spoil(PACKERS[ending].compress(TEXT))))


@each_packer
def test_parquet_that_unpacks_without_end_is_refused(ending, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MIN_UNPACKED_LIMIT_BYTES", 1 << 16)
    with pytest.raises(InputError, match="unpacks to more than"):
        read(saved(tmp_path, PACKERS[ending].compress(b"PAR1" + bytes(1 << 18))))


@pytest.mark.parametrize("reader", [read, small_lines, lambda path: read_small(path, {"flow": ()})])
@pytest.mark.parametrize(("limit", "value"), [("MAX_HELD_ROWS", 1000), ("usable_bytes", lambda: 100_000)])
def test_more_rows_than_can_be_held_are_refused(reader, limit, value, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, limit, value)
    with pytest.raises(InputError, match="limit of"):
        reader(saved(tmp_path, gzip.compress(TEXT + b"1,2\n" * 5000)))


def test_parquet_has_the_same_limit_on_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "MAX_COLUMNS", 1)
    pl.DataFrame(POINTS).write_parquet(tmp_path / "wide.parquet")
    with pytest.raises(InputError, match="2 columns; the limit is 1"):
        read(tmp_path / "wide.parquet")


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def test_a_workbooks_sheets_of_the_same_columns_are_one_table(tmp_path):
    header = ["Date", "Time", "Débit", "level"]
    day = datetime(2024, 3, 14)
    path = workbook(
        tmp_path / "log.xlsx",
        Notes=[["Author", "Shift"], ["A", "B"]],
        March=[["Plant 7"], [], header, [day, time(8), 1.5, 7], [day, time(8, 1), "Bad", 3]],
        April=[header, [day, time(8, 2), 2.5, 4]],
    )
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.write(path, "log.xlsx")
    for source in (path, tmp_path / "log.zip"):
        table = read(source)
        assert points(table) == {"Débit": [1.5, None, 2.5], "level": [7, 3, 4]}
        assert after_eight_s(table) == [0, 60, 120]


def test_a_workbook_with_cells_in_far_corners_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "corners.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("CA1048576", 1)
    with pytest.raises(InputError, match="past the limits for a workbook"):
        read(tmp_path / "corners.xlsx")


def test_a_workbook_of_too_many_cells_or_a_damaged_one_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read(saved(tmp_path, b"\xd0\xcf\x11\xe0" + bytes(600), "old.xls"))
    monkeypatch.setattr(workbooks, "MAX_CELLS", 3)
    with pytest.raises(InputError, match="3 cells"):
        read(workbook(tmp_path / "log.xlsx", One=[["a", "b"], [1, 2]]))
