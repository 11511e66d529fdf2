"""The evidence about values.

A group is all the readings of one run of points, such as one poll's registers or one kind of row. Every point that has
ever changed has an exact envelope in each view. A bounded sample of the changed readings serves the finer rules.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from coilwarden.assets import keys
from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.hash_table import SECRET
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.traffic.devices import ENDS, with_device
from coilwarden.traffic.records import SPAN
from coilwarden.traffic.stored import stored_array
from coilwarden.traffic.views import FLOAT, LEARNED_VIEWS

MAX_GROUPS = 131_072
MAX_POINTS = 2_000_000
MAX_CHANGING_POINTS = 250_000
MAX_SAMPLED_VALUES = 8_000_000
MAX_SAMPLED_READINGS = 1_000_000
_LEAST_FLOAT = 1e-12
_MOST_FLOAT = 1e12

GROUP = layout(
    ends=ENDS,
    span=SPAN,  # `first_value` is the place of its first point
    readings="i8",
    changed_readings="i8",
    watched_us="i8",
    last_us="i8",
    stride="i8",  # every so-manyth changed reading is sampled
    variant="i4",
    unit="i4",
    protocol="u1",
)
ENVELOPE = layout(
    low="f8",
    high="f8",
    early_low="f8",  # within the first quarter to half of the readings; the rest are held out
    early_high="f8",
    next_low="f8",
    next_high="f8",
    first="f8",
    total="f8",  # of new values, less the first
    squares="f8",
    longest_leap="f8",
    changes="i8",
    rises="i8",
    oddities="i8",  # values that are not finite, or are absurd as floats
    changed_at="i8",
    longest_still="i8",
)
SAMPLE = layout(group="i4", first_value="i4", ordinal="i8")


@dataclass(frozen=True)
class ValueEvidence:
    groups: Array = stored_array(GROUP)
    last_values: Array = stored_array("f8")  # of each point
    envelope_of: Array = stored_array("i4")  # each point's row of `envelopes`; 0 if it never changed
    envelopes: Array = stored_array(ENVELOPE)  # changing points x views
    samples: Array = stored_array(SAMPLE)
    sampled_values: Array = stored_array("f8")
    single_precision: bool = True  # its samples were rounded to 32 bits, as in every file of format 2

    @classmethod
    def empty(cls) -> ValueEvidence:
        return cls(envelopes=np.zeros((1, LEARNED_VIEWS), ENVELOPE), single_precision=False)

    def of_constants(self) -> ValueEvidence:
        """Less what concerns only the points that change."""
        return replace(
            self, envelopes=self.envelopes[:1].copy(), samples=np.zeros(0, SAMPLE), sampled_values=np.zeros(0)
        )

    def check(self) -> None:
        """Raise ValueError unless its parts fit together."""
        limits = (
            (self.groups, MAX_GROUPS),
            (self.last_values, MAX_POINTS),
            (self.envelope_of, MAX_POINTS),
            (self.samples, MAX_SAMPLED_READINGS),
            (self.sampled_values, MAX_SAMPLED_VALUES),
        )
        if (
            any(rows.ndim != 1 or len(rows) > most for rows, most in limits)
            or self.envelopes.shape[1:] != (LEARNED_VIEWS,)
            or len(self.envelopes) > 1 + MAX_CHANGING_POINTS
        ):
            raise ValueError("its tables have the wrong form")
        counts = self.groups["span"]["count"]
        widths = counts[self.samples["group"]]
        if not (
            counts.sum() == len(self.last_values) == len(self.envelope_of)
            and np.array_equal(self.groups["span"]["first_value"], np.cumsum(counts) - counts)
            and np.array_equal(self.samples["first_value"], np.cumsum(widths) - widths)
            and widths.sum() == len(self.sampled_values)
            and self.envelope_of.max(initial=0) < len(self.envelopes)
        ):
            raise ValueError("its tables do not fit together")


@subkernel
def group_key(secret: int, head: Struct) -> int:
    """Of a reading, or of its group."""
    device = with_device(secret + head.span.written, head.ends.target)
    if head.span.step == 1:  # the same registers may be answered with 16 bits each, or with 32
        device += head.span.integer_bytes
    return keys.span_key(hash_table.mixed(device, head.unit << 32 ^ head.variant), head.span)


@kernel
def _group_keys(secret: int, groups: Array, out: Array) -> None:
    for row, group in enumerate(groups):
        out[row] = group_key(secret, group)


def group_keys(heads: Array) -> Array:
    found = np.empty(len(heads), np.int64)
    _group_keys(SECRET, heads, found)
    return found


def index_groups(groups: Array, capacity: int) -> Array:
    """A table in which each group's slot is FIRST_SLOT more than its row."""
    table = hash_table.new_slots(capacity)
    keys.add_keys(table, group_keys(groups))
    return table


@subkernel
def is_odd(value: float, as_float: bool) -> bool:
    if as_float:
        return not (value == 0 or _LEAST_FLOAT < abs(value) < _MOST_FLOAT)
    return not np.isfinite(value)


@subkernel
def open_envelope(envelope: Struct, value: float, view: int) -> None:
    odd = is_odd(value, view >= FLOAT)
    envelope.low = envelope.early_low = envelope.next_low = np.inf if odd else value
    envelope.high = envelope.early_high = envelope.next_high = -np.inf if odd else value
    envelope.first = 0.0 if odd else value
    envelope.oddities = odd
