"""A kind of finding. Each is declared once, beside the check that raises it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct
from coilwarden.traffic.devices import DeviceKey

# Suricata's class types, which SIEMs sort alerts by.
SUSPICIOUS = "Potentially Bad Traffic"
ATTACK = "Misc Attack"
DENIAL = "Attempted Denial of Service"

FORGERY = "forgery"  # the family of a borrowed address, and of all that is done under it


class Topic(Enum):
    """What a finding is about. That says what tells two events apart, and which allow-list keys apply."""

    TRAFFIC = auto()  # a pattern over many packets: one event for each target
    CONNECTION = auto()  # one event for each target and service
    REQUEST = auto()  # one event for each target, function and range of points
    COMMAND = auto()  # a dangerous request, which an allow-list silences only by name
    VALUE = auto()  # one event for each point; `detail` is its channel


@dataclass
class Origin:
    """What a check's model knows, for the sentences of its findings."""

    name: str = ""
    class_names: list[str] = field(default_factory=list)
    unit: str = "message"  # what it judges
    rules: Any = None  # whatever else its own sentences need
    field_names: list[str] = field(default_factory=list)  # of a table
    explain: Callable[[Any, int], list[Any]] | None = None  # a record's features and class, to reasons
    histories: Callable[[list[int]], list[Array]] | None = None  # the latest times and values of channels


@dataclass
class Facts:
    """What a sentence is made from. Devices and points come with the names that the tags give them."""

    hit: Struct  # the first; of values, the worst
    origin: Origin
    severity: int
    count: int
    withdrawn: int
    worst: float  # of the hits' values
    worst_hits: list[Struct]  # of each event
    has_ended: bool
    duration_s: float  # of the longest event, which may have begun before a restart
    source: str  # for many, it ends in a comma
    target: str
    posed_as: str  # empty if the source posed as nobody
    has_source: bool
    has_target: bool
    service: str  # "Modbus (TCP 502)"
    protocol: str  # "Modbus"
    function: str  # "write single coil"
    request: str  # "Modbus write single coil, unit 1"
    points: str  # "Pump 2 (coil 2)"; empty if there are none
    other_ports: bool  # than the first hit's
    other_points: bool
    features: Array | None  # of the first record, for a classifier's reasons
    amount: Callable[[float], str]  # a value of the point, scaled and with its units
    usual_range: str  # the hit's `low` and `high`: "40 to 42 bar"
    point_name: Callable[[int, int, int], str]  # of another area, block and address on the same device
    place_name: Callable[[DeviceKey, int, int, int, int], str]  # of a point on any device, with its unit first

    def source_with(self, aside: str) -> str:
        return f"{self.source.removesuffix(',')}, {aside},"


class Words(NamedTuple):
    sentence: str  # with no full stop
    expected: str = ""
    seen: str = ""
    technique: str | None = None  # where the facts fit a finer one than the kind's
    detail: str = ""  # tells apart the events that share a sentence


def template(sentence: str, expected: str = "", seen: str = "") -> Callable[[Facts], Words]:
    """Words from texts that name facts in braces, such as "{source} told {target} to stop"."""

    def words(facts: Facts) -> Words:
        return Words(*(text.format_map(vars(facts)) for text in (sentence, expected, seen)))

    return words


@dataclass(frozen=True, eq=False, repr=False)
class Kind(int):
    """As a number it is its signature, so a kernel can put it in a hit."""

    signature: int  # 1 to 255. SIEM rules go by it, so it never changes.
    name: str
    title: str
    severity: int  # the highest that its hits have
    rank: int  # of an incident's equally severe events, the one of highest rank gives the heading
    words: Callable[[Facts], Words]
    _: KW_ONLY
    topic: Topic = Topic.TRAFFIC
    # One source's findings of a family are one incident. Those with none lead up to something, and join it.
    family: str | Callable[[Struct, Origin], Hashable] | None = None
    takes_lead_up: bool = True  # whether findings with no family may join its incident
    supported_by_target: bool = False  # a hit's `support` must come from one target
    technique: str | None = None  # of ATT&CK for ICS
    category: str = SUSPICIOUS

    def __new__(cls, signature: int, *_: Any, **__: Any) -> Kind:
        return super().__new__(cls, signature)

    def family_of(self, hit: Struct, origin: Origin) -> Hashable:
        if hit["borrowed"]:
            return FORGERY
        return self.family(hit, origin) if callable(self.family) else self.family
