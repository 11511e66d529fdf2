"""The layers between COTP and MMS: session, presentation and association. Some stacks send MMS with none of them."""

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import subkernel, subroutine
from coilwarden.wire.octets import big16, big32, byte
from coilwarden.wire.protocols import ber
from coilwarden.wire.protocols.ber import BROKEN, END, INTEGER, SEQUENCE, Element
from coilwarden.wire.protocols.cotp import DATA_AT
from coilwarden.wire.protocols.interface import FROM_CLIENT, FROM_EITHER, FROM_SERVER, NOT_THIS
from coilwarden.wire.protocols.mms.functions import INITIATE_REQUEST, REQUEST, RESPONSE, UNCONFIRMED

OPENINGS = (
    "03 00 ?? ?? 02 f0 ?0 01 00 01 00 61",
    "03 00 ?? ?? 02 f0 ?0 0d",
    "03 00 ?? ?? 02 f0 ?0 0e",
    "03 00 ?? ?? 02 f0 80 a?",
)
_DATA, _CONNECT, _ACCEPT = 1, 13, 14
_ENDINGS = (8, 9, 10, 12, 25, 26)  # not finished, finish, disconnect, refuse, abort and its acceptance
_SESSION_USER_DATA = (0xC1, 0xC2)
_NORMAL_MODE, _USER_DATA, _USER_INFORMATION = 0xA2, 0x61, 0xBE
_SINGLE_TYPE, _OCTETS = 0xA0, 0x81
_CONTEXT_CLASS = 0x80
_MMS_IDENTIFIER = 0x28CA2202  # 1.0.9506.2


@subkernel
def ends_session(data: Array) -> bool:
    return byte(data, 0) in _ENDINGS


@subroutine
def _session_unit(data: Array, at: int, limit: int) -> Element:
    """A unit of the session layer, or one of its parameters. They have a code and a length, but are not BER."""
    start = at + 2
    length = byte(data, at + 1) if start <= limit else 0
    if length == 0xFF:
        start += 2
        length = big16(data, at + 2) if start <= limit else 0
    if start + length > limit:
        return Element(BROKEN, 0, limit, limit, limit, limit)
    return Element(byte(data, at), 0, start, start + length, start + length, limit)


@subroutine
def pdu_in(data: Array, holder: Element) -> Element:
    """A holder names a presentation context, and then has its PDU."""
    if holder.tag & _CONTEXT_CLASS:
        return holder
    encoding = ber.inside(data, holder)
    while encoding.tag > END and encoding.tag not in (_SINGLE_TYPE, _OCTETS):
        encoding = ber.after(data, encoding)
    return ber.inside(data, encoding)


@subroutine
def _holder_in_association(data: Array, session: Element) -> Element:
    parameter = _session_unit(data, session.start, session.end)
    while parameter.tag != BROKEN and parameter.tag not in _SESSION_USER_DATA:
        parameter = _session_unit(data, parameter.following, session.end)
    presentation = ber.member(data, ber.inside(data, parameter), _NORMAL_MODE)
    association = pdu_in(data, ber.inside(data, ber.member(data, presentation, _USER_DATA)))
    return ber.inside(data, ber.member(data, association, _USER_INFORMATION))


@subroutine
def first_holder(data: Array) -> Element:
    if byte(data, 0) & _CONTEXT_CLASS:
        return ber.element_at(data, 0, len(data))
    session = _session_unit(data, 0, len(data))
    if session.tag in (_CONNECT, _ACCEPT):
        return _holder_in_association(data, session)
    if session.tag != _DATA:
        return Element(BROKEN, 0, 0, 0, 0, 0)
    transfer = _session_unit(data, session.following, len(data))  # the first unit only hands over tokens
    return ber.inside(data, ber.element_at(data, transfer.following, len(data)))


@subkernel
def _names_mms(data: Array) -> bool:
    for at in range(len(data) - 3):  # noqa: SIM110
        if big32(data, at) == _MMS_IDENTIFIER:
            return True
    return False


@subkernel
def _pdu_at(data: Array, at: int) -> int:
    """Past the presentation layer, of which only the start may have come. Else the end."""
    for tag in (_USER_DATA, SEQUENCE, INTEGER, _SINGLE_TYPE):
        header = ber.header_at(data, at, len(data))
        if header.tag != tag:
            return len(data)
        at = header.start + header.length if tag == INTEGER else header.start
    return at


@subkernel
def probe(data: Array) -> int:
    first = byte(data, DATA_AT)
    if first in (_CONNECT, _ACCEPT):
        sender = FROM_CLIENT if first == _CONNECT else FROM_SERVER
        return sender if _names_mms(data) else NOT_THIS
    pdu = ber.header_at(data, _pdu_at(data, DATA_AT + 4) if first == _DATA else DATA_AT, len(data))
    if pdu.tag == BROKEN or not pdu.tag & _CONTEXT_CLASS:
        return NOT_THIS
    if first != _DATA and pdu.start + pdu.length != big16(data, 2):
        return NOT_THIS
    opening = ber.header_at(data, pdu.start, len(data)).tag
    if pdu.number in (REQUEST, RESPONSE):
        return FROM_EITHER if opening == INTEGER else NOT_THIS  # in a transfer, the server asks
    if pdu.number == INITIATE_REQUEST:
        return FROM_CLIENT if opening in (0x80, 0x81) else NOT_THIS
    return FROM_SERVER if pdu.number == UNCONFIRMED and opening == 0xA0 else NOT_THIS
