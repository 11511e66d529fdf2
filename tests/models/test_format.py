"""The stored format: it can grow, and a small file cannot take much memory."""

import io
import json
import tracemalloc
import zipfile
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import samples
from conftest import ROOT
from numpy.lib import format as npy

import coilwarden
from coilwarden import InputError
from coilwarden.assets.identities import Identities
from coilwarden.base.arrays import Array, layout
from coilwarden.models import archive
from coilwarden.models.encoding import decode, encode
from coilwarden.models.kinds import KINDS
from coilwarden.models.migrations import FORMAT_VERSION
from coilwarden.traffic.stored import stored_array

RELEASED = sorted((ROOT / "tests" / "released").glob("*.model"))
BASELINE = ROOT / "tests" / "released" / "2-baseline.model"


@dataclass(frozen=True)
class Part:
    rows: Array = stored_array(layout(place=layout(address="i4"), total="i8"))


@dataclass(frozen=True)
class GrownPart:
    rows: Array = stored_array(layout(unit="i2", total="i8", place=layout(block="i2", address="i8"), new="u1"), unit=-1)
    spare: Array = stored_array("f4")


@dataclass(frozen=True)
class Before:
    one: Part
    other: Part


@dataclass(frozen=True)
class After:
    one: GrownPart
    other: GrownPart
    added: GrownPart = field(default_factory=GrownPart)


def test_fields_columns_and_parts_can_be_added_without_a_migration():
    kind, members = Part().rows.dtype, {}
    description = encode(Before(Part(np.array([((7,), 8)], kind)), Part(np.array([((1,), 2)], kind))), members)
    grown = decode(description, members, After)
    assert list(members) == ["one/rows.npy", "other/rows.npy"]
    assert grown.one.rows.tolist() == [(-1, 8, (0, 7), 0)]
    assert grown.other.rows.tolist() == [(-1, 2, (0, 1), 0)]
    assert len(grown.one.spare) == 0
    assert len(grown.added.rows) == 0


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_model_is_whole_in_the_latest_format(path, tmp_path):
    model = coilwarden.load_model(path)
    coilwarden.save_model(model, tmp_path / "again.model")
    before, after = {}, {}
    described = json.dumps(encode(model, before))
    assert json.dumps(encode(coilwarden.load_model(tmp_path / "again.model"), after)) == described
    assert after == before


def test_every_kind_and_every_earlier_format_has_a_released_file():
    manifests = [json.loads(zipfile.ZipFile(path).read(archive.MANIFEST)) for path in RELEASED]
    assert {each["kind"] for each in manifests} == set(KINDS)
    assert {each["format_version"] for each in manifests} >= set(range(1, FORMAT_VERSION))


def altered(tmp_path, monkeypatch, name, change):
    """The released baseline with one member changed, and right checksums."""
    found = archive.read_archive(BASELINE, FORMAT_VERSION)
    found.members[name] = change(found.members[name])
    with monkeypatch.context() as patch:
        patch.setattr(archive, "MAX_JSON_BYTES", 1 << 40)
        archive.write_archive(found, tmp_path / "a.model")
    return tmp_path / "a.model"


def declaring(shape, descr, body=b""):
    stream = io.BytesIO()
    npy.write_array_header_1_0(stream, {"shape": shape, "descr": descr, "fortran_order": False})
    return stream.getvalue() + body


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda text: text + b" " * (130 << 20), "limit of 128 MB of JSON"),
        ("model.json", lambda _: b"[" + b"[]," * 9_000_000 + b"[]]", "limit of 16,000,000 JSON values"),
        ("model.json", lambda _: b"[" * 100_000, "damaged"),
        ("model.json", lambda _: b"[1]", "damaged"),
        ("model.json", lambda text: b'{"later": {},' + text[1:], "part, 'later', .* Upgrade"),
        ("last_values.npy", lambda _: declaring((1 << 40,), "<f8"), "declares 1,099,511,627,776 rows"),
        ("links.npy", lambda _: declaring((1 << 40,), []), "declares"),
        ("links.npy", lambda _: declaring((20 << 20,), [("opened", "u1")], bytes(20 << 20)), "limit of 1024 MB"),
        ("links.npy", lambda _: declaring((1,), "<f8", bytes(8)), "wrong form"),
    ],
)
def test_a_bad_model_is_refused_before_it_takes_memory(name, change, message, tmp_path, monkeypatch):
    path = altered(tmp_path, monkeypatch, name, change)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            coilwarden.load_model(path)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


def test_a_baseline_that_heard_an_unanswered_arp_request_opens(tmp_path):
    identities = Identities(most_unanswered={0x020000000001: 3})
    learned = coilwarden.learn(samples.saved(tmp_path, samples.polling(30, lambda _: [1])))
    coilwarden.save_model(replace(learned, identities=identities), tmp_path / "plant.model")
    assert coilwarden.load_model(tmp_path / "plant.model").identities.most_unanswered == identities.most_unanswered
