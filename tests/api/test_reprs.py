"""What a notebook shows of a result."""

from samples import conversation, saved

import coilwarden


def test_results_of_tables_are_short(blobs, blob_model):
    detection = coilwarden.detect(blobs, blob_model)
    assert repr(detection) == f"<Detection: {detection.headline()}>"
    evaluation = coilwarden.evaluate(blobs, model=blob_model)
    models = coilwarden.train(blobs, detector="trees,rounds=2"), coilwarden.learn(blobs)
    for result in (detection.results, detection.incidents[0], evaluation, evaluation.table, *models):
        assert len(repr(result)) < 400, type(result)


def test_results_of_captures_are_short(tmp_path):
    capture = saved(tmp_path, conversation([(True, b"GET /"), (False, b"200")], 80))
    for function in (coilwarden.detect, coilwarden.extract, coilwarden.learn):
        assert len(repr(function(capture))) < 400, function
