"""Learning a baseline from the normal rows of a table."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.version import VERSION
from coilwarden.baseline.process.history import HistoryLearner
from coilwarden.baseline.process.model import ProcessModel, fit_process, history_to_keep
from coilwarden.baseline.values.learning import ValueLearner
from coilwarden.baseline.values.precision import Precision, PrecisionMatcher
from coilwarden.classifiers.decision import Decision
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.model import Model
from coilwarden.models.table_baseline import CLASS_NAMES, TableBaseline
from coilwarden.models.table_model import TableModel
from coilwarden.models.table_readings import batch_rows, row_readings
from coilwarden.tables.records import Records
from coilwarden.tables.schema import UNLABELLED, Table

log = logging.getLogger("coilwarden")
MAX_BARE_ROWS = 16  # a kind of row with no more forms than this carries no data of its own
MIN_REPLIES = 100
REPLY_SHARE = 0.95
MESSAGE_LOG_SHARE = 0.1  # of the rows that are bare


def normal_rows(table: Table, rows: Array | None = None) -> Array:
    """All rows of a table with no labels."""
    rows = np.arange(len(table)) if rows is None else rows
    if table.schema.label and (table.labels != UNLABELLED).any():
        rows = rows[(table.labels[rows] != UNLABELLED) & (table.labels[rows] < table.classes.normal_count)]
    if not len(rows):
        raise InputError("There is no normal row to learn from. Name the normal class with --normal.")
    return rows


class _RowKinds:
    """In a log of messages, some kinds of row are bare: they ask or acknowledge, and carry no data."""

    def __init__(self, records: Records, rows: Array, variants: Array) -> None:
        self._variants = variants
        self._gaps_s = np.diff(records.time_s[rows])
        kinds, counts = np.unique(variants, return_counts=True)
        self._common = kinds[counts >= MIN_REPLIES].tolist()
        self._bare = [
            kind
            for kind in (self._common if len(self._common) > 1 else ())
            if len(distinct_rows(records.values[rows[variants == kind][:20_000]])[0]) <= MAX_BARE_ROWS
        ]
        self.is_message_log = bool(np.isin(variants, self._bare).mean() >= MESSAGE_LOG_SHARE)

    def replies(self) -> list[tuple[int, int]]:
        """Kinds of row that are nearly always followed, and promptly, by a bare one."""
        replies = []
        for request in set(self._common) - set(self._bare) if self._bare else ():
            at = 1 + np.flatnonzero(self._variants[1:-1] == request)
            following = self._variants[at + 1]
            if np.median(self._gaps_s[at]) < np.median(self._gaps_s[at - 1]):
                replies += [(request, reply) for reply in self._bare if np.mean(following == reply) >= REPLY_SHARE]
        return replies


def _learn_rows(table: Table, rows: Array, earlier: TableBaseline) -> tuple[TableBaseline, dict[str, int]]:
    """The baseline, and what its limits have cost."""
    records = table.records
    rows = rows[np.argsort(records.time_s[rows], kind="stable")]
    if not table.ordered:  # the order means nothing, so the held-out part must not depend on it
        rows = rows[np.random.default_rng(0).permutation(len(rows))]
    values = ValueLearner(earlier.readings)
    history = HistoryLearner(earlier.history)
    matcher = PrecisionMatcher(earlier.precision)
    variants = []
    batch = batch_rows(records)
    for start in range(0, len(rows), batch):
        readings = row_readings(records[rows[start : start + batch]], table.ordered, earlier.readings.single_precision)
        readings = matcher.match(readings)
        values.take(readings)
        log.debug("Learned from %s rows", f"{start + len(readings.heads):,}")
        variants.append(readings.heads["variant"].copy())
        if table.ordered:
            history.take(readings)
    baseline = replace(earlier, readings=values.learned())
    if not len(earlier.readings.groups):
        baseline = replace(baseline, precision=Precision.learn(records.values[rows[:: len(rows) // batch + 1]]))
    if table.ordered:
        kinds = _RowKinds(records, rows, np.concatenate(variants))
        # A log of messages mixes the process with columns such as lengths and checksums, which would pass for points.
        process = ProcessModel() if kinds.is_message_log else fit_process(baseline.readings, history.learned())
        baseline = replace(
            baseline,
            gap_s=Records.of(np.zeros((len(rows), 0)), records.time_s[rows]).typical_gap_s() or 1.0,
            replies=sorted({*kinds.replies(), *earlier.replies}),
            history=history_to_keep(history.learned(), bool(process)),
            process=process,
        )
    return baseline, {cause: count for cause, count in values.counters().items() if count}


def fit_baseline(table: Table, rows: Array, earlier: Model[TableBaseline] | None = None) -> Model[TableBaseline]:
    scorer, not_learned = _learn_rows(table, rows, earlier.scorer if earlier else TableBaseline())
    normal = table.classes.names[: table.classes.normal_count]
    by_label = {label: name and CLASS_NAMES[name not in normal] for label, name in table.classes.by_label.items()}
    classes = replace(table.classes, names=CLASS_NAMES, normal_count=1, by_label=by_label, binary=True, families=False)
    learned = len(rows) + (earlier.training["rows"]["normal"] if earlier else 0)
    training = {"coilwarden": VERSION, "seed": 0, "rows": {"normal": learned}, "data_sha256": None}
    training["not learned"] = not_learned
    classes = earlier.classes if earlier else classes
    return TableModel("baseline", table.schema, classes, scorer, Decision(1), None, {}, [], training)
