"""The model file: a zip of JSON, ONNX, XGBoost's format and NumPy's, each with a checksum. Nothing in it is run."""

from __future__ import annotations

import json
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

from coilwarden.base.errors import InputError
from coilwarden.models.archive import MANIFEST, Archive, TooLargeError, parse_json, read_archive, write_archive
from coilwarden.models.encoding import decode, encode
from coilwarden.models.kinds import KINDS
from coilwarden.models.migrations import FORMAT_VERSION, migrate
from coilwarden.traffic.models import AnyModel

DESCRIPTION = "model.json"
PACKAGED_MODEL = Path(__file__).with_name("cicids2017.model")
PACKAGED = "packaged"  # stands for it wherever a model is given, unless a file has that name
PACKAGED_NAME = "the packaged CICIDS-2017 model"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, AttributeError, RuntimeError)


def save_model(model: AnyModel, path: str | Path) -> None:
    if model.kind not in KINDS:
        raise InputError(
            f"{model.detector} was trained with no output path, so it was not exported and cannot be saved."
        )
    members: dict[str, bytes] = {}
    description = encode(model, members)
    members[DESCRIPTION] = json.dumps(description).encode()
    try:
        write_archive(Archive(FORMAT_VERSION, model.kind, members), Path(path))
    except TooLargeError as error:
        raise InputError(f"The model {error}, so it cannot be saved.") from None


def _opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def located(model: Any) -> Any:
    """The packaged model's path for its short name. Anything else stays as it is."""
    is_named = isinstance(model, str | Path) and str(model) == PACKAGED
    return PACKAGED_MODEL if is_named and not Path(model).is_file() else model


def is_model_file(path: Path) -> bool:
    path = located(path)
    return path.is_file() and (path.suffix == ".model" or MANIFEST.encode() in _opening(path))


def load_model(path: str | Path) -> Any:
    path = Path(located(path))
    _refuse_other_files(path)
    try:
        return _read(path)
    except InputError:
        raise
    except TooLargeError as error:
        raise InputError(f"{path} {error}.") from None
    except (*_DAMAGE, OSError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}). Copy it again, or train it again.") from error


def open_model(model: Any) -> tuple[str, Any]:
    """What to call a model, and the model, given either it or its path."""
    if isinstance(model, AnyModel):
        return model.detector, model
    return PACKAGED_NAME if located(model) == PACKAGED_MODEL else str(model), load_model(model)


def _refuse_other_files(path: Path) -> None:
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


def _read(path: Path) -> AnyModel:
    archive = read_archive(path, FORMAT_VERSION)
    description = migrate(parse_json(archive.members[DESCRIPTION]), archive.members, archive.format_version)
    if archive.kind not in KINDS:
        raise InputError(f"{path} is a kind of model that this coilwarden does not know. Upgrade coilwarden.")
    model = decode(description, archive.members, KINDS[archive.kind]())
    if unknown := description.keys() - {field.name for field in fields(model)}:  # its checks would be silently off
        raise InputError(
            f"{path} has a part, {min(unknown)!r}, that this coilwarden does not know. Upgrade coilwarden."
        )
    model.check()
    return model
