"""The names of MMS's variables, as texts such as IED1CTRL/XCBR1$ST$Pos$stVal."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subkernel, subroutine
from coilwarden.wire.octets import big16, byte
from coilwarden.wire.protocols import ber
from coilwarden.wire.protocols.ber import END, Element
from coilwarden.wire.texts import add_digits, add_letter, add_letters, start_text

_BY_NAME, _IN_DOMAIN, _SYMBOLIC_ADDRESS = 0xA0, 0xA1, 0x81
_ALTERNATE_ACCESS, _SELECTION, _RANGES = 0xA5, 0xA0, (0xA2, 0xA3)
_SLASH, _DOLLAR, _OPENING, _CLOSING = b"/$()"


@subroutine
def spell_object(data: Array, name: Element, out: Struct) -> None:
    start_text(out)
    if name.tag == _IN_DOMAIN:
        domain = ber.inside(data, name)
        add_letters(out, data[domain.start : domain.end])
        add_letter(out, _SLASH)
        name = ber.after(data, domain)
    add_letters(out, data[name.start : name.end])


@subroutine
def _spell_part(data: Array, access: Element, out: Struct) -> None:
    """The components and indexes that narrow a variable down. A range of elements ends them."""
    at, holder = access.start, END
    while at < access.end:
        step = ber.element_at(data, at, access.end)
        if step.tag <= END or step.tag in _RANGES:
            return
        component = 0x80 if holder == _SELECTION else 0x81
        if step.tag == component:
            add_letter(out, _DOLLAR)
            add_letters(out, data[step.start : step.end])
        elif step.tag == component + 1:
            add_letter(out, _OPENING)
            add_digits(out, ber.unsigned_of(data, step) & 0xFFFFFFFF, 10, 1)
            add_letter(out, _CLOSING)
        if out.text_length == len(out.text) or at - access.start > len(out.text):
            return
        holder = step.tag
        at = step.start if step.tag & ber.CONSTRUCTED else step.following


@subroutine
def spell_variable(data: Array, entry: Element, out: Struct) -> None:
    """One of a list of variables. An address that is no text is written in hexadecimal."""
    variable = ber.inside(data, entry)
    name = ber.inside(data, variable)
    if variable.tag == _BY_NAME or name.tag == _SYMBOLIC_ADDRESS:
        spell_object(data, name, out)
    else:
        start_text(out)
        for at in range(name.start, name.end):
            add_digits(out, byte(data, at), 16, 2)
    access = ber.after(data, variable)
    if access.tag == _ALTERNATE_ACCESS:
        _spell_part(data, access, out)


@subkernel
def functional_constraint(out: Struct) -> int:
    """The two letters after the logical node in the name that was spelled last, such as CO for a control. Else 0."""
    name = out.text[: out.text_length]
    for at in range(len(name) - 2):
        if name[at] == _DOLLAR:
            return big16(name, at + 1) if at + 3 == len(name) or name[at + 3] == _DOLLAR else 0
    return 0
