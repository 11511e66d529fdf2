"""Files that released versions wrote, from made-up data. They are never made again: they must keep opening, whole."""

import hashlib
import json
import shutil

import polars as pl
import pytest
import samples
from conftest import ROOT, make_blobs
from polars.testing import assert_frame_equal
from samples import DEVICE, STRANGER, at, conversation, merged, polling, saved

import coilwarden
from coilwarden.sensor.store import Store
from coilwarden.sensor.writer import StoreWriter

RELEASED = ROOT / "tests" / "released"
SENTENCES = [
    f"{STRANGER}, never a master before, wrote holding register 101 on {DEVICE}",
    f"{DEVICE} reported 900 for holding register 100, where it was 500 to 520",
]


def level(time_s):
    return [500 + abs(int(time_s) % 40 - 20), 7]


def attacked():
    rogue = conversation([(True, samples.write_register(101, 9))], client=STRANGER)
    return merged(polling(200, lambda time_s: [900, 7] if 50 < time_s < 60 else level(time_s)), at(100, rogue))


@pytest.mark.parametrize("name", ["1-trees", "2-trees"])
def test_a_classifier(name):
    table = make_blobs(seed=1)
    assert (coilwarden.detect(table, RELEASED / f"{name}.model").scores["verdict"] == table["label"]).mean() > 0.98


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("2-paper", "blobs.csv.gz"),
        ("2-hybrid", "log.csv.gz"),
        ("2-messages", "traffic.pcap.gz"),
        ("3-hybrid", "log.csv.gz"),
        ("3-table-baseline", "log.csv.gz"),
        ("3-baseline", "traffic.pcap.gz"),
    ],
)
def test_a_model_scores_as_its_release_did(name, data):
    """Among them a hybrid with context, a network and a backstop, and trees on the messages of a capture."""
    expected = pl.read_csv(RELEASED / "expected" / f"{name}.scores.csv.gz")
    scores = coilwarden.detect(RELEASED / "inputs" / data, RELEASED / f"{name}.model", keep_scores=True).scores
    scores = scores.select(expected.columns).cast(expected.schema)
    assert_frame_equal(scores, expected, abs_tol=1e-4)


def test_a_baseline_of_a_table():
    table = make_blobs(seed=1)
    flagged = coilwarden.detect(table, RELEASED / "2-table-baseline.model").scores["attack"]
    normal = table["label"] == "normal"
    assert flagged.filter(normal).mean() < 0.01 < 0.6 < flagged.filter(~normal).mean()


def test_a_baseline_of_a_capture_judges_and_can_be_extended(tmp_path):
    earlier = RELEASED / "2-baseline.model"
    for model in (earlier, coilwarden.learn(saved(tmp_path, polling(100, level)), extend=earlier)):
        assert [each.sentence for each in coilwarden.detect(saved(tmp_path, attacked()), model).alerts] == SENTENCES


def test_a_store(tmp_path):
    store = Store(shutil.copy(RELEASED / "1-store.db", tmp_path))
    (write, state), (value, _) = (store.incident(row.id) for row in store.search(1)[0])
    assert [write.sentence, value.sentence] == SENTENCES
    assert (state, store.expectations()[0].entry["source"], max(value.plot.values)) == ("expected", [STRANGER], 900)
    assert coilwarden.extract(saved(tmp_path, store.evidence(write.id))).messages["values"].to_list() == [[9]]


@pytest.fixture
def handled(tmp_path):
    """A store on whose dashboard a person acted, and what its release read from it.

    The sensor watched inputs/watched.pcap.gz with 2-baseline.model, while its syslog receiver was down.
    """
    store = Store(shutil.copy(RELEASED / "1-handled.db", tmp_path))
    yield store, json.loads((RELEASED / "expected" / "1-handled.json").read_text())
    store.close()


def test_a_store_keeps_its_incidents_and_what_a_person_did_about_them(handled):
    store, expected = handled
    assert [row.id for row in store.search()[0]] == [each["id"] for each in expected["incidents"]]
    for fields in expected["incidents"]:
        incident, state = store.incident(fields["id"])
        assert state == fields.pop("state")
        assert hashlib.sha256(store.evidence(incident.id)).hexdigest() == fields.pop("evidence_sha256")
        assert {name: getattr(incident, name) for name in fields} == fields


def test_a_store_keeps_what_was_marked_as_expected(handled):
    store, expected = handled
    assert [[each.incident, each.entry] for each in store.expectations()] == expected["allowances"]


def test_a_store_keeps_the_alerts_that_it_owes(handled):
    store, expected = handled
    for sink, owed in expected["owed"].items():
        assert [incident.id for _, incident in StoreWriter(store).undelivered(sink, 99)] == owed
