"""A point's address as vendors' maps print it, to the places on the wire that it can mean."""

import re
from typing import NamedTuple

from coilwarden.base.errors import InputError
from coilwarden.traffic.point_names import address_of
from coilwarden.traffic.records import (
    AREAS,
    COIL,
    DATA_BLOCK_BIT,
    DATA_BLOCK_BYTE,
    DISCRETE_INPUT,
    FLAG_BIT,
    FLAG_BYTE,
    HOLDING_REGISTER,
    INPUT_BIT,
    INPUT_BYTE,
    INPUT_REGISTER,
    NAMED_POINT,
    OUTPUT_BIT,
    OUTPUT_BYTE,
)

_MODBUS_AREAS = {"0": COIL, "1": DISCRETE_INPUT, "3": INPUT_REGISTER, "4": HOLDING_REGISTER}
# Byte and bit areas, by Siemens' English and German letters. An S7-200's V memory is data block 1.
_S7_AREAS = {
    **dict.fromkeys("IE", (INPUT_BYTE, INPUT_BIT)),
    **dict.fromkeys("QA", (OUTPUT_BYTE, OUTPUT_BIT)),
    "M": (FLAG_BYTE, FLAG_BIT),
    "V": (DATA_BLOCK_BYTE, DATA_BLOCK_BIT),
    "DB": (DATA_BLOCK_BYTE, DATA_BLOCK_BIT),
}
_S7 = re.compile(
    r"%?(?:DB(?P<block>\d{1,5})[.,:])?(?P<letter>DB|[IEQAMV])?(?P<size>[XBWD]|REAL|D?INT|D?WORD|BYTE)?"
    r"(?P<byte>\d{1,7})(?:\.(?P<bit>[0-7]))?"
)
_S7_TYPES = {"W": "word", "D": "double word", "REAL": "float32", "INT": "int16", "DINT": "int32"}
_S7_TYPES |= {"WORD": "uint16", "DWORD": "uint32"}
# A Modicon counts from 0, and keeps the low word first.
_MODICON = {
    "MW": (HOLDING_REGISTER, "word"),
    "MD": (HOLDING_REGISTER, "int32"),
    "MF": (HOLDING_REGISTER, "float32"),
    "IW": (INPUT_REGISTER, "word"),
    "M": (COIL, None),
    "I": (DISCRETE_INPUT, None),
}
_HEXADECIMAL = re.compile(r"(?:0X|16#|\$|&H)([0-9A-F]{1,8})|([0-9A-F]{1,8})H")
_LAST_NUMBER = (1 << 31) - 1


class Place(NamedTuple):
    area: int
    block: int
    address: int
    type: str | None = None  # that the spelling implies; "word" and "double word" give only a size
    word_order: str | None = None

    @property
    def width(self) -> int:
        """How many addresses its value takes."""
        if not self.type:
            return 1
        words = 1 if self.type in ("word", "int16", "uint16") else 2
        return words if self.area in _MODBUS_AREAS.values() else 2 * words


def places_of(address: str, area: int | None, block: int) -> list[Place]:
    """Where there are several, the first is meant if the traffic holds it."""
    if area == NAMED_POINT:
        return [Place(area, 0, address_of(address))]
    text = _plain(address)
    places = [*_on_the_wire(text, area, block), *modbus_places(text), *_modicon(text), *_s7(text, block)]
    if area is None and re.search(r"[^\W\d]", text) and not (places and text[0] in "%0134"):
        return [*places, Place(NAMED_POINT, 0, address_of(address))]
    fitting = [place for place in places if area in (None, place.area)]
    if fitting:
        return list(dict.fromkeys(fitting))
    if places and area is not None:
        raise InputError(f"{address!r} is in the area {AREAS[places[0].area]!r}, not {AREAS[area]!r}.")
    if area is None and text.isdigit():
        raise InputError(f"the address {address} needs its area, such as 'holding register'.")
    raise InputError(
        f"{address[:60]!r} is not an address. Addresses are whole numbers, counted from 0 as on the wire, "
        "or like 40101, 4x0101, 0x64, DB1.DBD0 or %MW100."
    )


def _plain(address: str) -> str:
    """Without what a spreadsheet does to a number: 40,101 or 40101.0 or 4.0101E+04."""
    text = re.sub(r"\s", "", address.upper())
    if re.fullmatch(r"[1-9]\d{0,2}([,.']\d{3})+", text):
        return re.sub(r"\D", "", text)
    if re.fullmatch(r"\d+[.,]0+|\d([.,]\d+)?E\+\d\d?", text) and (number := float(text.replace(",", "."))) % 1 == 0:
        return f"{number:.0f}"
    return text


def _on_the_wire(text: str, area: int | None, block: int) -> list[Place]:
    if hexadecimal := _HEXADECIMAL.fullmatch(text):
        number = int(hexadecimal[1] or hexadecimal[2], 16)
        if area is None:
            raise InputError(f"the address {text.lower()} needs its area, such as 'holding register'.")
    elif re.fullmatch(r"[0-9]{1,10}", text):
        number = int(text)
    else:
        return []
    last = 0xFFFF if area in _MODBUS_AREAS.values() else _LAST_NUMBER
    return [] if area is None or number > last else [Place(area, block, number)]


def modbus_places(text: str) -> list[Place]:
    """The first digit is the area, and the rest counts from 1."""
    reference = re.fullmatch(r"([0134])(?:[X:](\d{1,5})|(\d{4,5}))", text)
    if not reference:
        return []
    number = int(reference[2] or reference[3])
    return [Place(_MODBUS_AREAS[reference[1]], 0, number - 1)] if 1 <= number <= 1 << 16 else []


def _modicon(text: str) -> list[Place]:
    located = re.fullmatch(r"%?([A-Z]+)(\d{1,5})", text)
    if not located or located[1] not in _MODICON:
        return []
    area, kind = _MODICON[located[1]]
    return [Place(area, 0, int(located[2]), kind, "little")]


def _s7(text: str, block: int) -> list[Place]:
    parts = _S7.fullmatch(text)
    letter = parts and (parts["letter"] or (parts["block"] and "DB"))
    if not parts or not letter or (parts["block"] and letter != "DB"):
        return []
    byte_area, bit_area = _S7_AREAS[letter]
    block = {"DB": int(parts["block"] or block), "V": 1}.get(letter, 0)
    if parts["size"] in (None, "X"):
        return [Place(bit_area, block, int(parts["byte"]) * 8 + int(parts["bit"]))] if parts["bit"] else []
    if parts["bit"] not in (None, "0"):
        return []
    return [Place(byte_area, block, int(parts["byte"]), _S7_TYPES.get(parts["size"]))]
