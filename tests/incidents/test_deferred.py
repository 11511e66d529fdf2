"""With many events, each is worded only when it is read. Nothing else about it differs."""

import pickle
from dataclasses import asdict

import pytest
import samples
from samples import DEVICE, STRANGER, at, conversation, merged, polling, saved

import coilwarden
from coilwarden.incidents import describing
from coilwarden.incidents.wording import Wording

SOURCES = 60


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Each source connects, reads and writes, far enough from the last not to be one of a crowd."""
    baseline = coilwarden.learn(saved(tmp_path_factory.mktemp("plant"), polling(10, lambda _: [1])))
    requests = [(True, samples.modbus("0300000001")), (True, samples.write_register(1, 1))]
    visits = [at(40 * host, conversation(requests, 502, f"10.0.2.{host}", DEVICE)) for host in range(1, SOURCES + 1)]
    stop = at(5, conversation([(True, samples.S7_STOP)], 102, STRANGER))
    return saved(tmp_path_factory.mktemp("visits"), merged(stop, *visits)), baseline


def detected(inputs, monkeypatch, most_at_once):
    monkeypatch.setattr(describing, "MAX_WORDED_AT_ONCE", most_at_once)
    return coilwarden.detect(*inputs)


@pytest.mark.parametrize(
    "seen_as", [list, lambda each: list(map(asdict, each)), lambda each: pickle.loads(pickle.dumps(each))]
)
def test_deferred_incidents_equal_those_that_are_worded_at_once(seen_as, inputs, monkeypatch):
    at_once = detected(inputs, monkeypatch, 10**6).incidents
    assert len(at_once) > SOURCES
    assert seen_as(detected(inputs, monkeypatch, 0).incidents) == seen_as(at_once)


def test_a_headline_words_nothing(inputs, monkeypatch):
    monkeypatch.delattr(Wording, "words")
    assert f"(1 critical, {SOURCES} high)" in detected(inputs, monkeypatch, 0).headline()


def test_a_field_that_does_not_exist_is_still_an_error(inputs, monkeypatch):
    assert not hasattr(detected(inputs, monkeypatch, 0).incidents[0], "sentance")
