"""The versions of the two data sets that the experiments run on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.features.scaling import Scaler
from coilwarden.classifiers.training.smote_enn import SmoteEnn
from coilwarden.tables.records import Records
from coilwarden.tables.schema import UNLABELLED, Column, Table

MIN_CLASS_ROWS = 30  # a sample keeps at least this many of each class
DATA_TITLES = {
    "flows-headline": "CICIDS-2017",
    "flows-and-rest": "CICIDS-2017, trained on the comparison sample and tested on the rest",
    "flows": "CICIDS-2017, comparison sample",
    "flows-resampled": "CICIDS-2017, comparison sample after SMOTE-ENN",
    "gas-whole": "Gas pipeline, 8 classes",
    "gas-binary": "Gas pipeline, normal against attack",
    "gas": "Gas pipeline, sample",
    "gas-clock": "Gas pipeline, sample with time",
    "gas-resampled": "Gas pipeline, sample after SMOTE-ENN",
    "gas-headline": "Gas pipeline, 8 classes, as a sequence",
}


@dataclass(frozen=True)
class Scale:
    """How much of the data the experiments use, and for how long they train."""

    flows: int  # for the comparisons between networks
    flows_headline: int
    gas: int  # for the search after what causes the gap
    gas_headline: int  # the first rows, for detectors with context
    epochs: int
    gas_whole: int = 300_000
    gas_whole_epochs: int = 20  # after SMOTE, each has a million rows


FULL = Scale(flows=7_000, flows_headline=100_000, gas=24_000, gas_headline=300_000, epochs=60)
QUICK = replace(
    FULL,
    flows=1_500,
    flows_headline=3_000,
    gas=3_000,
    gas_headline=30_000,
    epochs=6,
    gas_whole=3_000,
    gas_whole_epochs=6,
)


def _rows(table: Table, rows: Array) -> Table:
    return replace(table, records=table.records[rows], labels=table.labels[rows])


def _stratified_rows(table: Table, count: int, rng: np.random.Generator) -> Array:
    share = count / np.count_nonzero(table.labels != UNLABELLED)
    classes = (np.flatnonzero(table.labels == label) for label in range(len(table.classes.names)))
    chosen = [rng.permutation(rows)[: max(MIN_CLASS_ROWS, round(share * len(rows)))] for rows in classes]
    return np.sort(np.concatenate(chosen))


def _resampled(table: Table, seed: int) -> Table:
    scaled = Scaler.fit(table.records.values, "minmax").apply(table.records.values)
    values, labels = SmoteEnn(random_state=seed).fit_resample(scaled, table.labels)
    return Table(replace(table.schema, time=None), table.classes, Records.of(values), labels)


def _with_rest(table: Table, sample: Array, others: Array) -> Table:
    """The sample's rows, then those of the others that equal none of them."""
    groups = distinct_rows(table.records.values[np.concatenate([sample, others])])[1]
    is_new = ~np.isin(groups[len(sample) :], groups[: len(sample)])
    return _rows(table, np.concatenate([sample, others[is_new]]))


def prepare_flows(table: Table, scale: Scale, seed: int) -> dict[str, Table]:
    rng = np.random.default_rng(seed)
    sample_rows = _stratified_rows(table, scale.flows, rng)
    headline_rows = _stratified_rows(table, scale.flows_headline, rng)
    sample = _rows(table, sample_rows)
    return {
        "flows-headline": _rows(table, headline_rows),
        "flows-and-rest": _with_rest(table, sample_rows, headline_rows),
        "flows": sample,
        "flows-resampled": _resampled(sample, seed),
    }


def _with_clock(table: Table) -> Table:
    records = table.records
    values = np.column_stack([records.values, records.time_s - records.time_s.min()])
    schema = replace(table.schema, features=[*table.schema.features, Column("absolute time")])
    return replace(table, schema=schema, records=Records.of(values, records.time_s))


def _in_two_classes(table: Table) -> Table:
    classes = replace(table.classes, names=[table.classes.names[0], "Attack"])
    return replace(table, classes=classes, labels=table.labels.clip(max=1))


def prepare_gas(table: Table, scale: Scale, seed: int) -> dict[str, Table]:
    rng = np.random.default_rng(seed)
    sample = _rows(table, _stratified_rows(table, scale.gas, rng))
    whole = _rows(table, _stratified_rows(table, scale.gas_whole, rng))
    return {
        "gas-whole": whole,
        "gas-binary": _in_two_classes(whole),
        "gas": sample,
        "gas-clock": _with_clock(sample),
        "gas-resampled": _resampled(sample, seed),
        "gas-headline": _rows(table, table.time_order()[: scale.gas_headline]),
    }
