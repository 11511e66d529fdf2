"""For protocol modules: which end of a stream is the master. A device may be the one that dials in.

A message whose content says who sent it is believed, and marks its side. The marks settle only those that do not say.
"""

from coilwarden.base.kernels import Struct, subkernel


@subkernel
def was_opened_by(stream: Struct, way: int) -> bool:
    """Whether this end was seen to open the connection."""
    return way == stream.client_way and stream.saw_handshake


@subkernel
def seems_master(stream: Struct, way: int) -> bool:
    own = stream.sides[way]
    other = stream.sides[1 - way]
    if own.has_asked != other.has_asked:
        return own.has_asked
    if not own.has_asked and own.has_answered != other.has_answered:
        return other.has_answered
    return way == stream.client_way


@subkernel
def mark_side(side: Struct, is_master: bool) -> None:
    if is_master:
        side.has_asked = True
    else:
        side.has_answered = True
