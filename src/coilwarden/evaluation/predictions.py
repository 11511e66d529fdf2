"""Someone else's predictions, from a table, as outcomes to measure."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np
import polars as pl

from coilwarden.base.arrays import Array
from coilwarden.base.errors import InputError
from coilwarden.base.wording import listed
from coilwarden.evaluation.runs import Outcome
from coilwarden.tables.cells import as_text
from coilwarden.tables.frames import FrameReader, find_column
from coilwarden.tables.labels import USUALLY_NORMAL, folded
from coilwarden.tables.schema import UNLABELLED, Classes, Table
from coilwarden.tables.sources import Source
from coilwarden.tables.tally import Tally

log = logging.getLogger("coilwarden")
VERDICT_COLUMNS = ("verdict", "prediction", "predicted", "y_pred", "pred", "attack", "anomaly", "alarm")
_USUALLY_ATTACK = ("1", "true", "yes", "attack", "anomaly", "outlier", "malicious")


def read_predictions(source: Source, table: Table) -> dict[str, list[Outcome]]:
    """For each detector in the file, an outcome for each of its seeds."""
    frame = _read(source)
    if "row" not in frame.columns:
        if len(frame) != len(table):
            raise InputError(
                f"{source.name} has {len(frame):,} rows and the data {len(table):,}. "
                "Give a prediction for each, or their numbers, from 1, in a column 'row'."
            )
        frame = frame.with_columns(row=np.arange(1, len(table) + 1))
    if not np.isin(frame["row"].to_numpy(), np.arange(1, len(table) + 1)).all():
        raise InputError(f"In {source.name}, 'row' must count the data's rows, from 1 to {len(table):,}.")
    defaults = {"detector": Path(source.name).name, "seed": 0, "score": np.nan}
    frame = frame.with_columns(**{name: pl.lit(value) for name, value in defaults.items() if name not in frame.columns})
    if frame.select("detector", "seed", "row").is_duplicated().any():
        raise InputError(f"{source.name} has more than one prediction for some rows.")
    frame = frame.cast({"row": pl.Int64, "seed": pl.Int64})
    frame = frame.filter(table.labels[frame["row"].to_numpy() - 1] != UNLABELLED)
    if frame.is_empty():
        raise InputError(f"No row that {source.name} predicts has a label.")
    return {
        str(name): _outcomes(str(name), own, table.classes)
        for (name,), own in frame.group_by("detector", maintain_order=True)
    }


def _read(source: Source) -> pl.DataFrame:
    """Its columns under our names."""
    reader = FrameReader(source)
    numeric = [name for name in ("row", "seed", "score") if find_column(name, reader.columns)]
    verdicts = [name for name in VERDICT_COLUMNS if find_column(name, reader.columns)]
    if not verdicts and len(reader.columns) == 1 and not numeric:
        verdicts = reader.columns
    if not verdicts:
        raise InputError(f"{source.name} needs a column of verdicts, named one of {', '.join(VERDICT_COLUMNS)}.")
    numeric += [name for name in reader.columns if name.startswith("p_")]
    text = [verdicts[0], *(name for name in ("detector", "known_class") if find_column(name, reader.columns))]
    frames = list(reader.read([*text, *numeric], numeric, Tally()))
    if not frames:
        raise InputError(f"{source.name} has no predictions.")
    frame = pl.concat(frames).rename({verdicts[0]: "verdict"})
    frame = frame.with_columns(as_text(frame["verdict"]))
    if "seed" in frame.columns and frame["seed"].is_null().all():  # as a saved model's predictions have it
        frame = frame.drop("seed")
    for column in frame:
        if column.name not in ("score", "known_class") and not column.name.startswith("p_") and column.null_count():
            raise InputError(f"In {source.name}, {column.null_count():,} rows have no {column.name}.")
    return frame


def _codes(name: str, given: list[str], classes: Classes) -> tuple[dict[str, int], bool]:
    """The class number of each verdict, and whether those say only normal or anomaly."""
    keys = {verdict: folded(verdict) for verdict in given}
    found = set(keys.values())
    numbers = {folded(each): number for number, each in enumerate(classes.names)}
    numbers |= {label: classes.names.index(each) for label, each in classes.by_label.items() if each in classes.names}
    only_flags = found <= {"0", "1"} and len(classes.names) > 2
    if found <= set(numbers) and not only_flags:
        return {verdict: numbers[key] for verdict, key in keys.items()}, False
    if found == {"1"}:
        raise InputError(f"Every verdict of {name} is 1, which is normal to scikit-learn and an attack to others.")
    if found <= {"-1", "1"}:
        return {verdict: int(key == "-1") for verdict, key in keys.items()}, True
    normal = {*USUALLY_NORMAL, *(key for key, number in numbers.items() if number < classes.normal_count)}
    if unknown := sorted(found - normal - {*numbers, *_USUALLY_ATTACK}):
        raise InputError(
            f"The verdicts of {name} must be classes of the data, 0 and 1, or 1 and -1, not {listed(unknown)}."
        )
    return {verdict: int(key not in normal) for verdict, key in keys.items()}, True


def _oriented(name: str, scores: Array, flagged: Array) -> Array:
    """The detector's own verdicts, and not the truth, say which way its scores run."""
    if np.isnan(scores).any():
        if not np.isnan(scores).all():
            log.warning("Some rows of %s have no score, so no areas are measured.", name)
        return np.full(len(scores), np.nan)
    scores = np.nan_to_num(scores)
    if flagged.any() and not flagged.all() and np.median(scores[flagged]) < np.median(scores[~flagged]):
        log.info("The rows that %s flags have the lower scores, so its scores are negated.", name)
        return -scores
    return scores


def _with_known_classes(frame: pl.DataFrame, classes: Classes) -> pl.DataFrame:
    """A row called Unknown gets its `known_class`, else the class with the highest `p_CLASS`, else the first."""
    shares = pl.concat_list(
        pl.col(f"p_{name}").fill_null(0) if f"p_{name}" in frame.columns else pl.lit(0.0) for name in classes.names
    )
    likeliest = pl.lit(pl.Series(classes.names)).gather(shares.list.arg_max())
    if "known_class" in frame.columns:
        likeliest = pl.lit(as_text(frame["known_class"])).fill_null(likeliest)
    return frame.with_columns(verdict=pl.when("unknown").then(likeliest).otherwise("verdict"))


def _outcomes(name: str, frame: pl.DataFrame, classes: Classes) -> list[Outcome]:
    frame = frame.with_columns(unknown=pl.col("verdict") == classes.unknown_name)
    says_unknown = frame["unknown"].any()
    if says_unknown:
        frame = _with_known_classes(frame, classes)
    codes, two_classes = _codes(name, frame["verdict"].unique().to_list(), classes)
    verdicts = frame["verdict"].replace_strict(codes, return_dtype=pl.Int64).to_numpy()
    flagged = (verdicts >= (1 if two_classes else classes.normal_count)) | frame["unknown"].to_numpy()
    frame = frame.with_columns(verdict=verdicts, score=_oriented(name, frame["score"].to_numpy(), flagged))
    return [
        Outcome.without_probabilities(
            part["row"].to_numpy() - 1,
            part["verdict"].to_numpy(),
            part["score"].to_numpy(),
            2 if two_classes else len(classes.names),
            {"seed": seed, "two_classes": two_classes},
            part["unknown"].to_numpy() if says_unknown else None,
        )
        for (seed,), part in frame.sort("seed", "row").group_by("seed", maintain_order=True)
    ]
