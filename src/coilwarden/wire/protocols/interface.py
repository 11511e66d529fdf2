"""What a protocol module declares. It reports facts, such as the effect STOP, and judges nothing.

Its three functions are subkernels. Each is compiled alone, when traffic first needs it.

`measure(data, from_client, wary)` gives the length of the frame that `data` starts with, or MORE, or BAD. `wary` is set
where the start is only a guess. It keeps no state.

`decode(frame, packet, stream, assembly, out)` adds any number of messages to `out`, with `wire/messages.py`, and their
points, with `wire/points.py`. `assembly` is the sender's own buffer, for a message that spans frames.

`probe(data)` says whether a payload that starts like one of `openings` is this protocol, and which end sent it. It
decides between protocols that share a port, and finds them on other ports, so it must be strict.

A message whose function stays ABSENT counts as not decoded, and if it has no fault, as encrypted.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from coilwarden.traffic.records import TCP

MORE, BAD = 0, -1
NOT_THIS, FROM_CLIENT, FROM_SERVER, FROM_EITHER = range(4)  # what a probe answers
SHORT_FRAME_BYTES = 2052  # longer frames and messages take a buffer from a shared pool
LONG_FRAME_BYTES = 1 << 18


@dataclass(frozen=True)
class Protocol:
    name: str  # as users type it
    code: int  # models store it, so it never changes
    title: str
    measure: Callable[..., int]
    decode: Callable[..., None]
    functions: Mapping[int, str]
    subfunctions: Mapping[int, Mapping[int, str]] = field(default_factory=dict)  # by function
    ports: tuple[
        int, ...
    ] = ()  # of two protocols that name a port, the first in the registry has it until a probe tells
    transports: tuple[int, ...] = (TCP,)
    ether_types: tuple[int, ...] = ()
    probe: Callable[..., Any] | None = None
    openings: tuple[str, ...] = ()  # in hexadecimal, with ? for any digit: "05 64", "?? ?? 00 00"
    max_frame_bytes: int = SHORT_FRAME_BYTES  # of a frame, or of a message that spans frames; up to LONG_FRAME_BYTES
    header_bytes: int = 0  # if set, `decode` can take this much of a frame that was cut, and invents no value
    shares_port: bool = False  # so bad bytes before its first message may be another protocol's, and are no fault
    writes_are_reports: bool = False  # its clients publish points of their own, so many new ones are no sweep
    subfunction_is_cause: bool = False  # it says why a message was sent, and not what is asked
    rates_values: bool = False  # its devices give the quality of their values
    other_framings: tuple["Protocol", ...] = ()  # found by their probes. Their codes count down from 254, unseen

    def function_name(self, function: int, subfunction: int) -> str:
        finer = self.subfunctions.get(function, {}).get(subfunction)
        return finer or self.functions.get(function, f"function {function}")
