"""The loop that turns each record, and the bounded state left by earlier ones, into context features.

A *track* follows one field in one scope: its device, or its device's records of the same kind. A record that lacks the
field repeats the track's last outputs. State lives in a fixed table of slots, so nothing depends on where batches end.
"""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import njit

# What a track gives, in the words that explanations use. The order is part of the model file format.
TRACK_OUTPUTS = (
    "last value",
    "change",
    "size of its last change",
    "readings since it changed",
    "readings that its previous value lasted",
    "changes in its last 8 readings",
    "changes in its last 32 readings",
    "readings since it last had this value",
    "spread of its last 8 readings",
    "distance from its recent median",
    "change in its slope",
    "distance from its usual steps",
    "being one of its usual values",
)
RHYTHM_OUTPUTS = (
    "seconds since the device's previous record",
    "seconds between the device's two previous records",
    "seconds since the previous record of this kind",
    "seconds since the previous record of any device",
    "the number of fields that changed at once",
    "records since a steady field changed",
    "records between the last two changes of steady fields",
    *(
        f"{span} rate of {scope}"
        for scope in ("the device's records", "records of this kind", "all records")
        for span in ("momentary", "recent", "lasting")
    ),
    # These two hold whichever field was tampered with, so the trees need not have seen an attack on each.
    "the number of steady fields off their usual steps",
    "the furthest that a steady field lies outside its usual range, in widths of that range",
)
RATE_SPANS = (2.0, 16.0, 128.0)  # in typical gaps between records
WINDOW = 8
HISTORY = 64  # earlier values that a track can recognise
NEVER = 4096.0  # every count stops here, so that none grows with the length of the input
WAYS = 8  # slots that one key may take; the least recently used is evicted

_OUTPUTS = len(TRACK_OUTPUTS)
_LAST, _CHANGE, _JUMP, _STEADY, _RUN, _CHANGES_8, _CHANGES_32 = range(7)
_RECURRED, _SPREAD, _OFF_MEDIAN, _BEND, _OFF_STEP, _USUAL = range(7, _OUTPUTS)
TRACK_FLOATS = _OUTPUTS + WINDOW + HISTORY
TRACK_INTS = 3 + HISTORY  # readings, runs, a bit for each recent change, then the reading at which each run ended
CLOCK_FLOATS = 8  # last time, last gap, three rates, fields changed, records since a change, the interval before it
_LARGEST = np.float32(1e37)
_MIX = np.uint64(0x9E3779B97F4A7C15)


@njit(inline="always")
def _mix(key: np.uint64, value: np.uint64) -> np.uint64:
    key = (key ^ value) * _MIX
    return key ^ (key >> np.uint64(29))


@njit(inline="always")
def _find_slot(key: np.uint64, keys: Array, used: Array, slots: Array, counters: Array) -> tuple[int, bool]:
    """A key's slot, and whether it is new. Slots are handed out in order, so a few devices touch little memory."""
    start = int(np.int64(key % np.uint64(len(keys) // WAYS))) * WAYS
    oldest = start
    for way in range(start, start + WAYS):
        if used[way] and keys[way] == key:
            used[way] = counters[0]
            return slots[way], False
        if used[way] < used[oldest]:
            oldest = way
    if used[oldest]:
        counters[1] += 1
    else:
        slots[oldest] = counters[2]
        counters[2] += 1
    keys[oldest], used[oldest] = key, counters[0]
    return slots[oldest], True


@njit(inline="always")
def _tick(clocks: Array, slot: int, time_s: float, typical_gap_s: float) -> float:
    """Count a record in a scope's decaying rates, and return the seconds since the scope's last one."""
    first = clocks[slot, 2] == 0
    gap_s = 0.0 if first else max(time_s - clocks[slot, 0], 0.0)
    for span in range(3):
        clocks[slot, 2 + span] = 1 + clocks[slot, 2 + span] / (1 + gap_s / (typical_gap_s * RATE_SPANS[span]))
    clocks[slot, 0] = time_s
    return np.nan if first else gap_s


@njit(inline="always")
def _observe(floats: Array, ints: Array, slot: int, track: int, value: np.float32) -> bool:
    """Add one reading to a track, and return whether it differs from the one before."""
    readings = ints[slot, track, 0]
    if readings == 0:
        floats[slot, track, : _OUTPUTS + WINDOW] = 0
        floats[slot, track, _LAST] = value
        floats[slot, track, _RECURRED] = NEVER
        floats[slot, track, _OUTPUTS : _OUTPUTS + WINDOW] = value
    last = floats[slot, track, _LAST]
    change = value - last
    changed = change != 0
    bits = ints[slot, track, 2]
    floats[slot, track, _CHANGES_8] += np.int64(changed) - (bits >> 7 & 1)
    floats[slot, track, _CHANGES_32] += np.int64(changed) - (bits >> 31 & 1)
    ints[slot, track, 2] = (bits << 1 | changed) & 0xFFFFFFFF
    ints[slot, track, 0] = readings + 1
    floats[slot, track, _BEND] = change - floats[slot, track, _CHANGE]
    floats[slot, track, _CHANGE] = change
    floats[slot, track, _OUTPUTS + (readings & WINDOW - 1)] = value

    if changed:
        runs = ints[slot, track, 1]
        ended = 0
        for run in range(min(runs, HISTORY)):
            same = floats[slot, track, _OUTPUTS + WINDOW + run] == value
            ended = max(ended, ints[slot, track, 3 + run] * same)
        floats[slot, track, _RECURRED] = min(readings - ended, NEVER) if ended else NEVER
        floats[slot, track, _OUTPUTS + WINDOW + (runs & HISTORY - 1)] = last
        ints[slot, track, 3 + (runs & HISTORY - 1)] = readings
        ints[slot, track, 1] = runs + 1
        floats[slot, track, _LAST] = value
        floats[slot, track, _JUMP] = change
        floats[slot, track, _RUN] = floats[slot, track, _STEADY]
        floats[slot, track, _STEADY] = 0
    floats[slot, track, _STEADY] = min(floats[slot, track, _STEADY] + 1, NEVER)

    low = high = median = value
    if floats[slot, track, _CHANGES_8]:
        median = np.float32(np.inf)
        for i in range(_OUTPUTS, _OUTPUTS + WINDOW):
            reading = floats[slot, track, i]
            at_most = 0
            for j in range(_OUTPUTS, _OUTPUTS + WINDOW):
                at_most += floats[slot, track, j] <= reading
            median = min(median, reading if at_most >= WINDOW // 2 else median)
            low, high = min(low, reading), max(high, reading)
    floats[slot, track, _SPREAD] = high - low
    floats[slot, track, _OFF_MEDIAN] = value - median
    return changed


@njit(nogil=True, error_model="numpy")
def add_context(
    values: Array,
    time_s: Array,
    device: Array,
    typical_gap_s: float,
    kind_fields: Array,
    echo_fields: Array,
    track_field: Array,
    track_by_kind: Array,
    track_steady: Array,
    track_step: Array,
    track_range: Array,
    usual_start: Array,
    usual_values: Array,
    keys: Array,
    used: Array,
    slots: Array,
    counters: Array,
    clocks: Array,
    echoes: Array,
    floats: Array,
    ints: Array,
    out: Array,
) -> None:
    """Fill `out` with each record's fields, rhythm, echoes (fields of the two records before it) and tracks."""
    width = values.shape[1]
    everyone = len(clocks) - 1
    for row in range(len(values)):
        counters[0] += 1
        kind = _mix(device[row], np.uint64(1))
        for field in range(width):
            out[row, field] = values[row, field]
            if np.isnan(values[row, field]):
                kind = _mix(kind, np.uint64(field + 2))
        for field in kind_fields:
            kind = _mix(kind, np.uint64(np.float32(values[row, field]).view(np.uint32)))
        own, own_is_new = _find_slot(_mix(device[row], np.uint64(0)), keys, used, slots, counters)
        alike, alike_is_new = _find_slot(kind, keys, used, slots, counters)
        for slot, is_new in ((own, own_is_new), (alike, alike_is_new)):
            if is_new:
                clocks[slot] = 0
                echoes[slot] = np.nan
                floats[slot, :, :_OUTPUTS] = np.nan
                ints[slot, :, :3] = 0

        gap_s = _tick(clocks, own, time_s[row], typical_gap_s)
        out[row, width] = gap_s
        out[row, width + 1] = clocks[own, 1]
        out[row, width + 2] = _tick(clocks, alike, time_s[row], typical_gap_s)
        out[row, width + 3] = _tick(clocks, everyone, time_s[row], typical_gap_s)
        clocks[own, 1] = gap_s
        for span in range(3):
            out[row, width + 7 + span] = clocks[own, 2 + span]
            out[row, width + 10 + span] = clocks[alike, 2 + span]
            out[row, width + 13 + span] = clocks[everyone, 2 + span]

        column = width + len(RHYTHM_OUTPUTS)
        for echo in range(len(echo_fields)):
            out[row, column] = echoes[own, echo, 0]
            out[row, column + 1] = echoes[own, echo, 1]
            echoes[own, echo, 1] = echoes[own, echo, 0]
            echoes[own, echo, 0] = values[row, echo_fields[echo]]
            column += 2

        steady_seen = steady_changed = off_step = 0
        outside = 0.0
        for track in range(len(track_field)):
            slot = alike if track_by_kind[track] else own
            value = values[row, track_field[track]]
            if not np.isnan(value):
                # Clipped so that differences of differences stay finite.
                changed = _observe(floats, ints, slot, track, min(max(value, -_LARGEST), _LARGEST))
                if changed or ints[slot, track, 0] == 1:
                    steps = value / track_step[track] if track_step[track] else 0.0
                    floats[slot, track, _OFF_STEP] = abs(steps - np.rint(steps))
                    usual = usual_values[usual_start[track] : usual_start[track + 1]]
                    at = np.searchsorted(usual, value)
                    floats[slot, track, _USUAL] = at < len(usual) and usual[at] == value
                steady_seen += track_steady[track]
                steady_changed += track_steady[track] and changed
            if track_steady[track] and ints[slot, track, 0]:
                low, high, last = track_range[track, 0], track_range[track, 1], floats[slot, track, _LAST]
                off_step += floats[slot, track, _OFF_STEP] > 0.05
                if high > low:
                    outside = max(outside, (low - last) / (high - low), (last - high) / (high - low))
            for output in range(_OUTPUTS):
                out[row, np.uint64(column + output)] = floats[slot, track, output]
            column += _OUTPUTS

        out[row, width + 16], out[row, width + 17] = off_step, min(outside, NEVER)
        if steady_seen:
            clocks[own, 5] = steady_changed
        if steady_changed:
            clocks[own, 7], clocks[own, 6] = clocks[own, 6], 0
        clocks[own, 6] = min(clocks[own, 6] + 1, NEVER)
        for output in range(3):
            out[row, width + 4 + output] = clocks[own, 5 + output]
