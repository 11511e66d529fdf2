"""The flow meter."""

import random
import statistics
from collections import defaultdict

import numpy as np
import polars as pl
import pytest
import samples
from samples import DEVICE, MASTER, START_US, STRANGER, Connection, capture, flows_of, saved

import coilwarden
from coilwarden.captures.community import community_ids
from coilwarden.tables.frames import find_column
from coilwarden.traffic.devices import ENDS, parse_device
from coilwarden.traffic.records import RST, SYN, Flows
from coilwarden.wire.flows.columns import DIALECTS
from coilwarden.wire.tap import Tap

REFERENCES = [
    *(
        f"{name}.2017_padded"
        for name in ("dnp3_udp_read", "dnp3_zeek", "modbus_mb2", "modbus_plant_polling", "s7_read_status")
    ),
    *(f"{name}.2017" for name in ("fake_command", "modbus_lab_2", "modbus_zeek_small")),
    *(f"{name}.corrected" for name in ("fake_command", "modbus_lab_2", "modbus_mb2")),
]


@pytest.mark.parametrize("reference", REFERENCES)
def test_every_value_of_the_java_meters(reference, captures):
    name, dialect = reference.removesuffix("_padded").split(".")
    ours = coilwarden.extract(next(captures.glob(f"*/{name}.pcap")), dialect=dialect).flows
    theirs = pl.read_csv(captures / "flow_references" / f"{reference}.csv.gz", infer_schema=False).filter(
        pl.col("Src IP") != "8.6.0.1"
    )
    candidates = defaultdict(list)
    for row in ours.select(*ours.columns[:6], *DIALECTS[dialect]).rows():
        candidates[tuple(map(str, row[:6]))].append(row[6:])
    for row in theirs.select(
        *theirs.columns[:6],
        *(pl.col(find_column(each, theirs.columns)).alias(each + " ") for each in DIALECTS[dialect]),
    ).rows():
        equal = [
            own for own in candidates[row[:6]] if np.allclose(own, list(map(float, row[6:])), 1e-7, equal_nan=True)
        ]
        assert equal, row
        candidates[row[:6]].remove(equal[0])
    # They know no IPv6, and the fork loses a one-packet flow that times out.
    extra = [key for key, left in candidates.items() if left and ":" not in key[1]]
    assert [key[2] for key in extra] == ["138"] * (reference == "fake_command.corrected")


def one_exchange(closed_by_client):
    connection = Connection(MASTER, DEVICE, 502)
    frames = [*connection.open(), connection.segment(True, samples.read_registers(0, 4))]
    return [*frames, connection.segment(False, samples.registers([1] * 4)), *connection.close(closed_by_client)]


@pytest.mark.parametrize("closed_by_client", [True, False])
def test_a_closed_connection_is_one_flow_or_the_data_sets_two(closed_by_client, tmp_path):
    frames = one_exchange(closed_by_client)
    assert flows_of(tmp_path, frames).select(
        "Src IP", "Total Fwd Packet", "Total Bwd packets", "FIN Flag Count"
    ).rows() == [(MASTER, 5, 4, 2)]
    old = flows_of(tmp_path, frames, dialect="2017")
    assert (old["Total Fwd Packets"] + old["Total Backward Packets"]).to_list() == [6, 2]
    assert old["Fwd Packet Length Min"].to_list() == [6, 6], "padding counts"


@pytest.mark.parametrize("seed", range(5))
def test_statistics_equal_the_standard_librarys(seed, tmp_path):
    rng, connection = random.Random(seed), Connection(MASTER, DEVICE, 9999)
    sent = [(at == 0 or rng.random() < 0.5, rng.randrange(1400)) for at in range(60)]
    times_us = sorted(rng.sample(range(100_000_000), len(sent)))
    (flow,) = flows_of(
        tmp_path,
        [
            (at_us / 1e6, connection.segment(way, bytes(size)))
            for at_us, (way, size) in zip(times_us, sent, strict=True)
        ],
    ).to_dicts()
    series = {"Flow IAT": np.diff(times_us).tolist(), "Packet Length": [size for _, size in sent]}
    for name, forward in (("Fwd", True), ("Bwd", False)):
        series[f"{name} Packet Length"] = [size for way, size in sent if way == forward]
        series[f"{name} IAT"] = np.diff(
            [at for at, (way, _) in zip(times_us, sent, strict=True) if way == forward]
        ).tolist()
    for name, values in series.items():
        found = [flow[f"{name} {statistic}"] for statistic in ("Mean", "Std", "Max", "Min")]
        assert found == pytest.approx([statistics.mean(values), statistics.stdev(values), max(values), min(values)])


def test_one_packet_then_silence_expires_by_the_clock():
    tap = Tap(["corrected"])

    def ended(batches):
        return sum(len(batch.heads) for batch in batches if isinstance(batch, Flows))

    assert ended(tap.feed(capture(one_exchange(True)[:1]))) == ended(tap.advance(START_US + 100_000_000)) == 0
    assert ended(tap.advance(START_US + 125_000_000)) == 1
    assert ended(tap.finish()) == 0


def test_a_flood_is_counted_pushes_out_no_working_connection_and_is_one_scan(tmp_path):
    plant = Connection(MASTER, DEVICE, 502)
    request = samples.read_registers(0, 1)
    frames = [
        *plant.open(),
        plant.segment(True, request),
        plant.segment(False, samples.registers([1])),
        plant.segment(True, request[:5]),
    ]
    frames += [
        Connection(STRANGER, f"10.0.{1 + at // 1000}.7", 1 + at % 1000, 40_000).segment(True, flags=SYN)
        for at in range(200_000)
    ]
    content = capture([*frames, plant.segment(True, request[5:])], step_us=20)
    tap = Tap(["corrected"], max_flows=10_000)
    own = [row for batch in [*map(copied, tap.feed(content)), *map(copied, tap.finish())] for row in batch]
    assert own == [7]
    assert (tap.flows, tap.evictions(), tap.message_counts()) == (200_001, {"flows": 190_001}, {"modbus": 3})
    incident, full_table = coilwarden.detect(saved(tmp_path, content)).incidents
    assert full_table.kind == "limit-reached"  # a slow scan could have hidden in it
    assert (incident.kind, incident.source, incident.count, incident.technique) == (
        "scan",
        STRANGER,
        200_000,
        "T0846.001",
    )


def copied(batch):
    """The packets of each of the plant's flows."""
    return (
        batch.features[batch.heads["ends"]["source_port"] == 49_200, 1:3].sum(1).tolist()
        if isinstance(batch, Flows)
        else []
    )


def test_a_new_syn_after_a_reset_starts_a_flow(tmp_path):
    connection = Connection(MASTER, DEVICE, 80)
    refused = [connection.segment(True, flags=SYN), connection.segment(False, flags=RST)]
    assert flows_of(tmp_path, refused * 3)["Total Fwd Packet"].to_list() == [1, 1, 1]


@pytest.mark.parametrize(
    ("source", "target", "source_port", "target_port", "transport", "expected"),
    [
        ("128.232.110.120", "66.35.250.204", 34855, 80, 6, "LQU9qZlK+B5F3KDmev6m5PMibrg="),
        ("8.8.8.8", "192.168.1.52", 53, 54585, 17, "d/FP5EW3wiY1vCndhwleRRKHowQ="),
        (
            "2001:470:e5bf:dead:4957:2174:e82c:4887",
            "2607:f8b0:400c:c03::1a",
            63943,
            25,
            6,
            "/qFaeAR+gFe1KYjMzVDsMv+wgU4=",
        ),
        ("192.168.170.8", "192.168.170.56", 7, 7, 132, "MP2EtRCAUIZvTw6MxJHLV7N7JDs="),
        ("192.168.0.89", "192.168.0.1", 8, 0, 1, "X0snYXpgwiv9TZtqg64sgzUn6Dk="),
        ("10.0.0.1", "10.0.0.2", 11, 0, 1, "YHxtAirCG//0OzkcVAukqKQN9xM="),
        ("fe80::200:86ff:fe05:80da", "fe80::260:97ff:fe07:69ea", 135, 0, 58, "dGHyGvjMfljg6Bppwm3bg0LO8TY="),
        (
            "3ffe:501:410:0:2c0:dfff:fe47:33e",
            "3ffe:507:0:1:200:86ff:fe05:80da",
            1,
            4,
            58,
            "hLZd0XGWojozrvxqE0dWB1iM6R0=",
        ),
        ("10.1.12.1", "10.1.12.2", 0, 0, 46, "KHlLkgoJW7ifUTyTSgyVfkFHzKw="),
    ],
)
def test_community_id_equals_its_specifications_values(source, target, source_port, target_port, transport, expected):
    ends = np.array([(parse_device(source), parse_device(target), source_port, target_port, transport)], ENDS)
    assert community_ids(ends)[0].decode() == f"1:{expected}"


def test_the_packaged_model_reads_our_2017_flows_and_declines_the_corrected(captures, tmp_path):
    declined = {}
    for dialect in DIALECTS:
        coilwarden.extract(captures / "ordinary" / "modbus_mb2.pcap", flows=tmp_path / "flows.csv", dialect=dialect)
        declined[dialect] = "another flow meter" in (
            coilwarden.detect(tmp_path / "flows.csv").results[0].declined or ""
        )
    assert declined == {"corrected": True, "2017": False}
