"""A model's dataclasses as JSON. Each array or run of bytes goes to a member that is named by the path to its field."""

from __future__ import annotations

import io
import math
from dataclasses import fields, is_dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.lib import format as npy
from numpy.lib.recfunctions import repack_fields

from coilwarden.base.arrays import Array
from coilwarden.models.archive import MAX_UNPACKED_BYTES, TooLargeError, check_json
from coilwarden.traffic.stored import STORED

MEMBER = "$member"  # {MEMBER: name} stands for the content of a member
_MAX_HEADER_BYTES = 1 << 14
# Other tools open these, by the names that the manual gives.
_PUBLISHED_NAMES = {
    "scorer/forest/xgboost_json": "trees.json",
    "scorer/backstop/forest/xgboost_json": "backstop.json",
    "scorer/graph/onnx": "network.onnx",
    "scorer/along/graph/onnx": "network.onnx",
    "scorer/across/graph/onnx": "network.onnx",
    "profile/pairs_bin": "profile.bin",
}


def encode(value: Any, members: dict[str, bytes], path: tuple[str, ...] = ()) -> Any:
    """What JSON can hold of a value. The rest is added to `members`."""
    if isinstance(value, bytes | np.ndarray):
        return {MEMBER: _add_member(value, "/".join(path), members)}
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: encode(each, members, (*path, str(key))) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [encode(each, members, (*path, str(place))) for place, each in enumerate(value)]
    return value


def _add_member(content: bytes | Array, path: str, members: dict[str, bytes]) -> str:
    if isinstance(content, bytes):
        name = _PUBLISHED_NAMES.get(path)
        if name is None or name in members:
            name = f"{path}.{path.replace('/', '_').rpartition('_')[2]}"  # a field's last word is its format
        members[name] = content
        return name
    packed = io.BytesIO()
    np.save(packed, repack_fields(content, recurse=True), allow_pickle=False)  # without the padding that kernels need
    members[f"{path}.npy"] = packed.getvalue()
    return f"{path}.npy"


def decode(description: Any, members: dict[str, bytes], kind: Any) -> Any:
    """Fields are matched by name. One that the file lacks has its default."""
    plain = _with_members(description, dict(members))
    # JSON has made text of every key.
    model = msgspec.convert(plain, kind, str_keys=True, dec_hook=lambda _, array: _as_array(array))
    arrays = list(_declared_arrays(model))
    if sum(getattr(owner, name).size * stored.layout.itemsize for owner, name, stored in arrays) > MAX_UNPACKED_BYTES:
        raise TooLargeError(f"has tables of more than the limit of {MAX_UNPACKED_BYTES >> 20} MB")
    for owner, name, stored in arrays:
        object.__setattr__(owner, name, stored.conform(getattr(owner, name)))  # frozen, but nobody has seen it yet
    return model


def _with_members(value: Any, unused: dict[str, bytes], field: str = "") -> Any:
    if isinstance(value, list):
        return [_with_members(each, unused) for each in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {MEMBER} and value[MEMBER] in unused:
        name = value[MEMBER]
        if field.endswith("_json"):  # its scorer parses it later
            check_json(unused[name])
        return _read_array(unused.pop(name)) if name.endswith(".npy") else unused.pop(name)
    return {key: _with_members(each, unused, key) for key, each in value.items()}


def _as_array(value: Any) -> Array:
    if not isinstance(value, np.ndarray):
        raise ValueError("a table is missing")
    return value


def _read_array(content: bytes) -> Array:
    """It shares the member's memory, if that can be written to."""
    stream = io.BytesIO(content[:_MAX_HEADER_BYTES])
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, by_columns, layout = read_header(stream)
    if math.prod(shape) * max(1, layout.itemsize) != len(content) - stream.tell():
        raise ValueError(f"a table declares {math.prod(shape):,} rows, which it does not hold")
    array = np.frombuffer(content, layout, math.prod(shape), stream.tell())  # which refuses objects
    return np.require(array.reshape(shape, order="F" if by_columns else "C"), requirements=["WRITEABLE", "ALIGNED"])


def _declared_arrays(value: Any) -> Any:
    """Each array under a value that has a declared layout, as its dataclass, its name and the declaration."""
    if is_dataclass(value):
        for field in fields(value):
            if STORED in field.metadata:
                yield value, field.name, field.metadata[STORED]
            else:
                yield from _declared_arrays(getattr(value, field.name))
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            if not isinstance(each, float):
                yield from _declared_arrays(each)
