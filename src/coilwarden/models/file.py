"""The model file: a zip of JSON, ONNX, XGBoost's format and NumPy's, each with a checksum. Nothing in it is run."""

from __future__ import annotations

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
from numpy.lib.recfunctions import repack_fields, require_fields

from coilwarden.assets.census import GRANT, LINK, TEMPO
from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.files import replacing
from coilwarden.baseline.plant import PlantBaseline
from coilwarden.baseline.values.readings import ENVELOPE, GROUP, SAMPLE
from coilwarden.classifiers.hybrid import Hybrid
from coilwarden.classifiers.model import Model
from coilwarden.classifiers.network import RowNetwork
from coilwarden.models.table_baseline import TableBaseline

FORMAT_VERSION = 2  # 2 added baselines, and how a model was made from captures
MAX_UNPACKED_BYTES = 1 << 30
MANIFEST, DESCRIPTION = "coilwarden.json", "model.json"
PACKAGED_MODEL = Path(__file__).with_name("cicids2017.model")
_SCORERS: dict[str, Any] = {"network": RowNetwork, "hybrid": Hybrid, "table-baseline": TableBaseline}
_PLANT = "baseline"
# Files hold rows without the padding that kernels need.
_LAYOUTS = {
    "links.npy": LINK,
    "grants.npy": GRANT,
    "tempos.npy": TEMPO,
    "groups.npy": GROUP,
    "envelopes.npy": ENVELOPE,
    "samples.npy": SAMPLE,
}
AnyModel = Model[Any] | PlantBaseline
# The fields that hold bytes, and the members that their first and further occurrences go to.
_MEMBERS = {"onnx": ["network.onnx"], "xgboost_json": ["trees.json", "backstop.json"], "pairs_bin": ["profile.bin"]}


def save_model(model: AnyModel, path: str | Path) -> None:
    kinds = (
        [_PLANT]
        if isinstance(model, PlantBaseline)
        else [k for k, own in _SCORERS.items() if isinstance(model.scorer, own)]
    )
    if not kinds:
        raise InputError(
            f"{model.detector} was trained with no output path, so it was not exported and cannot be saved."
        )
    members: dict[str, bytes] = {}

    def stored(field: str, content: bytes | Array) -> str:
        if isinstance(content, np.ndarray):
            np.save(packed := io.BytesIO(), repack_fields(content, recurse=True), allow_pickle=False)
            members[f"{field}.npy"] = packed.getvalue()
            return f"{field}.npy"
        name = next(name for name in _MEMBERS[field] if name not in members)
        members[name] = content
        return name

    def without_bytes(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {
            field: stored(field, value) if isinstance(value, bytes | np.ndarray) else value for field, value in fields
        }

    members[DESCRIPTION] = json.dumps(asdict(model, dict_factory=without_bytes)).encode()
    manifest = {
        "format_version": FORMAT_VERSION,
        "kind": kinds[0],
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in members.items()},
    }
    with replacing(Path(path)) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in {MANIFEST: json.dumps(manifest, indent=1).encode(), **members}.items():
            entry = zipfile.ZipInfo(name)  # undated, so that equal models are equal files
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, 1 if name.endswith(".npy") else None)


def _opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def is_model_file(path: Path) -> bool:
    return path.is_file() and (path.suffix == ".model" or MANIFEST.encode() in _opening(path))


def load_model(path: str | Path) -> Any:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"The model {path} {'is not a file' if path.exists() else 'does not exist'}.")
    opening = _opening(path)
    if opening.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the model. Run 'git lfs pull'.")
    if opening.startswith(b"\x80") or b"data.pkl" in opening:
        raise InputError(
            f"{path} is a pickle, which could run code, so it is never opened. Train a model with coilwarden."
        )
    if not opening.startswith(b"PK"):
        raise InputError(f"{path} is not a coilwarden model.")
    try:
        with zipfile.ZipFile(path) as archive:
            return _read(archive, path)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        RuntimeError,
        OSError,
    ) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again, or train it again.") from error


def _read(archive: zipfile.ZipFile, path: Path) -> AnyModel:
    if MANIFEST not in archive.namelist():
        raise InputError(f"{path} is not a coilwarden model.")
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MB.")
    manifest = json.loads(archive.read(MANIFEST))
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {manifest['format_version']}, and this coilwarden reads up to version "
            f"{FORMAT_VERSION}. Upgrade coilwarden."
        )
    members = {name: archive.read(name) for name in manifest["sha256"]}
    for name, content in members.items():
        if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
            raise ValueError(f"the checksum of {name} is wrong")

    def with_bytes(fields: dict[str, Any]) -> dict[str, Any]:
        return fields | {
            field: members[fields[field]] for field, names in _MEMBERS.items() if fields.get(field) in names
        }

    def array(_: type, name: str) -> Array:
        packed = np.load(io.BytesIO(members[name]), allow_pickle=False)
        return require_fields(packed, _LAYOUTS[name]) if packed.dtype.names else packed

    kind = PlantBaseline if manifest["kind"] == _PLANT else cast(Any, Model)[_SCORERS[manifest["kind"]]]
    model = msgspec.convert(json.loads(members[DESCRIPTION], object_hook=with_bytes), kind, dec_hook=array)
    if isinstance(model, PlantBaseline):
        model.census.check()
        model.readings.check()
    else:
        model.scorer.check(len(model.schema.fields()))
    return model
