"""Learning a baseline from the normal rows of a table."""

from __future__ import annotations

from dataclasses import replace
from importlib.metadata import version

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.baseline.values.evidence import ValueEvidence
from coilwarden.baseline.values.learning import ValueLearner
from coilwarden.classifiers.decision import Decision
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.model import Model
from coilwarden.classifiers.stream import OFFLINE_BATCH_ROWS
from coilwarden.models.table_baseline import CLASS_NAMES, TableBaseline
from coilwarden.models.table_model import TableModel
from coilwarden.models.table_readings import row_readings, row_variants
from coilwarden.tables.records import Records
from coilwarden.tables.schema import UNLABELLED, Table

MAX_BARE_ROWS = 16  # a kind of row with no more forms than this carries no data of its own
MIN_REPLIES = 100
REPLY_SHARE = 0.95


def normal_rows(table: Table, rows: Array | None = None) -> Array:
    """All rows of a table with no labels."""
    rows = np.arange(len(table)) if rows is None else rows
    if table.schema.label and (table.labels != UNLABELLED).any():
        rows = rows[(table.labels[rows] != UNLABELLED) & (table.labels[rows] < table.classes.normal_count)]
    if not len(rows):
        raise InputError("There is no normal row to learn from. Name the normal class with --normal.")
    return rows


def _replies(records: Records) -> list[tuple[int, int]]:
    """Kinds of row that are nearly always followed, and promptly, by one that carries nothing."""
    variants = row_variants(records.values)
    gaps_s = np.diff(records.time_s)
    kinds, counts = np.unique(variants, return_counts=True)
    common = kinds[counts >= MIN_REPLIES].tolist()
    bare = [
        kind for kind in common if len(distinct_rows(records.values[variants == kind][:20_000])[0]) <= MAX_BARE_ROWS
    ]
    replies = []
    for request in set(common) - set(bare):
        at = 1 + np.flatnonzero(variants[1:-1] == request)
        prompt = np.median(gaps_s[at]) < np.median(gaps_s[at - 1])
        replies += [(request, reply) for reply in bare if prompt and np.mean(variants[at + 1] == reply) >= REPLY_SHARE]
    return sorted(replies)


def fit_baseline(table: Table, rows: Array, earlier: Model[TableBaseline] | None = None) -> Model[TableBaseline]:
    records = table.records[rows[np.argsort(table.records.time_s[rows], kind="stable")]]
    if not table.ordered:  # the order means nothing, so the held-out part must not depend on it
        records = records[np.random.default_rng(0).permutation(len(rows))]
    evidence = earlier.scorer.readings if earlier else ValueEvidence.empty()
    learner = ValueLearner(evidence)
    for start in range(0, len(records), OFFLINE_BATCH_ROWS):
        learner.take(
            row_readings(records[start : start + OFFLINE_BATCH_ROWS], table.ordered, evidence.single_precision)
        )
    replies = {*(_replies(records) if table.ordered else []), *(earlier.scorer.replies if earlier else [])}
    scorer = TableBaseline(
        learner.learned(), (records.typical_gap_s() or 1.0) if table.ordered else None, sorted(replies)
    )
    normal = table.classes.names[: table.classes.normal_count]
    by_label = {label: name and CLASS_NAMES[name not in normal] for label, name in table.classes.by_label.items()}
    classes = replace(table.classes, names=CLASS_NAMES, normal_count=1, by_label=by_label, binary=True, families=False)
    learned = len(rows) + (earlier.training["rows"]["normal"] if earlier else 0)
    training = {"coilwarden": version("coilwarden"), "seed": 0, "rows": {"normal": learned}, "data_sha256": None}
    training["not learned"] = {cause: count for cause, count in learner.counters().items() if count}
    classes = earlier.classes if earlier else classes
    return TableModel("baseline", table.schema, classes, scorer, Decision(1), None, {}, [], training)
