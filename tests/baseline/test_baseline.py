"""Learning what is normal, from captures and from tables."""

import logging
import math
import random
import struct

import numpy as np
import polars as pl
import pytest
import samples
from protocol_examples import EXCHANGES, PORTS
from samples import DEVICE, MASTER, STRANGER, at, conversation, merged, polling, saved

import coilwarden
from coilwarden import InputError
from coilwarden.assets.census import CensusLearner
from coilwarden.baseline.values import evidence
from coilwarden.traffic.records import Traffic
from coilwarden.wire.tap import Tap


def learned(folder, frames, **options):
    coilwarden.learn(saved(folder, frames, "normal.pcap"), folder / "plant.model", **options)
    return folder / "plant.model"


def alerts(folder, frames, model, **options):
    return coilwarden.detect(saved(folder, frames), model, **options).alerts


def part_of(path, first, end, folder):
    content, tap = path.read_bytes(), Tap()
    (batch,) = (each for each in tap.feed(content) if isinstance(each, Traffic))
    starts = [*(batch.frames["at"] - 16).tolist(), len(content)]
    return saved(folder, content[:24] + content[starts[first] : starts[end]], f"{first}.pcap")


def test_the_fake_command_is_the_one_alert(captures, tmp_path):
    model = coilwarden.learn(captures / "labelled" / "normal.pcap")
    (alert,) = coilwarden.detect(part_of(captures / "labelled" / "fake_command.pcap", 4781, -1, tmp_path), model).alerts
    assert alert.sentence == "192.168.1.101, never a master before, wrote coil 2 on 192.168.1.102"
    assert (alert.source, alert.targets, alert.frames, alert.technique) == (
        "192.168.1.101",
        ["192.168.1.102"],
        [4],
        "T1692.001",
    )


@pytest.mark.parametrize(
    "name", ["modbus_lab_2", "modbus_nfstream", "s7_clean", "s7_read_status", "enip_plant", "modbus_plant_polling"]
)
def test_the_second_half_of_ordinary_traffic_raises_no_alert(name, captures, tmp_path):
    path = captures / "ordinary" / f"{name}.pcap"
    half = coilwarden.extract(path, keep=False).packets // 2
    assert (
        coilwarden.detect(part_of(path, half, -1, tmp_path), coilwarden.learn(part_of(path, 0, half, tmp_path))).alerts
        == []
    )


def test_the_gas_pipeline_from_normal_rows_alone(data):
    (result,) = coilwarden.evaluate(data / "gas_pipeline" / "IanArffDataset.csv.gz", detector="baseline").results
    assert (
        result["attack_or_normal"]["f1"] > 0.9,
        result["false_alarm_rate"] < 0.001,
        result["mean_recall"] > 0.82,
    ) == (True,) * 3


def test_a_simulated_day_has_every_attack_found_and_no_false_incident(simulated):
    found = coilwarden.detect(simulated / "attacks.pcap", simulated / "plant.model").alerts
    labels = pl.read_csv(simulated / "labels.csv")
    attacks = (
        labels.group_by(burst=(pl.col("frame").diff() > 500).fill_null(False).cum_sum()).agg("frame")["frame"].to_list()
    )
    assert set(labels["label"]) >= {"NMRI", "CMRI", "MSCI", "MPCI", "MFCI", "DoS", "Recon", "Scan", "RogueWrite"}
    assert all(any(set(each.frames) & set(frames) for each in found) for frames in attacks)
    assert all(set(each.frames) & set(labels["frame"]) for each in found)


def noisy(seed):
    """A level, a counter, a float in two registers, a value around zero, and a constant."""
    rng = random.Random(seed)

    def values(at_s):
        pressure = struct.unpack(">2H", struct.pack(">f", 50 + 5 * math.sin(at_s / 20) + rng.gauss(0, 0.3)))
        return [round(rng.gauss(500, 10)), int(at_s * 3) % 65536, *pressure, round(rng.gauss(0, 5)) % 65536, 1200]

    return values


@pytest.fixture(scope="module")
def five_minutes(tmp_path_factory):
    write = at(100, conversation([(True, samples.modbus("050001ff00"))], client_port=50_000))
    return learned(tmp_path_factory.mktemp("short"), merged(polling(300, noisy(0)), write))


@pytest.fixture(scope="module")
def an_hour(tmp_path_factory):
    return learned(
        tmp_path_factory.mktemp("hour"), merged(polling(3600, noisy(0)), polling(3600, noisy(1), server="10.0.0.3"))
    )


def test_after_five_minutes_a_rising_counter_a_new_coil_and_a_reconnection_are_no_alarm(five_minutes, tmp_path):
    write = at(900, conversation([(True, samples.modbus("050007ff00"))], client_port=50_001))
    frames = merged(polling(15_000, noisy(2), 300), polling(15_000, noisy(3), 15_305, client_port=51_000), write)
    detection = coilwarden.detect(saved(tmp_path, frames), five_minutes)
    assert [(each.severity, each.sentence) for each in detection.incidents] == [
        ("low", f"{MASTER}, for the first time, wrote coil 7 on {DEVICE}")
    ]


def test_it_finds_the_types_of_registers(an_hour):
    points = coilwarden.info(an_hour)["points"].filter(device=DEVICE)
    assert points.select("address", "type", "range_check").rows() == [
        (100, None, "alarm"), (101, None, "counter"), (102, "float32", "alarm"), (104, "int16", "alarm"),
        (105, None, "note"),
    ]  # fmt: skip


def tampered(place, replacement):
    values = noisy(5)

    def changed(at_s):
        read = values(at_s)
        return read[:place] + replacement + read[place + len(replacement) :] if at_s >= 3700 else read

    return merged(polling(400, changed, 3600), polling(400, noisy(6), 3600, server="10.0.0.3"))


@pytest.mark.parametrize(
    ("place", "replacement", "kind", "seen"),
    [
        (0, [900], "out-of-range", "900"),
        (0, [500], "stuck", "500"),
        (2, [0x42C8, 0], "out-of-range", "100"),
        (4, [65_000], "out-of-range", "-536"),
        (5, [9999], "out-of-range", "9999"),
    ],
)
def test_a_false_value_is_one_incident_of_its_device(place, replacement, kind, seen, an_hour, tmp_path):
    (incident,) = alerts(tmp_path, tampered(place, replacement), an_hour)
    assert (incident.kind, incident.source, incident.seen) == (kind, DEVICE, seen)
    assert f"holding register {100 + place}" in incident.sentence
    assert incident.plot.values[-1] == float(seen)


def test_the_exported_inventory_comes_back_as_tags(an_hour, tmp_path):
    coilwarden.info(an_hour, csv=tmp_path / "tags.csv")
    table, level = (
        pl.read_csv(tmp_path / "tags.csv", infer_schema=False),
        (pl.col("device") == DEVICE) & (pl.col("address") == "100"),
    )
    assert alerts(tmp_path, tampered(0, [])[:600], an_hour, tags=tmp_path / "tags.csv") == []
    filled = {"name": "discharge pressure", "scale": "0,1", "units": "bar", "high": "51,5"}
    table = table.with_columns(
        pl.when(level).then(pl.lit(text)).otherwise(name).alias(name) for name, text in filled.items()
    )
    table.rename(str.upper).write_csv(tmp_path / "tags.csv", separator=";")
    for model in (an_hour, None):
        (incident,) = alerts(tmp_path, tampered(0, [520])[:600], model, tags=tmp_path / "tags.csv")
        assert "discharge pressure (holding register 100), past its limit (at most 51.5 bar)" in incident.sentence
        assert (incident.severity, incident.plot.units, incident.plot.high) == ("high", "bar", pytest.approx(51.5))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("plc,coil,1,,", "row 1: 'plc' is not an IP address"),
        ("10.0.0.2,holding regster,1,,", "Did you mean 'holding register'"),
        ("10.0.0.2,coil,1.5,,", "whole numbers"),
        ("10.0.0.2,coil,1,double,", "the type is one of"),
        ("10.0.0.2,coil,1,,lots", "numbers"),
    ],
)
def test_bad_tags(row, message, tmp_path):
    (tmp_path / "tags.csv").write_text(f"device,area,address,type,high\n{row}\n")
    with pytest.raises(InputError, match=message):
        coilwarden.detect(saved(tmp_path, []), tags=tmp_path / "tags.csv")


def test_a_tag_sets_a_type_with_its_low_word_first(tmp_path):
    (tmp_path / "tags.csv").write_text(
        f"device,area,address,name,type,word order,low\n{DEVICE},holding register,100,flow,DINT,little,0\n"
    )
    (incident,) = alerts(tmp_path, polling(3, lambda _: [0xFFFE, 0xFFFF]), None, tags=tmp_path / "tags.csv")
    assert incident.seen == "-2"


def test_silence_and_rates(an_hour, tmp_path):
    other, values = polling(600, noisy(6), 3600, server="10.0.0.3"), noisy(7)

    def found(frames):
        return [(each.kind, each.source) for each in alerts(tmp_path, frames, an_hour)]

    assert found(merged(other, polling(600, lambda at_s: values(at_s) * (at_s < 3700), 3600))) == [("silence", DEVICE)]
    assert found(merged(other, polling(100, values, 3600))) == [("silence", MASTER)]
    assert found(merged(other[:200], polling(100, values, 3600), polling(50, values, 4000, client_port=50_000))) == [
        ("all-silent", None)
    ]
    assert found(merged(other[:60], polling(30, values, 3600, every_s=0.05))) == [("rate", MASTER)]
    refused = [
        turn
        for number in range(15)
        for turn in ((True, samples.read_registers(100, 6, number)), (False, samples.modbus("8304", number)))
    ]
    assert found(at(3600, conversation(refused))) == [("exceptions", MASTER)]


def test_a_gap_between_files_is_no_silence(an_hour, tmp_path):
    (tmp_path / "ring").mkdir()
    for start_s in (3600, 9000):
        both = (polling(100, noisy(8), start_s, server=server, client_port=start_s) for server in (DEVICE, "10.0.0.3"))
        saved(tmp_path / "ring", merged(*both), f"{start_s}.pcap")
    assert coilwarden.detect(tmp_path / "ring", an_hour).alerts == []


COMMANDS = {
    "dnp3": (EXCHANGES["dnp3"][:2], EXCHANGES["dnp3"][2][1], samples.dnp3("c012")),
    "iec104": (EXCHANGES["iec104"][:6], EXCHANGES["iec104"][6][1], samples.iec104(105, 6, "00000001")),
    "s7comm": (EXCHANGES["s7comm"][:4], samples.s7(7, "0001120411411600", "ff0900020000"), samples.S7_STOP),
}


@pytest.mark.parametrize("protocol", COMMANDS)
def test_a_new_master_a_first_command_and_a_stop_are_one_incident_each(protocol, tmp_path):
    (reads, command, stop), port = COMMANDS[protocol], PORTS[protocol]
    model = learned(tmp_path, conversation(reads * 20, port))

    def found(extra, client):
        return [
            (each.kind.replace("restart", "stop"), each.source)
            for each in alerts(tmp_path, conversation(reads + extra, port, client), model)
        ]

    assert found([], MASTER) == []
    assert found([], STRANGER) == [("new-master", STRANGER)]
    assert found([(True, command)], MASTER) == [("new-command", MASTER)]
    assert found([(True, stop)], MASTER) == [("stop", MASTER)]
    assert found([(True, stop)], STRANGER) == [("stop", STRANGER)]


def test_an_intruder_is_not_learned_in_silence(tmp_path, caplog):
    intrusion = at(
        50,
        conversation([(True, samples.write_register(1, 1)), (True, samples.modbus("0800010000", 2))], client=STRANGER),
    )
    frames = merged(polling(100, noisy(0)), intrusion)
    with caplog.at_level(logging.INFO, "coilwarden"):
        model = learned(tmp_path, frames)
    assert all(
        part in caplog.text for part in ("Too little traffic", "to start or restart", f"{STRANGER} sent 1 write")
    )
    assert [each.kind for each in alerts(tmp_path, frames, model)] == ["restart"]
    for excluded in (STRANGER, "10.0.0.64/28", "2026-01-01T00:00:49/2026-01-01T01:00:51+01:00"):
        assert {each.kind for each in alerts(tmp_path, frames, learned(tmp_path, frames, exclude=excluded))} == {
            "restart",
            "new-command",
        }


def test_extending_is_learning_both_and_says_what_changed(tmp_path, caplog):
    first, second = (
        polling(100, noisy(0)),
        merged(
            polling(100, lambda at_s: [900, *noisy(0)(at_s)[1:]], 100, client_port=50_000),
            polling(50, noisy(1), 100, client=STRANGER),
        ),
    )
    model = learned(tmp_path, first)
    caplog.clear()
    coilwarden.learn(saved(tmp_path, second), model, extend=model)
    assert all(
        part in caplog.text
        for part in (f"New device: {STRANGER}", f"{STRANGER} may read", f"Wider range: {DEVICE} holding register 100")
    )
    learned_as = ["address", "type", "seen_low", "seen_high", "readings", "changes"]
    assert coilwarden.info(model)["points"][learned_as].equals(
        coilwarden.info(coilwarden.learn(saved(tmp_path, first + second)))["points"][learned_as]
    )


def test_a_full_sample_is_thinned_and_the_ranges_stay_exact(tmp_path, monkeypatch):
    path = saved(
        tmp_path, merged(polling(2000, noisy(0)), polling(2000, lambda at_s: [int(at_s) // 100 % 2], server="10.0.0.3"))
    )
    whole = coilwarden.learn(path)
    monkeypatch.setattr(evidence, "MAX_SAMPLED_VALUES", 1000)
    thinned = coilwarden.learn(path).readings
    thinned.check()
    assert (len(thinned.sampled_values) <= 1000, thinned.groups["stride"].tolist()) == (True, [16, 1])
    assert np.array_equal(thinned.envelopes, whole.readings.envelopes)


def test_a_table_baseline_explains_each_kind_of_anomaly(tmp_path):
    rng, rows = np.random.default_rng(0), 6000
    running = np.repeat(rng.integers(2, size=rows // 20), 20)
    inflow = rng.normal(100, 5, rows)
    table = pl.DataFrame(
        {
            "time": 1.7e9 + np.arange(rows) * 60.0,
            **{"pump": running, "valve": running, "speed": rng.choice([10, 20, 50], rows), "inflow": inflow},
            **{"outflow": inflow + rng.normal(0, 0.1, rows), "level": rng.integers(200, 4000, rows) / 8},
        }
    )
    model, later = coilwarden.learn(table[:5000], tmp_path / "table.model"), table[5000:]
    assert coilwarden.detect(later, model).alerts == []
    for column, change, kind, reason in [
        ("speed", pl.lit(30), "unseen-value", "one of 3 other values"),
        ("valve", 1 - pl.col("valve"), "combination", "not with these values"),
        ("level", pl.col("level") + 0.05, "off-step", "in steps of 0.125"),
        ("level", pl.lit(9000), "out-of-range", "usually 25"),
        ("outflow", pl.col("outflow") + 4, "relation", "given the other columns"),
    ]:
        changed = later.with_columns(
            pl.when(pl.int_range(1000).is_between(500, 504)).then(change).otherwise(column).alias(column)
        )
        detection = coilwarden.detect(changed, tmp_path / "table.model", reasons=True)
        flagged = detection.scores.filter("attack")
        assert ([each.kind for each in detection.alerts], set(flagged["verdict"])) == ([kind], {"anomaly"})
        assert {502, 505} <= set(flagged["row"]) <= set(range(501, 516))
        assert reason in flagged["reasons"][0]


def test_learn_takes_only_the_normal_rows_of_labelled_data(blobs):
    scores = coilwarden.detect(blobs, coilwarden.learn(blobs.rename({"label": "attack type"}))).scores
    assert (scores["attack"] == (blobs["label"] != "normal")).mean() > 0.97


def test_a_model_of_the_other_kind_declines(an_hour, blob_model, blobs, tmp_path):
    assert "judges only captures" in coilwarden.detect(blobs, an_hour).results[0].declined
    detection = coilwarden.detect(saved(tmp_path, conversation([(True, samples.S7_STOP)], 102)), blob_model)
    assert ("judges only tables" in detection.results[0].declined, len(detection.alerts)) == (True, 1)


def test_a_scan_pushes_no_working_link_out_of_a_full_census():
    def scan(first):
        return [samples.Connection(STRANGER, DEVICE, port).open()[0] for port in range(first, first + 200)]

    def census_of(frames, earlier=None):
        learner = CensusLearner(earlier, capacity=32)
        for batch in Tap().feed(samples.capture(frames)):
            learner.feed(batch)
        return learner.learned()

    ssh, web = (conversation([(True, b"hello"), (False, b"hello")], port) for port in (22, 80))
    census = census_of(scan(3000), census_of([*ssh, *scan(1000), *web, *scan(2000)]))
    assert len(census.links) == 32
    assert sorted(census.links["ends"]["target_port"][census.links["established"] > 0]) == [22, 80]


def test_beside_a_classifier_a_baseline_meets_the_same_episodes(plant):
    summary = coilwarden.evaluate(plant, detector=["trees,rounds=5", "baseline"]).summary
    trees, baseline = (each["episodes"]["found"] + each["episodes"]["missed"] for each in summary["results"])
    assert (trees == baseline > 1, summary["comparisons"][0]["two_classes"]) == (True, True)
