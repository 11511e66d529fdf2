"""The zip around a model: members with checksums, and the limits on what they may unpack to."""

from __future__ import annotations

import hashlib
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from coilwarden.base.errors import InputError
from coilwarden.base.files import replacing

MANIFEST = "coilwarden.json"
MAX_UNPACKED_BYTES = 1 << 30
MAX_JSON_BYTES = 1 << 27  # of all members
MAX_JSON_VALUES = 16_000_000  # once parsed, each takes up to 80 bytes
_PIECE_BYTES = 1 << 18
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile unpacks the others whole, whatever they declare


class TooLargeError(Exception):
    """Its text completes a sentence that starts with the file's name."""


@dataclass
class Archive:
    format_version: int
    kind: str
    members: dict[str, bytes]


def check_json(content: bytes) -> None:
    _check_json_bytes(len(content))
    if sum(map(content.count, (b",", b"[", b"{"))) > MAX_JSON_VALUES:
        raise TooLargeError(f"holds more than the limit of {MAX_JSON_VALUES:,} JSON values")


def parse_json(content: bytes) -> Any:
    check_json(content)
    return json.loads(content)


def _check_json_bytes(size: int) -> None:
    if size > MAX_JSON_BYTES:
        raise TooLargeError(f"holds more than the limit of {MAX_JSON_BYTES >> 20} MB of JSON")


def _check_sizes(sizes: list[tuple[str, int]]) -> None:
    if sum(size for _, size in sizes) > MAX_UNPACKED_BYTES:
        raise TooLargeError(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MB")
    _check_json_bytes(sum(size for name, size in sizes if name.endswith(".json")))


def write_archive(archive: Archive, path: Path) -> None:
    _check_sizes([(name, len(content)) for name, content in archive.members.items()])
    manifest = {
        "format_version": archive.format_version,
        "kind": archive.kind,
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in archive.members.items()},
    }
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as packed:
        for name, content in {MANIFEST: json.dumps(manifest, indent=1).encode(), **archive.members}.items():
            entry = zipfile.ZipInfo(name)  # undated, so that equal models are equal files
            entry.external_attr = 0o644 << 16
            packed.writestr(entry, content, zipfile.ZIP_DEFLATED, 1 if name.endswith(".npy") else None)


def _unpack(packed: zipfile.ZipFile, name: str) -> bytes:
    entry = packed.getinfo(name)
    if entry.compress_type not in _BOUNDED_METHODS:
        raise ValueError(f"{name} is not compressed with deflate")
    with packed.open(entry) as member:
        if not name.endswith(".npy"):
            return member.read(entry.file_size)
        content = bytearray()  # which an array can use as its own memory
        while piece := member.read(_PIECE_BYTES):
            content += piece
        return cast(bytes, content)


def read_archive(path: Path, latest_version: int) -> Archive:
    with zipfile.ZipFile(path) as packed:
        if MANIFEST not in packed.namelist():
            raise InputError(f"{path} is not a coilwarden model.")
        _check_sizes([(entry.filename, entry.file_size) for entry in packed.infolist()])
        manifest = parse_json(_unpack(packed, MANIFEST))
        if manifest["format_version"] > latest_version:
            raise InputError(
                f"{path} has format version {manifest['format_version']}, and this coilwarden reads up to version "
                f"{latest_version}. Upgrade coilwarden."
            )
        members = {name: _unpack(packed, name) for name in manifest["sha256"]}
    for name, content in members.items():
        if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
            raise ValueError(f"the checksum of {name} is wrong")
    return Archive(manifest["format_version"], manifest["kind"], members)
