import json
import pickle
import zipfile

import numpy as np
import pytest

import coilwarden
from coilwarden import InputError


def rewritten(source, target, member, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return target


def test_a_model_is_a_zip_of_open_formats(plant_model):
    with zipfile.ZipFile(plant_model("hybrid")) as archive:
        parts = {"trees.json", "backstop.json", "network.onnx", "profile.bin"}
        assert {name for name in archive.namelist() if "/" not in name} == {"coilwarden.json", "model.json", *parts}
        assert {name.rpartition(".")[2] for name in archive.namelist() if "/" in name} <= {"npy", "bin", "json"}
        assert json.loads(archive.read("coilwarden.json"))["format_version"] == 3


@pytest.mark.parametrize("detector", ["hybrid", "paper,resample=none"])
@pytest.mark.parametrize("timed", [False, True])
def test_saving_and_loading_changes_nothing(detector, timed, plant, tmp_path):
    model = coilwarden.train(
        plant[:5000], tmp_path / "a.model", detector=detector, epochs=2, ignore=[] if timed else "time"
    )
    loaded = coilwarden.load_model(tmp_path / "a.model")
    assert (loaded.scorer, loaded.decision, loaded.schema) == (model.scorer, model.decision, model.schema)
    assert coilwarden.detect(plant[:5000], loaded).scores.equals(coilwarden.detect(plant[:5000], model).scores)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (lambda model: model[: len(model) // 2], "damaged or incomplete"),
        (lambda _: pickle.dumps({"a": 1}), "pickle"),
        (lambda _: b"", "not a coilwarden model"),
    ],
)
def test_what_is_not_a_model_is_refused_in_one_line(content, message, blob_model, tmp_path):
    (tmp_path / "bad.model").write_bytes(content(blob_model.read_bytes()))
    with pytest.raises(InputError, match=f"^[^\n]*{message}[^\n]*$"):
        coilwarden.load_model(tmp_path / "bad.model")


def test_a_later_format_and_a_wrong_checksum_are_refused(blob_model, tmp_path):
    later = rewritten(
        blob_model, tmp_path / "a", "coilwarden.json", lambda text: text.replace(b'version": 3', b'version": 4')
    )
    with pytest.raises(InputError, match=r"format version 4.*Upgrade"):
        coilwarden.load_model(later)
    with pytest.raises(InputError, match=r"checksum of trees\.json"):
        coilwarden.load_model(rewritten(blob_model, tmp_path / "b", "trees.json", lambda text: text + b" "))


@pytest.mark.parametrize("seed", range(30))
def test_a_flipped_byte_is_refused_or_harmless(seed, blob_model, tmp_path):
    rng, content = np.random.default_rng(seed), bytearray(blob_model.read_bytes())
    content[rng.integers(-400, 400)] ^= int(rng.integers(1, 256))
    (tmp_path / "a.model").write_bytes(content)
    try:
        assert coilwarden.load_model(tmp_path / "a.model") == coilwarden.load_model(blob_model)
    except InputError as error:
        assert "a.model" in str(error)


def test_an_interrupted_save_leaves_the_old_model(blob_model, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model, path = coilwarden.load_model(blob_model), tmp_path / "a.model"
    path.write_bytes(b"the old model")
    monkeypatch.setattr(zipfile.ZipFile, "writestr", interrupt)
    with pytest.raises(KeyboardInterrupt):
        coilwarden.save_model(model, path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("a.model", b"the old model")]
