"""The loop that turns each record, and the bounded state left by earlier ones, into context features.

A *track* follows one field in one scope: its device, or its device's records of the same kind. A record that lacks the
field repeats the track's last outputs. State lives in a fixed table of slots, so nothing depends on where batches end.

No feature may tell how far into the input a record is. So a count of records since a change reads NEVER until there has
been a change, and a rate is taken over the time that was heard.
"""

from typing import NamedTuple

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array, layout
from coilwarden.base.kernels import Struct, kernel, subkernel, subroutine
from coilwarden.baseline.values.steps import steps_off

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

_OUTPUTS = len(TRACK_OUTPUTS)
_LAST, _CHANGE, _JUMP, _STEADY, _RUN, _CHANGES_8, _CHANGES_32 = range(7)
_RECURRED, _SPREAD, _OFF_MEDIAN, _BEND, _OFF_STEP, _USUAL = range(7, _OUTPUTS)
_RHYTHMS = len(RHYTHM_OUTPUTS)
_OWN_GAP, _OWN_GAP_BEFORE, _ALIKE_GAP, _ANY_GAP, _CHANGED_AT_ONCE, _SINCE_CHANGE, _BETWEEN_CHANGES = range(7)
_OWN_RATES, _ALIKE_RATES, _ANY_RATES, _STEADY_OFF_STEP, _STEADY_OUTSIDE = 7, 10, 13, 16, 17
_EVERYONE = 0  # the clock of all records has the row that is no slot
_LARGEST = np.float32(1e37)

TRACK = layout(
    step="f8",
    low="f8",
    high="f8",
    field="u4",
    first_usual="u4",
    usual_count="u4",
    by_kind="?",
    steady="?",
)
CLOCK = layout(
    last_s="f8",
    gap_s="f8",
    rates=("f8", len(RATE_SPANS)),
    unheard=("f8", len(RATE_SPANS)),  # the share of each span that lies before the first record
    changed_at_once="f8",
    since_change="f8",
    between_changes="f8",
)
PAST = layout(
    readings="i8",
    runs="i8",  # of equal readings
    recent_changes="i8",  # a bit for each reading
    run_ends=("i8", HISTORY),  # the reading at which each run ended
    run_values=("f4", HISTORY),
    window=("f4", WINDOW),
    outputs=("f4", _OUTPUTS),
)


class Plan(NamedTuple):
    typical_gap_s: float
    kind_fields: Array
    echo_fields: Array
    tracks: Array
    usual_values: Array
    counts_from_start: bool


class State(NamedTuple):
    """Each array has a row for each slot of the table."""

    table: Array
    clocks: Array
    echoes: Array
    pasts: Array


@subroutine
def _forget(state: State, slot: int) -> None:
    clock = state.clocks[slot]
    clock.last_s = clock.gap_s = clock.changed_at_once = clock.since_change = clock.between_changes = 0
    clock.rates[:] = 0
    state.echoes[slot] = np.nan
    for past in state.pasts[slot]:
        past.readings = past.runs = past.recent_changes = 0
        past.outputs[:] = np.nan


@subkernel
def _slot_of(state: State, key: int) -> int:
    """A full table gives up the slot that has gone unused for longest."""
    slot = hash_table.find(state.table, key)
    if slot:
        hash_table.move(state.table, slot, hash_table.NEW, 0)
        return slot
    slot = hash_table.claim(state.table, key, 0)
    _forget(state, slot)
    return slot


@subkernel
def _kind_key(device_key: int, record: Array, kind_fields: Array) -> int:
    key = hash_table.mixed(device_key, 1)
    for field in range(len(record)):
        if np.isnan(record[field]):
            key = hash_table.mixed(key, field + 2)
    for field in kind_fields:
        key = hash_table.mixed(key, np.float32(record[field]).view(np.uint32))
    return key


@subkernel
def _tick(clock: Struct, time_s: float, plan: Plan, rates: Array) -> float:
    """Count a record in a scope's decaying rates, copy them out, and return the seconds since its last record."""
    first = clock.rates[0] == 0
    gap_s = 0.0 if first else max(time_s - clock.last_s, 0.0)
    for span in range(len(RATE_SPANS)):
        decay = 1 + gap_s / (plan.typical_gap_s * RATE_SPANS[span])
        clock.rates[span] = 1 + clock.rates[span] / decay
        unheard = 1.0 if first else clock.unheard[span] / decay
        # Nothing is left of it in the end, and arithmetic on subnormal numbers is slow.
        clock.unheard[span] = unheard if unheard > 1e-12 else 0.0
        if plan.counts_from_start:
            rates[span] = clock.rates[span]
        else:
            rates[span] = (clock.rates[span] - unheard) / (1 - unheard) if unheard < 1 else np.nan
    clock.last_s = time_s
    return np.nan if first else gap_s


@subkernel
def _start_run(past: Struct, value: np.float32) -> None:
    outputs = past.outputs
    ended = 0
    for run in range(min(past.runs, HISTORY)):
        ended = max(ended, past.run_ends[run] if past.run_values[run] == value else 0)
    outputs[_RECURRED] = min(past.readings - ended, NEVER) if ended else NEVER
    past.run_values[past.runs % HISTORY] = outputs[_LAST]
    past.run_ends[past.runs % HISTORY] = past.readings
    past.runs += 1
    outputs[_JUMP] = value - outputs[_LAST]
    outputs[_LAST] = value
    outputs[_RUN] = outputs[_STEADY]
    outputs[_STEADY] = 0


@subkernel
def _summarise_window(past: Struct, value: np.float32) -> None:
    low = high = median = value
    if past.outputs[_CHANGES_8]:
        median = np.float32(np.inf)
        for at in range(WINDOW):
            reading = past.window[at]
            at_most = 0
            for other in range(WINDOW):
                at_most += past.window[other] <= reading
            median = min(median, reading if at_most >= WINDOW // 2 else median)
            low = min(low, reading)
            high = max(high, reading)
    past.outputs[_SPREAD] = high - low
    past.outputs[_OFF_MEDIAN] = value - median


@subkernel
def _observe(past: Struct, value: np.float32) -> bool:
    """Add one reading to a track, and return whether it differs from the one before."""
    outputs = past.outputs
    if not past.readings:
        outputs[:] = 0
        outputs[_LAST] = value
        outputs[_RECURRED] = NEVER
        past.window[:] = value
    change = value - outputs[_LAST]
    changed = change != 0
    outputs[_CHANGES_8] += np.int64(changed) - (past.recent_changes >> 7 & 1)
    outputs[_CHANGES_32] += np.int64(changed) - (past.recent_changes >> 31 & 1)
    past.recent_changes = (past.recent_changes << 1 | changed) & 0xFFFFFFFF
    outputs[_BEND] = change - outputs[_CHANGE]
    outputs[_CHANGE] = change
    past.window[past.readings % WINDOW] = value
    if changed:
        _start_run(past, value)
    past.readings += 1
    outputs[_STEADY] = min(outputs[_STEADY] + 1, NEVER)
    _summarise_window(past, value)
    return changed


@subkernel
def _compare_with_usual(past: Struct, track: Struct, usual_values: Array, value: np.float32) -> None:
    past.outputs[_OFF_STEP] = steps_off(value, track.step, 0) if track.step else 0.0
    usual = usual_values[track.first_usual : track.first_usual + track.usual_count]
    at = np.searchsorted(usual, value)
    past.outputs[_USUAL] = at < len(usual) and usual[at] == value


@subkernel
def _add_tracks(record: Array, plan: Plan, state: State, own: int, alike: int, rhythm: Array, out: Array) -> None:
    steady_seen = steady_changed = off_step = 0
    outside = 0.0
    for number, track in enumerate(plan.tracks):
        past = state.pasts[alike if track.by_kind else own, number]
        value = record[track.field]
        if not np.isnan(value):
            # Clipped so that differences of differences stay finite.
            changed = _observe(past, min(max(value, -_LARGEST), _LARGEST))
            if past.readings == 1 and not plan.counts_from_start:
                past.outputs[_STEADY] = NEVER
            if changed or past.readings == 1:
                _compare_with_usual(past, track, plan.usual_values, value)
            steady_seen += track.steady
            steady_changed += track.steady and changed
        if track.steady and past.readings:
            last = past.outputs[_LAST]
            width = track.high - track.low
            off_step += past.outputs[_OFF_STEP] > 0.05
            if width > 0:
                outside = max(outside, (track.low - last) / width, (last - track.high) / width)
        own_out = out[number * _OUTPUTS :]
        for output in range(_OUTPUTS):
            own_out[output] = past.outputs[output]

    clock = state.clocks[own]
    if not clock.since_change and not plan.counts_from_start:
        clock.since_change = NEVER
    if steady_seen:
        clock.changed_at_once = steady_changed
    if steady_changed:
        clock.between_changes = clock.since_change
        clock.since_change = 0
    clock.since_change = min(clock.since_change + 1, NEVER)
    rhythm[_CHANGED_AT_ONCE] = clock.changed_at_once
    rhythm[_SINCE_CHANGE] = clock.since_change
    rhythm[_BETWEEN_CHANGES] = clock.between_changes
    rhythm[_STEADY_OFF_STEP] = off_step
    rhythm[_STEADY_OUTSIDE] = min(outside, NEVER)


@kernel
def add_context(values: Array, times_s: Array, devices: Array, plan: Plan, state: State, out: Array) -> None:
    """Fill `out` with each record's fields, rhythm, echoes (fields of the two records before it) and tracks."""
    clocks = state.clocks
    for row in range(len(values)):
        record = values[row]
        for field in range(len(record)):
            out[row, field] = record[field]
        device_key = hash_table.mixed(hash_table.seed(state.table), devices[row])
        own = _slot_of(state, device_key)
        alike = _slot_of(state, _kind_key(device_key, record, plan.kind_fields))

        rhythm = out[row, len(record) :]
        rhythm[_OWN_GAP_BEFORE] = clocks[own].gap_s
        clocks[own].gap_s = _tick(clocks[own], times_s[row], plan, rhythm[_OWN_RATES:])
        rhythm[_OWN_GAP] = clocks[own].gap_s
        rhythm[_ALIKE_GAP] = _tick(clocks[alike], times_s[row], plan, rhythm[_ALIKE_RATES:])
        rhythm[_ANY_GAP] = _tick(clocks[_EVERYONE], times_s[row], plan, rhythm[_ANY_RATES:])

        echoes = rhythm[_RHYTHMS:]
        for echo, field in enumerate(plan.echo_fields):
            earlier = state.echoes[own, echo]
            echoes[2 * echo] = earlier[0]
            echoes[2 * echo + 1] = earlier[1]
            earlier[1] = earlier[0]
            earlier[0] = record[field]
        _add_tracks(record, plan, state, own, alike, rhythm, echoes[2 * len(plan.echo_fields) :])
