"""From envelopes to limits. A channel is one number: a point, or the points that together hold it.

Every margin shrinks as evidence grows, and widens with how far the held-out readings went beyond the early ones.
"""

import math

import numpy as np

from coilwarden.base.arrays import Array, layout, reserved
from coilwarden.base.kernels import Struct, kernel, subkernel
from coilwarden.baseline.values.evidence import ENVELOPE, ValueEvidence, open_envelope
from coilwarden.traffic.records import ABSENT, BINARY_OUTPUT, DOUBLE_BIT_INPUT, INFORMATION_OBJECT, SECOND_US
from coilwarden.traffic.views import (
    FLOAT,
    FLOAT_SWAPPED,
    INT16,
    LEARNED_VIEWS,
    RAW,
    WIDE,
    view_points,
    viewed,
    word_points,
)

LEAST_MARGIN = 0.05  # of the range
ACCURACY = 0.0025  # of a measured value: instruments drift, and exports round
HASTY_S = 600  # after watching for this long, the margin is still a whole range
MATURE_S = 6 * 3600  # before this, a value that has hardly moved must leap to raise an alarm
ROW_S = 60  # what a table's row counts for, because its times may be in any unit
ENOUGH_CHANGES = 10
LIVELY_CHANGES = 200
MAX_GROWTH = 0.3  # of a range that has settled
VARYING, CONSTANT = 1, 2  # sorts of channel, as bits

CHANNEL = layout(
    low="f8",
    high="f8",
    floor="f8",
    ceiling="f8",
    leap="f8",  # the largest credible change between two readings
    step="f8",  # with `origin` and `tolerance`, the grid that its values lie on; 0 if none
    origin="f8",
    tolerance="f8",
    spacing="f8",  # the least gap between its values, if all that it takes are known; else 0
    changes="i8",
    still="i8",  # more equal readings than this are suspect; 0 if any number is fine
    group="i4",
    offset="i4",
    coding="u1",
    sure="?",  # passing the floor or ceiling is an alarm, and not only a note
    leaps_within="?",  # a leap is an alarm even between the floor and the ceiling
    direction="i1",  # of a counter
    may_be_odd="?",
)


@subkernel
def _is_float(group: Struct, at: int, view: int, last: Array, envelope_of: Array, envelopes: Array) -> bool:
    word = word_points(group.span)
    if at + 2 * word > len(last) or envelope_of[at] == ABSENT or (group.span.address + at) % word:
        return False
    if not envelope_of[at] or not envelopes[envelope_of[at], view].changes:
        size = abs(viewed(last, at, view, word))
        if not 1e-3 <= size <= 1e6 or envelopes[envelope_of[at], view].oddities:
            return False
        digits = size / 10.0 ** (math.floor(math.log10(size)) - 3)
        return abs(digits - round(digits)) < 1e-3  # a setting that somebody typed
    envelope = envelopes[envelope_of[at], view]
    lesser = at + word if view == FLOAT else at
    if envelope.oddities > envelope.changes / 1000 or not 1e-3 <= max(-envelope.low, envelope.high) <= 1e7:
        return False
    # Two integers can look like a float, but the lesser word of a real one is wild or empty.
    fraction = envelopes[max(0, envelope_of[lesser]), RAW]
    return fraction.high - fraction.low >= (4096 if word == 1 else 16) or (not fraction.changes and not last[lesser])


@subkernel
def _float_view(group: Struct, at: int, last: Array, envelope_of: Array, envelopes: Array) -> int:
    last_view = FLOAT_SWAPPED if word_points(group.span) == 1 else FLOAT  # bytes are never swapped
    for view in range(FLOAT, last_view + 1):
        if _is_float(group, at, view, last, envelope_of, envelopes):
            return view
    return RAW


@subkernel
def _wide_view(last: float, envelope: Struct) -> int:
    """Integers that look like everyday floats are all near a thousand million."""
    size = max(-envelope.low, envelope.high) if envelope.changes else abs(last)
    return FLOAT if 1e-3 <= size <= 1e7 and envelope.oddities <= envelope.changes / 1000 else RAW


@subkernel
def _choose_view(group: Struct, at: int, last: Array, envelope_of: Array, envelopes: Array, given: Array) -> int:
    word = word_points(group.span)
    if not word:
        return RAW
    if word == WIDE and given[at] != ABSENT:
        return given[at] if given[at] in (FLOAT, FLOAT_SWAPPED) else RAW
    if word == WIDE:
        return _wide_view(viewed(last, at, FLOAT, word), envelopes[max(0, envelope_of[at]), FLOAT])
    if given[at] != ABSENT:
        return given[at] if given[at] < LEARNED_VIEWS and at + view_points(given[at], word) <= len(last) else RAW
    view = _float_view(group, at, last, envelope_of, envelopes)
    for inner in given[at + 1 : at + 2 * word]:
        view = view if inner == ABSENT else RAW
    # In a row of floats, the halves of two neighbours look like one too.
    if view != RAW and (not at % (2 * word) or _float_view(group, at + word, last, envelope_of, envelopes) == RAW):
        return view
    unsigned = envelopes[max(0, envelope_of[at]), RAW]
    signed = envelopes[max(0, envelope_of[at]), INT16]
    return INT16 if word == 1 and signed.high - signed.low < (unsigned.high - unsigned.low) / 2 else RAW


@subkernel
def _margin(envelope: Struct, growth: float, watched_s: float, mature: bool) -> float:
    changes = envelope.changes
    width = envelope.high - envelope.low
    share = LEAST_MARGIN + 2 * growth + HASTY_S / watched_s
    if changes or not mature:
        share += 3 / max(changes, 3)
    if changes < ENOUGH_CHANGES:
        return max(width, abs(envelope.low) / 4, abs(envelope.high) / 4) * share
    deviation = math.sqrt(max(0.0, envelope.squares / changes - (envelope.total / changes) ** 2))
    return width * share + max(0.0, width - 4 * deviation) / 4  # long tails go on growing


@subkernel
def _least_margin(group: Struct, size: float, whole: bool) -> float:
    """On the wire, a switch that was never seen to move still may."""
    area = group.span.area
    if not whole:
        return ACCURACY * size
    if not group.protocol:
        return 0.0
    if area == BINARY_OUTPUT:
        return 255.0
    if area == DOUBLE_BIT_INPUT or (area == INFORMATION_OBJECT and size <= 3):
        return 3.0
    return 1.0


@subkernel
def _set_limits(channel: Struct, envelope: Struct, group: Struct) -> None:
    changes = envelope.changes
    low = envelope.low
    high = envelope.high
    size = max(abs(low), abs(high))
    whole = channel.coding < FLOAT and low == math.floor(low) and high == math.floor(high)
    watched_s = max(1.0, group.watched_us / SECOND_US if group.protocol else group.readings * ROW_S)
    mature = watched_s >= MATURE_S and group.readings >= 100
    growth = 1 - max(0.0, envelope.early_high - envelope.early_low) / (high - low) if high > low else 0.0
    margin = max(_margin(envelope, growth, watched_s, mature), _least_margin(group, size, whole))
    channel.low = low
    channel.high = high
    channel.floor = low - margin
    channel.ceiling = high + margin
    channel.changes = changes
    channel.may_be_odd = envelope.oddities > 0

    enough = group.readings >= 100 or (group.readings >= 20 and watched_s >= 240)
    one_way = changes > 1 and min(envelope.rises, changes - envelope.rises) <= changes // 50
    settled = changes >= ENOUGH_CHANGES and growth <= MAX_GROWTH and not one_way
    channel.sure = enough and (settled or (mature and not changes))
    if one_way:
        channel.direction = 1 if 2 * envelope.rises > changes else -1
        channel.floor = -np.inf
        channel.ceiling = np.inf

    channel.leap = np.inf
    if enough and (one_way or (settled and changes >= LIVELY_CHANGES)):
        channel.leap = envelope.longest_leap * (2 + HASTY_S / watched_s) * (50 if one_way else 1)
        channel.leap += 1 if whole else 0
        channel.leaps_within = changes >= LIVELY_CHANGES
    elif enough and mature:
        channel.leap = margin
    elif enough and size:
        channel.leap = max(margin, 10 * envelope.longest_leap, 16.0 if whole else 0.0)
    if settled and changes >= max(LIVELY_CHANGES, group.readings / 4):
        channel.still = 10 * max(envelope.longest_still, group.readings - envelope.changed_at) + 100


@subkernel
def _is_constant(envelope_of: Array) -> bool:
    changed = 0
    for row in envelope_of:
        changed |= row
    return not changed


@kernel
def _derive(evidence: tuple, given: Array, rows: Array, wanted: int, constant: Array, channels: Array) -> int:
    groups, last_values, all_envelope_of, envelopes = evidence
    count = 0
    for row in rows:
        group = groups[row]
        points = slice(group.span.first_value, group.span.first_value + group.span.count)
        last = last_values[points]
        envelope_of = all_envelope_of[points]
        if wanted == VARYING and _is_constant(envelope_of):
            continue
        word = word_points(group.span)
        end = 0
        while end < len(last):
            at = end
            view = _choose_view(group, at, last, envelope_of, envelopes, given[points])
            given[points][at] = view
            end = at + view_points(view, word)
            if not wanted & (CONSTANT if _is_constant(envelope_of[at:end]) else VARYING):
                continue
            envelope = envelopes[envelope_of[at], view] if envelope_of[at] > 0 else constant[0]
            if envelope_of[at] <= 0:
                open_envelope(envelope, viewed(last, at, view, word), view)
            if envelope_of[at] != ABSENT and envelope.low <= envelope.high:
                channel = channels[count]
                channel.group = row
                channel.offset = at
                channel.coding = view
                _set_limits(channel, envelope, group)
                count += 1
    return count


def derive_channels(
    evidence: ValueEvidence, given_views: Array, wanted: int, groups: Array | None = None, room: Array | None = None
) -> Array:
    """In the order of the groups. `given_views` has a view for each point, or ABSENT to let the evidence decide.

    What it decides is written there, so once the varying channels are known, the constants need no envelopes.
    """
    groups = np.arange(len(evidence.groups)) if groups is None else groups
    room = reserved(int(evidence.groups["span"]["count"][groups].sum()), CHANNEL) if room is None else room
    arrays = evidence.groups, evidence.last_values, evidence.envelope_of, evidence.envelopes
    return room[: _derive(arrays, given_views, groups, wanted, np.zeros(1, ENVELOPE), room)]


def channel_addresses(groups: Array, channels: Array) -> Array:
    spans, of = groups["span"], channels["group"]
    return spans["address"][of] + channels["offset"] * spans["step"][of].astype(np.int64)
