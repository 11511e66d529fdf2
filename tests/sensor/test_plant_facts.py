"""What a sensor stores for its dashboard, and the tags that it takes from there."""

from dataclasses import replace

import pytest
from rig import Rig
from samples import DEVICE, MASTER, polling, saved

import coilwarden
from coilwarden.assets.tags import Tag, Tags
from coilwarden.models.file import save_model
from coilwarden.sensor.edited_tags import TagEdit, with_edits
from coilwarden.sensor.plant_facts import Learned, Point
from coilwarden.sensor.store import Store
from coilwarden.traffic.records import ABSENT

FRAMES = polling(100, lambda second: [10 + int(second) % 10])


@pytest.fixture
def rig(tmp_path):
    save_model(coilwarden.learn(saved(tmp_path, FRAMES)), tmp_path / "plant.model")
    return Rig(tmp_path)


def test_activity_the_baseline_and_trends_are_stored(rig):
    rig.play(FRAMES)
    rig.stop()
    store = Store(rig.path)
    assert sum(store.fact("activity", dict[int, int]).values()) == len(FRAMES)
    assert {device.address for device in store.fact("learned", Learned).inventory.devices} == {MASTER, DEVICE}
    (point,) = store.fact("points", dict[str, list[Point]])[DEVICE]
    assert point.learned == (10, 19)
    assert point.trend[-3:] == [17, 18, 19]


def test_a_running_sensor_takes_up_an_edited_name_and_limit(rig):
    rig.stop()
    rig.start()
    (point,) = rig.store.fact("points", dict[str, list[Point]])[DEVICE]
    rig.store.edit_tag(TagEdit(DEVICE, name="Boiler"))
    rig.store.edit_tag(TagEdit(DEVICE, point.place, "Pressure", high=15, view=point.view))
    rig.wait()
    rig.play([(time_s + 10, frame) for time_s, frame in FRAMES])
    alert = next(alert for alert in rig.news() if alert.kind == "limit")
    assert "Pressure" in alert.sentence
    assert "Boiler" in alert.sentence


def test_an_edit_keeps_what_else_the_file_says():
    tag = Tag("Level", view=1, scale=0.1, units="m", high=9, row=3)
    edited = with_edits(Tags({}, {(DEVICE, ABSENT, 3, 0, 7): tag}), [TagEdit(DEVICE, (1, 3, 0, 7), high=5, view=0)])
    assert list(edited.points.values()) == [replace(tag, high=5)]
