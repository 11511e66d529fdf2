"""Points that have names and no numbers, such as CIP tags, OPC UA nodes and MQTT topics.

Such a point's address is a hash of its name, so kernels and stored baselines treat it like any other. The low bits hold
its index in an array. The names themselves are interned here, for the whole process.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from coilwarden.base.kernels import subroutine

MAX_NAME_BYTES = 512  # a longer name is cut
MAX_NAMES = 1_000_000
MAX_ELEMENTS = 1 << 16
_BASIS, _PRIME, _MASK = 0x0BF29CE484222325, 0x100000001B3, (1 << 62) - 1  # FNV-1a, in 62 bits
_OPENING_BRACKET, _CLOSING_BRACKET, _COLON, _ZERO = b"[]:0"
_names: dict[int, str] = {}


@subroutine
def _element_of(name: Any) -> tuple[int, int]:
    """The length of a name such as Level[3] or N7:3 without its index, and that index. The colon stays."""
    is_bracketed = len(name) > 0 and name[-1] == _CLOSING_BRACKET
    last = at = len(name) - (2 if is_bracketed else 1)
    element, weight = 0, 1
    while at > 0 and 0 <= name[at] - _ZERO <= 9 and weight < MAX_ELEMENTS:
        element += (name[at] - _ZERO) * weight
        weight *= 10
        at -= 1
    if at == last or element >= MAX_ELEMENTS or (at + 1 < last and name[at + 1] == _ZERO):
        return len(name), 0
    if is_bracketed and at > 0 and name[at] == _OPENING_BRACKET and name[at - 1] != _COLON:
        return at, element
    return (at + 1, element) if not is_bracketed and name[at] == _COLON else (len(name), 0)


@subroutine
def hash_name(name: Any) -> tuple[int, int]:
    """The address of a name in bytes, and the length of the part that its array's elements share."""
    length, element = _element_of(name)
    key = _BASIS
    for at in range(length):
        key = (key ^ name[at]) * _PRIME & _MASK
    return key - key % MAX_ELEMENTS + element, length


def address_of(name: str) -> int:
    encoded = name.encode()[:MAX_NAME_BYTES]
    address, length = hash_name(encoded)
    intern_names({address: encoded[:length].decode(errors="replace")})
    return address


def intern_names(names: Mapping[int, str]) -> int:
    """Returns how many found no room."""
    refused = 0
    for address, name in names.items():
        first = address - address % MAX_ELEMENTS
        if len(_names) < MAX_NAMES or first in _names:
            _names[first] = name
        else:
            refused += 1
    return refused


def names_of(addresses: Iterable[int]) -> dict[int, str]:
    """For storing beside the addresses. `intern_names` takes them back."""
    firsts = {address - address % MAX_ELEMENTS for address in addresses}
    return {first: _names[first] for first in sorted(firsts) if first in _names}


def name_of(address: int, count: int = 1) -> str:
    element = address % MAX_ELEMENTS
    name = _names.get(address - element) or f"point {address // MAX_ELEMENTS:x}"
    elements = f"{element}-{element + count - 1}" if count > 1 else str(element)
    if name.endswith(":"):
        return name + elements
    return f"{name}[{elements}]" if element or count > 1 else name
