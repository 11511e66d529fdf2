"""The packaged flow model judges a capture only when it is asked to."""

import pytest
from samples import conversation, saved

import coilwarden
from coilwarden.models.file import PACKAGED_MODEL, PACKAGED_NAME, located


@pytest.fixture
def capture(tmp_path):
    return saved(tmp_path, conversation([(True, b"GET /"), (False, b"200")], 80))


def test_a_capture_gets_no_model_unasked(capture):
    assert coilwarden.detect(capture).results == []


def test_it_is_asked_for_by_name(capture):
    assert [each.model for each in coilwarden.detect(capture, "packaged").results] == [PACKAGED_NAME]


def test_it_gives_the_scores_of_a_capture(capture):
    assert "p_BENIGN" in coilwarden.detect(capture, keep_scores=True).scores.columns


def test_a_file_of_that_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert located("packaged") == PACKAGED_MODEL
    (tmp_path / "packaged").touch()
    assert located("packaged") == "packaged"
