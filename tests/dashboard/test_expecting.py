"""Marking an event as expected silences what was shown and chosen, and nothing else."""

import re
import tomllib
from urllib.parse import urlencode

import pytest
import samples
from live import running
from samples import DEVICE, STRANGER, at, conversation, merged, modbus, polling, saved

import coilwarden
from coilwarden.incidents.allow import as_toml
from coilwarden.sensor.store import Store, Update

RESTART = modbus("0800010000")
# Each is a payload, a port and a server.
DEEDS = {
    "coil 2": (modbus("050002ff00"), 502, DEVICE),
    "coil 3": (modbus("050003ff00"), 502, DEVICE),
    "coils 2-4": (modbus("0f000200030105"), 502, DEVICE),
    "coil 2 of unit 9": (modbus("050002ff00", unit=9), 502, DEVICE),
    "coil 2 elsewhere": (modbus("050002ff00"), 502, "10.0.0.3"),
    "register 2": (samples.write_register(2, 1), 502, DEVICE),
    "restart": (RESTART, 502, DEVICE),
    "restart elsewhere": (RESTART, 502, "10.0.0.3"),
    "identification": (modbus("2b0e0100"), 502, DEVICE),
    "server ID": (modbus("11"), 502, DEVICE),
    "SSH": (b"hello", 22, DEVICE),
    "RDP": (b"hello", 3389, DEVICE),
}


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    """The stranger does every deed, a second after the last."""
    folder = tmp_path_factory.mktemp("expecting")
    baseline = coilwarden.learn(saved(folder, polling(10, lambda _: [1])))
    talks = [
        at(number, conversation([(True, payload)], port, STRANGER, server, client_port=2000 + number))
        for number, (payload, port, server) in enumerate(DEEDS.values())
    ]
    capture = saved(folder, merged(*talks))

    def with_entries(text=""):
        (folder / "allow.toml").write_text(text)
        return coilwarden.detect(capture, baseline, allow=folder / "allow.toml").incidents

    return with_entries


def alerts_of(incidents):
    return {event.id: event for each in incidents for event in each.events if event.is_alert}


@pytest.mark.parametrize("deed", DEEDS)
def test_an_events_entry_silences_that_event_alone(deed, detect):
    events = alerts_of(detect())
    second = list(DEEDS).index(deed)
    own = [each for each in events.values() if (each.first_us - samples.START_US) // 10**6 == second]
    event = max(own, key=lambda each: each.kind != "new-device")
    silenced = events.keys() - alerts_of(detect(as_toml([event.allowance | {"reason": "a test"}]))).keys()
    within = {"coils 2-4": ["coil 2", "coil 3"]}.get(deed, [])
    assert {events[each].point for each in silenced - {event.id}} == set(within)
    assert event.id in silenced


@pytest.mark.slow
def test_entries_are_shown_first_and_only_the_chosen_are_saved(detect, tmp_path):
    (incident,) = [each for each in detect() if each.kind == "new-command"]
    (write,) = [each for each in incident.events if each.sentence.endswith(f"coil 3 on {DEVICE}")]
    store = Store(tmp_path / "store.db", create=True)
    store.put([Update(incident)])
    with running(tmp_path, "dashboard", "store.db", "--listen", "0", ready="http://") as served:

        def post(action, **fields):
            return served.fetch(f"incident/{incident.id}/{action}", body=urlencode(fields).encode())[1]

        preview = post("expect", reason="asked with no choice")
        assert "unit 1, coil 3" in preview
        assert not re.search(r"checked>[^<]*SSH", preview)
        assert "Choose at least one" in post("expect", save="yes", event="none")
        assert store.expectations() == []

        post("expect", save="yes", event=write.id)
        (entry,) = tomllib.loads(served.fetch("allow.toml")[1])["allow"]
        assert write.is_covered_by(entry)
        assert "until" in entry
        assert store.incident(incident.id)[1] == "open"

        post("expect", save="yes", event=write.id, lasts="no end")
        assert ["until" in each.entry for each in store.expectations()] == [False]
        post("undo")
        assert store.expectations() == []
