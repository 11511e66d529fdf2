"""The public data sets, read with no options, and the packaged model on them."""

import numpy as np
import polars as pl
import pytest

import coilwarden
from coilwarden.models.file import PACKAGED_MODEL
from coilwarden.tables.known import GAS_CLASSES, KM_CLASSES, flow_family
from coilwarden.tables.reader import read_table
from coilwarden.tables.schema import ColumnOptions
from coilwarden.tables.tally import Tally
from coilwarden.wire.flows.columns import FLOW_COLUMNS, MICROSECOND_COLUMNS, flow_column

FOREIGN = [
    "2017_corrected.csv.gz",
    "2018_short_names.csv",
    "2018_snake_case.csv",
    "meter_java_v4.csv",
    "meter_python.csv",
]
FAMILIAR = ["2017_as_published.csv", "2017_fine_labels.csv.gz", "2017_with_endpoints.csv"]


def read(source, **options):
    return read_table(source, ColumnOptions(**options), Tally(), need_labels=False)


@pytest.fixture(scope="module")
def dialects(data):
    return data / "cicids2017" / "dialects"


@pytest.fixture(scope="module")
def flows(data):
    return pl.read_csv(data / "cicids2017" / "flows.csv.gz", infer_schema_length=None).head(3000)


@pytest.mark.parametrize("name", FOREIGN + FAMILIAR)
def test_every_dialect_has_the_published_features_and_no_endpoint(name, dialects):
    table = read(dialects / name)
    assert [flow_column(column.name) or column.name for column in table.schema.features[:54]] == list(FLOW_COLUMNS[:54])
    assert len(table.schema.features) == (82 if "corrected" in name else 77)
    assert set(table.classes.names) <= set(KM_CLASSES)
    assert not table.ordered


def test_class_counts_are_the_published_ones(data):
    counts = {"BENIGN": 48679, "Bot": 1966, "BruteForce": 13835, "DoS": 11375, "Infiltration": 36, "PortScan": 2038}
    assert read(data / "cicids2017" / "flows.csv.gz").class_counts() == counts | {"WebAttack": 2180}
    assert tuple(read(data / "cicids2017" / "CICIDS2017_sample_km.zip").classes.names) == KM_CLASSES


def test_the_gas_pipeline_as_csv_and_as_arff(data, tmp_path):
    path = data / "gas_pipeline" / "IanArffDataset.csv.gz"
    table = read(path)
    assert (len(table), len(table.schema.features), table.schema.time) == (274_628, 16, "time")
    assert tuple(table.classes.names) == GAS_CLASSES
    assert set(table.schema.left_out) == {"binary result", "specific result"}
    assert read(path, label="binary result").classes.names == ["Normal", "Attack"]
    head = pl.read_csv(path, infer_schema=False).head(5000)
    attributes = "".join(f"@attribute '{name}' real\n" for name in head.columns)
    (tmp_path / "gas.arff").write_text(f"@relation gas\n\n{attributes}\n@data\n{head.write_csv(include_header=False)}")
    np.testing.assert_array_equal(read(tmp_path / "gas.arff").records.values, table.records.values[:5000])
    older = read(data / "gas_pipeline" / "gas_2014_sample.arff")
    assert (len(older), older.schema.label, older.ordered) == (10_619, "result", False)


def test_westermo_needs_only_its_label(data):
    schema = read(data / "other_plants" / "westermo_left.csv.gz", label="NST_M_Label").schema
    names = [column.name for column in schema.features]
    assert names[:2] == ["protocol", "duration"]
    assert not [name for name in names if "Label" in name or "Offset" in name]
    assert (schema.time, schema.device) == ("startDate", ["sAddress"])


def test_another_tap_is_declined_even_though_most_of_it_would_be_flagged(data):
    left, right = (data / "other_plants" / f"westermo_{side}.csv.gz" for side in ("left", "right"))
    model = coilwarden.train(left, label="NST_M_Label", normal=["Normal", "GOOD-SSH"], detector="trees,rounds=20")
    assert "unlike any that it was trained on" in coilwarden.detect(right, model).results[0].declined
    attacks = pl.read_csv(left, infer_schema=False).filter(pl.col("NST_M_Label").str.starts_with("BAD"))
    assert coilwarden.detect(attacks, model).judged


def test_every_dash_in_the_web_attack_label_is_one_class(flows, tmp_path):
    rows = flows.head(5).drop("Label").write_csv().encode().splitlines()
    dashes = [b"\x96", *(dash.encode() for dash in "\u2013\ufffd-")]
    labels = [b"Label", b"BENIGN", *(b"Web Attack " + dash + b" XSS" for dash in dashes)]
    (tmp_path / "web.csv").write_bytes(b"\n".join(map(b",".join, zip(rows, labels, strict=True))))
    assert read(tmp_path / "web.csv").class_counts() == {"BENIGN": 1, "WebAttack": 4}
    assert read(tmp_path / "web.csv", fine_labels=True).class_counts() == {"BENIGN": 1, "Web Attack - XSS": 4}


def test_label_families():
    families = {
        "Heartbleed": "DoS",
        "Brute Force -Web": "WebAttack",
        "SSH-Bruteforce": "BruteForce",
        "Botnet - Attempted": "BENIGN",
    }
    assert {label: flow_family(label) for label in families} == families


def test_spelling_order_and_units_change_no_score(flows, dialects):
    expected = coilwarden.detect(flows).scores
    variants = [
        flows.select(reversed(flows.columns)).with_columns(extra=1),
        flows.with_columns(pl.col(MICROSECOND_COLUMNS) / 1e6),
    ]
    for name in ("2018_short_names.csv", "2018_snake_case.csv"):
        spelled = {flow_column(column): column for column in pl.read_csv(dialects / name, infer_schema=False).columns}
        variants.append(
            flows.drop("Fwd Header Length.1").rename({name: spelled[name] for name in FLOW_COLUMNS if name in spelled})
        )
    for variant in variants:
        np.testing.assert_allclose(coilwarden.detect(variant).scores["score"], expected["score"], atol=1e-6)
    with pytest.raises(coilwarden.InputError, match="lacks the column 'Flow IAT Max'"):
        coilwarden.detect(flows.drop("Flow IAT Max"))


def test_spreadsheet_rounding_cannot_be_seen(flows):
    exact = flows.head(50).with_columns(pl.lit(12_345_678.0).alias("Flow IAT Max"))
    rounded = exact.with_columns(pl.lit(12_300_000.0).alias("Flow IAT Max"))
    np.testing.assert_array_equal(read(exact).records.values, read(rounded).records.values)


@pytest.mark.parametrize("name", FAMILIAR)
def test_the_packaged_model_is_right_on_2017_flows(name, dialects):
    table, verdicts = read(dialects / name), coilwarden.detect(dialects / name).scores["verdict"]
    assert np.mean(np.array(table.classes.names)[table.labels] == verdicts.to_numpy()) > 0.99


@pytest.mark.parametrize("name", FOREIGN)
def test_the_packaged_model_abstains_on_other_meters(name, dialects):
    (result,) = coilwarden.detect(dialects / name).results
    assert "coilwarden train" in result.declined
    assert not result.findings


@pytest.mark.parametrize("name", ["2018_short_names.csv", "2018_snake_case.csv"])
def test_2018_flows_with_no_udp_are_declined(name, dialects):
    given = pl.read_csv(dialects / name, infer_schema_length=None)
    renamed = given.rename(lambda column: flow_column(column) or column)
    is_tcp = renamed["Protocol"] == 6
    for flows in (given.filter(is_tcp), renamed.filter(is_tcp), given.filter(is_tcp & (given[:, -1] != "Benign"))):
        assert "another flow meter" in coilwarden.detect(flows).results[0].declined


def test_2017_flows_with_no_udp_are_judged(dialects):
    flows = pl.read_csv(dialects / "2017_as_published.csv", infer_schema_length=None).rename(str.strip, strict=False)
    assert not coilwarden.detect(flows.filter(pl.col("Init_Win_bytes_forward") >= 0)).results[0].declined


@pytest.mark.parametrize("family", ["DoS", "PortScan", "BruteForce", "Bot"])
def test_flows_that_are_all_attacks_are_reported(family, flows):
    (result,) = coilwarden.detect(flows.filter(pl.col("Label") == family)).results
    assert result.findings[0].verdict == family


def test_the_packaged_model_is_small_and_leaves_out_the_artefacts():
    names = " ".join(column.name for column in coilwarden.load_model(PACKAGED_MODEL).schema.features).lower()
    assert PACKAGED_MODEL.stat().st_size < 2_000_000
    assert not [word for word in ("flag", "header", "bulk", "subflow", "min_seg") if word in names]
