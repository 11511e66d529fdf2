"""A label column to classes."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError, suggestion
from coilwarden.base.lazy import pl
from coilwarden.tables.cells import as_text
from coilwarden.tables.known import GAS_CLASSES, KM_CLASSES, flow_family
from coilwarden.tables.schema import FLOWS, GAS_PIPELINE, UNLABELLED, Classes, ColumnOptions, Schema, column_key

MAX_CLASSES = 100
USUALLY_NORMAL = ("normal", "benign", "natural", "no attack", "none", "ok", "0", "false", "no")
_GAS_NAMES = {"binaryresult": ("Normal", "Attack"), "categorizedresult": GAS_CLASSES, "result": GAS_CLASSES}
_NO_LABEL = ("needmanuallabel", "no label", "nan", "null", "n/a")


def _tidy(label: str) -> str:
    """The web attacks' dash reaches us garbled in many ways, and KDD's labels end in a full stop."""
    label = re.sub(r"(?i)^(web attack) [^\0-\x7f]+ ", r"\1 - ", label)
    return " ".join(re.sub("(\ufffd|\x96|\u2013|\u2014|ï¿½)+", "-", label).split()).removesuffix(".")


def folded(label: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", _tidy(label)).casefold()


def _spellings(column: pl.Series) -> dict[str, str]:
    """Each label, folded, with its most common spelling."""
    counts = as_text(column).drop_nulls().alias("label").value_counts().sort("count", "label")
    if len(counts) > 10 * MAX_CLASSES:
        raise InputError(
            f"The label column {column.name!r} has {len(counts):,} different values; the limit is {MAX_CLASSES}."
        )
    return {folded(label): _tidy(label) for label in counts["label"]}


def _published_names(schema: Schema, labels: Sequence[str], scaled: bool) -> Sequence[str]:
    """Names for labels that a known data set gives as numbers."""
    if schema.dataset == GAS_PIPELINE:
        return _GAS_NAMES.get(column_key(schema.label or ""), ())
    return KM_CLASSES if schema.dataset == FLOWS and scaled and not set(labels) <= {"0", "1"} else ()


def find_classes(column: pl.Series, schema: Schema, options: ColumnOptions, values: Array) -> Classes:
    spellings = _spellings(column)
    families = schema.dataset == FLOWS and not options.fine_labels
    published = _published_names(schema, list(spellings), scaled=not (values[:1000] > 1.001).any())
    by_label = {label: (families and flow_family(label)) or name for label, name in spellings.items()}
    by_label |= {str(number): name for number, name in enumerate(published)}
    by_label |= dict.fromkeys(_NO_LABEL, "")
    if options.unlabelled:
        by_label[folded(options.unlabelled)] = ""
    present = {by_label[label] for label in spellings} - {""}
    if len(present) > MAX_CLASSES:
        raise InputError(f"The label column {column.name!r} has {len(present)} classes; the limit is {MAX_CLASSES}.")

    named = {folded(name): name for name in present}
    named |= {label: by_label[label] for label in spellings if by_label[label]}
    for value in options.normal:
        if folded(value) not in named:
            raise InputError(f"--normal: no row has the label {value!r}.{suggestion(value, present)}")
    normal = list(dict.fromkeys(named[folded(value)] for value in options.normal))
    normal = normal or [named[label] for label in USUALLY_NORMAL if label in named][:1]
    order = {name: position for position, name in enumerate(published)}
    attacks = sorted(
        present - set(normal), key=lambda name: (order.get(name, 0), name.zfill(9) if name.isdigit() else name)
    )
    if options.binary and normal:
        by_label = {label: name and (normal[0] if name in normal else "Attack") for label, name in by_label.items()}
        normal = normal[:1]
        attacks = ["Attack"] if attacks else []
    return Classes(normal + attacks, len(normal), by_label, families, options.binary)


def to_labels(column: pl.Series, classes: Classes) -> tuple[Array, list[str]]:
    """Each row's class number, and the class names. Labels that `classes` lacks become further attack classes."""
    text = as_text(column)
    names = list(classes.names)
    numbers = {}
    spellings = _spellings(column)
    for label in text.drop_nulls().unique().sort():
        key = folded(label)
        name = classes.by_label.get(key)
        if name is None:
            name = (classes.families and flow_family(key)) or spellings[key]
            alike = [known for known in names if folded(known) == folded(name)]
            if alike:
                name = alike[0]
            elif classes.binary:
                name = names[-1]
        if name and name not in names:
            names.append(name)
        numbers[label] = names.index(name) if name else UNLABELLED
    if not numbers:
        return np.full(len(text), UNLABELLED), names
    return np.array(text.replace_strict(numbers, default=UNLABELLED, return_dtype=pl.Int64)), names
