"""What points are called."""

from coilwarden.traffic.point_names import name_of
from coilwarden.traffic.records import (
    ABSENT,
    AREAS,
    DATA_BLOCK_BIT,
    DATA_BLOCK_BYTE,
    FILE_RECORD,
    FLAG_BIT,
    INPUT_BIT,
    NAMED_POINT,
    OBJECT_GROUP,
    OUTPUT_BIT,
    PROGRAM_BLOCK,
)

_BLOCK_TYPES = {8: "OB", 10: "DB", 11: "SDB", 12: "FC", 13: "SFC", 14: "FB", 15: "SFB"}


def area_name(area: int, block: int) -> str:
    if area in (DATA_BLOCK_BYTE, DATA_BLOCK_BIT):
        return AREAS[area].replace("data block", f"DB{block}")
    if area == PROGRAM_BLOCK:
        return f"{_BLOCK_TYPES.get(block, 'program')} block"
    return {FILE_RECORD: f"file {block} record", OBJECT_GROUP: f"group {block} object"}.get(area, AREAS[area])


def points_name(area: int, block: int, address: int, count: int = 1, step: int = 1) -> str:
    """Such as "coil 2" or "holding registers 8-11". Addresses are those on the wire."""
    name = area_name(area, block)
    if area == NAMED_POINT and address != ABSENT:
        return name_of(address, count)
    if address == ABSENT:
        return f"{name}s"
    if area in (INPUT_BIT, OUTPUT_BIT, FLAG_BIT, DATA_BLOCK_BIT):
        return f"{name} {address // 8}.{address % 8}"
    return f"{name} {address}" if count * step <= 1 else f"{name}s {address}-{address + count * step - 1}"
