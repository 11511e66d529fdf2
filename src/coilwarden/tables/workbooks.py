"""Excel and OpenDocument workbooks to one CSV file for each sheet.

The library holds a sheet as a full rectangle with a copy of each text, so a small file can ask for gigabytes, and it
aborts if it cannot have them. It therefore runs in a process of its own, with a cap on memory.
"""

import csv
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from coilwarden.base.errors import InputError

MAX_MEMORY_BYTES = 2 << 30
MAX_CELLS = 25_000_000
MAX_SECONDS = 300
_REFUSED = 2


def unpack_sheets(name: str, workbook: Path, folder: Path) -> dict[str, Path]:
    """The visible sheets that hold anything, by name."""
    limits = [str(MAX_MEMORY_BYTES), str(MAX_CELLS)]
    command = [sys.executable, "-P", "-X", "utf8", "-m", __name__, str(workbook), str(folder), *limits]
    too_large = InputError(
        f"{name} is past the limits for a workbook: {MAX_CELLS:,} cells, "
        f"{MAX_MEMORY_BYTES >> 20:,} MB of memory and {MAX_SECONDS} s. Save the sheet as CSV."
    )
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        raise too_large from None
    lines = done.stdout.splitlines()
    if done.returncode == _REFUSED:
        raise InputError(f"{name} cannot be read as a workbook: {lines[-1][:200]}")
    if done.returncode:
        raise too_large
    return {sheet: folder / str(number) for number, sheet in enumerate(lines)}


def _cell(value: object) -> object:
    if isinstance(value, float):  # a sheet has no integers, so register 7 arrives as 7.0
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    return getattr(value, "value", value)  # an error, such as #DIV/0!, as its text


def _write_rows(rows: Iterable[Iterable[object]], path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(_cell, row) for row in rows)


def _write_sheets(workbook: Path, folder: Path, max_cells: int) -> None:
    import python_calamine as calamine

    with workbook.open("rb") as file:
        book = calamine.CalamineWorkbook.from_filelike(file)
    written = cells = 0
    for about in book.sheets_metadata:
        if about.typ != calamine.SheetTypeEnum.WorkSheet or about.visible != calamine.SheetVisibleEnum.Visible:
            continue
        sheet = book.get_sheet_by_name(about.name)
        cells += sheet.height * sheet.width
        if cells > max_cells:
            raise MemoryError
        if sheet.height:
            _write_rows(sheet.iter_rows(preserve_errors=True), folder / str(written))
            print(" ".join(about.name.split()))
            written += 1


def _main(workbook: str, folder: str, max_memory_bytes: str, max_cells: str) -> None:
    with suppress(ImportError, ValueError):  # Windows and macOS have no such cap, and a lower one may be in force
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (int(max_memory_bytes), int(max_memory_bytes)))
    try:
        _write_sheets(Path(workbook), Path(folder), int(max_cells))
    except MemoryError:
        raise
    except BaseException as error:  # a panic of the library's is no Exception
        print(" ".join(str(error).split()) or "it is damaged")
        sys.exit(_REFUSED)


if __name__ == "__main__":
    _main(*sys.argv[1:])
