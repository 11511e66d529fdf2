"""Labels for captures: by frame number, or by time window and address. What no label covers is normal."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.lazy import pl
from coilwarden.base.wording import counted, moment_text
from coilwarden.captures.reading import FrameIndex
from coilwarden.tables.cells import as_text
from coilwarden.tables.labels import USUALLY_NORMAL, folded
from coilwarden.tables.schema import column_key
from coilwarden.tables.small import read_small, small_lines
from coilwarden.tables.times import Clock
from coilwarden.traffic.devices import Network
from coilwarden.traffic.records import SECOND_US

log = logging.getLogger("coilwarden")
MAX_MARKS = 65_000
_MAX_TITLE_LINES = 20
_COLUMNS = {
    "frame": ("frame number", "packet", "packet number", "no", "number"),
    "label": ("class", "attack", "category"),
    "start": ("from", "begin", "start time"),
    "end": ("to", "until", "stop", "end time"),
    "address": ("host", "ip", "ip address"),
    "source": ("src", "source ip", "attacker"),
    "destination": ("dst", "destination ip", "target", "victim"),
    "file": (),
}
_YES_OR_NO = {"0": "Normal", "false": "Normal", "1": "Attack", "true": "Attack"}
_BARE_ROW = r'^\s*"?(?<frame>\d+)(?:\.0+)?"?\s*[;,|\s]\s*"?(?<label>[^;,|"\t]*?)"?[;,|\s]*$'


def _bare_rows(path: Path) -> pl.DataFrame | None:
    """Frame numbers and labels with no header above them."""
    lines = small_lines(path)
    lines = lines.filter(lines.str.contains(r"\w"))
    rows = lines.str.extract_groups(_BARE_ROW).struct.unnest()
    start = rows["frame"].is_not_null().arg_max() or 0
    if not rows["frame"].count() or start > _MAX_TITLE_LINES:
        return None
    above = {column_key(cell) for line in lines[:start] for cell in re.split("[;,|\t]", line)}
    if above & {"label", *_COLUMNS["label"]}:
        return None
    if rows[start:]["frame"].has_nulls():
        line = lines[start:].filter(rows[start:]["frame"].is_null())[0]
        raise InputError(f"{path}: {line[:60]!r} is not a frame number and a label.")
    return rows[start:]


def _label_names(rows: pl.DataFrame, default: str) -> pl.Series:
    """Each in its first spelling, and with words for 0 and 1."""
    labels = as_text(rows["label"]) if "label" in rows.columns else pl.Series(dtype=pl.String).clear(len(rows))
    labels = labels.fill_null(default)
    spellings = labels.unique(maintain_order=True).to_list()
    names = {folded(spelling): spelling for spelling in reversed(spellings)}
    if names.keys() <= _YES_OR_NO.keys():
        names = _YES_OR_NO
    return labels.replace(spellings, [names[folded(spelling)] for spelling in spellings]) if spellings else labels


class CaptureLabels:
    """Marks packets. The highest mark among a flow's packets is the flow's, so attacks have the highest."""

    def __init__(self, path: str | Path, normal: Sequence[str] = ()) -> None:
        self._path = Path(path)
        rows = _bare_rows(self._path)
        rows = read_small(self._path, _COLUMNS) if rows is None else rows
        self.by_frame = "frame" in rows.columns
        if not (self.by_frame and "label" in rows.columns) and not {"start", "end"} <= set(rows.columns):
            raise InputError(f"{path} needs the columns frame and label, or start, end and label.")
        labels = _label_names(rows, default="0" if self.by_frame else "1")
        wanted = set(map(folded, normal or USUALLY_NORMAL)) | {"normal"}
        normals = [name for name in labels.unique(maintain_order=True) if folded(name) in wanted]
        rows = rows.with_columns(label=labels).sort(~pl.col("label").is_in(normals), maintain_order=True)
        names = rows["label"].unique(maintain_order=True) if self.by_frame else rows["label"]
        if len(names) > MAX_MARKS:
            raise InputError(f"{path} has {len(names):,} windows or labels; the limit is {MAX_MARKS:,}.")
        unmarked = (normals or normal or ["Normal"])[0]
        self.names = [unmarked, *names]
        self.is_attack = np.array([False, *(name not in normals for name in names)])
        self.matched = np.zeros(len(self.names), np.int64)
        self.index = FrameIndex()
        self._last_number = 0
        if self.by_frame:
            self._read_frames(rows, names)
        else:
            self._read_windows(rows)

    def _read_frames(self, rows: pl.DataFrame, names: pl.Series) -> None:
        text = rows["frame"].str.normalize("NFKC")
        is_grouped = text.str.contains(r"^\d{1,3}([,. ']\d{3})+$").fill_null(False)
        numbers = as_text(text.str.replace_all(r"\D", "").zip_with(is_grouped, text)).cast(pl.Float64, strict=False)
        frames = numbers.cast(pl.Int64, strict=False)
        if (wrong := rows["frame"].filter(((frames < 1) | (frames != numbers)).fill_null(True))).len():
            raise InputError(f"{self._path}: {wrong[0]!r} is not a frame number. Frames count from 1.")
        marks = rows["label"].replace_strict(names, range(1, len(names) + 1), return_dtype=pl.UInt16)
        files = rows["file"].fill_null("") if "file" in rows.columns else pl.repeat("", len(rows), eager=True)
        table = pl.DataFrame({"file": files, "frame": frames, "mark": marks})
        table = table.sort("frame", "mark", descending=[False, True])
        self._frames = {
            PurePath(file).name: (part["frame"].to_numpy(), part["mark"].to_numpy())
            for (file,), part in table.group_by("file")
        }

    def _read_windows(self, rows: pl.DataFrame) -> None:
        times = pl.concat([rows["start"], rows["end"]]).alias("")
        clock = Clock(str(self._path), "the dates", lambda: [times])
        seconds = clock.seconds(times)
        if seconds.has_nulls() or not clock.has_dates:
            raise InputError(f"{self._path}: every window needs a start and an end, like 2024-01-31 13:45:00.")
        times_us = np.round(seconds.to_numpy().clip(-1e12, 1e12) * SECOND_US).astype(np.int64)
        self._starts_us, self._ends_us = times_us.reshape(2, -1)
        if (self._ends_us < self._starts_us).any():
            raise InputError(f"{self._path}: a window ends before it starts.")
        hosts = rows.select(pl.col("^(address|source|destination)$")).to_dicts() or [{}] * len(rows)
        self._hosts = [[Network(text) for text in row.values() if text] for row in hosts]

    def mark(self, packets: Array) -> None:
        if not len(packets):
            return
        self._last_number = int(packets["number"][-1])
        if self.by_frame:
            self._mark_frames(packets)
            return
        times_us = np.ascontiguousarray(packets["time_us"])
        for window in np.flatnonzero((self._starts_us <= times_us.max()) & (self._ends_us >= times_us.min())):
            inside = np.flatnonzero((times_us >= self._starts_us[window]) & (times_us <= self._ends_us[window]))
            for host in self._hosts[window]:
                inside = inside[host.touches(packets["ends"][inside])]
            packets["mark"][inside] = window + 1

    def _mark_frames(self, packets: Array) -> None:
        """Labels that name no file count frames through the whole stream."""
        files, numbers_in_file = self.index.locate(packets["number"])
        for file in np.unique(files).tolist():
            own = files == file
            name = PurePath(self.index.names[file]).name
            numbers = numbers_in_file[own] if name in self._frames else packets["number"][own]
            frames, marks = self._frames.get(name) or self._frames.get("", (np.zeros(1), np.zeros(1, np.uint16)))
            at = np.minimum(np.searchsorted(frames, numbers), len(frames) - 1)
            packets["mark"][own] = np.where(frames[at] == numbers, marks[at], 0)

    def attack_windows(self) -> list[tuple[str, int, int, list[Network]]]:
        """The label, start, end and hosts of each."""
        windows = zip(self.names[1:], self._starts_us.tolist(), self._ends_us.tolist(), self._hosts, strict=True)
        return [window for window, is_attack in zip(windows, self.is_attack[1:], strict=True) if is_attack]

    def count(self, marks: Array) -> None:
        self.matched += np.bincount(marks, minlength=len(self.names))

    def report(self, unit: str) -> None:
        """Say what each window matched, so that a wrong time zone cannot go unnoticed."""
        if self.by_frame:
            frames, _ = self._frames.get("", (np.zeros(0), None))
            beyond = np.count_nonzero(frames > self._last_number + 100)
            log.info(
                "Labels: %s have one; the other %s count as normal.",
                counted(self.matched[1:].sum(), unit),
                f"{self.matched[0]:,}",
            )
            if beyond:
                log.warning("%s labels frames past the end of the capture. Is it for another file?", self._path)
            return
        for window, (start_us, end_us) in enumerate(zip(self._starts_us, self._ends_us, strict=True), 1):
            span = f"{moment_text(start_us)} to {moment_text(end_us)} UTC ({self.names[window]})"
            if self.matched[window]:
                log.info("The window %s covers %s.", span, counted(self.matched[window], unit))
            else:
                log.warning("Warning: the window %s covers no %s. Check its time zone and addresses.", span, unit)
